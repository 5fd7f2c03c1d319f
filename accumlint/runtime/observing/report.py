"""An observation as text."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from accumlint.reports.concise import heading
from accumlint.reports.text import Style, paint, visible, width
from accumlint.runtime.observing.judgement import Assessment, Status
from accumlint.runtime.observing.observation import CallRow, Observation, UpdateRow
from accumlint.text.truncation import truncated

_MOST_COLUMNS = 18
_LONGEST_GROUP = 8
_LONGEST_CODE = 32
_MOST_UPDATES = 20
_GAP = 0  # stands for the middle of a long window
_STYLES = {
    Status.CONFIRMED: Style.RED,
    Status.ONLY_IN_RUN: Style.RED,
    Status.REFUTED: Style.GREEN,
    Status.UNJUDGED: Style.YELLOW,
}


def render(observation: Observation) -> str:
    sections = [
        list(_timeline(observation)),
        list(_updates(observation.updates)),
        [line for assessment in observation.assessments for line in _assessment(assessment)],
        _listed("Not judged:", observation.unjudged),
        _listed(
            "Even a correct loop differs from a large batch:", observation.unlike_a_large_batch
        ),
    ]
    return "".join("\n".join(lines) + "\n\n" for lines in sections if lines)


def findings_as_json(observation: Observation) -> list[dict[str, str]]:
    return [
        {
            "code": each.finding.code,
            "severity": str(each.finding.severity),
            "message": each.finding.message,
            "place": each.place,
            "ruling": each.status.value,
            "reason": each.reason,
        }
        for each in observation.assessments
    ]


def _timeline(observation: Observation) -> Iterator[str]:
    groups: list[Sequence[int]] = []
    for group in observation.groups:
        short = group if len(group) <= _LONGEST_GROUP else [*group[:3], _GAP, *group[-2:]]
        if len(groups) > 1 and sum(map(len, (*groups, short))) > _MOST_COLUMNS:
            break
        groups.append(short)
    if not groups:
        return

    def cells(call: CallRow | None) -> str:
        def cell(number: int) -> str:
            if number == _GAP or not call:
                return str(number or "~")
            mark = "x" if call.at_fault else "o"
            return (mark if number in call.micro_batches else ".").rjust(len(str(number)))

        return " | ".join(" ".join(map(cell, group)) for group in groups)

    calls = [c for c in observation.calls if any(c.micro_batches & set(g) for g in groups)]
    rows = [
        (call.place, call.what, truncated(call.code, _LONGEST_CODE), cells(call)) for call in calls
    ]
    header, *lines = _table([("", "", "micro-batch", cells(None)), *rows])
    yield header
    for call, line in zip(calls, lines, strict=True):
        yield paint(line, Style.RED) if call.at_fault else line


def _updates(updates: Sequence[UpdateRow]) -> Iterator[str]:
    headings = ("update", "step", "window", "reached it", "loss factor", "gradient norm", "rate")
    rows = [
        (
            str(number),
            update.place,
            _ranges(update.window),
            _ranges(update.reached),
            update.factor,
            "overflow, skipped" if update.step.is_skipped else f"{update.step.norm:.4g}",
            "" if update.step.rate is None else f"{update.step.rate:.4g}",
        )
        for number, update in enumerate(updates[:_MOST_UPDATES], 1)
    ]
    yield from _table([headings, *rows]) if rows else ()
    if len(updates) > len(rows):
        yield f"  and {len(updates) - len(rows)} more"


def _assessment(assessment: Assessment) -> Iterator[str]:
    status = paint(assessment.status.value, _STYLES[assessment.status])
    finding = assessment.finding
    yield f"{status}: {assessment.place}: {heading(finding)}: {visible(finding.message)}"
    if assessment.reason:
        yield f"  {visible(assessment.reason)}"


def _listed(title: str, items: Sequence[str]) -> list[str]:
    return [paint(title, Style.BOLD), *(f"  {visible(item)}" for item in items)] if items else []


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    shown = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*shown, strict=True)]
    return [
        "".join(f"  {c}{' ' * (w - width(c))}" for c, w in zip(row, widths, strict=True)).rstrip()
        for row in shown
    ]


def _ranges(numbers: Sequence[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ",".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs) or "none"
