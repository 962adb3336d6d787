"""The buttons of a preflight: each is offered where it can help, and leads to the field at fault."""

import pytest

from patchcost.drivers.target import Target
from patchcost.model.evidence import Check
from patchcost.model.machine import Login, attachment_scope
from patchcost.model.remedies import EditStudy, to_patch, to_setting
from patchcost.operations.attaching import attach
from patchcost.operations.editing import edit_machine, set_login
from patchcost.platforms.practice.world import HOST
from patchcost.wording import key_label
from patchcost.workloads.kinds.login_enterprise import LoginEnterpriseParams
from patchcost_ui.desktop.check_rows import subject_title
from tests.desktop.test_continuing import VM, halt
from tests.desktop.test_preflight import finished, impatient, open_review, problems  # noqa: F401
from tests.desktop.test_wizard import short_study
from tests.lab import practice_bmc
from tests.lab.login_enterprise import TOKEN, LoginEnterprise
from tests.lab.platform_packages import attach_bmc, bmc_installed, bmc_site  # noqa: F401
from tests.lab.vsphere.depots import make_depot
from tests.lab.vsphere.peer import vsphere  # noqa: F401

pytestmark = pytest.mark.slow


def pointed_at(admin, name):
    """Waits until the field is on screen, scrolled into view, and has its window's focus."""

    def is_shown():
        return [
            field
            for field in admin.all(name)
            if field.window().focusWidget() is field and not field.visibleRegion().isEmpty()
        ]

    admin.wait(is_shown, f"the field '{name}'", 10)


def test_the_wizard_shows_a_folded_field_in_the_scenario_that_has_it(lab, practice, admin, monkeypatch):
    remedies = (*to_patch("refresh"), *to_setting("linux.cmdline"), EditStudy("Cold boot", "idle_cpu_pct"))
    monkeypatch.setattr(Target, "preflight", lambda *_: [Check(VM, "Patch", "fail", "No.", remedies)])
    admin.window.resize(960, 540)
    short_study(admin, lab)
    admin.add_patch("Changed", "linux.packages", {"Packages": ["linux-image-practice"]})
    fields = {
        "Edit the patch": "Refresh the package lists first",
        "Edit the settings": "Kernel arguments",
        "Edit the cold boot": "Idle CPU (%)",
    }
    for button, field in fields.items():
        admin.tab("Steps", "Patch")
        admin.select("Scenarios", "Baseline")
        admin.tab("Steps", "Review")
        finished(admin)
        admin.click(button)
        pointed_at(admin, field)


BMC = practice_bmc.PLATFORM.title


def test_a_bmc_is_attached_again_or_detached_after_a_warning(bmc_installed, lab, practice, admin):  # noqa: F811
    attach_bmc(lab)
    kind, secrets = practice_bmc.KIND, admin.window.context.secrets
    wrong = Login(practice_bmc.USER, password="wrong")
    set_login(lab.inventory, secrets, attachment_scope(HOST, kind), wrong, "attachment")
    open_review(admin, [HOST], cold_boot=True)
    finished(admin)
    assert ("Failed", HOST, f"Attachment {kind}") in problems(admin)
    assert subject_title(f"Attachment {kind}") == BMC
    admin.click(f"Detach the {BMC} from {HOST}")
    assert "only a restart" in admin.on_screen()
    admin.click("Cancel")
    assert lab.inventory.machine(HOST).attachment(kind)

    admin.click(f"Attach the {BMC} to {HOST}")
    assert (admin.text("Address"), admin.text("User")) == ("bmc.example:443", practice_bmc.USER)
    admin.fill({"Password": practice_bmc.PASSWORD})
    admin.click("Connect")
    admin.wait(lambda: admin.all("Checks") and problems(admin), "the review")
    finished(admin)
    assert f"Attachment {kind}" not in [row[2] for row in problems(admin)]

    practice_bmc.set_fault(lab.home, "unreachable")
    admin.click("Check again")
    admin.click(f"Detach the {BMC} from {HOST}")
    admin.click("Apply")
    admin.wait(lambda: not lab.inventory.machine(HOST).attachments, "the BMC to be detached")


def test_restoring_never_offers_to_detach(bmc_installed, lab, practice, admin):  # noqa: F811
    halt(lab, practice)
    kind = practice_bmc.KIND
    login, pins = Login(practice_bmc.USER, password=practice_bmc.PASSWORD), {"main": practice_bmc.FINGERPRINT}
    attach(lab, VM, kind, "bmc.example:443", login, pins=pins)
    admin.passwords[practice_bmc.USER] = practice_bmc.PASSWORD
    practice_bmc.set_fault(lab.home, "unreachable")
    admin.click("Restore the lab")
    admin.find(f"Attach the {BMC} to {VM}")
    assert not admin.all(f"Detach the {BMC} from {VM}")


