"""The setting `windows.vbs`: virtualization-based security, memory integrity and Credential Guard."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from patchcost.errors import PatchCostError
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.remedies import TO_MACHINES, to_setting
from patchcost.platforms.windows import device_guard
from patchcost.platforms.windows.device_guard import OWN_VALUES, SERVICES, DeviceGuard
from patchcost.platforms.windows.forms import Vbs
from patchcost.platforms.windows.registry_values import Registry, Value, describe, dword, number_in
from patchcost.validation import validated
from patchcost.wording import listed

KEY = "windows.vbs"
_WAYS_OUT = (*TO_MACHINES, *to_setting(KEY))
_UNREADABLE = "Win32_DeviceGuard cannot be read. It needs Windows 10 or Server 2016, and an administrator."
_USE_ANOTHER = "Use a lab machine that has no such lock or policy."

Stored = dict[str, dict[str, Value]]


class _State(dict[str, Any]):
    """`stored` is the registry's values, `keys` those that existed, and `running` what must run after a boot.

    An absent value may mean on or off, so the values alone cannot prove a restore. Only they are compared,
    because the rest is as it was found until the next boot.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and self["stored"] == other.get("stored")

    def __ne__(self, other: object) -> bool:
        return not self == other


class _Asked(_State):
    """A state that a study asked for. Putting back one that was found is never refused."""


def _wanted(value: Any) -> dict[str, bool]:
    picked: Vbs = validated(Vbs, value, KEY)
    return picked.wanted


def _stored_in(found: DeviceGuard) -> Stored:
    return {key: {name: found.value(key, name) for name in names} for key, names in OWN_VALUES.items()}


def _values_for(fact: str, on: bool) -> dict[str, Value]:
    """Off is always written as 0, because Credential Guard may stay on where its value is only deleted."""
    service = SERVICES[fact]
    return {service.lock: dword(0), service.name: dword(service.on)} if on else {service.name: dword(0)}


class VbsSetting:
    def __init__(self, machine: str, registry: Registry, evidence: Callable[[], Evidence]) -> None:
        self._machine = machine
        self._registry = registry
        self._evidence = evidence

    def read(self) -> Any:
        found = DeviceGuard.of(self._evidence())
        # A service that runs against its stored value may only be waiting for a boot, so nothing is expected.
        settled = {
            fact: on
            for fact, on in found.running.items()
            if (stored := number_in(found.value(SERVICES[fact].key, SERVICES[fact].name))) is None
            or bool(stored) == on
        }
        keys = [key for key in OWN_VALUES if key in found.keys]
        return _State(stored=_stored_in(found), keys=keys, running=settled)

    def state_for(self, value: Any, original: Any) -> Any:
        stored, wanted = copy.deepcopy(original["stored"]), _wanted(value)
        for fact, on in wanted.items():
            service = SERVICES[fact]
            # What runs by its own value keeps that value and any lock. VBS may run only for a service's sake.
            if not (on and original["running"].get(fact) and stored[service.key][service.name]):
                stored[service.key] |= _values_for(fact, on)
        if wanted.get("credential_guard") and not original["running"].get("credential_guard"):
            own = stored[device_guard.DEVICE_GUARD]
            own[device_guard.PLATFORM_SECURITY] = own[device_guard.PLATFORM_SECURITY] or dword(1)
        kept_on = {fact: True for fact, on in original["running"].items() if on and fact != "vbs"}
        return _Asked(original, stored=stored, running=kept_on | wanted)

    def write(self, state: Any) -> None:
        found = DeviceGuard.of(self._evidence())
        if isinstance(state, _Asked) and (obstacles := list(found.obstacles(state["running"]))):
            raise PatchCostError(
                f"PatchCost will not change VBS on {self._machine}. {' '.join(obstacles)} {_USE_ANOTHER}"
            )
        for key, names in OWN_VALUES.items():
            wanted = state["stored"][key]
            if changes := {name: wanted[name] for name in names if wanted[name] != found.value(key, name)}:
                self._registry.write_in(key, changes)
        for key in reversed(OWN_VALUES):
            if key not in state["keys"] and key in found.keys:
                self._registry.write_in(key, {}, remove_empty_key=True)

    def prove(self, state: Any, evidence: Evidence) -> Proof:
        found = DeviceGuard.of(evidence)
        if _stored_in(found) != state["stored"]:
            return Proof("contradicted", "Its registry values have changed. A policy may be setting them.")
        if not found.running:
            return Proof("written", "VBS: stored in the registry; Win32_DeviceGuard cannot be read")
        for fact, on in state["running"].items():
            if found.running[fact] != on:
                return Proof("contradicted", _why_not(fact, on, isinstance(state, _Asked)))
        read = (f"{SERVICES[fact].title}: {'on' if on else 'off'}" for fact, on in found.running.items())
        is_whole = isinstance(state, _Asked) or state["running"].keys() == SERVICES.keys()
        return Proof("proved" if is_whole else "written", f"{', '.join(read)} (Win32_DeviceGuard)")

    def commands(self, value: Any) -> Sequence[str]:
        wanted = _wanted(value)
        lines = [
            describe(name, stored, SERVICES[fact].key)
            + ("  # unless it is already set and runs" if on else "")
            for fact, on in wanted.items()
            for name, stored in _values_for(fact, on).items()
        ]
        if wanted.get("credential_guard"):
            secure_boot = describe(device_guard.PLATFORM_SECURITY, dword(1), device_guard.DEVICE_GUARD)
            lines.append(f"{secure_boot}  # if it is absent")
        return lines


