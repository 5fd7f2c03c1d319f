"""apex's mixed precision, which neither divides the loss nor steps nor clears."""

from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Invocation, ListValue, Value


def interpret(run: Run, call: Invocation) -> Value | None:
    owner = call.receiver.name if call.receiver else call.path.rpartition(".")[0]
    if not (owner.endswith("amp") and call.inputs):
        return None
    match call.name:
        case "scale_loss" | "master_params":
            return call.inputs[0]
        case "initialize":
            both = [call.argument(0, "models"), call.argument(1, "optimizers")]
            return ListValue([value for value in both if value]) if both[1] else both[0]
    return None
