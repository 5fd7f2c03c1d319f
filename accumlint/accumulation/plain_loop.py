"""Choosing the loop, and refusing those whose replay shows that they cannot be converted."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from accumlint.accumulation.draft import Draft
from accumlint.accumulation.outcome import Refusal
from accumlint.accumulation.trainers import require_no_trainer
from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import own_statement
from accumlint.edits.tokens.weighing import accelerator_of
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.program.flow import Flow, Use, calls, variable, written, yields
from accumlint.program.nodes import Call, Def, Statement
from accumlint.text.findings import Severity
from accumlint.timeline.events import Backward, Clear, EngineStep, Event, Step, only
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.training import training_in


@dataclass
class PlainLoop:
    """A loop that updates on every batch, or a function that such a loop calls from elsewhere.

    `events` has the loop's events of every replay, by the file's innermost statement that leads to
    each. `carriers` are the statements on the way to a backward, and `links` the calls by which
    the loop enters its helpers. `scope` has all that a pass may run.
    """

    analysis: Analysis
    flow: Flow
    draft: Draft
    statement: nodes.Loop | Def
    events: dict[Statement, list[Event]] = field(default_factory=lambda: defaultdict(list))
    carriers: dict[Statement, None] = field(default_factory=dict)
    links: dict[Def, Use] = field(default_factory=dict)
    scope: dict[Statement, None] = field(default_factory=dict)

    @property
    def function(self) -> Def | None:
        return self.statement if isinstance(self.statement, Def) else self.statement.function

    @property
    def all_events(self) -> list[Event]:
        return [event for events in self.events.values() for event in events]

    @property
    def backwards(self) -> list[Backward]:
        return only(Backward, self.all_events)

    @property
    def losses(self) -> list[Use]:
        return list(
            dict.fromkeys(Use(b.at.statement, b.spelling) for b in self.backwards if b.spelling)
        )

    def caller_of(self, statement: Statement, function: Def | None) -> Statement:
        """The statement of `function` that leads to one in a helper, or that statement itself."""
        while statement.function is not function and statement.function in self.links:
            statement = self.links[statement.function].statement
        return statement

    def origins(self, value: Use) -> list[Use]:
        """The value, and all that it may be by way of plain assignments and arguments."""
        found = [value]
        for use in found:  # grows
            if variable(use.expression):
                found += (each for each in self.flow.definitions(use) if each not in found)
        return found

    def has(self, statements: list[Statement], *kinds: type[Event]) -> bool:
        """Whether the statements, or the helpers that they call, give rise to such an event."""
        wanted = {*statements, *self.flow.within(statements)}
        events = (event for event in self.all_events if isinstance(event, kinds))
        return any(wanted.intersection(event.at.path) for event in events)

    def refusal(self, node: nodes.Node, reason: str) -> Refusal:
        return Refusal(f"{self.draft.where(node)}: {reason}")


def plain_loop(analysis: Analysis, line: int | None, steps: str) -> PlainLoop:
    draft = Draft(analysis.program)
    statement = _chosen(analysis, draft, line)
    if not isinstance(statement, nodes.Loop):
        require_no_trainer(analysis.effects, draft, steps)
    if not statement:
        raise Refusal("no training loop was found")
    loop = PlainLoop(analysis, analysis.effects.flow, draft, statement)
    for event in (event for timeline in analysis.timelines for event in timeline.events):
        own = own_statement(analysis.effects, event)
        is_called = isinstance(statement, Def) and event.at.path[0].function is statement
        if own and own is not statement and (is_called or statement in event.at.path):
            loop.events[own].append(event)
    _require_plain_updates(loop)
    _require_own_scaling(loop, steps)
    _require_no_consumer(loop)
    _follow_backwards(loop)
    loop.scope = dict.fromkeys(loop.flow.within([*statement.body, *loop.links]))
    _require_no_fault(loop)
    _require_steady_optimizer(loop)
    return loop


def _chosen(analysis: Analysis, draft: Draft, line: int | None) -> nodes.Loop | Def | None:
    ways: dict[nodes.Loop | Def, set[Statement]] = defaultdict(set)
    for backward in (b for t in analysis.timelines for b in only(Backward, t.events)):
        loop = analysis.loops.header_of(backward)
        if isinstance(loop, nodes.Loop | Def):
            ways[loop].update(s for s in backward.at.path if s not in analysis.effects.foreign)
    unread = {gap.header: gap.reason for gap in analysis.loops.unread}
    loops = sorted({*ways, *unread}, key=draft.span)
    if not loops:
        return None
    if line is not None:
        around = [loop for loop in loops if line in draft.rows(loop)][-1:]
        loops = around or [
            loop
            for loop, path in ways.items()
            if any(line in draft.rows(s.function or s) for s in path)
        ]
        if not loops:
            raise Refusal("no training loop was found at that line")
    loops = [loop for loop in loops if loop not in unread] or loops[:1]
    if len(loops) > 1:
        places = "; ".join(map(draft.where, loops))
        raise Refusal(f"there are {len(loops)} training loops, so choose one by its line: {places}")
    (chosen,) = loops
    if chosen in unread or not isinstance(chosen, nodes.Loop | Def):
        raise Refusal(f"{draft.where(chosen)}: the loop was not understood: {unread[chosen]}")
    return chosen


def _require_plain_updates(loop: PlainLoop) -> None:
    analysis, own = loop.analysis, set(loop.all_events)
    for training in map(training_in, analysis.timelines):
        for update in training.updates:
            if not any(own.intersection(window.backwards) for window in update.windows):
                continue
            if update.accumulates or update.length > 1:
                raise loop.refusal(loop.statement, "the loop already accumulates")
            if not _steps_on_each_pass(loop, update.step):
                raise loop.refusal(loop.statement, "the optimizer does not step in this loop")
        calls = [e for e in training.events if e in own and isinstance(e, Backward | Step)]
        for first, second in pairwise(calls):
            is_one_batch = first.at.micro_batch == second.at.micro_batch
            if is_one_batch and isinstance(first, Step) and isinstance(second, Backward):
                raise loop.refusal(
                    own_statement(analysis.effects, second) or loop.statement,
                    "this backward follows an update on the same batch, as in a GAN,"
                    " so there is no one window for both",
                )
    if not only(Step, own):
        raise loop.refusal(loop.statement, "the loop was not understood: no step is in sight")


def _steps_on_each_pass(loop: PlainLoop, step: Step) -> bool:
    """Also within a small loop, as over the optimizers."""
    stepping = loop.analysis.loops.header_of(step)
    if stepping is loop.statement or not stepping:
        return bool(stepping)
    trains = loop.analysis.effects.of([stepping]) & Effect.BACKWARD
    return loop.statement in step.at.path and not trains


def _require_no_consumer(loop: PlainLoop) -> None:
    for statement in filter(yields, nodes.walk(loop.statement.body)):
        raise loop.refusal(
            statement, "the code that takes each `yield` may count on one for each update"
        )


def _require_own_scaling(loop: PlainLoop, n: str) -> None:
    """Where a framework owns the window, its own setting is the way to accumulate."""
    steppers = {_receiver(step) for step in only(Step, loop.all_events)} - {""}
    for statement, events in loop.events.items():
        steps, backwards = only(Step, events), only(Backward, events)
        if any(step.optimizer.gluon_parameters or step.divisor for step in steps):
            raise loop.refusal(statement, "Gluon loops are not converted")
        is_engine = only(EngineStep, events) or steppers.intersection(map(_receiver, backwards))
        divided = [b for b in backwards if b.divisor not in (None, Quantity())]
        if any(accelerator_of(loop.analysis.effects, backward) for backward in divided):
            raise loop.refusal(
                statement,
                f"the Accelerator's number of steps is set elsewhere: give it"
                f" `gradient_accumulation_steps={n}`, and run each pass under its `accumulate()`",
            )
        if is_engine or divided:
            raise loop.refusal(
                statement,
                "the framework accumulates by itself:"
                f" set `gradient_accumulation_steps` to `{n}` in its configuration",
            )
        if backwards and (steps or not all(b.spelling for b in backwards)):
            raise loop.refusal(statement, "this call does more than the backward pass")
        if any(b.at.statement is not statement for b in backwards):
            raise loop.refusal(statement, "the backward pass is in another file")


def _receiver(event: Event) -> str:
    match event.at.node:
        case Call(callee=nodes.Attribute(owner=owner)):
            return variable(owner)
    return ""


def _follow_backwards(loop: PlainLoop) -> None:
    for backward in loop.backwards:
        path = backward.at.path
        path = path[path.index(loop.statement) + 1 :] if loop.statement in path else path
        loop.carriers.update(dict.fromkeys(path))
        for caller, callee in pairwise(path):
            if callee.parent is not caller and callee.function:
                enter(loop, caller, callee.function)
    for statement in loop.flow.within(loop.statement.body):
        trains = loop.analysis.effects.of([statement]) & Effect.BACKWARD
        if trains and isinstance(statement, nodes.Loop):
            raise loop.refusal(statement, "there is a backward pass in this inner loop")
        if trains and statement not in loop.carriers:
            raise loop.refusal(statement, "no replay reached this backward pass")


def enter(loop: PlainLoop, caller: Statement, helper: Def) -> None:
    """Note the one call by which the loop reaches a helper that is to be changed."""
    found: list[Call] = [call for call in calls(caller) if nodes.last_name(call) == helper.name]
    namesakes = [f for f in loop.analysis.effects.functions if f.name == helper.name]
    if len(found) != 1 or helper.is_generator or len(namesakes) != 1:
        raise loop.refusal(caller, f"`{helper.name}` is not called directly, or is defined twice")
    link = Use(caller, found[0])
    if loop.links.setdefault(helper, link) != link:
        raise loop.refusal(caller, f"the loop calls `{helper.name}` in more than one place")


def _require_no_fault(loop: PlainLoop) -> None:
    own = set(loop.all_events)
    for (code, node), fault in loop.analysis.faults.items():
        if fault.severity is Severity.ERROR and fault.event in own:
            raise loop.refusal(node, f"mend {code} first: {fault.message}")
    if not only(Clear, own):
        raise loop.refusal(loop.statement, "nothing in sight clears the gradients in this loop")


def _require_steady_optimizer(loop: PlainLoop) -> None:
    spellings = {variable(step.spelling) for step in only(Step, loop.all_events)} - {""}
    for statement in nodes.walk(loop.statement.body):
        if isinstance(statement, nodes.Assign) and spellings & written(statement):
            raise loop.refusal(statement, "the optimizer is replaced inside the loop")
    for step in only(Step, loop.all_events):
        if step.optimizer.algorithm == "LBFGS":
            raise loop.refusal(loop.statement, "LBFGS evaluates the loss by itself")
