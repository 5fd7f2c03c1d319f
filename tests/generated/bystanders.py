"""The statements that do not train: logs, readers, checkpoints, a clamp and a `yield`.

Each prints a label, by which its runs are recognised wherever a fix has put it. A label's first
word says what is expected of it: "batch" keeps its pace, and "update" follows every step.
"""

from .guards import grouped, positions
from .quantities import WEIGHT_LIMIT
from .script import under

FIRST_GRADIENT = "$model.head.weight.grad.norm().item()"
YIELD_LABELS = {"after_backward": "batch", "end": "batch", "after_step": "update"}


def write_followers(design, script):
    """Those that stand directly after the step, and so before any clear."""
    if design.gradients_read == "after_step":
        script.put(design.just_after_step, _gradient_reader(design, script, "update gradient"))
    script.put(design.just_after_step, _clamp(design, script))
    if design.yields == "after_step":
        script.put("after_step", ["yield loss.item()"])


def write_others(design, script, n, optimizer):
    _log(design, script)
    _read_last_gradients(design, script)
    _read_norm(design, script)
    _checkpoint(design, script, n)
    _log_rate(design, script, n, optimizer)
    if design.yields in ("after_backward", "end"):
        script.put(design.yields, ["yield loss.item()"])


def kept_norm(design):
    """Where the clip's result goes. Within one function a variable needs no first value."""
    if design.norm_kept == "variable" and not design.has_helper_in_loop:
        return "grad_norm"
    holders = {"item": '$stats["norm"]', "attribute": "$state.norm"}
    return holders.get(design.norm_kept, "$grad_norm")


def _gradient_reader(design, script, label):
    read = [f'print("{label}", {FIRST_GRADIENT})']
    match design.gradient_reader:
        case "all_weights":
            each = [f'print("{label}", weight.grad.abs().max().item())']
            return under("for weight in $model.parameters()", each)
        case "helper":
            total = "return sum(weight.grad.norm().item() for weight in module.parameters())"
            script.define("magnitude", under("def magnitude(module)", [total]))
            return [f'print("{label}", magnitude($model))']
        case "if_any":
            return under("if $model.head.weight.grad is not None", read)
    return read


def _read_last_gradients(design, script):
    if design.gradients_read == "after_loop":
        place = "epoch_end" if design.has_epochs else "after_loop"
    elif design.gradients_read == "in_caller":
        place = "after_epoch" if design.epoch_helper == "yes" else "in_caller"
    else:
        return
    script.put(place, _gradient_reader(design, script, "last gradient"))


def _clamp(design, script):
    limits = f"-{WEIGHT_LIMIT}, {WEIGHT_LIMIT}"
    each = under("for weight in $model.parameters()", [f"weight.data.clamp_({limits})"])
    match design.clamp:
        case "no_grad":
            return under("with torch.no_grad()", [f"$model.head.weight.clamp_({limits})"])
        case "data":
            return each
        case "helper":
            script.define("constrain", under("def constrain($model)", each))
            return ["constrain($model)"]
    return []


def _read_norm(design, script):
    norm = kept_norm(design)
    if design.norm_kept != "no" and norm != "grad_norm":
        holders = {"item": "$stats = {}", "attribute": "$state = SimpleNamespace()"}
        script.put("setup", [holders.get(design.norm_kept, "$grad_norm = None")])
    value = norm if design.norm_kept == "default" else f"{norm}.item()"
    match design.norm_read:
        case "every_batch":
            place = "after_backward" if design.guard_style == "continue" else "end"
            script.put(place, [f'print("batch norm", {value})'])
        case "under_guard":
            script.put("after_step", [f'print("guarded norm", {value})'])
        case "after_loop":
            script.put("after_loop", [f'print("last norm", {value})'])


def _checkpoint(design, script, n):
    """The test counts as the guard does, so that it fires even under a guard that is off by one."""
    index, count = positions(design)
    position = index if design.guard_slip in ("early", "late") else count
    match design.checkpoint:
        case "no":
            return
        case "index":
            test = f"{grouped(position)} % {design.window * 2} == 0"
        case "multiple":
            test = f"{grouped(position)} % ({n} * 2) == 0"
        case "quotient":
            test = f"{grouped(position)} // {n} % 2 == 0"
        case "derived":
            earlier = "epoch * len($loader) + " if design.has_epochs else ""
            script.put("setup", [f"$save_every = {n} * 3"])
            script.put("top", [f"global_step = {earlier}{position}"])
            test = "global_step % $save_every == 0"
        case "updates":
            script.put("setup", ["$completed = 0"])
            script.put("after_step", ["$completed += 1"])
            test = "$completed % 2 == 0"
    script.put("after_step", under(f"if {test}", ['print("checkpoint", $model.state_dict())']))


def _log_rate(design, script, n, optimizer):
    """Outside the guard, a log shows what the guard's block wrote, as soon as that is there."""
    if design.rate_log == "no":
        return
    rate = f'{optimizer}.param_groups[0]["lr"]'
    start, write, read = {
        "list": ("$rates = []", f"$rates.append({rate})", "$rates[-1]"),
        "variable": ("$rate = None", f"$rate = {rate}", "round($rate, 5)"),
        "item": ("$latest = {}", f'$latest["rate"] = {rate}', '$latest["rate"]'),
    }[design.rate_log]
    index, count = map(grouped, positions(design))
    test = f"{index} % 5 == 0" if design.opens_at_once else f"{count} % ({n} * 2) == 0"
    script.put("setup", [start])
    script.put("after_step", [write])
    script.put("end", under(f"if {test}", [f'print("batch rate", {read})']))


def _log(design, script):
    match design.logging:
        case "every_batch":
            script.put("after_backward", ['print("batch cost", loss.item())'])
        case "per_update":
            report = under("if $updates % 2 == 0", ['print("progress", $updates)'])
            script.put("setup", ["$updates = 0"])
            script.put("after_step", ["$updates += 1", *report])
        case "periodic":
            report = under("if $logged % 5 == 0", ['print("batch cost", loss.item())'])
            script.put("setup", ["$logged = 0"])
            script.put("after_backward", ["$logged += 1", *report])
        case "live_list":
            script.put("setup", ["$history = []"])
            script.put("after_backward", ["$history.append(loss)"])
            script.put("after_loop", ['print("total", float(sum($history)))'])
        case "total" | "live_total":
            value = "loss" if design.logging == "live_total" else "loss.item()"
            script.put("setup", ["$running = 0.0"])
            script.put("after_backward", [f"$running += {value}"])
            script.put("after_loop", ['print("total", float($running))'])
