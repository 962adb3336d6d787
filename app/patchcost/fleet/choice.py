"""The fleet: the clusters that the admin chose, with their target, spares and prices. It is kept across runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from patchcost.analysis.clusters import MONEY, SizingInputs, hosts_by_cluster
from patchcost.errors import BadInput, PatchCostError
from patchcost.home import Home, write_atomically
from patchcost.inventory.store import Inventory
from patchcost.model.machine import Machine
from patchcost.validation import Form, suggest, validated

PRACTICE_CURRENCY = "play money"


class Fleet(Form):
    clusters: list[str] = []
    target_pct: float | None = Field(
        None,
        ge=1,
        le=100,
        title="Target utilisation (%)",
        description="Of a host's total CPU. Default: all that its VMs can use, which is 90% on ESXi",
    )
    spares: int = Field(0, ge=0, le=1000, title="Spare hosts per cluster (N+1)")
    used_pct: float | None = Field(
        None,
        gt=0,
        le=100,
        title="CPU in use at the peak (%)",
        description="For clusters with no history, or only a single reading. Default: full",
    )
    price_per_host: float | None = Field(None, ge=0, le=1e15, title="Price per host", json_schema_extra=MONEY)
    currency: str = Field("", max_length=12, title="Currency")
    licence_per_core: float | None = Field(
        None, ge=0, le=1e12, title="Licence price per core", json_schema_extra=MONEY
    )
    new_host_cores: int | None = Field(
        None,
        ge=1,
        le=100_000,
        title="Cores of a new host",
        description="Default: as many as most hosts of the cluster have",
    )
    growth_pct: float = Field(0, gt=-100, le=10_000, title="Growth in demand (%)")
    missing_hosts_off: bool = Field(
        False,
        title="A host with no reading",
        description="In a gap of its history, it counts either as off or as being as busy as the others",
    )

    def revised(self, **changes: Any) -> "Fleet":
        """With other values, as for a what-if. Nothing is saved."""
        return validated(Fleet, self.model_dump() | changes, "The fleet")

    def for_clusters(self, names: Sequence[str]) -> "Fleet":
        """With the same figures, unless they are the practice lab's, which must not pass to other clusters."""
        is_other = {name.casefold() for name in names} != {name.casefold() for name in self.clusters}
        figures = Fleet() if is_other and self.currency == PRACTICE_CURRENCY else self
        return figures.revised(clusters=list(names))

    def full_pct(self, usable_share: float) -> float:
        """The share of a host's total CPU that counts as full."""
        return 100 if self.target_pct else 100 * usable_share

    def sizing_inputs(self) -> SizingInputs:
        """What is assumed for all clusters."""
        return SizingInputs(
            **self.model_dump(exclude={"clusters", "used_pct", "missing_hosts_off"}, exclude_none=True)
        )


def fleet_file(home: Home) -> Path:
    return home.folder() / "fleet.json"


def read_fleet(home: Home) -> Fleet:
    """It has no clusters until some are chosen."""
    try:
        return Fleet.model_validate_json(fleet_file(home).read_bytes())
    except FileNotFoundError:
        return Fleet()
    except (OSError, ValueError) as error:
        raise PatchCostError(
            f"{fleet_file(home)} is damaged. Repair it, or move it away and choose again."
        ) from error


def write_fleet(home: Home, fleet: Fleet) -> None:
    """Only the choice. `loads.keep_fleet` also checks it, and brings the runs' headlines up to date."""
    write_atomically(fleet_file(home), fleet.model_dump_json(indent=2, exclude_defaults=True).encode())


def available_clusters(home: Home) -> dict[str, list[Machine]]:
    """The hosts of each cluster that can be chosen, simulated ones too."""
    inventory = Inventory(home)
    machines = [*inventory.of_type("cluster"), *inventory.of_type("host")]
    simulated = hosts_by_cluster(machine for machine in machines if machine.simulated)
    return simulated | hosts_by_cluster(machine for machine in machines if not machine.simulated)


def hosts_of(home: Home, names: Sequence[str]) -> dict[str, list[Machine]]:
    """The hosts of the clusters with these names, which may be in any letter case."""
    available = available_clusters(home)
    spellings = {name.casefold(): name for name in available}
    found = {}
    for given in names:
        name = given if given in available else spellings.get(given.strip().casefold())
        if name is None:
            raise BadInput(f"The inventory has no cluster '{given}' with hosts. {suggest(given, available)}")
        found[name] = available[name]
    if len({hosts[0].simulated for hosts in found.values()}) > 1:
        raise BadInput("A fleet cannot mix the practice lab's clusters with real ones. Choose one kind.")
    return found
