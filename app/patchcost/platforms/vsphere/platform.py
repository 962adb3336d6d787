"""What vSphere offers: its settings and its patch."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from patchcost.drivers.specs import SMT_FACTS, VCPU_FACTS, Changes, PatchSpec, Platform, SettingSpec
from patchcost.model.machine import Machine
from patchcost.model.series import SeriesSpec
from patchcost.platforms.vsphere.candidates import mcepsc_candidates, scheduler_candidates
from patchcost.platforms.vsphere.forms import DepotParams, LifecycleParams, Options

if TYPE_CHECKING:
    from patchcost.drivers.capabilities import Driver
    from patchcost.drivers.lab import Lab

OptionValue = bool | int | str


# An option is listed only where it must change the fact, or else a study of it would be said to have no effect.
_OPTION_FACTS = {
    r"VMkernel\.Boot\.hyperthreading\w*": SMT_FACTS,
    r"Power\.CpuPolicy": ("power_policy",),
    "numvcpus": VCPU_FACTS,
    "memSize": ("memory_mb",),
}


def _option_changes(key: str, value: OptionValue) -> Changes:
    name = key.split(".", 2)[-1]
    matching = (facts for option, facts in _OPTION_FACTS.items() if re.fullmatch(option, name, re.IGNORECASE))
    return Changes(next(matching, ()))


def _scheduler_changes(key: str, value: str) -> Changes:
    """SCAv1 leaves one thread of each core unused, and any other scheduler takes it back."""
    forced = ["tsx_async_abort", "mmio_stale_data"] if value == "scav2_forced" else []
    return Changes(SMT_FACTS, ["l1tf", "mds", *forced])


def _connect(machine: Machine, lab: "Lab") -> "Driver":
    from patchcost.platforms.vsphere.drivers import connect

    return connect(machine, lab)


SETTINGS = (
    SettingSpec(
        "vsphere.scheduler",
        "CPU scheduler",
        "The side-channel-aware schedulers guard against L1TF and MDS. SCAv1 uses one thread of each core; "
        "SCAv2 lets only vCPUs of the same VM share a core. On a CPU that L1TF does not affect, only "
        "the forced SCAv2 acts. Each needs hyperthreading, and a build that has it.",
        Literal["default", "scav1", "scav2", "scav2_forced"],
        "boot",
        "scav2",
        on="host",
        choices=lambda: [
            ("Default", "default"),
            ("SCAv1", "scav1"),
            ("SCAv2", "scav2"),
            ("SCAv2, forced", "scav2_forced"),
        ],
        changes=_scheduler_changes,
        candidates=scheduler_candidates,
        uses_host_ssh=True,
    ),
    SettingSpec(
        "vsphere.mcepsc",
        "MCEPSC mitigation for all VMs",
        "Guards the host against a machine check on page size change (iTLB multihit). "
        "It needs the patch of November 2019 and an affected Intel CPU. Each VM takes it up at its next cold boot.",
        bool,
        "guest_boot",
        True,
        on="host",
        changes=Changes(mitigations=["itlb_multihit"]),
        candidates=mcepsc_candidates,
        uses_host_ssh=True,
    ),
    SettingSpec(
        "vsphere.vm_mcepsc",
        "MCEPSC mitigation for this VM",
        "The same mitigation, for single VMs. It changes nothing where the host has it on for all.",
        bool,
        "while_off",
        True,
        on="vm",  # It declares no changes: its effect shows in vmware.log, and in no machine's statuses.
    ),
    SettingSpec(
        "vsphere.vcpus",
        "vCPUs",
        "The VM's virtual CPUs.",
        Annotated[int, Field(ge=1, le=960)],
        "while_off",
        2,
        "vm",
        changes=Changes(VCPU_FACTS),
    ),
    SettingSpec(
        "vsphere.memory_mb",
        "Memory (MB)",
        "The VM's memory, a multiple of 4 MB.",
        Annotated[int, Field(ge=4, multiple_of=4)],
        "while_off",
        4096,
        on="vm",
        changes=Changes(["memory_mb"]),
    ),
    SettingSpec(
        "vsphere.option.*",
        "Advanced option",
        "Any advanced option of a host that takes effect at once, such as Numa.LocalityWeightActionAffinity. "
        "Its effect cannot be seen, so it counts as written.",
        OptionValue,
        "live",
        0,
        on="host",
        changes=_option_changes,
    ),
    SettingSpec(
        "vsphere.boot_option.*",
        "Advanced option, with a reboot",
        "Any advanced option of a host that needs a reboot, such as VMkernel.Boot.hyperthreading. "
        "With SSH, a kernel option that is true or false is proved. Others count as written.",
        OptionValue,
        "boot",
        False,
        on="host",
        changes=_option_changes,
    ),
    SettingSpec(
        "vsphere.vm_option.*",
        "Advanced VM parameter",
        "Any line of a VM's configuration file, such as numa.vcpu.preferHT. "
        "Its effect cannot be seen, so it counts as written.",
        OptionValue,
        "while_off",
        "TRUE",
        on="vm",
        changes=_option_changes,
    ),
)

SERIES = (
    SeriesSpec("cpu_utilization_pct", "CPU thread utilization", "%", "lower"),
    SeriesSpec("cpu_core_utilization_pct", "CPU core utilization", "%", "lower"),
    SeriesSpec("cpu_ready_pct", "CPU ready time", "%", "lower"),
    SeriesSpec("cpu_costop_pct", "CPU co-stop time", "%", "lower"),
    SeriesSpec("memory_consumed_mb", "consumed memory", "MB", "lower"),
    SeriesSpec("memory_ballooned_mb", "ballooned memory", "MB", compared=False),
    SeriesSpec("memory_swapped_mb", "swapped memory", "MB", compared=False),
    SeriesSpec("power_watts", "power draw", "W", "lower"),
    SeriesSpec("logical_cpus", "logical CPUs", "CPUs", compared=False),
    SeriesSpec("commands_iops", "storage commands", "IOPS", "lower"),
    SeriesSpec("read_latency_ms", "read latency", "ms", "lower"),
    SeriesSpec("write_latency_ms", "write latency", "ms", "lower"),
)

ESXI_USABLE = 0.9
"""The share of an ESXi host's GHz that is left for its VMs."""

PLATFORM = Platform(
    kind="vsphere",
    title="VMware vCenter or ESXi",
    connect=_connect,
    options=Options,
    settings=SETTINGS,
    series=SERIES,
    holds_hosts=True,
    manager_title="vCenter",
    takes_key_file=False,
    runs_programs=False,
    patches=(
        PatchSpec(
            "vsphere.depot",
            "ESXi offline depot",
            "Uploads a depot and updates the host to one of its image profiles. It cannot be undone.",
            DepotParams,
            on="host",
            estimate_s=600,
            guests_off=True,
            uses_host_ssh=True,
        ),
        PatchSpec(
            "vsphere.lifecycle",
            "Lifecycle Manager image",
            "Remediates this one host with its cluster's image, without SSH. The image belongs to the whole "
            "cluster. It cannot be undone.",
            LifecycleParams,
            on="host",
            estimate_s=1200,
            guests_off=True,
        ),
    ),
    boot_s=300,
    usable_cpu_share=ESXI_USABLE,
    aliases=["esxi", "vcenter", "vmware"],
)
