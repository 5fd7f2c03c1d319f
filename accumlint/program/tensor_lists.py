"""What the code around `SGD([tensor])` says about an optimizer that holds no module's weights."""

from accumlint.program import flow, nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import Use


def are_unused(effects: Effects, constructor: nodes.Call) -> bool:
    """Whether no other code names the tensors, so that the optimizer only carries a schedule."""
    return bool(_listed(constructor)) and not _other_uses(effects, constructor)


def may_be_shared(effects: Effects, constructor: nodes.Call) -> bool:
    """Whether another optimizer may hold them too, or their gradients are set by hand."""
    owners = {item.owner.code for item in _listed(constructor) if type(item) is nodes.Attribute}
    calls = (call for statement in effects.callees for call in flow.calls(statement))
    wholes = {f"{owner}.parameters" for owner in owners}
    if wholes and any(nodes.dotted_name(call.callee) in wholes for call in calls):
        return True
    parents = ((use.statement, flow.parent_of(use)) for use in _other_uses(effects, constructor))
    return any(
        isinstance(parent, nodes.Display)
        or (parent in statement.targets and nodes.last_name(parent) == "grad")
        for statement, parent in parents
    )


def _listed(constructor: nodes.Call) -> list[nodes.Expression]:
    """The items of its list, if each is a variable or a tensor that is made there."""
    given = next(iter(flow.inputs(constructor)), None)
    items = given.items if isinstance(given, nodes.Display) else []
    is_plain = all(
        isinstance(item, nodes.Name | nodes.Attribute) or item.code.startswith(("torch.", "nn."))
        for item in items
    )
    return items if is_plain else []


def _other_uses(effects: Effects, constructor: nodes.Call) -> list[Use]:
    items = _listed(constructor)
    names = {item.last_name for item in items if not isinstance(item, nodes.Call)}
    return [
        Use(statement, part)
        for statement in (effects.callees if names else ())
        for part in statement.expressions
        if part.last_name in names and part not in (*items, *statement.targets)
        if not _is_rebound(statement, part.code)
    ]


def _is_rebound(statement: nodes.Statement, name: str) -> bool:
    """As `p` is in `for p in model.parameters()`."""
    lists = (e for e in statement.expressions if isinstance(e, nodes.Comprehension))
    loops = (s for s in statement.ancestors() if isinstance(s, nodes.For))
    targets = [*(target for e in lists for target, _ in e.clauses), *(s.target for s in loops)]
    return any(name in flow.stored_in(target) for target in targets)
