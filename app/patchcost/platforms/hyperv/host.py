"""A Hyper-V host: a Windows machine that also has VMs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from patchcost.drivers.capabilities import Driver, Needs, Setting
from patchcost.drivers.hosts import automatic_start_checks, other_vms_check, refuse_if_vms_run
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput, TimedOut, Unreachable
from patchcost.formats.speculation_control import read_properties
from patchcost.model.evidence import Check, Discovery, Evidence, Proof
from patchcost.model.machine import Machine
from patchcost.model.remedies import TO_PATCH, TO_SETTINGS, to_setting
from patchcost.platforms.hyperv import boot_options
from patchcost.platforms.hyperv.boot_options import BootOption
from patchcost.platforms.hyperv.cluster import DRAIN, ClusterNode
from patchcost.platforms.hyperv.vm import HyperVVm, vm_facts
from patchcost.platforms.windows.driver import STATES_ON_DISK, WindowsDriver
from patchcost.platforms.windows.registry_values import (
    MCEPSC,
    MIN_VM_VERSION,
    RegistrySwitch,
    dword,
    surveyed,
)
from patchcost.platforms.windows.survey import SPECULATION_CONTROL
from patchcost.transports.powershell import ScriptFailed
from patchcost.wording import listed

FIRST_VERSION_WITH_MICROCODE = 8.0
LOAD_VMS_S = 120


def _names(vms: list[dict[str, Any]]) -> str:
    return listed(vm["name"] for vm in vms)


def _platform_of(system: str) -> str:
    """The platform for the name of an operating system. Linux guests report their distribution's name."""
    if not system or "bsd" in system.lower():
        return ""
    return "windows" if "windows" in system.lower() else "linux"


class _MinVmVersion(RegistrySwitch):
    """Stored on the host. Its effect shows in old guests, as microcode that they can see."""

    def prove(self, state: Any, evidence: Evidence) -> Proof:
        if "hyperv" in evidence.facts:
            stored = super().prove(state, evidence)
            if stored.outcome == "contradicted":
                return stored
            return Proof("proved", f"{stored.detail}; the effect is checked in each guest")
        version = evidence.facts["vm_version"]
        if float(version or 0) >= FIRST_VERSION_WITH_MICROCODE:
            return Proof("proved", f"VM version: {version}, which does not depend on it")
        sees = read_properties(evidence.raw.get(SPECULATION_CONTROL, "")).get("btihardwarepresent")
        if sees is None:
            return Proof("written", "New microcode: the guest does not say whether it sees it")
        message = f"New microcode: {'seen' if sees else 'not seen'} by a VM of version {version} (SpeculationControl)"
        if sees == bool(state["value"]):
            return Proof("proved", message)
        return Proof(
            "written", f"{message}. That also depends on the host's firmware and on both patch levels."
        )


