"""MXNet Gluon.

With the default `grad_req` of "write" each backward overwrites the gradient, and nothing needs
clearing. With "add" the loop must clear. `trainer.step(k)` multiplies by `rescale_grad / k`.
"""

import re
from dataclasses import dataclass, field

from accumlint.frameworks import pytorch
from accumlint.program import names, nodes
from accumlint.symbolic import losses, opaque_calls, roles, storage
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Constant,
    ContextManager,
    DictValue,
    Invocation,
    Mode,
    Number,
    Stream,
    Symbol,
    Value,
)
from accumlint.timeline.events import Clear, Clip, May, Reduction, Step, StepDivisor, Term
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.subjects import Optimizer

_RESCALE = "rescale_grad"
# How many tensors a loss takes before its `sample_weight`, where that is not two.
_TENSORS = {"TripletLoss": 3, "CosineEmbeddingLoss": 3, "CTCLoss": 4}


@dataclass
class _GluonState:
    """`request` is the `grad_req` in force: "" while it is unknown."""

    trainers: dict[Symbol, Optimizer] = field(default_factory=dict)
    rescaling: set[Symbol] = field(default_factory=set)
    request: str = ""
    is_set: bool = False


def interpret(run: Run, call: Invocation) -> Value | None:
    if not _is_gluon(run):
        return None
    state, name, receiver = run.state(_GluonState), call.name, call.receiver
    if "grad_req" in call.keywords:
        request(run, call.keywords["grad_req"])
    if name.endswith("Trainer") and _path(call) and call.arguments:
        return _trainer(run, state, call)
    if name == "record":
        return ContextManager(Mode.RECORDING)
    if name == "clip_global_norm":
        run.emit(Clip(run.here(), roles.parameters_in(call.arguments[:1])))
        return run.unknown()
    if name in ("split", "split_data") and _splits_a_batch(run, call):
        count = call.keywords.get("num_outputs") or call.argument(1, "num_slice")
        return _pieces(run, call.arguments[0], count)
    if name == "backward":
        return _backward(run, state, call)
    maker = call.callee.made_by if isinstance(call.callee, Symbol) else None
    if maker and _path(maker).startswith("mxnet.gluon.loss."):
        return losses.tensor(call.inputs, _term(run, maker, call), born=run.now, is_new=True)
    return _method(run, state, receiver, call) if receiver else None


def request(run: Run, value: Value) -> None:
    state = run.state(_GluonState)
    if value != Constant("null"):
        state.request = str(value.value) if isinstance(value, Constant) else ""
        state.is_set = True


def assign_request(run: Run, owner: Value, value: Value) -> None:
    """`grad_req` means something on a parameter, and nothing on a block or a dict of them."""
    is_collection = isinstance(owner, Symbol) and (
        roles.is_model(run, owner) or (owner.made_by and owner.made_by.name == "collect_params")
    )
    if not is_collection:
        request(run, value)


def _is_gluon(run: Run) -> bool:
    """A fragment may lack its imports, but PyTorch's `autograd` has no `record`."""
    records = "record" in run.effects.uses.get("autograd", ())
    return run.uses_package("mxnet") or (records and not run.uses_package("torch"))


def _path(call: Invocation) -> str:
    """The callee's dotted path, also where the import of `gluon` or `mx` is left out."""
    spelled = re.fullmatch(r"(?:mx\.|mxnet\.)?(gluon\.[\w.]+)", call.callee.key)
    return call.path or (f"mxnet.{spelled[1]}" if spelled else "")


def _splits_a_batch(run: Run, call: Invocation) -> bool:
    """Pieces that go to a device each are no micro-batches."""
    axis = call.keywords.get("axis" if call.name == "split" else "batch_axis")
    is_by_rows = axis == Number.literal(0) or (axis is None and call.name == "split_data")
    is_spread = run.effects.mentioned & {"as_in_context", "as_in_ctx", "copyto", "split_and_load"}
    return bool(call.arguments and run.passes and is_by_rows and not is_spread)


def _pieces(run: Run, whole: Value, count: Value | None) -> Stream:
    return Stream(
        lambda index, loop: run.unknown(f"{whole.key}[*]"),
        length=as_number(run, count) if count else None,
        is_data=True,
    )


