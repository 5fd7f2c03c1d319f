"""ColossalAI's `Booster`, which neither divides the loss nor gates the step.

Its ZeRO plugins keep the gradients in a store of their own, which the optimizer's step empties.
"""

from accumlint.frameworks import pytorch
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Invocation, ListValue, Value
from accumlint.timeline.events import May

_BOOSTED = ("model", "optimizer", "criterion", "dataloader", "lr_scheduler")


def interpret(run: Run, call: Invocation) -> Value | None:
    maker = call.receiver.made_by if call.receiver else None
    if not (maker and maker.name == "Booster" and maker.path.startswith("colossalai")):
        return None
    if call.name == "boost":
        return ListValue([call.argument(i, name) or NONE for i, name in enumerate(_BOOSTED)])
    if call.name == "backward":
        pytorch.backward(run, call.argument(0, "loss"), run.spelling(0))
        run.emit_unknown(May.CLEAR, "the Booster's plugin may")
        return NONE
    return None