class HyperVHost(WindowsDriver):
    is_hyperv = True
    _had_before_restart: frozenset[str] = frozenset()

    def __init__(self, machine: Machine, lab: Lab) -> None:
        super().__init__(machine, lab)
        self._cluster = ClusterNode(machine, self.powershell, lab)

    def evidence(self) -> Evidence:
        evidence = super().evidence()
        if evidence.facts["hyperv"] == "absent":
            raise BadInput(
                f"{self.machine.name} does not have the Hyper-V role. Add it as the kind 'windows'."
            )
        if evidence.facts["hyperv"] == "stopped":
            raise Unreachable(f"Hyper-V's management service (vmms) is not running on {self.machine.name}.")
        return evidence

    def discover(self) -> Discovery:
        evidence, host = self.evidence(), self.machine.name
        found = [
            Machine(
                vm["name"], "vm", _platform_of(vm["os"]), ref=vm["id"], parent=host, facts=vm_facts(vm, host)
            )
            for vm in self._vms()
        ]
        facts = {**evidence.facts, "boot_id": evidence.boot_id}
        return Discovery(replace(self.machine, facts=facts, mitigations=evidence.mitigations), found)

    def vm(self, machine: Machine) -> Driver:
        return HyperVVm(machine, self.machine, self.powershell, self.lab)

    leaving_service = "if it is a node of a failover cluster, pause it and drain its roles"
    returning_to_service = "if it was paused for this, resume it and fail its roles back"

    def restart(self) -> None:
        self._prepare_to_go_down()
        super().restart()

    def halt(self) -> None:
        self._prepare_to_go_down()
        super().halt()

    def _prepare_to_go_down(self) -> None:
        refuse_if_vms_run(self.machine.name, self.running_vms())  # or the drain would migrate them
        self._had_before_restart = frozenset(vm["id"] for vm in self._vms() if not vm["clustered"])
        self._cluster.drain()

    def undo_actions(self) -> Mapping[str, Callable[[], str]]:
        return {DRAIN: self._cluster.resume, **super().undo_actions()}

    def return_to_service(self) -> None:
        """Waits for the VMs to be listed again, because Hyper-V's service starts before it has loaded them all."""
        self._cluster.resume()
        wanted, self._had_before_restart = self._had_before_restart, frozenset()

        def loaded() -> bool:
            try:
                return wanted <= {vm["id"] for vm in self._vms()}
            except ScriptFailed:
                return False

        if wanted:
            with suppress(TimedOut):
                self.lab.cancel.wait_for(loaded, LOAD_VMS_S, "")

    def own_settings(self) -> dict[str, Setting]:
        def option(name: str, prove: Any) -> BootOption:
            return BootOption(self.powershell, lambda: self.lab.cancel, name, prove)

        return {
            **super().own_settings(),
            "hyperv.min_vm_version": _MinVmVersion(
                self.registry, MIN_VM_VERSION, {"kind": "String", "data": "1.0"}
            ),
            "hyperv.mcepsc": RegistrySwitch(
                self.registry, MCEPSC, dword(1), "Windows does not report whether it is active"
            ),
            "hyperv.scheduler": option(boot_options.SCHEDULER, boot_options.prove_scheduler),
            "hyperv.minroot": option(boot_options.MINROOT, boot_options.prove_minroot),
        }

    def probes(self) -> dict[str, Callable[[], object]]:
        return {
            **super().probes(),
            "Boot entry": self.own_settings()["hyperv.scheduler"].read,
            "Failover cluster": self._cluster.status,
            "VM CPU counters": partial(self.read_counter_class, "virtual"),
            "VM disk counters": partial(self.read_counter_class, "vm_disk"),
        }

    def checks(self, needs: Needs, evidence: Evidence) -> Iterator[Check]:
        yield from super().checks(needs, evidence)
        ours = {machine.ref for machine in needs.machines if machine.source == self.machine.name}
        vms = self._vms()
        tested = [vm for vm in vms if vm["id"] in ours]
        yield from self._check_other_vms(needs, [vm for vm in vms if vm["id"] not in ours])
        if needs.boots and (eager := [vm for vm in tested if vm["start_action"] == "Start"]):
            message = (
                f"Hyper-V starts {_names(eager)} whenever the host boots, even where the study keeps a VM "
                "off. Set the automatic start action to 'Nothing'."
            )
            yield Check(self.machine.name, "Automatic start", "warn", message)
        yield from self._check_settings(needs, evidence, tested)
        yield from self._cluster.checks(needs.boots, needs.boots_again, bool(tested))
        if evidence.facts.get("cluster") and (needs.patches or needs.boots):
            yield self._check_cluster(evidence)

    def _vms(self) -> list[dict[str, Any]]:
        answer = self.powershell.call(
            "hyperv", {"action": "list"}, doing="list the VMs", cancel=self.lab.cancel
        )
        return list(answer["vms"])

    def _check_other_vms(self, needs: Needs, others: list[dict[str, Any]]) -> Iterator[Check]:
        name = self.machine.name
        if needs.boots:
            running = [vm["name"] for vm in others if vm["state"] not in STATES_ON_DISK]
            stopped = [vm for vm in others if vm["state"] in STATES_ON_DISK]
            starting = [vm["name"] for vm in stopped if vm["start_action"] == "Start"]
            yield from automatic_start_checks(name, starting)
        else:
            running = [vm["name"] for vm in others if vm["state"] == "Running"]
        yield other_vms_check(name, running, needs.boots)

    def _check_settings(
        self, needs: Needs, evidence: Evidence, tested: list[dict[str, Any]]
    ) -> Iterator[Check]:
        name, facts = self.machine.name, evidence.facts
        old = [vm for vm in tested if float(vm["version"] or 0) < FIRST_VERSION_WITH_MICROCODE]
        if old and not (
            surveyed(evidence, MIN_VM_VERSION) or any(needs.settings.get("hyperv.min_vm_version", ()))
        ):
            message = (
                f"VMs below version 8.0 do not see new microcode: {_names(old)}. "
                "Add the setting 'Mitigations for old VMs' (hyperv.min_vm_version)."
            )
            yield Check(name, "VM version", "warn", message, TO_SETTINGS)
        if tested and not old and any(needs.settings.get("hyperv.min_vm_version", ())):
            message = (
                "Every VM of the study has version 8.0 or later, so 'Mitigations for old VMs' "
                "(hyperv.min_vm_version) changes nothing."
            )
            yield Check(name, "Old VMs", "warn", message, TO_SETTINGS)
        if any(needs.settings.get("hyperv.mcepsc", ())):
            if evidence.mitigations["itlb_multihit"].state == "not_affected":
                message = "This CPU does not have the flaw, so the setting will probably change nothing."
            else:
                message = "Windows does not report this protection, so trials will count as unverified."
            yield Check(name, "MCEPSC", "warn", message)
        schedulers = set(needs.settings.get("hyperv.scheduler", ())) - {"default"}
        build = tuple(map(int, facts.get("build", "0.0").split(".")))
        if schedulers and facts["edition"] == "client":
            yield Check(
                name, "Scheduler", "warn", "Microsoft supports only the root scheduler on desktop editions."
            )
        if "core" in schedulers:
            if build < boot_options.FIRST_CORE_SCHEDULER_BUILD:
                message = (
                    f"The core scheduler needs build 14393.2395 or later, and this is {facts.get('build')}."
                )
                yield Check(name, "Scheduler", "warn" if needs.patches else "fail", message, TO_PATCH)
            if not facts["smt"]:
                message = "SMT is off, and without it the core scheduler is the classic one."
                yield Check(name, "Scheduler", "fail", message, to_setting("hyperv.scheduler"))
        # It is the default from Server 2019, and older VMs keep one thread per core.
        uses_core = "core" in schedulers or facts.get("scheduler") == "core"
        if uses_core and facts["smt"] and (single := [vm for vm in tested if vm["threads_per_core"] == 1]):
            message = (
                f"Under the core scheduler, VMs without guest SMT leave every second thread idle: "
                f"{_names(single)}. Set 'Guest SMT' (hyperv.threads_per_core) to 2 to use them."
            )
            yield Check(name, "Guest SMT", "warn", message, TO_SETTINGS)
        if (most := max(needs.settings.get("hyperv.minroot", ()), default=0)) > facts["threads"]:
            yield Check(
                name,
                "Minroot",
                "fail",
                f"The host has {facts['threads']} logical processors, not {most}.",
                to_setting("hyperv.minroot"),
            )

    def _check_cluster(self, evidence: Evidence) -> Check:
        facts = evidence.facts
        builds = {
            machine.facts.get("hostname", "").lower(): machine.known.build
            for machine in self.lab.inventory.machines()
            if machine.facts.get("cluster") == facts["cluster"]
        }
        nodes = ", ".join(
            f"{node} (build {builds[node.lower()]})" if builds.get(node.lower()) else node
            for node in facts.get("cluster_nodes", ())
            if node.lower() != facts["hostname"].lower()
        )
        return Check(
            self.machine.name,
            "Cluster",
            "warn",
            f"This host (build {facts.get('build')}) is in the cluster {facts['cluster']}, with "
            f"{nodes or 'no other node'}. "
            "Live migration between patched and unpatched nodes is likely to fail. For each restart, "
            "PatchCost drains the node (Suspend-ClusterNode -Drain), resumes it and brings its VMs back.",
        )
