"""A step in words: what it runs, what it did, and what the machines said."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from patchcost.analysis import wording
from patchcost.drivers import registry
from patchcost.errors import BadInput
from patchcost.mitigations.catalogue import vulnerability
from patchcost.model.fact_titles import fact_text, fact_title
from patchcost.model.titles import metric_title
from patchcost.runs import events
from patchcost.runs.journal import Entry, of_kind
from patchcost.runs.ledger import is_setting
from patchcost.runs.progress import StepProgress
from patchcost.wording import duration, number, shown
from patchcost_ui.desktop.charts.words import clock
from patchcost_ui.desktop.theme import Tone

MOST_LINES = 500
_LONGEST = 2000
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("proved", "pass", "mitigated"), "good"),
    **dict.fromkeys(("unknown", "written", "attested", "warn", "partial"), "warn"),
    **dict.fromkeys(("contradicted", "fail", "vulnerable"), "bad"),
}
_UNDO = {"snapshot": "A snapshot undoes it.", "irreversible": "It cannot be undone."}
_BOOTS = {
    "cold_boot": "powered off and on",
    "reboot": "reboot",
    "operator": "power cycle by the operator",
    "forked": "an instant clone",
}
_SECTIONS = {
    "Results": ("output",),
    "Proof": ("proof", "caveat"),
    "What it did": ("question", "answer", "intent", "changed", "restored", "boot"),
    "As found": ("original",),
    "Evidence": ("evidence",),
    "Preflight": ("check",),
}


class Line(NamedTuple):
    """`lead` is coloured by `tone`. A line with no `text` is a heading."""

    lead: str
    text: str = ""
    tone: Tone = "muted"


def _value(value: Any) -> str:
    return value if isinstance(value, str) and value else shown(value)


def _label(key: str, titles: Mapping[str, str]) -> str:
    """`titles` are those that the step's own changes gave their keys."""
    if is_setting(key):
        with suppress(BadInput):  # a bundle may come from a platform that is not installed here
            return f"{registry.setting_spec(key).title} ({key})"
    return titles.get(key, key)


def _lines(entry: Entry, titles: Mapping[str, str]) -> Iterator[Line]:
    on = f"{entry.machine}: " if entry.machine else ""
    match entry.details:
        case events.ClaimChecked() | events.Checked() as checked:
            tone = _TONES.get(checked.outcome, "muted")
            subject = vulnerability(checked.subject).title
            yield Line(checked.outcome.capitalize(), f"{on}{subject}: {checked.detail}", tone)
        case events.Caveat(_, message):
            yield Line("Caveat", message, "warn")
        case events.Question(text, kind):
            yield Line("Asked", text.partition("\n")[0] if kind == "confirm" else text)
        case events.Answer(_, text):
            yield Line("Answered", _value(text))
        case events.Intent(title=title):
            yield Line("Changing", f"{on}{title}")
        case events.Changed(key, state):
            yield Line("Read back", f"{on}{_label(key, titles)} = {_value(state)}")
        case events.Original(key, state):
            yield Line("Found", f"{on}{_label(key, titles)} = {_value(state)}")
        case events.Restored(key):
            yield Line("Restored", f"{on}{_label(key, titles)}", "good")
        case events.Booted(how, before, after):
            yield Line("Booted", f"{on}{_BOOTS[how]}; boot ID {before or 'unknown'} → {after or 'unknown'}")
        case events.Output(scores=scores):
            for score in scores:
                labels = f" ({wording.label_text(score.labels)})" if score.labels else ""
                yield Line(f"{on}{metric_title(score.metric)}{labels}", f"{number(score.value)} {score.unit}")
        case events.EvidenceRead() as read:
            evidence = read.evidence
            yield Line(entry.machine, f"boot ID {evidence.boot_id or 'unknown'}", "accent")
            for name, status in evidence.mitigations.items():
                state = status.state.replace("_", " ").capitalize()
                said = f"{vulnerability(name).title}: {status.detail}".removesuffix(": ")
                yield Line(state, said, _TONES.get(status.state, "muted"))
            for name, value in evidence.facts.items():
                yield Line(fact_title(name), fact_text(name, value) or "None")


def _all_lines(
    progress: StepProgress, entries: Sequence[Entry], voids: Sequence[str], why_skipped: str
) -> Iterator[Line]:
    step = progress.step
    yield Line(step.title)
    if why_skipped:
        yield Line("Skipped", why_skipped)
    elif progress.started_at is None:
        yield Line(
            "Not begun", f"About {duration(step.estimate_s)}. {_UNDO.get(step.undo or '', '')}".strip()
        )
    else:
        took_s = (progress.ended_at or 0) - progress.started_at
        took = f", for {duration(took_s)}" if took_s >= 1 else ""
        yield Line("Began", f"{clock(progress.started_at)}{took}. {_UNDO.get(step.undo or '', '')}".strip())
    if progress.message:
        failed = progress.state == "failed"
        yield Line("Failed" if failed else "Done", progress.message, "bad" if failed else "good")
    for reason in voids:
        yield Line("Discarded trial", reason, "warn")
    if step.commands:
        yield Line("Commands")
        yield from (Line("›", command) for command in step.commands)
    titles = {intent.key: intent.title for _, intent in of_kind(entries, events.Intent)}
    for title, kinds in _SECTIONS.items():
        if fitting := [entry for entry in entries if entry.event in kinds]:
            yield Line(title)
            for entry in fitting:
                yield from _lines(entry, titles)


def account(
    progress: StepProgress, entries: Sequence[Entry], voids: Sequence[str] = (), why_skipped: str = ""
) -> list[Line]:
    """`voids` are the reasons why attempts at the step's trial did not count."""
    lines = list(islice(_all_lines(progress, entries, voids, why_skipped), MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        lines[-1] = Line("…", "There is more. The run's bundle holds all of it.")
    return [
        line._replace(text=f"{line.text[:_LONGEST]}…") if len(line.text) > _LONGEST else line
        for line in lines
    ]
