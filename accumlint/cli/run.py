"""One file's way through `check`: read, check or fix, write back.

Nothing here prints, and what goes wrong with one file comes back as data, so the others go on.
"""

import traceback
from dataclasses import dataclass
from pathlib import Path

from accumlint import linter
from accumlint.cli.reading import read_source, with_skipped_cells
from accumlint.context import Context
from accumlint.files import replace_content
from accumlint.reports.results import FileResult
from accumlint.source import Source


@dataclass(frozen=True)
class Settings:
    codes: frozenset[str]
    fix: bool = False
    unsafe: bool = False
    write: bool = False


@dataclass(frozen=True)
class Failure:
    """Trouble of accumlint's own with a file, as opposed to a finding in it."""

    path: Path
    message: str
    traceback: str = ""


@dataclass(frozen=True)
class Outcome:
    """A file whose fixes could not be written has both: its findings stand."""

    result: FileResult | None = None
    failure: Failure | None = None


def run_on_file(path: Path, settings: Settings) -> Outcome:
    try:
        data = path.read_bytes()
    except OSError as error:
        return Outcome(FileResult(path, linter.unreadable(f"could not read: {_cause(error)}")))

    outcome = run_on_bytes(path, data, settings)
    if settings.write and outcome.result and outcome.result.unfixed:
        try:
            replace_content(path, old=data, new=outcome.result.source.encode())
        except OSError as error:
            unfixed = run_on_bytes(path, data, Settings(settings.codes))
            return Outcome(unfixed.result, Failure(path, f"fixes not written: {_cause(error)}"))
    return outcome


def run_on_bytes(path: Path, data: bytes, settings: Settings) -> Outcome:
    try:
        return Outcome(_result(path, data, settings))
    except Exception as error:
        return Outcome(failure=Failure(path, f"internal error: {error!r}", traceback.format_exc()))


def _result(path: Path, data: bytes, settings: Settings) -> FileResult:
    source = read_source(path, data)
    if not isinstance(source, Source):
        return FileResult(path, source)
    if not settings.fix:
        report = linter.check_source(source, Context(settings.codes, path))
        return FileResult(path, with_skipped_cells(source, report), source)
    fixed = linter.fix_source(source, Context(settings.codes, path), unsafe=settings.unsafe)
    report = with_skipped_cells(fixed.source, fixed.report)
    return FileResult(path, report, fixed.source, fixed.applied, source if fixed.applied else None)


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
