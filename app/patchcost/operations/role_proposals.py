"""Proposing machines for a study's empty roles, from the admin's selection or from a host that fills a role."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from patchcost.model.machine import Machine
from patchcost.operations.role_candidates import RoleCandidates, is_of_kind
from patchcost.study.editing import Values
from patchcost.study.plan import Binding
from patchcost.wording import listed

_SELECTED = "selected in the inventory"
"""Drafts store this reason."""
_IN_PRODUCTION = re.compile(
    r"(?<![a-z])(?<!non.)(?<!pre.)(prod|prd|production|dc|rodc|addc|adds|adfs|dns|dhcp|vcsa|vcenter)(?![a-z])"
)
"""Words in a VM's name that keep it from being filled in unasked. Leaving one out costs only a click."""


def _looks_needed(vm: Machine) -> bool:
    """Only some words count in a folder's path, where DC is a datacenter."""
    in_folder = set(_IN_PRODUCTION.findall(vm.folder.lower())) & {"prod", "prd", "production"}
    return bool(in_folder or _IN_PRODUCTION.search(vm.name.lower()))


def _without_servers_among_desktops(vms: Sequence[Machine]) -> list[Machine]:
    """Beside Windows desktops, a Windows Server is more likely their domain controller than one of them."""
    systems = {vm.name: str(vm.facts.get("os") or "") for vm in vms if vm.platform == "windows"}
    servers = {name for name, system in systems.items() if "Server" in system}
    has_desktops = any(system and name not in servers for name, system in systems.items())
    return [vm for vm in vms if not (has_desktops and vm.name in servers)]


@dataclass(frozen=True)
class Proposal:
    machines: tuple[str, ...]
    why: str
    """Such as "running on esx1"."""

    @property
    def is_guess(self) -> bool:
        """Whether the admin has not named these machines."""
        return self.why != _SELECTED


def propose_roles(
    study: Values,
    filled: Mapping[str, Binding],
    candidates: RoleCandidates,
    selected: Collection[str] = (),
) -> dict[str, Proposal]:
    """For the roles that are not in `filled`. `selected` names clusters, hosts or VMs.

    Controls, clients and VMs that are kept off are left to the admin. So is a second role for the same machines.
    """
    return _Proposer(study, filled, candidates, selected).proposals()


class _Proposer:
    def __init__(
        self,
        study: Values,
        filled: Mapping[str, Binding],
        candidates: RoleCandidates,
        selected: Collection[str],
    ) -> None:
        self._study, self._filled, self._candidates = study, filled, candidates
        self._machines = candidates.machines
        self._selected = {name for name in selected if name in self._machines}
        self._chosen = {role: filled[role].machines for role in study["roles"] if role in filled}
        self._roles = {
            role: spec
            for role, spec in study["roles"].items()
            if not (spec.get("control") or spec.get("client") or spec.get("keep_off"))
        }
        self._host_roles = [role for role, spec in self._roles.items() if spec.get("type") == "host"]
        self._guest_roles = [role for role in self._roles if role not in self._host_roles]
        self._servers = {m.address.lower() for m in self._machines.values() if m.type == "manager"} - {""}

    def proposals(self) -> dict[str, Proposal]:
        """The first role of each sort is the one under test. Hosts go first, because the VMs follow them."""
        proposals = {}
        for roles, propose in (self._host_roles, self._hosts), (self._guest_roles, self._guests):
            if roles and roles[0] not in self._filled and (proposal := propose(roles[0])):
                proposals[roles[0]], self._chosen[roles[0]] = proposal, proposal.machines
        return proposals

    def _fitting(self, role: str) -> list[Machine]:
        """Stricter than what can be ticked: the role's usual kind of machine is required."""
        kind = self._roles[role].get("platform", "")
        taken = {name for names in self._chosen.values() for name in names}
        reasons = self._candidates.reasons(self._study, role)
        return [
            machine
            for machine in (self._machines[name] for name, reason in reasons.items() if not reason)
            if machine.name not in taken
            and machine.name not in self._candidates.protected
            and not machine.facts.get("serves_cluster")
            and (not kind or is_of_kind(machine, kind))
        ]

    def _is_spare(self, vm: Machine) -> bool:
        """Whether a VM that the admin has not named may be proposed.

        One that is off may be a master image or a replica. A broker's desktops go in as their pool, which is held.
        """
        return (
            vm.facts.get("power", "on") == "on"
            and not _looks_needed(vm)
            and vm.name not in self._candidates.pool_of
            and self._servers.isdisjoint({vm.name.lower(), vm.address.lower(), vm.facts.get("guest_address")})
        )

    def _hosts(self, role: str) -> Proposal | None:
        fitting = self._fitting(role)
        if not self._selected:
            return self._only_one(fitting)
        if named := [host.name for host in fitting if host.name in self._selected]:
            return Proposal(tuple(named), _SELECTED)
        vms = [self._machines[name] for name in self._selected if self._machines[name].type == "vm"]
        if vms:
            parents = {vm.parent for vm in vms}
            is_one = len(parents) == 1 and any(host.name in parents for host in fitting)
            return Proposal(tuple(parents), "the host of the selected VMs") if is_one else None
        # A study restarts all its hosts at once, so a cluster gives only one.
        if not (members := [host for host in fitting if host.parent in self._selected]):
            return None
        guests = self._fitting(self._guest_roles[0]) if self._guest_roles else []
        counts = Counter(vm.parent for vm in guests if self._is_spare(vm))
        host = max(members, key=lambda member: counts[member.name])
        return Proposal((host.name,), f"the host of {host.parent} that runs the most suitable VMs")

    def _guests(self, role: str) -> Proposal | None:
        spec, fitting = self._roles[role], self._fitting(role)
        if self._host_roles:
            hosts = set(self._chosen.get(self._host_roles[0], ()))
            fitting = [vm for vm in fitting if vm.type == "vm"]
            if hosts:
                fitting = [vm for vm in fitting if vm.parent in hosts]
        else:
            hosts = {
                name for name, m in self._machines.items() if m.type == "host" and m.parent in self._selected
            }
            hosts |= {name for name in self._selected if self._machines[name].type == "host"}
        if named := [machine.name for machine in fitting if machine.name in self._selected]:
            return Proposal(tuple(named), _SELECTED)
        spare = [machine for machine in fitting if machine.type == "host" or self._is_spare(machine)]
        if not hosts:
            is_described = spec.get("platform") or spec.get("type") == "vm"
            return (
                self._only_one(spare) if is_described and not (self._host_roles or self._selected) else None
            )
        running = [vm for vm in spare if vm.type == "vm" and vm.parent in hosts]
        # A role for "the Linux machine to patch" must not get every Linux VM of a host.
        if not running or (len(running) > 1 and spec.get("type") != "vm"):
            return None
        running = _without_servers_among_desktops(running)
        places = listed(sorted({vm.parent for vm in running}))
        return Proposal(tuple(vm.name for vm in running), f"running on {places}")

    def _only_one(self, fitting: Sequence[Machine]) -> Proposal | None:
        real = [machine.name for machine in fitting if not machine.simulated]
        return Proposal(tuple(real), "the only one that fits") if len(real) == 1 else None
