"""IPython's additions to Python, and masks for them: Python of the same length.

    >>> d["a"] = !ls -l      is read as      d["a"] = (_   )

IPython's own transformer cannot serve. It moves offsets, and is slow to import.
"""

import re
from collections.abc import Iterator

from accumlint.text.findings import Edit, Span
from accumlint.text.source import Source
from accumlint.text.tokens import next_logical_line, signs_in_line

_MAGICS_WITH_PYTHON_BODY = {"capture", "debug", "memit", "prun", "px", "time", "timeit", "wandb"}
# Colab allows comments above it. `%%bash?` only asks for help.
_CELL_MAGIC = re.compile(
    r"(?:[ \t\f]*(?:#.*)?\r?\n)*[ \t\f]*(?P<line>%%(?P<name>[^\s?]+)(?!\S)[^\r\n]*)"
)
# A cell of one line needs no `%`.
_AUTOMAGIC = re.compile(
    r"""\s*(?P<magic>
      (?:cat|cd|conda|cp|env|(?:re)?load_ext|ls|mamba|matplotlib|mkdir|mv|pip|prun|rm|run
        |tensorboard|time|timeit|uv)
      [ \t]+(?![(\[,]|\S?=)\S[^\r\n]*)\s*""",
    re.VERBOSE,
)
_INDENT = re.compile(r"[ \t\f]*")
# `,`, `;` and `/` call a function without parentheses.
_ESCAPED_LINE = re.compile(r"[%!?,;/](?:\\\r?\n|[^\r\n])*")
_ASSIGNED_MAGIC = re.compile(r"=(?:[ \t\f]|\\\r?\n)*(?=[%!])")
_HELP_AT_END = re.compile(r"(?<=[\w*\]])\?\??(?=[ \t]*[\r\n])")
_TIMED_STATEMENT = re.compile(
    r"%time[ \t]+(?!(?:async|class|def|for|if|while|with)\b|[-!%?,;/#\s])"
)
# What shows that a cell was pasted from a terminal, and all the prompts of that terminal.
_PROMPTS = {
    re.compile(r"[ \t]*>>>"): re.compile(r"(?m)^[ \t]*(?:>>>|\.\.\.)[ \t]?"),
    re.compile(r"(?:\[\w+\])? ?In \[\d+\]: |[ \t]*\.{3,}:"): re.compile(
        r"(?m)^(?:(?:\[\w+\])? ?In \[\d+\]: |[ \t]*\.{3,}: ?)"
    ),
}
_SURROGATE = re.compile("[\ud800-\udfff]")


def masked(cell: str) -> tuple[str, tuple[Span, ...]]:
    """The cell as Python, and the places of its masks. The cell must end with a line end."""
    spans: list[Span] = []
    for find in (_prompt_masks, _cell_magic_masks, _line_masks, _surrogate_masks):
        masks = list(find(cell))
        cell = Source(cell).edited(masks).text
        spans += (mask.span for mask in masks)
    return cell, tuple(spans)


def foreign_magic(cell: str) -> str | None:
    """The name of a cell magic whose body is not Python, even if it stands under `%%time`."""
    names = (magic["name"] for magic in _cell_magics(Source(cell).edited(_prompt_masks(cell)).text))
    return next((name for name in names if name not in _MAGICS_WITH_PYTHON_BODY), None)


def has_prompts(cell: str) -> bool:
    return any(_prompt_masks(cell))


def blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)


def _prompt_masks(cell: str) -> Iterator[Edit]:
    for sign, prompt in _PROMPTS.items():
        # A `>>>` in a docstring starts no logical line.
        if any(sign.match(cell, start) for start in _logical_lines(cell)):
            # Python counts a line's indent from its last form feed.
            for match in prompt.finditer(cell):
                yield Edit(Span(*match.span()), "\f".rjust(len(match[0])))
            return


def _logical_lines(cell: str) -> Iterator[int]:
    start = 0
    while start < len(cell):
        yield start
        start = next_logical_line(cell, start)


def _cell_magics(cell: str) -> Iterator[re.Match[str]]:
    start = 0
    while magic := _CELL_MAGIC.match(cell, start):
        yield magic
        start = magic.end()


def _cell_magic_masks(cell: str) -> Iterator[Edit]:
    """They are blank, because the body may be indented as a whole."""
    return (Edit(Span(*magic.span("line")), blank(magic["line"])) for magic in _cell_magics(cell))


def _line_masks(cell: str) -> Iterator[Edit]:
    if automagic := _AUTOMAGIC.fullmatch(cell):
        yield _unknown_value(cell, Span(*automagic.span("magic")))
        return
    offset = 0
    while offset < len(cell):
        start = _end_of(_INDENT, cell, offset)
        if not (magic := _magic_in_line(cell, start)):
            offset = next_logical_line(cell, start)
        elif timed := _TIMED_STATEMENT.match(cell, magic.start):
            # Spaces alone would change the line's indent.
            filler = "pass;" if magic.start == start else ""
            yield Edit(Span(*timed.span()), filler.ljust(len(timed[0])))
            offset = timed.end()
        else:
            yield _unknown_value(cell, magic)
            offset = next_logical_line(cell, magic.end)


def _magic_in_line(cell: str, start: int) -> Span | None:
    """Within brackets and strings, a line may start with `%` or `!=` and be Python."""
    if escaped := _ESCAPED_LINE.match(cell, start):
        return Span(*escaped.span())
    for sign in signs_in_line(cell, start):
        if assigned := _ASSIGNED_MAGIC.match(cell, sign.start()):
            return Span(assigned.end(), _end_of(_ESCAPED_LINE, cell, assigned.end()))
        if question := _HELP_AT_END.match(cell, sign.start()):
            return Span(start, question.end())
    return None


def _end_of(pattern: re.Pattern[str], cell: str, start: int) -> int:
    match = pattern.match(cell, start)
    return match.end() if match else start


def _unknown_value(cell: str, magic: Span) -> Edit:
    """An expression, not a comment: it may be all that a block holds, and must not be moved."""
    spaces = blank(cell[magic.start : magic.end].rstrip("\r\n"))
    text = f"(_{spaces[2:-1]})" if len(spaces) > 2 else "_" + spaces[1:]
    return Edit(Span(magic.start, magic.start + len(text)), text)


def _surrogate_masks(cell: str) -> Iterator[Edit]:
    """The parser rejects half of an emoji, even in a comment."""
    return (Edit(Span(*half.span()), "?") for half in _SURROGATE.finditer(cell))
