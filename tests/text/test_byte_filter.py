"""The byte filter hides no fixture's finding. The harness asserts the same of each case."""

import re
from pathlib import Path

import pytest

from accumlint.text.byte_filter import may_train

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_each_faulty_fixture_passes():
    fixtures = {path: path.read_bytes() for path in FIXTURES.rglob("*.py")}
    faulty = [path for path, data in fixtures.items() if b'EXPECTED_FINDINGS = ["' in data]
    assert len(faulty) > len(fixtures) / 2
    assert [path for path in faulty if not may_train(_without_prose(fixtures[path]))] == []


@pytest.mark.parametrize(
    "code",
    [
        b"import torch\nmodel = torch.nn.Linear(1, 1)",
        b"for batch in loader:\n    print(batch)",
        b"import os  # noqa: F401",
    ],
    ids=["a model", "a plain loop", "another linter's comment"],
)
def test_code_that_no_rule_reads_is_held_back(code):
    assert not may_train(code)


def _without_prose(data):
    """A word in a docstring or a comment would open the filter by accident."""
    return re.sub(rb'""".*?"""|#[^\n]*', b"", data, flags=re.DOTALL)
