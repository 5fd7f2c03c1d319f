"""Code that reads, clears or clips the gradients itself."""

from accumlint.frameworks import pytorch
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import roles, tallies
from accumlint.symbolic.numbers import quantity_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Function, Invocation, ListValue, Value
from accumlint.timeline.events import Clear, Clip, May


def gradient(run: Run) -> Value:
    """The value of `p.grad`, after noting that the code uses gradients itself."""
    statement = run.statement
    if idioms.is_none_test_of_gradient(statement):
        return ListValue([run.unknown()], complete=False)  # something, and so not None
    if idioms.only_detaches(statement):
        return run.unknown()
    is_for_a_clip = any(s.function and names.clipping(s.function.name) for s in run.path)
    if idioms.only_measures(statement) or (is_for_a_clip and _only_collects(statement)):
        run.emit_unknown(May.GLANCE | May.MEASURE)
        return run.unknown()
    if idioms.only_computes(statement) or _is_of_one_weight(statement) or _is_shared_out(run):
        run.emit_unknown(May.READ)
        return run.unknown()
    if parameter := idioms.clamped_by_hand(statement):
        assert isinstance(statement, nodes.Evaluate)
        run.emit(Clip(run.here(statement.value), roles.parameters_in([run.evaluate(parameter)])))
        return run.unknown()
    divisor = idioms.divided_by_hand(statement)
    if divisor and "grad" not in (spelled := {part.last_name for part in flow.parts(divisor)}):
        count = run.evaluate(divisor)
        quantity = quantity_of(count)
        spelled.update(origin.operation for origin in (quantity.origins() if quantity else ()))
        is_unscaling = any(map(names.scale, spelled))
        run.emit_unknown(May.SCALE if is_unscaling else May.AVERAGE)
        tallies.note_division(run, [count])
        return run.unknown()
    stores = (target for target in statement.targets if not isinstance(target, nodes.Name))
    is_scaling = isinstance(statement, nodes.AugmentedAssign)
    overwrites = not is_scaling and any(target.last_name in ("grad", "data") for target in stores)
    run.emit_unknown(May.READ | May.SCALE | (May.CLEAR if overwrites else May(0)))
    if factor := _factor_in(statement):
        tallies.note_division(run, [run.evaluate(factor)])
    return run.unknown()


def _factor_in(statement: nodes.Statement) -> nodes.Expression | None:
    """The `k` of `p.grad *= k`, `p.grad.mul_(k)` and `p.grad = p.grad / k`."""
    match getattr(statement, "value", None):
        case nodes.Binary(operator="*" | "/", right=factor) if statement.targets:
            is_scaled = statement.targets[0].last_name in ("grad", "data")
        case nodes.Call(callee=nodes.Attribute(name="mul_"), arguments=[factor]):
            is_scaled = True
        case _:
            return None
    return factor if is_scaled and "grad" not in factor.code else None


def _is_of_one_weight(statement: nodes.Statement) -> bool:
    """What is done to `model.embedding.weight.grad` does not scale or clear the other gradients."""
    gradients = (
        e for e in statement.expressions if isinstance(e, nodes.Attribute) and e.name == "grad"
    )
    return all(
        isinstance(e.owner, nodes.Attribute) and e.owner.name in ("weight", "bias")
        for e in gradients
    )


def _is_shared_out(run: Run) -> bool:
    """Whether it stands in a helper that averages the gradients over processes, and no more."""
    functions = (s.function for s in run.path if s.function)
    helpers = [f for f in functions if not run.effects.of_call(f) & Effect.TRAINING]
    parts = (
        e
        for each in nodes.walk(list(helpers))
        for e in (*each.expressions, getattr(each, "value", None))
    )
    divisors = [e.right for e in parts if isinstance(e, nodes.Binary) and e.operator == "/"]
    return bool(divisors) and all(names.process_count(each.last_name) for each in divisors)


def _only_collects(statement: nodes.Statement) -> bool:
    return isinstance(statement, nodes.Assign) and type(statement.value) is nodes.Comprehension


def clear(run: Run, parameter: Value) -> None:
    owners = roles.parameters_in([parameter])
    if owners and not run.effects.about(run.statement, _is_selective):
        run.emit(Clear(run.here(), owners))
    else:
        run.emit_unknown(May.CLEAR)


def _is_selective(_: Effects, clearing: nodes.Statement) -> bool:
    """Under a test, as of the parameter's name, only some gradients are dropped, and on purpose."""
    earlier = flow.earlier_in_pass(clearing)
    skips = [s for s in earlier if isinstance(s, nodes.If) and type(s.then[-1]) is nodes.Continue]
    tests = [s for s in (clearing.parent, *skips) if isinstance(s, nodes.If)]
    return any("grad" not in nodes.mentioned_names(test) for test in tests)


def clipping_helper(run: Run, call: Invocation) -> Value | None:
    """A project's own way to clip, unless it comes down to a call that is known."""
    if call.node not in run.effects.named_clips or not run.passes:
        return None
    callee = call.callee
    if isinstance(callee, Function) and run.effects.of_call(callee.definition) & Effect.TRAINING:
        return None
    if call.node and run.effects.project.mentions_gradients(call.node) is False:
        return None  # whatever its name, it clamps the weights or the like
    models = roles.parameters_of(list(roles.models_in(run, call.inputs)))
    optimizer = next(roles.optimizers_in(run, [*call.inputs, *filter(None, [call.receiver])]), None)
    if target := optimizer or roles.parameters_in(call.inputs) or models:
        if not any(map(pytorch.is_infinite, call.inputs)):
            run.emit(Clip(run.here(), target, unscales=True))
        return run.unknown()
    return None
