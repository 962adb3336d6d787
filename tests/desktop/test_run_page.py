"""The Run page in the real window, following real runner processes on the practice lab."""

import time

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from patchcost.operations.first_run import add_practice_lab
from patchcost.operations.jobs import starting
from patchcost.platforms.practice import model
from patchcost.platforms.practice.world import VMS, World
from patchcost.runner import control
from patchcost.runner.job import run_detached
from patchcost.runs.catalogue import delete_run, open_run
from patchcost.runs.journal import Entry
from patchcost.runs.store import RunStore, new_info
from patchcost.study.file import parse_study
from patchcost.study.plan import Binding
from patchcost.study.planner import make_plan
from patchcost_ui.cli.commands import runs
from patchcost_ui.desktop.run.marking import Marking
from patchcost_ui.desktop.run.page import RunPage
from tests.lab.made_up_runs import ramp_study
from tests.lab.running import plan_for, run_study
from tests.lab.wizard import Admin

pytestmark = pytest.mark.slow

STUDY = """
name = "<i>PTI</i> & co"
baseline = "on"
blocks = 1
settle_s = 0
roles.guests = {}
workloads = [{ kind = "syscall", role = "guests", seconds = 0.2 }]
[[scenarios]]
name = "on"
[[scenarios]]
name = "<b>off"
settings.guests."linux.cmdline" = "nopti"
expect.guests = { meltdown = "vulnerable" }
"""
VM = VMS[0]


@pytest.fixture
def admin(qtbot, lab, home):
    add_practice_lab(lab)
    with Admin(qtbot, home) as admin:
        yield admin


def start(admin, lab, text=STUDY, guided=True, **options):
    plan = make_plan(
        parse_study(text), {"guests": Binding(machines=(VM,))}, lab, folder=lab.home.root, seed=1, **options
    )
    run_id = run_detached(starting(plan, text, lab, guided=guided), lab.inventory, lab.secrets)
    admin.window.context.show_run(run_id)
    return run_id


def page_of(admin):
    return admin.wait(lambda: admin.window.findChild(RunPage), "the Run page")


def reach(admin, state):
    admin.wait(lambda: admin.text("Run state") == state, state)


def approve_until(admin, enough):
    def probe():
        if enough():
            return True
        for each in admin.all("Continue"):
            each.click()
        return False

    admin.wait(probe, "the run to get far enough")


def arguments(home):
    return World(home).box(VM).disk["cmdline"]


def reach_the_change(admin):
    """The kernel argument is stored, and the runner asks whether to boot."""
    page = page_of(admin)

    def asked_to_boot():
        status = page.run and page.run.status
        return (
            status
            and status.question
            and "Cold boot" in status.question.data["text"]
            and arguments(admin.home)
        )

    approve_until(admin, asked_to_boot)
    admin.wait(lambda: VM in admin.text("Machines still changed"), "the changed machine to be named")


def test_with_no_runs_the_page_says_what_to_do(admin):
    admin.go("Run")
    admin.click("Choose a study")
    assert admin.window.place == "studies"


def test_the_page_shows_the_intervals_and_why_trials_were_skipped(admin, lab, monkeypatch):
    monkeypatch.setattr(model, "NOISE", 0.0005)
    run_study(lab, STUDY.replace("0.2", "0.01").replace("blocks = 1", 'blocks = "auto"'), guests=[VM])
    admin.go("Run")
    baseline, changed = admin.wait(
        lambda: admin.all("Intervals so far") and admin.rows("Intervals so far"), "rows"
    )
    assert baseline[:3] == ("on", "3", "")
    assert (changed[0], changed[2][:2], "it is within tolerance" in changed[4]) == ("<b>off", "+2", True)
    assert not admin.find("Intervals so far").grab().isNull()
    tree = page_of(admin).steps.tree
    skipped = tree.findItems("Skipped", Qt.MatchFlag.MatchExactly, 1)
    assert len(skipped) == 14
    tree.setCurrentItem(next(item for item in skipped if item.text(0).endswith("off")))
    admin.wait(lambda: "Skipped  After 3 rounds" in admin.text("Commands and evidence"), "the reason")
    assert not admin.all("Resume")


