"""Parsing, and the way from a lowered node back to its text and position."""

import gc
import re
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import libcst as cst
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from accumlint.findings import Span
from accumlint.program.lower import lower_block
from accumlint.program.nodes import Node
from accumlint.source import Source

_LARGEST_SOURCE = 1_000_000
# LibCST's parser recurses natively for each operator of a chain and for each open bracket, and
# crashes the process at some 300,000 of the one, or far fewer of the other.
_MOST_OPERATORS = 100_000
_DEEPEST_BRACKETS = 2_000


class ParseError(Exception):
    def __init__(self, cause: str, span: Span) -> None:
        super().__init__(cause)
        self.span = span


class Program:
    def __init__(self, source: Source) -> None:
        self.source = source
        _require_safe_size(source.text)
        collecting = gc.isenabled()
        gc.disable()  # parsing leaves no cycles, and collecting would cost a quarter of its time
        try:
            self._module = cst.parse_module(source.text)
            self.body = lower_block(self._module.body)
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            raise _parse_error(error, source) from error
        finally:
            if collecting:
                gc.enable()

    def span(self, node: Node) -> Span:
        """Where the node stands, without parentheses around it.

        The first call costs several times the parse, so only findings ask.
        """
        extent = self._positions[node.cst]
        return Span(self._offset(extent.start), self._offset(extent.end))

    def holds(self, node: Node) -> bool:
        """False for a node of an imported file."""
        return node.cst in self._positions

    @cached_property
    def _positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self._module, unsafe_skip_copy=True).resolve(PositionProvider)

    def _offset(self, position: CodePosition) -> int:
        starts = self.source.line_starts
        start = starts[min(position.line, len(starts)) - 1]
        return min(start + position.column, len(self.source.text))


def _require_safe_size(text: str) -> None:
    if len(text) > _LARGEST_SOURCE:
        raise ParseError(
            f"not checked: it has more than {_LARGEST_SOURCE:,} characters", Span(0, 0)
        )
    if len(text) < _DEEPEST_BRACKETS:
        return
    depths = accumulate(1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", text))
    operators = sum(map(text.count, (*"+-*/%|&^@~.([", " or ", " and ", "not ", "elif ", "lambda")))
    if max(depths, default=0) > _DEEPEST_BRACKETS or operators > _MOST_OPERATORS:
        raise ParseError("not checked: it is too large or too deeply nested to parse", Span(0, 0))


def _parse_error(error: Exception, source: Source) -> ParseError:
    if not isinstance(error, cst.ParserSyntaxError):
        return ParseError(f"could not parse: {error}", Span(0, 0))
    cause = re.sub(r"^\w+ error: (error at \d+:\d+: )?| at byte range \S+$", "", error.message)
    row = min(max(error.raw_line, 1), len(source.line_starts))
    offset = source.line_starts[row - 1] + min(error.raw_column, len(source.line(row)))
    return ParseError(f"could not parse: {cause}", Span(offset, offset))
