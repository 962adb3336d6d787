"""Laying controls out as a form: labelled rows with hints, and parts that fold away."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QScrollArea, QToolButton, QWidget

from patchcost_ui.desktop.editors import Editor
from patchcost_ui.desktop.keyboard import controls_in
from patchcost_ui.desktop.theme import icon
from patchcost_ui.desktop.widgets import STRETCH, Label, column, named, row

LABEL_WIDTH = 170


class Fields(QWidget):
    """Rows of a label, a control, and under it a hint that a problem replaces."""

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(8)
        self._grid.setColumnMinimumWidth(0, LABEL_WIDTH)
        self._grid.setColumnStretch(1, 1)
        self._hints: dict[QWidget, tuple[Label, str]] = {}
        self._labels: dict[QWidget, Label] = {}

    def add(self, title: str, control: QWidget, hint: str = "") -> None:
        label, note = Label(title), Label(hint, "muted", scale=0.92)
        label.setFixedWidth(LABEL_WIDTH)
        label.setContentsMargins(0, 5, 0, 0)
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
        line = self._grid.rowCount()
        self._grid.addWidget(label, line, 0)
        self._grid.addLayout(column(control, note, spacing=2), line, 1, Qt.AlignmentFlag.AlignTop)
        if not hint:
            note.hide()
        self._hints[control], self._labels[control] = (note, hint), label
        (control.focusProxy() or control).setAccessibleDescription(hint)

    def add_wide(self, control: QWidget, hint: str) -> None:
        """A control that has labels of its own."""
        self._grid.addLayout(
            column(Label(hint, "muted", scale=0.92), control), self._grid.rowCount(), 0, 1, 2
        )

    def offer(self, control: QWidget, offered: bool) -> None:
        """Show or hide its row."""
        note = self._hints[control][0]
        for part in self._labels[control], control:
            part.setHidden(not offered)
        note.setHidden(not (offered and note.text()))

    def complain(self, control: QWidget, problem: str) -> None:
        note, hint = self._hints[control]
        note.setText(problem or hint)
        note.set_tone("bad" if problem else "muted")
        note.setVisible(bool(problem or hint))
        (control.focusProxy() or control).setAccessibleDescription(problem or hint)
        if isinstance(control, Editor):
            control.mark(bool(problem))


class Fold(QWidget):
    """Content behind a title that opens it."""

    def __init__(self, title: str, content: QWidget, name: str = "") -> None:
        super().__init__()
        self.toggle = named(QToolButton(), name or title)
        self.toggle.setText(title)
        self.toggle.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggle.clicked.connect(lambda: self.set_open(content.isHidden()))
        self._content = content
        self.setLayout(column(row(self.toggle, STRETCH), content))
        self.set_open(False)

    def set_open(self, shown: bool) -> None:
        self.toggle.setIcon(icon("chevron-down" if shown else "chevron-right", "muted"))
        self._content.setVisible(shown)


def bring_into_view(field: QWidget) -> None:
    """Opens the folds above it, scrolls to it, and gives it the focus."""
    above = [field]
    while (parent := above[-1].parentWidget()) and not above[-1].isWindow():
        above.append(parent)
    for fold in above:
        if isinstance(fold, Fold):
            fold.set_open(True)

    def show() -> None:
        for area in above:
            if isinstance(area, QScrollArea):
                area.ensureWidgetVisible(field, 0, 70)
        next(controls_in(field), field).setFocus()

    QTimer.singleShot(30, field, show)  # once what was opened is laid out
