"""Every review's preflight: rows as they finish, alike ones together, and buttons that mend failures."""

import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from patchcost.drivers.servicing import PENDING_RESTART
from patchcost.drivers.target import Target
from patchcost.model.evidence import Check
from patchcost.model.machine import Login
from patchcost.model.remedies import TO_SETTINGS, EditMachine
from patchcost.operations.editing import edit_machine, set_login
from patchcost.study.single_steps import plan_alone
from patchcost_ui.desktop import plan_review
from patchcost_ui.desktop.checks import ChecksView
from patchcost_ui.desktop.dialogs import Dialog
from patchcost_ui.desktop.holding import hold_pick
from patchcost_ui.desktop.plan_review import PlanReview
from patchcost_ui.desktop.tasks import running_tasks
from tests.desktop.test_continuing import halt
from tests.desktop.test_wizard import short_study
from tests.lab.practice import GUESTS
from tests.lab.running import run_alone
from tests.lab.vsphere.depots import make_depot
from tests.lab.vsphere.peer import vsphere  # noqa: F401
from tests.vsphere.test_studies import ESXI_8

FIRST, SLOW = GUESTS


@pytest.fixture(autouse=True)
def impatient(admin):
    admin.timeout_s = 40


@pytest.fixture
def gates(monkeypatch):
    """A machine that is given an event here is slow: its checks wait for that."""
    events, real = {}, Target.preflight

    def preflight(target, needs, running=True):
        if event := events.get(target.name):
            event.wait(60)
        yield from real(target, needs, running)
        if target.is_vm:
            yield Check(target.name, "DRS", "warn", "DRS may move it.", TO_SETTINGS)

    monkeypatch.setattr(Target, "preflight", preflight)
    yield events
    for event in events.values():
        event.set()


def open_review(admin, names, **step):
    dialog, review, hold = (
        Dialog(admin.window, "Step", "Start"),
        PlanReview(admin.window.context),
        hold_pick(),
    )

    def again():
        chosen = hold.value()
        review.review(lambda lab: plan_alone(lab, names, hold=chosen, **step))

    review.fixes.offer_hold(hold, again)
    dialog.add(hold, review)
    dialog.open()
    dialog.resize(800, 700)
    again()
    return review


def problems(admin):
    return [row[:3] for row in admin.rows("Checks") if row[0] != "Passed"]


def finished(admin):
    admin.wait(lambda: admin.all("Preflight") and "passed" in admin.text("Preflight"), "the preflight", 30)
    admin.settle()


def test_rows_appear_as_they_finish_and_nothing_is_approved_before_the_last(practice, admin, gates):
    gates[SLOW] = threading.Event()
    review = open_review(admin, [FIRST, SLOW], cold_boot=True)
    admin.wait(lambda: ("Warning", FIRST, "DRS") in problems(admin), "the first machine's rows", 20)
    admin.wait(lambda: admin.text("Still checking") == f"Still checking {SLOW}", "what is left", 20)
    assert review.approved is None and "not finished" in admin.text("Preflight")
    gates[SLOW].set()
    finished(admin)
    assert review.approved and not admin.all("Still checking")
    assert problems(admin) == [("Warning", f"{FIRST} and {SLOW}", "DRS")]
    admin.find("Checks").topLevelItem(0).setExpanded(True)
    assert [row[1] for row in problems(admin)[1:]] == [FIRST, SLOW]


def test_an_outdated_preflight_shows_no_row_and_approves_nothing(practice, admin, gates):
    old_gate = gates[SLOW] = threading.Event()
    review = open_review(admin, [FIRST, SLOW], cold_boot=True)
    admin.wait(lambda: problems(admin) and SLOW in admin.text("Still checking"), "the first machine's rows")
    [old] = running_tasks()
    gates[FIRST] = threading.Event()
    review.review(lambda lab: plan_alone(lab, [FIRST], cold_boot=True))
    assert admin.rows("Checks") == []
    admin.wait(lambda: review.plan, "the new preflight to begin")
    old_gate.set()
    admin.wait(lambda: not old.running, "the old preflight to end")
    assert review.approved is None and not problems(admin)
    gates[FIRST].set()
    finished(admin)
    assert problems(admin) == [("Warning", FIRST, "DRS")]


def test_a_plan_for_other_machines_is_checked_whatever_the_caller_says(practice, admin):
    review = open_review(admin, [FIRST], cold_boot=True)
    finished(admin)
    review.review(lambda lab: plan_alone(lab, [SLOW], cold_boot=True), same_machines=True)
    _, checks = admin.wait(lambda: review.approved, "the second preflight", 20)
    assert SLOW in {check.machine for check in checks}


def test_accepting_one_irreversible_change_does_not_accept_another(practice, admin):
    def warning_of(text):
        return lambda lab: plan_alone(lab, [FIRST], cold_boot=True).model_copy(
            update={"irreversible": (text,)}
        )

    review = open_review(admin, [FIRST], cold_boot=True)
    review.review(warning_of("A patch"))
    finished(admin)
    admin.fill({"Accept what cannot be undone": True})
    assert review.approved
    review.review(warning_of("Firmware"))
    finished(admin)
    assert review.approved is None


