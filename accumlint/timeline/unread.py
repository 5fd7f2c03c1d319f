"""What the project's source says about a call that the replay did not follow."""

from collections.abc import Callable
from functools import cached_property

from accumlint.program.summaries import Summary


class UnreadCall:
    """Finding the source may read the whole project, so only a rule that is in doubt asks."""

    def __init__(self, find: Callable[[], list[Summary]]) -> None:
        self._find = find

    @cached_property
    def candidates(self) -> list[Summary]:
        """One for each definition that the call may mean, and none if it is not in the project."""
        return self._find()
