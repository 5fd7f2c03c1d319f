"""Renderers, one per format: pure functions from results to text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from accumlint.reports.results import FileResult


@dataclass(frozen=True)
class Format:
    """A format `for_programs` has its stream to itself, and the summary goes to standard error."""

    name: str
    for_programs: bool = False

    def render(self, results: Sequence[FileResult]) -> str:
        text: str = import_module(f"{__name__}.{self.name}").render(results)
        return text


FORMATS = {
    each.name: each
    for each in (
        Format("full"),
        Format("concise"),
        Format("json", for_programs=True),
        Format("github", for_programs=True),
        Format("sarif", for_programs=True),
    )
}
