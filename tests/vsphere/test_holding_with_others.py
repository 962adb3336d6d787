"""A hold in a cluster where other people, and other runs, act meanwhile."""

import pytest
from pyVmomi import vim

from patchcost.drivers.discovery import refresh
from patchcost.errors import PatchCostError
from patchcost.operations.editing import edit_machine
from patchcost.operations.jobs import restoring, review_restoring
from patchcost.runner.preflight import preflight
from patchcost.runs.catalogue import delete_run
from patchcost_ui.desktop.starting import ask_to_restore
from tests.lab.running import perform, plan_for, restore, run_alone, run_study
from tests.lab.wizard import Admin
from tests.vsphere.test_holding import MCEPSC, ROLES, SCAV1, SET_SCAV1, A, busy, halted_after  # noqa: F401


@pytest.fixture
def peer(busy):  # noqa: F811
    return busy()


@pytest.fixture
def filled_since(peer, lab):
    """A run that set SCAv1 on the empty host, without a hold. DRS has filled the host since."""
    peer.migrate(peer.vms[1], peer.hosts[1])
    refresh(lab, "vcenter")
    done = run_alone(lab, [A], **SET_SCAV1)
    assert done.state == "done", done.message
    peer.migrate(peer.vms[1], peer.host)
    refresh(lab, "vcenter")
    return done.id


@pytest.mark.slow
def test_a_rule_that_someone_disables_does_not_prevent_the_restore(peer, lab):
    found = peer.drs.state()

    def disable(question):
        if peer.host.scheduler == "scav1":
            rule = next(rule for rule in peer.drs.object.configurationEx.rule if rule.mandatory)
            rule.enabled = False
            peer.drs.configure(rulesSpec=[vim.cluster.RuleSpec(operation="edit", info=rule)])
        return "100"

    done = run_study(lab, SCAV1, hold="shut-down", operator=disable, **ROLES)
    assert (peer.host.scheduler, done.still_changed, peer.drs.state()) == ("default", [], found), done.message


def test_a_long_task_on_the_cluster_keeps_no_vm_off(peer, lab):
    found = peer.drs.state()
    run = halted_after(lab, "changed", "held:rules", hold="shut-down")
    edit_machine(lab.inventory, A, options={"maintenance_timeout_s": 1})
    long_task = peer.begin_entering(peer.hosts[1])
    peer.cluster["recentTask"] = vim.Task.Array([long_task])
    failed = restore(lab, run.id)
    assert "A task on the cluster has not ended" in failed.message
    assert peer.drs.state()["vms"] == found["vms"]
    assert [change.key for change in failed.still_changed] == ["held:rules"]
    del peer.cluster["recentTask"]
    assert (restore(lab, run.id).still_changed, peer.drs.state()) == ([], found)


def test_the_rules_of_a_deleted_run_are_named_before_they_spoil_another(peer, lab):
    def about_rules():
        checks = preflight(plan_for(lab, MCEPSC, hold="move", **ROLES), lab)
        return [(check.outcome, check.detail) for check in checks if check.subject == "Another run's rules"]

    run = halted_after(lab, "changed", "held:rules")
    assert about_rules() == []
    delete_run(lab.home, run.id, force=True)
    [(outcome, detail)] = about_rules()
    assert outcome == "fail" and f"'PatchCost {run.id} {peer.host.ref} …'" in detail


@pytest.mark.slow
def test_a_restore_can_hold_a_host_that_has_filled_since(peer, lab, cli, filled_since):
    found = peer.drs.state()
    assert "--hold move" in " ".join(check.detail for check in review_restoring(filled_since, lab).job.checks)
    arguments = "restore", filled_since, "--hold", "shut-down", "--password-stdin"
    unasked = cli(*arguments, stdin=f"{peer.password}\n")
    assert (unasked.status, peer.count("power")) == (2, 0) and "shut down desktop-2" in unasked.stderr
    done = cli(*arguments, "--yes", stdin=f"{peer.password}\n")
    assert (done.status, peer.host.scheduler, peer.drs.state()) == (0, "default", found), done.stderr


@pytest.mark.long
def test_a_vm_that_blocks_a_restore_is_shut_down_only_with_new_consent(peer, lab):
    def arrive(question):
        if peer.host.scheduler == "scav1":
            peer.migrate(peer.vms[2], peer.host)
        return "100"

    failed = run_study(lab, SCAV1, hold="shut-down", operator=arrive, **ROLES)
    assert (failed.state, peer.host.scheduler, peer.vms[2].is_on) == ("failed", "scav1", True)
    assert "desktop-2 is shut down" in failed.message and "--hold" in failed.message
    refresh(lab, "vcenter")
    commands = review_restoring(failed.id, lab, hold="shut-down").plan.steps[0].commands
    assert f"{A}: shut down desktop-3" in commands
    done = perform(lab, restoring(failed.id, lab, hold="shut-down"))
    assert (done.still_changed, peer.host.scheduler) == ([], "default"), done.message
    assert all(vm.is_on for vm in peer.vms)


@pytest.mark.long
def test_the_window_holds_a_host_for_an_undo(peer, lab, qtbot, home, filled_since):
    found = peer.drs.state()
    with Admin(qtbot, home, timeout_s=300, passwords={peer.user: peer.password}) as admin:
        admin.wait(lambda: admin.window.context.runs, "the runs")
        ask_to_restore(admin.window.context, admin.window.context.runs[0])
        admin.fill({"Other VMs on the host": "move"})
        admin.wait(lambda: admin.find("Undo").isEnabled(), "the review")
        admin.tab("Review", "Every command")
        assert "move desktop-2" in admin.text("Every command")
        admin.click("Undo")
        admin.wait(lambda: peer.host.scheduler == "default", "the reboot")
        run = admin.wait_for_run(filled_since)
    assert (run.still_changed, peer.drs.state()) == ([], found), run.message


def test_vms_that_a_rule_keeps_apart_are_not_moved_together(busy, lab):  # noqa: F811
    peer = busy(hosts=3)
    holder, (_, leaving, partner) = lab.target(A).inside.holder(), peer.vms
    rule = vim.cluster.AntiAffinityRuleSpec(name="apart", enabled=True, vm=[*map(peer.object, peer.vms[1:])])
    peer.drs.configure(rulesSpec=[vim.cluster.RuleSpec(operation="add", info=rule)])
    for taken, free in peer.hosts[1:], peer.hosts[:0:-1]:
        peer.migrate(partner, taken)
        assert holder.destinations([leaving.ref], []) == {leaving.ref: free.ref}
    peer.set_maintenance(free, True)
    with pytest.raises(PatchCostError, match="the rule 'apart' keeps it apart from a VM there"):
        holder.destinations([leaving.ref], [])
