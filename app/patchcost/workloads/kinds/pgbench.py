"""PostgreSQL under pgbench."""

import posixpath
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from patchcost.drivers.lab import Target
from patchcost.errors import BadInput, Cancelled, LoginRefused, PatchCostError, Unreachable
from patchcost.formats import pgbench
from patchcost.formats.service_scores import ERROR_PCT
from patchcost.formats.text import decode
from patchcost.model.machine import Credential
from patchcost.model.remedies import EditStudy, ReplaceSecret, with_remedies
from patchcost.workloads.fields import ADVANCED, MULTILINE, Program
from patchcost.workloads.remote import GRACE_S, SCRATCH, Job, run_job
from patchcost.workloads.server import READY_S, Link, ServerWorkload
from patchcost.workloads.server_params import RequestParams

PLACES = ("/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/lib/postgresql*/bin", "/usr/local/pgsql/bin")
"""Debian's, those of PostgreSQL's own RPMs, SUSE's, and that of a build from source."""
LOGGED = 20_000
"""About how many transactions are logged for the percentiles. Logging all would slow a fast server down."""
MB_PER_SCALE = 16
_OWN_USER, _OWN_DATABASE = "patchcost", "postgres"

_Name = Annotated[str, StringConstraints(pattern=r"^(\w[\w .@$-]*)?$", max_length=63)]
"""Never a connection string, which could hold a password."""
_Setting = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][\w.]*$")]
_FIXED = ("listen_addresses", "port", "hba_file", "data_directory", "config_file", "unix_socket_directories")


class PgbenchParams(RequestParams):
    test: Literal["select-only", "tpcb-like", "simple-update"] = Field(
        "select-only", description="The two that write mostly measure the disk"
    )
    scale: int = Field(
        0,
        ge=0,
        le=100_000,
        description="100,000 rows each; 0 chooses. Not for an existing server",
        json_schema_extra=ADVANCED,
    )
    protocol: Literal["prepared", "extended", "simple"] = Field("prepared", json_schema_extra=ADVANCED)
    script: str = Field(
        "",
        title="Your own script",
        description="A pgbench script, in place of the test",
        json_schema_extra=ADVANCED | MULTILINE,
    )
    setup_sql: str = Field(
        "",
        title="SQL to run first",
        description="For the private server only",
        json_schema_extra=ADVANCED | MULTILINE,
    )
    settings: dict[_Setting, str | int | float | bool] = Field(
        {},
        title="Server settings",
        description="For the private server, such as shared_buffers = 1GB",
        json_schema_extra=ADVANCED,
    )
    database: _Name = Field(
        "",
        title="Existing database",
        description="Use this database of a running server, in place of a private one",
        json_schema_extra=ADVANCED,
    )
    user: _Name = Field(
        "", title="Its user", description="Default: the login's name", json_schema_extra=ADVANCED
    )
    ask_password: bool = Field(False, title="Ask for that user's password", json_schema_extra=ADVANCED)
    allow_writes: bool = Field(False, title="Let the test write to that database", json_schema_extra=ADVANCED)
    program: Program = "pgbench"
    server_program: Program = "postgres"

    @property
    def is_existing(self) -> bool:
        return bool(self.database)

    @property
    def credential(self) -> Credential:
        """Tied to the address, so that someone else's study cannot send a stored password elsewhere."""
        place = f"{self.address or 'the server'}:{self.port or Pgbench.usual_port}/{self.database}"
        return Credential(place, "login", f"PostgreSQL's user {self.user}".strip(), uses_password=True)

    @model_validator(mode="after")
    def _fits_its_server(self) -> Self:
        others = (
            ("scale", "setup_sql", "settings") if self.database else ("user", "ask_password", "allow_writes")
        )
        if given := [name for name in others if getattr(self, name)]:
            which = "the private server" if self.database else "an existing 'database'"
            raise ValueError(f"'{given[0]}' is only for {which}")
        if self.database and self.test != "select-only" and not (self.script or self.allow_writes):
            raise ValueError(
                f"{self.test} changes the pgbench tables of '{self.database}'. "
                "To allow that, tick 'Let the test write to that database' (allow_writes)"
            )
        if self.database and not posixpath.basename(self.program).startswith("pgbench"):
            raise ValueError("'program' must be a pgbench, because the preflight tries the database with it")
        if fixed := [name for name in self.settings if name.lower() in _FIXED]:
            raise ValueError(f"PatchCost sets '{fixed[0]}' itself, to keep the server private")
        return self


