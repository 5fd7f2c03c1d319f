"""Looking upward: the loops in other files that run a part of training in this one.

A hook is given only the changed file. Where that holds a step helper, an override, or a loop with
abstract methods, the project is searched for the names that it defines.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import ClassDef, Def, Statement, walk
from accumlint.program.outline import Definition, Outline
from accumlint.program.project import Module, Project
from accumlint.program.sections import Section
from accumlint.program.summaries import is_telling

_MOST_HOPS = 3
_MOST_HOSTS = 2
_MOST_CANDIDATES = 6
_BOTH = Effect.BACKWARD | Effect.STEP


@dataclass(frozen=True)
class Entry:
    """Where a replay starts: in a function of a module, or at its top.

    A method runs on an instance of `subclass`, a module and a name in it, if there is one.
    """

    function: Def | None = None
    module: Module = None
    subclass: tuple[Module, str] | None = None

    def within(self, old: Effects, new: Effects) -> "Entry":
        """The same entry in an edited version of the checked file."""
        if self.module is not None or not self.function:
            return self
        name = self.function.name
        before, after = ([f for f in each.functions if f.name == name] for each in (old, new))
        return replace(self, function=after[before.index(self.function)])


def hosts_of(project: Project, effects: Effects) -> list[Entry]:
    """Loads the hosts into the project, so the effects are out of date afterwards."""
    if not project.finder.has_project:
        return []
    own, found = project.finder.own, list[Entry]()
    parts = [function for function in _roots(effects) if _is_part(effects, function)]
    for function in parts:
        _load_collaborators(project, function)
    for function in _roots(effects):
        if _leaves_training_to_subclasses(effects, function):
            found += _subclasses(project, function)
    for function in parts:
        found += _inherited_loops(project, function) or _callers(project, own, function, hops=1)
    return _distinct(found)[:_MOST_HOSTS]


def users_of(project: Project, function: Def) -> Iterator[Outline]:
    """The other files that import a function of the checked file, or its class."""
    target = project.finder.own.definitions.get(getattr(function.outermost, "name", ""))
    if target and project.finder.has_project:
        yield from _importers(project, target)


def _importers(project: Project, target: Definition, use: str = "") -> Iterator[Outline]:
    """The files that import a definition, and in which the pattern `use` stands."""
    others = (o for o in project.finder.mentioning({target.name}) if o is not target.outline)
    return (o for o in others if re.search(use, o.text) and _imports(project, o, target))


def scripts_around(project: Project, functions: list[Def]) -> list[Entry]:
    """Where other files start these functions, with what they hand in and set beforehand."""
    found: list[Entry] = []
    for function in functions:
        owner = _class_of(project.finder.own, function)
        for user in islice(users_of(project, function), _MOST_HOSTS):
            sections = _leading_to(user, owner.name if owner else function.name)
            module = project.load(user, sections) or []
            named = {section.name for section in sections}
            children = (d for d in user.definitions.values() if owner in project.finder.ancestry(d))
            called = {c.last_name for s in walk(module) for c in flow.calls(s)}
            starts = (s for s in module if isinstance(s, Def) and s.name in named - called)
            found += [Entry(None, module)] if "" in named else []
            found += (Entry(start, module) for start in starts)
            found += (
                Entry(function, None, (module, child.name))
                for child in children
                if child.name not in called
            )
    return _distinct(found)


def _leading_to(outline: Outline, name: str) -> list[Section]:
    """The sections that use a name, and those that use these."""
    names, found = [name], list[Section]()
    for current in names:  # grows with each definition on the way
        use = re.compile(rf"(?m)^(?!\s*(?:from|import)\b).*\b{current}\b")
        new = [s for s in outline.sections if s not in found and use.search(s.text)]
        found += new
        names += (section.name for section in new if section.name)
    return found


def _distinct(entries: list[Entry]) -> list[Entry]:
    return list(
        {(e.function, id(e.module), e.subclass and e.subclass[1]): e for e in entries}.values()
    )


def _roots(effects: Effects) -> Iterator[Def]:
    """The functions and methods that nothing else in the file calls."""
    called = {f for s in effects.statements for f in effects.callees[s] if s.function is not f}
    return (f for f in effects.functions if f not in called and not f.function)


def _is_part(effects: Effects, function: Def) -> bool:
    may = effects.of_call(function)
    is_whole = may & _BOTH == _BOTH and not may & Effect.OPEN_STEP
    trains = may & (_BOTH | Effect.CLEAR | Effect.CLIP | Effect.SCHEDULE)
    return bool(trains) and not is_whole and not function.name.startswith("__")


def _leaves_training_to_subclasses(effects: Effects, method: Def) -> bool:
    """Whether its loop calls abstract methods, and lacks a backward or a step."""
    if not isinstance(method.parent, ClassDef) or effects.of_call(method) & _BOTH == _BOTH:
        return False
    loops = [s for s in effects.flow.within(method.body) if isinstance(s, nodes.Loop)]
    helpers = (f for s in effects.flow.within(loops) for _, f in effects.flow.helpers(s))
    return any(map(idioms.is_placeholder, helpers)) and any(
        map(names.optimizer, effects.attributes)
    )


def _load_collaborators(project: Project, function: Def) -> None:
    """The class behind `self.task.train_step(..., optimizer)`, which no import names."""
    for call in (call for statement in walk(function.body) for call in flow.calls(statement)):
        is_given_optimizer = any(names.optimizer(value.last_name) for value in flow.inputs(call))
        receiver = flow.variable(getattr(call.callee, "owner", None))
        if not (is_given_optimizer and is_telling(call.last_name) and receiver not in ("", "self")):
            continue
        methods = project.finder.methods(call.last_name)
        plain = [m for m in methods if m.owner and m.outline is not project.finder.own]
        bases = [m for m in plain if m.owner and len(project.finder.ancestry(m.owner)) == 1]
        trainers = [m for m in bases if project.summaries.of(m, with_methods=False).trains]
        if len(trainers) == 1:
            project.load_definition(trainers[0])
            project.has_collaborators = True


def _subclasses(project: Project, loop: Def) -> Iterator[Entry]:
    """The classes elsewhere that fill in what a loop leaves to them."""
    base = _class_of(project.finder.own, loop)
    if not base:
        return
    called = {c.last_name for s in walk(loop.siblings) for c in flow.calls(s)}
    called -= {s.name for s in loop.siblings if isinstance(s, Def) and not idioms.is_placeholder(s)}
    for outline in project.finder.mentioning({base.name}):
        for child in outline.definitions.values():
            overrides = (method for name, method in child.methods.items() if name in called)
            summaries = (project.summaries.of(method, with_methods=False) for method in overrides)
            if base in project.finder.ancestry(child) and any(s.backpropagates for s in summaries):
                yield Entry(loop, None, (project.load_definition(child), child.name))
                return


def _inherited_loops(project: Project, method: Def) -> list[Entry]:
    """The base class's method whose loop calls an override."""
    child = _class_of(project.finder.own, method)
    for base in project.finder.ancestry(child)[1:] if child else ():
        if child and f"self.{method.name}(" in base.code:
            module = project.load_definition(base)
            defined = (s for s in module or () if isinstance(s, ClassDef) and s.name == base.name)
            loops, _ = _loops_around(list(walk(list(defined))), method.name)
            return [Entry(loop, module, (None, child.name)) for loop in loops if loop]
    return []


