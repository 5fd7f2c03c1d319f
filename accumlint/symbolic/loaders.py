"""What a loader's constructor says about the batches that it gives."""

import re

from accumlint.program import flow, nodes
from accumlint.symbolic import unread
from accumlint.symbolic.numbers import quantity_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Constant,
    Function,
    Invocation,
    ListValue,
    Stream,
    Symbol,
    Value,
)
from accumlint.timeline.subjects import Loader

# It may count the rows of an array that the dataset is made of out of sight.
_SOME_LENGTH = re.compile(r"len\([^ ]*\)|[^ ]*\.(shape\[0\]|size\(0\))")
# A shuffle of all the indices, unless a slice of it is taken.
_ALL_INDICES = re.compile(
    r"(randperm|permutation)\(len\(self\.(dataset|data_source)\)[^()]*\)(?!(\.\w+\(\))?\[)"
)
_KNOWN_SAMPLERS = {
    f"{kind}Sampler"
    for kind in ("Sequential", "Random", "SubsetRandom", "WeightedRandom", "Distributed")
}


def made_by(run: Run, maker: Invocation | None) -> Loader:
    endless = run.effects.about(None, unread.endless_loaders)
    if not maker:
        return Loader(sources=(endless,))
    is_certain = maker.name.endswith("DataLoader")
    size = maker.argument(1, "batch_size") if is_certain else None
    dataset = _maker_of(maker.argument(0, "dataset")) if is_certain else None
    # Unless it is made here, the helper that makes it is read.
    source = unread.source_of(run, dataset or maker) if dataset or not is_certain else None
    is_plain, has_one_batch = maker.name == "DataLoader", _has_one_batch(maker)
    return Loader(
        is_unshuffled=_is_unshuffled(maker),
        is_memoryless=has_one_batch or _may_be_memoryless(run, maker),
        has_one_batch=is_certain and has_one_batch,
        batch_size=quantity_of(size) if size else None,
        is_certain=is_certain,
        sampler=_sampler_by_epoch(maker) if maker.path.startswith("torch.") else None,
        maker=maker.node,
        drops_last=maker.keywords.get("drop_last") == Constant(True),
        sources=tuple(filter(None, (source, None if is_plain else endless))),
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


def _may_be_memoryless(run: Run, maker: Invocation) -> bool:
    """One batch may hold all the data, or each is drawn anew, as episodes are."""
    size = maker.argument(1, "batch_size")
    drawing, batching = map(_maker_of, _orders(maker))
    if size and _SOME_LENGTH.fullmatch(size.key):
        return True
    if _ignores_its_samples(maker.keywords.get("collate_fn")):
        return True
    dataset = _maker_of(maker.argument(0, "dataset"))
    if dataset and dataset.path.startswith("learn2learn.") and dataset.name.startswith("Task"):
        return True
    if batching and batching.name[:1].isupper() and batching.name != "BatchSampler":
        return True
    if drawing and drawing.name[:1].isupper() and not _covers_the_data(run, drawing):
        return True
    default = Constant(drawing is not None and drawing.name == "WeightedRandomSampler")
    return drawing is not None and drawing.keywords.get("replacement", default) == Constant(True)


def _ignores_its_samples(collate: Value | None) -> bool:
    if not isinstance(collate, Function):
        return False
    given = {parameter.name for parameter in collate.definition.parameters} - {"self"}
    return not any(given & flow.read(s) for s in nodes.walk(collate.definition.body))


def _covers_the_data(run: Run, sampler: Invocation) -> bool:
    """Any other sampler may give one episode, or draw with replacement."""
    if sampler.name in _KNOWN_SAMPLERS or sampler.path.startswith("transformers."):
        return True
    found = run.effects.project.definition_at(sampler.path) if sampler.path else None
    return bool(found and _ALL_INDICES.search(found.code))


def _has_one_batch(loader: Invocation) -> bool:
    dataset, size = loader.argument(0, "dataset"), loader.argument(1, "batch_size")
    sampler = _orders(loader)[0]
    drawing = _maker_of(sampler)
    pools = [*filter(None, [dataset, sampler]), *(drawing.arguments[:1] if drawing else ())]
    is_single = isinstance(dataset, ListValue) and dataset.complete and len(dataset.items) == 1
    return is_single or bool(size and _takes_all(size, pools)) or _is_cut_to_one_batch(loader)


def _takes_all(size: Value, pools: list[Value]) -> bool:
    """Whether a batch is as long as a dataset or a sampler, or as what they are made of."""
    makers = list(filter(None, map(_maker_of, pools)))
    parts = [*pools, *(argument for maker in makers for argument in maker.arguments)]
    arrays = (m for m in map(_maker_of, parts) if m and m.path.startswith(("torch.", "numpy.")))
    lengths = [
        *(part.length for part in parts if isinstance(part, Stream)),
        *(array.argument(0, "size") for array in arrays),
        *(maker.keywords.get("num_samples") for maker in makers),
    ]
    rows = (form.format(p.key) for p in parts for form in ("len({})", "{}.shape[0]", "{}.size(0)"))
    return size.key in {*rows, *(length.key for length in lengths if length)}


def _is_cut_to_one_batch(loader: Invocation) -> bool:
    """As a support set is, by `TensorDataset(x[:k], y[:k])`."""
    dataset = _maker_of(loader.argument(0, "dataset"))
    if not (loader.node and dataset and dataset.node):
        return False
    size = dict(loader.node.keywords).get("batch_size")
    cuts = (part for part in flow.parts(dataset.node) if isinstance(part, nodes.Slice))
    return size is not None and any([end.code for end in c.bounds] == [size.code] for c in cuts)
