"""Spelling a window's size, start and end where they are needed, in helpers too."""

import io
import tokenize
from collections import defaultdict
from collections.abc import Mapping

from accumlint.accumulation.guards import GuardedBlock, Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.window_length import fresh_name
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, Def, Statement
from accumlint.text.findings import Span
from accumlint.text.source import Source

# With these, a helper's other callers go on updating on every batch.
_DEFAULTS = {
    Signal.SIZE: ("int", "1"),
    Signal.OPENS: ("bool", "True"),
    Signal.CLOSES: ("bool", "True"),
}


class WindowSignals:
    """`formulas` spells each signal within `block`. Those not `inline` are given a variable."""

    def __init__(
        self,
        loop: PlainLoop,
        block: list[Statement],
        formulas: Mapping[Signal, str],
        inline: set[Signal],
    ) -> None:
        self._loop, self._block, self._formulas, self._inline = loop, block, formulas, inline
        self._names = {signal: fresh_name(loop, signal.value) for signal in Signal}
        self._users: dict[Signal, list[Statement]] = defaultdict(list)
        self._passed: dict[Def, dict[Signal, str]] = defaultdict(dict)

    def spell(self, signal: Signal, statement: Statement) -> str:
        helper = statement.function
        if helper and helper is not self._block[0].function:
            if helper not in self._loop.links:
                raise self._loop.refusal(statement, f"`{helper.name}` is not called directly")
            self._passed[helper][signal] = self.spell(signal, self._loop.links[helper].statement)
            return self._names[signal]
        if signal in self._inline:
            return self._formulas[signal]
        self._users[signal].append(statement)
        return self._names[signal]

    def declare(self, guards: list[GuardedBlock], *, at_top: bool) -> None:
        """Write the helpers' new parameters, and each variable before its first use or guard."""
        heads = {s: guard.statements[0] for guard in guards for s in guard.members}
        for signal in (signal for signal in reversed(Signal) if signal in self._users):
            around = {s for user in self._users[signal] for s in (user, *user.ancestors())}
            first = next(s for s in self._block if at_top or s in around)
            code = f"{self._names[signal]} = {self._formulas[signal]}"
            self._loop.draft.declare(heads.get(first, first), code)
        for helper, arguments in self._passed.items():
            signals = [signal for signal in Signal if signal in arguments]
            self._add_parameters(helper, signals)
            keywords = [f"{self._names[signal]}={arguments[signal]}" for signal in signals]
            self._add_arguments(self._loop.links[helper], keywords)

    def _add_parameters(self, helper: Def, signals: list[Signal]) -> None:
        if set(helper.decorators) - {"staticmethod", "classmethod"}:
            raise self._loop.refusal(helper, f"`{helper.name}` is decorated, and needs a parameter")
        is_typed = any(parameter.annotation for parameter in helper.parameters)
        added = [
            f"{self._names[signal]}: {kind} = {value}"
            if is_typed
            else f"{self._names[signal]}={value}"
            for signal in signals
            for kind, value in [_DEFAULTS[signal]]
        ]
        draft = self._loop.draft
        opening = draft.source.text.index("(", draft.span(helper).start)
        last = _last_item(draft.source.text, opening)
        if last and draft.source.text.startswith("**", last.start):
            draft.insert(last.start, "".join(f"{code}, " for code in added))
        else:
            self._extend(opening, added)

    def _add_arguments(self, link: Use, keywords: list[str]) -> None:
        draft, call = self._loop.draft, link.expression
        assert isinstance(call, Call)
        self._extend(draft.source.text.index("(", draft.span(call.callee).end), keywords)

    def _extend(self, opening: int, added: list[str]) -> None:
        """Add to a list in parentheses, on lines of their own if its last item has one."""
        draft = self._loop.draft
        if not (last := _last_item(draft.source.text, opening)):
            draft.insert(opening + 1, ", ".join(added))
            return
        row, column = draft.source.position(last.start)
        line = draft.source.line(row)
        has_own_line = not line[: column - 1].strip() and "#" not in line
        joint = f",\n{line[: column - 1]}" if has_own_line else ", "
        draft.insert(last.end, "".join(joint + code for code in added))


def _last_item(text: str, opening: int) -> Span | None:
    """Of the list whose bracket is at `opening`, without its comma and comments."""
    rest = Source(text[opening:])
    last, depth, is_open = None, 0, False
    for token in tokenize.generate_tokens(io.StringIO(rest.text, newline=None).readline):
        mark = token.string if token.type == tokenize.OP else ""
        depth -= mark in (")", "]", "}")
        if not depth and token.start != (1, 0):
            break
        if depth == 1 and mark == ",":
            is_open = False
        elif depth and token.type not in (tokenize.COMMENT, tokenize.NL):
            start, end = (
                opening + rest.line_starts[r - 1] + c for r, c in (token.start, token.end)
            )
            last, is_open = Span(last.start if last and is_open else start, end), True
        depth += mark in ("(", "[", "{")
    return last
