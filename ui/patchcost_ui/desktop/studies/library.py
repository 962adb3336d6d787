"""Drafts, saved studies and templates, with a look at the chosen one."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QMenu, QSplitter, QWidget

from patchcost.drivers.registry import platform_title
from patchcost.home import write_atomically
from patchcost.study import editing
from patchcost.study.drafts import Draft, Listed, duplicate_study, list_drafts, list_studies
from patchcost.study.templates import GROUP_TITLES, Template, list_templates, template_text
from patchcost.wording import listed
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import choose_destination, choose_files, confirm, explain
from patchcost_ui.desktop.lists import Entry, EntryList, matches, search_box
from patchcost_ui.desktop.phrases import ago
from patchcost_ui.desktop.studies.outline import outline, sections
from patchcost_ui.desktop.tasks import Task, run_task
from patchcost_ui.desktop.theme import Tone
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Act,
    Banner,
    Label,
    button,
    card,
    clear,
    column,
    heading,
    holder,
    named,
    row,
    scrolling,
)

_TEMPLATE_ICONS = {
    "today": "lightbulb-outline",
    "published": "book-open-variant",
    "practice": "flask-outline",
}
_ELSEWHERE = "studies/elsewhere"


def _values(item: Listed | Template) -> editing.Values:
    if isinstance(item, Template):
        return {} if item.from_machine else tomllib.loads(template_text(item.name))
    return {} if item.problem else (item.draft or Draft.of_file(item.path)).values


class Library(QWidget):
    draft_chosen = Signal(object)
    template_chosen = Signal(object)
    file_chosen = Signal(object)
    search_wanted = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._items: dict[str, Listed | Template] = {}
        self._wanted: list[str] = []
        self._reading: Task | None = None
        self._looking: Task | None = None
        self.search = search_box("Search the studies")
        self.search.textChanged.connect(lambda: self._fill())
        self._list = EntryList("Studies and templates")
        self._list.currentRowChanged.connect(self._show)
        self._list.itemActivated.connect(lambda: self._actions()[0][1]())
        self._list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._list.customContextMenuRequested.connect(self._show_menu)
        self._head, self._outline = column(), column()
        look = card(column(self._head, area := scrolling(holder(column(self._outline, STRETCH))), grow=area))
        split = QSplitter(childrenCollapsible=False, handleWidth=12)
        split.addWidget(holder(column(self.search, self._list)))
        split.addWidget(look)
        split.setSizes([520, 600])
        context.remember("studies", split)
        new = button(
            "New study", lambda: self.draft_chosen.emit(Draft.of_text(editing.BLANK)), "plus", primary=True
        )
        title = heading("Studies")
        top = row(
            title,
            button("Cheapest safe configuration", self.search_wanted.emit, "magnify"),
            button("Open a study file…", self._choose_file, "folder-open-outline"),
            new,
            grow=title,
        )
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)
        without = button("Do not use it", self._forget_selection, name="Do not use the selection")
        self._selection = named(Banner("", "accent", without), "Selection")
        self.setLayout(column(top, self._selection, split, margin=16, spacing=12, grow=split))

    def showEvent(self, event: QShowEvent) -> None:
        names = listed(self._context.selected)
        self._selection.say(
            names and f"A study that you open fills its empty roles from your selection: {names}."
        )
        self.reload()

    def _forget_selection(self) -> None:
        self._context.selected = ()
        self._selection.say("")

    def point_at(self, draft: Draft) -> None:
        """Select it, or its saved study, at the next reading."""
        self._wanted = [str(draft.file(self._context.home)), str(draft.path)]

    def remember(self, path: Path) -> None:
        """Keep listing a study that lives outside the data folder."""
        if path.parent != self._context.home.studies:
            self._set_elsewhere([path, *(other for other in self._elsewhere() if other != path)])

    def reload(self) -> None:
        home, elsewhere = self._context.home, self._elsewhere()

        def read(*_: object) -> dict[str, Listed | Template]:
            own = {str(study.path): study for study in (*list_drafts(home), *list_studies(home, elsewhere))}
            return {**own, **{template.name: template for template in list_templates()}}

        def take(items: dict[str, Listed | Template]) -> None:
            selected, self._wanted = next((key for key in self._wanted if key in items), ""), []
            if items != self._items or selected:
                self._items = items
                self._fill(selected)

        if self._reading:
            self._reading.abandon()
        self._reading = run_task(self, read, take, title="Listing the studies")

    def _elsewhere(self) -> tuple[Path, ...]:
        return tuple(
            Path(line) for line in str(self._context.settings.value(_ELSEWHERE, "")).split("\n") if line
        )

    def _set_elsewhere(self, paths: list[Path]) -> None:
        self._context.settings.setValue(_ELSEWHERE, "\n".join(map(str, paths)))

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        for key, item in self._items.items():
            if isinstance(item, Template):
                tone: Tone = "simulated" if item.group == "practice" else "accent"
                yield (
                    GROUP_TITLES[item.group],
                    Entry(key, item.title, item.question, _TEMPLATE_ICONS[item.group], tone),
                )
                continue
            group = "Drafts" if item.path.suffix == ".json" else "Saved studies"
            if item.problem:
                yield group, Entry(key, item.name, item.problem, "alert", "warn")
            else:
                text = f"Edited {ago(item.edited_at)}. {item.question}"
                yield (
                    group,
                    Entry(key, item.name, text, "pencil-outline" if item.draft else "file-document-outline"),
                )

    def _fill(self, selected: str = "") -> None:
        groups: dict[str, list[Entry]] = {}
        for group, entry in self._entries():
            item = self._items[entry.key]
            platforms = " ".join(map(platform_title, item.platforms)) if isinstance(item, Template) else ""
            if matches(self.search.text(), f"{entry.title} {entry.text} {platforms}"):
                groups.setdefault(group, [Entry("", group)]).append(entry)
        self._list.set_entries([entry for entries in groups.values() for entry in entries], selected)
        self._show()

    def _actions(self) -> list[tuple[str, Act]]:
        """The main one first."""
        item = self._items[self._list.key]
        if isinstance(item, Template):
            return [("Use this template", lambda: self.template_chosen.emit(item))]
        if item.draft:
            copy = item.draft.model_copy(deep=True)
            return [
                ("Continue", lambda: self.draft_chosen.emit(copy)),
                ("Discard…", lambda: self._delete(item)),
            ]
        inside = item.path.is_relative_to(self._context.home.root)
        remove = (
            ("Delete…", lambda: self._delete(item))
            if inside
            else ("Remove from the list", lambda: self._forget(item))
        )
        reveal = ("Show the folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(item.path.parent)))
        if item.problem:
            return [reveal, remove]
        return [
            ("Open", lambda: self.file_chosen.emit(item.path)),
            ("Duplicate", lambda: self._duplicate(item)),
            ("Export…", lambda: self._export(item)),
            reveal,
            remove,
        ]

    def _show(self) -> None:
        clear(self._head)
        clear(self._outline)
        if self._looking:
            self._looking.abandon()
        if (item := self._items.get(self._list.key)) is None:
            self._head.addWidget(Label("No study or template matches the search.", "muted"))
            return
        self._head.addWidget(heading(item.title if isinstance(item, Template) else item.name, 2))
        if item.question:
            self._head.addWidget(Label(item.question))
        buttons = [button(text, act, primary=not place) for place, (text, act) in enumerate(self._actions())]
        self._head.addLayout(row(*buttons, STRETCH))
        if isinstance(item, Template) and item.from_machine:
            self._outline.addWidget(
                Label("Its scenarios are made from what one of your machines reports.", "muted")
            )
        elif isinstance(item, Listed) and item.problem:
            self._outline.addWidget(Banner(item.problem, "warn"))
        else:
            self._looking = run_task(
                self,
                lambda *_: list(sections(_values(item))),
                lambda parts: self._outline.addWidget(outline(parts)),
                lambda error: self._outline.addWidget(Banner(explain(error), "warn")),
            )

    def _show_menu(self, point: QPoint) -> None:
        if self._list.key:
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for text, act in self._actions():
                menu.addAction(text, act)
            menu.popup(self._list.viewport().mapToGlobal(point))

    def _choose_file(self) -> None:
        choose_files(
            self, "Open a study file", lambda paths: self.file_chosen.emit(paths[0]), "Studies (*.toml)"
        )

    def _duplicate(self, item: Listed) -> None:
        def show(path: Path) -> None:
            self.remember(path)
            self._wanted = [str(path)]
            self.reload()

        self._context.run(
            "Duplicating the study", lambda *_: duplicate_study(self._context.home, item.path), show
        )

    def _export(self, item: Listed) -> None:
        def write(path: Path) -> None:
            copy = lambda *_: write_atomically(path, item.path.read_bytes())  # noqa: E731
            self._context.run("Exporting the study", copy, lambda _: self._context.say(f"Exported {path}"))

        choose_destination(self, "Export the study", item.path.name, write, "Studies (*.toml)")

    def _forget(self, item: Listed) -> None:
        self._set_elsewhere([path for path in self._elsewhere() if path != item.path])
        self.reload()

    def _delete(self, item: Listed) -> None:
        def delete() -> None:
            self._context.run(
                "Deleting", lambda *_: item.path.unlink(missing_ok=True), lambda _: self.reload()
            )

        if item.draft:
            confirm(self, f"Discard the draft {item.name}?", "What was not saved is lost.", "Discard", delete)
        else:
            confirm(self, f"Delete {item.name}?", "Its runs and their results stay.", "Delete", delete)
