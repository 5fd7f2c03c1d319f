"""Finding the fixtures and reading what they declare."""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from accumlint.config.catalogue import rules
from accumlint.config.selection import select_codes
from accumlint.text.source import Source

from .libraries import LIBRARIES

DIRECTORY = Path(__file__).parents[2] / "fixtures" / "frameworks"


@dataclass(frozen=True)
class Fixture:
    name: str
    source: Source
    expected_findings: list
    has_fix: bool = True
    intended: dict = field(default_factory=dict)
    as_written: dict = field(default_factory=dict)

    @property
    def library(self):
        """`accelerate_ddp_...` belongs to `accelerate_ddp`, and not to `accelerate`."""
        return LIBRARIES[max((n for n in LIBRARIES if self.name.startswith(f"{n}_")), key=len)]

    @property
    def codes(self):
        return select_codes(rules()) | self.library.opt_in


def read_fixtures():
    return [_read(path) for path in sorted(DIRECTORY.glob("[!_]*.py"))]


def _read(path):
    source = Source.decode(path.read_bytes())
    # Only the declarations run, so that findings are checked without the library too.
    assignments = [node for node in ast.parse(source.text).body if isinstance(node, ast.Assign)]
    declared = {}
    exec(compile(ast.Module(assignments, []), path, "exec"), {}, declared)
    return Fixture(path.stem, source, **{name.lower(): value for name, value in declared.items()})
