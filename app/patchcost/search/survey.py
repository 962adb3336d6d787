"""Reading the machines before a search: what can be chosen on them, and which CVEs no choice can close."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from patchcost.drivers.connecting import ways_to_connect
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput, Cancelled, PatchCostError, UnknownIdentity
from patchcost.mitigations.judging import cve_statuses
from patchcost.model.candidates import Choice
from patchcost.model.evidence import Evidence
from patchcost.model.remedies import with_remedies
from patchcost.model.state import CLOSED, Cause, CveStatus
from patchcost.search.goal import against, leaks_within_a_vm
from patchcost.search.space import Space
from patchcost.study.offers import all_settings, offers
from patchcost.study.roles import RoleAssignment
from patchcost.validation import suggest
from patchcost.waiting import in_parallel
from patchcost.wording import listed

_ADVICE: dict[Cause, str] = {
    "microcode": "It needs newer microcode",
    "update": "It needs an update",
    "host": "It depends on the VM's host",
    "unverified": "Its fix cannot be read back",
}


class Survey:
    """`changed` names the roles to search. By default they are those that are measured, and those of their hosts."""

    def __init__(
        self, assignment: RoleAssignment, lab: Lab, changed: Sequence[str], untrusted: Sequence[str]
    ) -> None:
        self._assignment, self._lab, self._untrusted = assignment, lab, untrusted
        roles = _checked_roles(assignment, changed) or _default_roles(assignment)
        names = self._running(roles)
        hosts = [parent for name in names if (parent := assignment.machines[name].parent) in assignment.hosts]
        everything = list(dict.fromkeys([*hosts, *names]))
        self._evidence = dict(
            zip(everything, in_parallel(self._read, everything, assignment.study.parallel), strict=True)
        )
        reporting = [
            role for role in roles if any(self._evidence[name].mitigations for name in self._running([role]))
        ]
        self.roles = roles if changed else reporting or roles
        self.judged = {
            name: parent if (parent := assignment.machines[name].parent) in hosts else ""
            for name in self._running(self.roles)
        }
        self.choices = [choice for role in self.roles for choice in self._choices_of(role)]

    def _running(self, roles: Sequence[str] | None) -> list[str]:
        """A VM that `vms_on` keeps off is never read, so nothing could be proved of it."""
        return self._assignment.active(self._assignment.study.scenarios[0], roles)

    def _read(self, name: str) -> Evidence:
        self._lab.progress(f"Reading {name}", None)
        try:
            evidence = self._lab.target(name).evidence_if_running()
        except (Cancelled, UnknownIdentity):
            raise
        except PatchCostError as error:
            machine = self._assignment.everything[name]
            with_remedies(error, *ways_to_connect(self._lab.inventory, machine, error))
            raise
        if evidence is None:
            raise BadInput(f"{name} is off, and a search begins from what it reports. Start it.")
        return evidence

    def _statuses(self, name: str) -> dict[str, CveStatus]:
        evidence = self._evidence[name]
        host = self._evidence.get(self.judged[name])
        return against(self._untrusted, cve_statuses(evidence.mitigations, evidence.facts, host))

    def blind_spots(self) -> Iterator[str]:
        """What the proof does not reach, although a reader would take it to."""
        machines = self._assignment.machines
        alone = [
            name for name, host in self.judged.items() if not host and self._evidence[name].known.virtual
        ]
        if alone:
            yield (
                f"The host of {listed(alone)} is not read, so nothing is proved between VMs, or between a VM and "
                "its host."
            )
        guests = [
            name
            for name in self._running(None)
            if name not in self.judged and machines[name].parent in self.judged
        ]
        if guests:
            yield (
                f"Nothing is proved inside {listed(guests)}. A guest needs mitigations of its own against its users."
            )

    def _choices_of(self, role: str) -> list[Choice]:
        members = [machine for machine in self._assignment.members[role] if machine.name in self.judged]
        if not members:
            return []
        keys = offers(self._lab, members)
        own = {
            machine.name: [
                replace(choice, key=spec.key, role=role)
                for spec in all_settings()
                if spec.candidates and spec.key in keys
                for choice in spec.candidates(self._evidence[machine.name])
            ]
            for machine in members
        }
        first, choices = next(iter(own.items()))
        if unlike := [name for name in own if own[name] != choices]:
            raise BadInput(
                f"{first} and {listed(unlike)} differ in their mitigations, so no one configuration stands for both. "
                f"Choose machines that are alike for the role '{role}'."
            )
        if shared := [
            name for name in own if len(set(self._assignment.roles_of(name)) & set(self.roles)) > 1
        ]:
            raise BadInput(f"{shared[0]} fills two of the roles to search. Name one of them (--change).")
        statuses = [self._statuses(name) for name in own]
        immune = {cve for cve in statuses[0] if all(known[cve].state == "not_affected" for known in statuses)}
        closed = {cve for cve in statuses[0] if all(known[cve].state in CLOSED for known in statuses)}
        return [_as_seen(choice, immune, closed) for choice in choices]

    def out_of_reach(self, cves: Sequence[str]) -> dict[str, str]:
        """Those that are not closed now on some machine, and that no combination is expected to close there."""
        reasons: dict[str, str] = {}
        for name in self.judged:
            statuses = self._statuses(name)
            for cve in cves:
                if statuses[cve].state not in CLOSED and not (
                    self._may_close(name, cve, statuses[cve]) and Space(self.choices, ()).may_close(cve)
                ):
                    reasons.setdefault(cve, why_not_closed(name, statuses[cve]))
        return {cve: reasons[cve] for cve in cves if cve in reasons}

    def _may_close(self, name: str, cve: str, status: CveStatus) -> bool:
        if status.cause == "unverified":  # a run may read more than the review can
            return any(cve in option.opens for choice in self.choices for option in choice.options)
        if status.cause in ("microcode", "update") or (status.state == "unknown" and status.cause != "host"):
            return False
        roles = [*self._assignment.roles_of(name), *self._assignment.roles_of(self.judged[name])]
        host = self._evidence[self.judged[name] or name]
        needs_scav1 = leaks_within_a_vm(cve_statuses(host.mitigations, host.facts)[cve])
        return any(
            cve in option.closes
            or (cve in choice.options[0].opens and cve not in option.opens)
            or (needs_scav1 and option.value == "scav1")
            for choice in self.choices
            if choice.role in roles
            for option in choice.options
        )

    def found_settings(self) -> dict[str, dict[str, str]]:
        keys = {
            name: [choice.key for choice in self.choices if choice.role in self._assignment.roles_of(name)]
            for name in self.judged
        }
        return {
            name: {key: setting_state(self._lab, name, key) for key in dict.fromkeys(own)}
            for name, own in keys.items()
        }


def setting_state(lab: Lab, name: str, key: str) -> str:
    return json.dumps(lab.target(name).setting(key).read(), sort_keys=True)


def why_not_closed(machine: str, status: CveStatus) -> str:
    state = {"partial": "only partly mitigated", "unknown": "not known"}.get(status.state, status.state)
    detail = f" ({status.detail.rstrip('.')})" if status.detail else ""
    advice = f" {_ADVICE[status.cause]}." if status.cause in _ADVICE else ""
    return f"On {machine} it is {state}{detail}.{advice}"


def _as_seen(choice: Choice, immune: set[str], closed: set[str]) -> Choice:
    """No option opens what the CPU does not have, and the one that was found does not open what is closed with it."""
    options = (
        replace(option, opens=tuple(cve for cve in option.opens if cve not in (immune if index else closed)))
        for index, option in enumerate(choice.options)
    )
    return replace(choice, options=tuple(options))


def _unchangeable(assignment: RoleAssignment) -> Iterator[tuple[str, str]]:
    for name, role in assignment.study.roles.items():
        if role.control or role.client or role.keep_off:
            yield name, "must stay as it is"
        elif name in assignment.bindings and assignment.bindings[name].pool:
            yield name, "is a pool, whose desktops are reset"


def _checked_roles(assignment: RoleAssignment, roles: Sequence[str]) -> list[str]:
    unchangeable: Mapping[str, str] = dict(_unchangeable(assignment))
    for role in roles:
        if role not in assignment.study.roles:
            raise BadInput(
                f"The study has no role '{role}' to change. {suggest(role, assignment.study.roles)}"
            )
        if role in unchangeable:
            raise BadInput(f"The role '{role}' {unchangeable[role]}, so a search cannot change it.")
    return list(dict.fromkeys(roles))


def _default_roles(assignment: RoleAssignment) -> list[str]:
    unchangeable = dict(_unchangeable(assignment))
    measured = {role for use in assignment.study.workloads for role in use.roles}
    hosts = {machine.parent for role in measured for machine in assignment.members[role]}
    roles = [
        role
        for role in assignment.study.roles
        if role not in unchangeable and (role in measured or hosts.intersection(assignment.names(role)))
    ]
    if not roles:
        raise BadInput(
            "The study has no role that a search could change. Give the measured machines' host a role."
        )
    return roles
