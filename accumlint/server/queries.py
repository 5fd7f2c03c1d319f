"""What the worker is asked about a buffer.

The server imports this module to name its functions, so the engine is imported only within them.
"""

from dataclasses import replace
from pathlib import Path

from accumlint import api
from accumlint.accumulation import Refusal, accumulate_source
from accumlint.checker import linter
from accumlint.checker.add_ignore import ignore_edit
from accumlint.config.context import Context
from accumlint.config.settings import Options, Resolver
from accumlint.config.toml import FILE_NAMES
from accumlint.runner.jobs import parsable, prepare_process, with_skipped_cells
from accumlint.runner.texts import source_of
from accumlint.server.answers import Checked, LoopNote, Offer, Rewrite
from accumlint.server.baseline import without_known
from accumlint.server.buffers import Buffer
from accumlint.server.file_states import states_of
from accumlint.text.errors import ConfigError
from accumlint.text.findings import Edit, Report
from accumlint.text.source import Source

_INSTALLED = {"site-packages", "dist-packages"}
_SAMPLE = """\
for i, batch in enumerate(loader):
    optimizer.zero_grad()
    model(batch).backward()
    if (i + 1) % 4 == 0:
        optimizer.step()
"""


def warm_up() -> None:
    """Pay for the imports before the first file is opened."""
    prepare_process()
    api.check_text(_SAMPLE)


def config_files(buffer: Buffer) -> list[Path]:
    return [folder / name for folder in buffer.path.parents for name in FILE_NAMES]


def check(buffer: Buffer, *, with_fixes: bool = False) -> Checked:
    # Taken before the files are read, so that a change in between is noticed.
    states = states_of(config_files(buffer))
    try:
        if _is_excluded(buffer.path):
            return Checked(states)
        source, context = _read(buffer)
    except ConfigError as error:
        return Checked(states, error=str(error))
    if isinstance(source, Report):
        return Checked(states, source)
    report, loops = _inspect(source, context, with_fixes=with_fixes)
    states |= states_of(report.consulted)
    checked = Checked(states, with_skipped_cells(source, report), source, loops)
    return without_known(checked, buffer.path)


def prove(buffer: Buffer) -> Checked:
    checked = check(buffer, with_fixes=True)

    def rewrite(*edits: Edit) -> Rewrite | None:
        edited = checked.source.edited(edits)
        return None if edited == checked.source else _rewrite(buffer, edited)

    offers = (
        Offer(
            finding,
            rewrite(*finding.fix.edits) if finding.fix else None,
            rewrite(comment) if (comment := ignore_edit(checked.source, finding)) else None,
        )
        for finding in checked.report.findings
    )
    return replace(checked, offers=tuple(offers))


def fix_all(buffer: Buffer) -> Rewrite | None:
    """Editors run this on saving, unseen, so `unsafe-fixes` in the configuration does not count."""
    result = api.fix_text(buffer.content, path=buffer.path, options=Options(unsafe_fixes=False))
    return _rewrite(buffer, result.source) if result.applied else None


def accumulate(buffer: Buffer, steps: str, cell: int, row: int) -> Rewrite | str:
    """The loop at a one-based row, made to accumulate, or the reason why it is left alone."""
    source, context = _read(buffer)
    if isinstance(source, Report):
        return "it has no training loop"
    try:
        done = accumulate_source(source, steps, line=_line_in(source, cell, row), context=context)
    except Refusal as refusal:
        return str(refusal)
    return replace(_rewrite(buffer, done.source), advice=done.advice)


def _inspect(
    source: Source, context: Context, *, with_fixes: bool
) -> tuple[Report, tuple[LoopNote, ...]]:
    """The findings and the notes on the loops, from one analysis."""
    from accumlint.checker.reporter import Reporter
    from accumlint.server.loop_notes import loop_notes

    outcome = linter.inspect_source(
        source,
        context,
        lambda analysis: (Reporter(analysis).report(with_fixes=with_fixes), loop_notes(analysis)),
    )
    return (outcome, ()) if isinstance(outcome, Report) else outcome


def _line_in(source: Source, cell: int, row: int) -> int:
    """A cell's row as a line of the whole source. A script is one cell."""
    places = enumerate(map(source.place, source.line_starts), start=1)
    # The last, because the blank lines before a cell have the place of its first line.
    return max((line for line, at in places if (at.cell or 1, at.row) == (cell, row)), default=1)


def _read(buffer: Buffer) -> tuple[Source | Report, Context]:
    """A report stands for a text that is unreadable or has no sign of training."""
    settings = Resolver().settings_for(buffer.path)
    source = source_of(buffer.content, buffer.path, settings.roles)
    if isinstance(source, Source):
        source = parsable(source)
    return source, settings.context()


def _rewrite(buffer: Buffer, source: Source) -> Rewrite:
    # Decoding keeps a byte order mark, if the editor sent one.
    return Rewrite(buffer.texts_in(source.encode().decode()))


def _is_excluded(path: Path) -> bool:
    """A file that git ignores is still checked: the user opened it, and it may well be run."""
    if _INSTALLED.intersection(path.parts):
        return True
    exclude = Resolver().config_for(str(path.parent)).exclude
    return bool(exclude and exclude.verdict(path.as_posix()))
