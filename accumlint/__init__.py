"""A static linter for gradient accumulation in training loops.

The names in `__all__` are the public API. Each is imported on first use, because every command
imports this package first.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from accumlint.api import check_paths, check_text, fix_paths, fix_text
    from accumlint.config.settings import Options
    from accumlint.reports.results import FileResult
    from accumlint.text.errors import ConfigError
    from accumlint.text.findings import Finding, Severity

__all__ = [
    "ConfigError",
    "FileResult",
    "Finding",
    "Options",
    "Severity",
    "check_paths",
    "check_text",
    "fix_paths",
    "fix_text",
]

_HOMES = {
    "ConfigError": "text.errors",
    "FileResult": "reports.results",
    "Finding": "text.findings",
    "Options": "config.settings",
    "Severity": "text.findings",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
