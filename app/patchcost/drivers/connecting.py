"""What may mend a machine that could not be read."""

from patchcost.errors import ChangedIdentity, LoginRefused, PatchCostError, TimedOut, Unreachable
from patchcost.inventory.store import Inventory
from patchcost.model.machine import Machine
from patchcost.model.remedies import EditLogin, EditMachine, RefreshMachine, Remedy, remedies_of


def ways_to_connect(inventory: Inventory, machine: Machine, error: PatchCostError) -> tuple[Remedy, ...]:
    """The fault may lie with the machine, or with the vCenter, host or jump host through which it is reached."""
    if noted := remedies_of(error):
        return noted
    ways = dict.fromkeys(filter(None, (machine.source, machine.options.get("jump_host"))))
    route = [stop for stop in (machine, *map(inventory.find, ways)) if stop and not stop.simulated]
    if isinstance(error, LoginRefused):
        logins = [(stop, inventory.credential_for(stop)) for stop in route]
        return tuple(
            EditLogin(login.scope, login.purpose) if login else EditMachine(stop.name, "user")
            for stop, login in logins
            if login or not stop.source  # without a login of its own, only its source was asked
        )
    if isinstance(error, ChangedIdentity):
        return tuple(EditMachine(stop.name, "fingerprints") for stop in route if any(stop.pins.values()))
    if isinstance(error, Unreachable | TimedOut):
        return tuple(EditMachine(stop.name, "address") for stop in route)
    lister = machine.name if machine.type == "manager" else machine.source
    refresh = [RefreshMachine(lister)] if lister else []  # what it lists may have been moved or replaced
    return (*refresh, *(EditMachine(stop.name) for stop in route))
