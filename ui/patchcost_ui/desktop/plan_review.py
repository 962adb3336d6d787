"""The last look before machines change: size, preflight, every command, and what cannot be undone."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from PySide6.QtCore import Signal
from PySide6.QtGui import QFontDatabase, QShowEvent
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QTabWidget, QWidget

from patchcost.drivers.lab import Lab
from patchcost.model.evidence import Check
from patchcost.runner.preflight import preflight
from patchcost.runner.restart_checks import TOGETHER
from patchcost.study.plan import Plan, Step
from patchcost.study.plan_size import boots_in_words, time_in_words, trials_in_words
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.checks import first_failure
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.preflight import Preflight
from patchcost_ui.desktop.tasks import Task, run_task
from patchcost_ui.desktop.widgets import Act, Banner, Label, ShortLabel, column, holder, named

_UNDO_NOTES = {"irreversible": "  [cannot be undone]", "snapshot": "  [undone by a snapshot]"}


def _step_lines(steps: Sequence[Step]) -> Iterator[str]:
    for step in (step for step in steps if not step.is_precaution):
        yield f"  {step.title}{_UNDO_NOTES.get(step.undo or '', '') if step.commands else ''}"
        yield from (f"      {line}" for command in step.commands for line in command.splitlines())


def plan_text(plan: Plan) -> str:
    """Every command in order. A trial whose commands were listed before refers to that one."""
    parts, first_seen = [], dict[str, int]()
    for slot, steps in groupby(plan.steps, lambda step: step.slot):
        body = "\n".join(_step_lines(list(steps)))
        if slot is None or plan.alone:
            parts.append(textwrap.dedent(body))
            continue
        title = f"Trial {slot + 1}: {plan.slots[slot].scenario}, round {plan.slots[slot].block}"
        first = first_seen.setdefault(body, slot)
        parts.append(
            f"{title}\n{body}" if first == slot else f"{title}\n  The same steps as trial {first + 1}"
        )
    return "\n\n".join(parts)


def text_view(name: str) -> QPlainTextEdit:
    view = named(QPlainTextEdit(readOnly=True, tabChangesFocus=True), name)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    return view


def _what_is_checked(plan: Plan) -> tuple[object, ...]:
    """What the run's options can change about a preflight."""
    return plan.roles, plan.hold, plan.snapshot_changes


def _size_in_words(plan: Plan) -> str:
    parts = [] if plan.alone else [f"{trials_in_words(plan)} {'trials' if plan.slots[1:] else 'trial'}"]
    parts += [
        f"{boots_in_words(plan)} {'boot' if plan.boots == 1 else 'boots'}" if plan.boots else "no boots",
        f"about {time_in_words(plan)}",
    ]
    size = " · ".join(parts)
    return f"Quick look: {size}" if plan.quick_look else size[0].upper() + size[1:]


class OutageBanner(Banner):
    """Has the admin accept that several hosts of a cluster reboot together."""

    def __init__(self, changed: Act) -> None:
        accept = named(QCheckBox("I accept this"), "Accept that the hosts go down together")
        super().__init__("", "warn", accept)
        named(self, "Outage")
        self._accept = accept
        accept.toggled.connect(lambda: changed())

    def show_for(self, checks: Sequence[Check]) -> None:
        """What was accepted before no longer counts."""
        self.say(" ".join(check.detail for check in checks if check.subject == TOGETHER))
        self._accept.setChecked(False)

    @property
    def is_unanswered(self) -> bool:
        return bool(self.label.text()) and not self._accept.isChecked()


