"""PyTorch's tensor operations and losses, as far as they bear on a loss's scale."""

import re
from dataclasses import replace

from accumlint.program import names
from accumlint.symbolic import losses, opaque_calls
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Constant,
    Invocation,
    Mode,
    Number,
    Stream,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.events import Reduction, Term

_SAME_SCALE = {
    "view",
    "reshape",
    "squeeze",
    "unsqueeze",
    "flatten",
    "clone",
    "type_as",
    "neg",
    "values",
}
_NO_GRAPH = {
    *("item", "detach", "numpy", "tolist", "asscalar", "asnumpy", "tensor", "size", "numel", "dim"),
    *("argmax", "argmin", "argsort", "nonzero", "multinomial", "bernoulli", "long", "int", "bool"),
    *("eq", "ne", "gt", "ge", "lt", "le", "isnan", "isinf", "isfinite", "any", "all", "one_hot"),
    "Variable",
}
_WITH_INDICES = {"max", "min", "topk", "sort", "median", "kthvalue", "mode"}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "true_divide": "/", "divide": "/"}
_REDUCTIONS = {"mean": Reduction.MEAN, "batchmean": Reduction.MEAN, "sum": Reduction.SUM}
# How many parameters of a loss, besides a function's input and target, come before the first that
# can change the reduction. A loss that is not listed is taken to have none.
_BEFORE_REDUCTION = {
    **dict.fromkeys(("CrossEntropyLoss", "cross_entropy", "NLLLoss", "nll_loss"), 1),
    **dict.fromkeys(("BCELoss", "binary_cross_entropy"), 1),
    **dict.fromkeys(("BCEWithLogitsLoss", "binary_cross_entropy_with_logits"), 1),
    **dict.fromkeys(("MultiLabelSoftMarginLoss", "multilabel_soft_margin_loss"), 1),
    **dict.fromkeys(("HingeEmbeddingLoss", "hinge_embedding_loss"), 1),
    **dict.fromkeys(("CosineEmbeddingLoss", "MarginRankingLoss", "CTCLoss"), 1),
    **dict.fromkeys(("cosine_embedding_loss", "margin_ranking_loss"), 2),
    **dict.fromkeys(("PoissonNLLLoss", "poisson_nll_loss"), 2),
    **dict.fromkeys(("MultiMarginLoss", "multi_margin_loss", "ctc_loss", "gaussian_nll_loss"), 3),
    "triplet_margin_with_distance_loss": 4,
    "TripletMarginLoss": 4,
    "triplet_margin_loss": 5,
}
# Modules without weights, which start no graph of their own.
_WEIGHTLESS = re.compile(
    r"torch\.nn\.(?:\w*(?:Softmax|Sigmoid|Pool\dd)|Upsampl\w+|(?:Leaky)?ReLU|Tanh|GELU|Flatten"
    r"|Identity|CosineSimilarity|PairwiseDistance)"
)
_LEAVES_A_MEAN = (NONE, Constant(True), Constant("mean"))


def interpret(run: Run, call: Invocation) -> Value | None:
    result = _result_of(run, call)
    return run.unknown() if losses.graph_of(result) and Mode.NO_GRAD in run.modes else result


def _result_of(run: Run, call: Invocation) -> Value | None:
    callee = call.callee
    if not run.passes or not isinstance(callee, Symbol):
        return None
    settings = callee.made_by
    if settings and _is_stated_loss(settings):
        return _loss(run, call, settings)
    if settings and _WEIGHTLESS.fullmatch(settings.path):
        has_graph = any(symbol.graph for symbol in symbols_in(call.inputs))
        return losses.transformed(call.inputs) if has_graph else run.unknown()
    if call.path.startswith("torch.nn.functional.") and names.loss_function(call.name):
        return _loss(run, call, call)
    if call.path.startswith("torch.") and call.inputs:
        return _operation(run, call, call.inputs[0], call.inputs[1:], 1)
    receiver = call.receiver
    if receiver and (receiver.graph or call.name in ("mean", "chunk", "split", "tensor_split")):
        return _operation(run, call, receiver, call.inputs, 0)
    return None


