"""The Studies place: the library, or the wizard over one study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from patchcost.drivers.registry import platform_title
from patchcost.model.machine import Machine
from patchcost.operations.first_run import add_practice_lab
from patchcost.operations.role_candidates import RoleCandidates, machines_for_template
from patchcost.study.drafts import Draft, list_drafts
from patchcost.study.editing import BLANK
from patchcost.study.plan import Binding
from patchcost.study.templates import Template, list_templates, template_text
from patchcost_ui.desktop.choosing import Chooser
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import confirm
from patchcost_ui.desktop.inventory.adding import AddDialog
from patchcost_ui.desktop.lists import Entry
from patchcost_ui.desktop.loading import load
from patchcost_ui.desktop.phrases import TYPE_ICONS, system_of
from patchcost_ui.desktop.studies.library import Library
from patchcost_ui.desktop.studies.wizard import Wizard


class StudiesPage(QStackedWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._wizard: Wizard | None = None
        self._library = Library(context)
        self._library.draft_chosen.connect(lambda draft: self._open(lambda: draft))
        self._library.template_chosen.connect(self._use_template)
        self._library.file_chosen.connect(self.open_file)
        self._library.search_wanted.connect(self.show_searches)
        self._searches: QWidget | None = None
        self.addWidget(self._library)
        context.closing.connect(self._close_wizard)

    def open_file(self, path: Path) -> None:
        """With the edits that were not saved last time."""
        home, path = self._context.home, path.absolute()

        def read() -> Draft:
            drafts = (saved.draft for saved in list_drafts(home) if saved.draft and saved.draft.path == path)
            return next(drafts, None) or Draft.of_file(path)

        self._open(read)

    def show_library(self) -> None:
        self._close_wizard()
        self.setCurrentWidget(self._library)

    def show_searches(self) -> None:
        def show(module: Any) -> None:
            if self._searches is None:
                self._searches = page = module.SearchPage(self._context)
                page.closed.connect(lambda: self.setCurrentWidget(self._library))
                self.addWidget(page)
            self.setCurrentWidget(self._searches)

        self._context.read("Opening the searches", lambda *_: load("patchcost_ui.desktop.search.page"), show)

    def new_study(self) -> None:
        self._open(lambda: Draft.of_text(BLANK))

    def open_draft(self, make: Callable[[], Draft]) -> None:
        self._open(make)

    def open_template(self, name: str) -> None:
        def find(*_: object) -> Template:
            return next(template for template in list_templates() if template.name == name)

        self._context.read("Opening the study", find, self._use_template)

    def _use_template(self, template: Template) -> None:
        def read() -> Draft:
            if template.group == "practice":
                with self._context.lab() as lab:
                    add_practice_lab(lab)
            return Draft.of_text(template_text(template.name))

        if template.from_machine:
            self._context.run(
                "Reading the inventory",
                lambda *_: machines_for_template(template.name, self._context.inventory.machines()),
                lambda found: self._choose_machine(template, *found),
            )
        else:
            self._open(read)

    def _choose_machine(self, template: Template, fitting: list[Machine], others: dict[str, str]) -> None:
        """`others` says why each of the other machines does not fit."""
        by_name = {machine.name: machine for machine in fitting}

        def chosen(_: str, name: str) -> None:
            def read() -> Draft:
                draft = Draft.of_text(template_text(template.name, by_name[name]))
                draft.roles = {role: Binding(machines=(name,)) for role in draft.values["roles"]}
                return draft

            self._open(read)

        selected = self._context.selected
        if len(selected) == 1 and selected[0] in by_name:
            chosen("", selected[0])
        elif fitting:
            entries = [Entry(m.name, m.name, system_of(m), TYPE_ICONS[m.type]) for m in fitting]
            entries += [Entry(name, name, reason, "cancel", "muted") for name, reason in others.items()]
            title = "Make the study for which machine?"
            Chooser(self, title, entries, chosen, {"": by_name}, "Choose", only_fitting=True)
        else:
            kind = template.platforms[0]
            text = f"This study is made from what a {platform_title(kind)} machine reports, and none of yours fits."
            text = "\n".join([text, *list(others.values())[:3]])
            confirm(self, "Add a machine first", text, "Add machine…", lambda: AddDialog(self._context, kind))

    def _open(self, read: Callable[[], Draft]) -> None:
        def show(opened: tuple[Draft, RoleCandidates]) -> None:
            if path := opened[0].path:
                self._library.remember(path)
            self._close_wizard()
            self._wizard = Wizard(self._context, *opened)
            self._wizard.closed.connect(self._close_wizard)
            self.setCurrentIndex(self.addWidget(self._wizard))

        self._close_wizard()
        self._context.run(
            "Opening the study", lambda *_: (read(), RoleCandidates(self._context.inventory.machines())), show
        )

    def _close_wizard(self) -> None:
        if wizard := self._wizard:
            self._wizard = None
            wizard.study.close()
            self._library.point_at(wizard.study.draft)
            self.setCurrentWidget(self._library)
            self.removeWidget(wizard)
            wizard.deleteLater()
