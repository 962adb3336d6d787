"""The review before a run is resumed, repeated, restored or undone: its preflight, and its commands."""

from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox, QTabWidget, QWidget

from patchcost.drivers.lab import Lab
from patchcost.operations.jobs import Review
from patchcost.runner.continuing import OVERWRITE
from patchcost.runner.job import Job
from patchcost.wording import listed
from patchcost_ui.desktop.checks import first_failure
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, explain
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.plan_review import OutageBanner, plan_text, text_view
from patchcost_ui.desktop.preflight import Preflight
from patchcost_ui.desktop.widgets import ShortLabel, explained, named


class ContinueDialog(Dialog):
    """`review` is given a lab, and whether to overwrite later changes. `then` gets the job that was approved."""

    def __init__(
        self,
        context: Context,
        title: str,
        action: str,
        review: Callable[[Lab, bool], Review],
        then: Callable[[Job], object],
        *fields: QWidget,
    ) -> None:
        super().__init__(context.window, title, action, width=780)
        explained(self, "window.md#resuming-restoring-and-undoing")
        self._make, self._then = review, then
        self._review: Review | None = None
        self._preflight, self._commands = Preflight(context, self.check), text_view("Every command")
        self._preflight.outdated.connect(self._withdraw)
        self.fixes = self._preflight.fixes
        self.fixes.may_detach = False
        self._tabs = named(QTabWidget(), "Review")
        self._tabs.addTab(self._commands, "Every command")
        self._tabs.addTab(self._preflight, "Preflight")
        self._overwrite = named(
            QCheckBox("Overwrite what someone else has changed (--force)"), "Overwrite later changes"
        )
        self._overwrite.toggled.connect(lambda: self.check())
        self._failure = named(ShortLabel(tone="bad"), "Problem")
        self._outage = OutageBanner(self._allow)
        self.add(*fields, self._outage, Flexible(self._tabs, 280))
        self.add(self._failure, self._preflight.foot, self._overwrite)
        self._overwrite.hide()
        self.action.setDefault(False)
        self.open()
        self.check()

    def submit(self) -> None:
        if self.ready() and self._review and self._may_go_on():
            job = self._review.job
            self.accept()
            self._then(job)

    def check(self) -> None:
        make, overwrite = self._make, self._overwrite.isChecked()
        self._tabs.setCurrentWidget(self._preflight)
        self._preflight.run(
            lambda lab: make(lab, overwrite),
            lambda review: review.job.checks,
            self._show,
            self._refuse,
        )

    def _refuse(self, error: Exception) -> None:
        self._preflight.show_refusal(error)
        self.problem.say(explain(error))

    def _may_go_on(self) -> bool:
        return self._review is not None and not (self._review.refused or self._outage.is_unanswered)

    def _allow(self) -> None:
        self.action.setEnabled(self._may_go_on())

    def _withdraw(self) -> None:
        self._review = None
        self._outage.show_for(())
        self._commands.clear()
        self._failure.hide()
        self.problem.say("")
        self.action.setEnabled(False)

    def _show(self, review: Review) -> None:
        self._review, checks = review, review.job.checks
        self._commands.setPlainText(plan_text(review.plan))
        self._overwrite.setVisible(any(check.subject == OVERWRITE for check in checks))
        self._outage.show_for(() if review.refused else checks)
        self._allow()
        if review.refused:
            self._failure.setText(f"Cannot go on. {first_failure(checks)}")
            self._failure.show()
        elif failed := [check.machine for check in checks if check.outcome == "fail"]:
            self.problem.say(
                f"Left as it is: {listed(failed)}. The Preflight tab says why. The others are restored."
            )
        if all(check.outcome == "pass" for check in checks):
            self._tabs.setCurrentWidget(self._commands)
