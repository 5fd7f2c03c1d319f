"""Configuration files, through the command line."""

from pathlib import Path

import pytest
from commands import (
    BOTH,
    CORRECT,
    UNCLEARED,
    UNSCALED,
    accumlint,
    codes,
    findings,
    notebook_of,
    write,
)

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

WRAPPED = b"""\
def train(model, loader, engine, accum):
    for i, (x, y) in enumerate(loader):
        engine.wipe()
        engine.propagate(criterion(model(x), y) / accum)
        if (i + 1) % accum == 0:
            engine.advance()
"""
ROLES = '[roles]\nbackward = ["engine.propagate"]\nstep = ["advance"]\nclear = ["engine.wipe"]\n'


def configure(text):
    write(text, "accumlint.toml")


def test_the_nearest_file_decides_alone():
    configure('ignore = ["ACC102"]')
    write('[tool.accumlint]\nignore = ["ACC201"]', "own/pyproject.toml")
    write('[project]\ndependencies = ["accumlint"]', "silent/pyproject.toml")
    write("not even TOML", "broken/pyproject.toml")
    for name in ("a.py", "own/deep/b.py", "silent/c.py", "broken/d.py"):
        write(BOTH, name)
    expected = [("a.py", "ACC201"), ("d.py", "ACC201"), ("b.py", "ACC102"), ("c.py", "ACC201")]
    assert findings() == expected


def test_the_file_decides_and_not_the_working_directory(monkeypatch):
    write('select = ["ACC201"]', "project/accumlint.toml")
    write('select = ["ACC102"]', "elsewhere/accumlint.toml")
    write(BOTH, "project/train.py")
    monkeypatch.chdir("elsewhere")
    assert codes("../project/train.py") == ["ACC201"]
    assert findings("--stdin-filename", "../project/new.py", stdin=BOTH) == [("new.py", "ACC201")]


def test_accumlint_toml_wins_over_pyproject_toml():
    configure('select = ["ACC201"]')
    write('[tool.accumlint]\nselect = ["ACC102"]', "pyproject.toml")
    write(BOTH)
    assert codes() == ["ACC201"]


@pytest.mark.parametrize(
    ("config", "arguments", "expected"),
    [
        ("select = []", "", []),
        ('select = ["ACC102"]\nextend-select = ["missing-loss-scaling"]', "", ["ACC102", "ACC201"]),
        ('ignore = ["ACC201"]', "--select ACC2", ["ACC201"]),
        ('ignore = ["ACC201"]', "--extend-select ACC2", ["ACC102", "ACC201"]),
        ('select = ["ACC102", "ACC201"]', "--ignore ACC1", ["ACC201"]),
        ("wrong = 1", "--isolated", ["ACC102", "ACC201"]),
        ('per-file-ignores = { "*.py" = ["ACC2"] }', "--select ACC201", []),
    ],
)
def test_the_command_line_is_laid_over_the_file(config, arguments, expected):
    configure(config)
    write(BOTH)
    assert codes(*arguments.split()) == expected


def test_per_file_ignores_are_relative_to_the_file_and_hold_back_fixes(monkeypatch):
    configure('[per-file-ignores]\n"src/old/" = ["ALL"]\n"try_*.py" = ["ACC102"]')
    paths = [write(UNCLEARED, name) for name in ("src/old/x/a.py", "src/try_b.py", "src/c.py")]
    paths = [path.absolute() for path in paths]
    monkeypatch.chdir("src")
    assert accumlint("check", "--fix").exit_code == 0
    assert [path.read_bytes() for path in paths] == [UNCLEARED, UNCLEARED, CORRECT]


def test_exclude_spares_named_paths_unless_forced():
    configure('exclude = ["vendor", "./top.py", "*.ipynb"]')
    write("[tool.accumlint]\nwrong = 1", "vendor/broken/pyproject.toml")
    write("", "vendor/own/accumlint.toml")
    write(notebook_of(UNCLEARED), "notes.ipynb")
    names = ("top.py", "src/top.py", "vendor/own/a.py", "vendor/broken/b.py")
    for name in names:
        write(UNCLEARED, name)
    assert findings() == findings("--force-exclude", *names) == [("top.py", "ACC102")]
    assert len(findings("top.py", "vendor/own", "notes.ipynb")) == 3


