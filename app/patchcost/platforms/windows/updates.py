"""The patch `windows.update`: MSU and CAB files, uploaded and given to DISM."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchcost.drivers.lab import Lab
from patchcost.drivers.undo_records import UndoRecords
from patchcost.errors import BadInput, PatchCostError
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.remedies import TO_PATCH, EditMachine, to_patch
from patchcost.platforms.windows.forms import Update
from patchcost.platforms.windows.registry_values import ANTIVIRUS_READY, Registry, describe, dword
from patchcost.platforms.windows.update_files import checkpoints_of, container_of, kb_of
from patchcost.platforms.windows.update_proof import (
    PRESENT,
    Installed,
    added_packages,
    build_of,
    has_reached,
    package_states,
    prove_updates,
)
from patchcost.transports.powershell import PIECE_BYTES, AccessDenied, PowerShell, is_denied

UPLOAD = "windows.upload"
RESTART_NEEDED = {3010, 1641, 0x240005, 0x80070BC2, 0x80070669}
ALREADY_INSTALLED = {0x240006}
NOT_APPLICABLE = {0x80240017, 0x800F081E}
COMBINED = "Multiple_Packages~~~~0.0.0.0"
"""What DISM calls a CAB that holds both a servicing stack and a cumulative update (Microsoft Q&A 1166627)."""
MANY_REQUESTS = 1000
ADVICE = {
    0x800F0823: "It needs a newer servicing stack. Put that update's file before it in the list.",
    0x800F082F: "Another update is waiting for a restart. Restart the machine, then resume.",
    0x80070070: "The system disk is full. Free some space, then resume.",
    0x800F0831: "An earlier update that it builds on is missing. Add that one before it.",
    0x800F0838: "A checkpoint update that it builds on is missing. Add that one before it.",
}
LAST_GATED_BUILD = 16299
"""Windows 10 1709 and Server 2016 are the last whose updates waited for the QualityCompat key."""
SPACE_FACTOR = 4
"""An update needs this many times its size: for the file, its unpacked copy, and DISM's own copies."""


def upload_folder(powershell: PowerShell, lab: Lab, undos: UndoRecords) -> str:
    """An empty folder, whose name ends with a separator. It is a pending undo until `remove_upload`."""
    request = {"action": "prepare"}
    folder = powershell.call("update", request, doing="install updates", cancel=lab.cancel, silence_s=900)[
        "folder"
    ]
    undos.add(UPLOAD, f"Uploaded updates are in {folder}", f"Remove-Item -Recurse {folder}")
    return str(folder)


def remove_upload(powershell: PowerShell, lab: Lab, undos: UndoRecords) -> str:
    doing = "remove the uploaded updates"
    answer = powershell.call("update", {"action": "clean"}, doing=doing, cancel=lab.cancel, silence_s=900)
    if answer["remains"]:
        raise PatchCostError(f"The uploaded updates are still on {powershell.machine}. They may be in use.")
    undos.clear(UPLOAD)
    return f"The uploaded updates are removed from {powershell.machine}."


