"""Hugging Face Accelerate.

`backward` always divides by the Accelerator's N. Each entry to `accumulate()` advances one counter
and sets `sync_gradients`. While that is false, a prepared optimizer's `step` and `zero_grad` and a
prepared scheduler's `step` do nothing. Nothing else is gated.
"""

from dataclasses import dataclass, field

from accumlint.frameworks import pytorch, windowing
from accumlint.program import names, nodes
from accumlint.symbolic import roles, storage
from accumlint.symbolic.conditions import condition_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Condition,
    Constant,
    ContextManager,
    Invocation,
    ListValue,
    Mode,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.event_context import Guard
from accumlint.timeline.events import May

_LENGTH = "gradient_accumulation_steps"
_SAME_OBJECT = {"unwrap_model", "skip_first_batches"}
_READ_ONLY = {"gather", "gather_for_metrics", "reduce", "pad_across_processes", "wait_for_everyone"}


@dataclass
class _AccelerateState:
    accelerator: Symbol | None = None
    counter: windowing.Counter | None = None
    guard: Guard | None = None
    prepared: set[Symbol] = field(default_factory=set)
    is_in_sight: bool = False


def interpret(run: Run, call: Invocation) -> Value | None:
    receiver = call.receiver
    if call.name == "Accelerator" and call.path.startswith("accelerate"):
        return _construct(run, call)
    if call.path == "accelerate.skip_first_batches":
        return call.argument(0, "dataloader")
    if receiver and _is_accelerator(run, receiver):
        return _method(run, receiver, call)
    if receiver and call.name in ("step", "zero_grad") and run.state(_AccelerateState).guard:
        return _gated(run, receiver, call)
    return None


def _construct(run: Run, call: Invocation) -> Symbol:
    accelerator = Symbol(run.distinct_key("Accelerator()"), made_by=call)
    plugin = call.keywords.get("gradient_accumulation_plugin")
    length = call.keywords.get(_LENGTH)
    if isinstance(plugin, Symbol) and plugin.made_by:
        length = plugin.made_by.argument(0, "num_steps")
    is_overridden = "deepspeed_plugin" in call.keywords or (plugin and not length)
    state = run.state(_AccelerateState)
    state.is_in_sight = not (is_overridden or ("**" in call.keywords and not length))
    state.accelerator = accelerator
    if not state.is_in_sight:
        length = length or storage.attribute(run, accelerator, _LENGTH)
    state.counter = windowing.counter_of(run, length and windowing.configured(run, _LENGTH, length))
    accelerator.attributes.update({_LENGTH: state.counter.length, "sync_gradients": Constant(True)})
    return accelerator


def _is_accelerator(run: Run, symbol: Symbol) -> bool:
    if symbol is run.state(_AccelerateState).accelerator or symbol.annotation == "Accelerator":
        return True
    return symbol.is_named(names.accelerator) and not symbol.made_by


def _method(run: Run, accelerator: Symbol, call: Invocation) -> Value | None:
    state, name = run.state(_AccelerateState), call.name
    if state.accelerator is not accelerator or not state.counter:
        state.accelerator, state.is_in_sight = accelerator, False
        state.counter = windowing.counter_of(run, storage.attribute(run, accelerator, _LENGTH))
    first = call.inputs[0] if call.inputs else None
    if name.startswith("prepare") and first:
        state.prepared.update(symbols_in(call.arguments))
        is_one = len(call.arguments) == 1 and not call.has_unknown_arguments
        return first if is_one else ListValue(call.arguments, not call.has_unknown_arguments)
    if name == "accumulate":
        return _accumulate(run, state, state.counter, accelerator)
    if name == "backward":
        maker = accelerator.made_by
        is_scaled = maker is not None and maker.keywords.get("mixed_precision") == Constant("fp16")
        divisor = state.counter.quantity
        pytorch.backward(run, first, run.spelling(0), divisor=divisor, is_scaled=is_scaled)
        if not (state.is_in_sight or state.guard):
            run.emit_unknown(May.SCALE)
        return NONE
    if name in ("clip_grad_norm_", "clip_grad_value_"):
        return pytorch.clip(run, first, call.argument(1, "max_norm"), unscales=True)
    if name == "unscale_gradients":
        run.emit_unknown(May.SCALE)
        return NONE
    if name == "no_sync":
        run.is_distributed = True
        return ContextManager(Mode.NO_SYNC)
    if name in _SAME_OBJECT:
        return first
    return run.unknown() if name in _READ_ONLY else None


def _accumulate(
    run: Run, state: _AccelerateState, counter: windowing.Counter, accelerator: Symbol
) -> Value:
    owner = run.spelling(-1)
    spelling = owner.code if isinstance(owner, nodes.Name | nodes.Attribute) else "accelerator"
    counter.spelling = f"{spelling}.{_LENGTH}"
    run.sync_switch = None  # it handles `no_sync` itself
    if period := counter.period(run):
        counter.count += 1
        accelerator.attributes["sync_gradients"] = Condition(counter.closes(run), periods=(period,))
        state.guard = Guard(period, run.here().node, tuple(run.path), f"{spelling}.sync_gradients")
    return ContextManager(Mode.PLAIN)


def _gated(run: Run, subject: Symbol, call: Invocation) -> Value | None:
    state = run.state(_AccelerateState)
    assert state.accelerator
    is_scheduler = roles.scheduler_of(run, subject) is not None
    if not (is_scheduler or roles.optimizer_of(run, subject)) or not _is_prepared(state, subject):
        return None
    maker = state.accelerator.made_by
    if (
        is_scheduler
        and maker
        and maker.keywords.get("step_scheduler_with_optimizer") == Constant(False)
    ):
        return None
    if condition_of(run, state.accelerator.attributes["sync_gradients"]).value is False:
        return NONE
    with windowing.guarded(run, state.guard):
        return pytorch.interpret(run, call)


def _is_prepared(state: _AccelerateState, subject: Symbol) -> bool:
    """Only what was made in sight, and left out of a `prepare` in sight, is surely not."""
    maker = subject.made_by
    if not (maker and state.prepared) or isinstance(maker.callee, storage.Method):
        return True
    return subject in state.prepared or state.accelerator in maker.inputs
