"""What a run is seen to do: the plain data that passes from the subprocess to its parent."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Kind(str, Enum):
    """Most values are the names of classes in `accumlint.events`."""

    NEW_ITERATOR = "NewIterator"
    FETCH = "Fetch"
    FORWARD = "Forward"
    BACKWARD = "Backward"
    UNSCALE = "Unscale"
    CLIP = "Clip"
    STEP = "Step"
    SCALER_UPDATE = "ScalerUpdate"
    CLEAR = "Clear"
    SCHEDULER_STEP = "SchedulerStep"
    AVERAGE_UPDATE = "AverageUpdate"
    READ = "Read"  # of gradients, by code other than PyTorch's
    CHANGE = "GradientChange"  # likewise, or a clear that reaches only part of an optimizer
    DROPOUT = "Dropout"
    BATCH_NORM = "BatchNorm"


class LoopPass(NamedTuple):
    """A pass of the loop that starts on `line`. `run` tells that loop's executions apart."""

    line: int
    run: int
    number: int


@dataclass(frozen=True)
class StackFrame:
    """A running function, with the loops that it is in and the window lengths that it can see.

    `end` is the line and UTF-8 column at which the running call ends. Python 3.10 has none.
    """

    file: str
    line: int
    function: str
    end: tuple[int, int] | None = None
    loop_passes: tuple[LoopPass, ...] = ()
    numbers: dict[str, int] = field(default_factory=dict)


class Addend(NamedTuple):
    """A term of a loss. `reduction` is "mean", "sum" or empty; `factors` are innermost first.

    `targets` is how many a summed class loss has counted.
    """

    reduction: str
    factors: tuple[float, ...]
    targets: float = 0


@dataclass(frozen=True)
class Record:
    """`stack` is outermost first. Optimizers, loaders and the like are known by serial numbers."""

    kind: Kind
    stack: tuple[StackFrame, ...]
    optimizers: tuple[int, ...] = ()  # whose parameters it concerns
    serial: int = 0  # of the iterator, forward pass or scheduler
    loader: int = 0
    length: int = 0  # of the loader or the schedule, if it has one
    is_unshuffled: bool = False
    data: str = ""  # a digest of a forward pass's input
    forwards: tuple[int, ...] = ()  # that a backward goes through
    addends: tuple[Addend, ...] = ()
    is_scaled: bool = False  # by a GradScaler
    algorithm: str = ""
    device: str = ""
    rate: float | None = None
    norm: float = 0  # of the gradient that a step is given
    is_skipped: bool = False  # by a GradScaler, after an overflow

    def encode(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def decode(cls, line: str) -> Record:
        fields = json.loads(line)
        fields["kind"] = Kind(fields["kind"])
        fields["stack"] = tuple(map(_frame, fields["stack"]))
        fields["addends"] = tuple(Addend(how, tuple(by), n) for how, by, n in fields["addends"])
        return cls(**_with_tuples(fields))


def _frame(fields: dict[str, Any]) -> StackFrame:
    return StackFrame(
        **_with_tuples(
            {**fields, "loop_passes": [LoopPass(*each) for each in fields["loop_passes"]]}
        )
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
