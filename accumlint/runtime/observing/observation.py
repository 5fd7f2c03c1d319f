"""All that is known of one run, as plain data for the report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.program import nodes
from accumlint.runtime.observing.judgement import Assessment, RunJudge, format_factor
from accumlint.runtime.observing.places import Places
from accumlint.runtime.observing.reconstruction import LAYERS, Reconstruction
from accumlint.runtime.observing.records import Kind, Record
from accumlint.runtime.observing.scaling_hints import ScalingHints
from accumlint.runtime.observing.static_hints import StaticHints
from accumlint.timeline.events import Backward, Event, Forward, MissedStep, Step, only
from accumlint.timeline.training import Training, training_in

_CALLS = {
    Kind.NEW_ITERATOR: "new iterator",
    Kind.FORWARD: "forward",
    Kind.BACKWARD: "backward",
    Kind.UNSCALE: "unscale",
    Kind.CLIP: "clip",
    Kind.STEP: "step",
    Kind.SCALER_UPDATE: "scaler update",
    Kind.CLEAR: "clear",
    Kind.SCHEDULER_STEP: "scheduler",
    Kind.AVERAGE_UPDATE: "average",
    Kind.READ: "read gradients",
    Kind.CHANGE: "edit gradients",
}
_UNLIKE_A_LARGE_BATCH = {
    Kind.BATCH_NORM: "BatchNorm in training mode ({}) takes its statistics from each micro-batch",
    Kind.DROPOUT: "dropout ({}) draws other masks, so the two agree only on average",
}


@dataclass(frozen=True)
class CallRow:
    """A call, and the micro-batches on which it ran. They are numbered from 1."""

    place: str
    what: str
    code: str
    micro_batches: frozenset[int]
    at_fault: bool


@dataclass(frozen=True)
class UpdateRow:
    """`window` has the micro-batches since the last update, and `reached` those that it used."""

    place: str
    window: tuple[int, ...]
    reached: tuple[int, ...]
    factor: str
    step: Record


@dataclass(frozen=True)
class Observation:
    """`groups` are the micro-batches, cut after each update."""

    groups: Sequence[Sequence[int]]
    calls: Sequence[CallRow]
    updates: Sequence[UpdateRow]
    assessments: Sequence[Assessment]
    unjudged: Sequence[str]
    unlike_a_large_batch: Sequence[str]
    scaling_hints: ScalingHints


def observe(analysis: Analysis, file: str, records: Sequence[Record]) -> Observation:
    """`analysis` is of the text that ran under the name `file`."""
    places = Places(file, analysis.program)
    hints = StaticHints(analysis, places)
    run = Reconstruction(records, places, hints)
    judge = RunJudge(analysis, places, hints, run)
    assessments, training = judge.assessments(), training_in(run.timeline)
    working = (e for e in run.timeline.events if isinstance(e, Forward | Backward | Step))
    micro_batches = dict.fromkeys(event.at.micro_batch for event in working)
    numbers = {micro_batch: number for number, micro_batch in enumerate(micro_batches, 1)}
    updates = list(_updates(run, places, numbers))
    return Observation(
        _groups(training, numbers),
        _calls(run, places, numbers, assessments),
        updates,
        assessments,
        list(dict.fromkeys(_unjudged(training, judge, places, assessments, updates))),
        [
            _UNLIKE_A_LARGE_BATCH[record.kind].format(places.innermost_line(record))
            for record in records
            if record.kind in LAYERS
        ],
        ScalingHints.of(analysis),
    )


def _groups(training: Training, numbers: dict[int, int]) -> list[list[int]]:
    """The windows of the optimizer that steps least often."""
    steps = only(Step, training.events)
    ends = [{s.at.micro_batch for s in steps if s.optimizer is o} for o in training.optimizers]
    rarest = min(ends, key=len, default=set[int]())
    groups: list[list[int]] = [[]]
    for micro_batch, number in numbers.items():
        groups[-1].append(number)
        groups += [[]] if micro_batch in rarest else []
    return [group for group in groups if group]


def _calls(
    run: Reconstruction, places: Places, numbers: dict[int, int], assessments: Sequence[Assessment]
) -> list[CallRow]:
    def call_of(event: Event) -> tuple[Kind, nodes.Node]:
        return run.records[event].kind, event.at.node

    shown = [
        event
        for event in run.timeline.events
        if run.records[event].kind in _CALLS and event.at.micro_batch in numbers
        if type(event).__name__ in (run.records[event].kind.value, "Unknown")
    ]
    # A micro-batch that updates shows the order of the calls. The others fit in around it.
    order: list[tuple[Kind, nodes.Node]] = []
    runs: dict[tuple[Kind, nodes.Node], set[int]] = {}
    previous = None
    for event in shown:
        call = call_of(event)
        if call not in runs:
            follows = previous is not None and previous.at.micro_batch == event.at.micro_batch
            order.insert(order.index(call_of(previous)) + 1 if previous and follows else 0, call)
        runs.setdefault(call, set()).add(numbers[event.at.micro_batch])
        previous = event
    culprits = {
        (run.records[assessment.event].kind, assessment.event.at.node)
        for assessment in assessments
        if assessment.event in run.records
        and assessment.event
        and not isinstance(assessment.event, MissedStep)
    }
    return [
        CallRow(
            places.name_of(node),
            _CALLS[kind],
            node.code,
            frozenset(runs[kind, node]),
            (kind, node) in culprits,
        )
        for kind, node in order
    ]


def _updates(run: Reconstruction, places: Places, numbers: dict[int, int]) -> Iterator[UpdateRow]:
    def micro_batches(backwards: Sequence[Backward]) -> tuple[int, ...]:
        """One backward may go through the forward passes of several."""
        sources = (event for b in backwards for event in b.loss.forwards or [b])
        return tuple(sorted({numbers[event.at.micro_batch] for event in sources}))

    training = training_in(run.timeline)
    for window in training.windows:
        addends = [addend for b in window.backwards for addend in run.records[b].addends]
        factors = (
            format_factor(abs(math.prod(a.factors))) if a.reduction else "?" for a in addends
        )
        sums = {addend.reduction for addend in addends} == {"sum"}
        yield UpdateRow(
            places.name_of(window.step.at.node),
            micro_batches(window.backwards),
            micro_batches(training.gradients_at(window)),
            ", ".join(dict.fromkeys(factors)) + (" of a sum" if sums else ""),
            run.records[window.step],
        )


def _unjudged(
    training: Training,
    judge: RunJudge,
    places: Places,
    assessments: Sequence[Assessment],
    updates: Sequence[UpdateRow],
) -> Iterator[str]:
    """What this run leaves open, besides the findings that it could not judge."""
    codes = {assessment.finding.code for assessment in assessments}
    for update in training.updates if not codes & {"ACC201", "ACC202"} else ():
        if update.accumulates and update.windows[-1].backwards:
            subject = (
                f"the loss's factor at {places.name_of(update.windows[-1].backwards[-1].at.node)}"
            )
            if reason := judge.why_scale_is_unknown(update):
                yield f"{subject}: {reason}"
            elif not judge.factors(update):
                yield f"{subject}: the loss is a sum, and the run does not show what it is over"
            elif not judge.is_mean_of_window(update):
                yield f"{subject}: it does not give a mean over {update.length} micro-batches"
    if not codes & {"ACC101", "ACC102", "ACC103"} and any(u.window != u.reached for u in updates):
        yield "whether each update is meant to use other micro-batches than those of its window"
    if training.updates and all(len(update.all_windows) < 2 for update in training.updates):
        yield "the clearing between updates, and the length of the windows: both need two updates"
