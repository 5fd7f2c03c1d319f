"""The editor's open documents, kept by pygls, and the buffers that they make."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument, Workspace

from accumlint.server.buffers import Buffer, Document, split_lines
from accumlint.text.reading import is_notebook


class _TextDocument(TextDocument):
    @property
    def lines(self) -> Sequence[str]:
        """pygls ends a line at a form feed too, and would put each later change a line too high."""
        return split_lines(self.source)


class _Workspace(Workspace):
    def put_text_document(
        self, text_document: types.TextDocumentItem, notebook_uri: str | None = None
    ) -> None:
        super().put_text_document(text_document, notebook_uri)
        item = text_document
        self.text_documents[unquote(item.uri)] = _TextDocument(
            item.uri, item.text, item.version, item.language_id, position_codec=self.position_codec
        )


class Protocol(LanguageServerProtocol):
    @cached_property
    def workspace(self) -> Workspace:
        given = super().workspace
        root = given.root_uri or next((folder.uri for folder in given.folders.values()), None)
        return _Workspace(root, position_encoding=given.position_encoding)


def owner_of(workspace: Workspace, uri: str) -> str:
    """The key of a document's buffer, which for a cell is its notebook's."""
    notebook = workspace.get_notebook_document(cell_uri=uri)
    return unquote(notebook.uri if notebook else uri)


def buffer_of(workspace: Workspace, key: str) -> Buffer | None:
    """None unless it is open."""
    if notebook := workspace.notebook_documents.get(key):
        code = (cell for cell in notebook.cells if cell.kind == types.NotebookCellKind.Code)
        cells = (workspace.text_documents.get(unquote(cell.document)) for cell in code)
        documents = [cell for cell in cells if cell and cell.language_id == "python"]
        path = _path(workspace, notebook.uri)
        path = path if is_notebook(path) else path.with_name(f"{path.name}.ipynb")
    elif script := workspace.text_documents.get(key):
        documents, path = [script], _path(workspace, script.uri)
    else:
        return None
    return Buffer(path, tuple(Document(d.uri, d.version, d.source) for d in documents))


def _path(workspace: Workspace, uri: str) -> Path:
    """What has never been saved is taken to lie at the root of the workspace."""
    return Path(to_fs_path(uri) or Path(workspace.root_path or ".", "untitled")).absolute()
