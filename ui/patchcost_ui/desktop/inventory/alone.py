"""Patch, Configure, Cold boot and Test for the selected machines, without a study."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from patchcost.drivers import registry
from patchcost.model.machine import Machine
from patchcost.study.offers import takers
from patchcost.study.schema import PatchUse
from patchcost.study.single_steps import plan_alone
from patchcost.waiting import Cancel, Progress
from patchcost.wording import listed
from patchcost.workloads.preparation import preparation_keys, with_preparation
from patchcost.workloads.registry import workload
from patchcost.workloads.server import ServerWorkload
from patchcost_ui.desktop import choosing
from patchcost_ui.desktop.choosing import Chooser, ParamsForm, SettingEditor
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, explain
from patchcost_ui.desktop.editors import Pick, Switch
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.forms import ModelForm, show_field
from patchcost_ui.desktop.inventory.running_vms import RunningVms
from patchcost_ui.desktop.lists import Entry
from patchcost_ui.desktop.plan_review import PlanReview
from patchcost_ui.desktop.starting import start_plan
from patchcost_ui.desktop.studies.patch import UNDO
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Label,
    SimulatedBanner,
    button,
    column,
    explained,
    holder,
    named,
    scrolling,
)

Asked = Callable[[], dict[str, Any] | None]
"""The arguments of `plan_alone`, or None while the form is wrong."""


class _StepDialog(Dialog):
    """First the form, then the review.

    `machines` get the step. `others` were selected too, but do not take it. `boots` is the switch for a cold
    boot, or says whether there is one.
    """

    def __init__(
        self,
        context: Context,
        title: str,
        machines: Sequence[Machine],
        asked: Asked,
        *form: QWidget,
        boots: Switch | bool = True,
        others: Sequence[Machine] = (),
    ) -> None:
        self._names = [machine.name for machine in machines]
        super().__init__(context.window, title, "Review", width=760)
        explained(self, "window.md#one-step-without-a-study")
        self._context, self._asked = context, asked
        self._review = PlanReview(context)
        self._review.changed.connect(self._enable)
        self._review.fixes.offer_editing(self._go_back_to, ["Patch", "Configure", "Cold boot", "Test"])
        guests = [vm for vm in others if vm.parent in self._names]
        self._guests = [vm.name for vm in guests]
        self._vms = vms = RunningVms(context, [*machines, *guests] if boots else ())
        if isinstance(switch := boots, Switch):
            switch.changed.connect(lambda: vms.setEnabled(switch.value()))
            vms.setEnabled(switch.value())
        self._pages = QStackedWidget()
        self._pages.addWidget(scrolling(holder(column(*form, vms, STRETCH))))
        self._pages.addWidget(self._review)
        self._back, self._start = (
            button("Back", lambda: self._turn(0)),
            button("Start", self._start_run, "play", primary=True),
        )
        self.buttons.insertWidget(0, self._back)
        self.buttons.addWidget(self._start)
        simulated = SimulatedBanner()
        who = named(Label(_who(machines, guests, others), "muted"), "Applies to")
        self.add(who, simulated, Flexible(self._pages, 360))
        simulated.setVisible(any(machine.simulated for machine in machines))
        self._turn(0)
        self.open()

    def submit(self) -> None:
        if (arguments := self._asked()) is not None:
            self._turn(1)
            arguments |= {"hold": self._vms.hold(), "guests": self._guests if self._vms.isEnabled() else ()}
            self._review.fixes.offer_hold(self._vms.pick if self._may_hold() else None, self.submit)
            self._review.review(lambda lab: plan_alone(lab, self._names, **arguments))

    def _go_back_to(self, _: str, key: str) -> None:
        self._turn(0)
        show_field(self._pages, key)

    def _may_hold(self) -> bool:
        return self._vms.isEnabled() and not self._vms.isHidden()

    def _turn(self, page: int) -> None:
        self._review.stop()
        self._pages.setCurrentIndex(page)
        self.action.setVisible(page == 0)
        self._back.setVisible(page == 1)
        self._start.setVisible(page == 1)
        self.problem.say("")

    def _enable(self) -> None:
        self._start.setEnabled(self._review.approved is not None)

    def _start_run(self) -> None:
        if plan := self._review.approved:
            self._start.setEnabled(False)
            failed = lambda error: self.problem.say(explain(error))  # noqa: E731
            start_plan(self._context, plan, self.accept, failed).ended.connect(self._enable)


def _who(machines: Sequence[Machine], guests: Sequence[Machine], others: Sequence[Machine]) -> str:
    sentences = [f"On {listed(machine.name for machine in machines)}."]
    restarting = [vm.name for vm in guests]
    if restarting:
        sentences.append(f"A cold boot also shuts down and starts {listed(restarting)}.")
    if left_out := [machine.name for machine in others if machine.name not in restarting]:
        sentences.append(f"It does not apply to {listed(left_out)}.")
    return " ".join(sentences)


def _switch(text: str, on: bool) -> Switch:
    switch = Switch(text, text)
    switch.set_value(on)
    return switch


def _choose(
    context: Context,
    parent: QWidget,
    machines: Sequence[Machine],
    title: str,
    entries: list[Entry],
    then: Callable[[str, Sequence[Machine], Sequence[Machine]], object],
) -> None:
    """Offers what any of the machines takes. `then` is given the key, those that take it, and the others."""

    def ask(progress: Progress, cancel: Cancel) -> dict[str, list[Machine]]:
        with context.lab(progress, cancel) as lab:
            return takers(lab, machines)

    def show(found: dict[str, list[Machine]]) -> None:
        def chosen(_: str, key: str) -> None:
            taking = found.get(key, machines)  # where none takes it, the review says why
            names = {machine.name for machine in taking}
            others = [machine for machine in machines if machine.name not in names]
            choosing.complete_key(parent, key, lambda whole_key: then(whole_key, taking, others))

        Chooser(parent, title, entries, chosen, {"": found.keys()}, "Choose")

    context.run("Looking at the machines", ask, show)


def patch(context: Context, parent: QWidget, machines: Sequence[Machine]) -> None:
    def fill_in(kind: str, taking: Sequence[Machine], others: Sequence[Machine]) -> None:
        spec = registry.patch_spec(kind)
        form, boot = ParamsForm(spec.params, {}, Path()), _switch("Cold-boot afterwards", True)
        undo = ModelForm(
            PatchUse,
            only=["undo"] if spec.on != "host" else [],  # a host has no snapshots
            custom={"undo": Pick("", UNDO)},
            texts={"undo": ("Undo", "Without snapshots it stays installed.")},
        )

        def asked() -> dict[str, Any] | None:
            use = {"kind": kind, **form.value(), **undo.value()}
            return {"patch": use, "cold_boot": boot.value()} if form.check() else None

        about = Label(spec.description, "muted")
        _StepDialog(
            context, f"Patch: {spec.title}", taking, asked, about, form, undo, boot, boots=boot, others=others
        )

    _choose(context, parent, machines, "Choose a patch", choosing.patch_entries(), fill_in)


def configure(context: Context, parent: QWidget, machines: Sequence[Machine]) -> None:
    def fill_in(key: str, taking: Sequence[Machine], others: Sequence[Machine]) -> None:
        spec = registry.setting_spec(key)
        editor, boot = (
            SettingEditor(spec, spec.example_on(taking), taking),
            _switch("Cold-boot afterwards", spec.effect != "live"),
        )
        boot.setEnabled(spec.effect != "while_off")

        def asked() -> dict[str, Any] | None:
            return (
                None if editor.problem() else {"settings": {key: editor.value()}, "cold_boot": boot.value()}
            )

        note = Label("It stays in effect until you choose Undo in the inventory.", "muted")
        _StepDialog(
            context, f"Configure: {spec.title}", taking, asked, editor, note, boot, boots=boot, others=others
        )

    _choose(context, parent, machines, "Choose a setting", choosing.setting_entries(), fill_in)


def cold_boot(context: Context, parent: QWidget | None, machines: Sequence[Machine]) -> None:
    force = _switch("Cut the power of a VM that does not shut down", False)
    text = (
        "A VM is shut down and powered on again. A machine whose power PatchCost cannot switch, such as a host "
        "with no BMC attached, is only rebooted, and the evidence says so."
    )
    _StepDialog(
        context,
        "Cold boot",
        machines,
        lambda: {"cold_boot": True, "force_power_off": force.value()},
        Label(text),
        force,
    )


def test(context: Context, parent: QWidget, machines: Sequence[Machine]) -> None:
    def fill_in(_: str, kind: str) -> None:
        chosen = workload(kind)
        form = ModelForm(with_preparation(chosen.params), advanced=preparation_keys(chosen.params))
        if isinstance(chosen, ServerWorkload):  # a client needs a study, which has roles
            form.editors["client"].setEnabled(False)

        def asked() -> dict[str, Any] | None:
            return {"workload": {"kind": kind, **form.value()}} if form.check() else None

        _StepDialog(
            context,
            f"Test: {chosen.title}",
            machines,
            asked,
            Label(chosen.description, "muted"),
            form,
            boots=False,
        )

    Chooser(parent, "Choose a workload", choosing.workload_entries(), fill_in, action="Choose")
