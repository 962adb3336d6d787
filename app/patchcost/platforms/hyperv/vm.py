"""A Hyper-V VM, from its host: power, checkpoints, hardware, and a way in."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from patchcost.drivers.addresses import usable_addresses
from patchcost.drivers.capabilities import Needs, Setting
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput, PatchCostError, Unreachable
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.facts import PowerState
from patchcost.model.machine import Machine
from patchcost.model.remedies import TO_SETTINGS, to_patch, to_setting
from patchcost.platforms.windows.connection import open_carrier
from patchcost.transports.powershell import Carrier, PowerShell
from patchcost.transports.powershell_direct import DirectCarrier

SILENCE_S = 1800
"""How long a command may be silent.

Deleting a checkpoint merges disks, and resuming a large VM reads all of its memory.
"""

_POWER: dict[str, PowerState] = {
    "Off": "off",
    **dict.fromkeys(
        ("Running", "Starting", "Stopping", "Resuming", "Reset", "ForceShutdown", "ForceReboot"), "on"
    ),
    **dict.fromkeys(
        ("Saved", "Saving", "Paused", "Pausing", "FastSaved", "FastSaving", "Hibernated"), "suspended"
    ),
}
_SHUTDOWN_BEGUN = (0, 4096, 32782)
"""The return codes for: done, a job has started, and a shutdown is already in progress."""


def vm_facts(vm: Mapping[str, Any], host: str) -> dict[str, Any]:
    facts = {
        "power": _POWER.get(vm["state"], "unknown"),
        "host": host,
        "virtual": True,
        "os": vm["os"] or None,
        "hardware_uuid": vm.get("bios_guid", "").strip("{}").lower() or None,
        "vm_version": vm["version"],
        "generation": vm["generation"],
        "vcpus": vm["vcpus"],
        "threads": vm["vcpus"],
        "threads_per_core": vm["threads_per_core"],
        "memory_mb": vm["memory"]["startup"] >> 20,
        "dynamic_memory": vm["memory"]["dynamic"],
        "checkpoints": vm["checkpoints"],
        "clustered": vm["clustered"],
        # A VM that has never run has all zeros.
        "mac_addresses": sorted(bytes.fromhex(mac).hex(":") for mac in vm["mac_addresses"] if mac.strip("0")),
    }
    return {name: value for name, value in facts.items() if value is not None}


class _Hardware:
    """One field of hyperv.ps1's description of a VM, which its action of the same name sets."""

    def __init__(self, vm: "HyperVVm", field: str, command: str) -> None:
        self._vm = vm
        self._field = field
        self._command = command

    def read(self) -> Any:
        return self._state_in(self._vm.describe())

    def state_for(self, value: Any, original: Any) -> Any:
        return {"dynamic": False, "startup": value << 20} if self._field == "memory" else value

    def write(self, state: Any) -> None:
        self._vm.act(self._field, f"set the {self._field.replace('_', ' ')} of", value=state)

    def prove(self, state: Any, evidence: Evidence) -> Proof:
        """Hyper-V changes none of these under a running guest, but for the size of static memory."""
        found = self._state_in(json.loads(evidence.raw["hyperv"]))
        title = {"vcpus": "vCPUs", "threads_per_core": "Threads per core", "memory": "Memory"}[self._field]
        read = f"{found['startup'] >> 20} MB" if self._field == "memory" else found
        return Proof("proved" if found == state else "contradicted", f"{title}: {read} (Hyper-V)")

    def commands(self, value: Any) -> Sequence[str]:
        return [self._command.format(value)]

    def _state_in(self, vm: Mapping[str, Any]) -> Any:
        state = vm[self._field]
        if self._field == "memory" and not state["dynamic"]:  # its limits do not count, and cannot be set
            return {"dynamic": False, "startup": state["startup"]}
        return state


