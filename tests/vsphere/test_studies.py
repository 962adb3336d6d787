"""Whole studies on the stand-in, through the production planner and runner."""

import pytest

from patchcost.analysis.result import compute_result
from patchcost.drivers.capabilities import Programs
from patchcost.drivers.discovery import refresh
from patchcost.errors import PatchCostError
from patchcost.model.machine import Login
from patchcost.operations.editing import edit_machine, set_login
from patchcost.platforms.vsphere.forms import DepotParams
from patchcost.runner.preflight import preflight
from patchcost.runner.restart_checks import TOGETHER
from patchcost.study.plan import Binding
from tests.lab.running import plan_for, run_study
from tests.lab.vsphere.depots import make_depot
from tests.lab.vsphere.esxi import MITIGATION

STUDY = """
name = "On ESXi"
baseline = "Before"
blocks = 1
settle_s = 0
retries = 0
{top}
roles.host = {{ type = "host" }}
roles.desktops = {{ type = "vm" }}
{roles}
[[scenarios]]
name = "Before"
[[scenarios]]
name = "After"
{after}
[[workloads]]
kind = "external"
role = "desktops"
instructions = "Run the test."
metric = "score"
"""


@pytest.fixture
def study(lab):
    """The operator types each score, and `during` is called meanwhile."""

    def run(peer, after="", top="", roles="", during=lambda question: None, **cast):
        text = STUDY.format(top=top, roles=roles, after=after)
        cast = {"host": peer.host_names[:1], "desktops": peer.vm_names, **cast}
        return run_study(lab, text, operator=lambda question: during(question) or "100", **cast)

    return run


def test_a_guest_that_is_slow_to_shut_down_is_waited_for_and_never_cut(peer, study):
    peer.vms[0].shutdown_s = 0.7
    done = study(peer, 'settings.host."vsphere.scheduler" = "scav1"')
    assert done.state == "done", done.message
    assert peer.count("reboot") >= 2
    assert ("desktop-1", "power", "cut") not in peer.changes

    # SMT went off, as SCAv1 declares that it will.
    readings = (entry.data for entry in done.record.entries("evidence") if entry.machine == peer.host.name)
    assert {reading["facts"]["smt"] for reading in readings} == {True, False}
    assert {finding.code for finding in compute_result(done.record).findings}.isdisjoint(
        {"setup_differs", "no_effect"}
    )


MCEPSC_ON = 'settings.host."vsphere.mcepsc" = true'
ESXI_8 = {"version": "8.0.3", "build": "24022510"}


def reasons_of_void_trials(done, scenario):
    trials = [trial for trial in done.record.trials if trial.scenario == scenario]
    assert {trial.state for trial in trials} == {"void"}, done.message
    return " ".join(trial.reason for trial in trials)


def test_a_study_whose_vms_are_on_another_host_is_refused(vsphere, lab, study):
    peer = vsphere(vms=1, hosts=2, **ESXI_8).add_to(lab, ssh=False)
    with pytest.raises(PatchCostError, match=r"It runs on 127.0.0.11, but the study changes 127.0.0.12"):
        study(peer, MCEPSC_ON, host=peer.host_names[1:])
    assert peer.changes == []


def test_a_vm_that_drs_places_elsewhere_at_power_on_voids_the_trial(vsphere, lab, study):
    peer = vsphere(vms=1, hosts=2, **ESXI_8).add_to(lab, ssh=False)
    peer.drs.automate("partiallyAutomated")
    peer.drs.add_rule("busy host", peer.vms, [peer.host], away=True, mandatory=False)
    assert "it runs on 127.0.0.12" in reasons_of_void_trials(study(peer, MCEPSC_ON), "Before")


@pytest.mark.long
def test_a_vm_that_is_evacuated_while_its_host_is_patched_voids_the_trial(vsphere, lab, study, tmp_path):
    peer = vsphere(vms=1, hosts=2).add_to(lab)
    peer.drs.automate("manual")

    def evacuate(call):
        if call.name == "EnterMaintenanceMode_Task":
            peer.migrate(peer.vms[0], peer.hosts[1])

    peer.before_call = evacuate
    depot = make_depot(tmp_path / "depot.zip").as_posix()
    done = study(peer, f'patches = [{{ kind = "vsphere.depot", role = "host", depot = "{depot}" }}]')
    assert peer.host.build == "13644319"
    assert "it runs on 127.0.0.12" in reasons_of_void_trials(done, "After")


