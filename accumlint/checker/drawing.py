"""One replay of a loop as `show` draws it: its window, its roles, and a row for each call."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import own_statement
from accumlint.program import nodes
from accumlint.replay.entries import Variant
from accumlint.text.findings import Evidence, Row
from accumlint.text.truncation import truncated
from accumlint.timeline import events
from accumlint.timeline.events import Backward, Event, May, Reduction, Step, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.windows import Update, Window

_WIDEST_TIMELINE = 12
_LONGEST_CALL = 44
_KINDS: dict[type[Event], str] = {
    events.Fetch: "fetch",
    events.Forward: "forward",
    events.Backward: "backward",
    events.Unscale: "unscale",
    events.Clip: "clip",
    events.Step: "step",
    events.ScalerUpdate: "rescale",
    events.Clear: "clear",
    events.SchedulerStep: "schedule",
    events.AverageUpdate: "average",
    events.Unknown: "unread",
}
_REDUCTIONS = {
    Reduction.OUTPUT: "a mean (assumed)",
    Reduction.MEAN: "a mean",
    Reduction.TOKEN_MEAN: "a mean over tokens",
    Reduction.SUM: "a sum",
    Reduction.PER_SAMPLE: "one value for each sample",
}
# The replay knows the parameter `args` of `train` as `train:args`.
_PLAIN_FLAG = re.compile(r"(?:\w+:|.*\)(?:#\d+)?\.)?([\w.]+(?:=='\w*')?)")
_Call = tuple[type[Event], tuple[nodes.Node, ...]]


@dataclass(frozen=True)
class VariantOverview:
    """One way through a loop. `settings` has the flags in which it differs from the first."""

    settings: tuple[str, ...]
    facts: tuple[tuple[str, str], ...]
    timeline: Evidence


def replay_overview(analysis: Analysis, variant: Variant, updates: list[Update]) -> VariantOverview:
    longest = max(updates, key=lambda update: update.length)
    windows = _windows_to_show(variant, longest)
    columns = [micro_batch for window in windows for micro_batch in window.micro_batches]
    shown = [
        event
        for event in variant.timeline.events
        if event.at.micro_batch in columns and type(event) in _KINDS and event.at.passes
        if not (isinstance(event, events.Unknown) and event.may == May.GLANCE)
    ]
    paced = [update for update in updates if update.length > 1]
    flushed = {update.step.optimizer for update in paced if variant.timeline.has_short_tails}
    regular = [u for u in updates if u in paced or u.step.optimizer not in flushed]
    facts = [
        *(("window", _window(analysis, update, len(regular) > 1)) for update in regular),
        *(("loss", _loss(backward)) for backward in only(Backward, shown)),
        *_roles(shown),
    ]
    is_named = longest.spelling and not longest.spelling.isdigit()
    caption = f"with {longest.spelling} = {longest.length}" if is_named else "micro-batch"
    lengths = tuple(len(window.micro_batches) for window in windows if window.micro_batches)
    rows = tuple(_rows(analysis, shown, columns))
    settings = tuple(
        _setting(analysis, variant, flag, value) for flag, value in variant.presets.items()
    )
    return VariantOverview(settings, tuple(dict.fromkeys(facts)), Evidence(caption, lengths, rows))


def snippet_overview(analysis: Analysis, timeline: Timeline) -> VariantOverview:
    """For calls outside any loop, whose micro-batches are their backwards."""
    shown = [event for event in timeline.events if type(event) in _KINDS]
    groups = [w.micro_batches for w in training_in(timeline).windows if w.backwards]
    rows = tuple(_rows(analysis, shown, [column for group in groups for column in group]))
    drawn = Evidence("backward", tuple(map(len, groups)), rows)
    return VariantOverview((), tuple(_roles(shown)), drawn)


def _windows_to_show(variant: Variant, update: Update) -> list[Window]:
    """The first windows, as they came: an odd first one is worth seeing, and so is a short last."""
    own = [
        w
        for w in training_in(variant.timeline).windows
        if w.step.optimizer is update.step.optimizer
    ]
    own = own[own.index(update.all_windows[0]) :]
    if variant.timeline.has_short_tails:
        short = (i for i, w in enumerate(own) if i and len(w.micro_batches) != update.length)
        own = own[next(short, 1) - 1 :]
    shown = own[:1]
    for window in own[1 : 2 if update.length > 1 else 4]:
        is_same_loop = window.step.at.path[0] is update.step.at.path[0]
        if is_same_loop and sum(len(w.micro_batches) for w in (*shown, window)) <= _WIDEST_TIMELINE:
            shown.append(window)
    return shown


def _setting(analysis: Analysis, variant: Variant, flag: str, value: bool) -> str:
    """A flag's key is built from origins, of which only the end is the user's own spelling."""
    if flag.startswith("<"):
        return flag.strip("<>")
    if spelled := _PLAIN_FLAG.fullmatch(flag):
        return f"`{spelled[1]}` {'true' if value else 'false'}"
    decision = variant.deciding.get(flag)
    line = _line(analysis, decision.statement) if decision else "?"
    return f"the test on line {line} turned" if line != "?" else "another setting turned"


def _window(analysis: Analysis, update: Update, names_step: bool) -> str:
    if update.length <= 1:
        text = "an update on every batch"
        if condition := _condition_of(update):
            text += f", assuming that the `if` on line {_line(analysis, condition)} lets it run"
    else:
        text = f"{update.times} micro-batches"
        if update.guard:
            test = update.guard.condition or update.guard.test.code
            text += f", paced by `{truncated(test, 2 * _LONGEST_CALL)}`"
        elif update.loop and update.loop.statement:
            text += f", paced by the loop on line {_line(analysis, update.loop.statement)}"
        if not update.accumulates:
            text += ", taken for parts of one batch"
    return f"{text} (the step on line {line_of(analysis, update.step)})" if names_step else text


def _condition_of(update: Update) -> nodes.Statement | None:
    """An `if` around the step alone. The replay enters one that it cannot work out."""

    def around(event: Event) -> list[nodes.Statement]:
        return [outer for statement in event.at.path for outer in statement.ancestors()]

    shared = {outer for backward in update.windows[0].backwards for outer in around(backward)}
    own = (outer for outer in around(update.step) if outer not in shared)
    return next((outer for outer in own if isinstance(outer, nodes.If)), None)


def _loss(backward: Backward) -> str:
    terms = (
        _REDUCTIONS.get(term.reduction, "of unknown reduction")
        + "".join(map(_scaled, term.scalings))
        for term in backward.loss.terms
    )
    text = " + ".join(dict.fromkeys(terms)) + ", divided by the framework" * bool(backward.divisor)
    return (
        f"`{truncated(backward.spelling.code, _LONGEST_CALL)}`: {text}"
        if backward.spelling
        else text
    )


def _scaled(scaling: events.Scaling) -> str:
    node = scaling.at.node
    if not scaling.operand:
        return f", scaled by `{truncated(node.code, _LONGEST_CALL)}`"
    number = truncated(scaling.operand.code, _LONGEST_CALL)
    verb = "divided by" if getattr(node, "operator", "") == "/" else "times"
    return f", {verb} {number if isinstance(scaling.operand, nodes.Literal) else f'`{number}`'}"


def _roles(shown: Iterable[Event]) -> Iterator[tuple[str, str]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for event in shown:
        for role, spelling, detail in _subjects(event):
            if spelling:
                text = (
                    f"`{truncated(spelling.code, _LONGEST_CALL)}`{f' ({detail})' if detail else ''}"
                )
                found[role][text] = None
    return ((role, ", ".join(spellings)) for role, spellings in found.items())


def _subjects(event: Event) -> Iterator[tuple[str, nodes.Node | None, str]]:
    callee = getattr(event.at.node, "callee", None)
    receiver = callee.owner if isinstance(callee, nodes.Attribute) else None
    match event:
        case events.Fetch() if isinstance(event.at.statement, nodes.For):
            yield "loader", _bare(event.at.statement.iterable), ""
        case events.Fetch():
            yield from (("loader", made.operand, "") for made in event.iterators)
        case events.Forward():
            yield "model", event.spelling, ""
        case Step():
            yield "optimizer", event.spelling, event.optimizer.algorithm
            yield "scaler", event.scaler, ""
        case events.SchedulerStep():
            yield "scheduler", receiver, ""
        case events.AverageUpdate():
            yield "average", receiver, ""


def _bare(loader: nodes.Expression | None) -> nodes.Expression | None:
    while isinstance(loader, nodes.Call) and nodes.last_name(loader) in ("enumerate", "tqdm"):
        loader = next(iter(loader.arguments), None)
    return loader


def _rows(analysis: Analysis, shown: list[Event], columns: list[int]) -> Iterator[Row]:
    order: list[_Call] = []
    runs: dict[_Call, list[Event]] = defaultdict(list)
    position, micro_batch = 0, None
    for event in shown:  # a call that runs rarely goes after the one that it followed
        if event.at.micro_batch != micro_batch and event.at.passes:
            position, micro_batch = 0, event.at.micro_batch
        call = type(event), event.at.site
        if call not in runs:
            order.insert(position, call)
        position = order.index(call) + 1
        runs[call].append(event)
    at_fault = {(type(fault.event), fault.event.at.site) for fault in analysis.faults.values()}
    lines = {call: line_of(analysis, runs[call][0]) for call in order}
    margin = max(map(len, lines.values()), default=0)
    for call in order:
        event, ran = runs[call][0], {event.at.micro_batch for event in runs[call]}
        name = f"{lines[call]:>{margin}} {_KINDS[type(event)]:8} {_call(event)}"
        yield Row(name, tuple(column in ran for column in columns), call in at_fault)


def _call(event: Event) -> str:
    node = event.at.node
    if isinstance(node, nodes.Def):
        return "the caller (may clear)"
    node = getattr(node, "test", None) or getattr(node, "iterable", None) or node
    is_long_call = isinstance(node, nodes.Call) and len(node.code) > _LONGEST_CALL
    text = truncated(
        f"{node.callee.code}(...)" if isinstance(node, nodes.Call) and is_long_call else node.code,
        _LONGEST_CALL,
    )
    if isinstance(event, events.Unknown):
        actions = (May.READ, May.MEASURE, May.SCALE, May.AVERAGE, May.CLEAR, May.STEP)
        text += f" (may {', '.join(str(a.name).lower() for a in actions if a & event.may)})"
    return text


def line_of(analysis: Analysis, event: Event) -> str:
    statement = own_statement(analysis.effects, event)
    return _line(analysis, statement) if statement else "?"


def _line(analysis: Analysis, statement: nodes.Statement) -> str:
    if not analysis.program.holds(statement):
        return "?"
    return str(analysis.program.source.place(analysis.program.span(statement).start).row)
