"""What another file defines and imports, read from its text: far cheaper than a parse."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from accumlint.program.parsed import ParseError, require_safe_size
from accumlint.program.sections import Section, sections_of
from accumlint.text.byte_filter import code_in
from accumlint.text.source import Source
from accumlint.text.tree import content_of

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|(?:\\\r?\n|[^\n;])*)",
    re.MULTILINE,
)
_METHOD = re.compile(r"^([ \t]+)(?:async +)?def +(\w+)", re.MULTILINE)
_ABSTRACT = re.compile(r"\)[^:()]*:\s*(?:raise NotImplementedError|(?:\.\.\.)?\s*(?:@.*\s*)*\Z)")
_BASES = re.compile(r"^class +\w+ *(?:\[[^\]]*\])?\(([^)]*)\)", re.MULTILINE)


class Outline:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def sections(self) -> list[Section]:
        return sections_of(self.text)

    @cached_property
    def definitions(self) -> "dict[str, Definition]":
        named = (section for section in self.sections if section.name)
        return {section.name: Definition(self, section.name, section.text) for section in named}

    @cached_property
    def imports(self) -> dict[str, str]:
        """As `nodes.Import` has them. A star import's name is its module's, with a star."""
        bindings = {}
        for module, listed in _IMPORT.findall(_code(self.text)):
            prefix = module + "." * bool(module.strip("."))
            for item in filter(None, map(str.split, re.sub(r"[()\\]", " ", listed).split(","))):
                if item == ["*"]:
                    bindings[f"{module}*"] = prefix
                elif module or len(item) > 1:
                    bindings[item[-1]] = prefix + item[0]
                else:
                    package = item[0].partition(".")[0]
                    bindings[package] = package
        return bindings

    @cached_property
    def stars(self) -> list[str]:
        """What a name is prefixed with if it comes from a star import."""
        return [prefix for name, prefix in self.imports.items() if name.endswith("*")]

    def with_helpers(self, wanted: list[Section]) -> list[Section]:
        """These sections, and the definitions of the file that they may use."""
        found = list(wanted)
        for section in found:  # grows with each helper
            words = set(re.findall(r"\w+", _code(section.text)))
            found += [
                other for other in self.sections if other.name in words and other not in found
            ]
        return found


@dataclass(frozen=True, eq=False)
class Definition:
    """A function or a class at the top of its file, or a method of its `owner`."""

    outline: Outline
    name: str
    text: str
    owner: "Definition | None" = None

    @cached_property
    def code(self) -> str:
        """The text without comments, and without strings of more than a word."""
        return _code(self.text)

    @cached_property
    def is_class(self) -> bool:
        return bool(re.search(r"^class\b", self.code, re.MULTILINE))

    @cached_property
    def is_broken(self) -> bool:
        """Such code is out of sight, and gets its own finding when it is checked."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse((self.owner or self).text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return True
        return False

    @cached_property
    def is_abstract(self) -> bool:
        return bool(_ABSTRACT.search(self.code)) and not self.is_class

    @cached_property
    def bases(self) -> list[str]:
        listed = _BASES.search(self.code)
        return re.findall(r"(?:^|,)\s*([\w.]+)", listed[1]) if listed else []

    @cached_property
    def methods(self) -> "dict[str, Definition]":
        heads = list(_METHOD.finditer(self.code)) if self.is_class else []
        indent = min((head[1] for head in heads), key=len, default="")
        heads = [head for head in heads if head[1] == indent]
        ends = [*(head.start() for head in heads[1:]), len(self.code)]
        found = {
            head[2]: Definition(self.outline, head[2], self.code[head.start() : end], self)
            for head, end in zip(heads, ends, strict=False)
        }
        aliases = re.findall(rf"(?m)^{indent}(\w+) *= *(\w+) *$", self.code) if found else []
        return found | {alias: found[name] for alias, name in aliases if name in found}


def outline_of(path: Path) -> Outline:
    return _outline(path, content_of(path))


@lru_cache(maxsize=128)
def _outline(path: Path, data: bytes) -> Outline:
    """Kept for the next importer. Two files with the same bytes must not share their nodes."""
    try:
        text = Source.decode(data).text
        require_safe_size(text)
    except (SyntaxError, ParseError):
        text = ""
    return Outline(path, text)


def _code(text: str) -> str:
    return code_in(text.encode(errors="replace")).decode(errors="replace")
