"""The window to compare, the loaders' batches that fill it, and other ways to deal those out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, count, pairwise

from accumlint.runtime.comparing.trials import Batches, Slot
from accumlint.runtime.observing.observation import UpdateRow
from accumlint.runtime.observing.places import is_users
from accumlint.runtime.observing.records import Kind, Record

_UNCLEAR = "it is not clear which of the loader's batches make up a window; try `--against`"


class NotComparable(Exception):
    """The message says why."""


@dataclass(frozen=True)
class _Fetched:
    position: int  # among the records
    slot: Slot
    is_by_library: bool


class ComparedWindow:
    """The records from one step of an optimizer to its next."""

    def __init__(self, records: Sequence[Record], updates: Sequence[UpdateRow], update: UpdateRow):
        self._records, self.update = records, update
        self.optimizer, self.length = update.step.optimizers[0], len(update.window)
        self._own = [u for u in updates if u.step.optimizers == update.step.optimizers]
        positions = {id(record): position for position, record in enumerate(records)}
        self._edges = [0, *(positions[id(each.step)] for each in self._own)]
        self._number = next(n for n, each in enumerate(self._own) if each is update)
        self._start, self._end = self._edges[self._number : self._number + 2]
        self.records = records[self._start + bool(self._number) : self._end]
        self.backwards = [record for record in self.records if record.kind is Kind.BACKWARD]
        earlier = records[: self._start + bool(self._number)]
        self.steps_before = sum(record.kind is Kind.STEP for record in earlier)

    @property
    def has_other_steps(self) -> bool:
        """Whether other weights move between its backwards, as a GAN's discriminator may."""
        kinds = [r.kind for r in self.records if r.kind in (Kind.BACKWARD, Kind.STEP)]
        inner = kinds[kinds.index(Kind.BACKWARD) :] if self.backwards else []
        return (Kind.STEP, Kind.BACKWARD) in pairwise(inner)

    def slots(self) -> list[list[Slot]]:
        """For each loader that feeds the window, its batches in order."""
        found = list(filter(None, map(self._slots_among, _fetches_by_loader(self._records))))
        if not found:
            raise NotComparable("its batches come from no `DataLoader`; try `--against`")
        return found

    def _slots_among(self, fetches: list[_Fetched]) -> list[Slot]:
        rate = self._rate_of(fetches)
        first = rate * sum(len(update.window) for update in self._own[: self._number])
        last = first + rate * self.length
        end = max(i for i in range(self._end) if self._records[i].kind is Kind.BACKWARD)
        taken = [fetch for fetch in fetches if fetch.position < end]
        if not (rate and taken):
            return []  # it serves an evaluation
        # Accelerate stays one batch ahead. In the script's own code, a spare one was skipped.
        ahead = len(taken) - last
        if first % 1 or last % 1 or not (ahead == 0 or (ahead > 0 and taken[-1].is_by_library)):
            raise NotComparable(_UNCLEAR)
        return [fetch.slot for fetch in fetches[int(first) : int(last)]]

    def _rate_of(self, fetches: list[_Fetched]) -> Fraction:
        """The batches for each micro-batch. The first window also has what is fetched ahead."""
        rates = [
            Fraction(sum(start <= f.position < end for f in fetches), len(update.window) or 1)
            for update, (start, end) in zip(self._own, pairwise(self._edges), strict=True)
        ]
        [(rate, _)] = Counter(rates[1:] or rates).most_common(1)
        return rate if 1 in (rate.numerator, rate.denominator) else Fraction(1)


def window_to_compare(records: Sequence[Record], updates: Sequence[UpdateRow]) -> ComparedWindow:
    """The first that accumulates, or the first of those that is given other gradients."""
    made = [update for update in updates if not update.step.is_skipped]
    longest = [update for update in made if len(update.window) > 1]
    stale = [update for update in made if set(update.reached) - set(update.window)]
    if not longest:
        raise NotComparable("no update has more than one micro-batch")
    chosen = next((update for update in stale if len(update.window) > 1), longest[0])
    return ComparedWindow(records, updates, chosen)


def _fetches_by_loader(records: Sequence[Record]) -> list[list[_Fetched]]:
    """Of the iterators that are made before any training, only a loader's last is no peek."""
    numbers, found = count(1), defaultdict[int, list[_Fetched]](list)
    iterators: dict[int, tuple[int, int]] = {}
    taken: Counter[int] = Counter()
    has_trained = False
    for position, record in enumerate(records):
        has_trained |= record.kind in (Kind.FORWARD, Kind.BACKWARD) and bool(record.optimizers)
        if record.kind is Kind.NEW_ITERATOR:
            iterators[record.serial] = record.loader, next(numbers)
            if not has_trained:
                found.pop(record.loader, None)
        elif record.kind is Kind.FETCH and record.serial in iterators:
            loader, number = iterators[record.serial]
            is_by_library = not is_users(record.stack[-1].file)
            found[loader].append(_Fetched(position, (number, taken[number]), is_by_library))
            taken[number] += 1
    return list(found.values())


def regrouped(batches: Batches, loaders: list[list[Slot]], length: int) -> Batches:
    """Each micro-batch gets every Nth sample, and keeps its size."""
    dealt: Batches = {}
    for slots in loaders:
        samples = [sample for slot in slots for sample in batches[slot]]
        mixed = [sample for start in range(length) for sample in samples[start::length]]
        # With one sample in each, only their order can change.
        mixed = samples[::-1] if len(samples) <= length else mixed
        ends = [0, *accumulate(len(batches[slot]) for slot in slots)]
        dealt.update(zip(slots, (mixed[a:b] for a, b in pairwise(ends)), strict=True))
    return dealt


def whole(batches: Batches, loaders: list[list[Slot]], length: int) -> Batches:
    """Each micro-batch gets all the samples. A batch that the script cuts up gets them N times."""
    dealt: Batches = {}
    for slots in loaders:
        samples = [sample for slot in slots for sample in batches[slot]]
        dealt.update(dict.fromkeys(slots, samples * max(length // len(slots), 1)))
    return dealt
