"""A run as the Results page holds it: read and analysed in a task, so that showing it takes no time."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchcost.analysis.across import Agreement, compare_runs
from patchcost.analysis.curves import CurveSet
from patchcost.analysis.lone_scores import NOTE, lone_scores
from patchcost.analysis.model import Result
from patchcost.home import Home
from patchcost.operations.trends import KINDS_WITH_TRENDS
from patchcost.runs.catalogue import open_run, run_ids
from patchcost.runs.summary import RunSummary, summarize
from patchcost.sharing.report import contents, result_tables
from patchcost.sharing.report.bars import BarGroup, bar_groups
from patchcost.sharing.report.decision import about_the_trade, headlines
from patchcost.sharing.report.document import Block, Heading, Table, Text
from patchcost.sharing.report.export import Report
from patchcost_ui.desktop.results.kind_titles import KindTitles

_COMMAND = re.compile(r" (?:Say which|If it is a mistake, exclude it): patchcost .*?(?:--higher\.|\"WHY\")")
_ABOUT_THE_METHOD = (
    "The range beside a change is where the true change probably lies, given how much the trials varied. "
    "The names of the statistical tests below are for someone who checks the work."
)
_editing = threading.Lock()


@dataclass(frozen=True)
class OpenedRun:
    summary: RunSummary
    folder: Path
    report: Report
    result: Result
    groups: Sequence[BarGroup]
    curves: Sequence[CurveSet]
    chart_titles: Sequence[str]
    numbers: Mapping[str, Table]
    trials: Table
    blocks: Mapping[str, Sequence[Block]]
    """By the title of the tab that shows them."""
    agreement: Agreement | None
    """For a rerun that has ended: with the run that it repeats, while that is still stored."""
    titles: KindTitles

    def has_tab(self, title: str) -> bool:
        special = {
            "Answer": self.groups or self.result.findings or self.blocks["Answer"],
            "Curves": self.curves,
            "Numbers": self.numbers,
            "Hosts": self.groups,
            "Trend": self.result.trials and self.summary.kind in KINDS_WITH_TRENDS,
            "Trials": self.result.trials,
            "Evidence": self.summary.kind != "monitor",
        }
        return bool(special[title] if title in special else self.blocks[title])


Edit = Callable[[Path], object]
"""A change to what the admin keeps with a run, given the run's folder."""


def edit_run(folder: Path, edit: Edit) -> None:
    """One at a time, since each reads and writes the same file."""
    with _editing:
        edit(folder)


def _without_commands(result: Result) -> Result:
    """The findings without what to type in a terminal, for which the window has buttons."""
    findings = [replace(found, message=_COMMAND.sub("", found.message)) for found in result.findings]
    return replace(result, findings=findings)


def _telemetry(report: Report) -> dict[str, Table]:
    return {"Each machine": contents.series_table(report.series)} if report.series else {}


def open_for_window(home: Home, run_id: str) -> OpenedRun:
    store = open_run(home, run_id)
    summary, report = summarize(home, store), Report(store.record())
    record, titles = report.record, KindTitles(report.record)
    result = titles.in_sentences(_without_commands(report.result))
    trade = list(contents.titled("Scores", result_tables.scores_table(lone_scores(record)), NOTE))
    if (shown := headlines(result)) and (result.sizing or result.protection):
        table = result_tables.trade_table(result, shown)
        trade += contents.titled("Hosts and protection", table, " ".join(about_the_trade(result)))
    if record.notes.text.strip():
        trade += [Heading("Your notes"), Text(record.notes.text)]
    if method := list(contents.method(record, result)):
        method = [Heading("Method"), Text(_ABOUT_THE_METHOD), *method]
    blocks = {
        "Answer": trade,
        "Time spent": contents.time_spent(result),
        "Protection": contents.protection(result),
        "Published": contents.published(result),
        "Evidence": contents.evidence(record),
        "Set-up": [*contents.setup(record, result), *method],
    }
    numbers = contents.number_tables(result) or _telemetry(report)
    original = record.plan.rerun_of if record.plan and not summary.live else ""
    return OpenedRun(
        summary,
        store.folder,
        report,
        result,
        bar_groups(titles.in_labels(result)),
        report.curves,
        [titles.in_text(title) for title, _ in report.charts],
        {title: titles.in_table(table) for title, table in numbers.items()},
        titles.in_table(result_tables.trials_table(result)),
        {title: list(titles.in_blocks(section)) for title, section in blocks.items()},
        compare_runs(open_run(home, original).record(), record) if original in run_ids(home) else None,
        titles,
    )
