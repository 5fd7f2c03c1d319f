"""The project's other files, parsed on demand: as much of each as bears on a file's training."""

from collections.abc import Iterator

from accumlint.program import flow, nodes
from accumlint.program.needs import Needs, trains
from accumlint.program.nodes import Statement, walk
from accumlint.program.outline import Definition, Outline
from accumlint.program.parsed import PARSE_ERRORS
from accumlint.program.sections import Section
from accumlint.program.settings_files import SettingsFiles
from accumlint.program.summaries import Summaries

# A module's body, or None for the checked file's, which each fix replaces.
Module = list[Statement] | None

_MOST_HOPS = 3
_MOST_HOPS_FOR_VALUES = 2
_MOST_FILES = 24


class _ImportedFile:
    """`body` has the file's own statements, and the definitions that were asked for."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.body: list[Statement] = []
        self._prefix = outline.path.parent.name.replace(".", "_") + "_"
        self._parsed = {section for section in outline.sections if not section.name}

    def parse(self, sections: list[Section]) -> list[Statement]:
        """Adds the sections with their helpers, and returns what is new to `body`."""
        self._parsed.update(self.outline.with_helpers(sections))
        known = set(self.body)
        try:
            parts = [part.statements for part in self.outline.sections if part in self._parsed]
        except (*PARSE_ERRORS, RecursionError):
            return []  # it is out of sight, and gets its own finding when it is checked
        self.body[:] = [statement for part in parts for statement in part]
        added = [statement for statement in self.body if statement not in known]
        for statement in walk(added):
            if isinstance(statement, nodes.Import):
                statement.star = self.qualified(statement.star)
                statement.bindings = {n: self.qualified(p) for n, p in statement.bindings.items()}
        return added

    def qualified(self, dotted: str) -> str:
        """`.utils` is another module in each folder."""
        return self._prefix + dotted if dotted.startswith(".") else dotted

    def as_written(self, path: str) -> str:
        return path.removeprefix(self._prefix) if path.startswith(f"{self._prefix}.") else path


class Project:
    """`modules` has, for each dotted path that is followed, its module and its name there."""

    def __init__(self, body: list[Statement], summaries: Summaries) -> None:
        self.summaries, self.finder = summaries, summaries.finder
        self.consulted = self.finder.consulted
        self.settings_files = SettingsFiles(self.finder.path, self.consulted)
        self.modules: dict[str, tuple[Module, str]] = {}
        self.has_collaborators = False  # classes that were found by a method's name alone
        self._files: dict[Outline, _ImportedFile] = {}
        self._follow(self.finder.own, body)

    @property
    def bodies(self) -> list[list[Statement]]:
        return [file.body for file in self._files.values()]

    def has_a_file_with(self, word: str) -> bool:
        """Among those that are read in part, and so may do more than is in sight."""
        return any(word in outline.text for outline in self._files)

    def load(self, outline: Outline, sections: list[Section]) -> Module:
        """Parse some sections of a file, and what they need from others."""
        if outline is self.finder.own:
            return None
        file = self._files.setdefault(outline, _ImportedFile(outline))
        self._follow(outline, file.parse(sections))
        return file.body

    def load_definition(self, definition: Definition) -> Module:
        return self.load(definition.outline, _sections_of(definition))

    def outline_of(self, statement: Statement) -> Outline:
        file = self._file_of(statement)
        return file.outline if file else self.finder.own

    def module_of(self, statement: Statement) -> Module:
        file = self._file_of(statement)
        return file.body if file else None

    def definition_at(self, path: str) -> Definition | None:
        """What a dotted path stands for, in whichever of the parsed files imports it."""
        users = ((file.outline, file.as_written(path)) for file in self._files.values())
        found = (self.finder.imported(p, user) for user, p in ((self.finder.own, path), *users))
        return next(filter(None, found), None)

    def is_own_package(self, path: str) -> bool:
        package = path.partition(".")[0]
        return not package or self.finder.module(package, self.finder.own.path) is not None

    def mentions_gradients(self, call: nodes.Call) -> bool | None:
        """Whether an imported function, or what it calls, has `.grad`. None if it is not found."""
        found = self.finder.definition(nodes.dotted_name(call.callee), self.finder.own)
        return self.summaries.of(found, with_methods=False).reads_gradients if found else None

    def takes_a_remainder(self, call: nodes.Call) -> bool:
        """Whether a function or method of the project that the call may mean has a `%`."""
        found = self.finder.definition(nodes.dotted_name(call.callee), self.finder.own)
        is_method = isinstance(call.callee, nodes.Attribute)
        methods = self.finder.sample_of_methods(call.last_name) if is_method and not found else []
        candidates = [found] if found else methods
        return any(self.summaries.of(c, with_methods=False).takes_a_remainder for c in candidates)

    def _file_of(self, statement: Statement) -> _ImportedFile | None:
        top = statement.outermost
        return next((file for file in self._files.values() if top in file.body), None)

    def _follow(self, outline: Outline, block: list[Statement]) -> None:
        pending = [(outline, block, 0, False)]
        for user, added, hops, is_supplier in pending:  # grows as definitions lead on to others
            for dotted, found, supplies in self._wanted(user, added, hops, is_supplier):
                home = found.outline
                if home is self.finder.own:
                    self.modules[dotted] = None, found.name
                elif home in self._files or len(self._files) < _MOST_FILES:
                    file = self._files.setdefault(home, _ImportedFile(home))
                    self.modules[dotted] = file.body, found.name
                    if more := file.parse(_sections_of(found)):
                        pending.append((home, more, hops + 1, supplies))

    def _wanted(
        self, user: Outline, block: list[Statement], hops: int, is_supplier: bool
    ) -> Iterator[tuple[str, Definition, bool]]:
        """What to follow from a block, and whether only for its result. Files are limited."""
        statements = list(walk(block))
        bases = _bases(statements, is_imported=user is not self.finder.own)
        for _, dotted, found in self._imported(user, bases):
            yield dotted, found, False
        for _, dotted, found in self._imported(user, _decorators(statements)):
            summary = self.summaries.of(found, with_methods=False)
            if hops < _MOST_HOPS and (summary.counts or summary.scales_a_call):
                yield dotted, found, False
        trainers: set[str] = set()
        referenced = list(self._imported(user, _references(statements)))
        for spelling, dotted, found in referenced:
            is_near = hops < _MOST_HOPS or found.outline is self.finder.own
            if is_near and self.summaries.of(found, with_methods=False).trains:
                trainers.add(spelling)
                yield dotted, found, False
        if hops >= _MOST_HOPS_FOR_VALUES or not referenced:
            return
        needs = Needs(statements, trainers)
        for _, dotted, found in self._imported(user, needs.calls_in_training()):
            if self.summaries.of(found, with_methods=False).bears_on_training:
                yield dotted, found, False
        for _, dotted, found in self._imported(user, needs.calls_in_training(given_a_loss=True)):
            if self.summaries.alone(found).counts:  # a meter, which may keep the loss's graph
                yield dotted, found, False
        for _, dotted, found in self._imported(user, needs.suppliers(for_results=is_supplier)):
            yield dotted, found, True

    def _imported(
        self, user: Outline, expressions: Iterator[nodes.Expression]
    ) -> Iterator[tuple[str, str, Definition]]:
        file = self._files.get(user)
        for spelling in dict.fromkeys(map(nodes.dotted_name, expressions)):
            paths = () if spelling in user.definitions else self.finder.paths_of(spelling, user)
            for path in paths:
                if found := self.finder.imported(path, user):
                    yield spelling, file.qualified(path) if file else path, found
                    break


def _sections_of(definition: Definition) -> list[Section]:
    name = (definition.owner or definition).name
    return [section for section in definition.outline.sections if section.name == name]


def _bases(statements: list[Statement], *, is_imported: bool) -> Iterator[nodes.Expression]:
    """A class that trains may inherit its guard or its settings from bases that do not."""
    for statement in (s for s in statements if isinstance(s, nodes.ClassDef)):
        if is_imported or any(map(trains, walk(statement.body))):
            yield from (b.owner if isinstance(b, nodes.Subscript) else b for b in statement.bases)


def _decorators(statements: list[Statement]) -> Iterator[nodes.Expression]:
    functions = (s for s in statements if isinstance(s, nodes.Def))
    return (getattr(each, "callee", each) for f in functions for each in f.decorations)


def _references(statements: list[Statement]) -> Iterator[nodes.Expression]:
    for statement in statements:
        for call in flow.calls(statement):
            yield from (call.callee, *flow.inputs(call))
        if isinstance(statement, nodes.ClassDef):
            yield from statement.bases
        elif isinstance(statement, nodes.Def):
            yield from statement.decorations
            yield from filter(None, (parameter.annotation for parameter in statement.parameters))