def _why_not(fact: str, on: bool, asked: bool) -> str:
    service = SERVICES[fact]
    if not asked:
        number = service.on if on else 0
        cause = f"It was found {'on' if on else 'off'}. Set {service.name} to {number} in {service.key}, and boot."
    elif on:
        cause = (
            "It counts from the next boot, and needs virtualization, Secure Boot and an edition that has it."
        )
    else:
        cause = "It counts from the next boot. A UEFI lock, or another feature that needs it, can keep it on."
    return f"{service.title}: {'off' if on else 'on'} (Win32_DeviceGuard). {cause}"


def must_be_readable(evidence: Evidence) -> None:
    if not DeviceGuard.of(evidence).running:
        raise PatchCostError(_UNREADABLE)


def check_values(machine: str, values: Sequence[Any], evidence: Evidence) -> Iterator[Check]:
    found, all_wanted = DeviceGuard.of(evidence), [_wanted(value) for value in values]
    if not found.running:
        yield Check(machine, "VBS", "fail", _UNREADABLE, _WAYS_OUT)
        return
    obstacles = dict.fromkeys(reason for wanted in all_wanted for reason in found.obstacles(wanted))
    if obstacles:
        yield Check(machine, "VBS", "fail", f"{' '.join(obstacles)} {_USE_ANOTHER}", _WAYS_OUT)
        return
    switched = {fact for wanted in all_wanted for fact, on in wanted.items() if on != found.running[fact]}
    yield from _check_switching_on(machine, [fact for fact in switched if not found.running[fact]], found)
    if titles := [
        service.title for fact, service in SERVICES.items() if fact in switched and found.running[fact]
    ]:
        detail = f"{listed(titles)} will be off in some scenarios. Endpoint security may raise an alert."
        yield Check(machine, "Protection", "warn", detail)


def _check_switching_on(machine: str, facts: Sequence[str], found: DeviceGuard) -> Iterator[Check]:
    # VBS does not start without what this value asks for: 1 is Secure Boot, and 3 DMA protection too.
    required = number_in(found.value(device_guard.DEVICE_GUARD, device_guard.PLATFORM_SECURITY))
    starts_vbs, starts_guard = "vbs" in facts, "credential_guard" in facts
    needs = (
        (starts_vbs, device_guard.HYPERVISOR_SUPPORT, "hardware virtualization"),
        (starts_guard or (starts_vbs and required in (1, 3)), device_guard.SECURE_BOOT, "Secure Boot"),
        (starts_vbs and required == 3, device_guard.DMA_PROTECTION, "DMA protection"),
    )
    if starts_guard and found.sku in device_guard.PRO_SKUS:
        detail = "Credential Guard needs Windows Enterprise or Education, and this is a Pro edition."
        yield Check(machine, "VBS", "fail", detail, _WAYS_OUT)
    elif lacking := [name for needed, code, name in needs if needed and code not in found.available]:
        detail = (
            f"Windows does not see {listed(lacking)}. Enable that in the firmware. A Hyper-V VM must be of "
            "generation 2, and a vSphere VM needs its own VBS option."
        )
        yield Check(machine, "VBS", "fail", detail, _WAYS_OUT)
    elif "memory_integrity" in facts:
        detail = "A driver that is not compatible with it can keep Windows from booting."
        if device_guard.MODE_BASED_EXECUTION not in found.available:
            detail += " Windows sees no MBEC or GMET here, so it will cost more than on a CPU with them."
        yield Check(machine, "Memory integrity", "warn", detail)
