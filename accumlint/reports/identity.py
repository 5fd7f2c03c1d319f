"""What makes a finding the same one in a later run, when its lines have moved."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from accumlint.reports.results import FileResult
from accumlint.text.findings import Finding
from accumlint.text.source import Source

_HEADER = re.compile(r"(?:async\s+)?(?:def|class)\s+(\w+)")
_BLOCK = re.compile(r"(?:async|def|class|if|elif|else|for|while|with|try|except|finally)\b")
_LAYOUT = re.compile(r"""[\s\\,()'"]""")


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


def identity_of(result: FileResult, finding: Finding, root: Path) -> Identity:
    written, span = result.source.as_written, finding.primary.span
    flagged = " ".join(re.sub(r"#.*", "", written.text[span.start : span.end]).split())
    scope = _scope(written, span.start) if flagged else ""
    return Identity(relative_name(result.path, root), finding.code, scope, flagged)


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
