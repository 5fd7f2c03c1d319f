"""Overrides of the Hugging Face Trainer's `compute_loss`."""

from dataclasses import replace

from accumlint.events import MEANS, Reduction
from accumlint.frameworks import windowing
from accumlint.program import nodes
from accumlint.replay import functions, losses
from accumlint.replay.state import Run
from accumlint.replay.values import Constant, Function, Symbol, Value

_COUNT = "num_items_in_batch"


def ignores_token_count(method: nodes.Def) -> bool:
    """Whether this overrides `compute_loss`, is given the window's token count, and drops it."""
    owner = method.parent
    if method.name != "compute_loss" or not isinstance(owner, nodes.ClassDef):
        return False
    takers = {p.name for p in method.parameters if p.name == _COUNT or p.star == "**"}
    used = {name for s in nodes.walk(method.body) for name in nodes.mentioned_names(s)}
    is_trainer = any(nodes.last_name(base).endswith("Trainer") for base in owner.bases)
    return is_trainer and bool(takers) and not takers & used


def host(run: Run, method: Function, variables: dict[str, Value]) -> None:
    """Replay the override as the Trainer calls it."""

    def loss_of_batch(index: Value) -> Value:
        batch = {"inputs": run.unknown("inputs"), "return_outputs": Constant(False)}
        loss = functions.enter(run, method, {**variables, **batch})
        terms = (losses.graph_of(loss) or losses.UNREADABLE).terms
        means = (
            replace(t, reduction=Reduction.TOKEN_MEAN) if t.reduction in MEANS else t for t in terms
        )
        return losses.tensor([loss], *means)

    length = "gradient_accumulation_steps"
    run.path.append(method.definition)
    windowing.host(run, windowing.counter_of(run, Symbol(length), length), loss_of_batch)
