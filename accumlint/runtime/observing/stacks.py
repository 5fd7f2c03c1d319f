"""Where a call comes from: its frames, and the pass that each of their loops is in."""

import ast
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count, islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from accumlint.runtime.observing.records import LoopPass, StackFrame

_INTERNAL_FOLDERS = tuple(str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))


def is_internal(frame: FrameType) -> bool:
    """Whether the code is PyTorch's or the recorder's."""
    return frame.f_code.co_filename.startswith(_INTERNAL_FOLDERS)


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


class Stacks:
    """Takes stacks. `spellings` has, by file, the expressions whose values its frames report.

    With `counts_passes`, Python's tracing is used from the first stack on. Only the lines of
    frames that a stack has held are traced, so a script's preparations run at full speed.
    """

    def __init__(self, spellings: Mapping[str, Sequence[str]], *, counts_passes: bool) -> None:
        self.on_call: dict[CodeType, Callable[[FrameType], None]] = {}
        self._spellings, self._counts_passes = spellings, counts_passes
        self._runs = count(1)

    def take(self) -> tuple[StackFrame, ...]:
        if self._counts_passes:
            sys.settrace(self._called)
        return tuple(self._describe(f) for f in callers() if not is_internal(f))[::-1]

    def _called(self, frame: FrameType, event: str, argument: object) -> None:
        if notice := self.on_call.get(frame.f_code):
            notice(frame)

    def _describe(self, frame: FrameType) -> StackFrame:
        code, loop_passes = frame.f_code, tuple[LoopPass, ...]()
        if self._counts_passes and (loops := _loops_in(code)):
            counter = frame.f_trace
            if not isinstance(counter, _PassCounter):
                counter = frame.f_trace = _PassCounter(loops, frame.f_lineno, self._runs)
            loop_passes = tuple(counter.loop_passes.values())
        numbers = dict(_numbers(frame, self._spellings.get(code.co_filename, ())))
        end = _end_of_call(code, frame.f_lasti)
        return StackFrame(code.co_filename, frame.f_lineno, code.co_name, end, loop_passes, numbers)


@dataclass(frozen=True)
class _LoopLines:
    first: int
    body: int
    last: int


class _PassCounter:
    """A frame's trace function. It lives on the frame, and so keeps no frame alive."""

    def __init__(self, loops: Sequence[_LoopLines], line: int, runs: Iterator[int]) -> None:
        self.loop_passes: dict[_LoopLines, LoopPass] = {}
        self._loops, self._line, self._runs = loops, line, runs
        self._move_to(line)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "_PassCounter":
        if event == "line":
            self._move_to(frame.f_lineno)
        return self

    def _move_to(self, line: int) -> None:
        for loop in self._loops:
            loop_pass = self.loop_passes.get(loop)
            if not loop.first <= line <= loop.last:
                self.loop_passes.pop(loop, None)
            elif loop_pass is None:
                self.loop_passes[loop] = LoopPass(loop.first, next(self._runs), 0)
            elif self._line >= loop.body and (line < loop.body or line == loop.first):
                self.loop_passes[loop] = loop_pass._replace(number=loop_pass.number + 1)
        self._line = line


@cache
def _loops_in(code: CodeType) -> tuple[_LoopLines, ...]:
    """The loop statements of the code itself, outermost first."""
    lines = {line for *_, line in code.co_lines()}
    is_module = code.co_name == "<module>"
    return tuple(
        loop
        for loop in _loops_of_file(code.co_filename)
        # The first line of a function may be the first line of a loop around it.
        if loop.first in lines and (is_module or loop.first > code.co_firstlineno)
    )


@cache
def _loops_of_file(file: str) -> list[_LoopLines]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While))
    return [
        _LoopLines(n.lineno, n.body[0].lineno, n.body[-1].end_lineno or n.lineno) for n in loops
    ]


@lru_cache(maxsize=1024)
def _end_of_call(code: CodeType, instruction: int) -> tuple[int, int] | None:
    positions: Any = getattr(code, "co_positions", tuple)()
    _, line, _, column = next(islice(positions, max(instruction, 0) // 2, None), (None,) * 4)
    return None if line is None or column is None else (line, column)


def _numbers(frame: FrameType, spellings: Sequence[str]) -> Iterator[tuple[str, int]]:
    for spelling in spellings:
        if code := _without_calls(spelling):
            with suppress(Exception):  # most frames do not know the names
                value = eval(code, frame.f_globals, frame.f_locals)
                if value == int(value):
                    yield spelling, int(value)


@cache
def _without_calls(spelling: str) -> CodeType | None:
    """A call could change the run, so an expression with one is never evaluated."""
    try:
        tree = ast.parse(spelling, mode="eval")
    except SyntaxError:
        return None
    acts = any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(tree))
    return None if acts else compile(tree, "<window>", "eval")
