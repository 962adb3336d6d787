"""The patch `windows.windows_update`: updates by KB number, from Windows Update or WSUS."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from patchcost.drivers.lab import Lab
from patchcost.drivers.undo_records import UndoRecords
from patchcost.errors import PatchCostError
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.remedies import to_patch
from patchcost.platforms.windows.forms import WindowsUpdate
from patchcost.platforms.windows.update_proof import (
    Installed,
    added_packages,
    has_reached,
    package_states,
    prove_updates,
)
from patchcost.platforms.windows.updates import ADVICE, remove_upload, upload_folder
from patchcost.transports.powershell import PowerShell, source_of
from patchcost.wording import listed

TASK = "windows.update_task"
TASK_NAME = "PatchCost-update"
SEARCH_TIMEOUT_S = 1800
POLL_S = 10
SERVERS = {"configured": 0, "wsus": 1, "windows_update": 2}
"""The API's ServerSelection enumeration."""
_SOURCES = {"configured": "its update service", "wsus": "WSUS", "windows_update": "Windows Update"}
_BY_POLICY = "A policy keeps it from Windows Update. Use WSUS, or the file from the Update Catalog."
_ADVICE = {
    **ADVICE,
    0x80070422: "The service wuauserv is disabled. Enable it, or use the file from the Update Catalog.",
    0x80240016: "Another update is being installed, or waits for a restart. Restart the machine, then resume.",
    0x8024002E: _BY_POLICY,
    0x80244022: "The update server is overloaded. Try again later.",
    0x8024402C: "The machine cannot resolve the name of its update server or proxy.",
    0x8024500C: _BY_POLICY,
}
"""The codes that start with 0x8024 are those of wuerror.h."""


def remove_task(powershell: PowerShell, lab: Lab, undos: UndoRecords) -> str:
    doing = "remove the scheduled task"
    if powershell.call("windows_update", {"action": "remove"}, doing=doing, cancel=lab.cancel)["remains"]:
        raise PatchCostError(f"The scheduled task {TASK_NAME} is still on {powershell.machine}.")
    undos.clear(TASK)
    return f"The scheduled task {TASK_NAME} is removed from {powershell.machine}."


def offered_updates(powershell: PowerShell, lab: Lab, source: str, online: bool) -> list[str]:
    """Without `online`, the machine answers from what its last search found."""
    request = {"action": "search", "server": SERVERS[source], "online": online}
    answer = powershell.call(
        "windows_update", request, doing="search for updates", cancel=lab.cancel, silence_s=SEARCH_TIMEOUT_S
    )
    if failure := answer.get("failure"):
        raise PatchCostError(
            f"{powershell.machine} could not search {_SOURCES[source]} {_explained(failure)}"
        )
    return list(answer["offered"])


def _explained(failure: Mapping[str, Any]) -> str:
    code, message = failure["code"] & 0xFFFFFFFF, " ".join(failure.get("message", "").split())
    said = f"{code:#010x}: {message}" if message else f"{code:#010x}"
    return f"({said}). {_ADVICE.get(code, 'Run Get-WindowsUpdateLog there for the cause.')}"