def test_fail_on_holds_for_the_files_below_it():
    configure('fail-on = "error"')
    write(UNSCALED)
    assert accumlint("check").exit_code == 0
    assert accumlint("check", "--fail-on", "warning").exit_code == 1
    write("", "strict/accumlint.toml")
    write(UNSCALED, "strict/train.py")
    assert accumlint("check").exit_code == 1


def test_unsafe_fixes_can_be_turned_on_and_off_again():
    configure("unsafe-fixes = true")
    path = write(BOTH)
    accumlint("check", "--fix", "--no-unsafe-fixes")
    assert path.read_bytes() == UNSCALED
    accumlint("check", "--fix")
    assert path.read_bytes() == CORRECT


@pytest.mark.parametrize(
    ("name", "content"), [("train.py", WRAPPED), ("train.ipynb", notebook_of(WRAPPED))]
)
def test_roles_reveal_a_loop_that_names_no_known_call(name, content):
    write(content, name)
    assert codes() == []
    configure(ROLES)
    assert codes() == ["ACC101"]


def test_a_file_may_be_saved_as_on_windows():
    configure(b'\xef\xbb\xbf# caf\xc3\xa9\r\nselect = [\r\n  "ACC201",\r\n]\r\n')
    write(BOTH)
    assert codes() == ["ACC201"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            "extend_select = []",
            "`extend_select` is not a known key; the nearest is `extend-select`",
        ),
        ("roles.backwards = []", "`roles.backwards` is not a known key; the nearest is `backward`"),
        ('select = "ACC101"', "`select` must be a list, not 'ACC101'"),
        ("ignore = [101]", "`ignore` must hold only strings, not 101"),
        ('unsafe-fixes = "yes"', "`unsafe-fixes` must be true or false, not 'yes'"),
        ('fail-on = "warn"', "`fail-on` cannot be 'warn'; the nearest is 'warning'"),
        ('output-format = "GitLab"', "`output-format` cannot be 'GitLab'; the nearest is 'gitlab'"),
        ("baseline = true", "`baseline` must be a string, not True"),
        ('baseline = ""', "`baseline` must be a file's path, written with /, not ''"),
        ("roles = []", "`roles` must be a table, not []"),
        ('select = [""]', "`select` has an unknown rule ''"),
        (
            'per-file-ignores.a = ["ACC1011"]',
            "`per-file-ignores.a` has an unknown rule 'ACC1011'; the nearest is ACC101",
        ),
        ('roles.step = ["go()"]', "`roles.step` has 'go()', which is not a name like"),
        ('roles = { step = ["a"], clip = ["a"] }', "`roles.clip` has 'a', which has the role"),
        (r"exclude = ['src\old']", r"`exclude` has the pattern 'src\\old'; write it with /"),
        ("[tool.accumlint]", "`tool.accumlint` belongs in pyproject.toml"),
        ("select = [", "it is not valid TOML: "),
        ("select = []".encode("utf-16"), "it is not UTF-8 (byte 1); save it as UTF-8"),
    ],
)
def test_a_wrong_file_stops_the_run_before_any_fix(config, message):
    file = write(config, "z/accumlint.toml")
    path = write(UNCLEARED)
    write("", "z/empty.py")
    run = accumlint("check", "--fix", "train.py", "z/empty.py")
    assert (run.exit_code, run.stdout, path.read_bytes()) == (2, "", UNCLEARED)
    assert run.stderr.startswith(f"error: {file.absolute()}: {message}")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[tool.accumlint]\nselekt = []", "`tool.accumlint.selekt` is not a known key"),
        ("[tool.accumlint]".encode("utf-16"), "it is not UTF-8"),
    ],
)
def test_a_wrong_pyproject_toml_is_named(config, message):
    write(config, "pyproject.toml")
    run = accumlint("check")
    assert run.stderr.startswith(f"error: {Path('pyproject.toml').absolute()}: {message}")


def test_an_editor_gets_its_buffer_back_despite_a_wrong_file():
    configure("wrong = 1")
    run = accumlint("check", "--fix", "-", stdin=UNCLEARED)
    assert (run.exit_code, run.stdout_bytes) == (2, UNCLEARED)
