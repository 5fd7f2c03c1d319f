"""What an object is to training. Evidence in order: constructor, annotation, use, name."""

from collections.abc import Iterator
from dataclasses import replace

from accumlint.program import names
from accumlint.symbolic import loaders, schedules, unread
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Function,
    Instance,
    Invocation,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.events import LoaderChange
from accumlint.timeline.subjects import Loader, Optimizer, Parameters, Scheduler

_PARAMETER_GETTERS = ("parameters", "named_parameters", "collect_params")
_SCHEDULER_USES = {"get_last_lr", "get_lr", "last_epoch"}
_SCHEDULER_LIBRARIES = ("torch.optim.", "transformers.", "pytorch_transformers.", "diffusers.")


class _Listed(dict[str, Optimizer]):
    """By key, so that each `for opt in optimizers:` yields the same optimizer as the last."""


def optimizer_of(run: Run, symbol: Symbol, *, certain: bool = False) -> Optimizer | None:
    """The object's role as an optimizer. `certain` says that its present use proves it one."""
    if symbol.role is None and (certain or _is_optimizer(run, symbol)):
        maker = symbol.made_by
        rate = maker and maker.argument(1, "lr")
        if rate and (quantity := as_number(run, rate).quantity):
            run.rates |= {quantity}
        role = Optimizer(
            parameters_in(maker.inputs if maker else []),
            maker.name if maker and maker.path.startswith("torch.") else "",
            made_at=symbol.made_at,
            decays=maker is not None and "weight_decay" in maker.keywords,
            makers=None if rate else run.effects.about("optim.", unread.files_with),
        )
        run.note_unrepeatable()
        is_listed = symbol.born and not maker
        symbol.role = run.state(_Listed).setdefault(symbol.key, role) if is_listed else role
    return symbol.role if isinstance(symbol.role, Optimizer) else None


def scheduler_of(run: Run, symbol: Symbol) -> Scheduler | None:
    if symbol.role is None and _is_scheduler(run, symbol):
        maker = maker_of(symbol)
        inputs = maker.inputs if maker else []
        for given in symbols_in(inputs):
            loader_of(run, given)
        lengths = (schedules.length_of(run, call) for call in (maker, symbol.returned_by) if call)
        run.note_unrepeatable()
        symbol.role = Scheduler(
            next(optimizers_in(run, inputs), None),
            tuple(schedules.numbers_in(run, inputs)),
            next(filter(None, lengths), None),
            raises_past_its_end=maker is not None and maker.name == "OneCycleLR",
            is_standard=_is_standard_scheduler(symbol),
            phases=tuple(schedules.phases_of(run, maker)) if maker else (),
            algorithm=maker.name if maker else "",
        )
    return symbol.role if isinstance(symbol.role, Scheduler) else None


def loader_of(run: Run, symbol: Symbol) -> Loader | None:
    if symbol.role is None and _is_loader(symbol):
        symbol.role = loaders.made_by(run, symbol.made_by)
    return symbol.role if isinstance(symbol.role, Loader) else None


def is_scaler(run: Run, symbol: Symbol) -> bool:
    """Data and rewards have scalers too, but those neither step nor unscale."""
    if any(name.endswith("GradScaler") for name in (*_class_names(symbol), symbol.annotation)):
        return True
    uses = uses_of(run, symbol)
    is_named = symbol.is_named(names.scaler) and bool(uses & {"step", "unscale_"})
    return is_named or symbol.is_named(names.grad_scaler) or {"scale", "step", "update"} <= uses


def is_model(run: Run, symbol: Symbol) -> bool:
    if symbol.path or symbol.graph:
        return False
    maker = symbol.made_by
    if (maker and maker.path.startswith("torch.nn.")) or "Module" in _class_names(symbol):
        return True
    if symbol.is_named(names.model) or "parameters" in (uses := uses_of(run, symbol)):
        return True
    if {"()", "train"} <= uses:
        return True
    # It is called, and its parts have parameters.
    return "()" in uses and any("parameters" in run.effects.uses.get(part, ()) for part in uses)


