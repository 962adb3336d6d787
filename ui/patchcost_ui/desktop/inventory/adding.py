"""Adding a machine by its address, and editing one."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QWidget

from patchcost.drivers import registry
from patchcost.drivers.discovery import add_machine, parse_address
from patchcost.drivers.registry import platform_title
from patchcost.drivers.specs import Platform
from patchcost.errors import BadInput, UnknownIdentity
from patchcost.fleet.loads import refresh_fleet
from patchcost.model.machine import Credential, Machine
from patchcost.operations.editing import edit_machine
from patchcost.waiting import Cancel, Progress
from patchcost.wording import counted
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, explain
from patchcost_ui.desktop.editors import Line, Pick, Text
from patchcost_ui.desktop.fields import Fields, Fold, bring_into_view
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.forms import ModelForm
from patchcost_ui.desktop.identity import ask_to_approve
from patchcost_ui.desktop.inventory.logins import LoginFields, check_key_file
from patchcost_ui.desktop.tasks import TaskBar, Work, run_task
from patchcost_ui.desktop.widgets import STRETCH, Label, clear, column, holder, named, scrolling

_PIN_TITLES = {"main": "Its own", "ssh": "SSH"}


def address_of(machine: Machine) -> str:
    host = f"[{machine.address}]" if ":" in machine.address and machine.port else machine.address
    return f"{host}:{machine.port}" if machine.port else host


def _addable() -> list[Platform]:
    return [platform for platform in registry.all_platforms() if platform.addable]


class _MachineDialog(Dialog):
    """A kind, an address, a login, and the connection options of that kind."""

    def __init__(
        self,
        context: Context,
        title: str,
        action: str,
        offered: Sequence[Platform],
        machine: Machine,
        login: Credential | None,
        parent: QWidget | None = None,
    ) -> None:
        super().__init__(parent or context.window, title, action, width=660)
        self._context, self._machine = context, machine
        kinds = [(platform.title, platform.kind) for platform in offered]
        if machine.name and machine.platform not in (kind for _, kind in kinds):
            kinds.insert(0, (platform_title(machine.platform) or "Not known", machine.platform))
        self._kind, self._address = Pick("Kind", kinds), Line("Address")
        if self._kind.has(machine.platform):
            self._kind.set_value(machine.platform)
        self._fields, self._more, self._options = Fields(), Fields(), column()
        self._fields.add("Kind", self._kind)
        hint = "Leave it empty to use the one that its hypervisor sees." if machine.source else ""
        self._fields.add("Address", self._address, hint)
        self._address.line.setPlaceholderText("" if machine.source else "host.example or host.example:port")
        self._login = LoginFields(self._fields, login)
        self._bar = TaskBar()
        self._content = holder(
            column(self._fields, Fold("More options", holder(column(self._more, self._options))), STRETCH)
        )
        area = scrolling(self._content)
        self.add(Flexible(area, 380 if machine.name else 330))
        self.buttons.insertWidget(0, self._bar, 10)
        self._kind.changed.connect(self._show_options)
        self._address.changed.connect(lambda: self._fields.complain(self._address, ""))
        pause = QTimer(self, singleShot=True, interval=700)  # half of an address is no mistake yet
        pause.timeout.connect(lambda: self._address.value() and self._check_address(required=False))
        self._address.changed.connect(pause.start)
        self._show_options()

    def _show_options(self) -> None:
        clear(self._options)
        self._form = None
        kind = self._kind.value()
        self._login.offer_key_file(kind not in registry.kinds() or registry.platform(kind).takes_key_file)
        if kind in registry.kinds():
            given = self._machine.options if kind == self._machine.platform else {}
            self._form = ModelForm(registry.platform(kind).options, given, flat=True)
            self._options.addWidget(self._form)

    def _check_address(self, *, required: bool) -> bool:
        typed, problem = (self._address.value() or "").strip(), ""
        try:
            if typed:
                parse_address(typed)
            elif required:
                problem = "Enter its name or IP address."
        except BadInput as error:
            problem = str(error)
        self._fields.complain(self._address, problem)
        return not problem

    def _valid(self, *, address_required: bool) -> bool:
        self.problem.say("")
        options = self._form is None or self._form.check()
        if not options:
            self.problem.say("Correct what is marked under More options.")
        return self._check_address(required=address_required) and options

    def _typed_options(self) -> Mapping[str, Any]:
        return self._form.value() if self._form else self._machine.options if self._kind.value() else {}

    def _show_failure(self, error: Exception) -> None:
        self.problem.say(explain(error))


class ConnectDialog(_MachineDialog):
    """Connects to something new, and offers its fingerprint for approval."""

    def __init__(
        self,
        context: Context,
        title: str,
        offered: Sequence[Platform],
        kind: str,
        parent: QWidget | None = None,
    ) -> None:
        super().__init__(context, title, "Connect", offered, Machine("", "host", kind), None, parent)
        self._fingerprint = Line("Fingerprint")
        self._more.add(
            "Fingerprint",
            self._fingerprint,
            "If you know it already. Otherwise it is shown for you to approve.",
        )
        self._pins: dict[str, str] = {}
        self._kind.changed.connect(self._pins.clear)
        self._address.changed.connect(self._pins.clear)

    def _connection(self, pins: dict[str, str]) -> Work[list[Machine]]:
        """The task that connects with what is typed now."""
        raise NotImplementedError

    def _connected(self, machines: list[Machine]) -> None:
        raise NotImplementedError

    def _is_another_machine(self, identity: UnknownIdentity) -> bool:
        """Such as a jump host, whose pin is stored at once."""
        return self._context.inventory.find(identity.machine) is not None

    def submit(self) -> None:
        if not self._valid(address_required=True):
            return
        typed = (self._fingerprint.value() or "").strip()
        work = self._connection(self._pins | ({"main": typed} if typed else {}))
        self._set_busy(True)
        task = self._bar.watch(run_task(self, work, self._connected, self._refused, "Connecting"))
        task.ended.connect(self._set_busy)

    def _set_busy(self, busy: bool = False) -> None:
        self._content.setEnabled(not busy)
        self.action.setEnabled(not busy)

    def _refused(self, error: Exception) -> None:
        if not isinstance(identity := error, UnknownIdentity):
            self._show_failure(error)
            return

        def store(*_: object) -> dict[str, str]:
            pin = {identity.slot: identity.fingerprint}
            if not self._is_another_machine(identity):
                return pin
            edit_machine(self._context.inventory, identity.machine, pins=pin)
            return {}

        def retry(pin: dict[str, str]) -> None:
            self._pins.update(pin)
            self.submit()

        ask_to_approve(
            self,
            identity,
            lambda: run_task(self, store, retry, self._show_failure),
            lambda: self.problem.say("The fingerprint was not approved, so PatchCost did not log in."),
        )


class AddDialog(ConnectDialog):
    def __init__(self, context: Context, kind: str = "", parent: QWidget | None = None) -> None:
        kind = kind or str(context.settings.value("inventory/kind", "linux"))
        super().__init__(context, "Add a machine", _addable(), kind, parent)
        self._name = Line("Name")
        self._name.line.setPlaceholderText("The same as the address")
        self._fields.add("Name", self._name)
        self.open()
        self._address.setFocus()

    def _connection(self, pins: dict[str, str]) -> Work[list[Machine]]:
        kind, address, name = self._kind.value(), self._address.value(), (self._name.value() or "").strip()
        login, options = self._login.login(), self._typed_options()

        def add(progress: Progress, cancel: Cancel) -> list[Machine]:
            check_key_file(login)
            with self._context.lab(progress, cancel) as lab:
                added = add_machine(lab, kind, address, login, name=name, pins=pins, options=options)
            refresh_fleet(lab.home)
            return added

        return add

    def _connected(self, machines: list[Machine]) -> None:
        counts = [sum(machine.type == kind for machine in machines[1:]) for kind in ("host", "vm")]
        found = " and ".join(
            counted(count, noun) for count, noun in zip(counts, ("host", "VM"), strict=True) if count
        )
        self._context.settings.setValue("inventory/kind", self._kind.value())
        self._context.say(f"Added {machines[0].name}{', with ' + found if found else ''}")
        self._context.inventory_changed.emit()
        self.accept()


class EditDialog(_MachineDialog):
    def __init__(
        self, context: Context, machine: Machine, login: Credential | None, parent: QWidget | None = None
    ) -> None:
        super().__init__(context, f"Edit {machine.name}", "Save", _addable(), machine, login, parent)
        self._name = Line("Name")
        self._fields.add("Name", self._name)
        self._name.set_value(machine.name)
        self._address.set_value(address_of(machine))
        self._notes = Text("Notes")
        self._notes.set_value(machine.notes)
        self._fields.add("Notes", self._notes)
        self._forget = named(
            QCheckBox("Forget them, and ask again at the next connection"), "Forget the fingerprints"
        )
        if pins := "\n".join(
            f"{_PIN_TITLES.get(slot, slot)}: {pin}" for slot, pin in machine.pins.items() if pin
        ):
            self._more.add("Approved fingerprints", holder(column(Label(pins, "muted"), self._forget)))
        for editor in self._kind, self._address, self._login.user, self._login.password, self._login.key_file:
            editor.setEnabled(not machine.simulated and machine.type in ("manager", "host", "vm"))
        self.open()

    def point_at(self, key: str) -> None:
        """See `EditMachine.key`."""
        fields: dict[str, QWidget] = {
            **(self._form.editors if self._form else {}),
            "kind": self._kind,
            "address": self._address,
            "user": self._login.user,
            "password": self._login.password,
            "fingerprints": self._forget,
        }
        if key in fields and self.isAncestorOf(fields[key]):
            bring_into_view(fields[key])

    def submit(self) -> None:
        if not self._valid(address_required=False):
            return
        context, old = self._context, self._machine
        name = (self._name.value() or "").strip() or old.name
        changes: dict[str, Any] = {
            "new_name": name,
            "platform": self._kind.value(),
            "address": (self._address.value() or "").strip(),
            "options": self._typed_options(),
            "notes": self._notes.value() or "",
            "pins": dict.fromkeys(old.pins, "") if self._forget.isChecked() else None,
        }
        store_login = self._login.store(context, name, "login") if self._login.edited else None

        login = self._login.login()

        def save(*_: object) -> None:
            if store_login:
                check_key_file(login)
            edit_machine(context.inventory, old.name, secrets=context.secrets, **changes)
            if store_login:
                store_login()

        self._bar.watch(run_task(self, save, self._saved, self._show_failure, "Saving"))

    def _saved(self, _: None) -> None:
        self._context.inventory_changed.emit()
        self.accept()
