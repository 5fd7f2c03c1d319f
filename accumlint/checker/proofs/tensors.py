"""A method such as `.detach()` is added only to a value that is a tensor on every path."""

import re
from collections.abc import Iterator

from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.checker.proofs.conditions import local_premises
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.flow import Use
from accumlint.program.outline import Definition

_PLAIN_NUMBERS = {"float", "int", "item", "len"}
_RETURNS_A_NUMBER = r"\breturn \d[\d.]*\s*(?:\n|$)"
# A sum that starts at 0 stays a number if no term is added.
_PLAIN_RESULT = re.compile(
    rf"\.item\(\)|\.numpy\(\)|{_RETURNS_A_NUMBER}"
    r"|(?<![\w.])sum\(|\b(\w+) = 0\.?0*\s(?s:.*?)\breturn \1\b"
)


def obstacles(change: Change) -> Iterator[Obstacle]:
    for old in change.rewritten:
        new, had = change.kept[old], nodes.mentioned_names(old)
        for call in flow.calls(new):
            if not isinstance(call.callee, nodes.Attribute) or call.last_name in had:
                continue
            owner = call.callee.owner
            if not any(e.code.strip("()") == owner.code.strip("()") for e in old.expressions):
                continue
            verdict = _is_tensor(change.after.effects, Use(new, owner), frozenset())
            if not verdict:
                reason = f"`{owner.code}` may be a plain number"
                yield Obstacle(reason, is_fatal=verdict is False)


def _is_tensor(effects: Effects, use: Use, seen: frozenset[Use]) -> bool | None:
    """True on every path, False if some path in sight gives a number, and otherwise None."""
    statement, value = use
    if use in seen:
        return True

    def each(uses: list[Use]) -> list[bool | None]:
        return [_is_tensor(effects, other, seen | {use}) for other in uses]

    match value:
        case nodes.Literal():
            return False
        case nodes.Unary():
            return each([Use(statement, value.operand)])[0]
        case nodes.Binary() if not isinstance(value, nodes.Logical):
            sides = each([Use(statement, value.left), Use(statement, value.right)])
            return True if True in sides else False if False in sides else None
        case nodes.Conditional():
            return _on_all(each([Use(statement, value.then), Use(statement, value.otherwise)]))
    if flow.variable(value) and _is_used_as_tensor(effects, use):
        return True
    if definitions := effects.flow.definitions(use):
        # `x += y` leaves a tensor one, and may never run.
        plain = [d for d in definitions if not isinstance(d.statement, nodes.AugmentedAssign)]
        is_open = isinstance(value, nodes.Call) and _may_be_replaced(effects, value)
        # An entry may still have the number that its dict was made with.
        is_open |= isinstance(value, nodes.Subscript) and not flow.is_set_in_pass(use)
        return _on_all([*each(plain), None if is_open else True]) if plain else None
    # Beside its loss, a criterion may return a count or a float.
    is_unpacked = value is getattr(statement, "value", None) and any(
        isinstance(target, nodes.Display) for target in statement.targets
    )
    if is_unpacked or not isinstance(value, nodes.Call):
        return None
    return _is_tensor_call(effects, statement, value)


def _may_be_replaced(effects: Effects, call: nodes.Call) -> bool:
    """A decorator, or an override in another file, may return something else than the helper."""
    helper = effects.flow.helper_of(call)
    if not helper:
        return False
    is_method = isinstance(helper.parent, nodes.ClassDef)
    is_overridden = is_method and len(effects.project.finder.sample_of_methods(helper.name)) > 1
    return is_overridden or bool(set(helper.decorators) - {"staticmethod", "classmethod"})


def _on_all(verdicts: list[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _is_tensor_call(effects: Effects, statement: nodes.Statement, call: nodes.Call) -> bool | None:
    name, root = call.last_name, nodes.dotted_name(call.callee).partition(".")[0]
    if name in _PLAIN_NUMBERS or call.callee.code == "sum":  # of nothing, it is 0
        return False
    is_reduction = isinstance(call.callee, nodes.Attribute) and name in ("mean", "sum")
    is_criterion = names.loss_function(name) and _returns_tensors(effects, statement, call)
    return True if root in ("torch", "F") or is_reduction or is_criterion else None


def _returns_tensors(effects: Effects, statement: nodes.Statement, call: nodes.Call) -> bool:
    """Whether no function that a criterion may be is seen to make a plain number."""
    returns = (s for s in effects.statements if isinstance(s, nodes.Return))
    constants = (s for s in returns if type(getattr(s.value, "value", None)) in (int, float))
    if any(s.function and s.function.name in ("forward", "__call__") for s in constants):
        return False  # it stands in for a term that is switched off
    return not any(_PLAIN_RESULT.search(each.code) for each in _meant_by(effects, statement, call))


def _meant_by(effects: Effects, statement: nodes.Statement, call: nodes.Call) -> list[Definition]:
    """The project's criteria behind a call: all of them, if its origin is out of sight."""
    finder = effects.project.finder
    made = effects.flow.trace([Use(statement, call.callee)], lambda *_: True)
    spellings = [nodes.dotted_name(use.expression) for use in made]
    if found := [each for name in spellings if (each := finder.definition(name, finder.own))]:
        return found
    if any(name.partition(".")[0] in ("torch", "nn", "F") for name in spellings):
        return []
    if methods := finder.sample_of_methods(call.last_name):
        return methods
    forwards = finder.sample_of_methods("forward")
    criteria = [each for each in forwards if each.owner and names.loss_function(each.owner.name)]
    return [each for each in criteria if re.search(_RETURNS_A_NUMBER, each.code)]


def _is_used_as_tensor(effects: Effects, use: Use) -> bool:
    """Whether the same value always has a method called on it, or is backpropagated."""
    values = effects.flow
    definitions, premises = set(values.definitions(use)), local_premises(use.statement)
    others = [
        other
        for other in values.readers(flow.variable(use.expression), use.statement)
        if other.statement is not use.statement and set(values.definitions(other)) >= definitions
        if _proves_a_tensor(effects, other)
    ]
    extras = [local_premises(other.statement) - premises for other in others]
    # The two arms of `if scaler:` each call backward on it.
    alone = {premise for extra in extras if len(extra) == 1 for premise in extra}
    return set() in extras or any(p._replace(holds=not p.holds) in alone for p in alone)


def _proves_a_tensor(effects: Effects, use: Use) -> bool:
    parent = flow.parent_of(use)
    if isinstance(parent, nodes.Attribute):
        return True
    is_divided = isinstance(parent, nodes.Binary) and parent.operator == "/"
    is_whole = isinstance(parent, nodes.Call) or is_divided
    return is_whole and bool(effects.own(use.statement) & Effect.BACKWARD)