def test_two_hundred_different_failures_get_buttons_only_where_they_are_seen(admin):
    names = [first + second for first in "abcdefghij" for second in "abcdefghijklmnopqrst"]
    checks = [
        Check(f"vm-{name}", "Connection", "fail", f"No route to {name}.", (EditMachine(name),))
        for name in names
    ]
    dialog, view, pressed = Dialog(admin.window, "Checks", "Close"), ChecksView(lambda _: True), []
    view.remedy_chosen.connect(pressed.extend)
    dialog.add(view)
    dialog.open()
    view.set_checks([Check("vm", "linux.cmdline", "pass", "It can be set."), *checks])
    admin.wait(lambda: len(admin.rows("Checks")) == 201 and admin.all("Edit aa"), "all rows")
    assert len(view.findChildren(QPushButton)) < 20
    assert "Kernel arguments" in view.topLevelItem(200).data(0, Qt.ItemDataRole.AccessibleTextRole)
    admin.wait(lambda: view.scrollToBottom() or admin.all("Edit jt"), "the last row's button")
    admin.click("Edit jt")
    assert pressed == [EditMachine("jt")]


@pytest.mark.slow
def test_restoring_waits_for_its_preflight(lab, practice, admin, gates):
    halt(lab, practice)
    gates[FIRST] = threading.Event()
    admin.click("Restore the lab")
    admin.wait(lambda: admin.all("Checks") and admin.rows("Checks"), "the first row", 20)
    assert not admin.find("Restore").isEnabled()
    gates[FIRST].set()
    finished(admin)
    assert admin.find("Restore").isEnabled()


@pytest.mark.slow
def test_a_failure_leads_to_the_step_or_the_run_at_fault(lab, practice, admin, gates):
    short_study(admin, lab)
    halt(lab, practice)
    admin.tab("Steps", "Review")
    finished(admin)
    assert not admin.find("Start").isEnabled()
    admin.click("Edit the settings")
    steps = admin.find("Steps")
    assert steps.tabText(steps.currentIndex()) == "Configure"
    admin.tab("Steps", "Review")
    admin.click("Go to that run")
    admin.wait(lambda: admin.window.place == "run", "the run's page", 20)


@pytest.mark.slow
def test_fix_all_allows_ssh_takes_a_login_and_holds_the_host_with_one_more_preflight(
    vsphere,  # noqa: F811
    lab,
    admin,
    monkeypatch,
    tmp_path,
):
    peer = vsphere(vms=2, hosts=2).add_to(lab, ssh=False)
    admin.passwords[peer.user] = peer.password
    host, runs, real = peer.host.name, [], plan_review.preflight
    monkeypatch.setattr(plan_review, "preflight", lambda *given: runs.append(1) or real(*given))
    depot = make_depot(tmp_path / "depot.zip")
    review = open_review(admin, [host], patch={"kind": "vsphere.depot", "depot": str(depot)}, cold_boot=True)
    finished(admin)
    assert {row[2] for row in problems(admin) if row[0] == "Failed"} == {"SSH", "Other VMs"}

    admin.click("Start SSH when needed")
    assert "The first use is the preflight's trial login" in admin.on_screen()
    admin.click("Cancel")
    assert "start_ssh" not in lab.inventory.machine(host).options and len(runs) == 1

    admin.click("Hold the host: shut down other VMs")
    admin.click("Cancel")
    assert review.plan.hold is None

    admin.click("Fix all")
    assert "move other VMs" in admin.on_screen()
    admin.click("Apply")
    admin.find("Password")
    admin.fill({"User": "root", "Password": peer.ssh_password})
    assert (peer.changes, len(runs)) == ([], 1)
    admin.click("Save")
    assert admin.text("Fingerprint") == peer.ssh_fingerprint
    assert len(runs) == 2 and peer.ssh_password not in peer.passwords_seen
    admin.click("Cancel")
    admin.click("Show the fingerprint")
    admin.click("Approve")
    finished(admin)
    assert not [row for row in problems(admin) if row[0] == "Failed"]
    assert review.plan.hold.others == "move" and peer.count("move") == 0
    assert lab.inventory.machine(host).options == {"ssh_port": peer.ssh_port, "start_ssh": True}


@pytest.mark.slow
def test_a_refused_login_and_a_changed_key_are_corrected_from_the_review(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=1).add_to(lab)
    set_login(lab.inventory, admin.window.context.secrets, "vcenter", Login(peer.user, password="wrong"))
    edit_machine(lab.inventory, "vcenter", pins={"main": peer.host_https.certificate.fingerprint})
    review = open_review(admin, ["desktop-1"], cold_boot=True)
    finished(admin)
    admin.click("Edit vcenter")
    admin.find("Forget the fingerprints")  # which lies under More options
    admin.fill({"Forget the fingerprints": True})
    admin.click("Save")
    admin.click("Approve")
    admin.click("Enter the login for vcenter")
    admin.find("Notes")
    admin.fill({"Password": peer.password})
    admin.click("Save")
    admin.wait(lambda: review.approved, "the preflight to pass", 30)


