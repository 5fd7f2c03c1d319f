"""Objects of the project's classes whose construction is out of sight."""

from contextlib import suppress

from accumlint.program import flow, nodes
from accumlint.program.effects import Effect
from accumlint.program.summaries import is_telling
from accumlint.symbolic import functions, storage
from accumlint.symbolic.state import Raised, Run
from accumlint.symbolic.values import NONE, Class, Function, Instance, Invocation, Symbol, Value


class _Adopted(dict[Symbol, Instance]):
    pass


def method_behind(run: Run, call: Invocation) -> Value | None:
    """The method in sight that a call on an unknown object means, if it trains.

    The object's annotation tells, or that only one class has such a method.
    """
    receiver, node = call.receiver, call.node
    if not (receiver and node) or isinstance(receiver, Instance) or receiver.made_by:
        return None
    running = {statement.function for statement in run.path}
    namesakes = [
        (method, owner)
        for method in run.effects.graph.namesakes(node)
        if isinstance(owner := method.parent, nodes.ClassDef) and method not in running
        if run.effects.of_call(method) & Effect.TRAINING and _accepts(method, node)
    ]
    annotated = [pair for pair in namesakes if pair[1].name == receiver.annotation]
    # Within a trainer, `model.train_step(batch)` is not the trainer's own `train_step`.
    others = [pair for pair in namesakes if not any(f and f.parent is pair[1] for f in running)]
    is_unique = is_telling(call.name) and others == namesakes
    candidates = annotated or (namesakes if is_unique else [])
    if len(candidates) != 1:
        return None
    [(method, owner)], adopted = candidates, run.state(_Adopted)
    if receiver not in adopted:
        of = run.defined(run.effects.project.module_of(owner), owner.name)
        if not isinstance(of, Class):
            return None
        adopted[receiver] = Instance(receiver.key, of)
        with run.outside_loops():
            made_ready(run, adopted[receiver], method)
    found = storage.attribute(run, adopted[receiver], call.name)
    return found if isinstance(found, Function) else None


def _accepts(method: nodes.Def, call: nodes.Call) -> bool:
    named = {parameter.name for parameter in method.parameters}
    if any(parameter.star for parameter in method.parameters):
        return True
    keywords = {name for name, _ in call.keywords if name}
    return keywords <= named and len(flow.inputs(call)) <= len(named)


def made_ready(run: Run, instance: Instance, entry: nodes.Def) -> Instance:
    """An instance after `__init__` and the methods that fill in what it leaves unset."""
    of = instance.of
    initialiser = of.find("__init__")
    methods = [m for c in of.ancestry() if isinstance(c, Class) for m in c.members.values()]
    for method in (initialiser, *methods):
        if not isinstance(method, Function) or method.definition is entry:
            continue
        definition = method.definition
        unset = {
            name for name in _fields(definition) if instance.attributes.get(name, NONE) == NONE
        }
        is_set_up = unset and not run.effects.of_call(definition) & (Effect.BACKWARD | Effect.STEP)
        if definition.parameters and (
            is_set_up or (method is initialiser and not instance.attributes)
        ):
            kept = {name: value for name, value in instance.attributes.items() if value != NONE}
            variables = {
                **functions.unknown_arguments(definition),
                definition.parameters[0].name: instance,
            }
            with suppress(Raised):
                functions.enter(run, method, variables)
            instance.attributes.update(kept)
    # What is still None is set from outside, or the code that uses it would be dead.
    instance.attributes = {k: value for k, value in instance.attributes.items() if value != NONE}
    return instance


def _fields(method: nodes.Def) -> set[str]:
    """The attributes that a method sets to the result of a call."""
    return {
        target.name
        for statement in nodes.walk(method.body)
        if isinstance(statement, nodes.Assign) and isinstance(statement.value, nodes.Call)
        for target in statement.targets
        if isinstance(target, nodes.Attribute)
    }
