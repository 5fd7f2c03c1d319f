"""Shapes of statements that both the static summary and the replay must recognise."""

from collections.abc import Container, Iterator

from accumlint.program import flow, names, nodes
from accumlint.program.nodes import Expression, Statement, last_name

_MEASURES = {"norm", "vector_norm", "isnan", "isinf", "isfinite", "print", "add_histogram"}
_DETACHING = ({"grad_fn"}, {"detach_"}, {"requires_grad_"})
_AVERAGE_METHODS = ("update", "update_parameters", "step", "update_ema")


@nodes.kept
def is_increment(statement: Statement) -> bool:
    """Whether the statement is `x += k` or `x = x + k`, or the same with a minus."""
    match statement:
        case nodes.AugmentedAssign(value=nodes.Binary(operator="+" | "-")):
            return True
        case nodes.Assign(destinations=[target], value=nodes.Binary(operator="+" | "-") as value):
            name = last_name(target)
            return bool(name) and name in (last_name(value.left), last_name(value.right))
    return False


def counted_from(statement: Statement) -> Iterator[str]:
    """The names of the starts in `enumerate(loader, start)` and `range(start, stop)`."""
    for call in (e for e in statement.expressions if isinstance(e, nodes.Call)):
        if call.last_name == "enumerate":
            yield from map(last_name, (*call.arguments[1:], *(value for _, value in call.keywords)))
        elif call.last_name == "range" and len(call.arguments) > 1:
            yield last_name(call.arguments[0])


def assigns_boolean(statement: Statement) -> bool:
    match statement:
        case nodes.Assign(value=nodes.Literal(value=bool())):
            return True
    return False


def is_none_test_of_gradient(statement: Statement) -> bool:
    """Whether the statement is `if p.grad is (not) None`, which does not use the gradient."""
    match statement:
        case nodes.If(test=nodes.Comparison(left=left, right=nodes.Literal(value=None))):
            return isinstance(left, nodes.Attribute) and left.name == "grad"
    return False


@nodes.kept
def cleared_by_hand(statement: Statement) -> Expression | None:
    """The parameter in `p.grad = None`, also through `setattr`, or in `p.grad.zero_()`."""
    match statement:
        case nodes.Assign(destinations=[gradient], value=nodes.Literal(value=None)):
            return _parameter_of(gradient)
        case nodes.Evaluate(value=nodes.Call(callee=nodes.Attribute(name="zero_", owner=gradient))):
            return _parameter_of(_behind_alias(gradient, statement))
        case (
            nodes.Evaluate(
                value=nodes.Call(
                    callee=nodes.Attribute(name="mul_" | "fill_", owner=gradient),
                    arguments=[nodes.Literal(value=0)],
                )
            )
            | nodes.AugmentedAssign(
                value=nodes.Binary(operator="*", left=gradient, right=nodes.Literal(value=0))
            )
        ):
            return _parameter_of(gradient)
        case nodes.Evaluate(
            value=nodes.Call(
                callee=nodes.Name(name="setattr"),
                arguments=[parameter, nodes.Literal(value="grad"), nodes.Literal(value=None)],
            )
        ):
            return parameter
    return None


def divided_by_hand(statement: Statement) -> Expression | None:
    """The divisor in `p.grad /= n`, `p.grad.div_(n)`, and the same on `p.grad.data`."""
    match statement:
        case nodes.AugmentedAssign(value=nodes.Binary(operator="/", left=gradient, right=divisor)):
            pass
        case nodes.Evaluate(
            value=nodes.Call(
                callee=nodes.Attribute(name="div_", owner=gradient), arguments=[divisor]
            )
        ):
            pass
        case _:
            return None
    return divisor if _parameter_of(gradient) else None


def clamped_by_hand(statement: Statement) -> Expression | None:
    """The parameter in `p.grad.clamp_(...)` or `p.grad.data.clamp_(...)`."""
    match statement:
        case nodes.Evaluate(
            value=nodes.Call(callee=nodes.Attribute(name="clamp_", owner=gradient))
        ):
            return _parameter_of(gradient)
    return None


def only_measures(statement: Statement) -> bool:
    """Whether the statement takes the norm of the gradients that it reads, or logs them."""
    called = [e.last_name for e in statement.expressions if isinstance(e, nodes.Call)]
    stores = (target for target in statement.targets if not isinstance(target, nodes.Name))
    edits = any(name.endswith("_") for name in called) or any(
        target.last_name in ("grad", "data") for target in stores
    )
    return not edits and any(name in _MEASURES for name in called)


def only_detaches(statement: Statement) -> bool:
    """Whether it takes a gradient off its graph, as PyTorch's own `zero_grad` once did."""
    uses = (e for e in statement.expressions if isinstance(e, nodes.Attribute))
    return {e.name for e in uses if e.owner.last_name == "grad"} in _DETACHING


def only_asks_for_gradients(statement: Statement) -> bool:
    """Whether it reads `requires_grad`, or sets it to true, as on the input of a penalty."""
    calls = (e for e in statement.expressions if isinstance(e, nodes.Call))
    setting = [c for c in calls if names.freezing(c.last_name)]
    given = [value for c in setting for value in (*c.arguments, *(v for _, v in c.keywords))]
    if any(names.freezing(target.last_name) for target in statement.targets):
        given.append(getattr(statement, "value", statement.targets[0]))
    is_method = all(call.last_name == "requires_grad_" for call in setting)
    return is_method and all(value.code == "True" for value in given)