def test_a_strangers_vm_that_arrives_during_a_trial_voids_it(vsphere, lab, study):
    peer = vsphere(vms=2, hosts=2, **ESXI_8).add_to(lab, ssh=False)
    peer.drs.add_rule("pin", peer.vms[:1], [peer.host])
    stranger = peer.vms[1]
    peer.migrate(stranger, peer.hosts[1])
    refresh(lab, "vcenter")
    done = study(
        peer, MCEPSC_ON, during=lambda question: peer.migrate(stranger, peer.host), desktops=["desktop-1"]
    )
    assert "desktop-2 arrived" in reasons_of_void_trials(done, done.record.trials[0].scenario)


def test_a_depot_patch_shuts_down_the_studys_guests_and_says_so_beforehand(vsphere, lab, study, tmp_path):
    peer = vsphere(vms=2).add_to(lab)
    depot = make_depot(tmp_path / "depot.zip").as_posix()
    done = study(
        peer,
        f'patches = [{{ kind = "vsphere.depot", role = "host", depot = "{depot}" }}]',
        roles='roles.controller = { type = "vm", keep_off = true }',
        desktops=["desktop-1"],
        controller=["desktop-2"],
    )
    assert done.state == "done", done.message
    update = peer.changes.index((peer.host.name, "update", "13644319"))
    assert peer.changes[update - 2 : update] == [
        ("desktop-1", "power", "off"),
        (peer.host.name, "maintenance", True),
    ]
    assert [vm.is_on for vm in peer.vms] == [True, True]
    patch = lab.target(peer.host.name).patch("vsphere.depot", DepotParams(depot=depot))
    assert patch.commands()[0] == "shut down the study's VMs on the host"


@pytest.mark.long
def test_a_guest_that_never_shuts_down_is_cut_only_where_the_study_allows(vsphere, lab, study):
    peer = vsphere(vms=1).add_to(lab)
    peer.vms[0].shutdown_s = None
    after = 'settings.desktops."vsphere.memory_mb" = 64'
    done = study(peer, after, "shutdown_timeout_s = 0.3")
    assert "desktop-1 did not shut down" in done.message
    assert ("desktop-1", "power", "cut") not in peer.changes
    done = study(peer, after, "shutdown_timeout_s = 0.3\nforce_power_off = true")
    assert done.state == "done", done.message
    assert ("desktop-1", "power", "cut") in peer.changes


@pytest.mark.long
def test_vm_shape_and_a_controller_vm_kept_off_on_a_standalone_host(vsphere, lab, study):
    peer, seen = vsphere(vms=3, standalone=True).add_to(lab, ssh=False), set()

    def look(question):
        seen.add(tuple(peer.object(vm).config.hardware.numCPU if vm.is_on else "off" for vm in peer.vms))

    done = study(
        peer,
        'vms_on.desktops = 1\nsettings.desktops."vsphere.vcpus" = 4',
        roles='roles.controller = { type = "vm", keep_off = true }',
        during=look,
        desktops=peer.vm_names[:2],
        controller=["desktop-3"],
    )
    assert done.state == "done", done.message
    assert seen == {(1, 1, "off"), (4, "off", "off")}
    assert [peer.object(vm).config.hardware.numCPU for vm in peer.vms] == [1, 1, 1]
    assert peer.vms[2].is_on


@pytest.mark.long
def test_a_pool_is_found_again_when_its_broker_replaces_a_desktop(vsphere, lab, study):
    peer, seen = vsphere(version="8.0.3", build="24022510"), []
    old, new = peer.vms
    peer.power_off(new)
    new.properties["config.template"] = True  # which discovery passes over
    peer.add_to(lab, ssh=False)

    def replace_desktop():
        if seen:
            old.properties, new.properties = {"config.template": True}, {}

    old.on_power_off = replace_desktop
    done = study(
        peer,
        'settings.host."vsphere.mcepsc" = true',
        during=lambda question: seen.append([vm.name for vm in peer.vms if vm.is_on]),
        desktops=Binding(pool="desktop-*"),
    )
    assert done.state == "done", done.message
    assert seen == [["desktop-1"]] * 2 + [["desktop-2"]] * 2  # each test asks twice


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_vm_that_migrates_during_a_trial_voids_it(vsphere, lab, study, comes_back):
    peer = vsphere(vms=1, hosts=2).add_to(lab)
    peer.drs.automate("manual")

    def migrate(question):
        for host in peer.hosts[::-1][: 1 + comes_back]:
            peer.migrate(peer.vms[0], host)

    trial = study(peer, 'settings.desktops."vsphere.memory_mb" = 64', during=migrate).record.trials[0]
    assert trial.state == "void"
    assert "desktop-1 migrated" in trial.reason


