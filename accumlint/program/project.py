"""The project's own imports, parsed on demand: those that bear on a file's training."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from accumlint.program import flow, names, nodes
from accumlint.program.nodes import Statement, last_name, walk
from accumlint.program.parsed import PARSE_ERRORS, ParseError, require_safe_size
from accumlint.program.sections import Section, sections_of
from accumlint.text.source import Source

# For each dotted path as the code imports it: the module's body, and the name defined there.
Modules = dict[str, tuple[list[Statement], str]]

_MOST_HOPS = 2
_MOST_FILES = 12
_LARGEST_FILE = 200_000
_ROOT_MARKERS = (".git", ".hg", "pyproject.toml", "setup.py")
_HIGHEST_ROOT = 6
# Their meaning is built in, even where a project is their own source tree or vendors them.
LIBRARIES = {
    *("torch", "accelerate", "deepspeed", "lightning", "pytorch_lightning", "lightning_fabric"),
    *("transformers", "diffusers", "apex", "mxnet", "timm", "tqdm", "itertools", "math", "numpy"),
}


class _ImportedFile:
    """An imported file. `body` has its own statements, and the definitions that were asked for."""

    def __init__(self, path: Path, sections: list[Section]) -> None:
        self.path, self._sections = path, sections
        self._parsed = {section for section in sections if not section.name}
        self.body = self._statements()

    def definition(self, name: str) -> nodes.Def | nodes.ClassDef | None:
        """Adds the definition to `body`, with the others of its file that it may use."""
        self._parsed.update(_with_helpers(self._sections, name))
        self.body[:] = self._statements()
        defined = (s for s in reversed(self.body) if isinstance(s, nodes.Def | nodes.ClassDef))
        return next((statement for statement in defined if statement.name == name), None)

    def _statements(self) -> list[Statement]:
        """A file that does not parse is out of sight, and gets its own finding when checked."""
        try:
            return [s for part in self._sections if part in self._parsed for s in part.statements]
        except (*PARSE_ERRORS, RecursionError):
            self._sections = []
            return []


class Project:
    """`consulted` has each path that was read or looked for, as an ordered set."""

    def __init__(self, body: list[Statement], path: Path | None) -> None:
        self.modules: Modules = {}
        self.consulted: dict[Path, None] = {}
        self._files: dict[Path, _ImportedFile] = {}
        self._bindings = _bindings(body)
        self._path = Path(os.path.realpath(path)) if path else None
        if self._path:
            self._follow(body, self._path)

    def mentions_gradients(self, call: nodes.Call) -> bool | None:
        """Whether an imported function, or a helper in its file, has `.grad`. None if not found."""
        dotted = _imported_as(call.callee, self._bindings)
        module_path, name = _split(dotted)
        path = self._find(module_path, self._path) if dotted and self._path else None
        sections = _with_helpers(_read(path), name) if path else []
        return any(re.search(r"\.grad\b", part.text) for part in sections) if sections else None

    def _follow(self, body: list[Statement], path: Path) -> None:
        pending = [(body, body, path, 0)]
        homes: set[Path] = set()
        for module, users, file, hops in pending:  # grows as definitions lead on to others
            for dotted in dict.fromkeys(_wanted(module, users) if hops < _MOST_HOPS else ()):
                if dotted in self.modules or len(homes) == _MOST_FILES:
                    continue
                found = self._definition(dotted, file)
                if found and found[0].path != path:
                    home, definition = found
                    homes.add(home.path)
                    self.modules[dotted] = home.body, definition.name
                    pending.append((home.body, [definition], home.path, hops + 1))

    def _definition(
        self, dotted: str, importer: Path, reexports: int = 2
    ) -> tuple[_ImportedFile, nodes.Def | nodes.ClassDef] | None:
        module_path, name = _split(dotted)
        path = self._find(module_path, importer)
        if not path:
            return None
        if path not in self._files:
            self._files[path] = _ImportedFile(path, _read(path))
        file = self._files[path]
        if definition := file.definition(name):
            return file, definition
        elsewhere = _bindings(file.body).get(name)
        return self._definition(elsewhere, path, reexports - 1) if elsewhere and reexports else None

    def _find(self, module_path: str, importer: Path) -> Path | None:
        relative = module_path.lstrip(".")
        dots = len(module_path) - len(relative)
        parts = relative.split(".") if relative else []
        if not dots and (not parts or parts[0] in LIBRARIES):
            return None
        for root in importer.parents[dots - 1 : dots] if dots else self._roots(importer):
            base = root.joinpath(*parts)
            for candidate in (base / "__init__.py", base.parent / f"{base.name}.py"):
                if candidate != importer and self._holds(candidate, Path.is_file):
                    return candidate
        return None

    def _roots(self, importer: Path) -> Iterator[Path]:
        """Where an absolute import may start: beside the file, and above it within the project."""
        for folder in importer.parents[:_HIGHEST_ROOT]:
            yield from (folder, folder / "src")
            if any(self._holds(folder / marker, Path.exists) for marker in _ROOT_MARKERS):
                break

    def _holds(self, path: Path, test: Callable[[Path], bool]) -> bool:
        self.consulted[path] = None
        try:
            return test(path)
        except OSError:
            return False


def _split(dotted: str) -> tuple[str, str]:
    module_path, _, name = dotted.rpartition(".")
    is_sibling = dotted.startswith(".") and not module_path.strip(".")  # `from . import name`
    return module_path + "." * is_sibling, name


def _with_helpers(sections: list[Section], name: str) -> list[Section]:
    """The definitions of a name, and the others of their file that they may use."""
    found = [section for section in sections if section.name == name]
    for section in found:  # grows with each helper
        words = set(re.findall(r"\w+", section.text))
        found += [other for other in sections if other.name in words and other not in found]
    return found


def _wanted(module: list[Statement], users: list[Statement]) -> Iterator[str]:
    """The dotted paths of the imported functions and classes whose bodies matter to `users`."""
    bindings, statements = _bindings(module), list(walk(users))
    # The calls that only may matter come last, as the number of files is limited.
    matters = (expression for statement in statements for expression in _mattering(statement))
    for expression in (*matters, *_within_reach(statements)):
        if dotted := _imported_as(expression, bindings):
            yield dotted


def _imported_as(expression: nodes.Expression, bindings: dict[str, str]) -> str:
    root, dot, rest = nodes.dotted_name(expression).partition(".")
    return bindings[root] + dot + rest if root in bindings else ""


def _within_reach(statements: list[Statement]) -> Iterator[nodes.Expression]:
    """What training tests, calls for effect, or gives a model or an optimizer."""
    attributes = [e for s in statements for e in s.expressions if isinstance(e, nodes.Attribute)]
    parts = {last_name(e.owner) for e in attributes if e.name == "parameters"}
    for made in (s for s in statements if isinstance(s, nodes.Assign)):
        if isinstance(made.value, nodes.Call) and names.algorithm(made.value.last_name):
            parts.update(map(last_name, made.targets))
    training = [s for s in statements if "backward" in nodes.mentioned_names(s)]
    helpers = {s.function for s in training if s.function and not s.innermost_loop}
    for statement in statements if training else ():
        for call in flow.calls(statement):
            is_in_training = statement.innermost_loop or statement.function in helpers
            if not (is_in_training or call.last_name[:1].isupper()) or names.harmless(
                call.last_name
            ):
                continue
            given = (last_name(value) for value in flow.inputs(call) if flow.variable(value))
            is_whole = isinstance(statement, nodes.Evaluate) and statement.value is call
            may_steer = is_in_training and (is_whole or isinstance(statement, nodes.If))
            if may_steer or any(name in parts or names.model(name) for name in given):
                yield call.callee


def _mattering(statement: Statement) -> Iterator[nodes.Expression]:
    if isinstance(statement, nodes.ClassDef):
        inside = {name for s in walk(statement.body) for name in nodes.mentioned_names(s)}
        if inside & {"backward", "zero_grad", "step"}:
            yield from statement.bases
    if isinstance(statement, nodes.Def) and statement.decorations:
        inside = {name for s in walk(statement.body) for name in nodes.mentioned_names(s)}
        if inside & {"backward", "zero_grad", "step"}:
            yield from (getattr(each, "callee", each) for each in statement.decorations)
    results = nodes.assigned_names(statement)
    for call in statement.expressions:
        if not isinstance(call, nodes.Call):
            continue
        name = last_name(call)
        is_result = isinstance(statement, nodes.Assign) and statement.value is call
        given = [last_name(a) for a in (*call.arguments, *(v for _, v in call.keywords))]
        makes_part = is_result and any(map(_is_part_of_training, results))
        takes_part = any(names.optimizer(a) and not names.options(a) for a in given) or (
            names.gradient(name) or names.loss_function(name)
        )
        if makes_part or (takes_part and not names.harmless(name)):
            yield call.callee


def _is_part_of_training(name: str) -> bool:
    is_optimizer = names.optimizer(name) and not names.options(name)
    return is_optimizer or any(
        matches(name) for matches in (names.loss_function, names.scheduler, names.accelerator)
    )


def _bindings(module: list[Statement]) -> dict[str, str]:
    imports = (s for s in walk(module) if isinstance(s, nodes.Import))
    return {name: path for statement in imports for name, path in statement.bindings.items()}


def _read(file: Path) -> list[Section]:
    try:
        return _sections(file, file.read_bytes()) if file.stat().st_size <= _LARGEST_FILE else []
    except (OSError, SyntaxError, ParseError):
        return []


@lru_cache(maxsize=32)
def _sections(file: Path, data: bytes) -> list[Section]:
    """Kept for the next importer. Two files with the same bytes must not share their nodes."""
    text = Source.decode(data).text
    require_safe_size(text)
    return sections_of(text)