def _is_stated_loss(constructor: Invocation) -> bool:
    # The digit in `L1Loss` hides the word from `names`.
    is_loss = constructor.name.endswith("Loss") or names.loss_function(constructor.name)
    return is_loss and (
        constructor.path.startswith("torch.") or "reduction" in constructor.keywords
    )


def _loss(run: Run, call: Invocation, settings: Invocation) -> Symbol:
    changed = call.callee.attributes if isinstance(call.callee, Symbol) else {}
    stated = changed.get("reduction") or settings.keywords.get("reduction", Constant("mean"))
    legacy = [settings.keywords.get(name, NONE) for name in ("size_average", "reduce", "**")]
    if settings.path.startswith("torch."):  # `MSELoss(False)` sums
        tensors = 2 if settings is call else 0
        legacy += settings.arguments[tensors + _BEFORE_REDUCTION.get(settings.name, 0) :]
    if not isinstance(stated, Constant) or any(value not in _LEAVES_A_MEAN for value in legacy):
        reduction = Reduction.HIDDEN
    else:
        reduction = _REDUCTIONS.get(str(stated.value), Reduction.OTHER)
    if reduction is Reduction.MEAN and "ignore_index" in settings.keywords:
        reduction = Reduction.TOKEN_MEAN
    return losses.tensor(call.inputs, Term(reduction), born=run.now, is_new=True)


def _operation(
    run: Run, call: Invocation, subject: Value, others: list[Value], first_other: int
) -> Value | None:
    name = call.name.removesuffix("_")
    if name in ("chunk", "split", "tensor_split") and others and not losses.graph_of(subject):
        parts = _chunks(run, subject, others[0], first_other, counted=name != "split")
        # Along another dimension they are the bands or the time steps of one batch.
        axis = call.argument(first_other + 1, "dim")
        return replace(parts, is_data=not (isinstance(axis, Number) and axis.value))
    if name == "mean" and Mode.NO_GRAD not in run.modes:
        # A mean over some dimensions is still an activation, unless it averages losses.
        is_whole = not others or losses.is_loss(subject)
        return losses.reduced(subject, Reduction.MEAN if is_whole else Reduction.OUTPUT)
    if not any(symbol.graph for symbol in symbols_in([subject, *others])):
        return None
    is_template = name.endswith("_like") or name.partition("_")[0] == "new"
    if name in _NO_GRAPH or is_template or Mode.NO_GRAD in run.modes:
        if call.name == "detach_" and isinstance(subject, Symbol):
            run.note_mutation(subject)
            subject.graph = None
        return opaque_calls.result_of(run, call)
    if name in _SAME_SCALE:
        return subject
    if (
        name in _WITH_INDICES
        and (others or name == "sort")
        and not any(map(losses.graph_of, others))
    ):
        pair = losses.transformed([subject])
        pair.attributes.update(dict.fromkeys(("indices", "[1]"), run.unknown()))
        return pair
    if name == "sum":
        return losses.reduced(subject, Reduction.OTHER if others else Reduction.SUM)
    if name in _ARITHMETIC and len(others) == 1 and losses.graph_of(subject):
        result = losses.calculate(run, _ARITHMETIC[name], subject, others[0])
    else:
        result = losses.transformed([subject, *others])
    if call.name.endswith("_") and isinstance(subject, Symbol):
        run.note_mutation(subject)
        subject.graph = result.graph
    return result


def _chunks(run: Run, whole: Value, count: Value, position: int, *, counted: bool) -> Stream:
    spelling = run.spelling(position) if counted else None
    return Stream(
        lambda index, loop: run.unknown(f"{whole.key}[*]"),
        length=as_number(run, count) if counted else None,
        length_code=spelling.code if spelling else "",
        is_data=True,
    )