class UpdatePatch:
    """`packages` remembers what each file turned out to hold, so that it is not uploaded just to ask."""

    def __init__(
        self,
        params: Update,
        powershell: PowerShell,
        lab: Lab,
        evidence: Callable[[], Evidence],
        packages: dict[Path, list[str]],
    ) -> None:
        self._params = params
        self._powershell = powershell
        self._machine = powershell.machine
        self._lab = lab
        self._evidence = evidence
        self._packages = packages

    def installed(self) -> bool:
        return not self._missing(self._evidence())

    def install(self) -> Any:
        before = self._evidence()
        missing = self._missing(before)
        containers = {path: container_of(path) for path in missing}
        outcomes = {path.name: "already installed" for path in self._params.files}
        if missing:
            undos = UndoRecords(self._lab.inventory, self._lab.machine(self._machine))
            folder = upload_folder(self._powershell, self._lab, undos)
            try:
                # All are uploaded first, because DISM looks for checkpoint updates beside the one it is given.
                names = {path: self._upload(path, number, folder) for number, path in enumerate(missing)}
                for path, name in names.items():
                    outcomes[path.name] = self._install(path, name, containers[path], before)
            finally:
                with suppress(PatchCostError):  # it stays listed as a pending undo
                    remove_upload(self._powershell, self._lab, undos)
        if self._params.set_quality_compat:
            Registry(self._powershell, lambda: self._lab.cancel).write({ANTIVIRUS_READY: dword(0)})
        for name, outcome in outcomes.items():
            self._lab.progress(f"{name} on {self._machine}: {outcome}", None)
        packages = {path.name: self._packages.get(path, []) for path in self._params.files}
        return {"files": outcomes, "packages": packages, "build_before": before.known.build}

    def prove(self, receipt: Any, evidence: Evidence) -> Proof:
        held, files = receipt["packages"] if receipt else {}, self._params.files
        included = {earlier for path in files for earlier in checkpoints_of(path, files)}
        updates = [
            # Receipts of earlier versions may hold the name under which DISM describes a combined update.
            Installed(path.name, kb_of(path), [name for name in held.get(path.name, []) if name != COMBINED])
            for path in files
            if path not in included
        ]
        proof = prove_updates(updates, self._params.expect_build, evidence, self._powershell, self._lab)
        return replace(proof, outcome="written") if receipt and proof.outcome == "unknown" else proof

    def commands(self) -> Sequence[str]:
        lines = []
        for path in self._params.files:
            how = f"Upload {path.name}"
            if self._params.copy_from:
                how = f"Copy {path.name} from {self._params.copy_from}, or else upload it,"
            lines.append(f"{how} to the user's temporary folder, and compare its SHA-256")
            if path.suffix.lower() == ".msu":
                lines.append(f"expand.exe -F:* {path.name}  # unless DISM takes it whole")
            lines.append(f"Add-WindowsPackage -Online -NoRestart -PackagePath  # each package of {path.name}")
        return lines + ([describe(ANTIVIRUS_READY, dword(0))] if self._params.set_quality_compat else [])

    def check(self, evidence: Evidence, key_is_planned: bool) -> Iterator[Check]:
        facts = evidence.facts
        missing = self._missing(evidence)
        for path in self._params.files:
            if missing and path not in missing:
                message = f"{kb_of(path) or path.name} is already installed (build {facts.get('build')}), so "
                yield Check(
                    self._machine, "Update", "warn", message + "scenarios without it will have it too."
                )
        try:
            needed_mb = (
                SPACE_FACTOR * sum(path.stat().st_size for path in missing if container_of(path)) >> 20
            )
        except BadInput as error:
            yield Check(self._machine, "Update", "fail", str(error), TO_PATCH)
            return
        if facts.get("free_disk_mb", needed_mb) < needed_mb:
            message = f"The update needs about {needed_mb} MB, and {facts['free_disk_mb']} MB are free."
            yield Check(self._machine, "Update", "fail", message)
        requests = sum(path.stat().st_size for path in missing) // PIECE_BYTES
        if requests > MANY_REQUESTS and not self._params.copy_from and self._powershell.uploads_in_pieces():
            message = (
                f"WinRM and PowerShell Direct upload this update in {requests:,} requests, which is very slow. "
                "Connect by SSH, fill in 'Copy from' (copy_from), or install it from Windows Update."
            )
            yield Check(
                self._machine,
                "Upload",
                "warn",
                message,
                (*to_patch("copy_from"), EditMachine(self._machine, "transport")),
            )
        build = build_of(facts.get("build", "0.0"))
        if (expected := self._params.expect_build) and build_of(expected)[0] != build[0]:
            message = f"The update is for build {expected}, and this machine runs {facts.get('build')}."
            yield Check(self._machine, "Update", "warn", message, TO_PATCH)
        if facts["quality_compat"]:
            yield Check(self._machine, "QualityCompat", "pass", "The key is set.")
        elif build[0] <= LAST_GATED_BUILD and not (self._params.set_quality_compat or key_is_planned):
            yield Check(
                self._machine,
                "QualityCompat",
                "warn",
                "The key is absent, so no antivirus has declared itself compatible. Windows Update would "
                "withhold the updates of early 2018; DISM installs them regardless. Check the antivirus, and "
                "tick 'Set the QualityCompat key' (set_quality_compat).",
                to_patch("set_quality_compat"),
            )

    def _missing(self, evidence: Evidence) -> list[Path]:
        expected = self._params.expect_build
        if expected and has_reached(evidence.known.build or "0.0", expected):
            return []
        files = self._params.files
        missing = [path for path in files if kb_of(path) not in evidence.facts["hotfixes"]]
        if any(self._packages.get(path) for path in missing):
            states = package_states(self._powershell, self._lab)
            missing = [
                path
                for path in missing
                if not all(states.get(name) in PRESENT for name in self._packages.get(path) or [""])
            ]
        included = {
            earlier for path in files if path not in missing for earlier in checkpoints_of(path, files)
        }
        return [path for path in missing if path not in included]

    def _upload(self, path: Path, number: int, folder: str) -> str:
        """Uploads the file and returns its name there, which avoids characters that DISM takes for patterns."""
        name = f"update{number}-{kb_of(path).lower()}{path.suffix.lower()}"
        if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,120}", path.name):
            name = path.name
        if source := self._params.copy_from:
            self._lab.progress(f"{self._machine} is copying {path.name} from {source}", None)
            answer = self._call("copy", f"copy {path.name}", folder=source, file=path.name, name=name)
            if not answer["problem"]:
                return name
            self._lab.progress(f"{self._machine} could not copy {path.name}: {answer['problem']}", None)
        self._powershell.upload(path, folder + name, cancel=self._lab.cancel, progress=self._lab.progress)
        return name

    def _install(self, path: Path, name: str, container: str, before: Evidence) -> str:
        self._lab.progress(f"Installing {path.name} on {self._machine}", None)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        harmless = RESTART_NEEDED | ALREADY_INSTALLED | NOT_APPLICABLE
        states = package_states(self._powershell, self._lab)
        outcomes = self._call(
            "install",
            f"install {path.name}",
            name=name,
            sha256=digest,
            expand=path.suffix.lower() == ".msu" and container == "cab",
            present=PRESENT,
            combined=COMBINED,
            harmless=[code - (1 << 32) if code >> 31 else code for code in sorted(harmless)],
        )["outcomes"]
        results = [(self._meaning(path, outcome), outcome["package"]) for outcome in outcomes]
        # A servicing stack that came along may be older than the machine's, which does no harm.
        main = [result for result, package in results if "ServicingStack" not in package] or [results[0][0]]
        if all(result == "not applicable" for result in main):
            if any(path in checkpoints_of(later, self._params.files) for later in self._params.files):
                return "not needed, because the machine is past this checkpoint"
            raise PatchCostError(
                f"{path.name} is not applicable to {self._machine}, which runs {before.known.os}, build "
                f"{before.known.build}. It is for another version or architecture, or a newer update has "
                "replaced it. Choose this machine's file in the Update Catalog."
            )
        names = [package for result, package in results if result != "not applicable"]
        if not all(names):  # DISM describes neither an MSU nor a combined update, so its list tells what came
            names += added_packages(states, package_states(self._powershell, self._lab))
        self._packages[path] = list(dict.fromkeys(filter(None, names)))
        return next((result for result in main if result.startswith("installed")), "already installed")

    def _meaning(self, path: Path, outcome: Mapping[str, Any]) -> str:
        code = outcome["code"] & 0xFFFFFFFF
        if code in ALREADY_INSTALLED or outcome.get("state") in PRESENT:
            return "already installed"
        if code in NOT_APPLICABLE or outcome.get("applicable") is False:
            return "not applicable"
        if code in RESTART_NEEDED or outcome.get("restart"):
            return "installed; it counts from the next boot"
        if code == 0:
            return "installed"
        message = " ".join(outcome["message"].split())
        if code == 5 or is_denied(code):
            raise AccessDenied(self._machine, f"install {path.name}", message)
        advice = ADVICE.get(code, "See C:\\Windows\\Logs\\DISM\\dism.log there.")
        raise PatchCostError(
            f"DISM could not install {path.name} on {self._machine} ({code:#010x}: {message}) {advice}"
        )

    def _call(self, action: str, doing: str, **arguments: Any) -> Any:
        silence_s = self._params.timeout_s if action in ("install", "copy") else 900
        request = {"action": action, **arguments}
        return self._powershell.call(
            "update", request, doing=doing, cancel=self._lab.cancel, silence_s=silence_s
        )
