"""Two runs side by side: whether they agree, and how their set-ups differ."""

from collections.abc import Iterator, Sequence

from PySide6.QtWidgets import QWidget

from patchcost.analysis.across import Agreement, compare_runs
from patchcost.runs.catalogue import open_run
from patchcost.runs.summary import RunSummary
from patchcost.sharing.report.agreement_tables import agreement_table, setups_table
from patchcost.sharing.report.contents import titled
from patchcost.sharing.report.document import Block, Text
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, explain
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.results.blocks import Blocks
from patchcost_ui.desktop.results.kind_titles import KindTitles
from patchcost_ui.desktop.results.run_list import describe
from patchcost_ui.desktop.tasks import Task, TaskBar, run_task
from patchcost_ui.desktop.theme import Tone
from patchcost_ui.desktop.widgets import Banner, Label, SimulatedBanner, explained, named, row, scrolling

AGREEMENT_TONES: dict[bool | None, Tone] = {True: "good", False: "bad", None: "warn"}


def _blocks(agreement: Agreement) -> Iterator[Block]:
    yield from titled("Differences in set-up", setups_table(agreement))
    if not agreement.differences:
        yield Text("No difference in set-up was recorded.", "note")
    yield from titled("Both results", agreement_table(agreement))


class CompareDialog(Dialog):
    """`run` is the second run. `first` is chosen to begin with, or else the newest with the same name."""

    def __init__(
        self,
        context: Context,
        parent: QWidget,
        run: RunSummary,
        others: Sequence[RunSummary],
        first: str = "",
    ) -> None:
        super().__init__(parent, "Compare two runs", "Close", cancel="", width=960)
        explained(self, "method.md#two-runs")
        self._context, self._run = context, run
        self._task: Task | None = None
        self._first = Pick(
            "First run", [(f"{other.title} ({describe(other)})", other.id) for other in others]
        )
        self._first.set_value(
            first or next((other for other in others if other.title == run.title), others[0]).id
        )
        self._first.changed.connect(self._compare)
        self._simulated, self._answer = SimulatedBanner(), named(Banner(), "Agreement")
        self._blocks, self._progress = Blocks("Both results"), TaskBar()
        area = scrolling(self._blocks)
        self.add(
            row(Label("First run", wrap=False), self._first, grow=self._first),
            Label(f"Second run: {run.title} ({describe(run)})"),
            self._simulated,
            self._answer,
            Flexible(area, 380),
        )
        self.buttons.insertWidget(0, self._progress, 1)
        self.open()
        self._compare()

    def _compare(self) -> None:
        home, ids = self._context.home, (self._first.value(), self._run.id)

        def work(*_: object) -> tuple[Agreement, list[Block]]:
            first, second = (open_run(home, run_id).record() for run_id in ids)
            agreement = compare_runs(first, second)
            return agreement, list(KindTitles(second).in_blocks(_blocks(agreement)))

        if self._task:
            self._task.abandon()
        self._answer.say("")
        self._blocks.set_blocks([])
        self._task = run_task(
            self, work, self._show, lambda error: self._answer.say(explain(error), "bad"), "Comparing"
        )
        self._progress.watch(self._task)

    def _show(self, found: tuple[Agreement, list[Block]]) -> None:
        agreement, blocks = found
        self._simulated.setVisible(agreement.simulated)
        self._answer.say(agreement.sentence, AGREEMENT_TONES[agreement.agree])
        self._blocks.set_blocks(blocks)
