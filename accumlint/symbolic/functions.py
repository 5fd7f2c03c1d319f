"""Following calls into the file's own functions and classes."""

from accumlint.program import idioms, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import opaque_calls, reach, storage
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Class,
    Constant,
    DictValue,
    Frame,
    Function,
    Instance,
    Invocation,
    ListValue,
    Mode,
    Symbol,
    Value,
)
from accumlint.timeline.events import May

_DEEPEST_CALL = 32
_DECORATORS = {
    **dict.fromkeys(("no_grad", "inference_mode"), Mode.NO_GRAD),
    **dict.fromkeys(
        ("staticmethod", "classmethod", "property", "autocast", "main", "wraps"), Mode.PLAIN
    ),
}
_END = Constant(None)
NO_RESULT = Constant(None)


class _Defaults(dict[nodes.Expression, Value]):
    pass


class Returned(Exception):
    def __init__(self, value: Value) -> None:
        self.value = value


def can_follow(run: Run, function: Function) -> bool:
    definition = function.definition
    running = [statement.function for statement in run.path]
    is_recursive = definition in running or len(set(running)) > _DEEPEST_CALL
    if is_recursive or definition.is_generator or idioms.is_placeholder(definition):
        return False
    # A training loop in another file is checked with that file, unless this one has a part in it.
    effects = run.effects.of_call(definition) if definition in run.effects.foreign else 0
    is_loop = effects & (Effect.STEP | Effect.OPEN_STEP) == Effect.STEP
    return not is_loop or _has_own_part(run, function.receiver)


def _has_own_part(run: Run, receiver: Value | None) -> bool:
    ancestry = receiver.of.ancestry() if isinstance(receiver, Instance) else ()
    classes = (each.definition for each in ancestry if isinstance(each, Class))
    own = (method for each in classes if each not in run.effects.foreign for method in each.body)
    return any(isinstance(m, nodes.Def) and run.effects.of_call(m) & Effect.TRAINING for m in own)


def decorated(run: Run, definition: nodes.Def, function: Value) -> Value:
    """The function inside those of its decorators that bear on training."""
    for decoration in reversed(definition.decorations):
        if decoration in run.effects.graph.wrappers:
            wrapper = run.invoke(Invocation(run.evaluate(decoration), [function], {}))
            function = wrapper if isinstance(wrapper, Function) else function
    return function


def follow(run: Run, function: Function, call: Invocation) -> Value:
    is_idle = not run.effects.of_call(function.definition) and not _may_be_handed_work(call)
    # Within a loop even such a function may hand the model to code that cannot be read.
    if is_idle and call.node and run.is_discarded and not run.passes:
        return NONE
    if run.passes and _has_unread_decorator(run, function):
        run.emit_unknown(May.CLEAR, f"the decorator of `{function.key}` was not read")
    started = run.tick - 1
    result = enter(run, function, _bind(run, function, call))
    if isinstance(result, Symbol) and result.made_at > started:
        result.returned_by = call
    # Guesses may lead past every `return` in a chain of tests, which no real call does.
    is_lost = result is NO_RESULT or (
        result is _END and run.effects.about(function.definition, _returns_values)
    )
    return opaque_calls.result_of(run, call) if is_lost else result


def _returns_values(_: Effects, definition: nodes.Def) -> bool:
    exits = (s for s in nodes.walk(definition.body) if s.function is definition)
    return any(isinstance(s, nodes.Return) and s.value for s in exits)


def enter(run: Run, function: Function, variables: dict[str, Value]) -> Value:
    outer, guards, calls = run.frame, len(run.guards), run.calls
    run.frame, run.calls = Frame(variables, function.frame, function), []
    modes = [_DECORATORS.get(name, Mode.UNKNOWN) for name in function.definition.decorators]
    run.modes += modes
    try:
        run.execute(function.definition.body)
    except Returned as returned:
        return returned.value
    finally:
        run.frame, run.calls = outer, calls
        del run.guards[guards:], run.modes[len(run.modes) - len(modes) :]
    return _END


def instantiate(run: Run, of: Class, call: Invocation) -> Instance:
    instance = Instance(run.distinct_key(f"{of.key}()"), of, call)
    instance.made_at = run.tick
    initialiser = storage.attribute(run, instance, "__init__")
    if isinstance(initialiser, Function):
        if can_follow(run, initialiser):
            enter(run, initialiser, _bind(run, initialiser, call))
        return instance
    # A dataclass, or a class with a base out of sight: fields come from the arguments.
    fields = [
        nodes.last_name(statement.targets[0])
        for statement in of.definition.body
        if statement.targets
    ]
    instance.attributes.update(
        (name, Symbol(f"{instance.key}.{name}", name=name)) for name in fields
    )
    instance.attributes.update((k, storage.labelled(run, k, v)) for k, v in call.keywords.items())
    after = storage.attribute(run, instance, "__post_init__")
    if isinstance(after, Function):
        run.invoke(Invocation(after, [], {}))
    return instance


