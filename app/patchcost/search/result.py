"""A search's answer, as a pure function of its runs. Every figure that is recommended is the confirming run's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from patchcost.analysis.model import plain
from patchcost.analysis.wording import subject
from patchcost.errors import PatchCostError
from patchcost.model.state import CLOSED, OPEN
from patchcost.search.confirming import Change, Confirming, Recommendation
from patchcost.search.measured import (
    MeasuredRun,
    all_readings,
    is_confirmed,
    left_open,
    measured_runs,
    worst,
)
from patchcost.search.space import Combination
from patchcost.search.stored import SearchPlan, SearchState, StoredSearch
from patchcost.search.strategy import cost_model, reference
from patchcost.search.studies import AS_FOUND, LEAST_PROTECTED
from patchcost.wording import counted, listed


@dataclass(frozen=True)
class Tried:
    """One combination that was measured. Only a confirmed one has an interval: the others are the model's estimates."""

    name: str
    changes: Sequence[str]
    cost: Change
    """Against the least protected state, with worse positive."""
    mitigated: int
    """The number of CVEs."""
    not_closed: Sequence[str]
    """Of those required."""
    trials: int
    confirmed: bool = False
    recommended: bool = False


@dataclass(frozen=True)
class SearchResult:
    plan: SearchPlan
    state: SearchState
    message: str
    hours: float
    hours_used: float
    runs: Sequence[str]
    trials: int
    metric: str = ""
    """What the candidates are ranked by, in words."""
    better: str = ""
    least_protected: Sequence[str] = ()
    """How the state that costs are measured against differs from the machines as found."""
    recommended: Recommendation | None = None
    not_closed: Mapping[str, str] = field(default_factory=dict)
    """For each CVE that was asked for and that nothing closed, the reason."""
    tried: Sequence[Tried] = ()
    caveats: Sequence[str] = ()
    still_changed: Sequence[str] = ()
    """The machines that its last run has left changed, once nothing is running."""

    @property
    def sentence(self) -> str:
        machines, best = listed(self.plan.judged), self.recommended
        goal = listed(self.plan.required or self.plan.asked, 3) or "nothing"
        if best:
            what = f"has {listed(best.changes, 8)}" if best.changes else "is the present one"
            found = f"The cheapest configuration found that closes {goal} on {machines} {what}."
            return " ".join(filter(None, [found, self.given_up]))
        if self.state != "done":
            waiting = f"There is no recommendation yet: the search is {self.state}."
            return " ".join(filter(None, [waiting, self.message, self._left_changed]))
        if self.plan.is_hopeless:
            ending = "" if self.runs else ", so nothing was run"
            return f"No setting can be proved to close {listed(self.not_closed, 3)} on {machines}{ending}."
        return f"No configuration was proved to close {goal} on {machines}."

    @property
    def given_up(self) -> str:
        """The protection that the recommendation takes away, and what was asked of it in vain."""
        if not (best := self.recommended):
            return ""
        parts = [
            best.newly_open and f"opens {listed(best.newly_open, 3)}",
            best.weakened and f"weakens the mitigation of {listed(best.weakened, 3)}",
            self.not_closed and f"does not close {counted(len(self.not_closed), 'CVE')} of those asked for",
        ]
        return " ".join(f"It {part}." for part in parts if part)

    @property
    def _left_changed(self) -> str:
        if not self.still_changed:
            return ""
        return (
            f"STILL CHANGED, and perhaps unprotected: {listed(self.still_changed, 10)}. "
            f"Resume the search, or restore its run: patchcost restore {self.runs[-1]}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `patchcost search`."""
        best = self.recommended
        recommended = best and {
            "settings": best.settings,
            **asdict(best.cost),
            "open": best.in_state(*OPEN),
            "unknown": best.in_state("unknown"),
            "newly_open": best.newly_open,
            "weakened": best.weakened,
            "against": "least protected",
            "against_found": asdict(best.against_found),
            "settings_by_role": best.settings_by_role,
            "changes": best.changes,
            "run": best.run,
        }
        own = (
            "state",
            "message",
            "runs",
            "trials",
            "hours",
            "hours_used",
            "metric",
            "better",
            "least_protected",
            "still_changed",
        )
        document = {
            "search": self.plan.id,
            "simulated": self.plan.simulated,
            "sentence": self.sentence,
            "recommended": recommended,
            "close": self.plan.required,
            "machines": list(self.plan.judged),
            "not_closed": self.not_closed,
            **{name: getattr(self, name) for name in own},
            "tried": [asdict(tried) for tried in self.tried],
            "caveats": self.caveats,
        }
        return dict(plain(document))


def search_result(search: StoredSearch) -> SearchResult:
    plan, chain = search.plan, search.present_chain()
    runs = measured_runs(search, chain.links)
    result = SearchResult(
        plan,
        chain.state,
        chain.message,
        chain.hours,
        hours_used=sum(run.took_s for run in runs) / 3600,
        runs=[run.link.run for run in runs],
        trials=sum(run.trials for run in runs),
        not_closed=plan.out_of_reach,
    )
    if chain.state == "running" and runs:
        stage = (
            "confirming the winner" if runs[-1].link.move.purpose == "confirm" else "trying the candidates"
        )
        result = replace(result, message=f"It is {stage}, in its run {len(runs)}.")
    if runs and not (last := runs[-1].summary).live:
        result = replace(result, still_changed=sorted({change.machine for change in last.still_changed}))
    if chain.state == "done" and chain.links and chain.links[-1].run not in result.runs:
        result = replace(result, state="stopped", message="Its last run has been deleted. Resume it.")
    try:
        return _with_measurements(result, runs)
    except PatchCostError as error:  # its runs cannot be ranked
        return replace(result, state="failed", message=str(error))


def _with_measurements(result: SearchResult, runs: Sequence[MeasuredRun]) -> SearchResult:
    plan, readings = result.plan, all_readings(runs)
    refusals = [
        f"The machines did not take '{', '.join(plan.space.changes(combination))}': {detail}"
        for run in runs
        for combination, detail in run.refusals.items()
    ]
    result = replace(result, caveats=refusals)
    if not (ranked := next((run.ranked_by for run in reversed(runs) if run.ranked_by), None)):
        return result
    confirming = Confirming(plan, runs, ranked.better) if is_confirmed(runs) else None
    least = confirming.least if confirming else reference(plan.space, readings)
    result = replace(
        result,
        metric=subject(ranked.subject.metric, ranked.labels),
        better=ranked.better,
        least_protected=plan.space.changes(least),
        tried=sorted(
            _tried(plan, runs, least, ranked.better, confirming), key=lambda tried: tried.cost.change_pct
        ),
    )
    if confirming:
        return replace(
            result,
            recommended=confirming.recommendation(),
            caveats=[*plan.blind_spots, *confirming.caveats(), *refusals],
        )
    return replace(result, not_closed={**plan.out_of_reach, **left_open(plan, runs)})


def _tried(
    plan: SearchPlan,
    runs: Sequence[MeasuredRun],
    least: Combination,
    better: str,
    confirming: Confirming | None,
) -> Iterator[Tried]:
    space, readings = plan.space, [reading for reading in all_readings(runs) if not reading.refused]
    combinations = list(dict.fromkeys(reading.combination for reading in readings))
    rows = np.array([least, *combinations], np.int8).reshape(len(combinations) + 1, len(space.choices))
    base, *costs = cost_model(space, readings).mean(rows)
    for combination, cost in zip(combinations, costs, strict=True):
        standings = [own for run in runs for own in run.standings(combination)]
        states = {cve: standing.status.state for cve, standing in worst(standings).items()}
        estimate = math.expm1(cost - base) if better == "lower" else -math.expm1(base - cost)
        tried = Tried(
            {least: LEAST_PROTECTED, space.found: AS_FOUND}.get(combination, ""),
            space.changes(combination),
            Change(round(100 * estimate, 2), None),
            list(states.values()).count("mitigated"),
            [cve for cve in plan.required if states[cve] not in CLOSED],
            len(standings),
        )
        if confirming and combination in confirming.names:
            confirmed = confirming.change(combination, least).as_cost(better)
            tried = replace(tried, cost=confirmed, confirmed=True, recommended=combination == confirming.best)
        yield tried
