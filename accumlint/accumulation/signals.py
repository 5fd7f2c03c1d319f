"""Spelling a window's size, start and end where they are needed, in helpers too."""

from collections import defaultdict
from collections.abc import Mapping

from accumlint.accumulation.guards import GuardedBlock, Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.window_length import fresh_name
from accumlint.program.nodes import Call, Def, Statement

# With these, a helper's other callers go on updating on every batch.
_DEFAULTS = {
    Signal.SIZE: ("int", "1"),
    Signal.LENGTH: ("int", "1"),
    Signal.TOKENS: ("float", "1"),
    Signal.WINDOW_TOKENS: ("float", "1"),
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
        *,
        inline: set[Signal],
    ) -> None:
        self._loop, self._block, self._formulas, self._inline = loop, block, {**formulas}, {*inline}
        self.spelt: set[Signal] = set()
        self._names = {signal: fresh_name(loop, signal.value) for signal in Signal}
        self._users: dict[Signal, list[Statement]] = defaultdict(list)
        self._passed: dict[Def, dict[Signal, str]] = defaultdict(dict)

    def provide(self, signal: Signal, code: str, parameter: str) -> None:
        """For a value that other code keeps. A helper gets it as `parameter`."""
        self._formulas[signal], self._names[signal] = code, parameter
        self._inline.add(signal)

    def spell(self, signal: Signal, statement: Statement) -> str:
        self.spelt.add(signal)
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
            call = self._loop.links[helper].expression
            assert isinstance(call, Call)
            self._loop.draft.add_arguments(call, keywords)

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
        self._loop.draft.add_parameters(helper, added)
