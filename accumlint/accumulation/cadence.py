"""How often each statement of the loop must run: once per update, or on every micro-batch."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource, is_loader_length
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.program import names, nodes
from accumlint.program.effects import Effect
from accumlint.program.flow import (
    Use,
    addend,
    calls,
    inputs,
    parent_of,
    parts,
    read,
    uses,
    variable,
    written,
)
from accumlint.program.nodes import Call, Statement, dotted_name, last_name
from accumlint.timeline import events
from accumlint.timeline.events import May, Unknown, only

PER_UPDATE = (
    events.Unscale,
    events.Clip,
    events.Step,
    events.ScalerUpdate,
    events.Clear,
    events.SchedulerStep,
    events.AverageUpdate,
)
_UPDATING = Effect.CLEAR | Effect.CLIP | Effect.UNSCALE | Effect.SCHEDULE | Effect.STEP
_COLLECTING = ("append", "extend", "update", "add", "add_", "add_batch", "update_state")


class Rate(Enum):
    UPDATE = auto()
    BATCH = auto()
    EITHER = auto()  # the result is the same, or differs only in how often something is printed
    MIXED = auto()  # a compound statement or a helper with parts of both kinds


class Cadence:
    """`state` has the statements that move something on by a step, such as `step += 1` and
    `lr *= decay`. `tallies` are the counters that only serve to average over batches.
    `deferred` statements could run at either pace, and have been chosen to wait for the update.
    """

    def __init__(self, loop: PlainLoop, batches: BatchSource) -> None:
        self._loop, self._batches, self._flow = loop, batches, loop.flow
        forwards = {f.at.node for backward in loop.backwards for f in backward.loss.forwards}
        self._data_sources = forwards | {use.expression for use in batches.sources}
        self._data: dict[Statement, bool] = {}
        advancing = [s for s in loop.scope if self._advances(s)]
        self.tallies = {s for s in advancing if self._is_tally(s)}
        self.state = {s for s in advancing if s not in self.tallies}
        self.deferred: set[Statement] = set()
        self._settled = set(self.state)

    def is_data(self, roots: Iterable[Use]) -> bool:
        """Whether a value is made from the batch."""
        targets = set() if self._batches.has_own_fetch else self._batches.targets
        return any(
            expression in self._data_sources
            or (variable(expression) in targets and statement.function is self._loop.function)
            for statement, expression in self._flow.trace(roots, self._is_in_loop)
        )

    def reads_data(self, statement: Statement) -> bool:
        if statement not in self._data:
            self._data[statement] = statement in self._loop.scope and self.is_data(uses(statement))
        return self._data[statement]

    def is_index(self, use: Use) -> bool:
        is_inside = use.statement.is_inside(self._loop.statement)
        return is_inside and variable(use.expression) == (self._batches.index or None)

    def counts_updates(self, roots: Iterable[Use]) -> bool:
        """Whether a value is made from a counter of updates."""
        batches = self._batches
        passes = {*batches.targets, batches.index} - {""} if batches.has_own_fetch else set()
        counters = passes | {key for statement in self.state for key in written(statement)}
        return any(variable(use.expression) in counters for use in self.numbers_behind(roots))

    def is_paced(self, statement: Statement) -> bool:
        """Whether it is an `if` that asks how far training has come."""
        tests = uses(statement) if isinstance(statement, nodes.If) else []
        return self.counts_updates(tests) or any(map(self.is_index, self.numbers_behind(tests)))

    def numbers_behind(self, roots: Iterable[Use]) -> Iterator[Use]:
        """What a value is computed from within the loop, the batch aside."""
        return self._flow.trace(
            roots, lambda use, found: self._is_in_loop(use, found) and not self.is_data([found])
        )

    def reads_update_results(self, statement: Statement) -> bool:
        """Whether it reads something that only exists, or only changes, once per update."""
        for use in (Use(statement, part) for _, root in uses(statement) for part in parts(root)):
            found = self._flow.definitions(use) if variable(use.expression) else []
            writers = {s for s, _ in found if s is not statement and written(s)}
            if writers & self._settled and not any(map(self.reads_data, writers - self._settled)):
                return True
        return False

    def rate(self, statement: Statement, *, is_early: bool) -> Rate:
        """`is_early` for a statement that runs before the backward. Ask in the order of running."""
        rate = self._rate(statement, is_early, frozenset())
        if rate is Rate.UPDATE:
            self._settled.update(self._flow.within([statement]))
        return rate

    def steers(self, statement: Statement) -> bool:
        """Whether the statement itself changes how the model is trained."""
        if statement in self.state or self._updates(statement):
            return True
        stores = (last_name(target) for target in statement.targets if not _is_name(target))
        return any(map(vocabulary.rate, stores)) or any(map(is_handoff, calls(statement)))

    def is_unread_call(self, statement: Statement) -> bool:
        """Whether it is a call, made for its effect, of which nothing is known."""
        call = statement.value if isinstance(statement, nodes.Evaluate) else None
        return (
            isinstance(call, Call)
            and not (_is_inert(call) or self._updates(statement) or self._flow.helper_of(call))
            and not any(map(names.harmless, dotted_name(call.callee).split(".")))
        )

    def _is_in_loop(self, _: Use, found: Use) -> bool:
        return found.statement in self._loop.scope

    def _advances(self, statement: Statement) -> bool:
        if not isinstance(statement, nodes.Assign | nodes.AugmentedAssign):
            return False
        own = written(statement) & read(statement)
        if not own or self.reads_data(statement) or _measures(statement):
            return False
        if any(
            isinstance(s, nodes.Try) and _is_handler(s, statement) for s in statement.ancestors()
        ):
            return False  # it counts epochs, as the loader runs out
        if isinstance(statement, nodes.Assign) and last_name(statement.value) in ("to", "cuda"):
            return False
        # What a pass sets afresh does not carry over to the next.
        return not any(
            own & written(s)
            and not own & read(s)
            and s.parent in (statement.parent, *statement.ancestors())
            and self._loop.draft.span(s) < self._loop.draft.span(statement)
            for s in self._loop.scope
        )

    def _is_tally(self, statement: Statement) -> bool:
        amount, key = addend(statement), variable(statement.targets[0])
        if not (amount and key) or vocabulary.step_count(key) or self._batches.has_own_fetch:
            return False
        readers = (
            use for use in self._flow.readers(key, statement) if use.statement is not statement
        )
        return all(isinstance(use.statement, nodes.Return) or _is_divisor(use) for use in readers)

    def _rate(self, statement: Statement, is_early: bool, entered: frozenset[nodes.Def]) -> Rate:
        if isinstance(statement, nodes.Def | nodes.ClassDef):
            return Rate.EITHER
        is_paced = self.is_paced(statement)
        if is_paced and not is_early:
            return Rate.UPDATE
        helpers = {helper for _, helper in self._flow.helpers(statement)} - entered
        own = self._own_rate(statement, is_early, has_helper=bool(helpers))
        if own is Rate.UPDATE:
            return own
        blocks = [*statement.blocks, *(helper.body for helper in helpers)]
        rates = {self._rate(s, is_early, entered | helpers) for block in blocks for s in block}
        if is_paced and self._acts(statement):
            rates.add(Rate.UPDATE)
            if not self._batches.feeding.intersection(nodes.walk([statement])) - self.state:
                return Rate.UPDATE
        if Rate.MIXED in rates or (Rate.UPDATE in rates and Rate.BATCH in {own, *rates}):
            return Rate.MIXED
        return next((rate for rate in (Rate.UPDATE, Rate.BATCH) if rate in rates), own)

    def _acts(self, statement: Statement) -> bool:
        """Whether running it again, with the same counters, would do anything again."""
        inner = list(nodes.walk([statement]))[1:]
        if self._batches.feeding.intersection(inner) - self.state:
            return False
        if all(isinstance(s, nodes.Break | nodes.Return) for s in inner):
            # It fires as a window opens, unless its counter is raised later in that micro-batch.
            span = self._loop.draft.span
            first = min(map(span, self._loop.carriers.keys() & statement.siblings), default=None)
            return not first or any(span(statement) < span(s) < first for s in self.state)
        return any(isinstance(s, nodes.Evaluate) or calls(s) for s in inner)

    def _own_rate(self, statement: Statement, is_early: bool, *, has_helper: bool) -> Rate:
        own_events = self._loop.events.get(statement, [])
        is_set = statement in self.state or statement in self.deferred
        if is_set or any(isinstance(e, PER_UPDATE) for e in own_events):
            return Rate.UPDATE
        if isinstance(statement, nodes.Break | nodes.Return | nodes.Continue):
            return Rate.UPDATE if self.leaves_pass(statement) and not is_early else Rate.EITHER
        is_data = self.reads_data(statement)
        if is_early and (is_data or statement in self._batches.feeding):
            return Rate.BATCH if is_data else Rate.EITHER
        if statement in self.tallies or _forgets(statement):
            return Rate.BATCH
        if any(e.may & ~May.GLANCE for e in only(Unknown, own_events)) and not _is_mode(statement):
            return Rate.UPDATE
        if is_early:
            return self._early_rate(statement, has_helper=has_helper)
        if self.reads_update_results(statement) or self.steers(statement):
            return Rate.UPDATE
        if self._collects(statement):
            return Rate.BATCH
        if self._reads_progress(statement):
            return Rate.UPDATE
        if is_data or has_helper or statement.blocks:
            return Rate.EITHER
        return Rate.UPDATE if self._has_effects(statement) else Rate.EITHER

    def _early_rate(self, statement: Statement, *, has_helper: bool) -> Rate:
        """What is not known to belong to the update prepares the forward pass."""
        if self._collects(statement):
            return Rate.BATCH
        if has_helper or statement.blocks:
            return Rate.EITHER
        if self._updates(statement) or any(map(is_handoff, calls(statement))):
            return Rate.UPDATE
        if not isinstance(statement, nodes.Evaluate) or _is_mode(statement):
            return Rate.EITHER
        name = last_name(statement.value)
        is_in_place = name.endswith("_") and name != "requires_grad_"
        if is_in_place or self.counts_updates(uses(statement)) or self._ticks_a_step_bar(statement):
            return Rate.UPDATE
        return Rate.EITHER

    def leaves_pass(self, jump: Statement) -> bool:
        """Whether a `break`, `continue` or `return` cuts short a pass of the loop."""
        loop = self._loop
        if isinstance(jump, nodes.Return):
            function = jump.function
            is_final = function is not None and jump is function.body[-1]
            return not is_final and (function is loop.function or function in loop.links)
        loops = (s for s in jump.ancestors() if isinstance(s, nodes.Loop))
        return next(loops, None) is loop.statement

    def _updates(self, statement: Statement) -> bool:
        """By its names alone, for the arms that no replay took."""
        is_simple = not (statement.blocks or self._flow.helpers(statement))
        return is_simple and bool(self._loop.analysis.effects.of([statement]) & _UPDATING)

    def _collects(self, statement: Statement) -> bool:
        """Whether it adds this batch to a total, a meter or a progress bar."""
        if isinstance(statement, nodes.Assign | nodes.AugmentedAssign):
            return bool(written(statement) & read(statement))
        if not (isinstance(statement, nodes.Evaluate) and isinstance(statement.value, Call)):
            return False
        call = statement.value
        if _is_tick(call):
            return not self._ticks_a_step_bar(statement)
        is_taken = self.reads_data(statement) or _measures(statement)
        is_report = _is_inert(call) and last_name(call) not in _COLLECTING
        return is_taken and not (is_report or self._flow.helper_of(call))

    def _ticks_a_step_bar(self, statement: Statement) -> bool:
        match statement:
            case nodes.Evaluate(value=Call(callee=nodes.Attribute(owner=bar)) as call):
                if not _is_tick(call) or any(value.code != "1" for value in inputs(call)):
                    return False
                origins = [e for _, e in self._flow.trace([Use(statement, bar)], _is_one_step)]
                is_in_steps = any(vocabulary.step_count(last_name(e)) for e in origins)
                spans_loader = any(map(is_loader_length, origins))
                return self._batches.has_own_fetch or (is_in_steps and not spans_loader)
        return False

    def _reads_progress(self, statement: Statement) -> bool:
        """Whether it reads a counter of updates, or a variable made from the loop's index."""
        behind = self.numbers_behind(uses(statement))
        is_derived = any(self.is_index(use) and use.statement is not statement for use in behind)
        return is_derived or self.counts_updates(uses(statement))

    def _has_effects(self, statement: Statement) -> bool:
        if isinstance(statement, nodes.Evaluate):
            call = statement.value
            is_tick = isinstance(call, Call) and _is_tick(call)
            return isinstance(call, Call) and (is_tick or not _is_inert(call))
        mentioned = nodes.mentioned_names(statement)
        return any(names.model(name) or vocabulary.weights(name) for name in mentioned)


