"""timm's and MAE's loss scalers.

One call is a backward and then, unless its flag says to wait, unscale, clip, step and update. It
neither divides nor clears.
"""

from accumlint.frameworks import pytorch, windowing
from accumlint.program import idioms
from accumlint.symbolic import conditions, roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Constant, Invocation, Symbol, Value
from accumlint.timeline.events import Clip, May, ScalerUpdate, Unscale

_FLAGS = ("need_update", "update_grad")


def interpret(run: Run, call: Invocation) -> Value | None:
    if not (len(call.arguments) >= 2 and call.node and idioms.calls_a_loss_scaler(call.node)):
        return None
    loss, symbol = call.arguments[:2]
    optimizer = roles.optimizer_of(run, symbol) if isinstance(symbol, Symbol) else None
    if not (optimizer and isinstance(symbol, Symbol) and run.passes):
        return None
    flags = [call.keywords[name] for name in _FLAGS if name in call.keywords]
    known = {"clip_grad", "clip_mode", "parameters", "create_graph", *_FLAGS}
    updates = conditions.condition_of(run, flags[0] if flags else Constant(True))
    period = updates.periods[0] if updates.periods else None
    if period:
        run.plan.adopt(period.quantity, period.loop)
    pytorch.backward(run, loss, run.spelling(0), is_scaled=True)
    is_due = conditions.by_its_period(updates)
    if is_due is None or len(call.arguments) > 3 or not known.issuperset(call.keywords):
        run.emit_unknown(May.ANYTHING)
    elif is_due:
        condition = next((flag.code for name, flag in call.node.keywords if name in _FLAGS), "")
        with windowing.guarded(run, windowing.guard_here(run, period, condition)):
            run.emit(Unscale(run.here(), optimizer))
            if call.argument(2, "clip_grad") not in (None, NONE):
                run.emit(Clip(run.here(), optimizer))
            pytorch.update(run, symbol, run.spelling(1))
            run.emit(ScalerUpdate(run.here()))
    return run.unknown()
