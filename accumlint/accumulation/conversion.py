"""One conversion: plan what runs when, write it into the draft, and prove the result."""

from accumlint.accumulation import clearing, inner_loop, losses, proof
from accumlint.accumulation.advice import advice_for
from accumlint.accumulation.batches import batches_of
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.counting import Counting
from accumlint.accumulation.draft import Line
from accumlint.accumulation.guards import GuardedBlock, GuardPlan, Signal
from accumlint.accumulation.outcome import Accumulated, Refusal
from accumlint.accumulation.pacing import WindowSignals
from accumlint.accumulation.plain_loop import PlainLoop, plain_loop
from accumlint.accumulation.steps import parse_steps
from accumlint.accumulation.syncing import replicated_models
from accumlint.accumulation.totals import inflated_addends
from accumlint.accumulation.units import Unit, Units, replace_grouped
from accumlint.accumulation.window_length import WindowLength, fresh_name
from accumlint.checker.analysis import Analysis
from accumlint.edits.layout import Unfixable
from accumlint.program import nodes
from accumlint.program.flow import Use
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Clear


def convert(analysis: Analysis, steps: str, line: int | None) -> Accumulated:
    parse_steps(steps)
    analysis = proof.with_every_rule(analysis)
    try:
        loop = plain_loop(analysis, line)
        conversion = _Conversion(loop, steps)
        conversion.write()
    except Unfixable:
        raise Refusal("a part of the loop is in another file") from None
    edits = loop.draft.edits()
    source = loop.draft.source.edited(edits)
    proof.prove(loop, source, edits, drops_tail=conversion.drops_tail)
    return Accumulated(edits, source, tuple(conversion.advice()))


