"""`accumlint verify SCRIPT`: run the user's script, judge what it does, and try the fixes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from accumlint.checker import linter
from accumlint.checker.analysis import Analysis
from accumlint.cli.one_file import OpenFile, fail_unparsed, open_whole
from accumlint.cli.terminal import ExitStatus, show, show_error
from accumlint.cli.verified import Verified
from accumlint.config.settings import Resolver
from accumlint.reports import diff
from accumlint.reports.results import FileResult, shown_path
from accumlint.reports.text import Style, counted, paint, visible
from accumlint.runtime.comparing.result import Equivalence, Likeness
from accumlint.runtime.comparing.trials import Trial
from accumlint.runtime.observing.exchange import LONGEST_WINDOW, Ending, RunRequest
from accumlint.runtime.observing.observation import Observation, observe
from accumlint.runtime.observing.process import ScriptRun, run_script
from accumlint.runtime.observing.report import render
from accumlint.runtime.observing.static_hints import window_spellings
from accumlint.text.findings import Report, Severity

_Result = TypeVar("_Result")

_NO_UPDATE = (
    "no update was seen: the script ended without a step of a `torch.optim.Optimizer`"
    " in its own process and thread"
)
_STYLES = {Likeness.SAME: Style.GREEN, Likeness.DIFFERS: Style.RED}


@dataclass(frozen=True, kw_only=True)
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

    def say(self, text: str) -> None:
        """JSON has standard output to itself."""
        if not self.as_json:
            show(text)


def verify_script(request: Request) -> ExitStatus:
    """The status is that of the script as written."""
    name, settings = shown_path(request.path), Resolver().settings_for(request.path)
    file = open_whole(request.path, settings.context())
    written, after_fixes = _verified(request, file, name, settings.fail_on), None
    fixed = linter.fix_source(file.source, file.context, unsafe=True)
    if fixed.applied:
        title = f"The fixes of `check --fix --unsafe-fixes`. {name} is not changed."
        changes = diff.for_terminal(
            [FileResult(file.path, source=fixed.source, unfixed=file.source)]
        )
        request.say(f"{paint(title, Style.BOLD)}\n{changes}\n")
        fixed_file = replace(file, source=fixed.source)
        after_fixes = _verified(request, fixed_file, "the fixed code", settings.fail_on)
        request.say(f"As written: {written.summary()}\nOnce fixed: {after_fixes.summary()}\n")
    elif not written.cause:
        request.say(f"{written.summary()}\n")
    if request.as_json:
        report = {**written.as_json(), "fixed": after_fixes and after_fixes.as_json()}
        show(json.dumps(report, indent=2) + "\n")
    return written.status


def _verified(request: Request, file: OpenFile, name: str, fail_on: Severity) -> Verified:
    run_request = RunRequest(
        file=str(file.path.absolute()),
        text=file.source.text,
        argv=[str(file.path), *request.arguments],
        updates=request.updates,
        spellings=_inspected(file, window_spellings),
        module=request.module,
    )
    title = f"Running {name} for {counted(request.updates, 'update')}"
    request.say(f"{paint(title, Style.BOLD)}\n\n")
    run = _run(request, run_request)
    observation = _inspected(
        file, lambda analysis: observe(analysis, run_request.file, run.records)
    )
    request.say(render(observation))
    if run.remark:
        request.say(f"{visible(run.remark)}\n\n")
    has_faults = any(assessment.fails(fail_on) for assessment in observation.assessments)
    if cause := _why_unobserved(run, observation, has_faults):
        show_error(f"could not observe {name}: {cause}", details=run.output)
        comparison = Equivalence(Likeness.NOT_COMPARED, "the run could not be observed")
    elif request.compares:
        comparison = _compared(request, run_request, run, observation)
        style = _STYLES.get(comparison.verdict, Style.YELLOW)
        request.say(f"{paint(visible(comparison.sentence), style)}\n\n")
    else:
        comparison = Equivalence(Likeness.NOT_COMPARED, "`--no-compare` was given")
    return Verified(run, observation, comparison, has_faults, cause)


def _inspected(file: OpenFile, use: Callable[[Analysis], _Result]) -> _Result:
    result = linter.inspect_source(file.source, file.context, use)
    if isinstance(result, Report):
        fail_unparsed(file, result)
    return result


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
