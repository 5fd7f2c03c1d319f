"""accumlint as users get it: from a wheel, from a git URL, and through pre-commit.

These tests install packages, so they are few and need a package index.
"""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from accumlint.catalogue import rules

CHECKOUT = Path(__file__).parent.parent
INSTALLED_AS = {
    "accumlint": "accumlint",
    "fixtures": "accumlint_fixtures",
    "rules": "accumlint_rules",
}
FAULTY = """\
def train(model, loader, optimizer, accum):
    for i, (x, y) in enumerate(loader):
        loss = criterion(model(x), y)
        (loss / accum).backward()
        if (i + 1) % accum == 0:
            optimizer.step()
"""
FIXED = FAULTY + "            optimizer.zero_grad()\n"


def notebook_of(code):
    return json.dumps({"cells": [{"cell_type": "code", "source": code}]})


def run(*command, cwd, status=0, **environment):
    # Inherited, these could lead Python or git back to the checkout.
    leaks = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    inherited = {name: value for name, value in os.environ.items() if name not in leaks}
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**inherited, "NO_COLOR": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def git(*arguments, cwd, **options):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return run("git", *identity, *arguments, cwd=cwd, GIT_CONFIG_GLOBAL=os.devnull, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as one commit: uncommitted changes are tested, and builds leave no trace."""
    root = tmp_path_factory.mktemp("repository")
    for name in INSTALLED_AS:
        shutil.copytree(CHECKOUT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(CHECKOUT / name, root)
    git("init", cwd=root)
    git("add", ".", cwd=root)
    git("commit", "--message", "Snapshot", cwd=root)
    return root


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    target = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=target)
    [built] = target.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The directory of executables of a fresh virtual environment."""
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, with_pip=True)
    return root / ("Scripts" if os.name == "nt" else "bin")


def test_the_wheel_holds_every_source_file(repository, wheel):
    expected = set()
    for tracked in git("ls-files", *INSTALLED_AS, cwd=repository).stdout.splitlines():
        directory, _, rest = tracked.partition("/")
        if rest.endswith((".py", "py.typed")):
            expected.add(f"{INSTALLED_AS[directory]}/{rest}")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_works_without_torch(origin, repository, wheel, scripts, tmp_path):
    requirement = wheel if origin == "wheel" else f"git+{repository.as_uri()}"
    run(scripts / "pip", "uninstall", "--yes", "accumlint", cwd=tmp_path)
    run(scripts / "pip", "install", "--no-compile", requirement, cwd=tmp_path)
    accumlint = scripts / "accumlint"

    listing = run(accumlint, "explain", cwd=tmp_path).stdout
    assert [line.split()[0] for line in listing.splitlines()] == [rule.code for rule in rules()]

    (tmp_path / "train.py").write_text(FAULTY)
    run(accumlint, "check", "--fix", cwd=tmp_path)
    assert (tmp_path / "train.py").read_text() == FIXED

    refusal = run(accumlint, "verify", cwd=tmp_path, status=2).stderr
    assert refusal.startswith(
        "Error: `accumlint verify` needs PyTorch, which comes with the `verify`"
    )


def test_the_pre_commit_hooks_report_and_fix(repository, tmp_path):
    project, home = tmp_path / "project", str(tmp_path / "pre-commit")
    script, excluded = project / "train.py", project / "build" / "train.py"
    excluded.parent.mkdir(parents=True)
    script.write_text(FAULTY)
    excluded.write_text(FAULTY)
    notebook = project / "train.ipynb"
    notebook.write_text(notebook_of(FAULTY))
    revision = git("rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = [{"id": "accumlint"}, {"id": "accumlint-fix"}]
    config = {"repos": [{"repo": str(repository), "rev": revision, "hooks": hooks}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps(config))
    git("init", cwd=project)
    git("add", ".", cwd=project)

    def last_line_of(hook, status):
        command = (sys.executable, "-m", "pre_commit", "run", "--verbose", hook)
        output = run(*command, cwd=project, status=status, PRE_COMMIT_HOME=home).stdout
        return output.strip().splitlines()[-1].removeprefix("Checked 2 files and 2 loops. ")

    assert last_line_of("accumlint", 1) == "Found 2 errors. 2 fixable with --fix."
    assert script.read_text() == FAULTY

    # pre-commit fails a hook that changed a file.
    assert last_line_of("accumlint-fix", 1) == "Fixed 2 faults (changes training), leaving none."
    assert (script.read_text(), excluded.read_text()) == (FIXED, FAULTY)
    assert notebook.read_text() == notebook_of(FIXED)

    git("add", ".", cwd=project)
    assert last_line_of("accumlint", 0) == last_line_of("accumlint-fix", 0) == "Found no faults."
