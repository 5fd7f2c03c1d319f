"""The reports of earlier runs, one file for each checked file."""

import os
import time
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from accumlint.config.settings import Settings
from accumlint.runner.cache_folder import CacheFolder
from accumlint.runner.code_digest import code_digest
from accumlint.runner.dependencies import PathState, Snapshot
from accumlint.runner.index import Index
from accumlint.text import findings, tree
from accumlint.text.findings import Report, Severity

_KINDS: dict[str, Any] = {
    **{name: kind for name, kind in vars(findings).items() if is_dataclass(kind)},
    "Severity": Severity,
}
# Modification times come from a clock that lags behind the real one by up to a tick.
_TICK_NANOSECONDS = 20_000_000


class Cache:
    """Open it before the engine reads anything. Nothing is written before `save`."""

    def __init__(self) -> None:
        self._folder, self._opened = CacheFolder(), time.time_ns()
        self.index = Index(self._folder, code_digest())
        self._first = Snapshot(self.index)
        self._new: list[tuple[str, bytes, Report, list[PathState]]] = []

    def load(self, settings: Settings, data: bytes) -> Report | None:
        entry = self._folder.read(*_name_and_key(settings, data))
        if not entry:
            return None
        names, digests, plain = entry
        consulted = tuple(map(Path, names))
        now = (self._first.state_of(path).digest for path in consulted)
        if not all(map(str.__eq__, now, digests)):
            return None
        report: Report = _from_json(plain)
        return replace(report, consulted=consulted)

    def store(self, settings: Settings, data: bytes, report: Report) -> None:
        states = list(map(self._first.state_of, report.consulted))
        self._new.append((*_name_and_key(settings, data), report, states))

    def save(self) -> None:
        # A second look at the project, after the engine's last, serves all the reports.
        last = Snapshot(self.index)
        for name, key, report, states in self._new:
            has_changed = states != list(map(last.state_of, report.consulted))
            if has_changed or any(map(self._changed_in_this_run, report.consulted, states)):
                continue  # there is no telling which content the engine saw
            names, digests = list(map(str, report.consulted)), [state.digest for state in states]
            self._folder.write(name, key, [names, digests, _to_json(replace(report, consulted=()))])
        self.index.save()

    def _changed_in_this_run(self, path: Path, state: PathState) -> bool:
        # No search comes within a tick of the start, so the lag does not matter for one.
        lag = 0 if tree.is_pattern(path) else _TICK_NANOSECONDS
        return state.modified >= self._opened - lag or state.changed >= self._opened


def _name_and_key(settings: Settings, data: bytes) -> tuple[str, bytes]:
    path = settings.path or Path()
    real = os.path.realpath(path)
    given = real, path.suffix, settings.selection, sorted(settings.roles.items())
    parts = (code_digest(), ascii(given).encode(), data)
    key = b"".join(sha256(part).digest() for part in parts)
    return sha256(os.fsencode(real)).hexdigest()[:32], key


def _to_json(value: Any) -> Any:
    if is_dataclass(value):
        return {type(value).__name__: [_to_json(getattr(value, f.name)) for f in fields(value)]}
    if isinstance(value, Severity):
        return {"Severity": [int(value)]}
    return [_to_json(item) for item in value] if isinstance(value, tuple) else value


def _from_json(plain: Any) -> Any:
    if isinstance(plain, dict):
        [(name, values)] = plain.items()
        return _KINDS[name](*map(_from_json, values))
    return tuple(map(_from_json, plain)) if isinstance(plain, list) else plain
