"""A file cut at its top-level definitions, so that each part can be parsed alone.

A fix then costs the parse of one function, and an import that of the definitions it needs. The cut
goes by lines alone. One that falls inside a string or a bracket leaves a part that does not parse,
so it can never change a file's meaning.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import libcst as cst

from accumlint.program.lower import lower_block
from accumlint.program.nodes import Statement
from accumlint.program.positions import Positions

_LONG_STRING_OR_OPENING = re.compile(
    r'"""(?s:.*?)"""|'
    r"'''(?s:.*?)'''|"
    r"^(?:(?P<decorator>@)|(?:async +def|def|class) +(?P<name>\w+)|(?P<other>[A-Za-z_]))",
    re.MULTILINE,
)


class Section:
    """One top-level function or class, which has a `name`, or the statements between two."""

    added_rows = 0  # that the parser is given above the text

    def __init__(self, text: str, name: str = "") -> None:
        self.text, self.name = text, name

    @cached_property
    def module(self) -> cst.Module:
        return cst.parse_module(self.text)

    @property
    def body(self) -> Sequence[cst.CSTNode]:
        return self.module.body

    @cached_property
    def statements(self) -> list[Statement]:
        return lower_block(self.body)

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.module)


class Fragment(Section):
    """A text that is indented as a whole, as a method is when copied out of its class.

    It is parsed as the block of an `if`. Dedenting it would move its columns and alter its strings.
    """

    added_rows = 1

    @cached_property
    def module(self) -> cst.Module:
        return cst.parse_module(f"if True:\n{self.text}")

    @property
    def body(self) -> Sequence[cst.CSTNode]:
        """Empty if a later line is not indented, which makes the first line's indent an error."""
        match self.module.body:
            case [cst.If(orelse=None) as opening]:
                return opening.body.body
        return ()


def sections_of(text: str) -> list[Section]:
    starts, is_decorated = [(0, "")], False
    for line in _LONG_STRING_OR_OPENING.finditer(text):
        if line["name"] and is_decorated:
            starts[-1], is_decorated = (starts[-1][0], line["name"]), False
        elif line["name"] or (line["decorator"] and not is_decorated):
            starts.append((line.start(), line["name"] or ""))
            is_decorated = not line["name"]
        elif line["other"] and starts[-1][1]:
            starts.append((line.start(), ""))
    ends = [*(start for start, _ in starts[1:]), len(text)]
    return [Section(text[start:end], name) for (start, name), end in zip(starts, ends, strict=True)]
