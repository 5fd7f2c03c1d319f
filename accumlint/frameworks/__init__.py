"""What library calls stand for. Each module's `interpret` returns None for a call not its own."""

from accumlint.frameworks import apex, python, pytorch, tensors
from accumlint.replay.state import Run
from accumlint.replay.values import Invocation, Value

_MODULES = (python.interpret, apex.interpret, pytorch.interpret, tensors.interpret)


def interpret(run: Run, call: Invocation) -> Value | None:
    for module in _MODULES:
        if (result := module(run, call)) is not None:
            return result
    return None
