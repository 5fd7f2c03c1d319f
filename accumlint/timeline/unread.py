"""What the project's source says about a call that the replay did not follow."""

from collections.abc import Callable
from functools import cached_property

from accumlint.program.summaries import Summary


class UnreadCall:
    """Finding the source may read the whole project, so only a rule that is in doubt asks."""

    def __init__(self, find: Callable[[], list[Summary]], *, is_hook: bool) -> None:
        self._find, self.is_hook = find, is_hook

    @cached_property
    def candidates(self) -> list[Summary]:
        """One for each definition that the call may mean, and none if it is not in the project."""
        return self._find()

    def may(self, does: Callable[[Summary], bool]) -> bool:
        """A loop with a hook is faulty with each subclass that leaves it so, so most must do it."""
        count = sum(map(does, self.candidates))
        return (
            2 * count >= len(self.candidates)
            if self.is_hook
            else bool(count or not self.candidates)
        )
