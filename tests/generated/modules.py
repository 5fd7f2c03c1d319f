"""Dealing a script's definitions out to one file or two."""

import re

MAIN, SECOND = "train.py", "helpers.py"


def as_files(imports, definitions, main, movable, import_style):
    """The second file gets the definitions named in `movable`, and those that they need."""
    moved = [name for name in definitions if name in movable]
    for name in moved:  # grows as one definition leads on to another
        moved += [n for n in definitions if n not in moved and n in _words(definitions[name])]
    there = [line for name in definitions if name in moved for line in (*definitions[name], "")]
    here = [line for name in definitions if name not in moved for line in (*definitions[name], "")]
    here += main
    used = sorted(_words(here).intersection(moved))
    if not used:
        return {MAIN: _module(imports, there + here)}
    if import_style == "module":
        here = [re.sub(rf"(?<![\w.])({'|'.join(used)})\b", r"helpers.\1", line) for line in here]
        link = "import helpers"
    else:
        link = f"from helpers import {', '.join(used)}"
    return {
        SECOND: _module(imports - _inputs(imports), there[:-1]),
        MAIN: _module({*imports, link}, here),
    }


def _inputs(imports):
    return {line for line in imports if line.startswith("from task ")}


def _module(imports, body):
    words = _words(body)
    needed = [line for line in imports if words & _bound_by(line)]
    needed.sort(key=lambda line: (line.startswith("from"), line))
    return "\n".join([*needed, "", *body, ""]).lstrip()


def _bound_by(statement):
    return set(re.split(r"import | as ", statement)[-1].split(", "))


def _words(block):
    return set(re.findall(r"\w+", "\n".join(block)))
