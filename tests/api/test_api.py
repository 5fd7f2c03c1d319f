"""The Python API, and rule packs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands import (
    BOTH,
    CORRECT,
    UNCLEARED,
    UNSCALED,
    in_process_of_its_own,
    installed_pack,
    notebook_of,
    write,
)

import accumlint
from accumlint import ConfigError, Options, Severity, check_paths, check_text, fix_paths, fix_text

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

EXAMPLE = Path(__file__).parents[2] / "examples/rule-pack/lab_rules/unclipped_update.py"


def test_the_public_names_exist_and_no_others():
    assert all(getattr(accumlint, name).__name__ == name for name in accumlint.__all__)
    assert set(accumlint.__all__) <= set(dir(accumlint))
    assert not hasattr(accumlint, "check_txt")


def test_importing_the_package_imports_nothing_of_it():
    code = "import accumlint, sys; print([m for m in sys.modules if m.startswith('accumlint.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_checking_text():
    result = check_text(BOTH.decode())
    found = [(f.code, f.severity, result.locate(f).row, f.fix.safe) for f in result.findings]
    assert found == [("ACC102", Severity.ERROR, 4, True), ("ACC201", Severity.WARNING, 4, False)]
    assert (result.passed, result.fixed_text) == (False, None)


@pytest.mark.parametrize("head", ["", "\ufeff", "# coding: latin-1\n# 训练\n"], ids=ascii)
def test_fixing_text_keeps_its_head(head):
    result = fix_text(head + BOTH.decode())
    assert result.fixed_text == head + UNSCALED.decode()
    assert [f.code for f in (*result.applied, *result.findings)] == ["ACC102", "ACC201"]


@pytest.mark.parametrize(
    "text", ["", "x = 1", CORRECT.decode(), "# \ud800\n" + UNCLEARED.decode()], ids=range(4)
)
def test_text_that_is_not_changed_has_no_fixed_text(text):
    assert fix_text(text).fixed_text is None


def test_a_path_brings_its_configuration_and_its_kind():
    write("unsafe-fixes = true", "accumlint.toml")
    assert fix_text(BOTH.decode()).fixed_text == UNSCALED.decode()
    assert fix_text(BOTH.decode(), path="new.py").fixed_text == CORRECT.decode()
    fixed = fix_text(notebook_of(BOTH).decode(), path=Path("new.ipynb")).fixed_text
    assert (fixed, list(Path().iterdir())) == (
        notebook_of(CORRECT).decode(),
        [Path("accumlint.toml")],
    )


def test_paths_are_checked_previewed_and_fixed():
    path, counts = write(UNCLEARED, "src/b.py"), []
    write("x = 1", "src/a.py")
    results = check_paths(["src", "gone.py"], progress=lambda *count: counts.append(count))
    assert [(r.path.name, r.passed) for r in results] == [
        ("gone.py", False),
        ("a.py", True),
        ("b.py", False),
    ]
    assert counts == [(1, 3), (2, 3), (3, 3)]
    [preview] = fix_paths([path], write=False)
    assert (preview.fixed_text, path.read_bytes()) == (CORRECT.decode(), UNCLEARED)
    fix_paths([path])
    assert (path.read_bytes(), list(Path().iterdir())) == (CORRECT, [Path("src")])


def test_wrong_arguments_are_refused():
    with pytest.raises(ConfigError, match="the nearest is ACC101"):
        check_text("", options=Options(select=["ACC1011"]))
    with pytest.raises(TypeError, match="as a list"):
        Options(select="ACC101")
    with pytest.raises(TypeError, match="as a list"):
        check_paths("src")


def test_a_pack_is_a_rule_like_any_other():
    pack = installed_pack(unclipped_update=EXAMPLE.read_text(), _helpers="")

    def run(*arguments):
        return in_process_of_its_own(*arguments, environment=pack).stdout

    def found(*arguments):
        items = json.loads(run("check", "--output-format", "json", *arguments))
        return [(Path(item["filename"]).name, item["code"]) for item in items]

    step = b"            optimizer.step()"
    clip = b"            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)\n"
    write(CORRECT)
    write(CORRECT.replace(step, clip + step), "clipped.py")
    write(CORRECT.replace(step, step + b"  # accumlint: ignore[LAB101]"), "ignored.py")
    assert in_process_of_its_own("check").returncode == 0  # and the cache must not hide the pack
    assert found() == [("train.py", "LAB101")]
    assert found("--ignore", "unclipped-update") == []
    assert run("explain", "LAB101").startswith("# unclipped-update (LAB101)\n\nThe optimizer")


def test_a_packs_repair_is_proved_and_applied():
    pack = installed_pack(unclipped_update=EXAMPLE.read_text())
    script = write(b"import torch\n" + CORRECT)
    run = in_process_of_its_own("check", "--fix", "--unsafe-fixes", environment=pack)
    assert run.returncode == 0, run.stdout
    assert b"parameters(), 1.0)\n            optimizer.step()" in script.read_bytes()


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ({"a": 'CODE = "ACC999"'}, "a.py: codes that start with ACC are reserved"),
        ({"a": 'CODE = "L1"', "b": 'CODE = "L1"'}, "b.py: its code or name is taken by"),
        ({"a": ""}, 'a.py: a rule needs a line such as CODE = "LAB101"'),
        ({"a": 'CODE = "L1"\nimport gone'}, "the rule lab_rules.a fails to import: ModuleNotFound"),
    ],
    ids=["reserved", "taken", "no code", "import"],
)
def test_a_broken_pack_is_named_once(modules, message):
    write(CORRECT)
    write(CORRECT, "other.py")
    run = in_process_of_its_own("check", environment=installed_pack(**modules))
    assert (run.returncode, run.stdout, run.stderr.count(message)) == (2, "", 1)
