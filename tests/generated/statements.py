"""What a loop does: each function writes one concern's lines into the places of a script."""

from . import bystanders
from .guards import grouped, positions
from .indirection import put_clear, stepping
from .quantities import (
    CLIP_LIMIT,
    DECAY,
    EPOCHS,
    OPTIMIZERS,
    RATE,
    UPDATES,
    large_batch,
    micro_batch,
)
from .script import under
from .terms import with_term
from .wrappers import wrapped


def write_length(design, script):
    """Define the window's length, and give the expression for it."""
    name, value = design.length_name, design.window
    if design.length_from == "literal" or design.guard == "none":
        return str(value)
    match design.length_from:
        case "variable":
            script.put("setup", [f"${name} = {value}"])
        case "quotient":
            sizes = (
                f"$total_batch = {large_batch(design)}",
                f"$device_batch = {micro_batch(design)}",
            )
            script.put("setup", [*sizes, f"${name} = $total_batch // $device_batch"])
        case "constant":
            script.define(name.upper(), [f"{name.upper()} = {value}"], is_tool=False)
            return name.upper()
        case "attribute":
            script.imports.add("from argparse import Namespace")
            script.put("setup", [f"$args = Namespace({name}={value})"])
            return f"$args.{name}"
        case "entry":
            script.put("setup", [f'$config = {{"{name}": {value}}}'])
            return f'$config["{name}"]'
        case "call":
            getter = under(f"def get_{name}()", [f"return {value}"])
            script.define(f"get_{name}", getter, is_tool=False)
            return f"get_{name}()"
    return f"${name}"


def write_statements(design, script, n):
    """Lines that share a place stand in the order of these calls."""
    _set_up(design, script)
    _forward_and_backward(design, script, n)
    _unscale_and_clip(design, script)
    _step(design, script)
    bystanders.write_followers(design, script)
    _schedule(design, script, n)
    _clear(design, script)
    _average(design, script)
    bystanders.write_others(design, script, n, next(iter(_optimizers(design))))
    _validate(design, script)


def _optimizers(design):
    """Each optimizer's variable, with the module that it trains."""
    parts = [part for _, part, _ in OPTIMIZERS[design.optimizer]]
    return {f"${p}_optimizer" if p else "$optimizer": f"$model.{p}".rstrip(".") for p in parts}


def _with_scaler(design, scaled, plain):
    if design.scaler == "if_set" and scaled:
        return under("if $use_amp", scaled) + (under("else", plain) if plain else [])
    return plain if design.scaler == "no" else scaled


def _set_up(design, script):
    size = large_batch(design) if design.splits_batches else micro_batch(design)
    shuffle = ", shuffle=True" if design.shuffle == "yes" else ""
    script.put("setup", [f"$loader = DataLoader($dataset, batch_size={size}{shuffle})"])
    script.put("setup", [f"$epochs = {EPOCHS}" if design.has_epochs else f"$max_steps = {UPDATES}"])
    recipes = OPTIMIZERS[design.optimizer]
    for (variable, module), (name, _, options) in zip(
        _optimizers(design).items(), recipes, strict=True
    ):
        settings = ", ".join(f"{key}={value}" for key, value in {"lr": RATE, **options}.items())
        script.put("setup", [f"{variable} = torch.optim.{name}({module}.parameters(), {settings})"])
    if design.scaler in ("enabled", "if_set"):
        script.put("setup", ['$use_amp = $device.type in ("cpu", "cuda")'])
    if design.scaler != "no":
        enabled = ", enabled=$use_amp" if design.scaler == "enabled" else ""
        script.put("setup", [f"$scaler = torch.amp.GradScaler($device.type{enabled})"])


