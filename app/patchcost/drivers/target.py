"""One machine as the list of its drivers."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

from patchcost.drivers import registry
from patchcost.drivers.attachments import (
    AppliesAtBoot,
    AttachedDriver,
    AttachedPatch,
    AttachedSetting,
    AttachmentFailed,
)
from patchcost.drivers.capabilities import (
    Collector,
    Configurable,
    Driver,
    Hypervisor,
    Needs,
    Patch,
    Patchable,
    Power,
    Restartable,
    Setting,
)
from patchcost.drivers.hosts import CarriesVms
from patchcost.errors import BadInput
from patchcost.model.evidence import Check, Evidence
from patchcost.model.facts import PowerState
from patchcost.model.machine import Machine
from patchcost.model.remedies import TO_MACHINES, Attach, EditMachine, with_remedies
from patchcost.validation import Form

if TYPE_CHECKING:
    from patchcost.drivers.lab import Lab

C = TypeVar("C")


class Target:
    """`inside` drives the operating system, and `outside` is a VM as its hypervisor sees it."""

    def __init__(self, machine: Machine, lab: "Lab") -> None:
        self.machine = machine
        self.name = machine.name
        self.lab = lab
        self.outside: Driver | None = None
        self.inside: Driver | None = None
        if machine.type == "vm" and machine.source:
            self.outside = lab.target(machine.source).need(Hypervisor, "manage VMs").vm(machine)
        if machine.platform and (self.outside is None or lab.can_log_in(machine)):
            self.inside = registry.platform(machine.platform).connect(machine, lab)
        self.attachments = [
            AttachedDriver(machine.through(attachment), lab) for attachment in machine.attachments
        ]

    @cached_property
    def drivers(self) -> list[Driver]:
        """In order of precedence: the operating system, the hypervisor, then the attachments."""
        attached = (attachment.driver for attachment in self.attachments)
        return [driver for driver in (self.inside, self.outside, *attached) if driver is not None]

    def own_drivers(self, running: bool = True) -> list[Driver]:
        """Without the attachments, and without the operating system unless the machine is running."""
        return [driver for driver in (self.inside if running else None, self.outside) if driver is not None]

    # Callable rather than type[C], because mypy lets no protocol be passed as a type.
    def find(self, capability: Callable[..., C]) -> C | None:
        """The first driver with `capability`."""
        kind = cast("type[C]", capability)
        return next((driver for driver in self.drivers if isinstance(driver, kind)), None)

    def need(self, capability: Callable[..., C], to: str) -> C:
        if (driver := self.find(capability)) is None:
            raise self._refusal(f"PatchCost cannot {to} on {self.name}.")
        return driver

    def setting(self, key: str) -> Setting:
        for driver in self.drivers:
            if isinstance(driver, Configurable) and (setting := driver.setting(key)):
                attachment = self._attachment_of(driver)
                return AttachedSetting(attachment, setting) if attachment else setting
        raise self._refusal(f"{self.name} has no setting '{key}'.", key)

    def patch(self, kind: str, params: Form) -> Patch:
        for driver in self.drivers:
            if isinstance(driver, Patchable) and (patch := driver.patch(kind, params)):
                attachment = self._attachment_of(driver)
                return AttachedPatch(attachment, patch) if attachment else patch
        raise self._refusal(f"{self.name} does not support patches of the kind '{kind}'.", kind)

    def _attachment_of(self, driver: Driver) -> AttachedDriver | None:
        return next((attachment for attachment in self.attachments if attachment.driver is driver), None)

    def before_boot(self) -> None:
        """Raises where a boot would apply someone else's changes, or an attachment cannot say whether it would."""
        for attachment in () if self.is_vm else self.attachments:
            if isinstance(attachment.driver, AppliesAtBoot):
                attachment.decide(attachment.driver.before_boot)

    def after_boot(self) -> None:
        """An attachment that fails is passed over. Proving what it should have applied then fails."""
        for attachment in () if self.is_vm else self.attachments:
            if isinstance(attachment.driver, AppliesAtBoot):
                with suppress(AttachmentFailed):
                    attachment.decide(attachment.driver.after_boot)

    @property
    def is_vm(self) -> bool:
        """Whether a hypervisor controls the machine's power."""
        return isinstance(self.outside, Power)

    @cached_property
    def attached_power(self) -> "AttachedPower | None":
        """The attachment that controls the power, for a machine whose power no hypervisor controls."""
        switches = (attached for attached in self.attachments if isinstance(attached.driver, Power))
        switch = None if self.is_vm else next(switches, None)
        return AttachedPower(switch) if switch else None

    @cached_property
    def can_power_cycle(self) -> bool:
        """Whether a boot halts it and switches it on again. A host must be able to list its running VMs."""
        if self.attached_power is None or self.find(Restartable) is None:
            return False
        if self.find(CarriesVms):
            return True
        return self.find(Hypervisor) is None and not self.lab.inventory.children(self.name)

    def power_state(self) -> PowerState | None:
        """None where no driver can tell. The machine itself may then still answer."""
        if isinstance(self.outside, Power):
            return self.outside.power_state()
        try:
            state = self.attached_power.power_state() if self.attached_power else "unknown"
        except AttachmentFailed:
            return None
        return None if state == "unknown" else state

    def is_running(self) -> bool:
        """False only where a hypervisor or an attachment says that it is not."""
        return self.power_state() in ("on", None)

    def evidence_if_running(self) -> Evidence | None:
        return self.evidence() if self.is_running() else None

    def collectors(self) -> list[tuple[str, Collector]]:
        """Every collector, with the kind of its attachment. That is empty for the machine's own."""
        sources: list[tuple[str, object]] = [("", driver) for driver in self.own_drivers()]
        sources += [(attachment.kind, attachment.driver) for attachment in self.attachments]
        return [(kind, driver) for kind, driver in sources if isinstance(driver, Collector)]

    def preflight(self, needs: Needs, running: bool = True) -> Iterator[Check]:
        """The checks of every driver that can answer. Attachments and hypervisors do while it is off."""
        for driver in self.own_drivers(running):
            yield from driver.preflight(needs)
        for attachment in self.attachments:
            yield from attachment.preflight(needs)

    def evidence(self, running: bool = True) -> Evidence:
        """The views of all drivers merged in their order of precedence. Any may say that it is emulated."""
        own = [driver.evidence() for driver in self.own_drivers(running)]
        host = own[0] if own else None
        views = [*own, *(attachment.evidence(host) for attachment in self.attachments)][::-1]
        facts = {name: value for view in views for name, value in view.facts.items()}
        if any(view.known.emulated for view in views):
            facts["emulated"] = True
        return Evidence(
            boot_id=own[0].boot_id if own else "",
            facts=facts,
            mitigations={name: status for view in views for name, status in view.mitigations.items()},
            raw={name: text for view in views for name, text in view.raw.items()},
        )

    def _refusal(self, problem: str, key: str = "") -> BadInput:
        owner = registry.find_platform(key.partition(".")[0])
        if owner and owner.attachable and not self.is_vm and not self.machine.attachment(owner.kind):
            error = BadInput(f"{problem} Attach its {owner.title} in the inventory first.")
            return with_remedies(error, Attach(self.name, owner.kind, owner.title), *TO_MACHINES)
        if self.inside is None:
            advice = "It has no login yet: give it its operating system and a user in the inventory."
            return with_remedies(
                BadInput(f"{problem} {advice}"), EditMachine(self.name, "user"), *TO_MACHINES
            )
        return BadInput(f"{problem} Choose another machine for the role.")


class AttachedPower:
    """`Power` through an attachment. Every failure is an AttachmentFailed."""

    def __init__(self, attachment: AttachedDriver) -> None:
        self.kind = attachment.kind
        self._attachment = attachment

    def power_state(self) -> PowerState:
        return self._attachment.call(lambda driver: cast("Power", driver).power_state())

    def shut_down(self) -> None:
        self._attachment.call(lambda driver: cast("Power", driver).shut_down())

    def power_off(self) -> None:
        self._attachment.call(lambda driver: cast("Power", driver).power_off())

    def power_on(self) -> None:
        self._attachment.call(lambda driver: cast("Power", driver).power_on())
