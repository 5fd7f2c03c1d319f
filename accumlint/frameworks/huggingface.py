"""Overrides of the Hugging Face Trainer's `compute_loss`."""

from dataclasses import replace

from accumlint.frameworks import windowing
from accumlint.program import nodes
from accumlint.symbolic import functions, losses
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Constant, Function, Symbol, Value
from accumlint.timeline.events import MEANS, Reduction

_COUNT = "num_items_in_batch"


def is_given_token_count(method: nodes.Def) -> bool:
    """Whether this overrides a Trainer's `compute_loss`, and takes the window's token count."""
    owner = method.parent
    if method.name != "compute_loss" or not isinstance(owner, nodes.ClassDef):
        return False
    is_trainer = any(nodes.last_name(base).endswith("Trainer") for base in owner.bases)
    return is_trainer and bool(_takers(method))


def _takers(method: nodes.Def) -> set[str]:
    return {p.name for p in method.parameters if p.name == _COUNT or p.star == "**"}


def host(run: Run, method: Function, variables: dict[str, Value]) -> None:
    """Replay the override as the Trainer calls it."""
    used = {name for s in nodes.walk(method.definition.body) for name in nodes.mentioned_names(s)}

    def loss_of_batch(index: Value) -> Value:
        batch = {"inputs": run.unknown("inputs"), "return_outputs": Constant(False)}
        loss = functions.enter(run, method, {**variables, **batch})
        if used & _takers(method.definition):
            return losses.tensor([loss], *losses.UNREADABLE.terms)
        terms = (losses.graph_of(loss) or losses.UNREADABLE).terms
        means = (
            replace(t, reduction=Reduction.TOKEN_MEAN) if t.reduction in MEANS else t for t in terms
        )
        return losses.tensor([loss], *means)

    length = "gradient_accumulation_steps"
    run.path.append(method.definition)
    windowing.host(run, windowing.counter_of(run, Symbol(length), length), loss_of_batch)
