"""Lightning modules.

Under manual optimization `training_step` is the loop's body, and nothing divides, steps or clears
for it. Under automatic optimization the Trainer does all three.
"""

from dataclasses import replace

from accumlint.frameworks import pytorch, windowing
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import roles, storage, streams
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Class,
    Constant,
    DictValue,
    Function,
    Instance,
    Invocation,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import Step, only
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.subjects import Scheduler

_DEEPEST_CONFIG = 4
_LENGTH = "accumulate_grad_batches"


def interpret(run: Run, call: Invocation) -> Value | None:
    receiver = call.receiver
    if (
        receiver
        and call.name == "fit"
        and receiver.made_by
        and _LENGTH in receiver.made_by.keywords
    ):
        return _fit(run, receiver.made_by, call)
    if not isinstance(receiver, Instance):
        return None
    match call.name:
        case "manual_backward":
            loss, is_scaled = call.argument(0, "loss"), run.effects.about(None, _has_a_scaler)
            return pytorch.backward(run, loss, run.spelling(0), is_scaled=is_scaled)
        case "optimizers" | "lr_schedulers":
            held = Symbol(f"{receiver.key}.{call.name}()")
            held.annotation = "Optimizer" if call.name == "optimizers" else "LRScheduler"
            return receiver.attributes.setdefault(f"{call.name}()", held)
        case "clip_gradients":
            limit = call.argument(1, "gradient_clip_val")
            return pytorch.clip(run, call.argument(0, "optimizer"), limit)
        case "toggle_optimizer" | "untoggle_optimizer":
            return NONE
    return None


def _has_a_scaler(effects: Effects, _: None) -> bool:
    """Whether each Trainer in the file is told to use half precision."""
    calls = (call for statement in effects.statements for call in flow.calls(statement))
    trainers = [dict(call.keywords) for call in calls if call.last_name == "Trainer"]
    stated = {getattr(given.get("precision"), "value", None) for given in trainers}
    is_plain = not any("strategy" in given or "plugins" in given for given in trainers)
    devices = {getattr(given.get("accelerator"), "value", None) for given in trainers}
    is_plain &= "cpu" not in devices  # there Lightning takes bfloat16, which needs no scaler
    return is_plain and bool(stated) and stated <= {"16-mixed", "16", 16}


def is_automatic_step(effects: Effects, method: nodes.Def) -> bool:
    owner = method.parent
    if method.name != "training_step" or not isinstance(owner, nodes.ClassDef):
        return False
    is_module = [base.last_name for base in owner.bases] == ["LightningModule"]
    is_manual = "automatic_optimization" in effects.mentioned
    return is_module and not (is_manual or effects.of_call(method) & Effect.TRAINING)


def reads_its_window(effects: Effects, method: nodes.Def) -> bool:
    """Without its Trainer in sight, only such a step can have a fault."""
    named = (name for s in nodes.walk(method.body) for name in nodes.mentioned_names(s))
    return is_automatic_step(effects, method) and _LENGTH in named


def host(run: Run, step: Function, variables: dict[str, Value]) -> None:
    """Replay an automatic step under a Trainer that is out of sight."""
    module = next(iter(variables.values()))
    length = storage.attribute(run, storage.attribute(run, module, "trainer"), _LENGTH)
    run.path.append(step.definition)
    _train(run, replace(step, receiver=module), length)


def is_step(run: Run, owner: Value | None, name: str) -> bool:
    """Whether a method is the body of Lightning's loop, with no other hook that clears."""
    if name != "training_step" or not isinstance(owner, Instance):
        return False
    ancestry = list(owner.of.ancestry())
    bases = {base.name for base in ancestry if isinstance(base, Symbol)}
    hooks = (
        member
        for ancestor in ancestry
        if isinstance(ancestor, Class)
        for hook, member in ancestor.members.items()
        if hook.startswith("on_") and isinstance(member, Function)
    )
    clears = any(run.effects.of_call(hook.definition) & Effect.CLEAR for hook in hooks)
    return bases == {"LightningModule"} and not clears


def begin_step(run: Run, module: Symbol, loop: LoopRun) -> None:
    """`global_step` counts the optimizers' steps, and not the batches."""
    steps = len(only(Step, run.events))
    module.attributes["global_step"] = Number(steps, loop=loop, counts_updates=True)
    run.framework_counters.add("global_step")


def _fit(run: Run, trainer: Invocation, call: Invocation) -> Value | None:
    module = call.argument(0, "model")
    if not isinstance(module, Instance):
        return None
    step = storage.attribute(run, module, "training_step")
    is_manual = module.attributes.get("automatic_optimization") == Constant(False)
    if is_manual or not isinstance(step, Function):
        return None
    length = windowing.configured(run, _LENGTH, trainer.keywords[_LENGTH])
    loader = call.argument(1, "train_dataloaders")
    storage.store(run, storage.attribute(run, module, "trainer"), Constant(_LENGTH), length)
    batches = streams.length_of(run, loader).quantity if loader else None
    _train(run, step, length, batches, _per_update_scheduler(run, module))
    return NONE


def _train(
    run: Run,
    step: Function,
    length: Value,
    batches: Quantity | None = None,
    scheduler: Scheduler | None = None,
) -> None:
    def loss_of_batch(index: Number) -> Value:
        result = run.invoke(Invocation(step, [run.unknown("batch"), index], {}))
        return (
            storage.item(run, result, Constant("loss")) if isinstance(result, DictValue) else result
        )

    counter = windowing.counter_of(run, length, _LENGTH)
    windowing.host(run, counter, loss_of_batch, batches=batches, scheduler=scheduler)


def _per_update_scheduler(run: Run, module: Instance) -> Scheduler | None:
    configure = storage.attribute(run, module, "configure_optimizers")
    pending = [run.invoke(Invocation(configure, [], {}))] if isinstance(configure, Function) else []
    for _ in range(_DEEPEST_CONFIG):
        for value in pending:
            if isinstance(value, DictValue) and value.get("interval") == Constant("step"):
                scheduler = value.get("scheduler")
                return roles.scheduler_of(run, scheduler) if isinstance(scheduler, Symbol) else None
        pending = [part for value in pending for part in value.contents()]
    return None
