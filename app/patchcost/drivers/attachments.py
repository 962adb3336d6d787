"""The driver of one attachment, such as a BMC. Its failures never keep the machine itself from being used."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from patchcost.drivers import registry
from patchcost.drivers.capabilities import DescribesPresent, Driver, Needs, Patch, Setting
from patchcost.errors import (
    Cancelled,
    ChangedIdentity,
    Contradicted,
    LoginRefused,
    PatchCostError,
    UnknownIdentity,
)
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.machine import AttachedMachine
from patchcost.model.remedies import Attach, Detach

if TYPE_CHECKING:
    from patchcost.drivers.lab import Lab

T = TypeVar("T")
log = logging.getLogger(__name__)

NOT_MATCHED = "not_matched"
"""The fact in which an attachment says why it may be another machine's. Its other facts then stay its own."""


@runtime_checkable
class ChecksItsHost(Protocol):
    """An attachment that compares its own identity with its machine's."""

    def see_host(self, evidence: Evidence) -> None:
        """Is given what the machine itself says, each time that it is read. Contacts nothing."""


@runtime_checkable
class AppliesAtBoot(Protocol):
    """An attachment that keeps changes for its machine's next boot, as a BMC does with the BIOS."""

    def before_boot(self) -> None:
        """Returns once the machine may go down or start. Raises Contradicted for someone else's changes."""

    def after_boot(self) -> None:
        """Returns once it shows what a boot has applied. Safe to repeat, and to call without a boot."""


class AttachmentFailed(PatchCostError):
    """An attachment could not be used. The machine itself may be fine."""


class AttachedDriver:
    """`driver` is None where the attachment's platform is broken, or is no longer installed."""

    def __init__(self, machine: AttachedMachine, lab: "Lab") -> None:
        self.kind = machine.platform
        self.driver: Driver | None = None
        self._name = machine.name
        self._permanent_problem = ""
        try:
            self.driver = registry.platform(self.kind).connect(machine, lab)
        except Exception as error:  # another package's code can fail in any way
            self._permanent_problem = self._explain(error)

    def call(self, work: Callable[[Driver], T]) -> T:
        """Use the driver. Every failure is an AttachmentFailed, and a refused login is not tried again.

        UnknownIdentity is not passed on, because approving it would replace the machine's own pin.
        """
        if self.driver is None or self._permanent_problem:
            raise AttachmentFailed(self._permanent_problem)
        try:
            return work(self.driver)
        except Cancelled:
            raise
        except (LoginRefused, UnknownIdentity, ChangedIdentity) as error:
            self._permanent_problem = f"{self._explain(error)} Attach it again to correct that."
            raise AttachmentFailed(self._permanent_problem) from error
        except Exception as error:  # as above
            raise AttachmentFailed(self._explain(error)) from error

    def decide(self, work: Callable[[], T]) -> T:
        """As `call`, but a contradiction stays one, because it is about the machine and ends a run."""
        try:
            return self.call(lambda _: work())
        except AttachmentFailed as failure:
            if isinstance(failure.__cause__, Contradicted):
                raise failure.__cause__ from None
            raise

    def read(self, host: Evidence | None = None) -> Evidence:
        """Its facts and raw text. Only the machine itself can tell its boot identity and mitigations.

        `host` is what the machine itself has just said.
        """
        if host and isinstance(checking := self.driver, ChecksItsHost):
            self.call(lambda _: checking.see_host(host))
        evidence = self.call(lambda driver: driver.evidence())
        facts = {name: value for name, value in evidence.facts.items() if name != "boot_id"}
        return Evidence(facts=facts, raw={f"{self.kind}.{name}": text for name, text in evidence.raw.items()})

    def evidence(self, host: Evidence | None = None) -> Evidence:
        """As `read`, but a failure or a doubt gives no facts, and its message as raw text."""
        try:
            evidence = self.read(host)
        except AttachmentFailed as error:
            return Evidence(raw={f"{self.kind}.error": str(error)})
        if doubt := evidence.facts.get(NOT_MATCHED):
            return Evidence(raw={f"{self.kind}.error": str(doubt)})
        return evidence

    def preflight(self, needs: Needs) -> list[Check]:
        subject = f"Attachment {self.kind}"
        try:
            self.read()
            checks = self.call(lambda driver: list(driver.preflight(needs)))
        except AttachmentFailed as error:
            which = self._name, self.kind, registry.platform_title(self.kind)
            return [Check(self._name, subject, "fail", str(error), (Attach(*which), Detach(*which)))]
        return [Check(self._name, subject, "pass", "It answers."), *checks]

    def _explain(self, error: Exception) -> str:
        cause = str(error)
        if not isinstance(error, PatchCostError):
            log.info("The %s attachment of %s failed", self.kind, self._name, exc_info=error)
            cause = f"Its driver failed with {error!r}."
        return f"The {self.kind} attachment of {self._name} cannot be used. {cause}"


class AttachedSetting:
    """A setting through an attachment, whose failures are never taken for the machine's own."""

    def __init__(self, attachment: AttachedDriver, setting: Setting) -> None:
        self._decide, self._setting = attachment.decide, setting

    def read(self) -> Any:
        return self._decide(self._setting.read)

    def state_for(self, value: Any, original: Any) -> Any:
        return self._setting.state_for(value, original)

    def write(self, state: Any) -> None:
        self._decide(lambda: self._setting.write(state))

    def prove(self, state: Any, evidence: Evidence) -> Proof:
        return self._decide(lambda: self._setting.prove(state, evidence))

    def commands(self, value: Any) -> Sequence[str]:
        return self._setting.commands(value)


class AttachedPatch:
    """The same for a patch."""

    def __init__(self, attachment: AttachedDriver, patch: Patch) -> None:
        self._decide, self._patch = attachment.decide, patch

    def installed(self) -> bool:
        return self._decide(self._patch.installed)

    def present(self) -> str:
        return (
            self._decide(self._patch.present) if isinstance(self._patch, DescribesPresent) else "none of it"
        )

    def install(self) -> Any:
        return self._decide(self._patch.install)

    def prove(self, receipt: Any, evidence: Evidence) -> Proof:
        return self._decide(lambda: self._patch.prove(receipt, evidence))

    def commands(self) -> Sequence[str]:
        return self._patch.commands()
