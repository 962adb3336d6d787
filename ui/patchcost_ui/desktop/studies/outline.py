"""A study at a glance: what it needs, compares and measures."""

from collections.abc import Iterable, Iterator

from PySide6.QtWidgets import QWidget

from patchcost.drivers.registry import platform_title
from patchcost.study.editing import Values
from patchcost.workloads.registry import all_workloads
from patchcost_ui.desktop.studies.configure import setting_text
from patchcost_ui.desktop.studies.patch import change_title, changes_of
from patchcost_ui.desktop.studies.step import summary
from patchcost_ui.desktop.widgets import Label, column, heading, holder

Section = tuple[str, list[tuple[str, str]]]
"""A title, and lines with a note each."""


def _changes(scenario: Values) -> str:
    patches = [change_title(change) for change in changes_of(scenario)]
    settings = [
        setting_text(key, value)
        for of_role in scenario.get("settings", {}).values()
        for key, value in of_role.items()
    ]
    return "; ".join(dict.fromkeys([*patches, *settings])) or summary(scenario)


def sections(study: Values) -> Iterator[Section]:
    """For tasks: the first call imports every platform and workload."""
    yield (
        "Machines that it needs",
        [
            (
                role + (f" · {platform_title(spec['platform'])}" if spec.get("platform") else ""),
                spec.get("description", ""),
            )
            for role, spec in study["roles"].items()
        ],
    )
    yield (
        "Scenarios",
        [
            (
                scenario["name"]
                + (" (the baseline)" if scenario["name"] == study["baseline"] != "Baseline" else ""),
                scenario.get("description") or _changes(scenario),
            )
            for scenario in study["scenarios"]
        ],
    )
    titles = {workload.kind: workload.title for workload in all_workloads()}
    measured = [
        (titles.get(use["kind"], use["kind"]), use.get("name", "")) for use in study.get("workloads", [])
    ]
    yield (
        "Workloads",
        [(title, name and f"Called '{name}'") for title, name in measured] or [("None yet", "")],
    )
    if published := study.get("published"):
        yield "Shown beside the figures of", [(published.get("credit", ""), published.get("url", ""))]


def outline(parts: Iterable[Section]) -> QWidget:
    layout = column(spacing=2)
    for title, lines in parts:
        layout.addSpacing(10)
        layout.addWidget(heading(title, 3))
        for line, note in lines:
            layout.addSpacing(2)
            layout.addWidget(Label(line))
            if note:
                layout.addWidget(Label(note, "muted", scale=0.92))
    return holder(layout)
