"""The reports of earlier runs, as JSON, one file for each checked file.

An entry opens with a digest of its own body and of all that the report depends on. Whatever is
stale, damaged or half written therefore fails the same one test, and counts as absent.
"""

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accumlint.config import catalogue
from accumlint.config.settings import Settings
from accumlint.config.toml import FILE_NAMES
from accumlint.text import findings, tree
from accumlint.text.findings import Report, Severity

_RECORDS = {name: kind for name, kind in vars(findings).items() if is_dataclass(kind)}
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}
# Modification times come from a clock that lags behind the real one by up to a tick.
_TICK_NANOSECONDS = 20_000_000
_LARGEST_READ = 1_000_000  # the engine reads no other file of this size


class Cache:
    def __init__(self) -> None:
        self._folder = Path(os.environ.get("ACCUMLINT_CACHE_DIR") or _root() / ".accumlint_cache")
        self._opened = time.time_ns() - _TICK_NANOSECONDS
        self._searches: dict[Path, tuple[str, bool]] = {}

    def load(self, settings: Settings, data: bytes) -> Report | None:
        try:
            checksum, _, body = self._entry(settings).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _checksum(settings, data, body):
            return None
        states, plain = json.loads(body)
        report: Report = _from_json(plain)
        return report if states == list(map(self._state, report.consulted)) else None

    def store(self, settings: Settings, data: bytes, report: Report) -> None:
        states = list(map(self._state, report.consulted))
        if any(map(self._changed_in_this_run, report.consulted)):
            return  # there is no telling which content the engine saw
        body = json.dumps([states, _to_json(report)]).encode()
        entry = self._entry(settings)
        draft = entry.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            self._create()
            try:
                with draft.open("xb") as stream:
                    stream.write(_checksum(settings, data, body) + b"\n" + body)
                draft.replace(entry)
            finally:
                draft.unlink(missing_ok=True)

    def _state(self, path: Path) -> str:
        return self._search(path)[0] if tree.is_pattern(path) else _state(path)

    def _search(self, pattern: Path) -> tuple[str, bool]:
        """The digest of a searched project, and whether that has just changed."""
        if pattern not in self._searches:
            digest, files = tree.digest_of(pattern), tree.python_files(pattern)
            # No search comes within a tick of the start, so the lag does not matter here.
            is_new = any(self._changed_in_this_run(file, _TICK_NANOSECONDS) for file in files)
            self._searches[pattern] = digest, is_new
        return self._searches[pattern]

    def _changed_in_this_run(self, path: Path, after: int = 0) -> bool:
        if tree.is_pattern(path):
            return self._search(path)[1]
        try:
            return path.is_file() and path.stat().st_mtime_ns >= self._opened + after
        except OSError:
            return True

    def _entry(self, settings: Settings) -> Path:
        name = sha256(os.fsencode(os.path.realpath(settings.path or ""))).hexdigest()
        return self._folder / "reports" / name[:32]

    def _create(self) -> None:
        # A directory that the user chose may hold other things, so the markers go one level down.
        folder = self._folder / "reports"
        if not folder.exists():
            folder.mkdir(parents=True)
            for name, text in _MARKERS.items():
                (folder / name).write_text(text, encoding="ascii")


def _root() -> Path:
    here = Path.cwd()
    marked = (
        folder
        for folder in (here, *here.parents)
        if any(_state(folder / name) != "absent" for name in (".git", *FILE_NAMES))
    )
    return next(marked, here)


def _checksum(settings: Settings, data: bytes, body: bytes) -> bytes:
    path = settings.path or Path()
    given = (
        os.path.realpath(path),
        path.suffix,
        settings.selection,
        sorted(settings.roles.items()),
    )
    parts = (_code_digest(), ascii(given).encode(), data, body)
    return sha256(b"".join(sha256(part).digest() for part in parts)).hexdigest().encode()


def code_files() -> list[Path]:
    """The source of accumlint and of every rule, any of which may change a report."""
    package = Path(__file__).parents[1]
    folders = dict.fromkeys((package, *(rule.file.parent for rule in catalogue.rules())))
    return [file for folder in folders for file in sorted(folder.rglob("*.py"))]


@cache
def _code_digest() -> bytes:
    """A digest of the source files, because the version number does not change with each edit."""
    digest = sha256(f"{sys.version} {version('libcst')}".encode())
    for file in code_files():
        digest.update(os.fsencode(file.name) + _state(file).encode())
    return digest.digest()


def _state(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size > _LARGEST_READ:
            return "too large"
        if path.is_file():
            return sha256(path.read_bytes()).hexdigest()
        return "present" if path.exists() else "absent"
    except OSError:
        return "unreadable"


def _to_json(value: Any) -> Any:
    if is_dataclass(value):
        return {type(value).__name__: [_to_json(getattr(value, f.name)) for f in fields(value)]}
    if isinstance(value, Severity):
        return {"Severity": [int(value)]}
    if isinstance(value, Path):
        return {"Path": [str(value)]}
    return [_to_json(item) for item in value] if isinstance(value, tuple) else value


def _from_json(plain: Any) -> Any:
    if isinstance(plain, dict):
        [(name, values)] = plain.items()
        kinds: dict[str, Any] = {**_RECORDS, "Severity": Severity, "Path": Path}
        return kinds[name](*map(_from_json, values))
    return tuple(map(_from_json, plain)) if isinstance(plain, list) else plain
