"""Executing statements, and sending each call to the code that knows its meaning."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from accumlint import frameworks
from accumlint.frameworks import averages, by_hand, configured, modes, pytorch
from accumlint.program import names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.project import Module
from accumlint.replay import expressions, irrelevant
from accumlint.replay.memo import Memos
from accumlint.symbolic import (
    branches,
    functions,
    generators,
    instances,
    loops,
    losses,
    opaque_calls,
    storage,
)
from accumlint.symbolic.state import OutOfFuel, Plan, Raised, Run
from accumlint.symbolic.values import (
    NONE,
    Class,
    Constant,
    ContextManager,
    Frame,
    Function,
    Instance,
    Invocation,
    Mode,
    Partial,
    Symbol,
    Value,
)
from accumlint.timeline.events import UncalledClear, Unknown


class _Modules(dict[int, Frame]):
    """The globals of each followed file."""


class Interpreter(Run):
    evaluate = expressions.evaluate

    def __init__(self, effects: Effects, plan: Plan, flags: Mapping[str, bool]) -> None:
        super().__init__(effects, plan, flags)
        self._memos = Memos(self, self._execute)

    def execute(self, block: list[nodes.Statement]) -> None:
        needed, has_modes = self.effects.needed, bool(self.effects.modes)
        for statement in block:
            self.plan.fuel -= 1
            if self.plan.fuel < 0:
                raise OutOfFuel
            self.path.append(statement)
            self.accounted.add(statement)
            try:
                if has_modes:
                    modes.note_switches(self, statement)
                if not self.passes:
                    self._execute(statement)
                elif statement in needed:
                    self._memos.execute(statement)
                else:
                    irrelevant.execute(self, statement, self._memos.execute)
            finally:
                self.path.pop()

    def invoke(self, call: Invocation) -> Value:
        callee = call.callee
        if isinstance(callee, Partial):
            return self.invoke(callee.completed(call))
        if result := configured.interpret(self, call) or averages.interpret(self, call):
            return result
        if isinstance(callee, Class):
            return functions.instantiate(self, callee, call)
        if isinstance(callee, Instance):
            method = callee.of.find("__call__") or callee.of.find("forward")
            if isinstance(method, Function):
                callee = storage.attribute(self, callee, method.definition.name)
        if isinstance(callee, Function):
            if method := pytorch.overridden_method(self, callee):
                return self.invoke(replace(call, callee=method))
            if generators.trains(self, callee):
                return generators.run_through(self, callee, call)
            if functions.can_follow(self, callee):
                return by_hand.clipping_helper(self, call) or functions.follow(self, callee, call)
        if result := frameworks.interpret(self, call):
            return result
        if method := instances.method_behind(self, call):
            return self.invoke(replace(call, callee=method))
        return opaque_calls.call(self, call)

    def note_store(self, owner: Value, name: str, value: Value) -> None:
        frameworks.note_store(self, owner, name, value)

    def imported(self, path: str) -> Value:
        """A followed function or class of the project's own, and otherwise a symbol."""
        found = self.effects.modules.get(path)
        defined = self.defined(*found) if found else None
        return defined if isinstance(defined, Function | Class) else super().imported(path)

    def begin_in(self, module: Module) -> list[nodes.Statement]:
        body = self.effects.body if module is None else module
        self.state(_Modules)[id(body)] = self.module
        return body

    def defined(self, module: Module, name: str) -> Value | None:
        body, frames = self.effects.body if module is None else module, self.state(_Modules)
        if id(body) not in frames:
            frames[id(body)] = Frame({"__name__": Constant("module")})
            outer, calls = self.frame, self.calls
            self.frame, self.calls = frames[id(body)], []
            with self.outside_loops():
                for statement in body:
                    if not self.effects.of([statement]) & Effect.EVENTS:
                        with suppress(Raised):
                            self.execute([statement])
            self.frame, self.calls = outer, calls
        return frames[id(body)].variables.get(name)

    def _execute(self, statement: nodes.Statement) -> None:
        if owner := self.effects.cleared_by_hand.get(statement):
            by_hand.clear(self, self.evaluate(owner))
            return
        match statement:
            case nodes.Assign():
                value = self.evaluate(statement.value)
                functions.annotate(value, statement.annotation)
                for target in statement.destinations:
                    storage.assign(self, target, value)
                    if isinstance(target, nodes.Attribute) and target.name == "grad":
                        by_hand.gradient(self)
            case nodes.Evaluate(value=nodes.Attribute(name="zero_grad") as method):
                self.emit(UncalledClear(self.here(method)))
            case nodes.Evaluate():
                self.evaluate(statement.value)
            case nodes.If():
                branches.branch(self, statement)
            case nodes.AugmentedAssign():
                self._update(statement.value)
            case nodes.For():
                loops.run_for(self, statement)
            case nodes.While():
                loops.run_while(self, statement)
            case nodes.With():
                self._with(statement)
            case nodes.Try():
                self._try(statement)
            case nodes.Return():
                raise functions.Returned(
                    self.evaluate(statement.value) if statement.value else NONE
                )
            case nodes.Break() if self.passes:
                raise loops.BreakLoop
            case nodes.Continue() if self.passes:
                raise loops.ContinueLoop
            case nodes.Raise():
                self._raise(statement)
            case _:
                self._declare(statement)

    def _update(self, operation: nodes.Binary) -> None:
        """`loss /= n` changes the tensor itself, which may go by another name too."""
        is_scaling = operation.operator in ("*", "/") and isinstance(operation.left, nodes.Name)
        tensor = self.evaluate(operation.left) if is_scaling else None
        result = self.evaluate(operation)
        if isinstance(tensor, Symbol) and len(tensor.names) > 1 and losses.is_loss(tensor):
            self.note_mutation(tensor)
            tensor.graph = losses.graph_of(result) or tensor.graph
        storage.assign(self, operation.left, result)

    def _raise(self, statement: nodes.Raise) -> None:
        """A `raise` that guesses have led to is a path not taken, and not the end of training."""
        around = list(statement.ancestors())
        is_handled = any(isinstance(outer, nodes.Try) and outer.handlers for outer in around)
        if is_handled or "StopIteration" in nodes.mentioned_names(statement):
            raise Raised
        onward = [later for outer in around for later in outer.following()]
        if isinstance(statement.parent, nodes.If) and self.effects.of(onward) & Effect.TRAINING:
            return
        is_exit = statement.code.partition(" ")[0] != "raise"
        if statement.function and not (is_exit and statement.parent is statement.function):
            raise functions.Returned(functions.NO_RESULT)
        raise Raised

    def _declare(self, statement: nodes.Statement) -> None:
        if isinstance(statement, nodes.Pass):
            return
        self.note_unrepeatable(self.frame.made)
        variables = self.frame.variables
        match statement:
            case nodes.Import(star=star) if star:
                paths = [path for path in self.effects.modules if path.startswith(star)]
                variables.update((path.removeprefix(star), self.imported(path)) for path in paths)
            case nodes.Import():
                variables.update((n, self.imported(path)) for n, path in statement.bindings.items())
            case nodes.Outer():
                self.frame.outer_names.update(statement.names)
            case nodes.Def() if "setter" not in statement.decorators:
                function: Value = Function(statement, self.frame)
                if not isinstance(statement.parent, nodes.ClassDef):
                    function = functions.decorated(self, statement, function)
                variables[statement.name] = function
            case nodes.ClassDef():
                variables[statement.name] = self._class(statement)

    def _class(self, statement: nodes.ClassDef) -> Class:
        defined = Class(statement, [self.evaluate(base) for base in statement.bases], {})
        outer, self.frame = self.frame, Frame(defined.members, self.frame)
        try:
            self.execute(statement.body)
        finally:
            self.frame = outer
        for name, member in defined.members.items():
            if isinstance(member, Function) and member.definition.parent is statement:
                defined.members[name] = Function(member.definition, outer, defined)
        for method in (s for s in statement.body if isinstance(s, nodes.Def)):
            if method.name in defined.members and method.decorations:
                plain = defined.members[method.name]
                defined.members[method.name] = functions.decorated(self, method, plain)
        return defined

    def _with(self, statement: nodes.With) -> None:
        first_event = len(self.events)
        managers = [self.evaluate(manager) for manager, _ in statement.items]
        for manager, (_, target) in zip(managers, statement.items, strict=True):
            self._call_method(manager, "__enter__")
            if target:
                storage.assign(self, target, manager)
        unknown = [event for event in self.events[first_event:] if isinstance(event, Unknown)]
        self.modes += map(_mode_of, managers)
        try:
            self.execute(statement.body)
        finally:
            del self.modes[-len(managers) :]
            for event in unknown:  # an unreadable manager may as well act on the way out
                self.emit(replace(event, at=self.here()))
        for manager in managers:
            self._call_method(manager, "__exit__")

    def _call_method(self, owner: Value, name: str) -> None:
        if isinstance(owner, Instance) and owner.of.find(name):
            self.invoke(Invocation(storage.attribute(self, owner, name), [], {}))

    def _try(self, statement: nodes.Try) -> None:
        """Nothing fails in a replay, so a handler runs only after an explicit `raise`."""
        try:
            self.execute(statement.body)
            self.execute(statement.otherwise)
        except Raised:
            if not statement.handlers:
                raise
            self.execute(statement.handlers[0])
        except (functions.Returned, loops.BreakLoop, loops.ContinueLoop):
            self.execute(statement.final)
            raise
        self.execute(statement.final)


def _mode_of(manager: Value) -> Mode:
    if isinstance(manager, ContextManager):
        return manager.mode
    if not isinstance(manager, Symbol):  # a progress bar
        return Mode.PLAIN
    name = manager.made_by.name if manager.made_by else manager.name
    return Mode.PLAIN if names.plain_context(name) else Mode.UNKNOWN