class WindowsUpdatePatch:
    def __init__(
        self, params: WindowsUpdate, powershell: PowerShell, lab: Lab, evidence: Callable[[], Evidence]
    ) -> None:
        self._params, self._powershell, self._lab, self._evidence = params, powershell, lab, evidence
        self._machine, self._source = powershell.machine, _SOURCES[params.source]

    def installed(self) -> bool:
        """Not while the task of an interrupted run is still at work."""
        return not self._missing(self._evidence()) and not self._call("poll", "ask for the task")["running"]

    def install(self) -> Any:
        self._wait_for_task("")  # one that an interrupted run has left
        before = self._evidence()
        undos = UndoRecords(self._lab.inventory, self._lab.machine(self._machine))
        packages: dict[str, list[str]] = {}
        try:
            for kb in self._missing(before):
                states = package_states(self._powershell, self._lab)
                self._install(kb, undos)
                packages[kb] = added_packages(states, package_states(self._powershell, self._lab))
        finally:
            with suppress(PatchCostError):  # they stay listed as pending undos
                remove_task(self._powershell, self._lab, undos)
                remove_upload(self._powershell, self._lab, undos)
        return {"packages": packages, "build_before": before.known.build}

    def prove(self, receipt: Any, evidence: Evidence) -> Proof:
        packages = receipt["packages"] if receipt else {}
        updates = [Installed(kb, kb, packages.get(kb, [])) for kb in self._params.kb_numbers]
        proof = prove_updates(updates, self._params.expect_build, evidence, self._powershell, self._lab)
        return replace(proof, outcome="written") if receipt and proof.outcome == "unknown" else proof

    def commands(self) -> Sequence[str]:
        return [
            f"Register-ScheduledTask {TASK_NAME}  # as SYSTEM, because a remote session may not install",
            *(
                f"Download {kb} from {self._source}, accept its licence, and install it without a restart"
                for kb in self._params.kb_numbers
            ),
            f"Unregister-ScheduledTask {TASK_NAME}",
        ]

    def check(self, evidence: Evidence) -> Iterator[Check]:
        """A real search, so that a wrong number shows before the baseline is measured."""
        if not (missing := self._missing(evidence)):
            return
        self._lab.progress(f"{self._machine} is searching {self._source}", None)
        try:
            self._call(
                "poll", "list the scheduled tasks"
            )  # one damaged task can keep them all from being listed
            offered = offered_updates(self._powershell, self._lab, self._params.source, online=True)
        except PatchCostError as error:
            self._lab.cancel.check()
            yield Check(self._machine, "Update", "fail", str(error), to_patch("source"))
            return
        if missing[0] not in offered:
            others = f" It is offered {listed(sorted(set(offered)), 8)}." if offered else ""
            yield Check(
                self._machine, "Update", "fail", self._not_offered(missing[0]) + others, to_patch("kbs")
            )
        elif later := [kb for kb in missing if kb not in offered]:
            message = (
                f"{listed(later)} is not offered yet. The run fails unless an earlier update changes that."
            )
            yield Check(self._machine, "Update", "warn", message)
        else:
            yield Check(self._machine, "Update", "pass", f"It is offered {listed(missing)}.")

    def _missing(self, evidence: Evidence) -> list[str]:
        expected = self._params.expect_build
        if expected and has_reached(evidence.known.build or "0.0", expected):
            return []
        return [kb for kb in self._params.kb_numbers if kb not in evidence.facts["hotfixes"]]

    def _not_offered(self, kb: str) -> str:
        return (
            f"{self._machine} is not offered {kb} by {self._source}. It may be for another version, replaced by "
            "a newer update, or not approved in WSUS. Its file from the Update Catalog can be installed instead."
        )

    def _install(self, kb: str, undos: UndoRecords) -> None:
        self._lab.progress(f"Installing {kb} on {self._machine}", None)
        folder = upload_folder(self._powershell, self._lab, undos)
        undos.add(TASK, f"The scheduled task {TASK_NAME} exists", f"Unregister-ScheduledTask {TASK_NAME}")
        order = {"action": "install", "kb": kb, "server": SERVERS[self._params.source], "online": True}
        self._call("start", f"install {kb}", folder=folder, script=source_of("windows_update"), order=order)
        try:
            answer = json.loads(self._wait_for_task(folder).get("answer", ""))
        except ValueError:
            raise PatchCostError(
                f"The scheduled task that installs {kb} on {self._machine} ended without an answer. A policy or "
                "a security product may have stopped it: see the Task Scheduler's history there."
            ) from None
        failed = (outcome for outcome in answer.get("outcomes", ()) if not outcome["succeeded"])
        if failure := answer.get("failure") or next(failed, None):
            raise PatchCostError(
                f"{self._machine} could not install {kb} from {self._source} {_explained(failure)}"
            )
        if not answer["outcomes"]:
            raise PatchCostError(self._not_offered(kb))

    def _wait_for_task(self, folder: str) -> dict[str, Any]:
        def ended() -> dict[str, Any] | None:
            state = self._call("poll", "ask for the task", folder=folder)
            return None if state["running"] else dict(state)

        failure = (
            f"Windows Update on {self._machine} did not finish. "
            "Raise the patch's 'Longest installation' (timeout_s)"
        )
        return self._lab.cancel.wait_for(ended, self._params.timeout_s, failure, every_s=POLL_S)

    def _call(self, action: str, doing: str, **arguments: Any) -> Any:
        request = {"action": action, **arguments}
        return self._powershell.call("windows_update", request, doing=doing, cancel=self._lab.cancel)
