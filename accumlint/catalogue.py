"""The rules, found by name in `accumlint_rules`: adding a module there adds a rule."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from accumlint.faults import Fault
from accumlint.timeline import Timeline

_PACKAGE = "accumlint_rules"


@dataclass(frozen=True)
class Rule:
    """`explains` has the rules whose faults are mere consequences of this one's."""

    code: str
    name: str
    page: str
    check: Callable[[Timeline], Iterable[Fault]]
    default: bool = True
    explains: tuple[str, ...] = ()
    needs_short_tails: bool = False

    @property
    def summary(self) -> str:
        return self.page.split("\n\n")[1]


@cache
def rules() -> tuple[Rule, ...]:
    modules = pkgutil.iter_modules(import_module(_PACKAGE).__path__)
    return tuple(sorted((_load(module.name) for module in modules), key=lambda rule: rule.code))


def _load(module_name: str) -> Rule:
    module = import_module(f"{_PACKAGE}.{module_name}")
    name = module_name.replace("_", "-")
    page = f"# {name} ({module.CODE})\n\n{inspect.cleandoc(module.__doc__ or '')}\n"
    return Rule(
        module.CODE,
        name,
        page,
        getattr(module, "check", lambda timeline: ()),
        default=not getattr(module, "OPT_IN", False),
        explains=getattr(module, "EXPLAINS", ()),
        needs_short_tails=getattr(module, "NEEDS_SHORT_TAILS", False),
    )
