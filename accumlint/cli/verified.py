"""What came of one run of a script: its exit status, its last line and its JSON."""

from collections import Counter
from dataclasses import dataclass

from accumlint.cli.terminal import ExitStatus
from accumlint.reports.text import Style, counted, paint, visible
from accumlint.runtime.comparing.result import Equivalence, Likeness
from accumlint.runtime.observing.exchange import Ending
from accumlint.runtime.observing.judgement import Status
from accumlint.runtime.observing.observation import Observation
from accumlint.runtime.observing.process import ScriptRun
from accumlint.runtime.observing.report import findings_as_json


@dataclass(frozen=True)
class Verified:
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

    def summary(self) -> str:
        if self.cause:
            return f"Not observed: {visible(self.cause)}."
        sentences = [f"{self._verdict()} in {self._updates_seen()}."]
        if counts := Counter(assessment.status for assessment in self.observation.assessments):
            listed = (f"{counts[status]} {status.value}" for status in Status if counts[status])
            sentences.append(f"Findings: {', '.join(listed)}.")
        if (comparison := self.comparison).distance:
            sentences.append(f"Large batch: {comparison.verdict.value}, {comparison.error} off.")
        return " ".join(sentences)

    def as_json(self) -> dict[str, object]:
        return {
            "findings": findings_as_json(self.observation),
            "comparison": self.comparison.as_json(),
            "updates": sum(not update.step.is_skipped for update in self.observation.updates),
            "error": self.cause or None,
            "remark": self.run.remark or None,
        }

    def _verdict(self) -> str:
        if self.status is ExitStatus.FINDINGS:
            return paint("Faulty", Style.RED)
        if any(assessment.is_seen for assessment in self.observation.assessments):
            return paint("Only findings below `fail-on`", Style.YELLOW)
        return paint("No fault seen", Style.GREEN)

    def _updates_seen(self) -> str:
        steps = [update.step for update in self.observation.updates]
        devices = " and ".join(sorted({step.device for step in steps}))
        skipped = sum(step.is_skipped for step in steps)
        seen = f"{counted(len(steps) - skipped, 'update')} on {devices}"
        if skipped:
            seen += f", besides {skipped} that the scaler skipped"
        if self.run.ending is Ending.FINISHED:
            seen += ", after which the script ended"
        return seen
