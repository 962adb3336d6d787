"""Step 2: the study's roles, and the machines that fill them this time."""

from collections.abc import Iterator

from PySide6.QtWidgets import QLayout, QRadioButton, QStackedWidget, QWidget

from patchcost.drivers import registry
from patchcost.drivers.brokers.stored import VmIndex, named_pools
from patchcost.drivers.registry import platform_title
from patchcost.errors import BadInput
from patchcost.study import editing
from patchcost.study.launchers import may_stay_empty
from patchcost.study.plan import Binding
from patchcost.study.schema import Role
from patchcost.wording import counted, listed
from patchcost_ui.desktop.dialogs import ask_text, confirm
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.fields import Fields, Fold
from patchcost_ui.desktop.forms import ModelForm
from patchcost_ui.desktop.inventory.adding import AddDialog
from patchcost_ui.desktop.lists import Entry, EntryList, natural
from patchcost_ui.desktop.studies.machine_picker import MachinePicker
from patchcost_ui.desktop.studies.open_study import OpenStudy
from patchcost_ui.desktop.studies.step import MAX_NAME, Part, Step, name_line
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Banner,
    EmptyState,
    Label,
    button,
    card,
    column,
    heading,
    holder,
    named,
    row,
)

TEXTS = {
    "description": ("Description", ""),
    "type": ("Filled by", ""),
    "platform": ("Usually", "Machines of this kind are listed first."),
    "control": (
        "Control: never changed",
        "Measured before and after a patch that cannot be undone, to tell its cost from other changes over time.",
    ),
    "keep_off": ("Kept off during tests", "For VMs that would disturb the measurement."),
    "client": ("Client: sends the load", "Never patched, configured or rebooted."),
}
MARKS = {"control": " (control)", "keep_off": " (kept off)", "client": " (client)"}


def _is_lacking(study: OpenStudy, role: str) -> bool:
    return not study.members(role) and not may_stay_empty(study.values, role)


