"""Read-only checks before a run: rights, tools, disk space, clocks, idle hosts and working collectors."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from patchcost.drivers import registry
from patchcost.drivers.capabilities import Collector, Needs
from patchcost.drivers.collection import first_samples
from patchcost.drivers.connecting import ways_to_connect
from patchcost.drivers.holding import Holdable, Holder
from patchcost.drivers.lab import Lab, Target
from patchcost.drivers.series import declared_series
from patchcost.errors import BadInput, Cancelled, PatchCostError
from patchcost.model.check_groups import grouped
from patchcost.model.evidence import Check, Evidence
from patchcost.model.machine import Machine
from patchcost.model.remedies import (
    HOLDS,
    TO_MACHINES,
    TO_PATCH,
    Attach,
    ColdBootFirst,
    EditStudy,
    RefreshMachine,
    Remedy,
)
from patchcost.model.sample import CPU
from patchcost.model.titles import metric_title
from patchcost.runner.checking import CONNECTION, Adjust, check_machines, reported, unchanged
from patchcost.runner.guard import Workstation, refusal
from patchcost.runner.other_runs import earlier_changes
from patchcost.runner.pool_checks import check_pools, is_in_use
from patchcost.runner.restart_checks import hosts_rebooting_together, with_ways_to_restart
from patchcost.runner.workload_checks import leading_to_test, workload_checks
from patchcost.runs.catalogue import runs_with_changes
from patchcost.runs.ledger import IMAGE, Ledger, pool_holder
from patchcost.study.changes import all_changes, changes_of
from patchcost.study.file import load_params, patch_params
from patchcost.study.foresight import foreseen
from patchcost.study.holding import hold_needs
from patchcost.study.images import broker_pools, chosen_image, pool_patched_by
from patchcost.study.patch_files import require_planned_files
from patchcost.study.placement import PLACEMENT, Placement
from patchcost.study.plan import Plan
from patchcost.study.roles import RoleAssignment, assign_roles
from patchcost.study.schema import PatchUse, Study
from patchcost.study.servicing import idle_limit_pct, must_be_idle
from patchcost.wording import duration, listed
from patchcost.workloads.loads import load

MIN_FREE_MB = 200
MAX_CLOCK_OFFSET_S = 5
IDLE_CPU_PCT = 20
SAMPLE_TIMEOUT_S = 60


def preflight(
    plan: Plan, lab: Lab, resumed: tuple[str, Ledger] | None = None, adjust: Adjust = unchanged
) -> list[Check]:
    """A machine that cannot be reached is a failed check. UnknownIdentity asks for a key's approval.

    `resumed` is the id and the ledger of the run, where it has begun already.
    """
    run_id, ledger = resumed or ("", Ledger())
    of_pools = reported(lab, check_pools(plan, lab, ledger), adjust)
    assignment = assign_roles(plan.study, plan.roles, lab)
    pools = broker_pools(plan.roles, lab)
    in_use = {vm for name, pool in pools.items() if is_in_use(ledger, name) for vm in pool.members()}
    brokered = {vm for pool in pools.values() for vm in pool.members()}
    free_mb = shutil.disk_usage(lab.home.folder()).free // 2**20
    places: dict[str, str | None] = {}
    from_here = [
        _disk_space("this computer", free_mb),
        *earlier_changes(assignment, lab.inventory, run_id),
        *foreseen(assignment),
        *hosts_rebooting_together(
            plan, assignment, lab.inventory, reboots=lambda name: needs_of(plan, assignment, name).boots
        ),
        *_replaced_files(plan, lab),
    ]
    checks = [
        *reported(lab, from_here, adjust),
        *of_pools,
        *check_machines(
            assignment,
            lab,
            [name for name in assignment.everything if name not in in_use],
            lambda name: _machine(plan, assignment, lab.target(name), ledger, places, name in brokered),
            adjust,
        ),
    ]
    places |= {vm: assignment.machines[vm].parent for vm in in_use}
    return [*checks, *reported(lab, _placement(assignment, lab, ledger, places), adjust)]


def _replaced_files(plan: Plan, lab: Lab) -> Iterator[Check]:
    for change in all_changes(plan.study):
        if isinstance(change.use, PatchUse):
            try:
                require_planned_files(change.use, Path(plan.study_folder), lab.progress, lab.cancel)
            except BadInput as error:
                yield Check("this computer", "Patch file", "fail", str(error), TO_PATCH)


def _placement(
    assignment: RoleAssignment, lab: Lab, ledger: Ledger, read: Mapping[str, str | None]
) -> Iterator[Check]:
    """`read` is where each machine that answered runs now."""
    if not assignment.study.workloads:
        return
    placement = Placement(assignment, lab, ledger.original_facts)
    places = {name: read.get(name) for name in placement.vms}
    for vm, place in places.items():
        if vm in read and (proof := placement.prove(vm, place)) and proof.outcome != "proved":
            outcome: Literal["warn", "fail"] = "fail" if proof.outcome == "contradicted" else "warn"
            advice = "Move it, or choose another, and refresh the inventory."
            yield Check(
                vm,
                PLACEMENT,
                outcome,
                f"{proof.detail[0].upper()}{proof.detail[1:]}. {advice}",
                _ways_to_place(assignment, vm),
            )
    for host in placement.unmeasured_hosts(places):
        detail = "The study changes it, but it carries no measured VM, so the change would look free."
        yield Check(
            host,
            PLACEMENT,
            "fail",
            f"{detail} Move the VMs to it, hold it, or choose their host.",
            _ways_to_place(assignment, host),
        )


def _ways_to_place(assignment: RoleAssignment, name: str) -> tuple[Remedy, ...]:
    """A hold brings the VMs to the host under test. Or the inventory may be out of date."""
    machine = assignment.everything[name]
    host = assignment.everything.get(machine.parent, machine) if machine.type == "vm" else machine
    can_be_held = host.platform and registry.platform(host.platform).holds_hosts
    refresh = [RefreshMachine(machine.source)] if machine.source else []
    return (*(HOLDS if can_be_held else ()), *refresh, *TO_MACHINES)


def require_passed(checks: Sequence[Check]) -> None:
    if failed := [check for check in checks if check.outcome == "fail"]:
        reasons = "".join(f"\n  {line}" for group in grouped(failed) for line in group.lines())
        raise PatchCostError(f"The preflight failed, so nothing was changed.{reasons}")


def needs_of(plan: Plan, assignment: RoleAssignment, name: str) -> Needs:
    study, roles = plan.study, assignment.roles_of(name)
    values = [assignment.settings(study.layered(scenario.name), name) for scenario in study.scenarios]
    settings = {key: [own[key] for own in values if key in own] for key in assignment.setting_keys(name)}
    changes = [change for change in all_changes(study) if change.role in roles]
    patches = [
        (change.use.kind, patch_params(change.use, Path(plan.study_folder)))
        for change in changes
        if isinstance(change.use, PatchUse) and not pool_patched_by(change, plan.roles)
    ]
    restarts = any(not change.live for change in changes) or any(
        registry.setting_spec(key).effect == "boot" for key in settings
    )
    boots = (
        study.cold_boot
        and name not in assignment.clients
        and (name not in assignment.hosts or restarts or assignment.always_restarts(name, plan.alone))
    )
    snapshots = any(change.key in plan.snapshot_changes for change in changes)
    machines, hold = list(assignment.everything.values()), hold_needs(plan.hold, assignment, name)
    return Needs(settings, patches, boots, snapshots, machines, hold, boots_again=boots and not plan.alone)


def guard(plan: Plan, assignment: RoleAssignment, lab: Lab, name: str, evidence: Evidence | None) -> str:
    """Why the plan may not touch this machine; empty if it may, or does not."""
    needs = needs_of(plan, assignment, name)
    changed = any(change.role in assignment.roles_of(name) for change in all_changes(plan.study))
    if not (
        needs.boots
        or changed
        or needs.hold
        or any(registry.setting_spec(key).changes_machine for key in needs.settings)
    ):
        return ""
    machine = assignment.everything[name]
    facts = {**machine.facts, **evidence.facts, "boot_id": evidence.boot_id} if evidence else machine.facts
    return refusal(
        machine, facts, lab.inventory.machines() if machine.type == "host" else (), Workstation.here()
    )


def ways_past_guard(machine: Machine) -> tuple[Remedy, ...]:
    """A host is judged by the VMs that the inventory lists on it, which may have been moved since."""
    is_remote_host = machine.type == "host" and machine.platform != "local"
    return (RefreshMachine(machine.source or machine.name),) if is_remote_host else ()


def _machine(
    plan: Plan,
    assignment: RoleAssignment,
    target: Target,
    ledger: Ledger,
    places: dict[str, str | None],
    brokered: bool,
) -> Iterator[Check]:
    """Also notes in `places` where the machine runs."""
    name = target.name
    running = name not in assignment.kept_off(None) and target.is_running()
    evidence = target.evidence() if running else None
    places[name] = (evidence or target.evidence(running=False)).known.host
    if assignment.is_brought(name):
        places[name] = assignment.machines[name].parent
    if reason := guard(plan, assignment, target.lab, name, evidence):
        yield Check(name, "Safety", "fail", reason, (*ways_past_guard(target.machine), *TO_MACHINES))
        return
    for check in target.preflight(replace(needs_of(plan, assignment, name), brokered=brokered), running):
        yield with_ways_to_restart(plan, assignment, target, check)
    if running and (host := target.find(Holdable)):
        yield from _rules_of_unknown_runs(target, host.holder())
    if evidence is None:
        if name not in assignment.kept_off(None):
            yield Check(
                name,
                "Power",
                "warn",
                "It is not running, so its operating system is unchecked. The run starts it.",
            )
        return
    yield Check(name, CONNECTION, "pass", evidence.known.build or "It answers.")
    is_awaited = plan.study.settle_s and plan.study.workloads and must_be_idle(assignment, name)
    yield from health(target, evidence, plan.study if is_awaited else None)
    yield from _already_installed(plan, assignment, target, ledger)
    yield from _pending_reboot(plan, assignment, name, evidence, ledger)
    for use in plan.study.workloads:
        if set(use.roles) & set(assignment.roles_of(name)):
            yield from workload_checks(assignment, use, target)
        if use.load and set(use.load.roles) & set(assignment.roles_of(name)):
            yield from map(leading_to_test, load(use.load.kind).preflight(load_params(use.load), target))


def _pending_reboot(
    plan: Plan, assignment: RoleAssignment, name: str, evidence: Evidence, ledger: Ledger
) -> Iterator[Check]:
    """Such as for the update of a run that was stopped. A run that has changed the host may itself be the cause."""
    if not (plan.study.workloads and name in assignment.hosts and evidence.facts.get("needs_reboot")):
        return
    if needs_of(plan, assignment, name).boots and not any(host == name for host, _ in ledger.outstanding):
        detail = (
            "A change waits for its next reboot, and would count against the scenario that first reboots it."
        )
        yield Check(name, "Pending reboot", "fail", f"{detail} Cold-boot it first.", (ColdBootFirst(name),))


def _rules_of_unknown_runs(target: Target, holder: Holder) -> Iterator[Check]:
    """A run that was released or deleted has left them, or another workstation's run is going."""
    known = {run.id for run in runs_with_changes(target.lab.home)}
    for rules in sorted(holder.rules_of_runs(), key=lambda rules: rules.stem):
        if rules.run_id not in known:
            is_here = rules.host == holder.place
            yield Check(
                target.name,
                "Another run's rules",
                "fail" if is_here else "warn",
                f"The DRS rules and groups '{rules.stem}…' hold {'it' if is_here else 'another host of its cluster'}. "
                "Their run was released or deleted, or is another computer's. Once it has ended, delete them.",
            )


