"""A second loss term that is the number 0 in this run, and the total that it is added to."""

from .script import under


def with_term(design, script, steps, loss):
    """The steps and the expression of a loss, with the term added."""
    if design.term == "no":
        return steps, loss
    script.imports.add("import torch.nn.functional as F")
    reduction = ', reduction="sum"' if design.scaling == "sum_of_samples" else ""
    term = f"F.multi_margin_loss($model(x), y{reduction})"
    if design.term == "empty_sum":
        script.put("setup", ["$extra_heads = []"])
    else:
        script.put("setup", ['$use_margin = $device.type == "cuda"'])
    match design.term:
        case "if":
            made = ["margin_loss = 0", *under("if $use_margin", [f"margin_loss = {term}"])]
        case "conditional":
            made = [f"margin_loss = {term} if $use_margin else 0.0"]
        case "empty_sum":
            made = [f"margin_loss = sum({term.replace('$model', 'head')} for head in $extra_heads)"]
        case "helper":
            body = [*under("if not $use_margin", ["return 0"]), f"return {term}"]
            made = [f"margin_loss = {script.call_of('compute_margin', body)}"]
    _add_to_total(design, script)
    return steps + made, f"({loss} + margin_loss)"


def _add_to_total(design, script):
    start, grown, total = {
        "added": ("0", "$margins += margin_loss", "$margins"),
        "assigned": ("0.0", "$margins = $margins + margin_loss", "$margins"),
        "listed": ("[]", "$margins.append(margin_loss)", "sum($margins)"),
        "as_float": ("0.0", "$margins += float(margin_loss)", "$margins"),
    }[design.term_total]
    script.put("setup", [f"$margins = {start}"])
    script.put("after_backward", [grown])
    script.put("after_loop", [f'print("margins", float({total}))'])
