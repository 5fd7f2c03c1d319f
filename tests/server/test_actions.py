import asyncio
import subprocess

import pytest
from lsprotocol import types

from .editor import COMMAND, PATIENCE, codes, span
from .samples import CLEARS_EARLY, CORRECT, NO_ACCUMULATION, UNSCALED

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("finish", [str, str.rstrip], ids=["final line end", "none"])
async def test_a_safe_fix(editor, uri, line_end, finish):
    [found] = await editor.open(uri, finish(CLEARS_EARLY.replace("\n", line_end)))
    fix, _ignore = await editor.actions(uri, 2, "quickfix")
    assert editor.preview(fix) == {uri: finish(CORRECT.replace("\n", line_end))}
    assert (fix.is_preferred, list(fix.diagnostics)) == (True, [found])
    assert fix.title.endswith("(changes training)")


async def test_a_fix_touches_only_what_it_changes(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    fix, _ignore = await editor.actions(uri, 2, "quickfix")
    [change] = fix.edit.document_changes
    assert [(edit.range, edit.new_text) for edit in change.edits] == [
        (span(2, 0, 3, 0), ""),
        (span(6, 28), "\n            optimizer.zero_grad()"),
    ]


async def test_an_unsafe_fix_says_so(editor, uri):
    await editor.open(uri, UNSCALED)
    fix, _ignore = await editor.actions(uri, 3, "quickfix")
    assert fix.title.endswith("(unsafe; changes training)")
    assert not fix.is_preferred
    [edit] = fix.edit.document_changes[0].edits
    assert (editor.text_in(uri, edit.range), edit.new_text) == ("loss", "(loss / accum)")


async def test_ignoring_on_this_line(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    _fix, ignore = await editor.actions(uri, 2, "quickfix")
    assert ignore.title == "ACC101: Ignore on this line"
    [edit] = ignore.edit.document_changes[0].edits
    assert (edit.range, edit.new_text) == (span(2, 29), "  # accumlint: ignore[ACC101]")
    editor.type(uri, edit.range, edit.new_text)
    assert await editor.next_diagnostics(uri) == []


async def test_moving_the_cursor_offers_only_what_is_on_its_line(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    assert await editor.actions(uri, 4, automatic=True) == []
    assert {action.kind for action in await editor.actions(uri, 2, automatic=True)} == {"quickfix"}


@pytest.mark.parametrize("kind", ["source", "source.fixAll", "source.fixAll.accumlint"])
async def test_fix_all_applies_each_safe_fix_and_no_other(editor, uri, tmp_path, kind):
    (tmp_path / "accumlint.toml").write_text("unsafe-fixes = true")
    second, third = CLEARS_EARLY.replace("train", "tune"), UNSCALED.replace("train", "distil")
    await editor.open(uri, CLEARS_EARLY + second + third)
    [action] = await editor.actions(uri, only=kind, automatic=True)
    assert action.kind == "source.fixAll.accumlint"
    assert editor.preview(action) == {uri: CORRECT + CORRECT.replace("train", "tune") + third}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (UNSCALED, "source.fixAll"),
        (CLEARS_EARLY, "source.fixAll.ruff"),
        (CLEARS_EARLY, "source.fix"),
        (CLEARS_EARLY, "source.organizeImports"),
    ],
)
async def test_saving_gets_no_action_that_it_did_not_ask_for(editor, uri, text, kind):
    await editor.open(uri, text)
    assert await editor.actions(uri, 2, kind, automatic=True) == []


async def test_a_request_right_after_a_change_is_about_the_new_text(editor, uri):
    await editor.open(uri, CLEARS_EARLY)
    editor.type(uri, span(0, 0), "# one\n")
    editor.type(uri, span(0, 0), "# two\n")
    [action] = await editor.actions(uri, only="source.fixAll")
    assert editor.preview(action) == {uri: "# two\n# one\n" + CORRECT}


async def test_no_edit_is_offered_for_a_text_that_changed_meanwhile(editor, uri):
    await editor.open(uri, CLEARS_EARLY * 5)
    context = types.CodeActionContext([], ["source.fixAll"])
    request = editor.text_document_code_action(
        types.CodeActionParams(types.TextDocumentIdentifier(uri), span(0, 0), context)
    )
    editor.type(uri, span(0, 0), "\n")
    answer = await asyncio.wrap_future(request)
    assert not answer or editor.preview(answer[0]) == {uri: "\n" + CORRECT * 5}


async def test_adding_accumulation_to_the_loop_under_the_cursor(editor, uri, tmp_path):
    await editor.open(uri, NO_ACCUMULATION + NO_ACCUMULATION.replace("train", "tune"))
    [action] = await editor.actions(uri, 7, automatic=True)
    assert action.title.startswith("Add gradient accumulation to this loop")
    text = editor.preview(action)[uri]
    assert text.startswith(NO_ACCUMULATION)
    script = tmp_path / "saved.py"
    script.write_text(editor.texts[uri])
    subprocess.run([*COMMAND[:-1], "accumulate", script, "--steps", "4", "--line", "8"], check=True)
    assert text == script.read_text() != editor.texts[uri]
    assert await editor.open(f"{uri}.py", text) == []
    [from_within] = await editor.actions(uri, 10)
    assert from_within.edit == action.edit


async def test_the_advice_on_accumulation_is_shown_once_it_is_applied(editor, uri):
    await editor.open(uri, NO_ACCUMULATION)
    [action] = await editor.actions(uri, 1, "refactor")
    assert action.command.command in editor.server.execute_command_provider.commands
    params = types.ExecuteCommandParams(action.command.command, action.command.arguments)
    await asyncio.wait_for(editor.workspace_execute_command_async(params), PATIENCE)
    assert "batch" in editor.messages[-1].message


async def test_a_refusal_to_accumulate_gives_its_reason_when_asked(editor, uri):
    await editor.open(uri, CORRECT)
    assert await editor.actions(uri, 1) == []
    [action] = await editor.actions(uri, 1, "refactor")
    assert action.edit is None
    assert "already" in action.disabled.reason


async def test_a_client_that_declares_no_abilities(launch, uri):
    editor = await launch(types.ClientCapabilities())
    assert codes(await editor.open(uri, CLEARS_EARLY)) == ["ACC101"]
    fix, _ignore = await editor.actions(uri, 2, "quickfix")
    assert fix.edit.document_changes is None
    assert editor.preview(fix) == {uri: CORRECT}
    assert await editor.actions(uri, 1, "refactor") == []
    hover = (await editor.hover(uri, 2, 12)).contents
    assert (hover.kind, "```" in hover.value) == ("plaintext", False)
    assert "x x x x | x x x x" in hover.value
