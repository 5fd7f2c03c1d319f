"""Where a library runs the loop, the argument that makes it accumulate."""

from collections.abc import Iterator

from accumlint.accumulation.draft import Draft
from accumlint.accumulation.outcome import Refusal
from accumlint.program import nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import calls
from accumlint.program.nodes import Expression, Node, last_name

_HUGGING_FACE = ("transformers", "trl", "sentence_transformers")
_LIGHTNING = ("lightning", "pytorch_lightning")


def require_no_trainer(effects: Effects, draft: Draft, steps: str) -> None:
    """Raises `Refusal` if the file uses a Hugging Face Trainer or Lightning."""
    for place, advice in (*_for_hugging_face(effects, steps), *_for_lightning(effects, steps)):
        raise Refusal(f"{draft.where(place)}: {advice}")


def _for_hugging_face(effects: Effects, steps: str) -> Iterator[tuple[Node, str]]:
    settings = _classes(effects, _HUGGING_FACE, "TrainingArguments")
    settings += _classes(effects, ("trl",), "Config")
    holder = last_name(settings[0]) if settings else "TrainingArguments"
    advice = (
        f"the Trainer runs the loop: pass `gradient_accumulation_steps={steps}` to `{holder}`,"
        f" and divide `per_device_train_batch_size` by `{steps}`"
    )
    return ((place, advice) for place in settings + _classes(effects, _HUGGING_FACE, "Trainer"))


def _for_lightning(effects: Effects, steps: str) -> Iterator[tuple[Node, str]]:
    places = _classes(effects, _LIGHTNING, "Trainer")
    places += _classes(effects, _LIGHTNING, "LightningModule")
    manual = [callee for callee in _callees(effects) if callee.last_name == "manual_backward"]
    if places and manual:
        yield (
            manual[0],
            "Lightning rejects `accumulate_grad_batches` under manual optimization: divide the"
            f" loss by `{steps}`, and step and clear only when `(batch_idx + 1) % {steps} == 0`",
        )
    elif places:
        yield (
            places[0],
            f"Lightning runs the loop: pass `accumulate_grad_batches={steps}` to its `Trainer`,"
            f" and divide the batch size by `{steps}`",
        )


def _classes(effects: Effects, packages: tuple[str, ...], ending: str) -> list[Expression]:
    """Where one of the packages' classes is called or inherited from."""
    definitions = (s for s in effects.statements if isinstance(s, nodes.ClassDef))
    named = [*_callees(effects), *(base for each in definitions for base in each.bases)]
    return [e for e in named if last_name(e).endswith(ending) and _package(effects, e) in packages]


def _callees(effects: Effects) -> list[Expression]:
    return [call.callee for statement in effects.statements for call in calls(statement)]


def _package(effects: Effects, name: Expression) -> str:
    root = nodes.dotted_name(name).partition(".")[0]
    return effects.imports.get(root, "").partition(".")[0]
