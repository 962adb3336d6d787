"""A trend as tables and charts, the same in the terminal and the window."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from patchcost.analysis import wording
from patchcost.analysis.trend import Point, Trend
from patchcost.sharing.report.bars import WIDTH, chart_title
from patchcost.sharing.report.document import Block, Cell, Table, Text
from patchcost.sharing.report.drawing import Drawing, Ink, Label, Line, box
from patchcost.sharing.report.lines import in_unit, legend_of, round_ticks
from patchcost.sharing.report.names import amount, metric_with_labels
from patchcost.wording import counted, listed, number

_LEFT, _PLOT_HEIGHT, _DATE_WIDTH = 70, 130, 76
_METHODS = {"chained": "Sum of the updates since", "direct": "Against the score of"}
_DRIFT = {
    "removed": "",
    "included": "The interval allows for other changes between runs.",
    "not covered": "The interval does not allow for other changes between runs.",
}


def subjects(trend: Trend) -> list[list[Point]]:
    """The points of each thing that was measured, with the latest run's primary metric first."""
    groups: dict[object, list[Point]] = {}
    for point in trend.points:
        groups.setdefault(point.subject, []).append(point)
    return sorted(groups.values(), key=lambda points: (-points[-1].created_at, not points[-1].primary))


def subject_title(points: Sequence[Point]) -> str:
    last = points[-1]
    window = f", {wording.WINDOWS[last.window]}" if last.window != "whole" else ""
    return metric_with_labels(last.metric, last.labels, last.title) + window


def _day(point: Point) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(point.created_at))


def trend_blocks(trend: Trend, points: Sequence[Point]) -> Iterator[Block]:
    """One subject's table, and what must be said beside it."""
    if points:
        yield trend_table(points)
    runs = {point.run for point in trend.points}
    if len(runs) == 1:
        yield Text(
            f"'{trend.study}' has one run so far. Each later run of a study of that name joins it.", "note"
        )
    if missing := sorted(runs - {point.run for point in points}):
        yield Text(f"Not measured under this name and these labels in {listed(missing)}.", "note")
    yield from (Text(note, "note") for note in trend.notes)


def trend_table(points: Sequence[Point]) -> Table:
    days = {point.run: _day(point) for point in points}
    rows: list[list[Cell]] = []
    for scenario in dict.fromkeys(point.scenario for point in points):
        rows.append([Cell(scenario)])
        for point in (point for point in points if point.scenario == scenario):
            spread = " to ".join(map(number, point.ci)) if point.ci else "no interval"
            total, how = Cell(""), []
            if cumulative := point.cumulative:
                total = Cell(wording.percent(cumulative.change_pct), note=wording.interval(cumulative.ci_pct))
                how = [f"{_METHODS[cumulative.method]} {days[cumulative.since]}.", _DRIFT[cumulative.drift]]
            rows.append(
                [
                    Cell(_day(point) + (" (simulated)" if point.simulated else ""), note=point.run),
                    Cell(point.build),
                    Cell(amount(point.value, point.unit), note=f"{spread}, {counted(point.n, 'trial')}"),
                    total,
                    Cell(" ".join(filter(None, [point.note, *how])), "warning" if point.note else "muted"),
                ]
            )
    return Table(["Run", "Build", "Score", "Cumulative change", "Remarks"], rows).without_empty_columns()


def trend_chart(
    points: Sequence[Point], ink: Ink | None = None, width: float = WIDTH, title: str = ""
) -> Drawing:
    """The runs in order, evenly spaced. A line joins only those that are comparable."""
    ink, last, title = ink or Ink(), points[-1], title or subject_title(points)
    facts = [
        in_unit(last.unit),
        f"{last.better} is better.".capitalize() * bool(last.better),
    ]
    subtitle = " ".join(filter(None, [*facts, "Whiskers: 95% confidence. Lines join comparable runs only."]))
    shapes = list(chart_title(title, subtitle, any(point.simulated for point in points), ink, width))
    scenarios = list(dict.fromkeys(point.scenario for point in points))
    palette = [ink.baseline, *ink.series]
    colours = {name: palette[index % len(palette)] for index, name in enumerate(scenarios)}
    legend, legend_end = legend_of(((name, colour, False) for name, colour in colours.items()), ink, width)
    shapes += legend
    bottom, right = legend_end + 14 + _PLOT_HEIGHT, width - 14
    runs = {point.run: _day(point) for point in points}
    values = [point.value for point in points]
    room = max(
        max(values) - min(values), abs(max(values)) / 10
    )  # one wide interval must not flatten the rest
    ends = [
        min(max(end, min(values) - room), max(values) + room) for point in points for end in point.ci or ()
    ]
    ticks = round_ticks(min(values + ends), max(values + ends))
    spacing = (right - _LEFT) / len(runs)
    places = {run: _LEFT + spacing * (index + 0.5) for index, run in enumerate(runs)}

    def height(value: float) -> float:
        return bottom - _PLOT_HEIGHT * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1)

    def at(point: Point) -> tuple[float, float]:
        aside = scenarios.index(point.scenario) - (len(scenarios) - 1) / 2
        return places[point.run] + aside * min(8, spacing / (len(scenarios) + 1)), height(point.value)

    for tick in ticks:
        shapes.append(Line([(_LEFT, height(tick)), (right, height(tick))], ink.grid))
        shapes.append(Label(_LEFT - 6, height(tick) + 4, number(tick), ink.muted, 10.5, "end"))
    for run in list(runs)[:: -int(1 + _DATE_WIDTH // spacing)]:
        shapes.append(Label(places[run], bottom + 16, runs[run], ink.muted, 10.5, "middle"))
    in_lines = sorted(points, key=lambda point: (point.scenario, point.line))
    for (scenario, _), joined in groupby(in_lines, lambda point: (point.scenario, point.line)):
        if len(corners := list(map(at, joined))) > 1:
            shapes.append(Line(corners, colours[scenario], 1.6))
    for point in points:
        (x, y), colour = at(point), colours[point.scenario]
        if point.ci:
            shapes.append(Line([(x, height(end)) for end in point.ci], colour))
        shapes.append(box(x - 2.5, y - 2.5, x + 2.5, y + 2.5, colour))
    return Drawing(
        f"{title}: {listed(scenarios)} over {counted(len(runs), 'run')}", width, bottom + 24, shapes
    )
