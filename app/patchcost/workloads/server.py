"""What the workloads with a server and a load generator share.

A private server is a job that runs until its connection closes. The machine itself then stops it and removes its
folder, so nothing is left even if the runner is killed.
"""

import secrets
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, TypeVar

from patchcost.drivers.lab import Target
from patchcost.drivers.pacing import starting
from patchcost.errors import BadInput, PatchCostError, TimedOut, Unreachable
from patchcost.formats.format import Format
from patchcost.formats.reading import Measurement
from patchcost.model.evidence import Check
from patchcost.model.remedies import TO_MACHINES, EditStudy, mended_by
from patchcost.waiting import Cancel, in_parallel
from patchcost.workloads import ports
from patchcost.workloads.error_limit import refuse_errors
from patchcost.workloads.remote import Job, check_job, run_job, tried
from patchcost.workloads.server_params import LOOPBACK, RequestParams, ServerParams, is_loopback
from patchcost.workloads.tool import scores_in, system_of, version_in
from patchcost.workloads.worker_group import WorkerGroup
from patchcost.workloads.workload import RawOutput, Workload, WorkloadContext

S = TypeVar("S", bound=ServerParams)

EXISTING = "Existing server"
"""The subject of the check that the admin's own server answers."""
READY_S = 600
"""For a server to start. After a cold boot a database may have to recover first."""
MAKE_S = 3600
STOP_S = 120
_LONGEST_S = 30 * 86400


@dataclass(frozen=True)
class Link:
    """One server, and the machine that sends it its load."""

    server: Target
    client: Target
    """The server itself where there is no client."""
    server_cpus: int
    client_cpus: int
    address: str
    port: int
    """0 in a review, where a free one is still to be found."""
    password: str = field(default="", repr=False)

    @property
    def is_remote(self) -> bool:
        return self.client.name != self.server.name

    @property
    def port_text(self) -> str:
        return str(self.port or "PORT")

    @property
    def host(self) -> str:
        """The address as it is written before a port."""
        return f"[{self.address}]" if ":" in self.address else self.address

    def threads(self, params: RequestParams, connections: int) -> int:
        """A load generator on the server leaves it half of the CPUs."""
        cpus = self.client_cpus if self.is_remote else self.server_cpus // 2
        return max(1, min(params.threads or cpus, connections))


