"""Jupyter notebooks, through the command line."""

import json
import os
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
from click import unstyle
from click.testing import CliRunner

from accumlint import fix_text
from accumlint.cli import main
from accumlint.reports import diff
from accumlint.text.findings import Edit, Span
from accumlint.text.notebook import Notebook

SETUP = "import torch\nupdater = torch.optim.SGD(model.parameters(), lr=0.1)\naccum = 4"
UNCLEARED = """\
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    (loss / accum).backward()
    if (i + 1) % accum == 0:
        updater.step()"""
CORRECT = UNCLEARED + "\n        updater.zero_grad()"
PATH = Path("train.ipynb")


pytestmark = pytest.mark.usefixtures("in_scratch_directory")


def code(source, **fields):
    output = {"output_type": "stream", "name": "stdout", "text": ['"source": ["é]"]\n']}
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "metadata": {}, "outputs": [output], "source": lines, **fields}


def notebook(*cells, **metadata):
    cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def as_jupyter(content):
    return (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode()


def check(data, *arguments):
    PATH.write_bytes(data if isinstance(data, bytes) else as_jupyter(data))
    return CliRunner().invoke(main, ["check", *arguments, str(PATH)], catch_exceptions=False)


def findings(data, *arguments):
    items = json.loads(check(data, "--output-format", "json", *arguments).stdout)
    return [(item["code"], item["cell"], *item["location"].values()) for item in items]


def test_state_carries_across_cells_and_all_cells_are_counted():
    prose = {"cell_type": "markdown", "source": ["Call `zero_grad`!"]}
    assert findings(notebook(prose, SETUP, "", UNCLEARED)) == [("ACC102", 4, 3, 5)]


def test_a_helper_in_another_cell_is_followed():
    helper = "def tidy():\n    updater.zero_grad()"
    run = check(notebook(SETUP, helper, UNCLEARED + "\n        tidy()"))
    assert run.stdout == "Checked 1 file and 1 loop. Found no faults.\n"


def test_an_excerpt_names_each_cell_and_shows_magics_as_written():
    helper = "def learn(x, y):\n    %time (criterion(model(x), y) / accum).backward()"
    loop = dedent("""\
        for i, (x, y) in enumerate(loader):
            updater.zero_grad()
            learn(x, y)
            if (i + 1) % accum == 0:
                updater.step()""")
    lines = check(notebook(SETUP, helper, loop)).stdout.splitlines()
    assert [line for line in lines[1:11] if "^^" not in line and "---" not in line] == [
        " --> train.ipynb:cell 3:2:5",
        "  |",
        "  | cell 2",
        "2 |     %time (criterion(model(x), y) / accum).backward()",
        "  | cell 3",
        "2 |     updater.zero_grad()",
        "4 |     if (i + 1) % accum == 0:",
    ]


def test_json_gives_the_cell_of_each_edit():
    [item] = json.loads(check(notebook(SETUP, UNCLEARED, "1"), "--output-format", "json").stdout)
    end = {"row": 6, "column": 1}
    assert item["fix"]["edits"] == [
        {
            "content": "        updater.zero_grad()\n",
            "cell": 2,
            "location": end,
            "end_location": end,
        }
    ]


@pytest.mark.parametrize(
    "other",
    [
        "%matplotlib inline\n!echo it's (open\n%env A=1",
        "!pip install \\\n    torch \\\n    tqdm\nx = 1",
        "if colab:\n    !ls\nelse:\n    %cd ..",
        "files = !ls\na, b = %sx ls\nresult = %time f(\n    1)",
        "%time for i in range(3): print(i)",
        "torch.optim?\n??torch\ntorch.*load*?\n!",
        "pip install torch",
        "cd ..",
        "%%bash\nfor f in *; do echo $f; done",
        "\n%%writefile other.py\nprint(",
        "#@title Set-up\n%%capture\n!pip install torch",
        "  x = 1\n  y = 2",
        "await download()",
        "# a comment that ends in a backslash \\",
        code("SELECT * FROM runs", metadata={"vscode": {"languageId": "sql"}}),
        {"cell_type": "raw", "source": "not ( Python"},
    ],
    ids=str,
)
def test_what_is_not_python_is_passed_over_and_kept(other):
    assert findings(notebook(SETUP, other, UNCLEARED)) == [("ACC102", 3, 3, 5)]
    check(notebook(SETUP, other, UNCLEARED), "--fix")
    assert PATH.read_bytes() == as_jupyter(notebook(SETUP, other, CORRECT))


@pytest.mark.parametrize(
    "python",
    [
        "x = (a\n     % b\n     != c)\n",
        "x = a \\\n    % b\n",
        'x = """\n!important\n%d\n"""\n',
        "x = ['#', a\n  % b]  # why?\n",
        "run = 1\n",
        "x = 1\n...\n",
    ],
)
def test_python_that_looks_like_a_magic_is_not_masked(python):
    assert [cell.code for cell in Notebook.decode(as_jupyter(notebook(python))).cells] == [python]


@pytest.mark.parametrize("magic", ["%%time", "%%capture out", "%%timeit -n 1"])
def test_the_body_of_a_python_cell_magic_is_checked_and_fixed(magic):
    assert findings(notebook(SETUP, f"{magic}\n{UNCLEARED}")) == [("ACC102", 2, 4, 5)]
    check(notebook(SETUP, f"{magic}\n{UNCLEARED}"), "--fix")
    assert PATH.read_bytes() == as_jupyter(notebook(SETUP, f"{magic}\n{CORRECT}"))


def test_a_fix_leaves_a_magic_above_a_moved_statement_where_it_is():
    shell = "    !nvidia-smi\n"
    before = UNCLEARED.replace("    loss =", f"{shell}    updater.zero_grad()\n    loss =")
    check(notebook(SETUP, before), "--fix")
    after = CORRECT.replace("    loss =", f"{shell}    loss =")
    assert PATH.read_bytes() == as_jupyter(notebook(SETUP, after))


@pytest.mark.parametrize(("first", "last"), [("!ls", "!ls"), ("a = 1", "b = 2")])
def test_an_edit_of_a_magic_or_across_cells_is_not_made(first, last):
    source = Notebook.decode(as_jupyter(notebook("!ls\na = 1", "b = 2")))
    written = source.as_written.text
    span = Span(written.index(first), written.index(last) + len(last))
    assert source.edited([Edit(span, "c = 3")]) == source


@pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 1)])
def test_deleting_a_blank_line_beside_a_cell_spares_its_neighbours(before, after):
    source = Notebook.decode(as_jupyter(notebook("a = 1", "b = 2", "c = 3")))
    start = source.text.index("b = 2")
    edited = source.edited([Edit(Span(start - before, start + len("b = 2\n") + after), "")])
    assert edited.encode() == as_jupyter(notebook("a = 1", "", "c = 3"))


