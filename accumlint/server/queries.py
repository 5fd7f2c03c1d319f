"""What the worker is asked about a buffer. Only the worker imports the engine."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from accumlint import api
from accumlint.accumulation import Refusal, accumulate_source
from accumlint.checker.add_ignore import ignore_edit
from accumlint.config.settings import Options, Resolver
from accumlint.config.toml import FILE_NAMES
from accumlint.runner.jobs import Action, prepare_process
from accumlint.runner.texts import run_on_text
from accumlint.server.buffers import Buffer
from accumlint.server.file_states import FileStates, states_of
from accumlint.text.errors import ConfigError
from accumlint.text.findings import Edit, Finding, Report
from accumlint.text.source import Source

_INSTALLED = {"site-packages", "dist-packages"}
_SAMPLE = """\
for i, batch in enumerate(loader):
    optimizer.zero_grad()
    model(batch).backward()
    if (i + 1) % 4 == 0:
        optimizer.step()
"""


@dataclass(frozen=True)
class Rewrite:
    """The new text of each document, and what the user should be told with it."""

    texts: list[str]
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checked:
    """The spans of `report` point into `source`. `error` says why there is no report.

    `offers` has each finding, with its proved fix and with the comment that would ignore it.
    """

    depends_on: FileStates
    report: Report = field(default_factory=Report)
    source: Source = field(default_factory=lambda: Source(""))
    error: str = ""
    offers: tuple[tuple[Finding, Rewrite | None, Rewrite | None], ...] = ()


def warm_up() -> None:
    """Pay for the imports before the first file is opened."""
    prepare_process()
    api.check_text(_SAMPLE)


def config_files(buffer: Buffer) -> list[Path]:
    return [folder / name for folder in buffer.path.parents for name in FILE_NAMES]


def check(buffer: Buffer, action: Action = Action.FIND) -> Checked:
    # Taken before the files are read, so that a change in between is noticed.
    states = states_of(config_files(buffer))
    try:
        if _is_excluded(buffer.path):
            return Checked(states)
        result = run_on_text(action, buffer.content, buffer.path)
    except ConfigError as error:
        return Checked(states, error=str(error))
    return Checked(states | states_of(result.report.consulted), result.report, result.source)


def prove(buffer: Buffer) -> Checked:
    checked = check(buffer, Action.CHECK)

    def rewrite(*edits: Edit) -> Rewrite | None:
        edited = checked.source.edited(edits)
        return None if edited == checked.source else _rewrite(buffer, edited)

    offers = (
        (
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
    source = run_on_text(Action.FIND, buffer.content, buffer.path).source
    rows = enumerate(map(source.place, source.line_starts), start=1)
    # The last, because the blank lines before a cell have the place of its first line.
    line = max((n for n, at in rows if (at.cell or 1, at.row) == (cell, row)), default=1)
    context = Resolver().settings_for(buffer.path).context()
    try:
        done = accumulate_source(source, steps, line=line, context=context)
    except Refusal as refusal:
        return str(refusal)
    return replace(_rewrite(buffer, done.source), advice=done.advice)


def _rewrite(buffer: Buffer, source: Source) -> Rewrite:
    # Decoding keeps a byte order mark, if the editor sent one.
    return Rewrite(buffer.texts_in(source.encode().decode()))


def _is_excluded(path: Path) -> bool:
    """A file that git ignores is still checked: the user opened it, and it may well be run."""
    if _INSTALLED.intersection(path.parts):
        return True
    exclude = Resolver().config_for(str(path.parent)).exclude
    return bool(exclude and exclude.verdict(path.as_posix()))
