"""Keeps a host from being restarted or halted under its VMs."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from patchcost.errors import PatchCostError
from patchcost.model.evidence import Check
from patchcost.model.remedies import TO_MACHINES, EditMachine, RefreshMachine, Remedy
from patchcost.wording import listed

_ADVICE = "Move them or shut them down, or include them in the run, so that they restart with it."
"""It must suit both a study and a step used alone."""


@runtime_checkable
class CarriesVms(Protocol):
    """A machine on which VMs may run. Its driver refuses to restart or halt it while any does."""

    def running_vms(self) -> Sequence[str]:
        """The names of the VMs that a restart would stop, asked of the hypervisor now.

        That includes VMs that are paused, or in an unknown state, but not those saved to disk.
        Raises if the list cannot be read.
        """


@runtime_checkable
class LeavesService(Protocol):
    """A host that is taken out of service for each restart. Both texts are lines of the review."""

    leaving_service: str
    returning_to_service: str


@runtime_checkable
class ListsManagedVms(Protocol):
    """For a host whose `running_vms` needs root, which a study that only measures must do without."""

    def managed_vms(self) -> Sequence[str]:
        """Those of `running_vms` that its hypervisor manages."""


def refuse_if_vms_run(host_name: str, running: Sequence[str]) -> None:
    """Call this just before a host goes down. By then the steps have shut down the plan's own VMs."""
    if running:
        raise PatchCostError(
            f"PatchCost will not take {host_name} down while VMs run on it: {listed(sorted(running), 10)}. "
            f"{_ADVICE}"
        )


def other_vms_check(host_name: str, others: Sequence[str], restarts: bool) -> Check:
    """The preflight's verdict on `others`, the running VMs that are not in the plan."""
    if not others:
        return Check(host_name, "Other VMs", "pass", "No other VM is running.")
    names = listed(sorted(others), 10)
    if restarts:
        return Check(
            host_name, "Other VMs", "fail", f"Restarting it would stop {names}. {_ADVICE}", TO_MACHINES
        )
    return Check(host_name, "Other VMs", "warn", f"Also running, and adding noise: {names}.")


def automatic_start_checks(host_name: str, others: Sequence[str], kind: str = "") -> list[Check]:
    """`others` are not in the plan, but would start when the host boots.

    For a host that was added as a plain machine, `kind` is the platform that could manage its VMs.
    """
    if not others:
        return []
    first = f"add the host as the kind '{kind}' and " if kind else ""
    detail = (
        f"Its first restart would start {listed(sorted(others), 10)}, and PatchCost could then not restart it "
        f"again, not even to restore it. Switch their automatic start off, or {first}include them in the "
        "run."
    )
    remedies = _ways_to_manage(host_name) if kind else TO_MACHINES
    return [Check(host_name, "Other VMs' automatic start", "fail", detail, remedies)]


def unmanaged_vms_checks(host_name: str, running: Sequence[str], kind: str) -> list[Check]:
    """For a host that was added as a plain machine, when `kind` is the platform that could manage its VMs."""
    if not running:
        return []
    detail = (
        f"Restarting it would stop {listed(sorted(running), 10)}. Shut them down, or add the host as the "
        f"kind '{kind}' and include them in the run."
    )
    return [Check(host_name, "Other VMs", "fail", detail, _ways_to_manage(host_name))]


def _ways_to_manage(host_name: str) -> tuple[Remedy, ...]:
    """In the order in which they are needed: its kind, its VMs in the inventory, and those in a role."""
    return EditMachine(host_name, "kind"), RefreshMachine(host_name), *TO_MACHINES
