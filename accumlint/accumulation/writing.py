"""Writing a planned conversion into the draft.

Lines that go into a block are written before the block is indented, so the order here is from the
inside out: operands, guards, variables, and what encloses the pass.
"""

from accumlint.accumulation import clearing, inner_loop
from accumlint.accumulation.accelerating import LENGTH_ARGUMENT, Handover
from accumlint.accumulation.counting import Counting
from accumlint.accumulation.guards import GuardedBlock, Signal
from accumlint.accumulation.inner_loop import InnerLoop
from accumlint.accumulation.planning import ConversionPlan
from accumlint.accumulation.signals import WindowSignals
from accumlint.accumulation.token_code import TokenCode
from accumlint.accumulation.units import Unit
from accumlint.accumulation.window_length import fresh_name
from accumlint.accumulation.window_loss import loss_read_later
from accumlint.program import nodes
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, Statement


def write(plan: ConversionPlan) -> None:
    if plan.inner:
        _write_inner_loop(plan, plan.inner)
    else:
        _write_guarded_loop(plan)
    plan.length.declare()


def _write_inner_loop(plan: ConversionPlan, inner: InnerLoop) -> None:
    loop, n = plan.loop, plan.length.spelling
    index = fresh_name(loop, "micro_step", "micro_idx")
    formulas = {
        Signal.SIZE: n,
        Signal.OPENS: f"{index} == 0",
        Signal.CLOSES: f"{index} == {n} - 1",
    }
    signals = WindowSignals(loop, plan.block, formulas, inline=set(formulas))
    tokens = _write_pass(plan, signals)
    signals.declare(plan.guards.guards, at_top=False)
    needs_index = signals.spelt & {Signal.OPENS, Signal.CLOSES}
    is_anonymous = not (needs_index or loop.flow.readers("_", plan.block[0]))
    before, inside, after = tokens.opening, [], tokens.closing
    if not plan.tokens.counts and (loss := loss_read_later(loop, plan.block)):
        losses = fresh_name(loop, "micro_losses")
        before, inside = [f"{losses} = []"], [f"{losses}.append({loss}.detach())"]
        after = [f"{loss} = sum({losses}){f' / {n}' if plan.means else ''}"]
    header = f"for {'_' if is_anonymous else index} in range({n}):"
    inner_loop.write_inner_loop(loop, inner, header, before=before, inside=inside, after=after)


def _write_guarded_loop(plan: ConversionPlan) -> None:
    loop, handover = plan.loop, plan.handover
    counting = Counting(loop, plan.batches, plan.length.spelling)
    clearing.move_clears(loop, plan.guards, plan.clears)
    clears = plan.clears or clearing.for_a_clean_start(
        loop, plan.guards, flushes=not plan.drops_tail
    )
    formulas = counting.formulas(needs_number=Unit.INDEX in plan.units.converted.values())
    inline = set() if counting.is_index_reused else _single_tests(plan)
    if not plan.batches.length:
        inline.add(Signal.SIZE)  # it is just N
    if handover:
        plan.guards.cut_out(handover.self_paced)
        formulas[Signal.CLOSES] = f"{handover.accelerator}.sync_gradients"
        inline.add(Signal.CLOSES)
    signals = WindowSignals(loop, plan.block, formulas, inline=inline)
    tokens = _write_pass(plan, signals)
    signals.declare(plan.guards.guards, at_top=counting.is_index_reused)
    if handover:
        _write_handover(plan, handover)
    needs_index = plan.batches.length and signals.spelt & {Signal.SIZE, Signal.OPENS, Signal.NUMBER}
    if needs_index or not handover:
        counting.write_count()
    counting.write_start([*(clear.code for clear in clears), *tokens.opening])


def _single_tests(plan: ConversionPlan) -> set[Signal]:
    """The tests that are made in one place, and so need no variable."""
    single = set()
    for signal in (Signal.OPENS, Signal.CLOSES):
        users = [guard.statements[0] for guard in plan.guards.guards if guard.signal is signal]
        users += (model.statement for model in plan.replicated if signal is Signal.CLOSES)
        if len(users) == 1 and users[0].function is plan.loop.function:
            single.add(signal)
    return single


