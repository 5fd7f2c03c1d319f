"""Finding what a loss is a mean over, where that is not the batch's samples, and counting it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.rewriting import operand
from accumlint.edits.tokens import masks, model_losses
from accumlint.edits.tokens.criteria import Criterion
from accumlint.edits.tokens.divisors import Divisor, read_divisor
from accumlint.edits.tokens.model_losses import IGNORED_LABEL, MeanOver, UnknownMean
from accumlint.edits.tokens.restating import (
    MOVES,
    Restater,
    spell_mapping,
    unpacked_at,
    without,
)
from accumlint.edits.tokens.weighing import Count, quote_of
from accumlint.program import flow, nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, Def, Expression, Statement, last_name
from accumlint.timeline.events import Backward

_Path = tuple[object, ...]


@dataclass
class Addends:
    """A loss's terms: the `counts` of those that are means over tokens, and the `others`.

    `divisors` are the counts that the loss itself divides by. `model` is what a model's own loss
    was taken to be.
    """

    counts: set[Count] = field(default_factory=set)
    others: list[Use] = field(default_factory=list)
    divisors: list[Divisor] = field(default_factory=list)
    model: MeanOver | None = None


class LossReader:
    """Spells counts as they can be taken just before `place`. `links` are as for `Restater`.

    `told` overrules a model's class, and the guess that labels are padded.
    """

    def __init__(
        self,
        layout: Layout,
        effects: Effects,
        place: Statement,
        links: Mapping[Def, Use],
        told: MeanOver | None = None,
    ) -> None:
        self._effects, self._flow, self._told = effects, effects.flow, told
        self._text = layout.source.text
        self._restater = Restater(layout, effects.flow, place)
        self._restater.links.update(links)
        self._found = Addends()
        self._forwards: set[nodes.Node] = set()
        self._open: set[tuple[Use, _Path]] = set()

    def addends(self, backward: Backward) -> Addends:
        """Raises `Unfixable` for a mean over tokens that cannot be counted."""
        assert backward.spelling
        self._forwards = {forward.at.node for forward in backward.loss.forwards}
        self._follow(Use(backward.at.statement, backward.spelling), ())
        return self._found

    def _follow(self, use: Use, path: _Path) -> None:
        """`path` has the keys that lead from the value to the loss, as `("loss",)` for `out`."""
        if (use, path) in self._open:
            return
        self._open.add((use, path))
        if count := (None if path else self._own_count(use)):
            self._found.counts.add(count)
        elif sources := list(self._sources(use, path)):
            for source, rest in sources:
                self._follow(source, rest)
        elif count := self._model_count(use, path):
            self._found.counts.add(count)
        else:
            self._found.others.append(use)
        self._open.remove((use, path))

    def _sources(self, use: Use, path: _Path) -> Iterator[tuple[Use, _Path]]:
        """The values from which this one is put together by arithmetic, or passed along."""
        statement, expression = use
        if key := flow.variable(expression):
            origins = self._restater.assignments(use)
            for origin in origins:
                position = unpacked_at(origin, key)
                yield origin, path if position is None else (position, *path)
            if origins:
                return
        if isinstance(expression, Call) and (helper := self._helper(use)):
            self._restater.links[helper] = use
            for result in nodes.walk(helper.body):
                if isinstance(result, nodes.Return) and result.value and result.function is helper:
                    yield Use(result, result.value), path
        else:
            yield from ((Use(statement, part), rest) for part, rest in _parts(expression, path))

    def _helper(self, use: Use) -> Def | None:
        """The file's function that is called, or the `forward` of its module."""
        assert isinstance(use.expression, Call)
        if helper := self._flow.helper_of(use.expression):
            return helper
        made = self._restater.makers(Use(use.statement, use.expression.callee))
        classes = {last_name(call) for _, call in made}
        forwards = [
            function
            for function in self._effects.functions
            if function.name == "forward" and getattr(function.parent, "name", "") in classes
        ]
        return forwards[0] if len(forwards) == 1 else None

    def _own_count(self, use: Use) -> Count | None:
        statement, expression = use
        match expression:
            case nodes.Binary(operator="/", right=right):
                divisor = read_divisor(
                    self._restater, self._flow, Use(statement, right), self._forwards
                )
                self._found.divisors += [divisor] if divisor else []
                return divisor.count if divisor else None
            case Call(callee=nodes.Attribute(name="mean")):
                losses = Use(statement, without(("mean",), expression))
                code = masks.count_selected(self._restater, losses)
                return Count(code) if code else None
            case Call() if not self._helper(use):
                return Criterion(self._effects, self._restater, self._text, use, self._told).count()
        return None

    def _model_count(self, use: Use, path: _Path) -> Count | None:
        statement, call = use
        if not (isinstance(call, Call) and path in (("loss",), (0,))):
            return None
        model = Use(statement, call.callee)
        kinds = {self._told} if self._told else model_losses.kinds_of(self._effects, model)
        is_given_labels = model_losses.is_given_labels(call)
        if path == (0,):  # many a model returns a tuple
            is_own_loss = is_given_labels and (bool(kinds) or model_losses.is_given_text(call))
        else:
            is_own_loss = is_given_labels or bool(kinds)
        if not is_own_loss:
            return None
        if len(kinds) != 1:
            raise UnknownMean(f"what `{call.callee.code}` averages its loss over is not in sight")
        (kind,) = kinds
        self._found.model = kind
        if kind is MeanOver.SAMPLES:
            return None
        shift = "[..., 1:]" if kind is MeanOver.NEXT_TOKENS else ""
        return Count(f"({self._labels_of(statement, call)}{shift} != {IGNORED_LABEL}).sum().item()")

    def _labels_of(self, statement: Statement, call: Call) -> str:
        keywords = dict(call.keywords)
        for overruling in keywords.keys() & {"num_items_in_batch", "shift_labels"}:
            raise Unfixable(f"the model is given `{overruling}`")
        if labels := keywords.get("labels"):
            return operand(self._restater.spell(Use(statement, without(MOVES, labels))))
        mappings = [value for keyword, value in call.keywords if not keyword]
        if len(mappings) != 1:
            raise Unfixable("the labels that the model is given are not in sight")
        quote = quote_of(self._text)
        batch = spell_mapping(self._restater, Use(statement, mappings[0]))
        return f"{operand(batch)}[{quote}labels{quote}]"


def _parts(expression: Expression, path: _Path) -> list[tuple[Expression, _Path]]:
    match expression:
        case nodes.Binary(operator="+" | "-" | "*" | "/") | nodes.Unary(operator="-") if not path:
            return [(part, ()) for part in flow.children(expression)]
        case nodes.Conditional(then=then, otherwise=otherwise):
            return [(then, path), (otherwise, path)]
        case nodes.Attribute(owner=owner, name=key):
            return [(owner, (key, *path))]
        case nodes.Subscript(owner=owner, index=nodes.Literal(value=index)):
            return [(owner, (index, *path))]
        case nodes.Subscript(owner=owner, index=nodes.Slice() as head) if head.code[0] == ":":
            return [(owner, path)]
        case nodes.Display(items=items) if path and path[0] in range(len(items)):
            return [(item, path[1:]) for at, item in enumerate(items) if at == path[0]]
        case nodes.DictDisplay(entries=entries) if path:
            return [(v, path[1:]) for k, v in entries if getattr(k, "value", None) == path[0]]
        case Call(callee=nodes.Attribute(owner=loss, name="mean" | "float"), arguments=[]):
            return [(loss, path)]
    return []
