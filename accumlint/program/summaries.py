"""What a definition in the project may do, from its text and that of what it calls.

A summary can only rule things out. It costs no parse, so code that turns out to leave gradients
alone is never replayed.
"""

import builtins
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from accumlint.program import names
from accumlint.program.finder import Finder
from accumlint.program.outline import Definition

_DEEPEST_CALL = 3
_MOST_DEFINITIONS = 120
_CALL = re.compile(r"(?<![\w.])(?<!def )([A-Za-z_][\w.]*)\s*\(|\.(\w+)\s*\(")
# `getattr(hook, event)(...)`, at once or by way of a variable.
_DISPATCH = re.compile(
    r"""getattr\([^,\n]+,\s*[^\s"'][^\n]*\)\("""
    r"""|(\w+) = getattr\([^,\n]+,\s*[^\s"'](?s:.*?)\b\1\("""
)
_GETTER = re.compile(
    r"(?s)(?P<indent>\n[ \t]+)def __getitem__\(\s*self,\s*(?P<index>\w+)(?P<body>.*?)"
    r"(?:(?P=indent)def |\Z)"
)
_QUOTIENT = re.compile(r"\b(?P<target>\w+) *= *[\w.-]+ */ *(?:\w+\.)*(?P<divisor>\w+)")
_BUILT_IN = {*dir(builtins), *keyword.kwlist}


@dataclass(frozen=True)
class Summary:
    """It has the `codes` of some definitions. A list of hooks `calls_anything`."""

    codes: tuple[str, ...]
    calls_anything: bool = False

    def _has(self, pattern: str) -> bool:
        return any(_shows(code, pattern) for code in self.codes)

    @cached_property
    def clears(self) -> bool:
        return self._has(r"zero_grad|\.grad(?:\.data)?\s*(?:=[^=]|\.(?:zero|fill)_)|[\"']grad[\"']")

    @cached_property
    def steps(self) -> bool:
        return self._has(r"(?:\.|optimizer_)step\s*\(")

    @cached_property
    def reads_gradients(self) -> bool:
        return self._has(r"\.grad\b|(?<!def )clip_grad|unscale_|[\"']grad[\"']")

    @cached_property
    def scales(self) -> bool:
        return self.reads_gradients and self._has(r"[/*]=|(?:div|mul)_\(|\.grad(?:\.data)?\s*=[^=]")

    @cached_property
    def backpropagates(self) -> bool:
        return self._has(r"(?<!def )\b(?:manual_)?backward\s*\(")

    @cached_property
    def trains(self) -> bool:
        calls = r"(?:optim|opt\b|sched|scaler)\w*[\].]+step\s*\(|clip_grad|register_step_"
        return self.clears or self.backpropagates or self._has(calls)

    @cached_property
    def bears_on_training(self) -> bool:
        return self.trains or self.steps or self.reads_gradients or self._has("no_sync")

    @cached_property
    def counts(self) -> bool:
        """Whether it keeps a count or a total, as a meter does, or a decorator that skips calls."""
        return self._has(r"%|[-+]=|[-+] 1\b")

    @cached_property
    def scales_a_call(self) -> bool:
        return self._has(r"\(\*\w[^()]*\) *[*/]|[*/] *\w+\(\*\w")

    @cached_property
    def sums(self) -> bool:
        """Whether it asks for a summed loss."""
        return self._has(
            r"reduction[^=\n]*=\s*[\"']sum|size_average\s*=\s*False|return .*\.sum\(\) */"
        )

    @cached_property
    def divides_a_rate(self) -> bool:
        """As in `lr=0.001 / batch_size` and `lr = args.lr / args.accum`."""
        quotients = (found for code in self.codes for found in _QUOTIENT.finditer(code))
        divisors = (q["divisor"] for q in quotients if names.learning_rate(q["target"]))
        return any(names.batch_size(each) or names.window(each) for each in divisors)

    @cached_property
    def draws_anew(self) -> bool:
        """Whether it is a stream, an endless loader, or a dataset that ignores its index.

        A dataset of one item counts too, and so does a loader with a batch sampler of its own.
        """
        if self._has(r"def __len__\(self\).*:\s+return 1\s*(?:#|\n|$)|\bbatch_sampler *="):
            return True
        getter = next(filter(None, map(_GETTER.search, self.codes)), None)
        if not getter:
            return self._has(r"def __iter__\(")
        return getter["index"] not in _words_in(getter["body"])

    @cached_property
    def defines_a_model(self) -> bool:
        has_layers = self._has(r"\bnn\.(?:Linear|Conv|LSTM|GRU)")
        return has_layers and self._has(r"class \w+\([\w.]*Module\)")

    @cached_property
    def may_act_by_mode(self) -> bool:
        """By a layer of its own, or by a model that comes ready made."""
        ready_made = r"pretrained|torchvision\.models|import .*\bmodels\b|timm|hub\.load|monai"
        return any(map(names.acts_by_mode, self.codes)) or self._has(rf"\.training\b|{ready_made}")

    @cached_property
    def words(self) -> set[str]:
        return set().union(*map(_words_in, self.codes))

    @cached_property
    def takes_a_remainder(self) -> bool:
        return self._has("%")


