"""From a file's bytes to the source that the engine reads, be it a script or a notebook."""

from pathlib import Path

from accumlint import linter
from accumlint.findings import Report
from accumlint.notebook import Notebook, NotebookError
from accumlint.source import Source
from accumlint.triggers import may_train


def read_source(path: Path, data: bytes) -> Source | Report:
    """The source, or the whole report if the file is unreadable or has no sign of training."""
    if path.suffix.lower() == ".ipynb":
        return _read_notebook(data)
    if not may_train(data):
        return Report()
    try:
        return Source.decode(data)
    except SyntaxError as error:
        return linter.unreadable(f"could not decode: {error.msg}")


def with_skipped_cells(source: Source, report: Report) -> Report:
    return source.with_skipped_cells_in(report) if isinstance(source, Notebook) else report


def _read_notebook(data: bytes) -> Notebook | Report:
    try:
        notebook = Notebook.decode(data)
    except NotebookError as error:
        return linter.unreadable(f"could not read the notebook: {error}")
    # Only the code is filtered: prose and outputs are full of the same words.
    code = notebook.as_written.text.encode(errors="replace")
    return notebook.without_broken_cells() if may_train(code) else Report()
