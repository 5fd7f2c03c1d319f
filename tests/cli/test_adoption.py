"""Adopting accumlint in an old project: baselines and `--add-ignore`."""

import json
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
