"""Who may import what. `test_cli_processes.py` shows what a real run of `check` loads."""

import ast
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RULE_PACKS = ("rules/", "examples/rule-pack/")
RULE_API = ("accumlint.rule_api", "accumlint.events")

# For each library, how the paths of the files that may import it start.
LIBRARIES = {
    "libcst": ("accumlint/program/",),
    "click": ("accumlint/cli/",),
    "pygls": ("accumlint/server/",),
    "lsprotocol": ("accumlint/server/",),
    "torch": ("accumlint/runtime/", "accumlint/cli/verify.py"),
    "psutil": ("accumlint/runtime/",),
}
# The engine knows nothing of its front ends, and finds rules by name.
EDGES = {
    "accumlint.cli": ("accumlint/cli/", "accumlint/__main__.py"),
    "accumlint.server": ("accumlint/server/", "accumlint/cli/server.py"),
    "accumlint.runtime": ("accumlint/runtime/", "accumlint/cli/verify"),
    "accumlint_rules": (),
}


@cache
def imports():
    """Each source file with each dotted name that it imports, at any depth of its code."""
    return [
        (path.relative_to(ROOT).as_posix(), name)
        for folder in ("accumlint", *RULE_PACKS)
        for path in sorted((ROOT / folder).rglob("*.py"))
        for name in _imported_by(path)
    ]


def _imported_by(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_within(name, *modules):
    return any(f"{name}.".startswith(f"{module}.") for module in modules)


@pytest.mark.parametrize("module", [*LIBRARIES, *EDGES])
def test_only_its_own_layer_imports(module):
    allowed = (LIBRARIES | EDGES)[module]
    importers = {path for path, name in imports() if is_within(name, module)}
    assert {path for path in importers if not path.startswith(allowed)} == set()
    unused = [start for start in allowed if not any(path.startswith(start) for path in importers)]
    assert unused == []


def test_rules_import_only_the_rule_api():
    beyond_python = [
        (path, name)
        for path, name in imports()
        if path.startswith(RULE_PACKS) and not is_within(name, *sys.stdlib_module_names)
    ]
    assert beyond_python
    assert [(path, name) for path, name in beyond_python if not is_within(name, *RULE_API)] == []
