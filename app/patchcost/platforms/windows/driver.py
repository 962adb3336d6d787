"""A Windows machine, from the inside."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from patchcost.drivers.capabilities import Needs, Patch, Setting
from patchcost.drivers.hosts import automatic_start_checks, refuse_if_vms_run, unmanaged_vms_checks
from patchcost.drivers.lab import Lab
from patchcost.drivers.servicing import PENDING_RESTART, Servicing
from patchcost.drivers.undo_records import UndoRecords
from patchcost.errors import PatchCostError, TimedOut, Unreachable
from patchcost.model.evidence import Check, Evidence
from patchcost.model.machine import Machine
from patchcost.model.remedies import EditMachine
from patchcost.model.sample import Sample
from patchcost.platforms.windows import counters, mitigations, vbs
from patchcost.platforms.windows.connection import open_carrier, options_of
from patchcost.platforms.windows.forms import Update, WindowsUpdate
from patchcost.platforms.windows.programs import WindowsPrograms
from patchcost.platforms.windows.registry_values import ANTIVIRUS_READY, Registry, RegistrySwitch, dword
from patchcost.platforms.windows.servicing import (
    WindowsUpkeep,
    compile_commands,
    drain_compile_queue,
    watch_servicing,
)
from patchcost.platforms.windows.supplied_module import module_in, read_module
from patchcost.platforms.windows.survey import SPECULATION_CONTROL, take_survey
from patchcost.platforms.windows.update_proof import package_states
from patchcost.platforms.windows.updates import UPLOAD, UpdatePatch, remove_upload
from patchcost.platforms.windows.windows_update import TASK, WindowsUpdatePatch, offered_updates, remove_task
from patchcost.transports.powershell import PowerShell
from patchcost.validation import Form
from patchcost.waiting import Cancel

STATES_ON_DISK = ("Off", "OffCritical", "Saved", "SavedCritical")
"""The values of Hyper-V's VMState in which a restart of the host cannot harm a VM."""


