"""Each loop with its window, roles and timeline, and each that was not understood."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from accumlint.reports.evidence import evidence_lines
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style, counted, paint, visible, visible_code

if TYPE_CHECKING:
    from accumlint.checker.drawing import VariantOverview
    from accumlint.checker.overview import Judgement, Overview


_STYLES = {"faulty": Style.RED, "not judged": Style.YELLOW, "right": Style.GREEN}


def render(file: FileResult, overview: Overview, *, every_replay: bool) -> str:
    sections: list[tuple[int, list[str]]] = []
    for loop in filter(None, [*overview.loops, overview.snippet]):
        lines = [*(line for each in loop.judgements for line in _verdict_lines(file, each)), ""]
        for replay in loop.replays if every_replay else loop.replays[:1]:
            lines += _replay_lines(replay, is_first=replay is loop.replays[0])
        if len(loop.replays) > 1 and not every_replay:
            others = counted(len(loop.replays) - 1, "other timeline")
            lines.append(_fact("note", f"{others} under other settings; --verbose shows them"))
        sections.append((loop.offset, lines if lines[-1] else lines[:-1]))
    sections += ((each.offset or 0, list(_verdict_lines(file, each))) for each in overview.unread)
    sections += ((label.span.start, [_fact("framework", label.text)]) for label in overview.owned)

    text = "".join(
        "\n".join([_heading(file, offset), *(f"  {line}" if line else "" for line in lines)])
        + "\n\n"
        for offset, lines in sorted(sections)
    )
    doubted = ([each.state.value for each in loop.judgements] for loop in overview.loops)
    partly = sum("not judged" in states for states in doubted)
    understood = f"{counted(len(overview.loops), 'loop')} understood"
    understood += f" ({partly} judged only in part)" if partly else ""
    if overview.snippet and not overview.unread:
        return f"{text}No loop: each call runs once.\n"
    return f"{text}{understood}, {len(overview.unread)} not understood.\n"


def _verdict_lines(file: FileResult, judgement: Judgement) -> Iterator[str]:
    state, subject = judgement.state.value, judgement.subject
    if subject and judgement.offset is not None:
        subject += f", line {file.source.place(judgement.offset).row}"
    text = f"{subject}: {judgement.text}" if subject else judgement.text
    yield _fact(state, text, _STYLES.get(state, Style.BLUE))
    if judgement.remedy:
        yield _fact("  help", judgement.remedy)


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
    return f"{paint(name.ljust(10), style)} {visible(text)}"
