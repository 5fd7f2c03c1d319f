"""`accumlint check`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from accumlint.catalogue import rules
from accumlint.cli.run import Failure, Outcome, Settings, run_on_bytes, run_on_file
from accumlint.cli.terminal import ExitStatus, show, show_bytes, show_error
from accumlint.discovery import discover, is_excluded
from accumlint.findings import Severity
from accumlint.reports import FORMATS, concise, summary
from accumlint.reports import diff as diffs
from accumlint.reports.results import FileResult, shown_path
from accumlint.selection import UnknownRuleError, select_codes

STDIN = "-"


def _rules_option(name: str, text: str) -> Callable[[Any], Any]:
    def split(_context: click.Context, _option: click.Parameter, values: list[str]) -> list[str]:
        return " ".join(values).replace(",", " ").split()

    return click.option(name, metavar="RULES", multiple=True, callback=split, help=text)


def _inert_flag(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, is_flag=True, expose_value=False, help=f"Has no effect: {text}.")


@click.command()
@click.argument(
    "paths",
    nargs=-1,
    metavar="[PATH]...",
    type=click.Path(exists=True, readable=False, allow_dash=True),
)
@click.option("--fix", is_flag=True, help="Apply the safe fixes. Fixes change training.")
@click.option("--unsafe-fixes", is_flag=True, help="With --fix or --diff: the unsafe fixes too.")
@click.option("--diff", is_flag=True, help="Print the fixes as a diff and write nothing.")
@_rules_option("--select", "Check these rules in place of the default ones.")
@_rules_option("--extend-select", "Check these rules as well.")
@_rules_option("--ignore", "Do not check these rules.")
@click.option(
    "--fail-on",
    type=click.Choice(Severity, case_sensitive=False),
    default="warning",
    show_default=True,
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
@_inert_flag("--isolated", "accumlint reads no configuration file")
@_inert_flag("--no-cache", "accumlint keeps no cache")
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
    try:
        codes = select_codes(rules(), select=select, extend_select=extend_select, ignore=ignore)
    except UnknownRuleError as error:
        raise click.UsageError(str(error)) from error
    settings = Settings(codes, fix=fix or diff, unsafe=unsafe_fixes, write=fix and not diff)

    if reads_stdin:
        outcomes = _run_on_stdin(Path(stdin_filename or STDIN), settings, force_exclude)
    else:
        files = discover(map(Path, paths or ["."]), force_exclude=force_exclude)
        outcomes = [run_on_file(path, settings) for path in files]
    results = [outcome.result for outcome in outcomes if outcome.result]
    failures = [outcome.failure for outcome in outcomes if outcome.failure]

    stdout_is_taken = diff or (reads_stdin and fix)
    if diff:
        _show_diff(results)
    else:
        show(FORMATS[output_format].render(results), stderr=stdout_is_taken)
    for failure in failures:
        details = failure.traceback if verbose else ""
        show_error(f"{shown_path(failure.path)}: {failure.message}", details=details)
    show(
        ("" if diff else summary.applied_fixes(results))
        + (summary.unread_loops(results) if verbose else "")
        + summary.last_line(results, failed=len(failures), preview=diff, verbose=verbose),
        stderr=stdout_is_taken or FORMATS[output_format].for_programs,
    )
    sys.exit(_exit_status(results, failures, fail_on, diff))


def _run_on_stdin(path: Path, settings: Settings, force_exclude: bool) -> list[Outcome]:
    data = sys.stdin.buffer.read()
    outcomes = [] if force_exclude and is_excluded(path) else [run_on_bytes(path, data, settings)]
    if settings.write:
        # An editor puts this output in place of its buffer, so it is written whatever happened.
        result = outcomes[0].result if outcomes else None
        show_bytes(result.source.encode() if result and result.unfixed else data)
    return outcomes


def _show_diff(results: Sequence[FileResult]) -> None:
    if sys.stdout.isatty():
        show(diffs.for_terminal(results))
    else:
        show_bytes(diffs.as_patch(results))
    # In a changed file, the positions of what remains refer to text that was never written.
    show(concise.render([result for result in results if not result.unfixed]), stderr=True)


def _exit_status(
    results: Sequence[FileResult], failures: Sequence[Failure], fail_on: Severity, diff: bool
) -> ExitStatus:
    if failures:
        return ExitStatus.ERROR
    remains = any(f.severity >= fail_on for result in results for f in result.report.findings)
    changes = diff and any(result.unfixed for result in results)
    return ExitStatus.FINDINGS if remains or changes else ExitStatus.CLEAN
