"""For a loop over batches: the count that tells where in its window each one stands."""

from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.guards import Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.window_length import fresh_name
from accumlint.edits.rewriting import operand
from accumlint.program import nodes
from accumlint.program.flow import written


class Counting:
    """The loop's index counts if the loader has a length, so that a short last window is flushed.

    Without one, a counter runs on across the function's epochs, so that no batch is lost.
    """

    def __init__(self, loop: PlainLoop, batches: BatchSource, n: str) -> None:
        assert isinstance(loop.statement, nodes.For)
        self._loop, self._header, self._batches, self._n = loop, loop.statement, batches, n
        around = [s for s in self._header.ancestors() if isinstance(s, nodes.Loop)]
        self._runs_on = not batches.length and not (batches.index and not around)
        self._outermost = around[-1] if around and self._runs_on else self._header
        self._name, self._start = batches.index, batches.start
        if self._runs_on:
            self._name, self._start = fresh_name(loop, "micro_step", "micro_idx"), 1
        elif not batches.index:
            self._name, self._start = self._free_index(), 0
        self.is_index_reused = any(self._name in written(s) for s in nodes.walk(self._header.body))
        self._setup: list[str] = []
        self._is_written = False
        self._length = batches.length
        if self._length.startswith("len(range("):
            self._length = fresh_name(loop, "num_batches", "batch_count")

    def formulas(self, *, needs_number: bool) -> dict[Signal, str]:
        name, n, length = self._name, self._n, operand(self._length)
        if needs_number and self._runs_on:
            raise self._loop.refusal(
                self._header, "the index steers training, and the loader has no length in sight"
            )
        done, count = (f"({name} - 1)", name) if self._start else (name, f"{name} + 1")
        closes = f"{operand(count)} % {n} == 0"
        return {
            Signal.SIZE: f"min({n}, {length} - {done} // {n} * {n})" if length else n,
            Signal.OPENS: f"{done} % {n} == 0",
            Signal.CLOSES: f"{closes} or {count} == {length}" if length else closes,
            Signal.NUMBER: f"{done} // {n}{' + 1' if self._start else ''}",
        }

    def write_count(self) -> None:
        draft, header = self._loop.draft, self._header
        if self._runs_on:
            draft.declare(header.body[0], f"{self._name} += 1")
        elif not self._batches.index:
            is_bare = isinstance(header.target, nodes.Display) and header.target.code[0] not in "(["
            start = draft.span(header.target).start - header.target.parentheses
            draft.insert(start, f"{self._name}, {'(' * is_bare}")
            draft.insert(draft.span(header.target).end, ")" * is_bare)
            draft.wrap(header.iterable, "enumerate(", ")")
        if self._runs_on:
            self._setup.append(f"{self._name} = 0")
        if self._length != self._batches.length:
            self._setup.append(f"{self._length} = {self._batches.length}")
        self._is_written = True

    def write_start(self, code: list[str]) -> None:
        """Put code before the first window, along with what the count needs."""
        start = self._outermost if self._is_written else self._header
        self._loop.draft.declare(start, *dict.fromkeys([*code, *self._setup]))

    def _free_index(self) -> str:
        if not (self._loop.flow.readers("i", self._header) or self._is_parameter("i")):
            return "i"
        return fresh_name(self._loop, "batch_idx", "batch_index", "micro_step")

    def _is_parameter(self, name: str) -> bool:
        function = self._header.function
        return function is not None and any(p.name == name for p in function.parameters)
