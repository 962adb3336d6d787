"""The study that the wizard's steps edit together. Every edit is kept as a draft within a moment."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from patchcost.drivers.brokers.broker import PoolListing
from patchcost.drivers.brokers.stored import VmIndex, named_pools
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput
from patchcost.inventory.store import in_pool
from patchcost.model.machine import Machine
from patchcost.operations.role_candidates import RoleCandidates
from patchcost.operations.role_proposals import Proposal, propose_roles
from patchcost.study import editing
from patchcost.study.drafts import Draft, keep_draft, save_study
from patchcost.study.editing import Values
from patchcost.study.file import files_of, parse_study, patch_params
from patchcost.study.file_names import file_name
from patchcost.study.offers import all_patches, likely_offers, offers
from patchcost.study.plan import Binding, Plan
from patchcost.study.planner import make_plan
from patchcost.study.schema import PatchUse
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.forms import ModelForm
from patchcost_ui.desktop.tasks import Task, run_task


def _machines_key(path: Path) -> str:
    return f"machines/{path.as_posix().replace('/', '|')}"


class OpenStudy(QObject):
    edited = Signal()
    machines_read = Signal()
    files_looked_for = Signal()

    def __init__(self, context: Context, draft: Draft, candidates: RoleCandidates, parent: QObject) -> None:
        super().__init__(parent)
        self.context, self.draft, self.values = context, draft, draft.values
        self.folder = draft.folder(context.home)
        self.candidates, self.machines = candidates, candidates.machines
        self.proposed: dict[str, Proposal] = {}
        """The roles that were filled for the admin, who has not changed them since."""
        self.hold: str | None = None
        """What becomes of the hosts' other VMs. It is asked for each run, and is not kept in the draft."""
        self.hold_was_shown = False
        self.scenario = ""
        """The one last chosen on the Patch or Configure step."""
        self.missing: set[Path] = set()
        """The patch files that were not there at the last look."""
        self._looking: Task | None = None
        self.unsaved = bool(draft.edited_at)
        self._offers: dict[str, set[str]] = {}
        self._asking: Task | None = None
        self._writer = ThreadPoolExecutor(1, "drafts")  # one thread, so that writes keep their order
        self._soon = QTimer(self, singleShot=True, interval=400)
        self._soon.timeout.connect(self._keep)
        self._soon.timeout.connect(self.look_for_files)
        self.look_for_files()
        context.inventory_changed.connect(self._read_machines)
        if draft.path and not draft.roles:
            last = json.loads(str(context.settings.value(_machines_key(draft.path), "{}")))
            draft.roles = {role: Binding(**last[role]) for role in self.values["roles"] if role in last}
        self._fill_practice_roles()
        self._selected = context.selected
        self._propose(draft.roles)
        for role, why in draft.proposed.items():
            if role in draft.roles:
                self.proposed[role] = Proposal(draft.roles[role].machines, why)
        self._ask_offers()

    def touch(self) -> None:
        """Call after changing `values` or the draft's roles."""
        self.unsaved = True
        self._soon.start()
        self.edited.emit()

    def set_step(self, step: int) -> None:
        self.draft.step = step
        if self.unsaved:
            self._soon.start()

    def bind(self, form: ModelForm, table: Values) -> ModelForm:
        """Let a form edit its fields of `table`."""

        def store() -> None:
            values = form.value()
            for name in form.editors:
                editing.put(table, (name,), values.get(name))
            self.touch()

        form.changed.connect(store)
        return form

    def files_of(self, patch: Values) -> list[Path]:
        """None while its parameters are unfinished."""
        try:
            return files_of(patch_params(PatchUse.model_validate(patch), self.folder))
        except (BadInput, ValueError):
            return []

    def look_for_files(self) -> None:
        """In a task: they may be on a network share that takes seconds to answer."""
        patches = (patch for scenario in self.values["scenarios"] for patch in scenario.get("patches", []))
        places = {
            file: [file, *self._by_name(file, patch)] for patch in patches for file in self.files_of(patch)
        }

        def look(*_: object) -> set[Path]:
            return {file for file, own in places.items() if not any(map(os.path.isfile, own))}

        def take(missing: set[Path]) -> None:
            self.missing = missing
            self.files_looked_for.emit()

        if self._looking:
            self._looking.abandon()
        self._looking = run_task(self, look, take)

    def _by_name(self, file: Path, patch: Values) -> list[Path]:
        """The planner also looks beside the study, for a file whose checksum it has."""
        name = file_name(str(file))
        return [self.folder / name] if name in patch.get("checksums", {}) else []

    def broker_pool(self, role: str) -> tuple[Machine, PoolListing] | None:
        """The broker and its pool, if that is what fills the role."""
        name = self.draft.roles.get(role, Binding()).pool
        return named_pools(self.machines.values()).get(name) if name else None

    def members(self, role: str) -> list[Machine]:
        binding = self.draft.roles.get(role, Binding())
        if brokered := self.broker_pool(role):
            return VmIndex(list(self.machines.values())).members(brokered[1])
        if binding.pool:
            return [machine for machine in self.machines.values() if in_pool(machine, binding.pool)]
        return [self.machines[name] for name in binding.machines if name in self.machines]

    def fill(self, role: str, binding: Binding) -> None:
        """The admin's own choice. A host brings its VMs into a role that is empty, or was only proposed."""
        self.draft.roles[role] = binding
        self.proposed.pop(role, None)
        self.hold, self.hold_was_shown = None, False  # the consent was for the machines of before
        if self.values["roles"][role].get("type") == "host":
            self._drop_proposals()
            filled = {name: own for name, own in self.draft.roles.items() if own.machines or own.pool}
            self._propose({**filled, role: binding})
        self._ask_offers()
        self.touch()

    def choose_hold(self, hold: str | None) -> None:
        self.hold, self.hold_was_shown = hold, True

    def guessed(self) -> dict[str, list[Machine]]:
        """By role, the real machines that the admin has neither named nor accepted."""
        found = {
            role: [machine for machine in self.members(role) if not machine.simulated]
            for role, proposal in self.proposed.items()
            if proposal.is_guess
        }
        return {role: machines for role, machines in found.items() if machines}

    def accept_proposals(self) -> None:
        self.proposed = {}

    def clear_proposals(self) -> None:
        self._selected = ()
        self.hold, self.hold_was_shown = None, False
        self._drop_proposals()
        self._ask_offers()
        self.touch()

    def _drop_proposals(self) -> None:
        """They stay in the draft as empty roles, so that reopening it does not fill them again."""
        self.draft.roles |= dict.fromkeys(self.proposed, Binding())
        self.proposed = {}

    def _propose(self, filled: Mapping[str, Binding]) -> None:
        self.proposed = propose_roles(self.values, filled, self.candidates, self._selected)
        for role, proposal in self.proposed.items():
            self.draft.roles[role] = Binding(machines=proposal.machines)

    @property
    def simulated(self) -> bool:
        return any(machine.simulated for role in self.values["roles"] for machine in self.members(role))

    def planner(
        self, *, seed: int, quick_look: bool = False, keep: str | None = None, hold: str | None = None
    ) -> Callable[[Lab], Plan]:
        """A function that plans the study as it is now, and that is safe on another thread."""
        draft, folder = self.draft.model_copy(deep=True), self.folder
        roles = {role: binding for role, binding in draft.roles.items() if role in self.values["roles"]}

        def make(lab: Lab) -> Plan:
            study = parse_study(draft.text())
            return make_plan(
                study, roles, lab, folder=folder, seed=seed, quick_look=quick_look, keep=keep, hold=hold
            )

        return make

    def changeable_roles(self) -> list[str]:
        return [role for role, spec in self.values["roles"].items() if not spec.get("control")]

    def offers(self, always: Collection[str] = ()) -> dict[str, set[str]]:
        """For each role that may be changed, the settings and patches that suit it."""
        found = {}
        for role in self.changeable_roles():
            spec = self.values["roles"][role]
            likely = partial(likely_offers, spec.get("platform", ""), spec.get("type", "any"))
            found[role] = (self._offers[role] if role in self._offers else likely()) | set(always)
            brokered, patches = self.broker_pool(role), {patch.kind for patch in all_patches()}
            if self.draft.roles.get(
                role, Binding()
            ).pool:  # its desktops are reset, so only their image can change
                found[role] &= {"operator", *(patches if brokered and brokered[1].master else ())}
            if brokered and brokered[1].master:
                found[role].add(f"{brokered[0].platform}.image")
        return found

    def rename_role(self, old: str, new: str) -> None:
        editing.rename_role(self.values, old, new)
        if old in self.draft.roles:
            self.draft.roles[new] = self.draft.roles.pop(old)
        if old in self.proposed:
            self.proposed[new] = self.proposed.pop(old)
        self._ask_offers()

    def remove_role(self, role: str) -> None:
        editing.remove_role(self.values, role)
        self.draft.roles.pop(role, None)
        self.hold, self.hold_was_shown = None, False
        self.proposed.pop(role, None)

    def save(
        self, then: Callable[[], object] | None = None, failed: Callable[[Exception], object] | None = None
    ) -> None:
        """Write the study file. Guessed machines are not remembered, or they would pass for the admin's choice."""
        self._soon.stop()
        copy, guessed = self.draft.model_copy(deep=True), self.guessed()
        saving = self._writer.submit(save_study, self.context.home, copy)

        def saved(written: tuple[Path, str]) -> None:
            path, self.draft.origin = written
            moved = self.draft.path and path != self.draft.path
            self.draft.path, self.unsaved = path, self._soon.isActive()
            roles = {
                role: binding.model_dump() for role, binding in copy.roles.items() if role not in guessed
            }
            self.context.settings.setValue(_machines_key(path), json.dumps(roles))
            self.context.say(
                f"{'The file was changed meanwhile, so this is saved' if moved else 'Saved'} as {path}"
            )
            self.edited.emit()
            if then:
                then()

        def refused(error: Exception) -> None:
            self._keep()
            if failed:
                failed(error)

        run_task(self, lambda *_: saving.result(), saved, refused)

    def close(self) -> None:
        """Wait until the draft is on disk."""
        if self._soon.isActive():
            self._keep()
        self._writer.submit(int).result()

    def _keep(self) -> None:
        self.draft.proposed = {role: proposal.why for role, proposal in self.proposed.items()}
        self._soon.stop()
        self._writer.submit(
            keep_draft, self.context.home, self.draft.model_copy(deep=True)
        ).add_done_callback(self._kept)

    def _kept(self, writing: "Future[None]") -> None:
        if error := writing.exception():
            self.context.say(f"The draft could not be kept. {explain(error)}")

    def _fill_practice_roles(self) -> None:
        for role, spec in self.values["roles"].items():
            fitting = [
                name
                for name, machine in self.machines.items()
                if machine.platform == "practice"  # the VDI practice lab's hosts can run nothing
                and (machine.platform, machine.type) == (spec.get("platform"), spec.get("type"))
            ]
            if fitting and role not in self.draft.roles:
                self.draft.roles[role] = Binding(machines=tuple(fitting))

    def _read_machines(self) -> None:
        run_task(self, lambda *_: RoleCandidates(self.context.inventory.machines()), self._take_machines)

    def _take_machines(self, candidates: RoleCandidates) -> None:
        if candidates.machines != self.machines:
            self.candidates, self.machines = candidates, candidates.machines
            self._fill_practice_roles()
            self.machines_read.emit()
        self._ask_offers()

    def _ask_offers(self) -> None:
        members = {role: self.members(role) for role in self.values["roles"]}

        def ask(progress: Progress, cancel: Cancel) -> dict[str, set[str]]:
            with self.context.lab(progress, cancel) as lab:
                return {role: offers(lab, machines) for role, machines in members.items() if machines}

        if self._asking:
            self._asking.abandon()
        self._asking = run_task(self, ask, self._take_offers)

    def _take_offers(self, found: Mapping[str, Any]) -> None:
        self._offers = dict(found)
