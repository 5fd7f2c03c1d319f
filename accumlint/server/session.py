"""When each open buffer is checked, and what is remembered of it."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from accumlint.server import capabilities, queries
from accumlint.server.answers import Checked
from accumlint.server.buffers import Document
from accumlint.server.diagnostics import diagnostic, not_checked
from accumlint.server.dispatcher import Dispatcher
from accumlint.server.file_states import states_of
from accumlint.server.positions import Locator
from accumlint.server.revision import Revision
from accumlint.server.view import View
from accumlint.server.workspace import buffer_of, owner_of
from accumlint.text.reading import is_notebook

# A lone change is checked at once. One that follows another this closely waits for a pause.
TYPING_PAUSE = 0.2
_WATCH_INTERVAL = 1.0


class Session:
    """Buffers are known by the keys of `workspace.owner_of`."""

    def __init__(self, server: LanguageServer) -> None:
        self._server, self._dispatcher = server, Dispatcher(queries.warm_up)
        self._revisions: dict[str, Revision] = {}
        self._publishers: dict[str, asyncio.Task[None]] = {}
        self._background: list[asyncio.Task[None]] = []
        self.is_stopped = False

    def start(self) -> None:
        self._background = [self._spawn(self._dispatcher.start()), self._spawn(self._watch())]

    async def stop(self) -> None:
        self.is_stopped = True
        for task in (*self._background, *self._publishers.values()):
            task.cancel()
        for revision in self._revisions.values():
            revision.outdate()
        await self._dispatcher.stop()

    def refresh(self, uri: str, *, typed: bool = False) -> None:
        """Catch up with a buffer that was opened, changed or closed."""
        self._refresh(owner_of(self._server.workspace, uri), typed=typed)

    async def until_published(self, uri: str) -> None:
        """Wait for the diagnostics of the buffer's latest revision."""
        key = owner_of(self._server.workspace, uri)
        while (publisher := self._publishers.get(key)) and not publisher.done():
            await asyncio.wait([publisher])

    async def view(self, uri: str) -> View | None:
        """None for a document that is not open, and for a cell that is not Python."""
        revision = self._revisions.get(owner_of(self._server.workspace, uri))
        if not (revision and (document := revision.buffer.find(uri))):
            return None
        checked = await revision.check()
        return View(revision, document, checked, self._locator(revision, checked))

    def _refresh(self, key: str, *, typed: bool) -> None:
        last, buffer = self._revisions.get(key), buffer_of(self._server.workspace, key)
        if last and typed and last.buffer == buffer:
            return  # a notebook also changes when a cell is run
        if last:
            self._retire(key, remaining=buffer.documents if buffer else ())
        if not buffer:
            self._dispatcher.forget(key)
            return
        revision = self._revisions[key] = Revision(key, buffer, self._dispatcher, self._log)
        is_typing = typed and last and revision.began - last.began < TYPING_PAUSE
        delay = TYPING_PAUSE if is_typing else 0
        # By itself the editor asks for the lenses of a document that is opened or typed in.
        renews_lenses = last is not None and (not typed or is_notebook(buffer.path))
        publishing = self._publish(revision, delay, renews_lenses=renews_lenses)
        self._publishers[key] = self._spawn(publishing)

    def _locator(self, revision: Revision, checked: Checked) -> Locator:
        return Locator(revision.buffer, checked.source, self._server.workspace.position_codec)

    def _retire(self, key: str, remaining: Iterable[Document]) -> None:
        """Stop the work on a buffer's revision, and clear the documents that have left it."""
        revision = self._revisions.pop(key)
        revision.outdate()
        self._publishers.pop(key).cancel()
        kept = {document.uri for document in remaining}
        for document in revision.buffer.documents:
            if document.uri not in kept:
                self._send(document.uri, [])

    async def _publish(self, revision: Revision, delay: float, *, renews_lenses: bool) -> None:
        """A diagnostic shows neither a fix nor the help, so no proof is waited for."""
        await asyncio.sleep(delay)
        checked = await revision.check()
        locator, documents = self._locator(revision, checked), revision.buffer.documents
        found: dict[str, list[types.Diagnostic]] = {document.uri: [] for document in documents}
        if checked.error and documents:
            found[documents[0].uri].append(not_checked(checked.error))
        for finding in checked.report.findings:
            found[locator.location(finding.primary.span).uri].append(diagnostic(finding, locator))
        for document in documents:
            self._send(document.uri, found[document.uri], document.version)
        if renews_lenses and capabilities.refreshes_lenses(self._server.client_capabilities):
            self._server.workspace_code_lens_refresh(None)

    async def _watch(self) -> None:
        """Check a buffer again when its configuration or a file that it imports has changed."""
        while True:
            await asyncio.sleep(_WATCH_INTERVAL)
            watched = [(key, each, each.depends_on) for key, each in self._revisions.items()]
            # In a thread, because a network file system can take its time.
            paths = {path for _, _, states in watched for path in states}
            now = await asyncio.to_thread(states_of, paths)
            for key, revision, states in watched:
                # Saving changes the project too, which must not stop the fixing on save.
                is_idle = not (revision.is_outdated or revision.is_busy)
                if is_idle and any(now[path] != state for path, state in states.items()):
                    self._refresh(key, typed=False)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._log(f"internal error: {error!r}")

        task = asyncio.create_task(work)
        task.add_done_callback(report)
        return task

    def _send(self, uri: str, found: list[types.Diagnostic], version: int | None = None) -> None:
        params = types.PublishDiagnosticsParams(uri, found, version)
        self._server.text_document_publish_diagnostics(params)

    def _log(self, message: str) -> None:
        self._server.window_log_message(types.LogMessageParams(types.MessageType.Error, message))
