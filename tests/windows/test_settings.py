"""Settings: what is composed, what is stored, what proves it, and what is restored."""

import copy

import pytest

from patchcost.drivers.capabilities import Needs
from patchcost.errors import BadInput
from patchcost.platforms.windows.overrides import Mitigations, compose, edition_of, presets
from patchcost.platforms.windows.survey import microcode_in
from patchcost.transports.powershell import AccessDenied
from patchcost.validation import validated
from patchcost.waiting import Cancel
from tests.lab.windows.hyperv import VIRTUALIZATION
from tests.lab.windows.machine import MEMORY, QUALITY_COMPAT

KEY = "windows.mitigations"
BOTH = {"spectre_v2": True, "meltdown": True}


def restart(target):
    before = target.evidence().boot_id
    target.inside.restart()
    Cancel().wait_for(lambda: target.evidence().boot_id != before, 300, "It did not come back", 0.2)


def set_to(target, key, value):
    setting = target.setting(key)
    state = setting.state_for(value, setting.read())
    setting.write(state)
    assert setting.read() == state
    return state


def prove(target, key, state):
    return target.setting(key).prove(state, target.evidence())


def checks(target, boots=False, machines=(), **settings):
    needs = Needs(
        {key.replace("_", ".", 1): values for key, values in settings.items()}, (), boots, False, machines
    )
    return {check.subject: check for driver in target.drivers for check in driver.preflight(needs)}


@pytest.mark.parametrize(
    ("picked", "edition", "numbers"),
    [
        ({}, "client", None),
        (BOTH, "server_2016", (0, 3)),
        ({"spectre_v2": False, "meltdown": False}, "client", (3, 3)),
        ({"spectre_v2": False}, "client", (1, 3)),
        ({"spectre_v2": True}, "server_2016", (2, 3)),
        ({"spectre_v2": True}, "server_2019", (0, 3)),
        ({"meltdown": False}, "server_2019", (3, 3)),
        ({"spec_store_bypass": True}, "client", (8, 3)),
        ({"spec_store_bypass": True}, "server_2016", (11, 3)),
        ({"mds": True}, "server_2016", (72, 3)),
        ({"mds": True, "smt_off": True}, "server_2019", (8264, 3)),
        ({"mds": True, "bhi": True}, "server_later", (8388680, 3)),
        ({"mds": True, "bhi": True, "smt_off": True}, "client", (8396872, 3)),
        ({"retpoline": True}, "server_2019", (0x400, 0x403)),
        ({"gather_data_sampling": False}, "client", (0x2000000, 3)),
        ({"retbleed": True}, "client", (16777280, 3)),
        ({"spec_rstack_overflow": True}, "client", (67108928, 3)),
    ],
)
def test_names_compose_microsofts_numbers(picked, edition, numbers):
    assert compose(Mitigations(**picked), edition) == numbers


@pytest.mark.parametrize("edition", ["client", "server_2016", "server_2019"])
def test_each_preset_gives_the_number_in_its_title(edition):
    for title, picked in presets()[1:]:
        assert title.endswith(f"({compose(Mitigations(**picked), edition)[0]})")


@pytest.mark.parametrize(
    ("picked", "message"),
    [
        (
            {"mds": True, "meltdown": False},
            r"no value for 'MDS, .*' \(mds\) with 'Meltdown' \(meltdown\) off",
        ),
        ({"bhi": True, "spectre_v2": False}, "part of the Spectre v2 mitigation"),
        ({"meltdwn": True}, "Did you mean 'meltdown'"),
    ],
)
def test_impossible_picks_are_refused(picked, message):
    with pytest.raises(BadInput, match=message):
        validated(Mitigations, picked, KEY)


def test_editions():
    systems = [(1, 14393), (3, 9600), (2, 14393), (3, 17763), (3, 20348), (3, 26100), (3, 19045), (3, 22631)]
    assert [edition_of(*system) for system in systems] == [
        *(
            "client",
            "server_2016",
            "server_2016",
            "server_2019",
            "server_later",
            "server_later",
            "client",
            "client",
        )
    ]


@pytest.mark.parametrize(
    ("data", "revision"),
    [
        ("AAAAAF4AAAI=", "0x200005e"),
        ("NxIACAAAAAA=", "0x8001237"),
        ("KwEAAA==", "0x12b"),
        ("AAAAAP////8=", ""),
    ],
)
def test_microcode_layouts(data, revision):
    assert microcode_in({"kind": "Binary", "data": data}) == revision


