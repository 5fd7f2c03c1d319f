"""Checking and fixing from Python. Import these names from `accumlint`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from accumlint.config.settings import Options, Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.batch import Batch, Progress
from accumlint.runner.discovery import discover
from accumlint.runner.jobs import Action, Job
from accumlint.text import reading
from accumlint.text.findings import Report
from accumlint.text.source import Source

StrPath = str | PathLike[str]
_NAMELESS = Path("-")


def check_text(
    text: str, *, path: StrPath | None = None, options: Options | None = None
) -> FileResult:
    """Check a script, or a notebook's JSON if `path` ends with `.ipynb`.

    `path` says where the text belongs, which decides its configuration and lets its imports be
    followed. The file itself is not read, and need not exist.
    """
    return _on_text(Action.CHECK, text, path, options)


def fix_text(
    text: str, *, path: StrPath | None = None, options: Options | None = None
) -> FileResult:
    """As `check_text`. The result has the `fixed_text`, and the findings that remain in it."""
    return _on_text(Action.FIX, text, path, options)


def check_paths(
    paths: Iterable[StrPath],
    *,
    options: Options | None = None,
    cache: bool = False,
    workers: int = 0,
    progress: Progress | None = None,
) -> list[FileResult]:
    """Check files, and the scripts and notebooks in directories. Each file gets a result.

    `workers` is the most processes to start; with none, all happens in this one. `progress` is
    called with the number of files that are done, and their total.
    """
    resolver = Resolver(options)
    return Batch(resolver, Action.CHECK, cache, workers, progress).run(_files(paths, resolver))


def fix_paths(
    paths: Iterable[StrPath],
    *,
    options: Options | None = None,
    write: bool = True,
    cache: bool = False,
    workers: int = 0,
    progress: Progress | None = None,
) -> list[FileResult]:
    """As `check_paths`, with the fixes applied, and written unless `write` is false."""
    resolver = Resolver(options)
    batch, files = Batch(resolver, Action.FIX, cache, workers, progress), _files(paths, resolver)
    return batch.rewrite(files) if write else batch.run(files)


def _files(paths: Iterable[StrPath], resolver: Resolver) -> list[Path]:
    if isinstance(paths, str):
        raise TypeError(f"paths are given as a list, such as [{paths!r}]")
    return discover(map(Path, paths), resolver)


def _on_text(
    action: Action, text: str, path: StrPath | None, options: Options | None
) -> FileResult:
    settings = Resolver(options).settings_for(None if path is None else Path(path))
    name, data = settings.path or _NAMELESS, text.encode(errors="replace")
    source: Source | Report
    if reading.is_notebook(name):
        source = reading.decode(name, data, settings.roles)
    elif not reading.passes_filter(data, settings.roles):
        source = Report()
    else:
        # The text is decoded already, whatever its first lines declare.
        encoding = "utf-8-sig" if text.startswith("\ufeff") else "utf-8"
        source = Source(data.decode(encoding), encoding, lossless=data.decode() == text)
    if isinstance(source, Report):
        return FileResult(name, source)
    return Job(name, source, settings, action).run()
