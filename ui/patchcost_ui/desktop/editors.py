"""An editor for each kind of value. They hold values as a TOML file would, wrong ones included."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from PySide6.QtCore import QEvent, QLocale, QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QMenu, QPlainTextEdit, QWidget

from patchcost.formats.numbers import readings, single_reading
from patchcost_ui.desktop.dialogs import choose_files, choose_folder
from patchcost_ui.desktop.theme import icon
from patchcost_ui.desktop.widgets import STRETCH, button, literal, named, restyle, row

Choices = Sequence[tuple[str, Any]]
"""Titles and their values."""


def read_number(text: str) -> Any:
    """A number, with a decimal point or comma; or else the text, for validation to refuse.

    The comma in 2,000 could mark thousands or decimals. It is read as this computer's regional settings say.
    """
    text = text.strip()
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        return int(text, 16)
    if (value := single_reading(text)) is None:
        value = readings(text).get("comma" if QLocale().decimalPoint() == "," else "point")
    return text if value is None else value


def read_count(text: str) -> Any:
    """For a whole number or a price, in which 2,000 and 2.000 can only mean two thousand."""
    values = set(readings(text).values())
    value = max(values, key=abs) if len(values) > 1 else read_number(text)
    return int(value) if isinstance(value, float) and value.is_integer() else value


NUMBER_READERS = read_number, read_count


def unquoted(path: str) -> str:
    """Explorer copies paths in quotes."""
    return path.strip().strip('"')


def read_anything(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def plain_value(value: Any) -> Any:
    """As a TOML file would hold it: a model becomes a table of the fields that were set."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return to_jsonable_python(value)


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str | Path):
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


class Editor(QWidget):
    """`changed` is emitted for the admin's edits, and not by `set_value`. An empty editor's value is None."""

    changed = Signal()
    control: QWidget

    def value(self) -> Any:
        raise NotImplementedError

    def set_value(self, value: Any) -> None:
        self.blockSignals(True)
        self._show(value)
        self.blockSignals(False)

    def mark(self, wrong: bool) -> None:
        restyle(self.control, "invalid", wrong)

    def _show(self, value: Any) -> None:
        raise NotImplementedError

    def _hold(self, control: QWidget, name: str, *beside: QWidget | None) -> None:
        self.control = named(control, name)
        self.setLayout(row(control, *beside))
        self.setFocusProxy(control)

    def _edited(self, *_: object) -> None:
        self.changed.emit()


class Switch(Editor):
    def __init__(self, name: str, text: str = "") -> None:
        super().__init__()
        self._box = QCheckBox(literal(text))
        self._box.toggled.connect(self._edited)
        self._hold(self._box, name, STRETCH)

    def value(self) -> bool:
        return self._box.isChecked()

    def _show(self, value: Any) -> None:
        self._box.setChecked(bool(value))


class Line(Editor):
    def __init__(self, name: str, read: Callable[[str], Any] = str, *, narrow: bool = False) -> None:
        super().__init__()
        self._read = read
        self.line = QLineEdit()
        self.line.textChanged.connect(self._edited)
        self.line.editingFinished.connect(self._show_as_read)
        self._hold(self.line, name, *([STRETCH] if narrow else []))
        if narrow:
            self.line.setFixedWidth(120)
        self.choices: Choices = ()
        self._offers: QAction | None = None

    def offer(self, choices: Choices) -> None:
        """Put values to pick from behind an arrow in the line."""
        if self._offers is None:
            self._offers = self.line.addAction(
                icon("chevron-down"), QLineEdit.ActionPosition.TrailingPosition
            )
            self._offers.setShortcut("Alt+Down")
            self._offers.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            self._offers.triggered.connect(self._show_offers)
        self.choices = choices
        self._offers.setVisible(bool(choices))

    def _show_offers(self) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for title, value in self.choices:
            menu.addAction(literal(title), partial(self.line.setText, as_text(value)))
        menu.popup(self.line.mapToGlobal(self.line.rect().bottomLeft()))

    def value(self) -> Any:
        text = self.line.text()
        if self._read in NUMBER_READERS and (unit := re.search(r"\((.+)\)$", self.line.accessibleName())):
            text = text.strip().removesuffix(unit[1]) or text  # "5%" in a field that is labelled "(%)"
        return self._read(text) if text else None

    def _show_as_read(self) -> None:
        """So that the admin sees which way a number such as 2,000 was taken."""
        if self._read in NUMBER_READERS and len(set(readings(self.line.text()).values())) > 1:
            self.set_value(self.value())

    def _show(self, value: Any) -> None:
        self.line.setText(as_text(value))
        self.line.setCursorPosition(0)


class FileLine(Line):
    def __init__(self, name: str, *, folder: bool = False) -> None:
        super().__init__(name, unquoted)
        self._choose = choose_folder if folder else choose_files
        if layout := self.layout():
            layout.addWidget(button("Browse…", self._browse, name=f"Browse for {name}"))

    def _browse(self) -> None:
        self._choose(self, self.line.accessibleName(), lambda paths: self.line.setText(str(paths[0])))


