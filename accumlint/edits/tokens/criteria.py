"""What a call of a loss function, such as `criterion(logits, y)`, divides its sum by."""

from dataclasses import dataclass

from accumlint.edits.layout import Unfixable
from accumlint.edits.rewriting import operand
from accumlint.edits.tokens import masks, model_losses
from accumlint.edits.tokens.model_losses import IGNORED_LABEL, MeanOver, UnknownMean
from accumlint.edits.tokens.restating import MOVES, RESHAPES, Restater, without
from accumlint.edits.tokens.weighing import Count
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, Expression, last_name

# These divide by the sum of the counted labels' class weights.
_FUNCTIONS, _CLASSES = ("cross_entropy", "nll_loss"), ("CrossEntropyLoss", "NLLLoss")
_POSITIONAL = ("weight", "size_average", "ignore_index")
_SOFTENING = ("one_hot", "softmax", "mixup", "cutmix")


@dataclass
class Criterion:
    """`use` is the call, and `text` the file's. `told` is what the user says of the loss."""

    effects: Effects
    restater: Restater
    text: str
    use: Use
    told: MeanOver | None

    def count(self) -> Count | None:
        """None unless it is a mean over some of the labels, or over their weights."""
        statement, call = self.use
        assert isinstance(call, Call)
        given = call.arguments[1] if call.arguments[1:] else dict(call.keywords).get("target")
        reductions = {self._reduction(maker) for maker in self._makers}
        if not (given and reductions & {"mean", None}):
            return None
        count = self._count_of(Use(statement, given))
        if count and reductions != {"mean"}:
            raise Unfixable("whether it is a mean or a sum is not in sight")
        return count

    def _count_of(self, labels: Use) -> Count | None:
        made_by = [last_name(maker) for _, maker in self._makers]
        is_weighing = all(name in (*_FUNCTIONS, *_CLASSES) for name in made_by)
        if is_weighing and (count := self._by_labels(labels)):
            return count
        is_loss = is_weighing or any(map(names.loss_function, made_by))
        code = masks.count_selected(self.restater, labels) if is_loss else ""
        return Count(code) if code else None

    def _reduction(self, maker: Use) -> object:
        """None if it is not in sight."""
        settings = _settings(maker.expression)
        if any(
            settings[old].code == "False" for old in settings.keys() & {"size_average", "reduce"}
        ):
            return "sum"
        if not (given := settings.get("reduction")):
            return "mean"
        _, value = self.restater.value_of(Use(maker.statement, given))
        return value.value if isinstance(value, nodes.Literal) else None

    @property
    def _owner(self) -> Use | None:
        """The object that is called, unless that is one of PyTorch's functions."""
        statement, call = self.use
        assert isinstance(call, Call)
        return None if call.last_name in _FUNCTIONS else Use(statement, call.callee)

    @property
    def _makers(self) -> list[Use]:
        """The calls that may have been given the settings."""
        return (self.restater.makers(self._owner) if self._owner else []) or [self.use]

    def _by_labels(self, labels: Use) -> Count | None:
        ignored, weights = self._setting("ignore_index"), self._setting("weight")
        bare = Use(labels.statement, without((*MOVES, *RESHAPES), labels.expression))
        if not (ignored or weights):
            return self._by_default_padding(bare) if self._may_be_padded(labels) else None
        y = operand(self.restater.spell(bare))
        mask = f"{y} != {ignored or IGNORED_LABEL}"
        if not weights:
            return Count(f"({mask}).sum().item()")
        if self._may_be_probabilities(bare):
            raise Unfixable(
                "the labels may be probabilities, so their class weights cannot be added up"
            )
        counted = f"{y}[{mask}]" if ignored or IGNORED_LABEL in self.text else y
        return Count(f"{operand(weights)}[{counted}].sum().item()", is_weight=True)

    def _by_default_padding(self, labels: Use) -> Count:
        try:
            y = operand(self.restater.spell(labels))
        except Unfixable as reason:
            raise UnknownMean(f"some labels may be {IGNORED_LABEL}, and {reason}") from None
        return Count(f"({y} != {IGNORED_LABEL}).sum().item()", is_assumed=True)

    def _setting(self, name: str) -> str:
        """A criterion keeps its settings, and so has them in reach wherever it is."""
        makers, owner = self._makers, self._owner
        values = ((statement, _settings(maker).get(name)) for statement, maker in makers)
        given = [Use(s, value) for s, value in values if value and value.code != "None"]
        if not given:
            return ""
        if name == "weight" and (len(given) < len(makers) or any(map(self._may_be_none, given))):
            raise Unfixable("the class weights may be `None`")
        code = given[0].expression.code
        if len(makers) == 1 and code.lstrip("-").isdigit():
            return code
        if owner and not isinstance(owner.expression, Call):
            return f"{self.restater.spell(owner)}.{name}"
        return self.restater.spell(given[0])

    def _may_be_none(self, value: Use) -> bool:
        options = [expression for _, expression in (value, *self.restater.origins(value))]
        choices = [each for each in options if isinstance(each, nodes.Conditional)]
        options += (arm for choice in choices for arm in (choice.then, choice.otherwise))
        return any(option.code == "None" for option in options)

    def _may_be_probabilities(self, labels: Use) -> bool:
        parts = (p for _, e in (labels, *self.restater.origins(labels)) for p in flow.parts(e))
        called = " ".join(part.last_name.lower() for part in parts if isinstance(part, Call))
        return "argmax" not in called and any(word in called for word in _SOFTENING)

    def _may_be_padded(self, labels: Use) -> bool:
        """Labels of -100 are left out by default, and sequences differ in length."""
        if self.told:
            return self.told is not MeanOver.SAMPLES
        shaped = (without(MOVES, e) for _, e in (labels, self.restater.value_of(labels)))
        is_sequence = any(last_name(e) in ("view", "reshape", "flatten") for e in shaped)
        kinds = model_losses.kinds_of(self.effects, labels) - {MeanOver.SAMPLES}
        return is_sequence or bool(kinds) or IGNORED_LABEL in self.text


def _settings(call: Expression) -> dict[str, Expression]:
    assert isinstance(call, Call)
    after_the_data = call.arguments[2:] if call.last_name in _FUNCTIONS else call.arguments
    positional = dict(zip(_POSITIONAL, after_the_data, strict=False))
    return positional | {keyword: value for keyword, value in call.keywords if keyword}
