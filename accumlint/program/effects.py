"""What each statement may do, judged from names before the replay.

The replay uses this only to choose its way: which arm goes on training, which loop deserves more
passes, which flag is worth a second run. Events come from the replay alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntFlag, auto

from accumlint import names
from accumlint.program import nodes
from accumlint.program.nodes import Def, Expression, Statement, last_name, walk


class Effect(IntFlag):
    NONE = 0
    BACKWARD = auto()
    STEP = auto()
    CLEAR = auto()
    CLIP = auto()
    UNSCALE = auto()
    SCHEDULE = auto()
    ITERATE = auto()
    GRADIENT = auto()  # reads or edits gradients
    HANDOFF = auto()  # gives an optimizer to code out of sight
    STORE = auto()  # changes state that outlives its function
    STEER = auto()  # assigns something that an event or its guard depends on
    SWITCH = auto()  # sets a boolean that guards an event
    OPEN_STEP = auto()  # steps outside any loop, so a loop in the caller repeats it

    TRAINING = BACKWARD | STEP | CLEAR | CLIP | UNSCALE | SCHEDULE
    EVENTS = TRAINING | ITERATE | GRADIENT | HANDOFF


_BY_NAME = {
    "backward": Effect.BACKWARD,
    "manual_backward": Effect.BACKWARD,
    "zero_grad": Effect.CLEAR,
    "unscale_": Effect.UNSCALE,
    "iter": Effect.ITERATE,
    "__iter__": Effect.ITERATE,
    "next": Effect.ITERATE,
}
_LOCAL = Effect.STEER | Effect.SWITCH


class Effects:
    """The effects of every statement in a file, with those of the functions that it calls."""

    def __init__(self, body: list[Statement]) -> None:
        self.body = body
        self.statements = list(walk(body))
        self.functions = [s for s in self.statements if isinstance(s, Def)]
        self.counters = {last_name(s.targets[0]) for s in self.statements if is_increment(s)}
        self._imported = {
            name: path.rpartition(".")[2]
            for s in self.statements
            if isinstance(s, nodes.Import)
            for name, path in s.bindings.items()
        }
        self.uses = self._index_uses()
        self._definitions = self._index_definitions()
        self.callees = {s: list(self._callees(s)) for s in self.statements}
        self._own = {s: self._direct(s) for s in self.statements}
        self._total: dict[Statement, Effect] = {}
        self._propagate()
        self._mark_steering()
        self._propagate()

    def of(self, block: Iterable[Statement]) -> Effect:
        total = Effect.NONE
        for statement in block:
            total |= self._total.get(statement, Effect.NONE)
        return total

    def of_call(self, function: Def) -> Effect:
        return self.of(function.body) & ~_LOCAL

    def after(self, statement: Statement) -> Effect:
        """The effects of what follows, up to the end of the enclosing loop body or function."""
        total = self.of(statement.following())
        for ancestor in statement.ancestors():
            if isinstance(ancestor, nodes.Loop):
                break
            total |= self.of(ancestor.following())
        return total

    def _index_uses(self) -> dict[str, set[str]]:
        """The attributes used on each name anywhere in the file, and "()" if it is called."""
        uses: dict[str, set[str]] = defaultdict(set)
        for statement in self.statements:
            for expression in statement.expressions:
                if isinstance(expression, nodes.Attribute):
                    uses[last_name(expression.owner)].add(expression.name)
                elif isinstance(expression, nodes.Call):
                    uses[last_name(expression)].add("()")
        return dict(uses)

    def _index_definitions(self) -> dict[tuple[bool, str], list[Def]]:
        """Functions by whether they are methods, and by each name that may call them."""
        index: dict[tuple[bool, str], list[Def]] = defaultdict(list)
        callable_classes: dict[str, list[Def]] = defaultdict(list)
        for function in self.functions:
            owner = function.parent
            index[isinstance(owner, nodes.ClassDef), function.name].append(function)
            if isinstance(owner, nodes.ClassDef) and function.name == "__init__":
                index[False, owner.name].append(function)
            elif isinstance(owner, nodes.ClassDef) and function.name in ("__call__", "forward"):
                callable_classes[owner.name].append(function)
        for statement in self.statements:
            if isinstance(statement, nodes.Assign):
                for function in callable_classes.get(last_name(statement.value), ()):
                    target = statement.targets[0]
                    index[isinstance(target, nodes.Attribute), last_name(target)].append(function)
        return dict(index)

    def _callees(self, statement: Statement) -> Iterator[Def]:
        for call in statement.expressions:
            if not isinstance(call, nodes.Call):
                continue
            is_method = isinstance(call.callee, nodes.Attribute)
            if not (isinstance(call.callee, nodes.Attribute) and _is_library_method(call.callee)):
                yield from self._definitions.get((is_method, last_name(call)), ())

    def _direct(self, statement: Statement) -> Effect:
        effect = Effect.NONE
        for expression in statement.expressions:
            if isinstance(expression, nodes.Call):
                effect |= self._of_call_site(expression)
            elif isinstance(expression, nodes.Attribute) and expression.name == "grad":
                effect |= Effect.GRADIENT
        if isinstance(statement, nodes.Outer) or any(
            not isinstance(target, nodes.Name) for target in statement.targets
        ):
            effect |= Effect.STORE
        if isinstance(statement, nodes.For) and isinstance(statement.body[-1], nodes.Break):
            effect |= Effect.ITERATE
        if is_none_test_of_gradient(statement):
            return Effect.NONE
        return Effect.CLEAR if cleared_by_hand(statement) else effect

    def _of_call_site(self, call: nodes.Call) -> Effect:
        name = last_name(call)
        if isinstance(call.callee, nodes.Name):
            name = self._imported.get(name, name)
        if name == "step" and isinstance(call.callee, nodes.Attribute):
            receiver = last_name(call.callee.owner)
            schedules = names.scheduler(receiver)
            return Effect.SCHEDULE if schedules else Effect.STEP | Effect.OPEN_STEP
        if name in _BY_NAME:
            return _BY_NAME[name]
        if name.startswith("clip_grad"):
            return Effect.CLIP
        if (isinstance(call.callee, nodes.Attribute), name) in self._definitions:
            return Effect.NONE
        if names.gradient(name):
            return Effect.GRADIENT | (Effect.HANDOFF if names.clearing(name) else Effect.NONE)
        given = [last_name(a) for a in (*call.arguments, *(value for _, value in call.keywords))]
        hands_off = any(names.optimizer(a) and not names.options(a) for a in given)
        return Effect.HANDOFF if hands_off and not names.harmless(name) else Effect.NONE

    def _propagate(self) -> None:
        changed = True
        while changed:
            changed = False
            for statement in reversed(self.statements):
                total = self._combined(statement)
                if total != self._total.get(statement, Effect.NONE):
                    self._total[statement], changed = total, True

    def _combined(self, statement: Statement) -> Effect:
        if isinstance(statement, Def | nodes.ClassDef):
            return Effect.NONE
        total = self._own[statement]
        for function in self.callees[statement]:
            total |= self.of_call(function)
        for block in statement.blocks:
            total |= self.of(block)
        repeats = isinstance(statement, nodes.Loop) and total & Effect.BACKWARD
        return total & ~Effect.OPEN_STEP if repeats else total

    def _mark_steering(self) -> None:
        subjects: set[str] = set()
        tested: set[str] = set()
        for statement in self.statements:
            if self._own[statement] & Effect.TRAINING:
                subjects |= nodes.mentioned_names(statement)
            elif isinstance(statement, nodes.If) and self._guards_training(statement):
                tested |= nodes.mentioned_names(statement)
        for statement in self.statements:
            assigned = nodes.assigned_names(statement)
            if assigned & subjects or any(map(names.loss, assigned)):
                self._own[statement] |= Effect.STEER
            if assigned & tested and _assigns_boolean(statement):
                self._own[statement] |= Effect.SWITCH

    def _guards_training(self, statement: nodes.If) -> bool:
        skips = isinstance(statement.then[-1], nodes.Continue | nodes.Return)
        governed = self.of([statement]) | (self.after(statement) if skips else Effect.NONE)
        return bool(governed & Effect.TRAINING)


def _is_library_method(callee: nodes.Attribute) -> bool:
    """`model.train()` is not the file's own `train`, nor `optimizer.step()` its `step`."""
    receiver = last_name(callee.owner)
    if callee.name in ("train", "eval"):
        return names.model(receiver)
    return callee.name == "step" and (names.optimizer(receiver) or names.scheduler(receiver))