def _loss(design, script):
    """The expression for a micro-batch's loss."""
    reduction = 'reduction="sum"' if design.scaling == "sum_of_samples" else ""
    if design.loss == "criterion":
        script.put("setup", [f"$criterion = torch.nn.CrossEntropyLoss({reduction})"])
        loss = "$criterion($model(x.to($device)), y.to($device))"
    else:
        script.imports.add("import torch.nn.functional as F")
        loss = f"F.cross_entropy({', '.join(filter(None, ['$model(x)', 'y', reduction]))})"
    steps = []
    if design.loss == "two_terms":
        # Neither weight is 1/N, which the catalogue takes for the window's division.
        term = loss.replace("$model(x)", "logits")
        steps, loss = ["logits = $model(x)"], f"(0.375 * {term} + 0.625 * {term})"
    if design.loss_helper == "yes":
        steps, loss = [], script.call_of("compute_loss", [*steps, f"return {loss}"])
    return with_term(design, script, steps, loss)


def _forward_and_backward(design, script, n):
    steps, loss = _loss(design, script)
    if design.tail == "short_or_last":
        n = f"min({n}, len($loader) - {grouped(positions(design)[0])} // {n} * {n})"
    forward = [*steps, f"loss = {loss} / {n}" if design.scaling == "inline" else f"loss = {loss}"]
    if design.protection == "autocast":
        forward = under("with torch.autocast($device.type, enabled=False)", forward)
    if design.protection == "skip_nan":
        skip = [*(f"{optimizer}.zero_grad()" for optimizer in _optimizers(design)), "continue"]
        forward += under("if not torch.isfinite(loss)", skip)

    samples = f"({n} * {micro_batch(design)})"
    before, target, after = {
        "assign": ([f"loss = loss / {n}"], "loss", []),
        "in_place": ([f"loss /= {n}"], "loss", []),
        "at_backward": ([], f"loss / {n}", []),
        "reciprocal": ([f"loss = loss * (1.0 / {n})"], "loss", []),
        "method": ([f"loss = loss.div(float({n}))"], "loss", []),
        "copy": ([f"scaled = loss / {n}"], "scaled", []),
        "if_above_one": (under(f"if {n} > 1", [f"loss = loss / {n}"]), "loss", []),
        "sum_of_samples": ([f"loss = loss / {samples}"], "loss", []),
        "share_of_samples": ([f"loss = loss * len(x) / {samples}"], "loss", []),
        "twice": ([f"loss = loss / {n}"], f"loss / {n}", []),
        "after_backward": ([], "loss", [f"loss = loss / {n}"]),
        "unused_copy": ([f"scaled = loss / {n}"], "loss", []),
        "multiplied": ([f"loss = loss * {n}"], "loss", []),
        "other_literal": ([f"loss = loss / {design.window * 2}"], "loss", []),
    }.get(design.scaling, ([], "loss", []))
    script.put("forward", forward + before)
    if design.backward == "once":
        script.put("setup+after_step", ["$window_loss = 0"])
        script.put("backward", [f"$window_loss = $window_loss + {target}"])
        script.put("before_step", _backward(design, "$window_loss"))
    else:
        is_held = design.guard_slip == "holds_backward"
        script.put("held" if is_held else "backward", _backward(design, target))
    script.put("after_backward", after)
    if design.scaling == "gradients":
        divisor = "$count" if design.tail == "short_flush" else n
        script.put("before_step", under("for p in $model.parameters()", [f"p.grad /= {divisor}"]))


def _backward(design, loss):
    def of(tensor):
        call = "torch.autograd.backward({})" if design.backward == "function" else "{}.backward()"
        return [call.format(tensor)]

    block = _with_scaler(design, of(f"$scaler.scale({loss})"), of(grouped(loss)))
    return wrapped(design, "backward", block)


def _unscale_and_clip(design, script):
    unscale = _with_scaler(design, [f"$scaler.unscale_({o})" for o in _optimizers(design)], [])
    function = f"torch.nn.utils.clip_grad_{'value' if design.clip == 'value' else 'norm'}_"
    limit = "$max_grad_norm" if design.clip == "if_set" else CLIP_LIMIT
    kept = "" if design.norm_kept == "no" else f"{bystanders.kept_norm(design)} = "
    clip = [f"{kept}{function}({m}.parameters(), {limit})" for m in _optimizers(design).values()]
    if design.scaler_slip == "early_unscale":
        script.put("after_backward", unscale)
    elif design.scaler_slip == "late_unscale":
        clip = clip + unscale
    elif design.scaler_slip != "no_unscale":
        clip = unscale + clip
    if design.clip == "if_set":
        script.put("setup", [f"$max_grad_norm = {CLIP_LIMIT}"])
        clip = under("if $max_grad_norm > 0", clip)
    script.put(design.clip_at, wrapped(design, "clip", clip))


