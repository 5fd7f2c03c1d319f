"""What a request about one document is answered from."""

from dataclasses import dataclass

from lsprotocol import types

from accumlint.server.answers import Checked
from accumlint.server.buffers import Document
from accumlint.server.positions import Locator
from accumlint.server.revision import Revision
from accumlint.text.findings import Span


@dataclass(frozen=True)
class View:
    """`checked` is of the whole buffer, which in a notebook is more than `document`."""

    revision: Revision
    document: Document
    checked: Checked
    locator: Locator

    def touches(self, span: Span, selection: types.Range) -> bool:
        found = self.locator.location(span)
        return (
            found.uri == self.document.uri
            and found.range.start <= selection.end
            and selection.start <= found.range.end
        )
