"""From faults to findings: selection, suppression, positions and proved fixes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from accumlint.checker.analysis import Analysis
from accumlint.checker.fix_search import proved_fix
from accumlint.checker.judging import Key, own_statement
from accumlint.config import catalogue
from accumlint.program import nodes
from accumlint.rule_api.faults import Fault
from accumlint.text.findings import Finding, Label, Report, Severity, Span
from accumlint.text.suppression import Suppression, suppressions_in

_UNUSED_SUPPRESSION = "ACC002"


class Reporter:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._program = analysis, analysis.program
        self.source, self._codes = analysis.program.source, analysis.context.codes
        self._suppressions = suppressions_in(self.source)
        self._names = {rule.code: rule.name for rule in catalogue.rules()}

    def report(self) -> Report:
        findings = list(self._unused_suppressions())
        for finding, key in self._findings():
            proved = proved_fix(self._analysis, key, unsafe=True)
            findings.append(replace(finding, fix=proved[0] if proved else None))
        findings.sort(key=lambda finding: (finding.primary.span, finding.code))
        reasons = dict(self._analysis.unread_loops())
        unread = tuple(Label(self._span(loop), why) for loop, why in reasons.items())
        loops = len(self._analysis.understood_loops - reasons.keys())
        return Report(tuple(findings), loops, unread, tuple(self._analysis.project.consulted))

    def first_fix(self, *, unsafe: bool) -> tuple[Finding, Reporter] | None:
        """A finding that can be fixed, and the reporter for the source after that fix."""
        for finding, key in self._findings():
            if proved := proved_fix(self._analysis, key, unsafe=unsafe):
                return replace(finding, fix=proved[0]), Reporter(proved[1])
        return None

    def _findings(self) -> Iterator[tuple[Finding, Key]]:
        for (code, node), fault in sorted(self._analysis.faults.items(), key=lambda f: f[0][0]):
            if code in self._codes and not self._suppressing(code, fault):
                primary = Label(self._span(node), fault.label)
                related = (pair for pair in fault.related if self._program.holds(pair[0]))
                labels = tuple(Label(self._span(other), text) for other, text in related)
                details = labels, fault.help, fault.evidence
                yield Finding(code, fault.severity, fault.message, primary, *details), (code, node)

    def _suppressing(self, code: str, fault: Fault) -> list[Suppression]:
        """The comments for this rule on any line of the flagged statement or test."""
        statement = own_statement(self._analysis.effects, fault.event)
        if not (statement and self._suppressions):
            return []
        spans = [self._span(statement)]
        if self._program.holds(fault.event.at.node):
            spans.append(self._span(fault.event.at.node))
        rows = [
            self.source.position(offset)[0] for span in spans for offset in (span.start, span.end)
        ]
        lines = range(min(rows), max(rows) + 1)
        return [s for s in self._suppressions if s.covers(lines, code, self._names[code])]

    def _unused_suppressions(self) -> Iterator[Finding]:
        if _UNUSED_SUPPRESSION not in self._codes:
            return
        faults = self._analysis.faults.items()
        used = {found for (code, _), fault in faults for found in self._suppressing(code, fault)}
        # A rule that did not run may well have needed its comment.
        idle = [r for r in catalogue.rules() if not (r.default or r.code in self._codes)]
        not_judged = {word for rule in idle for word in (rule.code.lower(), rule.name)}
        for unused in self._suppressions:
            if unused not in used and unused.rule not in not_judged:
                subject = unused.rule.upper() if unused.rule[-1:].isdigit() else unused.rule
                message = f"this comment suppresses no {f'{subject} ' if subject else ''}finding"
                label = Label(unused.span, "suppresses nothing")
                yield Finding(
                    _UNUSED_SUPPRESSION, Severity.WARNING, message, label, help="remove it"
                )

    def _span(self, node: nodes.Node) -> Span:
        """A compound statement is shown by its first line."""
        span = self._program.span(node)
        if isinstance(node, nodes.Statement) and node.blocks:
            row, column = self.source.position(span.start)
            return Span(span.start, span.start + len(self.source.line(row)) - column + 1)
        return span
