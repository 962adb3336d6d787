"""The Windows scripts, in PowerShell 7 on Linux over real SSH. The tools are stand-ins."""

import json
from contextlib import closing
from itertools import islice

import pytest

from patchcost.errors import Cancelled, PatchCostError, TimedOut
from patchcost.transports import powershell
from patchcost.waiting import Cancel
from patchcost.workloads.loads import load, loaded
from patchcost.workloads.remote import Job, programs, run_job
from tests.lab.bench import checks, light_work, measure, wait_until


def left_no_files(peer):
    wait_until(lambda: not any(peer.scratch.iterdir()), "A file was left")
    return True


def test_built_in_benchmarks_and_loads(windows):
    target, folder = windows.target, str(windows.scratch)
    for kind in "cpu", "syscall", "context_switch":
        [score] = measure(kind, target, seconds=0.1, copies=2).scores
        assert score.value > 0 and score.unit == "per second"
    assert measure("cpu", target, seconds=0.5).scores[0].unit == "per CPU second"
    disk = measure("disk", target, seconds=0.1, size_mb=2, folder=folder)
    assert disk["disk_read_iops"].value > 0 and disk.outputs[0].tool_version.startswith(".NET")
    assert checks("disk", target, folder="/nowhere")[0].outcome == "fail"
    with loaded(load("disk"), load("disk").params(copies=2, size_mb=1, folder=folder), [target], Cancel()):
        assert len(list(windows.scratch.iterdir())) == 2
    assert left_no_files(windows)


def test_a_benchmark_goes_on_until_a_coarse_cpu_clock_has_moved(windows, monkeypatch):
    """The script is given a clock that moves every 15.625 ms, as Windows' does, in place of Linux's fine one."""
    source, fine = powershell.source_of, "own.TotalProcessorTime"
    coarse = f"TimeSpan.FromTicks({fine}.Ticks / 156250 * 156250)"
    assert source("benchmark").count(fine) == 1
    monkeypatch.setattr(powershell, "source_of", lambda name: source(name).replace(fine, coarse))
    arguments = {"kind": "syscall", "seconds": 0, "load": True}
    with closing(programs(windows.target).script("benchmark", arguments, silence_s=120)) as lines:
        rounds = [json.loads(line)["copies"][0] for line in islice(lines, 4)]
    assert [measured["cpu_s"] > 0 for measured in rounds] == [True] * 4


def test_the_ramp(windows, monkeypatch):
    light_work(monkeypatch)
    values = {"users": 4, "ramp_s": 1, "pace": 20, "profile": "light", "folder": str(windows.scratch)}
    assert checks("ramp", windows.target, hold_s=5, **values)[0].outcome == "pass"
    ramp = measure("ramp", windows.target, hold_s=5, threshold_ms=600_000, **values)
    assert (ramp["density"].value, ramp["density"].labels) == (4, {"bound": "lower"})
    assert left_no_files(windows)

    full = measure("ramp", windows.target, hold_s=300, threshold_ms=0.001, end_when_full=True, **values)
    assert (full["density"].labels, len(full.samples) < 300) == ({}, True)
    assert left_no_files(windows)

    cancel = Cancel()
    with pytest.raises(Cancelled):
        measure(
            "ramp",
            windows.target,
            hold_s=300,
            cancel=cancel,
            on_samples=lambda s: s[0].value and cancel.set(),
            **values,
        )
    assert left_no_files(windows)


def test_installed_tools(windows):
    target, folder = windows.target, str(windows.scratch)
    program = str(windows.tools / "PerformanceTest64.exe")
    assert checks("passmark", target, program=program)[0].outcome == "pass"
    assert "has no program" in checks("passmark", target)[0].detail
    passmark = measure("passmark", target, program=program, suites=["cpu", "disk"])
    assert (passmark["CPU Mark"].value, passmark["Disk Mark"].value) == (9000, 4000)
    assert passmark.outputs[0].tool_version == "10.2"
    disk = measure("diskspd", target, program=str(windows.tools / "diskspd.exe"), seconds=1, folder=folder)
    assert (disk["iops"].value, disk["iops_write"].value, disk.outputs[0].tool_version) == (
        2000,
        600,
        "2.2.0",
    )

    words = ["a b", "$(id)", 'say "x"', "", "é\\", "c:\\a b\\"]
    assert run_job(target, Job([["printf", "%s|", *words]])).stdout.decode() == "|".join([*words, ""])
    with pytest.raises(PatchCostError, match="status 3: broke"):
        run_job(target, Job([["sh", "-c", "echo broke; exit 3"], ["true"]], folder=folder))
    with pytest.raises(TimedOut):
        run_job(target, Job([["sleep", "600"]], 0.3, folder))
    endless = load("diskspd").params(program=str(windows.tools / "diskspd.exe"), folder=folder)
    with loaded(load("diskspd"), endless, [target], Cancel()):
        wait_until(lambda: list(windows.scratch.glob("*/patchcost.dat")), "DiskSpd did not start")
    assert left_no_files(windows)
    assert measure("command", target, command="6 * 7")["score"].value == 42
