"""A host's shell over SSH, for the few things that the API cannot do."""

import contextlib
import hashlib
import logging
import threading
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from filelock import FileLock, Timeout

from patchcost.drivers.undo_records import UndoRecord, UndoRecords
from patchcost.errors import BadInput, PatchCostError, TimedOut, Unreachable
from patchcost.model.machine import Machine
from patchcost.model.remedies import EditLogin, Remedy, SetOption
from patchcost.platforms.vsphere import esxcli, scheduler
from patchcost.platforms.vsphere.faults import Fault
from patchcost.platforms.vsphere.host_facts import MCEPSC_KEY, ConsoleReading
from patchcost.platforms.vsphere.properties import Found, read
from patchcost.platforms.vsphere.server import Server
from patchcost.transports.shell import Completed
from patchcost.transports.ssh import SshShell
from patchcost.transports.ssh_config import SshServer
from patchcost.waiting import Cancel

SERVICE = "TSM-SSH"
STARTED_SSH = "vsphere.ssh"
SHORTEST_REBOOT = timedelta(seconds=30)
LONGEST_TURN_S = 4 * 3600
PIN_SLOT = "ssh"
SHELL_TIMEOUT = "UserVars.ESXiShellTimeOut"
VM_DEFAULTS = "/etc/vmware/config"

log = logging.getLogger(__name__)

ALLOW_SSH = "switch on 'Start SSH when needed' (start_ssh) for the host or its vCenter"


def consent_to_start_ssh(host: str) -> SetOption:
    return SetOption(
        host,
        "start_ssh",
        True,
        "Start SSH when needed",
        "PatchCost will start the host's SSH service for each use, and stop it again at once. The first use "
        "is the preflight's trial login.",
    )


