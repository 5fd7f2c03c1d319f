"""Finding the end of a list of arguments or parameters, among commas and comments."""

import io
import tokenize

from accumlint.text.findings import Span
from accumlint.text.source import Source


def last_item(text: str, opening: int) -> Span | None:
    """Of the list whose bracket is at `opening`, without its comma and comments."""
    rest = Source(text[opening:])
    last, depth, is_open = None, 0, False
    for token in tokenize.generate_tokens(io.StringIO(rest.text, newline=None).readline):
        mark = token.string if token.type == tokenize.OP else ""
        depth -= mark in (")", "]", "}")
        if not depth and token.start != (1, 0):
            break
        if depth == 1 and mark == ",":
            is_open = False
        elif depth and token.type not in (tokenize.COMMENT, tokenize.NL):
            start, end = (
                opening + rest.line_starts[r - 1] + c for r, c in (token.start, token.end)
            )
            last, is_open = Span(last.start if last and is_open else start, end), True
        depth += mark in ("(", "[", "{")
    return last
