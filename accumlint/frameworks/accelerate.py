"""Hugging Face Accelerate.

`backward` always divides by the Accelerator's N. Each entry to `accumulate()` advances one counter
and sets `sync_gradients`. While that is false, a prepared optimizer's `step` and `zero_grad` and a
prepared scheduler's `step` do nothing. Nothing else is gated. The loop may assign both N and
`sync_gradients` itself.

On DeepSpeed those three calls and `clip_grad_norm_` never do anything. `backward` makes the whole
update when `sync_gradients` is true, and the plugin's N replaces the Accelerator's.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from accumlint.frameworks import deepspeed, pytorch, windowing
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effects
from accumlint.symbolic import opaque_calls, roles, storage
from accumlint.symbolic.conditions import by_its_period, condition_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Condition,
    Constant,
    ContextManager,
    DictValue,
    Invocation,
    ListValue,
    Mode,
    Number,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.event_context import LAUNCHERS_LENGTH, Guard, Period
from accumlint.timeline.events import Clear, HeldStep, May, SchedulerStep, Step
from accumlint.timeline.subjects import Optimizer

_LENGTH = "gradient_accumulation_steps"
_SYNC = "sync_gradients"
# N by its name, or a plugin or `**options` among the constructor's arguments.
_MAY_GIVE = re.compile(rf"{_LENGTH}|Accelerator\((?:[^()]|\([^()]*\))*(?:\*\*|plugin)")
_SAME_OBJECT = {"unwrap_model", "skip_first_batches"}
_READ_ONLY = {"gather", "gather_for_metrics", "reduce", "pad_across_processes", "wait_for_everyone"}


@dataclass
class _AccelerateState:
    """An N that `is_left_to_launcher` is replayed as 1, and what depends on it is not judged."""

    accelerator: Symbol
    counter: windowing.Counter
    is_in_sight: bool = False
    is_left_to_launcher: bool = False
    is_on_deepspeed: bool = False
    is_gating: bool = False  # something sets `sync_gradients`
    guard: Guard | None = None
    models: list[Symbol] = field(default_factory=list)  # those that `accumulate()` was given
    engine: Optimizer = field(default_factory=Optimizer)
    entries: Counter[Symbol] = field(default_factory=Counter)  # each Accelerator counts its own


@dataclass
class _Accelerators:
    """All Accelerators of a process share one state, which the latest has set up."""

    latest: _AccelerateState | None = None
    prepared: list[Symbol] = field(default_factory=list)
    # The variables that still hold what was given to `prepare`, and not its result.
    raw: set[tuple[nodes.Def | None, str]] = field(default_factory=set)


def interpret(run: Run, call: Invocation) -> Value | None:
    receiver = call.receiver
    if _constructs(call):
        return _construct(run, call)
    if call.path == "accelerate.skip_first_batches":
        return call.argument(0, "dataloader")
    if call.name == "trigger_sync_in_backward":  # a static method
        return ContextManager(Mode.FORCED_SYNC)
    if not receiver:
        return None
    if _is_accelerator(run, receiver):
        return _method(run, _state_of(run, receiver), call)
    if call.name == "_set_sync_gradients" and call.inputs:
        assign(run, receiver, _SYNC, call.inputs[0])
        return NONE
    state = run.state(_Accelerators).latest if call.name in ("step", "zero_grad") else None
    if state and (state.is_gating or state.is_on_deepspeed):
        return _gated(run, state, receiver, call)
    return None


def only_reads(call: Invocation) -> bool:
    return call.name in _READ_ONLY or call.name in _SAME_OBJECT


def assign(run: Run, owner: Symbol, name: str, value: Value) -> None:
    """A store to an Accelerator or to a part of it, such as its `gradient_state`."""
    holders = list(owner.lineage()) if name in (_LENGTH, _SYNC) else []
    accelerator = next((holder for holder in holders if _is_accelerator(run, holder)), None)
    if not accelerator:
        return
    run.note_framework_call(name)
    state = _state_of(run, accelerator)
    if name == _SYNC:
        _assign_sync(run, state, value)
        return
    state.is_on_deepspeed |= any(holder.name == "deepspeed_plugin" for holder in holders)
    source = getattr(run.statement, "value", None)
    is_one = isinstance(source, nodes.Literal) and source.value == 1  # and so no setting
    _set_length(run, state, Number.literal(1) if is_one else value)
    state.is_in_sight = not run.varies(value)


def _constructs(call: Invocation) -> bool:
    return call.name == "Accelerator" and call.path.startswith("accelerate")


def _construct(run: Run, call: Invocation) -> Symbol:
    accelerator = Symbol(run.distinct_key("Accelerator()"), made_by=call)
    accelerator.attributes[_SYNC] = Constant(True)
    accelerators = run.state(_Accelerators)
    state = _AccelerateState(accelerator, windowing.counter_of(run, None))
    state.is_on_deepspeed = accelerators.latest is not None and accelerators.latest.is_on_deepspeed
    accelerators.latest = state
    run.is_sharded |= call.keywords.get("fsdp_plugin", NONE) != NONE

    length = call.argument(3, _LENGTH)
    is_hidden = "**" in call.keywords and not length
    if (plugin := call.keywords.get("gradient_accumulation_plugin", NONE)) != NONE:
        maker = plugin.made_by if isinstance(plugin, Symbol) else None
        length = maker.argument(0, "num_steps") if maker else length
        is_hidden = not length
    unknown = storage.attribute(run, accelerator, _LENGTH)
    length = length or (unknown if is_hidden else None)
    for keyword in ("deepspeed_plugin", "deepspeed_plugins"):
        if (plugin := call.keywords.get(keyword, NONE)) != NONE:
            # A config out of sight is no sign that the loop accumulates.
            hidden = unknown if length else None
            state.is_on_deepspeed, length = True, _plugins_length(plugin, length, hidden)
    state.is_in_sight = length is not unknown
    _set_length(run, state, length and windowing.configured(run, _LENGTH, length))
    return accelerator


def _plugins_length(plugin: Value, given: Value | None, unknown: Value | None) -> Value | None:
    """DeepSpeed's N. Where that is "auto", it is the one that the Accelerator was `given`."""
    maker = plugin.made_by if isinstance(plugin, Symbol) else None
    if not maker or maker.name != "DeepSpeedPlugin" or "**" in maker.keywords:
        return unknown
    config = maker.argument(0, "hf_ds_config") or NONE
    if isinstance(config, DictValue) and config.get(_LENGTH) != Constant("auto"):
        return deepspeed.window_length(config) or unknown
    if not isinstance(config, DictValue) and config != NONE:
        return unknown
    own = maker.argument(1, _LENGTH)
    return given if own is None or isinstance(own, Constant) else own


