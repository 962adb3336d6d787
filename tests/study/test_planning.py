"""Study files, and the plans made from them."""

import pytest

from patchcost.errors import BadInput
from patchcost.platforms.practice.world import HOST
from patchcost.study.file import load_study, parse_study
from patchcost.study.plan import Binding
from patchcost.study.roles import parse_roles
from tests.lab.practice import EVERY_STEP, GUESTS, PTI
from tests.lab.running import plan_for

CMDLINE = 'settings.guests."linux.cmdline" = "nopti"'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("blocks = 1", "blokcs = 1", "'blokcs' is not a known field. Did you mean 'blocks'"),
        ("blocks = 1", "blocks = 0", "'blocks': Input should be greater than or equal to 1"),
        ("blocks = 1", "blocks = ", "not valid TOML.*line 4"),
        ("blocks = 1", "format = 2", "later PatchCost"),
        (
            "blocks = 1",
            "cold_boot = false",
            r"'Kernel arguments' \(linux.cmdline\) takes effect only after a boot",
        ),
        ('baseline = "plain"', 'baseline = "plane"', "Did you mean 'plain'"),
        ('baseline = "plain"', "", "'baseline' is missing"),
        ('name = "Quick"', "name = “Quick”", "Curly quotes"),
        ('name = "no PTI"', 'name = "plain"', "two scenarios are called 'plain'"),
        ('name = "no PTI"', 'name = "no PTI"\nbuilds_on = "no PTI"', "builds on itself"),
        ("linux.cmdline", "linux.cmdlin", "Did you mean 'linux.cmdline'"),
        ('"linux.cmdline"', "linux.cmdline", "in quotes"),
        ('"nopti"', "7", r"setting 'Kernel arguments' \(linux.cmdline\)"),
        ("settings.guests", "settings.guest", "the role 'guest'"),
        ('kind = "syscall"', 'kind = "syscal"', "Did you mean 'syscall'"),
        ("seconds = 0.01", "second = 1", "workload 'syscall': 'second' is not a known field"),
        ("[roles.guests]", "[roles.guests]\ncontrol = true", "control role"),
    ],
)
def test_a_wrong_study_gets_a_message_that_names_the_cause(old, new, message):
    with pytest.raises(BadInput, match=message):
        parse_study(PTI.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_saved_on_windows_is_the_same_study(tmp_path, encoding):
    text = PTI.replace("Quick", "Coût du correctif, première étude")
    (tmp_path / "study.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_study(tmp_path / "study.toml").study == parse_study(text)


def test_a_scenario_inherits_and_overrides():
    more = '[[scenarios]]\nname = "both"\nbuilds_on = "no PTI"\nsettings.guests."linux.smt" = false\n[[workloads]]'
    both = parse_study(PTI.replace("[[workloads]]", more)).layered("both")
    assert both.settings == {"guests": {"linux.cmdline": "nopti", "linux.smt": False}}
    assert both.expect == {}


def test_blocks_are_complete_and_shuffled_by_the_seed(lab, practice):
    def order(seed):
        plan = plan_for(lab, PTI.replace("blocks = 1", "blocks = 12"), seed=seed, guests=GUESTS)
        return [(a.scenario, b.scenario) for a, b in zip(plan.slots[::2], plan.slots[1::2], strict=True)]

    assert set(order(1)) == {("plain", "no PTI"), ("no PTI", "plain")}
    assert order(1) == order(1) != order(2)


def test_an_irreversible_patch_splits_the_plan_and_is_made_once(lab, practice):
    plan = plan_for(lab, EVERY_STEP.replace("blocks = 1", "blocks = 3"), host=[HOST], guests=GUESTS)
    assert [slot.phase for slot in plan.slots] == [0] * 6 + [1] * 3
    assert plan.irreversible == ("host-fix on practice-host",)
    assert [step.slot for step in plan.steps if step.undo == "irreversible"] == [6]


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (PTI, {}, "No machine fills the role 'guests'"),
        (PTI, {"guests": ["practice-vm-3"]}, "no machine called 'practice-vm-3'"),
        (PTI, {"guests": GUESTS, "guest": GUESTS}, "no role 'guest'"),
        (PTI, {"guests": GUESTS, "keep": "none"}, "no scenario 'none'"),
        (PTI, {"guests": Binding(pool="practice")}, "master image"),
        (PTI, {"guests": Binding(pool="desk-*")}, "No VM is in the pool"),
        (PTI.replace("[roles.guests]", '[roles.guests]\ntype = "vm"'), {"guests": [HOST]}, "needs a VM"),
        (
            PTI.replace(CMDLINE, 'settings.guests."vsphere.scheduler" = "scav1"'),
            {"guests": [HOST]},
            "has no setting",
        ),
        (EVERY_STEP, {"host": [HOST], "guests": GUESTS, "keep": "plain"}, "cannot be kept"),
        (
            EVERY_STEP.replace('["guest-fix"]', '["guest-fix"], undo = "none"'),
            {"host": [HOST], "guests": GUESTS},
            "each need",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_machines_that_do_not_fit_are_refused(lab, practice, study, options, message):
    with pytest.raises(BadInput, match=message):
        plan_for(lab, study, **options)


def test_roles_from_the_command_line(lab, practice):
    roles = parse_roles(
        [f"a={GUESTS[0]}", f"a={GUESTS[1]}", f"b={','.join(GUESTS)}", "c=pool:desk-*"], lab.inventory
    )
    assert roles == {
        "a": Binding(machines=GUESTS),
        "b": Binding(machines=GUESTS),
        "c": Binding(pool="desk-*"),
    }
    with pytest.raises(BadInput, match="NAME=MACHINE"):
        parse_roles(["a"], lab.inventory)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (PTI.replace("blocks = ", "blocks =\xa0"), "spaces must be plain ones."),
        (f"```toml{PTI}```", "Remove the lines with ```."),
        (PTI.replace('baseline = "plain"', 'baseline = "ＰＬＡＩＮ"'), "Did you mean 'plain'?"),
    ],
    ids=["no-break space", "fence", "full-width capitals"],
)
def test_a_study_pasted_from_a_page_is_told_what_came_along(text, ending):
    with pytest.raises(BadInput) as refusal:
        parse_study(text)
    assert str(refusal.value).endswith(ending)
