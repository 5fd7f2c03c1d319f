"""Fixes as a unified diff: exact bytes for `git apply` and `patch`, or text for a terminal."""

import difflib
import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from accumlint.reports.results import FileResult, relative_to_cwd
from accumlint.reports.text import Style, paint, visible_code
from accumlint.text.notebook import Notebook
from accumlint.text.source import Source

_NEEDS_QUOTING = re.compile(rb'[\x00-\x1f\x7f"\\]')
_LINE_STYLES = {"+": Style.GREEN, "-": Style.RED, "@": Style.CYAN}


def as_patch(results: Sequence[FileResult]) -> bytes:
    return b"".join(
        line
        for result in results
        if result.unfixed
        for line in (*_header(result), *_hunks(result.unfixed, result.source))
    )


def for_terminal(results: Sequence[FileResult]) -> str:
    lines = []
    for result in results:
        for suffix, old, new in _readable_parts(result):
            header = (_shown(os.fsdecode(line.rstrip())) + suffix for line in _header(result))
            lines += [paint(line, Style.BOLD) for line in header]
            for line in _hunks(old, new):
                text = _shown(line.decode(new.encoding, errors="replace"))
                lines.append(paint(text, _LINE_STYLES[text[0]]) if text[0] in "+-@" else text)
    return "".join(f"{line}\n" for line in lines)


def _readable_parts(result: FileResult) -> Iterator[tuple[str, Source, Source]]:
    """People read a notebook's changed cells, where a patch has to hold its JSON."""
    old, new = result.unfixed, result.source
    if isinstance(old, Notebook) and isinstance(new, Notebook):
        for cells in zip(old.cells, new.cells, strict=True):
            before, after = (Source(c.written.encode(errors="replace").decode()) for c in cells)
            if before != after:
                yield f":cell {cells[0].number}", before, after
    elif old:
        yield "", old, new


def _shown(line: str) -> str:
    return visible_code(line.rstrip("\r\n"))


def _header(result: FileResult) -> tuple[bytes, bytes]:
    # Neither tool patches through a symbolic link, so the diff names the file behind it.
    path = relative_to_cwd(Path(os.path.realpath(result.path)))
    name = os.fsencode(path.relative_to(path.anchor).as_posix())
    return b"--- %s\n" % _quoted(b"a/" + name), b"+++ %s\n" % _quoted(b"b/" + name)


def _quoted(name: bytes) -> bytes:
    if _NEEDS_QUOTING.search(name):
        return b'"%s"' % _NEEDS_QUOTING.sub(lambda match: b"\\%03o" % ord(match[0]), name)
    # Without a tab after it, `patch` ends the name at its first space.
    return name + b"\t" if b" " in name else name


def _hunks(before: Source, after: Source) -> Iterator[bytes]:
    # For both tools only a line feed ends a line; a carriage return is part of its content.
    old, new = (io.BytesIO(source.encode()).readlines() for source in (before, after))
    for line in list(difflib.diff_bytes(difflib.unified_diff, old, new))[2:]:
        if line.endswith(b"\n"):
            yield line
        else:
            yield line + b"\n"
            yield b"\\ No newline at end of file\n"