def _term(run: Run, maker: Invocation, call: Invocation) -> Term:
    """A loss is multiplied by its `weight`, which each class takes at another position."""
    sample_weight = call.argument(_TENSORS.get(maker.name, 2), "sample_weight") or NONE
    weight = maker.keywords.get("weight", NONE)
    factor = Quantity() if weight == NONE else as_number(run, weight).quantity
    may_be_weight = any(not isinstance(value, Constant) for value in maker.arguments)
    if not factor or may_be_weight or "**" in maker.keywords or sample_weight != NONE:
        return Term(Reduction.HIDDEN)
    return Term(Reduction.PER_SAMPLE, factor)


def _trainer(run: Run, state: _GluonState, call: Invocation) -> Symbol:
    trainer = opaque_calls.result_of(run, call)
    parameters = roles.parameters_in(call.arguments[:1])
    trainer.role = state.trainers[trainer] = Optimizer(parameters, gluon_parameters=run.spelling(0))
    if _may_rescale(run, call):
        state.rescaling.add(trainer)
    return trainer


def _backward(run: Run, state: _GluonState, call: Invocation) -> Value:
    is_method = call.receiver is not None and not call.arguments
    loss = call.receiver if is_method else call.argument(0, "heads")
    spelling = run.spelling(-1) if is_method else None
    pytorch.backward(run, loss, spelling, overwrites=state.request == "write")
    if state.request not in ("write", "add"):
        run.emit_unknown(May.ANYTHING)
    return NONE


def _method(run: Run, state: _GluonState, receiver: Symbol, call: Invocation) -> Value | None:
    match call.name, call.arguments:
        case "initialize", _ if not state.is_set:
            state.request = "write"
            return NONE
        case "setattr", [Constant(value="grad_req"), value]:
            request(run, value)
            return NONE
        case "collect_params", _:
            return opaque_calls.result_of(run, call)
        case "values" | "items", [] if roles.parameters_in([receiver]):
            return receiver
        case "zero_grad", []:
            run.emit(
                Clear(
                    run.here(), roles.parameters_in([receiver]) or roles.parameters_of([receiver])
                )
            )
            return NONE
        case "allreduce_grads" | "set_learning_rate", _:
            return NONE
        case "step" | "update", _ if receiver in state.trainers or receiver.is_named(names.trainer):
            return _step(run, state, receiver, call)
    return None


def _step(run: Run, state: _GluonState, trainer: Symbol, call: Invocation) -> Value:
    optimizer = state.trainers.setdefault(trainer, Optimizer())
    size, spelling = call.argument(0, "batch_size"), run.spelling(0)
    quantity = as_number(run, size).quantity if size else None
    divisor = StepDivisor(quantity, spelling, is_one_batch=_is_batch_size(run, size, spelling))
    if trainer in state.rescaling:
        run.emit_unknown(May.SCALE)
    run.emit(Step(run.here(), optimizer, run.spelling(-1), divisor=divisor))
    if state.request != "add":
        run.emit_unknown(May.CLEAR)  # the next backward overwrites
    return NONE


def _may_rescale(run: Run, trainer: Invocation) -> bool:
    """Whether the Trainer's options, or the optimizer that it is given, may set `rescale_grad`."""
    optimizer = trainer.argument(1, "optimizer")
    options = trainer.argument(2, "optimizer_params") or NONE
    factors = [trainer.keywords.get("**")]
    if isinstance(optimizer, Symbol):
        keywords = optimizer.made_by.keywords if optimizer.made_by else {}
        factors += (keywords.get(_RESCALE), keywords.get("**"), optimizer.attributes.get(_RESCALE))
    if isinstance(options, DictValue) and options.complete:
        factors.append(options.get(_RESCALE))
    elif options != NONE:
        return True
    one = storage.labelled(run, _RESCALE, Number.literal(1))
    return any(factor and storage.labelled(run, _RESCALE, factor) != one for factor in factors)


def _is_batch_size(run: Run, size: Value | None, spelling: nodes.Expression | None) -> bool:
    """Whether k is the number of samples in the closing micro-batch, as `x.shape[0]` is."""
    is_shape = isinstance(size, Symbol) and size.parent and size.parent.name == "shape"
    is_length = isinstance(spelling, nodes.Call) and nodes.last_name(spelling) == "len"
    return size is not None and run.varies(size) and bool(is_shape or is_length)
