"""The way of a text that is decoded already, such as an editor's, to the engine."""

from os import PathLike
from pathlib import Path

from accumlint.config.settings import Options, Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Action, Job
from accumlint.text import reading
from accumlint.text.findings import Report
from accumlint.text.source import Source

_NAMELESS = Path("-")


def run_on_text(
    action: Action, text: str, path: str | PathLike[str] | None, options: Options | None = None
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
