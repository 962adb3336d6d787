"""What is known of each cluster's real demand, and reading more from vCenter, Prometheus or a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtWidgets import QFormLayout, QLineEdit, QSpinBox

from patchcost.model.history import MOST_DAYS
from patchcost.model.machine import Login
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, choose_files, explain
from patchcost_ui.desktop.fleet.inventory_tab import InventoryTab
from patchcost_ui.desktop.lists import Cell, TableModel, table_view
from patchcost_ui.desktop.loading import load
from patchcost_ui.desktop.tasks import Task, run_task
from patchcost_ui.desktop.widgets import STRETCH, Banner, Label, SimulatedBanner, button, column, named, row

if TYPE_CHECKING:
    from patchcost.drivers.lab import Lab
    from patchcost.fleet.demand import Demand
    from patchcost.operations.history import HistoryRead

TABLES = "Tables (*.csv *.tsv *.txt *.xlsx)"
_COLUMNS = ("Cluster", "Hosts", "Period", "Coverage", "Busiest host", "Also has", "Source")
_GOOD_COVERAGE = 0.9


@dataclass(frozen=True)
class _Row:
    cells: Sequence[Cell]
    simulated: bool


def _row(cluster: str, demand: "Demand") -> _Row:
    name, hosts = Cell(cluster or "Hosts in no cluster", tip=demand.describe()), Cell(str(len(demand.hosts)))
    if not demand.coverage:
        return _Row([name, hosts, Cell("No history", tone="muted"), *[Cell("")] * 4], False)
    is_good = demand.coverage >= _GOOD_COVERAGE
    period = "One moment" if demand.one_moment else f"{demand.days:.3g} days"
    counts = [word for word, values in (("users", demand.users), ("VMs", demand.vms)) if (values >= 0).any()]
    cells = [
        name,
        hosts,
        Cell(period, "alert" if demand.days < 7 else "", "warn", demand.describe()),
        Cell(
            f"{int(100 * demand.coverage)}%",
            "check-circle" if is_good else "alert",
            "good" if is_good else "warn",
        ),
        Cell(f"{np.nanmax(demand.cpu_pct):.0f}% CPU"),
        Cell(", ".join(counts)),
        Cell(demand.source),
    ]
    return _Row(cells, demand.simulated)


class HistoryView(InventoryTab):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reading: Task | None = None
        self._days = named(QSpinBox(minimum=1, maximum=MOST_DAYS, value=30, suffix=" days"), "Days to read")
        self._outcome = named(Banner(), "What was read")
        self._simulated = SimulatedBanner()
        self._model: TableModel[_Row] = TableModel(_COLUMNS, lambda cluster, place: cluster.cells[place])
        table = table_view("History by cluster", self._model, (170, 60, 115, 95, 105, 100))
        sources = row(
            button("Read from vCenter", self._from_vcenter, "server-network", primary=True),
            button("Read from Prometheus…", self._ask_for_prometheus, "chart-line"),
            self._days,
            STRETCH,
            button("Open a history file…", self._ask_for_file, "file-table-outline"),
        )
        explanation = Label(
            "Forecasts and pilots use the CPU demand that your hosts really had. Reading it changes nothing. "
            "Each reading is an average, and averages hide peaks. A file has columns for the time, the "
            "machine and its CPU use (time, machine, cpu_pct). It may also have users, VMs and memory use "
            "(users, vms, memory_pct).",
            "muted",
        )
        about_sessions = Label(
            "From Citrix or Horizon, so that a pilot has user counts and logon times.", "muted"
        )
        read_sessions = button(
            "Read sessions", self._from_brokers, name="Read the sessions of desktop brokers"
        )
        sessions = row(read_sessions, about_sessions, grow=about_sessions)
        self.setLayout(
            column(
                explanation, sources, sessions, self._outcome, self._simulated, table, spacing=10, grow=table
            )
        )

    def read_inventory(self) -> None:
        def read(*_: object) -> list[_Row]:
            clusters = load("patchcost.operations.history").demand_by_cluster(self._context.inventory)
            return [_row(name, demand) for name, demand in clusters.items()]

        if self._reading:
            self._reading.abandon()
        self._reading = run_task(self, read, self._show_clusters, self._fail)

    def _show_clusters(self, rows: Sequence[_Row]) -> None:
        self._model.set_rows(rows)
        self._simulated.setVisible(any(cluster.simulated for cluster in rows))

    def _from_vcenter(self) -> None:
        days = self._days.value()
        self._read(lambda history, lab: history.read_from_vcenter(lab, days))

    def _from_brokers(self) -> None:
        days = self._days.value()
        self._read(lambda _, lab: load("patchcost.operations.sessions").read_from_brokers(lab, days))

    def _ask_for_file(self) -> None:
        choose_files(self, "Open a history file", lambda paths: self.open_file(paths[0]), TABLES)

    def open_file(self, path: Path) -> None:
        self._read(lambda history, lab: history.read_from_file(lab, path))

    def _ask_for_prometheus(self) -> None:
        dialog, form, settings = (
            Dialog(self, "Read from Prometheus", "Read"),
            QFormLayout(),
            self._context.settings,
        )
        url = QLineEdit(
            str(settings.value("prometheus/url", "")), placeholderText="http://prometheus.example:9090"
        )
        user, password = (
            QLineEdit(placeholderText="If it needs one"),
            QLineEdit(echoMode=QLineEdit.EchoMode.Password),
        )
        fingerprint = QLineEdit(placeholderText="For HTTPS with a self-signed certificate")
        for title, line in {
            "URL": url,
            "User": user,
            "Password": password,
            "Fingerprint": fingerprint,
        }.items():
            form.addRow(title, named(line, title))
        dialog.add(Label("It may scrape node_exporter, windows_exporter or vmware_exporter.", "muted"), form)

        def read() -> None:
            login = Login(user.text(), password=password.text()) if user.text() else None
            arguments = url.text(), self._days.value(), login, fingerprint.text().strip()
            if "@" not in url.text():  # which would be a password
                settings.setValue("prometheus/url", url.text())
            self._read(lambda history, lab: history.read_from_prometheus(lab, *arguments))

        dialog.accepted.connect(read)
        dialog.open()

    def _read(self, read: Callable[[Any, "Lab"], "HistoryRead"]) -> None:
        def work(progress: Progress, cancel: Cancel) -> "HistoryRead":
            with self._context.lab(progress, cancel) as lab:
                return read(load("patchcost.operations.history"), lab)

        self._outcome.say("")
        self._context.run("Reading the history", work, self._tell, self._fail)

    def _tell(self, read: "HistoryRead") -> None:
        self._outcome.say("\n".join([read.sentence, *read.notes]), "warn" if read.notes else "good")
        self._context.inventory_changed.emit()

    def _fail(self, error: BaseException) -> None:
        self._outcome.say(explain(error), "bad")