def health(target: Target, evidence: Evidence, waiting: Study | None = None) -> Iterator[Check]:
    """Disk space, the clock, one real sample, and whether the machine is idle.

    `waiting` is a study whose tests will wait for it to be idle, by that study's own limit.
    """
    name, facts = target.name, evidence.known
    if facts.free_disk_mb is not None:
        yield _disk_space(name, facts.free_disk_mb)
    if (offset_s := facts.clock_offset_s) is not None:
        wrong = abs(offset_s) > MAX_CLOCK_OFFSET_S
        difference = f"{offset_s:+.0f}" if round(offset_s) else "0"
        yield Check(name, "Clock", "warn" if wrong else "pass", f"{difference} s from this computer's.")
    limit_pct, advice = float(IDLE_CPU_PCT), "Other work will blur the result."
    if waiting:
        limit_pct = min(limit_pct, own_pct := idle_limit_pct(waiting, facts.threads))
        advice += (
            f" While it is above {own_pct:.3g}% ('Idle CPU' on the Cold boot step, idle_cpu_pct), "
            f"each trial waits up to {duration(waiting.settle_timeout_s)} longer."
        )
    for attachment, collector in target.collectors():
        for check in _telemetry(target, collector, attachment, limit_pct, advice):
            is_awaited = waiting and check.subject == "Idle"
            yield replace(check, remedies=(EditStudy("Cold boot", "idle_cpu_pct"),)) if is_awaited else check


