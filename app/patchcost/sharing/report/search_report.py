"""A search's review and answer in words and tables, for the terminal, the window and reports."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from patchcost.analysis.key_names import setting_name, workload_name
from patchcost.analysis.wording import interval, percent
from patchcost.drivers import registry
from patchcost.mitigations.catalogue import known_cves
from patchcost.model.state import BOUNDARY_TITLES, OPEN
from patchcost.search.confirming import Change, Recommendation
from patchcost.search.goal import NOBODY, SOURCE
from patchcost.search.result import SearchResult, Tried
from patchcost.search.stored import SearchPlan
from patchcost.sharing.report.document import Block, Bullets, Cell, Document, Heading, Section, Table, Text
from patchcost.sharing.report.figures import Row
from patchcost.sharing.report.files import REPORTS, report_bytes, require_suffix, write_file
from patchcost.sharing.report.search_chart import point_name, search_chart
from patchcost.sharing.report.sheets import Tables
from patchcost.version import __version__
from patchcost.waiting import Cancel, Progress, no_progress
from patchcost.wording import counted, duration, listed

SIMULATED = "SIMULATED: practice machines, with invented numbers"
_AS_BEFORE = "Open as found too"
_ATTACKERS = {"users": "local users", "guests": "guests", NOBODY: NOBODY}


def goal_blocks(plan: SearchPlan) -> Iterator[Block]:
    yield Heading(f"To close on {listed(plan.judged)}")
    if plan.untrusted:
        who = listed(_ATTACKERS[name] for name in plan.untrusted)
        yield Text(
            f"Not trusted: {who}. These are the CVEs that cross their boundaries, by {SOURCE}.", "note"
        )
    rows = [
        [
            cve,
            known_cves()[cve].title,
            ", ".join(BOUNDARY_TITLES[name] for name in known_cves()[cve].boundaries),
        ]
        for cve in plan.required
    ]
    yield Table(["CVE", "Name", "Attack path"], rows) if rows else Text("Nothing.")


def _reasons(title: str, reasons: dict[str, str]) -> Iterator[Block]:
    by_reason: dict[str, list[str]] = {}
    for cve, reason in reasons.items():
        by_reason.setdefault(reason, []).append(cve)
    if reasons:
        yield Heading(title)
        yield Table(["CVEs", "Why"], [[", ".join(cves), reason] for reason, cves in by_reason.items()])


def review_blocks(plan: SearchPlan, hours: float, most_trials: int, longest_s: float) -> Iterator[Block]:
    """What decides whether to start comes first, because the lists are long."""
    if plan.is_hopeless:
        yield from _reasons("No setting can be proved to close these", plan.out_of_reach)
        yield from goal_blocks(plan)
        return
    space = plan.space
    workloads = listed(use.name or workload_name(use.kind) for use in plan.study.workloads)
    yield Text(
        f"{counted(len(space.allowed), 'combination')} of settings may close these CVEs. The search runs {workloads} "
        f"in at most {counted(most_trials, 'trial')}, which take about {duration(longest_s)}. "
        f"The budget is {duration(hours * 3600)}. "
        "The machines run with protections off during trials, and each run restores them. "
        "The answer may switch off any protection that was not asked for."
    )
    yield from (Text(sentence, "note") for sentence in plan.blind_spots)
    yield from goal_blocks(plan)
    yield from _reasons(
        "Left out, and kept as found: no setting can be proved to close these", plan.out_of_reach
    )
    yield Heading("Candidates")
    rows = [
        [
            choice.role,
            choice.options[0].title,
            "; ".join(choice.options[index].title for index in sorted(set(column.tolist()))),
        ]
        for choice, column in zip(plan.choices, space.allowed.T, strict=True)
        if len(choice.options) > 1
    ]
    yield Table(["Role", "As found", "To try"], rows) if rows else Text("No mitigation can be switched here.")


def _in_words(change: Change) -> str:
    return (
        f"{percent(change.change_pct)} (95% confidence interval {interval(change.ci_pct)})"
        if change.ci_pct
        else percent(change.change_pct)
    )


def cost_lines(result: SearchResult, best: Recommendation) -> Iterator[str]:
    metric = f"{result.metric[0].upper()}{result.metric[1:]} ({result.better} is better)"
    least = listed(result.least_protected, 8) or "the machines as found"
    if best.cost == Change():
        yield f"{metric}: no cost, because this is the least protected state ({least})."
    else:
        yield f"{metric}: {_in_words(best.cost)} against the least protected state ({least})."
    if best.changes and result.least_protected:
        yield f"Against the machines as found: {_in_words(best.against_found)}."
    gain = best.against_found.as_cost(result.better).ci_pct
    found_closes = any(
        tried.confirmed and not tried.changes and not tried.not_closed for tried in result.tried
    )
    if best.changes and found_closes and (gain is None or gain[1] >= 0):
        yield "That may be no gain at all. The machines close what was asked as they are, so consider leaving them."


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cve_table(best: Recommendation) -> Table:
    groups: dict[tuple[str, str], list[str]] = {}
    for cve in dict.fromkeys([*best.in_state(*OPEN), *best.newly_open]):
        state = "Weakened by these settings" if cve in best.weakened else _AS_BEFORE
        state = "Opened by these settings" if cve in best.newly_open else state
        partly = ", partly" if best.states[cve] == "partial" else ""
        groups.setdefault((state + partly, known_cves()[cve].title), []).append(cve)
    rows: list[Sequence[str | Cell]] = [
        [title, ", ".join(cves), Cell(state, "warning" if _AS_BEFORE in state else "bad")]
        for (state, title), cves in sorted(groups.items(), key=lambda group: _AS_BEFORE in group[0][0])
    ]
    return Table(["Name", "CVEs", "State"], rows)


def answer_blocks(result: SearchResult) -> Iterator[Block]:
    """Without the chart."""
    yield Text(result.sentence, "answer")
    if best := result.recommended:
        yield from map(Text, cost_lines(result, best))
        if best.settings_by_role:
            yield Heading("Settings to apply")
            rows: list[Sequence[str | Cell]] = [
                [
                    listed(result.plan.roles[role].machines),
                    Cell(setting_name(key), note=registry.setting_spec(key).description),
                    _shown(value),
                ]
                for role, settings in best.settings_by_role.items()
                for key, value in settings.items()
            ]
            yield Table(["Machines", "Setting", "Value"], rows)
        yield Heading("What stays open")
        yield (
            _cve_table(best) if best.in_state(*OPEN) or best.newly_open else Text("No CVE was read as open.")
        )
        if unknown := best.in_state("unknown"):
            yield Text(f"Not known, and so not protected: {', '.join(unknown)}.", "note")
    if result.state == "done" or best:
        yield from _reasons("Asked for, and not closed", dict(result.not_closed))
    if (
        result.state == "done"
        and not result.plan.only_closable
        and 0 < len(result.not_closed) < len(result.plan.asked)
    ):
        yield Text(
            "To close the rest, search again and leave out what no setting can close (--only-closable)."
        )
    if result.caveats:
        yield Heading("Caveats")
        yield Bullets(result.caveats)
    confirmed = f" The cost is from the confirming run {best.run} alone." if best else ""
    yield Text(
        f"{counted(result.trials, 'trial')} in {counted(len(result.runs), 'run')} took "
        f"{duration(result.hours_used * 3600)}.{confirmed}",
        "note",
    )


def _spread(tried: Tried) -> str:
    if not tried.confirmed:
        return "rough estimate"
    return "the reference" if tried.cost == Change() else interval(tried.cost.ci_pct)


def tried_table(result: SearchResult) -> Table:
    rows: list[Sequence[str | Cell]] = [
        [
            Cell(", ".join(tried.changes) or "No change", note=point_name(tried)),
            percent(tried.cost.change_pct),
            _spread(tried),
            str(tried.mitigated),
            Cell(f"No: {listed(tried.not_closed, 2)}", "bad") if tried.not_closed else Cell("Yes", "good"),
            str(tried.trials),
        ]
        for tried in result.tried
    ]
    columns = [
        "Configuration",
        "Cost",
        "95% confidence interval",
        "CVEs mitigated",
        "Closes what was asked",
        "Trials",
    ]
    return Table(columns, rows, numeric=["Cost", "CVEs mitigated", "Trials"])


def document(result: SearchResult) -> Document:
    plan = result.plan
    begun = datetime.fromtimestamp(plan.created_at, UTC)
    sections = [
        *([Section("What was tried", [search_chart(result), tried_table(result)])] if result.tried else []),
        Section("What was asked", list(goal_blocks(plan))),
        *([Section("Runs", [Bullets(result.runs)])] if result.runs else []),
    ]
    return Document(
        title="The cheapest safe configuration",
        subtitle=f"{plan.study.name}. Search {plan.id}, begun {begun:%Y-%m-%d %H:%M} UTC",
        mark=SIMULATED if plan.simulated else "",
        footer=f"PatchCost {__version__}",
        decision=list(answer_blocks(result)),
        sections=sections,
        first_title="Answer",
    )


def _records(result: SearchResult) -> Tables:
    best, simulated = result.recommended, result.plan.simulated
    tried: list[Row] = [
        {
            "configuration": ", ".join(tried.changes) or "No change",
            "name": point_name(tried),
            "cost_pct": tried.cost.change_pct,
            "cost_low_pct": tried.cost.ci_pct and tried.cost.ci_pct[0],
            "cost_high_pct": tried.cost.ci_pct and tried.cost.ci_pct[1],
            "confirmed": tried.confirmed,
            "cves_mitigated": tried.mitigated,
            "not_closed": " ".join(tried.not_closed),
            "trials": tried.trials,
            "simulated": simulated,
        }
        for tried in result.tried
    ]
    cost = " ".join(cost_lines(result, best)) if best else ""
    return {
        "summary": [
            {"answer": result.sentence, "cost": cost, "trials": result.trials, "simulated": simulated}
        ],
        "settings": [
            {"key": key, "value": _shown(value)} for key, value in (best.settings if best else {}).items()
        ],
        "cves": [
            {"cve": cve, "state": state, "asked": cve in result.plan.asked}
            for cve, state in (best.states if best else {}).items()
        ],
        "tried": tried,
    }


def write_search(
    result: SearchResult, path: Path, progress: Progress = no_progress, cancel: Cancel | None = None
) -> None:
    """In the format that the name asks for. A failure leaves what was at `path`."""
    suffix = check_report_name(path)

    def make() -> bytes:
        if suffix in REPORTS:
            mark = SIMULATED if result.plan.simulated else ""
            return report_bytes(suffix, lambda: document(result), lambda: _records(result), mark)
        from patchcost.sharing.report import images

        chart = search_chart(result)
        return images.png(chart) if suffix == ".png" else images.svg(chart).encode()

    write_file(path, make, progress, cancel)


def check_report_name(path: Path) -> str:
    """Returns its ending."""
    advice = "End it with .html, .pdf, .xlsx or .csv, or with .png or .svg for the chart."
    return require_suffix(path, (*REPORTS, ".png", ".svg"), advice)
