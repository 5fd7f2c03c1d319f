"""From a record's frames to the statements and calls of the user's own files."""

import copy
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from accumlint.program import nodes
from accumlint.program.parsed import ParseError, Program
from accumlint.reports.results import shown_path
from accumlint.runtime.observing.records import Kind, LoopPass, Record, StackFrame
from accumlint.text.reading import read_bytes
from accumlint.text.source import Source

_INSTALLED = {"site-packages", "dist-packages"}
# What a call is usually called, for Python 3.10, which knows only its line.
_USUAL_NAMES = {
    Kind.NEW_ITERATOR: ("iter", "enumerate", "zip"),
    Kind.FETCH: ("next",),
    Kind.BACKWARD: ("backward",),
    Kind.STEP: ("step",),
    Kind.CLEAR: ("zero_grad",),
}


@dataclass(frozen=True)
class Site:
    """Where a record was made. A library's loop is given a statement that stands in for it."""

    node: nodes.Node
    path: tuple[nodes.Statement, ...]
    loop_passes: tuple[tuple[nodes.Statement, LoopPass], ...]


class Places:
    def __init__(self, file: str, program: Program) -> None:
        self._script = file
        self._programs: dict[str, Program | None] = {file: program}
        self._stand_ins: dict[object, nodes.Node] = {}
        self._library_loops: dict[tuple[str, int], nodes.Statement] = {}
        self._found = cache(self._find)

    def site_of(self, record: Record) -> Site | None:
        """None if the script is not on the stack."""
        path: list[nodes.Statement] = []
        loop_passes: list[tuple[nodes.Statement, LoopPass]] = []
        node: nodes.Node | None = None
        beyond: list[tuple[str, int]] = []
        for frame in self._frames(record):
            if found := self._found(frame.file, frame.line, frame.end, record.kind):
                node, statements, beyond = found[0], found[1], []
                path += statements
                loops = {self.line_of(s): s for s in statements if isinstance(s, nodes.Loop)}
                loop_passes += [
                    (loops[each.line], each) for each in frame.loop_passes if each.line in loops
                ]
            elif path:
                beyond.append((frame.file, frame.line))
                loop_passes += [
                    (self._library_loop(frame, each, path[-1]), each) for each in frame.loop_passes
                ]
        if node is None:
            return None
        if beyond:  # one call into a library may stand for several within it
            node = self._stand_ins.setdefault((node, *beyond), copy.copy(node))
        if record.kind is Kind.NEW_ITERATOR:  # a `for` makes its iterator before its first pass
            loop_passes = [
                (loop, each)
                for loop, each in loop_passes
                if loop not in path or not _heads(loop, path)
            ]
        return Site(node, tuple(path), tuple(loop_passes))

    def own_statement(self, path: Sequence[nodes.Statement]) -> nodes.Statement | None:
        """The script's innermost statement on a path, be it a run's or a replay's."""
        script = self._programs[self._script]
        return next((s for s in reversed(path) if script and script.holds(s)), None)

    def home_of(self, node: nodes.Node) -> tuple[Path, Program]:
        return next((Path(file), p) for file, p in self._programs.items() if p and p.holds(node))

    def line_of(self, node: nodes.Node) -> int:
        program = self.home_of(node)[1]
        return program.source.position(program.span(node).start)[0]

    def name_of(self, node: nodes.Node) -> str:
        path, program = self.home_of(node)
        place = program.source.place(program.span(node).start)
        return f"{shown_path(path)}:{f'cell {place.cell}:' if place.cell else ''}{place.row}"

    def innermost_line(self, record: Record) -> str:
        """As `name_of`, without parsing the file."""
        own = [f for f in record.stack if f.file == self._script or is_users(f.file)]
        return f"{shown_path(Path(own[-1].file))}:{own[-1].line}" if own else "a library"

    def _frames(self, record: Record) -> Sequence[StackFrame]:
        files = [frame.file for frame in record.stack]
        return record.stack[files.index(self._script) :] if self._script in files else ()

    def _library_loop(
        self, frame: StackFrame, loop_pass: LoopPass, caller: nodes.Statement
    ) -> nodes.Statement:
        return self._library_loops.setdefault((frame.file, loop_pass.line), nodes.Pass(caller.cst))

    def _program(self, file: str) -> Program | None:
        if file not in self._programs:
            self._programs[file] = None
            if is_users(file):
                with suppress(OSError, SyntaxError, ParseError):
                    self._programs[file] = Program(Source.decode(read_bytes(Path(file))))
        return self._programs[file]

    def _find(
        self, file: str, line: int, end: tuple[int, int] | None, kind: Kind
    ) -> tuple[nodes.Node, list[nodes.Statement]] | None:
        """The running call and the statements around it, within its function."""
        program = self._program(file)
        if not program:
            return None

        def has_line(node: nodes.Node) -> bool:
            span = program.span(node)
            first, last = (program.source.position(at)[0] for at in (span.start, span.end))
            return first <= line <= last

        around = [statement for statement in nodes.walk(program.body) if has_line(statement)]
        if not around:
            return None
        calls = [(e, s) for s in around for e in s.expressions if isinstance(e, nodes.Call)]
        if end:
            calls = [(call, s) for call, s in calls if _end_of(call, program) == end]
        else:
            calls = [(call, s) for call, s in calls if has_line(call)]
            usual = _USUAL_NAMES.get(kind, ())
            calls.sort(key=lambda pair: nodes.last_name(pair[0]) in usual)
        node: nodes.Node
        node, statement = calls[-1] if calls else (around[-1], around[-1])
        if isinstance(node, nodes.For):
            node = node.iterable
        return node, [*reversed(list(statement.ancestors())), statement]


def _heads(loop: nodes.Statement, path: Sequence[nodes.Statement]) -> bool:
    """Whether it is the loop's header that runs, and not its body."""
    inner = path[path.index(loop) + 1 :][:1]
    return isinstance(loop, nodes.For) and not (inner and inner[0].parent is loop)


def _end_of(node: nodes.Node, program: Program) -> tuple[int, int]:
    row, column = program.source.position(program.span(node).end)
    return row, len(program.source.line(row)[: column - 1].encode(errors="replace"))


def is_users(file: str) -> bool:
    path = Path(file)
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return not (is_standard or _INSTALLED & set(path.parts) or file.startswith("<"))
