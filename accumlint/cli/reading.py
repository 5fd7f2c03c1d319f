"""A source that is ready for the engine, for the commands that work on one file."""

from collections.abc import Iterable
from pathlib import Path

from accumlint.findings import Report
from accumlint.jobs import parsable, with_skipped_cells
from accumlint.reading import decode
from accumlint.source import Source

__all__ = ["read_source", "with_skipped_cells"]


def read_source(path: Path, data: bytes, roles: Iterable[str] = ()) -> Source | Report:
    source = decode(path, data, roles)
    return parsable(source) if isinstance(source, Source) else source
