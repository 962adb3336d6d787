"""What on a host would spoil a study's numbers, or keep the host from rebooting."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from patchcost.drivers.capabilities import Needs
from patchcost.drivers.hosts import other_vms_check
from patchcost.model.evidence import Check
from patchcost.model.machine import Machine
from patchcost.model.remedies import (
    HOLDS,
    TO_MACHINES,
    EditMachine,
    SetOption,
    to_patch,
    to_setting,
)
from patchcost.platforms.vsphere import vsan
from patchcost.platforms.vsphere.cluster import Cluster, is_in_service
from patchcost.platforms.vsphere.cluster_preflight import OFFER
from patchcost.platforms.vsphere.discovery import manager_addresses
from patchcost.platforms.vsphere.high_availability import admission_control
from patchcost.platforms.vsphere.host import Host, is_in_memory
from patchcost.platforms.vsphere.host_facts import cpu_usage_pct, hidden_features
from patchcost.platforms.vsphere.properties import Found
from patchcost.platforms.vsphere.special_vms import (
    is_cluster_agent,
    is_horizon_parent,
    is_storage_controller,
    leaves_by_itself,
)
from patchcost.platforms.vsphere.vm_facts import ADDRESS_PATHS, is_manager, power_of
from patchcost.wording import listed

BUSY_PCT = 70
"""Above this, VMware expects SCAv1 to leave too little capacity (KB 55806)."""


def _names(vms: Iterable[Found]) -> str:
    return listed(sorted(vm.name for vm in vms))


def state_checks(name: str, now: Found, needs: Needs) -> Iterator[Check]:
    """Checks the host's own state. `now` holds its HOST_PATHS."""
    if now["runtime.inMaintenanceMode"]:
        yield Check(name, "Maintenance mode", "warn", "The host is in it, so no VM can start there.")
    if (usage_pct := cpu_usage_pct(now)) is not None:
        if usage_pct > BUSY_PCT:
            message = f"At {usage_pct:.0f}%, a side-channel-aware scheduler may saturate the host."
            yield Check(name, "CPU load", "warn", f"{message} Move work off it.")
        else:
            yield Check(name, "CPU load", "pass", f"{usage_pct:.0f}% in use.")
    if hidden := hidden_features(now):
        message = f"It hides {', '.join(hidden).upper()} from VMs until every host of the cluster is patched."
        yield Check(name, "EVC", "warn", message)
    elif needs.patches and now["summary.currentEVCModeKey"]:
        message = (
            "It will hide the patch's new CPU features from VMs until every host of the cluster has them."
        )
        yield Check(name, "EVC", "warn", message)


def resident_checks(host: Host, now: Found, needs: Needs) -> Iterator[Check]:
    """Checks the VMs that are on the host, both the study's and other people's."""
    name, source = host.name, host.server.machine.name
    ours = {machine.ref for machine in needs.machines if (machine.type, machine.source) == ("vm", source)}
    vms = host.vms(*ADDRESS_PATHS, "guest.hostName", "config.annotation", "config.hardware.numCPU")
    running = [vm for vm in vms if power_of(vm) == "on"]
    managers = manager_addresses(host.session, [now])
    if carried := [vm for vm in running if is_manager(vm, managers)]:
        message = f"The host carries its own vCenter, {_names(carried)}. Move that to another host."
        yield Check(name, "vCenter", "fail" if needs.boots else "warn", message)
    affected = [vm for vm in vms if is_in_memory(vm)] if needs.boots else running
    others = [vm for vm in affected if vm.ref not in ours and not leaves_by_itself(vm)]
    staying = [vm for vm in others if is_storage_controller(vm) or not needs.hold]
    check = other_vms_check(name, [vm.name for vm in staying], needs.boots)
    if not all(map(is_storage_controller, staying)):
        yield replace(check, detail=f"{check.detail} {OFFER}", remedies=(*HOLDS, *TO_MACHINES))
    elif staying or not needs.hold:
        yield check
    if needs.boots:
        yield from _special_vm_checks(name, running, ours)
    cores = now["summary.hardware"].numCpuCores
    wide = [vm for vm in vms if vm.ref in ours and (vm["config.hardware.numCPU"] or 0) > cores]
    if wide and "scav1" in needs.settings.get("vsphere.scheduler", ()):
        message = f"Under SCAv1, VMs with more vCPUs than the {cores} cores cannot power on: {_names(wide)}."
        yield Check(name, "Width", "fail", message, (*TO_MACHINES, *to_setting("vsphere.scheduler")))


