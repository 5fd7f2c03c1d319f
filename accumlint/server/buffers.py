"""A script or a notebook as the editor holds it: plain data, which the worker is sent."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from accumlint.text.reading import is_notebook

# `str.splitlines` also splits on form feeds and U+2028, which the protocol does not.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


@dataclass(frozen=True)
class Document:
    """A script, or one Python cell."""

    uri: str
    version: int | None
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)


@dataclass(frozen=True)
class Buffer:
    """`path` decides the configuration and the imports, and whether `documents` are cells."""

    path: Path
    documents: tuple[Document, ...]

    @property
    def content(self) -> str:
        """What the file would hold if it were saved."""
        if not is_notebook(self.path):
            return self.documents[0].text
        cells = [{"cell_type": "code", "source": cell.text} for cell in self.documents]
        return json.dumps({"cells": cells})

    def texts_in(self, content: str) -> list[str]:
        """Each document's text in an edited copy of `content`."""
        if not is_notebook(self.path):
            return [content]
        return [cell["source"] for cell in json.loads(content)["cells"]]

    def document(self, cell: int | None) -> Document:
        return self.documents[cell - 1 if cell else 0]

    def find(self, uri: str) -> Document | None:
        return next((each for each in self.documents if unquote(each.uri) == unquote(uri)), None)
