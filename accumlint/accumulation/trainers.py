"""Where a library runs the loop, the argument that makes it accumulate."""

from accumlint.accumulation.draft import Draft
from accumlint.accumulation.outcome import Refusal
from accumlint.program import nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import calls
from accumlint.program.nodes import Call, Node, last_name

_HUGGING_FACE = ("transformers", "trl", "sentence_transformers")
_LIGHTNING = ("lightning", "pytorch_lightning")


def refusal_for_a_trainer(effects: Effects, draft: Draft, steps: str) -> Refusal | None:
    """None if the file uses neither a Hugging Face Trainer nor Lightning."""
    made = [call for statement in effects.statements for call in calls(statement)]
    classes = (s for s in effects.statements if isinstance(s, nodes.ClassDef))
    bases = [base for definition in classes for base in definition.bases]
    named = [*(call.callee for call in made), *bases]

    def first(packages: tuple[str, ...], *endings: str) -> nodes.Expression | None:
        own = (e for e in named if _package(effects, e) in packages)
        return next((e for e in own if last_name(e).endswith(endings)), None)

    settings = first(_HUGGING_FACE, "TrainingArguments") or first(("trl",), "Config")
    if place := settings or first(_HUGGING_FACE, "Trainer"):
        holder = last_name(settings) or "TrainingArguments"
        return _refusal(
            draft,
            place,
            f"the Trainer runs the loop: pass `gradient_accumulation_steps={steps}` to `{holder}`,"
            f" and divide `per_device_train_batch_size` by `{steps}`",
        )
    if place := first(_LIGHTNING, "Trainer") or first(_LIGHTNING, "LightningModule"):
        return _for_lightning(made, draft, place, steps)
    return None


def _for_lightning(made: list[Call], draft: Draft, place: Node, steps: str) -> Refusal:
    for backward in (call for call in made if call.last_name == "manual_backward"):
        return _refusal(
            draft,
            backward,
            "Lightning rejects `accumulate_grad_batches` under manual optimization: divide the"
            f" loss by `{steps}`, and step and clear only when `(batch_idx + 1) % {steps} == 0`",
        )
    return _refusal(
        draft,
        place,
        f"Lightning runs the loop: pass `accumulate_grad_batches={steps}` to its `Trainer`,"
        f" and divide the batch size by `{steps}`",
    )


def _refusal(draft: Draft, place: Node, reason: str) -> Refusal:
    return Refusal(f"{draft.where(place)}: {reason}")


def _package(effects: Effects, name: nodes.Expression) -> str:
    root = nodes.dotted_name(name).partition(".")[0]
    return effects.imports.get(root, "").partition(".")[0]
