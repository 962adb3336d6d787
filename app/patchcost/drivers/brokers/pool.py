"""One pool of a broker, as a run uses it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from patchcost.drivers.brokers.broker import USERS, Broker, Desktop, Image, PoolListing, Switches
from patchcost.drivers.brokers.specs import BrokerOptions
from patchcost.drivers.brokers.stored import VmIndex, as_facts, stored_pools
from patchcost.drivers.discovery import refresh
from patchcost.drivers.lab import Lab
from patchcost.errors import BadInput, Cancelled, Contradicted, PatchCostError, TimedOut
from patchcost.inventory.store import Inventory
from patchcost.model.machine import Machine
from patchcost.model.remedies import AddMachine, with_remedies
from patchcost.validation import suggest
from patchcost.wording import counted, listed


class HasSessions(PatchCostError):
    """Users are logged on, and the admin has not allowed a run to end their sessions."""


def vm_index(inventory: Inventory) -> VmIndex:
    return VmIndex(inventory.machines())


class BrokerPool:
    def __init__(
        self, lab: Lab, machine: Machine, broker: Broker, options: BrokerOptions, listing: PoolListing
    ) -> None:
        self._lab, self.machine, self.broker, self.options = lab, machine, broker, options
        self.listing, self.id, self.name = listing, listing.id, listing.name
        self.stays_open = self._is_named_in(options.leave_open)

    def _is_named_in(self, option: str) -> bool:
        return self.name in [name.strip() for name in (option, *option.split(","))]

    @property
    def hold_title(self) -> str:
        return "Hold power management" if self.stays_open else "Keep users out, and hold power management"

    def members(self) -> Sequence[str]:
        return [vm.name for vm in vm_index(self._lab.inventory).members(self.listing)]

    def find_master(self) -> Machine | None:
        """Contacts nothing."""
        return vm_index(self._lab.inventory).find(self.listing.master)

    def master(self) -> Machine:
        if (master := self.find_master()) is None:
            error = BadInput(
                f"The master image of the pool {self.name} is not among the inventory's VMs. Add or refresh "
                "its hypervisor."
            )
            raise with_remedies(error, AddMachine())
        return master

    def refresh(self) -> None:
        inventory = self._lab.inventory
        vms = vm_index(inventory).members(self.listing) or inventory.of_type("vm")
        self.listing = replace(
            self.listing, desktops=[desktop.vm for desktop in self.broker.desktops(self.id)]
        )
        machine = inventory.machine(self.machine.name)
        pools = (self.listing if pool.id == self.id else pool for pool in stored_pools(machine))
        inventory.save([replace(machine, facts={**machine.facts, **as_facts(pools)})])
        for source in sorted({vm.source for vm in vms} - {""}):
            refresh(self._lab, source)

    def desktops(self) -> dict[str, Desktop]:
        """As the broker has them now, by their names in the inventory. Those that it lacks are left out."""
        index = vm_index(self._lab.inventory)
        return {
            vm.name: desktop for desktop in self.broker.desktops(self.id) if (vm := index.find(desktop.vm))
        }

    def require_all_matched(self) -> None:
        """A desktop that PatchCost cannot see would run on, unbooted and unproved."""
        index = vm_index(self._lab.inventory)
        if missing := [vm.name for vm in self.listing.desktops if not index.find(vm)]:
            error = PatchCostError(
                f"No VM in the inventory has the id that {self.machine.name} gives for {listed(missing)}, of the "
                f"pool {self.name}. Add their hypervisor, or remove desktops that no longer exist from the pool."
            )
            raise with_remedies(error, AddMachine())

    def sessions_to_end(self) -> int:
        """Raises where there are any, and the admin has not allowed that."""
        count = self.broker.session_count(self.id)
        if count and not self._is_named_in(self.options.end_sessions_in):
            raise HasSessions(
                f"The pool {self.name} has {counted(count, 'session')}, which a run would end. Wait until the "
                f"users have logged off. Or edit {self.machine.name} in the inventory, and name the pool under "
                "'Sessions may be ended in' (end_sessions_in)."
            )
        return count

    def was_reopened(self) -> bool:
        """For a pool that a run has held. An admin may have let users in again since that run was interrupted."""
        switches = {} if self.stays_open else self.broker.switches(self.id)
        return any(on for key, on in switches.items() if key.startswith(USERS))

    def hold(self, found: Switches) -> None:
        """`found` is from `Broker.switches`, before the first hold. Users are kept out first."""
        keys = sorted(found, key=lambda key: not key.startswith(USERS))
        self._reach({key: found[key] and self.stays_open and key.startswith(USERS) for key in keys})

    def release(self, found: Switches) -> None:
        """Users are let in last."""
        self._reach({key: found[key] for key in sorted(found, key=lambda key: key.startswith(USERS))})

    def _reach(self, wanted: Switches) -> None:
        """One switch that fails does not keep the others from being set."""
        present, failures = self.broker.switches(self.id), []
        for key, on in wanted.items():
            if present.get(key, False) != on:
                try:
                    self.broker.set_switch(key, on)
                except Cancelled:
                    raise
                except PatchCostError as error:
                    failures.append(error)
        present = self.broker.switches(self.id)
        if wrong := [key for key, on in wanted.items() if present.get(key, False) != on]:
            cause = f" {failures[0]}" if failures else ""
            raise PatchCostError(f"{self.machine.name} did not change {listed(wrong)} of {self.name}.{cause}")

    def wait_until_registered(self, names: Collection[str], timeout_s: float) -> None:
        states = dict.fromkeys(names, "not read")

        def all_registered() -> bool:
            desktops = self.desktops()
            states.clear()
            for name in names:
                if name not in desktops or not desktops[name].registered:
                    states[name] = desktops[name].state if name in desktops else "no longer in the pool"
            return not states

        self._lab.progress(f"Waiting for the desktops of {self.name} to register", None)
        with suppress(TimedOut):
            self._lab.cancel.wait_for(all_registered, timeout_s, "", every_s=5)
        if states:
            late = listed(f"{name} ({state})" for name, state in states.items())
            raise TimedOut(
                f"{late} did not register with {self.machine.name} within {timeout_s:g} s. Check the "
                "Citrix VDA or Horizon Agent there, or raise the study's 'Wait for a boot' (boot_timeout_s)."
            )

    def find_image(self, snapshot: str) -> Image:
        images = self.broker.images(self.id)
        found = [image for image in images if image.snapshot == snapshot]
        if len(found) > 1:
            raise BadInput(
                f"The master image of {self.name} has two snapshots called '{snapshot}'. Rename one."
            )
        if not found:
            hint = suggest(snapshot, [image.snapshot for image in images])
            raise BadInput(f"The master image of {self.name} has no snapshot '{snapshot}'. {hint}")
        return found[0]

    def roll_out(self, snapshot: str) -> None:
        self._lab.progress(f"Rolling out {snapshot} to {self.name}", None)
        self.broker.roll_out(self.id, self.find_image(snapshot), self.options.rollout_timeout_s)
        if (now := self.broker.image(self.id).snapshot) != snapshot:
            raise Contradicted(f"{self.machine.name} rolled out '{snapshot}', yet {self.name} has '{now}'.")
