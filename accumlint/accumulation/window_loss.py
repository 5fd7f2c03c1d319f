"""Giving the whole window's loss to the code that logs a mean over tokens.

A micro-batch's own loss will not do: its mean with others is off, and without tokens it is NaN.
"""

from dataclasses import dataclass, field

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.totals import divisor_of, is_handed_on, readers_of
from accumlint.program import nodes
from accumlint.program.flow import Use, mutated, parts, read, variable, written
from accumlint.program.nodes import Statement


@dataclass
class LoggedLoss:
    """The `readers` of the loss `name` come to run once per update, so `divisors` count updates."""

    name: str
    readers: list[Statement] = field(default_factory=list)
    divisors: list[Use] = field(default_factory=list)


def window_loss(
    loop: PlainLoop, batches: BatchSource, cadence: Cadence, block: list[Statement]
) -> LoggedLoss | None:
    """None if nothing reads the loss after the backward, or something needs each micro-batch's."""
    name = loss_read_later(loop, block)
    if not name or batches.has_own_fetch:
        return LoggedLoss(name) if name else None
    found, derived = LoggedLoss(name), {name}
    for statement in _after_backward(loop):
        if not read(statement) & derived:
            continue
        if not any(map(cadence.is_paced, (statement, *statement.ancestors()))):
            derived |= mutated(statement)
            if _reads_the_batch(cadence, statement, derived):
                return None
            found.readers.append(statement)
    for total in derived - {name}:
        for use in readers_of(loop, total, loop.statement):
            if divisor := divisor_of(use):
                found.divisors.append(divisor)
            elif not use.statement.is_inside(loop.statement) and is_handed_on(use):
                return None
    is_convertible = all(_can_count_updates(loop, batches, cadence, d) for d in found.divisors)
    return found if is_convertible and all(map(str.isidentifier, derived)) else None


def loss_read_later(loop: PlainLoop, block: list[Statement]) -> str:
    """The loss's variable, if it is set in `block` and read after the backward pass."""
    keys = {variable(loss.expression) for loss in loop.losses}
    repeated = set(nodes.walk(block))
    if len(keys) != 1 or not repeated.issuperset(loss.statement for loss in loop.losses):
        return ""
    (key,) = keys
    if not (key and "[" not in key and any(key in written(s) for s in repeated)):
        return ""
    elsewhere = (use for use in loop.flow.readers(key, block[0]) if use.statement not in repeated)
    later = (Use(s, e) for s in _after_backward(loop) for e in s.expressions if variable(e) == key)
    readers = [*elsewhere, *(later if block is loop.statement.body else ())]
    is_read = any(f.statement in repeated for use in readers for f in loop.flow.definitions(use))
    return key if is_read or not key.isidentifier() else ""


def _after_backward(loop: PlainLoop) -> list[Statement]:
    onward = (later for carrier in loop.carriers for later in carrier.following())
    found = set(nodes.walk(list(onward))) - set(loop.carriers)
    return [statement for statement in nodes.walk(loop.statement.body) if statement in found]


def _reads_the_batch(cadence: Cadence, statement: Statement, derived: set[str]) -> bool:
    """Whether it needs more of the micro-batch than its loss, as `loss.item() * len(x)` does."""
    others = [
        Use(statement, e)
        for e in statement.expressions
        if isinstance(e, nodes.Name) and e.name not in derived
    ]
    has_size = any(map(vocabulary.batch_size, nodes.mentioned_names(statement)))
    return has_size or cadence.is_data(others)


def _can_count_updates(
    loop: PlainLoop, batches: BatchSource, cadence: Cadence, divisor: Use
) -> bool:
    """A length can, and so can the index within the loop. A tally of batches cannot."""
    keys = {variable(part) for part in parts(divisor.expression)} - {""}
    is_index_converted = batches.length and divisor.statement.is_inside(loop.statement)
    if batches.index in keys and not is_index_converted:
        return False
    return not any(keys & written(tally) for tally in cadence.tallies)
