"""The parts of a report as widgets, so that the window and the report say the same."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QLayout, QMenu, QWidget

from patchcost.sharing.report.document import Block, Bullets, Heading, Table, Text
from patchcost.sharing.report.drawing import Drawing, Ink
from patchcost.sharing.report.images import svg
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.charts.ink import SCENARIO_COLOURS
from patchcost_ui.desktop.charts.saving import add_save_actions
from patchcost_ui.desktop.results.tables import ReportTable
from patchcost_ui.desktop.tasks import Task, run_task
from patchcost_ui.desktop.theme import theme
from patchcost_ui.desktop.widgets import STRETCH, Label, clear, column, heading, holder, row

_SCROLL_BAR_PIXELS = 32
_DESIGN_PIXELS = 12
"""The size of a drawing's ordinary text. It is scaled to match the window's."""


def window_ink() -> Ink:
    colors = theme().colors
    series = [colors.series[index] for index in SCENARIO_COLOURS]
    return Ink(colors.text, colors.muted, colors.grid, colors.surface, colors.warn, colors.muted, series)


def _as_svg(drawing: Drawing, font_family: str, progress: Progress, cancel: Cancel) -> bytes:
    cancel.check()  # a chart is often resized before its first picture is begun
    return svg(drawing, font_family, paper=None).encode()


class DrawingView(QWidget):
    """Shows a report's chart as SVG, laid out for the widget's width and in the theme's colours."""

    def __init__(self, name: str, save: Callable[[Path], object]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.drawing: Drawing | None = None
        self._draw: Callable[[Ink, float], Drawing] | None = None
        self._picture = QSvgRenderer(self)
        self._writing: Task | None = None
        self._sized_for = 0
        self._save = save
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(lambda at: self._menu().popup(self.mapToGlobal(at)))
        theme().changed.connect(self._lay_out)

    def set_chart(self, draw: Callable[[Ink, float], Drawing]) -> None:
        self._draw, self._sized_for = draw, 0
        self._lay_out()

    def _menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        add_save_actions(menu, self, self._save)
        return menu

    def _lay_out(self) -> None:
        if self._draw:
            scale = max(self.fontInfo().pixelSize() / _DESIGN_PIXELS, 1.1)
            self.drawing = self._draw(window_ink(), max(self.width() / scale, 660))
            if self._writing:
                self._writing.abandon()
            self._writing = run_task(
                self, partial(_as_svg, self.drawing, self.fontInfo().family()), self._show
            )
            # If a scroll bar made it shorter, the bar could go again, and come back, without end.
            if not 0 < self._sized_for - self.width() <= _SCROLL_BAR_PIXELS:
                self._sized_for = self.width()
                self.setFixedHeight(round(self.drawing.height * self.width() / self.drawing.width))
            self.setAccessibleDescription(self.drawing.description)

    def _show(self, picture: bytes) -> None:
        self._picture.load(picture)
        self._picture.setAspectRatioMode(Qt.AspectRatioMode.KeepAspectRatio)
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self._lay_out()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._picture.render(painter)


def _bullet(text: str) -> QLayout:
    dot, line = Label("•", "muted", wrap=False), Label(text)
    dot.setAlignment(Qt.AlignmentFlag.AlignTop)
    return row(dot, line, grow=line)


class Blocks(QWidget):
    """Headings, texts and tables, one below the other. They are added one at a time, between other events."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = self._table_name = name
        self._shown: list[Block] = []
        self._waiting: list[Block] = []
        self._column = column(spacing=6)
        self.setLayout(column(self._column, STRETCH))
        self._timer = QTimer(self, interval=0)
        self._timer.timeout.connect(self._add_next)

    def set_blocks(self, blocks: Iterable[Block], if_none: str = "") -> None:
        wanted = list(blocks) or ([Text(if_none, "note")] if if_none else [])
        if wanted != self._shown:
            clear(self._column)
            self._shown, self._waiting, self._table_name = wanted, wanted[::-1], self._name
            self._timer.start()

    def _add_next(self) -> None:
        match self._waiting.pop() if self._waiting else None:
            case None:
                self._timer.stop()
            case Heading(text):
                self._table_name = text
                self._column.addSpacing(8 if self._column.count() else 0)
                self._column.addWidget(heading(text, 3))
            case Text(text, style):
                self._column.addWidget(Label(text, "muted" if style == "note" else "text"))
            case Bullets(items):
                # In one widget, because Qt lays the page out again for each that it shows.
                self._column.addWidget(holder(column(*map(_bullet, items), spacing=6)))
            case Table() as table:
                self._column.addWidget(ReportTable(self._table_name, table))
