"""The inputs of a sizing: clusters, and what is assumed for all of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from patchcost.analysis.capacity import typical
from patchcost.analysis.design import Design
from patchcost.drivers import registry
from patchcost.model.machine import Machine
from patchcost.validation import Form
from patchcost.wording import listed

MONEY: dict[str, Any] = {"money": True}
"""Marks a price, in which the window reads 14.000 as fourteen thousand."""


class Cluster(Form):
    """Today's demand is `users`, else `demand_ghz`, else `used_pct`, else all that the hosts carry."""

    name: str = Field("", title="Cluster")
    hosts: int = Field(ge=1, le=1_000_000, title="Hosts today")
    users: float | None = Field(None, gt=0, le=1e9, title="Users at the peak")
    used_pct: float | None = Field(
        None, gt=0, le=1000, title="Capacity in use (%)", description="At the peak"
    )
    users_per_host: float | None = Field(
        None,
        ge=0.001,
        le=1e9,
        title="Users per host today",
        description="Default: the measured density",
    )
    memory_mb: float | None = Field(None, gt=0, le=1e12, title="Memory per host (MB)")
    usable_ghz: float | None = Field(None, ge=0.001, le=1e6, title="Usable GHz per host")
    demand_ghz: float | None = Field(None, gt=0, le=1e9, title="CPU demand at the peak (GHz)")
    cpu_sizes: list[Annotated[float, Field(ge=1, le=1e6)]] = []
    """Where the hosts differ: each one's CPU as a multiple of the smallest, whose CPU is `usable_ghz`."""
    memory_sizes: list[Annotated[float, Field(ge=1, le=1e6)]] = []
    """The same for `memory_mb`, in the same order."""
    memory_used_pct: float | None = Field(None, gt=0, le=1000)
    """At the peak."""
    cores: int | None = Field(None, ge=1, le=1_000_000)
    """Of the typical host."""
    cpu_models: list[str] = []
    demand_source: str = ""
    """Where the demand was read, in words."""
    demand_weakness: str = ""
    """A clause that says why the peak may be higher than was read."""

    @model_validator(mode="after")
    def _demand_has_a_scale(self) -> Self:
        if self.demand_ghz and not self.usable_ghz:
            raise ValueError("a demand in GHz needs the usable GHz of a host too")
        return self

    def sizes(self) -> tuple[list[float], list[float]]:
        """Each host's CPU and memory. The hosts count as equal once their number has been changed."""
        cpu, memory = (
            sizes if len(sizes) == self.hosts else [1.0] * self.hosts
            for sizes in (self.cpu_sizes, self.memory_sizes)
        )
        return cpu, memory


class SizingInputs(Form):
    clusters: list[Cluster] = []
    target_pct: float = Field(100, ge=1, le=100, title="Target utilisation (%)")
    spares: int = Field(0, ge=0, le=1_000_000, title="Spare hosts per cluster (N+1)")
    memory_per_user_mb: float | None = Field(None, ge=0.001, title="Memory per user (MB)")
    price_per_host: float | None = Field(None, ge=0, le=1e15, title="Price per host", json_schema_extra=MONEY)
    currency: str = Field("", max_length=12, title="Currency")
    metric: str = Field("", title="Metric to size from", description="Default: the measured density")
    growth_pct: float = Field(0, gt=-100, le=10_000, title="Growth in demand (%)")
    new_host_cores: int | None = Field(None, ge=1, le=100_000, title="Cores of a new host")
    licence_per_core: float | None = Field(
        None, ge=0, le=1e12, title="Licence price per core", json_schema_extra=MONEY
    )


def fraction_hint(value: float) -> str:
    """A question for a utilisation that looks like a fraction, and otherwise nothing."""
    return (
        f"It is a percentage, and {value:g}% is next to nothing. Did you mean {100 * value:g}?"
        if 0 < value <= 1
        else ""
    )


def hosts_by_cluster(machines: Iterable[Machine]) -> dict[str, list[Machine]]:
    """The hosts under the name of their cluster. Hosts in no cluster form one more."""
    servers = [
        machine
        for machine in machines
        if machine.type in ("cluster", "host") and not registry.is_workstation(machine.platform)
    ]
    clusters = {machine.name for machine in servers if machine.type == "cluster"}
    members = defaultdict(list)
    for host in (machine for machine in servers if machine.type == "host"):
        members[host.parent if host.parent in clusters else host.facts.get("cluster") or ""].append(host)
    return {
        name or (hosts[0].name if len(hosts) == 1 else "Hosts in no cluster"): hosts
        for name, hosts in sorted(members.items())
    }


def clusters_in(machines: Iterable[Machine]) -> list[Cluster]:
    """The inventory's real clusters."""
    real = (machine for machine in machines if not machine.simulated)
    return [cluster_of(name, hosts) for name, hosts in hosts_by_cluster(real).items()]


def cluster_of(name: str, hosts: Sequence[Machine]) -> Cluster:
    known = [host.known for host in hosts]
    cores, memory = [facts.cores or 0 for facts in known], [facts.memory_mb or 0 for facts in known]
    ghz = [
        round(count * (host.facts.get("cpu_mhz") or 0) / 1000 * usable_share(host), 2)
        for count, host in zip(cores, hosts, strict=True)
    ]
    has_speeds = all(speed or not count for speed, count in zip(ghz, cores, strict=True))
    return Cluster(
        name=name,
        hosts=len(hosts),
        memory_mb=min(filter(None, memory), default=None),
        usable_ghz=min(filter(None, ghz), default=None),
        cpu_sizes=_multiples(ghz if has_speeds else cores),
        memory_sizes=_multiples(memory),
        cores=int(typical(list(filter(None, cores)))) if any(cores) else None,
        cpu_models=sorted({facts.cpu_model for facts in known if facts.cpu_model}),
    )


def usable_share(host: Machine) -> float:
    platform = registry.find_platform(host.platform)
    return platform.usable_cpu_share if platform else 1


def _multiples(sizes: Sequence[float]) -> list[float]:
    """Empty for equal hosts. A host whose size was not read counts as the smallest."""
    read = set(filter(None, sizes))
    smallest = min(read, default=0)
    return [(size or smallest) / smallest for size in sizes] if len(read) > 1 else []


def cpu_warning(cluster: Cluster, tested: Sequence[str]) -> str:
    """A sentence where the cluster has a CPU that is not among the tested ones. Nothing where either is unknown."""
    known = set(map(_processor, tested))
    others = [model for model in cluster.cpu_models if _processor(model) not in known]
    if not tested or not others:
        return ""
    return f"'{cluster.name}' has {listed(others)}, but the loss was measured on {listed(tested)}. It may differ there."


def demand_warnings(clusters: Sequence[Cluster]) -> list[str]:
    weak = defaultdict(list)
    for cluster in clusters:
        weak[cluster.demand_weakness].append(f"'{cluster.name}'")
    return [f"For {listed(names)}, {weakness}." for weakness, names in weak.items() if weakness]


def _processor(model: str) -> str:
    """Without the marks and the clock speed, which tools write in different ways."""
    return re.sub(r"\((r|tm)\)|\bcpu\b|\bprocessor\b|\d+-core|@.*|\W", "", model.casefold())


def tested_cpus(design: Design) -> tuple[str, ...]:
    """The CPU models that a run read back. Guests count only where no physical machine was read."""
    known = [reading.evidence.known for readings in design.seen.values() for reading in readings]
    physical = {facts.cpu_model for facts in known if facts.cpu_model and not facts.virtual}
    return tuple(sorted(physical or {facts.cpu_model for facts in known if facts.cpu_model}))
