"""`accumlint check`: its options, and which run they ask for."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from accumlint import api
from accumlint.cli.output import Output
from accumlint.cli.progress import progress_line
from accumlint.cli.terminal import show_bytes
from accumlint.config.settings import Options, Resolver
from accumlint.reports import FORMATS
from accumlint.reports.results import FileResult
from accumlint.runner.batch import Batch
from accumlint.runner.discovery import discover, is_excluded
from accumlint.runner.jobs import Action, collect_seldom
from accumlint.text.findings import Severity

STDIN = "-"
# Each worker holds its own copy of the engine, and a login node's cores are not ours alone.
_MOST_WORKERS = 16
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_EXCLUSIVE = {
    "--add-ignore": ("--fix",),
    "--statistics": ("--diff", "--output-format github", "--output-format sarif"),
    "--diff": ("--output-format json", "--output-format github", "--output-format sarif"),
    # The engine fixes what it finds, which would include the findings that a baseline accepts.
    "--baseline": ("--fix", "--diff", "--add-ignore", "--write-baseline"),
    "--write-baseline": ("--fix", "--diff", "--add-ignore", "standard input"),
}


def _rules_option(name: str, text: str) -> Callable[[Any], Any]:
    def split(_context: click.Context, _option: click.Parameter, values: list[str]) -> list[str]:
        return " ".join(values).replace(",", " ").split()

    return click.option(name, metavar="RULES", multiple=True, callback=split, help=text)


@click.command()
@click.argument(
    "paths",
    nargs=-1,
    metavar="[PATH]...",
    type=click.Path(exists=True, readable=False, allow_dash=True),
)
@click.option("--fix", is_flag=True, help="Apply the safe fixes. Most fixes change training.")
@click.option(
    "--unsafe-fixes/--no-unsafe-fixes",
    default=None,
    help="With --fix or --diff: the unsafe fixes too.",
)
@click.option("--diff", is_flag=True, help="Print the changes as a diff and write nothing.")
@click.option("--add-ignore", is_flag=True, help="Put a suppression comment on each finding.")
@_rules_option("--select", "Check these rules in place of the default ones.")
@_rules_option("--extend-select", "Check these rules as well.")
@_rules_option("--ignore", "Do not check these rules.")
@click.option(
    "--fail-on",
    type=click.Choice(Severity, case_sensitive=False),
    help="The lowest severity that makes the exit status 1.  [default: warning]",
)
@click.option("--baseline", type=_FILE, help="Leave out the findings that FILE lists.")
@click.option("--write-baseline", type=_FILE, help="List the findings in FILE, and pass.")
@click.option(
    "--output-format",
    type=click.Choice(FORMATS),
    default="full",
    show_default=True,
    help="How findings are printed.",
)
@click.option("--statistics", is_flag=True, help="Print only a count for each rule.")
@click.option("--force-exclude", is_flag=True, help="Skip excluded paths even if they are named.")
@click.option("--isolated", is_flag=True, help="Read no configuration file.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option("--stdin-filename", metavar="NAME", help="Read standard input, and call it NAME.")
@click.option(
    "-v",
    "--verbose",
    is_flag=True,
    help="List the loops that were not understood, and the traceback of an internal error.",
)
def check(
    *,
    paths: tuple[str, ...],
    fix: bool,
    diff: bool,
    add_ignore: bool,
    select: list[str],
    baseline: Path | None,
    write_baseline: Path | None,
    output_format: str,
    statistics: bool,
    no_cache: bool,
    stdin_filename: str | None,
    verbose: bool,
    **others: Any,
) -> None:
    """Check training loops, and optionally fix them.

    A PATH is a file, a directory to search for scripts and notebooks, or - for standard input. The
    default is the working directory. RULES are codes (ACC101), prefixes (ACC1) or names, separated
    by commas.

    The exit status is 0 if all is clean, 1 if findings remain or --diff shows a change, and 2 after
    wrong usage, wrong configuration or an error.
    """
    reads_stdin = STDIN in paths or stdin_filename is not None
    if reads_stdin and set(paths) - {STDIN}:
        raise click.UsageError("standard input cannot be checked together with other paths")
    _refuse_conflicts(output_format, reads_stdin)
    collect_seldom()
    atexit.register(gc.freeze)  # or Python would search all its objects for garbage as it ends
    action = Action.IGNORE if add_ignore else Action.FIX if fix or diff else Action.CHECK
    writes = action is not Action.CHECK and not diff
    run = _CheckCommand(
        Options(select=select or None, **others), action, writes, cache=not no_cache
    )
    output = Output(
        FORMATS[output_format], action, diff, statistics, verbose, reads_stdin and writes
    )

    def results() -> list[FileResult]:
        return run.on_stdin(stdin_filename or STDIN) if reads_stdin else run.on(paths or ["."])

    if file := baseline or write_baseline:
        from accumlint.runner.baseline import Baseline

        known, resolver = Baseline.read(file, missing_ok=not baseline), Resolver(run.options)
        if baseline:
            sys.exit(output.compared(known.compare(results(), resolver)))
        found = results()
        sys.exit(output.recorded(found, file, known.write(found, resolver)))
    sys.exit(output.findings(results()))


def _refuse_conflicts(output_format: str, reads_stdin: bool) -> None:
    values = click.get_current_context().params
    given = {f"--{name.replace('_', '-')}" for name, value in values.items() if value}
    given |= {f"--output-format {output_format}", "standard input" if reads_stdin else ""}
    for option, others in _EXCLUSIVE.items():
        for other in others:
            if {option, other} <= given:
                raise click.UsageError(f"{option} and {other} exclude each other")


@dataclass(frozen=True)
class _CheckCommand:
    options: Options
    action: Action
    writes: bool
    cache: bool

    def on(self, paths: Sequence[str]) -> list[FileResult]:
        with progress_line() as progress:
            how: dict[str, Any] = {"cache": self.cache, "workers": _cores(), "progress": progress}
            if self.action is Action.CHECK:
                return api.check_paths(paths, options=self.options, **how)
            if self.action is Action.FIX:
                return api.fix_paths(paths, options=self.options, write=self.writes, **how)
            resolver = Resolver(self.options)
            batch, files = Batch(resolver, self.action, **how), discover(map(Path, paths), resolver)
            return batch.rewrite(files) if self.writes else batch.run(files)

    def on_stdin(self, name: str) -> list[FileResult]:
        path, data = Path(name), sys.stdin.buffer.read()
        results: list[FileResult] = []
        try:
            resolver = Resolver(self.options)
            if not (self.options.force_exclude and is_excluded(path, resolver)):
                results = Batch(resolver, self.action, workers=1, given={path: data}).run([path])
        finally:
            # An editor puts this output in place of its buffer, so it is written whatever happened.
            if self.writes:
                show_bytes(next((r.source.encode() for r in results if r.unfixed), data))
        return results


def _cores() -> int:
    # A scheduler may have given this job only some of the machine's.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)
