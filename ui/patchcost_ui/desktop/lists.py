"""Lists of titled entries, and tables that make only the cells on screen."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Generic, TypeVar

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from patchcost_ui.desktop.theme import Tone, icon, theme
from patchcost_ui.desktop.widgets import named, tip

T = TypeVar("T")
Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole


def natural(text: str) -> str:
    """A sort key that puts vm2 before vm10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.casefold())


def search_box(name: str) -> QLineEdit:
    box = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), name)
    box.addAction(icon("magnify", "muted"), QLineEdit.ActionPosition.LeadingPosition)
    return box


def matches(query: str, text: str) -> bool:
    """Whether `text` has every word of `query`."""
    text = text.casefold()
    return all(word in text for word in query.casefold().split())


@dataclass(frozen=True)
class Entry:
    """One without a `key` is a heading."""

    key: str
    title: str
    text: str = ""
    icon: str = ""
    tone: Tone = "accent"


class _EntryPainter(QStyledItemDelegate):
    def __init__(self, view: "EntryList") -> None:
        super().__init__(view)
        self._entries = view.entries

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        entry = self._entries[index.row()]
        return QSize(80, option.fontMetrics.height() * (2 if entry.text else 1) + 16)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        entry, colors = self._entries[index.row()], theme().colors
        area = option.rect.adjusted(3, 1, -3, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colors.accent_fill))
            painter.drawRoundedRect(area, 5, 5)
        area.adjust(8, 6, -6, -6)
        if entry.icon:
            icon(entry.icon, entry.tone).paint(painter, QRect(area.left(), area.center().y() - 10, 22, 22))
            area.setLeft(area.left() + 32)
        bold = QFont(option.font)
        bold.setBold(True)
        for text, font, color, edge in (
            (entry.title, bold, colors.text if entry.key else colors.muted, Qt.AlignmentFlag.AlignTop),
            (entry.text, option.font, colors.muted, Qt.AlignmentFlag.AlignBottom),
        ):
            painter.setFont(font)
            painter.setPen(QColor(color))
            line = painter.fontMetrics().elidedText(
                " ".join(text.split()), Qt.TextElideMode.ElideRight, area.width()
            )
            painter.drawText(area, int(edge if entry.text else Qt.AlignmentFlag.AlignVCenter), line)
        painter.restore()


class EntryList(QListWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.setAccessibleName(name)
        self.setItemDelegate(_EntryPainter(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)

    @property
    def key(self) -> str:
        """Of the selected entry; empty if there is none."""
        return self.entries[self.currentRow()].key if 0 <= self.currentRow() < len(self.entries) else ""

    def set_entries(self, entries: Sequence[Entry], selected: str = "") -> None:
        """Emits nothing. The selection stays where it can, and otherwise moves to the first entry."""
        selected, scrolled = selected or self.key, self.verticalScrollBar().value()
        self.blockSignals(True)
        self.clear()
        self.entries[:] = entries
        for entry in entries:
            item = QListWidgetItem(entry.title, self)
            item.setData(Role.UserRole, entry.key)
            item.setData(Role.AccessibleDescriptionRole, entry.text)
            item.setToolTip(tip(f"{entry.title}\n{entry.text}" if entry.text else ""))
            if not entry.key:
                item.setFlags(Qt.ItemFlag.NoItemFlags)
        rows = {entry.key: row for row, entry in enumerate(entries) if entry.key}
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)
        self.setCurrentRow(rows.get(selected, next(iter(rows.values()), -1)))
        self.blockSignals(False)


@dataclass(frozen=True)
class Cell:
    text: str
    icon: str = ""
    tone: Tone = "text"
    tip: str = ""
    fill: bool = False


class TableModel(QAbstractTableModel, Generic[T]):
    about_to_sort = Signal()
    was_sorted = Signal()

    def __init__(self, columns: Sequence[str], cell: Callable[[T, int], Cell]) -> None:
        super().__init__()
        self.columns, self._cell = list(columns), cell
        self.column_tips: Sequence[str] = ()
        self.rows: list[T] = []
        self._order: tuple[int, bool] | None = None

    def set_rows(self, rows: Sequence[T], columns: Sequence[str] | None = None) -> None:
        self.beginResetModel()
        self.rows, self.columns = list(rows), self.columns if columns is None else list(columns)
        if self._order and self._order[0] < len(self.columns):
            column, descending = self._order
            self.rows.sort(key=lambda row: natural(self._cell(row, column).text), reverse=descending)
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = (column, order == Qt.SortOrder.DescendingOrder) if column >= 0 else None
        self.about_to_sort.emit()
        self.set_rows(self.rows)
        self.was_sorted.emit()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal and section < len(self.columns):
            if role == Role.DisplayRole:
                return self.columns[section]
            if role == Role.ToolTipRole and self.column_tips:
                return tip(self.column_tips[section])
        return None

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role not in _CELL_ROLES:
            return None
        return _CELL_ROLES[role](self._cell(self.rows[index.row()], index.column()))


_CELL_ROLES: dict[int, Callable[[Cell], Any]] = {
    Role.DisplayRole: lambda cell: cell.text,
    Role.ToolTipRole: lambda cell: tip(cell.tip or cell.text),
    Role.DecorationRole: lambda cell: icon(cell.icon, cell.tone) if cell.icon else None,
    Role.ForegroundRole: lambda cell: theme().ink("muted") if cell.tone == "muted" else None,
    Role.BackgroundRole: lambda cell: (
        QColor(getattr(theme().colors, f"{cell.tone}_fill")) if cell.fill else None
    ),
}


def selected_places(view: QTableView) -> list[int]:
    """The numbers of the selected rows. Qt's `selectedRows` takes long for thousands."""
    selection = view.selectionModel().selection()
    parts = map(selection.at, range(selection.size()))
    return sorted({place for part in parts for place in range(part.top(), part.bottom() + 1)})


def select_rows(view: QTableView, model: TableModel[T], is_wanted: Callable[[T], bool]) -> None:
    selection = QItemSelection()
    for chosen, run in groupby(range(len(model.rows)), lambda place: is_wanted(model.rows[place])):
        if chosen:
            places = list(run)
            selection.select(model.index(places[0], 0), model.index(places[-1], len(model.columns) - 1))
    view.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)


class _Table(QTableView):
    """Keeps its selection when it is sorted. Qt drops it without a signal, and buttons would act on the old one."""

    def __init__(self, model: TableModel[Any]) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self._model, self._selected = model, set[int]()
        model.about_to_sort.connect(self._note_selection)
        model.was_sorted.connect(self._select_again)

    def _note_selection(self) -> None:
        self._selected = {id(self._model.rows[place]) for place in selected_places(self)}

    def _select_again(self) -> None:
        if self._selected:
            select_rows(self, self._model, lambda row: id(row) in self._selected)


def table_view(
    name: str, model: TableModel[Any], widths: Sequence[int] = (), header: QHeaderView | None = None
) -> QTableView:
    """Whole rows are selected, and a click on a heading sorts."""
    view = named(_Table(model), name)
    if header:
        view.setHorizontalHeader(header)
    view.setTabKeyNavigation(False)
    model.setParent(view)
    view.setModel(model)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 12)
    header = view.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    header.setHighlightSections(False)
    header.setStretchLastSection(True)
    header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
    view.setSortingEnabled(True)
    for column, width in enumerate(widths):
        view.setColumnWidth(column, width)
    return view
