"""The JSON and YAML files that a script names, found within its project and read as plain data."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from accumlint.text.tree import ROOT_MARKERS

Syntax = Literal["JSON", "YAML"]

# A file beyond these holds data, such as a vocabulary, and would slow every replay.
_LARGEST_FILE = 200_000
_MOST_VALUES = 5_000
_DEEPEST = 30
_TOO_LARGE = "is too large to be read as settings"


class SettingsError(Exception):
    """The message follows the file's name, as in "was not found"."""


@dataclass(frozen=True)
class SettingsFile:
    """`name` is the same for each spelling of the path. `content` is shared: do not change it."""

    name: str
    content: dict[Any, Any]


class SettingsFiles:
    """Each path that is read or looked for is added to `consulted`."""

    def __init__(self, script: Path | None, consulted: dict[Path, None]) -> None:
        self.script = Path(os.path.realpath(script)) if script else None
        self._consulted = consulted
        self._outcomes: dict[tuple[str, Syntax], SettingsFile | str] = {}

    def load(self, path: str, syntax: Syntax) -> SettingsFile:
        """Raises `SettingsError`. All replays get the same answer, even if the file changes."""
        if (path, syntax) not in self._outcomes:
            self._outcomes[path, syntax] = self._read(path, syntax)
        outcome = self._outcomes[path, syntax]
        if isinstance(outcome, str):
            raise SettingsError(outcome)
        return outcome

    def _read(self, path: str, syntax: Syntax) -> SettingsFile | str:
        try:
            file = self._find(path)
            if file.stat().st_size > _LARGEST_FILE:
                return _TOO_LARGE
            content = _parse(file.read_bytes(), syntax)
        except SettingsError as error:
            return str(error)
        except (OSError, ValueError):
            return "could not be read"
        return SettingsFile(file.relative_to(self._folders[-1]).as_posix(), content)

    def _find(self, path: str) -> Path:
        """The working directory is unknown, so each folder that it may be is tried."""
        problem = "was not found"
        for index, folder in enumerate(self._folders):
            candidate = Path(os.path.normpath(folder / path))
            if candidate.is_relative_to(self._folders[-1]):
                self._consulted[candidate] = None
            file = Path(os.path.realpath(candidate))
            if file.is_relative_to(self._folders[-1]):
                if file.is_file():
                    return file
            elif index == 0:
                problem = "is outside the project"
        raise SettingsError(problem)

    @cached_property
    def _folders(self) -> list[Path]:
        """From the script's folder up to the project's root, or that folder alone without one."""
        folders = list(self.script.parents) if self.script else []
        for count, folder in enumerate(folders, start=1):
            for marker in ROOT_MARKERS:
                self._consulted[folder / marker] = None
                if (folder / marker).exists():
                    return folders[:count]
        return folders[:1]


@lru_cache(maxsize=16)
def _parse(data: bytes, syntax: Syntax) -> dict[Any, Any]:
    """Kept for the replays that prove a fix. Both parsers tell the encoding from the bytes."""
    try:
        content = json.loads(data) if syntax == "JSON" else _parse_yaml(data)
    except SettingsError:
        raise
    except Exception as error:  # PyYAML raises a KeyError for `!!bool x`, and so on
        raise SettingsError(f"is not plain {syntax}") from error
    if not isinstance(content, dict):
        raise SettingsError("holds no named settings")
    if any(n >= _MOST_VALUES or depth > _DEEPEST for n, depth in enumerate(_depths(content))):
        raise SettingsError(_TOO_LARGE)
    return content


def _depths(mapping: dict[Any, Any], depth: int = 1) -> Iterator[int]:
    """The depth of each value. It never ends for a YAML mapping that holds itself."""
    for value in mapping.values():
        yield depth
        if isinstance(value, dict):
            yield from _depths(value, depth + 1)


def _parse_yaml(data: bytes) -> object:
    import yaml  # few scripts need it, and start-up should not pay

    # The safe loader copies what `<<: [*a, *a]` merges, so a few lines can fill the memory.
    # The events show how large the document would be before any of it is built.
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(data, yaml.SafeLoader):
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        if count > 2 * _MOST_VALUES or len(opened) > _DEEPEST:  # a key and a value each
            raise SettingsError(_TOO_LARGE)
    return yaml.safe_load(data)
