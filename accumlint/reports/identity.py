"""What makes a finding the same one in a later run, when its lines have moved."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from operator import attrgetter
from pathlib import Path

from accumlint.reports.results import FileResult
from accumlint.text.findings import Finding
from accumlint.text.source import Source

_HEADER = re.compile(r"(?:async\s+)?(?:def|class)\s+(\w+)")
_BLOCK = re.compile(r"(?:async|def|class|if|elif|else|for|while|with|try|except|finally)\b")
_LAYOUT = re.compile(r"""[\s\\,()'"]""")
# The scope tells equal lines apart, but renaming a function makes nothing new.
_KEYS = attrgetter("code", "normalised_source", "scope"), attrgetter("code", "normalised_source")
_KEY_AFTER_EDITS = attrgetter("code", "scope")


@dataclass(frozen=True, order=True)
class Identity:
    """`scope` names the classes and functions around the finding, and `source` is what it flags.

    The message is left out, because a later version may word it differently.
    """

    path: str
    code: str
    scope: str
    source: str

    @property
    def normalised_source(self) -> str:
        """`source` without what a formatter may change."""
        return _LAYOUT.sub("", self.source)


def identity_of(name: str, source: Source, finding: Finding) -> Identity:
    written, span = source.as_written, finding.primary.span
    flagged = " ".join(re.sub(r"#.*", "", written.text[span.start : span.end]).split())
    scope = _scope(written, span.start) if flagged else ""
    return Identity(name, finding.code, scope, flagged)


def matches(
    entries: Iterable[Identity],
    source: Source,
    findings: Iterable[Finding],
    *,
    edited: bool = False,
) -> dict[Finding, Identity]:
    """The findings that one file's entries cover, each by an entry of its own.

    `edited` is for entries that are known to hold, but whose code a fix may have rewritten.
    """
    waiting, matched = list(entries), dict[Finding, Identity]()
    found = {finding: identity_of("", source, finding) for finding in findings}
    for key in (*_KEYS, _KEY_AFTER_EDITS) if edited else _KEYS:
        for finding, identity in found.items():
            alike = (entry for entry in waiting if key(entry) == key(identity))
            if finding not in matched and (entry := next(alike, None)):
                waiting.remove(entry)
                matched[finding] = entry
    return matched


def fingerprints(result: FileResult, name: str) -> Iterator[str]:
    """One for each finding. Equal findings are told apart by their order."""
    seen: Counter[str] = Counter()
    for finding in result.findings:
        identity = identity_of(name, result.source, finding)
        key = json.dumps([name, identity.code, identity.scope, identity.normalised_source])
        seen[key] += 1
        yield f"{sha256(key.encode()).hexdigest()[:32]}:{seen[key]}"


def relative_name(path: Path, root: Path) -> str:
    """The same on every machine that has the project, however the file was reached."""
    real = Path(os.path.realpath(path))
    return Path(os.path.relpath(real, root) if real.drive == root.drive else real).as_posix()


def repository_root() -> Path:
    """What code hosts count paths from. Outside a repository, the working directory."""
    here = Path.cwd()
    return next((f for f in (here, *here.parents) if os.path.lexists(f / ".git")), here)


def _scope(source: Source, offset: int) -> str:
    row, indent = source.position(offset)
    names: list[str] = []
    for line in map(source.line, range(row, 0, -1)):
        code = line.lstrip()
        if len(line) - len(code) < indent - 1 and _BLOCK.match(code):
            indent = len(line) - len(code) + 1
            if header := _HEADER.match(code):
                names.insert(0, header[1])
    return ".".join(names)
