"""The wizard: seven steps over one study, in any order."""

from PySide6.QtCore import QSize, QTimer, Signal
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QTabBar, QWidget

from patchcost.operations.role_candidates import RoleCandidates
from patchcost.study.drafts import Draft
from patchcost.wording import listed
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.forms import ModelForm
from patchcost_ui.desktop.starting import start_plan
from patchcost_ui.desktop.studies.cold_boot import ColdBootStep
from patchcost_ui.desktop.studies.configure import ConfigureStep
from patchcost_ui.desktop.studies.guessed_machines import GuessedMachinesDialog
from patchcost_ui.desktop.studies.machines import MachinesStep
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.studies.patch import PatchStep
from patchcost_ui.desktop.studies.question import QuestionStep
from patchcost_ui.desktop.studies.review import ReviewStep
from patchcost_ui.desktop.studies.step import Step
from patchcost_ui.desktop.studies.workloads import TestStep
from patchcost_ui.desktop.theme import icon
from patchcost_ui.desktop.widgets import (
    Banner,
    EmptyState,
    Label,
    ShortLabel,
    SimulatedBanner,
    button,
    clear,
    column,
    icon_button,
    named,
    row,
    tip,
)

STEPS: tuple[type[Step], ...] = (
    QuestionStep,
    MachinesStep,
    PatchStep,
    ConfigureStep,
    ColdBootStep,
    TestStep,
    ReviewStep,
)
REVIEW = len(STEPS) - 1