def test_a_guided_run_asks_pauses_shows_its_proof_and_leads_to_its_result(admin, lab, home):
    start(admin, lab, quick_look=True)
    reach(admin, "Waiting for you")
    assert admin.text("Run title") == "<i>PTI</i> & co"
    assert admin.all("Simulated") and admin.all("Quick look")
    assert "left" in admin.text("Time left") and "Trial 1 of 2" in admin.text("Present step")
    assert VM in admin.text("Question") and arguments(home) == ""
    admin.click("Pause")
    admin.find("Resume")
    admin.click("Continue")
    reach(admin, "Paused")
    admin.wait(lambda: "A run is paused" in admin.on_screen(), "the sidebar")
    admin.click("Resume")
    page = page_of(admin)
    admin.wait(
        lambda: (VM, "cpu_pct") in page.charts.timeline.series and page.charts.panes[0].traces, "a curve"
    )
    approve_until(admin, lambda: admin.window.place == "results")

    admin.go("Run")
    assert admin.text("Run state") == "Done" and admin.text("Machines still changed") == ""
    assert {state for _, state in admin.rows("Steps")} == {"Done"}
    trial = page.steps.tree.findItems("<b>off", Qt.MatchFlag.MatchEndsWith)[0]
    trial.setExpanded(True)
    page.steps.tree.setCurrentItem(
        next(trial.child(n) for n in range(9) if "Verify" in trial.child(n).text(0))
    )
    admin.wait(
        lambda: f"Proved  {VM}: Meltdown: vulnerable" in admin.text("Commands and evidence"), "the proof"
    )
    marks = page.charts.timeline.marks.all
    tests = {mark.scenario: mark for mark in marks if mark.kind == "test"}
    assert tests["<b>off"].baseline == (tests["on"].start, tests["on"].end)
    assert sum(mark.kind == "boot" for mark in marks) >= 2
    QTest.keyClick(page.steps.tree, Qt.Key.Key_Return)
    assert not page.charts.stack.viewpoint.following


@pytest.mark.long
def test_the_page_outlives_a_killed_runner_and_resumes_it(admin, lab, home):
    start(admin, lab)
    reach_the_change(admin)
    [runner] = [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and "patchcost.runner" in child.cmdline()
        if child.environ()["PATCHCOST_HOME"] == str(home.root)
    ]
    runner.kill()
    reach(admin, "Interrupted")
    assert "runner died" in admin.text("Run message") and not admin.all("Continue")
    assert admin.text("Machines still changed") == f"Still changed: {VM}"
    assert ("Cold boot", "Interrupted") in admin.rows("Steps")
    admin.click("Resume")
    admin.fill({"Ask before each change": False})
    admin.approve("Resume the run")
    admin.wait(lambda: admin.window.place == "results", "the result")
    assert arguments(home) == ""
    assert any(mark.void for mark in page_of(admin).charts.timeline.marks.all)


@pytest.mark.parametrize("restore", [True, False])
def test_stopping_restores_at_once_or_when_asked(admin, lab, home, restore):
    start(admin, lab)
    reach_the_change(admin)
    admin.click("Stop instead")
    admin.fill({"Restore the machines": restore})
    admin.click("Stop")
    reach(admin, "Stopped")
    if not restore:
        assert arguments(home) == "nopti"
        admin.click("Restore")
        admin.wait(lambda: admin.dialog, "the list of changes")
        assert VM in admin.on_screen()
        admin.approve("Restore")
        admin.wait(lambda: not admin.text("Machines still changed"), "the restore")
    assert arguments(home) == ""


def test_the_operator_is_called_from_another_place_and_types_the_answer(admin, lab, home):
    text = STUDY.partition("workloads")[0] + (
        'workloads = [{ kind = "external", role = "guests", instructions = "Run <b>it</b>", metric = "score" }]\n'
        'scenarios = [{ name = "on" }]\n'
    )
    news = []
    admin.window.context.notified.connect(lambda title, _: news.append(title))
    admin.go("Run")
    admin.go("Studies")
    plan = plan_for(lab, text, guests=[VM])
    run_id = run_detached(starting(plan, text, lab), lab.inventory, lab.secrets)
    admin.wait(lambda: "A run needs you" in news, "the call")
    admin.go("Run")
    assert "Run <b>it</b>" in admin.text("Question")
    assert admin.wait_for_run(run_id, answer=lambda question: "1234.5").state == "done"
    assert [score.measurement.value for score in open_run(home, run_id).record().scores] == [1234.5]


def test_a_failed_step_is_shown_with_its_reason(admin, lab):
    run = run_study(lab, STUDY.replace('"nopti"', '"quiet"'), guests=[VM])
    admin.window.context.show_run(run.store.info.id)
    reach(admin, "Failed")
    assert "expected vulnerable" in admin.text("Run message")
    admin.select("Steps", next(title for title, state in admin.rows("Steps") if state == "Discarded"))
    admin.wait(lambda: f"Contradicted  {VM}: Meltdown" in admin.text("Commands and evidence"), "the reason")


