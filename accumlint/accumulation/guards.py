"""Sorting a pass's statements into guards: those for the window's start, and those for its end."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import groupby

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence, Rate
from accumlint.accumulation.plain_loop import PlainLoop, enter
from accumlint.program import idioms, nodes
from accumlint.program.flow import changed, read, written
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Clear, Step


class Signal(Enum):
    """What the rewritten code needs to know, by the name that it is given where it needs one."""

    SIZE = "window_size"
    OPENS = "starts_window"
    CLOSES = "should_step"
    NUMBER = "update_idx"
    LENGTH = "full_window_size"
    TOKENS = "num_tokens"
    WINDOW_TOKENS = "window_tokens"


@dataclass(eq=False)
class GuardedBlock:
    """Neighbours that run under one test. Those `lifted` from among them go before it."""

    signal: Signal
    statements: list[Statement]
    lifted: list[Statement] = field(default_factory=list)

    @property
    def members(self) -> list[Statement]:
        return [*self.statements, *self.lifted]


class GuardPlan:
    """`rates` has every statement that was judged on its own."""

    def __init__(
        self, loop: PlainLoop, batches: BatchSource, cadence: Cadence, block: list[Statement]
    ) -> None:
        self._loop, self._cadence = loop, cadence
        self._feeding = batches.feeding - cadence.state
        self._used_by_loss: set[str] = set()
        self._deferred: set[str] = set()
        self.guards: list[GuardedBlock] = []
        self.rates: dict[Statement, Rate] = {}
        self._has_stepped = False
        self._around_backward(block)

    @property
    def guarded(self) -> set[Statement]:
        return set(self._loop.flow.within(s for guard in self.guards for s in guard.statements))

    @property
    def may_stop_within_a_window(self) -> bool:
        cadence, guarded = self._cadence, self.guarded
        breaks = (s for s in self._loop.scope if isinstance(s, nodes.Break) and s not in guarded)
        return any(
            cadence.leaves_pass(s) and not (s.parent and cadence.is_paced(s.parent)) for s in breaks
        )

    def under(self, signal: Signal) -> list[Statement]:
        return [s for guard in self.guards if guard.signal is signal for s in guard.statements]

    def cut_out(self, statements: list[Statement]) -> None:
        """End a guard before each of these, which stay where they are, and resume it after."""
        guards: list[GuardedBlock] = []
        for guard in self.guards:
            runs = groupby(guard.statements, key=statements.__contains__)
            kept = (list(run) for is_cut, run in runs if not is_cut)
            guards += (replace(guard, statements=run) for run in kept)
        self.guards = guards

    def release(self, statements: list[Statement]) -> None:
        """Take out of their guards the statements that move elsewhere."""
        for guard in self.guards:
            guard.statements = [s for s in guard.statements if s not in statements]
        self.guards = [guard for guard in self.guards if guard.statements]

    def _around_backward(self, block: list[Statement]) -> None:
        positions = [i for i, statement in enumerate(block) if statement in self._loop.carriers]
        start = 0
        for position in positions:
            self._sort(block[start:position], Signal.OPENS)
            self._descend(block[position])
            start = position + 1
        if positions:
            self._sort(block[start:], Signal.CLOSES)

    def _descend(self, carrier: Statement) -> None:
        loop = self._loop
        if isinstance(carrier, nodes.If) and not _trains_either_way(loop, carrier):
            if self._cadence.reads_data(carrier) or self._cadence.is_paced(carrier):
                raise loop.refusal(carrier, "some batches skip the backward pass")
        elif isinstance(carrier, nodes.Try) and not all(map(_raises, carrier.handlers)):
            raise loop.refusal(carrier, "a batch that fails here would leave its window incomplete")
        self._require_settled([carrier])
        bodies = [helper.body for helper, link in loop.links.items() if link.statement is carrier]
        for block in (*carrier.blocks, *bodies):
            self._around_backward(block)
        if isinstance(carrier, nodes.Try):
            self._sort(carrier.otherwise, Signal.CLOSES)
            self._sort(carrier.final, Signal.CLOSES)

    def _sort(self, block: list[Statement], signal: Signal) -> None:
        guard: GuardedBlock | None = None
        passed: list[Statement] = []
        for statement in block:
            rate = self._judge(statement, signal)
            is_early = signal is Signal.OPENS
            when = self._signal_before_backward(statement, rate) if is_early else signal
            if rate is Rate.UPDATE:
                can_join = guard and guard.signal is when and not (is_early and passed)
                if not (guard and can_join and self._absorbs(guard, passed)):
                    guard = GuardedBlock(when, [])
                    self.guards.append(guard)
                guard.statements.append(statement)
                passed = []
            elif rate is Rate.MIXED:
                self._split(statement, signal)
                guard = None
            else:
                passed.append(statement)

    def _judge(self, statement: Statement, signal: Signal) -> Rate:
        loop, cadence = self._loop, self._cadence
        is_early = signal is Signal.OPENS
        for jump in (s for s in nodes.walk([statement]) if _is_jump(s) and cadence.leaves_pass(s)):
            skips = isinstance(jump, nodes.Continue) or jump.function in loop.links
            if skips or not (is_early or self._has_stepped):
                raise loop.refusal(jump, "a batch that is skipped here would upset its window")
        is_result = isinstance(statement, nodes.Return) and statement.function in loop.links
        if is_result and cadence.reads_update_results(statement):
            raise loop.refusal(statement, "the result would exist only on some micro-batches")
        rate = self.rates[statement] = cadence.rate(statement, is_early=is_early)
        self._has_stepped |= not is_early and loop.has([statement], Step)
        return rate

    def _signal_before_backward(self, statement: Statement, rate: Rate) -> Signal:
        """What the loss has already used must keep its value until the window's last forward."""
        inner = [statement] if rate is Rate.MIXED else self._loop.flow.within([statement])
        self._require_settled(inner)
        if rate is not Rate.UPDATE:
            self._used_by_loss |= _names([s for s in inner if s in self._feeding], read)
        elif used := _names(inner, written) & self._used_by_loss:
            if self._loop.has([statement], Clear):
                raise self._loop.refusal(statement, f"`{min(used)}` changes along with the clear")
            self._deferred |= _names(inner, written)
            return Signal.CLOSES
        return Signal.OPENS

    def _require_settled(self, statements: list[Statement]) -> None:
        for statement in statements:
            if keys := read(statement) & self._deferred:
                raise self._loop.refusal(
                    statement, f"`{min(keys)}` is used both before and after it changes"
                )

    def _split(self, statement: Statement, signal: Signal) -> None:
        loop = self._loop
        for _, helper in loop.flow.helpers(statement):
            enter(loop, statement, helper)
            self._sort(helper.body, signal)
        for block in statement.blocks:
            self._sort(block, signal)

    def _absorbs(self, guard: GuardedBlock, passed: list[Statement]) -> bool:
        """Take in the statements between two of the guard's, or lift them out of its way."""
        trial = GuardedBlock(guard.signal, [*guard.statements])
        for statement in passed:
            inner = self._loop.flow.within([statement])
            if self.rates[statement] is Rate.EITHER and not any(map(written, inner)):
                trial.statements.append(statement)
            elif commutes(self._loop, statement, trial.statements):
                trial.lifted.append(statement)
            else:
                return False
        guard.statements, guard.lifted = trial.statements, guard.lifted + trial.lifted
        return True