def test_mitigations_count_from_the_boot_and_absent_values_are_restored_as_absent(peer, lab):
    machine = peer.windows("rds", build="14393.2969")
    found = copy.deepcopy(machine.disk)
    peer.enrol(lab, machine)
    target = lab.target("rds")
    original = target.setting(KEY).read()
    assert prove(target, KEY, original).outcome == "proved"
    assert (
        "8264 also turns SMT off"
        in checks(target, windows_mitigations=[{"mds": True, "smt_off": True}])["SMT"].detail
    )

    state = set_to(target, KEY, {"mds": True, "smt_off": True})
    assert [machine.stored(MEMORY, f"FeatureSettingsOverride{end}") for end in ("", "Mask")] == [8264, 3]
    assert prove(target, KEY, state).outcome == "contradicted"
    restart(target)
    assert prove(target, KEY, state).outcome == "proved"
    assert target.evidence().facts["smt"] is False
    assert "keeps SMT off" in checks(target, windows_mitigations=[BOTH])["SMT"].detail

    machine.store(MEMORY, "FeatureSettingsOverride", 0)
    assert "group policy" in prove(target, KEY, state).detail
    target.setting(KEY).write(original)
    assert machine.disk == found
    assert prove(target, KEY, original).outcome == "contradicted"


@pytest.mark.long
def test_a_value_of_the_wrong_kind_and_a_created_key_are_put_back_exactly(peer, lab):
    machine = peer.windows("rds")
    machine.store(MEMORY, "FeatureSettingsOverride", "72", "String")
    machine.store(MEMORY, "FeatureSettingsOverrideMask", [3, 0, 0, 0], "Binary")
    found = copy.deepcopy(machine.disk)
    peer.enrol(lab, machine)
    target = lab.target("rds")
    originals = {key: target.setting(key).read() for key in (KEY, "windows.quality_compat")}
    set_to(target, KEY, BOTH)
    state = set_to(target, "windows.quality_compat", True)
    assert machine.stored(QUALITY_COMPAT, "cadca5fe-87d3-4b96-b7fb-a231484277cc") == 0
    assert prove(target, "windows.quality_compat", state).outcome == "written"
    for key, original in [*originals.items()] * 2:
        target.setting(key).write(original)
    assert machine.disk == found


def test_without_the_module_the_state_is_unverified_until_the_admin_supplies_it(peer, lab, home):
    machine = peer.windows("rds", module=False)
    machine.store(MEMORY, "FeatureSettingsOverride", 0)
    machine.store(MEMORY, "FeatureSettingsOverrideMask", 3)
    machine.power_on()
    peer.enrol(lab, machine)
    target = lab.target("rds")
    state = target.setting(KEY).state_for(BOTH, target.setting(KEY).read())
    statuses = target.evidence().mitigations
    settled = {name: status.state for name, status in statuses.items() if status.state != "unknown"}
    assert settled == dict.fromkeys(
        ["spec_rstack_overflow", "reg_file_data_sampling"], "not_affected"
    )  # by its CPU
    assert statuses["meltdown"].detail.startswith("Configured on, unverified")
    assert (prove(target, KEY, state).outcome, checks(target)["SpeculationControl"].outcome) == (
        "written",
        "warn",
    )

    supplied = home.root / "SpeculationControl.psm1"
    supplied.write_text("<html>Not found</html>")
    with pytest.raises(BadInput, match="is not Microsoft's SpeculationControl module"):
        target.evidence()
    supplied.write_text("function Get-SpeculationControlSettings { throw 'kaputt' }")
    assert "SpeculationControl failed: kaputt" in target.evidence().mitigations["mds"].detail
    supplied.write_text(peer.module_file.read_text(), encoding="utf-16")
    assert prove(target, KEY, state).outcome == "proved"


def test_missing_microcode_contradicts_a_study_but_not_the_state_as_found(peer, lab):
    machine = peer.windows("rds", microcode=False)
    machine.store(MEMORY, "FeatureSettingsOverride", 0)
    machine.store(MEMORY, "FeatureSettingsOverrideMask", 3)
    machine.power_on()
    peer.enrol(lab, machine)
    target = lab.target("rds")
    original = target.setting(KEY).read()
    asked = prove(target, KEY, target.setting(KEY).state_for(BOTH, original))
    assert asked.outcome == "contradicted"
    assert "the microcode is missing. Update the firmware" in asked.detail
    assert "0x2000030" in checks(target, windows_mitigations=[BOTH])["Microcode"].detail
    assert prove(target, KEY, original).outcome == "proved"


def test_mmio_is_verified_with_mds_and_a_value_that_will_change_nothing_is_foreseen(peer, lab):
    machine = peer.windows("rds", build="17763.503")
    machine.store(MEMORY, "FeatureSettingsOverride", 8)
    machine.store(MEMORY, "FeatureSettingsOverrideMask", 3)
    machine.power_on()
    peer.enrol(lab, machine)
    target = lab.target("rds")
    with_8 = target.evidence()
    assert with_8.facts["cpu_signature"] == "50654"
    assert (
        "This machine has the MDS mitigation on"
        in checks(target, windows_mitigations=[{"mds": True}])["No effect"].detail
    )

    state = set_to(target, KEY, {"mds": True})
    machine.power_on()
    with_72 = target.evidence()
    assert with_72.mitigations == with_8.mitigations
    proof = target.setting(KEY).prove(state, with_72)
    assert (proof.outcome, "MMIO: on (SpeculationControl)" in proof.detail) == ("proved", True)
    machine.reports_mmio = False
    proof = prove(target, KEY, state)
    assert (proof.outcome, proof.detail[:18]) == ("written", "MMIO: not verified")