def _telemetry(
    target: Target, collector: Collector, attachment: str, idle_pct: float, if_busy: str
) -> Iterator[Check]:
    """A run goes on without an attachment's series, so its silence is only a warning."""
    name, source = target.name, f"Its {attachment} attachment" if attachment else "It"
    try:
        samples = first_samples(collector, SAMPLE_TIMEOUT_S, target.lab.cancel)
    except (Cancelled, BadInput):
        raise
    except PatchCostError as error:
        samples, problem = [], str(error)
        remedies = ways_to_connect(target.lab.inventory, target.machine, error)
    else:
        problem, remedies = f"No sample came within {SAMPLE_TIMEOUT_S} s.", ()
    if not samples and attachment:
        attach = Attach(name, attachment, registry.platform_title(attachment))
        yield Check(name, "Telemetry", "warn", f"{source} sends nothing. {problem}", (attach,))
    elif not samples:
        yield Check(name, "Telemetry", "fail", problem, remedies)
    if not samples:
        return
    declared = declared_series(target.lab.inventory, [target.machine])
    series = (metric_title(series, declared) for series in sorted({sample.name for sample in samples}))
    yield Check(name, "Telemetry", "pass", f"{source} sent {listed(series, 12)}.")
    if busy := [sample.value for sample in samples if (sample.machine, sample.name) == (name, CPU)]:
        idle = fmean(busy) <= idle_pct
        advice = "" if idle else f" {if_busy}"
        yield Check(name, "Idle", "pass" if idle else "warn", f"Its CPU is {fmean(busy):.0f}% busy.{advice}")