@pytest.mark.slow
def test_a_plan_that_cannot_be_made_has_a_button(vsphere, lab, admin, tmp_path):  # noqa: F811
    peer, edited = vsphere(vms=1).add_to(lab), []
    depot = {"kind": "vsphere.depot", "depot": str(tmp_path / "gone.zip")}
    review = open_review(admin, [peer.host.name], patch=depot)
    review.fixes.offer_editing(lambda part, _: edited.append(part))
    admin.click("Edit the patch")
    assert edited == ["Patch"] and "gone.zip does not exist" in admin.problem()


@pytest.mark.slow
def test_a_whole_cluster_is_not_rebooted_before_that_is_accepted(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=1, hosts=2).add_to(lab)
    admin.passwords[peer.user] = peer.password
    admin.pick_machines(lab.machine(peer.host.name).parent)
    admin.click("Cold boot")
    admin.fill({"Other VMs on the host": "shut-down"})
    admin.click("Review")
    finished(admin)
    assert "No host is left to run its VMs" in admin.text("Outage")
    assert not admin.find("Start").isEnabled()
    admin.fill({"Accept that the hosts go down together": True})
    assert admin.find("Start").isEnabled()


@pytest.mark.slow
def test_a_pending_restart_leads_to_a_cold_boot_that_it_does_not_block(practice, admin, monkeypatch):
    pending = Check(FIRST, PENDING_RESTART, "fail", "Restart first.")
    monkeypatch.setattr(Target, "preflight", lambda target, *_: [pending] if target.is_vm else [])
    review = open_review(admin, [FIRST], settings={"linux.cmdline": "nopti"}, cold_boot=True)
    finished(admin)
    assert review.approved is None
    admin.click("Cold-boot first")
    assert admin.text("Applies to") == f"On {FIRST}."
    for cuts_power in True, False:
        admin.fill({"Cut the power of a VM that does not shut down": cuts_power})
        admin.click("Review")
        finished(admin)
        assert admin.find("Start").isEnabled() != cuts_power
        admin.click("Back")


@pytest.mark.slow
def test_a_review_that_was_left_is_checked_again_after_a_run(lab, practice, admin):
    short_study(admin, lab)
    admin.tab("Steps", "Review")
    finished(admin)
    assert admin.find("Start").isEnabled()
    admin.go("Inventory")
    halt(lab, practice)
    admin.window.context.runs_changed.emit()
    admin.go("Studies")
    assert not admin.find("Start").isEnabled()
    admin.find("Go to that run")


@pytest.mark.slow
def test_an_undo_says_that_a_clusters_hosts_go_down_together(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=1, hosts=2).add_to(lab)
    admin.passwords[peer.user], admin.passwords["root"] = peer.password, peer.ssh_password
    cluster = lab.machine(peer.host.name).parent
    run = run_alone(lab, [cluster], settings={"vsphere.scheduler": "scav1"}, cold_boot=True, hold="shut-down")
    assert run.state == "done", run.message
    admin.window.context.runs_changed.emit()
    admin.go("Inventory")
    admin.click("Undo the last step")
    finished(admin)
    assert "go down together" in admin.text("Outage") and "one host at a time" not in admin.text("Outage")
    assert not admin.find("Undo").isEnabled()
    admin.fill({"Accept that the hosts go down together": True})
    assert admin.find("Undo").isEnabled()


@pytest.mark.slow
def test_a_vsan_mode_and_an_outdated_inventory_are_mended_by_their_buttons(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=3, hosts=3, storage="vsan", **ESXI_8)
    peer.migrate(peer.vms[2], peer.hosts[1])
    peer.add_to(lab, ssh=False, vsan_mode="full_data_migration")
    admin.passwords[peer.user], host = peer.password, peer.host.name
    peer.migrate(peer.vms[2], peer.host)
    review = open_review(admin, [host], cold_boot=True)
    finished(admin)
    admin.click("Hold the host: shut down other VMs")
    admin.click("Apply")
    admin.click("Set vSAN data migration to 'Ensure accessibility'")
    admin.click("Apply")
    admin.wait(lambda: lab.inventory.machine(host).options.get("vsan_mode"), "the option")
    finished(admin)
    assert lab.inventory.machine(host).options["vsan_mode"] == "ensure_accessibility"
    assert [row[2] for row in problems(admin) if row[0] == "Failed"] == ["Other VMs"]
    admin.click("Refresh vcenter")
    admin.wait(lambda: review.approved, "the preflight to pass", 30)
    assert lab.inventory.machine("desktop-3").parent == host
