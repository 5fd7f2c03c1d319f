"""Overrides of the Hugging Face Trainer's `compute_loss`."""

from dataclasses import replace

from accumlint.frameworks import windowing
from accumlint.program import flow, nodes
from accumlint.symbolic import functions, losses
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Constant, Function, Symbol, Value
from accumlint.timeline.events import MEANS, May, Reduction

_COUNT = "num_items_in_batch"
_LENGTH = "gradient_accumulation_steps"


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
    takes_count = bool(used & _takers(method.definition))

    def loss_of_batch(index: Value) -> Value:
        batch = {"inputs": run.unknown("inputs"), "return_outputs": Constant(False)}
        loss = functions.enter(run, method, {**variables, **batch})
        terms = (losses.graph_of(loss) or losses.UNREADABLE).terms
        if takes_count:
            if all(term.reduction is Reduction.SUM for term in terms):
                return loss
            run.emit_unknown(May.SCALE, "the override may, by the count that it is given")
            return losses.tensor([loss], *losses.UNREADABLE.terms)
        means = (
            replace(t, reduction=Reduction.TOKEN_MEAN) if t.reduction in MEANS else t for t in terms
        )
        return losses.tensor([loss], *means)

    run.path.append(method.definition)
    counter = windowing.counter_of(run, Symbol(_LENGTH), _LENGTH)
    gives_share = takes_count or _expects_a_share(run, method.definition)
    windowing.host(run, counter, loss_of_batch, divides=not gives_share)


def _expects_a_share(run: Run, method: nodes.Def) -> bool:
    """The Trainer leaves the division to the override if the model takes the count of labels."""
    effects = run.effects
    keywords = (pair for s in effects.statements for c in flow.calls(s) for pair in c.keywords)
    accumulates = any(name == _LENGTH and value.code != "1" for name, value in keywords)
    parts = (part for statement in nodes.walk(method.body) for part in statement.expressions)
    has_labels = any(getattr(part, "value", None) == "labels" for part in parts)
    is_causal = any(name.endswith("ForCausalLM") for name in effects.mentioned)
    is_stock = not effects.mentioned & {"model_accepts_loss_kwargs", "accepts_loss_kwargs"}
    is_stock &= not any(f.name in ("training_step", "get_batch_samples") for f in effects.functions)
    return accumulates and has_labels and is_causal and is_stock