def test_fixes_in_several_cells_report_what_remains_at_its_new_place():
    unscaled = UNCLEARED.replace("(loss / accum)", "loss")

    def function(name, body):
        header = f"def {name}(model, loader, optimizer, accum):\n    "
        return header + body.replace("\n", "\n    ").replace("updater", "optimizer")

    before = notebook(function("a", UNCLEARED), "oops(", function("b", unscaled))
    assert findings(before, "--fix") == [("ACC001", 2, 1, 6), ("ACC201", 3, 4, 9)]
    cleared = CORRECT.replace("(loss / accum)", "loss")
    after = notebook(function("a", CORRECT), "oops(", function("b", cleared))
    assert PATH.read_bytes() == as_jupyter(after)


def with_whole_strings(content):
    cells = [{**cell, "source": "".join(cell["source"])} for cell in content["cells"]]
    return as_jupyter({**content, "cells": cells})


@pytest.mark.parametrize(
    "saved",
    [
        as_jupyter,
        with_whole_strings,
        lambda content: json.dumps(content, separators=(",", ":")).encode(),
        lambda content: json.dumps(content, indent="\t", sort_keys=True).encode(),
        lambda content: as_jupyter(content).replace(b"\n", b"\r\n"),
        lambda content: as_jupyter(content).replace(b"\\n", b"\\r\\n"),
        lambda content: as_jupyter(content).replace(b"/", b"\\/"),
        lambda content: as_jupyter(content).replace("# é".encode(), b"# \\ud83d"),
        lambda content: b"\xef\xbb\xbf" + as_jupyter(content),
    ],
    ids=[
        "Jupyter",
        "strings",
        "compact",
        "tabs",
        "CRLF",
        "CRLF in cells",
        "escapes",
        "half",
        "BOM",
    ],
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_fix_and_diff_change_nothing_but_the_edited_source(saved, end):
    before, after = (saved(notebook(SETUP, f"# é\n{c}{end}", "1")) for c in (UNCLEARED, CORRECT))
    assert (check(before, "--fix").exit_code, PATH.read_bytes()) == (0, after)
    patch = check(before, "--diff").stdout_bytes
    subprocess.run(["git", "apply"], input=patch, check=True, env={"PATH": os.environ["PATH"]})
    assert PATH.read_bytes() == after


def test_a_terminal_shows_the_diff_of_the_cell():
    data = as_jupyter(notebook(SETUP, UNCLEARED))
    result = fix_text(data.decode(), path=PATH)
    assert unstyle(diff.for_terminal([result])).splitlines() == [
        "--- a/train.ipynb:cell 2",
        "+++ b/train.ipynb:cell 2",
        "@@ -3,3 +3,4 @@",
        "     (loss / accum).backward()",
        "     if (i + 1) % accum == 0:",
        "         updater.step()",
        "+        updater.zero_grad()",
    ]


def test_a_notebook_is_fixed_on_standard_input():
    arguments = ["check", "--fix", "--stdin-filename", "new.ipynb"]
    run = CliRunner().invoke(main, arguments, input=as_jupyter(notebook(SETUP, UNCLEARED)))
    assert run.stdout_bytes == as_jupyter(notebook(SETUP, CORRECT))


def test_training_code_under_another_cell_magic_is_said_to_be_skipped():
    run = check(notebook(f"%%writefile train.py\n{UNCLEARED}"), "--output-format", "concise")
    assert (run.exit_code, run.stdout.splitlines()[0]) == (
        0,
        "train.ipynb:cell 1:1:1: note[ACC001]: "
        "cell skipped: the code under `%%writefile` is not checked",
    )


def test_two_broken_cells_do_not_hide_what_lies_between_them():
    found = findings(notebook(SETUP, '"""', UNCLEARED, '"""'))
    assert [item[:2] for item in found] == [("ACC001", 2), ("ACC102", 3), ("ACC001", 4)]


@pytest.mark.parametrize(
    ("broken", "severity", "status"), [("print 'a'", "note", 0), ("loss.backward() b", "error", 1)]
)
def test_a_broken_cell_fails_the_run_only_if_it_may_train(broken, severity, status):
    run = check(notebook(SETUP, f"x = 1\n{broken}", CORRECT), "--output-format", "json")
    [item] = json.loads(run.stdout)
    assert (run.exit_code, item["severity"], item["cell"]) == (status, severity, 2)
    assert item["message"].split(": ")[:2] == ["cell skipped", "could not parse"]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        notebook(),
        notebook("print 'no training'", {"cell_type": "markdown", "source": "backward"}),
        notebook("backward <- function(x) {", kernelspec={"language": "R"}),
    ],
    ids=["empty file", "no cells", "no training", "R"],
)
def test_a_notebook_without_python_training_code_is_clean(data):
    run = check(data)
    assert (run.exit_code, run.stdout) == (0, "Checked 1 file and 0 loops. Found no faults.\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n<<<<<<< HEAD\n", "it is not valid JSON (Expecting value at line 2, column 1)"),
        (b'{"cel', "it is not valid JSON (Unterminated string starting at line 1, column 2)"),
        ("{}".encode("utf-16"), "it is not UTF-8 (byte 1)"),
        (b"[]", "it has no list of `cells`"),
        (b"[" * 200_000, "its JSON is nested too deeply or has a huge number"),
        (b'{"worksheets": []}', "it is in format 3; save it with a current Jupyter"),
        (b'{"cells": [1]}', "cell 1 has no `cell_type`"),
        (notebook("", {"cell_type": "code", "source": [1]}), "the `source` of cell 2 is not text"),
    ],
    ids=["conflict", "cut", "UTF-16", "list", "deep", "format 3", "cell", "source"],
)
def test_a_broken_notebook_is_one_clear_finding(data, cause):
    run = check(data, "--fix", "--output-format", "concise")
    assert (run.exit_code, run.stdout.splitlines()[:-1]) == (
        1,
        [f"train.ipynb:1:1: error[ACC001]: could not read the notebook: {cause}"],
    )