class Pick(Editor):
    """One of `choices`. With `read`, other values can be typed too."""

    def __init__(self, name: str, choices: Choices, read: Callable[[str], Any] | None = None) -> None:
        super().__init__()
        self._read = read
        self._choices: list[tuple[str, Any]] = []
        self.box = QComboBox()
        self.box.setEditable(read is not None)
        if read:  # a completer would finish a typed value with a title
            self.box.setCompleter(None)  # type: ignore[arg-type]
        self.box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.box.setMinimumContentsLength(10)
        self.box.setMaxVisibleItems(18)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.box.installEventFilter(self)
        self.set_choices(choices)
        (self.box.editTextChanged if read else self.box.currentIndexChanged).connect(self._edited)
        self._hold(self.box, name)

    def set_choices(self, choices: Choices) -> None:
        self.blockSignals(True)
        self._choices = [(title, plain_value(value)) for title, value in choices]
        self.box.clear()
        for title, value in self._choices:
            self.box.addItem(title, as_text(value))
        self.blockSignals(False)

    def has(self, value: Any) -> bool:
        return any(value == choice for _, choice in self._choices)

    def value(self) -> Any:
        if self._read is None:
            return self._choices[self.box.currentIndex()][1] if self.box.currentIndex() >= 0 else None
        text = self.box.currentText()
        typed = self._read(text) if text else None
        return next((value for title, value in self._choices if title == text), typed)

    def _show(self, value: Any) -> None:
        values = [choice for _, choice in self._choices]
        if value in values:
            self.box.setCurrentIndex(values.index(value))
        elif self._read:
            self.box.setCurrentIndex(-1)
            self.box.setEditText(as_text(value))
        elif value is None:
            self.box.setCurrentIndex(-1)
        else:
            self._choices.append((as_text(value), value))
            self.box.addItem(as_text(value), as_text(value))
            self.box.setCurrentIndex(len(values))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:  # scrolling a page must not change the values under the mouse
            event.ignore()
            return True
        return False


class Ticks(Editor):
    """Any of `choices`."""

    def __init__(self, name: str, choices: Choices, columns: int = 3) -> None:
        super().__init__()
        self.control = named(self, name)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 4, 0, 4)
        grid.setHorizontalSpacing(18)
        grid.setColumnStretch(columns, 1)
        self._boxes = [(named(QCheckBox(literal(title)), f"{name}: {title}"), v) for title, v in choices]
        self._order: list[Any] = []
        for index, (box, _) in enumerate(self._boxes):
            box.toggled.connect(self._edited)
            grid.addWidget(box, *divmod(index, columns))

    def value(self) -> list[Any]:
        ticked = [value for box, value in self._boxes if box.isChecked()]
        return [choice for choice in self._order if choice in ticked] + [
            e for e in ticked if e not in self._order
        ]

    def _show(self, value: Any) -> None:
        self._order = list(value) if isinstance(value, list | tuple) else [value]
        for box, choice in self._boxes:
            box.setChecked(choice in self._order)


class Text(Editor):
    """Several lines. It grows with them, up to a point."""

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__()
        self.box = QPlainTextEdit(tabChangesFocus=True, placeholderText=placeholder)
        self.box.textChanged.connect(self._edited)
        self.box.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._hold(self.box, name)
        self._fit()

    def value(self) -> Any:
        return self._typed() or None

    def _typed(self) -> str:
        return self.box.document().toRawText().replace("\u2029", "\n")  # toPlainText alters no-break spaces

    def _show(self, value: Any) -> None:
        self.box.setPlainText(as_text(value))

    def _fit(self, *_: object) -> None:
        lines = min(max(int(self.box.document().size().height()), 2), 8)
        self.setFixedHeight(lines * self.box.fontMetrics().lineSpacing() + 22)


class Lines(Text):
    """A list, an item a line."""

    def __init__(self, name: str, read: Callable[[str], Any] = str, *, files: bool = False) -> None:
        super().__init__(name, "One per line")
        self._read = unquoted if files else read
        if files and (layout := self.layout()):
            browse = button("Browse…", self._browse, name=f"Browse for {name}")
            layout.addWidget(browse)
            layout.setAlignment(browse, Qt.AlignmentFlag.AlignTop)

    def value(self) -> Any:
        return [self._read(line.strip()) for line in self._typed().split("\n") if line.strip()]

    def _show(self, value: Any) -> None:
        items = value if isinstance(value, list | tuple) else [value]
        self.box.setPlainText("\n".join(map(as_text, items)))

    def _browse(self) -> None:
        def add(paths: list[Path]) -> None:
            self._show([*self.value(), *paths])

        choose_files(self, self.box.accessibleName(), add, many=True)


class Pairs(Text):
    """A table of names and values, a pair a line."""

    def __init__(self, name: str, read: Callable[[str], Any] = str) -> None:
        super().__init__(name, "name = value, one per line")
        self._read = read

    def value(self) -> Any:
        pairs = [line.partition("=") for line in self._typed().split("\n") if line.strip()]
        if not all(name.strip() and equals for name, equals, _ in pairs):
            return self._typed()
        return {name.strip(): self._read(value.strip()) for name, _, value in pairs}

    def _show(self, value: Any) -> None:
        if isinstance(value, dict):
            value = "\n".join(f"{name} = {as_text(item)}" for name, item in value.items())
        self.box.setPlainText(as_text(value))
