"""Repeating a run on my machines: fill its roles, see what differs and every command, then start."""

from collections.abc import Mapping

from PySide6.QtWidgets import QCheckBox, QStackedWidget, QWidget
from shiboken6 import isValid

from patchcost.operations.rerun import Original
from patchcost.operations.role_candidates import RoleCandidates
from patchcost.runs.catalogue import open_run
from patchcost.runs.summary import summarize
from patchcost.study.launchers import may_stay_empty
from patchcost.study.plan import Binding
from patchcost.waiting import Cancel, Progress
from patchcost.wording import listed
from patchcost_ui.desktop import holding
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, explain
from patchcost_ui.desktop.editors import Line
from patchcost_ui.desktop.fields import Fields
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.lists import Entry, EntryList
from patchcost_ui.desktop.plan_review import PlanReview, text_view
from patchcost_ui.desktop.results.rerun_files import PatchFilesForm
from patchcost_ui.desktop.starting import start_plan
from patchcost_ui.desktop.studies.machine_picker import MachinePicker
from patchcost_ui.desktop.tasks import TaskBar, run_task
from patchcost_ui.desktop.widgets import (
    Banner,
    Label,
    SimulatedBanner,
    button,
    clear,
    column,
    explained,
    holder,
    named,
    row,
    scrolling,
)

_WARNING = "Someone else may have written this study. Read every command before you start it."


def rerun(context: Context, parent: QWidget, run_id: str) -> None:
    def work(progress: Progress, cancel: Cancel) -> tuple[Original, dict[str, Binding], RoleCandidates, bool]:
        original = Original.of_run(store := open_run(context.home, run_id))
        imported = summarize(context.home, store).imported
        with context.lab(progress, cancel) as lab:
            # A bundle's names never choose machines, but a run made here is offered its own again.
            known = {machine.name for machine in lab.inventory.machines()}
            own = {
                role: binding
                for role, binding in original.roles.items()
                if not imported and known >= set(binding.machines)
            }
            return (
                original,
                original.with_defaults(own, lab),
                RoleCandidates(lab.inventory.machines()),
                imported,
            )

    context.run("Reading the study", work, lambda found: RerunDialog(context, parent, *found))