def _special_vm_checks(name: str, running: Sequence[Found], ours: Collection[str]) -> Iterator[Check]:
    if agents := [vm for vm in running if is_cluster_agent(vm)]:
        message = f"Maintenance mode waits until vCenter has moved or stopped {_names(agents)}."
        yield Check(name, "vCLS", "warn", f"{message} If it cannot, use retreat mode.")
    if parents := [vm for vm in running if is_horizon_parent(vm)]:
        message = f"Maintenance mode waits until Horizon has deleted {_names(parents)}."
        advice = "If it does not, set the host's custom attribute InstantClone.Maintenance to 1."
        yield Check(name, "Horizon", "warn", f"{message} {advice}")
    for vm in filter(is_storage_controller, running):
        if vm.ref in ours:
            message = (
                f"{vm.name} is shut down like any VM of the study, without Nutanix's own procedure. Only one "
                "controller of a cluster may be down, and VMs on its datastores cannot start without it."
            )
            yield Check(name, "Nutanix", "warn", message)
        else:
            message = (
                f"{vm.name} serves the host's storage, so PatchCost neither moves nor stops it, and cannot reboot "
                "the host. Make the change and its reboot an operator step that takes effect at once "
                '(takes_effect = "live"), and follow Nutanix\'s procedure in it.'
            )
            yield Check(name, "Nutanix", "fail", message, to_patch("takes_effect"))


def maintenance_checks(host: Host, planned: Sequence[Machine] = ()) -> Iterator[Check]:
    """What would stall maintenance mode, or make it unsafe. `planned` are the plan's machines."""
    cluster = Cluster(host.session, host.object)
    if vsan.is_enabled(host.session, host.object):
        yield _vsan_check(host, cluster, planned)
    if admission_control(host.session, cluster.object):
        message = "Admission control may refuse maintenance mode, or the power-on of VMs."
        yield Check(host.name, "HA", "warn", f"{message} Switch it off for the study.")
    if cluster.may_stand_by(host.object._moId):
        message = "DPM may put the host in standby while no VM runs on it, as around each reboot."
        yield Check(host.name, "DPM", "warn", f"{message} Disable its power management for the study.")


def _vsan_check(host: Host, cluster: Cluster, planned: Sequence[Machine]) -> Check:
    """See "Place a Member of vSAN Cluster in Maintenance Mode" in Administering VMware vSAN.

    By default an object survives the loss of one host, and a study's hosts are all rebooted at once.
    """
    mode = host.options.vsan_mode
    advice = (
        "Set the host's 'vSAN data migration' to 'Ensure accessibility' (vsan_mode=ensure_accessibility)."
    )
    safer = SetOption(
        host.name,
        "vsan_mode",
        "ensure_accessibility",
        "Set vSAN data migration to 'Ensure accessibility'",
        vsan.WARNINGS["ensure_accessibility"],
    )
    if mode == "full_data_migration" and len(cluster.hosts) < 4:
        return Check(
            host.name, "vSAN", "fail", f"Moving all of a host's data needs four hosts. {advice}", (safer,)
        )
    refs = {
        machine.ref for machine in planned if (machine.type, machine.source) == ("host", host.machine.source)
    }
    away = [
        f"{other.name} is {'in the study too' if ref in refs else 'out of service'}"
        for ref, other in cluster.hosts.items()
        if ref != host.object._moId and (ref in refs or not is_in_service(other))
    ]
    if not away:
        return Check(host.name, "vSAN", "warn", vsan.WARNINGS[mode], (EditMachine(host.name, "vsan_mode"),))
    if mode == "no_data_migration":
        risk = "With two hosts away and no data moved, any VM of the cluster may lose its disks."
        return Check(host.name, "vSAN", "fail", f"{listed(away)}. {risk} {advice}", (safer,))
    risk = "so vSAN may lack the room to let this host enter maintenance mode."
    return Check(
        host.name,
        "vSAN",
        "warn",
        f"{listed(away)}, {risk} {vsan.WARNINGS[mode]}",
        (EditMachine(host.name, "vsan_mode"),),
    )