# Many summaries share a definition, such as the project's logger.
@lru_cache(maxsize=32_768)
def _shows(code: str, pattern: str) -> bool:
    return bool(re.search(pattern, code))


@lru_cache(maxsize=4096)
def _words_in(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", code))


class Summaries:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self._known: dict[tuple[Definition, bool], Summary] = {}
        self._alone: dict[Definition, Summary] = {}
        self._calls: dict[Definition, tuple[list[Definition | None], set[str]]] = {}

    def of(self, definition: Definition, *, with_methods: bool = True) -> Summary:
        """`with_methods` looks up calls on unknown objects too, which reads the whole project."""
        key = definition, with_methods
        if key not in self._known:
            self._known[key] = self._summary(definition, with_methods)
        return self._known[key]

    def alone(self, definition: Definition) -> Summary:
        """Without what it calls."""
        if definition not in self._alone:
            self._alone[definition] = Summary((definition.code,))
        return self._alone[definition]

    def _summary(self, definition: Definition, with_methods: bool) -> Summary:
        depths, namesakes = {definition: 0}, set[str]()
        calls_anything = False
        pending = [definition]
        for current in pending:  # grows with each callee
            callees, methods_called = self._calls_of(current)
            namesakes |= methods_called
            for callee in callees:
                if callee is None:
                    calls_anything = True
                elif callee not in depths and depths[current] < _DEEPEST_CALL:
                    depths[callee] = depths[current] + 1
                    pending.append(callee)
            if len(pending) > _MOST_DEFINITIONS:
                calls_anything = True
                break
        names = sorted(namesakes) if with_methods else ()
        methods = [method for name in names for method in self.finder.sample_of_methods(name)]
        return Summary(tuple(each.code for each in (*pending, *methods)), calls_anything)

    def _calls_of(self, definition: Definition) -> tuple[list[Definition | None], set[str]]:
        """What it is seen to call, and the names of the methods that it calls on other objects."""
        if definition not in self._calls:
            namesakes: set[str] = set()
            self._calls[definition] = list(self._callees(definition, namesakes)), namesakes
        return self._calls[definition]

    def _callees(self, definition: Definition, namesakes: set[str]) -> Iterator[Definition | None]:
        """None stands for a call of something that was handed in."""
        outline, owner = definition.outline, definition.owner
        family = self.finder.ancestry(owner or definition)
        yield from family[1:] if definition.is_class else ()
        for spelling, method in dict.fromkeys(_CALL.findall(definition.code)):
            receiver, _, name = (spelling or f"?.{method}").rpartition(".")
            if receiver in ("self", "cls") and (own := [c for c in family if name in c.methods]):
                yield own[0].methods[name]
            elif found := self.finder.definition(spelling, outline):
                yield found
            elif receiver and receiver.partition(".")[0] not in outline.imports:
                namesakes.update([name] if is_telling(name) else ())
            elif not receiver and _is_handed_in(name, definition):
                yield None
        if _DISPATCH.search(definition.code):
            yield None


def is_telling(method: str) -> bool:
    """A single word, such as `update`, is also the name of many a library's method."""
    return "_" in method.strip("_")


def _is_handed_in(name: str, user: Definition) -> bool:
    """Whether a parameter or a loop's variable is called for its effect, as a hook is."""
    if name in _BUILT_IN or not re.search(rf"[:\n]\s*{name}\s*\(", user.code):
        return False
    header = re.search(r"(?s)def .*?\)\s*(?:->[^:]*)?:", user.code)
    given = re.findall(r"\w+", header[0]) if header else []
    return name in given or bool(re.search(rf"\bfor [\w, ]*\b{name}\b[\w, ]* in\b", user.code))
