"""Step 3: each scenario's patches, operator steps and command steps."""

from collections.abc import Collection, Iterator
from functools import partial

from pydantic import BaseModel
from PySide6.QtWidgets import QWidget

from patchcost.drivers import registry
from patchcost.errors import BadInput
from patchcost.study import editing
from patchcost.study.editing import Values
from patchcost.study.schema import Action, PatchUse
from patchcost.wording import listed
from patchcost_ui.desktop.choosing import ACTIONS, Chooser, ParamsForm, patch_entries
from patchcost_ui.desktop.editors import Editor, Pick, Text
from patchcost_ui.desktop.field_problems import check_fields
from patchcost_ui.desktop.forms import ModelForm
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.studies.step import Part, ScenarioStep, item_card
from patchcost_ui.desktop.widgets import Banner, Label, button

UNDO = (
    ("With snapshots, where the machines have them", "auto"),
    ("With snapshots, or do not start", "snapshot"),
    ("Never: it stays installed", "none"),
)
TAKES_EFFECT = (("At the next boot", "boot"), ("At once", "live"))
ACTION_TITLES = {entry.key: entry.title for entry in ACTIONS}


def _params(patch: Values) -> Values:
    return {name: value for name, value in patch.items() if name not in PatchUse.model_fields}


def change_title(change: Values) -> str:
    return ACTION_TITLES.get(change["kind"]) or registry.patch_spec(change["kind"]).title


def changes_of(scenario: Values) -> list[Values]:
    return [*scenario.get("patches", []), *scenario.get("actions", [])]


def _missing_file(study: OpenStudy, patch: Values) -> str:
    file = next((file for file in study.files_of(patch) if file in study.missing), None)
    return f"There is no file {file}. Browse to where you keep it." if file else ""


class _FileNote(Banner):
    def __init__(self, study: OpenStudy, patch: Values) -> None:
        super().__init__(_missing_file(study, patch), "warn")
        self._study, self._patch = study, patch
        self.setAccessibleName("Missing file")
        study.files_looked_for.connect(self._tell)

    def _tell(self) -> None:
        self.say(_missing_file(self._study, self._patch))


class PatchStep(ScenarioStep):
    title = "Patch"
    purpose = (
        "Say what each scenario installs, or has you do by hand. Go on if the study only changes settings."
    )
    fields = ("patches", "actions")

    @staticmethod
    def check_scenario(study: OpenStudy, scenario: Values) -> None:
        for change in changes_of(scenario):
            where = f"{change_title(change)} in '{scenario['name']}'"
            if change["kind"] in ACTION_TITLES:
                check_fields(Action, change, where=where)
                continue
            check_fields(registry.patch_spec(change["kind"]).params, _params(change), where=where)
            if problem := _missing_file(study, change):
                raise BadInput(f"{where}: {problem}")

    def keys_in(self, scenario: Values) -> Collection[str]:
        models: list[type[BaseModel]] = [Action] if scenario.get("actions") else []
        for patch in scenario.get("patches", []):
            models += PatchUse, registry.patch_spec(patch["kind"]).params
        return {name for model in models for name in model.model_fields}

    def parts(self) -> Iterator[Part]:
        add = button("Add a patch or step…", self._choose_change, "plus")
        add.setEnabled(bool(self.study.changeable_roles()))
        yield self.top(add)
        below = [
            change
            for layer in editing.foundations(self.values, self.scenario)
            for change in changes_of(layer)
        ]
        if below:
            yield Banner(
                "Inherited: " + "; ".join(f"{change_title(change)} on {change['role']}" for change in below),
                "muted",
            )
        for patch in self.scenario.get("patches", []):
            yield self._patch_card(patch)
        for action in self.scenario.get("actions", []):
            yield self._action_card(action)
        if not changes_of(self.scenario):
            yield Label("This scenario has no patch or step of its own.", "muted")

    def _role_pick(self) -> Pick:
        return Pick("", [(role, role) for role in self.study.changeable_roles()])

    def _patch_card(self, patch: Values) -> QWidget:
        spec = registry.patch_spec(patch["kind"])
        params = ParamsForm(spec.params, _params(patch), self.study.folder)
        # A host has no snapshots, so there is nothing to choose, unless the file asks for one and must be mended.
        is_for_host = spec.on == "host" and patch.get("undo") != "snapshot"
        use = ModelForm(
            PatchUse,
            patch,
            only=("role",) if is_for_host else ("role", "undo"),
            custom={"role": self._role_pick(), "undo": Pick("", UNDO)},
            texts={
                "role": ("On the role", ""),
                "undo": (
                    "Undo",
                    "Without snapshots it stays installed, and all trials without it run first.",
                ),
            },
        )
        parts = _FileNote(self.study, patch), self.study.bind(use, patch), self.study.bind(params, patch)
        about = Label(
            spec.description + (" All trials without it run first." if is_for_host else ""), "muted"
        )
        remove = partial(self._remove, "patches", patch)
        if not isinstance(checksums := patch.get("checksums"), dict) or not checksums:
            return item_card(spec.title, "", remove, about, *parts)
        note = Label(
            f"The study has the checksum of {listed(checksums)}, and refuses another file under the same name.",
            "muted",
        )
        forget = button("Forget the checksums", partial(self._forget_checksums, patch))
        return item_card(spec.title, "", remove, about, *parts, note, beside=forget)

    def _forget_checksums(self, patch: Values) -> None:
        """Saving takes those of the files that are there now."""
        del patch["checksums"]
        self.rebuild()

    def _action_card(self, action: Values) -> QWidget:
        by_hand = action["kind"] == "operator"
        texts = {
            "role": ("On the role", ""),
            "do": ("Instructions" if by_hand else "Command", ""),
            "undo": (
                "How to undo it" if by_hand else "Command to undo it",
                "Without this, the step cannot be undone.",
            ),
        }
        custom: dict[str, Editor] = {
            "role": self._role_pick(),
            "do": Text(""),
            "undo": Text(""),
            "check": Text(""),
            "takes_effect": Pick("", TAKES_EFFECT),
        }
        fields = [name for name in Action.model_fields if name != "kind"]
        form = ModelForm(
            Action, action, only=fields, advanced=set(fields) - set(texts), custom=custom, texts=texts
        )
        return item_card(
            change_title(action), "", partial(self._remove, "actions", action), self.study.bind(form, action)
        )

    def _choose_change(self) -> None:
        fitting = self.study.offers(always=ACTION_TITLES)
        Chooser(self, "Add a patch or step", [*patch_entries(), *ACTIONS], self._add, fitting)

    def _add(self, role: str, kind: str) -> None:
        change = {"kind": kind, "role": role}
        self.scenario.setdefault("actions" if kind in ACTION_TITLES else "patches", []).append(change)
        self.rebuild(change_title(change))

    def _remove(self, field: str, change: Values) -> None:
        editing.put(
            self.scenario, (field,), [other for other in self.scenario[field] if other is not change] or None
        )
        self.rebuild()
