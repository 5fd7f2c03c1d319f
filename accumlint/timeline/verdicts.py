"""What one replay shows about each aspect of an update, where no rule has found a fault."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from accumlint.program import names, nodes
from accumlint.text.truncation import truncated
from accumlint.timeline import scaling
from accumlint.timeline.events import (
    Backward,
    Clear,
    Clip,
    Event,
    Fetch,
    May,
    Reduction,
    SchedulerStep,
    Unknown,
    only,
)
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import Certainty, training_in
from accumlint.timeline.windows import Update, Window

_LONGEST_CALL = 44
_ROLES = "if it trains, name its role under `roles` in the configuration"


class Aspect(Enum):
    WINDOW = "window"
    CLEARING = "clearing"
    SCALING = "scaling"
    CLIPPING = "clipping"
    SCHEDULE = "schedule"
    LOADER = "loader"


class State(Enum):
    """Of two replays, the later state here stands."""

    ABSENT = "absent"
    SOUND = "right"
    NOT_JUDGED = "not judged"
    FAULTY = "faulty"


@dataclass(frozen=True)
class AspectVerdict:
    """`path` leads to what the verdict is about, and `remedy` says what would settle a doubt."""

    state: State
    text: str
    path: tuple[nodes.Node, ...] = ()
    remedy: str = ""


def verdicts_on(timeline: Timeline, update: Update) -> dict[Aspect, AspectVerdict]:
    training = training_in(timeline)
    clips, schedules = (
        [e for e in only(kind, timeline.events) if training.serves(e, update.step.optimizer)]
        for kind in (Clip, SchedulerStep)
    )
    return {
        Aspect.WINDOW: _window(timeline, update),
        Aspect.CLEARING: _clearing(timeline, update),
        Aspect.SCALING: _scaling(update),
        Aspect.CLIPPING: _unsteady(update, clips)
        or _before_backward(update, clips)
        or _sound("once, on the whole sum", clips)
        or _absent("no clip in sight"),
        Aspect.SCHEDULE: _unsteady(update, schedules)
        or _waiting(timeline, update, schedules)
        or _sound("keeps its pace", schedules)
        or _never_reached(timeline)
        or _absent("no scheduler in sight"),
        Aspect.LOADER: _loader(timeline, update),
    }


def _sound(text: str, events: Sequence[Event]) -> AspectVerdict | None:
    return AspectVerdict(State.SOUND, text, events[-1].at.site) if events else None


def _unsteady(update: Update, calls: Sequence[Event]) -> AspectVerdict | None:
    """No rule judges a call that runs once in some windows, and again and again in others."""
    windows = update.windows if update.accumulates else ()
    for site in dict.fromkeys(call.at.site for call in calls):
        ran = {call.at.micro_batch for call in calls if call.at.site == site}
        counts = {len(ran.intersection(window.micro_batches)) for window in windows}
        if len(counts) > 1 and max(counts) > 1:
            text = "this runs more often in some windows than in others"
            return AspectVerdict(State.NOT_JUDGED, text, site, "make sure that it is meant to")
    return None


def _before_backward(update: Update, clips: Sequence[Event]) -> AspectVerdict | None:
    """No rule reports such a clip if unread code may have brought gradients in between."""
    window = update.windows[-1]
    own = [clip for clip in clips if clip in window.events]
    if not own or own[-1] not in window.lead_in:
        return None
    text = "this runs before the backward, beside code that may supply gradients"
    return AspectVerdict(State.NOT_JUDGED, text, own[-1].at.site, "clip between backward and step")


def _waiting(timeline: Timeline, update: Update, calls: Sequence[Event]) -> AspectVerdict | None:
    """A scheduler that stands above the first update is right only if it waits for a warm-up."""
    early = (call for call in calls if call.at.tick < update.all_windows[0].step.at.tick)
    for call in (call for call in early if timeline.may_wait(call, update.step)):
        text = "this runs before the first update, unless the test above it holds it back"
        return AspectVerdict(State.NOT_JUDGED, text, call.at.site, "make sure that it does")
    return None


def _never_reached(timeline: Timeline) -> AspectVerdict | None:
    """The replay is too short for `if step > warm_up: scheduler.step()`."""
    for statement in nodes.walk(list(timeline.guessed_counts)):
        words = nodes.mentioned_names(statement)
        if "step" in words and any(map(names.scheduler, words)) and not statement.blocks:
            text = "this waits for a count that the replay does not reach"
            remedy = "make sure that it runs once for each update or epoch, after the step"
            return AspectVerdict(State.NOT_JUDGED, text, (statement,), remedy)
    return None


def _absent(text: str) -> AspectVerdict:
    return AspectVerdict(State.ABSENT, text)


def _window(timeline: Timeline, update: Update) -> AspectVerdict:
    site = update.step.at.site
    if not update.windows[-1].backwards:
        return AspectVerdict(State.NOT_JUDGED, "no backward is in sight", site, _ROLES)
    first, guard = update.all_windows[0], update.guard
    if guard and not guard.period.exact and len(first.micro_batches) == 1 < update.length:
        return AspectVerdict(
            State.NOT_JUDGED,
            "if this count starts at 0, the first update comes after one micro-batch",
            (*guard.path, guard.test),
            "its start is out of sight, so make sure that it is 1",
        )
    if update.accumulates:
        return AspectVerdict(State.SOUND, f"{update.times} micro-batches to an update", site)
    if update.length > 1 and not (update.loop and update.loop.statement):
        return AspectVerdict(
            State.NOT_JUDGED, "what paces this step could not be worked out", site, _ROLES
        )
    if update.length > 1 and update.loop and update.loop.statement:
        return AspectVerdict(
            State.NOT_JUDGED,
            "the passes of this loop may be micro-batches, or the terms of one batch's loss",
            (*site, update.loop.statement),
            "if they are micro-batches, call them that",
        )
    passed = (test for test in timeline.unread_tests if update.depends_on(test))
    if test := next(passed, None):
        return AspectVerdict(
            State.NOT_JUDGED,
            f"how often `{truncated(test.test.code, _LONGEST_CALL)}` lets the step run is unknown",
            (*site, test),
            "test a count of the batches there, or in a caller within the project",
        )
    if (remainder := update.unread_remainder) and not timeline.has_single_windows:
        text = f"what `{truncated(remainder.code, _LONGEST_CALL)}` does to the step is unknown"
        return AspectVerdict(State.NOT_JUDGED, text, site, "put the step under an `if` on a count")
    pace = "backward" if update.step.at.guards else "batch"
    return AspectVerdict(State.SOUND, f"an update on every {pace}", site)


def _loader(timeline: Timeline, update: Update) -> AspectVerdict:
    around = {current.loop for window in update.windows for current in window.step.at.passes}
    inside = (f for f in only(Fetch, timeline.events) if any(map(f.at.is_within, around)))
    fetches = [fetch for fetch in inside if fetch.iterators]
    taken = Counter(fetch.iterators for fetch in fetches)
    has_more = any(not made.loader.has_one_batch for iterators in taken for made in iterators)
    if len(taken) > 1 and max(taken.values()) == 1 and has_more:
        return AspectVerdict(
            State.NOT_JUDGED,
            "a new iterator gives only one batch, which may or may not be trained on",
            fetches[-1].at.site,
            "if it is, make the iterator once",
        )
    main = [fetch for fetch in fetches if taken[fetch.iterators] == max(taken.values())]
    return _sound("gives new batches", main) or _absent("no loader in sight")


def _clearing(timeline: Timeline, update: Update) -> AspectVerdict:
    training, window = training_in(timeline), update.windows[-1]
    if any(backward.overwrites for backward in window.backwards):
        return _absent("each backward overwrites the gradients")
    for stale in filter(training.lacks_clear, reversed(update.windows)):
        return _unread(May.CLEAR, stale, "nothing in sight clears the gradients")
    paced = update.guard.period.loop.statement if update.guard else None
    for test in (
        t
        for t in timeline.unread_tests
        if paced and t.is_inside(paced) and not update.depends_on(t)
    ):
        text = "a helper under this test clears, and may run within a window"
        return AspectVerdict(State.NOT_JUDGED, text, (test,), "call it right after a step")
    if early := training.inside_window(Clear, update):
        return AspectVerdict(
            State.NOT_JUDGED,
            "this clears within the window, after code that may have saved the gradients",
            early[-1].at.site,
            "make sure that it has",
        )
    optimizer = update.step.optimizer
    clears = [
        c for c in only(Clear, timeline.events) if training.clears(c, optimizer) is not Certainty.NO
    ]
    clears = [clear for clear in clears if clear.at.passes] or clears
    lack = "nothing in sight clears the gradients, and only one update was replayed"
    return _sound("once for each update", clears) or AspectVerdict(
        State.NOT_JUDGED, lack, window.step.at.site
    )


def _scaling(update: Update) -> AspectVerdict:
    backwards = update.windows[-1].backwards
    if not (update.accumulates and backwards):
        return _absent("there is no window to divide by")
    found = [(backward, scaling.normalisation(backward, update)) for backward in backwards]
    for backward in (backward for backward, how in found if not how):
        return _unscaled(backward, update)
    is_divided = update.quantity and scaling.divides_by(backwards[-1], update.quantity)
    # A loss may be multiplied by N to undo the framework's division.
    terms, length = backwards[-1].loss.terms, update.quantity
    is_undone = length and terms and all(term.factor.power_of(length) > 0 for term in terms)
    if is_divided and not is_undone and scaling.is_averaged_by_hand(update):
        return _unread(May.AVERAGE, update.windows[-1], "the loss is divided once in sight")
    return AspectVerdict(State.SOUND, found[-1][1], backwards[-1].at.site)


def _unscaled(backward: Backward, update: Update) -> AspectVerdict:
    lack = f"the loss is not seen to be divided by {update.times}"
    if scaling.is_scaled_elsewhere(update):
        return _unread(May.SCALE, update.windows[-1], lack)
    if update.step.optimizer.may_have_a_divided_rate:
        text = f"{lack}, but the project divides a learning rate, which may be this optimizer's"
        return AspectVerdict(State.NOT_JUDGED, text, update.step.at.site, "make sure that it is")
    is_hidden = any(term.reduction is Reduction.HIDDEN for term in backward.loss.terms)
    cause = "it comes from code that was not read" if is_hidden else "its scale is unknown"
    remedy = "divide it beside the backward, unless it is already divided"
    return AspectVerdict(State.NOT_JUDGED, f"{lack}, and {cause}", backward.at.site, remedy)


def _unread(action: May, window: Window, lack: str) -> AspectVerdict:
    """The likeliest of the unread calls that may supply what the loop lacks."""
    events = window.events if action is May.CLEAR else window.with_gradients
    unknowns = [e for e in only(Unknown, events) if e.may_do(action)]
    if not unknowns:
        return AspectVerdict(State.NOT_JUDGED, f"{lack} under some settings", window.step.at.site)
    cause = min(unknowns, key=lambda event: (not event.reason, event.is_guess))
    node = cause.at.node
    spelling = truncated(getattr(node, "callee", node).code, _LONGEST_CALL)
    reason = cause.reason or f"`{spelling}` may do that out of sight"
    return AspectVerdict(
        State.NOT_JUDGED, f"{lack}, but {reason}", cause.at.site, "" if cause.reason else _ROLES
    )