class Wizard(QWidget):
    closed = Signal()

    def __init__(self, context: Context, draft: Draft, candidates: RoleCandidates) -> None:
        super().__init__()
        self.study = OpenStudy(context, draft, candidates, self)
        self._context = context
        self._step: Step | None = None
        self._seen = set(range(draft.step))
        self._starting = False
        self._name = named(ShortLabel(bold=True, scale=1.6), "Study")
        self._kept = Label(tone="muted", wrap=False)
        self._tabs = named(QTabBar(drawBase=False, expanding=False), "Steps")
        self._tabs.setIconSize(QSize(20, 20))
        for step in STEPS:
            self._tabs.addTab(step.title)
        self._purpose, self._simulated = Label(tone="muted"), SimulatedBanner()
        self._problem = named(Banner("", "bad"), "Problem")
        undo = button("Clear these", self._clear_proposals, name="Clear what was filled in")
        self._filled = named(Banner("", "accent", undo), "Filled in")
        self._proposals_seen = False
        self._purpose.setContentsMargins(0, 2, 0, 4)
        self._body = column()
        self._back = button("Back", lambda: self._tabs.setCurrentIndex(self._tabs.currentIndex() - 1))
        self._next = button("Next", self._go_on, primary=True)
        self._start = button("Start", self._start_run, "play", primary=True)
        for control in self._back, self._next, self._start:
            control.setMinimumWidth(96)
        leave = icon_button("Back to the studies", self.leave, "arrow-left")
        top = row(
            leave, self._name, self._kept, button("Save", self._save, "content-save-outline"), grow=self._name
        )
        foot = row(self._simulated, self._back, self._next, self._start)
        foot.insertStretch(1, 1)
        self._simulated.label.setWordWrap(False)
        self.setLayout(
            column(
                *(top, self._tabs, self._purpose, self._filled, self._body, self._problem, foot),
                margin=16,
                grow=self._body,
            )
        )
        for keys, act in (
            ("Ctrl+S", self._save),
            ("Alt+Right", self._next.click),
            ("Alt+Left", self._back.click),
        ):
            QShortcut(keys, self, act)
        self._soon = QTimer(self, singleShot=True, interval=150)
        self._soon.timeout.connect(self._mark)
        self.study.edited.connect(self._soon.start)
        self.study.files_looked_for.connect(self._soon.start)
        self._tabs.setCurrentIndex(min(draft.step, REVIEW - 1))  # reopening never contacts a machine
        self._tabs.currentChanged.connect(self._show)
        self._show(self._tabs.currentIndex())

    def leave(self) -> None:
        self.study.close()
        self.closed.emit()

    def _first_problem(self) -> tuple[int, str] | None:
        return next(
            ((place, text) for place, step in enumerate(STEPS) if (text := step.problem(self.study))), None
        )

    def _show(self, place: int) -> None:
        self._seen.add(self.study.draft.step if self._step else -1)
        self.study.set_step(place)
        if isinstance(self._step, ReviewStep):
            self._step.review.stop()
        clear(self._body)
        self._problem.say("")
        self._purpose.setText(STEPS[place].purpose)
        self._back.setEnabled(place > 0)
        self._next.setVisible(place < REVIEW)
        self._start.setVisible(place == REVIEW)
        if place == REVIEW and (problem := self._first_problem()):
            self._step, self._seen = None, set(range(REVIEW))
            title = STEPS[problem[0]].title
            mend = button(f"Go to {title}", lambda: self._tabs.setCurrentIndex(problem[0]), primary=True)
            self._body.addWidget(
                named(
                    EmptyState("alert-outline", f"The {title} step is not finished", problem[1], mend),
                    "Unfinished",
                )
            )
        else:
            self._step = STEPS[place](self.study)
            self._body.addWidget(self._step)
            if isinstance(self._step, ReviewStep):
                self._step.review.changed.connect(self._allow_start)
                self._step.times_changed.connect(self._allow_start)
                self._step.step_wanted.connect(self._go_to)
            elif place in self._seen:
                self._insist()
        self._allow_start()
        self._mark()

    def _go_to(self, title: str, key: str) -> None:
        self._tabs.setCurrentIndex([step.title for step in STEPS].index(title))
        if self._step:
            self._step.point_at(key)

    def _mark(self) -> None:
        self._name.setText(self.study.draft.name)
        self._kept.setText(
            "Kept as a draft" if self.study.unsaved else "Saved" if self.study.draft.path else ""
        )
        self._simulated.setVisible(self.study.simulated)
        current = self._tabs.currentIndex()
        self._tell_proposals(STEPS[current] is MachinesStep)
        for place, step in enumerate(STEPS):
            problem = step.problem(self.study) if place in self._seen or place == current else ""
            if place == current:
                picture = icon(f"numeric-{place + 1}-circle", "accent")
                if self._problem.isVisible():
                    self._problem.say(problem)
            elif place in self._seen and place < REVIEW:
                picture = icon("alert-circle", "warn") if problem else icon("check-circle", "good")
            else:
                picture = icon(f"numeric-{place + 1}-circle-outline", "muted")
            self._tabs.setTabIcon(place, picture)
            self._tabs.setTabToolTip(place, tip(problem))

    def _tell_proposals(self, on_machines: bool) -> None:
        """On every step, until the admin has seen them on the Machines step."""
        self._proposals_seen |= on_machines
        parts = [
            f"'{role}' has {listed(proposal.machines)} ({proposal.why})"
            for role, proposal in self.study.proposed.items()
        ]
        is_news = parts and (on_machines or not self._proposals_seen)
        self._filled.say(
            f"Filled in for you: {'; '.join(parts)}. Check that all are lab machines." if is_news else ""
        )

    def _clear_proposals(self) -> None:
        self.study.clear_proposals()
        self._show(self._tabs.currentIndex())

    def _insist(self) -> bool:
        """Show what is wrong with the present step, and say whether something is."""
        if self._step is None or not (problem := self._step.problem(self.study)):
            return False
        self.study.look_for_files()
        self._step.point_at_problem()
        for form in self._step.findChildren(ModelForm):
            form.check()
        self._problem.say(problem)
        return True

    def _go_on(self) -> None:
        if not self._insist():
            self._tabs.setCurrentIndex(self._tabs.currentIndex() + 1)

    def _save(self) -> None:
        def refused(error: Exception) -> None:
            self._soon.stop()  # marking later would replace this message
            self._mark()
            problems = (step.problem(self.study) for step in STEPS if step is not MachinesStep)
            self._problem.say(f"Kept as a draft only. {next(filter(None, problems), explain(error))}")

        self._problem.say("")
        self.study.save(failed=refused)

    def _allow_start(self) -> None:
        step = self._step
        ready = isinstance(step, ReviewStep) and bool(step.review.approved and step.times.schedule)
        self._start.setEnabled(ready and not self._starting)

    def _start_on_guessed(self) -> None:
        self.study.accept_proposals()
        self._start_run()

    def _start_run(self) -> None:
        if not isinstance(self._step, ReviewStep) or (plan := self._step.review.approved) is None:
            return
        guided, schedule = self._step.guided, self._step.times.schedule
        if schedule is None:
            return
        if guessed := self.study.guessed():
            GuessedMachinesDialog(self, guessed).accepted.connect(self._start_on_guessed)
            return

        def ended() -> None:
            self._starting = False
            self._allow_start()

        def start() -> None:
            task = start_plan(
                self._context,
                plan,
                self.leave,
                failed,
                text=self.study.draft.origin,
                guided=guided,
                schedule=schedule,
            )
            task.ended.connect(ended)

        def failed(error: Exception) -> None:
            self._problem.say(explain(error))
            ended()

        self._starting = True
        self._allow_start()
        self.study.save(start, failed)
