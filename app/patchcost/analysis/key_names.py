"""A study's keys for people: the label that the window uses, and then the key in brackets.

A colleague's study may need a plug-in that is not installed here. Its keys then stand alone.
"""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

from patchcost.drivers.registry import patch_spec, setting_spec
from patchcost.errors import PatchCostError
from patchcost.wording import key_label
from patchcost.workloads.registry import built_in_workloads

T = TypeVar("T")


def setting_name(key: str) -> str:
    spec = _known(setting_spec, key)
    return f"{spec.title} ({key})" if spec else key


def patch_name(kind: str) -> str:
    spec = _known(patch_spec, kind)
    return f"{spec.title} ({kind})" if spec else kind


def workload_name(kind: str) -> str:
    workload = built_in_workloads().get(kind)
    return f"{workload.title} ({kind})" if workload else kind


def patch_form(kind: str) -> type[BaseModel] | None:
    spec = _known(patch_spec, kind)
    return spec.params if spec else None


def workload_form(kind: str) -> type[BaseModel] | None:
    workload = built_in_workloads().get(kind)
    return workload.params if workload else None


def parameter_name(key: str, form: type[BaseModel] | None) -> str:
    """The key is left out where the label holds it, or ends in a bracket of its own such as a unit."""
    field = form.model_fields.get(key) if form else None
    if field is None:
        return key
    title = field.title or key_label(key)
    return title if key in title.casefold().split() or title.endswith(")") else f"{title} ({key})"


def _known(find: Callable[[str], T], key: str) -> T | None:
    try:
        return find(key)
    except PatchCostError:
        return None
