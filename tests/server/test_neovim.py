"""A real editor, set up with the very lines of the manual."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from .samples import CLEARS_EARLY, CORRECT


def has_recent_neovim():
    ask = ["nvim", "--clean", "--headless", "-c", "if has('nvim-0.12') | quit | endif | cquit"]
    return shutil.which("nvim") and not subprocess.run(ask, capture_output=True).returncode


pytestmark = pytest.mark.skipif(not has_recent_neovim(), reason="needs Neovim 0.12 or later")

HERE = Path(__file__).parent
FAULTY = CLEARS_EARLY.replace("optimizer", "优化器").replace("(batch)", "(batch, '🔥')")
FIXED = CORRECT.replace("optimizer", "优化器").replace("(batch)", "(batch, '🔥')")
IGNORED = FAULTY.replace("zero_grad()", "zero_grad()  # accumlint: ignore[ACC101]")


def neovim(tmp_path, action):
    """What `neovim.lua` prints for `train.py`."""
    manual = (HERE.parents[1] / "docs" / "editors.md").read_text(encoding="utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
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
    return done.stdout


@pytest.mark.parametrize(
    ("action", "line_end", "expected"),
    [
        pytest.param("ACC101: Move", "\n", FIXED, id="quick fix"),
        pytest.param("all safe fixes", "\r\n", FIXED, id="fix all, CRLF"),
        pytest.param("Ignore on this line", "\n", IGNORED, id="ignore"),
    ],
)
def test_open_a_faulty_file_and_apply_an_action(tmp_path, action, line_end, expected):
    (script := tmp_path / "train.py").write_text(FAULTY, encoding="utf-8", newline=line_end)
    assert neovim(tmp_path, action) == "ACC101 优化器.zero_grad()"
    assert script.read_bytes() == expected.replace("\n", line_end).encode()


def test_a_correct_loop_has_a_lens_and_a_hover(tmp_path):
    (tmp_path / "train.py").write_text(CORRECT)
    lens, *hover = neovim(tmp_path, "look").splitlines()
    assert lens == "2 accumlint: `accum` micro-batches to an update; no fault"
    assert "6 step optimizer.step() . . . o | . . . o" in [" ".join(row.split()) for row in hover]
