"""Mistakes that can be found in a study before it runs, without contacting anything."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from patchcost.drivers import registry
from patchcost.drivers.series import declared_series
from patchcost.errors import BadInput
from patchcost.inventory.store import Inventory
from patchcost.mitigations.catalogue import known_cves, vulnerabilities
from patchcost.model.evidence import Check
from patchcost.model.remedies import TO_SETTINGS, EditStudy, mended_by
from patchcost.model.series import is_described, is_time_spent
from patchcost.model.titles import metric_title
from patchcost.study.file import workload_params
from patchcost.study.no_effect import differ_only_in_settings
from patchcost.study.roles import RoleAssignment
from patchcost.study.schema import Study
from patchcost.validation import suggest
from patchcost.wording import listed
from patchcost.workloads.registry import workload


def refuse_mistakes(assignment: RoleAssignment, inventory: Inventory) -> None:
    """Not part of reading a study, because a run that was made with such a study must still open."""
    _refuse_near_duplicates(assignment.study)
    with mended_by(*TO_SETTINGS):
        _refuse_unknown_expectations(assignment)
    with mended_by(EditStudy("Test", "primary_metric")):
        _refuse_unknown_metric(assignment, inventory)


def _refuse_near_duplicates(study: Study) -> None:
    seen: dict[str, str] = {}
    for name in (scenario.name for scenario in study.scenarios):
        spaced = re.sub(r"[\s_-]+", " ", name.casefold())
        # Between digits a gap has a meaning, and so has the minus that begins '-nopti'.
        if (other := seen.setdefault(re.sub(r"(?<=\D) | (?=\D)(?<!^ )", "", spaced), name)) != name:
            raise BadInput(
                f"The scenarios '{other}' and '{name}' differ only in case or spacing. Rename one of them."
            )


def _refuse_unknown_expectations(assignment: RoleAssignment) -> None:
    for scenario in assignment.study.scenarios:
        for role, expected in scenario.expect.items():
            reported = (name for machine in assignment.members[role] for name in machine.mitigations)
            known = {*vulnerabilities(), *known_cves(), *reported}
            for name in expected:
                if name not in known and name.upper() not in known_cves():
                    raise BadInput(
                        f"The scenario '{scenario.name}' expects a state of '{name}', which is neither a "
                        f"vulnerability nor a CVE that PatchCost knows. {suggest(name, known)}"
                    )


def _refuse_unknown_metric(assignment: RoleAssignment, inventory: Inventory) -> None:
    study = assignment.study
    if not study.primary_metric or not study.workloads:
        return
    metrics: set[str] = set()
    is_complete = True
    for use in study.workloads:
        for scenario in study.scenarios:
            params = workload_params(use, study.layered(scenario.name).workload_params.get(use.title))
            metrics.update(workload(use.kind).metrics(params))
            is_complete &= workload(use.kind).knows_metrics(params)
    declared = declared_series(inventory, assignment.machines.values())
    if is_time_spent(study.primary_metric):
        raise BadInput(
            f"'{study.primary_metric}' says where the time went, and gets no verdict. Choose another primary metric."
        )
    if is_described(study.primary_metric, declared) or study.primary_metric in declared:
        return
    if study.primary_metric.casefold() in map(str.casefold, metrics):
        return
    titled = {metric_title(metric).casefold(): metric for metric in metrics}
    meant = titled.get(study.primary_metric.casefold(), study.primary_metric)
    if is_complete or _is_misspelt(meant, metrics):
        raise BadInput(
            f"No workload of the study measures the primary metric '{study.primary_metric}'. "
            + suggest(meant, metrics)
        )


def _is_misspelt(name: str, metrics: Collection[str]) -> bool:
    """Whether it is one slip of the hand from a metric, and not a sibling such as latency_p90 beside latency_p99."""

    def without_one_letter(word: str) -> set[str]:
        word = word.casefold()
        return {word, *(word[:at] + word[at + 1 :] for at, letter in enumerate(word) if not letter.isdigit())}

    return any(without_one_letter(name) & without_one_letter(metric) for metric in metrics)


def foreseen(assignment: RoleAssignment) -> list[Check]:
    """Warnings about settings that are mistyped, or that will change nothing. Alike machines share one."""
    machines: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, subject, warning in _warnings(assignment):
        machines[subject, warning].append(name)
    return [
        Check(listed(names), subject, "warn", text, TO_SETTINGS)
        for (subject, text), names in machines.items()
    ]


def _warnings(assignment: RoleAssignment) -> Iterator[tuple[str, str, str]]:
    study = assignment.study
    for own in study.scenarios:
        scenario = study.layered(own.name)
        parent_name = own.builds_on or study.baseline
        parent = study.layered(parent_name) if parent_name != own.name else None
        is_copy = (
            parent and parent.settings == scenario.settings and differ_only_in_settings(scenario, parent)
        )
        for name in assignment.active(None, list(own.settings)):
            if is_copy:
                yield name, "Settings", f"'{own.name}' has the same settings as '{parent_name}'."
            theirs: Mapping[str, object] = assignment.settings(parent, name) if parent else {}
            for key, value in assignment.settings(scenario, name).items():
                spec, machine = registry.setting_spec(key), assignment.machines[name]
                if not spec.foresee or value == theirs.get(key):
                    continue
                if parent is None and _is_always_set(assignment, name, key):
                    # No scenario runs as the machine is now, so the baseline may well restate that.
                    machine = replace(machine, facts={}, mitigations={})
                for warning in spec.foresee(value, theirs.get(key), machine):
                    yield name, spec.title, f"In '{own.name}': {warning}"


def _is_always_set(assignment: RoleAssignment, machine: str, key: str) -> bool:
    study = assignment.study
    return all(key in assignment.settings(study.layered(own.name), machine) for own in study.scenarios)
