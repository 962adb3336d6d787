"""The preflight of a broker's pools, and of their master images."""

from collections.abc import Iterator
from pathlib import Path

from patchcost.drivers.brokers.pool import BrokerPool, HasSessions
from patchcost.drivers.brokers.specs import UNTIMED
from patchcost.drivers.capabilities import Needs
from patchcost.drivers.connecting import ways_to_connect
from patchcost.drivers.lab import Lab
from patchcost.errors import Cancelled, PatchCostError, UnknownIdentity
from patchcost.model.evidence import Check
from patchcost.model.machine import Machine
from patchcost.model.remedies import (
    TO_COLD_BOOTS,
    TO_MACHINES,
    TO_TEST,
    EditMachine,
    RefreshMachine,
    mended_by,
    to_patch,
    with_remedies,
)
from patchcost.runner.guard import Workstation, refusal
from patchcost.runs.ledger import HOLD, IMAGE, Ledger, pool_holder
from patchcost.study.changes import Change, all_changes
from patchcost.study.file import patch_params, preparation_of
from patchcost.study.images import broker_pools, chosen_image, image_changes, patch_of
from patchcost.study.plan import Plan
from patchcost.study.roles import assign_roles
from patchcost.wording import counted, listed
from patchcost.workloads.rdp.params import KIND as RDP_SESSIONS
from patchcost.workloads.registry import workload

_LOG_ON_THROUGH_BROKERS = ("login_vsi", "login_enterprise", "external")


def is_in_use(ledger: Ledger, pool: str) -> bool:
    """Whether a resumed run has held the pool. Its desktops may then be in any state, and the runner renews them."""
    key = pool_holder(pool), HOLD
    return key in ledger.outstanding and key not in ledger.unfinished


def check_pools(plan: Plan, lab: Lab, ledger: Ledger) -> list[Check]:
    """Also finds their present members, because a broker replaces desktops all the time."""
    checks: list[Check] = []
    for name, pool in broker_pools(plan.roles, lab).items():
        lab.progress(f"Checking the pool {name}", None)
        try:
            pool.refresh()
            if not is_in_use(ledger, name):
                checks.extend(_pool_checks(plan, lab, name, pool))
            elif pool.was_reopened():
                pool.sessions_to_end()
            if changes := image_changes(all_changes(plan.study), plan.roles).get(name):
                is_new = not is_in_use(ledger, name) and (pool_holder(name), IMAGE) not in ledger.outstanding
                checks.extend(_image_checks(plan, lab, name, pool, changes) if is_new else ())
        except (Cancelled, UnknownIdentity):
            raise
        except PatchCostError as error:
            remedies = ways_to_connect(lab.inventory, pool.machine, error)
            checks.append(Check(pool_holder(name), "Broker", "fail", str(error), remedies))
    return checks


def _pool_checks(plan: Plan, lab: Lab, name: str, pool: BrokerPool) -> Iterator[Check]:
    holder, broker = pool_holder(name), pool.broker
    pool.require_all_matched()
    yield Check(
        holder, "Broker", "pass", f"{pool.machine.name} has {counted(len(pool.listing.desktops), 'desktop')}."
    )
    for subject, outcome, detail in broker.hazards(pool.id):
        yield Check(holder, subject, outcome, detail, TO_MACHINES if outcome == "fail" else ())
    if broker.is_changing_image(pool.id):
        yield Check(holder, "Image", "fail", "The broker is changing it. Wait until that has ended.")
    roles = [role for role, binding in plan.roles.items() if binding.pool == name]
    keeps_off = any(
        plan.study.roles[role].keep_off or role in scenario.vms_on
        for role in roles
        for scenario in plan.study.scenarios
    )
    if keeps_off and pool.listing.instant_clones:
        yield Check(
            holder,
            "Power",
            "fail",
            "The study keeps some desktops off, and instant clones are always on.",
            TO_MACHINES,
        )
    if detail := _lost_at_logoff(plan, lab, roles, pool):
        remedies = TO_TEST if plan.study.cold_boot else (*TO_COLD_BOOTS, *TO_TEST)
        yield Check(holder, "Logoff", "fail", detail, remedies)
    try:
        count = pool.sessions_to_end()
    except HasSessions as error:  # the other checks go on, so that the admin does not wait for users in vain
        count = 0
        yield Check(
            holder, "Sessions", "fail", str(error), (EditMachine(pool.machine.name, "end_sessions_in"),)
        )
    if count:
        yield Check(
            holder, "Sessions", "warn", f"The run will end {counted(count, 'session')}, as you allowed."
        )
    try:
        logons = broker.logons(pool.id, ())
    except Cancelled:
        raise
    except PatchCostError as error:
        yield Check(holder, "Logon times", "warn", f"The run will have none from the broker. {error}")
    else:
        if count and not logons and pool.machine.platform == "horizon":
            yield Check(holder, "Logon times", "warn", f"Its sessions have none. {UNTIMED}")


