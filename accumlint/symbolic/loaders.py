"""What a loader's constructor says about the batches that it gives."""

import re

from accumlint.program import nodes
from accumlint.symbolic import unread
from accumlint.symbolic.numbers import quantity_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Constant, Invocation, ListValue, Stream, Symbol, Value
from accumlint.timeline.subjects import Loader

# The rows of the arrays that a dataset is made of.
_ALL_ROWS = re.compile(r"len\([^ ]*\)|[^ ]*\.(shape\[0\]|size\(0\))")


def made_by(run: Run, maker: Invocation | None) -> Loader:
    if not maker:
        return Loader(sources=(unread.endless_loaders(run),))
    is_certain = maker.name.endswith("DataLoader")
    size = maker.argument(1, "batch_size") if is_certain else None
    dataset = _maker_of(maker.argument(0, "dataset")) if is_certain else None
    source = unread.source_of(run, dataset) if dataset else None
    is_plain = maker.name == "DataLoader"
    return Loader(
        is_unshuffled=_is_unshuffled(maker),
        is_memoryless=_is_memoryless(maker),
        batch_size=quantity_of(size) if size else None,
        is_certain=is_certain,
        sampler=_sampler_by_epoch(maker) if maker.path.startswith("torch.") else None,
        maker=maker.node,
        drops_last=maker.keywords.get("drop_last") == Constant(True),
        sources=tuple(filter(None, (source, None if is_plain else unread.endless_loaders(run)))),
    )


def _orders(loader: Invocation) -> tuple[Value | None, Value | None]:
    return loader.argument(3, "sampler"), loader.argument(4, "batch_sampler")


def _maker_of(value: Value | None) -> Invocation | None:
    return value.made_by if isinstance(value, Symbol) else None


def _made_by_torch(value: Value | None, name: str) -> Invocation | None:
    maker = _maker_of(value)
    return maker if maker and maker.name == name and maker.path.startswith("torch.") else None


def _sampler_by_epoch(loader: Invocation) -> nodes.Call | None:
    sampler, batch_sampler = _orders(loader)
    if batcher := _made_by_torch(batch_sampler, "BatchSampler"):
        sampler = batcher.argument(0, "sampler")
    if not (maker := _made_by_torch(sampler, "DistributedSampler")):
        return None
    shuffles = maker.argument(3, "shuffle") in (None, Constant(True)) and "**" not in maker.keywords
    return maker.node if shuffles else None


def _is_unshuffled(maker: Invocation) -> bool:
    if not maker.path.startswith("torch.") or "**" in maker.keywords:
        return False
    orders = maker.argument(2, "shuffle"), *_orders(maker)
    return all(order in (None, NONE, Constant(False)) for order in orders)


def _is_memoryless(maker: Invocation) -> bool:
    """One batch holds all the data, or each is drawn anew, as episodes are."""
    dataset, size = maker.argument(0, "dataset"), maker.argument(1, "batch_size")
    drawing, batching = map(_maker_of, _orders(maker))
    pools = [*filter(None, [dataset]), *(drawing.arguments[:1] if drawing else ())]
    if size and any(size.key == _length_key(pool) for pool in pools):
        return True
    is_single = isinstance(dataset, ListValue) and dataset.complete and len(dataset.items) == 1
    if is_single or (size and _ALL_ROWS.fullmatch(size.key)):
        return True
    if batching and batching.name[:1].isupper() and batching.name != "BatchSampler":
        return True
    default = Constant(drawing is not None and drawing.name == "WeightedRandomSampler")
    return drawing is not None and drawing.keywords.get("replacement", default) == Constant(True)


def _length_key(pool: Value) -> str:
    return pool.length.key if isinstance(pool, Stream) and pool.length else f"len({pool.key})"
