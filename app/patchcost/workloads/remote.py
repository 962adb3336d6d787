"""Running PatchCost's scripts, and admins' tools, on the machines under test."""

import json
import shlex
import subprocess
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import Base64Bytes, BaseModel

from patchcost.drivers.capabilities import Programs
from patchcost.drivers.lab import Target
from patchcost.errors import BadInput, Cancelled, PatchCostError, TimedOut
from patchcost.model.evidence import Check
from patchcost.model.remedies import remedies_of
from patchcost.transports.shell import Completed
from patchcost.validation import validated
from patchcost.waiting import Cancel

GRACE_S = 180
"""How long a script may be silent beyond its work. A saturated guest is slow to start anything."""

SCRATCH = "<scratch>"
"""In a job's arguments, files and variables: the full path of its scratch folder."""


@dataclass(frozen=True)
class Job:
    """Programs to run one after another, in a scratch folder that is removed however they end."""

    commands: Sequence[Sequence[str]] = ()
    timeout_s: float = GRACE_S
    folder: str = ""
    """Where to make the scratch folder."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Written there first."""
    collect: Sequence[str] = ()
    """Read afterwards."""
    needs: Sequence[str] = ()
    """Further programs that must exist."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Linux only."""
    beside_program: bool = False
    """Run each program in its own folder."""
    secret_files: Mapping[str, str] = field(default_factory=dict)
    """Like `files`, but never shown. This and all that follows is for Linux only."""
    places: Sequence[str] = ()
    """Patterns of folders in which to look for a program that is not on the PATH. The highest version wins."""
    collect_all: str = ""
    """A pattern of further files to read afterwards."""
    needs_mb: int = 0
    """Free space in `folder`."""
    server: str = ""
    """Names the scratch folder of a server. Its programs never run as root."""
    stop_signal: str = "SIGTERM"
    awaits: str = ""
    """The `server` of another job in this `folder`, which must have cleared up before this one ends."""

    def shown(self, os: str) -> list[str]:
        join = subprocess.list2cmdline if os == "windows" else shlex.join
        lines = [f"{name}: {'; '.join(text.splitlines())}" for name, text in self.files.items()]
        return lines + [join(argv) for argv in self.commands]

    def rehearsal(self) -> "Job":
        """A job that runs nothing, but fails like this one if a program or its folder is missing."""
        needs = [*(argv[0] for argv in self.commands), *self.needs]
        return Job(
            folder=self.folder, needs=needs, places=self.places, needs_mb=self.needs_mb, server=self.server
        )


class Outcome(BaseModel):
    missing: str = ""
    status: int | None = None
    stdout: Base64Bytes = b""
    stderr: Base64Bytes = b""
    files: dict[str, Base64Bytes] = {}
    modified: dict[str, str] = {}


def programs(target: Target) -> Programs:
    return target.need(Programs, "run programs")


def reports(
    target: Target, script: str, arguments: Mapping[str, Any], silence_s: float, cancel: Cancel | None = None
) -> Generator[dict[str, Any], None, None]:
    """The JSON objects that a shipped script prints. Other lines, such as a login banner, are passed over."""
    with closing(programs(target).script(script, arguments, silence_s=silence_s, cancel=cancel)) as lines:
        for line in lines:
            try:
                report = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(report, dict):
                yield report


def run_job(
    target: Target, job: Job, cancel: Cancel | None = None, running: Callable[[], None] = lambda: None
) -> Outcome:
    """Raises unless every program succeeds in time. `running` is called each second meanwhile.

    For a server, that begins only with its last command.
    """
    last: dict[str, Any] = {}
    for last in reports(target, "tool", asdict(job), GRACE_S, cancel):
        if not last:
            running()
    what = f"{job.commands[0][0] if job.commands else 'The check'} on {target.name}"
    if not last or "preparing" in last:
        raise PatchCostError(f"{what} ended without any output. Check whether the machine ran out of memory.")
    outcome = validated(Outcome, last, what)
    if outcome.missing:
        raise BadInput(
            f"{target.name} has no program '{outcome.missing}'. Install it there, or give its full path "
            "in the study. PatchCost never fetches or builds tools."
        )
    if outcome.status is None:
        raise TimedOut(
            f"{what} was stopped after {job.timeout_s:g} s. If it needs longer, raise 'Give up after' (timeout_s)."
        )
    Completed(outcome.status, outcome.stdout, outcome.stderr).checked(what)
    return outcome


def tried(target: Target, subject: str, probe: Callable[[], str]) -> Check:
    """A check that passes with what `probe` returns, or fails with what it raises."""
    try:
        return Check(target.name, subject, "pass", probe())
    except Cancelled:
        raise
    except PatchCostError as error:
        return Check(target.name, subject, "fail", str(error), remedies_of(error))


def check_job(target: Target, subject: str, make_job: Callable[[], Job]) -> Check:
    def probe() -> str:
        job = make_job().rehearsal()
        run_job(target, job)
        return f"Found {', '.join(dict.fromkeys(job.needs))}, and a folder to work in."

    return tried(target, subject, probe)
