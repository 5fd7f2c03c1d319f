"""Where the tokens are counted, and where the gradients are divided by the window's count."""

from accumlint.accumulation.guards import GuardedBlock, Signal
from accumlint.accumulation.planning import ConversionPlan
from accumlint.accumulation.signals import WindowSignals
from accumlint.accumulation.window_length import fresh_name
from accumlint.edits.layout import Unfixable
from accumlint.edits.tokens import weighing
from accumlint.program import nodes
from accumlint.program.nodes import Statement


class TokenCode:
    """`opening` goes before the first window, and `closing` after an inner loop.

    For a loss that is no mean over tokens, it writes nothing.
    """

    def __init__(self, plan: ConversionPlan, signals: WindowSignals) -> None:
        self._plan, self._loop, self._signals = plan, plan.loop, signals
        self._draft = plan.loop.draft
        self.opening: list[str] = []
        self.closing: list[str] = []
        self._callers: set[Statement] = set()
        wanted = weighing.names_for(plan.tokens.counts.values())
        self._own, self._total = (fresh_name(plan.loop, n) for n in wanted)
        self._loss_total = fresh_name(plan.loop, "window_loss")
        signals.provide(Signal.TOKENS, self._own, self._own)
        signals.provide(Signal.WINDOW_TOKENS, self._total, self._total)

    def write(self) -> list[GuardedBlock]:
        """Returns the guards that now begin with the division."""
        tokens, draft = self._plan.tokens, self._draft
        if not tokens.counts:
            return []
        self.opening = [self._reset]
        for place, count in tokens.counts.items():
            draft.declare(place, f"{self._own} = {count.code}", f"{self._total} += {self._own}")
            if logged := self._plan.window_loss:
                share = f"{logged.name}.detach() * {self._own}"
                draft.follow(place, f"{self._loss_total} += {share} if {self._own} else 0")
        ends = dict.fromkeys(self._first_user(loss.statement) for loss in self._loop.losses)
        return [guard for end in ends if (guard := self._divide_before(end))]

    @property
    def _reset(self) -> str:
        totals = [self._total, *([self._loss_total] if self._plan.window_loss else [])]
        return f"{' = '.join(totals)} = 0"

    def _first_user(self, backward: Statement) -> Statement | None:
        """The first statement after a backward with a part of the update. None after the block."""
        plan, statement = self._plan, backward
        closing = set(plan.guards.under(Signal.CLOSES))
        closing.update(plan.handover.self_paced if plan.handover else ())
        while True:
            for later in statement.following():
                if statement in plan.block and later not in plan.block:
                    break
                if closing.intersection(self._loop.flow.within([later])):
                    return later
            if statement in plan.block:
                return None
            assert statement.parent
            statement = statement.parent
            if isinstance(statement, nodes.Def):
                statement = self._loop.links[statement].statement

    def _divide_before(self, end: Statement | None) -> GuardedBlock | None:
        plan, draft = self._plan, self._draft
        if not end:
            self.closing = self._division(plan.block[-1])
            return None
        lines = self._division(end)
        if not plan.inner:
            self._reset_after(end, lines)
        guard = next((g for g in plan.guards.guards if g.statements[0] is end), None)
        if not guard:
            test = self._signals.spell(Signal.CLOSES, end)
            lines = [f"if {test}:", *(draft.level(end) + line for line in lines)]
        draft.declare(end, *lines)
        return guard

    def _reset_after(self, end: Statement, division: list[str]) -> None:
        """A helper is only given the count, so its caller resets it."""
        if end.function is self._loop.function:
            division.append(self._reset)
            return
        call, draft = self._loop.caller_of(end, self._loop.function), self._draft
        if call not in self._callers:
            self._callers.add(call)
            test = self._signals.spell(Signal.CLOSES, call)
            draft.follow(call, f"if {test}:", draft.level(call) + self._reset)

    def _division(self, place: Statement) -> list[str]:
        loop, level = self._loop, self._draft.level(place)
        total = self._signals.spell(Signal.WINDOW_TOKENS, place)
        group, parameter = fresh_name(loop, "group", "param_group"), fresh_name(loop, "param", "p")
        division = weighing.Division(
            loop.analysis.effects, self._draft.source.text, total, group, parameter, level
        )
        try:
            lines = division.lines(loop.all_events, place)
        except Unfixable as reason:
            raise loop.refusal(place, f"the loss is a mean over tokens, but {reason}") from None
        if logged := self._plan.window_loss:
            lines[:0] = [f"if {total}:", f"{level}{logged.name} = {self._loss_total} / {total}"]
        return lines
