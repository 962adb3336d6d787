"""Stopping SSH waits for its turn, and never holds up a host's return to service."""

import pytest

from patchcost.drivers.lab import Lab
from patchcost.drivers.pending_undos import finish_pending_undos, pending_undos
from patchcost.errors import PatchCostError, TimedOut
from patchcost.operations.editing import edit_machine
from tests.lab.vsphere.soap import Refusal
from tests.vsphere.test_pending_undos import kill_update, left_on


@pytest.fixture
def name(peer, lab):
    machine = lab.machine(peer.host.name)
    edit_machine(lab.inventory, machine.name, options={**machine.options, "timeout_s": 3})
    lab.close()
    return machine.name


@pytest.mark.slow
@pytest.mark.parametrize("job", ["return to service", "undo"])
def test_the_record_of_another_job_that_is_starting_ssh_is_left_alone(peer, lab, name, job):
    """Between that job's record and its StartService, SSH looks as if it had been stopped."""
    with Lab(lab.inventory, lab.secrets) as other:
        console = other.target(name).inside._host.console
        record = console._record_start

        def record_and_be_overtaken(*details):
            record(*details)
            if job == "undo":
                with pytest.raises(PatchCostError, match="Another job still uses SSH"):
                    finish_pending_undos(lab, name)
            else:
                lab.target(name).inside.return_to_service()

        console._record_start = record_and_be_overtaken
        other.target(name).inside.log_in_by_ssh()
    assert (peer.host.ssh_running, pending_undos(lab.inventory)) == (False, [])


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["StopService", "StartService", "no turn"])
def test_trouble_with_ssh_does_not_keep_a_host_from_being_restored(
    peer, lab, name, tmp_path, monkeypatch, fault
):
    """A restore skips a host whose return to service fails, and that would leave its protections off."""

    def refuse(call):
        if call.name == fault:
            raise Refusal("HostConfigFault")

    def no_turn(*_):
        raise TimedOut("Another job still uses SSH")

    kill_update(lab, peer, tmp_path)
    peer.before_call, peer.host.ssh_running = refuse, fault != "StartService"
    host = lab.target(name).inside
    if fault == "no turn":
        monkeypatch.setattr(host._host.console, "_turn", no_turn)
    host.return_to_service()
    assert left_on(peer) and "vsphere.maintenance" not in left_on(peer)
    assert set(left_on(peer)) <= {undo.key for undo in pending_undos(lab.inventory)}
