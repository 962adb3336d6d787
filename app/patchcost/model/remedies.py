"""What an admin can change in PatchCost to mend a check. None of it changes a machine of the lab.

Each remedy has a `title`, which is the text of its button. One that ends in an ellipsis asks for more.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from patchcost.errors import BadInput
from patchcost.model.machine import Credential, Purpose

E = TypeVar("E", bound=Exception)
StudyPart = Literal["Machines", "Patch", "Configure", "Cold boot", "Test"]
"""The titles of the wizard's steps."""


@dataclass(frozen=True)
class ChooseHold:
    """Plan again, with this for the host's other VMs. None leaves them alone."""

    others: Literal["move", "shut-down"] | None

    @property
    def title(self) -> str:
        return {
            "move": "Hold the host: move other VMs",
            "shut-down": "Hold the host: shut down other VMs",
            None: "Do not hold the host",
        }[self.others]


HOLDS = (ChooseHold("move"), ChooseHold("shut-down"))


@dataclass(frozen=True)
class SetOption:
    """Store one of a machine's options in the inventory, once the admin has read the `consequence`."""

    machine: str
    key: str
    value: bool | str
    title: str
    consequence: str


@dataclass(frozen=True)
class EditLogin:
    """Enter the login that is stored under `scope`, or a new one."""

    scope: str
    purpose: Purpose

    @property
    def title(self) -> str:
        return f"Enter the {'ESXi SSH ' if self.purpose == 'host_ssh' else ''}login for {self.scope}…"


@dataclass(frozen=True)
class ReplaceSecret:
    """Forget a workload's password or token that was refused, so that the next preflight asks for it."""

    credential: Credential

    @property
    def title(self) -> str:
        return "Enter the password or token again…"


@dataclass(frozen=True)
class AddMachine:
    @property
    def title(self) -> str:
        return "Add a machine…"


@dataclass(frozen=True)
class Attach:
    """Attach a BMC or a metrics server, or correct the address, login or fingerprint of one."""

    machine: str
    kind: str
    kind_title: str

    @property
    def title(self) -> str:
        return f"Attach the {self.kind_title} to {self.machine}…"


@dataclass(frozen=True)
class Detach:
    machine: str
    kind: str
    kind_title: str

    @property
    def title(self) -> str:
        return f"Detach the {self.kind_title} from {self.machine}…"


@dataclass(frozen=True)
class EditMachine:
    """Its address, its options or its fingerprints."""

    machine: str
    key: str = field(default="", compare=False)
    """The field to show: kind, address, user, password, fingerprints, or the key of an option."""

    @property
    def title(self) -> str:
        return f"Edit {self.machine}…"


@dataclass(frozen=True)
class RefreshMachine:
    """Read it into the inventory again, with all that it manages."""

    machine: str

    @property
    def title(self) -> str:
        return f"Refresh {self.machine}"


@dataclass(frozen=True)
class EditStudy:
    part: StudyPart
    key: str = field(default="", compare=False)
    """The field to show: a setting's key, or the name of a parameter."""

    @property
    def title(self) -> str:
        return {
            "Machines": "Choose other machines…",
            "Patch": "Edit the patch…",
            "Configure": "Edit the settings…",
            "Cold boot": "Edit the cold boot…",
            "Test": "Edit the test…",
        }[self.part]


TO_MACHINES, TO_PATCH = (EditStudy("Machines"),), (EditStudy("Patch"),)
TO_SETTINGS, TO_TEST = (EditStudy("Configure"),), (EditStudy("Test"),)
TO_COLD_BOOTS = (EditStudy("Cold boot", "cold_boot"),)


def to_patch(key: str) -> tuple[EditStudy]:
    return (EditStudy("Patch", key),)


def to_setting(key: str) -> tuple[EditStudy]:
    return (EditStudy("Configure", key),)


@dataclass(frozen=True)
class OpenRun:
    """Another run, which must be restored or undone first."""

    run_id: str

    @property
    def title(self) -> str:
        return "Go to that run"


@dataclass(frozen=True)
class ColdBootFirst:
    """Open the Cold boot step for it, which has a review of its own."""

    machine: str

    @property
    def title(self) -> str:
        return "Cold-boot first…"


Remedy = (
    ChooseHold
    | SetOption
    | EditLogin
    | EditMachine
    | RefreshMachine
    | EditStudy
    | OpenRun
    | ColdBootFirst
    | ReplaceSecret
    | AddMachine
    | Attach
    | Detach
)


def with_remedies(error: E, *remedies: Remedy) -> E:
    """Notes on an error what may mend it, for `remedies_of`. The first note counts."""
    vars(error).setdefault("remedies", remedies)
    return error


@contextmanager
def mended_by(*remedies: Remedy, when: type[Exception] = BadInput) -> Iterator[None]:
    """As `with_remedies`, for the errors of the kind `when`. The innermost use counts."""
    try:
        yield
    except when as error:
        with_remedies(error, *remedies)
        raise


def remedies_of(error: Exception) -> tuple[Remedy, ...]:
    return getattr(error, "remedies", ())
