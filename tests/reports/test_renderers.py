"""The renderers, on findings made by hand."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import pytest
from click import unstyle

from accumlint.reports import FORMATS, diff, summary
from accumlint.reports.evidence import evidence_lines
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style
from accumlint.text.findings import Edit, Evidence, Finding, Fix, Label, Report, Row, Severity, Span
from accumlint.text.source import Source

LOOP = "\n" * 7 + dedent("""\
    for i, batch in enumerate(loader):
        optimizer.zero_grad()
        model(batch).backward()
        if (i + 1) % accum == 0:
            optimizer.step()
    """)
SAFE_FIX = Fix("Move the call", True, (Edit(Span(42, 68), ""), Edit(Span(150, 150), "moved\n")))
NEUTRAL = replace(SAFE_FIX, changes_training=False)
UNSAFE_FIX = replace(SAFE_FIX, safe=False)


def label(text, part, caption):
    start = text.index(part)
    return Label(Span(start, start + len(part)), caption)


MISPLACED_CLEAR = Finding(
    "ACC101",
    Severity.ERROR,
    "gradients are lost",
    label(LOOP, "optimizer.zero_grad()", "runs on every micro-batch"),
    related=(label(LOOP, "(i + 1) % accum == 0", "once per `accum`"),),
    help="clear after the step",
    evidence=Evidence(
        "with accum = 2",
        (2, 2),
        (Row("zero_grad", (True,) * 4, True), Row("step", (False, True) * 2, False)),
    ),
    fix=SAFE_FIX,
)


def result(*findings, text=LOOP, name="train.py", **report):
    return FileResult(Path(name), Report(findings, **report), Source(text))


def rendered(output_format, *results):
    return unstyle(FORMATS[output_format].render(results))


def excerpt(text, primary, *related):
    finding = Finding("ACC101", Severity.ERROR, "message", primary, related)
    return rendered("full", result(finding, text=text)).split("\n")[3:-3]


def test_full_shows_source_timeline_and_remedy():
    assert rendered("full", result(MISPLACED_CLEAR)) == dedent("""\
        error[ACC101]: gradients are lost
          --> train.py:9:5
           |
         9 |     optimizer.zero_grad()
           |     ^^^^^^^^^^^^^^^^^^^^^ runs on every micro-batch
        11 |     if (i + 1) % accum == 0:
           |        -------------------- once per `accum`
           |
           = with accum = 2    1 2 | 3 4
             zero_grad         x x | x x
             step              . o | . o
        help: clear after the step (fix available with --fix; changes training)

        """)


@pytest.mark.parametrize(
    ("advice", "fix", "line"),
    [
        ("do so", UNSAFE_FIX, "do so (fix available with --fix --unsafe-fixes; changes training)"),
        ("", SAFE_FIX, "Move the call (fix available with --fix; changes training)"),
        ("do so", None, "do so (no automatic fix)"),
    ],
)
def test_the_help_line_says_how_to_get_the_fix(advice, fix, line):
    finding = replace(MISPLACED_CLEAR, help=advice, fix=fix)
    assert rendered("full", result(finding)).splitlines()[-2] == f"help: {line}"


def test_a_file_without_text_has_no_excerpt():
    finding = Finding("ACC001", Severity.ERROR, "cannot be read", Label(Span(0, 0), ""))
    assert rendered("full", result(finding, text="")) == (
        "error[ACC001]: cannot be read\n --> train.py:1:1\n\n"
    )


@pytest.mark.parametrize(
    ("text", "part", "lines"),
    [
        ("\t\tf(\tx)\r\n", "f(\tx)", ["1 |         f(    x)", "  |         ^^^^^^^^ here"]),
        ("损失 = 模型(x)", "模型(x)", ["1 | 损失 = 模型(x)", "  |        ^^^^^^^ here"]),
        ("e\u0301 = f()", "f()", ["1 | e\u0301 = f()", "  |     ^^^ here"]),
        ("'\x1b[2J\u202e'; f()", "f()", [r"1 | '\x1b[2J\u202e'; f()", f"  | {'':17}^^^ here"]),
        ("f()\ng()\n", "f()\n", ["1 | f()", "  | ^^^ here"]),
        ("f(\n", "\n", ["1 | f(", "  |   ^ here"]),
    ],
    ids=["tabs", "wide", "combining", "control", "with its line end", "only a line end"],
)
def test_the_underline_stands_below_its_text(text, part, lines):
    assert excerpt(text, label(text, part, "here")) == lines


def test_an_empty_span_at_the_end_of_the_file_gets_one_mark():
    assert excerpt("f(\n", Label(Span(3, 3), "")) == ["2 |", "  | ^"]


def test_a_long_span_shows_its_first_lines_and_its_last():
    text = "x = clip(\n    a,\n\n    b,\n    c,\n    d,\n) + 1\n"
    assert excerpt(text, label(text, text[4:-5], "here")) == [
        "1 | x = clip(",
        "  |     ^^^^^",
        "2 |     a,",
        "  |     ^^",
        "4 |     b,",
        "  |     ^^",
        "7 | ) + 1",
        "  | ^ here",
    ]


def test_labels_on_one_line_share_it():
    text = "if last: step()"
    assert excerpt(text, label(text, "step()", "call"), label(text, "last", "guard")) == [
        "1 | if last: step()",
        "  |    ---- guard",
        "  |          ^^^^^^ call",
    ]


def test_a_very_long_line_is_cut_around_the_label():
    text = "a" * 5000 + "f()" + "b" * 5000
    assert excerpt(text, label(text, "f()", "here")) == [
        f"1 | ...{'a' * 40}f(){'b' * 117}...",
        f"  | {'':43}^^^ here",
    ]


def test_evidence_stays_aligned_past_nine_micro_batches():
    evidence = Evidence("N", (8, 2), (Row("优化器", (False,) * 7 + (True, False, True), False),))
    assert list(evidence_lines(evidence, Style.RED)) == [
        "N          1  2  3  4  5  6  7  8 |  9 10",
        "优化器     .  .  .  .  .  .  .  o |  .  o",
    ]


def test_concise_has_one_line_per_finding():
    warning = replace(MISPLACED_CLEAR, severity=Severity.WARNING, fix=UNSAFE_FIX)
    note = replace(MISPLACED_CLEAR, severity=Severity.NOTE, fix=None)
    assert rendered("concise", result(MISPLACED_CLEAR, warning, note)).splitlines() == [
        "train.py:9:5: error[ACC101]: gradients are lost [--fix]",
        "train.py:9:5: warning[ACC101]: gradients are lost [--fix --unsafe-fixes]",
        "train.py:9:5: note[ACC101]: gradients are lost",
    ]


def test_names_and_messages_cannot_steer_the_terminal():
    finding = replace(MISPLACED_CLEAR, message="a\nb\x07", fix=None)
    assert rendered("concise", result(finding, name="\x1b[2J\n\udcff.py")) == (
        "\\x1b[2J\\n\\udcff.py:9:5: error[ACC101]: a\\nb\\x07\n"
    )


def test_json_has_ruffs_keys():
    def place(row, column, end_row, end_column):
        return {
            "cell": None,
            "location": {"row": row, "column": column},
            "end_location": {"row": end_row, "column": end_column},
        }

    assert json.loads(rendered("json", result(MISPLACED_CLEAR))) == [
        {
            "code": "ACC101",
            "severity": "error",
            "message": "gradients are lost",
            "filename": str(Path.cwd() / "train.py"),
            **place(9, 5, 9, 26),
            "related": [{"message": "once per `accum`", **place(11, 8, 11, 28)}],
            "fix": {
                "applicability": "safe",
                "message": "Move the call",
                "changes_training": True,
                "edits": [
                    {"content": "", **place(9, 1, 10, 1)},
                    {"content": "moved\n", **place(13, 1, 13, 1)},
                ],
            },
        }
    ]


def test_json_without_findings_is_an_empty_list():
    assert rendered("json", result()) == "[]\n"


def changed(name, old, new):
    return FileResult(Path(name), source=Source.decode(new), unfixed=Source.decode(old))


def test_the_diff_leaves_out_unchanged_files():
    patch = diff.as_patch([result(), changed("src/a.py", b"a\nb\n", b"a\nc\n")])
    assert patch == b"--- a/src/a.py\n+++ b/src/a.py\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"


def test_the_diff_for_a_terminal_is_decoded_and_harmless():
    head = b"# coding: latin-1\r\n"
    text = diff.for_terminal([changed("a.py", head + b"\xe9\r\n", head + b"\x1b[2J")])
    assert unstyle(text).splitlines() == [
        "--- a/a.py",
        "+++ b/a.py",
        "@@ -1,2 +1,2 @@",
        " # coding: latin-1",
        "-é",
        "+\\x1b[2J",
        "\\ No newline at end of file",
    ]


AWKWARD_CHANGES = {
    "crlf.py": (b"a\r\nb\r\n", b"b\r\na\r\n"),
    "mixed.py": (b"a\r\nb\nc\rd\n", b"a\r\nc\rb\nd\n"),
    "unterminated.py": (b"a\nb", b"a\nb\nc"),
    "unterminated_context.py": (b"a\nb", b"c\nb"),
    "form_feed.py": (b"a\x0cb\n", b"a\x0cc\n"),
    "bom.py": (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfb\n"),
    "latin.py": (b"# coding: latin-1\n\xe9\n", b"# coding: latin-1\n\xe8\n"),
    "two words é.py": (b"a\n", b"b\n"),
    'quote"tab\tnew\nline.py': (b"a\n", b"b\n"),
}


@pytest.mark.parametrize("command", [["git", "apply"], ["patch", "-p1"]], ids=" ".join)
def test_the_diff_applies_byte_for_byte(command, tmp_path, monkeypatch):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    monkeypatch.chdir(tmp_path)
    for name, (old, _) in AWKWARD_CHANGES.items():
        Path(name).write_bytes(old)
    patch = diff.as_patch([changed(name, *change) for name, change in AWKWARD_CHANGES.items()])
    subprocess.run(command, input=patch, check=True, env={"PATH": os.environ["PATH"]})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: new for name, (_, new) in AWKWARD_CHANGES.items()
    }


def test_the_diff_names_the_file_behind_a_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link.py").symlink_to("real.py")
    assert diff.as_patch([changed("link.py", b"a\n", b"b\n")]).startswith(b"--- a/real.py\n")


UNSCALED = replace(MISPLACED_CLEAR, severity=Severity.WARNING, fix=UNSAFE_FIX)
UNREAD = result(loops=1, unread=(label(LOOP, "for", "it ran out of fuel"),))
PARTLY_FIXED = replace(result(UNSCALED, loops=1), applied=(MISPLACED_CLEAR,))


@pytest.mark.parametrize(
    ("results", "options", "line"),
    [
        ([], {}, "Checked no files: found no Python file that is not excluded."),
        ([replace(result(), error="oops")], {}, "Checked 0 files and 0 loops. Failed on 1 file."),
        ([result(loops=2), result()], {}, "Checked 2 files and 2 loops. Found no faults."),
        (
            [result(UNSCALED, MISPLACED_CLEAR, MISPLACED_CLEAR, loops=1)],
            {},
            "Checked 1 file and 1 loop. Found 2 errors, 1 warning. "
            "2 fixable with --fix, 1 fixable with --fix --unsafe-fixes.",
        ),
        (
            [PARTLY_FIXED],
            {},
            "Checked 1 file and 1 loop. Fixed 1 fault (changes training), leaving 1 warning. "
            "1 fixable with --fix --unsafe-fixes.",
        ),
        (
            [replace(PARTLY_FIXED, report=Report(loops=1))],
            {"preview": True},
            "Checked 1 file and 1 loop. Would fix 1 fault (changes training), leaving none.",
        ),
        (
            [replace(result(loops=1), applied=(MISPLACED_CLEAR, replace(UNSCALED, fix=NEUTRAL)))],
            {},
            "Checked 1 file and 1 loop. Fixed 2 faults (1 changing training), leaving none.",
        ),
        (
            [UNREAD],
            {},
            "Checked 1 file and 1 loop. 1 other loop not understood (see --verbose). "
            "Found no faults in what was judged.",
        ),
        (
            [UNREAD],
            {"verbose": True},
            "Checked 1 file and 1 loop. 1 other loop not understood. "
            "Found no faults in what was judged.",
        ),
    ],
    ids=[
        "nothing",
        "failure",
        "clean",
        "findings",
        "fixed",
        "preview",
        "mixed",
        "unread",
        "verbose",
    ],
)
def test_the_last_line(results, options, line):
    assert unstyle(summary.last_line(results, **options)) == f"{line}\n"


def test_unread_loops_are_listed_with_their_reasons():
    assert summary.unread_loops([UNREAD]) == (
        "train.py:8:1: loop not understood: it ran out of fuel\n"
    )


def test_applied_fixes_are_listed():
    assert unstyle(summary.changes([PARTLY_FIXED])) == (
        "train.py: fixed[ACC101]: Move the call (changes training)\n"
    )
