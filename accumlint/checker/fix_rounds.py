"""One round of `--fix`: the fixes that can be made at once."""

from collections import defaultdict
from itertools import zip_longest

from accumlint.checker.analysis import Analysis
from accumlint.checker.fix_search import edited
from accumlint.checker.judging import own_statement
from accumlint.checker.reporter import Reporter
from accumlint.program import nodes
from accumlint.replay.exploration import Exploration
from accumlint.text.findings import Edit, Finding

_BROKEN_GUARD = "ACC105"


def next_round(reporter: Reporter, *, unsafe: bool) -> tuple[list[Finding], Reporter] | None:
    """The findings that the first fix mends, and the reporter for the source after it.

    The fixes of definitions that no replay runs together are made at once, as none of them bears
    on another's proof.
    """
    analysis, findings, edits = reporter.analysis, list[Finding](), list[Edit]()
    replays, taken = _replays_by_definition(analysis), set[Exploration]()
    proved: Analysis | None = None  # the source after the round, while that has one fix
    # Under a broken guard, other faults are measured against windows that nobody meant.
    for key in sorted(reporter.reported, key=lambda key: key[0] != _BROKEN_GUARD):
        own = own_statement(analysis.effects, analysis.faults[key].event)
        home = own.outermost if own else None
        is_independent = home in replays and taken.isdisjoint(replays[home])
        if edits and not is_independent:
            taken.update(replays.get(home, ()))
            continue
        result, mended = reporter.mending(key)
        if not (result.fix and result.after and (unsafe or result.fix.safe)):
            continue
        taken.update(replays.get(home, ()))
        if home in replays and _differs_only_in(home, analysis, result.after):
            proved = None if edits else result.after
            findings += mended
            edits += result.fix.edits
        elif not edits:
            return mended, reporter.after(result.after)
    if not edits:
        return None
    return findings, reporter.after(proved or edited(analysis, tuple(sorted(edits))))


def _replays_by_definition(analysis: Analysis) -> dict[nodes.Statement | None, set[Exploration]]:
    """For each function or class at the top of the file, the explorations that enter it."""
    found: dict[nodes.Statement | None, set[Exploration]] = defaultdict(set)
    for exploration in analysis.explorations:
        for statement in set().union(*(variant.ran for variant in exploration.variants)):
            if statement.function:
                found[statement.outermost].add(exploration)
    return found


def _differs_only_in(definition: nodes.Statement | None, before: Analysis, after: Analysis) -> bool:
    pairs = zip_longest(before.program.body, after.program.body)
    return all(old and new and (old is definition or old.cst is new.cst) for old, new in pairs)
