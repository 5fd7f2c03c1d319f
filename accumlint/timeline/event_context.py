"""Where and when something happens in a replay."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from accumlint.program.nodes import Binary, Node, Statement
from accumlint.timeline.quantity import Origin, Quantity

# Each call gives a higher number, so stamps tell which of two things was made or changed first.
stamp = count(1).__next__
# An N that a script leaves to its launcher. It is replayed as 1.
LAUNCHERS_LENGTH = Quantity.of(Origin("<launcher>"))


@dataclass(eq=False)
class LoopRun:
    """One execution of a loop. `statement` is None for the unseen caller of a function."""

    statement: Statement | None
    length: Quantity | None = None
    length_code: str = ""
    made: int = field(default_factory=stamp, repr=False)


@dataclass(eq=False)
class Iteration:
    """One iteration of a loop. Serials rise through the whole replay."""

    loop: LoopRun
    index: int
    serial: int


@dataclass(frozen=True)
class Period:
    """A test of a counter against a number: `i % n` (a remainder) or `count >= n`.

    `spelling` is the source of `quantity`, and `operation` the remainder or comparison, where
    there is one. `exact` is false if the counter's start is unknown.
    """

    quantity: Quantity
    spelling: str
    loop: LoopRun
    is_remainder: bool
    exact: bool
    operation: Binary | None = None


@dataclass(frozen=True)
class Guard:
    """A periodic test that control has passed.

    A framework's own guard has a `condition`: code that is true when its window closes.
    A guard `is_sole` if the replay knows all that its test asks. One that `may_skip` also asks
    something of the data, and so can stay shut at the end of a window.
    """

    period: Period
    test: Node
    path: tuple[Statement, ...]
    condition: str = ""
    is_sole: bool = False
    may_skip: bool = False


@dataclass(eq=False)
class Moment:
    """`path` has the running statements, outermost first. `tick` rises through the replay."""

    node: Node
    path: tuple[Statement, ...]
    micro_batch: int
    passes: tuple[Iteration, ...]
    guards: tuple[Guard, ...]
    tick: int = 0

    @property
    def statement(self) -> Statement:
        return self.path[-1]

    @cached_property
    def site(self) -> tuple[Node, ...]:
        """Equal for the same call reached by the same way."""
        return (*self.path, self.node)

    @property
    def loop(self) -> LoopRun | None:
        return self.passes[-1].loop if self.passes else None

    def is_within(self, loop: LoopRun) -> bool:
        return any(current.loop is loop for current in self.passes)