class MachinesStep(Step):
    title = "Machines"
    purpose = "Choose the machines for each role. The study file keeps only the roles, so that others can repeat it."

    @classmethod
    def check(cls, study: OpenStudy) -> None:
        for role in study.values["roles"]:
            if _is_lacking(study, role):
                raise BadInput(f"No machine fills the role '{role}' yet.")

    def point_at_problem(self) -> None:
        empty = [_is_lacking(self.study, role) for role in self.values["roles"]]
        self._roles.setCurrentRow(empty.index(True))

    def frame(self, area: QWidget) -> QLayout:
        roles = self.values["roles"]
        self._role: str = next((role for role in roles if _is_lacking(self.study, role)), next(iter(roles)))
        self._defining = False
        self._roles = EntryList("Roles")
        self._roles.setFixedWidth(220)
        self._roles.currentRowChanged.connect(self._choose)
        self._remove = button("Remove", self._ask_to_remove, name="Remove the role")
        self.study.edited.connect(self._list)
        self.study.machines_read.connect(self._list)
        self.study.machines_read.connect(self._fill)
        self._list()
        add = button("Add role…", lambda: ask_text(self, "Add a role", "Name", self._add), "plus")
        return row(column(self._roles, row(add, self._remove, grow=add)), area, spacing=14, grow=area)

    def parts(self) -> Iterator[Part]:
        spec = self.values["roles"][self._role]
        self._heading = heading(self._role, 2)
        about = Label(spec.get("description") or "Choose one machine or several.", "muted")
        title = column(self._heading, about, spacing=2)
        yield row(
            title,
            button("Add machine…", lambda: AddDialog(self.study.context, spec.get("platform", "")), "plus"),
            grow=title,
        )
        yield self._definition()
        types = ("host", "vm") if spec.get("type", "any") == "any" else (spec["type"],)
        reasons = self.study.candidates.reasons(self.values, self._role)
        machines = [self.study.machines[name] for name in reasons]
        if not machines:
            wanted = {"host": "hosts", "vm": "VMs"}.get(spec.get("type"), "machines")
            text = "Add a machine here. You can also go on, and choose machines later."
            empty = EmptyState("server-off", f"The inventory has no {wanted} yet", text)
            empty.setMinimumHeight(240)
            yield empty
            return
        kind = spec.get("platform", "")
        if kind and not any(machine.platform == kind for machine in machines):
            text = f"This role is meant for {platform_title(kind)}, and the inventory has no such machine."
            guests = ", or edit a guest there and give it that kind" if "vm" in types else ""
            yield named(Banner(f"{text} Add one{guests}."), "Advice")
        binding = self.study.draft.roles.get(self._role, Binding())
        picker = MachinePicker(machines, binding.machines, kind, reasons)
        picker.changed.connect(lambda: self.study.fill(self._role, Binding(machines=picker.names)))
        pool = Pick("Pool", self._pools(), str)
        pool.set_value(binding.pool)
        pool.changed.connect(lambda: self.study.fill(self._role, Binding(pool=pool.value() or "")))
        ways = QStackedWidget()
        ways.addWidget(picker)
        ways.addWidget(self._pool_panel(pool))
        by_name = named(QRadioButton("These machines"), "These machines")
        by_pool = named(QRadioButton("A pool of desktops"), "A pool")
        (by_pool if binding.pool else by_name).setChecked(True)
        ways.setCurrentIndex(bool(binding.pool))
        by_pool.toggled.connect(ways.setCurrentIndex)
        by_pool.toggled.connect(lambda pooled: (pool if pooled else picker).changed.emit())
        if "vm" in types:
            yield holder(row(by_name, by_pool, STRETCH, spacing=18))
        self.grown = ways
        yield ways

    def _definition(self) -> Fold:
        spec = self.values["roles"][self._role]
        name = name_line(
            "Role name", self._role, lambda: self.values["roles"].keys() - {self._role}, self._rename
        )
        top = Fields()
        top.add("Name", name)
        custom = {
            "type": Pick("", [("Hosts or VMs", "any"), ("Hosts", "host"), ("VMs", "vm")]),
            "platform": Pick(
                "", [("Any kind", ""), *((platform_title(kind), kind) for kind in registry.kinds())]
            ),
        }
        form = self.study.bind(ModelForm(Role, spec, texts=TEXTS, custom=custom), spec)
        form.editors["type"].changed.connect(self._fill)
        fold = Fold("What this role is", card(column(top, form)))
        fold.set_open(self._defining)
        fold.toggle.clicked.connect(lambda: setattr(self, "_defining", not self._defining))
        return fold

    def _pools(self) -> list[tuple[str, str]]:
        """Those of brokers, then the folders."""
        brokered = sorted(named_pools(self.study.machines.values()), key=natural)
        folders = {machine.folder for machine in self.study.machines.values() if machine.type == "vm"}
        return [(name, name) for name in (*brokered, *sorted(folders - {"", *brokered}, key=natural))]

    def _pool_panel(self, pool: Pick) -> QWidget:
        fields, found = Fields(), named(Label(), "In the pool")
        hint = "A broker's pool, a folder, or a pattern such as VDI-*. It is looked up again for each trial."
        fields.add("Pool", pool, hint)
        fields.add("In it now", found)
        held = named(Banner("", "muted"), "What the broker does")
        found.setContentsMargins(0, 5, 0, 0)

        def show() -> None:
            names = [machine.name for machine in self.study.members(self._role)] if pool.value() else []
            found.setText(f"{counted(len(names), 'VM')}: {listed(names)}" if names else "No VM")
            held.say(self._about_broker())

        pool.changed.connect(show)
        show()
        return card(column(fields, held, STRETCH))

    def _about_broker(self) -> str:
        if not (brokered := self.study.broker_pool(self._role)):
            return ""
        broker, pool = brokered
        return (
            f"{VmIndex(list(self.study.machines.values())).describe(pool)}. A run holds it at {broker.name}, and "
            "does not start while users are logged on, unless you edit that broker to allow it. "
            + (
                pool.why_no_image
                or "A patch on this role goes into the master image, which is then rolled out."
            )
        )

    def _list(self) -> None:
        entries = []
        for role, spec in self.values["roles"].items():
            names = [machine.name for machine in self.study.members(role)]
            title = role + next((mark for key, mark in MARKS.items() if spec.get(key)), "")
            filled = Entry(role, title, listed(names), "check-circle", "good")
            lack = "No machine yet" if _is_lacking(self.study, role) else "Optional: no machine"
            entries.append(filled if names else Entry(role, title, lack, "circle-outline", "muted"))
        self._roles.set_entries(entries, self._role)
        self._remove.setEnabled(len(entries) > 1)

    def _choose(self) -> None:
        self._role = self._roles.key
        self._fill()

    def _rename(self, name: str) -> None:
        self.study.rename_role(self._role, name)
        self._role = name
        self._heading.setText(name)
        self.study.touch()

    def _add(self, name: str) -> None:
        self._role = editing.unused(name[: MAX_NAME - 5], self.values["roles"])
        self.values["roles"][self._role] = {}
        self.rebuild()

    def _ask_to_remove(self) -> None:
        def remove() -> None:
            self.study.remove_role(self._role)
            self._role = next(iter(self.values["roles"]))
            self.rebuild()

        if editing.role_is_used(self.values, self._role):
            text = "Its patches and settings go with it, and so do the workloads that run nowhere else."
            confirm(self, f"Remove the role {self._role}?", text, "Remove", remove)
        else:
            remove()
