"""The command line, end to end through the real engine."""

import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner
from commands import (
    BOTH,
    CLEAN,
    CORRECT,
    ONE_LOOP,
    UNCLEARED,
    UNSCALED,
    accumlint,
    findings,
    in_process_of_its_own,
    last_line,
    write,
)

from accumlint.cli import main
from accumlint.config.catalogue import rules
from accumlint.reports import FORMATS

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

WASTEFUL = b"""\
    for x, y in loader:
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss
    print(total)
"""


def test_a_correct_loop_passes():
    write(CORRECT)
    run = accumlint("check", "--isolated", "--no-cache")
    assert (run.exit_code, run.stdout, run.stderr) == (0, CLEAN, "")


def test_findings_fail_the_run_and_change_nothing():
    path = write(BOTH)
    run = accumlint("check", "--unsafe-fixes")
    assert (run.exit_code, run.stderr, path.read_bytes()) == (1, "", BOTH)
    assert last_line(run.stdout) == (
        f"{ONE_LOOP} Found 1 error, 1 warning. "
        "1 fixable with --fix, 1 fixable with --fix --unsafe-fixes."
    )


@pytest.mark.parametrize(("level", "status"), [("note", 1), ("warning", 1), ("error", 0)])
def test_fail_on_sets_the_severity_that_fails(level, status):
    write(UNSCALED)
    assert accumlint("check", "--fail-on", level).exit_code == status


@pytest.mark.parametrize(
    ("arguments", "codes"),
    [
        ("--select ACC2", ["ACC201"]),
        ("--select ACC101,ACC102 --select missing-loss-scaling", ["ACC102", "ACC201"]),
        ("--select ACC102 --extend-select ACC201", ["ACC102", "ACC201"]),
        ("--ignore missing-zero-grad", ["ACC201"]),
    ],
)
def test_rules_can_be_selected(arguments, codes):
    write(BOTH)
    assert sorted(code for _, code in findings(*arguments.split())) == codes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check gone.py", "Invalid value for '[PATH]...': Path 'gone.py' does not exist."),
        (
            "check --ignore ACC1011",
            "unknown rule 'ACC1011'; the nearest is ACC101 (zero-grad-in-window)",
        ),
        ("explain 501", "unknown rule '501'; the nearest is ACC501 (loader-iterator-recreated)"),
        ("check --fix --add-ignore", "--add-ignore and --fix exclude each other"),
        ("check --no-baseline --baseline b", "--baseline and --no-baseline exclude each other"),
        ("check --write-baseline b -", "--write-baseline and standard input exclude each other"),
        ("check - .", "standard input cannot be checked together with other paths"),
        ("check --diff --output-format json", "--diff and --output-format json exclude each other"),
    ],
)
def test_wrong_usage(arguments, message):
    run = accumlint(*arguments.split())
    assert (run.exit_code, run.stdout, last_line(run.stderr).partition(": ")[2]) == (2, "", message)


def test_checking_no_file_is_said_aloud():
    write(BOTH, "build/train.py")
    for arguments in ([], ["--force-exclude", "build/train.py"]):
        run = accumlint("check", *arguments)
        assert (run.exit_code, run.stdout) == (
            0,
            "Checked no files: found no Python file that is not excluded.\n",
        )


