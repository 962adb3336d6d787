"""Puts titles where a result has the kind of a workload or the name of a vulnerability.

Results and reports keep the kinds, because bundles store their words and verifying compares them.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from patchcost.analysis.model import Comparison, Result
from patchcost.mitigations.catalogue import vulnerability
from patchcost.runs.record import RunRecord
from patchcost.sharing.report.document import Block, Bullets, Cell, Table, Text
from patchcost.workloads.loads import all_loads
from patchcost.workloads.registry import built_in_workloads

_WORKLOAD = re.compile(r"(?:(?<= \()|(?<= with ))\w+(?= on |[,)])|^\w+(?= on )")
"""Where `wording.subject` and `wording.place` put it."""
_FIRST_WORD = re.compile(r"^\w+(?= on |,|$)")
_ATTESTED = re.compile(r"^\w+(?=: (?:mitigated|partial|vulnerable|not affected|unknown)$)", re.MULTILINE)
_UNPROVED = re.compile(r"^([^:]+: )(\w+)(?= )")


class KindTitles:
    """A name that the admin gave to a workload, a role, a scenario or a machine stays as it is."""

    def __init__(self, record: RunRecord) -> None:
        known = built_in_workloads()
        self._titles: dict[str, str] = {}
        self._own_names = {entry.machine for entry in record.journal}
        if record.plan:
            study = record.plan.study
            unnamed = (use.kind for use in study.workloads if not use.name and use.kind in known)
            self._titles = {kind: known[kind].title for kind in unnamed}
            self._own_names |= {*study.roles, *(scenario.name for scenario in study.scenarios)}

    def in_text(self, text: str) -> str:
        def title(word: re.Match[str]) -> str:
            return word[0] if word[0] in self._own_names else self._titles.get(word[0], word[0])

        return _WORKLOAD.sub(title, text)

    def in_sentences(self, result: Result) -> Result:
        findings = []
        for finding in result.findings:
            message = self.in_text(finding.message)
            if finding.code == "unverified_state":
                message = _UNPROVED.sub(lambda found: found[1] + vulnerability(found[2]).title, message)
            findings.append(replace(finding, message=message))
        return replace(
            result,
            sentence=self.in_text(result.sentence),
            sentence_detail=self.in_text(result.sentence_detail),
            sizing_note=self.in_text(result.sizing_note),
            findings=findings,
        )

    def in_labels(self, result: Result) -> Result:
        """For charts. A workload that the metric implies keeps its kind, by which its name is left out."""

        def titled(comparison: Comparison) -> Comparison:
            kind = comparison.labels.get("workload", "")
            if kind not in self._titles or comparison.metric in built_in_workloads()[kind].own_metrics():
                return comparison
            return replace(comparison, labels={**comparison.labels, "workload": self._titles[kind]})

        return replace(result, comparisons=[titled(comparison) for comparison in result.comparisons])

    def in_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            match block:
                case Table():
                    yield self.in_table(block)
                case Text(text, "note"):
                    yield replace(block, text=self.in_text(text))
                case Bullets(items):
                    yield Bullets([self.in_text(item) for item in items])
                case _:
                    yield block

    def in_table(self, table: Table) -> Table:
        rows = [
            [replace(row[0], text=self._at_the_start(row[0].text))]
            if len(row) == 1
            else [self._in_cell(cell, column) for cell, column in zip(row, table.columns, strict=False)]
            for row in table.cells()
        ]
        return replace(table, columns=[self.in_text(column) for column in table.columns], rows=rows)

    def _at_the_start(self, text: str) -> str:
        return _FIRST_WORD.sub(lambda word: self._titles.get(word[0], word[0]), text)

    def _in_cell(self, cell: Cell, column: str) -> Cell:
        match column:
            case "Workload" if cell.text in self._titles:
                return Cell(self._titles[cell.text], note=cell.text)
            case "Background load":
                loads = {load.kind: load.title for load in all_loads()}
                return Cell(_FIRST_WORD.sub(lambda word: loads.get(word[0], word[0]), cell.text))
            case "Checked":
                return replace(cell, text=vulnerability(cell.text).title)
            case "Finding":
                return replace(cell, text=_ATTESTED.sub(lambda word: vulnerability(word[0]).title, cell.text))
            case "Metric":
                return replace(cell, text=self.in_text(cell.text), note=self.in_text(cell.note))
        return cell
