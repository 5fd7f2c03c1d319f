"""Text that is safe to show on a terminal, its width there, and its colours.

Renderers always paint. Whoever prints strips the colours where they are not wanted, which is
exact because `visible` leaves no escape sequence in the user's own text.
"""

import unicodedata
from enum import Enum

from accumlint.text.findings import Severity


class Style(Enum):
    BOLD = "1"
    RED = "1;31"
    GREEN = "1;32"
    YELLOW = "1;33"
    BLUE = "1;34"
    CYAN = "1;36"


SEVERITY_STYLES = {
    Severity.ERROR: Style.RED,
    Severity.WARNING: Style.YELLOW,
    Severity.NOTE: Style.CYAN,
}


def paint(text: str, style: Style) -> str:
    return f"\x1b[{style.value}m{text}\x1b[0m"


def visible(text: str) -> str:
    """`text` with control characters, direction overrides and undecodable bytes spelt out."""
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in text
    )


def visible_code(text: str) -> str:
    return visible(text.replace("\t", "    "))


def width(text: str) -> int:
    """The number of terminal cells that visible text takes."""
    return sum(
        2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me")
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
