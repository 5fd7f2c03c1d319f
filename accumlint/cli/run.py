"""One file's way through `check`: read, check or fix, write back.

Nothing here prints, and what goes wrong with one file comes back as data, so the others go on.
"""

import traceback
from dataclasses import dataclass
from pathlib import Path

from accumlint import linter
from accumlint.files import replace_content
from accumlint.reports.results import FileResult
from accumlint.source import Source
from accumlint.triggers import may_train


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
    # A notebook's JSON would parse as a Python dictionary and pass for clean.
    if path.suffix.lower() == ".ipynb":
        return FileResult(path, linter.unreadable("not checked: notebooks are not supported"))
    if not may_train(data):
        return FileResult(path)
    try:
        source = Source.decode(data)
    except SyntaxError as error:
        return FileResult(path, linter.unreadable(f"could not decode: {error.msg}"))

    if not settings.fix:
        return FileResult(path, linter.check_source(source, settings.codes), source)
    fixed = linter.fix_source(source, settings.codes, unsafe=settings.unsafe)
    unfixed = source if fixed.applied else None
    return FileResult(path, fixed.report, fixed.source, fixed.applied, unfixed)


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
