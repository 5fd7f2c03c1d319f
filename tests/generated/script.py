"""A script being written: blocks of lines, helpers, and the home that they all stand in.

A block is a list of lines. `$name` marks a variable that outlives a micro-batch, which becomes
an attribute in a class and an argument of a helper function.
"""

import re
from collections import defaultdict

_LOOP_VARIABLES = ("epoch", "i", "x", "y", "loss", "scaled", "do_update")
_INPUTS = "model, dataset, device"


def under(header, block):
    return [f"{header}:", *(f"    {line}" if line else "" for line in block or ["pass"])]


class Script:
    """`at` has the lines for each place in the loop, such as `before_step`."""

    def __init__(self, design):
        self._design = design
        self.at = defaultdict(list)
        self.imports = {"import torch", "from torch.utils.data import DataLoader"}
        self.definitions = []
        self._inner_definitions = []

    def put(self, places, block):
        for place in places.split("+"):
            self.at[place] += block

    def call_of(self, name, block):
        """Make a helper of a block that ends in `return`, and give the expression that calls it."""
        return self._define(name, block, [])

    def as_helper(self, name, block):
        """Make a helper of a block, and give the block that calls it."""
        changed = list(dict.fromkeys(_assigned(r"\$\w+", block)))
        is_returned = changed and self._kind == "functions"
        results = ", ".join(changed) if is_returned else ""
        if name != "run_epoch":
            block = [re.sub(r"continue$", f"return {results}".strip(), line) for line in block]
        call = self._define(name, [*block, f"return {results}"] if results else block, changed)
        return [f"{results} = {call}" if results else call]

    def text(self, loop, result):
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
        imports = sorted(self.imports, key=lambda line: (line.startswith("from"), line))
        return "\n".join([*imports, "", *self.definitions, *main, ""]).replace("$", "")

    @property
    def _kind(self):
        return "methods" if self._design.home == "class" else self._design.helpers

    def _define(self, name, block, changed):
        text, own = "\n".join(block), _assigned(r"(?<!\$)\b\w+", block)
        handed = [v for v in _LOOP_VARIABLES if re.search(rf"\b{v}\b", text) and v not in own]
        if self._kind == "functions":
            handed = [*dict.fromkeys(re.findall(r"\$\w+", text)), *handed]
        elif self._kind == "closures" and changed:
            keyword = "global" if self._design.home == "script" else "nonlocal"
            block = [f"{keyword} {', '.join(changed)}", *block]
        receiver = ["self"] if self._kind == "methods" else []
        definition = [*under(f"def {name}({', '.join(receiver + handed)})", block), ""]
        home = self.definitions if self._kind == "functions" else self._inner_definitions
        home.extend(definition)
        return f"{'.'.join([*receiver, name])}({', '.join(handed)})"


def _assigned(pattern, block):
    statement = re.compile(r"\s*(?:for ([$\w, ()]+?) in |([$\w, ]+) [-+/]?= )")
    targets = (match[1] or match[2] for line in block if (match := statement.match(line)))
    return [name for target in targets for name in re.findall(pattern, target)]
