"""What the hover and the code lens say about each loop. Only a worker may import this."""

import traceback
from collections.abc import Iterable, Iterator
from itertools import chain

from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import Key
from accumlint.checker.loops import Gap, TrainingLoop
from accumlint.checker.overview import Judgement, LoopOverview, overview_of
from accumlint.checker.reporter import Reporter
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.program.parsed import Program
from accumlint.reports.text import counted
from accumlint.server.answers import LoopNote
from accumlint.text.findings import Span
from accumlint.timeline.verdicts import Aspect, State


def loop_notes(analysis: Analysis) -> tuple[LoopNote, ...]:
    """A failure here goes to the editor's log, and must not cost the file its findings."""
    try:
        return tuple(sorted(_notes(analysis), key=lambda note: note.header))
    except Exception:
        traceback.print_exc()
        return ()


def _notes(analysis: Analysis) -> Iterator[LoopNote]:
    reported = Reporter(analysis).reported
    overviews = overview_of(analysis).loops
    for loop, overview in zip(analysis.loops.understood.values(), overviews, strict=True):
        window, verdict = _window(loop), _verdict(loop, reported)
        headline = f"{window}; {verdict}" if window else verdict
        yield _understood(analysis.program, loop, overview, headline)
    for gap in analysis.loops.unread:
        yield _unread(analysis, gap)


def _understood(
    program: Program, loop: TrainingLoop, overview: LoopOverview, headline: str
) -> LoopNote:
    details = [_detail(program, loop.header, judgement) for judgement in overview.judgements]
    if len(overview.replays) > 1:
        others = counted(len(overview.replays) - 1, "other timeline")
        details.append(f"note: {others} under other settings; see `accumlint show --verbose`")
    timeline = overview.replays[0].timeline if overview.replays else None
    calls = _spans(program, _backwards_and_steps(loop))
    return LoopNote(_first_line(program, loop.header), calls, headline, tuple(details), timeline)


def _unread(analysis: Analysis, gap: Gap) -> LoopNote:
    calls = (
        statement
        for statement in analysis.effects.statements
        if analysis.effects.own(statement) & (Effect.BACKWARD | Effect.STEP)
        and gap.header in (statement.function, *statement.ancestors())
        and not statement.blocks
    )
    return LoopNote(
        _first_line(analysis.program, gap.header),
        _spans(analysis.program, calls),
        headline=f"not judged: {gap.reason}",
        details=(f"help: {gap.remedy}",) if gap.remedy else (),
    )


def _window(loop: TrainingLoop) -> str | None:
    """A loop that accumulates under some settings only is described by those."""
    verdict = loop.verdicts.get(Aspect.WINDOW)
    if not verdict or verdict.state is State.NOT_JUDGED:
        return None
    lengths = dict.fromkeys(
        update.times
        for variant, updates in loop.updates.items()
        for update in updates
        if update.accumulates and not variant.timeline.has_short_tails
    )
    if lengths:
        return f"{' or '.join(lengths)} micro-batches to an update"
    return verdict.text if verdict.state is State.SOUND else None


def _verdict(loop: TrainingLoop, reported: list[Key]) -> str:
    """As in "faulty: ACC101; not judged: scaling, clipping"."""
    faults = sorted({_marked_code(key, reported) for key in loop.faults})
    gaps = [aspect.value for aspect, v in loop.verdicts.items() if v.state is State.NOT_JUDGED]
    groups = {State.FAULTY: faults, State.NOT_JUDGED: gaps}
    parts = [f"{state.value}: {', '.join(names)}" for state, names in groups.items() if names]
    return "; ".join(parts) or "no fault"


def _marked_code(key: Key, reported: list[Key]) -> str:
    code, *_ = key
    return code if key in reported else f"{code} (ignored)"


def _detail(program: Program, header: nodes.Statement, judgement: Judgement) -> str:
    subject = judgement.subject
    if judgement.offset is not None:
        here, there = map(program.source.place, (program.span(header).start, judgement.offset))
        subject += f", line {there.row}" + ("" if there.cell == here.cell else " of another cell")
    remedy = f"; {judgement.remedy}" if judgement.remedy else ""
    return f"{judgement.state.value} ({subject}): {judgement.text}{remedy}"


def _backwards_and_steps(loop: TrainingLoop) -> Iterator[nodes.Node]:
    """With each comes the call of any helper that makes it for the loop."""
    updates = chain.from_iterable(loop.updates.values())
    windows = chain.from_iterable(update.all_windows for update in updates)
    events = [event for window in windows for event in (*window.backwards, window.step)]
    for event in events:
        yield event.at.node
        for statement in reversed(event.at.path):
            if not statement.blocks:
                yield statement
            if loop.header in (statement, statement.function):
                break


def _spans(program: Program, calls: Iterable[nodes.Node]) -> tuple[Span, ...]:
    return tuple(sorted(program.span(call) for call in set(calls) if program.holds(call)))


def _first_line(program: Program, statement: nodes.Statement) -> Span:
    start = program.span(statement).start
    row, column = program.source.position(start)
    return Span(start, start + len(program.source.line(row)) - column + 1)
