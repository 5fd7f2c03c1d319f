"""A file of known findings, so that an old project fails only on new ones."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from accumlint.config.settings import Resolver
from accumlint.reports.identity import Identity, identity_of, matches, relative_name
from accumlint.reports.results import FileResult, with_findings
from accumlint.text.errors import ConfigError
from accumlint.text.files import create, replace_content

VERSION = 1


@dataclass(frozen=True)
class Baseline:
    """`data` is the file as it was read, or None if there is none yet."""

    path: Path
    entries: tuple[Identity, ...] = ()
    data: bytes | None = None

    @classmethod
    def read(cls, path: Path, *, missing_ok: bool = False) -> "Baseline":
        """Raises `ConfigError`, so a file that is no baseline is never overwritten either."""
        try:
            data = path.read_bytes()
        except OSError as error:
            if missing_ok and isinstance(error, FileNotFoundError):
                return cls(path)
            raise ConfigError(f"{path}: could not read the baseline: {error.strerror}") from error
        return cls(path, () if missing_ok and not data else _entries(path, data), data)

    def entries_for(self, file: Path) -> tuple[Identity, ...]:
        return tuple(self._by_name.get(self._name(file), ()))

    def compare(
        self, results: Sequence[FileResult], resolver: Resolver
    ) -> tuple[list[FileResult], list[Identity]]:
        """The results with only their new findings, and the entries whose finding is gone."""
        unmatched, new = Counter(self.entries), []
        for result in results:
            entries = self.entries_for(result.path) if result.findings else ()
            known = matches(entries, result.source, result.findings)
            unmatched.subtract(known.values())
            new.append(with_findings(result, (f for f in result.findings if f not in known)))
        return new, self._stale(list(unmatched.elements()), results, resolver)

    def write(self, results: Sequence[FileResult], resolver: Resolver) -> int:
        """Record the findings, keeping the entries that this run says nothing about."""
        superseded = set(self._stale(self.entries, results, resolver))
        entries = [
            identity_of(self._name(r.path), r.source, f) for r in results for f in r.findings
        ]
        superseded.update(entries)
        entries += [entry for entry in self.entries if entry not in superseded]
        document = {"version": VERSION, "findings": [asdict(e) for e in sorted(entries)]}
        data = (json.dumps(document, indent=2) + "\n").encode()
        try:
            if self.data is None:
                create(self.path, data)
            elif data != self.data:
                replace_content(self.path, old=self.data, new=data)
        except OSError as error:
            cause = error.strerror or error
            raise ConfigError(f"{self.path}: could not write the baseline: {cause}") from error
        return len(entries)

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.realpath(self.path.parent))

    def _name(self, file: Path) -> str:
        return relative_name(file, self._root)

    @cached_property
    def _by_name(self) -> dict[str, list[Identity]]:
        grouped = defaultdict(list)
        for entry in self.entries:
            grouped[entry.path].append(entry)
        return grouped

    def _stale(
        self, entries: Sequence[Identity], results: Iterable[FileResult], resolver: Resolver
    ) -> list[Identity]:
        """The unmatched entries whose file is gone, or was checked by their rule in this run."""
        by_name = {self._name(result.path): result for result in results} if entries else {}

        def is_judged(entry: Identity) -> bool:
            result = by_name.get(entry.path)
            if not result:
                return not os.path.lexists(self._root / entry.path)
            if result.error:
                return False
            if entry.code == "ACC001":  # no selection turns it off
                return True
            is_unread = not result.report.loops and any(f.code == "ACC001" for f in result.findings)
            codes = resolver.settings_for(result.path).context().codes
            return entry.code in codes and not is_unread

        return list(filter(is_judged, entries))


def _entries(path: Path, data: bytes) -> tuple[Identity, ...]:
    try:
        document = json.loads(data)
        if (version := document["version"]) != VERSION and "findings" in document:
            raise ConfigError(
                f"{path}: this baseline has format {version!r}, and this accumlint reads {VERSION}"
            )
        entries = tuple(Identity(**entry) for entry in document["findings"])
        if not all(isinstance(value, str) for e in entries for value in vars(e).values()):
            raise TypeError("a value is not a string")
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not a baseline: it is not valid JSON ({error})") from error
    except (KeyError, TypeError) as error:
        raise ConfigError(
            f"{path}: not a baseline: it needs a `version`, and `findings` that each have the "
            "strings `path`, `code`, `scope` and `source`"
        ) from error
    return entries
