"""Small loops, and ways to run the command line on them in the working directory."""

import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from accumlint import check_text
from accumlint.cli import main

CORRECT = b"""\
def train(model, loader, optimizer, accum):
    for i, (x, y) in enumerate(loader):
        loss = criterion(model(x), y)
        (loss / accum).backward()
        if (i + 1) % accum == 0:
            optimizer.step()
            optimizer.zero_grad()
"""
# An error with a safe fix, a warning with an unsafe one, and both.
UNCLEARED = CORRECT.replace(b"            optimizer.zero_grad()\n", b"")
UNSCALED = CORRECT.replace(b"(loss / accum)", b"loss")
BOTH = UNCLEARED.replace(b"(loss / accum)", b"loss")

ONE_LOOP = "Checked 1 file and 1 loop."
CLEAN = f"{ONE_LOOP} Found no faults.\n"

# Workers are forked from this process, and would otherwise each import the engine anew.
check_text(CORRECT.decode())


def accumlint(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def write(content, name="train.py"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def findings(*arguments, stdin=None):
    run = accumlint("check", "--output-format", "json", *arguments, stdin=stdin)
    return [(Path(item["filename"]).name, item["code"]) for item in json.loads(run.stdout)]


def last_line(text):
    return text.splitlines()[-1]


def codes(*arguments):
    return sorted(code for _, code in findings(*arguments))


def notebook_of(*sources):
    cells = [{"cell_type": "code", "source": s.decode().splitlines(keepends=True)} for s in sources]
    return json.dumps({"cells": cells}, indent=1).encode()


def in_process_of_its_own(*arguments, prelude="", environment=(), **options):
    """`prelude` is Python that runs first."""
    start = f"{prelude}\nfrom accumlint.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, *(("-c", start) if prelude else ("-m", "accumlint")), *arguments],
        env={**os.environ, "TERM": "xterm", **dict(environment)},
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def imported_by(*arguments):
    """The modules that a run and its workers import."""
    run = in_process_of_its_own(*arguments, environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run.returncode in (0, 1), run.stderr
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


def installed_pack(**modules):
    """The environment in which a rule pack with these modules is installed."""
    write("[accumlint.rules]\nlab = lab_rules\n", "site-packages/lab-1.dist-info/entry_points.txt")
    write("Name: lab\nVersion: 1\n", "site-packages/lab-1.dist-info/METADATA")
    for name, text in {"__init__": "", **modules}.items():
        write(text, f"site-packages/lab_rules/{name}.py")
    return {"PYTHONPATH": str(Path("site-packages").absolute()), "PYTHONDONTWRITEBYTECODE": "1"}
