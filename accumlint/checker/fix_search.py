"""Finding a fault's fix: the first of its rule's candidates that is proved."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from accumlint.checker import proof
from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import Key
from accumlint.edits import split_lines
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.workbench import Workbench
from accumlint.program.effects import Effect
from accumlint.program.nodes import mentioned_names
from accumlint.program.parsed import ParseError
from accumlint.rule_api.faults import Fault, Repair
from accumlint.text.findings import Edit, Fix
from accumlint.text.source import Source


def proved_fix(before: Analysis, key: Key, *, unsafe: bool) -> tuple[Fix, Analysis] | None:
    """The fix, and the analysis of the source that it leaves."""
    fault, source = before.faults[key], before.program.source
    if (
        not (fault.repairs and source.lossless)
        or fault.event.at.statement in before.effects.foreign
    ):
        return None
    return _first_proved(before, key, unsafe) or _on_lines_of_their_own(before, key, unsafe)


def _first_proved(before: Analysis, key: Key, unsafe: bool) -> tuple[Fix, Analysis] | None:
    for repair in _candidates(before, before.faults[key]):
        if repair.safe or unsafe:
            with suppress(ParseError):
                after = _edited(before, repair.edits)
                if proof.holds(before, after, key, repair):
                    fix = Fix(repair.title, repair.safe, repair.edits, repair.changes_training)
                    return fix, after
    return None


def _on_lines_of_their_own(before: Analysis, key: Key, unsafe: bool) -> tuple[Fix, Analysis] | None:
    """Try again once the training calls no longer share lines with other statements."""
    fault, effects = before.faults[key], before.effects
    steps = fault.step.at.path if fault.step else ()
    scopes = {statement.function for statement in (*fault.event.at.path, *steps)}
    calls = [
        statement
        for statement in effects.statements
        if statement.function in scopes and not statement.blocks
        if effects.of([statement]) & Effect.EVENTS or "update" in mentioned_names(statement)
    ]
    breaks = split_lines.line_breaks(Layout(before.program), calls)
    if not breaks:
        return None
    apart = _edited(before, tuple(breaks))
    same_rule = ([k for k in analysis.faults if k[0] == key[0]] for analysis in (before, apart))
    twin = dict(zip(*same_rule, strict=False)).get(key)
    proved = _first_proved(apart, twin, unsafe) if twin else None
    if not proved:
        return None
    fix, after = proved
    edits = split_lines.edits_between(before.program.source, after.program.source)
    return replace(fix, edits=edits), after


def _candidates(analysis: Analysis, fault: Fault) -> Iterator[Repair]:
    tried = set()
    with suppress(Unfixable):
        bench = Workbench(Layout(analysis.program), analysis.effects, analysis.timelines)
        for repair in fault.repairs(bench) if fault.repairs else ():
            edits = tuple(sorted(repair.edits))
            if edits not in tried and all(a.span.end <= b.span.start for a, b in pairwise(edits)):
                tried.add(edits)
                yield replace(repair, edits=_with_the_same_end(analysis.program.source, edits))


def _with_the_same_end(source: Source, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
    """A file without a final line end stays so when its last line is moved."""
    if source.text.endswith(("\r", "\n")):
        return edits
    text = source.edited(edits).text
    trimmed = Source(text.rstrip("\r\n"))
    return edits if text == trimmed.text else split_lines.edits_between(source, trimmed)


def _edited(analysis: Analysis, edits: tuple[Edit, ...]) -> Analysis:
    return Analysis(analysis.program.source.edited(edits), analysis.context, analysis)