@pytest.mark.long
@pytest.mark.parametrize("patched", [True, False])
def test_lifecycle_manager_is_an_operator_step_whose_build_is_verified(vsphere, lab, study, patched):
    peer = vsphere(vms=1).add_to(lab, ssh=False)

    def remediate(question):
        if "Remediate" in question.data["text"]:
            peer.host.pending = ("6.7.0", "13644319") if patched else None
            return "yes"
        return None

    step = '{ kind = "operator", role = "host", do = "Remediate the host.", expect_facts = { build = "13644319" } }'
    done = study(peer, f"actions = [{step}]", during=remediate)
    assert (done.state == "done") == patched, done.message
    assert patched or "13473784" in done.message


@pytest.mark.long
def test_with_a_free_licence_the_offered_operator_steps_make_a_whole_study(vsphere, lab, study):
    peer = vsphere(vms=1, standalone=True).add_to(lab, ssh=False)
    peer.free_licence = True

    def switch(question):
        if (text := question.data["text"]).count("SCAv1"):
            peer.host.options[MITIGATION] = "SCAv1 on" in text
            peer.reboot(peer.host)
            lab.cancel.wait_for(lambda: peer.host.is_up, 60, "The host did not come back")
            return "yes"
        return None

    step = """
    [[scenarios.actions]]
    kind = "operator"
    role = "host"
    do = "Switch SCAv1 on, and reboot."
    undo = "Switch SCAv1 off, and reboot."
    takes_effect = "live"
    expect_facts = { scheduler = "scav1" }
    """
    done = study(peer, step, "cold_boot = false", during=switch)
    assert done.state == "done", done.message
    assert any("scav1" in entry.data["detail"] for entry in done.record.entries("proof"))
    assert peer.host.scheduler == "default"


def test_a_linux_guest_with_no_ssh_is_read_and_measured_through_tools(vsphere, lab):
    guest = vsphere(vms=1).add_to(lab).vms[0]
    set_login(lab.inventory, lab.secrets, "vcenter", Login(guest.user, password=guest.password), "guest")
    edit_machine(lab.inventory, guest.name, options={"transport": "hypervisor"})
    target = lab.target(guest.name)
    output = list(
        target.find(Programs).script("benchmark", {"kind": "syscall", "seconds": 0.05}, silence_s=120)
    )
    assert '"patchcost_benchmark"' in output[0]
    assert {"hardware_version", "build"} <= target.evidence().facts.keys()


def test_a_mitigation_that_the_host_had_already_has_no_effect_in_the_result(vsphere, lab, study):
    peer = vsphere(vms=1, **ESXI_8).add_to(lab, ssh=False)

    def found(done):
        assert done.state == "done", done.message
        return {finding.code for finding in compute_result(done.record).findings}

    assert "no_effect" not in found(study(peer, MCEPSC_ON))
    assert "no_effect" in found(study(peer, MCEPSC_ON.replace("true", "false")))


@pytest.mark.slow
@pytest.mark.parametrize(("top", "warnings"), [("reboot_hosts = true", 1), ("", 0)])
def test_the_preflight_warns_where_a_study_reboots_hosts_of_one_cluster_together(vsphere, lab, top, warnings):
    peer = vsphere(vms=1, hosts=2).add_to(lab)
    text = STUDY.format(top=top, roles="", after="")
    checks = preflight(plan_for(lab, text, host=peer.host_names, desktops=peer.vm_names), lab)
    said = [check.detail for check in checks if check.subject == TOGETHER]
    assert ["give the study only one of its hosts" in detail for detail in said] == [True] * warnings
