"""DeepSpeed.

The engine's `backward` divides by N, and so does a plain backward through the engine's output. Its
`step` must run on every micro-batch: it counts its own calls, and on every Nth it clips, updates,
clears, and steps the scheduler that it was given.
"""

from dataclasses import dataclass, field, replace

from accumlint.frameworks import pytorch, settings_files, windowing
from accumlint.program import names, nodes
from accumlint.symbolic import losses, opaque_calls, roles
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Condition,
    Constant,
    DictValue,
    Invocation,
    ListValue,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.events import Clear, EngineStep, May, SchedulerStep, Step
from accumlint.timeline.subjects import Optimizer, Scheduler

_LENGTH = "gradient_accumulation_steps"
# Accelerate's and Lightning's holders of a config, with the keyword that takes it.
_WRAPPERS = {"DeepSpeedPlugin": "hf_ds_config", "DeepSpeedStrategy": "config"}


@dataclass
class _Engine:
    """`counter` is None if the config is out of sight. From ZeRO 2 on, `.grad` is not in use.

    ZeRO 3 keeps its own sums, which only the optimizer's `zero_grad` discards.
    """

    optimizer: Optimizer
    counter: windowing.Counter | None = None
    stage: float | None = None
    scheduler: Scheduler | None = None
    reason: str = ""  # why the config's file was not read

    @property
    def uses_gradients(self) -> bool:
        return self.stage in (0, 1)

    @property
    def obeys_zero_grad(self) -> bool:
        return self.uses_gradients or self.stage == 3


@dataclass
class _DeepSpeedState:
    engines: dict[Symbol, _Engine] = field(default_factory=dict)
    reason: str = ""  # why the file of the latest plugin or strategy was not read


def interpret(run: Run, call: Invocation) -> Value | None:
    if call.path == "deepspeed.initialize":
        return _initialize(run, call)
    if call.name in _WRAPPERS:
        return _wrapper(run, call)
    receiver, engines = call.receiver, run.state(_DeepSpeedState).engines
    if receiver and call.name == "backward" and call.arguments and _is_engine(run, receiver):
        engines.setdefault(receiver, _Engine(Optimizer()))
    if receiver and call.name == "zero_grad" and _is_idle_clear(run, engines, receiver):
        return NONE
    if receiver in engines:
        return _method(run, engines[receiver], call)
    return _plain_backward(run, engines, call) if engines and call.name == "backward" else None


def window_length(config: DictValue) -> Value | None:
    """The config's N, or None if the config does not tell."""
    length = config.get(_LENGTH)
    if isinstance(length, Constant) or config.get("managed_gradient_accumulation"):
        return None  # "auto", or left to the loop
    if isinstance(length, Number) and length.quantity and length.quantity.default == 1:
        return Number.literal(1)  # the usual way to leave accumulation to the loop
    # From the two batch sizes, N also depends on the number of processes.
    is_derived = config.get("train_batch_size") and config.get("train_micro_batch_size_per_gpu")
    return length or (Number.literal(1) if config.complete and not is_derived else None)


def unread_config(run: Run) -> str:
    """Why the file that a plugin or a strategy names was not read, or "" if there is none."""
    return run.state(_DeepSpeedState).reason


def _wrapper(run: Run, call: Invocation) -> Value | None:
    """The plugin or strategy, as if it had been given the content of its file."""
    keyword = _WRAPPERS[call.name]
    given = (
        call.argument(0, keyword) if call.name == "DeepSpeedPlugin" else call.keywords.get(keyword)
    )
    config, run.state(_DeepSpeedState).reason = settings_files.library_config(run, given)
    if not config:
        return None
    arguments = [config if value is given else value for value in call.arguments]
    keywords = {name: config if value is given else value for name, value in call.keywords.items()}
    return opaque_calls.result_of(run, replace(call, arguments=arguments, keywords=keywords))


def _is_idle_clear(run: Run, engines: dict[Symbol, _Engine], cleared: Symbol) -> bool:
    """At ZeRO 3 the model's `zero_grad`, and that of the optimizer inside, meet nothing."""
    own = [engine.optimizer for engine in engines.values()]
    is_sharded = any(engine.stage == 3 for engine in engines.values())
    return is_sharded and roles.optimizer_of(run, cleared) not in own


