"""The way of a text that is decoded already, such as an editor's, to the engine."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from accumlint.config.settings import Options, Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Action, Job
from accumlint.runner.sifting import Sieve
from accumlint.text import reading
from accumlint.text.findings import Report
from accumlint.text.source import Source

_NAMELESS = Path("-")


def run_on_text(
    action: Action, text: str, path: str | PathLike[str] | None, options: Options | None = None
) -> FileResult:
    resolver = Resolver(options)
    settings = resolver.settings_for(None if path is None else Path(path))
    name = settings.path or _NAMELESS
    sieve, source = Sieve(resolver, {name: settings}), source_of(text, name, settings.roles)
    if isinstance(source, Report):
        result = FileResult(name, source)
    else:
        result = Job(name, source, settings, action, sieve.entries_for(name)).run()
    return sieve.sift([result]).shown[0]


def source_of(text: str, name: Path, roles: Iterable[str]) -> Source | Report:
    """The source, or the whole report if the text is unreadable or has no sign of training."""
    data = text.encode(errors="replace")
    if reading.is_notebook(name):
        return reading.decode(name, data, roles)
    if not reading.passes_filter(data, roles):
        return Report()
    # The text is decoded already, whatever its first lines declare.
    encoding = "utf-8-sig" if text.startswith("\ufeff") else "utf-8"
    return Source(data.decode(encoding), encoding, lossless=data.decode() == text)
