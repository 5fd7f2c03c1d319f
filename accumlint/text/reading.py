"""From a file to the source that the engine reads, without importing the engine."""

import codecs
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from accumlint.text.byte_filter import may_train
from accumlint.text.findings import Finding, Label, Report, Severity, Span
from accumlint.text.source import Source

# Far above what the engine parses, because most of a notebook can be pictures.
LARGEST_FILE = 100_000_000


def read_bytes(path: Path) -> bytes:
    """Raises `OSError`, also for a file that is too large to hold in memory."""
    with path.open("rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size > LARGEST_FILE:
            raise OSError(f"it has more than {LARGEST_FILE:,} bytes")
        return stream.read()


def decode(path: Path, data: bytes, roles: Iterable[str] = ()) -> Source | Report:
    """The source, or the whole report if the file is unreadable or has no sign of training."""
    if is_notebook(path):
        return _decode_notebook(data, roles)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # PowerShell's `>` writes this, and its NULs would hide every word from the filter.
        if passes_filter(data.replace(b"\0", b""), roles):
            return unreadable("could not decode: Python cannot run UTF-16; save it as UTF-8")
        return Report()
    if not passes_filter(data, roles):
        return Report()
    try:
        return Source.decode(data)
    except SyntaxError as error:
        return unreadable(f"could not decode: {error.msg}")


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def passes_filter(data: bytes, roles: Iterable[str], *, is_one_module: bool = True) -> bool:
    """A configured name is a sign of training too. One that is not ASCII has many encodings."""
    endings = (name.rpartition(".")[2] for name in roles)
    is_named = any(not word.isascii() or word.encode() in data for word in endings)
    return is_named or may_train(data, is_one_module=is_one_module)


def unreadable(message: str, span: Span | None = None) -> Report:
    return Report((Finding("ACC001", Severity.ERROR, message, Label(span or Span(0, 0), "")),))


def _decode_notebook(data: bytes, roles: Iterable[str]) -> Source | Report:
    from accumlint.text.notebook import Notebook, NotebookError

    try:
        notebook = Notebook.decode(data)
    except NotebookError as error:
        return unreadable(f"could not read the notebook: {error}")
    # Only the code is filtered: prose and outputs are full of the same words.
    code = notebook.as_written.text.encode(errors="replace")
    return notebook if passes_filter(code, roles, is_one_module=False) else Report()
