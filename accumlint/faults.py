"""What a rule returns, and the labels and evidence that rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from accumlint.findings import Edit, Evidence, Row, Severity
from accumlint.program.nodes import Call, Node, last_name
from accumlint.timeline import Event, Step, Timeline
from accumlint.windows import Update, Window

if TYPE_CHECKING:
    from accumlint.fixing.moves import Moves

_WIDEST_EVIDENCE = 12


@dataclass(frozen=True)
class Repair:
    """A candidate fix. It is offered only if the edited source replays as it should.

    `goal` is a further test of each timeline of the edited source, given its counterpart.
    """

    title: str
    safe: bool
    edits: tuple[Edit, ...]
    goal: Callable[[Timeline, Timeline], bool] | None = None


@dataclass(frozen=True)
class Fault:
    """A fault in one timeline, at `event`.

    Another replay refutes it if that runs `event` and `step` in the same way without the fault.
    """

    severity: Severity
    message: str
    event: Event
    label: str
    help: str
    step: Step | None = None
    related: tuple[tuple[Node, str], ...] = ()
    evidence: Evidence | None = None
    repairs: Callable[[Moves], Iterable[Repair]] | None = None


def quoted(event: Event) -> str:
    """The call as a message names it, with long arguments left out."""
    node = event.at.node
    is_long = isinstance(node, Call) and len(node.code) > 40
    return f"`{node.callee.code}(...)`" if isinstance(node, Call) and is_long else f"`{node.code}`"


def pace_label(update: Update) -> tuple[Node, str]:
    """Points at whatever makes the update rarer than the backward."""
    every = f"once per `{update.spelling}`" if update.spelling else "once per window"
    return (update.guard.test if update.guard else update.step.at.node), f"the update runs {every}"


def evidence(
    timeline: Timeline, update: Update, culprit: Event, windows: Iterable[Window] = ()
) -> Evidence:
    """When the culprit, the backward and the step run, over the update's first windows."""
    shown: list[Window] = []
    for window in windows or update.windows:
        width = sum(len(w.micro_batches) for w in (*shown, window))
        if len(shown) < (2 if update.length > 1 else 4) and (
            not shown or width <= _WIDEST_EVIDENCE
        ):
            shown.append(window)
    columns = [micro_batch for window in shown for micro_batch in window.micro_batches]
    calls = {culprit.at.node, update.step.at.node}
    calls.update(backward.at.node for window in shown for backward in window.backwards)
    runs: dict[Node, set[int]] = {}
    # Rows follow the order of the calls in the closing micro-batch.
    for event in sorted(timeline.events, key=lambda e: e.at.micro_batch not in columns[-1:]):
        if event.at.node in calls:
            runs.setdefault(event.at.node, set()).add(event.at.micro_batch)
    rows = tuple(
        Row(_row_name(node, update), tuple(c in ran for c in columns), node is culprit.at.node)
        for node, ran in runs.items()
    )
    is_named = update.spelling and not update.spelling.isdigit()
    caption = f"with {update.spelling} = {update.length}" if is_named else "micro-batch"
    return Evidence(caption, tuple(len(window.micro_batches) for window in shown), rows)


def _row_name(node: Node, update: Update) -> str:
    if not isinstance(node, Call):
        return "clear"
    is_other_step = last_name(node) == "step" and node is not update.step.at.node
    return node.callee.code if is_other_step else last_name(node)
