"""What a search recommends, from the run that confirmed its winner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from patchcost.analysis.caveats import seriousness
from patchcost.analysis.model import Comparison, Range, Result
from patchcost.analysis.result import compute_result
from patchcost.analysis.wording import percent, subject
from patchcost.errors import PatchCostError
from patchcost.model.state import CLOSED, OPEN, CveStatus, State
from patchcost.search.goal import leaks_within_a_vm
from patchcost.search.measured import (
    MeasuredRun,
    is_proved,
    worst,
)
from patchcost.search.space import Combination, Settings
from patchcost.search.stored import SearchPlan
from patchcost.wording import listed


@dataclass(frozen=True)
class Change:
    """`change_pct` is 100 × (one state ÷ another − 1). A state against itself is exactly zero."""

    change_pct: float = 0
    ci_pct: Range | None = (0, 0)

    def inverted(self) -> "Change":
        def other_way(pct: float) -> float:
            return round(100 * (100 / (100 + pct) - 1), 6)

        return Change(
            other_way(self.change_pct), self.ci_pct and (other_way(self.ci_pct[1]), other_way(self.ci_pct[0]))
        )

    def as_cost(self, better: str) -> "Change":
        """Signed so that worse is positive."""
        if better == "lower":
            return self
        return Change(-self.change_pct, self.ci_pct and (-self.ci_pct[1], -self.ci_pct[0]))


@dataclass(frozen=True)
class Recommendation:
    settings_by_role: Settings
    """Empty where the machines should stay as they were found."""
    changes: Sequence[str]
    cost: Change
    """Against the least protected state."""
    against_found: Change
    states: Mapping[str, State]
    """Every CVE's worst state on any machine, in any trial."""
    newly_open: Sequence[str]
    """Closed on some machine as it was found, and not with these settings."""
    weakened: Sequence[str]
    """Not closed as found either, but these settings take away some of the protection that there was."""
    run: str

    @property
    def settings(self) -> dict[str, Any]:
        """By key. Where two roles have one key, each is written ROLE.KEY."""
        keys = [key for own in self.settings_by_role.values() for key in own]
        return {
            key if keys.count(key) == 1 else f"{role}.{key}": value
            for role, own in self.settings_by_role.items()
            for key, value in own.items()
        }

    def in_state(self, *states: State) -> list[str]:
        return [cve for cve, state in self.states.items() if state in states]


class Confirming:
    """The last run of a search whose winner it proved."""

    def __init__(self, plan: SearchPlan, runs: Sequence[MeasuredRun], better: str) -> None:
        self._plan, self._run = plan, runs[-1]
        self.names = {combination: name for name, combination in self._run.link.scenarios.items()}
        self.least, found, self.best = self._run.link.move.combinations
        self._result: Result = compute_result(self._run.record)
        # Protection is not given up for a gain that the fresh run did not see.
        if is_proved(found, runs) and self.change(self.best, found).as_cost(better).change_pct >= 0:
            self.best = found

    def _comparisons(self) -> Iterator[Comparison]:
        ranked = self._run.ranked_by
        for comparison in self._result.comparisons if ranked else ():
            key = comparison.metric, comparison.window, dict(comparison.labels)
            if ranked and key == (ranked.subject.metric, ranked.subject.window, dict(ranked.labels)):
                yield comparison

    def change(self, combination: Combination, base: Combination) -> Change:
        if combination == base:
            return Change()
        pair = self.names[combination], self.names[base]
        for comparison in self._comparisons():
            if comparison.change_pct is not None and {comparison.scenario, comparison.baseline} == set(pair):
                change = Change(comparison.change_pct, comparison.ci_pct)
                return change if comparison.scenario == pair[0] else change.inverted()
        raise PatchCostError(
            f"Run {self._run.link.run} does not compare '{pair[0]}' with '{pair[1]}'. Resume that run."
        )

    def _states(self, combination: Combination) -> dict[str, State]:
        return {
            cve: standing.status.state for cve, standing in worst(self._run.standings(combination)).items()
        }

    def recommendation(self) -> Recommendation:
        space = self._plan.space
        cost, against_found = self.change(self.best, self.least), self.change(self.best, space.found)
        states = self._states(self.best)
        # Machine by machine, because a CVE that is open in a guest would hide that its host loses protection.
        pairs = [
            (self._run.on_machine(space.found, name), self._run.on_machine(self.best, name))
            for name in self._plan.judged
        ]
        lost = {
            cve: [before[cve].state for before, after in pairs if _is_weaker(after[cve], before[cve])]
            for cve in states
        }
        opened = [cve for cve in states if set(lost[cve]) & set(CLOSED)]
        return Recommendation(
            space.settings(self.best),
            space.changes(self.best),
            cost,
            against_found,
            states,
            opened,
            [cve for cve in states if lost[cve] and cve not in opened],
            self._run.link.run,
        )

    def _harmed(self) -> Iterator[str]:
        """The other scores that the recommended settings make clearly worse than they were."""
        pair, ranked = (self.names[self.best], self.names[self._plan.space.found]), list(self._comparisons())
        for comparison in self._result.comparisons:
            if (
                (comparison.scenario, comparison.baseline) == pair
                and comparison.source == "score"
                and comparison.verdict == "beyond tolerance"
                and comparison.change_pct is not None
                and not (comparison.detail or comparison in ranked)
            ):
                yield f"{subject(comparison.metric, comparison.labels)} ({percent(comparison.change_pct)})"

    def caveats(self) -> Iterator[str]:
        statuses = [self._run.on_machine(self.best, name) for name in self._plan.judged]
        if shared := [
            cve for cve in self._plan.required if any(leaks_within_a_vm(own[cve]) for own in statuses)
        ]:
            yield (
                f"SCAv2 closes {listed(shared, 3)} between VMs only: the users of one VM still share its cores. "
                "Where they are not trusted, search with that threat model."
            )
        if harmed := list(self._harmed()):
            yield (
                "Only one metric ranked the candidates. Against the machines as found, these are worse by more "
                f"than the tolerance: {listed(harmed, 6)}."
            )
        own = {index for comparison in self._comparisons() for index in comparison.findings}
        findings = [
            finding
            for at, finding in enumerate(self._result.findings)
            if at in own or not finding.comparisons
        ]
        yield from (finding.message for finding in sorted(findings, key=seriousness))
        if self._run.link.cut_short:
            yield (
                "The search used all its screening trials before there was a clear winner, "
                "so a slightly cheaper configuration may exist."
            )


def _is_weaker(after: CveStatus, before: CveStatus) -> bool:
    if before.state in CLOSED:
        return after.state not in CLOSED
    if before.state == "vulnerable" or after.state not in OPEN:
        return False
    more_open = set(after.open_boundaries) - set(before.open_boundaries)
    return after.state == "vulnerable" or bool(more_open)
