"""What applies to one file: the caller's options laid over the nearest configuration."""

# ruff: noqa: PTH100, PTH120 (this runs for each file, and must not follow links)
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from accumlint.config import catalogue
from accumlint.config.context import Context
from accumlint.config.selection import Selection, prefixes, select_codes
from accumlint.config.toml import Config, config_in
from accumlint.text.findings import Severity


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command line's options of the same names. `None` leaves it to the configuration."""

    select: Sequence[str] | None = None
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    fail_on: Severity | None = None
    unsafe_fixes: bool | None = None
    isolated: bool = False
    force_exclude: bool = False
    baseline: str | os.PathLike[str] | Literal[False] | None = None

    def __post_init__(self) -> None:
        # A string is a sequence of strings, so no type checker would object.
        if any(isinstance(words, str) for words in (self.select, self.extend_select, self.ignore)):
            raise TypeError("rules are given as a list, such as ['ACC101']")


@dataclass(frozen=True)
class Settings:
    """The selection stays unresolved, because the default rules are known only once imported."""

    path: Path | None
    selection: tuple[Selection, ...]
    roles: Mapping[str, str]
    fail_on: Severity
    unsafe_fixes: bool
    baseline: Path | None

    def context(self) -> Context:
        return Context(select_codes(catalogue.rules(), *self.selection), self.path, self.roles)


class Resolver:
    """It reads each configuration file once, so a new one sees changes. Raises `ConfigError`."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options = options or Options()
        select = None if options.select is None else prefixes(options.select)
        self._chosen = Selection(select, prefixes(options.extend_select), prefixes(options.ignore))
        self.baseline = Path(options.baseline) if options.baseline else None
        self._nearest: dict[str, Config] = {}

    def config_for(self, folder: str) -> Config:
        """The configuration in or above an absolute directory. Several are never merged."""
        if folder not in self._nearest:
            config = Config() if self.options.isolated else config_in(Path(folder))
            parent = os.path.dirname(folder)
            if not config and parent != folder:
                config = self.config_for(parent)
            self._nearest[folder] = config or Config()
        return self._nearest[folder]

    def settings_for(self, path: Path | None) -> Settings:
        """Text without a path has no configuration."""
        absolute = os.path.abspath(path) if path else ""
        config = self.config_for(os.path.dirname(absolute)) if path else Config()
        ignored = (
            Selection(ignore=rules)
            for patterns, rules in config.per_file_ignores
            if patterns.verdict(absolute.replace(os.sep, "/"))
        )
        unsafe = self.options.unsafe_fixes
        return Settings(
            path,
            selection=(config.selection, self._chosen, *ignored),
            roles=config.roles,
            fail_on=self.options.fail_on or config.fail_on,
            unsafe_fixes=config.unsafe_fixes if unsafe is None else unsafe,
            baseline=config.baseline if self.options.baseline is None else self.baseline,
        )