def is_handoff(call: Call) -> bool:
    """Whether it is given the optimizer, or is a scheduler's."""
    spelled = dotted_name(call.callee).split(".")
    if last_name(call).startswith("get") or last_name(call) == "state_dict":
        return False
    given = (last_name(value) for value in inputs(call) if variable(value))
    is_given = any(names.optimizer(name) and not names.options(name) for name in given)
    return is_given or any(map(names.scheduler, spelled))


def _is_name(expression: nodes.Expression) -> bool:
    return isinstance(expression, nodes.Name)


def _is_one_step(use: Use, found: Use) -> bool:
    """From a bar to its constructor, and from there to an alias of the loader's length."""
    return vocabulary.progress_bar(last_name(found.expression)) or is_loader_length(
        found.expression
    )


def _is_tick(call: Call) -> bool:
    *owners, name = dotted_name(call.callee).split(".")
    return name in ("update", "next") and any(map(vocabulary.progress_bar, owners))


def _is_mode(statement: Statement) -> bool:
    """`model.train()` and the like, which may run any number of times."""
    call = statement.value if isinstance(statement, nodes.Evaluate) else None
    return isinstance(call, Call) and last_name(call) in ("train", "eval") and not inputs(call)


def _is_inert(call: Call) -> bool:
    name = dotted_name(call.callee)
    is_mode = last_name(call) in ("train", "eval") and not inputs(call)
    return is_mode or vocabulary.reporting(name) or vocabulary.housekeeping(name)


def _forgets(statement: Statement) -> bool:
    """Whether it resets a model's state, as a spiking or recurrent one needs between batches."""
    return any(
        vocabulary.forgetting(last_name(call))
        and not names.gradient(last_name(call))
        and any(names.model(last_name(part)) for part in parts(call) if part is not call)
        for call in (calls(statement) if isinstance(statement, nodes.Evaluate) else ())
    )


def _measures(statement: Statement) -> bool:
    """Whether it takes the time, or counts samples by the batch size."""
    amount = addend(statement)
    is_count = amount is not None and any(
        vocabulary.batch_size(last_name(p)) for p in parts(amount)
    )
    mentioned = nodes.mentioned_names(statement)
    return is_count or any(map(vocabulary.clock, mentioned))


def _is_handler(attempt: nodes.Try, statement: Statement) -> bool:
    return any(statement in nodes.walk(handler) for handler in attempt.handlers)


def _is_divisor(use: Use) -> bool:
    while parent := parent_of(use):
        if isinstance(parent, nodes.Binary) and parent.operator == "/":
            return use.expression is parent.right
        use = Use(use.statement, parent)
    return isinstance(use.statement, nodes.AugmentedAssign) and use.statement.value.operator == "/"
