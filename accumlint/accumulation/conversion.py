"""One conversion: plan what runs when, write it into the draft, and prove the result."""

from accumlint.accumulation import proof
from accumlint.accumulation.advice import advice_for
from accumlint.accumulation.outcome import Accumulated, Refusal
from accumlint.accumulation.plain_loop import plain_loop
from accumlint.accumulation.planning import plan_for
from accumlint.accumulation.steps import parse_steps
from accumlint.accumulation.writing import write
from accumlint.checker.analysis import Analysis
from accumlint.edits.layout import Unfixable
from accumlint.edits.tokens.model_losses import MeanOver


def convert(analysis: Analysis, steps: str, line: int | None, mean_over: str | None) -> Accumulated:
    parse_steps(steps)
    try:
        loop = plain_loop(proof.with_every_rule(analysis), line, steps.strip())
        plan = plan_for(loop, steps, MeanOver(mean_over) if mean_over else None)
        advice = tuple(advice_for(plan))
        write(plan)
    except Unfixable as obstacle:
        raise Refusal(str(obstacle) or "a comment stands within code that must change") from None
    edits = loop.draft.edits()
    source = loop.draft.source.edited(edits)
    proof.prove(loop, source, edits, drops_tail=plan.drops_tail)
    return Accumulated(edits, source, advice)
