"""What the wizard fills in, offers and asks for beforehand."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from patchcost.model.evidence import Check
from patchcost.model.state import Status
from patchcost.operations.practice_vdi import add_practice_vdi
from patchcost_ui.desktop import plan_review
from patchcost_ui.desktop.studies import wizard
from patchcost_ui.desktop.tasks import later
from tests.study.test_role_proposals import LAB, vm

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _inventory(lab):
    states = {"meltdown": Status("mitigated", "Mitigation: PTI")}
    lab.inventory.save([replace(machine, mitigations=states) for machine in LAB])


def roles(admin):
    return {entry.key: entry.text for entry in admin.find("Roles").entries if entry.icon == "check-circle"}


def test_a_study_is_filled_from_the_selection_says_so_and_can_be_cleared(admin):
    admin.pick_machines("esx1")
    admin.menu("New study with these")
    assert "esx1" in admin.text("Selection")
    admin.use_template("mds-vdi")
    assert "'desktops' has win1 and win2 (running on esx1)" in admin.text("Filled in")
    admin.step("Machines")
    assert roles(admin) == {"host": "esx1", "desktops": "win1 and win2"}
    admin.click("Clear what was filled in")
    assert (roles(admin), admin.all("Filled in")) == ({}, [])
    admin.click("Back to the studies")
    admin.click("Continue")
    assert roles(admin) == {}


def test_a_reopened_draft_still_says_what_was_filled_in(admin):
    admin.use_template("mds-vdi")
    admin.choose_machines("host", "esx1")
    admin.click("Back to the studies")
    admin.click("Continue")
    assert "'desktops' has win1 and win2 (running on esx1)" in admin.text("Filled in")
    admin.click("Clear what was filled in")
    assert roles(admin) == {"host": "esx1"}


ONLY_BOOTS = """
name = "Boots"
baseline = "Before"
roles.host = { type = "host" }
roles.desktops = { type = "vm", platform = "windows" }
scenarios = [{ name = "Before" }, { name = "After", settings.host."vsphere.scheduler" = "scav1" }]
workloads = [{ kind = "external", role = "desktops", instructions = "Run it.", metric = "score" }]
"""


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The plans that the wizard would start. These machines do not exist, so nothing may contact them."""
    plans = []
    (tmp_path / "boots.toml").write_text(ONLY_BOOTS)
    monkeypatch.setattr(plan_review, "preflight", lambda *_: [Check("esx1", "Connection", "pass", "")])
    monkeypatch.setattr(
        wizard,
        "start_plan",
        lambda context, approved, *_, **__: later(context, lambda: plans.append(approved[0])),
    )
    return plans


def test_start_lists_every_vm_that_was_guessed_even_after_saving(admin, lab, started, tmp_path):
    """The banner names only the first four."""
    lab.inventory.save([*(vm(f"win{n}") for n in range(4, 9)), vm("xchg-mail")])
    admin.pick_machines("esx1")
    admin.open_study(tmp_path / "boots.toml")
    assert "xchg-mail" not in admin.text("Filled in")
    admin.click("Save")
    admin.settle()
    admin.open_study(tmp_path / "boots.toml")
    admin.review()
    admin.click("Start")
    listed = [row[0] for row in admin.rows("Machines filled in")]
    assert listed == ["win1", "win2", "win4", "win5", "win6", "win7", "win8", "xchg-mail"]
    QTest.keyClick(admin.find("Machines filled in"), Qt.Key.Key_Return)
    admin.settle()
    assert started == []
    if admin.dialog:
        admin.click("Cancel")
    admin.click("Start")
    admin.click("Start on these")
    admin.wait(lambda: started, "the start")
    assert sorted(started[0].roles["desktops"].machines) == listed

    admin.open_study(tmp_path / "boots.toml")
    admin.review()
    admin.click("Start")
    admin.wait(lambda: started[1:], "the next start, with no question", 10)


def test_start_does_not_ask_about_machines_that_were_selected(admin, started, tmp_path):
    admin.pick_machines("esx1", "win1")
    admin.open_study(tmp_path / "boots.toml")
    admin.review()
    admin.click("Start")
    admin.wait(lambda: started, "the start", 10)


def test_ticking_a_host_proposes_its_vms_but_never_replaces_the_admins_choice(admin):
    admin.use_template("mds-vdi")
    admin.choose_machines("host", "esx1")
    admin.wait(lambda: "win1 and win2" in admin.text("Filled in"), "the proposal")
    admin.choose_machines("host", "esx2")
    assert roles(admin) == {"host": "esx2", "desktops": "win3"}
    admin.choose_machines("desktops", "win1")
    admin.choose_machines("host", "esx1")
    assert roles(admin) == {"host": "esx1", "desktops": "win1"}


def test_a_role_lists_what_it_cannot_use_only_on_request_with_the_reason(admin):
    admin.use_template("mitigations-off")
    admin.step("Machines")
    assert [row[0] for row in admin.rows("Machines to choose from")] == ["web"]
    admin.click("Show unsupported")
    assert "needs Linux" in {row[0]: row[-1] for row in admin.rows("Machines to choose from")}["esx1"]
    admin.click("Choose all shown")
    assert roles(admin) == {"machine": "web"}


def test_each_mitigation_does_not_offer_esxi_hosts(admin):
    admin.go("Studies")
    admin.select("Studies and templates", "each-mitigation")
    admin.click("Use this template")
    assert admin.rows("Choices") == [("web",)]
    admin.click("Show unsupported")
    admin.select("Choices", "esx1")
    assert "esx1 is not a Linux machine" in admin.on_screen()
    assert not admin.find("Choose").isEnabled()


def test_a_depot_has_no_undo_to_choose(admin):
    admin.use_template("mds-vdi")
    admin.step("Patch")
    assert "It cannot be undone" in admin.text("ESXi offline depot")
    assert not admin.all("Undo")


def test_the_cold_boot_step_asks_for_logins_and_the_hold_and_forgets_the_hold_with_the_host(admin):
    admin.pick_machines("esx1")
    admin.use_template("mds-vdi")
    admin.step("Cold boot")
    assert "no login for win1 and win2" in admin.text("Missing login")
    assert "Running there now: web." in admin.on_screen()
    assert "esx1: maintenance mode and reboot" in admin.on_screen()
    assert admin.text("Other VMs on the host") == "Move them to other hosts"
    admin.fill({"Other VMs on the host": "shut-down"})
    admin.step("Test")
    admin.step("Cold boot")
    assert admin.text("Other VMs on the host") == "Shut them down"
    admin.choose_machines("host", "esx2")
    admin.step("Cold boot")
    assert admin.text("Other VMs on the host") == "Leave them alone"


def test_the_library_names_a_settings_value_as_its_list_does(admin):
    admin.go("Studies")
    admin.select("Studies and templates", "mds-vdi")
    admin.wait(lambda: "CPU scheduler: SCAv1" in admin.on_screen(), "the outline")


def test_the_vdi_practice_labs_hosts_never_take_the_place_of_the_selected_host(admin, lab):
    add_practice_vdi(lab.inventory)
    admin.pick_machines("esx1")
    admin.use_template("mds-vdi")
    admin.step("Machines")
    assert roles(admin)["host"] == "esx1"
