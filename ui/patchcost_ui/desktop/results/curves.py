"""The scenarios' mean curves, with the range before the host is full, to drag, and its effect."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from patchcost.analysis.curves import CurveSet
from patchcost.analysis.model import Range
from patchcost.analysis.windows import CPU_LIMIT_PCT
from patchcost.model.sample import CPU, USERS
from patchcost.operations.choices import set_window
from patchcost.sharing.report.names import metric_with_labels
from patchcost.sharing.report.result_tables import comparisons_table
from patchcost.wording import counted, duration
from patchcost_ui.desktop.charts.curve_plot import CurvePlot, Line
from patchcost_ui.desktop.charts.ink import scenario_colours
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog
from patchcost_ui.desktop.editors import Line as LineEditor
from patchcost_ui.desktop.editors import Pick, read_number
from patchcost_ui.desktop.fields import Fields
from patchcost_ui.desktop.results.tab import Tab
from patchcost_ui.desktop.results.tables import ReportTable
from patchcost_ui.desktop.widgets import Label, button, column, named, row

_RANGE = "Before the host is full"
_LEAST_HEIGHT = 200


class CurvesTab(Tab):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._series = Pick("Curve", [])
        self._axis = Pick("Against", [("Time", "time"), ("Active users", "users")])
        self._axis.setFixedWidth(130)
        self._plots = {
            "time": CurvePlot("Mean curves", "Time from the start of the test"),
            "users": CurvePlot("Mean curves", "Active users", elapsed=False),
        }
        for plot in self._plots.values():
            plot.setMinimumHeight(_LEAST_HEIGHT)
            plot.smooth_points *= 2  # it is not repainted with every sample
            plot.window_dragged.connect(self._dragged)
        self._about, self._caveats = named(Label(tone="muted"), _RANGE), Label(tone="warn")
        self._automatic = button("Find it automatically", lambda: self._set(None))
        self._table = ReportTable("Whole test and before the host is full")
        for pick in self._series, self._axis:
            pick.changed.connect(self._show)
        choice = row(self._series, Label("against", wrap=False), self._axis, grow=self._series)
        typed = button("Set range…", self._type)
        stretch = row(self._about, typed, self._automatic, grow=self._about)
        layout = column(choice, *self._plots.values(), stretch, self._table, self._caveats)
        for plot in self._plots.values():
            layout.setStretchFactor(plot, 1)
        self.scroll_through(layout)

    def fill(self, another: bool) -> None:
        chosen = None if another else self._series.value()
        titles = list(dict.fromkeys(map(self._title, self.run.curves)))
        self._series.set_choices([(title, title) for title in titles])
        self._series.set_value(chosen if chosen in titles else titles[0])
        if another:
            for plot in self._plots.values():
                plot.reset.emit()
        self._show()

    def _title(self, curves: CurveSet) -> str:
        return self.run.titles.in_text(metric_with_labels(curves.metric, curves.labels, curves.title))

    def _chosen(self) -> CurveSet:
        by_axis = {
            curves.axis: curves for curves in self.run.curves if self._title(curves) == self._series.value()
        }
        self._axis.setEnabled(len(by_axis) > 1)
        if self._axis.value() not in by_axis:
            self._axis.set_value("time")
        return by_axis[self._axis.value()]

    def _show(self) -> None:
        curves, result = self._chosen(), self.run.result
        for axis, plot in self._plots.items():
            plot.setVisible(axis == curves.axis)
        colours = scenario_colours(result.scenarios, result.baseline)
        plot = self._plots[curves.axis]
        plot.set_title(_heading(curves))
        plot.set_simulated(result.simulated)
        plot.set_limit(CPU_LIMIT_PCT if curves.metric == CPU else None)
        plot.set_lines(
            [
                Line(
                    line.scenario,
                    line.x,
                    line.mean,
                    colours[line.scenario],
                    line.scenario == result.baseline,
                    line.low,
                    line.high,
                )
                for line in curves.lines
            ]
        )
        plot.set_window(curves.unsaturated)
        dragged = self.run.report.record.notes.window is not None
        self._automatic.setVisible(dragged)
        self._about.setText(_about(curves, dragged))
        compared = [
            comparison
            for comparison in result.comparisons
            if (comparison.metric, comparison.source, comparison.against, comparison.detail)
            == (curves.metric, "telemetry", "baseline", False)
            and _without_machine(comparison.labels) == _without_machine(curves.labels)
        ]
        table = comparisons_table(result, compared).without_column("Metric")
        findings = sorted({index for comparison in compared for index in comparison.findings})
        self._caveats.setText(
            "\n".join(f"{index + 1}. {result.findings[index].message}" for index in findings)
        )
        self._table.set_table(replace(table, rows=[cells for cells in table.rows if len(cells) > 1]))
        self._table.setVisible(bool(table.rows))

    def _dragged(self, start: float, end: float) -> None:
        curves = self._chosen()
        if curves.axis == "users":
            start, end = (self._time_at(users, curves) for users in (start, end))
        self._set((start, end))

    def _time_at(self, users: float, curves: CurveSet) -> float:
        """When the ramp of the same test had that many users. The stretch is stored in seconds."""
        ramps = (ramp for ramp in self.run.curves if ramp.metric == USERS and ramp.axis == "time")
        line = max(ramps, key=lambda ramp: len(ramp.labels.items() & curves.labels.items())).lines[0]
        rising = np.fmax.accumulate(np.nan_to_num(line.mean))
        return float(line.x[min(np.searchsorted(rising, users), np.argmax(rising))])

    def _set(self, stretch: Range | None) -> None:
        self.edit("Setting the range", lambda folder: set_window(folder, stretch))

    def _type(self) -> None:
        dialog = Dialog(self, "Set range", "Set")
        fields = Fields()
        timed = next(curves for curves in self.run.curves if self._title(curves) == self._series.value())
        ends = [LineEditor(name, read_number, narrow=True) for name in ("From (seconds)", "To (seconds)")]
        for editor, value in zip(ends, timed.unsaturated or (0, 0), strict=True):
            editor.set_value(round(value, 1))
            fields.add(editor.control.accessibleName(), editor)

        def check() -> None:
            start, end = (editor.value() for editor in ends)
            right = isinstance(start, int | float) and isinstance(end, int | float) and 0 <= start < end
            fields.complain(ends[1], "" if right else "Enter two numbers of seconds, the smaller first.")
            dialog.action.setEnabled(right)

        for editor in ends:
            editor.changed.connect(check)
        check()
        dialog.add(Label("The time before the host is full, counted from the start of each test."), fields)
        dialog.accepted.connect(lambda: self._set((ends[0].value(), ends[1].value())))
        dialog.open()


def _heading(curves: CurveSet) -> str:
    """Such as 'CPU use on esx01 (%)'. A saved picture has nothing else to say whose curve it is."""
    name, machines = metric_with_labels(curves.metric, {}, curves.title), curves.machines
    unit = f" ({curves.unit})" if curves.unit and not name.endswith(curves.unit) else ""
    if len(machines) > 1:
        return f"{name}{unit}, mean of {counted(len(machines), 'machine')}"
    return f"{name} on {machines[0]}{unit}" if machines else name + unit


def _without_machine(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if name != "machine"}


def _about(curves: CurveSet, dragged: bool) -> str:
    if curves.unsaturated is None:
        return f"There is no range before the host is full. {curves.reason}"
    if curves.axis == "time":
        ends = " to ".join(map(duration, curves.unsaturated))
    else:
        ends = " to ".join(f"{users:z.0f}" for users in curves.unsaturated) + " users"
    how = "as you set it" if dragged else "found automatically"
    return f"{_RANGE}: {ends}, {how}. Drag its edges to change it. {curves.reason}".strip()
