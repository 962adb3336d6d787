"""What a preflight says about restarts: of several hosts at once, under running VMs, and with one pending."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from patchcost.drivers.holding import Holdable
from patchcost.drivers.lab import Target
from patchcost.drivers.servicing import PENDING_RESTART
from patchcost.inventory.store import Inventory
from patchcost.model.evidence import Check
from patchcost.model.remedies import ChooseHold, ColdBootFirst, EditStudy, RefreshMachine
from patchcost.study.changes import all_changes
from patchcost.study.plan import Plan
from patchcost.study.roles import RoleAssignment
from patchcost.wording import listed

TOGETHER = "Hosts that reboot together"
"""The subject of a warning that the window has the admin accept."""


def hosts_rebooting_together(
    plan: Plan,
    assignment: RoleAssignment,
    inventory: Inventory,
    undoing: bool = False,
    reboots: Callable[[str], bool] = lambda name: True,
) -> Iterator[Check]:
    """One click on a cluster selects all its hosts. `reboots` tells those that the plan reboots, by name."""
    hosts = [host for host in assignment.machines.values() if host.type == "host" and reboots(host.name)]
    if not plan.study.cold_boot or len(hosts) < 2:
        return
    parents = inventory.named([host.parent for host in hosts])
    clusters: dict[str, list[str]] = {}
    for host in hosts:
        is_member = host.parent in parents and parents[host.parent].type == "cluster"
        if cluster := host.parent if is_member else host.facts.get("cluster"):
            clusters.setdefault(str(cluster), []).append(host.name)
    for cluster, names in clusters.items():
        if len(names) > 1:
            members = {child.name for child in inventory.children(cluster) if child.type == "host"}
            members.update(assignment.machines[names[0]].facts.get("cluster_nodes") or ())
            loss = " No host is left to run its VMs." if len(members) == len(names) else ""
            fewer = "select one host at a time" if plan.alone else "give the study only one of its hosts"
            advice = "" if undoing else f" To keep {cluster} in service, {fewer}."
            detail = f"{listed(names)} go down together, not one after the other.{loss}{advice}"
            yield Check(cluster, TOGETHER, "warn", detail)


def with_ways_to_restart(plan: Plan, assignment: RoleAssignment, target: Target, check: Check) -> Check:
    """A driver's check, with what only the plan can tell."""
    name = target.name
    if check.subject == PENDING_RESTART:
        if not _only_boots(plan, assignment, name):
            return replace(check, remedies=(ColdBootFirst(name),))
        if plan.study.force_power_off:
            advice = "Switch off 'Cut the power of a VM that does not shut down' (force_power_off)."
            remedy = EditStudy("Cold boot", "force_power_off")
            return replace(
                check, detail=f"An update is installed as it shuts down. {advice}", remedies=(remedy,)
            )
        return replace(
            check, outcome="warn", detail="An update is installed in this boot, which may take long."
        )
    is_blocked = plan.alone and (check.subject, check.outcome) == ("Other VMs", "fail")
    if is_blocked and target.machine.type == "host" and not target.find(Holdable):
        return replace(
            check,
            remedies=tuple(dict.fromkeys((ChooseHold("shut-down"), RefreshMachine(name), *check.remedies))),
        )
    return check


def _only_boots(plan: Plan, assignment: RoleAssignment, name: str) -> bool:
    study, roles = plan.study, assignment.roles_of(name)
    is_changed = assignment.setting_keys(name) or any(change.role in roles for change in all_changes(study))
    return plan.alone and study.cold_boot and not (study.workloads or is_changed)
