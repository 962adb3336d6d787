"""Finding platforms, with their settings and patches.

A built-in platform is a folder whose `platform.py` defines PLATFORM. Other packages add platforms by entry
point. One that is broken costs only its own kind, so that a lab can still be restored.
"""

import importlib
import importlib.util
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from patchcost.drivers.specs import PatchSpec, Platform, SettingSpec
from patchcost.errors import BadInput, PatchCostError
from patchcost.validation import suggest

BUILT_IN = "patchcost.platforms"
"""The package of the built-in platforms, and also the entry-point group of the others."""


@cache
def _built_in_kinds() -> tuple[str, ...]:
    modules = pkgutil.iter_modules(importlib.import_module(BUILT_IN).__path__)
    folders = (module.name for module in modules if module.ispkg)
    return tuple(name for name in folders if importlib.util.find_spec(f"{BUILT_IN}.{name}.platform"))


@dataclass(frozen=True)
class _Plugins:
    platforms: Mapping[str, Platform]
    problems: Mapping[str, str]


@cache
def _plugins() -> _Plugins:
    claims: dict[str, list[EntryPoint]] = {}
    for entry_point in sorted(entry_points(group=BUILT_IN), key=lambda point: point.name):
        claims.setdefault(entry_point.name, []).append(entry_point)
    platforms, problems = {}, {}
    for kind, claimants in claims.items():
        try:
            platforms[kind] = _load(kind, claimants)
        except Exception as error:  # another package's code can fail in any way
            packages = " and ".join(point.dist.name if point.dist else point.module for point in claimants)
            problems[kind] = (
                f"The platform '{kind}' from {packages} cannot be used: {error}. "
                "Update that package, or uninstall it."
            )
    return _Plugins(platforms, problems)


def _load(kind: str, claimants: list[EntryPoint]) -> Platform:
    if kind in _built_in_kinds():
        raise ValueError("PatchCost has a built-in platform of that name")
    if len(claimants) > 1:
        raise ValueError("only one package may add a kind")
    loaded = claimants[0].load()
    if not isinstance(loaded, Platform):
        raise TypeError(f"{claimants[0].value} is not a Platform")
    if loaded.kind != kind:
        raise ValueError(f"its kind is '{loaded.kind}', which must also be the name of its entry point")
    return loaded


def kinds() -> tuple[str, ...]:
    """The built-in kinds, then those of the plugins that work."""
    return (*_built_in_kinds(), *_plugins().platforms)


def plugin_problems() -> Mapping[str, str]:
    """For each kind that another package failed to add, the reason."""
    return _plugins().problems


def platform(kind: str) -> Platform:
    """A built-in kind is found without loading any plugin."""
    if kind in _built_in_kinds():
        built_in: Platform = importlib.import_module(f"{BUILT_IN}.{kind}.platform").PLATFORM
        return built_in
    _refuse_if_broken(kind)
    if kind not in kinds():
        raise BadInput(f"'{kind}' is not a kind of machine. {suggest(kind, kinds())}")
    return _plugins().platforms[kind]


def platform_title(kind: str) -> str:
    """The kind itself where its plug-in is missing."""
    found = find_platform(kind)
    return found.title if found else kind


def find_platform(kind: str) -> Platform | None:
    """None for a kind that is empty, broken or not installed."""
    return platform(kind) if kind in _built_in_kinds() or (kind and kind in kinds()) else None


def is_workstation(kind: str) -> bool:
    found = find_platform(kind)
    return found is not None and found.is_workstation


def _refuse_if_broken(kind: str) -> None:
    if kind in plugin_problems():
        raise PatchCostError(plugin_problems()[kind])


def all_platforms() -> list[Platform]:
    return [platform(kind) for kind in kinds()]


def platform_to_add(kind: str) -> Platform:
    """The platform of a new machine. A kind that a plugin also claims is refused, as it is ambiguous."""
    _refuse_if_broken(kind)
    if kind not in kinds() or not platform(kind).addable:
        addable = [offered.kind for offered in all_platforms() if offered.addable]
        raise BadInput(f"'{kind}' is not a kind of machine that can be added. {suggest(kind, addable)}")
    return platform(kind)


def platform_to_attach(kind: str) -> Platform:
    """As `platform_to_add`, for a new attachment."""
    _refuse_if_broken(kind)
    if kind not in kinds() or not platform(kind).attachable:
        attachable = [offered.kind for offered in all_platforms() if offered.attachable]
        hint = suggest(kind, attachable) if attachable else "No installed package adds one."
        raise BadInput(f"'{kind}' is not a kind of attachment. {hint}")
    return platform(kind)


def _owner(key: str) -> Platform | None:
    """The platform whose kind begins the key of a setting, or the kind of a patch."""
    kind = key.partition(".")[0]
    if (owner := find_platform(kind)) is None:
        _refuse_if_broken(kind)
    return owner


def setting_spec(key: str) -> SettingSpec:
    owner = _owner(key)
    for spec in owner.settings if owner else ():
        family = spec.key.removesuffix("*")
        if family != spec.key and key.startswith(family):
            if key in (family, spec.key):
                raise BadInput(f"'{key}' lacks the option's name. Write it in place of the *.")
            return replace(spec, key=key, title=f"{spec.title} {key.removeprefix(family)}")
        if spec.key == key:
            return spec
    known = [spec.key for offered in all_platforms() for spec in offered.settings]
    raise BadInput(f"'{key}' is not a setting. {suggest(key, known)}")


def patch_spec(kind: str) -> PatchSpec:
    owner = _owner(kind)
    for spec in owner.patches if owner else ():
        if spec.kind == kind:
            return spec
    known = [spec.kind for offered in all_platforms() for spec in offered.patches]
    raise BadInput(f"'{kind}' is not a kind of patch. {suggest(kind, known)}")