def is_setting(symbol: Symbol) -> bool:
    """Whether it was read from the parsed options or a configuration."""
    is_inside = any(holder.is_named(names.settings) for holder in list(symbol.lineage())[1:])
    return symbol.made_by is None and is_inside


def optimizers_in(run: Run, values: list[Value]) -> Iterator[Optimizer]:
    return (role for symbol in symbols_in(values) if (role := optimizer_of(run, symbol)))


def models_in(run: Run, values: list[Value]) -> Iterator[Symbol]:
    return (symbol for symbol in symbols_in(values) if is_model(run, symbol))


def parameters_of(modules: list[Symbol]) -> Parameters:
    members: dict[str, Symbol] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if members.setdefault(module.key, module) is module and len(members) < 200:
            maker = module.made_by
            given = maker.inputs if maker and maker.name != "deepcopy" else ()
            held = [*module.attributes.values(), *given]
            pending += (s for s in symbols_in(held) if _is_made(s) and s.key not in members)
    return Parameters(frozenset(module.key for module in modules), frozenset(members))


def parameters_in(values: list[Value]) -> Parameters:
    """The modules whose `parameters()` these values were made from."""
    return parameters_of(list(_owners(values, depth=5)))


def note_change(run: Run, changed: Symbol) -> None:
    """Record a change to a loader, or to a sampler or dataset that a loader was given."""
    if not run.passes:
        return
    for symbol in changed.lineage():
        for holder in (symbol, *symbol.held_by):
            if loader := loader_of(run, holder):
                run.emit(LoaderChange(run.here(), loader))
        if symbol.position:
            return  # a batch is no part of its loader


def hand_over(run: Run, values: list[Value]) -> None:
    """A framework, or other code out of sight, may set the epoch of the loaders that it gets."""
    for symbol in filter(_orders_batches, symbols_in(values)):
        if (loader := loader_of(run, symbol)) and loader.sampler:
            run.note_unrepeatable()
            symbol.role = replace(loader, sampler=None)
        hand_over(run, list(symbol.held_by))


def _orders_batches(symbol: Symbol) -> bool:
    made_as = symbol.made_by.name if symbol.made_by else ""
    return made_as in ("DataLoader", "BatchSampler", "DistributedSampler")


def _is_optimizer(run: Run, symbol: Symbol) -> bool:
    if symbol.path or symbol.graph:
        return False
    classes = _class_names(symbol)
    if any(map(names.scheduler_class, classes)):
        return False
    if symbol.made_by and symbol.made_by.path.startswith("torch."):
        return (
            symbol.made_by.path.startswith("torch.optim.")
            and "swa_utils" not in symbol.made_by.path
        )
    if isinstance(symbol, Instance):
        return any(names.optimizer(base) or names.algorithm(base) for base in classes[1:])
    if any(map(names.algorithm, classes)) and symbol.made_by:
        return symbol.made_by.argument(0, "params") is not None
    if any(map(names.optimizer, [*classes, _annotation(symbol)])):
        return True
    holder = symbol.parent
    if holder and holder.is_named(names.scheduler) and not symbol.is_named(names.optimizer):
        return False  # in `scheduler.inner`, beside an `optimizer.inner` that lends it its uses
    uses = uses_of(run, symbol)
    is_named = symbol.is_named(names.optimizer) and not symbol.is_named(names.options)
    is_called = "()" in uses and (symbol.is_named(names.model) or not {"step", "zero_grad"} <= uses)
    if is_called or "parameters" in uses or ("backward" in uses and not is_named):
        return False
    if "param_groups" in uses or {"step", "zero_grad"} <= uses:
        return True
    owner = symbol.made_by.receiver if symbol.made_by else None
    is_result = (owner and isinstance(owner.role, Optimizer)) or (symbol.born and not symbol.parent)
    if symbol.is_named(names.options) or (is_result and is_named):
        # What an optimizer returns, such as its metrics, is none itself.
        return bool(uses & {"step", "zero_grad"})
    is_member = not symbol.name and symbol.parent and symbol.parent.is_named(names.optimizer)
    return symbol.is_named(names.optimizer) or bool(is_member and not symbol.names)


