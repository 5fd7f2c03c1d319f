"""In-house wrappers, whose calls the configuration gives a role."""

from accumlint.frameworks import pytorch
from accumlint.symbolic import losses, roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Invocation, Value
from accumlint.timeline.events import Clear, Clip, Step
from accumlint.timeline.subjects import Optimizer, Parameters


class _Unnamed:
    """The optimizer behind the wrappers that are not given one."""

    def __init__(self) -> None:
        self.optimizer = Optimizer()


def interpret(run: Run, call: Invocation) -> Value | None:
    role = run.effects.role_of(call.node) if call.node else None
    if role is None:
        return None
    if role == "backward":
        index = next((i for i, a in enumerate(call.arguments) if losses.graph_of(a)), 0)
        return pytorch.backward(run, call.argument(index, "loss"), run.spelling(index))
    given = (
        (run.spelling(index), optimizer)
        for index, argument in enumerate(call.arguments)
        for optimizer in roles.optimizers_in(run, [argument])
    )
    spelling, optimizer = next(given, (None, None))
    if role == "step":
        run.emit(Step(run.here(), optimizer or run.state(_Unnamed).optimizer, spelling))
    elif role == "clear":
        run.emit(Clear(run.here(), optimizer or Parameters(), is_total=not optimizer))
    else:
        run.emit(Clip(run.here(), optimizer or Parameters(), unscales=True))
        return run.unknown()
    return NONE
