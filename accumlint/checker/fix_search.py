"""Finding a fault's fix: the first of its rule's candidates that is proved."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from accumlint.checker import proofs
from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import Key
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.edits import split_lines
from accumlint.edits.layout import Layout
from accumlint.edits.workbench import Workbench
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.program.parsed import ParseError
from accumlint.rule_api.faults import Fault, Repair
from accumlint.text.findings import Edit, Fix, Span
from accumlint.text.source import Source
from accumlint.timeline.events import CachedLoader, Fetch, Keep

# Set under test, so that a bug in building a fix is seen and does not only cost that fix.
STRICT = "ACCUMLINT_STRICT"
_DISPROVED = "no single edit was found after which the loop replays correctly"
_ELSEWHERE = "part of the loop is in another file, and other callers or subclasses may rely on this"
_ARMS = "another arm or optimizer has the same fault, and no fix"


@dataclass(frozen=True)
class FixResult:
    """A fix with the analysis of the source that it leaves, and why there is no better one."""

    fix: Fix | None = None
    after: Analysis | None = None
    obstacle: str = ""


def companions(analysis: Analysis, key: Key, keys: list[Key]) -> list[Key]:
    """The faults that share one fix with this one: its rule's, in other arms or optimizers."""
    fault = analysis.faults[key]
    group = _group_of(fault)
    near = (k for k in keys if k[0] == key[0] and _scope_of(analysis.faults[k]) == _scope_of(fault))
    others = (k for k in near if _group_of(analysis.faults[k]) == group)
    return list(others) if group else [key]


def find_fix(
    before: Analysis, keys: list[Key], reported: Callable[[Analysis], list[Key]]
) -> FixResult:
    """One fix for some companions. `reported` gives the faults that an analysis would report."""
    try:
        return _fix_all_arms(before, keys, reported)
    except Exception:
        if os.environ.get(STRICT):
            raise
        return FixResult(obstacle="building the fix failed with an internal error")


def _fix_all_arms(
    before: Analysis, keys: list[Key], reported: Callable[[Analysis], list[Key]]
) -> FixResult:
    key = keys[0]
    group, whole = _group_of(before.faults[key]), _fix_one(before, key)
    for _ in keys[1:]:
        if not (whole.fix and whole.after):
            break
        faults = whole.after.faults
        left = (
            k for k in reported(whole.after) if k[0] == key[0] and _group_of(faults[k]) == group
        )
        if not (other := next(left, None)):
            return FixResult(obstacle=_ARMS) if _lingers(whole.after, keys, group) else whole
        part = _fix_one(whole.after, other)
        if not (part.fix and part.after):
            return FixResult(obstacle=_ARMS)
        edits = split_lines.edits_between(before.program.source, part.after.program.source)
        fix = replace(whole.fix, safe=whole.fix.safe and part.fix.safe, edits=edits)
        whole = FixResult(fix, part.after, whole.obstacle)
    return whole


def _lingers(after: Analysis, keys: list[Key], group: object) -> bool:
    """Whether one of the faults is only refuted by the arm that was fixed, and is not gone."""
    calls = {(code, node.code) for code, node in keys}
    variants = (variant for found in after.explorations for variant in found.variants)
    return any(
        (code, node.code) in calls
        and _group_of(fault) == group
        and (code, node) not in after.faults
        for variant in variants
        for (code, node), fault in after.judge.faults_in(variant).items()
    )


def _group_of(fault: Fault) -> tuple[object, ...] | None:
    """Identifies the loop of a fault's update, in any version of the file."""
    if isinstance(fault.event, Keep | Fetch | CachedLoader):
        return None  # each total and each loader stands for itself
    at = (fault.step or fault.event).at
    loop, function = at.loop.statement if at.loop else None, _scope_of(fault)
    siblings = nodes.walk(function.body if function else at.path[0].outermost.siblings)
    header = nodes.mentioned_names(loop) if loop else None
    namesakes = [
        s for s in siblings if isinstance(s, nodes.Loop) and nodes.mentioned_names(s) == header
    ]
    owners = (function, function.parent if function else None)
    position = namesakes.index(loop) if loop in namesakes else -1
    return *(getattr(owner, "name", "") for owner in owners), header, position


def _scope_of(fault: Fault) -> nodes.Def | None:
    at = (fault.step or fault.event).at
    return ((at.loop and at.loop.statement) or at.path[0]).function


