"""The setting `windows.mitigations`, and what an admin should know before a study sets it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

from patchcost.formats.speculation_control import NEEDS_MICROCODE, TURNED_OFF, read_properties
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.machine import Machine
from patchcost.model.remedies import to_setting
from patchcost.platforms.windows import overrides
from patchcost.platforms.windows.mitigation_proofs import microcode_advice, prove_override, switched_status
from patchcost.platforms.windows.overrides import Edition, Mitigations
from patchcost.platforms.windows.registry_values import (
    OVERRIDE,
    OVERRIDE_MASK,
    Registry,
    Value,
    describe,
    dword,
    number_in,
    surveyed,
)
from patchcost.platforms.windows.survey import SPECULATION_CONTROL
from patchcost.validation import validated

KEY = "windows.mitigations"
HOW_TO_VERIFY = (
    "Install Microsoft's SpeculationControl module there, or put SpeculationControl.psm1 in the data folder."
)


def _label(name: str) -> str:
    """As the window shows it, and then as a study file spells it."""
    return f"'{Mitigations.model_fields[name].title}' ({name})"


def _picked(value: Any) -> Mitigations:
    return validated(Mitigations, value, KEY)


def _values(value: Any, edition: Edition) -> dict[str, Value]:
    numbers = overrides.compose(_picked(value), edition)
    override, mask = map(dword, numbers) if numbers else (None, None)
    return {OVERRIDE: override, OVERRIDE_MASK: mask}


class _Asked(dict[str, Any]):
    """A state that a study asked for. One that a machine was found in may ask for more than it can do."""


class MitigationsSetting:
    """Its state also names the edition, whose defaults fill in what a study leaves out."""

    def __init__(self, machine: Machine, registry: Registry, evidence: Callable[[], Evidence]) -> None:
        self._machine = machine
        self._registry = registry
        self._evidence = evidence
        self._edition: Edition | None = None
        self._written_in_boot = ""

    def read(self) -> Any:
        self._edition = self._edition or self._evidence().facts["edition"]
        return {**self._registry.read(OVERRIDE, OVERRIDE_MASK), "edition": self._edition}

    def state_for(self, value: Any, original: Any) -> Any:
        return _Asked(original, **_values(value, original["edition"]))

    def write(self, state: Any) -> None:
        self._edition = state["edition"]  # an earlier release may have stored another for this machine
        self._written_in_boot = self._evidence().boot_id
        self._registry.write({name: state[name] for name in (OVERRIDE, OVERRIDE_MASK)})

    def prove(self, state: Any, evidence: Evidence) -> Proof:
        for name in OVERRIDE, OVERRIDE_MASK:
            if (found := surveyed(evidence, name)) != state[name]:
                now = found["data"] if found else "absent"
                return Proof("contradicted", f"{name} is now {now}. A group policy may be setting it.")
        if evidence.boot_id == self._written_in_boot:  # Windows reports only some of what the values switch
            return Proof("contradicted", "The registry counts from the next boot, and there has been none.")
        override, mask = number_in(state[OVERRIDE]), number_in(state[OVERRIDE_MASK])
        return prove_override(override, mask, state["edition"], evidence, not isinstance(state, _Asked))

    def commands(self, value: Any) -> Sequence[str]:
        edition = self._machine.facts.get("edition")
        lines = [describe(name, stored) for name, stored in _values(value, edition or "client").items()]
        if edition is None and (left := overrides.left_to_default(_picked(value))):
            lines[0] += f"  # on a desktop edition; on a server, {' and '.join(left)} may differ"
        return lines


def check_values(machine: str, values: Sequence[Any], evidence: Evidence) -> Iterator[Check]:
    """What an admin should know before a study sets these values on a machine in this state."""

    def warn(subject: str, detail: str) -> Check:
        return Check(machine, subject, "warn", detail, to_setting(KEY))

    picks = [_picked(value) for value in values]
    edition, vendor = evidence.facts["edition"], evidence.facts.get("cpu_vendor")
    for numbers in sorted({overrides.compose(pick, edition) or (0, 0) for pick in picks if pick.smt_off}):
        yield warn(
            "SMT",
            f"FeatureSettingsOverride {numbers[0]} also turns SMT off, which halves the logical processors. "
            "The result will be the cost of both changes.",
        )
    original = number_in(surveyed(evidence, OVERRIDE)) or 0
    if original & overrides.SMT_OFF and not all(pick.smt_off for pick in picks):
        yield warn(
            "SMT",
            f"The present FeatureSettingsOverride, {original}, keeps SMT off. Scenarios without "
            f"{_label('smt_off')} "
            "turn it on.",
        )
    yield from _check_defaults(machine, picks, evidence)
    if vendor == "amd" and any(pick.spectre_v2 and not pick.mds for pick in picks):
        yield warn(
            "AMD",
            f"On AMD, Spectre v2 protection between user and kernel also needs {_label('mds')}, which is value 72.",
        )
    for name, maker in ("bhi", "intel"), ("retbleed", "amd"), ("spec_rstack_overflow", "amd"):
        if vendor != maker and any(getattr(pick, name) for pick in picks):
            yield warn("Processor", f"{_label(name)} does nothing on {evidence.facts.get('cpu_model')}.")
    asked_on = {
        name
        for pick in picks
        for name, on in overrides.demanded(*overrides.compose(pick, edition) or (None, None)).items()
        if on
    }
    lacking = [
        name for name, s in evidence.mitigations.items() if name in asked_on and s.detail == NEEDS_MICROCODE
    ]
    if lacking:
        yield warn(
            "Microcode",
            f"The microcode for {' and '.join(lacking)} is missing, and trials that ask for it are discarded until "
            f"it is there. {microcode_advice(evidence.facts)}",
        )
    for detail in _without_effect(picks, evidence):
        yield warn("No effect", detail)


def _check_defaults(machine: str, picks: Sequence[Mitigations], evidence: Evidence) -> Iterator[Check]:
    """A mitigation that a study leaves out still gets a bit. That bit must never switch it off unannounced."""
    left_out = {name for pick in picks for name in overrides.left_to_default(pick)}
    stored = overrides.demanded(*(number_in(surveyed(evidence, name)) for name in (OVERRIDE, OVERRIDE_MASK)))
    default_is_documented = int(evidence.facts.get("build", "0").split(".")[0]) <= overrides.SERVER_2022_BUILD
    for name, bit in ("spectre_v2", overrides.SPECTRE_V2_OFF), ("meltdown", overrides.MELTDOWN_OFF):
        if name not in left_out or not overrides.OFF_BY_DEFAULT[evidence.facts["edition"]] & bit:
            continue
        status = switched_status(name, evidence)
        effect = f"A scenario leaves {_label(name)} out, which would switch it off"
        advice = "Switch it on or off in each scenario."
        if name not in stored and status.state in ("mitigated", "partial"):
            yield Check(
                machine,
                "Defaults",
                "fail",
                f"{effect}, but here it is on by default. {advice}",
                to_setting(KEY),
            )
        elif not default_is_documented and (name in stored or status.detail != TURNED_OFF):
            reason = "but this server's default is neither documented nor readable"
            yield Check(machine, "Defaults", "fail", f"{effect}, {reason}. {advice}", to_setting(KEY))
        elif stored.get(name):
            yield Check(
                machine,
                "Defaults",
                "warn",
                f"{effect}, as this edition ships. It is on now. {advice}",
                to_setting(KEY),
            )


def _without_effect(picks: Sequence[Mitigations], evidence: Evidence) -> Iterator[str]:
    """The differences between two values, or from the value that the machine has, that will change nothing."""
    edition = evidence.facts["edition"]
    stored = number_in(surveyed(evidence, OVERRIDE))
    present = overrides.OFF_BY_DEFAULT[edition] if stored is None else stored
    composed = (overrides.compose(pick, edition) for pick in picks)
    numbers = {present} | {both[0] if both else overrides.OFF_BY_DEFAULT[edition] for both in composed}
    differences = {first ^ second for first, second in combinations(numbers, 2)}
    reported = read_properties(evidence.raw.get(SPECULATION_CONTROL, ""))
    if overrides.FULL_SET in differences and evidence.facts.get("cpu_vendor") == "intel":
        seen = reported.get("mdswindowssupportenabled") is True and not present & overrides.FULL_SET
        yield (
            f"Two values differ only in 'mds', as 8 and 72 do. {'This machine has' if seen else 'Windows may have'} "
            "the MDS mitigation on without it, so the two scenarios will probably be the same."
        )
    if overrides.RETPOLINE in differences:
        seen = reported.get("btikernelretpolineenabled") is True and not present & overrides.RETPOLINE
        # On by default since the update of May 2019 (https://www.csoonline.com/article/3397090).
        if seen or tuple(map(int, evidence.facts.get("build", "0.0").split("."))) >= (17763, 503):
            yield (
                "Two values differ only in 'retpoline'. "
                f"{'This machine has it on' if seen else 'This build uses it wherever the CPU suits it'} without "
                "that setting, so the two scenarios will probably be the same."
            )