def _assigns_boolean(statement: Statement) -> bool:
    match statement:
        case nodes.Assign(value=nodes.Literal(value=bool())):
            return True
    return False


def is_increment(statement: Statement) -> bool:
    """Whether the statement is `x += k` or `x = x + k`, or the same with a minus."""
    match statement:
        case nodes.AugmentedAssign(value=nodes.Binary(operator="+" | "-")):
            return True
        case nodes.Assign(destinations=[target], value=nodes.Binary(operator="+" | "-") as value):
            return last_name(target) in (
                last_name(value.left) or None,
                last_name(value.right) or None,
            )
    return False


def is_none_test_of_gradient(statement: Statement) -> bool:
    """Whether the statement is `if p.grad is (not) None`, which does not use the gradient."""
    match statement:
        case nodes.If(
            test=nodes.Comparison(
                left=nodes.Attribute(name="grad"), right=nodes.Literal(value=None)
            )
        ):
            return True
    return False


def cleared_by_hand(statement: Statement) -> Expression | None:
    """The parameter in `p.grad = None`, `p.grad.zero_()` or `p.grad.data.zero_()`."""
    match statement:
        case nodes.Assign(destinations=[gradient], value=nodes.Literal(value=None)):
            pass
        case nodes.Evaluate(value=nodes.Call(callee=nodes.Attribute(name="zero_", owner=gradient))):
            if isinstance(gradient, nodes.Attribute) and gradient.name == "data":
                gradient = gradient.owner
        case _:
            return None
    is_gradient = isinstance(gradient, nodes.Attribute) and gradient.name == "grad"
    return gradient.owner if isinstance(gradient, nodes.Attribute) and is_gradient else None
