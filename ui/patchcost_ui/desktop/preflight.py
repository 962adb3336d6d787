"""One preflight at a time, as every review shows it: rows as they finish, what is left, and the fixes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from patchcost.drivers.lab import Lab
from patchcost.errors import LoginRefused, UnknownIdentity
from patchcost.model.check_feed import CheckFeed
from patchcost.model.evidence import Check
from patchcost.model.remedies import remedies_of
from patchcost.runner.checking import CONNECTION
from patchcost.waiting import Cancel, Progress
from patchcost.wording import listed
from patchcost_ui.desktop.checks import ChecksView, tally
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.fixing import Fixes
from patchcost_ui.desktop.identity import approving
from patchcost_ui.desktop.tasks import Failed, Task, TaskBar, run_task
from patchcost_ui.desktop.widgets import Act, ShortLabel, button, column, holder, named, row

T = TypeVar("T")
_UNFINISHED = "Preflight: not finished"


class Preflight(QWidget):
    """The rows. Its owner places `foot` below its tabs. `again` makes the owner's whole review anew."""

    outdated = Signal()
    """The last verdict no longer counts."""

    def __init__(self, context: Context, again: Act) -> None:
        super().__init__()
        self._context = context
        self._task: Task | None = None
        self._feed: CheckFeed | None = None
        self._checks: Sequence[Check] = ()
        self.bar = named(TaskBar(), "Still checking")
        self.fixes = Fixes(context, self, self.bar, self.forget, again)
        self._view = ChecksView(self.fixes.is_offered)
        self._view.remedy_chosen.connect(self.fixes.apply)
        self._fix_all = button("Fix all…", self._apply_all, "wrench-outline")
        self._approve = button("Show the fingerprint…", lambda: self.fixes.again(), "wrench-outline")
        self._verdict = named(ShortLabel(tone="muted"), "Preflight")
        check = button("Check again", lambda: self.fixes.again(), "refresh")
        self.foot = holder(
            column(
                self.bar,
                row(self._verdict, self._approve, self._fix_all, check, grow=self._verdict),
                spacing=2,
            )
        )
        self.setLayout(column(self._view))
        self._timer = QTimer(self, interval=150)
        self._timer.timeout.connect(self._show_so_far)
        self.forget()

    @property
    def has_begun(self) -> bool:
        return self._task is not None

    def forget(self) -> None:
        """Stops the preflight, and takes its rows away."""
        if self._task:
            self._task.abandon()
        self._task = None
        self._stop_following()
        self._show(())
        self._verdict.setText(_UNFINISHED)
        self._fix_all.hide()
        self._approve.hide()
        self.outdated.emit()

    def show_refusal(self, error: Exception) -> bool:
        """Gives a plan that could not be made its buttons, and says whether it has any. The owner shows `error`."""
        if remedies := tuple(filter(self.fixes.is_offered, remedies_of(error))):
            self.forget()
            self._show([Check("", "Plan", "fail", "It cannot be made. The banner says why.", remedies)])
        return bool(remedies)

    def run(
        self,
        work: Callable[[Lab], T],
        checks_of: Callable[[T], Sequence[Check]],
        done: Callable[[T], object],
        failed: Failed,
    ) -> None:
        """`done` is called only once the whole preflight has ended, and never for one that was replaced."""
        context, feed = self._context, CheckFeed()

        def check(progress: Progress, cancel: Cancel) -> T:
            def tell(message: str, fraction: float | None) -> None:
                if not feed.read()[1]:  # otherwise the bar names the machines that are left
                    progress(message, fraction)

            with context.lab(tell, cancel) as lab:
                lab.check_feed = feed
                try:
                    result = work(lab)
                except LoginRefused:
                    context.doubt_passwords()
                    raise
            if any(check.subject == CONNECTION and check.outcome != "pass" for check in checks_of(result)):
                context.doubt_passwords()
            return result

        def show(result: T) -> None:
            self._show(checks_of(result))
            self._verdict.setText(f"Preflight: {tally(self._checks)}")
            self._fix_all.setVisible(
                len({fix.title for fix in self.fixes.for_all_failures(self._checks)}) > 1
            )
            done(result)

        def refused(error: Exception) -> None:
            self._approve.setVisible(isinstance(error, UnknownIdentity))
            failed(error)

        self.forget()
        self._feed = feed
        retry = partial(self.run, work, checks_of, done, failed)
        task = run_task(self, check, show, approving(context, self, retry, refused), "Checking the machines")
        self._task = self.bar.watch(task)
        task.ended.connect(self._ended)
        self._timer.start()

    def _ended(self) -> None:
        """Also after Cancel or an error, which leave the rows so far, and no verdict."""
        if self._feed and self._task and not self._task.running:
            self._show_so_far()
            self._stop_following()

    def _stop_following(self) -> None:
        self._feed = None
        self._timer.stop()

    def _show_so_far(self) -> None:
        assert self._feed and self._task
        checks, waiting = self._feed.read()
        if len(checks) != len(self._checks):
            self._show(checks)
        if waiting:
            self._task.progressed.emit(f"Still checking {listed(waiting, 3)}", None)

    def _show(self, checks: Sequence[Check]) -> None:
        self._checks = checks
        self._view.set_checks(checks)

    def _apply_all(self) -> None:
        self.fixes.apply(self.fixes.for_all_failures(self._checks))
