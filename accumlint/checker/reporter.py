"""From faults to findings: selection, suppression, positions and proved fixes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from accumlint.checker.analysis import Analysis
from accumlint.checker.fix_search import FixResult, companions, find_fix
from accumlint.checker.judging import Key, own_statement
from accumlint.checker.linter import Spared
from accumlint.checker.loops import Gap
from accumlint.config import catalogue
from accumlint.program import nodes
from accumlint.rule_api.faults import Fault
from accumlint.text.findings import Finding, Label, Report, Severity, Span
from accumlint.text.suppression import Suppression, suppressions_in

_UNUSED_SUPPRESSION = "ACC002"
_NOT_JUDGED = "ACC003"


class Reporter:
    def __init__(self, analysis: Analysis, spared: Spared | None = None) -> None:
        self.analysis, self._program, self._spared = analysis, analysis.program, spared
        self.source, self._codes = analysis.program.source, analysis.context.codes
        self._suppressions = suppressions_in(self.source)
        self._names = {rule.code: rule.name for rule in catalogue.rules()}
        self._fixes: dict[Key, FixResult] = {}

    def unsparing(self) -> Reporter:
        return Reporter(self.analysis) if self._spared else self

    def report(self, *, with_fixes: bool = True) -> Report:
        findings = list(self._unused_suppressions())
        for key in self._distinct(self.reported):
            findings.append(self._finding(key, self._fix(key) if with_fixes else FixResult()))
        loops = self.analysis.loops
        if _NOT_JUDGED in self._codes:
            gaps = (gap for gap in self._gaps() if not self._comments_on(_NOT_JUDGED, [gap.node]))
            findings += map(self._gap_finding, gaps)
        findings.sort(key=lambda finding: (finding.primary.span, finding.code))
        return Report(
            tuple(findings),
            len(loops.understood),
            tuple(Label(self._span(gap.node), gap.reason) for gap in loops.unread),
            tuple(self.analysis.project.consulted),
            tuple(Label(self._span(gap.node), _message(gap)) for gap in loops.partial),
            len({gap.header for gap in loops.partial}),
        )

    def mending(self, key: Key) -> tuple[FixResult, list[Finding]]:
        """A fault's fix, and the findings that it mends."""
        result = self._fix(key)
        return result, [self._finding(k, result) for k in self._distinct(self._companions(key))]

    def after(self, analysis: Analysis) -> Reporter:
        """The reporter for an edited source."""
        return Reporter(analysis, self._spared)

    @cached_property
    def reported(self) -> list[Key]:
        """The selected faults, unless suppressed or spared, by code and then by position."""
        faults = self.analysis.faults
        keys = (k for k in faults if k[0] in self._codes and not self._suppressing(k))
        return self._not_spared(sorted(keys, key=lambda key: (key[0], self._span(key[1]))))

    def _not_spared(self, keys: list[Key]) -> list[Key]:
        if not self._spared:
            return keys
        findings = {self._cause(k): self._finding(k, FixResult()) for k in self._distinct(keys)}
        spared = self._spared(self.source, findings.values())
        return [key for key in keys if findings[self._cause(key)] not in spared]

    def _distinct(self, keys: list[Key]) -> list[Key]:
        """Two steps under one faulty guard are one finding."""
        first: dict[Key, Key] = {}
        for key in keys:
            first.setdefault(self._cause(key), key)
        return list(first.values())

    def _cause(self, key: Key) -> Key:
        return key[0], self.analysis.faults[key].cause or key[1]

    def _companions(self, key: Key) -> list[Key]:
        return companions(self.analysis, key, self.reported)

    def _fix(self, key: Key) -> FixResult:
        """Only the first answer has the fixed source's analysis, which is too large to keep."""
        if key in self._fixes:
            return self._fixes[key]
        group = self._companions(key)
        result = find_fix(self.analysis, group, lambda later: self.after(later).reported)
        self._fixes.update(dict.fromkeys(group, replace(result, after=None)))
        return result

    def _finding(self, key: Key, result: FixResult) -> Finding:
        fault = self.analysis.faults[key]
        related = (pair for pair in fault.related if self._program.holds(pair[0]))
        return Finding(
            code=key[0],
            severity=fault.severity,
            message=fault.message,
            primary=Label(self._span(key[1]), fault.label),
            related=tuple(Label(self._span(other), text) for other, text in related),
            help=f"{fault.help}, but {result.obstacle}" if result.obstacle else fault.help,
            evidence=fault.evidence,
            fix=result.fix,
            origin=self._origin(fault),
            is_echo=fault.event.at.statement in self.analysis.effects.foreign,
        )

    def _origin(self, fault: Fault) -> str:
        at = fault.event.at
        home = self.analysis.project.outline_of(at.statement).path
        return f"{home} {getattr(at.statement.function, 'name', '')} {at.node.code}"

    def _gaps(self) -> list[Gap]:
        loops = self.analysis.loops
        return [gap for gap in (*loops.unread, *loops.partial) if gap.is_training]

    def _gap_finding(self, gap: Gap) -> Finding:
        label = Label(self._span(gap.node), "not judged")
        return Finding(_NOT_JUDGED, Severity.NOTE, _message(gap), label, help=gap.remedy)

    def _suppressing(self, key: Key) -> list[Suppression]:
        """The comments for this rule on any line of the flagged statement or test."""
        fault = self.analysis.faults[key]
        statement = own_statement(self.analysis.effects, fault.event)
        return self._comments_on(key[0], [key[1], *filter(None, [statement])])

    def _comments_on(self, code: str, subjects: list[nodes.Node]) -> list[Suppression]:
        if not self._suppressions:
            return []
        spans = map(self._span, subjects)
        rows = [
            self.source.position(offset)[0] for span in spans for offset in (span.start, span.end)
        ]
        lines = range(min(rows), max(rows) + 1)
        return [s for s in self._suppressions if s.covers(lines, code, self._names[code])]

    def _unused_suppressions(self) -> Iterator[Finding]:
        if _UNUSED_SUPPRESSION not in self._codes:
            return
        used = {found for key in self.analysis.faults for found in self._suppressing(key)}
        used.update(
            found for gap in self._gaps() for found in self._comments_on(_NOT_JUDGED, [gap.node])
        )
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


def _message(gap: Gap) -> str:
    subject = f"the loop's {gap.aspect.value}" if gap.aspect else "the loop"
    return f"{subject} was not judged: {gap.reason}"
