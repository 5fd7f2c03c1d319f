"""A script being written: blocks of lines, helpers, and the home that they all stand in.

A block is a list of lines. `$name` marks a variable that outlives a micro-batch, which becomes
an attribute in a class and an argument of a helper function.
"""

import re
from collections import defaultdict

from .modules import as_files

_LOOP_VARIABLES = ("epoch", "i", "x", "y", "loss", "scaled", "do_update", "global_step")
# A `continue` in one of these belongs to a loop that the helper holds too.
_WHOLE_LOOPS = ("run_epoch", "run_training")
_LEAVES = ("compute_loss", "should_update", "apply_update")
_INPUTS = "model, dataset, device"
# A file gets only those that it uses.
_USUAL_IMPORTS = (
    *("import contextlib", "import functools", "import torch"),
    *("from torch.utils.data import DataLoader", "from types import SimpleNamespace"),
)


def under(header, block):
    return [f"{header}:", *(f"    {line}" if line else "" for line in block or ["pass"])]


class Script:
    """`at` has the lines for each place in the loop, such as `before_step`.

    `decorators` has those of a helper by its name, and under "*" those of every helper.
    """

    def __init__(self, design):
        self._design = design
        self.at = defaultdict(list)
        self.imports = set(_USUAL_IMPORTS)
        self.decorators = defaultdict(list)
        self._definitions = {}
        self._tools = set()
        self._inner_definitions = []

    def put(self, places, block):
        for place in places.split("+"):
            self.at[place] += block

    def define(self, name, block, *, is_tool=True):
        """Add a definition to the module. A tool is one that a second file may hold."""
        self._definitions[name] = [line.replace("$", "") for line in block]
        if is_tool:
            self._tools.add(name)

    def define_closure(self, block):
        self._inner_definitions += [*block, ""]

    def generator_of(self, name, block):
        """Make a helper of a block that yields, and give the expression that calls it."""
        return self._define(name, block, _changed(block))

    def call_of(self, name, block):
        """Make a helper of a block that ends in `return`, and give the expression that calls it."""
        return self._define(name, block, [])

    def as_helper(self, name, block):
        """Make a helper of a block, and give the block that calls it."""
        changed = _changed(block)
        is_returned = changed and self._kind == "functions"
        results = ", ".join(changed) if is_returned else ""
        if name not in _WHOLE_LOOPS:
            block = [re.sub(r"continue$", f"return {results}".strip(), line) for line in block]
        call = self._define(name, [*block, f"return {results}"] if results else block, changed)
        return [f"{results} = {call}" if results else call]

    def files(self, loop, result):
        ending = [f"return {result}"] if result else []
        setup, inner = self.at["setup"], self._inner_definitions
        if self._design.home == "class":
            stores = [f"${name} = {name}" for name in _INPUTS.split(", ")]
            initialiser = under(f"def __init__(self, {_INPUTS})", stores + setup)
            methods = [*initialiser, "", *inner, *under("def fit(self)", loop + ending)]
            main = [line.replace("$", "self.") for line in under("class Trainer", methods)]
            main += ["", *under(f"def train({_INPUTS})", [f"return Trainer({_INPUTS}).fit()"])]
        elif self._design.home == "function":
            main = under(f"def train({_INPUTS})", [*setup, "", *inner, *loop, *ending])
        else:
            self.imports.add(f"from task import {_INPUTS}{', save' if result else ''}")
            main = [*setup, "", *inner, *loop, *([f"save({result})"] if result else [])]
        moved = {"nothing": (), "tools": self._tools, "helpers": {*self._tools, *_LEAVES}}
        return as_files(
            self.imports,
            self._definitions,
            [line.replace("$", "") for line in main],
            moved[self._design.imported],
            self._design.import_style,
        )

    @property
    def _kind(self):
        return "methods" if self._design.home == "class" else self._design.helpers

    def _define(self, name, block, changed):
        text, own = "\n".join(block), _assigned(r"(?<!\$)\b\w+", block)
        handed = [v for v in _LOOP_VARIABLES if re.search(rf"\b{v}\b", text) and v not in own]
        if self._kind == "functions":
            handed = [*variables_in(block), *handed]
        elif self._kind == "closures" and changed:
            keyword = "global" if self._design.home == "script" else "nonlocal"
            block = [f"{keyword} {', '.join(changed)}", *block]
        receiver = ["self"] if self._kind == "methods" else []
        definition = [f"@{decorator}" for decorator in self.decorators["*"] + self.decorators[name]]
        definition += under(f"def {name}({', '.join(receiver + handed)})", block)
        if self._kind == "functions":
            self.define(name, definition, is_tool=False)
        else:
            self.define_closure(definition)
        return f"{'.'.join([*receiver, name])}({', '.join(handed)})"


def variables_in(block):
    return list(dict.fromkeys(re.findall(r"\$\w+", "\n".join(block))))


def _changed(block):
    return list(dict.fromkeys(_assigned(r"\$\w+", block)))


def _assigned(pattern, block):
    statement = re.compile(r"\s*(?:for ([$\w, ()]+?) in |([$\w, ]+) [-+/]?= )")
    targets = (match[1] or match[2] for line in block if (match := statement.match(line)))
    return [name for target in targets for name in re.findall(pattern, target)]
