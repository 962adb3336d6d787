"""The driver of this computer."""

import json
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import patchcost_resources
from patchcost.drivers.capabilities import Needs, Setting
from patchcost.errors import BadInput
from patchcost.interpreter import python
from patchcost.model.evidence import Check, Evidence
from patchcost.model.machine import Machine
from patchcost.model.remedies import to_setting
from patchcost.model.sample import Sample
from patchcost.platforms.local import reading, store_bypass
from patchcost.platforms.local.platform import STORE_BYPASS
from patchcost.transports.local import LocalShell
from patchcost.transports.shell import Completed
from patchcost.waiting import Cancel


class LocalDriver:
    def __init__(self, name: str, cancel: Cancel) -> None:
        self._name, self._cancel = name, cancel
        self._shell = LocalShell(name)
        self._switch = store_bypass.StoreBypass()
        self._system: Evidence | None = None

    @property
    def os(self) -> Literal["linux", "windows"]:
        return "windows" if sys.platform == "win32" else "linux"

    def evidence(self) -> Evidence:
        if self._system is None or self.os == "linux":  # on Windows a reading takes seconds
            self._system = reading.read_evidence()
        launcher = self._switch.launcher()
        if not launcher:
            return replace(
                self._system, raw={**self._system.raw, store_bypass.FIELD: store_bypass.own_state()}
            )
        words = (
            self._shell.run(launcher, cancel=self._cancel, timeout_s=60)
            .checked("Reading the switch")
            .text.strip()
        )
        return replace(
            self._system,
            mitigations={**self._system.mitigations, "spec_store_bypass": store_bypass.status(words)},
            raw={**self._system.raw, store_bypass.FIELD: words},
        )

    def preflight(self, needs: Needs) -> Sequence[Check]:
        if STORE_BYPASS in needs.settings and (reason := store_bypass.unavailable()):
            return [
                Check(
                    self._name,
                    "Speculative Store Bypass Disable",
                    "fail",
                    f"It cannot be switched: {reason}.",
                    to_setting(STORE_BYPASS),
                )
            ]
        return []

    def setting(self, key: str) -> Setting | None:
        return self._switch if key == STORE_BYPASS else None

    def run_program(self, argv: Sequence[str], *, timeout_s: float) -> Completed:
        return self._shell.run([*self._switch.launcher(), *argv], cancel=self._cancel, timeout_s=timeout_s)

    def run_command(self, command: str, *, timeout_s: float, root: bool = False) -> Completed:
        if root:
            raise BadInput("PatchCost runs nothing as root on the computer it runs on.")
        shell = (
            ["powershell", "-NoProfile", "-NonInteractive", "-Command"]
            if self.os == "windows"
            else ["sh", "-c"]
        )
        return self.run_program([*shell, command], timeout_s=timeout_s)

    def script(
        self, name: str, arguments: Mapping[str, Any], *, silence_s: float, cancel: Cancel | None = None
    ) -> Generator[str, None, None]:
        """Runs the Python script with our own interpreter. On Windows, all but the benchmark run in PowerShell."""
        if self.os == "windows" and name != "benchmark":
            from patchcost.platforms.windows import this_computer

            return this_computer.script(name, arguments, silence_s=silence_s, cancel=cancel or self._cancel)
        argv = [
            *self._switch.launcher(),
            *python(str(patchcost_resources.path("scripts", "linux", f"{name}.py"))),
        ]
        stdin = json.dumps(arguments).encode() + b"\n"
        return self._shell.lines(argv, cancel=cancel or self._cancel, silence_s=silence_s, stdin=stdin)

    def collect(
        self, guests: Sequence[Machine], emit: Callable[[Sequence[Sample]], None], cancel: Cancel
    ) -> None:
        reading.collect(self._name, emit, cancel)

    def close(self) -> None:
        self._shell.close()
