"""A fix is one for all arms, and building it never costs a finding."""

import pytest
from commands import UNCLEARED

from accumlint import Options, check_text, fix_text
from accumlint.checker import fix_search

TWO_ARMS = """\
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    if args.fp16:
        scaler.scale(loss).backward()
    else:
        loss.backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
"""


def test_either_arms_fix_mends_both():
    result = check_text(TWO_ARMS)
    first, second = result.findings
    assert first.fix == second.fix
    assert result.source.edited(first.fix.edits).text.count("loss / accum") == 2
    assert len(fix_text(TWO_ARMS, options=Options(unsafe_fixes=True)).applied) == 2


def test_a_suppressed_arm_is_left_as_it_is():
    text = TWO_ARMS.replace("  loss.backward()", "  loss.backward()  # noqa: ACC201")
    fixed = fix_text(text, options=Options(unsafe_fixes=True)).fixed_text
    assert fixed == text.replace("scale(loss)", "scale(loss / accum)")


@pytest.fixture
def broken_proofs(monkeypatch):
    monkeypatch.setattr(fix_search.proofs, "obstacles", lambda *_: 1 / 0)


def test_an_exception_in_a_fix_leaves_its_finding_without_one(broken_proofs, monkeypatch):
    monkeypatch.delenv(fix_search.STRICT)
    (finding,) = check_text(UNCLEARED.decode()).findings
    assert (finding.code, finding.fix) == ("ACC102", None)
    assert "internal error" in finding.help


def test_under_test_that_exception_is_raised(broken_proofs):
    with pytest.raises(ZeroDivisionError):
        check_text(UNCLEARED.decode())
