"""N as the user gave it: whether it can be read where it is needed, and how it is spelt there."""

import ast
import builtins
from itertools import takewhile

from accumlint.accumulation.draft import Line
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.steps import parse_steps
from accumlint.edits.rewriting import operand
from accumlint.program import nodes
from accumlint.program.flow import written
from accumlint.program.nodes import Statement

_CONSTANT_NAMES = ("ACCUM_STEPS", "GRAD_ACCUM_STEPS")
_VARIABLE_NAMES = ("accum_steps", "grad_accum_steps")


class WindowLength:
    """A number, or an expression that takes computing, gets a name. A setting is used as it is."""

    def __init__(self, loop: PlainLoop, steps: str, users: list[Statement]) -> None:
        """`users` are the statements that will need N."""
        self._loop, self._code, self._tree = loop, steps.strip(), parse_steps(steps)
        self._users = users
        self._is_local = len({user.function for user in users}) == 1
        is_number = isinstance(self._tree, ast.Constant)
        is_setting = isinstance(self._tree, ast.Name | ast.Attribute | ast.Subscript)
        self._is_declared = is_number or (self._is_local and not is_setting)
        wanted = _VARIABLE_NAMES if self._is_local else _CONSTANT_NAMES
        self.spelling = fresh_name(loop, *wanted) if self._is_declared else operand(self._code)
        for user in self._users:
            self._require_in_reach(user)

    @property
    def unseen_setting(self) -> str:
        """The attribute or key that N is read from, if the file does not mention it."""
        match self._tree:
            case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
                text = self._loop.draft.source.text
                return "" if name in text.replace("-", "_") else self._code
        return ""

    def declare(self) -> None:
        if not self._is_declared:
            return
        draft, code = self._loop.draft, f"{self.spelling} = {self._code}"
        body = self._loop.analysis.effects.body
        if self._is_local:
            draft.declare(self._local_place(), code)
        elif preamble := list(takewhile(_is_preamble, body)):
            draft.put_after(draft.rows(preamble[-1])[-1], [Line(""), Line(code)])
        else:
            draft.put_before(draft.extent(body[:1]).start, [Line(code), Line("")])

    def _local_place(self) -> Statement:
        first = min(self._users, key=self._loop.draft.span)
        places = [s for s in (first, *first.ancestors()) if self._precedes_all(s)]
        loops = [place for place in places if isinstance(place, nodes.Loop)]
        # An expression may read what the enclosing loops set.
        return loops[-1] if loops and isinstance(self._tree, ast.Constant) else places[0]

    def _precedes_all(self, statement: Statement) -> bool:
        onward = set(nodes.walk([statement, *statement.following()]))
        return onward.issuperset(self._users)

    def _require_in_reach(self, user: Statement) -> None:
        loop = self._loop
        wanted = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        for name in sorted(wanted - set(dir(builtins))):
            if not self._is_bound(name, user):
                raise loop.refusal(user, f"`{name}` is not defined here")
        spellings = {ast.unparse(node) for node in ast.walk(self._tree)}
        for statement in nodes.walk([loop.statement]):
            if spellings & written(statement):
                raise loop.refusal(statement, f"`{self._code}` changes inside the loop")

    def _is_bound(self, name: str, user: Statement) -> bool:
        loop, scope = self._loop, user.function
        while True:
            binders = [s for s in loop.flow.statements if s.function is scope and _binds(s, name)]
            if scope and any(parameter.name == name for parameter in scope.parameters):
                return True
            if binders:
                is_earlier = loop.draft.span(binders[0]).start < loop.draft.span(user).start
                return is_earlier or scope is not user.function
            if not scope:
                return False
            scope = scope.function


def fresh_name(loop: PlainLoop, *wanted: str) -> str:
    """The first of the names that nothing in the file uses."""
    taken = {
        name
        for statement in loop.flow.statements
        for name in (
            *(e.name for e in statement.expressions if isinstance(e, nodes.Name)),
            *(parameter.name for parameter in getattr(statement, "parameters", ())),
            *getattr(statement, "bindings", ()),
            getattr(statement, "name", ""),
        )
    }
    numbered = (f"{wanted[0]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (*wanted, *numbered) if name not in taken)


def _binds(statement: Statement, name: str) -> bool:
    if isinstance(statement.parent, nodes.ClassDef):
        return False
    own = (*written(statement), *getattr(statement, "bindings", ()), getattr(statement, "name", ""))
    return name in own


def _is_preamble(statement: Statement) -> bool:
    is_docstring = isinstance(statement, nodes.Evaluate) and isinstance(
        statement.value, nodes.Literal
    )
    return is_docstring or isinstance(statement, nodes.Import)
