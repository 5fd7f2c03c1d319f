"""A class name has one meaning throughout the package."""

import ast
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "accumlint"


def test_no_two_classes_share_a_name():
    """Nested classes count too, and `_Worker` is the same name as `Worker`."""
    places = defaultdict(list)
    for file in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{file.relative_to(PACKAGE)}:{node.lineno}")
    assert "Timeline" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
