"""Training that is not replayed: another library's, or that of a framework which owns the loop."""

from collections.abc import Iterator

from accumlint.program import flow, nodes
from accumlint.program.effects import Effects

_LIBRARIES = {
    "jax": "JAX",
    "flax": "JAX",
    "optax": "JAX",
    "keras": "Keras",
    "tensorflow": "TensorFlow",
}
_UPDATES = {"apply_updates", "apply_gradients"}
_KERAS_LOOPS = {"fit", "train_on_batch"}
_TRAINERS = {
    **dict.fromkeys(
        ("transformers", "trl"), ("Hugging Face's Trainer", "gradient_accumulation_steps")
    ),
    **dict.fromkeys(("lightning", "pytorch_lightning"), ("Lightning", "accumulate_grad_batches")),
}


def in_other_libraries(effects: Effects) -> Iterator[tuple[nodes.Statement, str]]:
    """The loops, or else the calls, that train with JAX, Keras or TensorFlow."""
    imported = {part for path in effects.imports.values() for part in path.split(".")[:2]}
    library = next((name for package, name in _LIBRARIES.items() if package in imported), None)
    for statement in effects.statements if library else ():
        for call in flow.calls(statement):
            is_keras = call.last_name in _KERAS_LOOPS and "compile" in _uses(effects, call)
            if library and (is_keras or call.last_name in _UPDATES):
                yield statement.innermost_loop or statement, "Keras" if is_keras else library


def owned_by_frameworks(effects: Effects) -> Iterator[tuple[nodes.Statement, str]]:
    """Each stock trainer, with what its framework does about accumulation."""
    calls = [(s, call) for s in effects.statements for call in flow.calls(s)]
    for statement, call in calls:
        package = effects.imports.get(nodes.dotted_name(call.callee).partition(".")[0], "")
        owner, setting = _TRAINERS.get(package.partition(".")[0], ("", ""))
        if not (owner and call.last_name.endswith("Trainer")):
            continue
        lengths = {value.code for _, c in calls for name, value in c.keywords if name == setting}
        window = f"`{setting}` is not set in this file, and is 1 by default"
        if lengths:
            window = f"`{setting}` is " + " or ".join(f"`{length}`" for length in sorted(lengths))
        yield statement, f"{owner} owns the loop, and divides, clips, steps and clears; {window}"


def _uses(effects: Effects, call: nodes.Call) -> set[str]:
    return effects.uses.get(nodes.last_name(getattr(call.callee, "owner", None)), set())
