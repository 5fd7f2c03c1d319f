"""An editor reduced to its texts. It counts positions by encoding them, unlike the server."""

import asyncio
import re
import sys
from collections import defaultdict
from typing import Union

from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

# Not `-m`, which would import from the directory that a test starts the server in.
COMMAND = [
    *(sys.executable, "-c"),
    "import sys; del sys.path[0]; from accumlint.cli import main; main()",
    "server",
]
PATIENCE = 60
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def capabilities(encoding="utf-16"):
    """Those of a current editor."""
    return types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=[encoding]),
        workspace=types.WorkspaceClientCapabilities(
            workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True),
            code_lens=types.CodeLensWorkspaceClientCapabilities(refresh_support=True),
        ),
        text_document=types.TextDocumentClientCapabilities(
            hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown]),
            code_action=types.CodeActionClientCapabilities(disabled_support=True),
        ),
        notebook_document=types.NotebookDocumentClientCapabilities(
            types.NotebookDocumentSyncClientCapabilities()
        ),
    )


def span(line, column, end_line=None, end_column=None):
    start = types.Position(line, column)
    return types.Range(start, start if end_line is None else types.Position(end_line, end_column))


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.01)

    await asyncio.wait_for(poll(), PATIENCE)


def _converter():
    """lsprotocol takes each action that has a `command` for a bare `Command`."""
    converter = default_converter()
    converter.register_structure_hook(
        Union[types.Command, types.CodeAction],  # noqa: UP007 (hooks are found by this very type)
        lambda action, _: converter.structure(action, types.CodeAction),
    )
    return converter


class Editor(LanguageClient):
    def __init__(self):
        super().__init__(converter_factory=_converter)
        self.texts, self.versions = {}, {}
        self.published = defaultdict(asyncio.Queue)
        self.lenses_are_stale = asyncio.Event()

        def receive(params):
            self.published[params.uri].put_nowait(params)

        def refresh_lenses(_params):
            self.lenses_are_stale.set()

        own = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: receive,
            types.WORKSPACE_CODE_LENS_REFRESH: refresh_lenses,
        }
        register_lsp_features(self, DEFAULT_CLIENT_FEATURES | own)

    async def begin(self, abilities=None, root=None):
        params = types.InitializeParams(
            abilities or capabilities(), root_uri=root and root.as_uri()
        )
        self.server = (await self.initialize_session(params)).capabilities

    async def next_diagnostics(self, uri):
        """The next that are published for the text as it is now."""
        while True:
            params = await asyncio.wait_for(self.published[uri].get(), PATIENCE)
            if params.version == self.versions.get(uri):
                return list(params.diagnostics)

    def item(self, uri, text, language="python"):
        self.texts[uri], self.versions[uri] = text, 1
        return types.TextDocumentItem(uri, language, 1, text)

    def start_opening(self, uri, text):
        self.text_document_did_open(types.DidOpenTextDocumentParams(self.item(uri, text)))

    async def open(self, uri, text):
        self.start_opening(uri, text)
        return await self.next_diagnostics(uri)

    def close(self, uri):
        del self.versions[uri]
        document = types.TextDocumentIdentifier(uri)
        self.text_document_did_close(types.DidCloseTextDocumentParams(document))

    def change(self, uri, where, text):
        """The new version and the event that leads to it."""
        start, end = self._offsets(uri, where)
        self.texts[uri] = self.texts[uri][:start] + text + self.texts[uri][end:]
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        return document, [types.TextDocumentContentChangePartial(where, text)]

    def type(self, uri, where, text):
        params = types.DidChangeTextDocumentParams(*self.change(uri, where, text))
        self.text_document_did_change(params)

    def text_in(self, uri, where):
        return self.texts[uri][slice(*self._offsets(uri, where))]

    async def hover(self, uri, line, column):
        params = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(line, column))
        return await self.text_document_hover_async(params)

    async def lenses(self, uri):
        """The text of each, by its line."""
        params = types.CodeLensParams(types.TextDocumentIdentifier(uri))
        found = await self.text_document_code_lens_async(params)
        return {lens.range.start.line: lens.command.title for lens in found}

    async def actions(self, uri, line=0, only=None, automatic=False):
        trigger = types.CodeActionTriggerKind["Automatic" if automatic else "Invoked"]
        context = types.CodeActionContext([], only and [only], trigger)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), span(line, 0), context)
        return list(await self.text_document_code_action_async(params))

    def preview(self, action):
        """The new text of each document that the action changes."""
        changes = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            assert change.text_document.version == self.versions[change.text_document.uri]
            changes[change.text_document.uri] = change.edits
        return {uri: self._edited(uri, edits) for uri, edits in changes.items()}

    def _edited(self, uri, edits):
        text = self.texts[uri]
        for edit in reversed(edits):
            start, end = self._offsets(uri, edit.range)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def _offsets(self, uri, where):
        codec, width = _CODECS[self.server.position_encoding]
        lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", self.texts[uri])
        for position in (where.start, where.end):
            units = lines[position.line].rstrip("\r\n").encode(codec)
            assert position.character * width <= len(units), "beyond the end of its line"
            before = units[: position.character * width].decode(codec)
            yield len("".join(lines[: position.line]) + before)