def test_json_has_standard_output_to_itself(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    write(CORRECT)
    run = accumlint("check", "--output-format", "json")
    assert (run.stdout, run.stderr) == ("[]\n", CLEAN)


def test_the_working_directorys_configured_format_gives_way_to_options():
    write('output-format = "gitlab"', "accumlint.toml")
    write('output-format = "github"', "src/accumlint.toml")
    write(UNCLEARED, "src/train.py")

    def printed(*arguments):
        return accumlint("check", "src", *arguments).stdout

    assert json.loads(printed())[0]["check_name"] == "ACC102"
    assert printed("--output-format", "concise").startswith("src/train.py:4:9: ")
    assert printed("--isolated").startswith("error[ACC102]: ")
    assert printed("--diff").startswith("--- a/src/train.py")
    assert printed("--statistics").startswith("1  ACC102  ")


@pytest.mark.parametrize("wrong", ['output-format = "jsn"', 'baseline = "gone.json"'])
def test_a_wrong_configuration_does_not_swallow_standard_input(wrong):
    write(wrong, "accumlint.toml")
    run = accumlint("check", "--fix", "-", stdin=UNCLEARED)
    assert (run.exit_code, run.stdout_bytes) == (2, UNCLEARED)


def test_fix_applies_safe_fixes_and_unsafe_ones_on_request():
    path = write(BOTH)
    run = accumlint("check", "--fix")
    assert (run.exit_code, path.read_bytes()) == (1, UNSCALED)
    assert last_line(run.stdout) == (
        f"{ONE_LOOP} Fixed 1 fault (changes training), leaving 1 warning. "
        "1 fixable with --fix --unsafe-fixes."
    )
    run = accumlint("check", "--fix", "--unsafe-fixes")
    assert (run.exit_code, path.read_bytes()) == (0, CORRECT)


def test_fix_does_not_touch_a_correct_file():
    path = write(CORRECT)
    os.utime(path, (0, 0))
    assert accumlint("check", "--fix").stdout == CLEAN
    assert path.stat().st_mtime == 0


@pytest.mark.parametrize(
    "saved",
    [
        lambda code: code.replace(b"\n", b"\r\n"),
        lambda code: b"\xef\xbb\xbf" + code,
        lambda code: b"# coding: latin-1\n# caf\xe9\n" + code,
        lambda code: code.rstrip(),
    ],
    ids=["CRLF", "BOM", "latin-1", "no final newline"],
)
def test_fix_and_diff_keep_the_way_a_file_was_saved(saved):
    fixed, patched = write(saved(BOTH), "fixed.py"), write(saved(BOTH), "patched.py")
    accumlint("check", "--fix", "--unsafe-fixes", "fixed.py")
    patch = accumlint("check", "--diff", "--unsafe-fixes", "patched.py").stdout_bytes
    subprocess.run(["git", "apply"], input=patch, check=True, env={"PATH": os.environ["PATH"]})
    assert fixed.read_bytes() == patched.read_bytes() == saved(CORRECT)


def test_a_failed_write_keeps_the_findings_and_the_other_files_are_fixed():
    locked, other = write(UNCLEARED, "locked.py"), write(UNCLEARED, "other.py")
    locked.chmod(0o444)
    run = accumlint("check", "--fix")
    assert (run.exit_code, run.stderr) == (
        2,
        "error: locked.py: changes not written: it is read-only\n",
    )
    assert (locked.read_bytes(), other.read_bytes()) == (UNCLEARED, CORRECT)
    assert findings("--fix") == [("locked.py", "ACC102")]


def test_diff_writes_nothing_and_is_never_coloured_in_a_pipe(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    path = write(UNCLEARED)
    run = accumlint("check", "--diff", "--fix")
    assert (run.exit_code, path.read_bytes()) == (1, UNCLEARED)
    assert run.stdout.splitlines() == [
        "--- a/train.py",
        "+++ b/train.py",
        "@@ -4,3 +4,4 @@",
        "         (loss / accum).backward()",
        "         if (i + 1) % accum == 0:",
        "             optimizer.step()",
        "+            optimizer.zero_grad()",
    ]
    assert run.stderr == f"{ONE_LOOP} Would fix 1 fault (changes training), leaving none.\n"


@pytest.mark.parametrize(("content", "status"), [(CORRECT, 0), (UNSCALED, 1)], ids=["ok", "unsafe"])
def test_an_empty_diff_fails_only_if_findings_remain(content, status):
    write(content)
    run = accumlint("check", "--diff")
    assert (run.exit_code, run.stdout) == (status, "")


def test_standard_input_is_checked_under_its_given_name():
    assert findings("-", stdin=UNCLEARED) == [("-", "ACC102")]
    assert findings("--stdin-filename", "new.py", stdin=UNCLEARED) == [("new.py", "ACC102")]


@pytest.mark.parametrize(
    ("name", "given", "returned", "status"),
    [
        ("train.py", UNCLEARED, CORRECT, 0),
        ("train.py", UNSCALED, UNSCALED, 1),
        ("train.py", b"\xff no training\r\n", b"\xff no training\r\n", 0),
        ("train.py", UNCLEARED + b"(", UNCLEARED + b"(", 1),
        ("build/train.py", UNCLEARED, UNCLEARED, 0),
    ],
    ids=["fixed", "unsafe", "not parsed", "broken", "excluded"],
)
def test_fixing_standard_input_always_returns_the_source(name, given, returned, status):
    on_disk = write(b"on disk", name)
    run = accumlint("check", "--fix", "--force-exclude", "--stdin-filename", name, "-", stdin=given)
    assert (run.exit_code, run.stdout_bytes, on_disk.read_bytes()) == (status, returned, b"on disk")


def test_each_bad_file_gets_one_finding_whatever_is_selected():
    write(CORRECT + b"print 'done'\n", "python2.py")
    write(b"# coding: klingon\n" + CORRECT, "cookie.py")
    write(b"print 'no training here'\n", "unrelated.py")
    write(b"{}", "notes.ipynb")
    write(UNCLEARED)
    Path("dangling.py").symlink_to("nowhere")
    assert findings(".", "notes.ipynb", "--select", "ACC102", "--ignore", "ACC001") == [
        ("cookie.py", "ACC001"),
        ("dangling.py", "ACC001"),
        ("notes.ipynb", "ACC001"),
        ("python2.py", "ACC001"),
        ("train.py", "ACC102"),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dangling.py", "could not read: No such file or directory"),
        ("cookie.py", "could not decode: unknown encoding: klingon"),
        ("notes.ipynb", "could not read the notebook: it has no list of `cells`"),
    ],
)
def test_a_bad_file_fails_the_run_with_its_cause(name, message):
    Path("dangling.py").symlink_to("nowhere")
    write(b"# coding: klingon\n" + CORRECT, "cookie.py")
    write(b"{}", "notes.ipynb")
    run = accumlint("check", "--output-format", "concise", ".", "notes.ipynb")
    [line] = [line for line in run.stdout.splitlines() if line.startswith(name)]
    assert (run.exit_code, line) == (1, f"{name}:1:1: error[ACC001]: {message}")


def test_an_internal_error_outside_any_file_is_not_taken_for_findings(monkeypatch):
    monkeypatch.setattr("accumlint.reports.summary.last_line", lambda *_, **__: 1 / 0)
    run = accumlint("check")
    assert (run.exit_code, last_line(run.stderr)) == (
        2,
        "error: internal error: ZeroDivisionError('division by zero')",
    )


@pytest.mark.parametrize("comment", [b"# accumlint: ignore[ACC201]", b"# noqa: ACC201"])
def test_a_suppressed_finding_is_neither_reported_nor_fixed(comment):
    content = UNSCALED.replace(b"backward()", b"backward()  " + comment)
    path = write(content)
    run = accumlint("check", "--fix", "--unsafe-fixes")
    assert (run.exit_code, run.stdout, path.read_bytes()) == (0, CLEAN, content)


def test_explain_prints_a_page_by_code_or_name():
    for rule in rules():
        for word in (rule.code, rule.name):
            run = accumlint("explain", word)
            assert (run.exit_code, run.stdout) == (0, rule.page.strip() + "\n")


def test_explain_lists_the_rules():
    listed = [line.split(maxsplit=2) for line in accumlint("explain").stdout.splitlines()]
    assert listed == [
        [rule.code, rule.name, rule.summary + ("" if rule.default else " (opt-in)")]
        for rule in rules()
    ]


def test_every_command_is_listed_and_has_help():
    listed = accumlint("--help").stdout.partition("Commands:\n")[2]
    names = [line.split()[0] for line in listed.splitlines()]
    assert names == ["check", "explain", "show", "accumulate", "verify", "server"]
    assert [accumlint(name, "--help").exit_code for name in names] == [0] * len(names)


def test_statistics_count_each_rule_with_the_most_frequent_first():
    write(BOTH)
    write(UNSCALED, "other.py")
    run = accumlint("check", "--statistics")
    assert (run.exit_code, run.stdout.splitlines()[:-1]) == (
        1,
        [
            "2  ACC201  missing-loss-scaling  2 fixable",
            "1  ACC102  missing-zero-grad     1 fixable",
        ],
    )
    rows = json.loads(accumlint("check", "--statistics", "--output-format", "json").stdout)
    assert rows[0] == {
        "code": "ACC201",
        "name": "missing-loss-scaling",
        "count": 2,
        "fixable_count": 2,
    }


def test_a_fix_that_only_saves_memory_is_never_said_to_change_training():
    write(b"def train(model, loader, optimizer):\n    total = 0\n" + WASTEFUL)
    for name in FORMATS:
        run = accumlint("check", "--fail-on", "note", "--output-format", name)
        assert (run.exit_code, "changes training" in run.output) == (1, False)
    [item] = json.loads(accumlint("check", "--output-format", "json").stdout)
    assert item["fix"]["changes_training"] is False
    lines = accumlint("check", "--fix", "--unsafe-fixes").stdout.splitlines()
    assert ["(training stays the same)" in line for line in lines] == [True, True]


def test_version():
    assert accumlint("--version").stdout == f"accumlint {version('accumlint')}\n"


def test_a_name_that_the_terminal_cannot_encode_is_escaped():
    write(UNCLEARED, "训.py")
    run = in_process_of_its_own(
        "check", "--output-format", "concise", environment={"PYTHONIOENCODING": "latin-1"}
    )
    assert (run.returncode, run.stdout.partition(":")[0]) == (1, "\\u8bad.py")


@pytest.mark.parametrize(
    ("environment", "coloured"),
    [
        ({}, False),
        ({"FORCE_COLOR": "1"}, True),
        ({"FORCE_COLOR": "0"}, False),
        ({"FORCE_COLOR": "1", "NO_COLOR": "1"}, False),
    ],
    ids=str,
)
def test_colour_in_a_pipe(environment, coloured):
    write(UNCLEARED)
    assert ("\x1b[" in CliRunner(env=environment).invoke(main, ["check"]).stdout) == coloured


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("arguments", "environment", "start"),
    [
        ([], {}, b"\x1b[1;31merror[ACC102]\x1b[0m"),
        ([], {"NO_COLOR": "1"}, b"error[ACC102]"),
        ([], {"TERM": "dumb"}, b"error[ACC102]"),
        (["--diff"], {}, b"\x1b[1m--- a/train.py\x1b[0m"),
    ],
    ids=["full", "NO_COLOR", "dumb", "diff"],
)
def test_colour_on_a_terminal(arguments, environment, start):
    write(UNCLEARED)
    screen, terminal = os.openpty()
    try:
        in_process_of_its_own("check", *arguments, stdout=terminal, environment=environment)
        os.write(terminal, b"." * len(start))  # so that the read cannot block
        assert os.read(screen, len(start)) == start
    finally:
        os.close(screen)
        os.close(terminal)
