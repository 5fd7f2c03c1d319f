"""What the replay knows about a value.

`born` is the serial of the loop pass that a value depends on, and 0 for a setting. Keys are built
from names alone, so that they stay the same when a fix moves a statement.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache

from accumlint.program.nodes import Call, ClassDef, Def
from accumlint.timeline.event_context import LoopRun, Period, stamp
from accumlint.timeline.events import GraphStart, Loss, NewIterator
from accumlint.timeline.quantity import Quantity, shortened
from accumlint.timeline.subjects import Loader, Optimizer, Scheduler

_PLAIN_DATA = {"data", "shape", "device", "dtype", "ndim", "grad"}


class Value:
    """Numbers, truths and functions never change. Frozen classes would be too slow to build.

    The others have the stamps of when they were `made`, and last `changed` in place.
    """

    made = changed = 0

    @property
    def key(self) -> str:
        return "?"

    @property
    def born(self) -> int:
        return 0

    def contents(self) -> list[Value]:
        """What a container holds."""
        return []

    def fields(self, spelling: str) -> list[tuple[str, Value]]:
        """The named parts, each as code that starts with `spelling`."""
        return []


@dataclass(frozen=True)
class Constant(Value):
    value: str | bool | None

    @cached_property
    def key(self) -> str:
        return shortened(repr(self.value))


NONE = Constant(None)


@dataclass
class Number(Value):
    """A setting has a `quantity`; a counter has the `loop` that drives it."""

    value: float | None
    quantity: Quantity | None = None
    loop: LoopRun | None = None
    periods: tuple[Period, ...] = ()
    exact: bool = True
    counts_updates: bool = False
    is_total: bool = False  # a running sum of unknown amounts
    counted: range | None = None  # the micro-batches from a total's first addend to its last
    since: int = 0
    is_drawn: bool = False  # by `next`, from an `enumerate`
    factor: Quantity | None = None  # the `1 / n` of a counter's `(...) / n`

    @staticmethod
    @lru_cache(maxsize=1024, typed=True)
    def literal(value: float) -> Number:
        return Number(value, Quantity(value))

    @property
    def key(self) -> str:
        return str(self.quantity or "?")

    @property
    def born(self) -> int:
        return self.since


@dataclass
class Condition(Value):
    """A condition: known, a flag, all of some `operands`, or else a condition on data."""

    value: bool | None = None
    flag: str = ""
    operands: tuple[Condition, ...] = ()
    negated: bool = False
    periods: tuple[Period, ...] = ()


class Mode(Enum):
    """What a `with` block or a decorator does to the calls within it."""

    PLAIN = auto()
    NO_GRAD = auto()
    RECORDING = auto()  # Gluon builds a graph only when it is asked to
    NO_SYNC = auto()
    FORCED_SYNC = auto()  # a backward all-reduces, whatever its forward decided
    UNKNOWN = auto()

    __hash__ = object.__hash__  # `Enum` hashes in Python


@dataclass(frozen=True)
class ContextManager(Value):
    mode: Mode


class Symbol(Value):
    """An object whose class is out of sight, known by where it came from and what it is called."""

    key = ""
    born = 0
    returned_by: Invocation | None = None  # the followed factory that handed it out
    made_at = 0  # the replay's tick
    annotation = ""
    is_argument = False  # of a function whose caller is out of sight
    is_set = False  # known not to be None
    position: Number | None = None  # what it counts, if it turns out to be an index
    held_by: tuple[Symbol, ...] = ()  # the objects that were constructed from it
    role: Optimizer | Scheduler | Loader | None = None

    def __init__(
        self,
        key: str,
        *,
        name: str = "",
        born: int = 0,
        parent: Symbol | None = None,
        path: str = "",
        made_by: Invocation | None = None,
        graph: Loss | None = None,
    ) -> None:
        self.key, self.born, self.made = shortened(key), born, stamp()
        self.name = name
        self.names = [name] if name else []
        self.parent = parent  # the object that it is an attribute or an item of
        self.path = path  # dotted, if it was imported
        self.made_by = made_by
        self.graph = graph
        self.attributes: dict[str, Value] = {}

    @property
    def is_item(self) -> bool:
        return self.key.endswith("]")

    def fields(self, spelling: str) -> list[tuple[str, Value]]:
        return [
            (
                f'{spelling}["{name}"]'
                if value.key.endswith(f"[{name}]")
                else f"{spelling}.{name}",
                value,
            )
            for name, value in self.attributes.items()
            if name.isidentifier()
        ]

    def part(self, key: str, *, name: str = "", born: int = 0) -> Symbol:
        """An attribute or an item. A part of a model's output is on the same graph."""
        graph = None if name in _PLAIN_DATA else self.graph
        if graph:
            graph = replace(
                graph,
                sources=frozenset(GraphStart(made, part + key) for made, part in graph.sources),
            )
        return Symbol(self.key + key, name=name, born=born or self.born, parent=self, graph=graph)

    def is_named(self, matches: Callable[[str], bool]) -> bool:
        return any(map(matches, self.names))

    def lineage(self) -> Iterator[Symbol]:
        symbol: Symbol | None = self
        while symbol:
            yield symbol
            symbol = symbol.parent