class _Conversion:
    def __init__(self, loop: PlainLoop, steps: str) -> None:
        self._loop, self._draft = loop, loop.draft
        batches = self._batches = batches_of(loop)
        self.drops_tail = not (batches.has_own_fetch or batches.length)
        cadence = self._cadence = Cadence(loop, batches)
        self._block = loop.statement.body
        if batches.has_own_fetch:
            self._block = inner_loop.stretch_of(loop, batches, cadence)
        plan = self._plan = GuardPlan(loop, batches, cadence, self._block)
        units = self._units = Units(loop, batches, cadence, plan)
        self._losses = losses.mean_losses(loop, batches, cadence)
        guarded = plan.guarded
        per_batch = [s for s in loop.flow.within(self._block) if s not in guarded]
        is_mean = bool(self._losses)
        self._addends = list(inflated_addends(loop, cadence, units, per_batch, is_mean=is_mean))
        self._models = replicated_models(loop)
        self._inner = None
        if batches.has_own_fetch:
            self._inner = inner_loop.plan_inner_loop(loop, cadence, plan, units, self._block)
        first = self._block[0] if self._inner else loop.statement
        outside = [use.statement for use in units.converted if not self._is_in_block(use)]
        self._length = WindowLength(loop, steps, [first, *outside])

    def advice(self) -> list[str]:
        plan, length = self._plan, self._length
        return list(advice_for(self._loop, self._batches, self._cadence, plan, self._units, length))

    def write(self) -> None:
        if self._inner:
            self._write_inner_loop(self._inner)
        else:
            self._write_guarded_loop()
        self._length.declare()

    def _write_inner_loop(self, inner: inner_loop.InnerLoop) -> None:
        n, index = self._length.spelling, fresh_name(self._loop, "micro_step", "micro_idx")
        formulas = {
            Signal.SIZE: n,
            Signal.OPENS: f"{index} == 0",
            Signal.CLOSES: f"{index} == {n} - 1",
        }
        pacing = WindowSignals(self._loop, self._block, formulas, set(formulas))
        self._write_body(pacing)
        pacing.declare(self._plan.guards, at_top=False)
        is_counted = self._plan.guards or self._models
        underscore_is_free = not self._loop.flow.readers("_", self._block[0])
        header = f"for {'_' if underscore_is_free and not is_counted else index} in range({n}):"
        inner_loop.write_inner_loop(self._loop, inner, header, n if self._losses else "")

    def _write_guarded_loop(self) -> None:
        loop, plan = self._loop, self._plan
        counting = Counting(loop, self._batches, self._length.spelling)
        clears = clearing.movable_clears(loop, plan)
        clearing.move_clears(loop, plan, clears)
        formulas = counting.formulas(needs_number=Unit.INDEX in self._units.converted.values())
        inline = set() if self._batches.length else {Signal.SIZE}
        for signal in () if counting.is_index_reused else (Signal.OPENS, Signal.CLOSES):
            users = [guard.statements[0] for guard in plan.guards if guard.signal is signal]
            is_single = len(users) == 1 and users[0].function is loop.function
            if is_single and not (self._models and signal is Signal.CLOSES):
                inline.add(signal)
        pacing = WindowSignals(loop, self._block, formulas, inline)
        self._write_body(pacing)
        pacing.declare(plan.guards, at_top=counting.is_index_reused)
        counting.write(clears or self._clears_for_a_clean_start())

    def _clears_for_a_clean_start(self) -> list[Statement]:
        """A loop that may end within a window must not hand that on to its next run."""
        loop, cadence = self._loop, self._cadence
        closing = [s for g in self._plan.guards if g.signal is Signal.CLOSES for s in g.statements]
        opening = [s for g in self._plan.guards if g.signal is Signal.OPENS for s in g.statements]
        guarded = self._plan.guarded
        breaks = (s for s in loop.scope if isinstance(s, nodes.Break) and s not in guarded)
        stops_early = any(
            cadence.leaves_pass(s) and not (s.parent and cadence.is_paced(s.parent)) for s in breaks
        )
        if (self._batches.length and not stops_early) or loop.has(opening, Clear):
            return []
        clears = [s for s in closing if loop.has([s], Clear)]
        if not (clears and all(clearing.can_precede_loop(loop, s) for s in clears)):
            raise loop.refusal(
                loop.statement, "the loop may end within a window, and leave its gradients"
            )
        return clears

    def _write_body(self, pacing: WindowSignals) -> None:
        loop, draft = self._loop, self._draft
        for use in (*self._losses, *self._addends):
            losses.divide(loop, use, pacing.spell(Signal.SIZE, use.statement))
        for use, unit in self._units.converted.items():
            self._convert(use, unit, pacing)
        # Inner guards first, so that an outer one indents their lines too.
        for guard in sorted(
            self._plan.guards, key=lambda g: -len(list(g.statements[0].ancestors()))
        ):
            self._write_guard(guard, pacing.spell(guard.signal, guard.statements[0]))
        for statement, model in self._models:
            closes = pacing.spell(Signal.CLOSES, statement)
            draft.declare(statement, f"{model.code}.require_backward_grad_sync = {closes}")

    def _convert(self, use: Use, unit: Unit, pacing: WindowSignals) -> None:
        code, n = use.expression.code, self._length.spelling
        if unit is Unit.INDEX:
            self._draft.replace(use.expression, pacing.spell(Signal.NUMBER, use.statement))
        elif unit is Unit.BATCH_SIZE:
            replace_grouped(self._loop, use, f"{code} * {n}")
        else:
            replace_grouped(self._loop, use, f"({code} + {n} - 1) // {n}")

    def _write_guard(self, guard: GuardedBlock, test: str) -> None:
        draft, first = self._draft, guard.statements[0]
        rows = draft.extent(guard.statements)
        lifted: list[Line] = []
        for statement in guard.lifted:
            lifted += draft.take(draft.own_rows(statement))
        if len(guard.statements) == 1 and test.isidentifier() and _takes_another_test(first):
            assert isinstance(first, nodes.If)
            draft.insert(draft.span(first).start + len("if "), f"{test} and ")
        else:
            draft.nest(f"if {test}:", rows, first)
        draft.put_before(rows.start, lifted)

    def _is_in_block(self, use: Use) -> bool:
        return bool({use.statement, *use.statement.ancestors()} & set(self._block))


def _takes_another_test(statement: Statement) -> bool:
    if not isinstance(statement, nodes.If) or statement.otherwise or statement.code[:3] != "if ":
        return False
    test = statement.test
    binds_loosely = isinstance(test, nodes.Conditional | nodes.Walrus | nodes.Lambda)
    return not (binds_loosely or getattr(test, "operator", "") == "or")
