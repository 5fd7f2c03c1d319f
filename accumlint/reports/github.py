"""Workflow commands, which GitHub Actions shows as annotations on the changed lines."""

import re
from collections.abc import Iterator, Sequence

from accumlint.reports.full import remedy
from accumlint.reports.identity import relative_name, repository_root
from accumlint.reports.regions import region_of
from accumlint.reports.results import FileResult
from accumlint.reports.text import visible
from accumlint.text.findings import Finding, Severity

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(results: Sequence[FileResult]) -> str:
    return "".join(line for result in results for line in _annotations(result))


def without_commands(text: str) -> str:
    """Other output of the same step, in which no file name can pass for a command."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1:\\", text).replace("##[", "##\\[")


def _annotations(result: FileResult) -> Iterator[str]:
    if not (result.findings or result.error):
        return
    file = relative_name(result.path, repository_root())
    if result.error:
        message = f"{result.name}: {result.error}"
        yield _command("error", {"title": "accumlint", "file": file}, [message])
    for finding in result.findings:
        region = region_of(result.source, finding.primary.span)
        properties = {"title": f"accumlint ({finding.code})", "file": file}
        properties |= {"line": str(region.row), "endLine": str(region.end_row)}
        # GitHub accepts columns only within one line.
        if region.columns and region.row == region.end_row:
            properties |= {"col": str(region.columns[0]), "endColumn": str(region.columns[1])}
        yield _command(_COMMANDS[finding.severity], properties, list(_message(result, finding)))


def _message(result: FileResult, finding: Finding) -> Iterator[str]:
    # The log shows the message alone, so it repeats the place.
    yield f"{result.place(finding.primary.span.start)}: {finding.code} {finding.message}"
    yield from (f"{result.place(label.span.start)}: {label.text}" for label in finding.related)
    if text := remedy(finding):
        yield f"help: {text}"


def _command(name: str, properties: dict[str, str], lines: list[str]) -> str:
    listed = ",".join(f"{key}={_escaped(value, '%:,')}" for key, value in properties.items())
    return f"::{name} {listed}::{'%0A'.join(_escaped(line, '%') for line in lines)}\n"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(char):02X}" if char in special else char for char in visible(text))
