"""A fleet's exposure in sentences and tables, for the terminal, the window and reports."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from patchcost.fleet import names
from patchcost.fleet.exposure import Counts, Exposure, Group, Member, Standing
from patchcost.fleet.protection import Kind, open_or_unknown
from patchcost.fleet.remedies import LAYER_TITLES, Remedy
from patchcost.mitigations.catalogue import known_cves
from patchcost.model.state import WORST_FIRST, State
from patchcost.sharing.report.document import Cell, Table, Tone
from patchcost.study.templates import list_templates
from patchcost.wording import counted, duration, listed

STATE_TITLES: dict[State, str] = {state: state.replace("_", " ").capitalize() for state in WORST_FIRST}
OLD_AFTER_DAYS = 30

_TONES: dict[State, Tone] = {
    "vulnerable": "bad",
    "partial": "warning",
    "unknown": "warning",
    "mitigated": "good",
    "not_affected": "plain",
}
_DAY_S = 86_400


def subject(cves: Sequence[str]) -> str:
    if len(cves) == len(known_cves()):
        return f"the {len(cves)} CVEs of the catalogue"
    titles = {names.title(cve) for cve in cves}
    return f"{listed(cves)} ({titles.pop()})" if len(titles) == 1 else listed(cves)


def headline(exposure: Exposure) -> str:
    totals, about = exposure.totals, subject(exposure.cves)
    if not exposure.members:
        return "The inventory has no hosts or VMs, so nothing is known of its exposure."
    worst = " Each is counted by its worst state." if len(exposure.cves) > 1 else ""
    return (
        f"Of {counted(len(exposure.members), 'machine')}, for {about}: {totals['vulnerable']:,} vulnerable, "
        f"{totals['partial']:,} partly protected, {totals['unknown']:,} unknown, {totals['mitigated']:,} mitigated "
        f"and {totals['not_affected']:,} not affected.{worst}"
    )


def age_of_facts(exposure: Exposure, now: float | None = None) -> str:
    now, times = now or time.time(), exposure.read_times
    sentences = []
    if times:
        newest, oldest = (_age(now - moment) for moment in (max(times), min(times)))
        span = oldest if newest == oldest else f"between {newest} and {oldest}"
        sentences.append(f"The facts were read {span} ago.")
    if old := sum(now - moment > OLD_AFTER_DAYS * _DAY_S for moment in times):
        sentences.append(f"Those of {counted(old, 'machine')} are over {OLD_AFTER_DAYS} days old.")
    if never := sum(not (member.refreshed_at or member.simulated) for member in exposure.members):
        sentences.append(f"{counted(never, 'machine')} {'was' if never == 1 else 'were'} never read.")
    return " ".join(sentences)


def _age(seconds: float) -> str:
    if seconds >= 2 * _DAY_S:
        return counted(int(seconds // _DAY_S), "day")
    return duration(seconds) if seconds >= 90 else "a moment"


def simulated_mark(exposure: Exposure) -> str:
    if not exposure.simulated:
        return ""
    return f"SIMULATED: {exposure.simulated:,} of {counted(len(exposure.members), 'machine')} made up, for practice"


def _count_cells(counts: Counts) -> list[Cell]:
    return [Cell(f"{counts[state]:,}", _TONES[state] if counts[state] else "muted") for state in WORST_FIRST]


def flaw_table(exposure: Exposure) -> Table:
    rows: list[list[str | Cell]] = [
        [cve, names.title(cve), *_count_cells(counts)] for cve, counts in exposure.by_cve.items()
    ]
    return Table(["CVE", "Flaw", *STATE_TITLES.values()], rows, list(STATE_TITLES.values()))


def cluster_table(exposure: Exposure) -> Table:
    return _group_table("Cluster", exposure.by_cluster, "In no cluster")


def cpu_table(exposure: Exposure) -> Table:
    return _group_table("CPU model", exposure.by_cpu_model, "Not known")


def _labelled(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def _group_table(column: str, groups: Iterable[Group], nameless: str) -> Table:
    numeric = ["Machines", *STATE_TITLES.values()]
    rows: list[list[str | Cell]] = [
        [_labelled(name or nameless, simulated), f"{counts.total():,}", *_count_cells(counts)]
        for name, simulated, counts in groups
    ]
    return Table([column, *numeric], rows, numeric)


class NextStep(NamedTuple):
    """One step, with every CVE that it bears on. Each of its machines has one or more of them."""

    is_open: bool
    remedy: Remedy
    cves: Sequence[str]
    machines: Sequence[str]


def next_steps(exposure: Exposure) -> list[NextStep]:
    """The most urgent first."""
    cves: dict[tuple[bool, Remedy], set[str]] = defaultdict(set)
    machines: dict[tuple[bool, Remedy], list[str]] = defaultdict(list)
    for problem, having in exposure.problems.items():
        cves[problem.is_open, problem.remedy].update(problem.cves)
        machines[problem.is_open, problem.remedy] += having
    return [
        NextStep(*key, [cve for cve in exposure.cves if cve in cves[key]], machines[key]) for key in machines
    ]


def step_table(steps: Iterable[NextStep]) -> Table:
    """A row for each step, in their order."""
    studies = {template.name: f"study: {template.title} ({template.name})" for template in list_templates()}
    rows: list[list[str | Cell]] = [
        [
            Cell("Open", "bad") if is_open else Cell("Unknown", "warning"),
            LAYER_TITLES[remedy.layer],
            Cell(
                listed(map(names.title, cves), 20 if is_open else 3),
                note=f"{counted(len(machines), 'machine')}: {listed(machines, 2)}",
                detail=", ".join(cves),
            ),
            Cell(remedy.step, note=studies.get(remedy.template, "")),
        ]
        for is_open, remedy, cves, machines in steps
    ]
    return Table(["State", "Layer at fault", "Flaws", "Next step"], rows)


def worst_first(exposure: Exposure) -> list[Member]:
    rank = {kind: WORST_FIRST.index(found.state) for kind, found in exposure.standings.items()}
    return sorted(exposure.members, key=lambda member: (rank[member.kind], member.type))


def read_on(member: Member) -> str:
    return f"{datetime.fromtimestamp(member.refreshed_at, UTC):%Y-%m-%d}" if member.refreshed_at else "Never"


def machine_table(exposure: Exposure, members: Iterable[Member]) -> Table:
    shared = {kind: _standing_cells(kind, found) for kind, found in exposure.standings.items()}
    rows = [
        [
            Cell(_labelled(member.name, member.simulated), note=member.host and f"on {member.host}"),
            member.cluster,
            read_on(member),
            *shared[member.kind],
        ]
        for member in members
    ]
    return Table(["Machine", "Cluster", "Read", "State", "Layer at fault"], rows)


def _standing_cells(kind: Kind, standing: Standing) -> list[str | Cell]:
    if len(standing.states) > 1:
        note, detail = open_or_unknown(Counter(standing.states.values())), ""
    else:
        status = kind.protection.cves[next(iter(standing.states))]
        partly_open = status.open_boundaries if status.state == "partial" else ()
        note, detail = f"open {listed(partly_open)}" if partly_open else "", status.detail
    layers = dict.fromkeys(
        LAYER_TITLES[problem.remedy.layer] for problem in standing.problems if problem.is_open
    )
    every_step = "\n".join(f"{listed(cves)}: {remedy.step}" for _, remedy, cves in standing.problems)
    return [
        Cell(STATE_TITLES[standing.state], _TONES[standing.state], note, detail=detail),
        Cell(", ".join(layers), detail=every_step),
    ]