def test_a_machine_that_the_inventory_has_lost_can_be_added(lab, practice, admin):
    halt(lab, practice)
    lab.inventory.save(removed={VM})
    admin.click("Restore the lab")
    admin.click("Add a machine")
    admin.find("Address")


def test_a_refused_token_is_asked_for_again(lab, practice, admin, tmp_path):
    with LoginEnterprise(tmp_path) as api:
        values = {"address": api.address, "test": "Test 17", "fingerprint": api.fingerprint}
        credential = LoginEnterpriseParams(**values).credential
        admin.window.context.secrets.put(credential, "wrong")
        review = open_review(admin, [VM], workload={"kind": "login_enterprise", **values})
        finished(admin)
        admin.passwords[credential.user] = TOKEN
        admin.click("Enter the password or token again")
        assert "forgets the one that was refused" in admin.on_screen()
        admin.click("Apply")
        admin.wait(lambda: review.approved, "the preflight to pass", 30)


def test_a_step_used_alone_shows_the_field_too(lab, practice, admin, tmp_path):
    with LoginEnterprise(tmp_path) as api:
        values = {"address": api.address, "test": "Test 17"}
        admin.window.context.secrets.put(LoginEnterpriseParams(**values).credential, TOKEN)
        fields = LoginEnterpriseParams.model_fields
        admin.pick_machines(VM)
        admin.click("Test")
        admin._choose("login_enterprise", "", "Choose")
        admin.fill({fields[key].title or key_label(key): value for key, value in values.items()})
        admin.click("Review")
        admin.click("Edit the test")
        pointed_at(admin, fields["fingerprint"].title or "Fingerprint")


def test_a_patch_used_alone_does_without_a_snapshot_only_once_that_is_accepted(practice, admin, monkeypatch):
    refused = Check(VM, "Snapshots", "fail", "It takes no snapshot.", to_patch("undo"))
    monkeypatch.setattr(Target, "preflight", lambda _, needs, *__: [refused] if needs.snapshots else [])
    admin.pick_machines(VM)
    admin.click("Patch")
    admin._choose("linux.packages", "", "Choose")
    admin.fill({"Packages": ["linux-image-practice"]})
    admin.click("Review")
    admin.click("Edit the patch")
    pointed_at(admin, "Undo")
    admin.fill({"Undo": "none"})
    admin.click("Review")
    finished(admin)
    assert not admin.find("Start").isEnabled()
    admin.fill({"Accept what cannot be undone": True})
    assert admin.find("Start").isEnabled()


def test_a_vm_without_a_login_is_given_one_from_the_refusal(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=1).add_to(lab)
    admin.passwords[peer.user] = peer.password
    open_review(admin, ["desktop-1"], settings={"linux.cmdline": "nopti"})
    admin.click("Edit desktop-1")
    pointed_at(admin, "User")


def test_a_hosts_changed_ssh_key_leads_to_its_fingerprints(vsphere, lab, admin, tmp_path):  # noqa: F811
    peer = vsphere(vms=1).add_to(lab, start_ssh=True)
    admin.passwords[peer.user], admin.passwords["root"] = peer.password, peer.ssh_password
    edit_machine(lab.inventory, peer.host.name, pins={"ssh": "SHA256:" + "A" * 43})
    depot = {"kind": "vsphere.depot", "depot": str(make_depot(tmp_path / "depot.zip"))}
    open_review(admin, [peer.host.name], patch=depot)
    admin.click(f"Edit {peer.host.name}")
    pointed_at(admin, "Forget the fingerprints")


def test_a_search_that_cannot_read_a_machine_has_a_button(vsphere, lab, admin):  # noqa: F811
    peer = vsphere(vms=1).add_to(lab)
    set_login(lab.inventory, admin.window.context.secrets, "vcenter", Login(peer.user, password="wrong"))
    edit_machine(lab.inventory, "desktop-1", platform="linux")
    set_login(lab.inventory, lab.secrets, "desktop-1", Login("tester"))
    admin.go("Studies")
    admin.click("Cheapest safe configuration")
    admin.click("New search")
    admin.select("Machines to choose from", "desktop-1")
    admin.fill({"Threat model": "users"})
    admin.click("Review")
    admin.find("Enter the login for vcenter")
    assert "refused the login" in admin.problem() and not admin.find("Start").isEnabled()
    admin.click("Enter the login for vcenter")
    pointed_at(admin, "Password")
