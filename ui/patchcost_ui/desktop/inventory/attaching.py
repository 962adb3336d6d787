"""Attaching a BMC or a metrics server to a machine, and detaching it."""

from PySide6.QtWidgets import QWidget

from patchcost.drivers import registry
from patchcost.drivers.attachments import NOT_MATCHED
from patchcost.drivers.registry import platform_title
from patchcost.errors import ChangedIdentity, UnknownIdentity
from patchcost.model.machine import Machine
from patchcost.operations.attaching import attach, detach
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import confirm, tell
from patchcost_ui.desktop.fields import bring_into_view
from patchcost_ui.desktop.inventory.adding import ConnectDialog, address_of
from patchcost_ui.desktop.inventory.logins import check_key_file
from patchcost_ui.desktop.tasks import Work


class AttachDialog(ConnectDialog):
    def __init__(
        self,
        context: Context,
        machine: Machine,
        kind: str = "",
        parent: QWidget | None = None,
        user: str = "",
    ) -> None:
        """Where `kind` is attached already, the form begins with its address and options."""
        offered = [platform for platform in registry.all_platforms() if platform.attachable]
        super().__init__(context, f"Attach to {machine.name}", offered, kind or offered[0].kind, parent)
        self._attached_to = machine.name
        if earlier := machine.attachment(kind):
            self._address.set_value(address_of(machine.through(earlier)))
            self._login.user.set_value(user)
            if self._form:
                self._form.set_value(earlier.options)
        self.open()
        self._address.setFocus()

    def _show_failure(self, error: Exception) -> None:
        if isinstance(error, ChangedIdentity):  # editing the machine would not forget an attachment's
            self.problem.say(f"{error} To do so, enter it under Fingerprint.")
            bring_into_view(self._fingerprint)
        else:
            super()._show_failure(error)

    def _connection(self, pins: dict[str, str]) -> Work[list[Machine]]:
        kind, address = self._kind.value(), self._address.value()
        login, options = self._login.login(), self._typed_options()

        def work(progress: Progress, cancel: Cancel) -> list[Machine]:
            check_key_file(login)
            with self._context.lab(progress, cancel) as lab:
                return [attach(lab, self._attached_to, kind, address, login, pins=pins, options=options)]

        return work

    def _is_another_machine(self, identity: UnknownIdentity) -> bool:
        return identity.machine != self._attached_to and super()._is_another_machine(identity)

    def _connected(self, machines: list[Machine]) -> None:
        kind = self._kind.value()
        attached = machines[0].attachment(kind)
        doubt = f". {attached.facts[NOT_MATCHED]}" if attached and NOT_MATCHED in attached.facts else ""
        self._context.say(f"Attached {platform_title(kind)} to {self._attached_to}{doubt}")
        self._context.inventory_changed.emit()
        self.accept()


def ask_to_attach(context: Context, parent: QWidget, machine: Machine) -> None:
    if any(platform.attachable for platform in registry.all_platforms()):
        AttachDialog(context, machine)
        return
    explanation = "No installed package adds a kind of attachment, such as a BMC or a metrics server."
    tell(parent, "Nothing can be attached", "\n\n".join([explanation, *registry.plugin_problems().values()]))


def ask_to_detach(context: Context, parent: QWidget, machine: Machine, kind: str) -> None:
    def work(*_: object) -> None:
        detach(context.inventory, context.secrets, machine.name, kind)

    confirm(
        parent,
        f"Detach {platform_title(kind)} from {machine.name}?",
        "Its password is removed from the keyring too. The machine is not touched.",
        "Detach",
        lambda: context.run("Detaching", work, lambda _: context.inventory_changed.emit()),
    )
