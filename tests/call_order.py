"""The order of a loop's training calls, as recorded in this process and as replayed."""

from collections.abc import Callable

from accumlint.program import nodes
from accumlint.program.parsed import Program
from accumlint.runtime.observing.hooks import watching
from accumlint.runtime.observing.recording import Recording
from accumlint.runtime.observing.records import Record
from accumlint.runtime.observing.stacks import Stacks
from accumlint.timeline.timeline import Timeline

# The name of a class in `accumlint.events`, and a line.
Order = list[tuple[str, int]]

KINDS = ("Backward", "Unscale", "Clip", "Step", "ScalerUpdate", "Clear", "SchedulerStep")


def recorded_order(run: Callable[[], object], filename: str) -> Order:
    """Call `run`, and return its training calls with their innermost lines in `filename`.

    `run` should execute the file's imports too: a function imported earlier by name is not hooked.
    """
    records: list[Record] = []
    recording = Recording(records.append, Stacks({}, counts_passes=False))
    with watching(recording):
        run()
        recording.record_manual_changes()
    return [
        (record.kind.value, lines[-1])
        for record in records
        if record.kind.value in KINDS
        if (lines := [frame.line for frame in record.stack if frame.file == filename])
    ]


def replayed_order(timeline: Timeline, program: Program) -> Order:
    """The same for a replay of `program`, which runs on fewer batches than a real loop."""
    return [
        (type(event).__name__, _line(event.at.node, program))
        for event in timeline.events
        if type(event).__name__ in KINDS and program.holds(event.at.node)
    ]


def _line(node: nodes.Node, program: Program) -> int:
    """Python places a method call on the line of the method's name."""
    if isinstance(node, nodes.Call) and isinstance(node.callee, nodes.Attribute):
        return program.source.position(program.span(node.callee).end)[0]
    return program.source.position(program.span(node).start)[0]
