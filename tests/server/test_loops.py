"""The code lens above a loop, and the hover on its header, its backward and its step."""

import asyncio
import re

import pytest
from lsprotocol import types
from markdown_it import MarkdownIt

from accumlint.reports.text import visible

from .editor import PATIENCE, span
from .samples import CLEARS_EARLY, CORRECT, NO_ACCUMULATION, UNSCALED

pytestmark = pytest.mark.asyncio(loop_scope="session")

WINDOW = "`accum` micro-batches to an update"
NO_STEP = "def train(loader):\n    for batch in loader:\n        model(batch).backward()\n"
WITH_HELPERS = """\
from updating import update
def learn(loss):
    loss.backward()
def train(model, loader, optimizer):
    for i, batch in enumerate(loader):
        learn(model(batch) / 4)
        if (i + 1) % 4 == 0:
            update(optimizer)
train(model, loader, optimizer)
"""


async def hovered(editor, uri):
    """The lines whose first word has a hover."""
    lines = editor.texts[uri].splitlines()
    starts = [(number, len(line) - len(line.lstrip())) for number, line in enumerate(lines)]
    return [lines[line].strip() for line, column in starts if await editor.hover(uri, line, column)]


@pytest.mark.parametrize(
    ("text", "headline"),
    [
        pytest.param(CORRECT, f"{WINDOW}; no fault", id="correct"),
        pytest.param(NO_ACCUMULATION, "an update on every batch; no fault", id="no accumulation"),
        pytest.param(
            CLEARS_EARLY.replace(" / accum", ""),
            f"{WINDOW}; faulty: ACC101, ACC201",
            id="two faults",
        ),
        pytest.param(
            CLEARS_EARLY.replace("zero_grad()", "zero_grad()  # accumlint: ignore"),
            f"{WINDOW}; faulty: ACC101 (ignored)",
            id="an ignored fault is still one",
        ),
        pytest.param(
            CORRECT.replace("if (i + 1)", "if accum == 1 or (i + 1)"),
            f"{WINDOW}; no fault",
            id="accumulates under some settings",
        ),
        pytest.param(
            CORRECT.replace("optimizer.zero_grad()", "finish(optimizer)"),
            f"{WINDOW}; not judged: clearing",
            id="judged in part",
        ),
        pytest.param(
            CORRECT.replace("(i + 1) % accum == 0", "random.random() < 0.25"),
            "not judged: window, scaling",
            id="an unknown window is not given",
        ),
        pytest.param(NO_STEP, "not judged: no optimizer step is in sight", id="not understood"),
    ],
)
async def test_the_lens_gives_the_window_and_the_verdict(editor, uri, text, headline):
    editor.start_opening(uri, text)
    assert await editor.lenses(uri) == {1: f"accumlint: {headline}"}
    assert (await editor.hover(uri, 1, 4)).contents.value.startswith(f"accumlint: {headline}\n")


@pytest.mark.parametrize("text", ["for line in file:\n    print(line)\n", CORRECT + "(\n"])
async def test_no_lens_without_a_training_loop_that_parses(editor, uri, text):
    await editor.open(uri, text)
    assert await editor.lenses(uri) == {}


async def test_each_loop_has_a_lens_for_the_text_as_it_is_now(editor, uri):
    await editor.open(uri, CORRECT + NO_ACCUMULATION.replace("train", "tune"))
    assert list(await editor.lenses(uri)) == [1, 8]
    editor.type(uri, span(2, 27, 2, 35), "\n")
    lenses = await editor.lenses(uri)
    assert (list(lenses), lenses[1]) == ([1, 9], f"accumlint: {WINDOW}; faulty: ACC201")
    editor.close(uri)
    assert await editor.lenses(uri) == {}


async def test_the_editor_is_told_when_the_configuration_changes_a_lens(launch, uri, tmp_path):
    editor = await launch()
    await editor.open(uri, UNSCALED)
    assert (await editor.lenses(uri))[1].endswith("ACC201")
    assert not editor.lenses_are_stale.is_set()
    (tmp_path / "accumlint.toml").write_text('ignore = ["ACC201"]')
    await asyncio.wait_for(editor.lenses_are_stale.wait(), PATIENCE)
    assert (await editor.lenses(uri))[1].endswith("ACC201 (ignored)")


async def test_a_correct_loop_shows_its_timeline_and_verdicts(editor, uri):
    await editor.open(uri, CORRECT)
    header = "for i, batch in enumerate(loader):"
    assert await hovered(editor, uri) == [header, "loss.backward()", "optimizer.step()"]
    hovers = [await editor.hover(uri, line, 14) for line in (1, 3, 5)]
    assert editor.text_in(uri, hovers[0].range) == header
    [text] = {hover.contents.value for hover in hovers}
    rows = [" ".join(row.split()) for row in text.splitlines()]
    assert "6 step optimizer.step() . . . o | . . . o" in rows
    assert "- right (scaling, line 4): divided by `accum`" in rows


async def test_a_helper_and_its_call_have_the_hover(editor, uri, tmp_path):
    helper = "def update(optimizer):\n    optimizer.step()\n    optimizer.zero_grad()\n"
    (tmp_path / "updating.py").write_text(helper)
    await editor.open(uri, WITH_HELPERS)
    assert await hovered(editor, uri) == [
        "loss.backward()",
        "for i, batch in enumerate(loader):",
        "learn(model(batch) / 4)",
        "update(optimizer)",
    ]


async def test_a_loop_that_was_not_understood_says_why(editor, uri):
    assert await editor.open(uri, NO_STEP) == []
    assert await hovered(editor, uri) == ["for batch in loader:", "model(batch).backward()"]
    text = (await editor.hover(uri, 1, 5)).contents.value
    assert "no optimizer step is in sight" in text
    assert "name it under `roles`" in text


async def test_a_finding_on_the_backward_comes_first_and_one_timeline_is_enough(editor, uri):
    await editor.open(uri, UNSCALED)
    text = (await editor.hover(uri, 3, 10)).contents.value
    finding, loop = text.split("\n---\n")
    assert finding.startswith("ACC201")
    assert "right (clearing, line 7)" in loop
    assert text.count("```text") == 1


@pytest.mark.parametrize(
    "key", ["![x](y) <b> *z*", "` ![x](y) <b> `", "``` [x](y) &lt;", "` \u202e https://a.org `"]
)
async def test_the_users_code_is_no_markup(editor, uri, key):
    window = f'args["{key}"]'
    await editor.open(uri, CORRECT.replace("accum)", "args)").replace("accum", window))
    text = (await editor.hover(uri, 1, 4)).contents.value
    pieces = [piece for block in MarkdownIt().parse(text) for piece in block.children or ()]
    assert {piece.type for piece in pieces} <= {"text", "code_inline"}
    shown = "".join(piece.content for piece in pieces)
    assert visible(key).strip("` ") in shown
    assert "https://" not in re.sub(r"(?s)```text.*?\n```", "", text), "editors link to it"
    assert "\u202e" not in text + (await editor.lenses(uri))[1]


async def test_an_editor_that_knows_neither_markdown_nor_refreshing(launch, uri, tmp_path):
    editor = await launch(types.ClientCapabilities())
    await editor.open(uri, CORRECT)
    (tmp_path / "accumlint.toml").write_text('ignore = ["ACC201"]')
    await editor.next_diagnostics(uri)
    hover = (await editor.hover(uri, 1, 4)).contents
    assert (hover.kind, "```" in hover.value) == ("plaintext", False)
    assert not editor.lenses_are_stale.is_set()
