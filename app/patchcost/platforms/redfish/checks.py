"""Read-only checks of a BMC, for a preflight and for `doctor`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from patchcost.drivers.capabilities import Needs
from patchcost.errors import BadInput
from patchcost.model.evidence import Check
from patchcost.model.remedies import (
    TO_PATCH,
    TO_SETTINGS,
    Attach,
    Detach,
    EditMachine,
    RefreshMachine,
    Remedy,
)
from patchcost.platforms.redfish import attributes
from patchcost.platforms.redfish.bios import Bios, Reading
from patchcost.platforms.redfish.bmc import Bmc, Refused, Resource, at, items, path_of
from patchcost.platforms.redfish.identity import NotMatched
from patchcost.platforms.redfish.platform import PLATFORM, Firmware
from patchcost.platforms.redfish.settings import bios_setting
from patchcost.platforms.redfish.staged import is_staged
from patchcost.platforms.redfish.update_service import PATH, UpdateService
from patchcost.validation import suggest
from patchcost.wording import listed

Finding = tuple[str, Literal["pass", "warn", "fail"], str]


def preflight(bios: Bios, needs: Needs) -> list[Check]:
    name = bios.system.name
    attach, detach = Attach(name, PLATFORM.kind, PLATFORM.title), Detach(name, PLATFORM.kind, PLATFORM.title)
    by_subject: dict[str, tuple[Remedy, ...]] = {
        "BMC identity": (RefreshMachine(name), EditMachine(name, "user"), attach),
        "BMC rights": (attach,),
        "BMC power": (detach,),
        "BIOS settings": TO_SETTINGS,
        "Firmware": TO_PATCH,
    }
    return [Check(name, *finding, by_subject.get(finding[0], ())) for finding in _preflight(bios, needs)]


def _preflight(bios: Bios, needs: Needs) -> Iterator[Finding]:
    settings = {key: values for key, values in needs.settings.items() if key.startswith(f"{PLATFORM.kind}.")}
    updates = [params for _, params in needs.patches if isinstance(params, Firmware)]
    changes = bool(settings or updates)
    try:
        system = bios.system.read()
    except NotMatched as doubt:
        consequence = "The BMC is not used until then, so a boot is only a restart."
        yield "BMC identity", "fail" if changes else "warn", f"{doubt} {consequence}"
        return
    yield "BMC identity", "pass", f"It is this host's BMC, by its {bios.system.matched_by}."
    reading, outcome = bios.read(), _fail_if(needs.boots or changes)
    account = _own_account(bios.system.bmc)
    if str(account.get("RoleId")).startswith("ReadOnly"):
        yield (
            "BMC rights",
            outcome,
            "Its login may only read. Give it the right to control power and the BIOS.",
        )
    else:  # iLO's role is only the smallest one that holds all the login's privileges
        privileges = at(account, "Oem", "Hpe", "Privileges")
        if at(privileges, "VirtualPowerAndResetPriv") is False:
            yield (
                "BMC rights",
                outcome,
                "Its login could not switch the host on. Give it iLO's privilege Virtual Power and Reset.",
            )
        if settings and at(privileges, "HostBIOSConfigPriv") is False:
            yield "BMC rights", "fail", "Its login may not set the BIOS. Give it iLO's privilege Host BIOS."
    if not bios.system.can_switch_on(system):
        yield "BMC power", _fail_if(needs.boots), "The BMC offers no way to switch the host on. Detach it."
    if others := bios.others_changes(reading):
        yield "Pending BIOS changes", outcome, others
    if (left := reading.staged.firmware) and is_staged(reading.staged, bios.system.boot_id):
        yield (
            "Staged firmware",
            "warn",
            f"PatchCost has staged BIOS {left.version}. Unless the host has booted since, its next boot applies "
            "that, which cannot be undone.",
        )
    if settings:
        yield from _settings(bios, reading, settings)
    for firmware in updates:
        try:
            UpdateService(bios.system).request(firmware)
        except BadInput as error:
            yield "Firmware", "fail", str(error)
        else:
            yield (
                "Firmware",
                "warn",
                f"The BIOS is now {bios.system.bios_version()}. Check that '{firmware.version}' is written as "
                "the BMC will show it. If the host uses BitLocker or seals keys in its TPM, have the recovery "
                "key at hand.",
            )


def _fail_if(matters: bool) -> Literal["warn", "fail"]:
    return "fail" if matters else "warn"


def _own_account(bmc: Bmc) -> Resource:
    """A login without rights would watch the host halt, and could not switch it on. Empty if it is not shown."""
    try:
        accounts = bmc.expanded("/redfish/v1/AccountService/Accounts", "UserName")
    except Refused:
        return {}
    return next((account for account in accounts if account.get("UserName") == bmc.user), {})


def _settings(bios: Bios, reading: Reading, wanted: Mapping[str, Sequence[Any]]) -> Iterator[Finding]:
    registry = bios.allowed(reading)
    keys: dict[str, str] = {}
    for key, values in wanted.items():
        try:
            if (setting := bios_setting(bios, key)) is None:
                continue
            [(name, found)] = (original := setting.state_in(reading)).items()
            if not reading.settings_path:
                raise BadInput("The BMC takes no changes to the BIOS. It may need a licence for that.")
            if (other := keys.setdefault(name, key)) != key:
                raise BadInput(f"'{other}' and '{key}' both set {name}. Keep one of them.")
            states = (setting.state_for(value, original)[name] for value in values)
            for value in (state for state in states if state != found):
                _refuse_unless_allowed(name, found, value, registry.get(name, {}))
        except BadInput as error:
            yield "BIOS settings", "fail", str(error)
        else:
            yield "BIOS settings", "pass", f"{name} is {found}."


def _refuse_unless_allowed(name: str, found: Any, value: Any, entry: Resource) -> None:
    if name in attributes.PROFILES and attributes.is_custom(found):
        raise BadInput(
            f"{name} is {found}. Another profile would overwrite the custom values, and PatchCost could not "
            "put them back. Choose one of the vendor's profiles in the BIOS first."
        )
    if entry.get("Immutable") is True:
        raise BadInput(f"The BIOS attribute {name} cannot be changed.")
    allowed = [str(at(choice, "ValueName")) for choice in items(entry, "Value")]
    # A registry that lacks the present value uses other words than the settings do.
    if str(found) in allowed and str(value) not in allowed:
        raise BadInput(f"The BIOS attribute {name} cannot be '{value}'. {suggest(str(value), allowed)}")


def diagnosis(bios: Bios) -> list[Check]:
    """What a study could do through this BMC. The preflight has already told of one that is not matched."""
    try:
        return [Check(bios.system.name, *finding) for finding in _diagnosis(bios)]
    except NotMatched:
        return []


def _diagnosis(bios: Bios) -> Iterator[Finding]:
    reading = bios.read()
    known = filter(None, [attributes.smt_name(reading.current), attributes.profile_name(reading.current)])
    if reading.current and reading.settings_path:
        named = (
            listed(f"{name} is {reading.current[name]}" for name in known) or "none has a name of PatchCost's"
        )
        yield "BIOS settings", "pass", f"{len(reading.current)} attributes: {named}."
    else:
        yield "BIOS settings", "warn", "The BMC does not offer them. It may need a licence for that."
    service = bios.system.bmc.find(PATH)
    ways = {
        "an uploaded file": service.get("MultipartHttpPushUri"),
        "an address": at(service, "Actions", "#UpdateService.SimpleUpdate", "target"),
    }
    if offered := [way for way, path in ways.items() if path_of(path)]:
        yield "Firmware", "pass", f"The BMC takes {' or '.join(offered)}."
    else:
        yield "Firmware", "warn", "The BMC takes no firmware in a way that PatchCost knows."
