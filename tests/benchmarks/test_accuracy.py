"""benchmarks/accuracy.py and unhunted.py, on tiny local repositories."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
UNCLEARED = """\
def train(model, loader, optimizer, accum):
    for i, (x, y) in enumerate(loader):
        loss = criterion(model(x), y)
        (loss / accum).backward()
        if (i + 1) % accum == 0:
            optimizer.step()
"""
CORRECT = UNCLEARED + "            optimizer.zero_grad()\n"
FILES = {
    "src/twice.py": UNCLEARED + UNCLEARED.replace("def train", "def again"),
    "both.py": UNCLEARED.replace("(loss / accum)", "loss"),
    "my notes.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": UNCLEARED}]}),
    "correct.py": CORRECT,
    ".gitattributes": "* export-ignore\n",
}


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit(files, root="remote/owner/name"):
    git("init", "--quiet", root)
    for name, content in files.items():
        Path(root, name).parent.mkdir(exist_ok=True)
        Path(root, name).write_text(content)
    git("-C", root, "add", ".")
    git("-C", root, "commit", "--message", "Change")
    return git("-C", root, "rev-parse", "HEAD")


def label(*rows):
    lines = ["repo\tcommit\tpath\texpect\tallow", *("\t".join(["owner/name", *r]) for r in rows)]
    Path("labels.tsv").write_text("\n".join(lines) + "\n")


def accuracy(*arguments):
    command = [sys.executable, BENCHMARKS / "accuracy.py", *arguments, "--labels", "labels.tsv"]
    return subprocess.run(command, capture_output=True, text=True)


def measure(*arguments):
    return accuracy("measure", "--clones", "clones", *arguments)


def stand_in(code):
    return shlex.join([sys.executable, "-c", code])


def test_a_finding_counts_once_per_file_and_code_and_an_allowed_one_not_at_all():
    first = commit(FILES, "clones/owner+name")
    commit({"both.py": CORRECT}, "clones/owner+name")
    label(
        (first, "src/twice.py", "ACC102:4 ACC102:10", "-"),
        (first, "both.py", "-", "ACC201 ACC301"),
        (first, "my notes.ipynb", "ACC102", "-"),
        (first, "correct.py", "ACC101:7", "-"),
    )
    run = measure()
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout == dedent(f"""\
        false alarm  ACC102 owner/name@{first[:12]} both.py
        missed       ACC101 owner/name@{first[:12]} correct.py

        rule    hits  missed  false alarms  precision  recall
        ACC101     0       1             0          -    0.0%
        ACC102     2       0             1      66.7%  100.0%
        all        2       1             1      66.7%   66.7%

        Scored 4 of 4 files.
        """)


@pytest.mark.parametrize("clone", ["clones/owner+name", "clones/owner+name/repo"])
def test_a_file_is_checked_among_the_code_of_its_commit_in_a_bare_clone(clone):
    first = commit(FILES)
    git("clone", "--quiet", "--bare", "remote/owner/name", clone)
    label((first, "both.py", "-", "-"))
    lists_files = stand_in(
        "import glob, json; names = sorted(glob.glob('**/*.*', recursive=True)); "
        "print(json.dumps([dict(code='X', cell=2, location=dict(row=1), message=','.join(names))]))"
    )
    measure("--program", lists_files, "--save", "found.json")
    names = f"both.py,correct.py,my notes.ipynb,{Path('src/twice.py')}"
    assert json.loads(Path("found.json").read_text()) == {
        f"owner/name@{first[:12]} both.py": [
            {"code": "X", "place": "cell 2 line 1", "message": names}
        ]
    }


def test_commits_are_fetched_on_request_and_kept():
    first, second = commit({"train.py": UNCLEARED}), commit({"train.py": CORRECT})
    label((first, "train.py", "ACC102", "-"), (second, "train.py", "-", "-"))
    remote = ("--remote", Path("remote").absolute().as_uri())
    before = measure(*remote)
    assert (before.returncode, before.stdout.splitlines()[-1]) == (1, "Scored 0 of 2 files.")
    assert not Path("clones").exists()
    for run in (measure("--fetch", *remote), measure()):
        assert (run.returncode, run.stderr) == (0, "")
        assert run.stdout.splitlines()[-3].split() == ["all", "1", "0", "0", "100.0%", "100.0%"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("gone.py", "the clone lacks this file"), ("both.py", "accumlint failed with status 2: oops")],
)
def test_a_file_that_could_not_be_checked_does_not_pass_for_clean(path, cause):
    first = commit(FILES, "clones/owner+name")
    label((first, path, "-", "-"))
    crashes = stand_in("import sys; print('[]'); sys.stderr.write('oops'); sys.exit(2)")
    run = measure("--program", crashes)
    name = f"owner/name@{first[:12]} {path}"
    assert (run.returncode, run.stderr) == (1, f"not scored: {name}: {cause}\n")


def test_compare_lists_the_findings_that_came_and_went():
    label(("a" * 40, "train.py", "ACC101 ACC201", "-"), ("a" * 40, "other.py", "ACC101", "-"))
    name = "owner/name@aaaaaaaaaaaa"

    def found(message, *codes):
        return [{"code": code, "place": "line 3", "message": message} for code in codes]

    old = {f"{name} train.py": found("old", "ACC101", "ACC301"), f"{name} other.py": []}
    Path("old.json").write_text(json.dumps(old))
    Path("new.json").write_text(json.dumps({f"{name} train.py": found("new", "ACC101", "ACC201")}))
    run = accuracy("compare", "old.json", "new.json")
    assert (run.returncode, run.stdout) == (
        1,
        dedent(f"""\
            - ACC301 (false alarm) {name} train.py line 3: old
            + ACC201 (hit) {name} train.py line 3: new
            ? {name} other.py: scored only in the old run

            run     hits  missed  false alarms  precision  recall
            old        1       1             1      50.0%   50.0%
            new        2       0             0     100.0%  100.0%
            """),
    )
    same = accuracy("compare", "new.json", "new.json")
    assert (same.returncode, same.stdout.splitlines()[0]) == (0, "No finding changed.")


def test_wrong_input_is_named():
    label()
    run = accuracy("compare", "labels.tsv", "labels.tsv")
    assert (run.returncode, run.stderr) == (2, "error: labels.tsv was not written by --save\n")
    Path("labels.tsv").write_text("repo\tcommit\tpath\n")
    assert measure().stderr == "error: labels.tsv lacks the columns allow, expect\n"


def test_the_shipped_labels_name_each_file_once_and_only_scored_rules(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from accuracy import LABELLED_CODES, read_labels

    labels = read_labels(BENCHMARKS / "labels.tsv")
    assert len(labels) == len({file.name for file in labels}) == 130
    assert {code for file in labels for code in file.expected} - LABELLED_CODES == set()


def test_a_sample_is_compared_with_its_verdicts():
    revision = commit({"a.py": UNCLEARED, "b.py": UNCLEARED}, root="clones/owner+name")
    Path("samples.tsv").write_text(f"sample\trepo\tcommit\n1\towner/name\t{revision}\n")
    rows = (f"1\towner/name\t{path}\t4\tACC102\tright\n" for path in ("a.py", "c.py"))
    Path("verdicts.tsv").write_text("sample\trepo\tpath\tplace\tcode\tfinding\n" + "".join(rows))
    command = [sys.executable, BENCHMARKS / "unhunted.py", "1", "--clones=clones", "--tables=."]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines()) == (
        1,
        [
            "unread owner/name b.py 4 ACC102",
            "gone (right) owner/name c.py 4 ACC102",
            "1 right, 0 wrong, 1 unread",
        ],
    )
