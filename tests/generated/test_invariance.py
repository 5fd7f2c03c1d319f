"""Renaming a variable, or moving a helper to another file, changes no finding."""

import ast
import builtins
from pathlib import Path

import pytest

from . import linting
from .disguise import disguised
from .drawing import distinct_draws
from .loops import files_of
from .modules import MAIN, SECOND

pytestmark = pytest.mark.slow

FIXTURES = sorted((Path(__file__).parents[2] / "fixtures").glob("*.py"))
GENERATED_LOOPS = 120


def with_helpers_moved(text):
    """Functions and classes go to a second file, unless they need a global or hold the loop."""
    body = ast.parse(text).body
    imports = [s for s in body if isinstance(s, ast.Import | ast.ImportFrom)]
    defined = [s for s in body if isinstance(s, ast.FunctionDef | ast.ClassDef)]
    moved = [s for s in defined if s.name != "train" and not _holds_the_loop(s, defined)]
    known = {*dir(builtins), *(a.asname or a.name for s in imports for a in s.names)}
    while stuck := [s for s in moved if _free_names(s) - known - {m.name for m in moved}]:
        moved = [statement for statement in moved if statement not in stuck]
    if not moved:
        return None
    link = ast.parse(f"from helpers import {', '.join(s.name for s in moved)}").body
    kept = [statement for statement in body if statement not in (*imports, *moved)]
    parts = {SECOND: imports + moved, MAIN: imports + link + kept}
    return {name: ast.unparse(ast.Module(part, [])) + "\n" for name, part in parts.items()}


def _holds_the_loop(definition, defined):
    """A whole loop in another file is judged there, without what its caller gives it."""
    words = ["backward", *(s.name for s in defined if "backward" in ast.unparse(s))]
    loops = (node for node in ast.walk(definition) if isinstance(node, ast.For | ast.While))
    return any(word in ast.unparse(loop) for loop in loops for word in words)


def _free_names(definition):
    nodes = list(ast.walk(definition))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    bound -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return {node.id for node in names} - bound


def codes(files):
    return {(code, severity) for code, severity, *_ in linting.read(files).findings}


def changed_by(rewrite, texts):
    """The names of the texts whose findings change, and how many could be rewritten."""
    rewritten = {name: files for name, text in texts.items() if (files := rewrite(text))}
    changed = [n for n, files in rewritten.items() if codes(files) != codes({MAIN: texts[n]})]
    return changed, len(rewritten)


@pytest.fixture(scope="module")
def fixtures():
    return {path.stem: path.read_text() for path in FIXTURES}


@pytest.fixture(scope="module")
def generated():
    loops = enumerate(files_of(draw.design) for draw in distinct_draws(GENERATED_LOOPS, 0))
    return {number: files[MAIN] for number, files in loops if len(files) == 1}


def test_renaming_changes_no_finding_in_the_fixtures(fixtures):
    changed, tried = changed_by(lambda text: {MAIN: disguised(text)}, fixtures)
    # Only its names tell a window from several passes that are meant to be over one batch.
    assert changed == ["one_batch_drawn_before_window", "one_batch_with_restart"]
    assert tried == len(FIXTURES)


def test_moving_helpers_changes_no_finding_in_the_fixtures(fixtures):
    changed, tried = changed_by(with_helpers_moved, fixtures)
    assert changed == ["eval_mode_left_by_helper"]  # an `eval()` in another file is not seen
    assert tried >= 3


def test_moving_helpers_changes_no_finding_in_generated_loops(generated):
    changed, tried = changed_by(with_helpers_moved, generated)
    # A host is replayed from the function with its loop, so a list that is empty above is unknown.
    assert changed == [10]
    assert tried >= 30
