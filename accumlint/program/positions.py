"""Where each node of a tree stands, as LibCST's `PositionProvider` has it, in a third of the time.

That works out a line and a column for each token. This counts tokens, and leaves the rest until a
position is asked for.
"""

from bisect import bisect_right
from itertools import accumulate

import libcst as cst
from libcst._nodes.internal import CodegenState
from libcst.metadata import CodePosition, CodeRange

from accumlint.text.source import LINE_END


class Positions:
    def __init__(self, module: cst.Module) -> None:
        state = _TokenCounter(module.default_indent, module.default_newline)
        module._codegen(state)
        self._extents = state.extents
        self._offsets = [0, *accumulate(map(len, state.tokens))]
        self._line_starts = [0, *(end.end() for end in LINE_END.finditer("".join(state.tokens)))]

    def __getitem__(self, node: cst.CSTNode) -> CodeRange:
        first, last = self._extents[node]
        return CodeRange(self._position(first), self._position(last))

    def _position(self, token: int) -> CodePosition:
        offset = self._offsets[token]
        row = bisect_right(self._line_starts, offset)
        return CodePosition(row, offset - self._line_starts[row - 1])


class _TokenCounter(CodegenState):
    """It is its own context manager: one made by `contextmanager` would cost most of the time."""

    def __init__(self, indent: str, newline: str) -> None:
        super().__init__(indent, newline)
        self.extents: dict[cst.CSTNode, tuple[int, int]] = {}
        self._starts: list[int] = []
        self._open: list[tuple[int, cst.CSTNode, cst.CSTNode | None, cst.CSTNode | None]] = []

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.extents.setdefault(node, (self._starts.pop(), len(self.tokens)))

    def pop_trailing_newline(self) -> None:
        """Nodes may end after it."""

    def record_syntactic_position(  # type: ignore[override]
        self,
        node: cst.CSTNode,
        *,
        start_node: cst.CSTNode | None = None,
        end_node: cst.CSTNode | None = None,
    ) -> "_TokenCounter":
        self._open.append((len(self.tokens), node, start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        start, node, first, last = self._open.pop()
        start = self.extents[first][0] if first else start
        self.extents[node] = start, self.extents[last][1] if last else len(self.tokens)
