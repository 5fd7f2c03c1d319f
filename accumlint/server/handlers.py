"""The messages of the protocol, and what answers each."""

import logging
import sys
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from accumlint.server import actions
from accumlint.server.hover import HoverRequest
from accumlint.server.lenses import lenses
from accumlint.server.session import Session
from accumlint.server.workspace import Protocol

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
    # pygls closes the stream that it writes to, and the command line flushes its own at the end.
    with open(sys.stdout.fileno(), "wb", closefd=False) as answers:
        server.start_io(stdout=answers)
    return session.is_stopped


@server.feature(types.INITIALIZED)
def initialized(_params: types.InitializedParams) -> None:
    session.start()


@server.feature(types.SHUTDOWN)
async def shutdown(_params: None) -> None:
    await session.stop()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_open_or_close(
    params: types.DidOpenTextDocumentParams | types.DidCloseTextDocumentParams,
) -> None:
    session.refresh(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    session.refresh(params.text_document.uri, typed=True)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
@server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def did_open_or_close_notebook(
    params: types.DidOpenNotebookDocumentParams | types.DidCloseNotebookDocumentParams,
) -> None:
    session.refresh(params.notebook_document.uri)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def did_change_notebook(params: types.DidChangeNotebookDocumentParams) -> None:
    session.refresh(params.notebook_document.uri, typed=True)


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    if not (view := await session.view(params.text_document.uri)):
        return None
    shown = await HoverRequest(view, params.position, server.client_capabilities).hover()
    return None if view.revision.is_outdated else shown


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
async def code_lens(params: types.CodeLensParams) -> list[types.CodeLens]:
    # Editors ask after every change, which must not cut short the wait for a pause in typing.
    await session.until_published(params.text_document.uri)
    view = await session.view(params.text_document.uri)
    return list(lenses(view)) if view else []


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(actions.KINDS))
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (view := await session.view(params.text_document.uri)):
        return []
    offered = await actions.ActionRequest(view, params, server.client_capabilities).actions()
    # Edits for a text that has been changed meanwhile would land in the wrong places.
    return [] if view.revision.is_outdated else offered


@server.command(actions.SHOW_ADVICE)
def show_advice(*advice: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, "\n".join(advice)))
