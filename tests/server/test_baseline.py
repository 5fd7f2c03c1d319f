import subprocess
import sys

import pytest

from .editor import codes
from .samples import CLEARS_EARLY

pytestmark = pytest.mark.asyncio(loop_scope="session")


def write_baseline(folder):
    command = [sys.executable, "-m", "accumlint", "check", "--write-baseline", "known.json"]
    subprocess.run(command, cwd=folder, check=True)


async def test_known_findings_are_neither_shown_nor_fixed(editor, tmp_path):
    (script := tmp_path / "train.py").write_text(CLEARS_EARLY)
    (tmp_path / "accumlint.toml").write_text('baseline = "known.json"')
    write_baseline(tmp_path)
    uri = script.as_uri()
    assert await editor.open(uri, "# moved\n" + CLEARS_EARLY) == []
    assert await editor.actions(uri, line=3, only="quickfix") == []
    assert await editor.actions(uri, only="source.fixAll") == []


async def test_a_baseline_that_is_missing_appears_and_is_emptied(editor, tmp_path):
    (script := tmp_path / "train.py").write_text(CLEARS_EARLY)
    (tmp_path / "accumlint.toml").write_text('baseline = "known.json"')
    uri, with_a_copy = script.as_uri(), CLEARS_EARLY + CLEARS_EARLY.replace("train", "tune")
    [trouble] = await editor.open(uri, with_a_copy)
    assert "known.json: could not read the baseline" in trouble.message

    write_baseline(tmp_path)
    [new] = await editor.next_diagnostics(uri)
    assert (new.code, new.range.start.line) == ("ACC101", 9)

    (tmp_path / "empty.json").write_text('{"version": 1, "findings": []}')
    (tmp_path / "empty.json").replace(tmp_path / "known.json")
    assert codes(await editor.next_diagnostics(uri)) == ["ACC101", "ACC101"]