def _set_length(run: Run, state: _AccelerateState, length: Value | None) -> None:
    state.counter.length = windowing.counter_of(run, length).length
    state.is_left_to_launcher = length is None
    state.accelerator.attributes[_LENGTH] = state.counter.length


def _is_accelerator(run: Run, symbol: Symbol) -> bool:
    is_named = symbol.is_named(names.accelerator) and not symbol.made_by
    is_made = symbol.made_by is not None and _constructs(symbol.made_by)
    return is_made or is_named or symbol.annotation == "Accelerator"


def _state_of(run: Run, accelerator: Symbol) -> _AccelerateState:
    accelerators = run.state(_Accelerators)
    state = accelerators.latest
    if not state:
        counter = windowing.counter_of(run, storage.attribute(run, accelerator, _LENGTH))
        state = accelerators.latest = _AccelerateState(accelerator, counter)
        if run.effects.about(None, _is_never_given_a_length):
            state.is_in_sight = True
            _set_length(run, state, None)
    elif state.accelerator is not accelerator:
        if not accelerator.made_by:  # it may have been made later, and with another N
            state.counter = windowing.counter_of(run, storage.attribute(run, accelerator, _LENGTH))
            state.is_in_sight = state.is_left_to_launcher = False
        accelerator.attributes[_SYNC] = storage.attribute(run, state.accelerator, _SYNC)
        state.accelerator = accelerator
    return state


def _is_never_given_a_length(effects: Effects, _: None) -> bool:
    """Whether other files make the Accelerator, and nothing in them or this one can give it N."""
    finder = effects.project.finder
    makers = list(finder.mentioning({"Accelerator("})) if "accumulate" in effects.mentioned else []
    return bool(makers) and not any(_MAY_GIVE.search(each.text) for each in (finder.own, *makers))


def _method(run: Run, state: _AccelerateState, call: Invocation) -> Value | None:
    name, first = call.name, call.inputs[0] if call.inputs else None
    if name.startswith("prepare") and first:
        return _prepare(run, state, call)
    if name == "accumulate":
        state.models = [given for given in call.arguments if isinstance(given, Symbol)]
        return _accumulate(run, state)
    if name == "backward":
        return _backward(run, state, first)
    if name in ("clip_grad_norm_", "clip_grad_value_"):
        if state.is_on_deepspeed:
            return run.unknown()
        return pytorch.clip(run, first, call.argument(1, "max_norm"), unscales=True)
    if name == "unscale_gradients":
        run.emit_unknown(May.SCALE)
        return NONE
    if name == "no_sync":
        run.is_distributed |= not state.is_on_deepspeed
        return ContextManager(Mode.NO_SYNC)
    if name in _SAME_OBJECT:
        return first
    return run.unknown() if name in _READ_ONLY else None