class PlanReview(QWidget):
    """`approved` is the plan once its preflight has passed and the admin has accepted what is irreversible."""

    changed = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._make: Callable[[Lab], Plan] | None = None
        self._plan: Plan | None = None
        self._passed: Sequence[Check] = ()
        self._checked: tuple[object, ...] = ()
        self._planning: Task | None = None
        self._faults = {"plan": "", "checks": ""}
        self._size = named(Label(bold=True, scale=1.2), "Size of the plan")
        self.problem = named(Banner("", "bad"), "Problem")
        self._failure = named(ShortLabel(tone="bad"), "Problem")
        self._accept = named(QCheckBox("I accept this"), "Accept what cannot be undone")
        self._accept.toggled.connect(lambda: self.changed.emit())
        self._irreversible = named(Banner("", "warn", self._accept), "Irreversible")
        self._outage = OutageBanner(lambda: self.changed.emit())
        self._is_stale = False
        context.inventory_changed.connect(self._note_change)
        context.runs_changed.connect(self._note_change)
        self._preflight, self._commands = Preflight(context, self._check_again), text_view("Every command")
        self._preflight.outdated.connect(self._withdraw)
        self.fixes = self._preflight.fixes
        self.tabs = named(QTabWidget(), "Review")
        self.add_tab(self._preflight, "Preflight")
        self.add_tab(self._commands, "Every command")
        banners = self.problem, self._irreversible, self._outage
        parts = self._size, *banners, self.tabs, self._failure, self._preflight.foot
        self.setLayout(column(*parts, spacing=6, grow=self.tabs))
        self._failure.hide()

    def add_tab(self, content: QWidget, title: str) -> None:
        layout = column(content)
        layout.setContentsMargins(0, 8, 0, 0)
        self.tabs.addTab(holder(layout), title)

    @property
    def plan(self) -> Plan | None:
        return self._plan

    @property
    def approved(self) -> tuple[Plan, Sequence[Check]] | None:
        if self._outage.is_unanswered:
            return None
        if self._plan and self._passed and (not self._plan.irreversible or self._accept.isChecked()):
            return self._plan, self._passed
        return None

    def review(self, make: Callable[[Lab], Plan], *, same_machines: bool = False) -> None:
        """With `same_machines`, the preflight that has run, or is running, still counts."""
        self._make = make
        if not same_machines:
            self._preflight.forget()
        self._make_plan()

    def stop(self) -> None:
        if self._planning:
            self._planning.abandon()
        self._preflight.forget()

    def _note_change(self) -> None:
        """On screen, the changes are those of its own fixes, which check again."""
        self._is_stale |= self._preflight.has_begun and not self.isVisible()

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._check_again()

    def _check_again(self) -> None:
        self._preflight.forget()
        self._make_plan()

    def _withdraw(self) -> None:
        self._passed, self._is_stale = (), False
        self._outage.show_for(())
        self._failure.hide()
        self._set_fault("checks", "")

    def _set_fault(self, source: str, text: str) -> None:
        self._faults[source] = text
        self.problem.say(self._faults["plan"] or self._faults["checks"])
        self.changed.emit()

    def _make_plan(self) -> None:
        make = self._make

        def work(progress: Progress, cancel: Cancel) -> tuple[Plan, str]:
            assert make
            with self._context.lab(progress, cancel) as lab:
                plan = make(lab)
            return plan, plan_text(plan)

        if self._planning:
            self._planning.abandon()
        self._plan = None
        self._set_fault("plan", "")
        self._planning = self._preflight.bar.watch(
            run_task(self, work, self._show_plan, self._show_no_plan, "Planning")
        )

    def _show_plan(self, planned: tuple[Plan, str]) -> None:
        self._plan = plan = planned[0]
        self._size.setText(_size_in_words(plan))
        warning = f"This cannot be undone: {'; '.join(plan.irreversible)}." if plan.irreversible else ""
        if warning != self._irreversible.label.text():  # what was accepted is not this
            self._accept.setChecked(False)
        self._irreversible.say(warning)
        self._commands.setPlainText(planned[1])
        if not self._preflight.has_begun or _what_is_checked(plan) != self._checked:
            self._checked = _what_is_checked(plan)
            self._preflight.run(partial(preflight, plan), list, self._show_checks, self._show_no_checks)
        self.changed.emit()

    def _show_no_plan(self, error: Exception) -> None:
        self._size.setText("There is no plan yet")
        self._commands.clear()
        self._irreversible.say("")
        if self._preflight.show_refusal(error):
            self.tabs.setCurrentIndex(0)
        self._set_fault("plan", explain(error))

    def _show_no_checks(self, error: Exception) -> None:
        self._set_fault("checks", explain(error))

    def _show_checks(self, checks: list[Check]) -> None:
        failure = first_failure(checks)
        self._passed = () if failure else checks
        self._outage.show_for(self._passed)
        self._failure.setText(f"Cannot start. {failure}")
        self._failure.setVisible(bool(failure))
        if failure:
            self.tabs.setCurrentIndex(0)
        self.changed.emit()
