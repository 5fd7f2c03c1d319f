"""benchmarks/planted.py, on a tiny local repository."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from .test_accuracy import BENCHMARKS, CORRECT, commit, in_scratch_directory, stand_in  # noqa: F401

HEADING = "repo\tcommit\tpath\tcheck\tshape\tcode\tedit\tallow\tnote"
# Reports each code that the checked files mention, and fails on one that says "crash".
ECHOES_CODES = stand_in(
    dedent("""
    import json, re, sys
    if sys.argv[1] == "explain":
        sys.exit(print("ACC003"))
    assert "--extend-select=ACC003" in sys.argv
    text = "".join(open(name).read() for name in sys.argv[sys.argv.index("--") + 1 :])
    print(json.dumps([{"code": code} for code in re.findall("ACC[0-9]+", text)]))
    sys.exit(2 if "crash" in text else 0)
    """)
)


def row(revision, path, code, *edits, shape="script", allow="-", check=None):
    fields = revision, path, check or path, shape, code, json.dumps(edits), allow, "a slip"
    return "\t".join(["owner/name", *fields])


def planted(*rows, program=None, heading=HEADING):
    Path("plants.tsv").write_text("\n".join([heading, *rows, ""]))
    options = ["--clones=clones", "--plants=plants.tsv", *(["--program", program] * bool(program))]
    command = [sys.executable, BENCHMARKS / "planted.py", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import planted

    return planted


def test_accumlint_catches_each_kind_of_edit():
    first = commit({"train.py": CORRECT}, "clones/owner+name")
    run = planted(
        row(first, "train.py", "ACC102", ["drop", 7, 7]),
        row(first, "train.py", "ACC101", ["move", 7, 7, 2, 8]),
        row(first, "train.py", "ACC201", ["sub", 4, " / accum", ""]),
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[3].split() == ["all", "3", "3", "0", "0", "0", "100%"]


def test_each_verdict_is_counted_by_shape():
    files = {"a.py": "# ACC102\nx\n", "b.py": "x\n", "c.py": "# ACC301 ACC003\n"}
    first = commit(files, "clones/owner+name")
    run = planted(
        row(first, "a.py", "ACC102", ["sub", 2, "x", "ACC102"]),
        row(first, "a.py", "ACC102", ["sub", 2, "x", "y"]),
        row(first, "a.py", "ACC101", ["sub", 2, "x", "crash"]),
        row(
            first,
            "b.py",
            "ACC101",
            ["drop", 1, 1],
            shape="hooks",
            allow="ACC301",
            check="b.py c.py",
        ),
        program=ECHOES_CODES,
    )
    name = f"owner/name@{first[:12]}"
    assert run.returncode == 1
    assert run.stdout == dedent(f"""\
        silent       ACC102 {name} a.py: a slip
        crash        ACC101 {name} a.py: a slip
        admitted     ACC101 {name} b.py: a slip
        false alarm  ACC102 {name}

        shape       plants  caught  admitted  silent  crash  share caught
        hooks            1       0         1       0      0            0%
        script           3       1         0       1      1           33%
        all              4       1         1       1      1           25%

        Unedited trainers: 2. With a false alarm: 1. Not judged in full: 1.
        Scored 4 of 4 plants.
        """)


@pytest.mark.parametrize(
    ("path", "edit", "cause"),
    [
        ("gone.py", ["drop", 1, 1], "the clone lacks gone.py"),
        ("a.py", ["drop", 1, 2], "does not fit the file"),
        ("a.py", ["sub", 1, "y", "z"], "does not fit the file"),
        ("a.py", ["sub", 1, "x", "ACC001"], "the edited file does not parse"),
    ],
)
def test_a_plant_that_does_not_take_is_no_miss(path, edit, cause):
    first = commit({"a.py": "x\n"}, "clones/owner+name")
    run = planted(row(first, path, "ACC101", edit), program=ECHOES_CODES)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (1, "Scored 0 of 1 plants.")
    assert run.stderr.rstrip().endswith(cause)


def test_a_wrong_table_is_named():
    run = planted(heading=HEADING.replace("\tshape", ""))
    assert (run.returncode, run.stderr) == (2, "error: plants.tsv lacks the columns shape\n")


def test_edits_number_the_lines_as_in_the_original(script):
    source = b"a\r\n    b(\r\n        1)\r\nc\r\nd"
    edits = '[["move", 2, 3, 4, 2], ["drop", 1, 1], ["sub", 5, "d", "e"]]'
    assert script.edited(source, edits) == b"pass\n    pass\nc\n  b(\n      1)\ne\n"


def test_the_shipped_plants_are_of_scored_rules(script):
    plants = script.read_plants(BENCHMARKS / "plants.tsv")
    assert (len(set(plants)), len({plant.trainer for plant in plants})) == (99, 27)
    assert {plant.code for plant in plants} <= script.LABELLED_CODES
