import asyncio

import pytest
from lsprotocol import types

from .editor import capabilities, codes, span
from .samples import CLEARS_EARLY, CORRECT, UNSCALED

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_fault_is_underlined_with_the_statements_involved(editor, uri):
    [found] = await editor.open(uri, CLEARS_EARLY)
    assert (found.source, found.code) == ("accumlint", "ACC101")
    assert found.severity == types.DiagnosticSeverity.Error
    assert editor.text_in(uri, found.range) == "optimizer.zero_grad()"
    related = [info.location for info in found.related_information]
    assert "(i + 1) % accum == 0" in [editor.text_in(at.uri, at.range) for at in related]


async def test_a_warning_is_a_warning(editor, uri):
    [found] = await editor.open(uri, UNSCALED)
    assert (found.code, found.severity) == ("ACC201", types.DiagnosticSeverity.Warning)


@pytest.mark.parametrize("text", [CORRECT, "", "print('no training here'"])
async def test_nothing_to_report(editor, uri, text):
    assert await editor.open(uri, text) == []


async def test_the_buffer_is_checked_and_not_the_file(editor, tmp_path):
    (file := tmp_path / "train.py").write_text(CORRECT)
    assert codes(await editor.open(file.as_uri(), CLEARS_EARLY)) == ["ACC101"]


async def test_changes_are_followed_and_closing_clears(editor, uri):
    await editor.open(uri, CORRECT)
    editor.type(uri, span(2, 27, 2, 35), "")
    assert codes(await editor.next_diagnostics(uri)) == ["ACC201"]
    editor.close(uri)
    assert await editor.next_diagnostics(uri) == []
    assert await editor.hover(uri, 3, 10) is None
    assert await editor.actions(uri, 3) == []


@pytest.mark.parametrize("uri", ["file:///my%20work/train.py", "file:///c%3A/work/train.py"])
async def test_changes_are_followed_under_an_escaped_uri(editor, uri):
    """pygls 2.0 applied them to a copy. VS Code escapes the colon of every path on Windows."""
    await editor.open(uri, CORRECT)
    editor.type(uri, span(2, 27, 2, 35), "")
    assert codes(await editor.next_diagnostics(uri)) == ["ACC201"]
    fix, _ = await editor.actions(uri, 3, "quickfix")
    assert "/ accum" in editor.preview(fix)[uri]


async def test_typing_is_checked_when_it_pauses(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    lenses = []
    for _ in range(40):
        editor.type(uri, span(7, 0), "#")
        lenses.append(asyncio.create_task(editor.lenses(uri)))
        await asyncio.sleep(0.03)
    # Without the pause most keystrokes would have been answered. A busy machine may add a few.
    assert editor.published[uri].qsize() < 8
    assert all(await asyncio.gather(*lenses))
    assert codes(await editor.next_diagnostics(uri)) == ["ACC101"]


async def test_half_typed_code_is_reported_and_then_forgotten(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    editor.type(uri, span(4, 23), " +")
    [found] = await editor.next_diagnostics(uri)
    assert (found.code, found.range.start.line) == ("ACC001", 4)
    assert await editor.actions(uri, 4) == []
    editor.type(uri, span(4, 23, 4, 25), "")
    assert codes(await editor.next_diagnostics(uri)) == ["ACC101"]


async def test_every_beginning_of_a_script_is_answered(editor, tmp_path):
    for length in range(CLEARS_EARLY.index("zero_grad"), len(CLEARS_EARLY), 3):
        uri = (tmp_path / f"{length}.py").as_uri()
        for found in await editor.open(uri, CLEARS_EARLY[:length]):
            assert found.code, found.message
            editor.text_in(uri, found.range)  # asserts that the range lies within the text
        editor.close(uri)


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 19), ("utf-8", 23), ("utf-32", 18)])
async def test_columns_are_in_the_editors_units(launch, uri, encoding, column):
    editor = await launch(capabilities(encoding))
    text = CLEARS_EARLY.replace("optimizer.zero", "s = '🔥字'; optimizer.zero")
    [found] = await editor.open(uri, text.replace("(batch)", "(batch, '🔥')"))
    assert found.range == span(2, column, 2, column + len("optimizer.zero_grad()"))
    assert await editor.hover(uri, 2, column)
    assert not await editor.hover(uri, 2, column - 1)
    [ignore] = [a for a in await editor.actions(uri, 2) if "Ignore" in a.title]
    assert "'🔥字'; optimizer.zero_grad()  # accumlint: ignore" in editor.preview(ignore)[uri]


@pytest.mark.parametrize("mark", ["\f", "\u2028", "\x85"])
async def test_only_line_ends_end_a_line(editor, uri, mark):
    await editor.open(uri, f"# one {mark} line\n{CORRECT}")
    editor.type(uri, span(3, 27, 3, 35), "")
    [found] = await editor.next_diagnostics(uri)
    assert (found.code, editor.text_in(uri, found.range)) == ("ACC201", "loss.backward()")


async def test_an_encoding_declaration_does_not_decode_the_text_again(editor, uri):
    text = "# coding: latin-1\n" + CLEARS_EARLY.replace("optimizer.zero", "é = 1; optimizer.zero")
    [found] = await editor.open(uri, text)
    assert editor.text_in(uri, found.range) == "optimizer.zero_grad()"


async def test_the_hover_shows_the_timeline(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    hover = await editor.hover(uri, 2, 12)
    assert editor.text_in(uri, hover.range) == "optimizer.zero_grad()"
    table = hover.contents.value.split("```")[1]
    rows = [" ".join(row.split()) for row in table.splitlines()]
    assert {"zero_grad x x x x | x x x x", "step . . . o | . . . o"} <= set(rows)
    assert await editor.hover(uri, 3, 12) is None
