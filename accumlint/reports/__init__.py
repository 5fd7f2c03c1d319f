"""Renderers, one per format: pure functions from results to text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from accumlint.config.toml import OUTPUT_FORMATS
from accumlint.reports.results import FileResult


@dataclass(frozen=True)
class Format:
    name: str

    @property
    def for_programs(self) -> bool:
        """Then it has its stream to itself, and the summary goes to standard error."""
        return self.name not in ("full", "concise")

    def render(self, results: Sequence[FileResult]) -> str:
        text: str = import_module(f"{__name__}.{self.name}").render(results)
        return text


FORMATS = {name: Format(name) for name in OUTPUT_FORMATS}
