"""Rewriting a loop that updates on every batch into one that accumulates gradients.

A loop over batches gets a guard around its update. A loop that fetches its own batches gets an
inner loop, so that its passes go on counting updates. Either way the result is replayed, and is
given out only if each update then takes exactly its own window's gradients.
"""

from accumlint.accumulation.outcome import Accumulated, Refusal, Unreadable
from accumlint.checker import linter
from accumlint.config.context import Context
from accumlint.text.findings import Report
from accumlint.text.source import Source

__all__ = ["Accumulated", "Refusal", "Unreadable", "accumulate_source"]


def accumulate_source(
    source: Source,
    steps: str,
    *,
    line: int | None = None,
    context: Context,
    mean_over: str | None = None,
) -> Accumulated:
    """Make a loop update once per `steps` batches. Raises `Refusal` where that is not surely right.

    `steps` is a number or an expression. `line` is a one-based row of `source.text` within the
    loop, and is needed only if there are several. `mean_over`, a value of `MeanOver`, says what the
    loss is a mean over, if the source does not show it.
    """
    from accumlint.accumulation.conversion import convert  # it imports LibCST

    if not source.lossless:
        raise Refusal("the file has bytes that its encoding does not allow")
    outcome = linter.inspect_source(
        source, context, lambda analysis: convert(analysis, steps, line, mean_over)
    )
    if isinstance(outcome, Report):
        raise Unreadable(outcome)
    return outcome
