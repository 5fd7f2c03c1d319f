"""Finding what a loss is a mean over, where that is not the batch's samples, and counting it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from accumlint.edits import model_losses
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.model_losses import MeanOver
from accumlint.edits.restating import MOVES, RESHAPES, Restater, spell_mapping, unpacked_at, without
from accumlint.edits.rewriting import operand
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effects
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, Def, Expression, Statement, last_name

# These divide by the sum of the counted labels' class weights.
_FUNCTIONS, _CRITERIA = ("cross_entropy", "nll_loss"), ("CrossEntropyLoss", "NLLLoss")
_SETTINGS = ("weight", "size_average", "ignore_index")
_IGNORED = "-100"
_SAME_VALUE = (*MOVES, "float", "double", "int", "bool", "type_as", "item", "detach")
_FLOORS = ("clamp", "clamp_min", "clip")

_Path = tuple[object, ...]


class UnknownModel(Unfixable):
    """The loss is a model's own, and nothing in sight says what that model averages over."""


@dataclass(frozen=True)
class Count:
    """`code` is a Python number. With class weights it `is_weight`, and need not be whole."""

    code: str
    is_weight: bool = False


@dataclass
class Addends:
    """A loss's terms: the `counts` of those that are means over tokens, and the `others`.

    `bare_divisors` are the counts that the loss itself divides by, and that may be zero. `model`
    is what a model's own loss was taken to be.
    """

    counts: set[Count] = field(default_factory=set)
    others: list[Use] = field(default_factory=list)
    bare_divisors: list[Use] = field(default_factory=list)
    model: MeanOver | None = None


