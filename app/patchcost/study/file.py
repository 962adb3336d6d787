"""Reading a study file, and checking it against the settings, patches and workloads that exist."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchcost.drivers import registry
from patchcost.errors import BadInput, cause_of
from patchcost.formats.numbers import LARGEST
from patchcost.formats.text import decode
from patchcost.study.launchers import check_launchers
from patchcost.study.schema import Load, PatchUse, Study, WorkloadUse
from patchcost.validation import Form, suggest, validated
from patchcost.workloads.loads import load
from patchcost.workloads.preparation import Preparation, preparation_keys, with_preparation
from patchcost.workloads.registry import refuse_clash, workload
from patchcost.workloads.server_params import ServerParams

MAX_BYTES = 1 << 20
MAX_DEPTH = 30
FORMAT = 1
PASTED = {
    "[“”‘’]": "Curly quotes must be straight ones.",
    "[\xa0\u3000]": "No-break and full-width spaces must be plain ones.",
    "```": "Remove the lines with ```.",
}
"""What text from a web page or a word processor brings along, and TOML refuses."""


@dataclass(frozen=True)
class StudyFile:
    """A study with its own text, comments included, and the folder that its file names start from."""

    study: Study
    text: str
    folder: Path


def load_study(path: Path) -> StudyFile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the study {path}: {cause_of(error)}.") from error
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than 1 MB, so it is not a study.")
    text = decode(data)
    return StudyFile(parse_study(text, path.name), text, path.absolute().parent)


def parse_study(text: str, where: str = "The study") -> Study:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hints = "".join(f" {hint}" for signs, hint in PASTED.items() if re.search(signs, text))
        raise BadInput(f"{where} is not valid TOML: {error}.{hints}") from None
    except RecursionError:
        raise BadInput(f"{where} nests its values too deeply to be a study.") from None
    except ValueError:  # Python refuses to read an integer of thousands of digits
        raise BadInput(f"{where} holds a number that is too large.") from None
    _check_sizes(document, where)
    if isinstance(document.get("format"), int) and document["format"] > FORMAT:
        raise BadInput(f"{where} has format {document['format']}, from a later PatchCost. Update PatchCost.")
    study = validated(Study, document, where)
    try:
        check_study(study)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    return study


def _check_sizes(value: object, where: str, key: str = "", depth: int = 0) -> None:
    """Refuse numbers and nesting that TOML allows, but that could be neither stored nor shown in an error."""
    if depth > MAX_DEPTH:
        raise BadInput(f"{where} nests its values too deeply to be a study.")
    if isinstance(value, dict):
        for name, item in value.items():
            _check_sizes(item, where, name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_sizes(item, where, key, depth + 1)
    elif isinstance(value, int | float) and abs(value) > LARGEST:
        raise BadInput(f"{where}: the number in '{key}' is too large.")


def check_study(study: Study, alone: bool = False) -> None:
    """BadInput unless every setting, patch and workload exists and has values that it takes.

    A step used `alone` may store a setting that a later boot brings into effect.
    """
    for use in study.workloads:
        refuse_clash(use.kind)
    check_launchers(study.model_dump())
    for own in study.scenarios:
        scenario = study.layered(own.name)
        for patch in own.patches:
            patch_params(patch, Path())
        for settings in own.settings.values():
            for key, value in settings.items():
                setting_value(key, value)
                spec = registry.setting_spec(key)
                name, effect = f"'{spec.title}' ({key})", spec.effect
                if alone and not study.cold_boot and effect == "while_off":
                    raise BadInput(f"{name} can be set only while the VM is off. Choose a cold boot with it.")
                if not alone and not study.cold_boot and effect != "live":
                    raise BadInput(
                        f"{name} takes effect only after a boot. Turn on 'Cold-boot before every trial' (cold_boot)."
                    )
        for use in study.workloads:
            _check_client(study, use, workload_params(use, scenario.workload_params.get(use.title)))
            if use.load:
                load_params(use.load)


def _check_client(study: Study, use: WorkloadUse, params: Form) -> None:
    if not isinstance(params, ServerParams):
        return
    where, role = f"workload '{use.title}'", params.client
    if role != use.params.get("client", ""):
        raise BadInput(f"A scenario changes the client of {where}, which must be the same in all.")
    if role and role not in study.roles:
        raise BadInput(f"The study lacks '{role}', the client role of {where}. {suggest(role, study.roles)}")
    if role in use.roles:
        raise BadInput(
            f"'{role}' is both server and client of {where}. Leave 'client' out to measure on one machine."
        )
    if role and not study.roles[role].client:
        raise BadInput(
            f"'{role}' is the client of {where}, and must stay as it is. "
            "Mark that role 'Client: sends the load' (client = true)."
        )


def setting_value(key: str, value: Any) -> Any:
    try:
        spec = registry.setting_spec(key)
    except BadInput as error:
        if isinstance(value, dict) and value and key in registry.kinds():
            raise BadInput(f'Put the setting\'s name in quotes: "{key}.{next(iter(value))}" = ...') from None
        raise error from None
    return validated(spec.value_type, value, f"setting '{spec.title}' ({key})")


def patch_params(patch: PatchUse, folder: Path) -> Form:
    """The patch's parameters, with its files found from `folder`."""
    spec = registry.patch_spec(patch.kind)
    params = validated(spec.params, patch.params, f"patch '{spec.title}' ({patch.kind})")

    def located(value: Any) -> Any:
        if isinstance(value, Path):
            return folder / value.expanduser()
        return type(value)(map(located, value)) if isinstance(value, list | tuple) else value

    return params.model_copy(update={name: located(value) for name, value in params})


def files_of(params: Form) -> list[Path]:
    """The workstation's files that a patch uploads."""
    values = (item for _, value in params for item in (value if isinstance(value, list | tuple) else [value]))
    return [value for value in values if isinstance(value, Path)]


def workload_params(use: WorkloadUse, overrides: dict[str, Any] | None = None) -> Any:
    """The parameters of the workload's kind, without its preparation."""
    model, values = workload(use.kind).params, use.params | (overrides or {})
    if values.keys() - model.model_fields.keys():
        validated(with_preparation(model), values, f"workload '{use.title}'")
    own = {name: value for name, value in values.items() if name not in preparation_keys(model)}
    return validated(model, own, f"workload '{use.title}'")


def preparation_of(use: WorkloadUse, overrides: dict[str, Any] | None = None) -> Preparation:
    keys, values = preparation_keys(workload(use.kind).params), use.params | (overrides or {})
    return validated(
        Preparation, {name: values[name] for name in keys if name in values}, f"workload '{use.title}'"
    )


def load_params(use: Load) -> Any:
    return validated(load(use.kind).params, use.params, f"load '{use.kind}'")