def commutes(loop: PlainLoop, statement: Statement, others: list[Statement]) -> bool:
    """Whether the statement does the same before the others as after them."""
    mine, theirs = loop.flow.within([statement]), loop.flow.within(others)
    if any(map(_is_jump, nodes.walk(others))):
        return False
    if loop.has(others, Step) and any(map(_sees_the_update, mine)):
        return False
    if loop.has([statement], Clear):
        return not any(_names(mine, read) & written(other) for other in theirs)
    return not (
        _names(mine, read) & _names(theirs, changed)
        or _names(mine, changed) & (_names(theirs, read) | _names(theirs, changed))
    )


def _names(statements: list[Statement], of: Callable[[Statement], set[str]]) -> set[str]:
    return {key for statement in statements for key in of(statement)}


def _sees_the_update(statement: Statement) -> bool:
    takes_time = any(map(vocabulary.clock, nodes.mentioned_names(statement)))
    return takes_time or idioms.sees_the_update(statement)


def _is_jump(statement: Statement) -> bool:
    return isinstance(statement, nodes.Break | nodes.Continue | nodes.Return)


def _raises(handler: list[Statement]) -> bool:
    return isinstance(handler[-1], nodes.Raise)


def _trains_either_way(loop: PlainLoop, branch: nodes.If) -> bool:
    return all(any(s in loop.carriers for s in block) for block in branch.blocks)
