"""What the project's source says about a call that the replay did not follow."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from math import ceil
from typing import TypeVar

from accumlint.program.summaries import Summary

_Action = TypeVar("_Action")


class UnreadCall:
    """Finding the source may read the whole project, so only a rule that is in doubt asks."""

    def __init__(self, find: Callable[[], list[Summary]], *, is_hook: bool) -> None:
        self._find, self.is_hook = find, is_hook
        self._answers: dict[object, bool] = {}

    @cached_property
    def candidates(self) -> list[Summary]:
        """One for each definition that the call may mean, and none if it is not in the project."""
        return self._find()

    def may(self, does: Callable[[Summary, _Action], bool], action: _Action) -> bool:
        """A loop with a hook is faulty with each subclass that leaves it so, so most must do it."""
        if action not in self._answers:
            allowing = (each for each in self.candidates if does(each, action))
            needed = ceil(len(self.candidates) / 2) if self.is_hook else bool(self.candidates)
            self._answers[action] = len(list(islice(allowing, needed))) == needed
        return self._answers[action]
