"""A comparison's verdict, as a sentence and as JSON. It needs no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from accumlint.runtime.comparing.distance import Distance


class Likeness(Enum):
    SAME = "same"
    DIFFERS = "differs"
    EXPLAINED = "explained"
    NOT_COMPARED = "not compared"


_OPENINGS = {
    Likeness.SAME: "The gradient is the same as that of one large batch",
    Likeness.DIFFERS: "The gradient differs from that of one large batch",
    Likeness.EXPLAINED: "As in any accumulation, the gradient differs from one large batch's",
    Likeness.NOT_COMPARED: "The gradient was not compared with that of one large batch",
}


@dataclass(frozen=True)
class Equivalence:
    verdict: Likeness
    reason: str
    distance: Distance | None = None

    @property
    def error(self) -> str:
        return f"{self.distance.relative_error:.2g}" if self.distance else ""

    @property
    def sentence(self) -> str:
        figures = ""
        if distance := self.distance:
            figures = (
                f" (relative error {self.error}, cosine {distance.cosine:.2f},"
                f" norm ratio {distance.norm_ratio:.3g})"
            )
        return f"{_OPENINGS[self.verdict]}{figures}: {self.reason}."

    def as_json(self) -> dict[str, object]:
        names = "relative_error", "cosine", "norm_ratio"
        figures = {name: getattr(self.distance, name, None) for name in names}
        return {"verdict": self.verdict.value, **figures, "reason": self.reason}
