"""However a file is laid out or encoded, its loop has the same findings and the same repair."""

import ast
import json
import re
from textwrap import indent

import pytest
from click.testing import CliRunner

from accumlint.cli import main

pytestmark = pytest.mark.slow

# Between them, the fixes move, insert, delete, wrap and hoist.
LOOPS = {
    "guarded": (
        ["ACC101", "ACC104", "ACC201", "ACC301", "ACC401", "ACC602"],
        """\
import torch

def train(model, loader, accum, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=len(loader) // accum)
    total = 0
    # Größe
    for i, (x, y) in enumerate(loader):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)  # a mean
        loss.backward()
        total += loss
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if i % accum == 0:
            optimizer.step()
        scheduler.step()
""",
    ),
    "inner": (
        ["ACC102", "ACC202", "ACC303", "ACC501"],
        """\
import torch

def train(model, dataset, accum, steps):
    loader = torch.utils.data.DataLoader(dataset)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler()
    # Größe
    for step in range(steps):
        for _ in range(accum):
            x, y = next(iter(loader))
            loss = torch.nn.functional.cross_entropy(model(x), y) / accum  # a mean
            scaler.scale(loss / accum).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
""",
    ),
    "step outside": (
        ["ACC103"],
        """\
import torch

def train(model, loader, accum):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    # Größe
    for i, (x, y) in enumerate(loader):
        loss = torch.nn.functional.cross_entropy(model(x), y)  # a mean
        (loss / accum).backward()
        optimizer.step()
        if (i + 1) % accum == 0:
            optimizer.zero_grad()
""",
    ),
}
NAMES = {"optimizer": "优化器", "loss": "pérdida", "accum": "累积", "loader": "données", "i": "η"}


