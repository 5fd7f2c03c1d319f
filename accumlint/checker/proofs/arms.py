"""A fault that an fp16 arm and an fp32 arm share is fixed in both, or in neither."""

from collections.abc import Iterator
from dataclasses import replace

from accumlint.checker.judging import Key
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.config import catalogue
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Unknown


def obstacles(change: Change, key: Key) -> Iterator[Obstacle]:
    """The arms that were judged have faults of their own. This is about those that were not."""
    before, (code, _) = change.before, key
    statement = before.faults[key].event.at.statement
    kind = before.effects.of([statement]) & Effect.TRAINING
    edited = {*change.rewritten, *change.moved, *change.removed}
    judged = {fault.event.at.statement for (c, _), fault in before.faults.items() if c == code}
    twins = {
        other
        for other in nodes.walk(_other_arms(statement))
        if before.effects.own(other) & kind and other not in edited | judged
    }
    check = next(rule.check for rule in catalogue.rules() if rule.code == code)
    for variant in (v for found in before.explorations for v in found.variants if v.ran & twins):
        events = tuple(e for e in variant.timeline.events if not isinstance(e, Unknown))
        if len(events) == len(variant.timeline.events) or before.judge.has(variant, code, twins):
            continue
        for fault in check(replace(variant.timeline, events=events)):
            if (other := fault.event.at.statement) in twins:
                yield Obstacle(f"the other arm, on {change.line(other)}, could not be judged")
                return


def _other_arms(statement: Statement) -> list[Statement]:
    """The statements that run instead of this one, within its loop."""
    arms, inner = [], statement
    for outer in statement.ancestors():
        if isinstance(outer, nodes.Loop):
            break
        if isinstance(outer, nodes.If):
            arms += outer.otherwise if inner in outer.then else outer.then
        inner = outer
    return arms
