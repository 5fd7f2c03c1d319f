"""Parsing, and the way from a lowered node back to its text and position."""

import gc
import re
from collections.abc import Mapping
from functools import cached_property

import libcst as cst
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from accumlint.findings import Span
from accumlint.program.lower import lower_block
from accumlint.program.nodes import Node
from accumlint.source import Source


class ParseError(Exception):
    def __init__(self, cause: str, span: Span) -> None:
        super().__init__(cause)
        self.span = span


class Program:
    def __init__(self, source: Source) -> None:
        self.source = source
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

    def text(self, node: Node) -> str:
        span = self.span(node)
        return self.source.text[span.start : span.end]

    @cached_property
    def _positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self._module, unsafe_skip_copy=True).resolve(PositionProvider)

    def _offset(self, position: CodePosition) -> int:
        starts = self.source.line_starts
        start = starts[min(position.line, len(starts)) - 1]
        return min(start + position.column, len(self.source.text))


def _parse_error(error: Exception, source: Source) -> ParseError:
    if not isinstance(error, cst.ParserSyntaxError):
        return ParseError(str(error), Span(0, 0))
    cause = re.sub(r"^\w+ error: (error at \d+:\d+: )?| at byte range \S+$", "", error.message)
    row = min(max(error.raw_line, 1), len(source.line_starts))
    offset = source.line_starts[row - 1] + min(error.raw_column, len(source.line(row)))
    return ParseError(cause, Span(offset, offset))
