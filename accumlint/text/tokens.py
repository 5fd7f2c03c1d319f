"""Just enough of Python's tokens to tell where lines end, on text that need not parse."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\#[^\r\n]* | \\\r?\n | ('''|\"\"\")(?:\\.|[^\\])*?\1 | (['"])(?:\\\r\n|\\.|[^\\\r\n])*?\2
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n) | (?P<sign>[=?])""",
    re.VERBOSE | re.DOTALL,
)


def line_ends(text: str) -> Iterator[int]:
    """The offset of each line end that is outside a string and not after a backslash."""
    return (token.start() for token in _TOKEN.finditer(text) if token["end"])


def signs_in_line(text: str, start: int) -> Iterator[re.Match[str]]:
    """Each `=` and `?` of a logical line outside its brackets and strings, and then its end."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token["open"]) - bool(token["close"])
        if depth <= 0 and (token["sign"] or token["end"]):
            yield token
            if token["end"]:
                return


def next_logical_line(text: str, start: int) -> int:
    return next((token.end() for token in signs_in_line(text, start) if token["end"]), len(text))