def _write_pass(plan: ConversionPlan, signals: WindowSignals) -> TokenCode:
    draft = plan.loop.draft
    tokens = TokenCode(plan, signals)
    signals.provide(Signal.LENGTH, plan.length.spelling, fresh_name(plan.loop, Signal.LENGTH.value))
    for divisor in (divisor for divisor in plan.tokens.divisors if divisor.is_bare):
        draft.wrap(divisor.use.expression, *divisor.floor)
    for loss in plan.loop.losses:
        _scale_loss(plan, loss, signals)
    for addend in plan.addends:
        draft.scale(addend, f" / {signals.spell(Signal.SIZE, addend.statement)}")
    for use, unit in plan.units.converted.items():
        _convert(plan, use, unit, signals)
    prefaced = tokens.write()
    # Inner guards first, so that an outer one indents their lines too.
    for guard in sorted(plan.guards.guards, key=lambda g: -len(list(g.statements[0].ancestors()))):
        test = signals.spell(guard.signal, guard.statements[0])
        _write_guard(plan, guard, test, has_preface=guard in prefaced)
    for statement, model in plan.replicated:
        closes = signals.spell(Signal.CLOSES, statement)
        draft.declare(statement, f"{model.code}.require_backward_grad_sync = {closes}")
    return tokens


def _scale_loss(plan: ConversionPlan, loss: Use, signals: WindowSignals) -> None:
    draft, n, statement = plan.loop.draft, plan.length.spelling, loss.statement
    factors = ""
    if plan.tokens.counts:
        factors = f" * {signals.spell(Signal.TOKENS, statement)}"
    elif loss in plan.means:
        if plan.handover and not plan.batches.length:
            return  # the size is taken to be N, which Accelerate divides by
        factors = f" / {signals.spell(Signal.SIZE, statement)}"
    if plan.handover:
        factors += f" * {signals.spell(Signal.LENGTH, statement)}"
        draft.declare(statement, f"# Accelerate divides by {n}, which the last factor undoes.")
    if factors:
        draft.scale(loss, factors)


def _convert(plan: ConversionPlan, use: Use, unit: Unit, signals: WindowSignals) -> None:
    draft, code, n = plan.loop.draft, use.expression.code, plan.length.spelling
    if unit is Unit.INDEX:
        draft.replace(use.expression, signals.spell(Signal.NUMBER, use.statement))
    elif unit is Unit.BATCH_SIZE:
        draft.replace_grouped(use, f"{code} * {n}")
    else:
        draft.replace_grouped(use, f"({code} + {n} - 1) // {n}")


def _write_guard(
    plan: ConversionPlan, guard: GuardedBlock, test: str, *, has_preface: bool
) -> None:
    draft, first = plan.loop.draft, guard.statements[0]
    rows = draft.extent(guard.statements)
    lifted = draft.take_all(guard.lifted)
    is_alone = len(guard.statements) == 1 and not has_preface
    if is_alone and test.replace(".", "_").isidentifier() and _takes_another_test(first):
        draft.insert(draft.span(first).start + len("if "), f"{test} and ")
    else:
        draft.nest(f"if {test}:", rows, first)
    draft.put_before(rows.start, lifted)


def _takes_another_test(statement: Statement) -> bool:
    if not isinstance(statement, nodes.If) or statement.otherwise or statement.code[:3] != "if ":
        return False
    test = statement.test
    binds_loosely = isinstance(test, nodes.Conditional | nodes.Walrus | nodes.Lambda)
    return not (binds_loosely or getattr(test, "operator", "") == "or")


def _write_handover(plan: ConversionPlan, handover: Handover) -> None:
    draft, call, n = plan.loop.draft, handover.constructor.expression, plan.length.spelling
    assert isinstance(call, Call)
    if one := dict(call.keywords).get(LENGTH_ARGUMENT):
        draft.replace(one, n)
    else:
        draft.add_arguments(call, [f"{LENGTH_ARGUMENT}={n}"])
    if stretch := handover.stretch:
        header = f"with {handover.accelerator}.accumulate({', '.join(handover.models)}):"
        draft.nest(header, draft.extent(stretch), stretch[0])