def test_access_denied_is_recognised_in_any_language_and_changes_nothing(peer, lab):
    host = peer.hyperv("hv1")
    peer.enrol(lab, host)
    plain = peer.windows("rds")
    peer.enrol(lab, plain)
    target = lab.target("hv1")
    host.administrator = plain.administrator = False
    attempts = {
        "set MinVmVersionForCpuBasedMitigations": lambda: set_to(target, "hyperv.min_vm_version", True),
        "read hypervisorschedulertype": target.setting("hyperv.scheduler").read,
        "list the VMs": target.inside.restart,
        "restart": lab.target("rds").inside.restart,
    }
    for doing, attempt in attempts.items():
        with pytest.raises(AccessDenied, match=f"Access was denied on (hv1|rds) while trying to {doing}"):
            attempt()
    assert host.changes == []


def test_host_settings_are_proved_after_a_restart_and_restored(peer, lab):
    host = peer.hyperv("hv1", build="14393.2969")
    found = copy.deepcopy(host.disk)
    peer.enrol(lab, host)
    target = lab.target("hv1")
    values = {
        "hyperv.scheduler": "core",
        "hyperv.minroot": 4,
        "hyperv.mcepsc": True,
        "hyperv.min_vm_version": True,
    }
    originals = {key: target.setting(key).read() for key in values}
    states = {key: set_to(target, key, value) for key, value in values.items()}
    assert host.disk["bcd"] == {"hypervisorschedulertype": "core", "hypervisorrootproc": "4"}
    assert host.disk["registry"][VIRTUALIZATION]["MinVmVersionForCpuBasedMitigations"] == {
        "kind": "String",
        "data": "1.0",
    }
    assert host.stored(VIRTUALIZATION, "IfuErrataMitigations") == 1

    def outcomes(wanted):
        evidence = target.evidence()
        return [target.setting(key).prove(state, evidence).outcome for key, state in wanted.items()]

    assert outcomes(states) == ["contradicted", "contradicted", "written", "proved"]
    restart(target)
    assert outcomes(states) == ["proved", "proved", "written", "proved"]
    for key, original in [*originals.items()] * 2:
        target.setting(key).write(original)
    assert host.disk == found
    assert "proved" not in outcomes(originals)[:3]  # so a restore restarts the host


@pytest.mark.long
def test_vm_hardware_is_set_while_off_and_dynamic_memory_comes_back(peer, lab, awkward_name):
    host = peer.hyperv("hv1")
    vm, other = host.add_vm(awkward_name), host.add_vm("other")
    found = dict(vm.hardware)
    peer.enrol(lab, host)
    outside = lab.target(awkward_name).outside
    values = {"hyperv.vcpus": 4, "hyperv.threads_per_core": 2, "hyperv.memory_mb": 16384}
    originals = {key: outside.setting(key).read() for key in values}
    outside.power_off()
    for key, value in values.items():
        state = set_to(outside, key, value)
        assert [prove(outside, key, candidate).outcome for candidate in (state, originals[key])] == [
            "proved",
            "contradicted",
        ]
    assert vm.hardware == found | {
        "Count": 4,
        "HwThreadCountPerCore": 2,
        "Startup": 16 << 30,
        "DynamicMemoryEnabled": False,
    }
    for key, original in originals.items():
        outside.setting(key).write(original)
    assert vm.hardware == other.hardware == found


def test_preflight_warns_of_clusters_old_vms_and_other_peoples_vms(peer, lab):
    host = peer.hyperv("hv1", cluster=["hv2"], build="14393.1884")
    host.add_vm("old", version="5.0")
    stranger = host.add_vm("payroll")
    peer.enrol(lab, host)
    target, ours = lab.target("hv1"), [lab.machine("old")]
    found = checks(target, True, ours, hyperv_scheduler=["core"], hyperv_minroot=[64])
    assert "with hv2. Live migration between patched and unpatched nodes" in found["Cluster"].detail
    assert "do not see new microcode: old" in found["VM version"].detail
    assert "14393.2395" in found["Scheduler"].detail
    assert [found[subject].outcome for subject in ("Other VMs", "Guest SMT", "Scheduler", "Minroot")] == [
        *("fail", "warn", "fail", "fail")
    ]
    assert "Automatic start" not in found
    assert checks(target, False, ours)["Other VMs"].outcome == "warn"
    stranger.power_off()
    stranger.start_action = host.vms[0].start_action = "Start"
    found = checks(target, True, ours)
    assert found["Other VMs"].outcome == "pass"
    assert "would start payroll" in found["Other VMs' automatic start"].detail
    assert found["Automatic start"].detail.startswith("Hyper-V starts old whenever the host boots")
    assert (
        checks(target, False, ours, hyperv_min_vm_version=[True]).keys().isdisjoint({"Cluster", "VM version"})
    )
