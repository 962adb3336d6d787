"""Step 7: the plan, its preflight, and how to run it."""

import secrets
from collections.abc import Iterator

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLayout, QRadioButton, QWidget

from patchcost.study import editing
from patchcost.study.file import parse_study
from patchcost_ui.desktop import holding
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.plan_review import PlanReview, text_view
from patchcost_ui.desktop.studies.rounds import what_it_can_tell
from patchcost_ui.desktop.studies.step import Part, Step
from patchcost_ui.desktop.studies.times import Times
from patchcost_ui.desktop.tasks import run_task
from patchcost_ui.desktop.widgets import Label, card, column, heading, named, row


def _note(text: str) -> Label:
    note = Label(text, "muted", scale=0.92)
    note.setContentsMargins(22, 0, 0, 4)
    return note


class ReviewStep(Step):
    title = "Review"
    purpose = "Nothing has been changed yet. See what will happen, then start."

    times_changed = Signal()
    step_wanted = Signal(str, str)
    """The title of the step on which a failure of the preflight can be mended, and the key of the field."""

    def frame(self, area: QWidget) -> QLayout:
        self.review = PlanReview(self.study.context)
        self._file = text_view("Study file")
        self.review.add_tab(self._file, "Study file")
        self._seed = secrets.randbelow(1_000_000)
        self.review.changed.connect(self._time_the_plan)
        self.review.fixes.offer_editing(self.step_wanted.emit)
        area.setFixedWidth(280)
        return row(self.review, area, spacing=14, grow=self.review)

    def parts(self) -> Iterator[Part]:
        self._guided = named(QRadioButton("Guided"), "Guided")
        unattended = named(QRadioButton("Unattended"), "Unattended")
        self._guided.setChecked(True)
        self._guided.toggled.connect(self._time_the_plan)
        self.times = Times()
        self.times.changed.connect(self.times_changed)
        yield card(
            column(
                heading("How to run it", 3),
                self._guided,
                _note("Asks before each change."),
                unattended,
                _note("Asks only for steps that you do by hand. You can close this window."),
                self.times,
                spacing=4,
            )
        )
        self._quick = named(QCheckBox("Quick look"), "Quick look")
        self._quick.toggled.connect(lambda: self._plan(same_machines=True))
        self._power = named(Label(), "What it can detect")
        note = _note("Measures each scenario once. The result is labelled as a quick look.")
        yield card(column(heading("What it can tell you", 3), self._power, self._quick, note, spacing=6))
        self._hold = holding.hold_pick()
        self._hold.set_value(self.study.hold)
        self._hold.changed.connect(self._take_hold)
        machines = [machine for role in self.values["roles"] for machine in self.study.members(role)]
        hosts = filter(None, (self.study.machines.get(machine.parent) for machine in machines))
        if holding.any_can_be_held([*machines, *hosts]):
            self.review.fixes.offer_hold(self._hold, self._take_hold)
            note = Label(holding.NOTE, "muted", scale=0.92)
            yield card(column(heading(holding.TITLE, 3), self._hold, note, spacing=6))
        kept = [(f"Leave in effect: {name}", name) for name in editing.scenario_names(self.values)]
        self._keep = Pick("At the end", [("Restore the original state", None), *kept])
        self._keep.changed.connect(lambda: self._plan(same_machines=True))
        yield card(column(heading("At the end", 3), self._keep))
        self._plan(same_machines=False)

    @property
    def guided(self) -> bool:
        return self._guided.isChecked()

    def _take_hold(self) -> None:
        self.study.choose_hold(self._hold.value())
        self._plan(same_machines=False)

    def _time_the_plan(self) -> None:
        self.times.set_plan(self.review.plan, self.guided)

    def _plan(self, *, same_machines: bool) -> None:
        draft, quick = self.study.draft.model_copy(deep=True), self._quick.isChecked()
        make = self.study.planner(
            seed=self._seed, quick_look=quick, keep=self._keep.value(), hold=self._hold.value()
        )

        def describe(*_: object) -> tuple[str, str]:
            study = parse_study(text := draft.text())
            return text, what_it_can_tell(study, quick)

        self.review.review(make, same_machines=same_machines)
        run_task(self, describe, self._describe, lambda _: None)  # the review shows the same failure

    def _describe(self, texts: tuple[str, str]) -> None:
        self._file.setPlainText(texts[0])
        self._power.setText(texts[1])
