"""`accumlint check`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from accumlint import api
from accumlint.batch import Batch
from accumlint.cli.terminal import ExitStatus, show, show_bytes, show_error
from accumlint.discovery import is_excluded
from accumlint.findings import Severity
from accumlint.jobs import Action
from accumlint.reports import FORMATS, concise, summary
from accumlint.reports import diff as diffs
from accumlint.reports.results import FileResult
from accumlint.settings import Options, Resolver

STDIN = "-"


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
@click.option("--fix", is_flag=True, help="Apply the safe fixes. Fixes change training.")
@click.option(
    "--unsafe-fixes/--no-unsafe-fixes",
    default=None,
    help="With --fix or --diff: the unsafe fixes too.",
)
@click.option("--diff", is_flag=True, help="Print the fixes as a diff and write nothing.")
@_rules_option("--select", "Check these rules in place of the default ones.")
@_rules_option("--extend-select", "Check these rules as well.")
@_rules_option("--ignore", "Do not check these rules.")
@click.option(
    "--fail-on",
    type=click.Choice(Severity, case_sensitive=False),
    help="The lowest severity that makes the exit status 1.",
)
@click.option(
    "--output-format",
    type=click.Choice(FORMATS),
    default="full",
    show_default=True,
    help="How findings are printed.",
)
@click.option(
    "--force-exclude",
    is_flag=True,
    help="Skip virtual environments, build directories and the like even if they are named.",
)
@click.option("--stdin-filename", metavar="NAME", help="Read standard input, and call it NAME.")
@click.option(
    "-v",
    "--verbose",
    is_flag=True,
    help="List the loops that were not understood, and the traceback of an internal error.",
)
@click.option("--isolated", is_flag=True, help="Read no configuration file.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
def check(
    *,
    paths: tuple[str, ...],
    fix: bool,
    unsafe_fixes: bool,
    diff: bool,
    select: list[str],
    extend_select: list[str],
    ignore: list[str],
    fail_on: Severity,
    output_format: str,
    force_exclude: bool,
    stdin_filename: str | None,
    verbose: bool,
    isolated: bool,
    no_cache: bool,
) -> None:
    """Check training loops, and optionally fix them.

    A PATH is a file, a directory to search for .py files, or - for standard input. The default is
    the working directory. RULES are codes (ACC101), prefixes (ACC1) or names, separated by commas.

    The exit status is 0 if all is clean, 1 if findings remain or --diff shows a change, and 2 after
    wrong usage or an error.
    """
    reads_stdin = STDIN in paths or stdin_filename is not None
    if reads_stdin and set(paths) - {STDIN}:
        raise click.UsageError("standard input cannot be checked together with other paths")
    if diff and FORMATS[output_format].for_programs:
        raise click.UsageError(f"--diff and --output-format {output_format} exclude each other")
    options = Options(
        select=select or None,
        extend_select=extend_select,
        ignore=ignore,
        fail_on=fail_on,
        unsafe_fixes=unsafe_fixes,
        isolated=isolated,
        force_exclude=force_exclude,
    )
    if reads_stdin:
        path, data, resolver = (
            Path(stdin_filename or STDIN),
            sys.stdin.buffer.read(),
            Resolver(options),
        )
        batch = Batch(
            resolver, Action.FIX if fix or diff else Action.CHECK, workers=1, given={path: data}
        )
        results = [] if force_exclude and is_excluded(path, resolver) else batch.run([path])
        if fix and not diff:
            show_bytes(results[0].source.encode() if results and results[0].unfixed else data)
    elif fix or diff:
        results = api.fix_paths(
            paths or ["."], options=options, write=not diff, cache=not no_cache, workers=2
        )
    else:
        results = api.check_paths(paths or ["."], options=options, cache=not no_cache, workers=2)
    failures = [result for result in results if result.error]

    stdout_is_taken = diff or (reads_stdin and fix)
    if diff:
        _show_diff(results)
    else:
        show(FORMATS[output_format].render(results), stderr=stdout_is_taken)
    for failure in failures:
        show_error(f"{failure.name}: {failure.error}", details=failure.traceback if verbose else "")
    show(
        ("" if diff else summary.applied_fixes(results))
        + (summary.unread_loops(results) if verbose else "")
        + summary.last_line(results, failed=len(failures), preview=diff, verbose=verbose),
        stderr=stdout_is_taken or FORMATS[output_format].for_programs,
    )
    if failures:
        sys.exit(ExitStatus.ERROR)
    sys.exit(int(any(not result.passed or (diff and result.unfixed) for result in results)))


def _show_diff(results: Sequence[FileResult]) -> None:
    if sys.stdout.isatty():
        show(diffs.for_terminal(results))
    else:
        show_bytes(diffs.as_patch(results))
    # In a changed file, the positions of what remains refer to text that was never written.
    show(concise.render([result for result in results if not result.unfixed]), stderr=True)
