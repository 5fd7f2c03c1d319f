"""Adopting accumlint in an old project: baselines and `--add-ignore`."""

import json
import subprocess
from pathlib import Path

import pytest
from commands import (
    BOTH,
    CORRECT,
    ONE_LOOP,
    UNCLEARED,
    UNSCALED,
    accumlint,
    codes,
    findings,
    last_line,
    notebook_of,
    write,
)

from accumlint import Options, check_paths, fix_text

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

BASELINE = ("--baseline", "known.json")


def record(*arguments):
    run = accumlint("check", "--write-baseline", "known.json", *arguments)
    assert run.exit_code == 0, run.output
    return json.loads(Path("known.json").read_text())


def listed(document):
    return [(entry["path"], entry["code"]) for entry in document["findings"]]


def test_a_baseline_lists_findings_without_positions():
    write(UNSCALED, "src/train.py")
    entry = {
        "path": "src/train.py",
        "code": "ACC201",
        "scope": "train",
        "source": "loss.backward()",
    }
    assert record() == {"version": 1, "findings": [entry]}


@pytest.mark.parametrize(
    "change",
    [
        lambda code: b"import os\n\n\n" + code,
        lambda code: code.replace(b"    ", b"\t").replace(b"\n", b"\r\n"),
        lambda code: code.replace(b"def train", b"def fit"),
        lambda code: code.replace(b"backward()", b"backward(  # now\n)"),
    ],
    ids=["moved", "tabs and CRLF", "renamed", "wrapped"],
)
def test_a_baseline_survives(change):
    write(BOTH)
    record()
    write(change(BOTH))
    run = accumlint("check", *BASELINE)
    assert (run.exit_code, run.output) == (
        0,
        f"{ONE_LOOP} Found no new faults. 2 in the baseline.\n",
    )


def test_a_copy_of_a_known_fault_is_new_and_is_reported_at_the_copy():
    write(UNSCALED)
    record()
    write(UNSCALED.replace(b"def train", b"def tune") + UNSCALED)
    run = accumlint("check", "--output-format", "json", *BASELINE)
    rows = [item["location"]["row"] for item in json.loads(run.stdout)]
    assert (run.exit_code, rows) == (1, [4])


def test_a_baseline_covers_notebooks_and_broken_files_from_any_directory(monkeypatch):
    write(notebook_of(BOTH), "src/train.ipynb")
    write(CORRECT + b"print 'done'", "src/old.py")
    record()
    write(notebook_of(b"import os", BOTH), "src/train.ipynb")
    monkeypatch.chdir("src")
    assert findings("--baseline", "../known.json") == []


def test_stale_entries_are_reported_and_do_not_fail_the_run():
    write(BOTH)
    gone = write(UNCLEARED, "gone.py")
    record()
    write(UNSCALED)
    gone.unlink()
    run = accumlint("check", *BASELINE)
    assert (run.exit_code, run.stderr.splitlines()) == (
        0,
        [
            "gone.py: stale[ACC102]: no longer found at `(loss / accum).backward()`",
            "train.py: stale[ACC102]: no longer found at `loss.backward()`",
            "Run with --write-baseline to drop the stale entries.",
        ],
    )
    assert listed(record()) == [("train.py", "ACC201")]


def test_what_a_run_did_not_look_at_is_neither_stale_nor_dropped():
    write(BOTH)
    write(UNCLEARED, "other.py")
    whole = record()
    for part in (["train.py"], ["--select", "ACC201"]):
        assert accumlint("check", *BASELINE, *part).stderr == ""
        assert record(*part) == whole
    write(BOTH + b"(")
    assert accumlint("check", *BASELINE).stderr == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOTH, "not a baseline: it is not valid JSON"),
        (b"[]", "not a baseline: it needs a `version`"),
        (b'{"version": "1.0.3", "name": "app"}', "not a baseline: it needs a `version`"),
        (b'{"version": 1, "findings": [{"path": "a"}]}', "not a baseline: it needs a `version`"),
        (
            b'{"version": 2, "findings": []}',
            "this baseline has format 2, and this accumlint reads 1",
        ),
    ],
)
@pytest.mark.parametrize("option", ["--baseline", "--write-baseline"])
def test_another_file_is_neither_read_nor_overwritten(option, content, message):
    path = write(content, "other")
    run = accumlint("check", option, "other")
    assert (run.exit_code, path.read_bytes()) == (2, content)
    assert run.stderr.startswith(f"error: other: {message}")


@pytest.mark.parametrize(
    ("option", "verb"), [("--baseline", "read"), ("--write-baseline", "write")]
)
def test_a_baseline_out_of_reach_is_an_error(option, verb):
    run = accumlint("check", option, "gone/known.json")
    cause = f"could not {verb} the baseline: No such file or directory"
    assert (run.exit_code, run.stderr) == (2, f"error: gone/known.json: {cause}\n")


def configured(*arguments):
    write('baseline = "known.json"', "accumlint.toml")
    return record(*arguments)


def in_function(name, code):
    return code.replace(b"def train", b"def " + name)


def test_a_configured_baseline_holds_for_each_way_to_check(monkeypatch):
    write(BOTH, "src/train.py")
    assert configured() == record(), "writing it again must not leave out what it lists"
    monkeypatch.chdir("src")
    run = accumlint("check")
    assert (run.exit_code, run.output) == (
        0,
        f"{ONE_LOOP} Found no new faults. 2 in the baseline.\n",
    )
    assert findings("--force-exclude", "train.py") == []
    assert findings("--stdin-filename", "train.py", stdin=BOTH) == []
    assert check_paths(["."])[0].passed
    assert fix_text(BOTH.decode(), path="train.py").fixed_text is None
    assert codes("--no-baseline") == codes("--isolated") == ["ACC102", "ACC201"]
    assert not check_paths(["."], options=Options(baseline=False))[0].passed


