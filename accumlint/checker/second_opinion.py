"""A faulty function, replayed once more from the scripts that call it.

What a caller hands in or sets beforehand may make the loop right: an optimizer that clears in its
step, a buffer, a mixin, a counter's start, a loader of episodes. Only a file with faults pays for
this.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from accumlint.checker.judging import Judge, Key
from accumlint.config.catalogue import Rule
from accumlint.config.context import Context
from accumlint.program import hosts
from accumlint.program.effects import Effects
from accumlint.program.nodes import Statement
from accumlint.program.parsed import Program
from accumlint.program.project import Project
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import explore_host
from accumlint.rule_api.faults import Fault
from accumlint.timeline.events import Fetch, only
from accumlint.timeline.training import training_in

_MOST_SCRIPTS = 3
_MOST_USERS = 8  # a few of many callers prove nothing about a library
_MISSING_CLEAR = "ACC102"
# A callback that clears may be run by ways that no replay follows.
_HANDS_OUT_A_CLEAR = re.compile(r"\.zero_grad\s*[,)\]}]|lambda\b[^\n]*zero_grad")


def excused(
    program: Program,
    context: Context,
    first: Effects,
    rules: list[Rule],
    faults: Mapping[Key, Fault],
) -> set[Key]:
    """The faults whose code the callers reach, and that none of their replays shows."""
    starts = {
        key: fault.event.at.path[0]
        for key, fault in faults.items()
        if fault.step or isinstance(fault.event, Fetch)
    }
    entries = {
        key: s.function for key, s in starts.items() if s.function and s not in first.foreign
    }
    users = {
        f: list(islice(hosts.users_of(first.project, f), _MOST_USERS + 1))
        for f in dict.fromkeys(entries.values())
    }
    functions = [function for function, found in users.items() if 0 < len(found) <= _MOST_USERS]
    if not functions:
        return set()
    project = Project(program.body, first.project.summaries)
    scripts = hosts.scripts_around(project, functions)[:_MOST_SCRIPTS]
    effects = Effects(program.body, project, context.roles)
    judge = Judge(rules, effects)
    variants = [variant for script in scripts for variant in explore_host(effects, script).variants]
    doubted = {key for key in entries if _is_absent(key, faults[key], judge, variants)}
    if any(_HANDS_OUT_A_CLEAR.search(user.text) for f in functions for user in users[f]):
        doubted.update(key for key in entries if key[0] == _MISSING_CLEAR)
    return doubted


def _is_absent(key: Key, fault: Fault, judge: Judge, variants: list[Variant]) -> bool:
    reaching = list(_reaching(fault, variants))
    return bool(reaching) and not any(key in judge.faults_in(variant) for variant in reaching)


def _reaching(fault: Fault, variants: list[Variant]) -> Iterator[Variant]:
    """The replays that train long enough, and in the same way, to show the fault."""
    if not fault.step:
        yield from (v for v in variants if _repeats_a_fetch(v, fault.event.at.statement))
        return
    step = fault.step.at
    for variant in (v for v in variants if not v.timeline.has_single_windows):
        updates = (u for u in training_in(variant.timeline).updates if u.step.at.node is step.node)
        # A caller that leaves N at 1 today says nothing about a larger one.
        is_single = step.guards and any(update.length == 1 for update in updates)
        if not is_single and all(_repeats(variant, at.statement) for at in (fault.event.at, step)):
            yield variant


def _repeats(variant: Variant, statement: Statement) -> bool:
    return len({e.at.micro_batch for e in variant.timeline.events if statement in e.at.path}) > 1


def _repeats_a_fetch(variant: Variant, statement: Statement) -> bool:
    return sum(statement in fetch.at.path for fetch in only(Fetch, variant.timeline.events)) > 1
