"""The density ramp with real Remote Desktop sessions, and what runs in a lab that cannot open any."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from patchcost.drivers.lab import Target
from patchcost.errors import BadInput
from patchcost.formats import ramp
from patchcost.formats.reading import Measurement
from patchcost.formats.text import decode
from patchcost.model.evidence import Check
from patchcost.model.machine import Credential
from patchcost.model.remedies import TO_MACHINES
from patchcost.model.sample import KEY_TO_SCREEN
from patchcost.validation import validated
from patchcost.wording import listed
from patchcost.workloads.kinds.ramp import DensityRamp
from patchcost.workloads.rdp.accounts import expand
from patchcost.workloads.rdp.hosts import SessionHost, refuse_misnamed
from patchcost.workloads.rdp.launchers import check_launcher, refuse_unfit
from patchcost.workloads.rdp.params import KIND, SessionParams
from patchcost.workloads.rdp.sessions import SessionRamp
from patchcost.workloads.remote import tried
from patchcost.workloads.workload import RawOutput, Workload, WorkloadContext

REAL, BUILT_IN = {"sessions": "real RDP"}, {"sessions": "simulated users"}
_RAMP = DensityRamp()


class RdpSessions(Workload[SessionParams]):
    kind = KIND
    title = "Remote Desktop ramp"
    description = (
        "Logs test accounts on from Linux launchers until responses slow down, to find how many fit."
    )
    params = SessionParams
    lists_all_metrics = True

    def __init__(self, launchers: Sequence[str] = (), machines: Sequence[str] = ()) -> None:
        self._launchers, self._machines = launchers, machines

    def in_lab(
        self, params: SessionParams, machines: Sequence[str], members: Callable[[str], Sequence[str]]
    ) -> "Workload[SessionParams] | None":
        launchers = members(params.launchers)
        if launchers and params.accounts:
            return RdpSessions(launchers, machines)
        lack = "no test accounts are given" if launchers else f"no machine fills a role '{params.launchers}'"
        if params.otherwise == "refuse":
            raise BadInput(f"Real sessions need Linux launchers and test accounts, but {lack}.")
        return _SimulatedInstead(lack) if params.otherwise == "simulate" else None

    def credentials(self, params: SessionParams) -> Sequence[Credential]:
        return [params.credential]

    def metrics(self, params: SessionParams) -> Sequence[str]:
        return (*ramp.METRICS, ramp.BASELINE_KEY)

    def own_metrics(self) -> Sequence[str]:
        return (*_RAMP.own_metrics(), ramp.BASELINE_KEY, KEY_TO_SCREEN)

    def estimate_s(self, params: SessionParams) -> float:
        return params.on(len(self._machines)).end_s + 30

    def commands(self, params: SessionParams, target: Target) -> Sequence[str]:
        refuse_misnamed(expand(params.accounts), target)
        for name in self._launchers:
            refuse_unfit(target.lab.target(name))
        asked, params = params, params.on(len(self._machines))
        capped = []
        if params.users < asked.users:
            cap = (
                f"at most {params.per_machine} on a machine, {params.users} of the {asked.users} users log on"
            )
            validated(SessionParams, params.model_dump(), f"With {cap}")
            capped = [f"With {cap}. If those do not fill the host, add machines or raise the pace"]
        return [
            f"Real RDP sessions from {listed(self._launchers)}: its share of {params.users} {params.profile} users, "
            f"{params.length}",
            *capped,
            f"Start PatchCost's program at each logon of {listed(params.accounts)}, and log them off afterwards",
        ]

    def preflight(self, params: SessionParams, target: Target) -> Sequence[Check]:
        """No account is tried, since a logon changes a machine. The first is checked for launchers and profiles."""
        place, params = self._machines.index(target.name), params.on(len(self._machines))
        accounts = expand(params.accounts)[place : params.users : len(self._machines)]
        checks = SessionHost(target, accounts, params).checks(self.title, with_profiles=not place)
        for launcher in map(target.lab.target, () if place else self._launchers):
            check = tried(launcher, "Launcher", partial(check_launcher, launcher, params, target))
            checks.append(replace(check, remedies=(*check.remedies, *TO_MACHINES)))
        return checks

    def run(
        self, params: SessionParams, targets: Sequence[Target], context: WorkloadContext
    ) -> Sequence[RawOutput]:
        launchers = [context.target(name) for name in self._launchers]
        record = SessionRamp(params.on(len(targets)), targets, launchers, context).run()
        return [RawOutput("", record.model_dump_json().encode(), "json", record.version)]

    def parse(self, params: SessionParams, data: bytes) -> Sequence[Measurement]:
        """Each score says what the users were, so that the two sorts are never compared."""
        scores = ramp.parse(decode(data)).measurements
        sort = REAL if any(score.metric == ramp.BASELINE_KEY for score in scores) else BUILT_IN
        return [replace(score, labels={**score.labels, **sort}) for score in scores]


class _SimulatedInstead(RdpSessions):
    title = _RAMP.title

    def __init__(self, lack: str) -> None:
        self._lack = lack

    def credentials(self, params: SessionParams) -> Sequence[Credential]:
        return ()

    def estimate_s(self, params: SessionParams) -> float:
        return _RAMP.estimate_s(params)

    def commands(self, params: SessionParams, target: Target) -> Sequence[str]:
        return [
            f"Simulated users and no real sessions, because {self._lack}",
            *_RAMP.commands(params, target),
        ]

    def preflight(self, params: SessionParams, target: Target) -> Sequence[Check]:
        return _RAMP.preflight(params, target)

    def run(
        self, params: SessionParams, targets: Sequence[Target], context: WorkloadContext
    ) -> Sequence[RawOutput]:
        return _RAMP.run(params, targets, context)


WORKLOADS = [RdpSessions()]