def _connections(params: PgbenchParams, link: Link) -> int:
    return params.connections or 4 * link.server_cpus


def _scale(params: PgbenchParams, link: Link) -> int:
    """With fewer branches than connections, tpcb-like measures waiting for rows (pgbench's "Good Practices")."""
    return params.scale or max(10, _connections(params, link) if params.test == "tpcb-like" else 0)


def _beside_server(params: PgbenchParams, name: str) -> str:
    return posixpath.join(posixpath.dirname(params.server_program), name)


def _client_job(
    params: PgbenchParams,
    link: Link,
    commands: Sequence[Sequence[str]],
    files: dict[str, str],
    timeout_s: float,
) -> Job:
    """Each command gets the server's address. The password is in a file that only the login can read."""
    # An existing server on the machine itself is reached by its socket, where the login needs no password.
    by_socket = params.is_existing and not (link.is_remote or params.address)
    user = params.user if params.is_existing else _OWN_USER
    server = [
        *([] if by_socket else ["-h", link.address]),
        "-p",
        link.port_text,
        *(["-U", user] if user else []),
    ]
    env = {"LC_ALL": "C", "PGCONNECT_TIMEOUT": "60"}
    if params.is_existing and params.script and not params.allow_writes:
        env["PGOPTIONS"] = "-c default_transaction_read_only=on"
    secret_files = {}
    if link.password:
        escaped = link.password.replace("\\", "\\\\").replace(":", "\\:")
        secret_files["pgpass"], env["PGPASSFILE"] = f"*:*:*:*:{escaped}\n", f"{SCRATCH}/pgpass"
    argvs = [[*command, *server, params.database or _OWN_DATABASE] for command in commands]
    folder = "" if link.is_remote else params.folder
    return Job(argvs, timeout_s, folder, files, env=env, secret_files=secret_files, places=PLACES)


def _sampling_rate(warm_up: bytes, seconds: int) -> str:
    if not warm_up:
        return "RATE"
    scores = pgbench.parse(decode(warm_up)).measurements
    per_s = next((score.value for score in scores if score.metric == pgbench.HEADLINE), 0)
    return f"{max(1e-6, LOGGED / max(LOGGED, per_s * seconds)):.6f}"


