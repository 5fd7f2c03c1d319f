"""Whether the rewritten loop does once per window what the original did once per batch."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from accumlint.accumulation.cadence import PER_UPDATE
from accumlint.accumulation.outcome import Refusal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.syncing import has_ddp_switch
from accumlint.checker import proofs
from accumlint.checker.analysis import Analysis
from accumlint.checker.proofs.change import Change
from accumlint.checker.proofs.training import loses_a_comment
from accumlint.config import catalogue
from accumlint.program.nodes import Call, Node, last_name
from accumlint.program.parsed import ParseError
from accumlint.text.findings import Edit
from accumlint.text.source import Source
from accumlint.timeline.events import Event
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.windows import Window

_UNFLUSHED_TAIL = "ACC106"


def with_every_rule(analysis: Analysis) -> Analysis:
    codes = frozenset(rule.code for rule in catalogue.rules())
    return Analysis(analysis.program.source, replace(analysis.context, codes=codes))


def prove(loop: PlainLoop, source: Source, edits: Sequence[Edit], *, drops_tail: bool) -> None:
    """Raises `Refusal` unless the edited source passes. The user is told if it `drops_tail`."""
    before = loop.analysis
    original = before.program.source
    if source.text == original.text:
        raise loop.refusal(loop.statement, "the rewrite would reach into a magic or another cell")
    try:
        after = Analysis(source, before.context)
    except ParseError:
        raise _unproved(loop, "it would not parse") from None
    if _compiles(original) and not _compiles(source):
        raise _unproved(loop, "it would not compile")
    if loses_a_comment(original, source):
        raise _unproved(loop, "it would lose a comment")
    old, new = (Counter(code for code, _ in analysis.faults) for analysis in (before, after))
    for (code, _), fault in after.faults.items():
        if code == "ACC604" and not has_ddp_switch(fault.event):
            continue  # FSDP's gradients are right, and holding them back costs memory
        if new[code] > old[code] and not (drops_tail and code == _UNFLUSHED_TAIL):
            raise loop.refusal(
                loop.statement, f"once it accumulates, {fault.message} ({code}); {fault.help}"
            )
    for obstacle in proofs.for_any_edit(Change(before, after, edits)):
        raise _unproved(loop, obstacle.reason)
    sites = {backward.at.node for backward in loop.backwards}
    pairs = zip(_backward_calls(before), _backward_calls(after), strict=True)
    _compare_windows(loop, after, {edited for call, edited in pairs if call in sites})


def _compare_windows(loop: PlainLoop, after: Analysis, sites: set[Node]) -> None:
    originals = {backward.at.node for backward in loop.backwards}
    expected = {
        kind
        for timeline in loop.analysis.timelines
        for window in _windows(timeline, originals)
        for kind in _calls(timeline, window)
    }
    seen: set[type[Event]] = set()
    accumulated: set[Node] = set()
    for timeline in after.timelines:
        training = training_in(timeline)
        for window in _windows(timeline, sites):
            given = [b for b in training.gradients_at(window) if b.at.node in sites]
            if given != [b for b in window.backwards if b.at.node in sites]:
                raise _unproved(loop, "an update would not take exactly its window's gradients")
            if any(isinstance(e, PER_UPDATE) for e in window.filling):
                raise _unproved(loop, "a part of the update would run inside the window")
            seen |= _calls(timeline, window)
        for update in training.updates:
            if update.accumulates and not update.is_inverted:
                accumulated.update(b.at.node for b in update.windows[-1].backwards)
    if not accumulated >= sites:
        raise _unproved(loop, "its replay shows no windows")
    if seen != expected:
        raise _unproved(loop, "an update would not make the calls that it made before")


def _windows(timeline: Timeline, sites: set[Node]) -> list[Window]:
    windows = training_in(timeline).windows
    return [w for w in windows if any(backward.at.node in sites for backward in w.backwards)]


def _calls(timeline: Timeline, window: Window) -> set[type[Event]]:
    """The kinds of call that the loop makes for an update."""
    first, last = window.backwards[0].at, window.step.at
    return {
        type(event)
        for event in timeline.events
        if isinstance(event, PER_UPDATE) and last.loop and event.at.is_within(last.loop)
        if first.micro_batch <= event.at.micro_batch <= last.micro_batch
    }


def _backward_calls(analysis: Analysis) -> list[Node]:
    """In the order of the text, which a rewrite keeps."""
    return [
        call
        for statement in analysis.effects.statements
        for call in statement.expressions
        if isinstance(call, Call)
        if last_name(call).endswith("backward") or analysis.effects.role_of(call) == "backward"
    ]


def _compiles(source: Source) -> bool:
    """LibCST accepts some code that Python does not. Compiling runs nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source.text, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def _unproved(loop: PlainLoop, why: str) -> Refusal:
    return loop.refusal(loop.statement, f"the rewrite could not be proved: {why}")
