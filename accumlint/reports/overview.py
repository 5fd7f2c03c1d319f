"""Each loop with its window, roles and timeline, and each that was not understood."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from accumlint.reports.evidence import evidence_lines
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style, counted, paint, visible, visible_code

if TYPE_CHECKING:
    from accumlint.checker.overview import Overview, VariantOverview


def render(file: FileResult, overview: Overview, *, every_replay: bool) -> str:
    sections: list[tuple[int, list[str]]] = []
    for loop in overview.loops:
        lines: list[str] = []
        for replay in loop.replays if every_replay else loop.replays[:1]:
            lines += _replay_lines(replay, is_first=replay is loop.replays[0])
        for finding in loop.findings:
            row = file.source.place(finding.span.start).row
            lines.append(_fact("finding", f"line {row}: {finding.text}", Style.RED))
        if len(loop.replays) > 1 and not every_replay:
            others = counted(len(loop.replays) - 1, "other timeline")
            lines.append(_fact("note", f"{others} under other settings; --verbose shows them"))
        sections.append((loop.offset, lines if lines[-1] else lines[:-1]))
    for label in overview.unread:
        sections.append((label.span.start, [_fact("not understood:", label.text, Style.YELLOW)]))

    text = "".join(
        "\n".join([_heading(file, offset), *(f"  {line}" if line else "" for line in lines)])
        + "\n\n"
        for offset, lines in sorted(sections)
    )
    understood = counted(len(overview.loops), "loop")
    return f"{text}{understood} understood, {len(overview.unread)} not understood.\n"


def _heading(file: FileResult, offset: int) -> str:
    header = file.source.as_written.line(file.source.position(offset)[0]).strip()
    return f"{paint(file.place(offset), Style.BOLD)}: {visible_code(header)}"


def _replay_lines(replay: VariantOverview, *, is_first: bool) -> Iterator[str]:
    if not is_first:
        yield _fact("with", ", ".join(replay.settings) or "another caller", Style.BOLD)
    yield from (_fact(name, text) for name, text in replay.facts)
    yield ""
    yield from evidence_lines(replay.timeline, Style.RED)
    yield ""


def _fact(name: str, text: str, style: Style = Style.BLUE) -> str:
    return f"{paint(name.ljust(9), style)} {visible(text)}"
