"""The verify step: proof that each machine is in the scenario's state, before the tests and after them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from textwrap import shorten

from patchcost.drivers import registry
from patchcost.drivers.capabilities import Power
from patchcost.drivers.discovery import remember_boot_due
from patchcost.errors import Contradicted, PatchCostError
from patchcost.mitigations.catalogue import vulnerability
from patchcost.model.evidence import UNVERIFIED, Evidence, Proof
from patchcost.model.state import Status
from patchcost.runs import events
from patchcost.steps.action import prove_action, prove_undone
from patchcost.steps.configure import wanted_states
from patchcost.steps.context import StepContext
from patchcost.steps.desktops import wait_until_registered
from patchcost.steps.expectations import expectation_proofs
from patchcost.steps.images import image_claims
from patchcost.steps.no_effect import note_no_effect
from patchcost.steps.patch import patch_on, prove_absent, wanted_changes
from patchcost.steps.placement import ADVICE, note_shared_hosts, placement_claims, with_other_vms
from patchcost.steps.power import bring_up
from patchcost.steps.unasked_updates import note_updated_baselines, unasked_update
from patchcost.study.changes import all_changes
from patchcost.study.images import pool_patched_by
from patchcost.study.schema import PatchUse

Claim = tuple[str, str, Proof]
"""The machine, what was claimed of it, and whether that holds."""
SUMMARY_LETTERS = 400
_NAMES_ITS_SUBJECT = re.compile(r"[^.(]+: (on|off)\b")


def read_all(context: StepContext, names: Sequence[str]) -> dict[str, Evidence]:
    return dict(
        zip(names, context.in_parallel(lambda name: context.lab.target(name).evidence(), names), strict=True)
    )


def _read_with_other_vms(context: StepContext, names: Sequence[str]) -> dict[str, Evidence]:
    return {name: with_other_vms(context, name, read) for name, read in read_all(context, names).items()}


def _running(context: StepContext) -> list[str]:
    return list(dict.fromkeys([*context.assignment.hosts, *context.active()]))


def verify(context: StepContext) -> str:
    bring_up(context, context.active())
    wait_until_registered(context)
    context.verified = _read_with_other_vms(context, _running(context))
    for name, evidence in context.verified.items():
        context.note_evidence(name, "before", evidence)
    claims = [*_all_claims(context, context.verified), *image_claims(context, context.verified)]
    for name, evidence in context.verified.items():
        if (
            context.study.cold_boot
            and name in context.ledger.booted
            and evidence.boot_id != context.ledger.booted[name]
        ):
            claims.append(
                (name, "Boot", Proof("contradicted", "it has restarted since the boot that was proved"))
            )
    waiting = (
        {name for name in context.verified if context.ledger.awaiting_boot[name]}
        if not context.study.cold_boot
        else set()
    )
    for name, evidence in context.verified.items():
        remember_boot_due(context.lab, name, evidence, context.store.info.id, name in waiting)
    if context.plan.alone:  # it stored a change for a later boot, so that change cannot be in effect yet
        claims = [claim for claim in claims if claim[0] not in waiting or claim[2].outcome == "proved"]
    for name in sorted(waiting):
        context.caveat("no_cold_boot", name, f"{name} has a change that needs a cold boot, and has had none.")
    placed = placement_claims(context, context.verified)
    for name, subject, proof in [*claims, *placed]:
        context.record(events.ClaimChecked(subject, proof.outcome, proof.detail), name)
        if proof.outcome in UNVERIFIED:
            message = f"{_title(subject)} on {name} is unverified: {proof.detail.rstrip('.')}."
            context.caveat("unverified_state", name, message)
    if wrong := contradictions(placed):  # the next cold boot may place them right, so the trial is repeated
        raise PatchCostError(f"{wrong} {ADVICE}")
    if wrong := contradictions(claims):
        raise Contradicted(f"The machines are not in the state '{context.scenario.name}'. {wrong}")
    note_updated_baselines(context, context.verified)
    note_shared_hosts(context)
    note_no_effect(context)
    summary = _summary([*claims, *placed])
    return f"{summary}; {', '.join(sorted(waiting))} needs a cold boot" if waiting else summary


def _title(subject: str) -> str:
    """A claim about a vulnerability is recorded under its name. Any other has a title already."""
    return vulnerability(subject).title


def _summary(claims: Sequence[Claim]) -> str:
    """What was checked and what was read, with what is unverified first. Machines that agree share a phrase."""
    phrases = [
        ("" if proof.outcome == "proved" else "Unverified: ")
        + ("" if _NAMES_ITS_SUBJECT.match(proof.detail) else f"{_title(subject)}: ")
        + proof.detail.rstrip(".")
        for _, subject, proof in sorted(claims, key=lambda claim: claim[2].outcome == "proved")
    ]
    return (
        shorten("; ".join(dict.fromkeys(phrases)), SUMMARY_LETTERS, placeholder=" …") or "Evidence recorded"
    )


def verify_again(context: StepContext) -> None:
    """After the tests: a restart, a migration or someone else's change meanwhile spoils the trial."""
    now = _read_with_other_vms(context, list(context.verified))
    for name, evidence in now.items():
        before = context.verified[name]
        context.note_evidence(name, "after", Evidence(evidence.boot_id, evidence.facts, evidence.mitigations))
        if evidence.boot_id != before.boot_id:
            raise PatchCostError(f"{name} restarted during the trial.")
        if evidence.known.update_pending and not before.known.update_pending:
            raise unasked_update(name, "It came during the trial, and is waiting for a restart.")
        if evidence.known.host != before.known.host:
            raise PatchCostError(f"{name} migrated to {evidence.known.host} during the trial.")
        if evidence.known.migrations != before.known.migrations:
            raise PatchCostError(f"{name} migrated during the trial.")
        for flaw, status in before.mitigations.items():
            after = evidence.mitigations.get(flaw, Status("unknown")).state
            if after != status.state:
                raise PatchCostError(
                    f"{_title(flaw)} on {name} went from {status.state} to {after} during the trial."
                )
    if wrong := contradictions(placement_claims(context, now)):
        raise PatchCostError(f"{wrong} {ADVICE}")
    if not context.plan.alone and (
        wrong := contradictions(setting_claims(context, now) + _power_claims(context))
    ):
        raise PatchCostError(f"Something changed the machines during the trial. {wrong}")


