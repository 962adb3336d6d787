"""What a platform declares about itself, its settings and its patches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from patchcost.model.candidates import Choice
from patchcost.model.evidence import Evidence
from patchcost.model.machine import Machine
from patchcost.model.series import SeriesSpec
from patchcost.validation import Form, validated

if TYPE_CHECKING:
    from patchcost.drivers.capabilities import Driver
    from patchcost.drivers.lab import Lab

Effect = Literal["live", "boot", "guest_boot", "while_off"]
"""When a setting is written, and what makes it count.

live: at once; written after the boot, which may reset it. boot: the machine's next boot.
guest_boot: on a host, for each guest at its next cold boot. while_off: written while the VM is off.
"""


@dataclass(frozen=True)
class Changes:
    """What a setting is meant to change. A result reports any other fact that differs between scenarios."""

    facts: Sequence[str] = ()
    """Names from `KnownFacts`."""
    mitigations: Sequence[str] = ()
    """Names from the catalogue of vulnerabilities."""


NO_CHANGES = Changes()
SMT_FACTS = ("smt", "threads")
VCPU_FACTS = ("cores", "threads")


@dataclass(frozen=True)
class SettingSpec:
    """A switch that a scenario can set. `key` starts with the platform's kind and a dot.

    A key that ends in `.*` stands for every key with that beginning.
    """

    key: str
    title: str
    description: str
    value_type: Any
    """Checked by pydantic; the window builds the editor from it."""
    effect: Effect
    example: Any
    on: Literal["host", "vm", "any"] = "any"
    choices: Callable[[], Sequence[tuple[str, Any]]] | None = None
    """Ready-made values with their titles, for the window to offer."""
    changes_machine: bool = True
    """False where it holds only for processes that PatchCost starts, so the machine itself never changes."""
    changes: Changes | Callable[[str, Any], Changes] = NO_CHANGES
    """A function of the key and the checked value, where the answer depends on them."""
    foresee: Callable[[Any, Any, Machine], Iterable[str]] | None = None
    """Warnings for the plan, from a scenario's value, its parent's (or None) and the machine as it is stored."""
    choices_on: Callable[[Sequence[Machine]], Sequence[tuple[str, Any]]] | None = None
    """Like `choices`, for values that depend on the machines as they are stored."""
    one_boot: bool = False
    """The next boot uses up what is stored, so it holds for that boot only and then reads as it was found."""
    candidates: Callable[[Evidence], Sequence[Choice]] | None = None
    """What a search may try with this setting, on a machine that shows this evidence."""
    uses_host_ssh: bool = False
    """Setting or proving it may need the host's SSH service, which is usually off."""

    def offered(self, machines: Sequence[Machine] = ()) -> list[tuple[str, Any]]:
        return [
            *(self.choices_on(machines) if self.choices_on else ()),
            *(self.choices() if self.choices else ()),
        ]

    def example_on(self, machines: Sequence[Machine]) -> Any:
        """A value to start from."""
        own = self.choices_on(machines) if self.choices_on else ()
        return own[0][1] if own else self.example

    def changes_with(self, value: Any) -> Changes:
        """Raises BadInput for a value that the setting does not take."""
        if isinstance(self.changes, Changes):
            return self.changes
        return self.changes(
            self.key, validated(self.value_type, value, f"setting '{self.title}' ({self.key})")
        )


@dataclass(frozen=True)
class PatchSpec:
    """A way to patch. `kind` starts with the platform's kind and a dot.

    In `params`, a field typed Path or list[Path] is a file on the workstation, relative to the study.
    """

    kind: str
    title: str
    description: str
    params: type[Form]
    on: Literal["host", "vm", "any"] = "any"
    estimate_s: float = 300
    guests_off: bool = False
    """The plan's VMs on the host are shut down before it is installed."""
    changes: Changes = NO_CHANGES
    """The facts that it is meant to change, beyond the build and the microcode."""
    uses_host_ssh: bool = False
    """Installing it needs the host's SSH service, which is usually off."""


@dataclass(frozen=True)
class Platform:
    kind: str
    title: str
    connect: Callable[[Machine, "Lab"], "Driver"]
    """Makes a driver without contacting anything. Vendor libraries are imported here, not before."""
    options: type[Form] = Form
    settings: Sequence[SettingSpec] = ()
    patches: Sequence[PatchSpec] = ()
    addable: bool = True
    """An admin adds it by its address."""
    boot_s: float = 60
    """A first guess at one boot, until a run has timed one."""
    series: Sequence[SeriesSpec] = ()
    """The series that its collectors emit, beyond those that every platform shares."""
    attachable: bool = False
    """It is attached to another machine, as a BMC or a metrics server is."""
    extends: "Platform | None" = None
    """Its machines also take the settings and patches of this platform."""
    is_workstation: bool = False
    """It is the computer that PatchCost runs on, which is never changed or counted as capacity."""
    usable_cpu_share: float = 1
    """The share of a host's CPU capacity that is left for its VMs, for sizing."""
    aliases: Sequence[str] = ()
    """Other words for it in imported lists of machines, in lower case."""
    holds_hosts: bool = False
    """Its hosts' drivers are `Holdable`, so the window offers a hold."""
    takes_key_file: bool = True
    """False where the login never goes through SSH."""
    manager_title: str = ""
    """What an admin calls its machines of the type `manager`, where that is not `title`."""
    runs_programs: bool = True
    """False where no workload can run on its machines themselves, so the wizard does not offer them for one."""

    def __post_init__(self) -> None:
        """The registry finds a setting or a patch by its beginning, so it need not load every platform."""
        for key in [spec.key for spec in self.settings] + [spec.kind for spec in self.patches]:
            if not key.startswith(f"{self.kind}."):
                raise ValueError(f"its setting or patch '{key}' must begin with '{self.kind}.'")

    def lineage(self) -> list["Platform"]:
        """Itself, then each platform that it extends."""
        return [self, *(self.extends.lineage() if self.extends else ())]

    def is_a(self, kind: str) -> bool:
        return any(platform.kind == kind for platform in self.lineage())
