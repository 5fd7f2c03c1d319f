"""Code actions: a finding's fix, ignoring it, all safe fixes, and adding accumulation."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from lsprotocol import types

from accumlint.reports.text import visible
from accumlint.server import capabilities, queries
from accumlint.server.answers import Rewrite
from accumlint.server.buffers import Document
from accumlint.server.diagnostics import diagnostic
from accumlint.server.positions import text_edits
from accumlint.server.view import View
from accumlint.text.findings import Finding, Fix

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.accumlint"
ACCUMULATE = "refactor.rewrite.accumlint"
KINDS = (QUICK_FIX, FIX_ALL, ACCUMULATE)
SHOW_ADVICE = "accumlint.showAdvice"

# The protocol cannot ask the user for a value.
_STEPS = "4"
_LAST_COLUMN = 2**31 - 1  # the largest that the protocol allows
_LOOP_HEADER = re.compile(r"\s*(?:async\s+)?(?:for|while)\b")


@dataclass(frozen=True)
class ActionRequest:
    """The actions for one request.

    Editors ask whenever the cursor moves, so nothing is proved before it is known to be wanted.
    """

    view: View
    params: types.CodeActionParams
    client: types.ClientCapabilities

    async def actions(self) -> list[types.CodeAction]:
        groups = (self._quick_fixes(), self._fix_all(), self._accumulate())
        return [action for group in groups async for action in group]

    async def _quick_fixes(self) -> AsyncIterator[types.CodeAction]:
        selection = self.params.range
        # Whole lines: the cursor is rarely on the underline itself.
        lines = types.Range(
            types.Position(selection.start.line, 0),
            types.Position(selection.end.line, _LAST_COLUMN),
        )
        spans = (finding.primary.span for finding in self.view.checked.report.findings)
        here = {span for span in spans if self.view.touches(span, lines)}
        if not (here and self._allows(QUICK_FIX)):
            return
        proved = await self.view.revision.prove()
        offers = [offer for offer in proved.offers if offer.finding.primary.span in here]
        for offer in offers:
            if offer.fixed and (fix := offer.finding.fix):
                action = self._quick_fix(offer.finding, _fix_title(fix), offer.fixed)
                action.is_preferred = fix.safe
                yield action
        for offer in offers:
            if offer.ignored:
                yield self._quick_fix(offer.finding, "Ignore on this line", offer.ignored)

    def _quick_fix(self, finding: Finding, title: str, rewrite: Rewrite) -> types.CodeAction:
        action = self._action(f"{finding.code}: {title}", QUICK_FIX, rewrite)
        action.diagnostics = [diagnostic(finding, self.view.locator)]
        return action

    async def _fix_all(self) -> AsyncIterator[types.CodeAction]:
        is_wanted = self._is_named(FIX_ALL) or self._is_invoked(FIX_ALL)
        if not (self.view.checked.report.findings and is_wanted):
            return
        fixed = await self.view.revision.ask(queries.fix_all)
        if not isinstance(fixed, Rewrite):
            return
        # Saving a notebook asks in every cell at once. A fix can span cells, so it is given whole,
        # and to one of them.
        is_first_changed = self.view.document == next(iter(self._changes(fixed)), None)
        if is_first_changed or not self._is_named(FIX_ALL):
            yield self._action("accumlint: Apply all safe fixes (changes training)", FIX_ALL, fixed)

    async def _accumulate(self) -> AsyncIterator[types.CodeAction]:
        line = self.params.range.start.line
        lines = self.view.document.lines
        is_on_header = line < len(lines) and _LOOP_HEADER.match(lines[line])
        is_wanted = self._allows(ACCUMULATE) if is_on_header else self._is_invoked(ACCUMULATE)
        if not (self.view.checked.report.loops and is_wanted):
            return
        cell = self.view.revision.buffer.documents.index(self.view.document) + 1
        answer = await self.view.revision.ask(queries.accumulate, _STEPS, cell, line + 1)
        title = f"Add gradient accumulation to this loop ({_STEPS} micro-batches per update)"
        if isinstance(answer, Rewrite):
            yield self._action(title, ACCUMULATE, answer)
        elif self._is_named(ACCUMULATE) and capabilities.shows_disabled_actions(self.client):
            reason = types.CodeActionDisabled(visible(str(answer)))
            yield types.CodeAction(title, kind=ACCUMULATE, disabled=reason)

    def _is_named(self, kind: str) -> bool:
        """Asking for `source` or `source.fixAll` names `source.fixAll.accumlint` too."""
        return any(f"{kind}.".startswith(f"{asked}.") for asked in self.params.context.only or ())

    def _allows(self, kind: str) -> bool:
        only = self.params.context.only
        return not only or "" in only or self._is_named(kind)

    def _is_invoked(self, kind: str) -> bool:
        is_automatic = self.params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        return self._allows(kind) and not is_automatic

    def _changes(self, rewrite: Rewrite) -> dict[Document, list[types.TextEdit]]:
        documents = self.view.revision.buffer.documents
        return {
            document: text_edits(document, text, self.view.locator.codec)
            for document, text in zip(documents, rewrite.texts, strict=True)
            if text != document.text
        }

    def _action(self, title: str, kind: str, rewrite: Rewrite) -> types.CodeAction:
        advice = [visible(line) for line in rewrite.advice]
        command = types.Command("Show advice", SHOW_ADVICE, arguments=advice) if advice else None
        return types.CodeAction(title, kind=kind, edit=self._edit(rewrite), command=command)

    def _edit(self, rewrite: Rewrite) -> types.WorkspaceEdit:
        changes = self._changes(rewrite).items()
        if not capabilities.takes_versioned_edits(self.client):
            return types.WorkspaceEdit(changes={document.uri: edits for document, edits in changes})
        return types.WorkspaceEdit(document_changes=[_versioned(*change) for change in changes])


def _versioned(document: Document, edits: list[types.TextEdit]) -> types.TextDocumentEdit:
    """With the version, the editor refuses an edit to a text that has changed since."""
    identifier = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
    return types.TextDocumentEdit(identifier, edits)


def _fix_title(fix: Fix) -> str:
    warnings = [] if fix.safe else ["unsafe"]
    if fix.changes_training:
        warnings.append("changes training")
    return visible(fix.title) + (f" ({'; '.join(warnings)})" if warnings else "")
