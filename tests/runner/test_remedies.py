"""A Fix button that names a field leads to one that exists, on the platforms that no window test reaches too."""

import re
from pathlib import Path

import pytest

import patchcost
from patchcost.drivers import registry
from patchcost.study.offers import all_patches, all_settings
from patchcost.study.schema import Action, PatchUse, Study
from patchcost.workloads.preparation import with_preparation
from patchcost.workloads.registry import all_workloads


def fields_of(*forms):
    return {name for form in forms for name in form.model_fields}


FIELDS = {
    r"to_setting\(": {spec.key for spec in all_settings()},
    r"to_patch\(": fields_of(PatchUse, Action, *(spec.params for spec in all_patches())),
    r'EditStudy\("Cold boot", ': fields_of(Study),
    r'EditStudy\("Test", ': fields_of(Study, *(with_preparation(each.params) for each in all_workloads())),
    r"EditMachine\([^(),]+, ": fields_of(*(platform.options for platform in registry.all_platforms()))
    | {"kind", "address", "user", "password", "fingerprints"},
}


@pytest.mark.parametrize("call", FIELDS)
def test_a_remedy_names_a_field_that_exists(call):
    sources = (path.read_text(encoding="utf-8") for path in Path(patchcost.__file__).parent.rglob("*.py"))
    named = {name for source in sources for name in re.findall(call + r'"([^"]+)"', source)}
    assert named and named - FIELDS[call] == set()
