"""What the wizard's steps have in common. A step is made when it is shown, from the study's values."""

from collections.abc import Callable, Collection, Iterator
from typing import ClassVar

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QLayout, QPushButton, QToolButton, QVBoxLayout, QWidget

from patchcost.errors import BadInput
from patchcost.study import editing
from patchcost.study.editing import Values
from patchcost.wording import counted
from patchcost_ui.desktop.dialogs import ask_text
from patchcost_ui.desktop.editors import Line
from patchcost_ui.desktop.forms import show_field
from patchcost_ui.desktop.keyboard import controls_in
from patchcost_ui.desktop.lists import Entry, EntryList
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.widgets import (
    Act,
    Label,
    ShortLabel,
    button,
    card,
    clear,
    column,
    heading,
    holder,
    icon_button,
    named,
    row,
    scrolling,
    tip,
)

Part = QWidget | QLayout
MAX_NAME = 120


class Step(QWidget):
    """A column of `parts` that scrolls. After a change to what parts there are, call `rebuild`."""

    title: ClassVar[str]
    purpose: ClassVar[str]

    def __init__(self, study: OpenStudy) -> None:
        super().__init__()
        self.study, self.values = study, study.values
        self._parts = column(spacing=10)
        self.grown: QWidget | None = None
        """The part that takes the spare height."""
        self._area = scrolling(holder(self._parts))
        self.setLayout(self.frame(self._area))
        self._fill()

    @classmethod
    def check(cls, study: OpenStudy) -> None:
        """BadInput for the first thing that is wrong with this step's share of the study."""

    @classmethod
    def problem(cls, study: OpenStudy) -> str:
        try:
            cls.check(study)
        except BadInput as error:
            return str(error)
        return ""

    def point_at_problem(self) -> None:
        """Bring what `check` refuses into view."""

    def point_at(self, key: str) -> None:
        """Bring the field that a preflight's button names into view."""
        QTimer.singleShot(30, self, lambda: show_field(self, key))  # once the parts are shown

    def frame(self, area: QWidget) -> QLayout:
        return column(area)

    def parts(self) -> Iterator[Part]:
        raise NotImplementedError

    def rebuild(self, show: str = "") -> None:
        """Record the edit, and move to the card titled `show`."""
        self.study.touch()
        self._fill()
        self.show_card(show)

    def show_card(self, title: str) -> None:
        QTimer.singleShot(30, self, lambda: self._reveal(title))  # once the new parts are laid out

    def _fill(self) -> None:
        clear(self._parts)
        self.grown = None
        for part in self.parts():
            if isinstance(part, QLayout):
                self._parts.addLayout(part)
            else:
                self._parts.addWidget(part, int(part is self.grown))
        if self.grown is None:
            self._parts.addStretch(1)

    def _reveal(self, title: str) -> None:
        cards = [
            frame
            for frame in self.findChildren(QFrame)
            if frame.isVisible() and frame.accessibleName() == title
        ]
        if title and cards:
            self._area.ensureWidgetVisible(cards[-1])
            fields = (
                control
                for control in controls_in(cards[-1])
                if not isinstance(control, QPushButton | QToolButton)
            )
            next(fields, cards[-1]).setFocus()


def item_card(title: str, note: str, remove: Act, *parts: Part, beside: QWidget | None = None) -> QFrame:
    """One patch, setting or workload. `beside` goes next to its Remove button."""
    aside = ShortLabel(note, "muted")
    buttons = [*([beside] if beside else []), icon_button(f"Remove {title}", remove, "close")]
    top = row(Label(title, bold=True, wrap=False), aside, *buttons, grow=aside)
    return named(card(column(top, *parts)), title)


def name_problem(name: str, others: Collection[str]) -> str:
    if name in others:
        return f"Another is already called '{name}'."
    return "" if 0 < len(name) <= MAX_NAME else f"Give it a name of 1 to {MAX_NAME} characters."


def name_line(
    label: str, name: str, others: Callable[[], Collection[str]], rename: Callable[[str], object]
) -> Line:
    """A name that others refer to. It is taken only while it is valid, and otherwise goes back."""
    editor = Line(label)
    editor.set_value(name)

    def typed() -> None:
        nonlocal name
        new = (editor.value() or "").strip()
        problem = name_problem(new, others())
        editor.mark(bool(problem))
        editor.line.setToolTip(tip(problem))
        editor.line.setAccessibleDescription(problem)
        if not problem and new != name:
            rename(name := new)

    def left() -> None:
        if (editor.value() or "").strip() != name:
            editor.set_value(name)
            typed()

    editor.changed.connect(typed)
    editor.line.editingFinished.connect(left)
    return editor


