"""What the source says about a loss's factor, where a run shows only a number."""

from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.program import names
from accumlint.timeline.events import Backward, Step, only
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.verdicts import Aspect, State


@dataclass(frozen=True, kw_only=True)
class ScalingHints:
    """A loss that `has_weights` in the source may have a factor that only happens to be 1/N.

    A script that `divides_rate` by N means its gradient to be the sum over the window.
    """

    is_sound: bool
    has_weights: bool
    divides_rate: bool

    @classmethod
    def of(cls, analysis: Analysis) -> "ScalingHints":
        verdicts = (
            loop.verdicts.get(Aspect.SCALING) for loop in analysis.loops.understood.values()
        )
        states = {verdict.state for verdict in verdicts if verdict}
        return cls(
            is_sound=states - {State.ABSENT} == {State.SOUND},
            has_weights=any(map(_has_weights, analysis.timelines)),
            divides_rate=any(map(_divides_rate, analysis.timelines)),
        )


def _divides_rate(timeline: Timeline) -> bool:
    return any(step.divides_rate(timeline.sizes) for step in only(Step, timeline.events))


def _has_weights(timeline: Timeline) -> bool:
    terms = (term for backward in only(Backward, timeline.events) for term in backward.loss.terms)
    return any(_is_weighted(term.factor, timeline) for term in terms)


def _is_weighted(factor: Quantity, timeline: Timeline) -> bool:
    """True for the factors of `0.25 * loss` and `alpha * loss`, but not for `loss / accum`."""
    windows = {origin for size in timeline.sizes for origin, _ in size.powers}
    others = (origin.key for origin, _ in factor.powers if origin not in windows)
    return factor.coefficient != 1 or not all(map(names.window_in, others))
