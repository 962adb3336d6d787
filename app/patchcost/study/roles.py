"""Which machines fill a study's roles, and what each scenario asks of each machine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from patchcost.drivers import registry
from patchcost.drivers.brokers.pool import BrokerPool
from patchcost.drivers.lab import Lab
from patchcost.drivers.pools import Pool, find_pool
from patchcost.errors import BadInput
from patchcost.inventory.store import Inventory
from patchcost.model.machine import Machine
from patchcost.study.changes import Change
from patchcost.study.file import setting_value, workload_params
from patchcost.study.plan import Binding
from patchcost.study.schema import Scenario, Study, WorkloadUse
from patchcost.validation import suggest
from patchcost.workloads.registry import workload
from patchcost.workloads.server import ServerWorkload
from patchcost.workloads.workload import Workload

POOL = "pool:"


def parse_roles(assignments: Iterable[str], inventory: Inventory) -> dict[str, Binding]:
    """From `ROLE=MACHINE`, `ROLE=A,B` and `ROLE=pool:NAME`. A role may be given repeatedly."""
    roles: dict[str, Binding] = {}
    for assignment in assignments:
        role, _, value = (part.strip() for part in assignment.partition("="))
        if not role or not value:
            raise BadInput(f"'{assignment}' does not fill a role. Write it as NAME=MACHINE.")
        if inventory.find(value):
            names = [value]
        elif value.startswith(POOL):
            roles[role] = Binding(pool=value.removeprefix(POOL))
            continue
        else:
            names = [name.strip() for name in value.split(",")]
        roles[role] = Binding(machines=tuple(dict.fromkeys([*roles.get(role, Binding()).machines, *names])))
    return roles


class RoleAssignment:
    """The machines in each role at one moment. Make one with `assign_roles`."""

    def __init__(
        self,
        study: Study,
        roles: Mapping[str, Binding],
        inventory: Inventory,
        pools: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`pools` has the members of each pool. One that it lacks is taken for a folder or name pattern."""
        if unknown := sorted(roles.keys() - study.roles.keys()):
            raise BadInput(f"The study has no role '{unknown[0]}'. {suggest(unknown[0], study.roles)}")
        self.study = study
        self.bindings = roles
        self.members: dict[str, list[Machine]] = {}
        self._roles: dict[str, list[str]] = {}
        for role in study.roles:
            binding = roles.get(role, Binding())
            names: Sequence[str] = binding.machines
            if pools and binding.pool in pools:
                names = pools[binding.pool]
            elif binding.pool:
                names = [vm.name for vm in inventory.pool(binding.pool)]
            known = inventory.named(names)
            self.members[role] = [known.get(name) or inventory.machine(name) for name in names]
            if binding.host and (host := inventory.find(binding.host)) and host.source:
                self.members[role] = [_held_on(host, machine) for machine in self.members[role]]
            for name in names:
                self._roles.setdefault(name, []).append(role)
        self.machines = {machine.name: machine for members in self.members.values() for machine in members}
        for role, binding in roles.items():  # a VM with two roles goes where either of them sends it
            self.machines.update(
                {vm.name: vm for vm in self.members[role] if vm.parent == binding.host != ""}
            )
        self.clients = {
            name for role, spec in study.roles.items() if spec.client for name in self.names(role)
        }
        """The machines that only send load. They are never changed or booted, and their hosts are left alone."""
        parent_names = [
            machine.parent
            for machine in self.machines.values()
            if machine.type == "vm" and machine.name not in self.clients
        ]
        parents = map(inventory.named(parent_names).get, parent_names)
        self.hosts = {host.name: host for host in parents if host and host.type == "host"}
        """The hosts that carry the VMs, whether or not they fill a role."""
        self.everything = self.hosts | self.machines
        self._setting_keys = {
            role: [key for scenario in study.scenarios for key in scenario.settings.get(role, {})]
            for role in study.roles
        }

    def names(self, role: str) -> list[str]:
        return [machine.name for machine in self.members[role]]

    def roles_of(self, name: str) -> list[str]:
        return list(self._roles.get(name, ()))

    def pooled(self, name: str) -> bool:
        return any(self.bindings[role].pool for role in self.roles_of(name))

    def is_brought(self, name: str) -> bool:
        """Whether a hold brings the VM to its `parent`, wherever it is now."""
        parent = self.everything[name].parent
        return bool(parent) and any(self.bindings[role].host == parent for role in self.roles_of(name))

    def guests_of(self, host: str) -> list[Machine]:
        return [
            machine for machine in self.machines.values() if machine.type == "vm" and machine.parent == host
        ]

    def guests_to_stop(self, change: Change) -> list[str]:
        """The VMs that go off for an operator step on their host, which may well put it in maintenance mode."""
        if change.use.kind != "operator" or change.live or not self.study.cold_boot:
            return []
        return [vm.name for host in self.names(change.role) for vm in self.guests_of(host)]

    def always_restarts(self, host: str, alone: bool) -> bool:
        """Whether a cold boot restarts it, needed or not. One used `alone` restarts all that was selected."""
        return self.study.reboot_hosts or (alone and host in self.machines)

    def kept_off(self, scenario: Scenario | None) -> set[str]:
        """The VMs that stay off in `scenario`, or in all scenarios for None."""
        off = {name for role, spec in self.study.roles.items() if spec.keep_off for name in self.names(role)}
        counts = scenario.vms_on if scenario else {}
        return off | {name for role, count in counts.items() for name in self.names(role)[count:]}

    def active(self, scenario: Scenario | None, roles: Sequence[str] | None = None) -> list[str]:
        """The machines of `roles`, by default all, that run in `scenario`."""
        off = self.kept_off(scenario)
        names = (name for role in (self.members if roles is None else roles) for name in self.names(role))
        return [name for name in dict.fromkeys(names) if name not in off]

    def clients_for(self, use: WorkloadUse) -> dict[str, str]:
        """Each of a server workload's machines with its client. Clients are dealt in turn."""
        role = use.params.get("client") if isinstance(workload(use.kind), ServerWorkload) else None
        return dict(zip(self.active(None, use.roles), cycle(self.names(role) if role else ()), strict=False))

    def workload(self, use: WorkloadUse, scenario: Scenario | None = None) -> Workload[Any] | None:
        """The workload as it runs on these machines. None where it is left out."""
        return workload(use.kind).in_lab(
            workload_params(use),
            self.active(scenario, use.roles),
            lambda role: self.names(role) if role in self.members else (),
        )

    def setting_keys(self, name: str) -> list[str]:
        """Every setting that some scenario gives the machine. A scenario that omits one wants the original."""
        return list(dict.fromkeys(key for role in self.roles_of(name) for key in self._setting_keys[role]))

    def settings(self, scenario: Scenario, name: str) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for role in self.roles_of(name):
            for key, written in scenario.settings.get(role, {}).items():
                value = setting_value(key, written)
                if values.setdefault(key, value) != value:
                    setting = f"'{registry.setting_spec(key).title}' ({key})"
                    raise BadInput(
                        f"Two roles of {name} give {setting} different values in '{scenario.name}'."
                    )
        return values


def _held_on(host: Machine, machine: Machine) -> Machine:
    """The machine as the run sees it: on the host that it will be brought to."""
    can_move = machine.type == "vm" and machine.source == host.source
    return replace(machine, parent=host.name) if can_move else machine


def pools_of(roles: Mapping[str, Binding], lab: Lab) -> dict[str, Pool | BrokerPool]:
    return {binding.pool: find_pool(lab, binding.pool) for binding in roles.values() if binding.pool}


def assign_roles(study: Study, roles: Mapping[str, Binding], lab: Lab) -> RoleAssignment:
    """Fill each role with its machines, or with its pool's members as they were last seen."""
    members = {name: pool.members() for name, pool in pools_of(roles, lab).items()}
    return RoleAssignment(study, roles, lab.inventory, members)
