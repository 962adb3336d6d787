"""Step 1: what is asked, and which scenarios answer it."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QButtonGroup, QGridLayout, QRadioButton, QWidget

from patchcost.model.sample import CPU, LOGON, RESPONSE
from patchcost.sharing.report.names import metric_name
from patchcost.study import editing
from patchcost.study.editing import Values
from patchcost.study.rewriting import remarks
from patchcost.study.schema import Published, PublishedValue, Study
from patchcost_ui.desktop.dialogs import Dialog, confirm
from patchcost_ui.desktop.editors import Line, Pick, Text
from patchcost_ui.desktop.field_problems import check_fields
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.forms import ModelForm, ModelList
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.studies.step import Part, Step, name_line, summary
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Label,
    button,
    card,
    column,
    heading,
    holder,
    icon_button,
    named,
    row,
    scrolling,
)

TEXTS = {
    "name": ("Study name", ""),
    "question": ("Question", ""),
    "tolerance_pct": (
        "Tolerance (%)",
        "The largest cost that you would accept. The verdict is judged against it.",
    ),
}

_PUBLISHED_TEXTS = {
    "metric": ("Metric", "Choose one, or type the name that a workload gives it."),
    "window": ("Part of the test", ""),
}


def _published_editors(published: Values) -> dict[str, Pick]:
    """Two metrics may share a title, so each has its key too."""
    used = (value["metric"] for value in published.get("values", []))
    titles = {metric: metric_name(metric) for metric in ("density", CPU, RESPONSE, LOGON, *used)}
    metrics = [
        (title if title.lower() == key.lower() else f"{title} ({key})", key) for key, title in titles.items()
    ]
    parts = [
        ("Whole test (assumed)", ""),
        ("Whole test", "whole"),
        ("Before the host is full", "unsaturated"),
    ]
    return {"metric": Pick("", metrics, str), "window": Pick("", parts)}


class QuestionStep(Step):
    title = "Question"
    purpose = "Say what you want to know, and name the states to compare."

    @classmethod
    def check(cls, study: OpenStudy) -> None:
        check_fields(Study, study.values, {name: title for name, (title, _) in TEXTS.items()})

    def parts(self) -> Iterator[Part]:
        form = ModelForm(Study, self.values, only=list(TEXTS), texts=TEXTS, custom={"question": Text("")})
        yield card(column(self.study.bind(form, self.values)))
        hint = "Each is one state of patches and settings, and includes all that it builds on."
        add = button("Add scenario", self._add, "plus")
        yield card(column(heading("Scenarios", 3), Label(hint, "muted"), self._grid(), row(add, STRETCH)))
        if notes := remarks(self.study.draft.origin):
            yield card(
                column(heading("Notes in the study's file", 3), *(Label(note, "muted") for note in notes))
            )
        credit = self.values.get("published", {}).get("credit")
        text = (
            f"The result is shown beside that of {credit}"
            if credit
            else "You can show someone else's figures beside your result."
        )
        note = Label(text, "muted")
        yield row(note, button("Published figures…", self._edit_published), grow=note)

    def _grid(self) -> QWidget:
        grid = QGridLayout()
        widget = holder(grid)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (title, stretch) in enumerate(
            (("Baseline", 0), ("Name", 3), ("Builds on", 3), ("Description", 4))
        ):
            grid.addWidget(Label(title, "muted", wrap=False), 0, place)
            grid.setColumnStretch(place, stretch)
        baselines = QButtonGroup(widget)
        self._parents: list[tuple[Values, Pick]] = []
        for number, scenario in enumerate(self.values["scenarios"], 1):
            label = f"Scenario {number}"
            baseline = named(QRadioButton(), f"{label}: Baseline")
            baselines.addButton(baseline)
            baseline.setChecked(scenario["name"] == self.values["baseline"])
            baseline.clicked.connect(partial(self._make_baseline, scenario))
            others = partial(self._other_names, scenario)
            name = name_line(f"{label}: Name", scenario["name"], others, partial(self._rename, scenario))
            parent, description = Pick(f"{label}: Builds on", ()), Line(f"{label}: Description")
            description.set_value(scenario.get("description"))
            parent.changed.connect(partial(self._store, scenario, "builds_on", parent))
            description.changed.connect(partial(self._store, scenario, "description", description))
            up = icon_button(f"Move scenario {number} up", partial(self._move_up, number - 1), "arrow-up")
            up.setEnabled(number > 1)
            remove = icon_button(f"Remove scenario {number}", partial(self._ask_to_remove, scenario), "close")
            remove.setEnabled(len(self.values["scenarios"]) > 1)
            self._parents.append((scenario, parent))
            for place, control in enumerate((baseline, name, parent, description, up, remove)):
                grid.addWidget(control, number, place)
        self._last_name = name.line
        self._offer_parents()
        return widget

    def _other_names(self, scenario: Values) -> list[str]:
        return [other["name"] for other in self.values["scenarios"] if other is not scenario]

    def _offer_parents(self) -> None:
        """Never one that would make a circle."""
        for scenario, pick in self._parents:
            others = (other for other in self.values["scenarios"] if other is not scenario)
            names = [
                other["name"] for other in others if scenario not in editing.foundations(self.values, other)
            ]
            pick.set_choices([("The machines as they are", None), *((name, name) for name in names)])
            pick.set_value(scenario.get("builds_on"))

    def _store(self, scenario: Values, field: str, editor: Line | Pick) -> None:
        editing.put(scenario, (field,), editor.value())
        if field == "builds_on":
            self._offer_parents()
        self.study.touch()

    def _make_baseline(self, scenario: Values, *_: object) -> None:
        self.values["baseline"] = scenario["name"]
        self.study.touch()

    def _rename(self, scenario: Values, name: str) -> None:
        if self.study.scenario == scenario["name"]:
            self.study.scenario = name
        editing.rename_scenario(self.values, scenario["name"], name)
        self._offer_parents()
        self.study.touch()

    def _add(self) -> None:
        editing.add_scenario(self.values, self.values["baseline"])
        self.rebuild()
        self._last_name.setFocus()
        self._last_name.selectAll()

    def _move_up(self, index: int) -> None:
        self.values["scenarios"].insert(index - 1, self.values["scenarios"].pop(index))
        self.rebuild()

    def _ask_to_remove(self, scenario: Values) -> None:
        def remove() -> None:
            editing.remove_scenario(self.values, scenario["name"])
            self.rebuild()

        if scenario.keys() & {"patches", "actions", "settings"}:
            text = f"It has {summary(scenario)}. Scenarios that build on it lose these too."
            confirm(self, f"Remove {scenario['name']}?", text, "Remove", remove)
        else:
            remove()

    def _edit_published(self) -> None:
        dialog = Dialog(self, "Published figures", "OK", width=720)
        published = self.values.get("published")
        values = ModelList(
            PublishedValue, "Values", partial(_published_editors, published or {}), _PUBLISHED_TEXTS
        )
        form = ModelForm(Published, published, custom={"values": values}, optional=True)
        area = scrolling(holder(column(form, STRETCH)))
        dialog.add(Flexible(area, 400))
        dialog.ready = form.check

        def store() -> None:
            editing.put(self.values, ("published",), form.value())
            self.rebuild()

        dialog.accepted.connect(store)
        dialog.open()
