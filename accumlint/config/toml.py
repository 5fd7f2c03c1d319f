"""Reading `accumlint.toml`, or `[tool.accumlint]` in `pyproject.toml`."""

# ruff: noqa: PTH113 (`Path.is_file` raises in a directory that may not be entered)
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accumlint.config.context import ROLES
from accumlint.config.patterns import Patterns
from accumlint.config.selection import Selection, UnknownRuleError, prefixes
from accumlint.text.errors import ConfigError
from accumlint.text.findings import Severity

# Within one directory, the first wins.
FILE_NAMES = ("accumlint.toml", "pyproject.toml")
_KEYS = (
    *("select", "extend-select", "ignore", "exclude", "per-file-ignores"),
    *("fail-on", "unsafe-fixes", "roles", "baseline", "output-format"),
)
OUTPUT_FORMATS = ("full", "concise", "json", "github", "gitlab", "sarif")
_TYPE_NAMES = {list: "a list", dict: "a table", str: "a string", bool: "true or false"}


@dataclass(frozen=True)
class Config:
    """`roles` is in the form of `Context.roles`."""

    selection: Selection = field(default_factory=Selection)
    exclude: Patterns | None = None
    per_file_ignores: tuple[tuple[Patterns, tuple[str, ...]], ...] = ()
    fail_on: Severity = Severity.WARNING
    unsafe_fixes: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)
    baseline: Path | None = None
    output_format: str = "full"


def config_in(folder: Path) -> Config | None:
    """The configuration that lies in this very directory. Raises `ConfigError`."""
    own, shared = (folder / name for name in FILE_NAMES)
    if os.path.isfile(own):
        return _config(_Table(own, "", _parse(own, _read(own))))
    # Another tool's file is not parsed, so its faults are not ours. UTF-16 hides words in NULs.
    if os.path.isfile(shared) and b"accumlint" in (data := _read(shared)).replace(b"\0", b""):
        tools = _Table(shared, "", _parse(shared, data)).table("tool")
        if "accumlint" in tools.values:
            return _config(tools.table("accumlint"))
    return None


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{file}: could not read: {error.strerror}") from error


def _parse(file: Path, data: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        cause = f"it is not UTF-8 (byte {error.start + 1}); save it as UTF-8"
        raise ConfigError(f"{file}: {cause}") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: it is not valid TOML: {error}") from error


@dataclass(frozen=True)
class _Table:
    """A TOML table whose errors name the file and the whole key, which starts with `prefix`."""

    file: Path
    prefix: str
    values: dict[str, Any]

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: `{self.prefix}{key}` {problem}")

    def allow_only(self, keys: Iterable[str]) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"is not a known key; the nearest is `{_nearest(key, keys)}`")

    def get(self, key: str, default: Any) -> Any:
        """The value, which must have the type of its default."""
        value = self.values.get(key, default)
        if not isinstance(value, type(default)):
            raise self.error(key, f"must be {_TYPE_NAMES[type(default)]}, not {value!r}")
        return value

    def table(self, key: str) -> "_Table":
        return _Table(self.file, f"{self.prefix}{key}.", self.get(key, {}))

    def words(self, key: str) -> list[str]:
        words: list[str] = self.get(key, [])
        for word in words:
            if not isinstance(word, str):
                raise self.error(key, f"must hold only strings, not {word!r}")
        return words

    def choice(self, key: str, default: str, valid: Collection[str]) -> str:
        word: str = self.get(key, default)
        if word not in valid:
            raise self.error(key, f"cannot be {word!r}; the nearest is {_nearest(word, valid)!r}")
        return word

    def path(self, key: str) -> Path | None:
        if key not in self.values:
            return None
        name: str = self.get(key, "")
        if not name or "\\" in name or "\0" in name:
            raise self.error(key, f"must be a file's path, written with /, not {name!r}")
        return Path(os.path.normpath(self.file.parent / name))

    def rules(self, key: str) -> tuple[str, ...]:
        try:
            return prefixes(self.words(key))
        except UnknownRuleError as error:
            raise self.error(key, f"has an {error}") from error

    def patterns(self, key: str, lines: list[str]) -> Patterns:
        for line in lines:
            if "\\" in line or ".." in line.split("/"):
                raise self.error(key, f"has the pattern {line!r}; write it with / and without ..")
        # In `.gitignore` a leading `./` matches nothing, which nobody means.
        return Patterns(self.file.parent, (p[1:] if p.startswith("./") else p for p in lines))


def _config(table: _Table) -> Config:
    tools = table.values.get("tool")
    if isinstance(tools, dict) and "accumlint" in tools:
        raise table.error("tool.accumlint", "belongs in pyproject.toml; here, leave the header out")
    table.allow_only(_KEYS)
    select = table.rules("select") if "select" in table.values else None
    ignores = table.table("per-file-ignores")
    fail_on = table.choice("fail-on", str(Config.fail_on), list(map(str, Severity)))
    return Config(
        selection=Selection(select, table.rules("extend-select"), table.rules("ignore")),
        exclude=table.patterns("exclude", table.words("exclude")),
        per_file_ignores=tuple(
            (ignores.patterns(key, [key]), ignores.rules(key)) for key in ignores.values
        ),
        fail_on=Severity[fail_on.upper()],
        unsafe_fixes=table.get("unsafe-fixes", Config.unsafe_fixes),
        roles=_roles(table.table("roles")),
        baseline=table.path("baseline"),
        output_format=table.choice("output-format", Config.output_format, OUTPUT_FORMATS),
    )


def _roles(table: _Table) -> dict[str, str]:
    table.allow_only(ROLES)
    roles: dict[str, str] = {}
    for role in table.values:
        for name in table.words(role):
            if not all(part.isidentifier() for part in name.split(".")):
                raise table.error(role, f"has {name!r}, which is not a name like `engine.update`")
            if roles.setdefault(name, role) != role:
                raise table.error(role, f"has {name!r}, which has the role `{roles[name]}` too")
    return roles


def _nearest(word: str, valid: Iterable[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(word.lower(), valid, n=1, cutoff=0)[0]
