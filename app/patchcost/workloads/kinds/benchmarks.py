"""The built-in CPU, system-call, context-switch and disk benchmarks."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from pydantic import Field

from patchcost.drivers.lab import Target
from patchcost.formats import benchmark
from patchcost.formats.reading import Measurement
from patchcost.formats.text import decode
from patchcost.formats.values import found
from patchcost.model.evidence import Check
from patchcost.validation import Form
from patchcost.waiting import in_parallel
from patchcost.workloads.fields import ADVANCED, Folder, SizeMb
from patchcost.workloads.remote import GRACE_S, programs, tried
from patchcost.workloads.workload import RawOutput, Workload, WorkloadContext


class Timed(Form):
    seconds: float = Field(10, gt=0, le=86400, title="Duration (s)")
    copies: int = Field(1, ge=0, le=1024, description="How many run at once; 0 is one for each CPU")


class ProcessorParams(Timed):
    clock: Literal["auto", "cpu", "wall"] = Field(
        "auto",
        description="CPU time is steady on a busy machine, and wall time shows contention. "
        "Automatic takes CPU time for one copy with no background load",
        json_schema_extra=ADVANCED,
    )


class DiskParams(Timed):
    size_mb: SizeMb = 64
    folder: Folder = ""


P = TypeVar("P", bound=Timed)


class Benchmark(Workload[P]):
    lists_all_metrics = True

    def metrics(self, params: P) -> Sequence[str]:
        return benchmark.METRICS[self.kind]

    def own_metrics(self) -> Sequence[str]:
        return benchmark.METRICS[self.kind]

    def estimate_s(self, params: P) -> float:
        return params.seconds + 0.5

    def commands(self, params: P, target: Target) -> Sequence[str]:
        programs(target)
        return [f"{self.title} (built in), for {params.seconds:g} s"]

    def preflight(self, params: P, target: Target) -> Sequence[Check]:
        def probe() -> str:
            brief = {"seconds": 0.01, "copies": 1, "clock": "wall", "size_mb": 1}
            return f"Runs on {self._measure(target, params.model_dump() | brief).tool_version}."

        return [tried(target, self.title, probe)]

    def run(self, params: P, targets: Sequence[Target], context: WorkloadContext) -> Sequence[RawOutput]:
        arguments = params.model_dump()
        if arguments.get("clock") == "auto":
            arguments["clock"] = "cpu" if params.copies == 1 and not context.loaded else "wall"
        return in_parallel(lambda target: self._measure(target, arguments), targets, len(targets))

    def parse(self, params: P, data: bytes) -> Sequence[Measurement]:
        return benchmark.parse(decode(data)).measurements

    def _measure(self, target: Target, arguments: dict[str, Any]) -> RawOutput:
        silence_s = arguments["seconds"] + arguments.get("size_mb", 0) + GRACE_S
        lines = programs(target).script("benchmark", {"kind": self.kind, **arguments}, silence_s=silence_s)
        text = "".join(f"{line.rstrip()}\n" for line in lines)
        return RawOutput(target.name, text.encode(), "json", found(r'"runtime": ?"([^"]*)"', text))


class Cpu(Benchmark[ProcessorParams]):
    kind = "cpu"
    title = "CPU benchmark"
    description = "Arithmetic and table look-ups, which stay out of the kernel. Built in."
    params = ProcessorParams


class Syscall(Benchmark[ProcessorParams]):
    kind = "syscall"
    title = "System-call benchmark"
    description = "Enters and leaves the kernel, where most mitigations do their work. Built in."
    params = ProcessorParams


class ContextSwitch(Benchmark[ProcessorParams]):
    kind = "context_switch"
    title = "Context-switch benchmark"
    description = "Two tasks on one CPU wake each other in turn. Built in."
    params = ProcessorParams


class Disk(Benchmark[DiskParams]):
    kind = "disk"
    title = "Disk benchmark"
    description = "Random 4 KiB reads and writes in a temporary file, past the cache. Built in."
    params = DiskParams


WORKLOADS = [Cpu(), Syscall(), ContextSwitch(), Disk()]
