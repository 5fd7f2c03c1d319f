"""`# accumlint: ignore[ACC101]` and `# noqa: ACC101`."""

import re
from dataclasses import dataclass

from accumlint.text.findings import Span
from accumlint.text.source import Source

_DIRECTIVE = re.compile(
    r"#\s*(?:accumlint:\s*ignore(?:\s*\[(?P<own>[^\]\r\n]*)\]|(?![\w\[-]))"
    r"|noqa:\s*(?P<shared>[A-Z]+\d+(?:[, \t]+[A-Z]+\d+)*))",
    re.IGNORECASE,
)
# Strings come first, so that a `#` inside one is not taken for a comment.
_STRING_OR_COMMENT = re.compile(
    r"""'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*\""""
    r"|(?P<comment>#[^\r\n]*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Suppression:
    """`rule` is a code or a name, in lower case, and empty for all rules."""

    span: Span
    row: int
    rule: str

    def covers(self, rows: range, code: str, name: str) -> bool:
        return self.row in rows and self.rule in ("", code.lower(), name)


def suppressions_in(source: Source) -> list[Suppression]:
    """A bare `# noqa`, or one with other codes, was written for another linter."""
    found = []
    for token in _STRING_OR_COMMENT.finditer(source.text) if _DIRECTIVE.search(source.text) else ():
        for match in _DIRECTIVE.finditer(source.text, *token.span()) if token["comment"] else ():
            listed = re.findall(r"[\w-]+", (match["own"] or match["shared"] or "").lower())
            if match["shared"]:
                listed = [code for code in listed if code.startswith("acc")]
            elif match["own"] is None:
                listed = [""]
            row = source.position(match.start())[0]
            found += [Suppression(Span(*match.span()), row, rule) for rule in listed]
    return found
