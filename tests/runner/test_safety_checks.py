"""Checks that only a misbehaving machine can trigger, on the practice lab.

Each test is built so that no other check can catch the fault in place of the one that it names.
"""

from patchcost.platforms.practice import model
from patchcost.platforms.practice.drivers import PracticeSystem
from patchcost.platforms.practice.world import HOST, Box
from tests.lab.practice import GUESTS, HEAD, MEASURE, PTI, state_of, trial_states
from tests.lab.running import restore, run_study

REBOOTS_ITS_HOST = f"""{HEAD}
reboot_hosts = true
[roles.host]
[roles.guests]

[[scenarios]]
name = "plain"

[[scenarios]]
name = "no PTI"
settings.guests."linux.cmdline" = "nopti"
{MEASURE}"""


def test_a_restart_waits_for_a_new_boot_id(lab, practice, monkeypatch):
    """A real host goes on answering for a while after it is told to restart."""
    real_restart, real_evidence = PracticeSystem.restart, PracticeSystem.evidence
    answers_left, boot_ids = [], [practice.box(HOST).boot_id]

    def restart_later(system):
        answers_left[:] = [system] * 3

    def evidence(system):
        answer = real_evidence(system)
        if system in answers_left:
            answers_left.pop()
            if not answers_left:
                real_restart(system)
                boot_ids.append(practice.box(HOST).boot_id)
        return answer

    monkeypatch.setattr(PracticeSystem, "restart", restart_later)
    monkeypatch.setattr(PracticeSystem, "evidence", evidence)

    run = run_study(lab, REBOOTS_ITS_HOST, host=[HOST], guests=GUESTS)

    recorded = [entry.data["after"] for entry in run.record.entries("boot") if entry.machine == HOST]
    assert recorded == boot_ids[1:]
    assert len(recorded) == 2
    assert (run.state, trial_states(run.record)) == ("done", {"complete": 2})


def test_a_restore_fails_when_the_machine_contradicts_it(lab, practice, monkeypatch):
    """The stored command line is put back and reads back well, but the boot loader keeps passing the old one."""
    before, real_boot = state_of(practice), Box.boot

    def boot(box):
        stale = box.running["cmdline"]
        real_boot(box)
        box.running["cmdline"] = stale or box.disk["cmdline"]

    with monkeypatch.context() as patch:
        patch.setattr(Box, "boot", boot)
        run = run_study(lab, PTI, guests=GUESTS[:1])

    assert practice.box(GUESTS[0]).disk["cmdline"] == ""
    assert practice.box(GUESTS[0]).running["cmdline"] == "nopti"
    assert run.state == "failed"
    assert f"{GUESTS[0]} is not back in its original state" in run.message
    assert {change.machine for change in run.still_changed} == {GUESTS[0]}

    with practice.boxes() as boxes:
        boxes[GUESTS[0]].boot()
    assert restore(lab, run.record.info.id).still_changed == []
    assert state_of(practice) == before


def test_a_restart_after_the_proved_boot_keeps_the_trial_from_counting(lab, practice):
    """The guest restarts itself between its cold boot and the first reading of its state."""

    def observe(entry):
        if entry.event == "boot" and entry.trial == 1:
            with practice.boxes() as boxes:
                boxes[GUESTS[0]].boot()

    run = run_study(lab, PTI, guests=GUESTS[:1], observe=observe)

    first = run.record.trials[0]
    assert (first.state, first.counts) == ("void", False)
    assert "it has restarted since the boot that was proved" in first.reason


def test_a_mitigation_that_changes_during_a_trial_voids_it(lab, practice, monkeypatch):
    """Someone turns it off while the guest runs, so its boot ID and its command line stay the same."""
    real_sysfs, host_boot_id, switched_off = model.sysfs, practice.box(HOST).boot_id, {}

    def observe(entry):
        if entry.event == "test" and entry.trial == 1:
            switched_off["spectre_v2"] = "Vulnerable"
        elif entry.event == "trial_void":
            switched_off.clear()

    def sysfs(box):
        is_guest = box.boot_id != host_boot_id
        return real_sysfs(box) | (switched_off if is_guest else {})

    monkeypatch.setattr(model, "sysfs", sysfs)

    run = run_study(lab, PTI, guests=GUESTS[:1], observe=observe)

    first = run.record.trials[0]
    assert (first.state, first.counts) == ("void", False)
    assert f"Spectre variant 2 on {GUESTS[0]} went from mitigated to vulnerable" in first.reason
    assert (run.state, trial_states(run.record)) == ("done", {"void": 1, "complete": 2})
