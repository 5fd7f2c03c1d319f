"""What IPython accepts is accepted, and read as the same Python. Its own transformer decides."""

import ast
import json
from itertools import product
from pathlib import Path
from textwrap import indent

import pytest
from commands import CORRECT, UNCLEARED, accumlint, notebook_of, write
from IPython.core.inputtransformer2 import TransformerManager

from accumlint.text.notebook import Notebook

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

TARGETS = ["a", "d['a=']", "a, *b", "x: T", "x: list[str]", "f(k=1).a", "(a,\n b)", "if c: a", "é"]
VALUES = ["!ls", "!!ls 'a", "%env", "!ls (\\\n  -l", "%sx ls # ?", "\\\n  !ls"]
LINES = [
    *(f"{target} = {value}" for target, value in product(TARGETS, VALUES)),
    *("a=!ls", "a = 1; b = !ls", "!", "!echo {", '!echo """', "%cd ..", "?", "??a.b"),
    *("m[0]?", "m[-1].a??", "f(1).a?", "a.*b*?", "%time?", "x = m?", "m? "),
    *("/print a", ",print a b", ";print a b", "%timeit -n1 f()", "%time !ls"),
    *("a = b % c", "a = (b\n  % c\n  != d)", "a = 'b = !c'", "a = 1  # b = !c?", "f(a=1) != 2"),
    *('a = f"{b=!r}"', "def f():\n    '''\n    >>> f()\n    ...\n    '''"),
]


def pasted(first, others):
    return lambda cell: first + cell.replace("\n", f"\n{others}")


SETTINGS = {
    "alone": lambda line: line,
    "between statements": lambda line: f"before = 1\n{line}\nafter = 2",
    "in a block": lambda line: f"for i in r:\n{indent(line, '    ')}\nafter = 2",
    "indented": lambda line: indent(f"{line}\nafter = 2", "  "),
    "twice": lambda line: f"{line}\n{line}",
}
PASTED = {
    "python": pasted(">>> ", "... "),
    "python, each line": pasted(">>> ", ">>> "),
    "doctest": pasted("    >>> ", "    ... "),
    "ipython": pasted("In [12]: ", "    ...: "),
    "vi mode": pasted("[ins] In [1]: ", "         ...: "),
    "first line cut": pasted("", "   ...: "),
}


class WithoutMagics(ast.NodeTransformer):
    """A magic becomes `_`, as does the `print` that `/print a` calls."""

    def visit_Call(self, node):
        is_magic = ast.unparse(node.func) == "print" or "get_ipython()" in ast.unparse(node.func)
        return ast.Name("_") if is_magic else self.generic_visit(node)

    def visit_Constant(self, node):
        # Prompts and indents within a string are masked, where IPython removes them.
        return ast.Constant("") if isinstance(node.value, str) else node


def as_ipython_reads(cell):
    python = TransformerManager().transform_cell(cell)
    tree = ast.parse(python)
    if python.startswith("get_ipython().run_cell_magic('time'"):
        return as_ipython_reads(tree.body[0].value.args[2].value)
    return ast.unparse(WithoutMagics().visit(tree))


def as_accumlint_reads(source):
    [cell] = Notebook.decode(notebook_of(source.encode())).cells
    assert len(cell.code) == len(cell.written)
    body = WithoutMagics().visit(ast.parse(cell.opening + cell.code)).body
    return ast.unparse(body[0].body if cell.opening else body)


def accepted_by_ipython(cells):
    """Its versions, and those of Python's tokenizer, differ on a few."""
    readings = {}
    for cell in cells:
        try:
            readings[cell] = as_ipython_reads(cell)
        except SyntaxError:
            continue
    assert len(readings) > 0.8 * len(cells)
    return readings


def reported(*cells):
    write(notebook_of(*(cell.encode() for cell in cells)), "a.ipynb")
    items = json.loads(accumlint("check", "--output-format", "json").stdout)
    return [(item["code"], item["cell"], *item["location"].values()) for item in items]


def assert_read_alike(cells):
    expected = accepted_by_ipython(cells)
    assert {cell: as_accumlint_reads(cell) for cell in expected} == expected
    assert reported(UNCLEARED.decode(), *expected) == [("ACC102", 1, 4, 9)]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("header", ["", "%%time\n", "\n%%time\n%%time\n"])
def test_a_cell_is_read_as_ipython_reads_it(header, setting):
    assert_read_alike([header + SETTINGS[setting](line) for line in LINES])


@pytest.mark.parametrize("terminal", PASTED)
def test_pasted_prompts_are_read_as_ipython_reads_them(terminal):
    # IPython takes a pasted docstring's `...` for a prompt or not, depending on its version.
    lines = [line for line in LINES if "..." not in line and '"""' not in line]
    cells = [PASTED[terminal](SETTINGS["in a block"](line)) for line in lines]
    assert_read_alike(cells)


def test_output_that_was_pasted_with_its_prompts_is_read_too():
    assert_read_alike([">>> a = 1\n>>> a\n1\n>>> if a:\n...     b = 2\n...\n>>> b\n2"])


@pytest.mark.parametrize("above", ["%%time\n", "%%capture out\n\n%%time\n", ">>> "])
@pytest.mark.parametrize("magic", ["%%bash", "%%!", "%%script sh -e"])
def test_another_language_is_skipped_under_a_magic_for_python(above, magic):
    cell = f"{above}{magic}\ngrep -r 'x' . | grep loss.backward() && echo $("
    write(notebook_of(cell.encode(), CORRECT), "a.ipynb")
    run = accumlint("check", "--output-format", "concise")
    cause = f"cell skipped: the code under `{magic.split()[0]}` is not checked"
    assert (run.exit_code, run.stdout.splitlines()[0]) == (
        0,
        f"a.ipynb:cell 1:1:1: note[ACC001]: {cause}",
    )


@pytest.mark.parametrize("broken", ["loss.backward()?", "if a: !ls", "f(a = !ls)", "a? b"])
def test_what_ipython_rejects_is_still_reported(broken):
    with pytest.raises(SyntaxError):
        as_ipython_reads(broken)
    assert [item[:2] for item in reported(broken, CORRECT.decode())] == [("ACC001", 1)]


@pytest.mark.parametrize(("terminal", "column"), [("python", 13), ("ipython", 18)])
def test_a_pasted_loop_is_checked_and_can_be_ignored_but_gets_no_line_without_a_prompt(
    terminal, column
):
    cell = PASTED[terminal](UNCLEARED.decode().rstrip())
    assert reported(cell) == [("ACC102", 1, 4, column)]
    assert accumlint("check", "--fix", "--unsafe-fixes").exit_code == 1
    assert accumlint("check", "--add-ignore").exit_code == 0
    ignored = cell.replace("backward()", "backward()  # accumlint: ignore[ACC102]")
    assert Path("a.ipynb").read_bytes() == notebook_of(ignored.encode())
