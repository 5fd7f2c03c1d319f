"""`try` and `with` around one part of a loop."""

import re

from .script import under

_CALL = re.compile(r"(\s*)(.*(?:zero_grad|clip_grad_\w+)\((.*))\)$")


def wrapped(design, part, block):
    """No handler catches what a slip raises."""
    if design.wrapped != part or not block:
        return block
    match design.wrapper:
        case "except":
            return under("try", block) + under("except FloatingPointError", ['print("overflow")'])
        case "finally":
            return under("try", block) + under("finally", ['print("finished")'])
        case "fallback":
            return [new for line in block for new in _with_fallback(line)]
        case "profile":
            return under('with torch.profiler.record_function("work")', block)
        case "nullcontext":
            return under("with contextlib.nullcontext()", block)
        case "no_grad":
            return under("with torch.no_grad()", block)
    return block


def _with_fallback(line):
    """The call is first tried with an option that PyTorch lacks, so it raises outside its `try`."""
    if not (call := _CALL.match(line)):
        return [line]
    indent, opening, arguments = call.groups()
    attempt = f"{opening}{', ' if arguments else ''}fused=True)"
    block = under("try", [attempt]) + under("except TypeError", [line.strip()])
    return [indent + new for new in block]
