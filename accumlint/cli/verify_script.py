"""`accumlint verify SCRIPT`: run the user's script, judge what it does, and try the fixes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from accumlint.checker import linter
from accumlint.checker.analysis import Analysis
from accumlint.cli.one_file import fail
from accumlint.cli.terminal import ExitStatus, show, show_error
from accumlint.config.settings import Resolver, Settings
from accumlint.reports import diff
from accumlint.reports.results import FileResult, shown_path
from accumlint.reports.text import Style, counted, paint, visible
from accumlint.runtime.observing.exchange import LONGEST_WINDOW, Ending, RunRequest
from accumlint.runtime.observing.judgement import Status
from accumlint.runtime.observing.observation import Observation, observe
from accumlint.runtime.observing.process import ScriptRun, run_script
from accumlint.runtime.observing.report import render
from accumlint.runtime.observing.static_hints import window_spellings
from accumlint.text.findings import Report
from accumlint.text.reading import is_notebook, read_bytes
from accumlint.text.source import Source

_Result = TypeVar("_Result")

_NO_UPDATE = (
    "no update was seen: the script ended without a step of a `torch.optim.Optimizer`"
    " in its own process and thread"
)


@dataclass(frozen=True)
class Request:
    path: Path
    arguments: Sequence[str]
    updates: int
    timeout: float
    hides_gpus: bool


@dataclass(frozen=True)
class _RunSummary:
    status: ExitStatus
    summary: str


def verify_script(request: Request) -> ExitStatus:
    """The status is that of the script as written."""
    path, name = request.path, shown_path(request.path)
    source, settings = _read(path), Resolver().settings_for(path)
    written = _run_and_report(request, source, settings, name)
    fixed = linter.fix_source(source, settings.context(), unsafe=True)
    if not fixed.applied:
        show("" if written.status is ExitStatus.ERROR else f"{written.summary}\n")
        return written.status

    result = FileResult(path, fixed.report, fixed.source, fixed.applied, source)
    show(paint(f"The fixes of `check --fix --unsafe-fixes`. {name} is not changed.", Style.BOLD))
    show(f"\n{diff.for_terminal([result])}\n")
    after_fixes = _run_and_report(request, fixed.source, settings, "the fixed code")
    show(f"As written: {written.summary}\nOnce fixed: {after_fixes.summary}\n")
    return written.status


def _read(path: Path) -> Source:
    if is_notebook(path):
        fail(f"{shown_path(path)}: a notebook cannot be run; export it as a script first")
    try:
        return Source.decode(read_bytes(path))
    except OSError as error:
        fail(f"{shown_path(path)}: could not read: {error.strerror or error}")
    except SyntaxError as error:
        fail(f"{shown_path(path)}: could not decode: {error.msg}")


def _run_and_report(request: Request, source: Source, settings: Settings, name: str) -> _RunSummary:
    def inspected(use: Callable[[Analysis], _Result]) -> _Result:
        result = linter.inspect_source(source, settings.context(), use)
        if isinstance(result, Report):
            finding = result.findings[0]
            place = FileResult(request.path, source=source).place(finding.primary.span.start)
            fail(f"{place}: {finding.message}")
        return result

    file, argv = str(request.path.absolute()), [str(request.path), *request.arguments]
    run_request = RunRequest(file, source.text, argv, request.updates, inspected(window_spellings))
    show(paint(f"Running {name} for {counted(request.updates, 'update')}", Style.BOLD) + "\n\n")
    run = run_script(run_request, timeout=request.timeout, hides_gpus=request.hides_gpus)
    observation = inspected(lambda analysis: observe(analysis, file, run.records))
    show(render(observation))
    is_faulty = any(assessment.fails(settings.fail_on) for assessment in observation.assessments)
    if cause := _why_unobserved(run, observation, is_faulty):
        show_error(f"could not observe {name}: {cause}", details=run.output)
        return _RunSummary(ExitStatus.ERROR, f"Not observed: {visible(cause)}.")
    status = ExitStatus.FINDINGS if is_faulty else ExitStatus.CLEAN
    return _RunSummary(status, _summary(run, observation, is_faulty))


def _why_unobserved(run: ScriptRun, observation: Observation, is_faulty: bool) -> str:
    # Updates that stop for a known fault are an observation, and no failure to make one.
    if run.ending is Ending.STALLED and not (observation.updates and is_faulty):
        return f"no update was seen in {LONGEST_WINDOW:,} backward passes"
    return run.cause or ("" if observation.updates else _NO_UPDATE)


def _summary(run: ScriptRun, observation: Observation, is_faulty: bool) -> str:
    devices = " and ".join(sorted({update.step.device for update in observation.updates}))
    seen = f"{counted(len(observation.updates), 'update')} on {devices}"
    if run.ending is Ending.FINISHED:
        seen += ", after which the script ended"
    counts = Counter(assessment.status for assessment in observation.assessments)
    findings = ", ".join(f"{counts[status]} {status.value}" for status in Status if counts[status])
    if is_faulty:
        verdict = paint("Faulty", Style.RED)
    elif any(assessment.is_seen for assessment in observation.assessments):
        verdict = paint("Only findings below `fail-on`", Style.YELLOW)
    else:
        verdict = paint("No fault seen", Style.GREEN)
    return f"{verdict} in {seen}." + (f" Findings: {findings}." if findings else "")
