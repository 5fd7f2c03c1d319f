"""The messages of the protocol, and what answers each."""

import logging
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from accumlint.reports.text import visible
from accumlint.server import actions
from accumlint.server.hover import HoverRequest
from accumlint.server.session import Session
from accumlint.server.workspace import Protocol, owner_of

_PYTHON_CELLS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])]
)

server = LanguageServer(
    "accumlint", version("accumlint"), notebook_document_sync=_PYTHON_CELLS, protocol_cls=Protocol
)
session = Session(server)


def serve() -> bool:
    """Until the editor leaves. True if it asked for the shutdown first, as it should."""
    # pygls warns of each cancellation that comes after the answer, which editors log as an error.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    server.start_io()
    return session.is_stopped


@server.feature(types.INITIALIZED)
def initialized(_params: types.InitializedParams) -> None:
    session.start()


@server.feature(types.SHUTDOWN)
async def shutdown(_params: None) -> None:
    await session.stop()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.text_document.uri))


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.text_document.uri), typed=True)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.text_document.uri))


@server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def did_open_notebook(params: types.DidOpenNotebookDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.notebook_document.uri))


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def did_change_notebook(params: types.DidChangeNotebookDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.notebook_document.uri), typed=True)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def did_close_notebook(params: types.DidCloseNotebookDocumentParams) -> None:
    session.refresh(owner_of(server.workspace, params.notebook_document.uri))


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    revision = session.revisions.get(owner_of(server.workspace, params.text_document.uri))
    if not revision:
        return None
    checked = await revision.check()
    locator = session.locator(revision, checked)
    request = HoverRequest(revision, checked, locator, params, server.client_capabilities)
    shown = await request.hover()
    return None if revision.is_outdated else shown


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
async def code_lens(params: types.CodeLensParams) -> list[types.CodeLens]:
    # Editors ask after every change, which must not cut short the wait for a pause in typing.
    revision = await session.published(owner_of(server.workspace, params.text_document.uri))
    if not (revision and (document := revision.buffer.find(params.text_document.uri))):
        return []
    checked = await revision.check()
    locator = session.locator(revision, checked)
    headers = [(locator.location(loop.header), loop.headline) for loop in checked.loops]
    return [
        # Without a command's name a lens is only text.
        types.CodeLens(header.range, types.Command(f"accumlint: {visible(headline)}", ""))
        for header, headline in headers
        if header.uri == document.uri
    ]


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(actions.KINDS))
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    revision = session.revisions.get(owner_of(server.workspace, params.text_document.uri))
    if not (revision and (document := revision.buffer.find(params.text_document.uri))):
        return []
    checked = await revision.check()
    locator = session.locator(revision, checked)
    request = actions.ActionRequest(
        revision, document, checked.report, locator, params, server.client_capabilities
    )
    offered = await request.actions()
    # Edits for a text that has been changed meanwhile would land in the wrong places.
    return [] if revision.is_outdated else offered


@server.command(actions.SHOW_ADVICE)
def show_advice(*advice: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, "\n".join(advice)))
