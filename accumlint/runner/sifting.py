"""Which findings a run shows: those that no baseline lists, and each fault once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from accumlint.config.settings import Resolver, Settings
from accumlint.reports.results import FileResult, with_findings

if TYPE_CHECKING:
    from accumlint.reports.identity import Identity
    from accumlint.runner.baseline import Baseline


@dataclass(frozen=True)
class Sifted:
    """`found` has all findings, and `shown` those to show. `stale` entries have none any more."""

    found: list[FileResult]
    shown: list[FileResult]
    stale: list[Identity]

    @property
    def known(self) -> int:
        """The number of faults that the baselines left out."""
        once = _without_echoes(self.found, among=self.found)
        return sum(len(r.findings) for r in once) - sum(len(r.findings) for r in self.shown)


class Sieve:
    """It reads the baselines of these files at once, so a wrong one stops the run early."""

    def __init__(self, resolver: Resolver, settings: Mapping[Path, Settings]) -> None:
        self._resolver, self.settings = resolver, settings
        paths = {resolver.baseline, *(each.baseline for each in settings.values())}
        self._baselines = {path: _read(path) for path in sorted(filter(None, paths))}

    def entries_for(self, file: Path) -> tuple[Identity, ...]:
        path = self.settings[file].baseline
        return self._baselines[path].entries_for(file) if path else ()

    def sift(self, found: list[FileResult]) -> Sifted:
        new = {result.path: result for result in found}
        stale: list[Identity] = []
        for path, baseline in self._baselines.items():
            own = [result for result in found if self.settings[result.path].baseline == path]
            results, unmatched = baseline.compare(own, self._resolver)
            new |= {result.path: result for result in results}
            stale += unmatched
        return Sifted(found, _without_echoes(new.values(), among=found), stale)


def _read(path: Path) -> Baseline:
    from accumlint.runner.baseline import Baseline

    return Baseline.read(path)


def _without_echoes(results: Iterable[FileResult], among: list[FileResult]) -> list[FileResult]:
    """A fault that two of the files report is shown once, at the call to change."""
    findings = [f for result in among for f in (*result.findings, *result.applied)]
    at_home = {(finding.code, finding.origin) for finding in findings if not finding.is_echo}

    def trimmed(result: FileResult) -> FileResult:
        kept = (f for f in result.findings if not (f.is_echo and (f.code, f.origin) in at_home))
        return with_findings(result, kept)

    return [trimmed(r) if any(f.is_echo for f in r.findings) else r for r in results]
