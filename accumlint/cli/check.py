"""`accumlint check`: its options, and which run they ask for."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from accumlint.cli.output import Output
from accumlint.cli.progress import progress_line
from accumlint.cli.terminal import ExitStatus, show_bytes
from accumlint.config.settings import Options, Resolver
from accumlint.reports import FORMATS
from accumlint.reports.results import FileResult
from accumlint.runner.batch import Batch
from accumlint.runner.discovery import discover, is_excluded
from accumlint.runner.jobs import Action, collect_seldom
from accumlint.runner.sifting import Sifted
from accumlint.text.findings import Severity

STDIN = "-"
_STANDARD_INPUT = "standard input"
# Each worker holds its own copy of the engine, and a login node's cores are not ours alone.
_MOST_WORKERS = 16
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
# These options print something of their own, and can do so only in some formats.
_FORMATS_FOR = {"--diff": ("full", "concise"), "--statistics": ("full", "concise", "json")}
_EXCLUSIVE = (
    ("--add-ignore", "--fix"),
    ("--statistics", "--diff"),
    ("--baseline", "--no-baseline"),
    ("--baseline", "--write-baseline"),
    ("--write-baseline", "--fix"),
    ("--write-baseline", "--diff"),
    ("--write-baseline", "--add-ignore"),
    ("--write-baseline", _STANDARD_INPUT),
)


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
@click.option("--no-baseline", is_flag=True, help="Do not read the configured baseline.")
@click.option("--write-baseline", type=_FILE, help="List the findings in FILE, and pass.")
@click.option(
    "--output-format",
    type=click.Choice(FORMATS),
    help="How findings are printed.  [default: full]",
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
    no_baseline: bool,
    write_baseline: Path | None,
    output_format: str | None,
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

    The exit status is 0 if all is clean, 1 if findings remain or --diff shows a change, 2 after
    wrong usage, wrong configuration or an error, and 130 after Ctrl-C.
    """
    given = _given_options()
    if STDIN in paths or stdin_filename is not None:
        given.add(_STANDARD_INPUT)
        if set(paths) - {STDIN}:
            raise click.UsageError("standard input cannot be checked together with other paths")
    _refuse_conflicts(given, output_format)
    collect_seldom()
    atexit.register(gc.freeze)  # or Python would search all its objects for garbage as it ends
    action = Action.IGNORE if add_ignore else Action.FIX if fix or diff else Action.CHECK
    writes = action is not Action.CHECK and not diff
    options = Options(select=select or None, **others)
    if no_baseline or write_baseline:
        options = replace(options, baseline=False)

    def output() -> Output:
        return Output(
            format=FORMATS[output_format or _configured_format(options, given)],
            action=action,
            diff=diff,
            statistics=statistics,
            verbose=verbose,
            echoes_source=_STANDARD_INPUT in given and writes,
        )

    if _STANDARD_INPUT in given:
        # The source is echoed first, so that a wrong configuration cannot swallow it.
        sifted = _run_on_stdin(stdin_filename or STDIN, options, action, echoes=writes)
        sys.exit(output().findings(sifted))
    batch = Batch(Resolver(options), action, cache=not no_cache, workers=_cores())
    if write_baseline:
        sys.exit(_record(batch, paths, write_baseline, output()))
    sys.exit(_report(batch, paths, output(), writes=writes))


def _given_options() -> set[str]:
    values = click.get_current_context().params
    return {f"--{name.replace('_', '-')}" for name, value in values.items() if value}


def _refuse_conflicts(given: set[str], output_format: str | None) -> None:
    for option, other in _EXCLUSIVE:
        if {option, other} <= given:
            raise click.UsageError(f"{option} and {other} exclude each other")
    if output_format and (against := _option_against(output_format, given)):
        raise click.UsageError(f"{against} and --output-format {output_format} exclude each other")


def _option_against(output_format: str, given: set[str]) -> str | None:
    against = (option for option, formats in _FORMATS_FOR.items() if output_format not in formats)
    return next((option for option in against if option in given), None)


def _configured_format(options: Options, given: set[str]) -> str:
    """A run has one format, so it is the working directory's. An option wins over it."""
    configured = Resolver(options).config_for(str(Path.cwd())).output_format
    return "full" if _option_against(configured, given) else configured


def _report(batch: Batch, paths: Sequence[str], output: Output, *, writes: bool) -> ExitStatus:
    begun: list[FileResult] = []
    try:
        sifted = _run_on_files(replace(batch, before_writing=begun.append), paths, writes=writes)
        return output.findings(sifted)
    except BaseException:
        output.cut_short(list(filter(_is_written, begun)))
        raise


def _is_written(result: FileResult) -> bool:
    """Ctrl-C may come just before or just after a rename, so the file itself is asked."""
    try:
        return result.path.read_bytes() == result.source.encode()
    except OSError:
        return False


def _record(batch: Batch, paths: Sequence[str], file: Path, output: Output) -> ExitStatus:
    from accumlint.runner.baseline import Baseline

    baseline = Baseline.read(file, missing_ok=True)
    sifted = _run_on_files(batch, paths, writes=False)
    # With the echoes: a hook or an editor may check the loop's file without the helper's.
    return output.recorded(sifted.shown, file, baseline.write(sifted.found, batch.resolver))


def _run_on_files(batch: Batch, paths: Sequence[str], *, writes: bool) -> Sifted:
    files = discover(map(Path, paths or ["."]), batch.resolver)
    with progress_line() as progress:
        return replace(batch, progress=progress).run(files, write=writes)


def _run_on_stdin(name: str, options: Options, action: Action, *, echoes: bool) -> Sifted:
    if not sys.stdin:
        raise OSError("standard input is closed")
    path, data = Path(name), sys.stdin.buffer.read()
    try:
        resolver = Resolver(options)
        files = [] if options.force_exclude and is_excluded(path, resolver) else [path]
        sifted = Batch(resolver, action, workers=1, given={path: data}).run(files)
        data = next((result.source.encode() for result in sifted.shown if result.unfixed), data)
        return sifted
    finally:
        # An editor puts this output in place of its buffer, so it is written whatever happened.
        if echoes:
            show_bytes(data)


def _cores() -> int:
    # A scheduler may have given this job only some of the machine's.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)
