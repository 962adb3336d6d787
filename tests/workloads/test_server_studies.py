"""What a study may say of servers, clients and a command's numbers. Nothing is contacted."""

import pytest

from patchcost.errors import BadInput
from patchcost.model.machine import Machine
from patchcost.study import editing
from patchcost.study.file import parse_study
from patchcost.workloads.kinds.command import Command, CommandParams
from tests.lab.running import plan_for
from tests.lab.tool_outputs import WRK

STUDY = """
name = "Servers"
baseline = "first"
cold_boot = false
roles = {{ server = {{}}, load = {{ client = true }} }}
scenarios = [{{ name = "first" }}]
workloads = [{{ role = "server", {} }}]
"""


@pytest.fixture
def review(lab):
    names = "web1", "web2", "sender1", "sender2"
    lab.inventory.save(
        [Machine(name, "host", "linux", f"{name}.example", facts={"threads": 8}) for name in names]
    )

    def commands(workload, servers=1, clients=1):
        plan = plan_for(lab, STUDY.format(workload), server=names[:servers], load=names[2 : 2 + clients])
        return "\n".join(next(step for step in plan.steps if step.kind == "test").commands)

    return commands


def test_the_review_shows_a_load_that_is_sized_by_the_cpus(review):
    assert "-c 32 -j 4" in review('kind = "pgbench"') and "-h 127.0.0.1" in review('kind = "pgbench"')
    shown = review('kind = "http", client = "load"', servers=2, clients=2)
    assert (
        "web2: (from sender2) wrk -v --latency -d30s --timeout=30s -c128 -t8 http://web2.example:PORT/page"
        in shown
    )


def test_the_review_spreads_nginxs_connections_and_says_which_commands_are_never_root(review):
    assert ":PORT reuseport " in review('kind = "http"')
    shown = review('kind = "pgbench", setup_sql = "SELECT 1"')
    assert "never as root) initdb" in shown and "(its data) psql" in shown


def test_an_existing_database_is_never_initialised_or_vacuumed(review):
    shown = review('kind = "pgbench", database = "shop"')
    assert "pgbench -n " in shown and " -i " not in shown and "initdb" not in shown


@pytest.mark.parametrize(
    ("workload", "counts", "said"),
    [
        ('kind = "http", client = "lod"', (), "Did you mean 'load'"),
        ('kind = "http", client = "server"', (), "both server and client"),
        ('kind = "http", client = "load"', (1, 2), "2 clients for 1 server"),
        ('kind = "http", url = "http://shop.example/"', (2, 1), "all its load would go to shop.example"),
        ('kind = "http", client = "load", url = "http://localhost/"', (), "is that client itself"),
        ('kind = "http", url = "http://me:secret@shop.example/"', (), "would show in the process list"),
        ('kind = "http", url = "shop.example"', (), "give one such as"),
        ('kind = "pgbench", database = "password=secret"', (), "'database'"),
        (
            'kind = "pgbench", database = "shop", test = "tpcb-like"',
            (),
            "tick 'Let the test write to that database'",
        ),
        (
            'kind = "pgbench", database = "shop", setup_sql = "DROP TABLE t"',
            (),
            "only for the private server",
        ),
        ('kind = "pgbench", settings.data_directory = "/srv"', (), "to keep the server private"),
        ('kind = "pgbench", database = "shop", program = "other"', (), "must be a pgbench"),
        ('kind = "iperf3", address = "a; b"', (), "'address'"),
    ],
)
def test_what_is_refused(review, workload, counts, said):
    with pytest.raises(BadInput, match=said):
        review(workload, *counts)


def test_a_client_is_a_client_role_and_the_same_in_every_scenario():
    text = STUDY.format('kind = "http", client = "load"')
    with pytest.raises(BadInput, match=r"sends the load' \(client = true\)"):
        parse_study(text.replace("client = true", ""))
    with pytest.raises(BadInput, match="the same in all"):
        parse_study(
            text.replace('{ name = "first" }', '{ name = "first", workload_params.http.client = "" }')
        )