class Pgbench(ServerWorkload[PgbenchParams]):
    kind = "pgbench"
    title = "PostgreSQL (pgbench)"
    description = (
        "Starts a private PostgreSQL, or uses yours, and measures it with pgbench. Install it first."
    )
    params = PgbenchParams
    format = pgbench.FORMAT
    own_labels = ("test", "scale", "mode", "clients", "threads")
    usual_port = 5432

    def metrics(self, params: PgbenchParams) -> Sequence[str]:
        return [
            pgbench.HEADLINE,
            *(f"{name}_latency" for name in ("mean", "p50", "p90", "p95", "p99")),
            ERROR_PCT,
        ]

    def estimate_s(self, params: PgbenchParams) -> float:
        return super().estimate_s(params) + (0 if params.is_existing else 5 + (params.scale or 10) / 2)

    def credentials(self, params: PgbenchParams) -> Sequence[Credential]:
        return [params.credential] if params.ask_password else []

    def password(self, params: PgbenchParams, server: Target) -> str:
        """A private server has one too, or any local user could act as the login through it."""
        if not params.is_existing:
            return secrets.token_hex(16)
        return server.lab.secrets.get(params.credential) if params.ask_password else ""

    def server_job(self, params: PgbenchParams, link: Link) -> Job:
        settings = {
            "max_connections": _connections(params, link) + 10,
            "shared_buffers": "256MB",
            **params.settings,
            "hba_file": f"{SCRATCH}/hba.conf",
        }
        create = [_beside_server(params, "initdb"), "-D", "data", "-U", _OWN_USER, "--pwfile=password"]
        serve = [params.server_program, "-D", "data", "-h", link.address, "-p", link.port_text, "-k", ""]
        return Job(
            [
                [*create, "--auth=scram-sha-256", "--locale=C", "--encoding=UTF8", "--no-sync"],
                [*serve, *(f"--{name}={value}" for name, value in settings.items())],
            ],
            folder=params.folder,
            files={"hba.conf": "host all all all scram-sha-256\n"},
            env={"LC_ALL": "C"},
            secret_files={"password": link.password},
            places=PLACES,
            needs_mb=100 + 2 * MB_PER_SCALE * _scale(params, link),  # with the log of its loading
            stop_signal="SIGQUIT",  # the immediate shutdown, which still frees shared memory
        )

    def filling_job(self, params: PgbenchParams, link: Link) -> Job:
        """The checkpoint keeps the writing of the new data out of the measurement."""
        scale, psql = (
            _scale(params, link),
            [_beside_server(params, "psql"), "-X", "-q", "-v", "ON_ERROR_STOP=1"],
        )
        commands = [
            [_beside_server(params, "pgbench"), "-i", "-q", "-s", str(scale)],
            [*psql, *(["-f", "setup.sql"] if params.setup_sql else []), "-c", "CHECKPOINT"],
        ]
        files = {"setup.sql": params.setup_sql} if params.setup_sql else {}
        return _client_job(
            params, replace(link, client=link.server), commands, files, 6 * READY_S + 10 * scale
        )

    def load_job(self, params: PgbenchParams, link: Link, seconds: int, warm_up: bytes | None = None) -> Job:
        """Without -n, pgbench would first vacuum its tables and empty pgbench_history."""
        connections = _connections(params, link)
        argv = [params.program, "-n", "-M", params.protocol, "-T", str(seconds)]
        argv += ["-c", str(connections), "-j", str(link.threads(params, connections))]
        argv += ["-f", "script.sql"] if params.script else ["-b", params.test]
        if params.script and not params.is_existing:  # pgbench reads the scale only for its own scripts
            argv += ["-s", str(_scale(params, link))]
        if warm_up is not None:
            argv += ["--log", f"--sampling-rate={_sampling_rate(warm_up, seconds)}"]
        files = {"script.sql": params.script} if params.script else {}
        return replace(
            _client_job(params, link, [argv], files, seconds + GRACE_S), collect_all="pgbench_log.*"
        )

    def greet(self, params: PgbenchParams, link: Link) -> str:
        """One read, which for pgbench's own tests also shows that an existing database has their tables."""
        needs_tables = params.is_existing and not params.script
        argv = [
            params.program,
            "-n",
            "-t",
            "1",
            *(["-b", "select-only"] if needs_tables else ["-f", "ping.sql"]),
        ]
        try:
            run_job(link.client, _client_job(params, link, [argv], {"ping.sql": "SELECT 1;\n"}, GRACE_S))
        except (Cancelled, BadInput):
            raise
        except PatchCostError as error:
            said = " ".join(str(error).split())
            if any(
                words in said for words in ("authentication failed", "no password supplied", "pg_hba.conf")
            ):
                refusal = LoginRefused(
                    f"{said} Check the database's user (user), and whether it needs a password (ask_password)."
                )
                again = map(ReplaceSecret, self.credentials(params))
                raise with_remedies(refusal, *again, EditStudy("Test", "ask_password")) from None
            if "pgbench_branches" in said:
                raise PatchCostError(
                    f"'{params.database}' has no pgbench tables that its user may read, and PatchCost makes none "
                    "in an existing database. Make them with pgbench -i, or give a 'script'."
                ) from None
            raise (PatchCostError if "does not exist" in said else Unreachable)(said) from None
        return ""


WORKLOADS = [Pgbench()]
