"""What a study's preflight would ask for, as far as the inventory tells beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patchcost.drivers.lab import Lab
from patchcost.model.machine import Machine
from patchcost.operations.editing import set_option
from patchcost.operations.role_candidates import changes_on, is_of_kind, runs_programs
from patchcost.study.editing import Values

Members = Mapping[str, Sequence[Machine]]
"""Each role's machines."""


@dataclass(frozen=True)
class Access:
    """The names of the machines that still lack something. Only `ssh_hosts` includes those that are ready."""

    without_login: list[str]
    ssh_hosts: list[str]
    without_ssh_login: list[str]
    may_not_start_ssh: list[str]
    with_unknown_key: list[str]


def read_access(study: Values, members: Members, lab: Lab) -> Access:
    """Contacts nothing."""
    working = {m.name: m for role in members if runs_programs(study, role) for m in members[role]}
    hosts = {
        host.name: host
        for role in members
        for key, spec in changes_on(study, role).items()
        for host in members[role]
        if spec.uses_host_ssh and is_of_kind(host, key.partition(".")[0])
    }.values()
    return Access(
        without_login=[name for name, vm in working.items() if vm.source and not lab.can_log_in(vm)],
        ssh_hosts=[host.name for host in hosts],
        without_ssh_login=[
            host.name for host in hosts if host.source and not lab.inventory.credential_for(host, "host_ssh")
        ],
        may_not_start_ssh=[host.name for host in hosts if not _may_start_ssh(host, lab)],
        with_unknown_key=[host.name for host in hosts if "ssh" not in host.pins],
    )


def _may_start_ssh(host: Machine, lab: Lab) -> bool:
    inherited = lab.machine(host.source).options if host.source else {}
    return bool({**inherited, **host.options}.get("start_ssh"))


def allow_and_try_ssh(lab: Lab, names: Sequence[str]) -> None:
    """Store the consent to start SSH on these ESXi hosts, and log in once.

    UnknownIdentity asks for the approval of a key.
    """
    from patchcost.platforms.vsphere.console import consent_to_start_ssh
    from patchcost.platforms.vsphere.drivers import HostDriver

    for name in names:
        if not _may_start_ssh(lab.machine(name), lab):
            set_option(lab.inventory, consent_to_start_ssh(name))
            lab.forget(name)
        if isinstance(driver := lab.target(name).inside, HostDriver):
            driver.log_in_by_ssh()


@dataclass(frozen=True)
class Neighbours:
    """What else runs on the hosts that fill a role, or may be brought there."""

    vms: list[str]
    has_drs: bool
    can_move: bool
    """Every such host is in a cluster with a host that the study does not use."""

    @property
    def hold(self) -> str | None:
        """The hold to propose. Shutting other people's VMs down never is."""
        return "move" if self.can_move and (self.vms or self.has_drs) else None


def neighbours_of(members: Members, machines: Mapping[str, Machine]) -> Neighbours:
    own = {machine.name: machine for of_role in members.values() for machine in of_role}
    hosts = {name: host for name, host in own.items() if host.type == "host"}
    clusters = [machines.get(host.parent) for host in hosts.values()]
    others = [machine for name, machine in machines.items() if name not in own]
    with_room = {host.parent for host in others if host.type == "host"}
    return Neighbours(
        vms=[
            vm.name
            for vm in others
            if vm.type == "vm"
            and vm.parent in hosts
            and vm.known.power == "on"
            and not vm.known.serves_cluster
        ],
        has_drs=any(cluster and str(cluster.facts.get("drs")).endswith("Automated") for cluster in clusters),
        can_move=bool(clusters)
        and all(cluster and cluster.type == "cluster" and cluster.name in with_room for cluster in clusters),
    )
