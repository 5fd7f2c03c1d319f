"""Running the trials, and the verdict on their gradients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from accumlint.runtime.comparing import planning
from accumlint.runtime.comparing.capture import outcome_file
from accumlint.runtime.comparing.distance import Distance, GradientPair, load
from accumlint.runtime.comparing.factor import WindowLoss, common_factor
from accumlint.runtime.comparing.planning import ComparedWindow, NotComparable
from accumlint.runtime.comparing.result import Equivalence, Likeness
from accumlint.runtime.comparing.trials import Outcome, Trial
from accumlint.runtime.observing.observation import Observation
from accumlint.runtime.observing.process import ScriptRun
from accumlint.runtime.observing.records import Addend, Kind, Record

# Runs the script as a trial, with other arguments if there are any.
Launch = Callable[[Trial, Sequence[str] | None], ScriptRun]


def tolerance(precision: float) -> float:
    """The error that rounding explains: 6e-5 in float32, 0.008 in float16, 0.06 in bfloat16."""
    return max(8 * precision, min(512 * precision, 1e-3), 1e-10)


@dataclass(frozen=True)
class _Tried:
    """An outcome for each rank, the digests of the model's inputs, and each loss's terms."""

    ranks: list[Outcome]
    inputs: list[str]
    losses: list[tuple[Addend, ...]]

    @property
    def first(self) -> Outcome:
        return self.ranks[0]


class Comparer:
    """`records` and `observation` are of the script's run as it is. `folder` is for scratch."""

    def __init__(
        self, launch: Launch, folder: Path, records: Sequence[Record], observation: Observation
    ) -> None:
        self._launch, self._folder = launch, folder
        self._records, self._observation = records, observation
        self._faults = {each.finding.code for each in observation.assessments if each.is_seen}
        self._has_batch_norm = any(record.kind is Kind.BATCH_NORM for record in records)

    def compare(self, against: Sequence[str] | None, *, has_ranks: bool) -> Equivalence:
        try:
            if against is not None:
                return self._unless_batch_norm(lambda frozen: self._against(against, frozen))
            if has_ranks and (drift := self._drift()):
                return drift
            window = planning.window_to_compare(self._records, self._observation.updates)
            return self._unless_batch_norm(lambda frozen: self._dealt_otherwise(window, frozen))
        except NotComparable as reason:
            return Equivalence(Likeness.NOT_COMPARED, str(reason))

    def _unless_batch_norm(self, compare: Callable[[bool], Equivalence]) -> Equivalence:
        """BatchNorm explains a difference only if that is gone once its statistics are frozen."""
        found = compare(False)
        if found.verdict is not Likeness.DIFFERS or not self._has_batch_norm:
            return found
        frozen = compare(True)
        if frozen.verdict is not Likeness.SAME:
            return frozen
        reason = "BatchNorm takes its statistics from each micro-batch, and all else is the same"
        return replace(found, verdict=Likeness.EXPLAINED, reason=reason)

    def _first_window(self) -> ComparedWindow:
        updates = self._observation.updates
        return ComparedWindow(self._records, updates, updates[0])

    def _drift(self) -> Equivalence | None:
        """Ranks that hold the same weights must step on the same gradient."""
        first, *others = self._run(self._as_written(self._first_window(), frozen=False)).ranks
        for rank, other in enumerate(others, 1):
            if other.weights == first.weights:
                pair = GradientPair(other.gradient, first.gradient)
                if pair.reference_norm and not _is_close(pair.distance(), first):
                    reason = (
                        f"rank {rank} steps on another gradient than rank 0, so they drift apart"
                    )
                    return Equivalence(Likeness.DIFFERS, reason, pair.distance())
        return None

    def _against(self, arguments: Sequence[str], frozen: bool) -> Equivalence:
        window = self._first_window()
        trial = self._as_written(window, frozen=frozen)
        own, large = self._run(trial), self._run(replace(trial, clips_until=0), arguments)
        distance = _paired(own.first, large.first).distance()
        if _is_close(distance, own.first):
            return Equivalence(Likeness.SAME, "the first update of both runs agrees", distance)
        is_parallel = math.isclose(distance.cosine, 1, abs_tol=1e-3)
        if not (is_parallel or own.first.tally.matches(large.first.tally)):
            raise NotComparable("the two runs do not train on the same samples")
        factor = distance.norm_ratio if is_parallel else 1
        return self._different(window, own, large, distance, factor)

    def _dealt_otherwise(self, window: ComparedWindow, frozen: bool) -> Equivalence:
        if window.has_other_steps:
            raise NotComparable("another optimizer steps within the window")
        loaders, update = window.slots(), window.update
        slots = [slot for slots in loaders for slot in slots]
        trial = replace(self._as_written(window, frozen=frozen), slots=slots)
        own = self._run(trial)
        if len(own.first.batches) < len(slots):
            raise NotComparable("its loader takes no sample indices, as over an `IterableDataset`")
        sound = replace(
            trial,
            clips_until=0,
            clears_first=not set(update.reached) <= set(update.window),
            ignores_clears=not set(update.window) <= set(update.reached),
        )
        deals = ([way(r.batches, loaders, window.length) for r in own.ranks] for way in _DEALS)
        large, mixed = (self._attempt(replace(sound, deals=each)) for each in deals)
        references = [each for each in (large, mixed) if each and each.inputs != own.inputs]
        has_single_samples = sum(map(len, own.first.batches.values())) <= window.length
        if not references or (has_single_samples and not large):
            raise NotComparable(
                "the model's input does not change with the loader's samples"
                if large
                else "the script does not run with other batches"
            )
        return self._judged(window, own, references, is_whole=references[0] is large)

    def _judged(
        self, window: ComparedWindow, own: _Tried, references: list[_Tried], *, is_whole: bool
    ) -> Equivalence:
        # A script that counts its samples divides by more when each batch is the whole window.
        of_own_size = [own, *references[is_whole:]][-1]
        hints, rescaling = self._observation.scaling_hints, of_own_size.first.rescaling
        samples = sum(map(len, own.first.batches.values()))
        loss = WindowLoss(own.losses[-len(window.backwards) :], window.length, samples, rescaling)
        factor = common_factor(loss, self._faults, hints)
        pairs = [_paired(own.first, reference.first) for reference in references]
        # A summed loss is counted N times when each micro-batch is the whole window.
        repeats = [_closest(pairs[0].multiple, 1, 1 / window.length) if is_whole else 1, 1]
        if "ACC101" in self._faults or all(a.reduction == "mean" for a in loss.addends):
            repeats[0] = repeats[0] if _is_close(pairs[0].distance(repeats[0]), own.first) else 1
        distances = [p.distance(k / (factor or 1)) for p, k in zip(pairs, repeats, strict=False)]
        for reference, distance in zip(references, distances, strict=True):
            if not _is_close(distance, own.first):
                return self._different(window, own, reference, distance, factor or 1)
        if "ACC303" in self._faults and (clip := own.first.clip) and clip[0] > clip[1]:
            wanted = min(1, clip[1] / pairs[0].norm) * repeats[0] * clip[0] / clip[1]
            reason = "the sum is right, but it is clipped while it is still scaled"
            return Equivalence(Likeness.DIFFERS, reason, pairs[0].distance(wanted))
        if factor is None:
            raise NotComparable(
                "the samples can be dealt out in any way, but the graph does not show whether the"
                " loss is divided by N; `--against` can tell"
            )
        how = "as one batch, and regrouped" if is_whole else "regrouped; one batch of them failed"
        rate = ", and the rate is divided by N in place of the loss" * hints.divides_rate
        return Equivalence(
            Likeness.SAME, f"its {samples} samples were run {how}{rate}", distances[0]
        )

    def _different(
        self, window: ComparedWindow, own: _Tried, other: _Tried, distance: Distance, factor: float
    ) -> Equivalence:
        causes = _slips(window, factor)
        seen, seen_too = own.first.sightings, other.first.sightings
        if not causes and (seen.draws_random_numbers or seen_too.draws_random_numbers):
            raise NotComparable(
                "it draws random numbers for each batch, which cannot be held still"
            )
        if seen.ignores_targets:
            causes.append("each micro-batch takes the mean over its own number of tokens")
        if seen.weighs_classes:
            causes.append("each micro-batch takes the mean over its own class weights")
        if not causes and _compares_samples(own.first, other.first):
            reason = (
                "the loss compares the samples within a micro-batch, as with in-batch negatives"
            )
            return Equivalence(Likeness.EXPLAINED, reason, distance)
        usual = "the usual cause is a loss that is no plain mean or sum over its samples"
        return Equivalence(Likeness.DIFFERS, ", and ".join(causes) or usual, distance)

    def _as_written(self, window: ComparedWindow, *, frozen: bool) -> Trial:
        return Trial(
            "",
            window.optimizer,
            window.steps_before,
            clips_until=len(window.backwards),
            freezes_batch_norm=frozen,
        )

    def _attempt(self, trial: Trial) -> _Tried | None:
        """A larger batch may not fit in memory, or in shapes that the script has written out."""
        try:
            return self._run(trial)
        except NotComparable:
            return None

    def _run(self, trial: Trial, arguments: Sequence[str] | None = None) -> _Tried:
        folder = mkdtemp(dir=self._folder)
        run = self._launch(replace(trial, folder=folder), arguments)
        files = (outcome_file(folder, rank) for rank in range(len(list(Path(folder).glob("*.pt")))))
        if run.cause or not outcome_file(folder, 0).exists():
            raise NotComparable(f"in a further run, {run.cause or 'that update did not come'}")
        inputs = [record.data for record in run.records if record.kind is Kind.FORWARD]
        losses = [record.addends for record in run.records if record.kind is Kind.BACKWARD]
        return _Tried(list(map(load, files)), inputs, losses)


