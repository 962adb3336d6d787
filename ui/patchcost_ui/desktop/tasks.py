"""Slow work on a thread of its own, with progress and cancel. Callbacks run on the GUI thread."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget
from shiboken6 import isValid

from patchcost.errors import Cancelled
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.dialogs import show_error
from patchcost_ui.desktop.widgets import ShortLabel, icon_button, named, row

T = TypeVar("T")
Work = Callable[[Progress, Cancel], T]
Failed = Callable[[Exception], object]

_HEAD_START_S = 0.05
_PROGRESS_EVERY_S = 0.05


class Task(QObject):
    """Lives until its work ends. If its owner is deleted first, it is cancelled and nothing is called."""

    progressed = Signal(str, object)
    ended = Signal()
    """Connect a widget's method, and no lambda: Qt then drops the connection when the widget goes."""
    _returned = Signal()

    def __init__(
        self,
        owner: QObject,
        work: Work[Any] | None,
        done: Callable[[Any], object] | None,
        failed: Failed | None,
        title: str,
    ) -> None:
        super().__init__(QCoreApplication.instance())
        self.title = title
        self.running = True
        self.only_reads = False
        self._owner, self._done, self._failed = owner, done, failed
        self._cancel = Cancel()
        self._wanted = True
        self._result: Any = None
        self._error: Exception | None = None
        self._told = ("", 0.0)
        self._thread = work and threading.Thread(
            target=self._run, args=[work], name=title or "task", daemon=True
        )
        self._returned.connect(self._deliver_after_input, Qt.ConnectionType.QueuedConnection)
        owner.destroyed.connect(self.abandon)
        self._repainted = threading.Event()
        go_on = self._repainted.set if self._thread else self._deliver_after_input
        QTimer.singleShot(3, self, go_on)  # with no delay, it would come before the repaint
        if self._thread:
            self._thread.start()

    def cancel(self) -> None:
        """Ask the work to stop. If it finishes anyway, its result is still delivered."""
        self._cancel.set()

    def abandon(self) -> None:
        """Cancel, and drop the outcome: for work that newer work replaces."""
        self._wanted = False
        self._cancel.set()

    def wait(self, timeout_s: float) -> bool:
        """Whether the work has ended."""
        if not self._thread:
            return True
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _progress(self, message: str, fraction: float | None) -> None:
        now = time.monotonic()
        if now - self._told[1] > _PROGRESS_EVERY_S or (fraction is None and message != self._told[0]):
            self._told = (message, now)
            self.progressed.emit(message, fraction)

    def _run(self, work: Work[Any]) -> None:
        self._repainted.wait(_HEAD_START_S)  # beside a busy task, the window takes twice as long to repaint
        try:
            self._result = work(self._progress, self._cancel)
        except Exception as error:  # the thread's boundary: shown to the admin by _deliver
            self._error = error
        if isValid(self):
            self._returned.emit()

    def _deliver_after_input(self) -> None:
        """Qt handles queued signals before clicks and timers, which would otherwise wait for two turns' work."""
        QTimer.singleShot(1, self, self._deliver)

    def _deliver(self) -> None:
        self.running = False
        if isValid(self._owner):
            self._owner.destroyed.disconnect(self.abandon)
        self.ended.emit()
        try:
            if not self._wanted or not isValid(self._owner) or isinstance(self._error, Cancelled):
                return
            if self._error is None:
                if self._done:
                    self._done(self._result)
            elif self._failed:
                self._failed(self._error)
            else:
                show_error(_widget_of(self._owner), f"{self.title or 'That'} did not work", self._error)
        finally:
            self._result = self._error = None
            self.deleteLater()


def _widget_of(owner: QObject | None) -> QWidget | None:
    return owner if owner is None or isinstance(owner, QWidget) else _widget_of(owner.parent())


def run_task(
    owner: QObject,
    work: Work[T],
    done: Callable[[T], object] | None = None,
    failed: Failed | None = None,
    title: str = "",
) -> Task:
    """Run `work(progress, cancel)`, which touches no widget. Without `failed`, a failure opens a dialog."""
    return Task(owner, work, done, failed, title)


def later(owner: QObject, act: Callable[[], object]) -> Task:
    """Do `act` on the GUI thread in a turn of its own, so that it and what came before are not one long stall."""
    return Task(owner, None, lambda _: act(), None, "")


def paint_later(*widgets: QWidget) -> None:
    """Each is painted in a turn of its own, after what is being laid out now. One may lie inside an earlier one."""
    for widget in reversed(widgets):
        widget.setUpdatesEnabled(False)

    def paint(widget: QWidget, *others: QWidget) -> None:
        widget.setUpdatesEnabled(True)
        if others:
            later(others[0], lambda: paint(*others))

    later(widgets[0], lambda: paint(*widgets))


def running_tasks() -> list[Task]:
    app = QCoreApplication.instance()
    return [task for task in app.children() if isinstance(task, Task) and task.running] if app else []


class TaskBar(QWidget):
    """The progress of the newest task that it watches, with Cancel. Work that ends at once never shows."""

    def __init__(self) -> None:
        super().__init__()
        self.tasks: list[Task] = []
        self._label = ShortLabel(tone="muted")
        self._bar = named(QProgressBar(), "Progress")
        self._bar.setTextVisible(False)
        self._bar.setFixedSize(140, 6)
        stop = icon_button("Cancel the task", self.cancel, "close-circle-outline")
        self.setLayout(row(self._bar, stop, self._label, grow=self._label))
        self._delay = QTimer(self, singleShot=True, interval=150)
        self._delay.timeout.connect(self._refresh)
        self.hide()

    @property
    def busy(self) -> bool:
        return bool(self.tasks)

    def watch(self, task: Task) -> Task:
        self.tasks.append(task)
        task.progressed.connect(self._show)
        task.ended.connect(self._ended)
        self._show("", None)
        self._delay.start()
        return task

    def cancel(self) -> None:
        if self.tasks:
            self.tasks[-1].cancel()
            self._label.setText("Stopping…")

    def _show(self, message: str, fraction: float | None) -> None:
        if self.tasks:
            others = f" (and {len(self.tasks) - 1} more)" if len(self.tasks) > 1 else ""
            self._label.setText(f"{message or self.tasks[-1].title + '…'}{others}")
            self._bar.setRange(0, 0 if fraction is None else 1000)
            self._bar.setValue(round((fraction or 0) * 1000))

    def _ended(self) -> None:
        self.tasks = [task for task in self.tasks if task.running]
        self._show("", None)
        if not self.tasks:
            self.hide()

    def _refresh(self) -> None:
        self.setVisible(self.busy)
