"""The moves that fixes are built from. Each yields candidates, the most natural first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from accumlint.findings import Edit, Span
from accumlint.fixing import anchors, dependencies, hoisting
from accumlint.fixing.layout import Layout, Unfixable
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement, walk
from accumlint.timeline import Backward, Clear, Event, Fetch, Timeline
from accumlint.windows import Window

if TYPE_CHECKING:
    from accumlint.program.parsed import Program

Edits = tuple[Edit, ...]
_ATOMS = (nodes.Name, nodes.Attribute, nodes.Subscript, nodes.Call, nodes.Literal)


@dataclass(frozen=True)
class _Load:
    """What is taken out for an event, what of it is put back, and the `if`s left behind."""

    removed: Statement
    carried: Statement
    path: tuple[Statement, ...]


class Moves:
    def __init__(self, program: Program, effects: Effects, timelines: list[Timeline]) -> None:
        self.timelines = timelines
        self._program, self._effects, self._layout = program, effects, Layout(program)

    def beside_the_step(
        self, events: Sequence[Event], concerns: anchors.Concerns, *, after: bool
    ) -> Iterator[Edits]:
        """Move calls, with their conditions, to each update that the last of them serves."""
        served = list(anchors.served_windows(self.timelines, events[-1], concerns))
        loads = list({load.removed: load for load in self._loads(events)}.values())
        is_clear = isinstance(events[-1], Clear)
        for depth in range(0 if is_clear else 1, 3):
            found = {}
            for timeline, window in served:
                anchor = anchors.anchor_of(self._effects, window, events[-1].at.path, depth)
                place = (
                    anchors.end_of_update(timeline, window, anchor, events[-1]) if after else anchor
                )
                found[place] = window
            with suppress(Unfixable):
                places = anchors.one_per_block(found, last=after)
                self._require_all_steps_seen(loads[-1], served)
                edits = [self._layout.remove(load.removed) for load in loads]
                for place in places:
                    if is_clear:
                        self._require_gradients_unneeded(place, found[place])
                    edits.append(self._put(loads, place, found[place], after=after))
                yield tuple(edits)

    def delete(self, event: Event) -> Iterator[Edits]:
        """Delete a call. Its comments stay where they are."""
        with suppress(Unfixable):
            statement = next(self._loads([event])).removed
            comments = self._layout.comments(statement)
            edits = [self._layout.remove(statement)]
            yield (
                (*edits, self._layout.insert_before(statement, comments)) if comments else (*edits,)
            )

    def insert_before(self, statement: Statement, code: str) -> Iterator[Edits]:
        with suppress(Unfixable):
            yield (self._layout.insert_before(statement, [code]),)

    def insert_after_update(self, timeline: Timeline, window: Window, code: str) -> Iterator[Edits]:
        for depth in (0, 2):
            with suppress(Unfixable):
                anchor = anchors.anchor_of(self._effects, window, (), depth)
                place = anchors.end_of_update(timeline, window, anchor, window.backwards[-1])
                self._require_gradients_unneeded(place, window)
                yield (self._layout.insert_after(place, [code]),)

    def append(self, node: nodes.Node, code: str) -> Edits:
        end = self._program.span(node).end
        return (Edit(Span(end, end), code),)

    def divide(self, backward: Backward, divisor: str) -> Iterator[Edits]:
        """Divide what is backpropagated, and leave the variable that is logged as it is."""
        loss, call = backward.loss, backward.at.node
        if loss is None or "#" in divisor:
            return
        is_product = type(loss) is nodes.Binary and loss.operator in ("*", "/")
        text = self._program.text(loss)
        text = text if is_product or isinstance(loss, _ATOMS) else f"({text})"
        text += f" / {divisor}" if _is_one_operand(divisor) else f" / ({divisor})"
        callee = call.callee if isinstance(call, nodes.Call) else None
        is_receiver = isinstance(callee, nodes.Attribute) and callee.owner is loss
        has_parentheses = bool(getattr(loss.cst, "lpar", ()))
        text = f"({text})" if is_receiver and not has_parentheses else text
        yield (Edit(self._program.span(loss), text),)

    def hoist_iterator(self, fetch: Fetch) -> Iterator[Edits]:
        with suppress(Unfixable):
            yield hoisting.hoist(self._layout, self._effects, fetch)

    def _loads(self, events: Sequence[Event]) -> Iterator[_Load]:
        calls = {event.at.statement for event in events}
        for event in events:
            path = event.at.path
            whole = [s for s in path[:-1] if self._holds_only(s, calls)] + [path[-1]]
            paced = {statement for guard in event.at.guards for statement in guard.path}
            carried = next((s for s in whole if s not in paced), path[-1])
            yield _Load(whole[0], carried, path[: path.index(carried) + 1])

    def _holds_only(self, statement: Statement, calls: set[Statement], depth: int = 3) -> bool:
        """Whether the statement exists for these calls alone, so that it moves as a whole."""
        kinds = self._effects.of(calls) & Effect.TRAINING
        for leaf in walk([statement]):
            callees = self._effects.callees[leaf]
            if leaf in calls or isinstance(leaf, nodes.Pass):
                continue
            if leaf.blocks:
                is_plain = isinstance(leaf, nodes.If | nodes.For | nodes.With) and not callees
            elif isinstance(leaf, nodes.Evaluate) and callees:
                bodies = [s for callee in callees for s in callee.body]
                is_plain = depth > 0 and all(self._holds_only(s, calls, depth - 1) for s in bodies)
            else:
                is_docstring = isinstance(getattr(leaf, "value", None), nodes.Literal)
                is_twin = bool(self._effects.of([leaf]) & kinds)  # in another arm
                is_plain = isinstance(leaf, nodes.Evaluate) and (is_docstring or is_twin)
            if not is_plain:
                return False
        return True

    def _put(self, loads: list[_Load], place: Statement, window: Window, *, after: bool) -> Edit:
        lines: list[str] = []
        moved = list(walk([load.carried for load in loads]))
        for load in loads:
            conditions = list(self._conditions_left_behind(load, window))
            tests = [statement for statement, _ in conditions]
            if not (
                isinstance(load.path[-1], nodes.Evaluate | nodes.Assign) or load.carried.blocks
            ) or not dependencies.means_the_same(
                self._effects, [*moved, *tests], load.carried, place
            ):
                raise Unfixable
            own = self._layout.lines(load.carried)
            step = self._layout.indent_step(place)
            for _, header in reversed(conditions):
                own = [header, *(step + line for line in own)]
            lines += own
        if not dependencies.keeps_its_readers(self._effects, moved, place):
            raise Unfixable
        return (self._layout.insert_after if after else self._layout.insert_before)(place, lines)

    def _conditions_left_behind(
        self, load: _Load, window: Window
    ) -> Iterator[tuple[nodes.If, str]]:
        """The `if`s around a moved call that hold more than it, each with a header to repeat."""
        step = window.step.at.path
        holding = set(_headers(step).values())
        paced = load.path[load.path.index(load.removed) :]
        for statement, header in _headers(load.path).items():
            if statement not in paced and header not in holding:
                yield statement, header

    def _require_all_steps_seen(self, load: _Load, served: list[tuple[Timeline, Window]]) -> None:
        """A step on a path that no replay took would lose the call that is moved."""
        seen = {s for timeline in self.timelines for e in timeline.events for s in e.at.path}
        spellings = {nodes.last_name(window.step.spelling) for _, window in served}
        scopes = {
            load.removed.function,
            *(window.step.at.statement.function for _, window in served),
        }
        for statement in self._effects.statements:
            is_step = not statement.blocks and self._effects.of([statement]) & Effect.STEP
            if is_step and statement not in seen and statement.function in scopes:
                if spellings & nodes.mentioned_names(statement) or self._effects.callees[statement]:
                    raise Unfixable
        if not served:
            raise Unfixable

    def _require_gradients_unneeded(self, place: Statement, window: Window) -> None:
        """Clearing after the step must not rob a later reader, nor be skipped with a bad batch."""
        if self._effects.after(place) & Effect.GRADIENT:
            raise Unfixable
        backward = window.backwards[-1].at.statement if window.backwards else place
        guards = {statement for guard in window.step.at.guards for statement in guard.path}
        for statement in dependencies.stretch(self._effects, backward, place):
            skips = isinstance(statement, nodes.If) and isinstance(
                statement.then[-1], nodes.Continue
            )
            if (
                skips
                and statement not in guards
                and not self._effects.of([statement]) & Effect.CLEAR
            ):
                raise Unfixable


def _headers(path: tuple[Statement, ...]) -> dict[nodes.If, str]:
    """For each `if` on a path, a header that holds exactly when the path's arm is taken."""
    headers = {}
    for statement, inner in zip(path, path[1:], strict=False):
        if isinstance(statement, nodes.If) and inner.parent is statement:
            test = statement.test
            opposite = f"not {test.code}" if isinstance(test, _ATOMS) else f"not ({test.code})"
            if isinstance(test, nodes.Unary) and test.operator == "not":
                opposite = test.operand.code
            headers[statement] = f"if {test.code if inner in statement.then else opposite}:"
    return headers


def _is_one_operand(code: str) -> bool:
    depth = 0
    for character in code:
        depth += (character in "([") - (character in ")]")
        if not depth and not (character.isalnum() or character in "_.)]"):
            return False
    return True
