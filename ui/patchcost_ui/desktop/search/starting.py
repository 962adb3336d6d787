"""The dialog that starts a search: what to close, on which machines, and then its one review."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QTabWidget, QWidget

from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput
from patchcost.model.machine import Machine
from patchcost.model.remedies import EditStudy, remedies_of
from patchcost.operations.role_candidates import RoleCandidates
from patchcost.operations.search_review import Request, SearchReview, review_search
from patchcost.operations.searching import search_detached, starting_search
from patchcost.search.goal import NOBODY
from patchcost.search.studies import ROLE, built_in_study
from patchcost.sharing.report.document import Block
from patchcost.sharing.report.search_report import review_blocks
from patchcost.study.drafts import Listed
from patchcost.study.file import StudyFile, load_study
from patchcost.study.plan import Binding
from patchcost.validation import validated
from patchcost.waiting import Cancel, Progress
from patchcost_ui.desktop import holding
from patchcost_ui.desktop.checks import first_failure
from patchcost_ui.desktop.context import Context
from patchcost_ui.desktop.dialogs import Dialog, choose_files, explain
from patchcost_ui.desktop.editors import Line, Pick, Switch, read_count, read_number
from patchcost_ui.desktop.fields import Fields, Fold
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.identity import approving
from patchcost_ui.desktop.plan_review import plan_text, text_view
from patchcost_ui.desktop.preflight import Preflight
from patchcost_ui.desktop.results.blocks import Blocks
from patchcost_ui.desktop.studies.machine_picker import MachinePicker
from patchcost_ui.desktop.tasks import Task, TaskBar, later, run_task
from patchcost_ui.desktop.widgets import (
    STRETCH,
    Label,
    SimulatedBanner,
    button,
    clear,
    column,
    heading,
    holder,
    named,
    row,
    scrolling,
)

THREAT_MODELS = (
    ("Only the CVEs above", ""),
    ("Local users are not trusted", "users"),
    ("Guests are not trusted", "guests"),
    ("Neither local users nor guests are trusted", "users,guests"),
    ("Everyone is trusted", NOBODY),
)
BUILT_IN = ("The built-in benchmarks", "")


def number_in(line: Line, title: str, read: Callable[[str], float] = float) -> Any:
    """None where the line is empty. `read` is int or float."""
    if not (text := line.line.text().strip()):
        return None
    value = read_count(text) if read is int else read_number(text)
    if not isinstance(value, int if read is int else int | float):
        raise BadInput(f"{title}: '{text}' is not a {'whole ' if read is int else ''}number.")
    return value


class NewSearchDialog(Dialog):
    """`started` is given the search's id."""

    def __init__(
        self,
        context: Context,
        machines: Sequence[Machine],
        studies: Sequence[Listed],
        started: Callable[[str], object],
    ) -> None:
        super().__init__(context.window, "Find the cheapest safe configuration", "Review", width=820)
        self._context, self._started = context, started
        self._machines = [machine for machine in machines if machine.type in ("host", "vm")]
        self._studies = [BUILT_IN, *((study.name, str(study.path)) for study in studies if not study.problem)]
        self._file: StudyFile | None = None
        self._review: SearchReview | None = None
        self._task: Task | None = None
        self._pickers: dict[str, MachinePicker] = {}
        self._changing: dict[str, Switch] = {}
        self._bar = TaskBar()
        self._pages = QStackedWidget()
        self._pages.addWidget(scrolling(holder(column(*self._form(), STRETCH))))
        self._back = button("Back", lambda: self._turn(0))
        self._start = button("Start", self._start_search, "play", primary=True)
        self.buttons.insertWidget(0, self._back)
        self.buttons.insertWidget(1, self._bar)
        self.buttons.addWidget(self._start)
        self._simulated = SimulatedBanner()
        later(self, self._assemble)

    def _assemble(self) -> None:
        self._pages.addWidget(self._review_tabs())
        self.add(self._simulated, Flexible(self._pages, 560))
        self._turn(0)
        later(self, self._open)

    def _open(self) -> None:
        self.open()
        self._read_study()

    def _form(self) -> list[Any]:
        self._close, self._threats = Line("Must be closed"), Pick("Threat model", THREAT_MODELS)
        self._close.line.setPlaceholderText("CVE-2022-29901, MDS")
        self._only_closable = Switch(
            "Leave out what cannot be closed", "Leave out what no setting can be proved to close"
        )
        self._workload = Pick("Workload", self._studies)
        self._workload.changed.connect(self._read_study)
        self._hours, self._rounds = (
            Line("Time budget (hours)", read_number, narrow=True),
            Line("Confirming rounds", narrow=True),
        )
        self._screening = Line("Screening trials", narrow=True)
        self._hold = holding.hold_pick()
        fields, more = Fields(), Fields()
        fields.add("Must be closed", self._close, "CVEs, common names or advisories, separated by commas.")
        fields.add("Threat model", holder(column(self._threats, self._only_closable, spacing=4)))
        browse = button("Browse…", self._choose_file, name="Browse for a study")
        fields.add(
            "Workload",
            holder(row(self._workload, browse, grow=self._workload)),
            "Choose a study to use its roles and workloads.",
        )
        fields.add("Time budget (hours)", self._hours, "Leave it empty to allow what the search needs.")
        more.add(
            "Confirming rounds",
            self._rounds,
            "Rounds of the last run, which confirms the winner. More are more precise. Default: the study's.",
        )
        more.add("Screening trials", self._screening, "The most trials to spend on finding the winner.")
        if holding.any_can_be_held(self._machines):
            fields.add(holding.TITLE, self._hold, holding.NOTE)
        self._roles = column()
        return [fields, self._roles, Fold("More options", more)]

    def _review_tabs(self) -> QWidget:
        self._plan, self._commands = Blocks("The search"), text_view("Commands")
        self._preflight = Preflight(self._context, self.submit)
        self._preflight.outdated.connect(self._withdraw)
        self._preflight.fixes.offer_hold(self._hold, self.submit)
        self._preflight.fixes.offer_editing(lambda *_: self._turn(0), ["Machines"])
        self._tabs = named(QTabWidget(), "Review")
        note = Label("Each trial takes these steps, with one combination of the settings to try.", "muted")
        self._tabs.addTab(scrolling(holder(column(self._plan, margin=8))), "The search")
        self._tabs.addTab(self._preflight, "Preflight")
        self._tabs.addTab(holder(column(note, self._commands, margin=8)), "Commands")
        return holder(column(self._tabs, self._preflight.foot, grow=self._tabs))

    def _choose_file(self) -> None:
        def add(paths: list[Path]) -> None:
            self._studies.append((paths[0].name, str(paths[0])))
            self._workload.set_choices(self._studies)
            self._workload.set_value(str(paths[0]))
            self._read_study()

        choose_files(self, "Choose a study", add, "Studies (*.toml)")

    def _read_study(self) -> None:
        path = self._workload.value()
        self.action.setEnabled(False)

        def read(*_: object) -> tuple[StudyFile | None, dict[str, dict[str, str]]]:
            file, candidates = load_study(Path(path)) if path else None, RoleCandidates(self._machines)
            study = (file.study if file else built_in_study(False)).model_dump(
                mode="json", exclude_defaults=True
            )
            study |= {"scenarios": [], "cold_boot": True}  # a search makes its own
            return file, {role: candidates.reasons(study, role) for role in study["roles"]}

        self._work("Reading the study", read, lambda found: self._show_roles(*found))

    def _show_roles(self, file: StudyFile | None, reasons: dict[str, dict[str, str]]) -> None:
        self._file, chosen = file, {role: picker.names for role, picker in self._pickers.items()}
        self._pickers, self._changing = {}, {}
        clear(self._roles)
        roles = file.study.roles if file else {ROLE: None}
        for name, role in roles.items():
            fitting = [machine for machine in self._machines if machine.name in reasons[name]]
            picker = MachinePicker(
                fitting, chosen.get(name, ()), role.platform if role else "", reasons[name]
            )
            self._pickers[name] = named(picker, f"Machines of {name}")
            title = row(heading(f"Machines for the role '{name}'" if file else "Machine", 3), STRETCH)
            if len(roles) > 1 and role and not (role.control or role.client or role.keep_off):
                self._changing[name] = Switch(f"Change only {name}", "Change only the ticked roles")
                title.addWidget(self._changing[name])
            self._roles.addLayout(title)
            self._roles.addWidget(picker)
        self.action.setEnabled(True)

    def _work(
        self, title: str, work: Callable[[Progress, Cancel], Any], done: Callable[[Any], object]
    ) -> None:
        if self._task and self._task.running:
            self._task.abandon()
        self.problem.say("")
        failed = approving(self._context, self, lambda: self._work(title, work, done), self._refuse)
        self._task = self._bar.watch(run_task(self, work, done, failed, title))

    def _refuse(self, error: Exception) -> None:
        self.problem.say(explain(error))

    def _request(self) -> Request:
        close, threats = self._close.line.text().strip(), self._threats.value()
        if not (close or threats):
            raise BadInput("Name the CVEs that must be closed, or choose a threat model.")
        for role, picker in self._pickers.items():
            if not picker.names:
                raise BadInput(f"Tick a machine for the role '{role}'.")
        given = {
            "close": [close] if close else [],
            "untrusted": [threats] if threats else [],
            "only_closable": self._only_closable.value(),
            "change": [role for role, switch in self._changing.items() if switch.value()],
            "hours": number_in(self._hours, "Time budget"),
            "rounds": number_in(self._rounds, "Confirming rounds", int),
            "screening_trials": number_in(self._screening, "Screening trials", int),
            "hold": self._hold.value(),
        }
        return validated(Request, given, "The search")

    def submit(self) -> None:
        try:
            request = self._request()
        except BadInput as error:
            self._refuse(error)
            return
        file, roles = (
            self._file,
            {role: Binding(machines=picker.names) for role, picker in self._pickers.items()},
        )

        def work(lab: Lab) -> tuple[SearchReview, list[Block], str]:
            review = review_search(lab, file, roles, request)
            blocks = review_blocks(review.plan, review.hours, review.most_trials, review.longest_s)
            return review, list(blocks), plan_text(review.sample) if review.sample else ""

        def refused(error: Exception) -> None:
            is_in_the_form = all(isinstance(remedy, EditStudy) for remedy in remedies_of(error))
            if is_in_the_form or not self._preflight.show_refusal(error):
                self._turn(0)
            self._refuse(error)

        self._turn(1)
        self._tabs.setCurrentWidget(self._preflight)
        self._preflight.run(work, lambda reviewed: reviewed[0].checks, self._show_review, refused)

    def _show_review(self, reviewed: tuple[SearchReview, list[Block], str]) -> None:
        review, blocks, commands = reviewed
        self._plan.set_blocks(blocks)
        self._commands.setPlainText(commands)
        self._simulated.setVisible(review.plan.simulated)
        if failure := first_failure(review.checks):
            self.problem.say(textwrap.shorten(f"Cannot start. {failure}", 200, placeholder="…"))
            return
        self._tabs.setCurrentIndex(0)
        if review.plan.is_hopeless:
            advice = (
                ""
                if len(review.plan.out_of_reach) == len(review.plan.asked)
                else " Go back to leave those out."
            )
            self.problem.say(f"No setting can be proved to close all that was asked.{advice}")
        else:
            self._review = review
            self._start.setEnabled(True)

    def _turn(self, page: int) -> None:
        self._preflight.forget()
        self._pages.setCurrentIndex(page)
        self.action.setVisible(page == 0)
        self._back.setVisible(page == 1)
        self._start.setVisible(page == 1)

    def _withdraw(self) -> None:
        self._review = None
        self._plan.set_blocks([])
        self._commands.clear()
        self._start.setEnabled(False)
        self._simulated.hide()
        self.problem.say("")

    def _start_search(self) -> None:
        if (review := self._review) is None:
            return
        context = self._context

        def work(progress: Progress, cancel: Cancel) -> str:
            with context.lab(progress, cancel) as lab:
                job = starting_search(review, lab)
            cancel.check()
            return search_detached(job, context.inventory, context.secrets)

        def done(search_id: str) -> None:
            self._started(search_id)
            self.accept()

        self._start.setEnabled(False)
        self._work("Starting the search", work, done)
        assert self._task
        self._task.ended.connect(self._offer_again)

    def _offer_again(self) -> None:
        self._start.setEnabled(self._review is not None)
