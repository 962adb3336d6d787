"""The Results page: the stored runs, the result of the chosen one, and the ways to bring others in."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QMenu, QSplitter, QStackedWidget, QWidget

from patchcost.runs.catalogue import list_runs
from patchcost.runs.summary import RunSummary
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import choose_files, explain
from patchcost_ui.desktop.results import opening
from patchcost_ui.desktop.results.opened import OpenedRun, open_for_window
from patchcost_ui.desktop.results.rerun import rerun
from patchcost_ui.desktop.results.run_list import RunList
from patchcost_ui.desktop.results.run_menu import RunMenu
from patchcost_ui.desktop.results.table_dialog import TableDialog
from patchcost_ui.desktop.results.view import RunView
from patchcost_ui.desktop.tasks import Task, later, run_task
from patchcost_ui.desktop.widgets import EmptyState, button, column, heading, holder, row

_BUNDLES = "Bundles (*.zip)"
_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.json)"
_NO_RUNS = (
    "A finished study shows its answer here. You can also open a colleague's bundle, a table of your own, "
    "or the output of tools such as PassMark and esxtop. Dropping files on the window works too."
)


class ResultsPage(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._view: RunView | None = None
        self._in_view = ""
        """The id of the run that the view holds."""
        self._wanted = ""
        self._shown: RunSummary | None = None
        self._listing: Task | None = None
        self._opening: Task | None = None
        self._runs = RunList()
        self._runs.chosen.connect(self._open)
        self._more = RunMenu(context, self._runs)
        self._more.changed.connect(self._reopen)
        opener = button("Open", icon_name="folder-open-outline", name="Open results")
        opener.setMenu(self._open_menu())
        opener.setProperty("menu", True)
        title = heading("Results")
        self._side = holder(column(row(title, opener, grow=title), self._runs, grow=self._runs))
        self._side.setMinimumWidth(200)
        self._empty = EmptyState(
            "poll",
            "No results yet",
            _NO_RUNS,
            button("Start a study", lambda: context.go("studies"), primary=True),
            button("Open a file…", lambda: choose_files(self, "Open results", self.open_files, many=True)),
            button("Paste a table…", lambda: TableDialog(context, self)),
        )
        self._message = EmptyState("poll", "Reading the runs…", "")
        self._right = QStackedWidget()
        for widget in self._message, self._empty:
            self._right.addWidget(widget)
        split = QSplitter(childrenCollapsible=False, handleWidth=14)
        split.addWidget(self._side)
        split.addWidget(self._right)
        split.setStretchFactor(1, 1)
        split.setSizes([240, 900])
        context.remember("results", split)
        self.setLayout(column(split, margin=16))
        QShortcut(QKeySequence.StandardKey.Find, self, self._runs.search.setFocus)
        QShortcut(QKeySequence("F5"), self, self._reload)
        context.runs_changed.connect(self._follow)

    def show_run(self, run_id: str) -> None:
        self._wanted = run_id
        if self._in_view not in ("", run_id):
            self._tell("Working out the result…")
        self._reload()

    def open_files(self, paths: Sequence[Path]) -> None:
        """Bundles, a table, or the output of tools."""
        opening.open_files(self._context, self, paths)

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self._reload()

    def _follow(self) -> None:
        if self.isVisible():
            self._list()

    def _reload(self) -> None:
        self._shown = None
        self._list()

    def _reopen(self) -> None:
        self._shown = None
        self._open()

    def _list(self) -> None:
        def done(runs: list[RunSummary]) -> None:
            wanted, self._wanted = self._wanted, ""
            self._runs.setEnabled(bool(runs))
            self._runs.set_runs(runs, wanted)

        if self._listing:
            self._listing.abandon()
        failed = partial(self._fail, "The runs cannot be read")
        self._listing = run_task(self, lambda *_: list_runs(self._context.home), done, failed)

    def _open(self) -> None:
        run = self._runs.current
        if run and run == self._shown:
            return
        if self._opening:
            self._opening.abandon()
        self._shown = run
        if run is None:
            self._tell("No run fits the search")
            self._right.setCurrentWidget(self._message if self._runs.runs else self._empty)
            return
        if self._in_view != run.id:
            self._tell("Working out the result…")
        self._opening = later(self, partial(self._work_out, run))

    def _work_out(self, run: RunSummary) -> None:
        self._made_view()  # beside the busy task, making it would take twice as long
        failed = partial(self._fail, "This run cannot be shown")
        self._opening = self._context.read(
            "Working out the result",
            lambda *_: open_for_window(self._context.home, run.id),
            self._show,
            failed,
        )

    def _made_view(self) -> RunView:
        if self._view is None:
            self._view = RunView(self._context, self._more)
            self._view.changed.connect(self._reopen)
            self._right.addWidget(self._view)
            self._view.enlarge.toggled.connect(self._side.setHidden)
        return self._view

    def _show(self, run: OpenedRun) -> None:
        view, another = self._made_view(), self._in_view != run.summary.id
        self._in_view = run.summary.id
        view.show_run(run, another)
        self._opening = later(self, partial(self._right.setCurrentWidget, view))

    def _fail(self, title: str, error: Exception) -> None:
        self._tell(title, explain(error))

    def _tell(self, title: str, text: str = "") -> None:
        if self._view:
            self._view.enlarge.setChecked(False)  # or nothing would lead back to the list
        self._message.title.setText(title)
        self._message.text.setText(text)
        self._right.setCurrentWidget(self._message)

    def _open_menu(self) -> QMenu:
        menu, context = QMenu(self), self._context

        def verify(paths: list[Path]) -> None:
            opening.verify(context, self, paths[0])

        def again(paths: list[Path]) -> None:
            opening.open_bundle(context, self, paths[0], partial(rerun, context, self))

        def offer(title: str, then: Callable[[list[Path]], object], kinds: str, many: bool = False) -> None:
            menu.addAction(f"{title}…", lambda: choose_files(self, title, then, kinds, many=many))

        offer("Open a bundle", self.open_files, _BUNDLES)
        offer("Verify a bundle", verify, _BUNDLES)
        offer("Rerun a bundle", again, _BUNDLES)
        menu.addSeparator()
        offer("Open a table", self.open_files, _TABLES)
        menu.addAction("Paste a table…", lambda: TableDialog(context, self))
        offer("Open result files", self.open_files, "", many=True)
        return menu
