"""What each statement may do, judged from names before the replay.

The replay uses this to choose its way: which arm goes on training, which loop deserves more
passes, which flag is worth a second run. It also decides the events that only a statement's shape
or a call's name shows: clearing by hand, clipping helpers and weight averages.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Final, TypeVar

from accumlint.program import idioms, names, nodes
from accumlint.program.call_graph import CallGraph
from accumlint.program.flow import Flow, addend, calls, yields
from accumlint.program.modes import Modes
from accumlint.program.nodes import Def, Statement, last_name, walk
from accumlint.program.project import Project
from accumlint.program.relevance import Slicer


class Effect:
    """Bits of a plain integer: the replay tests them constantly, and `enum.Flag` is slow."""

    BACKWARD: Final = 1 << 0
    STEP: Final = 1 << 1
    CLEAR: Final = 1 << 2
    CLIP: Final = 1 << 3
    UNSCALE: Final = 1 << 4
    SCHEDULE: Final = 1 << 5  # steps a scheduler or a weight average
    ITERATE: Final = 1 << 6
    GRADIENT: Final = 1 << 7  # reads or edits gradients
    HANDOFF: Final = 1 << 8  # gives an optimizer to code out of sight
    STORE: Final = 1 << 9  # changes state that outlives its function
    STEER: Final = 1 << 10  # assigns something that an event or its guard depends on
    SWITCH: Final = 1 << 11  # sets a boolean that guards an event
    OPEN_STEP: Final = 1 << 12  # steps outside any loop, so a loop in the caller repeats it
    SYNC: Final = 1 << 13  # decides whether gradients are all-reduced
    CYCLE: Final = 1 << 14

    TRAINING: Final = BACKWARD | STEP | CLEAR | CLIP | UNSCALE | SCHEDULE
    EVENTS: Final = TRAINING | ITERATE | GRADIENT | HANDOFF | SYNC | CYCLE


_STEPS = Effect.STEP | Effect.OPEN_STEP
_BY_NAME = {
    "backward": Effect.BACKWARD,
    "manual_backward": Effect.BACKWARD,
    "zero_grad": Effect.CLEAR,
    "unscale_": Effect.UNSCALE,
    "iter": Effect.ITERATE,
    "__iter__": Effect.ITERATE,
    "next": Effect.ITERATE,
    "cycle": Effect.CYCLE,
    "detach": Effect.STEER,
    "DistributedSampler": Effect.STEER,
    "setattr": Effect.STORE,
}
_BY_ATTRIBUTE = {
    "grad": Effect.GRADIENT,
    "register_step_pre_hook": Effect.STORE,
    "register_step_post_hook": Effect.STORE,
    "register_hook": Effect.STORE,
    "register_post_accumulate_grad_hook": Effect.STORE,
    "grad_req": Effect.STEER | Effect.STORE,
    "no_sync": Effect.SYNC,
    "no_backward_sync": Effect.SYNC,
    "require_backward_grad_sync": Effect.SYNC,
    "set_requires_gradient_sync": Effect.SYNC,
    "trigger_sync_in_backward": Effect.SYNC,
    "_set_sync_gradients": Effect.SYNC | Effect.SWITCH,
}
_BY_ROLE = {"backward": Effect.BACKWARD, "step": _STEPS, "clear": Effect.CLEAR, "clip": Effect.CLIP}
_Node = TypeVar("_Node")
_Fact = TypeVar("_Fact")
_LOCAL = Effect.STEER | Effect.SWITCH


class Effects:
    """The effects of every statement in a file, with those of the functions that it calls.

    `foreign` has the statements of the project's other files that the replay may follow. `roles`
    has the calls that the configuration explains.
    """

    def __init__(self, body: list[Statement], project: Project, roles: Mapping[str, str]) -> None:
        self.body, self.project, self.roles = body, project, roles
        self.modules = {
            path: (home or body, name) for path, (home, name) in project.modules.items()
        }
        self.statements = list(walk(body))
        self.functions = [s for s in self.statements if isinstance(s, Def)]
        self.foreign = {statement: None for block in project.bodies for statement in walk(block)}
        self.foreign.update(dict.fromkeys(_lambdas_in(self.foreign)))
        self._all = [*self.statements, *_lambdas_in(self.statements), *self.foreign]
        self.increments = [s for s in self._all if idioms.is_increment(s)]
        self.counters = {last_name(s.targets[0]) for s in self.increments}
        self.own_counters = {
            last_name(s.targets[0]) for s in self.increments if s not in self.foreign
        }
        imports = [p for s in self._all if isinstance(s, nodes.Import) for p in s.bindings.items()]
        self.imports = dict(imports)
        self.packages = {path.partition(".")[0] for _, path in imports}
        self.uses = self._index_uses()
        self.attributes = {name for used in self.uses.values() for name in used}
        exported = {name for home, name in project.modules.values() if home is None}
        self.graph = CallGraph(self._all, self.foreign, exported)
        self.callees = self.graph.callees
        self.cleared_by_hand = {s: p for s in self._all if (p := idioms.cleared_by_hand(s))}
        all_calls = [call for statement in self._all for call in calls(statement)]
        self.named_clips = set(filter(idioms.clips_by_name, all_calls))
        made = [s for s in self._all if isinstance(s, nodes.Assign) and type(s.value) is nodes.Call]
        averages = {
            last_name(s.targets[0]) for s in made if names.average_class(last_name(s.value))
        }
        self.average_updates = {c for c in all_calls if idioms.updates_an_average(c, averages)}
        self._schedulers = {last_name(s.targets[0]) for s in made if _makes_a_scheduler(s)}
        self.starts = {name for s in self._all for name in idioms.counted_from(s)} - {""}
        self._own = {s: self._direct(s) for s in self._all}
        self._total: dict[Statement, int] = {}
        self._after: dict[Statement, int] = {}
        self._facts: dict[object, Any] = {}
        self._propagate()
        self._mark_steering()
        # OPEN_STEP is dropped at a loop that calls backward, and those are only now all known.
        self._total = {s: total & ~Effect.OPEN_STEP for s, total in self._total.items()}
        self._propagate()
        self._after.clear()

    @cached_property
    def summing_forwards(self) -> list[Def]:
        """The project's models and criteria that return a sum. An unread one may be among them."""
        return [s for s in self._all if isinstance(s, Def) and idioms.sums_its_loss(s)]

    @cached_property
    def arm_switches(self) -> set[str]:
        """The names that choose between two ways to call backward, as `fp16` does."""
        tests = (s for s in self._all if isinstance(s, nodes.If))
        forks = (s.test for s in tests if all(self.of(arm) & Effect.BACKWARD for arm in s.blocks))
        return {getattr(test, "operand", test).last_name for test in forks} - {""}

    @cached_property
    def has_accumulating_loop(self) -> bool:
        loops = (self.of([s]) for s in self.statements if isinstance(s, nodes.Loop))
        return any(
            effects & (Effect.BACKWARD | Effect.STEP) == Effect.BACKWARD for effects in loops
        )

    @cached_property
    def mentioned(self) -> set[str]:
        """The variables and attributes of all the code in sight."""
        return {name for statement in self._all for name in nodes.mentioned_names(statement)}

    @cached_property
    def may_freeze(self) -> bool:
        """Whether code in sight may keep a backward from reaching some weights."""
        freezing = set(filter(names.freezing, self.mentioned))
        suspects = (s for s in self._all if freezing & nodes.mentioned_names(s))
        backwards = (s for s in self._all if self._own[s] & Effect.BACKWARD)
        if any("inputs" in dict(call.keywords) for s in backwards for call in calls(s)):
            return True
        return bool(freezing) and not all(map(idioms.only_asks_for_gradients, suspects))

    @cached_property
    def modes(self) -> Modes:
        return Modes(self._all if "eval" in self.mentioned else [], self.graph)

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.statements)

    @cached_property
    def needed(self) -> set[Statement]:
        """The statements that an event may depend on."""
        kinds = Effect.EVENTS | Effect.SWITCH
        events = [s for s in self._all if self._own[s] & kinds or yields(s)]
        callers = [s for s in self._all if self.of([s]) & kinds]
        tests = (self.of([s]) for s in self._all if isinstance(s, nodes.If))
        has_guard = any(each & (Effect.STEP | Effect.BACKWARD) == Effect.STEP for each in tests)
        if has_guard or any(map(names.window, self.mentioned)):
            events += filter(idioms.occasional_remainder, self.statements)
        return Slicer(self.callees).behind(events, callers)

    @cached_property
    def varying(self) -> set[Statement]:
        """The statements that are not worth a memo: training loops, jumps and counts."""
        loops = (s for s in self._all if isinstance(s, nodes.Loop))
        return {
            *(loop for loop in loops if self.of([loop]) & Effect.BACKWARD),
            *(s for s in self._all if isinstance(s, nodes.Break | nodes.Continue | nodes.Raise)),
            *(s for s in self.increments if isinstance(addend(s), nodes.Literal)),
        }

    def of(self, block: Iterable[Statement]) -> int:
        total = 0
        for statement in block:
            total |= self._total.get(statement, 0)
        return total

    def own(self, statement: Statement) -> int:
        """Without the effects of its blocks and of the functions that it calls."""
        return self._own[statement]

    def role_of(self, call: nodes.Call) -> str | None:
        """The configured role of the longest name that the call's dotted name ends with."""
        if not self.roles:
            return None
        parts = nodes.dotted_name(call.callee).split(".")
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        return next((self.roles[ending] for ending in endings if ending in self.roles), None)

    def about(self, node: _Node, work_out: "Callable[[Effects, _Node], _Fact]") -> _Fact:
        """A fact that holds in every replay, and so is worked out once."""
        key = node, work_out
        if key not in self._facts:
            self._facts[key] = work_out(self, node)
        fact: _Fact = self._facts[key]
        return fact

    def of_call(self, function: Def) -> int:
        return self.of(function.body) & ~_LOCAL

    def after(self, statement: Statement) -> int:
        """The effects of what follows, up to the end of the enclosing loop body or function."""
        if statement not in self._after:
            parent = statement.parent
            beyond = (
                self.after(parent) if parent and not isinstance(parent, nodes.Loop | Def) else 0
            )
            self._after[statement] = self.of(statement.following()) | beyond
        return self._after[statement]

    def _index_uses(self) -> dict[str, set[str]]:
        """The attributes used on each name anywhere in the file, and "()" if it is called."""
        uses: dict[str, set[str]] = defaultdict(set)
        for statement in self.statements:
            for expression in statement.expressions:
                if isinstance(expression, nodes.Attribute):
                    uses[last_name(expression.owner)].add(expression.name)
                elif isinstance(expression, nodes.Call):
                    uses[last_name(expression)].add("()")
                    if expression.last_name == "step" and names.scaler(
                        idioms.receiver_name(expression)
                    ):
                        uses[last_name(next(iter(expression.arguments), None))].add("step")
        return dict(uses)

    def _direct(self, statement: Statement) -> int:
        if idioms.is_none_test_of_gradient(statement):
            return 0
        if statement in self.cleared_by_hand:
            return Effect.CLEAR
        if idioms.clamped_by_hand(statement):
            return Effect.CLIP
        if isinstance(statement, nodes.Assign) and isinstance(statement.value, nodes.Lambda):
            return Effect.STORE  # its body acts where it is called
        effect = 0
        for expression in statement.expressions:
            if isinstance(expression, nodes.Call):
                for call in (expression, *self.graph.bound_methods(expression)):
                    effect |= self._of_call_site(call)
            elif isinstance(expression, nodes.Attribute):
                effect |= _BY_ATTRIBUTE.get(expression.name, 0)
        if any(
            type(t) is nodes.Attribute and t.name == "sync_gradients" for t in statement.targets
        ):
            effect |= Effect.SYNC | Effect.SWITCH
        is_local = all(isinstance(target, nodes.Name) for target in statement.targets)
        if isinstance(statement, nodes.Outer) or not is_local:
            effect |= Effect.STORE
        if isinstance(statement, nodes.For) and isinstance(statement.body[-1], nodes.Break):
            effect |= Effect.ITERATE
        return effect

    def _of_call_site(self, call: nodes.Call) -> int:
        if role := self.role_of(call):
            return _BY_ROLE[role]
        is_method, name = self.graph.name_of(call)
        receiver = idioms.receiver_name(call)
        if call in self.average_updates:
            return Effect.SCHEDULE
        if call in self.named_clips or name == "clip_global_norm":
            return Effect.CLIP
        if is_method and name == "step":
            is_scheduler = names.scheduler(receiver) or receiver in self._schedulers
            return Effect.SCHEDULE if is_scheduler else _STEPS
        if name == "update" and names.trainer(receiver):
            return _STEPS
        if name in _BY_NAME:
            return _BY_NAME[name]
        if self.graph.defines(call):
            return 0
        if idioms.calls_a_loss_scaler(call):
            return Effect.BACKWARD | _STEPS
        if any(keyword == "accumulate_grad_batches" for keyword, _ in call.keywords):
            return Effect.BACKWARD | Effect.STEP
        if names.gradient(name):
            return Effect.GRADIENT | (Effect.HANDOFF if names.clearing(name) else 0)
        given = [last_name(a) for a in (*call.arguments, *(value for _, value in call.keywords))]
        hands_off = any(names.optimizer(a) and not names.options(a) for a in given)
        is_known = names.harmless(name) or names.grad_scaler(receiver)
        return Effect.HANDOFF if hands_off and not is_known else 0

    def _propagate(self) -> None:
        changed = True
        while changed:
            changed = False
            for statement in reversed(self._all):
                total = self._combined(statement) | self._total.get(statement, 0)
                if total != self._total.get(statement, 0):
                    self._total[statement], changed = total, True

    def _combined(self, statement: Statement) -> int:
        if isinstance(statement, Def | nodes.ClassDef):
            return 0
        total = self._own[statement]
        for function in self.callees[statement]:
            total |= self.of_call(function)
        for block in statement.blocks:
            total |= self.of(block)
        repeats = isinstance(statement, nodes.Loop) and total & Effect.BACKWARD
        return total & ~Effect.OPEN_STEP if repeats else total

    def _mark_steering(self) -> None:
        subjects = set(self.starts)
        tested: set[str] = set()
        assigned = {statement: nodes.assigned_names(statement) for statement in self._all}
        for statement, targets in assigned.items():
            if self._own[statement] & Effect.TRAINING or any(map(names.scheduler, targets)):
                subjects |= nodes.mentioned_names(statement)
            elif isinstance(statement, nodes.If) and self._guards_training(statement):
                tested |= nodes.mentioned_names(statement)
        behind = (nodes.mentioned_names(s) for s, targets in assigned.items() if targets & tested)
        steering = subjects | (tested.union(*behind) & self.counters)
        for statement, targets in assigned.items():
            picks_a_sum = targets and any(
                getattr(e, "value", 0) == "sum" for e in statement.expressions
            )
            if targets & steering or picks_a_sum or any(map(names.loss, targets)):
                self._own[statement] |= Effect.STEER
            if targets & tested and idioms.assigns_boolean(statement):
                self._own[statement] |= Effect.SWITCH

    def _guards_training(self, statement: nodes.If) -> bool:
        skips = isinstance(statement.then[-1], nodes.Continue | nodes.Return)
        governed = self.of([statement]) | (self.after(statement) if skips else 0)
        return bool(governed & Effect.TRAINING)


def _lambdas_in(statements: Iterable[Statement]) -> list[Statement]:
    """The `return` that each lambda stands for."""
    expressions = (e for statement in statements for e in statement.expressions)
    return [e.function.body[0] for e in expressions if isinstance(e, nodes.Lambda)]


def _makes_a_scheduler(statement: nodes.Assign) -> bool:
    is_wrapper = names.optimizer(last_name(statement.targets[0]))
    return names.scheduler_class(last_name(statement.value)) and not is_wrapper
