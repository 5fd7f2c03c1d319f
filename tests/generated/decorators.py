"""Decorators on a loop's helpers: those that pass a call through, that clear, and that pace."""

from .script import under

_CALL = "function(*arguments)"


def write_pass_through(design, script):
    match design.decorator:
        case "wraps":
            script.define("traced", _decorator("traced", ['print("entered")', f"return {_CALL}"]))
            script.decorators["*"].append("traced")
        case "factory":
            body = [f"result = {_CALL}", "print(label)", "return result"]
            script.define("announced", _factory("announced(label)", _decorator("decorate", body)))
            script.decorators["*"].append('announced("left")')
        case "enable_grad":
            script.decorators["*"].append("torch.enable_grad()")


def write_pacing(design, script, n):
    """`@every(n)` lets each Nth call of the update through."""
    if not design.is_paced:
        return
    in_closure = design.guard == "paced_by_closure"
    calls = "calls" if in_closure else "wrapper.calls"
    raised, test = [f"{calls} += 1"], under(f"if {calls} % period == 0", [_CALL])
    body = test + raised if design.guard_slip == "early" else raised + test
    decorator = _decorator("decorate", ["nonlocal calls", *body] if in_closure else body)
    decorator.insert(1 if in_closure else -1, f"    {calls} = 0")
    script.define("every", _factory("every(period)", decorator))
    script.decorators["apply_update"].append(f"every({n})")


def write_clearing(design, script, clear, place):
    """Clear after the update's helper, or before the micro-batch's."""
    is_method = design.home == "class"
    arguments = "self, *arguments" if is_method else "*arguments"
    call = [f"result = function({arguments})"]
    body = [*(clear + call if place == "top" else call + clear), "return result"]
    decorator = _decorator("tidy", body, arguments)
    if is_method:
        script.define("tidy", [line.replace("$", "self.") for line in decorator])
    else:
        script.define_closure(decorator)
    script.decorators["train_step" if place == "top" else "apply_update"].append("tidy")


def _decorator(name, body, arguments="*arguments"):
    wrapper = ["@functools.wraps(function)", *under(f"def wrapper({arguments})", body)]
    return under(f"def {name}(function)", [*wrapper, "return wrapper"])


def _factory(signature, decorator):
    return under(f"def {signature}", [*decorator, "return decorate"])
