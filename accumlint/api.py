"""Checking and fixing from Python. Import these names from `accumlint`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from accumlint.config.settings import Options, Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.batch import Batch, Progress
from accumlint.runner.discovery import discover
from accumlint.runner.jobs import Action
from accumlint.runner.texts import run_on_text

StrPath = str | PathLike[str]


def check_text(
    text: str, *, path: StrPath | None = None, options: Options | None = None
) -> FileResult:
    """Check a script, or a notebook's JSON if `path` ends with `.ipynb`.

    `path` says where the text belongs, which decides its configuration and lets its imports be
    followed. The file itself is not read, and need not exist.
    """
    return run_on_text(Action.CHECK, text, path, options)


def fix_text(
    text: str, *, path: StrPath | None = None, options: Options | None = None
) -> FileResult:
    """As `check_text`. The result has the `fixed_text`, and the findings that remain in it."""
    return run_on_text(Action.FIX, text, path, options)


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
    batch = Batch(resolver, Action.CHECK, cache, workers, progress)
    return batch.run(_files(paths, resolver)).shown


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
    batch = Batch(resolver, Action.FIX, cache, workers, progress)
    return batch.run(_files(paths, resolver), write=write).shown


def _files(paths: Iterable[StrPath], resolver: Resolver) -> list[Path]:
    if isinstance(paths, str):
        raise TypeError(f"paths are given as a list, such as [{paths!r}]")
    return discover(map(Path, paths), resolver)