_DEALS = planning.whole, planning.regrouped


def _paired(own: Outcome, other: Outcome) -> GradientPair:
    if own.weights != other.weights or len(own.gradient) != len(other.gradient):
        raise NotComparable("two runs do not start from the same weights")
    pair = GradientPair(own.gradient, other.gradient)
    if not pair.reference_norm:
        raise NotComparable("the step is given no gradient")
    return pair


def _is_close(distance: Distance, outcome: Outcome) -> bool:
    return distance.relative_error <= tolerance(outcome.sightings.precision)


def _closest(value: float, *candidates: float) -> float:
    return min(candidates, key=lambda candidate: abs(value - candidate) / candidate)


def _compares_samples(own: Outcome, other: Outcome) -> bool:
    """Whether a square product grows with the batch, as that of two embeddings does."""
    return bool(own.sightings.squares) and not other.sightings.squares <= own.sightings.squares


def _slips(window: ComparedWindow, factor: float) -> list[str]:
    """The causes that the observed run has shown."""
    update, kinds = window.update, [record.kind for record in window.records]
    last = len(kinds) - kinds[::-1].index(Kind.BACKWARD) - 1 if window.backwards else 0
    first = kinds.index(Kind.BACKWARD) if window.backwards else 0
    size = f"{factor:.3g} times too large" if factor > 1 else f"{1 / factor:.3g} times too small"
    slips = {
        f"the loss's factor makes it {size}": not math.isclose(factor, 1, rel_tol=1e-2),
        "micro-batches are cleared before the step": set(update.window) - set(update.reached),
        "the last update's gradient is still in it": set(update.reached) - set(update.window),
        "partial sums are clipped": Kind.CLIP in kinds[first:last],
    }
    return [slip for slip, applies in slips.items() if applies]
