"""Step 4: each scenario's settings, the state that must be read back, and how many VMs run."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, get_origin

from pydantic import Field
from PySide6.QtWidgets import QWidget

from patchcost.drivers import registry
from patchcost.errors import BadInput
from patchcost.mitigations.catalogue import known_cves
from patchcost.study import editing
from patchcost.study.editing import Values
from patchcost.wording import key_label
from patchcost_ui.desktop.choosing import Chooser, SettingEditor, complete_key, setting_entries
from patchcost_ui.desktop.editors import Editor, Line, Ticks, as_text, plain_value, read_count
from patchcost_ui.desktop.field_problems import problem_with
from patchcost_ui.desktop.fields import Fields, Fold
from patchcost_ui.desktop.inventory.states import STATES, vulnerabilities, vulnerability_title
from patchcost_ui.desktop.lists import Entry
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.studies.step import Part, ScenarioStep, item_card
from patchcost_ui.desktop.widgets import Banner, Label, button, card, column

VmCount = Annotated[int, Field(ge=1)] | None


def _title(key: str) -> str:
    return registry.setting_spec(key).title


def _shown(value: Any, titles: Mapping[str, str | None]) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{titles.get(name) or key_label(name)} {_shown(part, {})}" for name, part in value.items()
        )
    return ("on" if value else "off") if isinstance(value, bool) else as_text(value)


def setting_text(key: str, value: Any, role: str = "") -> str:
    spec = registry.setting_spec(key)
    titles = {name: field.title for name, field in getattr(spec.value_type, "model_fields", {}).items()}
    is_fixed = get_origin(spec.value_type) is Literal
    named = (title for title, choice in spec.offered() if is_fixed and choice == value)
    return f"{spec.title}{f' on {role}' if role else ''}: {next(named, _shown(value, titles)) or 'none'}"


class ConfigureStep(ScenarioStep):
    title = "Configure"
    purpose = "Say what each scenario switches. Each setting is read back before anything is measured."
    fields = ("settings",)

    @staticmethod
    def check_scenario(study: OpenStudy, scenario: Values) -> None:
        where = f"in '{scenario['name']}'"
        for key, value in (
            item for of_role in scenario.get("settings", {}).values() for item in of_role.items()
        ):
            if problem := problem_with(registry.setting_spec(key).value_type, value):
                raise BadInput(f"{_title(key)} {where}: {problem}")
        for name, states in (
            item for of_role in scenario.get("expect", {}).values() for item in of_role.items()
        ):
            if not states:
                raise BadInput(f"Tick the states that {vulnerability_title(name)} may have {where}.")
        for role, count in scenario.get("vms_on", {}).items():
            if problem := problem_with(VmCount, count):
                raise BadInput(f"The number of VMs of '{role}' {where}: {problem}")

    def keys_in(self, scenario: Values) -> Collection[str]:
        return {key for of_role in scenario.get("settings", {}).values() for key in of_role}

    def point_at(self, key: str) -> None:
        super().point_at(key)
        if key in self.keys_in(self.scenario):
            self.show_card(_title(key))

    def parts(self) -> Iterator[Part]:
        add = button("Add a setting…", self._choose_setting, "plus")
        add.setEnabled(bool(self.study.changeable_roles()))
        yield self.top(button("Expect a state…", self._choose_expectation, "shield-check-outline"), add)
        own = self.scenario.get("settings", {})
        inherited = {
            (role, key): value
            for layer in editing.foundations(self.values, self.scenario)
            for role, settings in layer.get("settings", {}).items()
            for key, value in settings.items()
            if key not in own.get(role, {})
        }
        if inherited:
            lines = (setting_text(key, value, role) for (role, key), value in inherited.items())
            yield Banner("Inherited: " + "; ".join(lines), "muted")
        for role, settings in own.items():
            for key, value in settings.items():
                editor = SettingEditor(registry.setting_spec(key), value, self.study.members(role))
                yield self._card(_title(key), f"on {role}", ("settings", role, key), editor)
        if not own:
            yield Label("This scenario has no setting of its own.", "muted")
        for role, expected in self.scenario.get("expect", {}).items():
            for name, states in expected.items():
                title = f"Expect {vulnerability_title(name)}"
                ticks = Ticks(title, [(look.title, state) for state, look in STATES.items()], columns=3)
                ticks.set_value(states)
                yield self._card(title, f"on {role}", ("expect", role, name), ticks)
        if self.scenario.get("expect"):
            yield Label("A trial that finds a state that is not ticked is not counted.", "muted")
        if roles := [role for role, spec in self.values["roles"].items() if spec.get("type") != "host"]:
            yield self._vm_counts(roles)

    def _card(self, title: str, note: str, path: tuple[str, ...], editor: Editor) -> QWidget:
        editor.changed.connect(partial(self._store, path, editor))
        return item_card(title, note, partial(self._put, path, None), editor)

    def _vm_counts(self, roles: list[str]) -> Fold:
        fields = Fields()
        for role in roles:
            count = Line(f"VMs of {role}", read_count, narrow=True)
            count.line.setPlaceholderText("All" if not self.scenario.get("builds_on") else "Inherited")
            count.set_value(self.scenario.get("vms_on", {}).get(role))
            fields.add(role, count, "The others stay off in this scenario.")
            count.changed.connect(partial(self._store, ("vms_on", role), count))
            count.changed.connect(
                lambda count=count: fields.complain(count, problem_with(VmCount, count.value()))
            )
        fold = Fold("How many VMs run", card(column(fields)))
        fold.set_open("vms_on" in self.scenario)
        return fold

    def _store(self, path: tuple[str, ...], editor: Editor) -> None:
        editing.put(self.scenario, path, editor.value())
        self.study.touch()

    def _put(self, path: tuple[str, ...], value: Any, show: str = "") -> None:
        editing.put(self.scenario, path, value)
        self.rebuild(show)

    def _choose_setting(self) -> None:
        def chosen(role: str, key: str) -> None:
            complete_key(self, key, partial(self._add_setting, role))

        Chooser(self, "Add a setting", setting_entries(), chosen, self.study.offers())

    def _add_setting(self, role: str, key: str) -> None:
        present = self.scenario.get("settings", {}).get(role, {})
        value = present.get(key, plain_value(registry.setting_spec(key).example_on(self.study.members(role))))
        self._put(("settings", role, key), value, _title(key))

    def _choose_expectation(self) -> None:
        machines = [machine for role in self.values["roles"] for machine in self.study.members(role)]
        entries = [
            Entry(name, vulnerability_title(name), about) for name, about in vulnerabilities(machines).items()
        ]
        entries += [Entry(cve.id, cve.id, cve.title) for cve in known_cves().values()]

        def chosen(role: str, name: str) -> None:
            states = self.scenario.get("expect", {}).get(role, {}).get(name, "mitigated")
            self._put(("expect", role, name), states, f"Expect {vulnerability_title(name)}")

        names = {entry.key for entry in entries}
        Chooser(self, "Expect a state", entries, chosen, dict.fromkeys(self.values["roles"], names))
