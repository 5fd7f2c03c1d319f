"""A real editor, set up with the very lines of the manual."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from .samples import CLEARS_EARLY, CORRECT

pytestmark = pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim 0.11 or later")

HERE = Path(__file__).parent
FAULTY = CLEARS_EARLY.replace("optimizer", "优化器").replace("(batch)", "(batch, '🔥')")
FIXED = CORRECT.replace("optimizer", "优化器").replace("(batch)", "(batch, '🔥')")
IGNORED = FAULTY.replace("zero_grad()", "zero_grad()  # accumlint: ignore[ACC101]")


@pytest.mark.parametrize(
    ("action", "line_end", "expected"),
    [
        pytest.param("ACC101: Move", "\n", FIXED, id="quick fix"),
        pytest.param("all safe fixes", "\r\n", FIXED, id="fix all, CRLF"),
        pytest.param("Ignore on this line", "\n", IGNORED, id="ignore"),
    ],
)
def test_open_a_faulty_file_and_apply_an_action(tmp_path, action, line_end, expected):
    manual = (HERE.parents[1] / "docs" / "editors.md").read_text(encoding="utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    (script := tmp_path / "train.py").write_text(FAULTY, encoding="utf-8", newline=line_end)
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    done = subprocess.run(
        ["nvim", "--headless", "-u", "init.lua", "train.py", "-S", HERE / "neovim.lua"],
        cwd=tmp_path,
        env={**os.environ, **homes, "PATH": path, "ACTION": action},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=180,
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout == "ACC101 优化器.zero_grad()"
    assert script.read_bytes() == expected.replace("\n", line_end).encode()
