"""What a Hugging Face model's own loss is a mean over, going by the model's class."""

import re
from enum import Enum

from accumlint.edits.layout import Unfixable
from accumlint.program import flow, nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import Use
from accumlint.program.nodes import Call

IGNORED_LABEL = "-100"


class UnknownMean(Unfixable):
    """The user could settle it by saying what the loss is a mean over."""


class MeanOver(Enum):
    SAMPLES = "samples"
    TOKENS = "tokens"  # the labels other than -100
    NEXT_TOKENS = "next-tokens"  # the same without the first, which nothing predicts


_ENCODER_DECODERS = r"T5|Bart|Pegasus|M2M100|Whisper|Blenderbot|LED"
# The first match counts. A `ForConditionalGeneration` with only a decoder shifts its labels.
_CLASSES = {
    rf"({_ENCODER_DECODERS})\w*For(ConditionalGeneration|CausalLM)$": MeanOver.TOKENS,
    r"(For(MaskedLM|TokenClassification|Seq2SeqLM|SpeechSeq2Seq)|MTModel)$": MeanOver.TOKENS,
    r"XLNetLMHeadModel$|XLMWithLMHeadModel$": MeanOver.TOKENS,
    r"(ForCausalLM|LMHeadModel)$": MeanOver.NEXT_TOKENS,
    r"For(\w+Classification|MultipleChoice|QuestionAnswering)$": MeanOver.SAMPLES,
}


def is_given_labels(call: Call) -> bool:
    """`model(**batch)` or `model(ids, labels=ids)`."""
    return any(keyword in (None, "labels") for keyword, _ in call.keywords)


def is_given_text(call: Call) -> bool:
    return any(keyword in ("input_ids", "attention_mask") for keyword, _ in call.keywords)


def kinds_of(effects: Effects, model: Use) -> set[MeanOver]:
    """By the classes that the model may be made from, or else by all that the file imports."""
    origins = list(effects.flow.trace([model], lambda _, found: True))
    spelled = {nodes.last_name(expression) for _, expression in origins}
    for statement, expression in origins:
        parameters = statement.function.parameters if statement.function else []
        typed = (p for p in parameters if p.name == flow.variable(expression))
        spelled.update(nodes.last_name(parameter.annotation) for parameter in typed)
    own = (s for s in effects.statements if isinstance(s, nodes.Import))
    imported = {path for statement in own for path in statement.bindings.values()}
    return _kinds(spelled) or _kinds(imported)


def _kinds(classes: set[str]) -> set[MeanOver]:
    return set(filter(None, map(_kind, classes)))


def _kind(name: str) -> MeanOver | None:
    return next((kind for pattern, kind in _CLASSES.items() if re.search(pattern, name)), None)
