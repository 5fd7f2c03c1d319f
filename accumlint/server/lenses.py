"""The code lens above each training loop."""

from collections.abc import Iterator

from lsprotocol import types

from accumlint.reports.text import visible
from accumlint.server.view import View


def lenses(view: View) -> Iterator[types.CodeLens]:
    for loop in view.checked.loops:
        header = view.locator.location(loop.header)
        if header.uri == view.document.uri:
            # Without a command's name a lens is only text.
            text = types.Command(f"accumlint: {visible(loop.headline)}", command="")
            yield types.CodeLens(header.range, text)
