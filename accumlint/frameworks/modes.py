"""`train()` and `eval()`."""

import re
import sys

from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import roles, storage, unread
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Class, Instance, Symbol, symbols_in
from accumlint.timeline.events import ModeSwitch
from accumlint.timeline.subjects import Parameters

_TRAINS = Effect.BACKWARD | Effect.STEP

# Their constructors show whether they act by the mode. Diffusers' U-Nets use group norm.
_PLAIN_LAYERS = ("torch.nn.", "torch_geometric.nn.", "diffusers.UNet")
_WITHOUT_MODELS = {"torch", "numpy", "tqdm", "matplotlib", *sys.stdlib_module_names}


def note_switches(run: Run, statement: nodes.Statement) -> None:
    """Emit the switches of an outermost statement. One that trains is followed instead."""
    found, trains = run.effects.modes.left_by(statement), run.effects.of
    if not found or not _is_outermost(run) or run.effects.about(None, _may_switch_unseen):
        return
    if trains([statement]) & _TRAINS:
        # `model.train()` seems to train if the file has a method of that name.
        # Under a test it counts too, whichever arm the replay guesses.
        own = nodes.walk([statement]) if isinstance(statement, nodes.If) else [statement]
        calls = {call for each in own for call in flow.calls(each)}
        found = [e for e in found if e.is_training and e.call in calls]
    for each in found:
        model = run.evaluate(each.subject) if each.subject else None
        for name in each.fields:
            model = model and storage.attribute(run, model, name)
        if each.is_training is False and not (isinstance(model, Symbol) and _is_modal(run, model)):
            continue
        event = ModeSwitch(
            run.here(_place(run, statement, each.call)), Parameters(), each.is_training
        )
        event.project_code = run.effects.about("torch", unread.files_with)
        if isinstance(model, Symbol) and each.subject:
            event.model = roles.parameters_of([model])
            event.spelling = ".".join([each.subject.code, *each.fields])
            holders = (symbol for symbol in model.lineage() if symbol.made_by or symbol.born)
            event.made = max((symbol.made for symbol in holders), default=0)
            event.was_built = bool(model.made_by and model.made_by.name[:1].isupper())
        run.emit(event)


def _place(run: Run, statement: nodes.Statement, call: nodes.Call) -> nodes.Node:
    """A switch in another file is shown where this one leads to it."""
    modes, foreign = run.effects.modes, run.effects.foreign
    if statement in foreign or modes.switches.get(call) not in foreign:
        return call
    ways = [s for s in nodes.walk([statement]) if any(e.call is call for e in modes.left_by(s))]
    return next(iter(flow.calls(ways[-1])), ways[-1])


def _may_switch_unseen(effects: Effects, _: None) -> bool:
    """Whether a `train()` stands where no call in sight leads, as in a hook, or is done by hand."""
    statements = (s for call, s in effects.modes.switches.items() if call.last_name == "train")
    homes = {statement.function for statement in statements if statement.function}
    calls = [call for statement in effects.callees for call in flow.calls(statement)]
    called = {"__init__", *(call.last_name for call in calls)}
    idle = (f for f in homes if not effects.of_call(f) & Effect.BACKWARD)
    is_by_name = any(type(c.callee) is nodes.Call and c.last_name == "getattr" for c in calls)
    parts = (part for statement in effects.statements for part in statement.expressions)
    waking = (
        s for s in effects.statements if isinstance(s, nodes.Assign) and s.value.code != "False"
    )
    stores = (t for s in waking for t in s.targets if isinstance(t, nodes.Attribute))
    return (
        any(f.is_generator or f.name not in called for f in idle)
        or (is_by_name and any(getattr(part, "value", None) == "train" for part in parts))
        or any(t.name == "training" and t.owner.code != "self" for t in stores)
    )


def _is_outermost(run: Run) -> bool:
    outer = run.path[-2:-1]
    return not outer or bool(run.effects.of(outer) & _TRAINS)


def _is_modal(run: Run, model: Symbol) -> bool:
    """Whether its mode may matter. It does not if all its layers are in sight, and none cares."""
    pending, seen = [model], set()
    while pending:
        layer = pending.pop()
        if layer in seen or roles.is_setting(layer):
            continue
        seen.add(layer)
        maker = layer.made_by
        if isinstance(layer, Instance):
            if any(map(_may_ask_for_mode, layer.of.ancestry())):
                return True
            pending += filter(_is_layer, symbols_in([*layer.attributes.values()]))
        elif maker and _has_a_plain_file(run, maker.path):
            pending += roles.models_in(run, maker.inputs)
        elif not (
            maker and maker.path.startswith(_PLAIN_LAYERS) and maker.name[:1].isupper()
        ) or any(map(names.acts_by_mode, [maker.name, *maker.keywords])):
            return True
        else:
            pending += filter(_is_layer, symbols_in(maker.inputs))
    return False


def _has_a_plain_file(run: Run, path: str) -> bool:
    """Whether a class of the project is in a file that neither has nor imports such a layer."""
    found = run.effects.project.definition_at(path) if path else None
    if not (found and found.is_class):
        return False
    finder, files = run.effects.project.finder, [found.outline]
    for file in files:  # grows with the project's files that they use
        # A name that is only imported, or only annotates, adds no layer.
        code = re.sub(r"(?m)^\s*(?:from|import) .*|\w: *[\w.]+ *[,)]", "", file.text)
        called = set(re.findall(r"(?<![\w.])\w+", code))
        paths = [*(path for name, path in file.imports.items() if name in called), *file.stars]
        for used in (path for path in paths if path.partition(".")[0] not in _WITHOUT_MODELS):
            definition = finder.imported(used, file)
            home = definition.outline if definition else finder.module(used.rstrip("."), file.path)
            if not home:
                return False
            files += [] if home in files else [home]
        if names.acts_by_mode(file.text) or ".training" in file.text:
            return False
    return True


def _is_layer(symbol: Symbol) -> bool:
    """Sizes and other settings are none, and nor are plain tensors."""
    maker = symbol.made_by
    if not maker:
        return symbol.is_argument
    is_plain = maker.path.startswith(("torch.", "builtins.", "math.", "numpy."))
    return maker.path.startswith("torch.nn.") or not is_plain


def _may_ask_for_mode(base: object) -> bool:
    if not isinstance(base, Class):
        return not (isinstance(base, Symbol) and base.path.startswith("torch.nn."))
    words = (n for s in nodes.walk(base.definition.body) for n in nodes.mentioned_names(s))
    return any(word == "training" or names.acts_by_mode(word) for word in words)
