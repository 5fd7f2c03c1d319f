"""Running totals, which N times as many batches would inflate unless their divisor grows too."""

from collections.abc import Iterable, Iterator

from accumlint.accumulation import vocabulary
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.units import Units
from accumlint.program import names, nodes
from accumlint.program.flow import Use, addend, parent_of, parts, read, variable, written
from accumlint.program.nodes import Statement, last_name


def inflated_addends(
    loop: PlainLoop,
    cadence: Cadence,
    units: Units,
    per_batch: Iterable[Statement],
    *,
    is_mean: bool,
) -> Iterator[Use]:
    """The addends to divide by the window's size, so that each total stays what it was."""
    periods = {
        expression.right.code
        for statement in filter(cadence.is_paced, loop.scope)
        for expression in statement.expressions
        if isinstance(expression, nodes.Binary) and expression.operator == "%"
    }

    def counts_updates(divisor: Use) -> bool:
        origins = loop.flow.trace(
            [divisor], lambda use, found: not units.is_length(use) and not cadence.is_data([found])
        )
        return (
            cadence.counts_updates([divisor])
            or any(part.code in periods for part in parts(divisor.expression))
            or any(use in units.converted for use in origins)
        )

    for statement in per_batch:
        amount = addend(statement)
        key = variable(statement.targets[0]) if amount else ""
        if not (amount and key and cadence.is_data([Use(statement, amount)])):
            continue
        readers = readers_of(loop, key, statement)
        divisors = list(filter(None, map(divisor_of, readers)))
        in_updates = list(filter(counts_updates, divisors))
        others = [divisor for divisor in divisors if divisor not in in_updates]
        if _is_sum(Use(statement, amount), is_mean=is_mean):
            # The batch size that the user divides is what shrinks such a divisor.
            is_inflated = any(map(_has_batch_size, in_updates))
        elif in_updates:
            is_inflated = True
            units.convert(others)
        else:
            escapes = not key.isidentifier() or any(map(is_handed_on, readers))
            is_inflated = not escapes and all(map(_is_dataset_length, others))
        if is_inflated:
            yield Use(statement, amount)


def readers_of(loop: PlainLoop, total: str, beside: Statement) -> list[Use]:
    """Where a total is used, other than to add to it or to reset it."""
    found = loop.flow.readers(total, beside)
    return [u for u in found if not (total in written(u.statement) and _only_writes(u))]


def _only_writes(use: Use) -> bool:
    return addend(use.statement) is not None or variable(use.expression) not in read(use.statement)


def divisor_of(use: Use) -> Use | None:
    statement = use.statement
    while parent := parent_of(use):
        match parent:
            case nodes.Binary(operator="/", left=left, right=divisor) if left is use.expression:
                return Use(statement, divisor)
        use = Use(statement, parent)
    return None


def _is_sum(amount: Use, *, is_mean: bool) -> bool:
    """Whether the addend grows with the batch, as a count or a loss times the batch's size does."""
    spelled = [last_name(part) for part in parts(amount.expression)]
    if any(vocabulary.size(name) or vocabulary.batch_size(name) for name in spelled):
        return not any(getattr(part, "operator", "") == "/" for part in parts(amount.expression))
    if any(map(names.loss, spelled)):
        return not is_mean
    return "mean" not in spelled and not any("acc" in name for name in spelled)


def _has_batch_size(divisor: Use) -> bool:
    return any(vocabulary.batch_size(last_name(part)) for part in parts(divisor.expression))


def _is_dataset_length(divisor: Use) -> bool:
    match divisor.expression:
        case nodes.Call(callee=nodes.Name(name="len"), arguments=[data]):
            return last_name(data).endswith("dataset")
    return False


def is_handed_on(use: Use) -> bool:
    """Whether the total may be divided somewhere else."""
    return not divisor_of(use) and not isinstance(use.statement, nodes.Evaluate)