class RerunDialog(Dialog):
    def __init__(
        self,
        context: Context,
        parent: QWidget,
        original: Original,
        roles: Mapping[str, Binding],
        candidates: RoleCandidates,
        imported: bool,
    ) -> None:
        super().__init__(parent, "Rerun on my machines", "Next", width=820)
        explained(self, "bundles.md#rerunning")
        self._context, self._original, self._candidates = context, original, candidates
        self._machines = machines = list(candidates.machines.values())
        self._bindings = dict(roles)
        self._roles = EntryList("Roles")
        self._roles.setFixedWidth(190)
        self._roles.currentRowChanged.connect(self._show_role)
        self._role = column()
        self._files = PatchFilesForm(original)
        self._files.checked.connect(self._offer)
        self._hold, others = holding.hold_pick(), Fields()
        others.add(holding.TITLE, self._hold, holding.NOTE)
        others.setHidden(not holding.any_can_be_held(machines))
        self._review, self._differences = PlanReview(context), text_view("What differs")
        self._review.add_tab(self._differences, "What differs")
        self._review.changed.connect(self._offer)
        self._review.fixes.offer_hold(self._hold, self._review_the_plan)
        self._review.fixes.has_fields = False
        self._review.fixes.offer_editing(
            self._go_back_to, ["Machines", "Patch"] if original.files else ["Machines"]
        )
        self._read = named(QCheckBox("I have read every command"), "I have read every command")
        self._read.toggled.connect(self._offer)
        self._guided = named(QCheckBox("Ask me before each change"), "Ask before each change")
        self._pages = QStackedWidget()
        self._first = holder(column(row(self._roles, self._role, spacing=14, grow=self._role), others))
        self._last = holder(
            column(self._review, row(self._read, self._guided, spacing=24, grow=self._guided))
        )
        self._pages.addWidget(self._first)
        self._pages.addWidget(scrolling(self._files))
        self._pages.addWidget(self._last)
        self._order = [0, 1, 2] if original.files else [0, 2]
        self._simulated = SimulatedBanner()
        self.add(
            Label(f"{original.study.name}. {_WARNING}" if imported else original.study.name, "muted"),
            self._simulated,
            Flexible(self._pages, 400),
        )
        self._back, self._progress = button("Back", self._go_back), TaskBar()
        self.buttons.insertWidget(0, self._progress, 1)
        self.buttons.insertWidget(self.buttons.count() - 1, self._back)
        self.action.setDefault(False)
        self._list_roles()
        self._show_role()
        self.open()

    def _filled(self, role: str) -> str:
        binding = self._bindings.get(role, Binding())
        return f"Pool: {binding.pool}" if binding.pool else listed(binding.machines)

    def _entry(self, role: str) -> Entry:
        if not (who := self._filled(role)):
            return Entry(role, role, "No machine yet", "circle-outline", "muted")
        if self._original.shutdown_warning(role):  # a role may come filled, and never be opened
            return Entry(role, role, f"Shuts down {who}", "alert", "warn")
        return Entry(role, role, who, "check-circle", "good")

    def _list_roles(self) -> None:
        self._roles.set_entries([self._entry(role) for role in self._original.study.roles])
        chosen = {name for binding in self._bindings.values() for name in binding.machines}
        self._simulated.setVisible(
            any(machine.simulated and machine.name in chosen for machine in self._machines)
        )
        self._offer()

    def _show_role(self) -> None:
        role = self._roles.key
        spec, theirs = self._original.study.roles[role], self._original.roles.get(role, Binding())
        binding = self._bindings.get(role, Binding())
        reasons = self._candidates.reasons(self._original.study.model_dump(exclude_none=True), role)
        fitting = [self._candidates.machines[name] for name in reasons]
        picker = MachinePicker(fitting, binding.machines, spec.platform, reasons)
        pool, pooled = Line("Pool"), Fields()
        pool.set_value(binding.pool)
        pooled.add("Or a pool", pool, "A broker's pool, a folder, or a name pattern such as VDI-*.")

        def bind() -> None:
            self._bindings[role] = (
                Binding(pool=pool.value()) if pool.value() else Binding(machines=picker.names)
            )
            self._list_roles()

        picker.changed.connect(bind)
        pool.changed.connect(bind)
        about = [
            spec.description[:300],
            f"In the original: {listed(theirs.machines) or theirs.pool or 'none'}.",
        ]
        about += [] if fitting else ["Your inventory has no machine for it yet. Add one there first."]
        clear(self._role)
        self._role.addWidget(Label("\n".join(filter(None, about))))
        if warning := self._original.shutdown_warning(role):
            self._role.addWidget(named(Banner(warning, "warn"), "Shutdown warning"))
        self._role.addWidget(picker, 1)
        self._role.addWidget(pooled)
        pooled.setHidden(spec.type != "vm" and not theirs.pool)

    def _offer(self) -> None:
        reviewing = self._pages.currentWidget() is self._last
        self._back.setVisible(self._pages.currentWidget() is not self._first)
        self.action.setText("Start the rerun" if reviewing else "Next")
        self.action.setAccessibleName(self.action.text())
        if reviewing:
            self.action.setEnabled(self._review.approved is not None and self._read.isChecked())
        elif self._pages.currentWidget() is not self._first:
            self.action.setEnabled(self._files.are_found)
        else:
            study = self._original.study.model_dump()
            self.action.setEnabled(
                all(self._filled(role) or may_stay_empty(study, role) for role in study["roles"])
            )

    def _go_back(self) -> None:
        self._review.stop()
        self._turn(-1)

    def _go_back_to(self, part: str, _: str) -> None:
        self._go_back()
        if part == "Machines" and self._pages.currentWidget() is not self._first:
            self._go_back()

    def _turn(self, pages: int) -> None:
        self._pages.setCurrentIndex(self._order[self._order.index(self._pages.currentIndex()) + pages])
        self.problem.say("")
        self._offer()

    def submit(self) -> None:
        if self._pages.currentWidget() is self._last:
            self._start()
            return
        self._turn(1)
        if self._pages.currentWidget() is self._last:
            self._review_the_plan()

    def _review_the_plan(self) -> None:
        roles, folder, chosen = dict(self._bindings), self._files.folder, self._files.chosen

        def compare(progress: Progress, cancel: Cancel) -> list[str]:
            with self._context.lab(progress, cancel) as lab:
                return self._original.differences(roles, lab)

        def show(lines: list[str]) -> None:
            self._differences.setPlainText("\n".join(lines) or "Nothing that was recorded differs.")
            self._review.tabs.setTabText(self._review.tabs.count() - 1, f"What differs ({len(lines)})")

        self._read.setChecked(False)
        self._review.tabs.setCurrentIndex(1)
        hold = self._hold.value()
        self._review.review(lambda lab: self._original.plan(roles, lab, folder, hold, chosen))
        run_task(self, compare, show, lambda error: self._differences.setPlainText(explain(error)))

    def _start(self) -> None:
        def started() -> None:
            if isValid(self):
                self.accept()

        def failed(error: Exception) -> None:
            if isValid(self):
                self.problem.say(explain(error))

        if approved := self._review.approved:
            self.action.setEnabled(False)
            text, guided = self._original.study_text, self._guided.isChecked()
            task = start_plan(self._context, approved, started, failed, text=text, guided=guided)
            self._progress.watch(task).ended.connect(self._offer)
            self.rejected.connect(task.cancel)
