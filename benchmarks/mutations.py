"""Small random edits to Python source, aimed at its training code.

They are edits to the text, so that the file's own comments and layout reach the fixer.
"""

import ast
import re
import warnings
from collections.abc import Callable
from random import Random
from textwrap import dedent, indent

_TRAINING = re.compile(r"backward|zero_grad|\.step\(|clip_grad|accum|scaler|iter\(|cycle\(")
# How many lines from such a word an edit may be, nine times in ten.
_REACH = 4

# `{}` is the statement or the expression that is replaced.
_AROUND_STATEMENTS = (
    *(
        f"{header}:\n    {{}}"
        for header in (
            "if flag",
            "if not args.flag",
            "if i % 2",
            "if (i + 1) % n == 0",
            "if (k := i % n) == 0",
            "if False",
            "for _ in range(n)",
            "for i, batch in enumerate(loader)",
            "for _ in ()",
            "while True",
            "while i < n",
            "with torch.no_grad()",
            "with model.no_sync()",
            "with accelerator.accumulate(model) as context, other",
            "class Inner",
            "async def later()",
        )
    ),
    "if flag:\n    pass\nelif other:\n    {}\nelse:\n    {}",
    "for _ in range(2):\n    pass\nelse:\n    {}",
    "try:\n    {}\nexcept Exception:\n    {}",
    "try:\n    pass\nfinally:\n    {}",
    "match mode:\n    case [1, *rest] if flag:\n        {}\n    case _:\n        pass",
    "def inner(*args, **kwargs):\n    {}\ninner()",
    "def again():\n    {}\n    again()\nagain()",
    "def produce():\n    {}\n    yield\nfor _ in produce():\n    pass",
    "if flag: {}",
    "pass; {}",
    "{}; pass  # remark",
    "# remark\n\n{}",
    "{}  # accumlint: ignore[ACC101]",
    "{}\n{}",
    "pass",
    "",
)
_STATEMENTS = (
    *("break", "continue", "return", "raise", "yield"),
    *("loss.backward()", "optimizer.step()", "scheduler.step()"),
    "optimizer.zero_grad()",
    "scaler.unscale_(optimizer)",
    "scaler.update()",
    "ema.update(model)",
    "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)",
    "batch = next(iter(loader))",
    "batches = itertools.cycle(loader)",
    "total += loss",
    "loss = loss * loss + loss",
    "del loss",
    "first, *rest = optimizer = loss",
    "items = []; items.append(items)",
    "model.module = model",
)
_EXPRESSIONS = (
    *("0", "1", "-1", "2", "0.5", "256", "1e999", "1j", "10**400", "None", "True", "..."),
    *("()", "[]", "{0: 0}", "''", "b''", "self", "loss"),
    "({})",
    "(\n{}  # remark\n)",
    "(not {})",
    "(-{})",
    "({} % 0)",
    "({} // 0)",
    "({} ** -1)",
    "({} ** 9999)",
    "({} << 64)",
    "({} * {})",
    "({} - {})",
    "({} / n)",
    "({} or {})",
    "({} if flag else None)",
    "(0 < {} <= n)",
    "(held := {})",
    "(lambda: {})()",
    "[{} for _ in range(n)]",
    "[{}][1]",
    "{}[::0]",
    "{}()",
    "*{}",
    "f'{{}!r:>{n}}'",
    *(f"{name}({{}})" for name in ("len", "iter", "next", "range", "int", "max", "sum", "zip")),
    "range(0, {}, 0)",
    "getattr({}, name)",
)
_OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", ">=", "+=", "/=", "=")
_OPERATOR = re.compile(rf"(?<= )(?:{'|'.join(map(re.escape, _OPERATORS))})(?= )")
_NOISE = "\0\t\f\r\n\\#\"'()[]:;, \ufeff\u2028é"


