"""Making a plan from a study and machines for its roles. Contacts nothing."""

import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

from patchcost.drivers.capabilities import ChangesShared
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput
from patchcost.model.remedies import (
    TO_MACHINES,
    TO_PATCH,
    TO_TEST,
    ChooseHold,
    mended_by,
    to_patch,
    with_remedies,
)
from patchcost.study import order
from patchcost.study.changes import all_changes, changes_of
from patchcost.study.file import check_study, patch_params
from patchcost.study.fitness import check_fitness, snapshot_changes
from patchcost.study.foresight import refuse_mistakes
from patchcost.study.holding import plan_hold, with_host_under_test
from patchcost.study.images import pool_patched_by
from patchcost.study.patch_files import with_checked_files
from patchcost.study.plan import Binding, Plan
from patchcost.study.roles import RoleAssignment, assign_roles
from patchcost.study.schema import PatchUse, Study
from patchcost.study.step_list import StepList
from patchcost.study.stopping import stopping_rule
from patchcost.validation import suggest


def make_plan(
    study: Study,
    roles: Mapping[str, Binding],
    lab: Lab,
    *,
    folder: Path = Path(),
    seed: int | None = None,
    quick_look: bool = False,
    keep: str | None = None,
    alone: bool = False,
    hold: str | None = None,
) -> Plan:
    """`folder` is where the study's files are. `quick_look` runs one block. `keep` is left in effect.

    `hold` is the consent to hold the hosts, and says what becomes of their other VMs: move, or shut-down.
    """
    check_study(study, alone)
    if not study.workloads and not alone:
        raise with_remedies(BadInput("The study measures nothing. Add a workload."), *TO_TEST)
    roles = {role: binding.model_copy(update={"host": ""}) for role, binding in roles.items()}
    folder = folder.absolute()
    with mended_by(*TO_PATCH):
        study = with_checked_files(study, folder, lab.progress, lab.cancel)
    with mended_by(*TO_MACHINES):
        assignment = assign_roles(study, roles, lab)
        check_fitness(assignment, lab, folder)
    if hold:
        roles = with_host_under_test(assignment, lab)
        assignment = assign_roles(study, roles, lab)
    with mended_by(ChooseHold(None)):
        held = plan_hold(hold, assignment, lab, alone) if hold else None
    refuse_mistakes(assignment, lab.inventory)
    with mended_by(*to_patch("undo")):
        by_snapshot = snapshot_changes(assignment, lab)
    irreversible = {
        change.key: change
        for change in all_changes(study)
        if not (change.key in by_snapshot or change.has_undo or pool_patched_by(change, roles))
    }
    if keep is not None:
        names = [scenario.name for scenario in study.scenarios]
        if keep not in names:
            raise BadInput(f"The study has no scenario '{keep}' to keep. {suggest(keep, names)}")
        if unwanted := sorted(irreversible.keys() - {change.key for change in changes_of(study, keep)}):
            title = irreversible[unwanted[0]].title
            raise BadInput(f"'{keep}' cannot be kept, because '{title}' cannot be undone.")
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    stopping = stopping_rule(study, quick_look)
    blocks = stopping.max_blocks if stopping else 1 if quick_look else study.blocks
    slots = order.slots(study, irreversible, blocks, seed)
    steps = StepList(assignment, lab, folder, by_snapshot, alone, held)
    steps.survey()
    scenarios = {scenario.name: study.layered(scenario.name) for scenario in study.scenarios}
    for number, slot in enumerate(slots):
        steps.trial(number, scenarios[slot.scenario])
    if alone:
        steps.end_of_hold()
    else:
        steps.ending(scenarios[keep] if keep else None)
    return Plan(
        study=study,
        roles=dict(roles),
        seed=seed,
        slots=tuple(slots),
        steps=tuple(steps.steps),
        snapshot_changes=tuple(by_snapshot),
        irreversible=(
            *(f"{change.title} on {steps.who(change.role)}" for change in irreversible.values()),
            *dict.fromkeys(_shared_changes(assignment, lab, folder)),
        ),
        keep=keep,
        quick_look=quick_look,
        alone=alone,
        hold=held,
        simulated=any(machine.simulated for machine in assignment.machines.values()),
        study_folder=str(folder),
        stopping=stopping,
    )


def _shared_changes(assignment: RoleAssignment, lab: Lab, folder: Path) -> Iterator[str]:
    for change in all_changes(assignment.study):
        if isinstance(use := change.use, PatchUse):
            for host in (machine for machine in assignment.members[change.role] if machine.type == "host"):
                patch = lab.target(host.name).patch(use.kind, patch_params(use, folder))
                if isinstance(patch, ChangesShared):
                    yield from patch.shared_changes()
