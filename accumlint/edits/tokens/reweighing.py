"""Making a loop that already accumulates weigh its micro-batches by their tokens."""

from accumlint.edits import anchors, rewriting
from accumlint.edits.layout import Unfixable
from accumlint.edits.tokens import weighing
from accumlint.edits.tokens.loss_reader import Addends, LossReader
from accumlint.edits.tokens.update_starts import from_these_on, starts_of_updates
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect
from accumlint.program.nodes import Statement
from accumlint.text.findings import Edit
from accumlint.timeline.events import Backward, Scaling, Step, only
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.windows import Update


def by_tokens(bench: Workbench, update: Update, backward: Backward) -> Edits:
    """The edits for all the backward passes of the loop. Raises `Unfixable`."""
    loop = backward.at.statement.innermost_loop
    if not loop:
        raise Unfixable("the window's count would have to outlive this function's call")
    return _Reweighing(bench, update, loop).edits()


class _Reweighing:
    def __init__(self, bench: Workbench, update: Update, loop: nodes.Loop) -> None:
        self._bench, self._layout, self._effects = bench, bench.layout, bench.effects
        self._update, self._loop = update, loop
        self._outermost = [s for s in (loop, *loop.ancestors()) if isinstance(s, nodes.Loop)][-1]
        events = (event for timeline in bench.timelines for event in timeline.events)
        self._events = [event for event in events if self._outermost in event.at.path]
        backwards = (b for b in only(Backward, self._events) if loop in b.at.path)
        self._backwards = {backward.at.statement: backward for backward in backwards}
        first = next(iter(self._backwards.values()))
        # The Accelerator, if it keeps the window.
        self._pacer = weighing.accelerator_of(self._effects, first) if first.divisor else ""
        if first.divisor and not self._pacer:
            raise Unfixable("the framework makes the update")

    def edits(self) -> Edits:
        if weighing.follow_one_another(list(self._backwards)):
            raise Unfixable("a batch has several backward passes, each over its own tokens")
        found = {backward: self._addends(backward) for backward in self._backwards.values()}
        counts = {backward: next(iter(addends.counts)) for backward, addends in found.items()}
        own, total = map(self._bench.fresh_name, weighing.names_for(counts.values()))
        edits: list[Edit] = []
        for divisor in (d for addends in found.values() for d in addends.divisors if d.is_bare):
            edits += rewriting.wrap(self._bench, divisor.use.expression, *divisor.floor)
        for backward, count in counts.items():
            counting = [f"{own} = {count.code}", f"{total} += {own}"]
            edits.append(self._layout.insert_before(backward.at.statement, counting))
            edits += self._weighed(backward, own)
        return rewriting.merged([*edits, *self._normalising(total)])

    def _addends(self, backward: Backward) -> Addends:
        statement = backward.at.statement
        if not (backward.spelling and statement.is_inside(self._loop)):
            raise Unfixable("another backward pass of the loop is in a helper")
        addends = LossReader(self._layout, self._effects, statement, {}).addends(backward)
        if not addends.counts:
            raise Unfixable("the labels are not in sight to be counted")
        if len(addends.counts) > 1 or len({term.reduction for term in backward.loss.terms}) > 1:
            raise Unfixable("the loss has terms that are means over different things")
        return addends

    def _weighed(self, backward: Backward, count: str) -> Edits:
        """The count takes the place of the division by N, unless a log may rely on that."""
        loss = backward.spelling
        assert loss
        if self._pacer:
            return self._times(loss, count, f"{self._pacer}.gradient_accumulation_steps")
        if not (scaling := self._division_by_n(backward.at.statement)):
            return self._times(loss, count)
        division, statement = scaling.at.node, scaling.at.statement
        if isinstance(division, nodes.Binary) and division.operator == "/":
            if division is loss:
                return self._replace_divisor(division, count)
            if self._is_for_backward_alone(statement, division, loss):
                return *self._undo(statement, division, loss), *self._times(loss, count)
        if not self._update.spelling:
            raise Unfixable("the window's length has no name")
        return self._times(loss, self._update.spelling, count)

    def _division_by_n(self, place: Statement) -> Scaling | None:
        share = Quantity() / (self._update.quantity or Quantity())
        backwards = (b for b in only(Backward, self._events) if b.at.statement is place)
        scalings = (s for b in backwards for term in b.loss.terms for s in term.scalings)
        found = list({s.at.node: s for s in scalings if s.factor == share}.values())
        if len(found) > 1:
            raise Unfixable("the loss is not divided in one place")
        if not found:
            return None
        (scaling,) = found
        if self._has_addends_after(scaling, place):
            raise Unfixable("only a part of the loss is divided")
        for outer in scaling.at.statement.ancestors():
            is_optional = isinstance(outer, nodes.If) and not place.is_inside(outer)
            if is_optional and self._update.spelling not in flow.read(outer):
                raise Unfixable("the loss is not always divided")
        return scaling

    def _has_addends_after(self, scaling: Scaling, place: Statement) -> bool:
        """As in `loss / n + penalty`, which `* n` would not restore."""
        values, loss = self._effects.flow, self._backwards[place].spelling
        assert loss

        def behind(use: flow.Use) -> list[flow.Use]:
            return list(values.trace([use], lambda _, found: found.statement.is_inside(self._loop)))

        later = {s for s, _ in behind(flow.Use(place, loss))}
        later = {s for s in later if values.order[s] >= values.order[scaling.at.statement]}
        sums = [flow.Use(s, s.value) for s in later if isinstance(s, nodes.AugmentedAssign)]
        sums += (flow.Use(s, expression) for s in later for expression in s.expressions)
        return any(
            getattr(use.expression, "operator", "") in ("+", "-")
            and any(part is scaling.at.node for _, part in behind(use))
            for use in sums
        )

    def _replace_divisor(self, division: nodes.Binary, count: str) -> Edits:
        dropping = rewriting.drop_operand(self._bench, division, keep=division.left)
        return tuple(Edit(edit.span, f" * {count}") for edit in dropping)

    def _is_for_backward_alone(
        self, statement: Statement, division: nodes.Binary, loss: nodes.Expression
    ) -> bool:
        values, key = self._effects.flow, flow.variable(loss)
        is_whole = getattr(statement, "value", None) is division
        if not (is_whole and key.isidentifier() and flow.written(statement) == {key}):
            return False
        if not statement.is_inside(self._loop) or len(statement.siblings) == 1:
            return False
        readers = {reader for reader, _ in values.readers(key, statement)}
        later = {s for s in readers if values.order[s] > values.order[statement]}
        return later == self._backwards.keys() and not self._layout.comments(statement)

    def _undo(self, statement: Statement, division: nodes.Binary, loss: nodes.Expression) -> Edits:
        if flow.variable(division.left) == flow.variable(loss):
            return (self._layout.remove(statement),)
        return rewriting.drop_operand(self._bench, division, keep=division.left)

    def _times(self, loss: nodes.Expression, *factors: str) -> Edits:
        product = "".join(f" * {rewriting.operand(factor)}" for factor in factors)
        parent = flow.parent_of(flow.Use(self._bench.statement_of(loss), loss))
        return rewriting.wrap(self._bench, loss, *rewriting.around_for(loss, parent, product))

    def _normalising(self, total: str) -> list[Edit]:
        """The division of the gradients before each update, and the resets of the count."""
        layout, reset = self._layout, [f"{total} = 0"]
        guards = {g.path[-1] for step in only(Step, self._events) for g in step.at.guards}
        starts = starts_of_updates(self._effects, self._loop, guards)
        is_inner = not (self._update.guard or self._pacer) and not any(
            start.is_inside(self._loop) for start in starts
        )
        if is_inner:  # each run of the loop is one window
            dividing = [layout.insert_before(s, self._division(s, total)) for s in starts]
            return [layout.insert_before(self._loop, reset), *dividing]
        self._require_no_leftover(starts)
        drops, way_in = self._drops(starts), {self._loop, *self._loop.ancestors()}
        edits = [layout.insert_after(clear, reset) for clear in drops]
        if not any(way_in.intersection(clear.following()) for clear in drops):
            edits.append(layout.insert_before(self._outermost, reset))
        put = self._at_sync if self._pacer else layout.insert_before
        return [*edits, *(put(start, self._division(start, total) + reset) for start in starts)]

    def _division(self, start: Statement, total: str) -> list[str]:
        return weighing.Division(
            effects=self._effects,
            text=self._layout.source.text,
            total=total,
            group=self._bench.fresh_name("group"),
            parameter=self._bench.fresh_name("param"),
            level=self._layout.indent_step(start),
        ).lines(self._events, start)

    def _at_sync(self, start: Statement, lines: list[str]) -> Edit:
        """A prepared optimizer's `step` is called on every micro-batch."""
        test, layout = f"{self._pacer}.sync_gradients", self._layout
        if isinstance(start, nodes.If) and start.test.code == test:
            return layout.insert_before(start.then[0], lines)
        if any(isinstance(s, nodes.If) and s.test.code == test for s in start.ancestors()):
            return layout.insert_before(start, lines)
        level = layout.indent_step(start)
        return layout.insert_before(start, [f"if {test}:", *(level + line for line in lines)])

    def _drops(self, starts: list[Statement]) -> list[Statement]:
        """The clears that may throw away gradients that no update has divided."""
        divided = from_these_on(starts)
        clears = [
            statement
            for statement in nodes.walk([self._outermost])
            if not statement.blocks and self._effects.of([statement]) & Effect.CLEAR
            if statement not in divided and not (self._pacer and statement.is_inside(self._loop))
        ]
        return anchors.one_per_block(clears, last=True)

    def _require_no_leftover(self, starts: list[Statement]) -> None:
        """The count ends with the function's call, so the gradients of a short window must too."""
        function, outermost = self._loop.function, self._outermost
        if not function or self._flushes(starts):
            return
        optimizers = {step.optimizer for step in only(Step, self._events)}
        steps = (step for timeline in self._bench.timelines for step in only(Step, timeline.events))
        caller_steps = any(s.optimizer in optimizers and outermost not in s.at.path for s in steps)
        earlier = outermost.siblings[: outermost.siblings.index(outermost)]
        has_epochs = outermost is not self._loop
        if caller_steps or not (has_epochs or self._effects.of(earlier) & Effect.CLEAR):
            raise Unfixable(f"a short last window's gradients may outlive `{function.name}`")

    def _flushes(self, starts: list[Statement]) -> bool:
        """By a step after the loop, or by a guard that also asks for the last batch."""
        guard, loop = self._update.guard, self._loop
        if self._pacer or not all(start.is_inside(loop) for start in starts):
            return True
        if not guard:
            return False
        test = guard.path[-1]
        # `if full or last: step`, but `if not full and not last: continue`.
        joint = "or" if starts[0].is_inside(test) else "and"
        behind = self._effects.flow.trace(flow.uses(test), lambda _, f: f.statement.is_inside(loop))
        return any(getattr(part, "operator", "") == joint for _, part in behind)
