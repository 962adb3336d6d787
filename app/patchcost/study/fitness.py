"""Checking that the chosen machines can do what their roles require. Contacts nothing."""

from pathlib import Path

from patchcost.drivers.capabilities import Programs, Restartable, Snapshots
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput
from patchcost.model.remedies import (
    TO_COLD_BOOTS,
    TO_MACHINES,
    TO_PATCH,
    TO_TEST,
    EditStudy,
    mended_by,
    to_setting,
    with_remedies,
)
from patchcost.study.changes import all_changes
from patchcost.study.file import files_of, patch_params, workload_params
from patchcost.study.images import broker_pools, check_image_changes, pool_patched_by
from patchcost.study.launchers import may_stay_empty
from patchcost.study.roles import RoleAssignment
from patchcost.study.schema import USE_COLD_BOOTS, PatchUse, WorkloadUse
from patchcost.wording import counted
from patchcost.workloads.server_params import ServerParams


def check_fitness(assignment: RoleAssignment, lab: Lab, folder: Path) -> None:
    study = assignment.study
    for role in study.roles:
        _check_role(assignment, lab, role)
    if study.workloads and not any(map(assignment.workload, study.workloads)):
        error = BadInput("The study measures nothing without launchers and test accounts. Give it both.")
        raise with_remedies(error, *TO_MACHINES, EditStudy("Test", "accounts"))
    if len({machine.simulated for machine in assignment.machines.values()}) > 1:
        raise BadInput("Simulated and real machines cannot be in one study. Choose all of one sort.")
    for change in all_changes(study):
        if isinstance(change.use, PatchUse):
            with mended_by(*TO_PATCH):
                params = patch_params(change.use, folder)
                if missing := [file for file in files_of(params) if not file.is_file()]:
                    raise BadInput(
                        f"The patch file {missing[0]} does not exist. Correct its path in the study."
                    )
            for name in () if pool_patched_by(change, assignment.bindings) else assignment.names(change.role):
                lab.target(name).patch(change.use.kind, params)
        elif change.use.kind == "command" or change.use.check:
            for name in assignment.names(change.role):
                lab.target(name).need(Programs, "run commands")
    for use in study.workloads:
        with mended_by(*TO_MACHINES, *TO_TEST):
            _check_servers(assignment, use)
    with mended_by(*TO_PATCH, *TO_MACHINES, *(() if study.cold_boot else TO_COLD_BOOTS)):
        check_image_changes(assignment, lab, folder)
    for name in assignment.machines:
        target = lab.target(name)
        for key in assignment.setting_keys(name):
            with mended_by(*TO_MACHINES, *to_setting(key)):
                target.setting(key)
        if name in assignment.clients:
            _check_client(assignment, name)
        elif study.cold_boot and study.without_hypervisor == "reboot" and not target.is_vm:
            target.need(Restartable, "boot anything")


def _check_servers(assignment: RoleAssignment, use: WorkloadUse) -> None:
    params, servers = workload_params(use), assignment.active(None, use.roles)
    if not isinstance(params, ServerParams):
        return
    if params.client and len(clients := assignment.names(params.client)) > len(servers):
        raise BadInput(
            f"'{use.title}' has {len(clients)} clients for {counted(len(servers), 'server')}, and each server "
            "takes one. Choose fewer clients."
        )
    if len(servers) > 1 and (address := params.one_address()):
        raise BadInput(
            f"'{use.title}' runs on {len(servers)} machines, but all its load would go to {address}. Give "
            "each server a workload of its own."
        )


