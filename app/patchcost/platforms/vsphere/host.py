"""One ESXi host: its state, its advanced options, and its way through maintenance mode and a reboot."""

import contextlib
import logging
import re
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pyVmomi import VmomiSupport, vim

from patchcost.drivers.hosts import refuse_if_vms_run
from patchcost.drivers.undo_records import UndoRecords
from patchcost.errors import BadInput, Cancelled, ChangedIdentity, PatchCostError, TimedOut, Unreachable
from patchcost.model.evidence import Evidence
from patchcost.model.machine import Machine
from patchcost.platforms.vsphere import depot_store, scheduler, vsan
from patchcost.platforms.vsphere.console import SHORTEST_REBOOT, Console
from patchcost.platforms.vsphere.faults import Fault, explained
from patchcost.platforms.vsphere.high_availability import agent_has_settled
from patchcost.platforms.vsphere.host_facts import (
    HOST_PATHS,
    MCEPSC_OPTION,
    ConsoleReading,
    host_facts,
)
from patchcost.platforms.vsphere.maintenance import (
    cancel_request,
    entered_by_someone_else,
    server_time,
    unfinished_requests,
)
from patchcost.platforms.vsphere.properties import Found, finish, read, read_linked
from patchcost.platforms.vsphere.protection import host_mitigations
from patchcost.platforms.vsphere.server import Server
from patchcost.platforms.vsphere.special_vms import is_cluster_agent as is_cluster_agent
from patchcost.platforms.vsphere.special_vms import leaves_by_itself
from patchcost.platforms.vsphere.telemetry import clock_offset_s
from patchcost.platforms.vsphere.vm_facts import power_of

log = logging.getLogger(__name__)

MAINTENANCE = "vsphere.maintenance"
UPLOAD = "vsphere.upload"

# How a host that is still starting, or busy with the same request from before a crash, says "not yet".
_NOT_YET = (
    *("InvalidState", "InvalidHostState", "InvalidHostConnectionState"),
    *("TaskInProgress", "RequestCanceled", "SystemError"),
)


@contextlib.contextmanager
def _may_be_starting() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        if fault.kind in _NOT_YET:
            raise Unreachable(str(fault)) from fault
        raise


class UploadRemains(PatchCostError):
    """An uploaded depot could not be removed. Its record stays."""


def _is_upload(path: object) -> bool:
    """Whether PatchCost could have made this path. A damaged record must never name another file to remove."""
    return bool(re.fullmatch(r"/.+/patchcost-[0-9a-f]{12}-[\w.-]+\.zip", str(path)))


def is_in_memory(vm: Found) -> bool:
    """Whether a restart of its host would lose the VM's state. vSphere 7.0.2 can suspend a VM to memory."""
    return power_of(vm) not in ("off", "suspended") or bool(vm["runtime.suspendedToMemory"])