def only_computes(statement: Statement) -> bool:
    """Whether it names a new tensor and changes none, as `nudge = eps * p.grad / norm` does."""
    called = (e.last_name for e in statement.expressions if isinstance(e, nodes.Call))
    return (
        isinstance(statement, nodes.Assign)
        and type(statement.value) is nodes.Binary
        and all(isinstance(target, nodes.Name) for target in statement.targets)
        and not any(name.endswith("_") for name in called)
    )


def _behind_alias(value: Expression, statement: Statement) -> Expression:
    """`p.grad` for `g` or `g.data`, after `g = p.grad`."""
    name = flow.variable(value).removesuffix(".data")
    writers = [s for s in flow.earlier_in_pass(statement) if name in flow.written(s)]
    return writers[0].value if len(writers) == 1 and type(writers[0]) is nodes.Assign else value


def _parameter_of(gradient: Expression) -> Expression | None:
    if isinstance(gradient, nodes.Attribute) and gradient.name == "data":
        gradient = gradient.owner
    return (
        gradient.owner
        if isinstance(gradient, nodes.Attribute) and gradient.name == "grad"
        else None
    )


@nodes.kept
def occasional_remainder(statement: Statement) -> nodes.Binary | None:
    """The `step % every` of an `if` that saves or evaluates when that is 0, and keeps no record."""
    if not isinstance(statement, nodes.If) or isinstance(statement.then[-1], nodes.JUMPS):
        return None
    tests = [e for e in flow.conjuncts(statement.test) if getattr(e, "operator", "") == "=="]
    sides = [e.left for e in tests if isinstance(e, nodes.Comparison)]
    remainders = [e for e in sides if isinstance(e, nodes.Binary) and e.operator == "%"]
    inner = list(nodes.walk(statement.then)) if remainders else []
    calls = (e for s in inner for e in s.expressions if isinstance(e, nodes.Call))
    tested = nodes.mentioned_names(statement)
    if any(tested & nodes.assigned_names(s) for s in inner):
        return None
    return remainders[-1] if any(names.costly(call.last_name) for call in calls) else None


def receiver_name(call: nodes.Call) -> str:
    return last_name(call.callee.owner) if isinstance(call.callee, nodes.Attribute) else ""


def updates_an_average(call: nodes.Call, averages: Container[str] = ()) -> bool:
    """Whether the call reads as `ema.update(model)` or `update_ema(ema, model)`."""
    name, receiver = last_name(call), receiver_name(call)
    is_average = receiver in averages or names.weight_average(receiver)
    is_method = name in _AVERAGE_METHODS and is_average
    return is_method or name == "update_parameters" or names.average_update(name)


def clips_by_name(call: nodes.Call) -> bool:
    """Whether the call reads as `clip_gradients(model)` or `grad_clipper.step(parameters)`."""
    spelled = (last_name(call), receiver_name(call))
    return any(names.clipping(name) and names.gradient(name) for name in spelled)


def calls_a_loss_scaler(call: nodes.Call) -> bool:
    """Whether the call reads as timm's `loss_scaler(loss, optimizer, ...)`."""
    return names.scaler(last_name(call)) and len(call.arguments) >= 2


def sees_the_update(statement: Statement) -> bool:
    """Whether the statement names something that a step changes."""
    tests = (names.model, names.optimizer, names.scheduler, names.scaler)
    return any(test(name) for name in nodes.mentioned_names(statement) for test in tests)


def sums_its_loss(method: Statement) -> bool:
    """Whether it is a `forward` that asks for a summed loss, or returns a sum of everything."""
    if not (isinstance(method, nodes.Def) and method.name in ("forward", "__call__")):
        return False
    inner = list(nodes.walk([method]))
    asks = any(getattr(e, "value", None) == "sum" for s in inner for e in s.expressions)
    results = (getattr(s.value, "operand", s.value) for s in inner if isinstance(s, nodes.Return))
    sums = (call for call in results if isinstance(call, nodes.Call) and call.last_name == "sum")
    is_total = any(receiver_name(c) != "torch" and not (c.arguments or c.keywords) for c in sums)
    return is_total or (asks and any("reduction" in s.code for s in inner if not s.blocks))


def is_placeholder(definition: nodes.Def) -> bool:
    """Whether this is a method that only stands in for a subclass's."""
    return isinstance(definition.parent, nodes.ClassDef) and all(
        isinstance(statement, nodes.Pass | nodes.Raise)
        or (isinstance(statement, nodes.Return) and not statement.value)
        or (isinstance(statement, nodes.Evaluate) and not isinstance(statement.value, nodes.Call))
        for statement in definition.body
    )


def shows_the_rate(statement: Statement) -> bool:
    """Whether it reads the learning rate, which a scheduler's step changes."""
    is_stored = any(isinstance(target, nodes.Subscript) for target in statement.targets)
    keys = (e.value for e in statement.expressions if isinstance(e, nodes.Literal))
    words = {*nodes.mentioned_names(statement), *(key for key in keys if key == "param_groups")}
    return bool(words & {"get_last_lr", "get_lr"}) or ("param_groups" in words and not is_stored)
