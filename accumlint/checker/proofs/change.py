"""An edit as statements: which stayed, which were rewritten, and which moved, went or came."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect
from accumlint.program.nodes import Statement
from accumlint.text.findings import Edit
from accumlint.timeline.events import AnyEvent, only
from accumlint.timeline.timeline import Timeline


@dataclass(frozen=True)
class Obstacle:
    """`reason` follows "but" in the help. Unless it `is_fatal`, the fix is offered as unsafe."""

    reason: str
    is_fatal: bool = True


class Change:
    """`kept` and `moved` lead from old statements to new ones. `rewritten` are among the kept.

    `replays` pairs each timeline that the edit bears on with its counterpart, once it is proved.
    """

    def __init__(self, before: Analysis, after: Analysis, edits: Sequence[Edit]) -> None:
        self.before, self.after, self.edits = before, after, edits
        self.replays: list[tuple[Timeline, Timeline]] = []
        self.kept = dict(self._in_place())
        self.rewritten = [
            old
            for old, new in self.kept.items()
            if old.cst is not new.cst and self._is_touched(old) and _text(old) != _text(new)
        ]
        self.origins = {new: old for old, new in self.kept.items()}
        gone = [s for s in before.effects.statements if s not in self.kept]
        self.moved: dict[Statement, list[Statement]] = defaultdict(list)
        self.added: list[Statement] = []
        for new in (s for s in after.effects.statements if s not in self.origins):
            if old := self._original(new, gone):
                self.moved[old].append(new)
                self.origins[new] = old
            else:
                self.added.append(new)
        self.removed = [old for old in gone if old not in self.moved]

    @property
    def moves(self) -> list[tuple[Statement, Statement]]:
        """Each simple statement that moved, with each of its new places."""
        pairs = ((old, new) for old, copies in self.moved.items() for new in copies)
        return [(old, new) for old, new in pairs if not old.blocks]

    @property
    def placed(self) -> list[Statement]:
        """The new statements that stand where nothing like them stood."""
        return [*self.added, *(new for copies in self.moved.values() for new in copies)]

    @property
    def new_clears(self) -> list[Statement]:
        """The simple statements that clear where nothing did before."""
        was, now = self.before.effects, self.after.effects
        rewritten = (self.kept[s] for s in self.rewritten if not was.of([s]) & Effect.CLEAR)
        return [
            s for s in (*self.placed, *rewritten) if not s.blocks and now.of([s]) & Effect.CLEAR
        ]

    def counterparts(self, old: Statement) -> list[Statement]:
        return [self.kept[old]] if old in self.kept else self.moved.get(old, [])

    def stays_in_function(self, old: Statement, new: Statement) -> bool:
        return old.function is (self.origins.get(new.function) if new.function else None)

    def follows_a_draw(self, new: Statement) -> bool:
        """Whether it prepares a batch that is now drawn just above it, and so goes with that."""
        above = (s for s in new.siblings[: new.siblings.index(new)] if s in self.added)
        draws = [s for s in above if self.after.effects.of([s]) & Effect.ITERATE]
        drawn = {name for statement in nodes.walk(draws) for name in flow.written(statement)}
        return isinstance(new, nodes.Assign) and bool(drawn & flow.read(new))

    def passed_by(self, old: Statement, new: Statement) -> list[Statement]:
        """The statements that a moved one has changed places with, in the new version."""
        was, now = self.before.effects.flow.order, self.after.effects.flow.order
        return [
            kept
            for other, kept in self.kept.items()
            if (was[other] < was[old]) != (now[kept] < now[new])
        ]

    def old_events(self, kind: type[AnyEvent]) -> Iterator[AnyEvent]:
        return (
            event for timeline in self.before.timelines for event in only(kind, timeline.events)
        )

    def new_events(self, kind: type[AnyEvent]) -> Iterator[AnyEvent]:
        return (event for _, timeline in self.replays for event in only(kind, timeline.events))

    def line(self, statement: Statement) -> str:
        """Where a statement of either version stands in the text that the user has."""
        old, program = self.origins.get(statement, statement), self.before.program
        if old not in self.before.effects.flow.order:
            return "the new code"
        place = program.source.place(program.span(old).start)
        return f"line {place.row}{f' of cell {place.cell}' if place.cell else ''}"

    def _in_place(self) -> Iterator[tuple[Statement, Statement]]:
        old_statements, new_statements = (a.effects.statements for a in (self.before, self.after))
        # A section that was not edited keeps its syntax tree, and needs no positions.
        shared = {s.cst for s in old_statements} & {s.cst for s in new_statements}
        by_tree = {s.cst: s for s in new_statements}
        by_start = {
            (self.after.program.span(s).start, type(s)): s
            for s in new_statements
            if s.cst not in shared
        }
        for old in old_statements:
            if old.cst in shared:
                yield old, by_tree[old.cst]
            elif new := by_start.get((self._new_start(old), type(old))):
                yield old, new

    def _new_start(self, statement: Statement) -> int:
        """Where its first character is now, or -1 if an edit has taken its whole line."""
        span, shift = self.before.program.span(statement), 0
        for edit in self.edits:
            if edit.span.end <= span.start:
                shift += len(edit.text) - (edit.span.end - edit.span.start)
            elif edit.span.start < span.start or (
                edit.span.start == span.start and edit.span.end > span.end
            ):
                return -1
        return span.start + shift

    def _is_touched(self, statement: Statement) -> bool:
        span = self.before.program.span(statement)
        return any(e.span.start <= span.end and span.start <= e.span.end for e in self.edits)

    def _original(self, new: Statement, gone: list[Statement]) -> Statement | None:
        """An iterator that is made in a new place is no copy: it now runs at another pace."""
        if self.after.effects.own(new) & Effect.ITERATE or isinstance(new, nodes.Pass):
            return None
        twins = [old for old in gone if _text(old) == _text(new)]
        return next((old for old in twins if old not in self.moved), twins[0] if twins else None)


def _text(statement: Statement) -> tuple[object, ...]:
    """The statement without its blocks and its layout."""
    parts = (*statement.targets, *(use.expression for use in flow.uses(statement)))
    return type(statement), *(part.code for part in parts), getattr(statement, "bindings", None)