class WindowsDriver(WindowsPrograms):
    is_hyperv = False

    def __init__(self, machine: Machine, lab: Lab) -> None:
        super().__init__(PowerShell(machine.name, lambda: open_carrier(machine, lab)), lambda: lab.cancel)
        self.machine = machine
        self.lab = lab
        self.registry = Registry(self.powershell, lambda: lab.cancel)
        self._mitigations = mitigations.MitigationsSetting(machine, self.registry, self.evidence)
        self._packages: dict[Path, list[str]] = {}

    def evidence(self) -> Evidence:
        return take_survey(self.powershell, self.lab.cancel, self._supplied_module(), self.is_hyperv)

    def preflight(self, needs: Needs) -> Sequence[Check]:
        return list(self.checks(needs, self.evidence()))

    def checks(self, needs: Needs, evidence: Evidence) -> Iterator[Check]:
        name, facts = self.machine.name, evidence.facts
        if facts["administrator"]:
            yield Check(name, "Rights", "pass", "The session has an administrator's rights.")
        elif (
            needs.settings.keys() & self.own_settings()
            or needs.patches
            or (needs.boots and not self.machine.source)
        ):
            message = (
                "Access is denied: the session lacks an administrator's rights. Log in as an administrator."
            )
            if self.machine.source:
                message += (
                    " Through VMware Tools, User Account Control may withhold them: use the built-in "
                    "Administrator, or set 'Connect by' (transport) to SSH or WinRM."
                )
            yield Check(
                name,
                "Rights",
                "fail",
                message,
                (EditMachine(name, "transport" if self.machine.source else "user"),),
            )
        if tuple(map(int, facts["powershell"].split(".")[:2])) < (5, 1):
            message = f"PowerShell is {facts['powershell']}. Install Windows Management Framework 5.1."
            yield Check(name, "PowerShell", "fail", message)
        if facts["update_pending"]:
            message = "An update is waiting for a restart, and would arrive in the middle of the study. Restart first."
            yield Check(name, PENDING_RESTART, "fail" if needs.boots else "warn", message)
        if SPECULATION_CONTROL in evidence.raw:
            yield Check(
                name, "SpeculationControl", "pass", "Mitigations are verified with Microsoft's module."
            )
        else:
            why = evidence.mitigations["spec_store_bypass"].detail.partition(": ")[2].rstrip(".")
            message = (
                f"{why}, so mitigations will count as written, and not as proved. {mitigations.HOW_TO_VERIFY}"
            )
            yield Check(
                name, "SpeculationControl", "warn", message, (EditMachine(name, "speculation_control"),)
            )
        if values := needs.settings.get(mitigations.KEY):
            yield from mitigations.check_values(name, values, evidence)
        if values := needs.settings.get(vbs.KEY):
            yield from vbs.check_values(name, values, evidence)
        if needs.boots and facts["administrator"] and not (self.is_hyperv or self.machine.source):
            yield from unmanaged_vms_checks(name, self.running_vms(), "hyperv")
            # The other actions are Nothing and StartIfRunning (Set-VM in MicrosoftDocs/windows-powershell-docs).
            starting = [vm["name"] for vm in self._vm_states() if vm["start_action"] == "Start"]
            yield from automatic_start_checks(name, starting, "hyperv")
        key_is_planned = any(needs.settings.get("windows.quality_compat", ()))
        for kind, params in needs.patches:
            if isinstance(patch := self.patch(kind, params), UpdatePatch):
                yield from patch.check(evidence, key_is_planned)
            elif isinstance(patch, WindowsUpdatePatch):
                yield from patch.check(evidence)

    def diagnose(self) -> Sequence[Check]:
        return [self.tried(subject, probe) for subject, probe in self.probes().items()]

    def probes(self) -> dict[str, Callable[[], object]]:
        """Read-only calls by their subject. Each raises if it does not work."""
        return {
            "DISM": lambda: package_states(self.powershell, self.lab),
            "Servicing": lambda: self.servicing(0.2),
            "Automatic updates": lambda: self.upkeep().stored(),
            "Windows Update": lambda: offered_updates(self.powershell, self.lab, "configured", online=False),
            "Scheduled tasks": lambda: self.powershell.call(
                "windows_update", {"action": "poll"}, doing="list the scheduled tasks", cancel=self.lab.cancel
            ),
            "Commands": lambda: self.run_command("exit 0", timeout_s=120).checked("A command"),
            "Device Guard": lambda: vbs.must_be_readable(self.evidence()),
            "SMB counters": lambda: self.read_counter_class("smb"),
        }

    def read_counter_class(self, name: str) -> None:
        with closing(counters.counter_lines(self.powershell, [name], (), self.lab.cancel)) as lines:
            if error := next(lines)["errors"].get(name):
                raise PatchCostError(error)

    def tried(self, subject: str, probe: Callable[[], object]) -> Check:
        try:
            probe()
        except PatchCostError as error:
            self.lab.cancel.check()
            return Check(self.machine.name, subject, "fail", str(error))
        return Check(self.machine.name, subject, "pass", "It answers.")

    def own_settings(self) -> dict[str, Setting]:
        return {
            mitigations.KEY: self._mitigations,
            vbs.KEY: vbs.VbsSetting(self.machine.name, self.registry, self.evidence),
            "windows.quality_compat": RegistrySwitch(
                self.registry, ANTIVIRUS_READY, dword(0), "only Windows Update acts on it"
            ),
        }

    def setting(self, key: str) -> Setting | None:
        return self.own_settings().get(key)

    def patch(self, kind: str, params: Form) -> Patch | None:
        if isinstance(params, WindowsUpdate):
            return WindowsUpdatePatch(params, self.powershell, self.lab, self.evidence)
        if kind != "windows.update":
            return None
        return UpdatePatch(cast("Update", params), self.powershell, self.lab, self.evidence, self._packages)

    def servicing(self, watch_s: float) -> Servicing:
        return watch_servicing(self.powershell, self.lab, watch_s)

    def do_deferred_work(self, timeout_s: float) -> None:
        drain_compile_queue(self.powershell, self.lab, timeout_s)

    def deferred_work_commands(self) -> Sequence[str]:
        return compile_commands()

    def upkeep(self) -> WindowsUpkeep:
        return WindowsUpkeep(self.powershell, self.lab, self.registry)

    def undo_actions(self) -> Mapping[str, Callable[[], str]]:
        undos = UndoRecords(self.lab.inventory, self.machine)
        return {
            UPLOAD: lambda: remove_upload(self.powershell, self.lab, undos),
            TASK: lambda: remove_task(self.powershell, self.lab, undos),
        }

    def running_vms(self) -> Sequence[str]:
        return [vm["name"] for vm in self._vm_states() if vm["state"] not in STATES_ON_DISK]

    def _vm_states(self) -> list[dict[str, Any]]:
        """Any Windows machine may have the Hyper-V role, whichever kind it was added as."""
        answer = self.powershell.call(
            "hyperv", {"action": "states"}, doing="list the VMs", cancel=self.lab.cancel
        )
        if answer["installed"] and not answer["running"]:
            raise PatchCostError(
                f"PatchCost cannot tell whether VMs run on {self.machine.name}, because Hyper-V's management "
                "service (vmms) is not running there. Start it."
            )
        return list(answer["vms"])

    def restart(self) -> None:
        self._power("restart", "restart")

    def halt(self) -> None:
        self._power("halt", "shut down")

    def return_to_service(self) -> None:
        """Windows has no maintenance mode."""

    def collect(
        self, guests: Sequence[Machine], emit: Callable[[Sequence[Sample]], None], cancel: Cancel
    ) -> None:
        counters.collect(self.powershell, self.is_hyperv, guests if self.is_hyperv else (), emit, cancel)

    def close(self) -> None:
        self.powershell.close()

    def _power(self, action: str, doing: str) -> None:
        refuse_if_vms_run(self.machine.name, self.running_vms())
        asked = False
        try:
            for _ in self.powershell.lines(
                "power", {"action": action}, doing=doing, cancel=self.lab.cancel, silence_s=60
            ):
                asked = True
        except (Unreachable, TimedOut):
            if not asked:
                raise

    def _supplied_module(self) -> str:
        """The SpeculationControl module that the machine names, or else its hypervisor, or else the data folder."""
        source = self.lab.machine(self.machine.source).options if self.machine.source else {}
        if chosen := options_of(self.machine).speculation_control or source.get("speculation_control"):
            return read_module(Path(chosen).expanduser())
        return module_in(self.lab.home)