def _prepare(run: Run, state: _AccelerateState, call: Invocation) -> Value | None:
    """`prepare` takes any number of objects. `prepare_optimizer` and its kin take one."""
    kind = call.name.removeprefix("prepare").removeprefix("_")
    given = [call.argument(0, kind) or call.inputs[0]] if kind else call.arguments
    roles.hand_over(run, given)
    run.state(_Accelerators).raw.update(_left_raw(run, call))
    for symbol in symbols_in(given):
        run.state(_Accelerators).prepared.append(symbol)
        # A placeholder for the optimizer that DeepSpeed's config describes.
        state.is_on_deepspeed |= symbol.made_by is not None and symbol.made_by.name == "DummyOptim"
    if kind or (len(given) == 1 and not call.has_unknown_arguments):
        return given[0]
    return ListValue(given, not call.has_unknown_arguments)


def _left_raw(run: Run, call: Invocation) -> Iterator[tuple[nodes.Def | None, str]]:
    statement, values = run.statement, run.effects.flow
    is_whole = run.is_discarded or run.is_assigned
    for given in call.node.arguments if call.node and is_whole else ():
        if isinstance(given, nodes.Name) and given.name not in flow.written(statement):
            writers = values.writers(given.name, statement)
            if len(writers) == 1 and writers[0].function is statement.function:
                yield statement.function, given.name


def _accumulate(run: Run, state: _AccelerateState) -> Value:
    counter, spelling = state.counter, _spelling(run.spelling(-1))
    counter.spelling = f"{spelling}.{_LENGTH}"
    run.sync_switch = None  # it handles `no_sync` itself
    period = counter.period(run)
    if period:
        state.entries[state.accelerator] += 1
        counter.count = state.entries[state.accelerator]
        state.accelerator.attributes[_SYNC] = Condition(counter.closes(run), periods=(period,))
    elif state.is_left_to_launcher and run.loop:
        setting = run.effects.about(None, _unused_setting)
        period = Period(LAUNCHERS_LENGTH, setting, run.loop, is_remainder=False, exact=False)
        state.accelerator.attributes[_SYNC] = Constant(True)
    if period:
        state.is_gating = True
        state.guard = windowing.guard_here(run, period, f"{spelling}.{_SYNC}")
    return ContextManager(Mode.PLAIN)


def _unused_setting(effects: Effects, _: None) -> str:
    """A setting for N that the file reads, though the Accelerator has none and nothing gives it."""
    parts = [part for statement in effects.statements for part in statement.expressions]
    texts = (str(part.value) for part in parts if isinstance(part, nodes.Literal))
    words = " ".join([*effects.mentioned, *(text for text in texts if " " not in text)]).lower()
    if "deepspeed" in words or "accelerate_gradient" in words:
        return ""
    read = (
        e for e in parts if isinstance(e, nodes.Attribute) and names.settings(e.owner.last_name)
    )
    stored = {name for statement in effects.statements for name in flow.written(statement)}
    calls = (
        part for part in parts if isinstance(part, nodes.Call) and names.loader(part.last_name)
    )
    sizes = [size for call in calls for name, size in call.keywords if name == "batch_size"]
    given = {part.last_name for size in sizes for part in flow.parts(size)}
    makers = (s for s in effects.statements if given & nodes.assigned_names(s))
    # A loader that gives the whole batch at once leaves nothing to accumulate.
    used = given.union(*(nodes.mentioned_names(s) for s in makers if _multiplies(s)))
    settings = (
        e for e in read if "accum" in e.name and not (names.harmless(e.name) or e.name in used)
    )
    return next((e.code for e in settings if flow.variable(e) and e.code not in stored), "")


def _multiplies(statement: nodes.Statement) -> bool:
    return getattr(getattr(statement, "value", None), "operator", "") == "*"


