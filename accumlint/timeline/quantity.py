"""Numbers known by their origin, so that `loss / n` can be matched with `i % n`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

_MOST_TERMS = 8
_DEEPEST_ORIGIN = 3


class OriginKind(Enum):
    SETTING = auto()
    CONSTANT = auto()  # such as pi
    LENGTH = auto()  # of a list, a loader or a dataset
    COUNT = auto()  # of samples, tokens or elements
    TENSOR = auto()  # made by PyTorch, such as a weight for each element
    UNKNOWN = auto()


@dataclass(frozen=True, order=True)
class Origin:
    """A number that is no product: a sum of `parts`, or an `operation` on `operands`, or neither.

    `born` is the serial of the loop pass that made it, and 0 before any loop.
    """

    key: str
    default: float | None = field(default=None, compare=False)
    counts_data: bool = field(default=False, compare=False)
    counts_batches: bool = field(default=False, compare=False)
    parts: tuple[Quantity, ...] = field(default=(), compare=False)
    kind: OriginKind = field(default=OriginKind.SETTING, compare=False)
    operation: str = field(default="", compare=False)
    operands: tuple[Quantity, ...] = field(default=(), compare=False)
    born: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Quantity:
    """A literal coefficient times powers of origins. Rounding is ignored."""

    coefficient: float = 1
    powers: tuple[tuple[Origin, int], ...] = ()

    @classmethod
    def of(cls, origin: Origin) -> Quantity:
        return cls(1, ((origin, 1),))

    def __mul__(self, other: Quantity) -> Quantity:
        powers = dict(self.powers)
        for origin, power in other.powers:
            powers[origin] = powers.get(origin, 0) + power
        remaining = sorted(pair for pair in powers.items() if pair[1])
        return Quantity(self.coefficient * other.coefficient, tuple(remaining))

    def __truediv__(self, other: Quantity) -> Quantity:
        inverse = tuple((origin, -power) for origin, power in other.powers)
        product = self * Quantity(1, inverse)
        return Quantity(product.coefficient / (other.coefficient or 1), product.powers)

    def __add__(self, other: Quantity) -> Quantity:
        if self.powers == other.powers:
            return Quantity(self.coefficient + other.coefficient, self.powers)
        parts = (*self.terms(), *other.terms())[:_MOST_TERMS]
        return Quantity.of(Origin(shortened(f"({self}+{other})"), parts=parts))

    def __neg__(self) -> Quantity:
        return Quantity(-self.coefficient, self.powers)

    def __hash__(self) -> int:
        return hash((self.coefficient, *[origin.key for origin, _ in self.powers]))

    def __str__(self) -> str:
        factors = [o.key if power == 1 else f"{o.key}^{power}" for o, power in self.powers]
        if self.coefficient != 1 or not factors:
            factors.insert(0, f"{self.coefficient:g}")
        return "*".join(factors)

    @property
    def is_literal(self) -> bool:
        return not self.powers

    @property
    def counts_data(self) -> bool:
        """Whether it grows with the length of a loader or a dataset."""
        return any(
            power > 0 and (origin.counts_data or any(part.counts_data for part in origin.parts))
            for origin, power in self.powers
        )

    @property
    def default(self) -> float | None:
        """The value that the source gives, if it gives one for every origin."""
        value = self.coefficient
        for origin, power in self.powers:
            if not origin.default or abs(power) > 8:
                return None
            value *= origin.default**power
        return value

    def origins(self, depth: int = _DEEPEST_ORIGIN) -> Iterator[Origin]:
        """All that it is computed from."""
        for origin, _ in self.powers:
            yield origin
            for inner in (*origin.parts, *origin.operands) if depth else ():
                yield from inner.origins(depth - 1)

    def has(self, *kinds: OriginKind) -> bool:
        return any(origin.kind in kinds for origin in self.origins())

    def operands_of(self, operation: str) -> set[Quantity]:
        return {each for o in self.origins() if o.operation == operation for each in o.operands}

    def terms(self) -> Iterator[Quantity]:
        """The products that this is a sum of, with one sum in a numerator multiplied out."""
        for origin, power in self.powers:
            if origin.parts and power == 1:
                rest = self / Quantity.of(origin)
                yield from (part * rest for part in origin.parts)
                return
        yield self

    def power_of(self, factor: Quantity) -> int:
        """1 if this visibly has `factor` as a multiplier, -1 as a divisor, and otherwise 0."""
        for power, scaled in ((1, factor), (-1, Quantity() / factor)):
            if factor.powers and set(scaled.powers) <= set(self.powers):
                return power
            if self.powers and self.coefficient == scaled.default != 1:
                return power
        return 0


def shortened(key: str) -> str:
    """Keys are built from other keys, and would otherwise grow with every operation."""
    return key if len(key) < 160 else f"{key[:40]}~{hash(key):x}~{key[-40:]}"
