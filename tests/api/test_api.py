"""`patchcost.api` on the practice lab."""

import json
import zipfile

import pytest

from patchcost.api import BadInput, PatchCostError, RunFailed, open_lab
from tests.lab.practice import GUESTS, HEAD, MEASURE, PTI, state_of

VM = GUESTS[0]
CONTRADICTED = PTI.replace('meltdown = "vulnerable"', 'meltdown = "mitigated"')
BY_HAND = f"""{HEAD}
[roles.guests]

[[scenarios]]
name = "plain"

[[scenarios]]
name = "flashed"
actions = [{{ kind = "operator", role = "guests", do = "Flash it", undo = "Flash it back" }}]
{MEASURE}"""


@pytest.fixture
def api(practice):
    with open_lab() as opened:
        yield opened


@pytest.fixture
def plan_of(api, tmp_path):
    def plan(study, **options):
        (tmp_path / "study.toml").write_text(study, encoding="utf-8")
        return api.plan(tmp_path / "study.toml", {"guests": VM}, seed=1, **options)

    return plan


def test_a_failed_run_raises_with_the_run_and_the_lab_is_restored(api, plan_of, practice):
    before = state_of(practice)
    with pytest.raises(RunFailed, match="Meltdown") as raised:
        api.run(plan_of(CONTRADICTED))
    assert raised.value.run.summary().state == "failed"
    assert [run.id for run in api.runs()] == [raised.value.run.id]
    assert state_of(practice) == before
    assert api.changes() == []


def test_a_plan_does_not_run_on_another_machine_that_has_taken_the_name(api, plan_of, lab):
    plan = plan_of(PTI)
    for old, new in (VM, "web"), (GUESTS[1], VM):
        lab.inventory.rename(old, new)
    with pytest.raises(BadInput, match="renamed or removed"):
        api.run(plan)


def test_a_failed_preflight_starts_no_run(api, plan_of, practice):
    plan = plan_of(f"reboot_hosts = true\n{PTI}")
    practice.start_other_vm()
    assert "Other VMs" in [check.subject for check in api.preflight(plan) if check.outcome == "fail"]
    with pytest.raises(PatchCostError, match="someone-elses-vm"):
        api.run(plan)
    assert api.runs() == []


def test_an_operator_step_without_an_answer_is_refused_before_the_run(api, plan_of):
    with pytest.raises(BadInput, match="'answer'"):
        api.run(plan_of(BY_HAND))
    assert api.runs() == []


def test_an_operator_is_asked_to_make_the_change_and_to_take_it_back(api, plan_of):
    asked = []

    def agree(text):
        asked.append(text)
        return "yes"

    assert api.run(plan_of(BY_HAND), answer=agree).summary().state == "done"
    assert ["Flash it back" in text for text in asked] == [False, True]
    assert api.changes() == []


def _raises(text):
    raise RuntimeError("the pager is down")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(_raises, RuntimeError), (lambda text: "nope", BadInput), (lambda text: None, BadInput)],
    ids=["raises", "mistyped", "nothing"],
)
def test_a_bad_answer_ends_the_run_and_approves_nothing(api, plan_of, practice, answer, cause):
    before = state_of(practice)
    with pytest.raises(RunFailed) as raised:
        api.run(plan_of(BY_HAND), answer=answer)
    run = raised.value.run
    assert isinstance(raised.value.__cause__, cause)
    assert run.summary().state == "stopped"
    assert not run.result().comparisons

    run.restore(answer=lambda text: "yes")
    assert state_of(practice) == before
    assert api.changes() == []


def test_resuming_measures_an_excluded_trial_again(api, plan_of):
    run = api.run(plan_of(PTI))
    run.exclude(1, "A backup ran")
    assert not run.result().comparisons
    primary = run.resume().result().comparisons[0]
    assert {*primary.values, *primary.baseline_values} == {2, 3}
    with pytest.raises(BadInput):
        run.exclude(99, "There is no such trial")


def test_changes_lists_a_kept_scenario_until_it_is_restored(api, plan_of, practice):
    before = state_of(practice)
    run = api.run(plan_of(PTI, keep="no PTI"))
    (change,) = api.changes(VM)
    assert (change.key, change.before, change.run, change.on_purpose) == ("linux.cmdline", "", run.id, True)
    assert api.changes(GUESTS[1]) == []

    run.restore()
    assert api.changes() == []
    assert state_of(practice) == before


def test_restoring_overwrites_someone_elses_change_only_with_force(api, plan_of, practice):
    run = api.run(plan_of(PTI, keep="no PTI"))
    with practice.boxes() as boxes:
        boxes[VM].disk["cmdline"] = "nopti mds=full,nosmt"
    with pytest.raises(PatchCostError, match="did not write"):
        run.restore()
    assert practice.box(VM).disk["cmdline"] == "nopti mds=full,nosmt"
    run.restore(force=True)
    assert practice.box(VM).disk["cmdline"] == ""


def test_the_result_report_and_bundle_agree_with_the_command_line(api, plan_of, cli, tmp_path):
    run = api.run(plan_of(PTI))
    assert run.result().to_dict() == cli("result", run.id, "--json").json

    run.save_report(tmp_path / "answer.html")
    run.save_bundle(tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as bundle:
        assert bundle.read("report.html") == (tmp_path / "answer.html").read_bytes()
        assert json.loads(bundle.read("manifest.json"))["simulated"]
    assert cli("bundle", "verify", tmp_path / "run.zip").status == 0

    with pytest.raises(BadInput):
        run.save_report(tmp_path / "answer.doc")


def test_exposure_is_the_commands_json(api):
    machines = api.exposure("ZombieLoad").to_dict()["machines"]
    assert [machine["cves"]["CVE-2018-12130"] for machine in machines] == ["vulnerable"] * 3
