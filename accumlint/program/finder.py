"""Finding definitions in the project: by the imports that lead to them, or by their names."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path

from accumlint.program.outline import Definition, Outline, outline_of
from accumlint.text import tree

_HIGHEST_ROOT = 8
_MOST_REEXPORTS = 3
_MOST_DEFINERS = 100
_MOST_STARS = 64  # more make a catalogue, as of a library's models, which is too large to search
# Their meaning is built in, even where a project is their own source tree or vendors them.
LIBRARIES = {
    *("torch", "accelerate", "deepspeed", "lightning", "pytorch_lightning", "lightning_fabric"),
    *("transformers", "diffusers", "apex", "mxnet", "timm", "tqdm", "itertools", "math", "numpy"),
}


class Finder:
    """`own` is the checked file as it was given, and `consulted` an ordered set of paths."""

    def __init__(self, text: str, path: Path | None) -> None:
        self.path, self.has_project = path, path is not None
        self.own = Outline(Path(os.path.realpath(path or "")), text)
        self.consulted: dict[Path, None] = {}
        self._outlines = {self.own.path: self.own}
        self._modules: dict[tuple[str, Path], Outline | None] = {}
        self._methods: dict[str, list[Definition]] = {}
        self._contents = cache(lambda pattern: list(tree.contents(pattern)))
        self._folders = cache(self._folders_around)
        self._holds = cache(self._test)

    def definition(self, spelling: str, user: Outline) -> Definition | None:
        """What a dotted name stands for in a file."""
        if spelling in user.definitions:
            return user.definitions[spelling]
        found = (self.imported(path, user) for path in self.paths_of(spelling, user))
        return next(filter(None, found), None)

    def paths_of(self, spelling: str, user: Outline) -> list[str]:
        """The dotted paths that a name may have been imported from."""
        root, dot, rest = spelling.partition(".")
        if root in user.imports:
            return [user.imports[root] + dot + rest]
        is_open = root and not dot and len(user.stars) <= _MOST_STARS
        return [prefix + spelling for prefix in user.stars] if is_open else []

    def imported(self, dotted: str, importer: Outline, depth: int = 0) -> Definition | None:
        module_path, _, name = dotted.rpartition(".")
        is_sibling = dotted.startswith(".") and not module_path.strip(".")  # `from . import name`
        home = self.module(module_path + "." * is_sibling, importer.path)
        package_path, _, module = module_path.rpartition(".")
        package = None if home or depth else self.module(package_path, importer.path)
        if package and module in package.imports:  # as after `from .utils import engine`
            return self.imported(f"{package.imports[module]}.{name}", package, depth + 1)
        if not (home and (name in home.text or "import *" in home.text)):
            return None
        if name in home.definitions:
            return home.definitions[name]
        paths = self.paths_of(name, home) if depth < _MOST_REEXPORTS else ()
        return next(filter(None, (self.imported(path, home, depth + 1) for path in paths)), None)

    def ancestry(self, of: Definition) -> list[Definition]:
        """A class, and those of its bases that are in the project."""
        found = [of]
        for current in found:  # grows with each base
            bases = (self.definition(base, current.outline) for base in current.bases)
            found += [base for base in bases if base and base not in found]
        return found

    def methods(self, name: str) -> list[Definition]:
        """All the project's methods of this name, or none if it is too common to tell anything."""
        is_common = len(self._definers.get(name.encode(), ())) > _MOST_DEFINERS
        return [] if is_common else self.sample_of_methods(name)

    def sample_of_methods(self, name: str) -> list[Definition]:
        """Enough of them to tell what most do."""
        if name not in self._methods:
            files = self._definers.get(name.encode(), [])[:_MOST_DEFINERS]
            outlines = [self.own, *map(self._outline, files)]
            classes = (d for each in dict.fromkeys(outlines) for d in each.definitions.values())
            classes = (of for of in classes if name in of.text)
            self._methods[name] = [of.methods[name] for of in classes if name in of.methods]
        return self._methods[name]

    def mentioning(self, words: set[str]) -> Iterator[Outline]:
        """The other files in which one of the words stands. None of them imports a notebook."""
        wanted = [word.encode(errors="replace") for word in words]
        patterns = self._searched if wanted and self.own.path.suffix != ".ipynb" else ()
        files = (pair for pattern in patterns for pair in self._contents(pattern))
        paths = (path for path, content in files if any(word in content for word in wanted))
        return (self._outline(path) for path in paths if path != self.own.path)

    def texts(self, words: set[str]) -> list[str]:
        """That of the checked file, and those of the others that mention one of the words."""
        return [each.text for each in (self.own, *self.mentioning(words))]

    @cached_property
    def _definers(self) -> dict[bytes, list[Path]]:
        found: dict[bytes, list[Path]] = defaultdict(list)
        for path, content in self._contents(self._searched[0]) if self.has_project else ():
            for name in _defined_in(content):
                found[name].append(path)
        return found

    @cached_property
    def _searched(self) -> list[Path]:
        """Without a marker, the project is the file's package and the scripts just above it."""
        if not self.has_project:
            return []
        top = self._folders(self.own.path)[-1]
        if self._is_root(top):
            patterns = [top / tree.ALL_BELOW]
        else:
            top = self.own.path.parent
            while top != top.parent and self._holds(top.parent / "__init__.py", Path.is_file):
                top = top.parent
            patterns = [top / tree.ALL_BELOW, top.parent / tree.ALL_WITHIN]
        self.consulted.update(dict.fromkeys(patterns))
        return patterns

    def _outline(self, path: Path) -> Outline:
        if path not in self._outlines:
            self.consulted[path] = None
            self._outlines[path] = outline_of(path)
        return self._outlines[path]

    def module(self, module_path: str, importer: Path) -> Outline | None:
        key = module_path, importer
        if key not in self._modules:
            files = self._candidates(module_path, importer) if self.has_project else ()
            path = next((f for f in files if f != importer and self._holds(f, Path.is_file)), None)
            self._modules[key] = self._outline(path) if path else None
        return self._modules[key]

    def _candidates(self, module_path: str, importer: Path) -> Iterator[Path]:
        """An absolute import may start beside the file, and above it within the project."""
        relative = module_path.lstrip(".")
        dots = len(module_path) - len(relative)
        parts = relative.split(".") if relative else []
        if dots:
            roots = list(importer.parents[dots - 1 : dots])
        elif parts and parts[0] not in (*LIBRARIES, *sys.stdlib_module_names):
            roots = [
                root for folder in self._folders(importer) for root in (folder, folder / "src")
            ]
            roots = [root for root in roots if self._may_hold(root, parts[0])]
        else:
            roots = []
        for base in (root.joinpath(*parts) for root in roots):
            yield from (base / "__init__.py", base.parent / f"{base.name}.py")

    def _may_hold(self, folder: Path, package: str) -> bool:
        return any(self._holds(folder / name, Path.exists) for name in (package, f"{package}.py"))

    def _folders_around(self, file: Path) -> list[Path]:
        """Those around a file, up to the project's root."""
        folders = []
        for folder in file.parents[:_HIGHEST_ROOT]:
            folders.append(folder)
            if self._is_root(folder):
                break
        return folders

    def _is_root(self, folder: Path) -> bool:
        return any(self._holds(folder / marker, Path.exists) for marker in tree.ROOT_MARKERS)

    def _test(self, path: Path, test: Callable[[Path], bool]) -> bool:
        self.consulted[path] = None
        try:
            return test(path)
        except OSError:
            return False


def _defined_in(content: bytes) -> set[bytes]:
    aliases = re.findall(rb"\n +(\w+) = \w+\r?(?=\n)", content) if b"zero_grad" in content else []
    return {*re.findall(rb"def +(\w+)", content), *aliases}