class Host:
    def __init__(self, server: Server, machine: Machine) -> None:
        self.server = server
        self.machine = machine
        self.name = machine.name
        self.session = server.session
        self.options = server.options_for(machine)
        self.console = Console(server, machine)
        self.in_study = False
        """True while a study runs. Reading evidence may then start SSH, if the admin allows that."""
        self._undos = UndoRecords(server.lab.inventory, machine)
        self._began_maintenance = False
        self._boot_time: datetime | None = None
        self._reading: tuple[str, ConsoleReading] | None = None
        self._going_down: tuple[Any, str, str] | None = None
        """The task of a reboot or shutdown that has not been seen to work, its name, and the boot that it ends."""

    @property
    def object(self) -> Any:
        return self.server.host(self.machine)

    def read(self, *paths: str) -> Found:
        """Raises Unreachable unless the host is connected: vCenter would answer from its memory."""
        host = read(self.session, self.object, *dict.fromkeys(["runtime.connectionState", *paths]))
        if host["runtime.connectionState"] != "connected":
            raise Unreachable(f"{self.name} is not connected to {self.server.machine.name}.")
        return host

    def vms(self, *paths: str) -> list[Found]:
        always = "name", "runtime.powerState", "runtime.suspendedToMemory", "config.managedBy"
        wanted = dict.fromkeys([*always, *paths])
        return read_linked(self.session, self.object, "vm", {vim.VirtualMachine: list(wanted)})

    def running_vms(self) -> list[str]:
        self.read()  # raises if the host is disconnected, when vCenter's list may be out of date
        return [vm.name for vm in self.vms() if is_in_memory(vm) and not leaves_by_itself(vm)]

    @_may_be_starting()
    def evidence(self) -> Evidence:
        host = self.read(
            *(path for path in HOST_PATHS if path != "config.option"), "configManager.dateTimeSystem"
        )
        # Asked of the host itself, because vCenter's copy may lag behind a change.
        options = [*self._options_from(scheduler.API_PREFIX), *self._options_from(MCEPSC_OPTION)]
        host = Found(host.object, {**host.values, "config.option": options})
        boot_id = self._boot_id(host["runtime.bootTime"])
        self._raise_if_request_failed(boot_id)
        console = self._console_reading(boot_id)
        facts = dict(host_facts(host, console))
        facts["clock_offset_s"] = round(clock_offset_s(self.session, host["configManager.dateTimeSystem"]), 1)
        lines = [f"{feature.key} = {feature.value}" for feature in host.list_at("config.featureCapability")]
        raw = {"cpu_features": "\n".join(lines), **(console.raw if console else {})}
        return Evidence(boot_id, facts, host_mitigations(host, facts), raw)

    def _boot_id(self, boot_time: datetime | None) -> str:
        """The boot time as an ID. Small shifts are ignored, because it moves when the clock is corrected."""
        if boot_time is None:
            return ""
        if self._boot_time is None or abs(boot_time - self._boot_time) > SHORTEST_REBOOT:
            self._boot_time = boot_time
        return self._boot_time.isoformat(timespec="seconds")

    def running_switch(self, name: str, boot_id: str) -> bool | None:
        """The running value of a kernel option that is true or false, if the shell was read in this boot."""
        return (
            self._reading[1].kernel_options.get(name)
            if self._reading and self._reading[0] == boot_id
            else None
        )

    def forget_reading(self) -> None:
        self._reading = None

    def _console_reading(self, boot_id: str) -> ConsoleReading | None:
        """What the shell tells, read once per boot. None if there is no way in, which the preflight explains."""
        if self._reading and boot_id and self._reading[0] == boot_id:
            return self._reading[1]
        if "ssh" not in self.server.lab.machine(self.name).pins or self.console.obstacle(self.in_study):
            return None
        try:
            self._reading = boot_id, self.console.reading(self.in_study)
        except (Cancelled, ChangedIdentity):
            raise
        except PatchCostError as error:  # esxcli fails, too, until the host's agent has started
            log.info("No reading from the shell of %s: %s", self.name, error)
            return None
        return self._reading[1]

    def option(self, key: str) -> Any:
        """An advanced option's configured value, with pyVmomi's type; None where the host lacks it."""
        return next((option.value for option in self._options_from(key) if option.key == key), None)

    def _options_from(self, prefix: str) -> Sequence[Any]:
        try:
            return list(self._option_manager().QueryView(prefix))
        except Fault as fault:
            if fault.kind == "InvalidName":
                return ()
            raise

    def set_option(self, key: str, value: bool | int | str) -> None:
        if (present := self.option(key)) is None:
            raise BadInput(
                f"{self.name} has no advanced option '{key}'. Check its name, and the host's build."
            )
        if present != value:
            typed = VmomiSupport.long(value) if isinstance(present, VmomiSupport.long) else value
            self._option_manager().UpdateValues([vim.option.OptionValue(key=key, value=typed)])

    def _option_manager(self) -> Any:
        return self.read("configManager.advancedOption")["configManager.advancedOption"]

    @property
    def in_maintenance(self) -> bool:
        return bool(self.read("runtime.inMaintenanceMode")["runtime.inMaintenanceMode"])

    def enter_maintenance(self) -> None:
        """Enters maintenance mode, or refuses if a VM runs on the host. It never moves or stops a VM."""
        refuse_if_vms_run(self.name, self.running_vms())
        self._end_earlier_request()
        if self.in_maintenance:
            return
        self._began_maintenance = True
        try:
            self._switch_maintenance(True, self._request_maintenance)
        except Cancelled:
            # The record stays, because the host may enter maintenance mode all the same.
            if (record := self._undos.get(MAINTENANCE)) and (task_id := record.details.get("task_id")):
                with contextlib.suppress(Unreachable):
                    cancel_request(vim.Task(task_id, self.session))
            raise

    def _request_maintenance(self) -> Any:
        """Starts the task. The record is written before, and again once the task's ID is known."""
        self._end_earlier_request()  # a request whose answer was lost may be running
        asked_at = server_time(self.session).timestamp()
        undo = MAINTENANCE, "Maintenance mode is on", "ExitMaintenanceMode"
        self._undos.add(*undo, asked_at=asked_at)
        timeout_s = int(self.options.maintenance_timeout_s)
        spec = vsan.maintenance_spec(self.session, self.object, self.options.vsan_mode)
        task = self.object.EnterMaintenanceMode(timeout_s, evacuatePoweredOffVms=False, maintenanceSpec=spec)
        self._undos.add(*undo, asked_at=asked_at, task_id=task._moId)
        return task

    def _end_earlier_request(self) -> None:
        """Cancels the recorded request for maintenance mode if it is unfinished, and waits until it has ended.

        Until then `runtime.inMaintenanceMode` is unset, though the host may yet enter it (HostRuntimeInfo in the
        vSphere API reference; EnterMaintenanceMode_Task there says that the task can be cancelled). A task
        whose ID was never stored may be someone else's, so it is only waited for.
        """
        if not (record := self._undos.get(MAINTENANCE)):
            return
        task_id, asked_at = record.details.get("task_id"), record.details.get("asked_at")
        lab, timeout_s = self.server.lab, self.options.maintenance_timeout_s

        @_may_be_starting()
        def has_ended() -> bool:
            """Raises Unreachable while the host is rebooting, which is waited for too."""
            recent = self.read("recentTask").list_at("recentTask")
            if not (tasks := unfinished_requests(self.session, recent, task_id, asked_at)):
                return True
            refusal = cancel_request(tasks[0]) if task_id else ""
            lab.progress(f"Waiting until {self.name} is no longer entering maintenance mode", None)
            # The wait goes on, and ends with this message if it runs out.
            raise TimedOut(
                f"{self.name} is still entering maintenance mode. Cancel that task in the vSphere Client or "
                f"let it end, then try again. {refusal}".strip()
            )

        lab.cancel.wait_for(has_ended, timeout_s, f"{self.name} did not leave maintenance mode", every_s=5)

    def restart(self) -> None:
        self.in_study = True
        self.enter_maintenance()
        self.console.stop_before_shutdown()
        self._request(self.object.Reboot, "the reboot")

    def halt(self) -> None:
        self.in_study = True
        self.enter_maintenance()
        self.console.stop_before_shutdown()
        self._request(self.object.Shutdown, "the shutdown")

    def return_to_service(self) -> None:
        """Undoes what PatchCost began. A host that the admin had put in maintenance mode stays in it."""
        self.leave_maintenance()
        # A restore gives up on a host that fails here. What is left stays listed, and its end tries again.
        with contextlib.suppress(BadInput, Fault, TimedOut, Unreachable, UploadRemains):
            self.remove_upload()
        with contextlib.suppress(Fault, TimedOut):
            self.console.stop_if_ours()

    def leave_maintenance(self) -> str:
        """Leaves maintenance mode if PatchCost began it, and says what it did."""
        outcome = f"{self.name} is out of maintenance mode."
        if not (record := self._undos.get(MAINTENANCE)):
            return outcome
        self._end_earlier_request()
        if self._maintenance_is_someone_elses(record.details.get("asked_at")):
            outcome = f"{self.name} stays in maintenance mode, because someone else has put it there since."
        else:
            self._switch_maintenance(False, lambda: self.object.ExitMaintenanceMode(0))
            self._wait_for_ha_agent()
        self._undos.clear(MAINTENANCE)
        self._began_maintenance = False
        return outcome

    def _wait_for_ha_agent(self) -> None:
        with contextlib.suppress(TimedOut):  # whatever needs the agent fails with vCenter's own reason
            self.server.lab.cancel.wait_for(
                lambda: agent_has_settled(self.session, self.object), self.options.maintenance_timeout_s, ""
            )

    def _maintenance_is_someone_elses(self, asked_at: float | None) -> bool:
        """Only maintenance mode that an earlier job left behind is in doubt."""
        if self._began_maintenance or asked_at is None:
            return False
        timeout_s = self.options.maintenance_timeout_s
        # A host that is still rebooting is waited for.
        now = self.server.lab.cancel.wait_for(
            lambda: self.read("runtime.inMaintenanceMode"), timeout_s, f"{self.name} does not answer"
        )
        if not now["runtime.inMaintenanceMode"]:
            return False
        since = datetime.fromtimestamp(asked_at, UTC)
        try:
            return entered_by_someone_else(self.session, self.object, since, timeout_s)
        except Fault as fault:
            raise PatchCostError(
                f"PatchCost cannot tell who put {self.name} in maintenance mode. If nobody needs that, end it "
                f"in the vSphere Client, then try again. {fault}"
            ) from fault

    def note_upload(self, path: str) -> None:
        """Records a file before it is uploaded. Another that an earlier job left is removed first."""
        earlier = self._undos.get(UPLOAD)
        if earlier and earlier.details.get("path") != path and _is_upload(earlier.details.get("path")):
            self.remove_upload()
        command = shlex.join(["rm", "-f", path])
        self._undos.add(UPLOAD, "An uploaded depot is on a datastore", command, path=path)

    def remove_upload(self) -> str:
        if record := self._undos.get(UPLOAD):
            path = record.details.get("path", "")
            if not _is_upload(path):
                raise UploadRemains(f"Remove patchcost-*.zip from the datastores of {self.name}.")
            with self.console.opened():
                self.console.run(["rm", "-f", path])
                if self.console.may_exist(path):
                    raise UploadRemains(f"{path} could not be removed on {self.name}. It may be in use.")
                try:
                    depot_store.remove_folder_of(self.session, self.object, path, self.console.may_exist)
                except Fault as fault:
                    raise UploadRemains(f"The folder of {path} could not be removed. {fault}") from fault
                self._undos.clear(UPLOAD)
        return f"The uploaded depot is removed from {self.name}."

    def _request(self, method: Any, action: str) -> None:
        """Asks for a reboot or shutdown without waiting, because the host may go down before its task ends."""
        boot_id = self._boot_id(self.read("runtime.bootTime")["runtime.bootTime"])
        self._going_down = method(force=False), f"{action} of {self.name}", boot_id
        with contextlib.suppress(Unreachable):
            self._raise_if_request_failed(boot_id)

    def _raise_if_request_failed(self, boot_id: str) -> None:
        """A task can fail after it was queued. Whoever waits for the next boot is told why, once."""
        if not (request := self._going_down):
            return
        task, action, old_boot_id = request
        info = Found(task, {})
        if boot_id == old_boot_id:
            with contextlib.suppress(Fault):  # a host that has gone down forgets its tasks
                info = read(self.session, task, "info.state", "info.error")
        if info["info.state"] not in ("queued", "running"):
            self._going_down = None
        if info["info.state"] == "error":
            error = explained(info["info.error"], self.server.machine.name, action)
            # As a Fault, it could pass for the "not yet" of a host that is starting.
            raise PatchCostError(str(error)) if isinstance(error, Fault) else error

    def _switch_maintenance(self, wanted: bool, request: Any) -> None:
        verb = "enter" if wanted else "leave"
        cancel, timeout_s = self.server.lab.cancel, self.options.maintenance_timeout_s

        def switched() -> bool:
            if self.in_maintenance != wanted:
                self.server.lab.progress(f"Waiting for {self.name} to {verb} maintenance mode", None)
                with _may_be_starting():
                    action = f"to let {self.name} {verb} maintenance mode"
                    finish(self.session, request(), cancel, action, timeout_s)
            return self.in_maintenance == wanted

        cancel.wait_for(switched, timeout_s, f"{self.name} did not {verb} maintenance mode", every_s=5)