def _lost_at_logoff(plan: Plan, lab: Lab, roles: list[str], pool: BrokerPool) -> str:
    """A held pool replaces no desktop that a test account has logged off. Only a cold boot makes instant clones."""
    study, assignment = plan.study, assign_roles(plan.study, plan.roles, lab)
    logs_on: list[bool] = []
    for use in study.workloads:
        if kind := assignment.workload(use):
            # Simulated users, who may take the place of real sessions, are of a subclass.
            is_real = use.kind == RDP_SESSIONS and type(kind) is type(workload(use.kind))
            by_rdp = is_real and not set(roles).isdisjoint(use.roles)
            by_broker = pool.stays_open and use.kind in _LOG_ON_THROUGH_BROKERS
            logs_on += [by_rdp or by_broker] * (1 + preparation_of(use).warmup_runs)
    if not any(logs_on) or not pool.broker.discards_at_logoff(pool.id):
        return ""
    cause = "Its desktops are deleted or refreshed when a test account logs off"
    if not pool.listing.instant_clones:
        return f"{cause}, so later trials would lack them. Set the pool never to do that."
    if any(logs_on[:-1]) or not study.cold_boot:
        return f"{cause}. Use cold boots, and make the test that logs on the last, with no warm-up runs."
    return ""


def _image_checks(
    plan: Plan, lab: Lab, name: str, pool: BrokerPool, changes: list[Change]
) -> Iterator[Check]:
    holder, image = pool_holder(name), pool.broker.image(pool.id)
    if pool.listing.master is None or image.master.id != pool.listing.master.id:
        message = f"The pool {name} has another master image now. Refresh {pool.machine.name}."
        raise with_remedies(PatchCostError(message), RefreshMachine(pool.machine.name))
    try:
        pool.find_image(image.snapshot)
    except PatchCostError as error:
        error.args = (f"The pool's own image could not be rolled out again. {error}",)
        raise
    chosen = [params.snapshot for change in changes if (params := chosen_image(change))]
    for snapshot in chosen:
        with mended_by(*to_patch("snapshot")):
            pool.find_image(snapshot)
    if stale := [vm for vm, desktop in pool.desktops().items() if not desktop.has_pool_image]:
        detail = f"An older image is still on {listed(stale)}. Restart them from the broker."
        yield Check(holder, "Image", "fail", detail)
    else:
        yield Check(holder, "Image", "pass", f"It has the snapshot '{image.snapshot}'.")
    if patches := [change for change in changes if not chosen_image(change)]:
        yield from _master_checks(plan, lab, pool.master(), patches)


def _master_checks(plan: Plan, lab: Lab, master: Machine, patches: list[Change]) -> Iterator[Check]:
    """Only from outside, because its present disk is not the one that will be patched."""
    target = lab.target(master.name)
    if reason := refusal(
        master, {**master.facts, **target.evidence(running=False).facts}, (), Workstation.here()
    ):
        yield Check(master.name, "Safety", "fail", reason)
        return
    uses = [(use.kind, patch_params(use, Path(plan.study_folder))) for use in map(patch_of, patches)]
    yield from target.preflight(Needs({}, uses, boots=True, snapshots=True, machines=[master]), running=False)
    if target.is_running():
        yield Check(master.name, "Master image", "warn", "It is running. The run shuts it down to patch it.")
