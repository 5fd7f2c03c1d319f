"""The linter on a generated loop's files."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from accumlint.checker.analysis import Analysis
from accumlint.checker.linter import fix_source, inspect_source
from accumlint.config.catalogue import rules
from accumlint.config.context import Context
from accumlint.text.findings import Report
from accumlint.text.reading import passes_filter
from accumlint.text.source import Source

from .modules import MAIN

CONTEXT = Context(frozenset(rule.code for rule in rules() if rule.default))


@dataclass(frozen=True)
class Reading:
    """`findings` has each one's code, severity, file and statement. `analysis` is of MAIN."""

    findings: list
    analysis: Analysis


@dataclass(frozen=True)
class Fixing:
    """`applied` and `remaining` have the code and the severity of each finding."""

    files: dict
    applied: list
    remaining: list
    is_safe: bool


def read(files):
    """Stops short of a report, which would prove each fix once more than is needed here."""
    findings, analyses = [], {}
    with _contexts(files) as contexts:
        for name, context in contexts.items():
            outcome = inspect_source(Source(files[name]), context, _located)
            assert not isinstance(outcome, Report), outcome.findings[0].message
            analyses[name], located = outcome
            findings += [(code, severity, name, number) for code, severity, number in located]
    return Reading(sorted(findings), analyses[MAIN])


def fix(files, *, unsafe):
    """As on the command line, an imported file is fixed and written before its importer."""
    files, remaining, applied = dict(files), [], []
    with _contexts(files) as contexts:
        for name, context in contexts.items():
            fixed = fix_source(Source(files[name]), context, unsafe=unsafe)
            files[name] = fixed.source.text
            if context.path:
                context.path.write_text(files[name])
            remaining += fixed.report.findings
            applied += fixed.applied
    is_safe = all(finding.fix.safe for finding in applied)
    return Fixing(files, _graded(applied), _graded(remaining), is_safe)


def write(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


@contextmanager
def _contexts(files):
    """One for each file that is to be checked. Only a file with a path has its imports followed."""
    if len(files) == 1:
        yield {MAIN: CONTEXT}
        return
    with TemporaryDirectory() as folder:
        write({**files, "pyproject.toml": ""}, Path(folder))
        checked = (n for n in files if n == MAIN or passes_filter(files[n].encode(), ()))
        yield {name: replace(CONTEXT, path=Path(folder, name)) for name in checked}


def _graded(findings):
    return [(finding.code, finding.severity) for finding in findings]


def _located(analysis):
    """A finding inside a lambda counts as being in the statement that calls it, if in this file."""
    foreign = analysis.effects.foreign
    numbers = {s: n for n, s in enumerate(analysis.effects.statements) if s not in foreign}
    return analysis, [
        (code, fault.severity, [-1, *(numbers[s] for s in fault.event.at.path if s in numbers)][-1])
        for (code, _), fault in analysis.faults.items()
    ]