class ServerWorkload(Workload[S]):
    format: ClassVar[Format]
    suffix: ClassVar[str] = "txt"
    own_labels: ClassVar[Sequence[str]]
    """Labels that only repeat a parameter."""
    usual_port: ClassVar[int]
    uses_one_cpu: ClassVar[bool] = False
    """The server and its load generator may each be a single thread, and so be full at one CPU."""
    lists_all_metrics = True

    @abstractmethod
    def server_job(self, params: S, link: Link) -> Job:
        """Its last command is the private server, which stays in the foreground."""

    def filling_job(self, params: S, link: Link) -> Job | None:
        """Gives the private server its data."""
        return None

    @abstractmethod
    def load_job(self, params: S, link: Link, seconds: int, warm_up: bytes | None = None) -> Job:
        """`warm_up` is what the warm-up printed, and None for the warm-up itself."""

    @abstractmethod
    def greet(self, params: S, link: Link) -> str:
        """Ask the server whether it is ready, and return its version if it tells. Unreachable means not yet."""

    def password(self, params: S, server: Target) -> str:
        return ""

    def estimate_s(self, params: S) -> float:
        return params.seconds + params.warmup_s + 5

    def commands(self, params: S, target: Target, client: Target | None = None) -> Sequence[str]:
        link = self._planned(params, target, client)
        sender = f"from {link.client.name}" if link.is_remote else "on itself"
        load = self.load_job(params, link, params.seconds, b"").shown("linux")
        lines = [
            f"(warm-up) the load below, for {params.warmup_s} s",
            *(f"({sender}) {line}" for line in load),
        ]
        if params.is_existing:
            return ["wait until the existing server answers", *lines]
        jobs = {
            "private server, never as root": self.server_job(params, link),
            "its data": self.filling_job(params, link) or Job(),
        }
        private = [f"({what}) {line}" for what, job in jobs.items() for line in job.shown("linux")]
        return [*private, *lines, "stop the private server, and remove its folder"]

    def preflight(self, params: S, target: Target, client: Target | None = None) -> Sequence[Check]:
        link = self._planned(params, target, client)
        load = check_job(link.client, self.title, lambda: self.load_job(params, link, 1))
        if params.is_existing:
            return [load] if load.outcome == "fail" else [load, self._check_existing(params, link)]

        def port() -> str:
            if link.is_remote:
                with mended_by(EditStudy("Test", "address"), *TO_MACHINES, when=PatchCostError):
                    address = ports.prove_route(target, link.client, params.address, params.port)
                return f"{link.client.name} reaches it at {address}."
            with mended_by(EditStudy("Test", "port"), when=PatchCostError):
                return f"Port {ports.free_port(target, link.address, params.port)[1]} is free."

        def server() -> Job:
            job, filling = self.server_job(params, link), self.filling_job(params, link) or Job()
            return replace(job, server=secrets.token_hex(8), needs=filling.rehearsal().needs)

        return [check_job(target, f"{self.title}: the server", server), load, tried(target, "Port", port)]

    def run(self, params: S, targets: Sequence[Target], context: WorkloadContext) -> Sequence[RawOutput]:
        """All servers are ready and warm before any is measured."""
        links = in_parallel(lambda target: self._linked(params, target, context), targets)
        with self._private_servers(params, links, context.cancel) as still_runs:

            def warm_up(link: Link) -> tuple[Link, str, bytes]:
                version = self._wait_until_ready(params, link, context.cancel, still_runs)
                if not params.is_existing and (filling := self.filling_job(params, link)):
                    run_job(link.server, filling, context.cancel)
                job = self.load_job(params, link, params.warmup_s)
                return link, version, run_job(link.client, job, context.cancel).stdout

            def measure(warm: tuple[Link, str, bytes]) -> tuple[str, str, bytes]:
                link, version, printed = warm
                done = run_job(
                    link.client, self.load_job(params, link, params.seconds, printed), context.cancel
                )
                parts = filter(None, [done.stdout, done.stderr, *done.files.values()])
                return link.server.name, version, b"\n".join(parts)

            context.progress(f"{self.title}: starting and warming up", None)
            with _unpaced(target for link in links for target in (link.server, link.client)):
                warm = in_parallel(warm_up, links, len(links))
            context.progress(f"{self.title}: measuring", None)
            context.begin()
            measured = in_parallel(measure, warm, len(links))
            context.end()
        return [
            RawOutput(
                name, data, self.suffix, "; ".join(filter(None, (version_in(self.format, data), version)))
            )
            for name, version, data in measured
        ]

    def parse(self, params: S, data: bytes) -> Sequence[Measurement]:
        """The number of errors grows with the rate, so only their share is compared."""
        scores = scores_in(self.format, self.title, data, self.metrics(params)[:1], self.own_labels)
        return [score for score in scores if score.metric in self.metrics(params)]

    def refuse_unsound(self, params: S, data: bytes) -> None:
        scores = scores_in(self.format, self.title, data, (), ())
        if isinstance(params, RequestParams):
            refuse_errors(scores, params.max_error_pct)
        if not any(score.value for score in scores if score.metric == self.metrics(params)[0]):
            raise BadInput("The server completed nothing.")

    def _planned(
        self, params: S, server: Target, client: Target | None, cpus: Mapping[str, int] | None = None
    ) -> Link:
        """Contacts nothing."""
        sender = client or server
        for target in server, sender:
            system_of(target, self.title, ["linux"])
        address = params.address or (server.machine.address if client else LOOPBACK)
        if client and params.is_existing and not address:
            raise BadInput(
                f"The inventory has no address for {server.name}. Give the workload its 'address'."
            )
        server_cpus, client_cpus = (
            (cpus or {}).get(target.name) or target.machine.known.threads or 1 for target in (server, sender)
        )
        port = params.port or (self.usual_port if params.is_existing else 0)
        link = Link(server, sender, server_cpus, client_cpus, address, port)
        if client and params.is_existing and is_loopback(where := self.destination(params, link)):
            raise BadInput(
                f"On {client.name}, '{where}' is that client itself, so {server.name} would not be measured. "
                "Give the server's address, or leave the client out."
            )
        return link

    def destination(self, params: S, link: Link) -> str:
        """The name or address that the load generator is given."""
        return link.address

    def _linked(self, params: S, server: Target, context: WorkloadContext) -> Link:
        link = self._planned(params, server, context.clients.get(server.name), context.cpus)
        link = replace(link, password=self.password(params, server))
        if params.is_existing:
            return link
        with starting(server):
            address, port = ports.free_port(
                server, params.address if link.is_remote else link.address, params.port
            )
        return replace(link, address=address, port=port)

    def _check_existing(self, params: S, link: Link) -> Check:
        def probe() -> str:
            version = self.greet(params, replace(link, password=self.password(params, link.server)))
            return f"{version or 'It'} answers {link.client.name}."

        return tried(link.server, EXISTING, probe)

    def _wait_until_ready(self, params: S, link: Link, cancel: Cancel, still_runs: Callable[[], None]) -> str:
        def probe() -> list[str]:
            still_runs()
            return [self.greet(params, link)]

        return cancel.wait_for(probe, READY_S, f"The server on {link.server.name} did not become ready", 2)[0]

    @contextmanager
    def _private_servers(
        self, params: S, links: Sequence[Link], cancel: Cancel
    ) -> Iterator[Callable[[], None]]:
        """Yields a function that raises if one has ended. They and their folders are gone after the block."""
        jobs = [
            (
                link.server,
                replace(self.server_job(params, link), server=secrets.token_hex(8), timeout_s=_LONGEST_S),
            )
            for link in ([] if params.is_existing else links)
        ]

        def wait_until_gone(server: tuple[Target, Job]) -> None:
            target, job = server
            with starting(target):  # with a Cancel of its own, since it also follows a stop
                run_job(target, Job(timeout_s=STOP_S, folder=job.folder, awaits=job.server), Cancel())

        started = {job.server: threading.Event() for _, job in jobs}
        serving = [partial(_serve, target, job, started[job.server].set) for target, job in jobs]
        try:
            with WorkerGroup(serving) as workers:

                def still_runs() -> None:
                    workers.wait(0, cancel)

                def have_started() -> bool:
                    still_runs()
                    return all(event.is_set() for event in started.values())

                # Asking a server that is still being made would only take a small machine's CPU from that.
                with _unpaced(target for target, _ in jobs):
                    cancel.wait_for(
                        have_started, MAKE_S, "The private server could not be set up", every_s=0.1
                    )
                try:
                    yield still_runs
                except PatchCostError:
                    workers.wait(1, cancel)  # a server's own last words say more than its client's
                    raise
                still_runs()
        except BaseException:
            with suppress(PatchCostError):  # the first failure is the one to tell
                in_parallel(wait_until_gone, jobs)
            raise
        in_parallel(wait_until_gone, jobs)


@contextmanager
def _unpaced(targets: Iterable[Target]) -> Iterator[None]:
    with ExitStack() as stack:
        for target in targets:
            stack.enter_context(starting(target))
        yield


def _serve(target: Target, job: Job, started: Callable[[], None], stop: Cancel) -> None:
    try:
        run_job(target, job, stop, started)
    except (Unreachable, TimedOut) as error:  # which would be taken for a server that is not ready yet
        raise PatchCostError(f"The private server on {target.name} was lost. {error}") from None
    raise PatchCostError(f"The private server on {target.name} stopped by itself.")
