"""The rules' verdict on a run, set beside the findings that were made without running it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction

from accumlint.checker.analysis import Analysis
from accumlint.checker.reporter import Reporter
from accumlint.config import catalogue
from accumlint.program import nodes
from accumlint.reports.results import FileResult
from accumlint.rule_api.faults import Fault
from accumlint.runtime.observing.places import Places
from accumlint.runtime.observing.reconstruction import Reconstruction
from accumlint.runtime.observing.static_hints import StaticHints
from accumlint.text.findings import Finding, Label, Severity
from accumlint.text.suppression import suppressions_in
from accumlint.timeline.events import (
    Backward,
    Event,
    Fetch,
    May,
    Reduction,
    Unknown,
    may_happen,
    only,
)
from accumlint.timeline.training import training_in
from accumlint.timeline.windows import Update

_SCALING = {"ACC201", "ACC202"}
_ON_WINDOWS = {"ACC103", "ACC104", "ACC105"}
# These may stand at another call in a run than in a replay, so they are matched by their step.
_ON_UPDATES = {"ACC102", *_SCALING, *_ON_WINDOWS}
_ON_GRADIENTS = {"ACC101", "ACC102", "ACC301", "ACC302", "ACC303", *_SCALING}
_NEED_ACCUMULATION = {"ACC101", "ACC301", "ACC304", "ACC401", "ACC404", *_SCALING, *_ON_WINDOWS}
OBSERVABLE = {"ACC402", "ACC501", "ACC603", *_ON_GRADIENTS, *_NEED_ACCUMULATION}


class Status(Enum):
    CONFIRMED = "confirmed"
    ONLY_IN_RUN = "only seen at run time"
    REFUTED = "refuted"
    UNJUDGED = "could not be judged"


@dataclass(frozen=True)
class Assessment:
    """`place` is the finding's file, line and column. `event` is the run's call at fault."""

    status: Status
    place: str
    finding: Finding
    reason: str = ""
    event: Event | None = None

    @property
    def is_seen(self) -> bool:
        return self.status in (Status.CONFIRMED, Status.ONLY_IN_RUN)

    def fails(self, least: Severity) -> bool:
        return self.is_seen and self.finding.severity >= least


class RunJudge:
    def __init__(
        self, analysis: Analysis, places: Places, hints: StaticHints, run: Reconstruction
    ) -> None:
        self._analysis, self._places, self._hints, self._run = analysis, places, hints, run
        self._training = training_in(run.timeline)

    def assessments(self) -> list[Assessment]:
        seen = list(self._faults())
        assessments: list[Assessment] = []
        matched: set[int] = set()
        for finding, static in self._static_findings():
            same = [f for code, f in seen if self._is_same(finding.code, static, code, f)]
            matched.update(map(id, same))
            assessment = Assessment(Status.CONFIRMED, self._place(None, finding), finding)
            if same:
                assessments.append(replace(assessment, event=same[0].event))
            else:
                status, reason = self._unconfirmed(finding.code, static)
                assessments.append(replace(assessment, status=status, reason=reason))
        for code, fault in seen:
            if id(fault) not in matched and self._is_wanted(code, fault):
                finding = self._finding(code, fault)
                place, remedy = self._place(fault.event.at.node, finding), f"help: {fault.help}"
                assessments.append(
                    Assessment(Status.ONLY_IN_RUN, place, finding, remedy, fault.event)
                )
        return sorted(assessments, key=lambda assessment: list(Status).index(assessment.status))

    def why_scale_is_unknown(self, update: Update) -> str:
        """Why the run does not show whether an update's loss is scaled rightly, if it does not."""
        if may_happen(May.SCALE, update.windows[-1].events):
            return "the script changes the gradients itself"
        addends = [a for b in update.windows[-1].backwards for a in self._run.records[b].addends]
        if not all(addend.reduction for addend in addends):
            return "the autograd graph does not show how the loss is reduced and divided"
        return ""

    def factors(self, update: Update) -> list[float]:
        """The factor of each term of the update's last loss. Empty unless all terms are means."""
        addends = self._run.records[update.windows[-1].backwards[-1]].addends
        are_means = all(addend.reduction == "mean" for addend in addends)
        return [abs(math.prod(addend.factors)) for addend in addends if are_means]

    def is_mean_of_window(self, update: Update) -> bool:
        """Whether one term's factor is 1/N, or their sum is, as in `(0.9 * a + 0.1 * b) / n`."""
        lengths = {len(window.micro_batches) for window in update.all_windows}
        factors = self.factors(update)
        products = (factor * length for factor in (*factors, sum(factors)) for length in lengths)
        return any(math.isclose(product, 1, rel_tol=1e-6) for product in products)

    def _faults(self) -> Iterator[tuple[str, Fault]]:
        rules = [rule for rule in catalogue.rules() if rule.code in OBSERVABLE]
        found = [(rule, fault) for rule in rules for fault in rule.check(self._run.timeline)]
        explained = {(code, _loop(fault)) for rule, fault in found for code in rule.explains}
        distinct = {
            (rule.code, fault.event.at.node.cst): fault
            for rule, fault in found
            if (rule.code, _loop(fault)) not in explained
        }
        return ((code, fault) for (code, _), fault in distinct.items())

    def _static_findings(self) -> Iterator[tuple[Finding, Fault]]:
        """The static findings on training, each with the replay's fault behind it."""
        span = self._analysis.program.span
        faults = {(code, span(node).start): f for (code, node), f in self._analysis.faults.items()}
        for finding in Reporter(self._analysis).report().findings:
            if static := faults.get((finding.code, finding.primary.span.start)):
                yield finding, static

    def _own(self, event: Event) -> nodes.Statement | None:
        return self._places.own_statement(event.at.path)

    def _is_same(self, static_code: str, static: Fault, code: str, fault: Fault) -> bool:
        if static_code != code and not {static_code, code} <= _SCALING:
            return False
        if code in _ON_UPDATES and static.step and fault.step:
            return self._own(static.step) is self._own(fault.step)
        return self._own(static.event) is self._own(fault.event)

    def _is_wanted(self, code: str, fault: Fault) -> bool:
        if code not in self._analysis.context.codes or self._is_suppressed(code, fault):
            return False
        # A weight that happens to equal N looks like N in a run. The source tells them apart.
        replayed = (
            self._hints.replayed_event(Backward, fault.event.at.path) if code == "ACC202" else None
        )
        return not replayed or any(
            term.reduction is Reduction.HIDDEN for term in replayed.loss.terms
        )

    def _is_suppressed(self, code: str, fault: Fault) -> bool:
        name = next(rule.name for rule in catalogue.rules() if rule.code == code)
        # The replay has it too, so the comment may stand at another call of the same fault.
        replayed = self._analysis.faults.items()
        if any(
            self._is_same(static_code, static, code, fault) for (static_code, _), static in replayed
        ):
            return True
        for node in filter(None, (fault.event.at.node, self._own(fault.event))):
            program = self._places.home_of(node)[1]
            span, is_block = program.span(node), isinstance(node, nodes.Statement) and node.blocks
            first, last = (program.source.position(at)[0] for at in (span.start, span.end))
            rows = range(first, (first if is_block else last) + 1)
            if any(each.covers(rows, code, name) for each in suppressions_in(program.source)):
                return True
        return False

    def _unconfirmed(self, code: str, static: Fault) -> tuple[Status, str]:
        """Judge a static finding that the run lacks. It is refuted only if it could have shown."""
        if code not in OBSERVABLE:
            return Status.UNJUDGED, "a short run does not show what this rule is about"
        updates = [
            update
            for update in self._training.updates
            if not static.step or self._own(update.step) is self._own(static.step)
        ]
        update = max(updates, key=lambda update: len(update.all_windows), default=None)
        if not update or len(update.all_windows) < 2 or not update.windows[-1].backwards:
            return Status.UNJUDGED, "its step did not make two updates in this run"
        if code not in _ON_UPDATES and not self._has_run(static.event):
            return Status.UNJUDGED, "the call was not seen in this run"
        if code == "ACC105" and (measured := self._without_whole_windows(update)):
            return Status.CONFIRMED, measured
        if code in _NEED_ACCUMULATION and not update.accumulates:
            return Status.UNJUDGED, "this run did not accumulate"
        if code in _SCALING:
            return self._by_factor(code, update)
        if code in _ON_GRADIENTS and any(only(Unknown, w.events) for w in update.all_windows):
            return Status.UNJUDGED, "the script uses the gradients itself"
        if code in _ON_WINDOWS and len(update.windows) < len(update.all_windows):
            return Status.UNJUDGED, "the windows are uneven, and too few to show why; see --updates"
        return Status.REFUTED, "the call ran, and the fault did not happen with these arguments"

    def _has_run(self, static: Event) -> bool:
        calls = [
            event
            for event in self._run.timeline.events
            if type(event) is type(static) and self._own(event) is self._own(static)
        ]
        if isinstance(static, Fetch):
            return sum(bool(fetch.iterators) for fetch in only(Fetch, calls)) > 1
        return bool(calls)

    def _without_whole_windows(self, update: Update) -> str:
        """The evidence for an inverted guard such as `if i % n:`, or "" if there is none.

        ACC105 needs some 2N updates to see one. Comparing the windows with N needs only N.
        """
        lengths = [len(window.micro_batches) for window in update.all_windows]
        for period in (guard.period for guard in update.step.at.guards):
            size = self._run.timeline.sizes.get(period.quantity) or 0
            if max(lengths) < size and lengths.count(1) > 1:
                return f"`{period.spelling}` is {size}, and no window has more than {max(lengths)}"
        return ""

    def _by_factor(self, code: str, update: Update) -> tuple[Status, str]:
        if reason := self.why_scale_is_unknown(update):
            return Status.UNJUDGED, reason
        if not (factors := self.factors(update)):
            status = Status.REFUTED if code == "ACC201" else Status.UNJUDGED
            return status, "the loss is a sum over samples, not a mean"
        measured = f"the loss's factor is {format_factor(factors[0])} in windows of {update.length}"
        if self.is_mean_of_window(update):
            return Status.REFUTED, measured
        is_plain = code == "ACC202" and len(factors) == 1
        return Status.CONFIRMED if is_plain else Status.UNJUDGED, measured

    def _finding(self, code: str, fault: Fault) -> Finding:
        node = fault.event.at.node
        label = Label(self._places.home_of(node)[1].span(node), fault.label)
        return Finding(code, fault.severity, fault.message, label, help=fault.help)

    def _place(self, node: nodes.Node | None, finding: Finding) -> str:
        path, program = self._places.home_of(node or self._analysis.program.body[0])
        return FileResult(path, source=program.source).place(finding.primary.span.start)


def format_factor(factor: float) -> str:
    """`1/4` rather than `0.25`."""
    if not math.isfinite(factor):
        return str(factor)
    fraction = Fraction(factor).limit_denominator(4096)
    is_unit = fraction.numerator == 1 and math.isclose(fraction, factor, rel_tol=1e-6)
    return str(fraction) if is_unit else f"{factor:.3g}"


def _loop(fault: Fault) -> nodes.Statement | None:
    loop = (fault.step or fault.event).at.loop
    return loop.statement if loop else None
