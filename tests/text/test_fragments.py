"""A text that is indented as a whole is checked and fixed as if it were not."""

from textwrap import indent

import pytest
from commands import BOTH, accumlint
from rules.harness import DEFAULT_CODES

from accumlint.checker.linter import check_source, fix_source
from accumlint.config.context import Context
from accumlint.text.source import Source

from .test_odd_layouts import LOOPS

CONTEXT = Context(DEFAULT_CODES, None, {})
TEXTS = {
    **{name: text for name, (_, text) in LOOPS.items()},
    "a bare loop": """\
for x, y in loader:
    criterion(model(x), y).backward()
    optimizer.step()
""",
}
CYCLED = """\
import itertools
from torch.utils.data import DataLoader

loader = DataLoader(dataset, shuffle=True)
batches = itertools.cycle(loader)
for step in range(steps):
    x, y = next(batches)
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
"""
PASTES = {
    "eight spaces": lambda text: indent(text, " " * 8),
    "tabs": lambda text: indent(text.replace("    ", "\t"), "\t"),
    "CRLF": lambda text: indent(text, "  ").replace("\n", "\r\n"),
    "CR": lambda text: indent(text, "  ").replace("\n", "\r"),
    "comments at column 0": lambda text: f"# pasted\n\n\n\n{indent(text, '    ')}# end",
    "a long string": lambda text: f'    note = """\ndef a():\n  b"""\n{indent(text, "    ")}',
}


def found(text):
    findings = check_source(Source(text), CONTEXT).findings
    return [
        (f.code, "".join(text[f.primary.span.start : f.primary.span.end].split())) for f in findings
    ]


def fixed(text):
    return fix_source(Source(text), CONTEXT, unsafe=True).source.text


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", TEXTS)
def test_findings_and_fixes_are_those_of_the_dedented_text(name, paste):
    text, pasted = TEXTS[name], PASTES[paste]
    assert found(pasted(text)) == found(text) != []
    assert fixed(pasted(text)) == pasted(fixed(text))


def test_a_definition_that_a_fix_adds_is_indented_too():
    pasted = PASTES["eight spaces"]
    assert fixed(pasted(CYCLED)) == pasted(fixed(CYCLED)) != pasted(CYCLED)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        pytest.param("  import torch\nloss.backward()\n", 1, id="a stray indent"),
        pytest.param("  loss.backward()\nelse:\n  pass\n", 1, id="the rest of an if"),
        pytest.param("    a = 1\n    loss.backward()\n  b = 2\n", 3, id="a later line stands out"),
        pytest.param("    a = 1\n    loss.backward(]\n", 2, id="a syntax error"),
    ],
)
def test_a_broken_text_is_still_unreadable(text, row):
    source = Source(text)
    [finding] = check_source(source, CONTEXT).findings
    assert (finding.code, source.position(finding.primary.span.start)[0]) == ("ACC001", row)


def test_standard_input_keeps_its_indentation():
    text = BOTH.decode()
    run = accumlint(
        "check", "--isolated", "--fix", "--unsafe-fixes", "-", stdin=indent(text, "    ")
    )
    assert (run.exit_code, run.stdout) == (0, indent(fixed(text), "    "))
