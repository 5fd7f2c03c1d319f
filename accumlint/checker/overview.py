"""What the replay made of each loop in a file, faulty or not: the data behind `show`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from accumlint.checker.analysis import Analysis
from accumlint.checker.drawing import VariantOverview, line_of, replay_overview, snippet_overview
from accumlint.checker.judging import Key
from accumlint.checker.loops import TrainingLoop, aspect_of
from accumlint.checker.other_loops import owned_by_frameworks
from accumlint.checker.reporter import Reporter
from accumlint.text.findings import Label
from accumlint.timeline.events import Backward, Event, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.verdicts import State


@dataclass(frozen=True)
class Judgement:
    """A verdict as it is shown. `offset` is where its subject stands, if in this file."""

    state: State
    subject: str
    text: str
    offset: int | None = None
    remedy: str = ""


@dataclass(frozen=True)
class LoopOverview:
    offset: int
    judgements: tuple[Judgement, ...]
    replays: tuple[VariantOverview, ...]


@dataclass(frozen=True)
class Overview:
    """`owned` has the stock trainers, whose loops are their frameworks'.

    A `snippet` trains without a loop, and is shown only in a file that has none.
    """

    loops: tuple[LoopOverview, ...]
    unread: tuple[Judgement, ...]
    owned: tuple[Label, ...]
    snippet: LoopOverview | None


def overview_of(analysis: Analysis) -> Overview:
    span, reported = analysis.program.span, Reporter(analysis).reported
    loops = []
    for header, loop in analysis.loops.understood.items():
        replays = (
            replay_overview(analysis, variant, updates) for variant, updates in loop.updates.items()
        )
        distinct: dict[object, VariantOverview] = {}
        for replay in replays:
            distinct.setdefault((replay.facts, replay.timeline), replay)
        judgements = tuple(_judgements(analysis, loop, reported))
        loops.append(LoopOverview(span(header).start, judgements, tuple(distinct.values())))
    unread = (
        Judgement(State.NOT_JUDGED, "", gap.reason, span(gap.node).start, gap.remedy)
        for gap in analysis.loops.unread
    )
    owned = (Label(span(s), text) for s, text in owned_by_frameworks(analysis.effects))
    snippet = None if loops else _snippet(analysis)
    return Overview(tuple(loops), tuple(unread), tuple(owned), snippet)


def _snippet(analysis: Analysis) -> LoopOverview | None:
    """Backward passes and steps outside any loop, with a column for each backward."""
    shown: list[Event] = []
    for event in (e for timeline in analysis.timelines[:1] for e in timeline.events):
        if not event.at.passes:
            column = max(len(only(Backward, [*shown, event])) - 1, 0)
            shown.append(replace(event, at=replace(event.at, micro_batch=column)))
    timeline = Timeline(tuple(shown))
    training = training_in(timeline)
    windows = [window for window in training.windows if window.backwards]
    if not (windows and all(analysis.program.holds(event.at.node) for event in shown)):
        return None
    span, judgements = analysis.program.span, []
    for (code, node), fault in analysis.faults.items():
        text = f"{code} {fault.message}"
        judgements.append(Judgement(State.FAULTY, "", text, span(node).start))
    for window in windows:
        given = [line_of(analysis, backward) for backward in training.gradients_at(window)]
        text = f"is given the gradients of line {', plus those of line '.join(given)}"
        offset = span(window.step.at.node).start
        judgements.append(
            Judgement(State.ABSENT, "no loop; the step", text if given else "is given none", offset)
        )
    replay = snippet_overview(analysis, timeline)
    return LoopOverview(span(windows[0].backwards[0].at.node).start, tuple(judgements), (replay,))


def _judgements(analysis: Analysis, loop: TrainingLoop, reported: list[Key]) -> Iterator[Judgement]:
    """What needs the reader's attention comes first."""
    span = analysis.program.span
    for code, node in sorted(loop.faults, key=lambda key: (span(key[1]), key[0])):
        aspect, message = aspect_of(code), analysis.faults[code, node].message
        text = f"{code} {message}{'' if (code, node) in reported else ' (ignored)'}"
        yield Judgement(State.FAULTY, aspect.value if aspect else "other", text, span(node).start)
    for state in (State.NOT_JUDGED, State.SOUND, State.ABSENT):
        for aspect, verdict in loop.verdicts.items():
            if verdict.state is state:
                subject = analysis.loops.own_node(verdict)
                offset = span(subject).start if subject else None
                yield Judgement(state, aspect.value, verdict.text, offset, verdict.remedy)
