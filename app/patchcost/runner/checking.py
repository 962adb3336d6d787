"""Checking many machines at once, and telling the lab's feed of each check as it finishes."""

from collections.abc import Callable, Collection, Iterable

from patchcost.drivers.connecting import ways_to_connect
from patchcost.drivers.lab import Lab
from patchcost.errors import Cancelled, LoginRefused, PatchCostError, UnknownIdentity
from patchcost.model.evidence import Check
from patchcost.study.roles import RoleAssignment
from patchcost.waiting import in_parallel

CONNECTION = "Connection"
Adjust = Callable[[Check], Check]
"""Gives a check its final outcome, before anyone sees it."""


def unchanged(check: Check) -> Check:
    return check


def reported(lab: Lab, checks: Iterable[Check], adjust: Adjust = unchanged) -> list[Check]:
    return [lab.check_feed.add(adjust(check)) for check in checks]


def check_machines(
    assignment: RoleAssignment,
    lab: Lab,
    names: Collection[str],
    check: Callable[[str], Iterable[Check]],
    adjust: Adjust = unchanged,
) -> list[Check]:
    """Hosts and one guest go first, so that a wrong password which many guests share is tried only once."""

    def checks_of(name: str) -> Iterable[Check]:
        lab.cancel.check()
        lab.progress(f"Checking {name}", None)
        try:
            yield from check(name)
        except (Cancelled, UnknownIdentity):
            raise
        except PatchCostError as error:
            if isinstance(error, LoginRefused):
                refused.append(name)
            yield Check(
                name,
                CONNECTION,
                "fail",
                str(error),
                ways_to_connect(lab.inventory, assignment.everything[name], error),
            )
        lab.check_feed.finish(name)

    def of_all(machines: list[str]) -> list[Check]:
        found = in_parallel(
            lambda name: reported(lab, checks_of(name), adjust), machines, assignment.study.parallel
        )
        return [check for checks in found for check in checks]

    refused: list[str] = []
    hosts = [name for name in names if name in assignment.hosts]
    guests = [name for name in names if name not in assignment.hosts]
    lab.check_feed.expect(hosts + guests)
    checks = of_all(hosts + guests[:1])
    return checks if refused else checks + of_all(guests[1:])