def test_the_client_follows_its_role_when_that_is_renamed_or_removed():
    use = {"kind": "http", "role": "server"}
    study = {"roles": {"server": {}}, "scenarios": [], "workloads": [use]}
    editing.add_client_role(study, use)
    editing.rename_role(study, "client", "sender")
    assert use["client"] == "sender" and editing.role_is_used(study, "sender")
    editing.remove_role(study, "sender")
    assert study["workloads"] == [{"kind": "http", "role": "server"}]


def numbers(*metrics, **own):
    params = CommandParams(command="wrk", metrics=metrics, **own)
    Command().refuse_unsound(params, WRK.encode())
    return {score.metric: (score.value, score.unit) for score in Command().parse(params, WRK.encode())}


def test_a_command_gives_several_numbers_each_in_its_unit():
    assert numbers(
        {"metric": "rate", "pattern": r"Requests/sec:\s+([\d.]+)"},
        {"metric": "p50", "pattern": r" 50%\s+([\d.]+)", "unit": "ms"},
        {"metric": "p90", "pattern": r" 90%\s+(\S+)", "unit": "µs"},
        {"metric": "p99", "pattern": r" 99%\s+([\d.]+)", "unit": "ms"},
        {"metric": "each", "pattern": r"Req/Sec\s+([\d.]+)"},
        {"metric": "all", "pattern": r"(\d+)(?= requests)"},
    ) == {
        "rate": (2500.5, ""),
        "p50": (0.64, "ms"),
        "p90": (1500, "µs"),
        "p99": (1020, "ms"),
        "each": (1250, ""),
        "all": (25005, ""),
    }
    assert numbers(pattern=r" 99%\s+(\S+)", unit="ms") == {"score": (1020, "ms")}


def test_a_printed_unit_is_not_passed_over():
    with pytest.raises(BadInput, match="Give it a 'unit'"):
        numbers({"metric": "p99", "pattern": r" 99%\s+([\d.]+)"})
    with pytest.raises(BadInput, match="cannot be converted"):
        numbers({"metric": "p99", "pattern": r" 99%\s+([\d.]+)", "unit": "MB"})
    with pytest.raises(BadInput, match=r"has 1\.02 s, but"):
        numbers(pattern=r" 99%\s+([\d.]+)", unit="ms")
    with pytest.raises(ValueError, match="two numbers are called"):
        numbers({"metric": "a", "pattern": "1"}, {"metric": "a", "pattern": "2"})


@pytest.mark.parametrize("pattern", [r" 50%\s+([\d.]+)", r"Req/Sec\s+([\d.]+)"])
def test_wrks_changing_units_are_not_passed_over_even_without_a_unit(pattern):
    with pytest.raises(BadInput, match="changes that unit from run to run"):
        numbers(pattern=pattern)
    assert numbers(pattern=r"(\d+)(?= requests)") == {"score": (25005, "")}


def test_errors_in_a_commands_wrk_void_it_too():
    output = WRK.replace("Requests/sec:", "  Non-2xx or 3xx responses: 5001\nRequests/sec:").encode()
    own = {"command": "wrk", "pattern": r"Requests/sec:\s+([\d.]+)"}
    with pytest.raises(BadInput, match="5,001 errors, or 20%"):
        Command().refuse_unsound(CommandParams(**own), output)
    Command().refuse_unsound(CommandParams(**own, max_error_pct=25), output)


def test_a_command_without_a_pattern_may_give_the_primary_metric_by_its_format(lab, review):
    text = 'primary_metric = "p99_latency"' + STUDY.format('kind = "command", command = "wrk"')
    assert plan_for(lab, text, server=["web1"], load=["sender1"]).steps
    with pytest.raises(BadInput, match="No workload of the study measures"):
        plan_for(lab, text.replace('"wrk"', '"wrk", pattern = "1"'), server=["web1"], load=["sender1"])