def contradictions(claims: Sequence[Claim]) -> str:
    wrong = [(name, subject, proof) for name, subject, proof in claims if proof.outcome == "contradicted"]
    return " ".join(
        f"{_title(subject)} on {name}: {proof.detail.rstrip('.')}." for name, subject, proof in wrong[:5]
    )


def _all_claims(context: StepContext, seen: Mapping[str, Evidence]) -> list[Claim]:
    own = context.in_parallel(lambda name: list(_claims(context, name, seen[name])), context.active())
    return (
        setting_claims(context, seen) + [claim for claims in own for claim in claims] + _power_claims(context)
    )


def setting_claims(context: StepContext, seen: Mapping[str, Evidence]) -> list[Claim]:
    def claims(name: str) -> list[Claim]:
        found = []
        for key, state in wanted_states(context, name).items():
            setting, spec = context.lab.target(name).setting(key), registry.setting_spec(key)
            guests = (
                [vm.name for vm in context.assignment.guests_of(name)] if spec.effect == "guest_boot" else []
            )
            for where in [name, *guests]:
                if where in seen:
                    found.append((where, spec.title, setting.prove(state, seen[where])))
        return found

    return [claim for own in context.in_parallel(claims, seen) for claim in own]


def _power_claims(context: StepContext) -> list[Claim]:
    claims = []
    for name in sorted(context.assignment.kept_off(context.scenario)):
        state = context.lab.target(name).need(Power, "read the power").power_state()
        claims.append(
            (name, "Kept off", Proof("proved" if state == "off" else "contradicted", f"it is {state}"))
        )
    return claims


def _noting_a_chosen_build(context: StepContext, name: str, evidence: Evidence) -> Evidence:
    settings = context.assignment.settings(context.scenario, name).items()
    if any("build" in registry.setting_spec(key).changes_with(value).facts for key, value in settings):
        return replace(evidence, facts={**evidence.facts, "build_is_chosen": True})
    return evidence


def _claims(context: StepContext, name: str, evidence: Evidence) -> Iterator[Claim]:
    roles, wanted = context.assignment.roles_of(name), {change.key for change in wanted_changes(context)}
    for change in all_changes(context.study):
        if change.role not in roles or pool_patched_by(change, context.plan.roles):
            continue
        proof: Proof | None
        if not isinstance(change.use, PatchUse):
            in_effect = change.key in wanted
            proof = (
                prove_action(context, change, name, evidence)
                if in_effect
                else prove_undone(context, change, name)
            )
        elif change.key in wanted:
            proof = patch_on(context, change.use, name).prove(
                context.ledger.applied[name].get(change.key), _noting_a_chosen_build(context, name, evidence)
            )
        elif not wanted:  # only with no changes at all: a later patch may well include an earlier one
            proof = prove_absent(context, change.use, name)
        else:
            proof = None
        if proof:
            yield name, change.title, proof
    host = context.verified.get(context.assignment.machines[name].parent)
    for role in roles:
        for subject, proof in expectation_proofs(context.scenario.expect.get(role, {}), evidence, host):
            yield name, subject, proof
