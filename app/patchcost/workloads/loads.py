"""Background loads: what neighbours do while a test runs."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Generic, Literal

from pydantic import Field

from patchcost.drivers.lab import Target
from patchcost.errors import BadInput, PatchCostError
from patchcost.model.evidence import Check
from patchcost.validation import Form, suggest
from patchcost.waiting import Cancel
from patchcost.workloads.disk_jobs import DiskSpdIo, FioIo, diskspd_job, fio_job
from patchcost.workloads.fields import Folder, SizeMb
from patchcost.workloads.remote import GRACE_S, SCRATCH, Job, check_job, programs, reports, run_job, tried
from patchcost.workloads.tool import system_of
from patchcost.workloads.worker_group import WorkerGroup
from patchcost.workloads.workload import P

_LONGEST_S = 2 * 86400
"""A tool's own duration. It is stopped when the test ends, or when the connection drops."""


class Load(ABC, Generic[P]):
    kind: ClassVar[str]
    title: ClassVar[str]
    description: ClassVar[str]
    burns: ClassVar[Literal["cpu", "disk"]]
    params: type[P]

    @abstractmethod
    def commands(self, params: P, target: Target) -> Sequence[str]:
        """What `burn` runs, for review. Contacts nothing."""

    @abstractmethod
    def preflight(self, params: P, target: Target) -> Sequence[Check]: ...

    @abstractmethod
    def burn(self, params: P, target: Target, cancel: Cancel, running: Callable[[], None]) -> None:
        """Load the machine until `cancel`, and call `running` once it has begun."""


class CpuParams(Form):
    copies: int = Field(0, ge=0, le=1024, description="Busy CPUs in each machine; 0 is all of them")


class DiskParams(Form):
    copies: int = Field(4, ge=1, le=1024, description="Requests at once in each machine")
    size_mb: SizeMb = 64
    folder: Folder = ""


class Prime95Params(Form):
    program: str = Field("", description="Its name or full path. Default: prime95.exe, or mprime on Linux")


class _BuiltIn(Load[P]):
    def commands(self, params: P, target: Target) -> Sequence[str]:
        programs(target)
        return [f"{self.title} (built in), until the test ends"]

    def preflight(self, params: P, target: Target) -> Sequence[Check]:
        def probe() -> str:
            brief = params.model_dump() | {"kind": self.kind, "seconds": 0.01, "copies": 1, "size_mb": 1}
            runtimes = [str(report.get("runtime")) for report in reports(target, "benchmark", brief, GRACE_S)]
            return f"Runs on {', '.join(runtimes)}."

        return [tried(target, self.title, probe)]

    def burn(self, params: P, target: Target, cancel: Cancel, running: Callable[[], None]) -> None:
        arguments: dict[str, Any] = params.model_dump() | {"kind": self.kind, "seconds": 1, "load": True}
        for _ in reports(target, "benchmark", arguments, GRACE_S + arguments.get("size_mb", 0), cancel):
            running()


class _Installed(Load[P]):
    systems: ClassVar[Sequence[str]] = ("linux", "windows")

    @abstractmethod
    def job(self, params: P, os: str) -> Job: ...

    def commands(self, params: P, target: Target) -> Sequence[str]:
        return self._job(params, target).shown(programs(target).os)

    def preflight(self, params: P, target: Target) -> Sequence[Check]:
        return [check_job(target, self.title, lambda: self._job(params, target))]

    def burn(self, params: P, target: Target, cancel: Cancel, running: Callable[[], None]) -> None:
        run_job(target, self._job(params, target), cancel, running)

    def _job(self, params: P, target: Target) -> Job:
        return self.job(params, system_of(target, self.title, self.systems))


class CpuLoad(_BuiltIn[CpuParams]):
    kind = "cpu"
    title = "CPU load"
    description = "Keeps the neighbours' CPUs busy. Built in."
    burns = "cpu"
    params = CpuParams


class DiskLoad(_BuiltIn[DiskParams]):
    kind = "disk"
    title = "Disk load"
    description = "Random reads and writes in a temporary file. Built in."
    burns = "disk"
    params = DiskParams


class Prime95Load(_Installed[Prime95Params]):
    kind = "prime95"
    title = "Prime95 load"
    description = "Prime95's torture test, with small FFTs. Install it on the neighbours first."
    burns = "cpu"
    params = Prime95Params

    def job(self, params: Prime95Params, os: str) -> Job:
        settings = (
            "StressTester=1\nUsePrimenet=0\nMinTortureFFT=8\nMaxTortureFFT=256\nTortureMem=0\nTortureTime=3\n"
        )
        program = params.program or ("prime95.exe" if os == "windows" else "mprime")
        return Job([[program, "-t", f"-W{SCRATCH}"]], _LONGEST_S, files={"prime.txt": settings})


class FioLoad(_Installed[FioIo]):
    kind = "fio"
    title = "fio load"
    description = "fio in a scratch file. Install it on the neighbours first."
    burns = "disk"
    params = FioIo

    def job(self, params: FioIo, os: str) -> Job:
        return fio_job(params, _LONGEST_S, os)


class DiskSpdLoad(_Installed[DiskSpdIo]):
    kind = "diskspd"
    title = "DiskSpd load"
    description = "DiskSpd in a scratch file. Copy it to the neighbours first."
    burns = "disk"
    params = DiskSpdIo
    systems = ("windows",)

    def job(self, params: DiskSpdIo, os: str) -> Job:
        return diskspd_job(params, _LONGEST_S, latency=False)


def all_loads() -> tuple[Load[Any], ...]:
    return CpuLoad(), DiskLoad(), Prime95Load(), FioLoad(), DiskSpdLoad()


def load(kind: str) -> Load[Any]:
    known = {candidate.kind: candidate for candidate in all_loads()}
    if kind not in known:
        raise BadInput(f"'{kind}' is not a kind of background load. {suggest(kind, known)}")
    return known[kind]


@contextmanager
def loaded(kind: Load[P], params: P, neighbours: Sequence[Target], cancel: Cancel) -> Iterator[None]:
    """The block starts once every neighbour is loaded, and fails if one of them stopped before its end."""
    begun = {neighbour.name: threading.Event() for neighbour in neighbours}

    def burn(neighbour: Target, stop: Cancel) -> None:
        kind.burn(params, neighbour, stop, begun[neighbour.name].set)
        stop.check()
        raise PatchCostError(f"The {kind.title} on {neighbour.name} stopped by itself. Try it there by hand.")

    with WorkerGroup([partial(burn, neighbour) for neighbour in neighbours]) as workers:
        while not all(event.is_set() for event in begun.values()):  # a silent script times out by itself
            workers.wait(0.1, cancel)
        yield
        workers.wait(0, cancel)