class TokenCounter:
    """Spells counts as they can be taken just before `place`. `links` are as for `Restater`.

    `told` overrules the class of a model that computes its own loss.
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
        self._open: set[tuple[Use, _Path]] = set()

    def addends(self, loss: Use) -> Addends:
        """Raises `Unfixable` for a mean over tokens that cannot be counted."""
        self._follow(loss, ())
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
            origins = [o for o in self._restater.origins(use) if _is_assigned(o, statement)]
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
        made = self._makers(Use(use.statement, use.expression.callee))
        classes = {last_name(call) for _, call in made}
        forwards = [
            function
            for function in self._effects.functions
            if function.name == "forward" and getattr(function.parent, "name", "") in classes
        ]
        return forwards[0] if len(forwards) == 1 else None

    def _makers(self, value: Use) -> list[Use]:
        """The calls that made an object. A wrapper, such as `DDP(model)`, is looked into."""
        pending = [value]
        for use in pending:  # grows along assignments, arguments and wrappers
            statement, expression = use.statement, without(MOVES, use.expression)
            if expression is not use.expression:
                found = [Use(statement, expression)]
            elif isinstance(expression, Call) and not self._flow.helper_of(expression):
                wrapped = (a for a in expression.arguments[:1] if names.model(last_name(a)))
                found = [Use(statement, model) for model in wrapped]
            else:
                found = self._restater.origins(use)
            pending += (each for each in found if each not in pending)
        return [
            use
            for use in pending
            if without(MOVES, use.expression) is use.expression and _is_call(use)
        ]

    def _own_count(self, use: Use) -> Count | None:
        statement, expression = use
        match expression:
            case nodes.Binary(operator="/", right=divisor):
                return self._divisor_count(Use(statement, divisor), is_bare=True)
            case Call(callee=nodes.Attribute(owner=losses, name="mean"), arguments=[], keywords=[]):
                return self._selection_count(Use(statement, losses))
            case Call() if not self._helper(use):
                return self._criterion_count(statement, expression)
        return None

    def _divisor_count(self, divisor: Use, *, is_bare: bool) -> Count | None:
        """The `mask.sum()` of `(losses * mask).sum() / mask.sum().clamp(min=1)`."""
        count = self._without_floor(divisor)
        value = self._value(count)
        inner = self._without_floor(value)
        if inner != value:
            return self._divisor_count(inner, is_bare=False)
        summed = without(("sum", "count_nonzero"), value.expression)
        if isinstance(value.expression, Call) and summed is not value.expression:
            is_whole = flow.inputs(value.expression) in ([], [summed])
            if not (is_whole and self._is_mask(Use(value.statement, summed))):
                return None
            code = f"{operand(self._restater.spell(count))}.item()"
            code = f"int({self._restater.spell(count)})" if value != count else code
        elif names.tokens(last_name(count.expression)) and self._is_of_the_batch(count):
            code = f"int({self._restater.spell(count)})"
        else:
            return None
        if is_bare and without(_SAME_VALUE, divisor.expression) is count.expression:
            self._found.bare_divisors.append(divisor)
        return Count(code)

    def _without_floor(self, count: Use) -> Use:
        """Without conversions, and what keeps it from zero."""
        expression = without((*_SAME_VALUE, *_FLOORS), count.expression)
        match expression:
            case nodes.Binary(operator="+" | "or", left=inner, right=floor) if _is_tiny(floor):
                return self._without_floor(Use(count.statement, inner))
            case Call(callee=nodes.Name(name="max" | "float" | "int"), arguments=given):
                inners = [value for value in given if not isinstance(value, nodes.Literal)]
                if len(inners) == 1:
                    return self._without_floor(Use(count.statement, inners[0]))
        return Use(count.statement, expression)

    def _selection_count(self, tensor: Use) -> Count | None:
        """The mask's sum, for `losses[mask]`."""
        statement, value = self._value(tensor)
        match value:
            case (
                nodes.Subscript(index=mask)
                | Call(callee=nodes.Attribute(name="masked_select"), arguments=[*_, mask])
            ) if self._is_mask(Use(statement, mask)):
                return Count(f"{operand(self._restater.spell(Use(statement, mask)))}.sum().item()")
        return None

    def _criterion_count(self, statement: Statement, call: Call) -> Count | None:
        made = [Use(statement, call)]
        is_function = call.last_name in _FUNCTIONS
        if not is_function:
            made = self._makers(Use(statement, call.callee)) or made
        given = call.arguments[1] if call.arguments[1:] else dict(call.keywords).get("target")
        settings = [_settings(maker, skipped=2 * is_function) for _, maker in made]
        if not (given and all(map(_is_mean, settings))):
            return None
        labels = Use(statement, without((*MOVES, *RESHAPES), given))
        if not (is_function or all(last_name(maker) in _CRITERIA for _, maker in made)):
            is_loss = any(names.loss_function(last_name(maker)) for _, maker in made)
            return self._selection_count(labels) if is_loss else None
        owner = None if is_function else Use(statement, call.callee)
        ignored = self._setting("ignore_index", made, settings, owner)
        weights = self._setting("weight", made, settings, owner)
        if not (ignored or weights or self._may_be_padded(Use(statement, given))):
            return self._selection_count(labels)
        y = operand(self._restater.spell(labels))
        if not weights:
            return Count(f"({y} != {ignored or _IGNORED}).sum().item()")
        counted = f"{y}[{y} != {ignored or _IGNORED}]" if ignored or _IGNORED in self._text else y
        return Count(f"{operand(weights)}[{counted}].sum().item()", is_weight=True)

    def _setting(
        self, name: str, made: list[Use], settings: list[dict[str, Expression]], owner: Use | None
    ) -> str:
        """A criterion keeps its settings, and so has them in reach wherever it is."""
        given = [
            Use(statement, each[name])
            for (statement, _), each in zip(made, settings, strict=True)
            if name in each and each[name].code != "None"
        ]
        if not given:
            return ""
        if name == "weight" and (len(given) < len(made) or any(map(self._may_be_none, given))):
            raise Unfixable("the class weights may be `None`")
        value = given[0].expression
        if len(made) == 1 and value.code.lstrip("-").isdigit():
            return value.code
        if owner and not isinstance(owner.expression, Call):
            return f"{self._restater.spell(owner)}.{name}"
        return self._restater.spell(given[0])

    def _may_be_none(self, value: Use) -> bool:
        origins = (value, *self._restater.origins(value))
        options = (part for _, e in origins for part, _ in (_parts(e, ()) or [(e, ())]))
        return any(option.code == "None" for option in options)

    def _may_be_padded(self, labels: Use) -> bool:
        """Labels of -100 are left out by default, and sequences differ in length."""
        flattened = (without(MOVES, e) for _, e in (labels, self._value(labels)))
        is_sequence = any(last_name(e) in ("view", "reshape", "flatten") for e in flattened)
        kinds = model_losses.kinds_of(self._effects, labels) - {MeanOver.SAMPLES}
        return is_sequence or bool(kinds) or _IGNORED in self._text

    def _model_count(self, use: Use, path: _Path) -> Count | None:
        statement, call = use
        if not (isinstance(call, Call) and path in (("loss",), (0,))):
            return None
        model = Use(statement, call.callee)
        kinds = {self._told} if self._told else model_losses.kinds_of(self._effects, model)
        is_given_labels = model_losses.is_given_labels(call)
        if not (kinds or is_given_labels) or (path == (0,) and not (kinds and is_given_labels)):
            return None
        if len(kinds) != 1:
            raise UnknownModel(f"what `{call.callee.code}` averages its loss over is not in sight")
        (kind,) = kinds
        self._found.model = kind
        if kind is MeanOver.SAMPLES:
            return None
        shift = "[..., 1:]" if kind is MeanOver.NEXT_TOKENS else ""
        return Count(f"({self._labels_of(statement, call)}{shift} != {_IGNORED}).sum().item()")

    def _labels_of(self, statement: Statement, call: Call) -> str:
        keywords = dict(call.keywords)
        for overruling in keywords.keys() & {"num_items_in_batch", "shift_labels"}:
            raise Unfixable(f"the model is given `{overruling}`")
        if labels := keywords.get("labels"):
            return operand(self._restater.spell(Use(statement, without(MOVES, labels))))
        mappings = [value for keyword, value in call.keywords if not keyword]
        if len(mappings) != 1:
            raise Unfixable("the labels that the model is given are not in sight")
        quote = max("\"'", key=self._text.count)
        batch = spell_mapping(self._restater, Use(statement, mappings[0]))
        return f"{operand(batch)}[{quote}labels{quote}]"

    def _value(self, use: Use) -> Use:
        """What a variable was set to, if that is one thing."""
        origins = self._restater.origins(use) if isinstance(use.expression, nodes.Name) else []
        if len(origins) != 1 or not _is_assigned(origins[0], use.statement):
            return use
        return origins[0] if unpacked_at(origins[0], use.expression.code) is None else use

    def _is_mask(self, use: Use) -> bool:
        for each in (use, self._value(use)):
            for part in flow.parts(each.expression):
                is_test = isinstance(part, nodes.Comparison) or last_name(part) in ("ne", "eq")
                if is_test or names.tokens(last_name(part)):
                    return True
        return False

    def _is_of_the_batch(self, count: Use) -> bool:
        """Whether `batch.ntokens` or the like comes from a loop's header or its body."""
        origins = self._flow.trace([count], lambda _, found: True)
        return any(isinstance(s, nodes.For) or last_name(e) == "next" for s, e in origins)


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


def _is_assigned(origin: Use, reader: Statement) -> bool:
    """A loop's target is no more made from its loader than `with ... as x` is from its context."""
    return (
        not isinstance(origin.statement, nodes.For | nodes.With) and origin.statement is not reader
    )


def _is_call(use: Use) -> bool:
    return isinstance(use.expression, Call)


def _settings(call: Expression, *, skipped: int) -> dict[str, Expression]:
    assert isinstance(call, Call)
    positional = dict(zip(_SETTINGS, call.arguments[skipped:], strict=False))
    return positional | {keyword: value for keyword, value in call.keywords if keyword}


def _is_mean(settings: dict[str, Expression]) -> bool:
    is_legacy = any(
        settings[key].code == "False" for key in settings.keys() & {"size_average", "reduce"}
    )
    return getattr(settings.get("reduction"), "value", "mean") == "mean" and not is_legacy


def _is_tiny(floor: Expression) -> bool:
    value = getattr(floor, "value", None)
    return "eps" in last_name(floor).lower() or (isinstance(value, int | float) and value <= 1)
