"""The inside of a Linux machine."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from patchcost.drivers.capabilities import GuestChannel, Hypervisor, Needs, Setting
from patchcost.drivers.hosts import automatic_start_checks, refuse_if_vms_run, unmanaged_vms_checks
from patchcost.drivers.ssh_servers import ssh_server
from patchcost.drivers.undo_records import UndoRecords
from patchcost.errors import BadInput, LoginRefused, TimedOut, Unreachable
from patchcost.model.evidence import Check, Discovery, Evidence
from patchcost.model.machine import Machine, MachineType
from patchcost.model.remedies import TO_PATCH, EditMachine, to_setting
from patchcost.model.sample import Sample
from patchcost.platforms.linux import preflight, second_opinion, telemetry
from patchcost.platforms.linux.automatic_start import vms_started_at_boot
from patchcost.platforms.linux.cmdline import Cmdline
from patchcost.platforms.linux.evidence import read_evidence
from patchcost.platforms.linux.kernel import KernelChoice
from patchcost.platforms.linux.patches import FromFiles, FromRepository, PackagePatch
from patchcost.platforms.linux.platform import DEBUGFS_SETTINGS, PackageFiles, Packages
from patchcost.platforms.linux.programs import LinuxPrograms
from patchcost.platforms.linux.switches import DebugfsSwitch, Smt
from patchcost.platforms.linux.system import System
from patchcost.platforms.linux.uploads import UPLOAD, remove_upload
from patchcost.platforms.linux.vm_processes import vm_processes
from patchcost.transports.process import NoRoot
from patchcost.transports.shell import Shell
from patchcost.transports.ssh import SshShell
from patchcost.validation import Form
from patchcost.waiting import Cancel

if TYPE_CHECKING:
    from patchcost.drivers.lab import Lab

STARTUP_S = 300
"""After this, a machine that systemd still calls "starting" is taken as it is."""
_ENDED_BY_SIGNAL = (129, 137, 143, 255)


def shell_for(machine: Machine, lab: "Lab") -> Shell:
    if machine.options.get("transport") != "hypervisor":
        return SshShell(lambda: ssh_server(machine, lab))
    outside = lab.target(machine.source).need(Hypervisor, "open VMs").vm(machine) if machine.source else None
    if not isinstance(outside, GuestChannel):
        raise BadInput(
            f"No hypervisor offers a way into {machine.name}. Set its 'Connect by' (transport) to ssh."
        )
    return outside.guest_shell()


class LinuxDriver(LinuxPrograms):
    def __init__(self, machine: Machine, lab: "Lab", shell: Shell) -> None:
        super().__init__(shell, lab.cancel)
        self.machine = machine
        self.system = System(machine.name, shell, lab.cancel)
        self._progress = lab.progress
        self._undos = UndoRecords(lab.inventory, machine)
        self._second_opinion = second_opinion.SecondOpinion(self)
        self._latest: Evidence | None = None

    def _survey(self) -> tuple[Evidence, bool]:
        """The evidence, and whether it was read as root. Watching and testing need no root."""
        read = partial(read_evidence, self.shell, self.cancel, name=self.machine.name)
        as_root = not self.system.is_workstation()
        try:
            evidence = read(root=as_root)
        except (NoRoot, LoginRefused):
            evidence, as_root = read(), False
        self._latest = evidence
        return evidence, as_root

    def evidence(self) -> Evidence:
        evidence, as_root = self._survey()
        name = self.machine.name
        if not evidence.boot_id:
            raise BadInput(f"{name} does not look like Linux: it has no boot ID. Add it as another kind.")
        phase = evidence.raw.get("systemd")
        young = float(evidence.raw.get("uptime", "inf").split()[0]) < STARTUP_S
        if phase == "stopping" or (young and phase in ("initializing", "starting")):
            raise Unreachable(f"{name} is still {phase}. Try again in a minute.")
        installed = second_opinion.PROGRAM in evidence.raw.get("tools", "")
        if as_root and installed and self.machine.options.get("checker", True):
            return self._second_opinion.added_to(evidence)
        return evidence

    def discover(self) -> Discovery:
        evidence = self.evidence()
        kind: MachineType = "vm" if evidence.known.virtual else "host"
        return Discovery(
            replace(self.machine, type=kind, facts=evidence.facts, mitigations=evidence.mitigations)
        )

    def _fact(self, name: str) -> tuple[Callable[[], str], str]:
        """A fact that a run does not change: how to read it, and what the inventory has."""
        return lambda: str((self._latest or self._survey()[0]).facts.get(name, "")), self.machine.facts.get(
            name, ""
        )

    def setting(self, key: str) -> Setting | None:
        if key == "linux.cmdline":
            return Cmdline(self.system, *self._fact("boot_loader"))
        if key == "linux.kernel":
            return KernelChoice(self.system, *self._fact("boot_loader"))
        if key == "linux.smt":
            return Smt(self.system)
        if any(spec.key == key for spec in DEBUGFS_SETTINGS):
            return DebugfsSwitch(self.system, key.removeprefix("linux."))
        return None

    def patch(self, kind: str, params: Form) -> PackagePatch | None:
        if isinstance(params, Packages):
            return FromRepository(params, self.system, *self._fact("package_manager"), self._progress)
        if isinstance(params, PackageFiles):
            return FromFiles(
                params, self.system, *self._fact("package_manager"), self._progress, undos=self._undos
            )
        return None

    def undo_actions(self) -> Mapping[str, Callable[[], str]]:
        return {UPLOAD: partial(remove_upload, self.system, self._undos)}

    def running_vms(self) -> Sequence[str]:
        return [process.title for process in vm_processes(self.system)]

    def _request(self, command: str) -> None:
        self.system.refuse_workstation()
        refuse_if_vms_run(self.machine.name, self.running_vms())
        self.system.run(["sync"])  # fails while an error can still be told from a machine going down
        with suppress(Unreachable, TimedOut):
            done = self.shell.run([command], cancel=self.cancel, timeout_s=30, root=True)
            if done.status not in _ENDED_BY_SIGNAL:
                done.checked(f"{command} on {self.machine.name}")

    def restart(self) -> None:
        self._request("reboot")

    def halt(self) -> None:
        self._request("poweroff")

    def return_to_service(self) -> None:
        """Linux has no maintenance mode."""

    def collect(
        self, guests: Sequence[Machine], emit: Callable[[Sequence[Sample]], None], cancel: Cancel
    ) -> None:
        telemetry.collect(self.shell, self.machine.name, emit, cancel)

    def preflight(self, needs: Needs) -> Sequence[Check]:
        found = self._system_checks(needs)
        if needs.boots and not self.machine.source and not self._lacks_rights(found):
            found += unmanaged_vms_checks(self.machine.name, self.running_vms(), "libvirt")
            found += automatic_start_checks(self.machine.name, vms_started_at_boot(self.system), "libvirt")
        return found

    @staticmethod
    def _lacks_rights(checks: Sequence[Check]) -> bool:
        return any((check.subject, check.outcome) == ("Rights", "fail") for check in checks)

    def _system_checks(self, needs: Needs) -> list[Check]:
        check = partial(preflight.checks, self.machine.name)
        evidence = self.evidence()
        found = check("Mitigation state", partial(preflight.reporting, evidence))
        settings = {key: setting for key in needs.settings if (setting := self.setting(key))}
        patches = [patch for kind, params in needs.patches if (patch := self.patch(kind, params))]
        # A VM whose hypervisor switches its power is booted without root.
        if settings or patches or (needs.boots and not self.machine.source):
            found += check(
                "Rights", partial(preflight.rights, self.system), (EditMachine(self.machine.name, "user"),)
            )
            if self._lacks_rights(found):
                return found
        for key, setting in settings.items():
            values = needs.settings[key]
            if isinstance(setting, Cmdline):
                found += check(
                    key, partial(preflight.cmdline, setting, self.system, values, evidence), to_setting(key)
                )
            elif isinstance(setting, KernelChoice):
                found += check(
                    "Kernel", partial(setting.preflight, values, evidence, bool(patches)), to_setting(key)
                )
            elif isinstance(setting, Smt):
                found += check(key, partial(preflight.smt, values, evidence), to_setting(key))
            else:
                found += check(
                    key,
                    partial(preflight.debugfs, key.removeprefix("linux."), values, evidence),
                    to_setting(key),
                )
        for patch in patches:
            found += check("Patch", partial(preflight.patch, patch, self.system), TO_PATCH)
        return found

    def diagnose(self) -> Sequence[Check]:
        """Runs the preflight of a study that changes the machine. Failures become warnings, as a study need not."""
        patches = [("linux.packages", Packages(packages=["bash"], refresh=False))]
        found = self._system_checks(Needs({"linux.cmdline": []}, patches, False, False, [self.machine]))
        return [replace(check, outcome="warn") if check.outcome == "fail" else check for check in found[1:]]

    def close(self) -> None:
        self.shell.close()
