"""The state of one replay, and the plan that all replays of an entry point share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from accumlint.program import names
from accumlint.program.effects import Effect, Effects
from accumlint.program.finder import LIBRARIES
from accumlint.program.nodes import (
    Assign,
    Attribute,
    Call,
    Evaluate,
    Expression,
    If,
    Node,
    Statement,
)
from accumlint.program.project import Module
from accumlint.symbolic.values import Frame, Holder, Invocation, Mode, Number, Symbol, Value
from accumlint.timeline.event_context import Guard, Iteration, LoopRun, Moment, stamp
from accumlint.timeline.events import Backward, Event, May, SyncSwitch, Unknown
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.unread import UnreadCall

FUEL = 150_000  # statements, for all the replays of an entry point
WINDOW = 4
LARGEST_REAL_WINDOW = 6
WINDOWS_PER_EPOCH = 3  # two whole windows remain when a guard is off by one
# The flag that replays every window with a length of 1, for code that branches on `n > 1`.
NO_ACCUMULATION = "<no accumulation>"
# The same for a window whose length is a literal too, with which fixes are proved.
EVERY_WINDOW_SINGLE = "<every window single>"
# The flag that leaves a short window at the end of each epoch, for code that flushes it.
SHORT_TAIL = "<short tail>"

_State = TypeVar("_State")
# A variable or an attribute, its value or None, and whether it is written rather than read.
Access = tuple[Holder, str, Value | None, bool]


class Replan(Exception):
    """The plan has changed, so the replay must start again."""


class Raised(Exception):
    """The replayed code raised, or exited."""


class OutOfFuel(Exception):
    pass


@dataclass(frozen=True)
class Decision:
    """Where a flag was tested. Unless it `guards_event`, it only chooses a value for one."""

    statement: Statement
    guards_event: bool


@dataclass
class Plan:
    """The small numbers that stand in for window lengths, and the loops that span windows."""

    sizes: dict[Quantity, int] = field(default_factory=dict)
    long_loops: set[Statement | None] = field(default_factory=set)
    is_final: bool = False
    fuel: int = FUEL
    unread_calls: dict[tuple[Node, str], UnreadCall] = field(default_factory=dict)

    def adopt(self, window: Quantity | None, loop: LoopRun | None = None) -> None:
        """Take a quantity as the length of a window, and a loop as the one that spans windows."""
        is_new_window = window is not None and window not in self.sizes and not window.counts_data
        is_new_loop = loop is not None and loop.statement not in self.long_loops
        if self.is_final or not (is_new_window or is_new_loop):
            return
        if window and is_new_window:
            self.sizes[window] = self._size_for(window)
        if loop:
            self.long_loops.add(loop.statement)
        raise Replan

    def _size_for(self, window: Quantity) -> int:
        # `args.accum` may repeat what a settings file says, so a default must not set them apart.
        unstated = [size for other, size in self.sizes.items() if other.default is None]
        if unstated and not window.is_literal:
            return unstated[0]
        # With a window of 2, an inverted guard cannot be told from one that is off by one.
        if (window.default or 0) in range(2 if window.is_literal else 3, LARGEST_REAL_WINDOW + 1):
            return int(window.default or 0)
        # Two settings may be two names for one window, so they must not drift apart.
        return next(iter(self.sizes.values()), WINDOW)


def excludes(flag: str, other: str) -> bool:
    """`mode == "a"` and `mode == "b"` cannot both hold."""
    subject, equals, _ = other.rpartition("=='")
    return bool(equals) and flag.startswith(subject + equals)


class Run(ABC):
    """One replay in progress. The interpreter's parts reach each other through this."""

    def __init__(self, effects: Effects, plan: Plan, flags: Mapping[str, bool]) -> None:
        self.effects, self.plan = effects, plan
        self.flags = dict(flags)
        self.settled: dict[str, bool] = {}  # the flags that were asked for
        self.decisions: dict[str, Decision] = {}
        self.unread_tests: dict[If, None] = {}
        self.guessed_counts: dict[If, None] = {}
        self.receivers: set[tuple[Statement, str]] = set()  # of the calls made for their effect
        self.module = self.frame = Frame({})
        self.path: list[Statement] = []
        self.calls: list[Call] = []
        self.passes: list[Iteration] = []
        self.guards: list[Guard] = []
        self.events: list[Event] = []
        self.bounds: dict[Statement | None, set[Quantity]] = defaultdict(set)
        self.modes: list[Mode] = []
        self.accounted: set[Statement] = set()  # run, or held back by a window's guard
        self.rates: frozenset[Quantity] = frozenset()  # all that was called a learning rate
        self.framework_counters: set[str] = set()
        self.has_gradient_hooks = self.is_distributed = self.is_sharded = False
        self.sync_switch: bool | None = True
        self.switches: dict[Symbol | None, SyncSwitch] = {}  # by model; None stands for all
        self._states: dict[type[Any], object] = {}
        self.micro_batch = 0
        self.last_backward: Backward | None = None  # within the present micro-batch
        self.serial = self.tick = 0
        self.known_tests = 0  # counts the branches that may go another way on another pass
        self.accesses: list[Access] | None = None  # while a memo is being recorded
        self.oldest_change = 0
        self.framework_calls: set[str] = set()  # a new one may change what `step` means
        self._imports: dict[str, Symbol] = {}
        self._makers: dict[str, list[object]] = defaultdict(list)

    @abstractmethod
    def evaluate(self, expression: Expression) -> Value: ...

    @abstractmethod
    def execute(self, block: list[Statement]) -> None: ...

    @abstractmethod
    def invoke(self, call: Invocation) -> Value: ...

    @abstractmethod
    def note_store(self, owner: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def defined(self, module: Module, name: str) -> Value | None: ...

    @contextmanager
    def outside_loops(self) -> Iterator[None]:
        """For set-up that the replay catches up on only when a loop needs it."""
        inside, first_event = (self.passes, self.guards), len(self.events)
        self.passes, self.guards = [], []
        self.note_unrepeatable()
        try:
            yield
        finally:
            self.passes, self.guards = inside
            del self.events[first_event:]

    @property
    def statement(self) -> Statement:
        return self.path[-1]

    @property
    def is_discarded(self) -> bool:
        """Whether the call being made is a statement of its own."""
        return self._is_whole(Evaluate)

    @property
    def is_assigned(self) -> bool:
        return self._is_whole(Assign)

    def _is_whole(self, kind: type[Assign | Evaluate]) -> bool:
        statement = self.statement if self.calls else None
        return isinstance(statement, kind) and statement.value is self.calls[-1]

    def spelling(self, index: int) -> Expression | None:
        """The source of a positional argument of the call being made, or of its receiver at -1."""
        call = self.calls[-1] if self.calls else None
        if call and self.effects.graph.bound_methods(call):
            return None  # `self.advance(...)` may stand for `self.scaler.step(...)`
        if call and index < 0:
            return call.callee.owner if isinstance(call.callee, Attribute) else None
        return call.arguments[index] if call and index < len(call.arguments) else None

    @property
    def loop(self) -> LoopRun | None:
        return self.passes[-1].loop if self.passes else None

    @property
    def now(self) -> int:
        """The `born` of a value made in the current pass."""
        return self.passes[-1].serial if self.passes else 0

    @property
    def epoch_length(self) -> int:
        sizes = [1] if self.flags.get(EVERY_WINDOW_SINGLE) else self.plan.sizes.values()
        whole = WINDOWS_PER_EPOCH * max(sizes, default=WINDOW)
        return whole + self.flags.get(SHORT_TAIL, False)

    @property
    def syncs(self) -> bool | None:
        """Whether gradients are all-reduced now. None if that is unknown or not in question."""
        if not self.is_distributed or self.sync_switch is None:
            return None
        if Mode.NO_SYNC in self.modes or not self.sync_switch:
            return False
        return None if Mode.UNKNOWN in self.modes else True

    def state(self, kind: type[_State]) -> _State:
        """A framework's own state in this replay."""
        if kind not in self._states:
            self._states[kind] = kind()
        return cast(_State, self._states[kind])

    def uses_package(self, package: str) -> bool:
        return package in self.effects.packages

    def varies(self, value: Value) -> bool:
        """Whether the value may differ on the next pass of the innermost loop."""
        return bool(self.passes) and value.born >= self.now

    def size_of(self, window: Quantity | None) -> int | None:
        if window is None or window not in self.plan.sizes:
            return None
        single = self.flags.get(NO_ACCUMULATION) and any(
            # A literal that equals a setting's value is another spelling of it.
            not other.is_literal and (not window.is_literal or other.default == window.default)
            for other in self.plan.sizes
        )
        return 1 if single or self.flags.get(EVERY_WINDOW_SINGLE) else self.plan.sizes[window]

    def begin_pass(self, loop: LoopRun, index: int) -> None:
        self.serial += 1
        self.passes.append(Iteration(loop, index, self.serial))
        backward = self.last_backward
        trains = bool(loop.statement and self.effects.of([loop.statement]) & Effect.BACKWARD)
        is_long = index and loop.statement in self.plan.long_loops
        if is_long or (backward and (trains or backward.at.is_within(loop))):
            self.begin_micro_batch()

    def begin_micro_batch(self) -> None:
        self.micro_batch += 1
        self.last_backward = None

    def here(self, node: Node | None = None) -> Moment:
        """The present moment, at `node` or else at the call being made."""
        node = node or (self.calls[-1] if self.calls else self.statement)
        self.tick += 1
        around = tuple(self.passes), tuple(self.guards)
        return Moment(node, tuple(self.path), self.micro_batch, *around, self.tick)

    def settle(self, flag: str, wanted: bool) -> bool:
        """The flag's value, which is the wanted one unless it has one or another rules that out."""
        if flag not in self.flags:
            raised = (other for other, value in self.flags.items() if value)
            self.flags[flag] = wanted and not any(excludes(other, flag) for other in raised)
        self.settled[flag] = self.flags[flag]
        return self.flags[flag]

    def note_decision(self, flag: str, *, guards_event: bool) -> None:
        known = self.decisions.get(flag)
        if not known or guards_event > known.guards_event:
            self.decisions[flag] = Decision(self.statement, guards_event)

    def note_unrepeatable(self, made: int = 0) -> None:
        """No memo can stand for a statement that does this to something older than itself."""
        self.oldest_change = min(self.oldest_change, made)

    def note_framework_call(self, name: str) -> None:
        self.framework_calls.add(name)
        self.note_unrepeatable()

    def note_mutation(self, value: Value) -> None:
        value.changed = stamp()
        self.note_unrepeatable(value.made)

    def note_count(self, value: Value) -> None:
        """What happens next hangs on the value, which is another on each pass if it counts."""
        if isinstance(value, Number) and value.loop:
            self.note_unrepeatable(value.loop.made)

    def emit(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, Backward):
            self.last_backward = event

    def emit_unknown(self, may: May, reason: str = "", *, is_guess: bool = False) -> None:
        if may and self.path:
            self.emit(Unknown(self.here(), may, is_guess, reason))

    def imported(self, path: str) -> Value:
        if path not in self._imports:
            name = path.rpartition(".")[2]
            # A model or an optimizer may be imported ready-made, and is then no module.
            uses = self.effects.uses.get(name, set())
            is_object = (
                "parameters" in uses
                or (uses & {"zero_grad", "step"} and "()" not in uses)
                or (name in ("model", "net") and "()" in uses)
                or (names.loader(name) and not uses - {"dataset"})
            )
            is_own = (
                "." in path
                and path.partition(".")[0] not in (*LIBRARIES, "builtins")
                and name.islower()
            )
            self._imports[path] = Symbol(path, name=name, path="" if is_object and is_own else path)
        return self._imports[path]

    def distinct_key(self, key: str) -> str:
        """Tells apart the objects that equal calls in different places make."""
        if not self.path:
            return key
        # Two models of one class have layers of their own.
        function = self.frame.function
        owner = function.receiver if function and function.key == "__init__" else None
        way = tuple(self.path) if key.startswith("torch.nn.") else ()  # a helper may make them
        place = self.calls[-1] if self.calls else self.statement, owner and owner.key, way
        makers = self._makers[key]
        if place not in makers:
            makers.append(place)
        number = makers.index(place)
        return f"{key}#{number}" if number else key

    def unknown(self, key: str = "?") -> Symbol:
        return Symbol(key, born=self.now)