class Console:
    """Starts the SSH service only with the admin's consent, and stops it as soon as the work is done."""

    def __init__(self, server: Server, machine: Machine) -> None:
        self._server = server
        self._machine = machine
        self._options = server.options_for(machine)
        self._shell = SshShell(self._locate, sudo=False)
        self._undos = UndoRecords(server.lab.inventory, machine)
        self._lock = threading.RLock()
        self._is_open = self._may_start = self._has_turn = False

    def obstacle(self, may_start: bool = True) -> str:
        """Why there is no way in, with the remedy; empty if there is one."""
        name, host = self._machine.name, self._host()
        if self._machine.source and not self._server.lab.inventory.credential_for(self._machine, "host_ssh"):
            return (
                f"vCenter's login does not open SSH on {name}. "
                "Give the host, its cluster or the vCenter an ESXi SSH login in the inventory."
            )
        if reason := self._locked_out(host):
            return reason
        if not self._running(host) and not (may_start and self._options.start_ssh):
            return f"SSH is off on {name}. Start it, or {ALLOW_SSH}."
        return ""

    def remedies(self) -> tuple[Remedy, ...]:
        """For a login that did not work. All are named at once, though `obstacle` names only the first."""
        inventory, machine, host = self._server.lab.inventory, self._machine, self._host()
        login = inventory.credential_for(machine, "host_ssh")
        enter = EditLogin(login.scope if login else machine.name, "host_ssh")
        if self._running(host) or self._options.start_ssh:
            return (enter,)
        lacks_login = (machine.source and not login) or self._locked_out(host)
        return (enter, self.consent()) if lacks_login else (self.consent(),)

    def consent(self) -> SetOption:
        return consent_to_start_ssh(self._machine.name)

    def _locked_out(self, host: Found) -> str:
        """Exception Users keep their access in lockdown mode (HostAccessManager in the vSphere API reference)."""
        if host["config.lockdownMode"] in (None, "lockdownDisabled"):
            return ""
        inventory, machine = self._server.lab.inventory, self._machine
        credential = inventory.credential_for(machine, "host_ssh") or inventory.credential_for(machine)
        user, manager = credential.user if credential else "", host["configManager.hostAccessManager"]
        closed = f"{machine.name} is in lockdown mode, where SSH is open only to its Exception Users."
        try:
            excepted = manager.QueryLockdownExceptions() if manager else ()
        except Fault as fault:
            return f"{closed} PatchCost cannot tell whether {user} is one. {fault}"
        if user.lower() in (name.lower() for name in excepted):
            return ""
        return (
            f"{closed} Give the SSH login of one, or add {user} to them. "
            "The patch 'Lifecycle Manager image' (vsphere.lifecycle) needs no SSH."
        )

    def is_borrowed(self) -> bool:
        """Whether someone else has started SSH, and PatchCost could not start it again."""
        return not self._options.start_ssh and self._running(self._host())

    @contextlib.contextmanager
    def opened(self, may_start: bool = True) -> Iterator[None]:
        """Keeps the shell open for several calls of `run`. Without `may_start`, nothing on the host is changed."""
        with self._lock:
            if self._is_open:
                yield
                return
            if obstacle := self.obstacle(may_start):
                raise BadInput(obstacle)
            if takes_turn := may_start and self._options.start_ssh:
                self._locate()  # a password is asked for now, and not while SSH is on and others wait
            with self._turn(LONGEST_TURN_S) if takes_turn else contextlib.nullcontext():
                self._is_open, self._may_start = True, may_start
                try:
                    if may_start:
                        self._start()
                    yield
                finally:
                    self._is_open = False
                    self._shell.close()
                    if may_start:
                        with contextlib.suppress(Unreachable, TimedOut):  # the record stays, for next time
                            self.stop_if_ours()

    @contextlib.contextmanager
    def _turn(self, patience_s: float) -> Iterator[None]:
        """One job at a time, in any process. Otherwise a preflight would stop SSH under a run's update."""
        if self._has_turn:
            yield
            return
        lab, name = self._server.lab, self._machine.name
        digest = hashlib.sha256((self._machine.id or name).encode()).hexdigest()[:24]
        lock = FileLock(lab.home.folder("locks") / f"ssh-{digest}.lock", thread_local=False)

        def take() -> bool:
            with contextlib.suppress(Timeout):
                lock.acquire(timeout=0)
            return lock.is_locked

        try:
            if not take():
                lab.progress(f"Waiting while another job uses SSH on {name}", None)
                lab.cancel.wait_for(take, patience_s, f"Another job still uses SSH on {name}", every_s=0.2)
            self._has_turn = True
            yield
        finally:
            self._has_turn = False
            lock.release()

    def stop_if_ours(self) -> str:
        """Stops SSH if PatchCost started it, and says what it did.

        The record may be that of a job which has the turn, and is about to start the service or is using it.
        That job stops the service itself, so it is not waited for long.
        """
        name = self._machine.name
        outcome = f"SSH is stopped on {name}."
        if not self._undos.get(STARTED_SSH):
            return outcome
        with self._lock, self._turn(self._options.timeout_s):
            if not (record := self._undos.get(STARTED_SSH)):
                return outcome
            host = self._host()
            if host["runtime.connectionState"] != "connected":
                raise Unreachable(f"{name} is not connected to {self._server.machine.name}.")
            if self._running(host) and (reason := self._reason_to_leave_on(host, record)):
                outcome = f"SSH stays on at {name}. {reason} Stop it if nobody needs it."
                log.warning("%s", outcome)
                self._server.lab.progress(outcome, None)
            elif self._running(host):
                host["configManager.serviceSystem"].Stop(SERVICE)
                # This runs even after the admin has stopped the job.
                Cancel().wait_for(
                    lambda: not self._running(self._host()),
                    self._options.timeout_s,
                    f"SSH on {name} was told to stop, but still runs",
                )
            self._undos.clear(STARTED_SSH)
            return outcome

    def stop_before_shutdown(self) -> None:
        """Stops SSH if PatchCost started it, because the host may start it again when it boots.

        A failure does not hold up the reboot, which may be the one that protects the host again. The record
        loses its boot time instead, so that SSH still counts as PatchCost's after the reboot.
        """
        with self._lock:
            try:
                self.stop_if_ours()
            except (Fault, TimedOut, Unreachable) as error:
                log.warning(
                    "SSH on %s could not be stopped before it goes down: %s", self._machine.name, error
                )
                if record := self._undos.get(STARTED_SSH):
                    self._record_start(booted_at=None, policy=record.details.get("policy"))

    def _reason_to_leave_on(self, host: Found, record: UndoRecord) -> str:
        """Why the running service may be someone else's by now; empty if it is still PatchCost's."""
        booted_then, booted_now = record.details.get("booted_at"), host["runtime.bootTime"]
        if booted_then and booted_now and booted_now.timestamp() - booted_then > SHORTEST_REBOOT.seconds:
            return (
                "The host has rebooted since PatchCost started it, so someone else may have switched it on."
            )
        if record.details.get("policy") == "off" and self._service(host).policy == "on":
            return "Someone else has set it to start with the host."
        return ""

    def _record_start(self, booted_at: float | None, policy: str | None) -> None:
        title, command = "The SSH service is started", f"StopService {SERVICE}"
        self._undos.add(STARTED_SSH, title, command, booted_at=booted_at, policy=policy)

    def run(self, argv: Sequence[str], *, timeout_s: float = 120, stdin: bytes = b"") -> Completed:
        """A command without input is repeated if the service had stopped. All of PatchCost's are safe to repeat."""
        attempt = partial(
            self._shell.run, argv, cancel=self._server.lab.cancel, timeout_s=timeout_s, stdin=stdin
        )
        with self.opened():
            try:
                return attempt()
            except Unreachable:
                host = self._host()
                if stdin or host["runtime.connectionState"] != "connected" or self._running(host):
                    raise
            # It stops by itself when that time is over ("ESXi Shell Timeout" in VMware's guide to ESXCLI).
            if not (self._may_start and self._options.start_ssh):
                raise BadInput(
                    f"SSH has stopped on {self._machine.name}, as it does after {SHELL_TIMEOUT}. "
                    f"Start it, or {ALLOW_SSH}."
                )
            self._start()
            return attempt()

    def may_exist(self, path: str) -> bool:
        return self.run(["test", "-e", path]).status != 1

    def output(self, *argv: str, timeout_s: float = 120) -> str:
        return (
            self.run(argv, timeout_s=timeout_s).checked(f"{' '.join(argv[:5])} on {self._machine.name}").text
        )

    def reading(self, may_start: bool) -> ConsoleReading:
        with self.opened(may_start):
            kernel = self.output("esxcli", "system", "settings", "kernel", "list")
            cpu = self.run(["vsish", "-e", "cat", "/hardware/cpu/cpuList/0"]).text
            mcepsc = self.mcepsc()
        running = esxcli.parse_kernel_options(kernel)
        if running:  # a build that lacks an option behaves as its default
            running = {**scheduler.DEFAULTS, **running}
        rows = [row for row in kernel.splitlines() if row.startswith(("Name ", *scheduler.DEFAULTS))]
        raw = {"kernel_options": "\n".join(rows), "cpu": cpu}
        return ConsoleReading(running, esxcli.parse_microcode(cpu), mcepsc, raw)

    def mcepsc(self) -> bool:
        return esxcli.parse_mcepsc(self.output("cat", VM_DEFAULTS))

    def set_mcepsc(self, enabled: bool) -> None:
        with self.opened():
            self.output("sed", "-i", f"/^[[:space:]]*{MCEPSC_KEY}[[:space:]]*=/d", VM_DEFAULTS)
            if enabled:
                lead = "" if self.output("cat", VM_DEFAULTS).endswith("\n") else "\n"
                added = self.run(["tee", "-a", VM_DEFAULTS], stdin=f'{lead}{MCEPSC_KEY} = "TRUE"\n'.encode())
                added.checked(f"Writing {VM_DEFAULTS} on {self._machine.name}")

    def _host(self) -> Found:
        paths = (
            *("name", "runtime.connectionState", "runtime.bootTime"),
            *("config.lockdownMode", "config.service", "configManager.serviceSystem"),
            "configManager.hostAccessManager",
        )
        return read(self._server.session, self._server.host(self._machine), *paths)

    def _running(self, host: Found) -> bool:
        service = self._service(host)
        return bool(service and service.running)

    def _service(self, host: Found) -> Any:
        info = host["config.service"]
        if system := host["configManager.serviceSystem"]:  # vCenter's copy in `config` can be stale
            with contextlib.suppress(Fault):
                info = read(self._server.session, system, "serviceInfo")["serviceInfo"] or info
        services = info.service if info else ()
        return next((service for service in services if service.key == SERVICE), None)

    def _start(self) -> None:
        if self._running(host := self._host()):
            return
        if not host["configManager.serviceSystem"]:
            raise PatchCostError(f"{self._machine.name} offers no way to start SSH. Start it on its console.")
        booted, service = host["runtime.bootTime"], self._service(host)
        self._record_start(booted.timestamp() if booted else None, service.policy if service else None)
        log.info("Starting SSH on %s", self._machine.name)
        host["configManager.serviceSystem"].Start(SERVICE)
        cancel = self._server.lab.cancel
        cancel.wait_for(
            lambda: self._shell.run(["true"], cancel=cancel, timeout_s=self._options.timeout_s),
            self._options.timeout_s,
            f"SSH on {self._machine.name} was started, but does not answer",
        )

    def _locate(self) -> SshServer:
        lab, machine = self._server.lab, self._machine
        login = lab.login(machine, "host_ssh") or (None if machine.source else lab.login(machine))
        if login is None:
            raise BadInput(f"{machine.name} has no ESXi SSH login. Give it one in the inventory.")
        # Read again, because the key may have been approved since this driver was made.
        pins = lab.machine(machine.name).pins
        address = machine.address or self._host().name
        return SshServer(machine.name, address, self._options.ssh_port, login, pins, PIN_SLOT)
