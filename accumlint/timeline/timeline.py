"""What ran on which micro-batch: the plain data that the replay produces and the rules read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from accumlint.program.nodes import If, Statement
from accumlint.timeline.events import Event
from accumlint.timeline.quantity import Quantity


@dataclass(frozen=True, eq=False)
class Timeline:
    """One replay.

    `sizes` has the small numbers that stood in for window lengths, and `bounds` the limits that
    each loop's counters were compared with. `counters` has the names that the file raises, each
    with whether the replay saw all the places that do. `unread_tests` were guessed to let a
    step run, or to skip a helper that clears. `guessed_counts` compare a count with a bound that
    the replay is too short to reach, as `if epoch >= warm_up:` does.
    """

    events: tuple[Event, ...]
    sizes: Mapping[Quantity, int | None] = field(default_factory=dict)
    bounds: Mapping[Statement | None, set[Quantity]] = field(default_factory=dict)
    counters: Mapping[str, bool] = field(default_factory=dict)
    has_short_tails: bool = False
    unread_tests: tuple[If, ...] = ()
    guessed_counts: tuple[If, ...] = ()

    @property
    def has_single_windows(self) -> bool:
        """Whether this is the replay in which N is 1."""
        return 1 in self.sizes.values()

    def may_wait(self, event: Event, other: Event) -> bool:
        """Whether a guessed count lets the event run, and has no say over the other."""
        return not (set(event.at.path) - set(other.at.path)).isdisjoint(self.guessed_counts)
