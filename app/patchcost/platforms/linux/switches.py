"""Settings that take effect at once and last until the next boot: SMT, and RHEL's debugfs switches."""

from collections.abc import Sequence

from patchcost.errors import PatchCostError
from patchcost.model.evidence import Evidence, Proof
from patchcost.platforms.linux.evidence import CPU, DEBUGFS, debugfs_switches
from patchcost.platforms.linux.system import System

SMT_CONTROL = f"{CPU}/smt/control"
SMT_FIXED = ("forceoff", "notsupported", "notimplemented")

_COUPLED = {"ibrs_enabled": "retp_enabled", "retp_enabled": "ibrs_enabled"}
_WHY_REFUSED = {
    "ibrs_enabled": "IBRS needs updated microcode, and a CPU with enhanced IBRS takes only 0 and 4.",
    "ibpb_enabled": "On a kernel with retpolines it follows ibrs_enabled and retp_enabled: set those first.",
    "retp_enabled": "It is read-only on RHEL 6, and a CPU that Retbleed affects needs the value 2.",
}


def _text(system: System, path: str, root: bool = False) -> str | None:
    text = system.read(path, root)
    return None if text is None else text.strip()


class Smt:
    """The state is the text of smt/control, or None on a kernel without it."""

    def __init__(self, system: System) -> None:
        self._system = system

    def read(self) -> str | None:
        return _text(self._system, SMT_CONTROL)

    def state_for(self, value: bool, original: str | None) -> str | None:
        if value:
            return original if original and original.isdigit() else "on"
        return original if original in SMT_FIXED else "off"

    def write(self, state: str | None) -> None:
        if state is None or self.read() == state:
            return
        message = self._system.poke(SMT_CONTROL, state).text.strip()
        if (now := self.read()) != state:
            raise PatchCostError(
                f"SMT on {self._system.name} did not switch to {state}: its control reads {now or 'nothing'} "
                f"({message}). Check the firmware's setting, and that the kernel is not booted with nosmt=force."
            )

    def prove(self, state: str | None, evidence: Evidence) -> Proof:
        if state is None:
            return Proof("proved", "The kernel has no SMT control.")
        if (active := evidence.known.smt) is None:
            return Proof("unknown", "The kernel does not say whether SMT is active.")
        wanted = state == "on" or (state.isdigit() and int(state) > 1)
        holds = active == wanted or (state == "notimplemented" == evidence.raw.get("smt"))
        return Proof(
            "proved" if holds else "contradicted",
            f"SMT: {'on (sysfs: active)' if active else 'off (sysfs: not active)'}.",
        )

    def commands(self, value: bool) -> Sequence[str]:
        return [f"echo {'on' if value else 'off'} > {SMT_CONTROL}"]


class DebugfsSwitch:
    """The state is the file's number, or None where there is no such file."""

    def __init__(self, system: System, name: str) -> None:
        self._system = system
        self._name = name
        self._path = f"{DEBUGFS}/{name}"

    def read(self) -> int | None:
        text = _text(self._system, self._path, root=True)
        return int(text) if text and text.isdigit() else None

    def state_for(self, value: int, original: int | None) -> int:
        return value

    def write(self, state: int | None) -> None:
        if state is None or (before := self.read()) == state:
            return
        system = self._system
        if before is None:
            raise PatchCostError(
                f"{system.name} has no {self._path}. Only RHEL 6 and 7 kernels have it, with debugfs mounted. "
                "Use 'Kernel arguments' (linux.cmdline) on other kernels."
            )
        # IBRS and retpolines displace each other. What the other one was is noted where a boot clears it,
        # as it does the switches, and put back when this one returns.
        other = f"{DEBUGFS}/{_COUPLED[self._name]}" if self._name in _COUPLED else ""
        note = f"/run/patchcost-{self._name}"
        noted = (_text(system, note, root=True) or "").split() if other else []
        if other and not noted and (other_before := _text(system, other, root=True)):
            system.write(note, f"{before} {other_before}\n")
        else:
            other_before = None
        message = system.poke(self._path, str(state)).text.strip()
        if noted[:1] == [str(state)]:
            system.poke(other, noted[1])
        if noted[:1] == [str(state)] or (other_before and other_before == _text(system, other, root=True)):
            system.run(["rm", "-f", note])
        if (now := self.read()) != state:
            reason = " ".join(filter(None, [message and f"{message}.", _WHY_REFUSED.get(self._name)]))
            raise PatchCostError(
                f"{self._name} on {system.name} is {now} after writing {state}. {reason}".strip()
            )

    def prove(self, state: int | None, evidence: Evidence) -> Proof:
        now = debugfs_switches(evidence).get(self._name)
        if now is None:
            return Proof("proved" if state is None else "unknown", f"There is no {self._path} to read.")
        if now != str(state):
            return Proof("contradicted", f"{self._name} is {now}, not {state}.")
        return Proof("proved", f"{self._name} is {now}.")

    def commands(self, value: int) -> Sequence[str]:
        return [f"echo {value} > {self._path}"]
