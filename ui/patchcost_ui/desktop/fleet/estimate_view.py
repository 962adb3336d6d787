"""A first estimate with no lab: a flaw, the kind of work and the clusters, and the hosts that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from patchcost.fleet.choice import Fleet, available_clusters, read_fleet
from patchcost.fleet.estimate import Estimate, estimate
from patchcost.fleet.published import OTHER_PEOPLES
from patchcost.fleet.published_figures import WORK, find_match
from patchcost.mitigations.catalogue import vulnerabilities
from patchcost.sharing.report import estimate_tables
from patchcost.sharing.report.document import Block
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import explain
from patchcost_ui.desktop.editors import Pick
from patchcost_ui.desktop.fleet.brief_dialog import open_brief
from patchcost_ui.desktop.results.blocks import Blocks
from patchcost_ui.desktop.tasks import Task, run_task
from patchcost_ui.desktop.widgets import (
    Banner,
    Label,
    SimulatedBanner,
    button,
    column,
    holder,
    named,
    row,
    scrolling,
)

_INVITATION = "Choose a flaw, or type a CVE or an advisory, to see what its fix has cost others."
_FLAWS = [(flaw.title, flaw.name) for flaw in vulnerabilities().values() if flaw.cves]
"""The catalogue is read with this module, and so by a task."""


@dataclass(frozen=True)
class _Prepared:
    estimate: Estimate
    flaw: str
    fleet: Fleet
    headline: str
    details: Sequence[Block]


class EstimateView(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._shown: _Prepared | None = None
        self._working: Task | None = None
        self._flaw = Pick("Flaw", _FLAWS, str.strip)
        self._flaw.set_value(None)
        kinds = [(title.capitalize(), kind) for kind, title in WORK.items()]
        self._work = Pick("Kind of work", [("Desktops or mixed servers", ""), *kinds])
        self._cluster = Pick("Clusters to estimate for", [])
        pickers = {"Flaw": self._flaw, "Kind of work": self._work, "Clusters": self._cluster}
        for picker in pickers.values():
            picker.changed.connect(self._estimate)
        go = button("Go to the inventory", partial(context.go, "inventory"), "server")
        self._no_hosts = named(Banner("", "accent", go), "No hosts")
        self._simulated = SimulatedBanner()
        self._label = named(Banner("", "warn"), "Other people's numbers")
        self._headline = named(Label(_INVITATION, bold=True, scale=1.15), "Estimate")
        self._details = Blocks("Published figures")
        self._hint = named(Label(tone="muted"), "Study")
        self._brief = button("Write a brief…", self._write_brief, "file-document-outline")
        self._study = button("Open the study", self._open_study, "clipboard-text-outline", primary=True)
        parts = self._no_hosts, self._simulated, self._label, self._headline, self._details
        body = scrolling(holder(column(*parts, grow=self._details)))
        self.setLayout(
            column(
                row(*(column(Label(title, "muted"), picker, spacing=2) for title, picker in pickers.items())),
                body,
                row(self._hint, self._brief, self._study, grow=self._hint),
                grow=body,
            )
        )
        self._say(_INVITATION)
        context.inventory_changed.connect(self._read_clusters)

    def showEvent(self, event: QShowEvent) -> None:
        self._read_clusters()

    def _read_clusters(self) -> None:
        if self.isVisible():
            home = self._context.home
            run_task(
                self,
                lambda *_: (read_fleet(home).clusters, list(available_clusters(home))),
                lambda found: self._offer_clusters(*found),
                lambda error: self._say(explain(error)),
            )

    def _offer_clusters(self, chosen: Sequence[str], available: Sequence[str]) -> None:
        picked = self._cluster.value()
        first = "The clusters of your fleet" if chosen else "None yet"
        self._cluster.set_choices([(first, ""), *((name, name) for name in available)])
        self._cluster.set_value(picked if picked in available else "")
        advice = "To see hosts, first connect vCenter or import an RVTools file in the inventory."
        self._no_hosts.say("" if available else advice)
        self._estimate()

    def _estimate(self) -> None:
        if self._working:
            self._working.abandon()
        home, flaw = self._context.home, self._flaw.value()
        work, cluster = self._work.value(), self._cluster.value()
        if not flaw:
            self._say(_INVITATION)
            return

        def prepare(*_: object) -> _Prepared:
            match, fleet = find_match(flaw, work), read_fleet(home)
            fleet = fleet.for_clusters([cluster]) if cluster else fleet
            made = estimate(home, match, fleet)
            return _Prepared(
                made, flaw, fleet, estimate_tables.headline(made), list(estimate_tables.details(made))
            )

        self._working = run_task(self, prepare, self._show, lambda error: self._say(explain(error)))

    def _say(self, text: str) -> None:
        """In place of an estimate."""
        self._show(None)
        self._headline.setText(text)

    def _show(self, prepared: _Prepared | None) -> None:
        self._shown = prepared
        made = prepared.estimate if prepared else None
        has_figures = bool(made and made.match.used)
        self._headline.setText(prepared.headline if prepared else "")
        self._details.set_blocks(prepared.details if prepared else ())
        self._simulated.setVisible(bool(made and made.overall and made.overall.simulated))
        self._label.say(OTHER_PEOPLES if has_figures else "")
        self._hint.setText(f"The study '{made.study.title}' measures it on your own hosts." if made else "")
        self._brief.setEnabled(has_figures)
        self._study.setEnabled(made is not None)

    def _write_brief(self) -> None:
        if shown := self._shown:
            work = shown.estimate.match.work
            open_brief(self._context, self, published=shown.flaw, work=work, fleet=shown.fleet)

    def _open_study(self) -> None:
        if self._shown:
            self._context.template_wanted.emit(self._shown.estimate.study.name)