def test_each_project_has_its_own_baseline_unless_one_is_named():
    for project, code in {"a": UNCLEARED, "b": UNSCALED}.items():
        write(code, f"{project}/train.py")
        write('baseline = "known.json"', f"{project}/accumlint.toml")
        accumlint("check", "--write-baseline", f"{project}/known.json", project)
    assert accumlint("check").output.endswith("Found no new faults. 2 in the baseline.\n")
    assert codes("--baseline", "a/known.json") == ["ACC201"]


def test_a_missing_baseline_stops_the_run_before_anything_is_fixed():
    path = write(UNCLEARED)
    write('baseline = "known.json"', "accumlint.toml")
    run = accumlint("check", "--fix")
    assert (run.exit_code, path.read_bytes()) == (2, UNCLEARED)
    assert "known.json: could not read the baseline: " in run.stderr


def test_a_known_fault_in_a_helper_is_known_in_the_loops_file_too():
    write("def reset(optimizer):\n    optimizer.zero_grad()\n", "tools.py")
    early = UNCLEARED.replace(b"        loss =", b"        reset(optimizer)\n        loss =")
    write(b"from tools import reset\n" + early)
    assert listed(configured()) == [("tools.py", "ACC101"), ("train.py", "ACC101")]
    for named in (".", "train.py", "tools.py"):
        run = accumlint("check", named)
        assert (run.exit_code, run.stderr) == (0, "")
        assert run.stdout.endswith(" 1 in the baseline.\n")
    Path("known.json").unlink()
    record("tools.py")
    assert findings() == []


IGNORED = UNCLEARED.replace(b"backward()", b"backward()  # accumlint: ignore[ACC102]")


@pytest.mark.parametrize(("option", "edited"), [("--fix", CORRECT), ("--add-ignore", IGNORED)])
@pytest.mark.parametrize(("name", "saved"), [("a.py", bytes), ("a.ipynb", notebook_of)])
def test_only_new_findings_are_edited(option, edited, name, saved):
    def with_copies(code):
        return saved(in_function(b"before", code) + UNCLEARED + in_function(b"after", code))

    path = write(saved(UNCLEARED), name)
    configured()
    write(with_copies(UNCLEARED), name)
    preview = accumlint("check", option, "--diff")
    assert (preview.exit_code, path.read_bytes()) == (1, with_copies(UNCLEARED))
    run = accumlint("check", option)
    assert (run.exit_code, run.stderr, path.read_bytes()) == (0, "", with_copies(edited))
    assert run.stdout.endswith("leaving none. 1 in the baseline.\n")
    assert accumlint("check", option, "--diff").stdout == ""
    assert codes("--no-baseline") == ["ACC102"], "the cache must keep what the baseline hides"
    write(with_copies(UNCLEARED), name)
    subprocess.run(["git", "apply"], input=preview.stdout_bytes, check=True)
    assert path.read_bytes() == with_copies(edited)


def test_a_known_finding_is_not_fixed_because_another_fix_rewrote_its_code():
    path = write(BOTH)
    configured("--select", "ACC102")
    run = accumlint("check", "--fix", "--unsafe-fixes")
    assert (run.exit_code, path.read_bytes()) == (1, UNCLEARED)
    assert run.stderr.startswith("train.py: stale[ACC102]: no longer found at `loss.backward()`")


def test_a_stale_entry_spares_no_new_finding():
    write(BOTH)
    configured()
    path = write(UNCLEARED)
    accumlint("check", "--fix")
    assert path.read_bytes() == CORRECT


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("loss.backward()", "loss.backward()  # accumlint: ignore[ACC102, ACC201]"),
        ("loss.backward()  # it's", "loss.backward()  # it's  # accumlint: ignore[ACC102, ACC201]"),
        (
            "loss.backward()  # accumlint: ignore[ACC201] # why",
            "loss.backward()  # accumlint: ignore[ACC201, ACC102] # why",
        ),
        ("loss.backward(\n)", "loss.backward(  # accumlint: ignore[ACC102, ACC201]\n)"),
        ("loss \\\n.backward()", "loss \\\n.backward()  # accumlint: ignore[ACC102, ACC201]"),
    ],
    ids=["plain", "comment", "joined", "brackets", "backslash"],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
def test_add_ignore(before, after, line_end):
    def script(statement):
        return BOTH.replace(b"loss.backward()", statement.encode()).replace(b"\n", line_end)

    path = write(script(before))
    assert accumlint("check", "--add-ignore").exit_code == 0
    assert (path.read_bytes(), codes("--extend-select", "ACC002")) == (script(after), [])


def test_add_ignore_leaves_what_no_comment_can_suppress():
    in_string = BOTH.replace(b"backward()", b"backward(); print('''\n''')")
    contents = {"broken.py": BOTH + b"(", "string.py": in_string, "lossy.py": BOTH + b"# \xff"}
    for name, content in contents.items():
        write(content, name)
    assert accumlint("check", "--add-ignore").exit_code == 1
    assert {name: Path(name).read_bytes() for name in contents} == contents


def test_add_ignore_in_a_notebook_with_a_preview():
    path = write(notebook_of(UNSCALED), "train.ipynb")
    preview = accumlint("check", "--add-ignore", "--diff")
    assert (preview.exit_code, path.read_bytes()) == (1, notebook_of(UNSCALED))
    run = accumlint("check", "--add-ignore")
    assert last_line(run.stdout) == f"{ONE_LOOP} Ignored 1 finding, leaving none."
    ignored = UNSCALED.replace(b"backward()", b"backward()  # accumlint: ignore[ACC201]")
    assert path.read_bytes() == notebook_of(ignored)