def test_a_deleted_or_damaged_run_gives_way(admin, home):
    with RunStore.creating(home, info := new_info("monitor", "Kept")):
        pass
    ramp_study(home)
    admin.wait(lambda: len(admin.window.context.runs) == 2, "both runs")
    admin.window.context.show_run(info.id)
    admin.wait(lambda: admin.text("Run title") == "Kept", "the run")
    admin.go("Studies")
    admin.wait(lambda: page_of(admin)._poller.every_ms is None, "the page to rest")
    delete_run(home, info.id)
    admin.wait(lambda: len(admin.window.context.runs) == 1, "the deletion to be seen")
    admin.go("Run")
    admin.wait(lambda: admin.text("Run title") != "Kept", "the other run")
    (home.runs / "broken").mkdir()
    (home.runs / "broken" / "run.sqlite").write_bytes(b"not a database" * 100)
    admin.window.context.show_run("broken")
    admin.wait(lambda: "damaged" in admin.on_screen(), "the explanation")


def test_a_test_is_set_beside_the_baseline_of_its_block_or_else_the_last_sound_one():
    marking, now = Marking(None, "base"), time.time()
    trials = [
        ("base", 1, True),
        ("new", 1, True),
        ("new", 2, True),
        ("base", 2, True),
        ("base", 3, False),
        ("new", 3, True),
    ]
    for number, (scenario, block, sound) in enumerate(trials, 1):
        for event, data in (
            ("trial_started", {"scenario": scenario, "block": block}),
            ("test", {"workload": "cpu", "start": number, "end": number + 0.5, "machines": []}),
            ("trial_done", {}) if sound else ("trial_void", {"reason": "It restarted."}),
        ):
            marking.add(Entry(0, now, event, None, number, "", data))
    assert [mark.baseline[0] for mark in marking.marks().all if mark.scenario == "new"] == [1, 4, 4]


def test_a_guided_run_can_be_told_to_stop_asking(admin, lab):
    run_id = start(admin, lab)
    admin.click("Continue, and stop asking")
    admin.wait(lambda: not admin.all("Question"), "the answer to be taken")
    assert admin.wait_for_run(run_id).state == "done"
    assert len(open_run(lab.home, run_id).journal(events=["question"])) == 1


def test_a_scenario_that_changed_nothing_is_still_named_when_the_run_has_ended(admin, lab):
    text = STUDY.replace("nopti", "mitigation=off").replace('"vulnerable"', '"mitigated"')
    run_study(lab, text.replace("0.2", "0.01"), guests=list(VMS))
    admin.go("Run")
    admin.wait(lambda: "off' changed nothing" in admin.on_screen(), "the warning")


def test_a_long_wait_says_what_it_is_for_here_and_on_the_command_line(admin, lab, home, capsys):
    run_id = start(
        admin, lab, STUDY.replace("settle_s = 0", "settle_s = 0.1\nidle_cpu_pct = 0.001"), guided=False
    )
    reason = (
        f"Waiting for {VM} to be idle: its CPU stayed above 0.001%, the limit for idle CPU ('idle_cpu_pct')"
    )
    try:
        admin.wait(lambda: reason in admin.on_screen(), "the reason for the wait")
        runs.status(run_id)
        assert reason in capsys.readouterr().out
    finally:
        control.request(home.runs / run_id, "stop")
    reach(admin, "Stopped")
    assert reason not in admin.on_screen()


BY_HAND = STUDY.replace(
    'kind = "syscall", role = "guests", seconds = 0.2',
    'kind = "external", role = "guests", instructions = "Start the load.", metric = "score"',
).replace(
    'name = "on"\n', 'name = "on"\nactions = [{ kind = "operator", role = "guests", do = "Flash it" }]\n'
)


def test_cards_warn_of_what_cannot_be_undone_and_have_a_box_only_for_a_value(admin, lab, home):
    run_id = start(admin, lab, BY_HAND.replace('name = "<b>off"', 'name = "off"\nbuilds_on = "on"'))
    admin.window.resize(960, 540)

    def go_to(words):
        approve_until(admin, lambda: any(words in box.toPlainText() for box in admin.all("Question")))
        assert admin.window.size().toTuple() == (960, 540)
        return bool(admin.all("Cannot be undone")), bool(admin.all("Answer"))

    try:
        assert go_to("(operator) Flash it") == (True, False)
        assert go_to(f"On {VM}:") == (False, False)
        assert go_to("Start the load.") == (False, False)
        assert go_to("enter its score") == (False, True)
    finally:
        control.request(home.runs / run_id, "halt")
    admin.wait(lambda: not admin.all("Question"), "the run to stop")