def _step(design, script):
    scaled = [f"$scaler.step({optimizer})" for optimizer in _optimizers(design)]
    plain = [f"{optimizer}.step()" for optimizer in _optimizers(design)]
    is_apart = design.scaler_slip == "early_update"
    update = ["$scaler.update()"]
    step = _with_scaler(design, scaled if is_apart else scaled + update, plain)
    script.put(design.step_at, stepping(design, script, step))
    if is_apart:
        script.put("end", _with_scaler(design, update, []))


def _schedule(design, script, n):
    if design.schedule_at == "nowhere":
        return
    in_micro_batches = design.schedule_in == "micro_batches"
    if design.schedule_at.startswith("epoch"):
        length = "$epochs"
    elif not design.has_epochs or design.splits_batches:
        updates = "$epochs * len($loader)" if design.has_epochs else "$max_steps"
        length = f"{updates} * {n}" if in_micro_batches else updates
    elif in_micro_batches or design.guard == "none":
        length = "$epochs * len($loader)"
    elif design.has_short_tail:
        script.imports.add("import math")
        length = f"$epochs * math.ceil(len($loader) / {n})"
    else:
        length = f"$epochs * (len($loader) // {n})"
    optimizer = next(iter(_optimizers(design)))
    constructor = {
        "cosine": f"CosineAnnealingLR({optimizer}, T_max=total)",
        "linear": f"LinearLR({optimizer}, 1.0, 0.0, total_iters=total)",
        "lambda": f"LambdaLR({optimizer}, lambda done: 1 - done / total)",
        "exponential": f"ExponentialLR({optimizer}, gamma={DECAY})",
    }[design.schedule]
    script.put("setup", [] if design.schedule == "exponential" else [f"total = {length}"])
    script.put("setup", [f"$scheduler = torch.optim.lr_scheduler.{constructor}"])
    script.put(design.schedule_at, ["$scheduler.step()"])


def _clear(design, script):
    optimizers = list(_optimizers(design))
    clear = {
        "optimizer": [f"{optimizer}.zero_grad()" for optimizer in optimizers],
        "keep_tensors": [f"{optimizer}.zero_grad(set_to_none=False)" for optimizer in optimizers],
        "model": ["$model.zero_grad()"],
        "by_hand": under("for p in $model.parameters()", ["p.grad = None"]),
        "first_only": [f"{optimizers[0]}.zero_grad()"],
        "uncalled": [f"{optimizer}.zero_grad" for optimizer in optimizers],
    }
    put_clear(design, script, clear[design.clear], optimizers)


def _average(design, script):
    if design.average_at == "nowhere":
        return
    if design.average == "torch":
        script.imports.add("from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn")
        made = f"AveragedModel($model, multi_avg_fn=get_ema_multi_avg_fn({DECAY}))"
        update = "$ema.update_parameters($model)"
    else:
        script.imports.add("import copy")
        made, update = "copy.deepcopy($model)", "update_ema($ema, $model)"
        blend = [f"old.data.mul_({DECAY}).add_(new.data, alpha=1 - {DECAY})"]
        pairs = under("for old, new in zip(ema.parameters(), model.parameters())", blend)
        script.define("update_ema", under("def update_ema(ema, model)", pairs))
    script.put("setup", [f"$ema = {made}"])
    script.put(design.average_at, [update])


def _validate(design, script):
    if design.validation == "no":
        return
    # With a generator of its own, this loader leaves the other's shuffle alone.
    loader = "DataLoader($dataset, batch_size=48, generator=torch.Generator())"
    script.put("setup", [f"$val_loader = {loader}"])
    score = ['print("correct", ($model(inputs).argmax(1) == labels).sum().item())']
    scoring = under("with torch.no_grad()", under("for inputs, labels in $val_loader", score))
    script.put("epoch_start", ["$model.train()"])
    script.put("epoch_end", ["$model.eval()", *scoring])
