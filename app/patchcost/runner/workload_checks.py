"""The preflight of one workload on one machine, with its client and its preparation."""

from collections.abc import Iterator
from dataclasses import replace

from patchcost.drivers.lab import Target
from patchcost.errors import PatchCostError
from patchcost.model.evidence import Check
from patchcost.model.remedies import TO_TEST, EditMachine, EditStudy, mended_by
from patchcost.study.file import preparation_of, workload_params
from patchcost.study.roles import RoleAssignment
from patchcost.study.schema import WorkloadUse
from patchcost.workloads.remote import GRACE_S, programs, tried
from patchcost.workloads.server import EXISTING, ServerWorkload


def workload_checks(assignment: RoleAssignment, use: WorkloadUse, target: Target) -> Iterator[Check]:
    return map(leading_to_test, _checks(assignment, use, target))


def leading_to_test(check: Check) -> Check:
    """Whatever else may mend a workload's failure, another workload or other parameters may too."""
    if check.outcome != "fail":
        return check
    return replace(check, remedies=tuple(dict.fromkeys((*check.remedies, *TO_TEST))))


def _checks(assignment: RoleAssignment, use: WorkloadUse, target: Target) -> Iterator[Check]:
    """The study's own commands are not tried: nothing of a study runs before it is approved."""
    kind, study = assignment.workload(use), assignment.study
    if kind is None:
        return
    variations = [study.layered(own.name).workload_params.get(use.title) for own in study.scenarios]
    preparations = [preparation_of(use, varied) for varied in variations]
    if any(preparation.has_commands and preparation.prepare_as_root for preparation in preparations):
        yield tried(target, "Set-up and clean-up", lambda: _runs_as_root(target))
    if not isinstance(kind, ServerWorkload):
        yield from kind.preflight(workload_params(use), target)
        return
    name = assignment.clients_for(use).get(target.name)
    client = target.lab.target(name) if name else None
    if client and not client.is_running():
        yield Check(target.name, kind.title, "warn", f"Its client {name} is off, so the test is unchecked.")
        return
    is_set_up = all(preparation.setup for preparation in preparations)
    distinct = {repr(params): params for params in (workload_params(use, varied) for varied in variations)}
    for params in distinct.values():
        for check in kind.preflight(params, target, client):
            if is_set_up and (check.subject, check.outcome) == (EXISTING, "fail"):
                yield replace(check, outcome="warn", detail=f"{check.detail} The set-up may mend that.")
            else:
                yield check


def _runs_as_root(target: Target) -> str:
    with mended_by(
        EditStudy("Test", "prepare_as_root"), EditMachine(target.name, "user"), when=PatchCostError
    ):
        done = programs(target).run_command("exit 0", timeout_s=GRACE_S, root=True)
        done.checked(f"A command on {target.name}")
    return "Commands run as root."
