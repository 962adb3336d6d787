"""All that is known about the selected machine."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QLayout, QWidget

from patchcost.drivers.brokers.stored import POOLS, stored_pools
from patchcost.drivers.machine_types import type_title
from patchcost.drivers.registry import platform_title
from patchcost.fleet.protection import Protection
from patchcost.mitigations.catalogue import vulnerability
from patchcost.model.fact_titles import MAIN_FACTS, fact_text, fact_title
from patchcost.model.facts import Facts
from patchcost.model.machine import Attachment, Credential, Machine
from patchcost.runs.summary import RunSummary
from patchcost.wording import counted, listed
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.inventory.adding import address_of
from patchcost_ui.desktop.inventory.attaching import ask_to_detach
from patchcost_ui.desktop.inventory.states import (
    STATES,
    Look,
    family_details,
    family_look,
    protection_cell,
    vulnerabilities,
    vulnerability_title,
)
from patchcost_ui.desktop.phrases import ago
from patchcost_ui.desktop.starting import ask_to_restore
from patchcost_ui.desktop.theme import icon
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Act,
    Banner,
    Glyph,
    Label,
    button,
    clear,
    column,
    heading,
    holder,
    named,
    row,
    scrolling,
)

_NOT_FOR_PEOPLE = {
    POOLS,
    "boot_id",
    "needs_cold_boot",
    "boots_due",
    "clock_offset_s",
    "hardware_uuid",
    "host",
    "virtual",
}


def _facts(facts: Facts, names: Iterable[str]) -> list[tuple[str, str]]:
    return [(fact_title(name), fact_text(name, facts.get(name))[:300]) for name in names]


def _table(pairs: Sequence[tuple[str, str]]) -> QGridLayout:
    grid = QGridLayout()
    grid.setVerticalSpacing(4)
    grid.setColumnStretch(1, 1)
    for line, (title, value) in enumerate(pair for pair in pairs if pair[1]):
        label = Label(title, "muted")
        label.setFixedWidth(108)
        grid.addWidget(label, line, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(Label(value), line, 1)
    return grid


def _with_shape(look: Look, lines: QLayout) -> QLayout:
    return row(column(Glyph(icon(look.icon, look.tone), 16), STRETCH), lines, grow=lines)


class Details(QFrame):
    def __init__(self, context: Context, edit: Act) -> None:
        super().__init__()
        self._context, self._edit = context, edit
        self._shown: object = None
        self._parts = column(spacing=10)
        self.setProperty("card", True)
        self.setAccessibleName("Details")
        self.setMinimumWidth(260)
        self.setLayout(column(scrolling(holder(column(self._parts, STRETCH, margin=12))), margin=2))

    def show_machines(
        self, machines: Sequence[Machine], login: Credential | None, protection: Protection | None = None
    ) -> None:
        """`login` and `protection` are those of the only machine."""
        names = {machine.name for machine in machines}
        runs = [
            run for run in self._context.runs if any(change.machine in names for change in run.still_changed)
        ]
        if (shown := (machines, login, runs, protection and protection.cves)) == self._shown:
            return
        self._shown = shown
        clear(self._parts)
        for part in (
            self._one(machines[0], login, runs, protection) if len(machines) == 1 else self._several(machines)
        ):
            if isinstance(part, QLayout):
                self._parts.addLayout(part)
            else:
                self._parts.addWidget(part)

    def _several(self, machines: Sequence[Machine]) -> Iterator[QWidget | QLayout]:
        if machines:
            yield heading(f"{counted(len(machines), 'machine')} selected", 2)
            yield Label(listed([machine.name for machine in machines]), "muted")
        else:
            yield Label("Select a machine to see its details, or several to act on them together.", "muted")

    def _one(
        self,
        machine: Machine,
        login: Credential | None,
        runs: Sequence[RunSummary],
        protection: Protection | None,
    ) -> Iterator[QWidget | QLayout]:
        read = f"Read {ago(machine.refreshed_at)}" if machine.refreshed_at else "Never read"
        kind = "" if machine.type == "manager" else platform_title(machine.platform)
        about = type_title(machine), kind, read
        title = heading(machine.name, 2)
        top = row(title, column(button("Edit…", self._edit, name="Edit the machine"), STRETCH), grow=title)
        yield column(top, Label(" · ".join(filter(None, about)), "muted"), spacing=2)
        if machine.known.needs_cold_boot:
            yield Banner("Needs a cold boot before it has the latest change.", "warn")
        for run in runs:
            titles = "; ".join(change.title for change in run.still_changed if change.machine == machine.name)
            undo = button("Undo…", partial(ask_to_restore, self._context, run))
            undo.setEnabled(not run.live)
            yield Banner(f"{'Being changed by a run' if run.live else 'Changed'}: {titles}", "warn", undo)
        if (
            machine.type == "vm"
            and machine.source
            and not machine.simulated
            and not (login and machine.platform)
        ):
            text = "You can monitor and cold-boot it. To patch or test it, edit it and give it a kind and a login."
            yield Banner(text, "accent")
        if machine.notes:
            yield Label(machine.notes)
        shared = f" (applies to {login.scope})" if login and login.scope != machine.name else ""
        place = ("Runs on" if machine.type == "vm" else "Part of", machine.parent)
        known = [
            ("Address", address_of(machine)),
            ("Login", login.user + shared if login else ""),
            place,
            ("Folder", machine.folder),
        ]
        yield _table([*known, *_facts(machine.facts, MAIN_FACTS)])
        for attachment in machine.attachments:
            yield from self._attachment(machine, attachment)
        if pools := stored_pools(machine):
            yield heading("Pools", 3)
            yield _table(
                [
                    (pool.name, f"{pool.sort.capitalize()}, {counted(len(pool.desktops), 'desktop')}")
                    for pool in pools
                ]
            )
        if protection and machine.type in ("host", "vm"):
            yield from self._vulnerabilities(machine, protection)
        attached = {name for attachment in machine.attachments for name in attachment.facts}
        if others := sorted(
            machine.facts.keys() - MAIN_FACTS.keys() - _NOT_FOR_PEOPLE - attached, key=fact_title
        ):
            yield heading("More", 3)
            yield _table(_facts(machine.facts, others))

    def _vulnerabilities(self, machine: Machine, protection: Protection) -> Iterator[QWidget | QLayout]:
        summary = named(Label(protection_cell(machine, protection).text, "muted"), "Protection")
        yield column(heading("Vulnerabilities", 3), summary, spacing=2)
        unreported = []
        for name in vulnerabilities([machine]):
            if name not in protection.families:
                unreported += [vulnerability_title(name)] if vulnerability(name).cves else []
                continue
            look, details = family_look(protection, name), family_details(protection, name)
            state = look.title[0].lower() + look.title[1:]
            lines = column(Label(f"{vulnerability_title(name)}: {state}"), spacing=0)
            if details not in ("", look.title) and look is not STATES["not_affected"]:
                lines.addWidget(Label(details[:600], "muted", scale=0.92))
            yield _with_shape(look, lines)
        if unreported:
            yield _with_shape(STATES["unknown"], column(Label(f"Unknown: {'; '.join(unreported)}")))

    def _attachment(self, machine: Machine, attachment: Attachment) -> Iterator[QWidget | QLayout]:
        kind = platform_title(attachment.kind)
        detach = partial(ask_to_detach, self._context, self, machine, attachment.kind)
        title = heading(kind, 3)
        yield row(title, button("Detach…", detach, name=f"Detach {kind}"), grow=title)
        facts = _facts(attachment.facts, (name for name in attachment.facts if name != "firmware_version"))
        yield _table([("Address", address_of(machine.through(attachment))), *facts])
        if not facts:
            yield Label("It gave no facts when it was last read.", "muted")
