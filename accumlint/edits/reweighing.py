"""Making a loop that already accumulates weigh its micro-batches by their tokens."""

from collections.abc import Iterator

from accumlint.edits import anchors, rewriting, weighing
from accumlint.edits.layout import Unfixable
from accumlint.edits.token_counts import Count, TokenCounter
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect
from accumlint.program.flow import Use
from accumlint.program.nodes import Statement
from accumlint.text.findings import Edit
from accumlint.timeline.events import Backward, Clip, Event, Step, Unknown, Unscale, only
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.windows import Update

_USES_GRADIENTS = Effect.CLIP | Effect.UNSCALE | Effect.GRADIENT | Effect.STEP


def by_tokens(bench: Workbench, update: Update, backward: Backward) -> Edits:
    """The edits for all the backward passes of the loop. Raises `Unfixable`."""
    loop = backward.at.statement.innermost_loop
    if not (loop and backward.spelling):
        raise Unfixable("the window's count would have to outlive this function's call")
    return _Reweighing(bench, update, loop).edits()


class _Reweighing:
    def __init__(self, bench: Workbench, update: Update, loop: nodes.Loop) -> None:
        self._bench, self._layout, self._effects = bench, bench.layout, bench.effects
        self._update, self._loop = update, loop
        around = [s for s in loop.ancestors() if isinstance(s, nodes.Loop)]
        self._outermost = around[-1] if around else loop
        events = (event for timeline in bench.timelines for event in timeline.events)
        self._events = [event for event in events if self._outermost in event.at.path]
        backwards = (b for b in only(Backward, self._events) if loop in b.at.path)
        self._backwards = list({b.at.statement: b for b in backwards}.values())
        self._accelerator = weighing.accelerator_of(self._effects, self._backwards[0])

    def edits(self) -> Edits:
        layout, edits = self._layout, list[Edit]()
        counts = {backward: self._count(backward, edits) for backward in self._backwards}
        is_weight = any(count.is_weight for count in counts.values())
        own, total = map(self._bench.fresh_name, weighing.names_for(is_weight))
        for backward, count in counts.items():
            counting = [f"{own} = {count.code}", f"{total} += {own}"]
            edits.append(layout.insert_before(backward.at.statement, counting))
            edits += self._weighed(backward, own)
        starts = self._starts_of_updates()
        edits += (layout.insert_before(start, self._division(start, total)) for start in starts)
        edits += (layout.insert_after(clear, [f"{total} = 0"]) for clear in self._drops(starts))
        edits.append(layout.insert_before(self._outermost, [f"{total} = 0"]))
        return tuple(dict.fromkeys(edits))

    def _count(self, backward: Backward, edits: list[Edit]) -> Count:
        """Adds to `edits` those that keep the loss from dividing by zero."""
        statement = backward.at.statement
        if not (backward.spelling and statement.is_inside(self._loop)):
            raise Unfixable("another backward pass of the loop is in a helper")
        if weighing.follow_one_another([b.at.statement for b in self._backwards]):
            raise Unfixable("a batch has several backward passes, each over its own tokens")
        counter = TokenCounter(self._layout, self._effects, statement, {})
        addends = counter.addends(Use(statement, backward.spelling))
        if not addends.counts:
            raise Unfixable("the labels are not in sight to be counted")
        if len(addends.counts) > 1 or len({term.reduction for term in backward.loss.terms}) > 1:
            raise Unfixable("the loss has terms that are means over different things")
        for _, divisor in addends.bare_divisors:
            before, after = weighing.floor_for(divisor)
            edits += rewriting.replace(
                self._bench, divisor, before + self._layout.text(divisor) + after
            )
        return next(iter(addends.counts))

    def _weighed(self, backward: Backward, count: str) -> Edits:
        """The count takes the place of the division by N, unless a log may rely on that."""
        bench, loss = self._bench, backward.spelling
        assert loss
        share = Quantity() / (self._update.quantity or Quantity())
        scalings = {
            s.at.node: s for t in backward.loss.terms for s in t.scalings if s.factor == share
        }
        if backward.divisor:
            if not self._accelerator:
                raise Unfixable("the framework makes the update")
            return self._times(loss, count, f"{self._accelerator}.gradient_accumulation_steps")
        if not scalings:
            return self._times(loss, count)
        (division, scaling), *others = scalings.items()
        if others or not (isinstance(division, nodes.Binary) and division.operator == "/"):
            raise Unfixable("the loss is not divided in one place")
        if division is loss:
            dividend = rewriting.operand(self._layout.text(division.left))
            return rewriting.replace(bench, loss, f"{dividend} * {count}")
        if not self._is_for_backward_alone(scaling.at.statement, loss):
            return self._times(loss, self._update.spelling or division.right.code, count)
        if flow.variable(division.left) == flow.variable(loss):
            return self._layout.remove(scaling.at.statement), *self._times(loss, count)
        return *rewriting.drop_operand(bench, division, keep=division.left), *self._times(
            loss, count
        )

    def _times(self, loss: nodes.Expression, *factors: str) -> Edits:
        text = self._layout.text(loss)
        text = text if rewriting.takes_a_factor(loss) else f"({text})"
        product = " * ".join([text, *map(rewriting.operand, factors)])
        return rewriting.replace_grouped(self._bench, loss, product)

    def _is_for_backward_alone(self, division: Statement, loss: nodes.Expression) -> bool:
        values, key = self._effects.flow, flow.variable(loss)
        if not (key.isidentifier() and flow.written(division) == {key}):
            return False
        later = (
            s for s, _ in values.readers(key, division) if values.order[s] > values.order[division]
        )
        is_alone = set(later) == {self._backwards[0].at.statement}
        return is_alone and division.is_inside(self._loop) and not self._layout.comments(division)

    def _starts_of_updates(self) -> list[Statement]:
        """The first statement of each update that looks at the gradients."""
        starts = dict.fromkeys(self._guarded_starts())
        steps = only(Step, self._events)
        guarded = {statement for step in steps if step.at.guards for statement in step.at.path}
        function, order = self._loop.function, self._effects.flow.order
        for statement in self._effects.statements:  # also a flush that no replay has reached
            is_later = statement.function is function and order[statement] > order[self._loop]
            steps_here = not statement.blocks and self._effects.of([statement]) & Effect.STEP
            if is_later and steps_here and self._ends_a_window(statement, guarded):
                starts[self._start_before(statement)] = None
        if not starts:
            raise Unfixable("the update is in another function")
        return anchors.one_per_block(starts, last=False)

    def _guarded_starts(self) -> Iterator[Statement]:
        for backward in self._backwards:
            for _, window in anchors.served_windows(self._bench.timelines, backward):
                users = (e for e in window.with_gradients if _uses_gradients(e))
                first = next(e for e in users if e.at.statement is not backward.at.statement)
                if self._loop not in first.at.path:
                    continue
                shared = {*backward.at.path, *(s for guard in first.at.guards for s in guard.path)}
                start = next((s for s in first.at.path if s not in shared), first.at.statement)
                if first.at.micro_batch != window.step.at.micro_batch:
                    raise Unfixable("the gradients are used within the window")
                if not start.is_inside(self._loop):
                    raise Unfixable("the update is in another function")
                yield start

    def _ends_a_window(self, step: Statement, guarded: set[Statement]) -> bool:
        """Whether a step that no guard paces follows the loop, and not one of its own."""
        if step.is_inside(self._loop) or (step in guarded and self._update.guard is None):
            return False
        loops = (s for s in step.ancestors() if isinstance(s, nodes.Loop))
        trains = (s for s in loops if self._effects.of([s]) & Effect.BACKWARD)
        return all(map(self._loop.is_inside, trains))

    def _start_before(self, step: Statement) -> Statement:
        while (parent := step.parent) and not self._loop.is_inside(parent):
            if not all(
                self._effects.of(block) & Effect.STEP
                for block in parent.blocks
                if block or isinstance(parent, nodes.If)
            ):
                break
            if isinstance(parent, nodes.Def):
                break
            step = parent
        start = step
        for earlier in reversed(step.siblings[: step.siblings.index(step)]):
            if self._effects.of([earlier]) & Effect.BACKWARD:
                break
            start = earlier if self._effects.of([earlier]) & _USES_GRADIENTS else start
        return start

    def _division(self, start: Statement, total: str) -> list[str]:
        bench, level = self._bench, self._layout.indent_step(start)
        group, parameter = bench.fresh_name("group"), bench.fresh_name("param")
        division = weighing.Division(
            self._effects, self._layout.source.text, total, group, parameter, level
        )
        lines = [*division.lines(self._events, start), f"{total} = 0"]
        tests = (s for s in start.ancestors() if "sync_gradients" in nodes.mentioned_names(s))
        is_gated = self._backwards[0].divisor and not any(tests)
        header = f"if {self._accelerator}.sync_gradients:"
        return [header, *(level + line for line in lines)] if is_gated else lines

    def _drops(self, starts: list[Statement]) -> list[Statement]:
        """The clears that may throw away gradients that no update has divided."""
        divided = {s for start in starts for s in nodes.walk([start, *start.following()])}
        for start in (start for start in starts if self._backwards[0].divisor and start.parent):
            divided.update(
                nodes.walk(
                    [
                        s
                        for outer in start.ancestors()
                        if outer.is_inside(self._loop)
                        for s in outer.following()
                    ]
                )
            )
        clears = (
            statement
            for statement in nodes.walk([self._outermost])
            if not statement.blocks and self._effects.of([statement]) & Effect.CLEAR
        )
        return anchors.one_per_block((c for c in clears if c not in divided), last=True)


def _uses_gradients(event: Event) -> bool:
    is_sure = isinstance(event, Unknown) and not event.is_guess
    return is_sure or isinstance(event, Unscale | Clip | Step)
