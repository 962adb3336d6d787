"""The window gives titles to the kinds that a stored result keeps."""

from dataclasses import replace

from patchcost.analysis.model import Finding
from patchcost.operations.first_run import add_practice_lab
from patchcost.sharing.report.bars import bar_groups
from patchcost.sharing.report.document import Table
from patchcost_ui.desktop.results.opened import open_for_window
from tests.lab.practice import GUESTS, PTI
from tests.lab.running import run_study

MORE = """
[[workloads]]
kind = "cpu"
name = "disk"
role = "guests"
seconds = 0.01

[[workloads]]
kind = "context_switch"
role = "guests"
seconds = 0.01
"""


def test_kinds_get_titles_and_the_admins_own_names_and_the_report_stay(lab):
    add_practice_lab(lab)
    study = PTI.replace('"no PTI"', '"context_switch"') + MORE
    run = open_for_window(lab.home, run_study(lab, study, guests=GUESTS[:1]).id)
    where = "on practice-vm-1 (guests)"
    headings = [row[0].text for row in run.numbers["Against the baseline"].cells() if len(row) == 1]
    assert headings == [
        f"{name} {where}" for name in ("System-call benchmark", "disk", "Context-switch benchmark")
    ]
    assert f"syscall {where}" in run.report.html()
    assert run.groups[0].title == "System-call rate on practice-vm-1"

    titles, result = run.titles, run.result
    assert titles.in_text("CPU use on vm (syscall)") == "CPU use on vm (System-call benchmark)"
    assert titles.in_text("Change (context_switch)") == "Change (context_switch)"
    telemetry = replace(result.comparisons[0], metric="cpu_pct", title="")
    (group,) = bar_groups(titles.in_labels(replace(result, comparisons=[telemetry])))
    assert group.title == "CPU use on practice-vm-1 (System-call benchmark)"
    unproved = replace(result, findings=[Finding("unverified_state", "vm: spectre_v2 is not proved.")])
    assert titles.in_sentences(unproved).findings[0].message == "vm: Spectre variant 2 is not proved."
    table = Table(
        ["Background load", "Finding"], [["cpu on neighbours", "spectre_v2: partial\nmds: as I saw"]]
    )
    assert [cell.text for cell in titles.in_table(table).cells()[0]] == [
        "CPU load on neighbours",
        "Spectre variant 2: partial\nmds: as I saw",
    ]