def indented_by(unit):
    return lambda text: re.sub(r"(?m)^(?:    )+", lambda run: unit * (len(run[0]) // 4), text)


def renamed(text, names=NAMES):
    return re.sub(rf"\b(?:{'|'.join(names)})\b", lambda name: names[name[0]], text)


def with_cookie(encoding, word):
    return lambda text: f"# coding: {encoding}\n{text.replace('Größe', word)}".encode(encoding)


def with_mixed_line_ends(text):
    return "".join(line + ("\n", "\r\n")[row % 2] for row, line in enumerate(text.splitlines()))


def with_semicolons(text):
    """Join each pair of simple statements that stand at one depth."""
    simple = r"[^\s#].*[^:\n]"
    return re.sub(rf"(?m)^( +)((?!.*#){simple})\n\1({simple})$", r"\1\2; \3", text)


def with_one_line_bodies(text):
    return re.sub(r"(?m)^( +)(if .*:)\n\1    (.*)\n(?!\1 )", r"\1\2 \3\n", text)


def with_backslashes(text):
    text = re.sub(r" (=|==|\+=) ", " \\1 \\\\\n  ", text)
    return re.sub(r"\.(step|backward|zero_grad)\(", " \\\\\n.\\1(", text)


# What a fix writes is laid out like the rest, so the layout can be applied before or after it.
UNIFORM_LAYOUTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "latin-1": with_cookie("latin-1", "Größe"),
    "gbk": with_cookie("gbk", "梯度累积"),
    "tabs": indented_by("\t"),
    "two spaces": indented_by("  "),
    "no final newline": str.rstrip,
    "form feed on its own line": lambda text: text.replace(
        "    optimizer = ", "\f\n    optimizer = "
    ),
    "form feed before a definition": lambda text: text.replace("def ", "\fdef "),
    "line separators in a comment": lambda text: text.replace("Größe", "a\u2028b\x85c\fd 😀"),
    "Windows": lambda text: (
        indented_by("\t")(text).replace("\n", "\r\n").rstrip().encode("utf-8-sig")
    ),
}
IRREGULAR_LAYOUTS = {
    "mixed line ends": with_mixed_line_ends,
    "form feeds before statements": lambda text: re.sub(r"(?m)^(?= {8}\w)", "\f", text),
    "semicolons": with_semicolons,
    "trailing semicolons": lambda text: re.sub(r"(?m)\)$", ");", text),
    "one-line bodies": lambda text: with_one_line_bodies(text + "    if model:\n        pass\n"),
    "backslashes": with_backslashes,
    "split calls": lambda text: re.sub(r"(?m)\(\)$", "(\n)", text),
}
NEW_SYNTAX = {
    "3.10 match": "match x:\n    case [first, *_] if first:\n        pass",
    "3.10 parenthesised with": "with (open(x) as a, open(y) as b):\n    pass",
    "3.11 except star": "try:\n    pass\nexcept* OSError:\n    pass",
    "3.11 starred subscript": "shape = x[*y]",
    "3.12 type alias": "type Pair[T] = tuple[T, T]",
    "3.12 generics": "def first[T, *Ts, **P](a: T) -> T:\n    return a",
    "3.12 nested quotes": 'print(f"{"a" + f"{x!r:>{y}}"}")',
    "3.13 type defaults": "class Box[T = int]:\n    pass",
    "3.14 template string": 'print(t"{x} and {y!r:>4}")',
    "3.14 except without parentheses": "try:\n    pass\nexcept OSError, ValueError:\n    pass",
}

each_loop = pytest.mark.parametrize("name", LOOPS)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Gives the findings in some content, and the file's bytes afterwards."""

    def run(content, *options):
        path = tmp_path_factory.mktemp("layout") / "train.py"
        path.write_bytes(as_bytes(content))
        flags = "--isolated", "--no-cache", "--output-format", "json"
        result = CliRunner().invoke(main, ["check", *flags, *options, str(path)])
        assert result.exit_code in (0, 1), result.output
        return json.loads(result.stdout), path.read_bytes()

    return run


@pytest.fixture(scope="module")
def repaired(check):
    """Gives the bytes of some content once fixed, after making sure of its findings."""

    def run(content, codes):
        findings, _ = check(content)
        assert sorted(finding["code"] for finding in findings) == codes
        remaining, fixed = check(content, "--fix", "--unsafe-fixes")
        assert [finding["code"] for finding in remaining] == []
        return fixed

    return run


@pytest.fixture(scope="module")
def plain_repairs(repaired):
    return {name: repaired(text, codes).decode() for name, (codes, text) in LOOPS.items()}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def meaning(content):
    return ast.dump(ast.parse(content))


@each_loop
@pytest.mark.parametrize("layout", UNIFORM_LAYOUTS)
def test_a_fix_keeps_a_uniform_layout_byte_for_byte(name, layout, repaired, plain_repairs):
    (codes, text), lay_out = LOOPS[name], UNIFORM_LAYOUTS[layout]
    assert as_bytes(lay_out(text)) != text.encode()
    assert repaired(lay_out(text), codes) == as_bytes(lay_out(plain_repairs[name]))


@each_loop
@pytest.mark.parametrize("layout", IRREGULAR_LAYOUTS)
def test_an_irregular_layout_gets_the_same_repair(name, layout, repaired, plain_repairs):
    (codes, text), lay_out = LOOPS[name], IRREGULAR_LAYOUTS[layout]
    assert lay_out(text) != text
    fixed = repaired(lay_out(text), codes).decode()
    assert meaning(fixed) == meaning(lay_out(plain_repairs[name]))
    assert re.findall(r"#[^\r\n]*", fixed) == re.findall(r"#.*", plain_repairs[name])
    assert not re.search(r"[ \t]\r?$|\r(?!\n)", fixed, re.MULTILINE), "stray white space"


@each_loop
def test_non_ascii_names_get_the_same_repair(name, repaired, plain_repairs):
    codes, text = LOOPS[name]
    fixed = repaired(renamed(text), codes).decode()
    # A hoisted iterator is named after its loader.
    plain = {**{new: old for old, new in NAMES.items()}, "données_iter": "loader_iter"}
    assert renamed(fixed, plain) == plain_repairs[name]


@pytest.mark.parametrize("syntax", NEW_SYNTAX)
def test_new_syntax_in_the_loop_changes_nothing(syntax, repaired, plain_repairs):
    def with_syntax(text):
        line = "        loss = torch"
        return text.replace(line, f"{indent(NEW_SYNTAX[syntax], ' ' * 8)}\n{line}")

    codes, text = LOOPS["guarded"]
    assert repaired(with_syntax(text), codes).decode() == with_syntax(plain_repairs["guarded"])


@pytest.mark.parametrize("layout", [*UNIFORM_LAYOUTS, *IRREGULAR_LAYOUTS])
def test_a_finding_points_at_its_call(layout, check):
    content = as_bytes({**UNIFORM_LAYOUTS, **IRREGULAR_LAYOUTS}[layout](LOOPS["step outside"][1]))
    [finding], _ = check(content)
    calls = (node for node in ast.walk(ast.parse(content)) if isinstance(node, ast.Call))
    [step] = (call for call in calls if getattr(call.func, "attr", "") == "step")
    assert finding["location"] == {"row": step.lineno, "column": step.col_offset + 1}
    assert finding["end_location"] == {"row": step.end_lineno, "column": step.end_col_offset + 1}


@pytest.mark.parametrize(
    "lines, cause",
    [
        ("        print 'loss', loss", "Python 2"),
        ("        x = x.cuda(async=True)", "Python"),
        ("        mode = 0777", "Python 2"),
        ("<<<<<<< HEAD\n        a = 1\n=======\n        a = 2\n>>>>>>> other", "conflict"),
    ],
)
def test_what_is_not_python_3_is_named_and_left_alone(lines, cause, check):
    text = LOOPS["step outside"][1].replace(
        "        optimizer.step", f"{lines}\n        optimizer.step"
    )
    [finding], after = check(text, "--fix", "--unsafe-fixes")
    assert (finding["code"], finding["location"]["row"]) == ("ACC001", 9)
    assert cause in finding["message"]
    assert after == text.encode()