def _is_scheduler(run: Run, symbol: Symbol) -> bool:
    maker = maker_of(symbol)
    if maker and maker.name[:1].isupper() and not any(optimizers_in(run, maker.inputs)):
        return False  # a schedule of something else than the learning rate
    if any(map(names.scheduler_class, [*_class_names(symbol), _annotation(symbol)])):
        return True
    holder = symbol.parent if symbol.parent and not symbol.name else symbol
    is_named = symbol.is_named(names.scheduler) or holder.is_named(names.scheduler)
    uses = uses_of(run, symbol)  # a wrapper of a model or an optimizer may tell the rate too
    return is_named or bool(uses & _SCHEDULER_USES and not uses & {"zero_grad", "()"})


def _is_standard_scheduler(symbol: Symbol) -> bool:
    if isinstance(symbol, Instance):
        paths = [base.path for base in symbol.of.ancestry() if isinstance(base, Symbol)]
    else:
        paths = [symbol.made_by.path] if symbol.made_by else []
    return any(path.startswith(_SCHEDULER_LIBRARIES) for path in paths)


def _is_loader(symbol: Symbol) -> bool:
    maker = symbol.made_by
    if symbol.path or symbol.graph or isinstance(symbol, Instance):
        return False
    if maker and maker.name.endswith("DataLoader") and not names.endless(maker.name):
        return not _streams(maker.argument(0, "dataset"))
    if maker and (names.endless(maker.name) or isinstance(maker.callee, Function)):
        return False
    if symbol.annotation.endswith("DataLoader") or symbol.is_named(names.loader):
        return True
    return symbol.parent is not None and symbol.is_item and symbol.parent.is_named(_holds_loaders)


def _holds_loaders(name: str) -> bool:
    return names.loaders(name) or name.endswith(("loader_dict", "loader_list"))


def _streams(dataset: Value | None) -> bool:
    """Whether a new iterator over the dataset may carry on where the last one stopped."""
    if isinstance(dataset, Instance) and dataset.of.find("__iter__"):
        return True
    return isinstance(dataset, Symbol) and any(map(names.endless, _class_names(dataset)))


def maker_of(symbol: Symbol) -> Invocation | None:
    """The call that made the object, alone or as one of several results."""
    unpacked = symbol.parent if symbol.is_item and not symbol.name else None
    return symbol.made_by or (unpacked.made_by if unpacked else None)


def _annotation(symbol: Symbol) -> str:
    """An item is what its holder is said to be: Lightning gives one optimizer or a list."""
    holder = symbol.parent if symbol.is_item else None
    return symbol.annotation or (holder.annotation if holder else "")


def _class_names(symbol: Symbol) -> list[str]:
    if isinstance(symbol, Instance):
        return [a.name if isinstance(a, Symbol) else a.key for a in symbol.of.ancestry()]
    maker = symbol.made_by
    return [maker.name] if maker and maker.name[:1].isupper() else []


def uses_of(run: Run, symbol: Symbol) -> set[str]:
    return set().union(*(run.effects.uses.get(name, ()) for name in symbol.names))


def _is_made(symbol: Symbol) -> bool:
    return symbol.made_by is not None and not symbol.graph


def _owners(values: list[Value], depth: int) -> Iterator[Symbol]:
    for symbol in symbols_in(values) if depth else ():
        maker = symbol.made_by
        if maker and maker.receiver and maker.name in _PARAMETER_GETTERS:
            yield maker.receiver
        elif maker:
            yield from _owners(maker.inputs, depth - 1)
        elif symbol.parent and symbol.is_item:
            yield from _owners([symbol.parent], depth - 1)
