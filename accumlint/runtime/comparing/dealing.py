"""Giving a script's own loaders other sample indices, so that its own code builds the batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from accumlint.runtime.comparing.trials import Batches, Slot


class Dealer:
    """`given` has the indices that each slot got. A stream or an unbatched loader has none."""

    def __init__(self, slots: Sequence[Slot], deal: Batches, started: Callable[[], int]) -> None:
        """`started` says how many iterators the recording has seen."""
        self.given: Batches = {}
        self._slots, self._batches, self._started = slots, deal, started
        self._numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._starting: list[int] = []
        self._asked: Counter[int] = Counter()

    @contextmanager
    def installed(self) -> Iterator[None]:
        start: Any = DataLoader.__iter__
        next_index: Any = _BaseDataLoaderIter._next_index

        def started(loader: DataLoader[Any]) -> Any:
            # Workers ask for their first indices before their iterator is handed out.
            self._starting.append(self._started() + 1)
            try:
                iterator = start(loader)
            finally:
                number = self._starting.pop()
            self._numbers[iterator] = number
            return iterator

        def dealt(iterator: Any) -> Any:
            return self._deal(iterator, next_index(iterator))

        with (
            patch.object(DataLoader, "__iter__", started),
            patch.object(_BaseDataLoaderIter, "_next_index", dealt),
        ):
            yield

    def _deal(self, iterator: Any, indices: Any) -> Any:
        number = self._starting[-1] if self._starting else self._numbers.get(iterator, 0)
        slot = number, self._asked[number]
        self._asked[number] += 1
        has_indices = iterator._auto_collation and not isinstance(
            iterator._dataset, IterableDataset
        )
        if slot in self._slots and has_indices:
            indices = self.given[slot] = list(self._batches.get(slot, indices))
        return indices
