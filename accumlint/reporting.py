"""From faults to findings: selection, suppression, positions and proved fixes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from accumlint import catalogue
from accumlint.analysis import Analysis
from accumlint.faults import Fault
from accumlint.findings import Finding, Fix, Label, Report, Span
from accumlint.fixing import proof
from accumlint.fixing.moves import Moves
from accumlint.program import nodes
from accumlint.program.parsed import ParseError
from accumlint.suppression import is_suppressed


class Reporter:
    def __init__(self, analysis: Analysis, codes: frozenset[str]) -> None:
        self._analysis, self._codes = analysis, codes
        self._program = analysis.program
        self.source = analysis.program.source

    def report(self) -> Report:
        findings = []
        for finding, fault in self._findings():
            proved = self._proved_fix(finding.code, fault, unsafe=True)
            findings.append(replace(finding, fix=proved[0] if proved else None))
        findings.sort(key=lambda finding: (finding.primary.span, finding.code))
        unread = [Label(self._span(loop), why) for loop, why in self._analysis.unread_loops()]
        return Report(tuple(findings), len(self._analysis.understood_loops), tuple(unread))

    def first_fix(self, *, unsafe: bool) -> tuple[Finding, Reporter] | None:
        """A finding that can be fixed, and the reporter for the source after that fix."""
        for finding, fault in self._findings():
            if proved := self._proved_fix(finding.code, fault, unsafe=unsafe):
                return replace(finding, fix=proved[0]), Reporter(proved[1], self._codes)
        return None

    def _findings(self) -> Iterator[tuple[Finding, Fault]]:
        names = {rule.code: rule.name for rule in catalogue.rules()}
        for (code, node), fault in sorted(self._analysis.faults.items(), key=lambda f: f[0][0]):
            statement = fault.event.at.statement
            if code in self._codes and not is_suppressed(
                self.source, self._span(statement), code, names[code]
            ):
                primary = Label(self._span(node), fault.label)
                related = tuple(Label(self._span(other), text) for other, text in fault.related)
                details = related, fault.help, fault.evidence
                yield Finding(code, fault.severity, fault.message, primary, *details), fault

    def _span(self, node: nodes.Node) -> Span:
        """A compound statement is shown by its first line."""
        span = self._program.span(node)
        if isinstance(node, nodes.Statement) and node.blocks:
            row, column = self.source.position(span.start)
            return Span(span.start, span.start + len(self.source.line(row)) - column + 1)
        return span

    def _proved_fix(self, code: str, fault: Fault, *, unsafe: bool) -> tuple[Fix, Analysis] | None:
        if not (fault.repairs and self.source.lossless):
            return None
        tried = set()
        for repair in fault.repairs(
            Moves(self._program, self._analysis.effects, self._analysis.timelines)
        ):
            edits = tuple(sorted(repair.edits))
            overlap = any(a.span.end > b.span.start for a, b in pairwise(edits))
            if edits in tried or overlap or not (repair.safe or unsafe):
                continue
            tried.add(edits)
            try:
                after = Analysis(self.source.edited(edits))
            except ParseError:
                continue
            if proof.holds(self._analysis, after, code, repair):
                return Fix(repair.title, repair.safe, edits), after
        return None