def _fix_one(before: Analysis, key: Key) -> FixResult:
    fault, source = before.faults[key], before.program.source
    if not (fault.repairs and source.lossless):
        return FixResult()
    if fault.event.at.statement in before.effects.foreign:
        return FixResult(obstacle="the call to change is in another file")
    result, split = _first_proved(before, key), _on_lines_of_their_own(before, key)
    if result.fix and split and split.fix:
        # A shared line may have ruled out the natural fix, and left a roundabout one.
        is_better = split.fix.title != result.fix.title and split.fix.safe >= result.fix.safe
        return split if is_better else result
    return split or result


def _first_proved(before: Analysis, key: Key) -> FixResult:
    """The first candidate with nothing in its way, or else the first that is merely unsafe."""
    best, was_tried = FixResult(), False
    bench = Workbench(Layout(before.program), before.effects, before.timelines)
    for repair in _candidates(bench, before.faults[key]):
        result, was_tried = _tried(before, key, repair), True
        if result.fix and not result.obstacle:
            return result
        if not best.fix and (result.fix or not best.obstacle):
            best = result
    if best.fix or best.obstacle:
        return best
    return FixResult(obstacle=next(iter(bench.refusals), _DISPROVED if was_tried else ""))


def _tried(before: Analysis, key: Key, repair: Repair) -> FixResult:
    try:
        after = edited(before, repair.edits)
    except ParseError:
        return FixResult()
    obstacles = proofs.obstacles(Change(before, after, repair.edits), key, repair)
    if obstacles is None:
        return FixResult()
    if fatal := [obstacle for obstacle in obstacles if obstacle.is_fatal]:
        return FixResult(obstacle=fatal[0].reason)
    if repair.doubt:
        obstacles.append(Obstacle(repair.doubt, is_fatal=False))
    if before.was_found_by_search(before.faults[key]):
        obstacles.append(Obstacle(_ELSEWHERE, is_fatal=False))
    doubt = obstacles[0].reason if obstacles and repair.safe else ""
    fix = Fix(repair.title, repair.safe and not doubt, repair.edits, repair.changes_training)
    return FixResult(fix, after, doubt)


def _on_lines_of_their_own(before: Analysis, key: Key) -> FixResult | None:
    """Try again once the training calls no longer share lines with other statements."""
    fault, effects, source = before.faults[key], before.effects, before.program.source
    steps = fault.step.at.path if fault.step else ()
    scopes = {statement.function for statement in (*fault.event.at.path, *steps)}
    calls = [
        statement
        for statement in effects.statements
        if statement.function in scopes and not statement.blocks
        if effects.of([statement]) & Effect.EVENTS or "update" in nodes.mentioned_names(statement)
    ]
    breaks = split_lines.line_breaks(Layout(before.program), calls)
    result = _after_breaks(before, key, breaks)
    # A line stays as it is if the same fix can be made without splitting it.
    for row in split_lines.by_row(source, breaks) if result and result.fix else ():
        fewer = [edit for edit in breaks if edit not in row]
        other = _after_breaks(before, key, fewer)
        if other and other.fix and result and result.fix and other.fix.title == result.fix.title:
            breaks, result = fewer, other
    if not (result and result.fix and result.after):
        return None
    edits = split_lines.edits_between(source, result.after.program.source)
    return replace(result, fix=replace(result.fix, edits=edits))


def _after_breaks(before: Analysis, key: Key, breaks: list[Edit]) -> FixResult | None:
    if not breaks:
        return None
    apart = edited(before, tuple(breaks))
    same_rule = ([k for k in analysis.faults if k[0] == key[0]] for analysis in (before, apart))
    twin = dict(zip(*same_rule, strict=False)).get(key)
    return _first_proved(apart, twin) if twin else None


def _candidates(bench: Workbench, fault: Fault) -> Iterator[Repair]:
    tried = set()
    with bench.attempt():
        for repair in fault.repairs(bench) if fault.repairs else ():
            edits = tuple(sorted(repair.edits))
            if edits not in tried and all(a.span.end <= b.span.start for a, b in pairwise(edits)):
                tried.add(edits)
                yield replace(repair, edits=_with_the_same_end(bench.layout.source, edits))


def _with_the_same_end(source: Source, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
    """A file without a final line end stays so when its last line is moved."""
    if source.text.endswith(("\r", "\n")):
        return edits
    end, earlier = len(source.text), list(edits)
    while earlier and earlier[-1].span.end == end:
        last = earlier.pop()
        if text := last.text.rstrip("\r\n"):
            return *earlier, Edit(Span(last.span.start, len(source.text)), text)
        end = last.span.start
    rest = Span(len(source.text[:end].rstrip("\r\n")), len(source.text))
    return edits if end == len(source.text) else (*earlier, Edit(rest, ""))


def edited(analysis: Analysis, edits: tuple[Edit, ...]) -> Analysis:
    return Analysis(analysis.program.source.edited(edits), analysis.context, analysis)
