"""The messages of the protocol, and what answers each."""

import logging
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from accumlint.server import actions, capabilities, diagnostics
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
    locator, cursor = (
        session.locator(revision, checked),
        types.Range(params.position, params.position),
    )
    spans = (finding.primary.span for finding in checked.report.findings)
    if any(locator.touches(span, params.text_document.uri, cursor) for span in spans):
        checked = await revision.prove()  # the help says what is in a fix's way
    if revision.is_outdated:
        return None
    kind = capabilities.hover_format(server.client_capabilities)
    return diagnostics.hover(checked.report, locator, params, kind)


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
