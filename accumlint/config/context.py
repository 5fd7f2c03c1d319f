"""All that decides a source's findings, besides its text and the files that it imports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROLES = ("backward", "step", "clear", "clip")


@dataclass(frozen=True)
class Context:
    """`path` is where the source lies, which lets the project's own imports be followed.

    `roles` maps the end of a call's dotted name, such as `engine.update`, to one of `ROLES`.
    """

    codes: frozenset[str]
    path: Path | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
