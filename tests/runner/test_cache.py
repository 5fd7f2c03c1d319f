"""The cache changes no result."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import (
    BOTH,
    CORRECT,
    UNCLEARED,
    UNSCALED,
    accumlint,
    codes,
    imported_by,
    in_process_of_its_own,
    notebook_of,
    write,
)

from accumlint import Options, check_paths, check_text
from accumlint.runner import code_digest, index
from accumlint.text import reading

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

FIXTURES = Path(__file__).parents[2] / "fixtures"
IMPORTING = b"from helpers import finish\n" + UNCLEARED.replace(
    b"optimizer.step()", b"finish(optimizer)"
)
STEPS = b"def finish(optimizer):\n    optimizer.step()\n"
STEPS_AND_CLEARS = STEPS + b"    optimizer.zero_grad()\n"


def entries():
    return [path for path in Path(".accumlint_cache/reports").glob("*") if len(path.name) == 32]


def aged(path):
    """With one time for every content, and one that lies before the run."""
    os.utime(path, (0, 0))


def test_a_warm_run_says_the_same_without_the_engine():
    write(BOTH)
    write(notebook_of(b"  zero_grad(", UNSCALED), "train.ipynb")
    cold = accumlint("check").stdout
    assert "libcst" not in imported_by("check")
    assert accumlint("check").stdout == cold == accumlint("check", "--no-cache").stdout


@pytest.mark.slow
def test_neither_the_cache_nor_the_filter_changes_a_finding_in_the_fixtures(monkeypatch):
    def reports(**how):
        results = check_paths([FIXTURES], options=Options(select=["ALL"]), **how)
        return {result.path: result.findings for result in results}

    cold = reports(cache=True, workers=2)
    assert any(cold.values())
    assert reports(cache=True) == cold
    monkeypatch.setattr(reading, "may_train", lambda data, **_: True)
    monkeypatch.setattr(index.Index, "_stored", {})
    assert reports(cache=True) == cold  # only what the filter had held back is not in the cache


def test_content_and_configuration_are_in_the_key():
    aged(write(BOTH))
    assert codes() == ["ACC102", "ACC201"]
    aged(write(BOTH.replace(b"loss.backward()", b"pass  #backward")))
    assert codes() == []
    write(BOTH)
    assert codes("--select", "ACC201") == ["ACC201"]
    assert codes() == ["ACC102", "ACC201"]
    write('roles.clear = ["criterion"]', "accumlint.toml")
    assert codes() == codes("--no-cache") != ["ACC102", "ACC201"]


def test_imported_files_are_in_the_key_whether_or_not_they_exist():
    write(IMPORTING)
    assert codes("train.py") == []
    for helpers, expected in [(STEPS, ["ACC102"]), (STEPS_AND_CLEARS, []), (STEPS, ["ACC102"])]:
        aged(write(helpers, "helpers.py"))
        assert codes("train.py") == codes("train.py") == expected
    Path("helpers.py").unlink()
    assert codes("train.py") == []


def test_a_new_caller_is_noticed():
    aged(write(b"", "pyproject.toml"))
    aged(
        write(
            b"def learn(loss, optimizer):\n    loss.backward()\n    optimizer.step()\n", "steps.py"
        )
    )
    assert codes("steps.py") == codes("steps.py") == []
    assert entries()
    caller = b"from steps import learn\nfor x in loader:\n    learn(model(x), optimizer)\n"
    aged(write(caller, "loop.py"))
    assert codes("steps.py") == codes("steps.py") == ["ACC102"]
    Path("loop.py").unlink()
    assert codes("steps.py") == []


def test_a_fault_that_two_files_report_is_shown_once_from_the_cache_too():
    aged(write(b"", "pyproject.toml"))
    aged(
        write(
            b"def learn(loss, optimizer):\n    loss.backward()\n    optimizer.step()\n", "steps.py"
        )
    )
    aged(
        write(
            b"from steps import learn\nfor x in loader:\n    learn(model(x), optimizer)\n",
            "loop.py",
        )
    )
    assert codes("loop.py") == codes("steps.py") == ["ACC102"]
    assert [result.path.name for result in check_paths(["."], cache=True) if result.findings] == [
        "steps.py"
    ]


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
def test_a_report_is_not_kept_if_an_import_changed_during_the_run(change):
    aged(write(IMPORTING))
    aged(helpers := write(STEPS, "helpers.py"))

    def meddle(*_):
        if change == "deleted":
            helpers.unlink()
        else:
            aged(write(STEPS_AND_CLEARS, "helpers.py"))

    [result] = check_paths(["train.py"], cache=True, progress=meddle)
    assert ([finding.code for finding in result.findings], entries()) == (["ACC102"], [])
    assert codes("train.py") == []


def test_a_fix_is_never_taken_from_the_cache():
    path = write(UNCLEARED)
    assert codes() == ["ACC102"]
    assert (codes("--fix"), path.read_bytes(), codes()) == ([], CORRECT, [])


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-9], lambda data: data.replace(b"ACC102", b"ACC103")],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_entry_counts_as_absent(damage):
    write(UNCLEARED)
    codes()
    [entry] = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert codes() == ["ACC102"]


def test_a_cache_that_cannot_be_written_is_no_trouble():
    write(UNCLEARED)
    write(b"in the way", ".accumlint_cache")
    run = accumlint("check")
    assert (run.exit_code, run.stdout, run.stderr) == (
        1,
        accumlint("check", "--no-cache").stdout,
        "",
    )


def test_runs_at_the_same_time_keep_their_own_results():
    write(BOTH)

    def found(code):
        return in_process_of_its_own("check", "--statistics", "--select", code).stdout.split()[:2]

    selected = ["ACC102", "ACC201"] * 2
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(found, selected)) == [["1", code] for code in selected]


def test_the_cache_lies_at_the_root_and_ignores_itself(monkeypatch):
    write("", "pyproject.toml")
    write(CORRECT, "src/train.py")
    with monkeypatch.context() as patch:
        patch.chdir("src")
        accumlint("check", "--no-cache")
        assert not Path("../.accumlint_cache").exists()
        accumlint("check")
    [entry] = entries()
    assert (entry.parent / ".gitignore").read_text() == "*\n"
    monkeypatch.setenv("ACCUMLINT_CACHE_DIR", "elsewhere")
    accumlint("check")
    assert Path("elsewhere/reports", entry.name).exists()


def test_every_module_that_a_check_runs_is_in_the_key():
    check_text(BOTH.decode())
    modules = [module for name, module in sys.modules.items() if name.startswith("accumlint")]
    ran = {Path(m.__file__) for m in modules if not m.__name__.startswith("accumlint_fixtures")}
    assert {"interpreter.py", "fix_search.py", "missing_zero_grad.py"} <= {
        file.name for file in ran
    }
    assert ran <= set(code_digest.code_files())


def test_a_change_in_any_of_those_changes_the_key(monkeypatch):
    module = write("x = 1", "engine.py")
    monkeypatch.setattr(code_digest, "code_files", lambda: [module])
    before = code_digest.code_digest.__wrapped__()
    write("x = 2", "engine.py")
    assert code_digest.code_digest.__wrapped__() != before


def test_another_version_of_the_parser_changes_the_key(monkeypatch):
    before = code_digest.code_digest()
    monkeypatch.setattr(code_digest, "version", lambda package: "99")
    assert code_digest.code_digest.__wrapped__() != before