def _plain_backward(run: Run, engines: dict[Symbol, _Engine], call: Invocation) -> Value | None:
    """A hook on the engine's output divides the gradient that passes through it."""
    graph = losses.graph_of(call.receiver or call.argument(0, "tensors"))
    models = graph.models.modules if graph else frozenset()
    passed = [engine for symbol, engine in engines.items() if symbol.key in models]
    if len(passed) == 1 and call.receiver and not call.arguments:
        return _backward(run, passed[0], call.receiver, run.spelling(-1))
    if passed or not models:
        run.emit_unknown(May.SCALE)
    return None


def _backward(
    run: Run,
    engine: _Engine,
    loss: Value | None,
    spelling: nodes.Expression | None,
    *,
    divides: bool = True,
) -> Value:
    counter = engine.counter
    pytorch.backward(run, loss, spelling, divisor=counter.quantity if counter and divides else None)
    if not (counter and engine.obeys_zero_grad):
        run.emit_unknown(May.READ if counter else May.ANYTHING, reason=engine.reason)
    return NONE


def _is_engine(run: Run, symbol: Symbol) -> bool:
    uses = roles.uses_of(run, symbol)
    return "step" in uses and (symbol.is_named(names.model) or symbol.is_named(names.engine))


def _initialize(run: Run, call: Invocation) -> Value:
    model, given = call.argument(1, "model"), call.argument(2, "optimizer")
    symbol = Symbol(run.distinct_key("engine"), name="model")
    owned = roles.parameters_of([symbol, *([model] if isinstance(model, Symbol) else [])])
    optimizer = roles.optimizer_of(run, given, certain=True) if isinstance(given, Symbol) else None
    engine = run.state(_DeepSpeedState).engines[symbol] = _Engine(Optimizer(owned))
    named = call.keywords.get("config") or call.keywords.get("config_params")
    config, engine.reason = settings_files.library_config(run, named)
    if config and (length := window_length(config)):
        engine.counter = windowing.counter_of(run, length, _LENGTH)
        engine.stage = _stage(run, config)
    wrapped = Symbol(f"{symbol.key}.optimizer", name="optimizer")
    wrapped.role = engine.optimizer if engine.obeys_zero_grad else optimizer
    scheduler = call.keywords.get("lr_scheduler") or run.unknown()
    if isinstance(scheduler, Symbol) and (role := roles.scheduler_of(run, scheduler)):
        scheduler.role = engine.scheduler = replace(role, optimizer=engine.optimizer)
    return ListValue([symbol, wrapped, Symbol(f"{symbol.key}.loader", name="loader"), scheduler])


def _stage(run: Run, config: DictValue) -> float | None:
    zero = config.get("zero_optimization")
    stage = zero.get("stage") if isinstance(zero, DictValue) else zero
    level = as_number(run, stage or Number.literal(0)).quantity
    return level.default if config.complete and level else None


def _method(run: Run, engine: _Engine, call: Invocation) -> Value | None:
    counter = engine.counter
    match call.name:
        case "backward":
            divides = call.keywords.get("scale_wrt_gas") != Constant(False)
            return _backward(
                run, engine, call.argument(0, "loss"), run.spelling(0), divides=divides
            )
        case "scale":  # for half precision, and undone before the update
            return call.argument(0, "loss")
        case "step":
            _step(run, engine)
            return NONE
        case "zero_grad":
            if engine.uses_gradients:
                run.emit(Clear(run.here(), engine.optimizer))
            return NONE
        case "is_gradient_accumulation_boundary" if counter:
            period = counter.period(run)
            return Condition(counter.closes(run, ahead=1), periods=(period,) if period else ())
        case "set_gradient_accumulation_boundary":
            engine.counter = None
            return NONE
        case "gradient_accumulation_steps":
            length = opaque_calls.result_of(run, call)
            engine.counter = counter or windowing.counter_of(run, length, _LENGTH)
            return engine.counter.length
    return None


def _step(run: Run, engine: _Engine) -> None:
    counter = engine.counter
    period = counter.period(run) if counter else None
    if counter and period:
        run.emit(EngineStep(run.here()))
        counter.count += 1
        if not counter.closes(run):
            return
    with windowing.guarded(run, windowing.guard_here(run, period)):
        run.emit(Step(run.here(), engine.optimizer, run.spelling(-1)))
        run.emit(Clear(run.here(), engine.optimizer))
        if engine.scheduler:
            run.emit(SchedulerStep(run.here(), engine.scheduler))
