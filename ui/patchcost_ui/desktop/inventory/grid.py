"""Machines against vulnerabilities."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from patchcost_ui.desktop.inventory.rows import Row
from patchcost_ui.desktop.inventory.states import (
    PARTLY_UNKNOWN,
    STATES,
    family_details,
    family_look,
    vulnerabilities,
    vulnerability_title,
)
from patchcost_ui.desktop.lists import Cell, Index, TableModel, select_rows, selected_places, table_view
from patchcost_ui.desktop.theme import icon, theme
from patchcost_ui.desktop.widgets import STRETCH, Glyph, Label, column, holder, row

_LONGEST_HEADING = 16


def _heading(name: str) -> str:
    """The short name where there is one: MDS, Downfall, or the initials SSB."""
    title = vulnerability_title(name)
    if len(name) <= 5:
        return name.upper()
    title = (title.partition("(")[2].rstrip(")") or title).replace(" variant ", " v")
    return title if len(title) <= _LONGEST_HEADING else "".join(word[0] for word in title.split())


class _UprightHeadings(QHeaderView):
    """Twenty vulnerabilities fit side by side only with their names on end."""

    def sizeHint(self) -> QSize:
        titles = [self.model().headerData(at, Qt.Orientation.Horizontal) for at in range(self.count())]
        longest = max(map(self.fontMetrics().horizontalAdvance, titles), default=0)
        return QSize(super().sizeHint().width(), longest + 14)

    def paintSection(self, painter: QPainter, area: QRect, section: int) -> None:
        text = str(self.model().headerData(section, Qt.Orientation.Horizontal))
        painter.save()
        painter.setPen(theme().colors.border)
        painter.drawLine(area.bottomLeft(), area.bottomRight())
        painter.setPen(theme().ink("text" if section == self.sortIndicatorSection() else "muted"))
        if section == 0:
            painter.drawText(area.adjusted(6, 0, 0, -6), Qt.AlignmentFlag.AlignBottom, text)
        else:
            painter.translate(area.bottomLeft())
            painter.rotate(-90)
            painter.drawText(QRect(6, 0, area.height(), area.width()), Qt.AlignmentFlag.AlignVCenter, text)
        painter.restore()


class _ShapesOnly(QStyledItemDelegate):
    """The state's word stays in the model, for sorting and for screen readers."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        if index.column():
            option.text = ""
            option.features &= ~QStyleOptionViewItem.ViewItemFeature.HasDisplay
            option.decorationSize = QSize(option.rect.width() - 6, 16)


class VulnerabilityGrid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._model = TableModel(["Machine"], self._cell)
        header = _UprightHeadings(Qt.Orientation.Horizontal)
        header.setSectionsClickable(True)
        self.view = table_view("Vulnerabilities", self._model, header=header)
        self.view.setItemDelegate(_ShapesOnly(self.view))
        self.view.setShowGrid(True)
        header.setStretchLastSection(False)
        header.setMinimumSectionSize(20)
        header.setDefaultSectionSize(25)
        self.view.setColumnWidth(0, 190)
        keys = [
            row(Glyph(icon(look.icon, look.tone), 16), Label(look.title, "muted", wrap=False), spacing=4)
            for look in (*STATES.values(), PARTLY_UNKNOWN)
        ]
        self._legend = holder(row(*keys, STRETCH, spacing=14))
        self._legend.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setLayout(column(self.view, self._legend))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """On a small screen the machines come first. Each cell and heading still has its tooltip."""
        self._legend.setVisible(self.width() >= self._legend.sizeHint().width())

    def selected_names(self) -> list[str]:
        return [self._model.rows[place].machine.name for place in selected_places(self.view)]

    def show_rows(self, rows: Sequence[Row], selected: Collection[str]) -> None:
        rows = sorted((row for row in rows if row.machine.type in ("host", "vm")), key=lambda row: row.order)
        known = vulnerabilities(row.machine for row in rows)
        self._names = list(known)
        self._model.column_tips = [
            "",
            *(f"{vulnerability_title(name)}\n{known[name]}" for name in self._names),
        ]
        self._model.set_rows(rows, ["Machine", *map(_heading, self._names)])
        select_rows(self.view, self._model, lambda row: row.machine.name in selected)

    def _cell(self, row: Row, place: int) -> Cell:
        if place == 0:
            return row.cells[0]
        name = self._names[place - 1]
        look, details = family_look(row.protection, name), family_details(row.protection, name)
        about = f"{row.machine.name}, {vulnerability_title(name)}: {look.title}\n{details}"
        return Cell(look.title, look.icon, look.tone, about, fill=look.tone != "muted")
