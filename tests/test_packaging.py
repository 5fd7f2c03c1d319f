"""accumlint as users get it: from a wheel, from a git URL, and through pre-commit.

These tests install packages, so they are few and need a package index.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

from accumlint.config.catalogue import rules

pytestmark = pytest.mark.slow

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
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
# Only what is imported gets compiled, and only once.
LAZY_BYTECODE = {"PIP_COMPILE": "0", "PYTHONDONTWRITEBYTECODE": ""}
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
        env={**inherited, **LAZY_BYTECODE, "NO_COLOR": "1", **environment},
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
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml", "action.yml"):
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
    venv.create(root)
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
    pip = sys.executable, "-m", "pip", "--python", scripts.parent
    run(*pip, "uninstall", "--yes", "accumlint", cwd=tmp_path)
    run(*pip, "install", requirement, cwd=tmp_path)
    accumlint = scripts / "accumlint"

    listing = run(accumlint, "explain", cwd=tmp_path).stdout
    assert [line.split()[0] for line in listing.splitlines()] == [rule.code for rule in rules()]

    (tmp_path / "train.py").write_text(FAULTY)
    run(accumlint, "check", "--fix", cwd=tmp_path)
    assert (tmp_path / "train.py").read_text() == FIXED

    if origin == "wheel":
        pack = shutil.copytree(CHECKOUT / "examples/rule-pack", tmp_path / "pack")
        run(*pip, "install", pack, cwd=tmp_path)
        report = run(accumlint, "check", "train.py", cwd=tmp_path, status=1).stdout
        run(*pip, "uninstall", "--yes", "lab-rules", cwd=tmp_path)
        assert report.startswith("warning[LAB101]: ")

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
    (project / ".gitignore").write_text("*.ipynb\n")  # git does not ignore a tracked file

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

    script.write_text(FAULTY)
    (project / "accumlint.toml").write_text('baseline = "known.json"')
    run(sys.executable, "-m", "accumlint", "check", "--write-baseline", "known.json", cwd=project)
    git("add", ".", cwd=project)
    known = "Found no new faults. 1 in the baseline."
    assert last_line_of("accumlint", 0) == last_line_of("accumlint-fix", 0) == known


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_action_and_the_documented_workflows(repository, tmp_path):
    git("init", cwd=tmp_path)
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    shutil.copy(repository / "action.yml", tmp_path)
    # actionlint reads an action's inputs but not its steps, so those get a workflow of their own.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    page = (CHECKOUT / "docs/ci.md").read_text()
    documented = re.findall(r"```yaml\n(on:.*?)```", page, re.DOTALL)
    assert documented
    for number, text in enumerate(documented):
        (workflows / f"{number}.yml").write_text(text.replace("OWNER/accumlint@COMMIT", "./"))
    assert run("actionlint", cwd=tmp_path).stdout == ""


@pytest.mark.skipif(os.name == "nt", reason="needs bash")
def test_the_steps_of_the_action_annotate_and_write_sarif(repository, tmp_path):
    project = tmp_path / "project"
    (project / "my src").mkdir(parents=True)
    for name in ("my src/train.py", "-other.py", "not named.py"):
        (project / name).write_text(FAULTY)
    values = {
        "steps.python.outputs.python-path": sys.executable,
        "inputs.paths": "my src\n-other.py\n",
        "inputs.args": "--select\nACC102 --isolated",
        "inputs.sarif-file": "found.sarif",
    }
    runner = {"RUNNER_TEMP": str(tmp_path), "RUNNER_OS": "Linux"}

    def run_step(step, status):
        given = {name: values[text.strip("${ }")] for name, text in step["env"].items()}
        command = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"])
        environment = {**runner, **given, "GITHUB_ACTION_PATH": str(repository)}
        return run(*command, cwd=project, status=status, **environment).stdout

    _, install, check = ACTION["runs"]["steps"]
    run_step(install, 0)
    assert (tmp_path / "accumlint/bin/accumlint").exists()
    annotated = re.findall(r"(?m)^::error .*?file=([^,]+)", run_step(check, 1))
    assert annotated == ["-other.py", "my src/train.py"]
    assert len(json.loads((project / "found.sarif").read_text())["runs"][0]["results"]) == 2
    values["inputs.args"] = "--ignore ACC102"
    assert run_step(check, 0) == ""
