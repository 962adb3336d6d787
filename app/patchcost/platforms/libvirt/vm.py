"""The outside of a libvirt VM: its power, its snapshots and its processors."""

import uuid
from collections.abc import Sequence
from functools import partial

from patchcost.drivers.capabilities import Needs
from patchcost.drivers.registry import setting_spec
from patchcost.errors import BadInput, Cancelled, PatchCostError, Unreachable
from patchcost.model.evidence import Check, Evidence
from patchcost.model.facts import PowerState
from patchcost.model.machine import Machine
from patchcost.model.remedies import to_patch, to_setting
from patchcost.platforms.libvirt.cpu_model import CpuModelSetting
from patchcost.platforms.libvirt.definition import Definition
from patchcost.platforms.libvirt.domain import Domain, first_address, info_field, power_state
from patchcost.platforms.libvirt.vcpus import VcpusSetting
from patchcost.platforms.libvirt.virsh import Virsh
from patchcost.platforms.linux.preflight import checks


class LibvirtVm:
    """A VM as its host sees it. It is addressed by UUID, so it may be renamed."""

    def __init__(self, machine: Machine, virsh: Virsh) -> None:
        self._machine = machine
        self._virsh = virsh

    @property
    def _uuid(self) -> str:
        try:
            return str(uuid.UUID(self._machine.ref))
        except ValueError:
            raise BadInput(f"{self._machine.name} has no libvirt UUID. Refresh its host.") from None

    def _do(self, command: str, *options: str) -> str:
        return self._virsh(command, "--domain", self._uuid, *options)

    def _described(self) -> str:
        return self._virsh.script(f'"$@" dominfo {self._uuid} && "$@" dumpxml {self._uuid}')

    def evidence(self) -> Evidence:
        domain = Domain.parse(self._described())
        return Evidence(facts={**domain.facts(), "host": self._machine.source}, raw={"dominfo": domain.info})

    def setting(self, key: str) -> CpuModelSetting | VcpusSetting | None:
        definition = Definition(self._virsh, lambda: self._uuid)
        if key == "libvirt.cpu_model":
            return CpuModelSetting(self._machine.name, definition)
        if key == "libvirt.vcpus":
            return VcpusSetting(self._machine.name, definition)
        return None

    def power_state(self) -> PowerState:
        return power_state(self._do("dominfo"))

    def _towards(self, state: PowerState, command: str) -> None:
        """Changes the power state. virsh's refusal is ignored if the VM has reached that state meanwhile."""
        try:
            self._do(command)
        except (Cancelled, Unreachable):
            raise
        except PatchCostError:
            if self.power_state() != state:
                raise

    def shut_down(self) -> None:
        self._towards("off", "shutdown")

    def power_off(self) -> None:
        saved = info_field(self._do("dominfo"), "Managed save") == "yes"
        self._towards("off", "managedsave-remove" if saved else "destroy")

    def power_on(self) -> None:
        state = info_field(self._do("dominfo"), "State")
        self._towards("on", {"paused": "resume", "pmsuspended": "dompmwakeup"}.get(state, "start"))

    def snapshots(self) -> Sequence[str]:
        return [name for name in self._do("snapshot-list", "--name").splitlines() if name]

    def _require_off(self) -> None:
        # A snapshot of a running VM resumes it with the same boot ID, which is no cold boot.
        if self.power_state() != "off":
            raise PatchCostError(f"{self._machine.name} must be off for a snapshot. Shut it down first.")

    def take_snapshot(self, name: str) -> None:
        self._require_off()
        self._do("snapshot-create-as", f"--name={name}", "--description=Taken by PatchCost", "--atomic")

    def revert_to_snapshot(self, name: str) -> None:
        self._require_off()
        self._do("snapshot-revert", f"--snapshotname={name}")

    def delete_snapshot(self, name: str) -> None:
        if name in self.snapshots():
            self._do("snapshot-delete", f"--snapshotname={name}")

    def guest_address(self) -> str:
        sources = (
            f'for source in lease agent arp; do "$@" domifaddr {self._uuid} --full --source $source; done'
        )
        return first_address(self._virsh.script(f"{sources}; true"), Domain.parse(self._described()).macs)

    def preflight(self, needs: Needs) -> Sequence[Check]:
        name, domain = self._machine.name, Domain.parse(self._described())
        found = [Check(name, "Power", "pass", f"libvirt reports it {power_state(domain.info)}.")]
        if needs.boots and info_field(domain.info, "Persistent") == "no":
            detail = "It is transient, so libvirt forgets it when it stops. Make it persistent with `virsh define`."
            found = [Check(name, "Power", "fail", detail)]
        elif needs.boots and domain.xml.findtext("on_poweroff", "destroy") != "destroy":
            found = [
                Check(name, "Power", "fail", "It never powers off. Set on_poweroff to destroy in its XML.")
            ]
        way_out = "To do without a snapshot, set the patch's undo to none."
        if needs.snapshots and (obstacle := domain.snapshot_obstacle()):
            found.append(
                Check(
                    name,
                    "Snapshots",
                    "fail",
                    f"It takes no snapshot: {obstacle}. {way_out}",
                    to_patch("undo"),
                )
            )
        elif needs.snapshots and domain.has_pflash:
            detail = f"Some versions of libvirt refuse snapshots of UEFI VMs. Try one by hand. {way_out}"
            found.append(Check(name, "Snapshots", "warn", detail, to_patch("undo")))
        for key, values in needs.settings.items():
            if setting := self.setting(key):
                found += checks(
                    name, setting_spec(key).title, partial(setting.preflight, values), to_setting(key)
                )
        return found

    def close(self) -> None:
        """There is nothing to close, because the connection belongs to the host."""
