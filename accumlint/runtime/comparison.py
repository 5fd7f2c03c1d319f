"""How far a recorded run is from the reference."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from accumlint.runtime.history import History, Values

TOLERANCE = 1e-12


@dataclass(frozen=True)
class Deviation:
    """The largest relative errors over the updates that both runs made.

    `incomplete` says why the run cannot match whatever those errors are.
    """

    gradients: float
    weights: float
    rates: float
    average: float
    same_batches: bool
    incomplete: str | None

    @property
    def largest_error(self) -> float:
        return max(self.gradients, self.weights, self.rates, self.average)

    @property
    def differences(self) -> tuple[str, ...]:
        if self.incomplete:
            return (self.incomplete,)
        errors = {
            "gradients": self.gradients,
            "weights": self.weights,
            "rates": self.rates,
            "average": self.average,
        }
        names = [name for name, error in errors.items() if error > TOLERANCE]
        return (*names, *(() if self.same_batches else ("batches",)))

    @property
    def matches(self) -> bool:
        return not self.differences


def compare(run: History, reference: History) -> Deviation:
    pairs = [
        pair
        for name, expected in reference.updates.items()
        for pair in zip(run.updates.get(name, ()), expected, strict=False)
    ]
    weights = [(seen.weights_after, expected.weights_after) for seen, expected in pairs]
    weights += [(run.final_weights[name], end) for name, end in reference.final_weights.items()]
    return Deviation(
        gradients=_largest_error((seen.gradient, expected.gradient) for seen, expected in pairs),
        weights=_largest_error(weights),
        rates=_largest_error(((seen.rate,), (expected.rate,)) for seen, expected in pairs),
        average=_average_error(run, reference),
        same_batches=all(seen.samples == expected.samples for seen, expected in pairs),
        incomplete=_why_incomplete(run, reference),
    )


def _why_incomplete(run: History, reference: History) -> str | None:
    if run.error:
        return run.error
    if not run.updates:
        return "no update"
    for name in reference.final_weights:
        made, expected = len(run.updates.get(name, ())), len(reference.updates.get(name, ()))
        if made != expected:
            return f"{made} updates of {name}, not {expected}"
    return None


def _average_error(run: History, reference: History) -> float:
    if run.average.keys() != reference.average.keys():
        return math.inf
    return _largest_error((run.average[name], end) for name, end in reference.average.items())


def _largest_error(pairs: Iterable[tuple[Values, Values]]) -> float:
    return max((_relative_error(seen, expected) for seen, expected in pairs), default=0.0)


def _relative_error(seen: Values, expected: Values) -> float:
    """Relative to the tensor's largest entry, because single entries can cancel to nearly zero."""
    # `max` and `>` both let NaN through.
    if not all(map(math.isfinite, (*seen, *expected))):
        return math.inf
    distance = max(abs(a - b) for a, b in zip(seen, expected, strict=True))
    return distance / (max(map(abs, expected)) or 1.0)
