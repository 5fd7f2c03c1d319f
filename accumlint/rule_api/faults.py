"""What a rule returns, and the labels and evidence that rules share."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, InitVar, dataclass
from enum import Enum, auto

from accumlint.edits.workbench import Edits, Workbench
from accumlint.program.nodes import Call, Node, last_name
from accumlint.text.findings import Evidence, Row, Severity
from accumlint.timeline.events import Backward, Event, Step
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.windows import Update, Window

_WIDEST_EVIDENCE = 12
_LONGEST_QUOTE = 40


class Grade(Enum):
    SAFE = auto()  # the source shows the one right repair, and `--fix` applies it
    UNSAFE = auto()  # it rests on something unseen, or shifts a tuned rate


@dataclass(frozen=True)
class Repair:
    """A candidate fix. It is offered only if the edited source replays as it should.

        Repair(title="Move the clipping before the step", grade=Grade.SAFE, edits=edits)

    `grade` sets `safe`. By default each step must keep its backwards and its once-per-update
    calls, except for the kinds of event in `recounts`. A repair that `reshapes` the windows is
    exempt from that. `goal(before, after)` is a further test of each timeline and its edited
    counterpart. `leads_to` has the codes that may appear, because their own fixes complete it.
    A `doubt` makes a safe repair unsafe, and the help gives it as the reason.
    """

    title: str
    safe: bool = False
    edits: Edits = ()
    goal: Callable[[Timeline, Timeline], bool] | None = None
    reshapes: bool = False
    recounts: tuple[type[Event], ...] = ()
    leads_to: tuple[str, ...] = ()
    changes_training: bool = True
    _: KW_ONLY
    grade: InitVar[Grade | None] = None
    doubt: str = ""

    def __post_init__(self, grade: Grade | None) -> None:
        if grade:
            object.__setattr__(self, "safe", grade is Grade.SAFE)


@dataclass(frozen=True)
class Fault:
    """A fault in one timeline, at `event`.

    Another replay refutes it if that runs `event` and `step` in the same way without the fault,
    unless it `stands_alone`: a fault of a fresh run is not refuted by a resumed one. Faults of
    one rule with the same `cause`, such as a guard over two steps, are one finding.
    """

    severity: Severity
    message: str
    event: Event
    label: str
    help: str
    step: Step | None = None
    related: tuple[tuple[Node, str], ...] = ()
    evidence: Evidence | None = None
    repairs: Callable[[Workbench], Iterable[Repair]] | None = None
    stands_alone: bool = False
    cause: Node | None = None


def quoted(event: Event) -> str:
    """The call as a message names it, with long arguments left out."""
    node = event.at.node
    if len(node.code) <= _LONGEST_QUOTE:
        return f"`{node.code}`"
    if isinstance(node, Call) and len(node.callee.code) <= _LONGEST_QUOTE:
        return f"`{node.callee.code}(...)`"
    return f"`{node.code[:_LONGEST_QUOTE]}...`"


def pace_label(update: Update) -> tuple[Node, str]:
    """Points at whatever makes the update rarer than the backward."""
    every = f"once per `{update.spelling}`" if update.spelling else "once per window"
    return (update.guard.test if update.guard else update.step.at.node), f"the update runs {every}"


def evidence(
    timeline: Timeline, update: Update, culprit: Event, windows: Iterable[Window] = ()
) -> Evidence:
    """When the culprit, the backward and the step run, over the update's first windows."""
    shown: list[Window] = []
    for window in windows or update.windows[: 2 if update.length > 1 else 4]:
        if not shown or sum(len(w.micro_batches) for w in (*shown, window)) <= _WIDEST_EVIDENCE:
            shown.append(window)
    calls = [culprit, update.step, *(b for window in shown for b in window.backwards)]
    is_named = update.spelling and not update.spelling.isdigit() and not update.is_inverted
    caption = f"with {update.spelling} = {update.length}" if is_named else "micro-batch"
    return grid(timeline, caption, [window.micro_batches for window in shown], calls)


def grid(
    timeline: Timeline, caption: str, groups: list[tuple[int, ...]], calls: list[Event]
) -> Evidence:
    """When some calls run, on some groups of micro-batches. The first call is at fault."""
    columns = [micro_batch for group in groups for micro_batch in group]
    shown = {(type(call), call.at.node) for call in calls}
    runs: dict[tuple[type[Event], Node], set[int]] = {}
    # Rows follow the order of the calls in the last micro-batch.
    for event in sorted(timeline.events, key=lambda e: e.at.micro_batch not in columns[-1:]):
        if (key := (type(event), event.at.node)) in shown:
            runs.setdefault(key, set()).add(event.at.micro_batch)
    culprit = type(calls[0]), calls[0].at.node
    rows = [
        Row(_row_name(*key), tuple(c in ran for c in columns), key == culprit)
        for key, ran in runs.items()
    ]
    return Evidence(caption, tuple(len(group) for group in groups if group), tuple(rows))


def _row_name(kind: type[Event], node: Node) -> str:
    if kind in (Backward, Step) or not isinstance(node, Call):
        return kind.__name__.lower()
    is_ambiguous = last_name(node) in ("step", "update")
    return node.callee.code if is_ambiguous else last_name(node)
