'''Cases are snippets of Python, with each expected finding marked on its line.

To add one, put a `Case` in a call of `cases` in its rule's file, `test_<rule's module>.py`:

    test_faults = cases(
        Case(
            "the reason for the case, which is its id",
            """
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                optimizer.step()
            """,
            safe="""
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            """,
        ),
    )

A marker ends the line on which the finding starts, and may list several findings, as in
`# error: ACC101, warning: ACC201`. Markers are removed before the snippet is linted. Any finding
without one fails, so a snippet without markers must lint clean.

A case with a finding states its fix, or `no_fix`. Each fix that is offered
must parse, clear its finding, bring in no other and keep all comments, and
a second round of fixing must change nothing. A snippet with a finding must pass the byte filter.
'''

import ast
import io
import re
import tokenize
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from textwrap import dedent

import pytest

from accumlint.checker.linter import check_source, fix_source
from accumlint.config.catalogue import built_in_rules
from accumlint.config.context import Context
from accumlint.text.reading import passes_filter
from accumlint.text.source import Source

DEFAULT_CODES = frozenset(rule.code for rule in built_in_rules() if rule.default)

_FINDING = r"(error|warning|note): (ACC\d{3})"
_MARKER = re.compile(rf"  # {_FINDING}(?:, {_FINDING})*$", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    reason: str
    code: str
    _: KW_ONLY
    # The snippet after `--fix`.
    safe: str | None = None
    # The snippet after `--fix --unsafe-fixes`. Without `safe`, plain `--fix` must change nothing.
    unsafe: str | None = None
    # No fix of either grade may be offered.
    no_fix: bool = False
    # A part of one finding's message.
    says: str = ""
    # A part of one finding's help, which says what stands in the way of a safe fix.
    obstacle: str = ""
    # Whether a loop is listed as not understood. Silence proves little about such a loop.
    unread: bool = False
    # Opt-in rules to run beside the default ones.
    select: tuple[str, ...] = ()
    # The project's other files, by path, and the snippet's own place among them.
    files: Mapping[str, str] = field(default_factory=dict)
    path: str = "train.py"
    roles: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self):
        return _MARKER.sub("", _block(self.code))

    @property
    def expected(self):
        """The row, code and severity of each marked finding."""
        return sorted(
            (row, code, severity)
            for row, line in enumerate(_block(self.code).splitlines(), start=1)
            if (marker := _MARKER.search(line))
            for severity, code in re.findall(_FINDING, marker[0])
        )


def cases(*listed, select=()):
    """A test of each case. `select` names opt-in rules to run on all of them."""

    @pytest.mark.parametrize("case", listed, ids=lambda case: case.reason)
    def test(case, request):
        path = _write_project(case, request.getfixturevalue("tmp_path")) if case.files else None
        check(case, Context(DEFAULT_CODES | {*select, *case.select}, path, case.roles))

    test.cases = listed
    return test


def check(case, context):
    source = Source(case.text)
    report = check_source(source, context)
    found = sorted(
        (source.position(finding.primary.span.start)[0], finding.code, str(finding.severity))
        for finding in report.findings
    )
    messages = "\n".join(f"{finding.code}: {finding.message}" for finding in report.findings)
    assert found == case.expected, messages
    assert case.says in messages
    assert case.obstacle in "\n".join(finding.help for finding in report.findings)
    assert not found or case.safe or case.unsafe or case.no_fix, "state the fix, or `no_fix`"
    assert bool(report.unread) == case.unread, report.unread
    if found:
        assert passes_filter(source.encode(), case.roles), "the byte filter hides this finding"

    fixable = [finding for finding in report.findings if finding.fix]
    assert not (case.no_fix and fixable), fixable[0].fix.title
    for finding in fixable:
        _check_one_fix(source, context, report, finding)
    if case.safe:
        assert _fixed(source, context, unsafe=False) == _block(case.safe)
    elif case.unsafe:
        assert not any(finding.fix.safe for finding in fixable), "the fix is graded safe"
    if case.unsafe:
        assert _fixed(source, context, unsafe=True) == _block(case.unsafe)
    elif case.safe:
        assert _fixed(source, context, unsafe=True) == _block(case.safe), "state the unsafe fix"


def _check_one_fix(source, context, report, finding):
    """An editor applies a fix on its own."""
    edited = source.edited(finding.fix.edits)
    _check_intact(source, edited)
    before, after = _codes(report), _codes(check_source(edited, context))
    assert after[finding.code] < before[finding.code], f"the finding remains in:\n{edited.text}"
    assert (after - before).keys().isdisjoint(DEFAULT_CODES), f"a new fault in:\n{edited.text}"


def _fixed(source, context, *, unsafe):
    fixed = fix_source(source, context, unsafe=unsafe)
    _check_intact(source, fixed.source)
    # The report is of the fixed text, so it lists what a second round would apply.
    pending = [f.code for f in fixed.report.findings if f.fix and (unsafe or f.fix.safe)]
    assert not pending, f"fixing does not converge:\n{fixed.source.text}"
    return fixed.source.text


def _check_intact(source, edited):
    ast.parse(edited.text)
    assert not _comments(source) - _comments(edited), f"a comment is lost in:\n{edited.text}"


def _comments(source):
    tokens = tokenize.generate_tokens(io.StringIO(source.text).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)


def _codes(report):
    return Counter(finding.code for finding in report.findings)


def _write_project(case, root):
    # Imports are looked for no higher than the directory that has `pyproject.toml`.
    for name, text in {"pyproject.toml": "", **case.files, case.path: case.text}.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_block(text))
    return root / case.path


def _block(text):
    return dedent(text).removeprefix("\n")
