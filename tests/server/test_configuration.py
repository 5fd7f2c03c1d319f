import asyncio
import os

import pytest

from .editor import codes
from .samples import CLEARS_EARLY, CORRECT

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_configuration_that_appears_changes_and_goes(editor, tmp_path):
    uri = (tmp_path / "src" / "train.py").as_uri()
    assert codes(await editor.open(uri, CLEARS_EARLY)) == ["ACC101"]

    (config := tmp_path / "pyproject.toml").write_text('[tool.accumlint]\nignore = ["ACC101"]')
    assert await editor.next_diagnostics(uri) == []
    assert await editor.actions(uri, only="source.fixAll") == []

    config.write_text('[tool.accumlint]\nignroe = ["ACC101"]')
    [trouble] = await editor.next_diagnostics(uri)
    assert trouble.message.startswith(f"not checked: {config}: `tool.accumlint.ignroe`")

    config.unlink()
    assert codes(await editor.next_diagnostics(uri)) == ["ACC101"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("train.py", ["ACC101"]),
        ("scratch/ignored_by_git.py", ["ACC101"]),
        ("legacy/deep/train.py", []),
        ("demo.py", []),
        ("env/lib/site-packages/library/train.py", []),
    ],
)
async def test_which_files_are_checked(editor, tmp_path, name, expected):
    (tmp_path / ".gitignore").write_text("scratch/")
    (tmp_path / "accumlint.toml").write_text(
        'exclude = ["legacy/"]\nper-file-ignores = { "demo.py" = ["ACC1"] }'
    )
    assert codes(await editor.open((tmp_path / name).as_uri(), CLEARS_EARLY)) == expected


async def test_roles(editor, uri, tmp_path):
    (tmp_path / "accumlint.toml").write_text('roles = { clear = ["wipe"] }')
    text = CLEARS_EARLY.replace("optimizer.zero_grad()", "wipe(optimizer)")
    assert codes(await editor.open(uri, text)) == ["ACC101"]


async def test_a_change_in_an_imported_file_is_noticed(editor, uri, tmp_path):
    helper = "def update(optimizer):\n    optimizer.step()\n"
    (tmp_path / "updating.py").write_text(helper)
    loop = CORRECT.split("optimizer.step")[0] + "update(optimizer)\n"
    assert codes(await editor.open(uri, f"from updating import update\n{loop}")) == ["ACC102"]
    (tmp_path / "updating.py").write_text(f"{helper}    optimizer.zero_grad()\n")
    assert await editor.next_diagnostics(uri) == []


async def test_a_searched_project_is_checked_again_only_when_it_changes(launch, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "other.py").touch()
    editor = await launch(env={**os.environ, "PYTHONHASHSEED": "random"})
    uri = (tmp_path / "steps.py").as_uri()
    steps = "def learn(loss, optimizer):\n    loss.backward()\n    optimizer.step()\n"
    assert await editor.open(uri, steps) == []
    await asyncio.sleep(2.5)  # two looks at the disk
    assert editor.published[uri].empty()
    (tmp_path / "steps.py").write_text(steps)
    caller = "from steps import learn\nfor x in loader:\n    learn(model(x), optimizer)\n"
    (tmp_path / "loop.py").write_text(caller)
    while not (found := await editor.next_diagnostics(uri)):
        pass  # it may have looked between the two writes
    assert codes(found) == ["ACC102"]


async def test_an_unsaved_buffer_has_the_workspaces_configuration(launch, tmp_path):
    (tmp_path / "accumlint.toml").write_text('ignore = ["ACC101"]')
    editor = await launch(root=tmp_path)
    text = CLEARS_EARLY.replace(" / accum", "")
    assert codes(await editor.open("untitled:Untitled-1", text)) == ["ACC201"]