def is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "mutant", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def mutant_of(text: str, random: Random) -> str:
    """`text` is valid Python with LF line ends. Most mutants are valid too."""
    wanted = random.choice((1, 1, 2, 3, 5))
    for _ in range(wanted * 5):
        changed = _Mutator(text, random).mutated()
        if changed != text and is_python(changed):
            text, wanted = changed, wanted - 1
        if not wanted:
            break
    if random.random() < 0.03:
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(_NOISE) + text[at:]
    if random.random() < 0.1:
        text = re.sub(r"(?m)^(?:    )+", lambda spaces: "\t" * (len(spaces[0]) // 4), text)
    if random.random() < 0.1:
        text = re.sub("\n", lambda _: random.choice(("\r\n", "\r\n", "\n")), text.rstrip())
    return text


class _Mutator:
    def __init__(self, text: str, random: Random) -> None:
        self._text, self._random, self._lines = text, random, text.split("\n")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._nodes = list(ast.walk(ast.parse(text)))
        hot = [row for row, line in enumerate(self._lines, 1) if _TRAINING.search(line)]
        self._row = random.choice(hot) if hot and random.random() < 0.9 else None

    def mutated(self) -> str:
        moves: list[Callable[[], str]] = [
            self._wrap_statement,
            self._add_statement,
            self._move_line,
            self._shift_line,
            self._wrap_expression,
            self._copy_expression,
            self._change_arguments,
            self._change_operator,
        ]
        try:
            return self._random.choice(moves)()
        except IndexError:  # nothing of the kind stands there
            return self._text

    def _wrap_statement(self) -> str:
        return self._with_statement(self._random.choice(_AROUND_STATEMENTS))

    def _add_statement(self) -> str:
        added = self._random.choice(_STATEMENTS)
        return self._with_statement(self._random.choice((f"{added}\n{{}}", f"{{}}\n{added}")))

    def _with_statement(self, template: str) -> str:
        node = self._near(ast.stmt)
        old = self._lines[node.lineno - 1 : node.end_lineno]
        block = dedent("\n".join(old))
        new = re.sub(r"(?m)^( *)(.*)\{\}", lambda at: indent(at[2] + block, at[1]), template)
        above, below = self._lines[: node.lineno - 1], self._lines[node.end_lineno :]
        return "\n".join([*above, indent(new, _margin(old[0])), *below])

    def _move_line(self) -> str:
        origin, target = (self._near(ast.stmt).lineno - 1 for _ in range(2))
        lines = self._lines.copy()
        lines[target] = f"{_margin(lines[target])}{lines[origin].strip()}\n{lines[target]}"
        return "\n".join(lines[:origin] + lines[origin + 1 :])

    def _shift_line(self) -> str:
        lines, row = self._lines.copy(), self._near(ast.stmt).lineno - 1
        lines[row] = _margin(lines[self._near(ast.stmt).lineno - 1]) + lines[row].strip()
        return "\n".join(lines)

    def _wrap_expression(self) -> str:
        node = self._near(ast.expr)
        return self._replaced(node, self._random.choice(_EXPRESSIONS).replace("{}", self._of(node)))

    def _copy_expression(self) -> str:
        return self._replaced(self._near(ast.expr), self._of(self._near(ast.expr)))

    def _change_arguments(self) -> str:
        call = self._near(ast.Call)
        assert isinstance(call, ast.Call)
        given = [self._of(argument) for argument in call.args]
        named = [f"k{number}={argument}" for number, argument in enumerate(given)]
        options = [[], given[1:], given[::-1], given * 2, named, ["*args", "**kwargs"]]
        arguments = ", ".join(self._random.choice(options))
        return self._replaced(call, f"{self._of(call.func)}({arguments})")

    def _change_operator(self) -> str:
        node = self._near(ast.BinOp, ast.Compare, ast.AugAssign)
        operator = self._random.choice(_OPERATORS)
        return self._replaced(node, _OPERATOR.sub(operator, self._of(node), count=1))

    def _near(self, *kinds: type) -> ast.stmt | ast.expr:
        return self._random.choice(
            [
                node
                for node in self._nodes
                if isinstance(node, ast.stmt | ast.expr) and isinstance(node, kinds)
                if self._row is None or abs(node.lineno - self._row) <= _REACH
            ]
        )

    def _of(self, node: ast.stmt | ast.expr) -> str:
        return self._text[self._range(node)]

    def _replaced(self, node: ast.stmt | ast.expr, new: str) -> str:
        place = self._range(node)
        return self._text[: place.start] + new + self._text[place.stop :]

    def _range(self, node: ast.stmt | ast.expr) -> slice:
        def offset(row: int, byte: int) -> int:
            column = len(self._lines[row - 1].encode()[:byte].decode(errors="ignore"))
            return sum(len(line) + 1 for line in self._lines[: row - 1]) + column

        end = offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return slice(offset(node.lineno, node.col_offset), end)


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
