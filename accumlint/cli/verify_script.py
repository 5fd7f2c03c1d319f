"""`accumlint verify SCRIPT`: run the user's script, judge what it does, and try the fixes."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from accumlint.checker import linter
from accumlint.checker.analysis import Analysis
from accumlint.cli.one_file import fail
from accumlint.cli.terminal import ExitStatus, show, show_error
from accumlint.config.settings import Resolver, Settings
from accumlint.reports import diff
from accumlint.reports.results import FileResult, shown_path
from accumlint.reports.text import Style, counted, paint, visible
from accumlint.runtime.comparing.result import Equivalence, Likeness
from accumlint.runtime.comparing.trials import Trial
from accumlint.runtime.observing.exchange import LONGEST_WINDOW, Ending, RunRequest
from accumlint.runtime.observing.judgement import Status
from accumlint.runtime.observing.observation import Observation, observe
from accumlint.runtime.observing.process import ScriptRun, run_script
from accumlint.runtime.observing.report import findings_as_json, render
from accumlint.runtime.observing.static_hints import window_spellings
from accumlint.text.findings import Report
from accumlint.text.notebook import Notebook, NotebookError
from accumlint.text.reading import is_notebook, read_bytes
from accumlint.text.source import Source

_Result = TypeVar("_Result")

_NO_UPDATE = (
    "no update was seen: the script ended without a step of a `torch.optim.Optimizer`"
    " in its own process and thread"
)
_STYLES = {Likeness.SAME: Style.GREEN, Likeness.DIFFERS: Style.RED}


@dataclass(frozen=True)
class Request:
    """`module` is the name under which `path` is run, if any. `against` are other arguments."""

    path: Path
    arguments: Sequence[str]
    updates: int
    timeout: float
    hides_gpus: bool
    module: str = ""
    ranks: int = 0
    compares: bool = True
    against: Sequence[str] | None = None
    as_json: bool = False


@dataclass(frozen=True)
class _Verified:
    """`cause` says why the run could not be observed, if it could not."""

    run: ScriptRun
    observation: Observation
    comparison: Equivalence
    has_faults: bool
    cause: str

    @property
    def status(self) -> ExitStatus:
        if self.cause:
            return ExitStatus.ERROR
        is_faulty = self.has_faults or self.comparison.verdict is Likeness.DIFFERS
        return ExitStatus.FINDINGS if is_faulty else ExitStatus.CLEAN


def verify_script(request: Request) -> ExitStatus:
    """The status is that of the script as written."""
    path, name = request.path, shown_path(request.path)
    source, settings = _read(path), Resolver().settings_for(path)
    say: Callable[[str], None] = (lambda _: None) if request.as_json else show
    written, after_fixes = _verified(request, source, settings, name, say), None
    fixed = linter.fix_source(source, settings.context(), unsafe=True)
    if fixed.applied:
        result = FileResult(path, fixed.report, fixed.source, fixed.applied, source)
        say(paint(f"The fixes of `check --fix --unsafe-fixes`. {name} is not changed.", Style.BOLD))
        say(f"\n{diff.for_terminal([result])}\n")
        after_fixes = _verified(request, fixed.source, settings, "the fixed code", say)
        say(f"As written: {_summary(written)}\nOnce fixed: {_summary(after_fixes)}\n")
    elif not written.cause:
        say(f"{_summary(written)}\n")
    if request.as_json:
        report = {**_as_json(written), "fixed": after_fixes and _as_json(after_fixes)}
        show(json.dumps(report, indent=2) + "\n")
    return written.status


def _read(path: Path) -> Source:
    try:
        return (Notebook if is_notebook(path) else Source).decode(read_bytes(path))
    except OSError as error:
        fail(f"{shown_path(path)}: could not read: {error.strerror or error}")
    except SyntaxError as error:
        fail(f"{shown_path(path)}: could not decode: {error.msg}")
    except NotebookError as error:
        fail(f"{shown_path(path)}: could not read the notebook: {error}")


def _verified(
    request: Request, source: Source, settings: Settings, name: str, say: Callable[[str], None]
) -> _Verified:
    def inspected(use: Callable[[Analysis], _Result]) -> _Result:
        result = linter.inspect_source(source, settings.context(), use)
        if isinstance(result, Report):
            finding = result.findings[0]
            place = FileResult(request.path, source=source).place(finding.primary.span.start)
            fail(f"{place}: {finding.message}")
        return result

    file, argv = str(request.path.absolute()), [str(request.path), *request.arguments]
    spellings = inspected(window_spellings)
    run_request = RunRequest(file, source.text, argv, request.updates, spellings, request.module)
    say(paint(f"Running {name} for {counted(request.updates, 'update')}", Style.BOLD) + "\n\n")
    run = _run(request, run_request)
    observation = inspected(lambda analysis: observe(analysis, file, run.records))
    say(render(observation))
    say(f"{visible(run.remark)}\n\n" if run.remark else "")
    has_faults = any(assessment.fails(settings.fail_on) for assessment in observation.assessments)
    if cause := _why_unobserved(run, observation, has_faults):
        show_error(f"could not observe {name}: {cause}", details=run.output)
        comparison = Equivalence(Likeness.NOT_COMPARED, "the run could not be observed")
    elif request.compares:
        comparison = _compared(request, run_request, run, observation)
        style = _STYLES.get(comparison.verdict, Style.YELLOW)
        say(paint(visible(comparison.sentence), style) + "\n\n")
    else:
        comparison = Equivalence(Likeness.NOT_COMPARED, "`--no-compare` was given")
    return _Verified(run, observation, comparison, has_faults, cause)


def _run(request: Request, run_request: RunRequest) -> ScriptRun:
    return run_script(
        run_request, timeout=request.timeout, hides_gpus=request.hides_gpus, ranks=request.ranks
    )


def _compared(
    request: Request, run_request: RunRequest, run: ScriptRun, observation: Observation
) -> Equivalence:
    from accumlint.runtime.comparing.comparison import Comparer

    def launch(trial: Trial, arguments: Sequence[str] | None) -> ScriptRun:
        argv = run_request.argv if arguments is None else [run_request.argv[0], *arguments]
        return _run(request, replace(run_request, argv=argv, trial=trial))

    with TemporaryDirectory(prefix="accumlint-", ignore_cleanup_errors=True) as folder:
        comparer = Comparer(launch, Path(folder), run.records, observation)
        return comparer.compare(request.against, has_ranks=request.ranks > 1)


def _why_unobserved(run: ScriptRun, observation: Observation, is_faulty: bool) -> str:
    # Updates that stop for a known fault are an observation, and no failure to make one.
    has_updates = any(not update.step.is_skipped for update in observation.updates)
    if run.ending is Ending.STALLED and not (has_updates and is_faulty):
        return f"no update was seen in {LONGEST_WINDOW:,} backward passes"
    return run.cause or ("" if observation.updates else _NO_UPDATE)


def _summary(verified: _Verified) -> str:
    observation, comparison = verified.observation, verified.comparison
    if verified.cause:
        return f"Not observed: {visible(verified.cause)}."
    devices = " and ".join(sorted({update.step.device for update in observation.updates}))
    skipped = sum(update.step.is_skipped for update in observation.updates)
    seen = f"{counted(len(observation.updates) - skipped, 'update')} on {devices}"
    if skipped:
        seen += f", besides {skipped} that the scaler skipped"
    if verified.run.ending is Ending.FINISHED:
        seen += ", after which the script ended"
    counts = Counter(assessment.status for assessment in observation.assessments)
    findings = ", ".join(f"{counts[status]} {status.value}" for status in Status if counts[status])
    if verified.status is ExitStatus.FINDINGS:
        verdict = paint("Faulty", Style.RED)
    elif any(assessment.is_seen for assessment in observation.assessments):
        verdict = paint("Only findings below `fail-on`", Style.YELLOW)
    else:
        verdict = paint("No fault seen", Style.GREEN)
    parts = [f"{verdict} in {seen}.", f"Findings: {findings}." if findings else ""]
    if comparison.distance:
        parts.append(f"Large batch: {comparison.verdict.value}, {comparison.error} off.")
    return " ".join(filter(None, parts))


def _as_json(verified: _Verified) -> dict[str, object]:
    return {
        "findings": findings_as_json(verified.observation),
        "comparison": verified.comparison.as_json(),
        "updates": sum(not update.step.is_skipped for update in verified.observation.updates),
        "error": verified.cause or None,
        "remark": verified.run.remark or None,
    }
