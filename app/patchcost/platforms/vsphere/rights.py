"""Whether the licence and the user's role allow what a plan will do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from patchcost.drivers import registry
from patchcost.model.evidence import Check
from patchcost.model.machine import Machine
from patchcost.model.remedies import EditMachine, Remedy
from patchcost.platforms.vsphere.depot_store import is_vsan
from patchcost.platforms.vsphere.faults import FREE_LICENCE, Fault
from patchcost.platforms.vsphere.files import datacenter_of
from patchcost.platforms.vsphere.properties import Found, read
from patchcost.platforms.vsphere.server import Server
from patchcost.platforms.vsphere.session import Session
from patchcost.wording import listed

_VM_CONFIG = {"vsphere.vcpus": "CPUCount", "vsphere.memory_mb": "Memory"}


def host_privileges(configures: bool, boots: bool, starts_ssh: bool) -> list[str]:
    wanted = {"AdvancedConfig": configures, "Maintenance": boots, "NetService": starts_ssh}
    return [f"Host.Config.{name}" for name, needed in wanted.items() if needed]


def vm_privileges(settings: Iterable[str], boots: bool, snapshots: bool) -> list[str]:
    ours = (key for key in settings if key.startswith("vsphere."))
    names = [f"Config.{_VM_CONFIG.get(key, 'AdvancedConfig')}" for key in ours]
    if boots:
        names += ["Interact.PowerOn", "Interact.PowerOff"]
    if snapshots:
        names += ["State.CreateSnapshot", "State.RevertToSnapshot", "State.RemoveSnapshot"]
    return [f"VirtualMachine.{name}" for name in names]


def tools_privileges(machine: Machine) -> list[str]:
    """Those that a guest needs if it is reached through Tools, as Windows is when it has no way of its own."""
    transport = machine.options.get("transport", "auto")
    is_windows = bool(machine.platform) and registry.platform(machine.platform).is_a("windows")
    by_default = is_windows and transport == "auto" and not (machine.address or machine.port or machine.pins)
    names = ("Execute", "Modify", "Query") if transport == "hypervisor" or by_default else ()
    return [f"VirtualMachine.GuestOperations.{name}" for name in names]


def upload_check(session: Session, name: str, host: Any, store: Found) -> Check | None:
    """A failed check if the user may not upload a depot to the datastore."""
    for_folder = ["Datastore.Config"] if is_vsan(store) else []  # for DeleteDirectory, by the API reference
    needed = [(store.name, store.object, ["Datastore.FileManagement", *for_folder])]
    if session.is_vcenter:  # the upload's URL names the datacenter
        needed.append(("its datacenter", datacenter_of(session, host), ["Datastore.FileManagement"]))
    lacking = [
        f"{privilege} on {place}"
        for place, entity, privileges in needed
        for privilege in lacking_privileges(session, entity, privileges) or ()
    ]
    message = f"To upload the depot to {store.name}, the user needs {listed(lacking)}."
    return Check(name, "Datastore", "fail", message) if lacking else None


def has_free_licence(session: Session) -> bool:
    """Whether the host has the free licence. A vCenter never manages such a host."""
    if session.is_vcenter:
        return False
    licences = read(session, session.content.licenseManager, "licenses").list_at("licenses")
    return any(licence.editionKey.startswith(("esx.hypervisor", "esxBasic")) for licence in licences)


def lacking_privileges(session: Session, entity: Any, privileges: Sequence[str]) -> list[str] | None:
    """The privileges that the user lacks, or None if the server will not say."""
    wanted = sorted(set(privileges))
    try:
        granted = session.content.authorizationManager.HasPrivilegeOnEntity(entity, session.key, wanted)
    except Fault:
        return None
    return [privilege for privilege, has in zip(wanted, granted, strict=False) if not has]


def role_check(
    session: Session, name: str, entity: Any, privileges: Sequence[str], if_lacking: Literal["warn", "fail"]
) -> Check:
    if (lacking := lacking_privileges(session, entity, privileges)) is None:
        message = f"They could not be checked. Changes need {', '.join(privileges)}."
        return Check(name, "Privileges", "warn", message)
    if lacking:
        return Check(name, "Privileges", if_lacking, f"Add to the user's role: {', '.join(lacking)}.")
    return Check(name, "Privileges", "pass", "The user may make the changes.")


def another_user(server: Server) -> EditMachine:
    """For a lack of privileges. The role itself is changed in vSphere."""
    return EditMachine(server.machine.name, "user")


def rights_checks(
    session: Session, name: str, entity: Any, privileges: Sequence[str], *remedies: Remedy
) -> Iterator[Check]:
    """`privileges` are those of the changes that the plan makes to `entity`. `remedies` are for their lack."""
    if has_free_licence(session):
        yield Check(name, "Licence", "fail" if privileges else "warn", FREE_LICENCE)
    elif privileges:
        check = role_check(session, name, entity, privileges, if_lacking="fail")
        yield replace(check, remedies=remedies) if check.outcome == "fail" else check
