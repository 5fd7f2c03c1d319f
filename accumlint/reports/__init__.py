"""Renderers, one per format: pure functions from results to text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from accumlint.reports import concise, full, json
from accumlint.reports.results import FileResult


@dataclass(frozen=True)
class Format:
    """A format `for_programs` has its stream to itself, and the summary goes to standard error."""

    render: Callable[[Sequence[FileResult]], str]
    for_programs: bool = False


FORMATS = {
    "full": Format(full.render),
    "concise": Format(concise.render),
    "json": Format(json.render, for_programs=True),
}
