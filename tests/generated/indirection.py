"""Ways to clear and to step without writing the call in the loop."""

import re

from .decorators import write_clearing
from .script import under, variables_in
from .wrappers import wrapped

_CALL = re.compile(r"(\s*)(\$\w+\.(?:zero_grad|step))\((.*)\)$")


def put_clear(design, script, clear, optimizers):
    """A hook or a decorator takes over one of the clear's places."""
    places = design.clear_at.split("+")
    if design.clear_via == "decorator":
        write_clearing(design, script, clear, places.pop())
    elif design.clear_via == "hook":
        places.pop()
        blocks = [[line] for line in clear] if len(optimizers) > 1 else [clear]
        for number, (optimizer, block) in enumerate(zip(optimizers, blocks, strict=False), 1):
            _hook(script, optimizer, f"on_step_{number}", block)
    elif places != ["nowhere"]:
        clear = _through(design.clear_via, script, clear, "wipe", "Janitor")
    for place in places:
        script.put(place, wrapped(design, "clear", clear))


def stepping(design, script, step):
    """The lines that step. With a hook, the first optimizer's step brings on the second's."""
    if design.step_via == "hook":
        first, second = step
        _hook(script, variables_in([first])[0], "follow", [second])
        return wrapped(design, "step", [first])
    return wrapped(design, "step", _through(design.step_via, script, step, "advance", "Driver"))


def _hook(script, optimizer, name, block):
    if len(block) == 1:
        script.put("setup", [f"{optimizer}.register_step_post_hook(lambda *_: {block[0]})"])
    else:
        script.put("setup", under(f"def {name}(stepped, positional, keywords)", block))
        script.put("setup", [f"{optimizer}.register_step_post_hook({name})"])


def _through(way, script, block, name, class_name):
    parts = variables_in(block)
    listed = ", ".join(parts)
    match way:
        case "function":
            script.define(name, under(f"def {name}({listed})", block))
            return [f"{name}({listed})"]
        case "object":
            stores = [f"self.{part} = {part}" for part in parts]
            method = under(f"def {name}(self)", [line.replace("$", "self.") for line in block])
            members = [*under(f"def __init__(self, {listed})", stores), "", *method]
            script.define(class_name, under(f"class {class_name}", members))
            script.put("setup", [f"${class_name.lower()} = {class_name}({listed})"])
            return [f"${class_name.lower()}.{name}()"]
        case "partial" | "lambda" | "bound":
            return [_as_value(way, script, line, f"${name}_{k}") for k, line in enumerate(block, 1)]
    return block


def _as_value(way, script, line, variable):
    if not (call := _CALL.match(line)):
        return line
    indent, method, arguments = call.groups()
    value = {
        "partial": f"functools.partial({', '.join(filter(None, [method, arguments]))})",
        "lambda": f"lambda: {method}({arguments})",
        "bound": method,
    }[way]
    script.put("setup", [f"{variable} = {value}"])
    return f"{indent}{variable}({arguments if way == 'bound' else ''})"
