"""Just enough of Python's tokens to tell where lines end, on text that need not parse."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\#[^\r\n]* | \\\r?\n | ('''|\"\"\")(?:\\.|[^\\])*?\1 | (['"])(?:\\\r\n|\\.|[^\\\r\n])*?\2
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n)""",
    re.VERBOSE | re.DOTALL,
)


def line_ends(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], bool]]:
    """Each line end outside a string and not after a backslash, and whether it is in brackets."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"]:
            yield token, depth > 0
