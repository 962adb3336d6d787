"""The machines as a tree. It holds only the rows and columns that show, and is rebuilt when its shape changes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QAbstractItemView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from patchcost_ui.desktop.inventory.columns import COLUMNS, SHOWN_AT_FIRST
from patchcost_ui.desktop.inventory.rows import Row
from patchcost_ui.desktop.lists import Index, natural
from patchcost_ui.desktop.theme import icon, theme


class _Painter(QStyledItemDelegate):
    """Icons and colours are looked up for the rows on screen, and not stored in every item."""

    def __init__(self, tree: "MachineTree") -> None:
        super().__init__(tree)
        self._rows = tree.rows

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        row = self._rows.get(index.sibling(index.row(), 0).data())
        if row and index.column() < len(row.cells):
            cell = row.cells[index.column()]
            if cell.icon:
                option.icon = icon(cell.icon, cell.tone)
                option.features |= QStyleOptionViewItem.ViewItemFeature.HasDecoration
            if cell.tone == "muted":
                option.palette.setColor(option.palette.ColorRole.Text, theme().ink("muted"))

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> Any:
        size = super().sizeHint(option, index)
        size.setHeight(option.fontMetrics.height() + 12)
        return size


class MachineTree(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[str, Row] = {}
        self._shown: Collection[str] = ()
        self._searching = False
        self._filled = 0
        """How many columns the items hold."""
        self._placed: set[str] = set()
        """The machines that are shown, with all that is above them."""
        self._below: dict[str, list[str]] = {}
        self._items: dict[str, QTreeWidgetItem] = {}
        """What lies in a folded row has no item until it is needed."""
        self._opened: dict[str, bool] = {}
        self.setAccessibleName("Machines")
        self.setHeaderLabels(list(COLUMNS))
        self.setUniformRowHeights(True)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setItemDelegate(_Painter(self))
        header = self.header()
        for place, width in enumerate(COLUMNS.values()):
            header.resizeSection(place, width)
            header.setSectionHidden(place, place >= SHOWN_AT_FIRST)
        header.setSectionsClickable(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(lambda: self._build(self.selected_names()))
        header.sectionResized.connect(lambda place: self._fill_column(place))
        self.itemExpanded.connect(lambda item: self._add_below(item.text(0)))
        self.itemExpanded.connect(self._note_folding)
        self.itemCollapsed.connect(self._note_folding)
        self.itemCollapsed.connect(self._deselect_below)

    def selected_names(self) -> list[str]:
        return [item.text(0) for item in self.selectedItems()]

    def show_rows(
        self, rows: Mapping[str, Row], shown: Collection[str], searching: bool, selected: Sequence[str]
    ) -> None:
        """`shown` appear with all that is above them. Folding and scrolling stay."""
        before, is_same_search = dict(self.rows), (shown, searching) == (self._shown, self._searching)
        self.rows.clear()
        self.rows.update(rows)
        self._shown, self._searching = shown, searching
        if not (is_same_search and self._update(before)):
            self._build(selected)
            return
        if set(selected) != set(self.selected_names()):
            with QSignalBlocker(self):
                self._select(selected)
        self.itemSelectionChanged.emit()

    def _update(self, before: Mapping[str, Row]) -> bool:
        """Rewrites the texts that have changed. False where a row would have to move."""
        sorted_by = max(self.header().sortIndicatorSection(), 0)
        for name in self._placed:
            old, new = before[name], self.rows.get(name)
            if not new or (old.above, old.order, old.texts[sorted_by]) != (
                new.above,
                new.order,
                new.texts[sorted_by],
            ):
                return False
            if old.texts != new.texts and (item := self._items.get(name)):
                for place, text in enumerate(new.texts[: self._filled]):
                    item.setText(place, text)
        self.viewport().update()
        return True

    def _last_shown_column(self) -> int:
        return max(place for place in range(len(COLUMNS)) if not self.isColumnHidden(place))

    def _fill_column(self, place: int) -> None:
        if self._items and place >= self._filled and not self.isColumnHidden(place):
            self._build(self.selected_names())

    def _note_folding(self, item: QTreeWidgetItem) -> None:
        if not self._searching:
            self._opened[item.text(0)] = item.isExpanded()

    def _deselect_below(self, folded: QTreeWidgetItem) -> None:
        """Qt would keep them selected, and an action would go to machines that are out of sight."""
        top, selected = folded.text(0), self.selected_names()
        if (current := self.currentItem()) and top in self._all_above(current.text(0)):
            self.setCurrentItem(folded, 0, QItemSelectionModel.SelectionFlag.NoUpdate)
        if (kept := [name for name in selected if top not in self._all_above(name)]) != selected:
            self._select(kept)

    def _all_above(self, name: str) -> list[str]:
        above: list[str] = []
        while (name := self.rows[name].above) and name not in above:
            above.append(name)
        return above

    def _unfold_down_to(self, names: Iterable[str]) -> None:
        for row in {above for name in names for above in self._all_above(name)}:
            if not (item := self._items[row]).isExpanded():
                self.scheduleDelayedItemsLayout()  # or each would be laid out by itself
                item.setExpanded(True)
                self._note_folding(item)

    def _build(self, selected: Sequence[str]) -> None:
        scrolled = self.verticalScrollBar().value()
        current = item.text(0) if (item := self.currentItem()) else ""
        self._placed, self._below = set(), {}
        for name in self._shown:
            while name and name not in self._placed:
                self._placed.add(name)
                self._below.setdefault(self.rows[name].above, []).append(name)
                name = self.rows[name].above
        with QSignalBlocker(self):
            self.clear()
            self._items.clear()
            self._filled = self._last_shown_column() + 1
            self._add_below("")
            if current in self._placed:
                self.setCurrentItem(self._item(current), 0, QItemSelectionModel.SelectionFlag.NoUpdate)
            self._select(selected)
            self.executeDelayedItemsLayout()
            self.verticalScrollBar().setValue(scrolled)
        self.itemSelectionChanged.emit()

    def _item(self, name: str) -> QTreeWidgetItem:
        if name not in self._items:
            self._add_below(self.rows[name].above)
        return self._items[name]

    def _add_below(self, above: str) -> None:
        """Makes the items in that row, if it has none yet, and those in each of them that is unfolded."""
        parent = self._item(above) if above else self.invisibleRootItem()
        if parent.childCount():
            return
        names = self._sorted(self._below.get(above, ()))
        items = {name: QTreeWidgetItem(self.rows[name].texts[: self._filled]) for name in names}
        self._items.update(items)
        parent.addChildren(list(items.values()))
        for name in items.keys() & self._below.keys():
            items[name].setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            if self._is_unfolded(name):
                self._add_below(name)
                items[name].setExpanded(True)

    def _is_unfolded(self, name: str) -> bool:
        few = len(self._placed) <= 200 or self.rows[name].machine.type != "host" or len(self._below) <= 2
        return self._searching or self._opened.get(name, few)

    def _sorted(self, names: Iterable[str]) -> list[str]:
        place = max(self.header().sortIndicatorSection(), 0)
        descending = self.header().sortIndicatorOrder() == Qt.SortOrder.DescendingOrder

        def key(name: str) -> tuple[str, str]:
            row = self.rows[name]
            return natural(row.texts[place]) if place else "", row.order

        return sorted(names, key=key, reverse=descending)

    def _select(self, names: Iterable[str]) -> None:
        """Unfolds what hides them. Selects ranges of neighbours: one range a row would take seconds for thousands."""
        runs: list[list[QModelIndex]] = []
        items = {name: self._item(name) for name in names if name in self._placed}
        self._unfold_down_to(items)
        for index in map(self.indexFromItem, items.values()):
            if (
                runs
                and runs[-1][1].siblingAtRow(index.row()) == index
                and runs[-1][1].row() == index.row() - 1
            ):
                runs[-1][1] = index
            else:
                runs.append([index, index])
        selection = QItemSelection()
        for first, last in runs:
            selection.select(first, last.siblingAtColumn(len(COLUMNS) - 1))
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