def _assign_sync(run: Run, state: _AccelerateState, value: Value) -> None:
    state.accelerator.attributes[_SYNC] = value
    state.is_gating = True
    for period in condition_of(run, value).periods:
        # Under `accumulate()`, a test that is no remainder only flushes the last window.
        if period.is_remainder or not state.guard:
            run.plan.adopt(period.quantity, period.loop)
            statement = run.statement
            test = statement.value if isinstance(statement, nodes.Assign) else run.here().node
            owner = next((t.owner for t in statement.targets if type(t) is nodes.Attribute), None)
            # No `if` shows what the flag governs, so a fix may not rewrite its operation.
            fixed = replace(period, operation=None)
            state.guard = Guard(fixed, test, tuple(run.path), f"{_spelling(owner)}.{_SYNC}")


def _spelling(owner: nodes.Expression | None) -> str:
    return owner.code if isinstance(owner, nodes.Name | nodes.Attribute) else "accelerator"


def _is_open(run: Run, state: _AccelerateState) -> bool | None:
    """The value of `sync_gradients`, or None if the loop has set it to what cannot be read."""
    return by_its_period(condition_of(run, storage.attribute(run, state.accelerator, _SYNC)))


def _backward(run: Run, state: _AccelerateState, loss: Value | None) -> Value:
    maker = state.accelerator.made_by
    is_half = maker is not None and maker.keywords.get("mixed_precision") == Constant("fp16")
    is_scaled = is_half and not state.is_on_deepspeed
    if state.models and not (graph := opaque_calls.as_loss(run, loss)).models:
        # The forward pass is out of sight.
        loss = Symbol("?", graph=replace(graph, models=roles.parameters_of(state.models)))
    pytorch.backward(
        run, loss, run.spelling(0), divisor=state.counter.quantity, is_scaled=is_scaled
    )
    is_launchers = state.is_gating and state.is_left_to_launcher
    if is_launchers or not (state.is_in_sight or state.guard):
        reason = deepspeed.unread_config(run) or "the Accelerator may, by an N that is out of sight"
        run.emit_unknown(May.SCALE, reason)
    if state.is_on_deepspeed:
        _engine_update(run, state)
    return NONE


def _engine_update(run: Run, state: _AccelerateState) -> None:
    # With nothing to set `sync_gradients`, whether the engine waits depends on the version.
    is_open = _is_open(run, state) if state.is_gating else None
    prepared = run.state(_Accelerators).prepared
    optimizer, *others = dict.fromkeys(roles.optimizers_in(run, list(prepared))) or [state.engine]
    # Several optimizers each have an engine, and which one this is cannot be told.
    run.emit_unknown(May.ANYTHING if is_open is None or others else May.READ)
    if is_open is False or others:
        return
    with windowing.guarded(run, state.guard):
        run.emit(Step(run.here(), optimizer, None))
        run.emit(Clear(run.here(), optimizer))
        for symbol in dict.fromkeys(prepared):
            if is_open and (scheduler := roles.scheduler_of(run, symbol)):
                run.emit(SchedulerStep(run.here(), scheduler))


def _gated(run: Run, state: _AccelerateState, subject: Symbol, call: Invocation) -> Value | None:
    is_scheduler = roles.scheduler_of(run, subject) is not None
    if not (is_scheduler or roles.optimizer_of(run, subject)):
        return None
    variable = run.statement.function, flow.variable(run.spelling(-1))
    is_raw = variable in run.state(_Accelerators).raw and not state.is_on_deepspeed
    if is_raw or not _is_prepared(run, state, subject):
        return None
    if state.is_on_deepspeed:
        return NONE
    maker = state.accelerator.made_by
    if (
        is_scheduler
        and maker
        and maker.keywords.get("step_scheduler_with_optimizer") == Constant(False)
    ):
        return None
    is_open = _is_open(run, state)
    if is_open is None:
        run.emit_unknown(May.ANYTHING)
    optimizer = roles.optimizer_of(run, subject)
    if is_open is False and optimizer and state.guard and call.name == "step":
        run.emit(HeldStep(run.here(), optimizer, state.guard))
    if not is_open:
        return NONE
    with windowing.guarded(run, state.guard):
        return pytorch.interpret(run, call)


def _is_prepared(run: Run, state: _AccelerateState, subject: Symbol) -> bool:
    """Only what was left out of a `prepare` in sight is not, if it was made in sight too.

    A scheduler is prepared with its optimizer, wherever it was made.
    """
    maker, prepared = subject.made_by, run.state(_Accelerators).prepared
    is_field = subject.parent is not None and not maker and roles.scheduler_of(run, subject)
    if is_field and any(
        s.parent is subject.parent and roles.optimizer_of(run, s) for s in prepared
    ):
        return subject in prepared or any(roles.scheduler_of(run, s) for s in prepared)
    if not (maker and prepared) or isinstance(maker.callee, storage.Method):
        return True
    return subject in prepared or state.accelerator in maker.inputs
