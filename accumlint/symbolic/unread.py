"""Which of the project's definitions an unfollowed call may mean."""

from functools import partial

from accumlint.program import idioms, names, nodes
from accumlint.program.effects import Effects
from accumlint.program.outline import Definition
from accumlint.program.project import Project
from accumlint.program.summaries import Summary
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Class, Function, Instance, Invocation, Symbol, Value
from accumlint.timeline.unread import UnreadCall

_MOST_NAMESAKES = 40


def source_of(run: Run, call: Invocation) -> UnreadCall | None:
    if not call.node:
        return None
    known, key = run.plan.unread_calls, (call.node, call.callee.key)
    if key not in known:
        is_hook = isinstance(call.callee, Function) and idioms.is_placeholder(
            call.callee.definition
        )
        known[key] = UnreadCall(partial(_summaries, run.effects.project, call), is_hook=is_hook)
    return known[key]


def endless_loaders(effects: Effects, _: None) -> UnreadCall:
    """The project's loaders whose `__iter__` goes on with an iterator that they keep."""

    def find() -> list[Summary]:
        methods = effects.project.finder.sample_of_methods("__iter__")
        own = (
            m for m in methods if m.owner and names.loader(m.owner.name) and "next(self." in m.code
        )
        return [effects.project.summaries.alone(method) for method in own]

    return UnreadCall(find, is_hook=False)


def files_with(effects: Effects, word: str) -> UnreadCall:
    """The project's files in which a word stands."""

    def find() -> list[Summary]:
        return [Summary((text,)) for text in effects.project.finder.texts({word}) if word in text]

    return UnreadCall(find, is_hook=False)


def _summaries(project: Project, call: Invocation) -> list[Summary]:
    definitions = [found for found in _definitions(project, call) if not found.is_abstract]
    if len(definitions) == 1 and definitions[0].is_broken:
        return []
    summaries = [project.summaries.of(found) for found in definitions[:_MOST_NAMESAKES]]
    summaries += (project.summaries.alone(found) for found in definitions[_MOST_NAMESAKES:])
    return summaries


def _definitions(project: Project, call: Invocation) -> list[Definition]:
    callee, finder = call.callee, project.finder
    if isinstance(callee, Function):  # an abstract method, or a hook that does nothing
        is_method = isinstance(callee.definition.parent, nodes.ClassDef)
        home = project.outline_of(callee.definition)
        own = [home.definitions.get(call.name)]
        named = finder.sample_of_methods(call.name) if is_method else own
        return [found for found in named if found]
    if made := _definition_of(project, callee) or _class_of(project, callee):
        return [made]
    receiver = call.receiver
    if not receiver:
        return []
    if (of := _class_of(project, receiver)) and of.is_class:
        for owner in (each for each in finder.ancestry(of) if call.name in each.methods):
            return [owner.methods[call.name]]
    path = receiver.made_by.path if receiver.made_by else ""
    is_a_librarys = path and not (of or project.is_own_package(path))
    return [] if is_a_librarys or names.common_method(call.name) else finder.methods(call.name)


def _class_of(project: Project, value: Value) -> Definition | None:
    """The class or the factory that made an object."""
    maker = value.made_by if isinstance(value, Symbol) and not isinstance(value, Instance) else None
    return _definition_of(project, maker.callee) if maker else None


def _definition_of(project: Project, value: Value) -> Definition | None:
    if isinstance(value, Function | Class):
        return project.outline_of(value.definition).definitions.get(value.definition.name)
    return project.definition_at(value.path) if isinstance(value, Symbol) and value.path else None
