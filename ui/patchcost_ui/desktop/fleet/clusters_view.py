"""Choosing the clusters that forecasts and headlines speak of, with their target, spares and prices."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from patchcost.fleet.choice import Fleet, available_clusters, read_fleet
from patchcost.fleet.loads import ClusterLoad, keep_fleet
from patchcost.model.machine import Machine
from patchcost.wording import counted, listed
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.fleet.figures import FleetForm
from patchcost_ui.desktop.tasks import run_task
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Banner,
    Label,
    button,
    column,
    heading,
    holder,
    named,
    row,
    scrolling,
)

_NAME = Qt.ItemDataRole.UserRole
_HINT = (
    "Tick the clusters that the change is for. Forecasts and the headline of each result count only these."
)
_NONE = "The inventory has no hosts. Connect a vCenter or open an RVTools file there."


def _about(name: str, hosts: Sequence[Machine]) -> str:
    if not hosts:
        return f"{name}: no longer in the inventory"
    models = listed(sorted({host.facts["cpu_model"] for host in hosts if host.facts.get("cpu_model")}), 2)
    parts = [counted(len(hosts), "host"), models, "simulated" if hosts[0].simulated else ""]
    return f"{name}: {', '.join(filter(None, parts))}"


class ClustersView(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._is_edited = False
        self._stored = Fleet()
        self._list = named(QListWidget(), "Clusters to choose from")
        self._list.setProperty("ticks", True)
        self._list.itemChanged.connect(self._ticks_changed)
        self._form = FleetForm()
        self._form.changed.connect(self._edited)
        self._hint, self._state = Label(_HINT, "muted"), named(Banner(), "The fleet")
        self._save = button("Save this fleet", self._keep, "check", primary=True)
        self._save.setEnabled(False)  # until the stored fleet is shown, which the empty form would replace
        inventory = button("Go to the inventory", partial(context.go, "inventory"), "server")
        left = column(heading("Your clusters", 3), self._hint, self._list, grow=self._list)
        right = scrolling(holder(column(heading("Target, spares and prices", 3), self._form, STRETCH)))
        right.setFixedWidth(440)
        both = row(left, right, spacing=20, grow=left)
        self.setLayout(column(both, self._state, row(inventory, STRETCH, self._save), grow=both))

    def showEvent(self, event: QShowEvent) -> None:
        home = self._context.home
        run_task(self, lambda *_: (read_fleet(home), available_clusters(home)), self._show, self._fail)

    def _ticked(self) -> list[str]:
        items = map(self._list.item, range(self._list.count()))
        return [item.data(_NAME) for item in items if item.checkState() == Qt.CheckState.Checked]

    def _show(self, found: tuple[Fleet, Mapping[str, Sequence[Machine]]]) -> None:
        fleet, available = found
        self._stored = fleet
        ticked = self._ticked() if self._is_edited else fleet.clusters
        if not self._is_edited:
            self._form.show_fleet(fleet)
        self._list.clear()
        for name in sorted({*available, *ticked}):
            item = QListWidgetItem(_about(name, available.get(name, ())))
            item.setData(_NAME, name)
            item.setCheckState(Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked)
            self._list.addItem(item)
        self._hint.setText(_HINT if available else _NONE)
        self._save.setEnabled(True)

    def _ticks_changed(self) -> None:
        """Figures that were typed stay. Stored ones follow the rule for other clusters."""
        stored = self._stored
        if not self._form.problem() and self._form.fleet(stored.clusters) == stored:
            self._form.show_fleet(stored.for_clusters(self._ticked()))
        self._edited()

    def _edited(self) -> None:
        self._is_edited = True
        self._state.say("These changes are not saved yet.", "accent")

    def _keep(self) -> None:
        if problem := self._form.problem():
            self._state.say(problem, "bad")
            return
        home, fleet = self._context.home, self._form.fleet(self._ticked())
        self._context.run("Saving the fleet", lambda *_: keep_fleet(home, fleet), self._kept, self._fail)

    def _kept(self, loads: Sequence[ClusterLoad]) -> None:
        self._is_edited = False
        hosts = counted(sum(load.cluster.hosts for load in loads), "host")
        kept = f"Saved: {listed(load.name for load in loads)}, with {hosts}."
        self._state.say(
            kept if loads else "No cluster is chosen, so results give no number of hosts.", "good"
        )
        self._context.runs_changed.emit()

    def _fail(self, error: Exception) -> None:
        self._state.say(explain(error), "bad")
        self._save.setEnabled(True)
