"""Finds a window's controls by their accessible names, and operates them. `wizard.Admin` adds the product's flows."""

import time

from PySide6.QtCore import QCoreApplication, QEvent, QMimeData, QObject, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QTabBar,
    QWidget,
)

from patchcost_ui.desktop.editors import Ticks, as_text
from patchcost_ui.desktop.fields import Fold
from patchcost_ui.desktop.tasks import running_tasks

LEFT = Qt.MouseButton.LeftButton


class Controls:
    def __init__(self, window, timeout_s):
        self.window, self.timeout_s = window, timeout_s

    def meanwhile(self):
        """Called at every turn of `wait`."""

    # Looking

    def wait(self, probe, what, timeout_s=None):
        """The first true value of `probe`."""
        deadline = time.monotonic() + (timeout_s or self.timeout_s)
        while True:
            QApplication.processEvents()
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.meanwhile()
            if value := probe():
                return value
            assert time.monotonic() < deadline, f"Gave up waiting for {what}. On screen: {self.on_screen()}"
            time.sleep(0.005)

    def settle(self):
        """Wait until no task is left."""
        self.wait(lambda: not running_tasks(), "tasks to end")

    @property
    def dialog(self):
        return self.window and QApplication.activeModalWidget()

    def all(self, name, within=None):
        root = within or self.dialog or self.window
        return [w for w in root.findChildren(QWidget) if w.accessibleName() == name and w.isVisible()]

    def find(self, name, within=None):
        """The last control of that name in the top dialog, or else in the window."""

        def found():
            self.refuse_failure()
            return self.all(name, within)

        return self.wait(found, f"'{name}'")[-1]

    def text(self, name, within=None):
        return text_of(self.find(name, within))

    def on_screen(self):
        root = self.dialog or self.window
        return text_of(root) if root else ""

    def problem(self):
        """What the top dialog or the page complains of now; empty if nothing."""
        if self.dialog and self.dialog.property("failure"):
            return text_of(self.dialog)
        return " ".join(text_of(each) for name in ("Problem", "Unfinished") for each in self.all(name))

    def rows(self, name):
        """The texts of a list, table or tree, a tuple a row."""
        view = self.find(name)
        model = view.model()
        columns = range(1 if view.inherits("QListView") else model.columnCount())
        return [tuple(index.siblingAtColumn(each).data() for each in columns) for index in _walk(model)]

    # Acting

    def click(self, name, within=None):
        def enabled():
            if name != "Close":
                self.refuse_failure()
            return [
                each
                for each in self.all(name, within)
                if isinstance(each, QAbstractButton) and each.isEnabled()
            ]

        self.wait(enabled, f"the button '{name}'")[-1].click()
        QApplication.processEvents()  # what the click added is shown by an event

    def approve(self, name):
        """Read the review of a resume or a restore once its preflight is over, then press the button."""
        self.wait(lambda: "not finished" not in self.text("Preflight"), "the preflight")
        self.click(name)

    def fill(self, fields, within=None):
        """Type, tick or pick, by label. Folded options are opened."""
        for name, value in fields.items():
            if not self.wait(lambda: [self.all(name, within)], name)[0]:  # noqa: B023
                self.unfold(within)
            _enter(self.wait(lambda: self._field(name, within), f"the field '{name}'", 5), value)  # noqa: B023

    def unfold(self, within=None):
        for fold in (within or self.dialog or self.window).findChildren(Fold):
            fold.set_open(True)

    def select(self, name, *wanted):
        """Click the rows of a list, table or tree that have these texts or keys."""
        view = self.find(name)
        for number, text in enumerate(wanted):
            index = self.wait(lambda text=text: rows_with(view, text), f"'{text}' in '{name}'")[0]
            view.scrollTo(index)
            keys = Qt.KeyboardModifier.ControlModifier if number else Qt.KeyboardModifier.NoModifier
            QTest.mouseClick(view.viewport(), LEFT, keys, view.visualRect(index).center())

    def tab(self, name, title):
        bar = self.find(name)
        bar = bar if isinstance(bar, QTabBar) else bar.tabBar()
        bar.setCurrentIndex([bar.tabText(place) for place in range(bar.count())].index(title))

    def menu(self, text):
        """Choose an entry of the menu bar, or of the page's own menus."""
        menus = self.window.findChildren(QMenu)
        actions = [
            a for menu in menus for a in menu.actions() if a.text().replace("&", "").rstrip("…") == text
        ]
        assert actions and actions[-1].isEnabled(), f"No menu offers '{text}'"
        actions[-1].trigger()

    def choose_file(self, path):
        """Answer the open file dialog."""
        dialog = self.wait(lambda: isinstance(self.dialog, QFileDialog) and self.dialog, "a file dialog")
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        how = Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(self.window, QDragEnterEvent(QPointF(400, 300), *how))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(400, 300), *how))

    def _field(self, name, within):
        kinds = QLineEdit, QPlainTextEdit, QComboBox, QAbstractButton, Ticks
        return next((each for each in reversed(self.all(name, within)) if isinstance(each, kinds)), None)

    def refuse_failure(self):
        assert not (self.dialog and self.dialog.property("failure")), self.problem()


def text_of(widget):
    if isinstance(widget, QPlainTextEdit):
        return widget.toPlainText()
    if isinstance(widget, QComboBox):
        return widget.currentText()
    if isinstance(widget, QLabel | QLineEdit | QAbstractButton):
        return widget.text()
    parts = [each for each in widget.findChildren(QWidget) if isinstance(each, QLabel | QPlainTextEdit)]
    return " ".join(text for each in parts if each.isVisible() and (text := text_of(each)))


def _walk(model, *parent):
    for place in range(model.rowCount(*parent)):
        yield (index := model.index(place, 0, *parent))
        if model.inherits("QTreeModel"):
            tree = QObject.parent(model)
            item = tree.itemFromIndex(index)
            if (
                item.childIndicatorPolicy() == item.ChildIndicatorPolicy.ShowIndicator
                and not item.childCount()
                and tree.accessibleName() != "Checks"  # there a folded row stands for its machines
            ):
                tree.expand(index)  # the inventory fills a row when it is first unfolded
                tree.collapse(index)
            yield from _walk(model, index)


def rows_with(view: QAbstractItemView, text):
    return [
        index for index in _walk(view.model()) if text in (index.data(Qt.ItemDataRole.UserRole), index.data())
    ]


def _enter(field, value):
    assert field.isEnabled(), f"'{field.accessibleName()}' is disabled"
    if isinstance(field, Ticks):
        for box in field.findChildren(QAbstractButton):
            box.setChecked(
                box.text().replace("&&", "&").lower() in [each.replace("_", " ").lower() for each in value]
                or box.text() in value
            )
    elif isinstance(field, QAbstractButton):
        if field.isChecked() != value:
            field.click()
    elif isinstance(field, QComboBox):
        place = max(field.findData(as_text(value)), field.findText(as_text(value)))
        assert place >= 0 or field.isEditable(), f"'{field.accessibleName()}' does not offer {value!r}"
        field.setCurrentIndex(place) if place >= 0 else field.setEditText(as_text(value))
    elif isinstance(field, QPlainTextEdit):
        lines = [f"{key} = {each}" for key, each in value.items()] if isinstance(value, dict) else value
        field.setPlainText("\n".join(map(as_text, lines)) if isinstance(lines, list) else as_text(value))
    else:
        field.setText(as_text(value))