def unknown_arguments(function: nodes.Def) -> dict[str, Value]:
    return {p.name: _from_outside(function, p) for p in function.parameters}


def _from_outside(function: nodes.Def, parameter: nodes.Parameter) -> Value:
    """Options that are only passed on, as in `Accelerator(**options)`, are left at none."""
    default = parameter.default
    is_empty = default is not None and default.code in ("{}", "dict()")
    parts = [e for s in nodes.walk(function.body) for e in s.expressions] if is_empty else []
    uses = [e for e in parts if isinstance(e, nodes.Name) and e.name == parameter.name]
    spread = {v for e in parts if isinstance(e, nodes.Call) for name, v in e.keywords if not name}
    updated = {e.owner for e in parts if isinstance(e, nodes.Attribute) and e.name == "update"}
    is_passed_on = bool(uses) and (spread | updated).issuperset(uses)
    return DictValue({}) if is_passed_on else unknown_argument(function, parameter)


def unknown_argument(function: nodes.Def, parameter: nodes.Parameter) -> Symbol:
    symbol = Symbol(f"{function.name}:{parameter.name}", name=parameter.name)
    symbol.is_argument = True
    annotate(symbol, parameter.annotation)
    return symbol


def annotate(value: Value, annotation: nodes.Expression | None) -> None:
    match annotation:
        case nodes.Subscript(index=inner) if nodes.last_name(annotation) == "Optional":
            annotate(value, inner)
        case nodes.Binary(left=inner):
            annotate(value, inner)
        case nodes.Literal(value=str(text)) if isinstance(value, Symbol):
            value.annotation = text.rpartition(".")[2]
        case nodes.Expression() if isinstance(value, Symbol):
            value.annotation = nodes.last_name(annotation)


def _bind(run: Run, function: Function, call: Invocation) -> dict[str, Value]:
    preset = function.preset or Invocation(function, [], {})
    arguments = [*filter(None, [function.receiver]), *preset.arguments, *call.arguments]
    keywords = {**preset.keywords, **call.keywords}
    variables: dict[str, Value] = {}
    for parameter in function.definition.parameters:
        value: Value
        if parameter.star == "*":
            value, arguments = ListValue(arguments), []
        elif parameter.star == "**":
            value = DictValue(
                {repr(k): (Symbol(k), v) for k, v in keywords.items()}, complete=False
            )
        elif parameter.name in keywords:
            value = keywords.pop(parameter.name)
        elif arguments:
            value = arguments.pop(0)
        elif parameter.default and "**" not in keywords and not call.has_unknown_arguments:
            value = _default(run, function, parameter.default)
        else:
            value = unknown_argument(function.definition, parameter)
        annotate(value, parameter.annotation)
        variables[parameter.name] = storage.labelled(run, parameter.name, value)
    return variables


def _default(run: Run, function: Function, default: nodes.Expression) -> Value:
    """A list or a dict is made once, and keeps what the calls put into it."""
    kept = run.state(_Defaults)
    outer, run.frame = run.frame, function.frame
    value, run.frame = kept.get(default) or run.evaluate(default), outer
    if isinstance(value, ListValue | DictValue) and default.code[:1] in "[{":
        run.note_unrepeatable()
        kept[default] = value
    return value


def _has_unread_decorator(run: Run, function: Function) -> bool:
    """Whether a function that trains is wrapped by code that is out of sight."""
    definition = function.definition
    if not (definition.decorations and run.effects.of_call(definition) & Effect.TRAINING):
        return False
    outer, run.frame = run.frame, function.frame
    makers = [run.evaluate(getattr(each, "callee", each)) for each in definition.decorations]
    run.frame = outer
    unread = (m for m in makers if isinstance(m, Symbol) and not reach.is_library(m))
    # One in the project that trains has been loaded, and is no symbol.
    return any(
        m.name not in _DECORATORS and not run.effects.project.definition_at(m.path) for m in unread
    )


def _may_be_handed_work(call: Invocation) -> bool:
    return any(isinstance(value, Function | ListValue | DictValue) for value in call.inputs)
