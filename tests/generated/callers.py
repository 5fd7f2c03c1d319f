"""What stands around the whole loop: a consumer of what it yields, and a caller's conditions."""

from .bystanders import FIRST_GRADIENT, YIELD_LABELS
from .script import under


def called(design, script, loop):
    if design.yields != "nowhere":
        loop = _consumed(design, script.generator_of("training_steps", loop))
    elif design.caller != "no" or script.at["in_caller"]:
        loop = script.as_helper("run_training", loop)
    return _under_conditions(design, script, loop + script.at["in_caller"])


def _consumed(design, generator):
    label = YIELD_LABELS[design.yields]
    match design.consumer:
        case "list":
            return [f'print("yielded", len(list({generator})))']
        case "log":
            return under(f"for value in {generator}", [f'print("{label} value", value)'])
        case "gradients":
            return under(f"for _ in {generator}", [f'print("{label} gradient", {FIRST_GRADIENT})'])
    return under(f"for _ in {generator}", [])


def _under_conditions(design, script, call):
    """The first arm is never the one that runs."""
    if design.caller in ("both_arms", "else_arm"):
        script.put("setup", ['$use_gpu = $device.type == "cuda"'])
    match design.caller:
        case "both_arms":
            on_gpu, on_cpu = ['print("on the GPU")', *call], ['print("on the CPU")', *call]
            return under("if $use_gpu", on_gpu) + under("else", on_cpu)
        case "else_arm":
            return under("if $use_gpu", ['print("not supported")']) + under("else", call)
        case "flag":
            return ["do_train = len($dataset) > 0", *under("if do_train", call)]
        case "main":
            return under('if __name__ == "__main__"', call)
    return call
