"""What about a VM would stop a run, or spoil its numbers."""

import re
from collections.abc import Iterator
from typing import Any

from pyVmomi import vim

from patchcost.drivers.capabilities import Needs
from patchcost.model.evidence import Check
from patchcost.model.machine import Machine
from patchcost.model.remedies import HOLDS, TO_MACHINES, Remedy
from patchcost.platforms.vsphere.cluster import Cluster
from patchcost.platforms.vsphere.cluster_preflight import drs_hazard
from patchcost.platforms.vsphere.host_facts import hidden_features
from patchcost.platforms.vsphere.properties import Found, read
from patchcost.platforms.vsphere.rights import another_user, rights_checks, tools_privileges, vm_privileges
from patchcost.platforms.vsphere.server import Server
from patchcost.platforms.vsphere.vm_facts import (
    FIRST_HARDWARE_WITH_FEATURES,
    hardware_version,
    masked_features,
    power_of,
    tools_running,
)

_PATHS = (
    "config.annotation",
    "config.cpuAffinity",
    "config.extraConfig",
    "config.hardware.device",
    "config.hardware.numCPU",
    "config.latencySensitivity",
    "config.version",
    "customValue",
    "guest.toolsRunningStatus",
    "runtime.featureMask",
    "runtime.host",
    "runtime.powerState",
)
_HOST_PATHS = ("summary.hardware", "config.featureCapability", "config.maskedFeatureCapability")
_REMEDIES: dict[str, tuple[Remedy, ...]] = {"DRS": HOLDS, "Desktop broker": TO_MACHINES, "Width": TO_MACHINES}
"""For each subject of a warning."""
_BROKERS = {"Citrix": r"XdProvisioned|_IdentityDisk|Citrix Provisioning", "Horizon": r"vdi\.broker|cloneprep"}


def _disks(vm: Found) -> list[Any]:
    return [
        device.backing
        for device in vm.list_at("config.hardware.device")
        if isinstance(device, vim.vm.device.VirtualDisk)
    ]


def _broker(vm: Found) -> str:
    """Looks for signs that a desktop broker manages the VM. The API has no field for that."""
    marks = [
        vm["config.annotation"],
        *(f"{line.key} {line.value}" for line in vm.list_at("config.extraConfig")),
        *(getattr(field, "value", "") for field in vm.list_at("customValue")),
        *(getattr(disk, "fileName", "") for disk in _disks(vm)),
    ]
    text = " ".join(filter(None, marks))
    return next(
        (broker for broker, pattern in _BROKERS.items() if re.search(pattern, text, re.IGNORECASE)), ""
    )


def _hazards(server: Server, vm: Found, host: Found, needs: Needs) -> Iterator[tuple[str, str]]:
    vcpus = max([vm["config.hardware.numCPU"], *needs.settings.get("vsphere.vcpus", ())])
    if vcpus > (cores := host["summary.hardware"].numCpuCores):
        yield "Width", f"Its {vcpus} vCPUs exceed the host's {cores} cores. Under SCAv1 it cannot power on."
    if getattr(vm["config.cpuAffinity"], "affinitySet", None) or any(
        line.key.lower() == "numa.nodeaffinity" and line.value for line in vm.list_at("config.extraConfig")
    ):
        yield "Affinity", "It is tied to CPUs or NUMA nodes, which SCAv1 renumbers. Remove the affinity."
    if getattr(vm["config.latencySensitivity"], "level", "") == "high":
        message = "It reserves whole cores, which distorts what a scheduler costs. Set it to normal."
        yield "Latency sensitivity", message
    if (version := hardware_version(vm)) and version < FIRST_HARDWARE_WITH_FEATURES:
        message = f"Version {version} cannot pass new CPU features to the guest. Upgrade it to 9 or later."
        yield "Hardware version", message
    if hidden := ", ".join(hidden_features(host)).upper():
        yield "EVC", f"EVC hides {hidden} from it until every host of the cluster is patched."
    if not needs.hold and (hazard := drs_hazard(Cluster(server.session, host.object), vm.ref, host.ref)):
        yield "DRS", hazard
    if masked := ", ".join(masked_features(vm, host)).upper():
        yield (
            "Per-VM EVC",
            f"Its own EVC mode hides {masked}, and no cold boot helps. Raise or remove that mode.",
        )
    elif vm["runtime.featureMask"] and needs.boots:
        yield "Per-VM EVC", "Its own EVC mode may hide the CPU features that a host's patch brings."
    if not needs.brokered and (broker := _broker(vm)):
        message = (
            f"{broker} seems to manage it, and may power it on, reset it or recreate it. Add that broker to the "
            "inventory and fill the role with its pool, or switch off its power management."
        )
        yield "Desktop broker", message
    if needs.boots and power_of(vm) == "on" and not tools_running(vm):
        message = "It is not running, so vSphere can neither shut the guest down nor tell its address."
        yield "VMware Tools", message
    modes = {getattr(disk, "diskMode", "") for disk in _disks(vm)}
    if needs.snapshots and "independent_persistent" in modes:
        yield "Snapshots", "It has an independent disk, whose changes a snapshot does not undo."


def vm_checks(server: Server, machine: Machine, target: Any, needs: Needs) -> Iterator[Check]:
    vm = read(server.session, target, *_PATHS)
    privileges = vm_privileges(needs.settings, needs.boots, needs.snapshots)
    privileges += tools_privileges(machine) if server.lab.can_log_in(machine) else []
    yield from rights_checks(server.session, machine.name, target, privileges, another_user(server))
    hazards = list(_hazards(server, vm, read(server.session, vm["runtime.host"], *_HOST_PATHS), needs))
    yield from (
        Check(machine.name, subject, "warn", detail, _REMEDIES.get(subject, ()))
        for subject, detail in hazards
    )
    if not hazards:
        message = "Nothing found in its vCPUs, affinity, hardware version, EVC or DRS."
        yield Check(machine.name, "VM settings", "pass", message)