class HyperVVm:
    def __init__(self, machine: Machine, host: Machine, powershell: PowerShell, lab: Lab) -> None:
        self._machine = machine
        self._host = host
        self._powershell = powershell
        self._lab = lab

    def act(self, action: str, doing: str, **arguments: Any) -> Any:
        name = self._machine.name
        answer = self._powershell.call(
            "hyperv",
            {"action": action, "vm": self._machine.ref, **arguments},
            doing=f"{doing} {name}",
            cancel=self._lab.cancel,
            silence_s=120 if action in ("read", "state", "shut_down") else SILENCE_S,
        )
        if answer.get("missing"):
            raise PatchCostError(
                f"{name} is no longer on {self._host.name}. If the cluster moved it, move it back; "
                "otherwise refresh the host in the inventory."
            )
        return answer

    def describe(self) -> Any:
        return self.act("read", "read")

    def evidence(self) -> Evidence:
        vm = self.describe()
        text = json.dumps(vm, indent=1, sort_keys=True, ensure_ascii=False)
        return Evidence(facts=vm_facts(vm, self._host.name), raw={"hyperv": text})

    def preflight(self, needs: Needs) -> Sequence[Check]:
        return list(self._checks(self.describe(), needs))

    def _checks(self, vm: Mapping[str, Any], needs: Needs) -> Iterator[Check]:
        check, host = partial(Check, self._machine.name), self._lab.machine(self._host.name).facts
        if needs.snapshots and vm["checkpoint_type"] == "Disabled":
            yield check(
                "Checkpoints",
                "fail",
                "Checkpoints are disabled. Enable them in the VM's settings.",
                to_patch("undo"),
            )
        if vm["auto_checkpoints"]:
            yield check(
                "Automatic checkpoints",
                "warn",
                "Hyper-V takes one at each start, which adds disk work to the test. Run "
                "Set-VM -AutomaticCheckpointsEnabled $false.",
            )
        if _POWER.get(vm["state"]) == "suspended":
            yield check("Power", "warn", "It is saved or paused. It will be resumed, then shut down.")
        if vm["compatibility"]:
            yield check("Processor", "warn", "Processor compatibility mode hides CPU features, such as PCID.")
        if vm["memory"]["dynamic"] and "hyperv.memory_mb" not in needs.settings:
            yield check(
                "Memory",
                "warn",
                "Dynamic memory can differ between trials. Set 'Memory (MB)' (hyperv.memory_mb).",
                TO_SETTINGS,
            )
        threads_per_core = needs.settings.get("hyperv.threads_per_core", ())
        to_smt = to_setting("hyperv.threads_per_core")
        if threads_per_core and vm["threads_per_core"] is None:
            yield check(
                "Guest SMT", "fail", "This host's Hyper-V has no guest SMT. It came with Server 2016.", to_smt
            )
        if 0 in threads_per_core and host.get("edition") == "server_2016":
            yield check(
                "Guest SMT", "fail", "Server 2016 cannot follow the host's SMT. Choose 1 or 2.", to_smt
            )
        most = max(needs.settings.get("hyperv.vcpus", ()), default=0)
        if most > host.get("threads", most):
            yield check(
                "vCPUs",
                "fail",
                f"The host has {host['threads']} logical processors, not {most}.",
                to_setting("hyperv.vcpus"),
            )

    def setting(self, key: str) -> Setting | None:
        field, command = {
            "hyperv.vcpus": ("vcpus", "Set-VMProcessor -Count {}"),
            "hyperv.threads_per_core": ("threads_per_core", "Set-VMProcessor -HwThreadCountPerCore {}"),
            "hyperv.memory_mb": ("memory", "Set-VMMemory -DynamicMemoryEnabled $false -StartupBytes {}MB"),
        }.get(key, ("", ""))
        return _Hardware(self, field, command) if field else None

    def power_state(self) -> PowerState:
        return _POWER.get(self.act("state", "read the power of")["state"], "unknown")

    def shut_down(self) -> None:
        if (code := self.act("shut_down", "shut down").get("code")) not in _SHUTDOWN_BEGUN:
            raise Unreachable(
                f"{self._machine.name} will not shut down: its shutdown service "
                f"{'does not answer' if code is None else f'refused with code {code}'}. Enable 'Operating system "
                "shutdown' in the VM's integration services, or shut it down from its console."
            )

    def power_off(self) -> None:
        self.act("turn_off", "turn off")

    def power_on(self) -> None:
        self.act("start", "start")

    def snapshots(self) -> Sequence[str]:
        return list(self.describe()["checkpoints"])

    def take_snapshot(self, name: str) -> None:
        self.act("checkpoint", "take a checkpoint of", name=name)

    def revert_to_snapshot(self, name: str) -> None:
        if not self.act("revert", "apply a checkpoint of", name=name)["found"]:
            raise PatchCostError(
                f"{self._machine.name} has no checkpoint '{name}'. Someone may have deleted it."
            )

    def delete_snapshot(self, name: str) -> None:
        self.act("forget", "delete a checkpoint of", name=name)

    def guest_address(self) -> str:
        return next(iter(usable_addresses(self.describe()["addresses"])), "")

    def guest_powershell(self) -> Carrier:
        if (login := self._lab.login(self._machine)) is None or login.password is None:
            raise BadInput(
                f"PowerShell Direct needs a user and a password for {self._machine.name}. Give it both."
            )
        return DirectCarrier(
            self._machine.name, self._machine.ref, login, open_carrier(self._host, self._lab), self._is_up
        )

    def close(self) -> None:
        """There is nothing to close, because the connection belongs to the host."""

    def _is_up(self) -> bool:
        vm = self.act("state", "read the power of")
        return vm["state"] == "Running" and vm["heartbeat"] not in ("NoContact", "LostCommunication")
