"""`# accumlint: ignore[ACC101]` and `# noqa: ACC101`."""

import re

from accumlint.findings import Span
from accumlint.source import Source

_DIRECTIVE = re.compile(
    r"#\s*(?:accumlint:\s*ignore(?:\s*\[(?P<own>[^\]]*)\]|(?P<all>(?![\w\[-])))"
    r"|noqa:\s*(?P<shared>[A-Z]+\d+(?:[,\s]+[A-Z]+\d+)*))",
    re.IGNORECASE,
)


def is_suppressed(source: Source, statement: Span, code: str, name: str) -> bool:
    """Whether a comment on any line of the statement names the rule.

    A bare `# noqa` was written for another linter, and does not count.
    """
    first, last = source.position(statement.start)[0], source.position(statement.end)[0]
    for row in range(first, last + 1):
        for directive in _DIRECTIVE.finditer(source.line(row)):
            listed = re.split(r"[,\s]+", (directive["own"] or directive["shared"] or "").lower())
            if directive["all"] is not None or code.lower() in listed or name in listed:
                return True
    return False
