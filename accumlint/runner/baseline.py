"""A file of known findings, so that an old project fails only on new ones."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from accumlint.config.settings import Resolver
from accumlint.reports.identity import Identity, identity_of, relative_name
from accumlint.reports.results import FileResult
from accumlint.text.errors import ConfigError
from accumlint.text.files import create, replace_content

VERSION = 1


@dataclass(frozen=True)
class BaselineMatch:
    """`results` have only the new findings. `stale` are the entries whose finding is gone."""

    results: list[FileResult]
    known: int
    stale: list[Identity]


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

    def compare(self, results: Sequence[FileResult], resolver: Resolver) -> BaselineMatch:
        waiting = self._by_path()
        new = [self._new_in(result, waiting[self._name(result)]) for result in results]
        unmatched = [entry for entries in waiting.values() for entry in entries]
        stale = self._stale(unmatched, results, resolver)
        return BaselineMatch(new, len(self.entries) - len(unmatched), stale)

    def write(self, results: Sequence[FileResult], resolver: Resolver) -> int:
        """Record the findings, keeping the entries that this run says nothing about."""
        superseded = set(self._stale(self.entries, results, resolver))
        found = {r.path: [identity_of(r, f, self._root) for f in r.findings] for r in results}
        entries = [entry for identities in found.values() for entry in identities]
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

    @property
    def _root(self) -> Path:
        return Path(os.path.realpath(self.path.parent))

    def _name(self, result: FileResult) -> str:
        return relative_name(result.path, self._root)

    def _by_path(self) -> dict[str, list[Identity]]:
        grouped = defaultdict(list)
        for entry in self.entries:
            grouped[entry.path].append(entry)
        return grouped

    def _new_in(self, result: FileResult, entries: list[Identity]) -> FileResult:
        """Each entry covers one finding, and is taken out of `entries` when it does."""
        new = {finding: identity_of(result, finding, self._root) for finding in result.findings}
        # The scope tells equal lines apart, but renaming a function makes nothing new.
        for any_scope in (False, True):
            for finding, found in list(new.items()):
                for entry in entries:
                    is_alike = (entry.code, entry.normalised_source) == (
                        found.code,
                        found.normalised_source,
                    )
                    if is_alike and (any_scope or entry.scope == found.scope):
                        entries.remove(entry)
                        del new[finding]
                        break
        return replace(result, report=replace(result.report, findings=tuple(new)))

    def _stale(
        self, entries: Sequence[Identity], results: Iterable[FileResult], resolver: Resolver
    ) -> list[Identity]:
        """The unmatched entries whose file is gone, or was checked by their rule in this run."""
        by_name = {self._name(result): result for result in results} if entries else {}

        def is_judged(entry: Identity) -> bool:
            result = by_name.get(entry.path)
            if not result:
                return not os.path.lexists(self._root / entry.path)
            if result.error or entry.code == "ACC001":
                return not result.error
            is_unread = any(finding.code == "ACC001" for finding in result.findings)
            codes = resolver.settings_for(result.path).context().codes
            return entry.code in codes and not (is_unread and not result.report.loops)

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
