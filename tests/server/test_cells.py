"""Notebooks, whose cells the editor sends as documents of their own."""

import asyncio

import pytest
from lsprotocol import types

from .editor import PATIENCE, codes, span
from .samples import CLEARS_EARLY, CORRECT, NO_ACCUMULATION

pytestmark = pytest.mark.asyncio(loop_scope="session")

HELPER = "!nvidia-smi\ndef reset(optimizer):\n    optimizer.zero_grad()"
LOOP = """\
%%time
for i, batch in enumerate(loader):
    reset(optimizer)
    (model(batch) / 4).backward()
    if (i + 1) % 4 == 0:
        optimizer.step()"""


class Notebook:
    def __init__(self, editor, uri):
        self.editor, self.uri, self.version = editor, uri, 1

    def open(self, *texts):
        """A text that starts with `# ` is a Markdown cell. Gives the URIs of the cells."""
        uris = [f"vscode-notebook-cell:{self.uri}#W{n}%3D" for n in range(len(texts))]
        cells, items = [], []
        for uri, text in zip(uris, texts, strict=True):
            kind, language = ("Markup", "markdown") if text[:2] == "# " else ("Code", "python")
            cells.append(types.NotebookCell(types.NotebookCellKind[kind], uri))
            items.append(self.editor.item(uri, text, language))
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 1, cells)
        self.editor.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
        return uris

    def change(self, **cells):
        self.version += 1
        document = types.VersionedNotebookDocumentIdentifier(self.version, self.uri)
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        self.editor.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(document, event)
        )

    def type(self, cell, where, text):
        change = types.NotebookDocumentCellContentChanges(*self.editor.change(cell, where, text))
        self.change(text_content=[change])

    def delete(self, index, cell):
        del self.editor.versions[cell]
        array, gone = types.NotebookCellArrayChange(index, 1), types.TextDocumentIdentifier(cell)
        self.change(structure=types.NotebookDocumentCellChangeStructure(array, did_close=[gone]))

    def close(self, *cells):
        for cell in cells:
            del self.editor.versions[cell]
        self.editor.notebook_document_did_close(
            types.DidCloseNotebookDocumentParams(
                types.NotebookDocumentIdentifier(self.uri),
                [types.TextDocumentIdentifier(cell) for cell in cells],
            )
        )


@pytest.fixture
def notebook(editor, tmp_path):
    return Notebook(editor, (tmp_path / "train.ipynb").as_uri())


async def test_the_server_asks_for_python_cells(editor):
    [selector] = editor.server.notebook_document_sync.notebook_selector
    assert [cell.language for cell in selector.cells] == ["python"]


async def test_a_finding_spans_cells_and_goes_with_its_cell(editor, notebook):
    _prose, _empty, helper, loop = notebook.open("# loss.backward(", "", HELPER, LOOP)
    [found] = await editor.next_diagnostics(helper)
    assert await editor.next_diagnostics(loop) == []
    assert (found.code, editor.text_in(helper, found.range)) == ("ACC101", "optimizer.zero_grad()")
    related = [info.location for info in found.related_information]
    assert (loop, "(i + 1) % 4 == 0") in [(r.uri, editor.text_in(r.uri, r.range)) for r in related]
    assert "x x x x" in (await editor.hover(helper, 2, 8)).contents.value
    assert await editor.hover(loop, 2, 8) is None

    notebook.delete(2, helper)
    assert await editor.next_diagnostics(helper) == []


async def test_a_loop_is_described_in_its_cell_and_follows_the_others(editor, notebook):
    helper, loop = notebook.open(HELPER, LOOP)
    assert await editor.lenses(helper) == {}
    assert await editor.lenses(loop) == {
        1: "accumlint: 4 micro-batches to an update; faulty: ACC101"
    }
    assert "line 3 of another cell" in (await editor.hover(loop, 5, 10)).contents.value

    editor.lenses_are_stale.clear()
    notebook.type(helper, span(2, 4, 2, 25), "pass")
    await asyncio.wait_for(editor.lenses_are_stale.wait(), PATIENCE)
    assert (await editor.lenses(loop))[1].endswith("faulty: ACC102")


async def test_a_fix_edits_its_own_cell(editor, notebook):
    _setup, loop = notebook.open("%pip install torch", "%%time\n" + CLEARS_EARLY.rstrip())
    await editor.next_diagnostics(loop)
    fix, ignore = await editor.actions(loop, 3, "quickfix")
    assert editor.preview(fix) == {loop: "%%time\n" + CORRECT.rstrip()}
    assert "zero_grad()  # accumlint: ignore[ACC101]\n" in editor.preview(ignore)[loop]


async def test_saving_fixes_every_cell_once(editor, notebook):
    """VS Code asks in all cells at once, and would apply each copy of an edit."""
    cells = notebook.open("x = 1", CLEARS_EARLY, CLEARS_EARLY.replace("train", "tune"))
    [action] = [a for cell in cells for a in await editor.actions(cell, only="source.fixAll")]
    assert editor.preview(action) == {cells[1]: CORRECT, cells[2]: CORRECT.replace("train", "tune")}


async def test_a_half_typed_cell_leaves_the_others_checked(editor, notebook):
    scratch, loop = notebook.open("x = 1", CLEARS_EARLY)
    await editor.next_diagnostics(loop)
    notebook.type(scratch, span(0, 5), " + (")
    [skipped] = await editor.next_diagnostics(scratch)
    assert (skipped.code, skipped.severity) == ("ACC001", types.DiagnosticSeverity.Information)
    assert editor.text_in(scratch, skipped.range) == ""
    assert codes(await editor.next_diagnostics(loop)) == ["ACC101"]

    notebook.close(scratch, loop)
    assert await editor.next_diagnostics(loop) == []


async def test_adding_accumulation_in_a_cell(editor, notebook):
    loop = "".join(line[4:] for line in NO_ACCUMULATION.splitlines(keepends=True)[1:])
    _, _, second = notebook.open("!ls", loop, loop)
    [action] = await editor.actions(second, 0, "refactor")
    [(cell, text)] = editor.preview(action).items()
    assert (cell, "% accum_steps == 0" in text) == (second, True)


async def test_a_notebook_that_was_never_saved(editor):
    _, loop = Notebook(editor, "untitled:Untitled-1.ipynb").open("!ls", CLEARS_EARLY)
    assert codes(await editor.next_diagnostics(loop)) == ["ACC101"]


async def test_a_notebook_that_the_editor_shows_as_a_script(editor, tmp_path):
    """Jupytext's plug-ins keep the file's name."""
    uri = (tmp_path / "train.ipynb").as_uri()
    [found] = await editor.open(uri, f"# %%\n!ls\n# %%\n{CLEARS_EARLY}")
    assert editor.text_in(uri, found.range) == "optimizer.zero_grad()"