def _disk_space(name: str, free_mb: float) -> Check:
    enough = free_mb >= MIN_FREE_MB
    advice = "" if enough else f" Free at least {MIN_FREE_MB} MB."
    return Check(name, "Disk space", "pass" if enough else "fail", f"{free_mb:,.0f} MB free.{advice}")


def _already_installed(
    plan: Plan, assignment: RoleAssignment, target: Target, ledger: Ledger
) -> Iterator[Check]:
    in_baseline = {change.key for change in changes_of(plan.study, plan.study.baseline)}
    for change in all_changes(plan.study):
        use = change.use
        if (
            not isinstance(use, PatchUse)
            or change.key in in_baseline
            or chosen_image(change)
            or (pool_holder(pool_patched_by(change, plan.roles)), IMAGE) in ledger.outstanding
            or (target.name, change.key) in ledger.outstanding
            or use.role not in assignment.roles_of(target.name)
        ):
            continue
        if target.patch(use.kind, patch_params(use, Path(plan.study_folder))).installed():
            detail = f"'{change.title}' is already installed, so the baseline cannot be measured without it."
            yield Check(
                target.name,
                "Patch",
                "fail",
                f"{detail} Choose a machine that lacks it.",
                (*TO_MACHINES, *TO_PATCH),
            )
