"""Other files use what a fix edits, and were not replayed with it."""

import re
from collections.abc import Iterator

from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.program import hosts, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement
from accumlint.program.outline import Outline
from accumlint.program.project import Project


def obstacles(change: Change) -> Iterator[Obstacle]:
    before, project = change.before.effects, change.before.project
    placed = (statement.function for statement in change.placed)
    added = {function.name for function in placed if function}
    edited = {s.function for s in (*change.removed, *change.moved, *change.rewritten)}
    for function in (f for f in before.functions if f in edited or f.name in added):
        is_helper = not any(_is_whole_loop(before, s) for s in nodes.walk(function.body))
        leaves_cleared = _leaves_cleared(change, function)
        for user in hosts.users_of(project, function) if is_helper or leaves_cleared else ():
            name = user.path.name
            if is_helper and re.search(rf"\b{function.name}\s*\(", user.text):
                yield Obstacle(f"{name} calls `{function.name}` too", is_fatal=False)
            if leaves_cleared and _reads_gradients(project, user):
                yield Obstacle(f"{name} may read the gradients after the step", is_fatal=False)


def _is_whole_loop(effects: Effects, statement: Statement) -> bool:
    return isinstance(statement, nodes.Loop) and bool(effects.of([statement]) & Effect.EVENTS)


def _leaves_cleared(change: Change, function: nodes.Def) -> bool:
    """Whether the function used to return with its last gradients, and no longer does."""
    before, after = change.before.effects, change.after.effects
    old = (s for s in nodes.walk(function.body) if before.own(s) & Effect.CLEAR)
    new = (s for s in change.new_clears if s.function and s.function.name == function.name)
    was_cleared = any(not before.after(clear) & Effect.BACKWARD for clear in old)
    return not was_cleared and any(not after.after(clear) & Effect.BACKWARD for clear in new)


def _reads_gradients(project: Project, user: Outline) -> bool:
    """In the file itself, or in what it imports from a third one."""
    imported = (project.finder.definition(name, user) for name in user.imports)
    others = (d for d in imported if d and d.outline is not project.finder.own)
    return any(re.search(r"\.grad\b", text) for text in (user.text, *(d.code for d in others)))
