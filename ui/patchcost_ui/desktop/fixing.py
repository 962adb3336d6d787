"""Carrying out the remedies of a preflight. They edit the inventory, the study or the run's options, and no machine."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import get_args

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDialog, QWidget

from patchcost.drivers import registry
from patchcost.drivers.discovery import refresh
from patchcost.fleet.loads import refresh_fleet
from patchcost.model.evidence import Check
from patchcost.model.machine import Credential, Machine, attachment_scope
from patchcost.model.remedies import (
    AddMachine,
    Attach,
    ChooseHold,
    ColdBootFirst,
    Detach,
    EditLogin,
    EditMachine,
    EditStudy,
    OpenRun,
    RefreshMachine,
    Remedy,
    ReplaceSecret,
    SetOption,
    StudyPart,
)
from patchcost.operations.attaching import detach
from patchcost.operations.editing import set_option
from patchcost.waiting import Cancel, Progress
from patchcost.wording import listed
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import confirm, show_error
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.inventory.adding import AddDialog, EditDialog
from patchcost_ui.desktop.inventory.attaching import AttachDialog
from patchcost_ui.desktop.inventory.logins import SharedLoginDialog
from patchcost_ui.desktop.tasks import TaskBar, Work, run_task
from patchcost_ui.desktop.widgets import Act

_HOLD_NOTE = (
    "'Every command' then lists the VMs that are affected. Nothing is moved or shut down before you start."
)
_DETACH_NOTE = (
    "PatchCost forgets its address and password, and no longer reads it. Without a BMC, a host's cold boot is only "
    "a restart, and BIOS settings can be neither changed nor restored. This holds for later runs too."
)
_Asking = EditLogin | EditMachine | Attach | AddMachine


class Fixes:
    """`outdate` is called before the first edit, and `again` once after the last, to plan and check again."""

    def __init__(self, context: Context, parent: QWidget, bar: TaskBar, outdate: Act, again: Act) -> None:
        self._context, self._parent, self._outdate, self.again = context, parent, outdate, again
        self._bar = bar
        self._hold: Pick | None = None
        self._parts: Collection[StudyPart] = ()
        self._edit_study: Callable[[StudyPart, str], object] = lambda *_: None
        self.has_fields = True
        """False where only machines and files can be chosen, as in a rerun."""
        self.may_detach = True
        """False for a run that has begun, which may need the attachment to take its changes back."""

    def offer_hold(self, pick: Pick | None, again: Act) -> None:
        """`again` reviews with the value that `pick` has by then."""
        self._hold, self.again = pick, again

    def offer_editing(
        self, edit: Callable[[StudyPart, str], object], parts: Collection[StudyPart] = get_args(StudyPart)
    ) -> None:
        """`edit` is given the part, and the key of the field to show, if there is one."""
        self._edit_study, self._parts = edit, parts

    def is_offered(self, remedy: Remedy) -> bool:
        if isinstance(remedy, ChooseHold):
            return self._hold is not None and self._hold.value() != remedy.others
        if isinstance(remedy, Attach):
            return remedy.kind in registry.kinds()
        if isinstance(remedy, Detach):
            return self.may_detach
        if isinstance(remedy, EditStudy):
            return remedy.part in self._parts and (self.has_fields or not remedy.key)
        return True

    def for_all_failures(self, checks: Sequence[Check]) -> list[Remedy]:
        """What can be done without leaving the review. Of the holds, only the first that is suggested."""
        failures = [check for check in checks if check.outcome == "fail"]
        offered = dict.fromkeys(
            remedy for check in failures for remedy in check.remedies if self.is_offered(remedy)
        )
        holds = [remedy for remedy in offered if isinstance(remedy, ChooseHold) and remedy.others]
        edits = [
            remedy
            for remedy in offered
            if isinstance(remedy, SetOption | EditLogin | ReplaceSecret | RefreshMachine)
        ]
        return [*edits, *holds[:1]]

    def apply(self, remedies: Sequence[Remedy]) -> None:
        """What outlasts this review, shutting VMs down, and several fixes are spelled out first."""
        match remedies:
            case [EditStudy(part, key)]:
                self._edit_study(part, key)
            case [OpenRun(run_id), *_]:
                self._leave()
                self._context.show_run(run_id)
            case [ColdBootFirst(), *_]:
                self._leave()
                _cold_boot(
                    self._context, [boot.machine for boot in remedies if isinstance(boot, ColdBootFirst)]
                )
            case [only] if not isinstance(only, SetOption | Detach | ReplaceSecret) and only != ChooseHold(
                "shut-down"
            ):
                self._carry_out(remedies)
            case _:
                text = "\n\n".join(_spelled_out(remedies))
                confirm(self._parent, "Make these changes?", text, "Apply", lambda: self._carry_out(remedies))

    def _leave(self) -> None:
        if isinstance(dialog := self._parent.window(), QDialog):
            dialog.reject()

    def _carry_out(self, remedies: Sequence[Remedy], has_edited: bool = False) -> None:
        """One after the other. If one is declined or fails, the rest are left."""
        context = self._context
        if not remedies:
            if has_edited:
                self.again()
            return

        def go_on(_: object = None) -> None:
            self._outdate()
            self._carry_out(remedies[1:], has_edited=True)

        def give_up() -> None:
            self._carry_out((), has_edited)

        def store(title: str, work: Work[object]) -> None:
            def stored(_: object) -> None:
                context.inventory_changed.emit()
                go_on()

            def failed(error: Exception) -> None:
                show_error(self._parent, f"{title} did not work", error).finished.connect(
                    lambda: self.again()
                )

            self._outdate()
            self._bar.watch(run_task(self._parent, work, stored, failed, title))

        def ask(stored: tuple[list[Machine], list[Credential]]) -> None:
            assert isinstance(remedy, _Asking)
            dialog = self._editor(remedy, *stored)
            dialog.accepted.connect(go_on)
            dialog.rejected.connect(give_up)

        match remedy := remedies[0]:
            case ChooseHold(others) if self._hold:
                with QSignalBlocker(self._hold):
                    self._hold.set_value(others)
                go_on()
            case SetOption() as option:
                store("Saving the option", lambda *_: set_option(context.inventory, option))
            case RefreshMachine(name):
                store(f"Refreshing {name}", partial(_refresh, context, name))
            case Detach(name, kind):
                store("Detaching", lambda *_: detach(context.inventory, context.secrets, name, kind))
            case ReplaceSecret(credential):
                store("Forgetting the password", lambda *_: context.secrets.forget(credential))
            case EditLogin() | EditMachine() | Attach() | AddMachine():
                run_task(
                    self._parent,
                    lambda *_: (context.inventory.machines(), context.inventory.credentials()),
                    ask,
                )

    def _editor(
        self, remedy: _Asking, machines: Sequence[Machine], credentials: Sequence[Credential]
    ) -> QDialog:
        context, parent = self._context, self._parent
        by_name = {machine.name: machine for machine in machines}
        logins = {(login.scope, login.purpose): login for login in credentials}
        match remedy:
            case AddMachine():
                return AddDialog(context, parent=parent)
            case Attach(name, kind):
                login = logins.get((attachment_scope(name, kind), "attachment"))
                return AttachDialog(context, by_name[name], kind, parent, login.user if login else "")
            case EditLogin(scope, purpose) if purpose != "login":
                return SharedLoginDialog(
                    context, parent, machines, logins.get((scope, purpose)), scope, purpose
                )
        name, key = (
            (remedy.scope, "password") if isinstance(remedy, EditLogin) else (remedy.machine, remedy.key)
        )
        dialog = EditDialog(context, by_name[name], logins.get((name, "login")), parent)
        dialog.point_at(key)
        return dialog


def _cold_boot(context: Context, names: Sequence[str]) -> None:
    from patchcost_ui.desktop.inventory.alone import cold_boot  # its dialog has a preflight too

    context.read(
        "Reading the inventory",
        lambda *_: [context.inventory.machine(name) for name in names],
        lambda machines: cold_boot(context, context.window, machines),
    )


def _refresh(context: Context, name: str, progress: Progress, cancel: Cancel) -> None:
    with context.lab(progress, cancel) as lab:
        refresh(lab, name)
    refresh_fleet(context.home)


def _spelled_out(remedies: Sequence[Remedy]) -> list[str]:
    paragraphs = []
    for remedy in remedies:
        text = remedy.title.rstrip("…")
        if isinstance(remedy, SetOption):
            alike = (other for other in remedies if isinstance(other, SetOption) and other.key == remedy.key)
            text += f", on {listed((other.machine for other in alike), 10)}. {remedy.consequence}"
            text += " The inventory keeps this for later runs too."
        elif isinstance(remedy, ReplaceSecret):
            text += ". PatchCost forgets the one that was refused, in the keyring too, and then asks for it."
        elif isinstance(remedy, Detach):
            text += f". {_DETACH_NOTE}"
        else:
            text += f". {_HOLD_NOTE}" if isinstance(remedy, ChooseHold) else "."
        paragraphs.append(text)
    return list(dict.fromkeys(paragraphs))
