"""The study's scores across its runs, with their builds and the cumulative cost."""

from functools import partial
from pathlib import Path

from patchcost.analysis.trend import Point, Trend
from patchcost.operations.trends import trend_of
from patchcost.sharing.report.export import write_picture
from patchcost.sharing.report.trend import subject_title, subjects, trend_blocks, trend_chart
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.results.blocks import Blocks, DrawingView
from patchcost_ui.desktop.results.tab import Tab
from patchcost_ui.desktop.tasks import Task
from patchcost_ui.desktop.widgets import column


class TrendTab(Tab):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._trend = Trend("", [])
        self._subjects: list[list[Point]] = []
        self._reading: Task | None = None
        self._metric = Pick("Metric of the trend", [])
        self._metric.changed.connect(self._show_chosen)
        self._chart, self._blocks = DrawingView("Chart of the trend", self._save), Blocks("Trend")
        self.scroll_through(column(self._metric, self._chart, self._blocks, grow=self._blocks))

    def fill(self, another: bool) -> None:
        home, run_id = self.context.home, self.run.summary.id
        if self._reading:
            self._reading.abandon()
        if another:
            self._show_only("Reading the study's runs…")
        self._reading = self.context.read(
            "Reading the trend",
            lambda _, cancel: trend_of(home, run_id, cancel),
            self._show,
            lambda error: self._show_only(explain(error)),
        )

    def _show_only(self, text: str) -> None:
        self._metric.hide()
        self._chart.hide()
        self._blocks.set_blocks([], text)

    def _show(self, trend: Trend) -> None:
        chosen = self._metric.box.currentText()
        self._trend, self._subjects = trend, subjects(trend)
        titles = [self.run.titles.in_text(subject_title(points)) for points in self._subjects]
        self._metric.set_choices([(title, index) for index, title in enumerate(titles)])
        self._metric.box.setCurrentIndex(titles.index(chosen) if chosen in titles else 0)
        self._metric.setVisible(len(titles) > 1)
        self._show_chosen()

    @property
    def _points(self) -> list[Point]:
        return self._subjects[self._metric.box.currentIndex()] if self._subjects else []

    def _show_chosen(self) -> None:
        self._chart.setVisible(bool(points := self._points))
        if points:
            self._chart.set_chart(partial(trend_chart, points, title=self._metric.box.currentText()))
        self._blocks.set_blocks(trend_blocks(self._trend, points))

    def _save(self, path: Path) -> None:
        context, points = self.context, self._points
        context.run(
            f"Writing {path.name}",
            lambda *_: write_picture(trend_chart(points), path),
            lambda _: context.say(f"Wrote {path}."),
        )