def _check_client(assignment: RoleAssignment, name: str) -> None:
    """A client must be the same in every scenario, so the study may neither change nor restart its host."""
    study, machine = assignment.study, assignment.machines[name]
    host = machine.parent if machine.type == "vm" else name
    is_changed = assignment.setting_keys(host) or any(
        change.role in assignment.roles_of(host) for change in all_changes(study)
    )
    if host in assignment.hosts:
        is_restarted = study.reboot_hosts
    else:
        is_restarted = host in assignment.machines and host not in assignment.clients
    if is_changed or (study.cold_boot and is_restarted):
        what = f"its host {host}" if host != name else "it, as the host of other machines"
        raise BadInput(
            f"{name} is a client, which must stay as it is, but the study "
            f"{'changes' if is_changed else 'restarts'} {what}. Choose another client."
        )


def _check_role(assignment: RoleAssignment, lab: Lab, role: str) -> None:
    study, spec, members = assignment.study, assignment.study.roles[role], assignment.members[role]
    pool = assignment.bindings[role].pool if role in assignment.bindings else ""
    if not members:
        if pool:
            raise BadInput(
                f"No VM is in the pool '{pool}' of the role '{role}'. Add its hypervisor, or refresh the inventory."
            )
        if may_stay_empty(study.model_dump(), role):
            return
        raise BadInput(f"No machine fills the role '{role}'. Choose one, or pass --role {role}=MACHINE.")
    counts = [scenario.vms_on[role] for scenario in study.scenarios if role in scenario.vms_on]
    if counts and max(counts) > len(members):
        raise BadInput(f"A scenario runs {max(counts)} VMs of '{role}', which has only {len(members)}.")
    if spec.client and (counts or spec.keep_off or spec.control):
        raise BadInput(f"'{role}' is a client, so it can be neither kept off nor a control.")
    if (counts or spec.keep_off) and not study.cold_boot:
        error = BadInput(f"Keeping VMs of '{role}' off needs cold boots. {USE_COLD_BOOTS}")
        raise with_remedies(error, *TO_COLD_BOOTS)
    for machine in members:
        if machine.type not in ("host", "vm") or spec.type not in ("any", machine.type):
            wanted = {"any": "a host or a VM", "host": "a host", "vm": "a VM"}[spec.type]
            raise BadInput(f"The role '{role}' needs {wanted}, and {machine.name} is a {machine.type}.")
        if (counts or spec.keep_off) and not lab.target(machine.name).is_vm:
            raise BadInput(
                f"PatchCost cannot switch the power on {machine.name}, as the role '{role}' needs. Only a VM "
                "whose hypervisor is in the inventory can be kept off. Choose another machine for the role."
            )
        others = [other for other in assignment.roles_of(machine.name) if other != role]
        if others and (spec.control or spec.keep_off or spec.client):
            raise BadInput(f"{machine.name} fills '{role}', so it cannot also fill '{others[0]}'.")
    direct = [change for change in all_changes(study) if change.role == role and change.use.kind == "command"]
    is_configured = any(scenario.settings.get(role) for scenario in study.scenarios)
    if is_configured and (brokered := broker_pools(assignment.bindings, lab).get(pool)):
        is_configured = not brokered.listing.persistent
    if pool and (direct or is_configured):
        raise BadInput(
            f"'{role}' is a pool, whose desktops are reset, so a change to them would not last. Change their "
            "master image with a patch, an operator step, or a command step on another role."
        )


def snapshot_changes(assignment: RoleAssignment, lab: Lab) -> list[str]:
    """The keys of the patches that powered-off snapshots will undo."""
    keys = []
    for change in all_changes(assignment.study):
        if not isinstance(change.use, PatchUse) or change.use.undo == "none":
            continue
        if pool_patched_by(change, assignment.bindings):  # its broker undoes it
            continue
        lacking = [name for name in assignment.names(change.role) if not lab.target(name).find(Snapshots)]
        if not lacking and assignment.study.cold_boot:
            keys.append(change.key)
        elif change.use.undo == "snapshot":
            cause = f"{lacking[0]} has no snapshots" if lacking else "the study has no cold boots"
            raise BadInput(
                f"A snapshot should undo '{change.title}', but {cause}. Set Undo to 'Never' (undo = \"none\")."
            )
    return keys
