"""The rules: a module each, in `accumlint_rules` or in a package that an entry point names.

A rule's code and name are known without importing its module, which would import the engine.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from accumlint.text.errors import ConfigError

_PACKAGE = "accumlint_rules"
_PREFIX = "ACC"
_ENTRY_POINTS = "accumlint.rules"
_CODE = re.compile(rb"""^CODE(?: *:[^=\n]+)? *= *["']([A-Z]+[0-9]+)["']""", re.MULTILINE)


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    module_name: str
    file: Path

    @cached_property
    def _module(self) -> ModuleType:
        try:
            return import_module(self.module_name)
        except Exception as error:
            if self.code.startswith(_PREFIX):
                raise
            raise ConfigError(f"the rule {self.module_name} fails to import: {error!r}") from error

    @property
    def page(self) -> str:
        return f"# {self.name} ({self.code})\n\n{inspect.cleandoc(self._module.__doc__ or '')}\n"

    @property
    def summary(self) -> str:
        return " ".join(self.page.split("\n\n")[1].split())

    @property
    def check(self) -> Callable[[Any], Iterable[Any]]:
        """From a `Timeline` to `Fault`s, two types that belong to later layers."""
        return getattr(self._module, "check", lambda timeline: ())

    @property
    def default(self) -> bool:
        return not getattr(self._module, "OPT_IN", False)

    @property
    def explains(self) -> tuple[str, ...]:
        """The rules whose faults are mere consequences of this one's."""
        return getattr(self._module, "EXPLAINS", ())

    @property
    def needs_short_tails(self) -> bool:
        return getattr(self._module, "NEEDS_SHORT_TAILS", False)


@cache
def built_in_rules() -> tuple[Rule, ...]:
    return tuple(sorted(_rules_in(_PACKAGE), key=lambda rule: rule.code))


@cache
def rules() -> tuple[Rule, ...]:
    """The built-in rules, then those of the installed packs."""
    from importlib.metadata import entry_points  # slow, and a run without training needs no rule

    found = list(built_in_rules())
    for package in sorted({entry.value for entry in entry_points(group=_ENTRY_POINTS)}):
        for rule in sorted(_rules_in(package), key=lambda rule: rule.code):
            if rule.code.startswith(_PREFIX):
                raise ConfigError(f"{rule.file}: codes that start with {_PREFIX} are reserved")
            for other in found:
                if rule.code == other.code or rule.name == other.name:
                    raise ConfigError(f"{rule.file}: its code or name is taken by {other.file}")
            found.append(rule)
    return tuple(found)


def _rules_in(package: str) -> Iterator[Rule]:
    for folder in _folders_of(package):
        for module in pkgutil.iter_modules([folder]):
            if module.ispkg or module.name.startswith("_"):
                continue
            file = Path(folder, f"{module.name}.py")
            code = _CODE.search(file.read_bytes()) if file.is_file() else None
            if not code:
                raise ConfigError(f'{file}: a rule needs a line such as CODE = "LAB101"')
            name = module.name.replace("_", "-").lower()
            yield Rule(code[1].decode(), name, f"{package}.{module.name}", file)


def _folders_of(package: str) -> Iterable[str]:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        spec = None
    if not (spec and spec.submodule_search_locations):
        raise ConfigError(f"the rule pack {package!r} is not an installed package")
    return spec.submodule_search_locations