def _callers(project: Project, home: Outline, function: Def, hops: int) -> list[Entry]:
    owner = function.parent.name if isinstance(function.parent, ClassDef) else function.name
    target, call = home.definitions.get(owner), re.compile(rf"\b{function.name}\s*\(")
    found: list[Entry] = []
    candidates = _importers(project, target, call.pattern) if target else ()
    for outline in islice(candidates, _MOST_CANDIDATES):
        sections = [section for section in outline.sections if call.search(section.text)]
        module = project.load(outline, sections)
        loops, open_ends = _loops_around(list(walk(module or [])), function.name)
        found += (Entry(loop, module) for loop in loops)
        for caller in open_ends if hops < _MOST_HOPS and not loops else ():
            found += _callers(project, outline, caller, hops + 1)
        if len(found) >= _MOST_HOSTS:
            break
    return found


def _imports(project: Project, user: Outline, target: Definition) -> bool:
    aliases = (name for name, path in user.imports.items() if path.endswith(f".{target.name}"))
    lines = (line for line in user.text.splitlines() if target.name in line)
    spellings = {*aliases, *re.findall(rf"[\w.]*\b{target.name}\b", "\n".join(lines))}
    return any(project.finder.definition(spelling, user) is target for spelling in spellings)


def _loops_around(statements: list[Statement], name: str) -> tuple[list[Def | None], list[Def]]:
    """The functions whose loops lead to a call, and those that lead to it without a loop."""
    loops: dict[Def | None, None] = {}
    ends: list[Def] = []
    pending: list[tuple[str, Def | None]] = [(name, None)]
    for called, callee in pending:  # grows with each function between the call and its loop
        sites = [s for s in statements if any(c.last_name == called for c in flow.calls(s))]
        ends += [callee] if callee and not sites else []
        for site in sites:
            function = site.function
            if site.innermost_loop:
                loops[function] = None
            elif function and (function.name, function) not in pending:
                pending.append((function.name, function))
    return list(loops), ends


def _class_of(outline: Outline, method: Def) -> Definition | None:
    owner = method.parent
    return outline.definitions.get(owner.name) if isinstance(owner, ClassDef) else None