class Instance(Symbol):
    """An object of a class that the file defines."""

    def __init__(self, key: str, of: Class, made_by: Invocation | None = None) -> None:
        super().__init__(key, made_by=made_by)
        self.of = of


@dataclass(eq=False)
class Frame:
    variables: dict[str, Value]
    enclosing: Frame | None = None
    function: Function | None = None
    outer_names: set[str] = field(default_factory=set)
    made: int = field(default_factory=stamp)


@dataclass(eq=False)
class Function(Value):
    definition: Def
    frame: Frame
    owner: Class | None = None
    receiver: Value | None = None
    preset: Invocation | None = None  # the arguments of `functools.partial`
    attributes: dict[str, Value] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.definition.name


@dataclass(frozen=True, eq=False)
class Partial(Value):
    """A `functools.partial` of something other than a function in sight."""

    preset: Invocation

    @property
    def key(self) -> str:
        return self.preset.callee.key

    def completed(self, call: Invocation) -> Invocation:
        preset = self.preset
        arguments, keywords = preset.arguments + call.arguments, preset.keywords | call.keywords
        return replace(call, callee=preset.callee, arguments=arguments, keywords=keywords)


@dataclass(frozen=True, eq=False)
class Class(Value):
    definition: ClassDef
    bases: list[Value]
    members: dict[str, Value]

    @property
    def key(self) -> str:
        return self.definition.name

    def ancestry(self) -> Iterator[Value]:
        yield self
        for base in self.bases:
            yield from base.ancestry() if isinstance(base, Class) else [base]

    def find(self, name: str, *, after: Class | None = None) -> Value | None:
        """`after` is the class whose method calls `super()`, which may lead on to a sibling."""
        ancestry = list(self.ancestry())
        places = [
            i
            for i, each in enumerate(ancestry)
            if after and getattr(each, "definition", None) is after.definition
        ]
        for ancestor in ancestry[places[0] + 1 if places else 0 :]:
            if isinstance(ancestor, Class) and name in ancestor.members:
                return ancestor.members[name]
        return None


@dataclass(frozen=True, eq=False)
class Super(Value):
    instance: Instance
    of: Class


@dataclass(eq=False)
class ListValue(Value):
    """A list, tuple or set. Unless `complete`, the items are only a sample of the real ones."""

    items: list[Value]
    complete: bool = True
    grown_in: LoopRun | None = None
    fetched_in: Stream | None = None  # the comprehension's, if each item is a new batch
    made: int = field(default_factory=stamp, init=False)

    def contents(self) -> list[Value]:
        return self.items


@dataclass(eq=False)
class DictValue(Value):
    """A dict, with the entries that are in sight, by the key of their key."""

    entries: dict[str, tuple[Value, Value]]
    complete: bool = True
    removed: frozenset[str] = frozenset()
    made: int = field(default_factory=stamp, init=False)

    def get(self, name: str) -> Value | None:
        entry = self.entries.get(repr(name))
        return entry[1] if entry else None

    def contents(self) -> list[Value]:
        return [value for _, value in self.entries.values()]

    def fields(self, spelling: str) -> list[tuple[str, Value]]:
        named = (pair for pair in self.entries.values() if isinstance(pair[0], Constant))
        return [(f'{spelling}["{key.key[1:-1]}"]', value) for key, value in named]


@dataclass(eq=False)
class Stream(Value):
    """Something iterable. `item` gives the item at an index, within a pass of a loop."""

    item: Callable[[int, LoopRun], Value]
    count: int | None = None
    length: Number | None = None
    length_code: str = ""
    loaders: tuple[Loader, ...] = ()  # iterated afresh by each loop over the stream
    iterators: tuple[NewIterator, ...] = ()  # already running
    is_data: bool = False
    taken: int = 0
    may_train: bool = False  # a generator may touch gradients between its items


@dataclass(eq=False)
class Invocation:
    """A call with its arguments evaluated. `**mapping` of unknown content has the name "**"."""

    callee: Value
    arguments: list[Value]
    keywords: dict[str, Value]
    has_unknown_arguments: bool = False
    node: Call | None = None

    def __post_init__(self) -> None:
        callee = self.callee
        self.inputs = [*self.arguments, *self.keywords.values()]
        self.receiver: Symbol | None = None
        if isinstance(callee, Symbol):
            self.name, self.path = callee.name, callee.path
            self.receiver = None if callee.path else callee.parent
        else:
            self.name, self.path = callee.key, ""

    def argument(self, index: int, keyword: str) -> Value | None:
        return self.arguments[index] if index < len(self.arguments) else self.keywords.get(keyword)


# What has variables, attributes or members.
Holder = Frame | Symbol | Function | Class


def symbols_in(values: list[Value], depth: int = 3) -> Iterator[Symbol]:
    """The symbols among the values, also inside containers."""
    for value in values:
        if isinstance(value, Symbol):
            yield value
        elif depth:
            yield from symbols_in(value.contents(), depth - 1)