def summary(scenario: Values) -> str:
    counts = (
        (len(scenario.get("patches", [])), "patch", "patches"),
        (len(scenario.get("actions", [])), "step", ""),
        (sum(map(len, scenario.get("settings", {}).values())), "setting", ""),
        (len(scenario.get("vms_on", {})), "VM count", ""),
        (len(scenario.get("workload_params", {})), "varied workload", ""),
    )
    own = ", ".join(counted(*count) for count in counts if count[0])
    return own or ("Nothing of its own" if scenario.get("builds_on") else "As the machines are now")


class ScenarioStep(Step):
    """The scenarios on one side, and the parts of the chosen one on the other."""

    fields: ClassVar[tuple[str, ...]]
    """The main things of a scenario that this step edits."""

    @staticmethod
    def check_scenario(study: OpenStudy, scenario: Values) -> None:
        raise NotImplementedError

    @classmethod
    def check(cls, study: OpenStudy) -> None:
        for scenario in study.values["scenarios"]:
            cls.check_scenario(study, scenario)

    def point_at_problem(self) -> None:
        for place, scenario in enumerate(self.values["scenarios"]):
            try:
                self.check_scenario(self.study, scenario)
            except BadInput:
                self._scenarios.setCurrentRow(place)
                return

    def keys_in(self, scenario: Values) -> Collection[str]:
        """The fields that this step shows for it."""
        raise NotImplementedError

    def point_at(self, key: str) -> None:
        """In a scenario that has the field, or else in one that has anything on this step."""
        scenarios = self.values["scenarios"]
        best = max(
            [self.scenario, *scenarios],
            key=lambda scenario: (key in self.keys_in(scenario), bool(self.keys_in(scenario))),
        )
        self._scenarios.setCurrentRow(scenarios.index(best))
        super().point_at(key)

    def frame(self, area: QWidget) -> QLayout:
        self._shown = self._first_to_show()
        self._scenarios = EntryList("Scenarios")
        self._scenarios.setFixedWidth(250)
        self._scenarios.currentRowChanged.connect(self._choose)
        self.study.edited.connect(self._list)
        self._list()
        add = button("Add scenario…", self._ask_name, "plus")
        return row(column(self._scenarios, add), area, spacing=14, grow=area)

    @property
    def scenario(self) -> Values:
        scenarios: list[Values] = self.values["scenarios"]
        return next((scenario for scenario in scenarios if scenario["name"] == self._shown), scenarios[-1])

    def _first_to_show(self) -> str:
        """The admin's last choice, or else one that has something on this step, the baseline last."""
        if self.study.scenario in editing.scenario_names(self.values):
            return self.study.scenario
        first = min(
            self.values["scenarios"],
            key=lambda scenario: (
                not any(map(scenario.get, self.fields)),
                scenario["name"] == self.values["baseline"],
            ),
        )
        return str(first["name"])

    def top(self, *buttons: QWidget) -> QVBoxLayout:
        parent = self.scenario.get("builds_on")
        start = f"Builds on {parent}." if parent else "Starts from the machines as they are."
        if self.scenario["name"] == self.values["baseline"]:
            start += " This is the baseline."
        title = column(heading(self.scenario["name"], 2), Label(start, "muted"), spacing=2)
        return column(row(title, *buttons, grow=title))

    def _list(self) -> None:
        entries = [
            Entry(
                scenario["name"],
                scenario["name"],
                summary(scenario),
                "flag" if scenario["name"] == self.values["baseline"] else "layers-outline",
            )
            for scenario in self.values["scenarios"]
        ]
        self._scenarios.set_entries(entries, self.scenario["name"])

    def _choose(self) -> None:
        self._shown = self.study.scenario = self._scenarios.key
        self._fill()

    def _ask_name(self) -> None:
        ask_text(self, f"Add a scenario that builds on {self.scenario['name']}", "Name", self._add_scenario)

    def _add_scenario(self, name: str) -> None:
        scenario = editing.add_scenario(self.values, self.scenario["name"], name[: MAX_NAME - 5])
        self._shown = self.study.scenario = scenario["name"]
        self.rebuild()
