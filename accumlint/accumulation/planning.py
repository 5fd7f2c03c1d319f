"""All that is decided about a conversion before any text is written."""

from dataclasses import dataclass

from accumlint.accumulation import clearing, inner_loop, losses, totals
from accumlint.accumulation.accelerating import Handover, Hindrance, handover_for
from accumlint.accumulation.additivity import require_additive
from accumlint.accumulation.batches import BatchSource, batches_of
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.guards import GuardPlan
from accumlint.accumulation.inner_loop import InnerLoop
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.syncing import replicated_models
from accumlint.accumulation.token_weights import TokenWeights, token_weights
from accumlint.accumulation.units import Units
from accumlint.accumulation.window_length import WindowLength
from accumlint.accumulation.window_loss import LoggedLoss, window_loss
from accumlint.edits.tokens.model_losses import MeanOver
from accumlint.program import nodes
from accumlint.program.flow import Use
from accumlint.program.nodes import Statement


@dataclass
class ConversionPlan:
    """`block` is run for each micro-batch: the loop's body, or the stretch of the `inner` loop.

    `means` and `addends` are divided by the window's size. `clears` move to the end of the update.
    An Accelerate loop has a `handover`, or else the `hindrance` to one.
    """

    loop: PlainLoop
    batches: BatchSource
    cadence: Cadence
    block: list[Statement]
    guards: GuardPlan
    units: Units
    length: WindowLength
    means: list[Use]
    tokens: TokenWeights
    window_loss: LoggedLoss | None
    addends: list[Use]
    clears: list[Statement]
    replicated: list[Use]
    inner: InnerLoop | None
    handover: Handover | None
    hindrance: str

    @property
    def drops_tail(self) -> bool:
        return not (self.inner or self.batches.length or self.handover)


def plan_for(loop: PlainLoop, steps: str, told: MeanOver | None) -> ConversionPlan:
    batches = batches_of(loop)
    cadence = Cadence(loop, batches)
    block = loop.statement.body
    if batches.has_own_fetch:
        block = inner_loop.stretch_of(loop, batches, cadence)
    tokens = token_weights(loop, cadence, block, told)
    require_additive(loop, cadence, {divisor.use.expression for divisor in tokens.divisors})
    means = [] if tokens.counts else losses.mean_losses(loop, batches, cadence)
    logged = window_loss(loop, batches, cadence, block) if tokens.counts else None
    cadence.deferred.update(logged.readers if logged else ())

    guards = GuardPlan(loop, batches, cadence, block)
    units = Units(loop, batches, cadence, guards)
    units.convert(logged.divisors if logged else ())
    guarded = guards.guarded
    per_batch = [s for s in loop.flow.within(block) if s not in guarded]
    is_mean = bool(means or tokens.counts)
    addends = list(totals.inflated_addends(loop, cadence, units, per_batch, is_mean=is_mean))

    inner, clears = None, []
    if batches.has_own_fetch:
        inner = inner_loop.plan_inner_loop(loop, cadence, guards, units, block)
    else:
        clears = clearing.movable_clears(loop, guards)
    try:
        handover, hindrance = handover_for(loop, batches, guards, units, clears), ""
    except Hindrance as reason:
        handover, hindrance = None, str(reason)

    repeated = set(nodes.walk(block))
    users = [use.statement for use in units.converted if use.statement not in repeated]
    users += [handover.constructor.statement] if handover else []
    return ConversionPlan(
        loop=loop,
        batches=batches,
        cadence=cadence,
        block=block,
        guards=guards,
        units=units,
        length=WindowLength(loop, steps, [block[0] if inner else loop.statement, *users]),
        means=means,
        tokens=tokens,
        window_loss=logged,
        addends=addends,
        clears=clears,
        replicated=[] if handover else replicated_models(loop),
        inner=inner,
        handover=handover,
        hindrance=hindrance,
    )
