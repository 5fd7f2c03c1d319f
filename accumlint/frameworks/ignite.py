"""Ignite's process functions, which are given the engine and one batch."""

from dataclasses import replace

from accumlint.program import names
from accumlint.symbolic.values import Number, Symbol, Value


def begin_iteration(argument: Value, index: Number) -> None:
    """`engine.state.iteration` counts batches from 1."""
    if isinstance(argument, Symbol) and argument.is_named(names.engine):
        state = argument.attributes.setdefault("state", argument.part(".state", name="state"))
        if isinstance(state, Symbol):
            state.attributes["iteration"] = replace(index, value=(index.value or 0) + 1, exact=True)
