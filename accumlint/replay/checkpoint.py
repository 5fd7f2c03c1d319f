"""A replay's state after its set-up, from which later replays go on without running that again.

The state is put back in place and not copied, because closures and events refer to its objects.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from types import FunctionType
from typing import Any

from accumlint.program.effects import Effects
from accumlint.program.nodes import Node
from accumlint.symbolic.state import (
    EVERY_WINDOW_SINGLE,
    NO_ACCUMULATION,
    SHORT_TAIL,
    Plan,
    Run,
    excludes,
)
from accumlint.symbolic.values import Condition, Constant, Number
from accumlint.timeline.events import Event
from accumlint.timeline.quantity import Quantity

_UNCHANGING = (Node, Effects, Plan, Number, Constant, Condition, Quantity, Event, Enum, type)
_PLAIN = {str, int, float, bool, type(None)}


class Checkpoint:
    """`rest` replays what follows the set-up. The run's own flags must not have borne on that."""

    def __init__(self, run: Run, rest: Callable[[], None]) -> None:
        self.run, self.rest = run, rest
        self._settled = dict(run.settled)
        self._saved = [(each, each.copy()) for each in _containers_in([run, rest])]

    def restore(self, flags: Mapping[str, bool]) -> bool:
        """False if the set-up would have gone another way with these flags."""
        if bears_on(flags, self._settled):
            return False
        for container, saved in self._saved:
            container.clear()
            (container.extend if type(saved) is list else container.update)(saved)
        self.run.flags = {**flags, **self._settled}
        return True


def bears_on(flags: Mapping[str, bool], settled: Mapping[str, bool]) -> bool:
    """Whether these flags contradict the settled ones, or change the lengths of windows."""
    raised = [flag for flag, value in flags.items() if value and flag not in settled]
    return (
        any(flags.get(flag, value) != value for flag, value in settled.items())
        or any(flag in (NO_ACCUMULATION, EVERY_WINDOW_SINGLE, SHORT_TAIL) for flag in raised)
        or any(excludes(flag, other) for flag in raised for other in settled)
    )


def _containers_in(root: object) -> Iterator[Any]:
    """The lists, sets and dicts that can be reached, with each object's dict of attributes."""
    pending, seen = [root], set()
    while pending:
        thing = pending.pop()
        if type(thing) in _PLAIN or id(thing) in seen or isinstance(thing, _UNCHANGING):
            continue
        seen.add(id(thing))
        if isinstance(thing, dict):
            yield thing
            pending += (*thing, *thing.values())
        elif isinstance(thing, list | set):
            yield thing
            pending += thing
        elif isinstance(thing, tuple | frozenset):
            pending += thing
        elif isinstance(thing, FunctionType):
            pending += (cell.cell_contents for cell in thing.__closure__ or ())
        elif hasattr(thing, "__dict__"):
            pending.append(vars(thing))
