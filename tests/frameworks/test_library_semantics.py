"""What the linter knows of each library, in more spellings than the fixtures run.

A case is put together from parts, so that it shows only what sets it apart from its neighbours.
"""

import inspect
import subprocess
import sys
from textwrap import indent

import pytest
import torch
from commands import accumlint
from rules.harness import Case, cases

from accumlint.frameworks.tensors import _BEFORE_REDUCTION

from .libraries import LOOPBACK

IMPORTS = """\
import deepspeed
import torch
import torch.nn.functional as F
from accelerate import Accelerator, DeepSpeedPlugin
from accelerate.utils import DummyOptim
from lightning.fabric import Fabric
from lightning.fabric.strategies import DeepSpeedStrategy, FSDPStrategy
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.optim import swa_utils
"""
OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"
FORWARD = "loss = criterion(model(x), y)"
DIVIDED = "(loss / accum).backward()"
CLOSES = "(i + 1) % accum == 0"
UPDATE = "optimizer.step()", "optimizer.zero_grad()"


def under(header, *lines):
    return "\n".join([f"{header}:", *(indent(line, "    ") for line in lines)])


def loop(setup, *body, imports=IMPORTS):
    return "\n".join([imports, setup, under("for i, (x, y) in enumerate(loader)", *body), ""])


def mended(reason, code, **fix):
    """A faulty case. `safe` or `unsafe` is the text that its fix replaces, and the new text."""
    [(grade, (old, new))] = fix.items()
    text = Case(reason, code).text
    assert text.count(old) == 1
    return Case(reason, code, **{grade: text.replace(old, new)})


GUARDED_UPDATE = under(f"if {CLOSES}", *UPDATE)

# Accelerate

BACKWARD = "accelerator.backward(loss)"
CLIP = "accelerator.clip_grad_norm_(model.parameters(), 1.0)"
GIVEN_N = "gradient_accumulation_steps=accum"
PREPARE = "model, optimizer = accelerator.prepare(model, optimizer)"


def accelerated(arguments, *body, then=PREPARE):
    return loop(f"{OPTIMIZER}\naccelerator = Accelerator({arguments})\n{then}", *body)


def accumulating(*lines):
    return under("with accelerator.accumulate(model)", FORWARD, *lines)


def undivided(reason, code):
    return mended(reason, code, unsafe=("backward(loss)", "backward(loss / accum)"))


def divided_twice(reason, code):
    return mended(reason, code, unsafe=("(loss / accum)", "(loss)"))


UNDIVIDED = f"{BACKWARD}  # warning: ACC201"
DIVIDED_AGAIN = "accelerator.backward(loss / accum)  # warning: ACC202"

test_assigning_the_window = cases(
    Case(
        "backward divides by the assigned N",
        accelerated(
            "",
            *(FORWARD, BACKWARD, GUARDED_UPDATE),
            then=f"{PREPARE}\naccelerator.gradient_accumulation_steps = accum",
        ),
    ),
    Case(
        "N is set back to 1, and the loop divides",
        accelerated(
            GIVEN_N,
            *(FORWARD, "accelerator.backward(loss / accum)", GUARDED_UPDATE),
            then=f"{PREPARE}\naccelerator.gradient_accumulation_steps = 1",
        ),
    ),
    Case(
        "N changes as training goes on",
        accelerated(
            "",
            "accelerator.gradient_accumulation_steps = ramp(i)",
            *(FORWARD, BACKWARD, GUARDED_UPDATE),
        ),
    ),
    undivided(
        "another object has the attribute",
        accelerated(
            "",
            *(FORWARD, UNDIVIDED, GUARDED_UPDATE),
            then=f"{PREPARE}\nconfig.gradient_accumulation_steps = accum",
        ),
    ),
)

test_assigning_the_flag = cases(
    *(
        Case(reason, accelerated(GIVEN_N, setting, FORWARD, BACKWARD, *UPDATE))
        for reason, setting in {
            "through a variable": f"closes = {CLOSES}\naccelerator.sync_gradients = closes",
            "with a flush": f"accelerator.sync_gradients = {CLOSES} or i + 1 == len(loader)",
            "on the shared state": f"accelerator.gradient_state.sync_gradients = {CLOSES}",
            "by the state's method": f"accelerator.gradient_state._set_sync_gradients({CLOSES})",
            "in two arms": under(f"if {CLOSES}", "accelerator.sync_gradients = True")
            + "\n"
            + under("else", "accelerator.sync_gradients = False"),
        }.items()
    ),
    Case(
        "to what cannot be read",
        accelerated(GIVEN_N, "accelerator.sync_gradients = is_due(x)", FORWARD, BACKWARD, *UPDATE),
        unread=True,
    ),
    Case(
        "to flush under accumulate",
        accelerated(
            GIVEN_N,
            accumulating(
                under("if i + 1 == len(loader)", "accelerator.sync_gradients = True"),
                *(BACKWARD, *UPDATE),
            ),
        ),
    ),
    Case(
        "one micro-batch early",
        accelerated(
            GIVEN_N,
            "accelerator.sync_gradients = i % accum == 0",
            *(FORWARD, BACKWARD, "optimizer.step()  # warning: ACC104", "optimizer.zero_grad()"),
        ),
        no_fix=True,
    ),
    mended(
        "it does not gate the clip",
        accelerated(
            GIVEN_N,
            f"accelerator.sync_gradients = {CLOSES}",
            *(FORWARD, BACKWARD, f"{CLIP}  # error: ACC301", *UPDATE),
        ),
        safe=(CLIP, f"if accelerator.sync_gradients:\n        {CLIP}"),
    ),
)

test_a_window_left_to_the_launcher = cases(
    Case("it may be the loop's N", accelerated("", accumulating(BACKWARD, GUARDED_UPDATE))),
    Case(
        "it may be 1, and the loop divides",
        accelerated("", accumulating("accelerator.backward(loss / accum)", GUARDED_UPDATE)),
    ),
    Case(
        "it may be 1, and each clip is whole",
        accelerated("", accumulating(BACKWARD, CLIP, *UPDATE)),
    ),
    Case(
        "it may gate the step beside a guarded clip",
        accelerated("", accumulating(BACKWARD, under(f"if {CLOSES}", CLIP), *UPDATE)),
    ),
    mended(
        "nothing clears, whatever it is",
        accelerated("", accumulating(f"{BACKWARD}  # error: ACC102", "optimizer.step()")),
        safe=("optimizer.step()", "optimizer.step()\n        optimizer.zero_grad()"),
    ),
    undivided(
        "without accumulate, the launcher is not asked",
        accelerated("", FORWARD, UNDIVIDED, GUARDED_UPDATE),
    ),
)

test_preparing_one_object = cases(
    *(
        Case(
            arguments,
            accelerated(
                GIVEN_N,
                accumulating(BACKWARD, *UPDATE),
                then="model = accelerator.prepare(model)\n"
                f"optimizer = accelerator.prepare_optimizer({arguments})",
            ),
        )
        for arguments in (
            "optimizer, False",
            "optimizer=optimizer",
            "device_placement=False, optimizer=optimizer",
        )
    ),
    Case(
        "only the model",
        accelerated(
            GIVEN_N,
            accumulating(BACKWARD, "optimizer.step()  # error: ACC103", "optimizer.zero_grad()"),
            then="model = accelerator.prepare_model(model=model)",
        ),
        no_fix=True,
    ),
)

UNSYNCED_FORWARD = under("with accelerator.no_sync(model)", FORWARD)
TRIGGER = "accelerator.trigger_sync_in_backward(model)"

test_triggering_a_sync = cases(
    Case(
        "on the last micro-batch",
        accelerated(
            GIVEN_N,
            UNSYNCED_FORWARD,
            under(f"with {TRIGGER} if {CLOSES} else nullcontext()", BACKWARD),
            GUARDED_UPDATE,
        ),
    ),
    Case(
        "FSDP decides in the backward pass, and has no use for DDP's switch",
        accelerated(
            f"{GIVEN_N}, fsdp_plugin=plugin",
            UNSYNCED_FORWARD,
            f"{BACKWARD}  # note: ACC604",
            GUARDED_UPDATE,
        ),
        no_fix=True,
    ),
    Case(
        "never",
        accelerated(GIVEN_N, UNSYNCED_FORWARD, f"{BACKWARD}  # error: ACC605", GUARDED_UPDATE),
        no_fix=True,
    ),
    Case(
        "on every micro-batch",
        accelerated(
            GIVEN_N,
            UNSYNCED_FORWARD,
            under(f"with {TRIGGER}", f"{BACKWARD}  # note: ACC604"),
            GUARDED_UPDATE,
        ),
        no_fix=True,
    ),
    select=("ACC604",),
)

PLUGIN = f"deepspeed_plugin=DeepSpeedPlugin({GIVEN_N})"
SCHEDULER = "scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))"
EARLY_CLEAR = "optimizer.zero_grad()", BACKWARD, "optimizer.step()"

test_deepspeed_under_accelerate = cases(
    Case("the engine steps and clears", accelerated(PLUGIN, accumulating(BACKWARD))),
    Case(
        "a guard around calls that do nothing",
        accelerated(PLUGIN, FORWARD, BACKWARD, under("if i % accum == 0", *UPDATE)),
    ),
    Case(
        "the plugin is out of sight",
        accelerated(f"{GIVEN_N}, deepspeed_plugin=plugin", accumulating(*EARLY_CLEAR)),
    ),
    Case(
        "a file's N replaces the Accelerator's",
        accelerated(
            f'{GIVEN_N}, deepspeed_plugin=DeepSpeedPlugin(hf_ds_config="ds.json")',
            accumulating("accelerator.backward(loss / accum)", *UPDATE),
        ),
    ),
    *(
        Case(
            reason,
            accelerated(
                'deepspeed_plugin=DeepSpeedPlugin(hf_ds_config="ds.json")',
                accumulating(*EARLY_CLEAR, "scheduler.step()"),
                then=f"{other}{SCHEDULER}\n"
                "model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)",
            ),
        )
        for reason, other in {
            "a file's N may be 1": "",
            "a second Accelerator shares the backend": "other = Accelerator()\n",
        }.items()
    ),
    Case(
        "the launcher's plugin is given N",
        accelerated(
            "",
            accumulating(*EARLY_CLEAR),
            then="config = accelerator.state.deepspeed_plugin.deepspeed_config\n"
            f'config["gradient_accumulation_steps"] = accum\n{PREPARE}',
        ),
    ),
    Case(
        "only DeepSpeed takes a DummyOptim",
        accelerated(
            GIVEN_N,
            accumulating(*EARLY_CLEAR),
            then=f"optimizer = DummyOptim(model.parameters())\n{PREPARE}",
        ),
    ),
    divided_twice(
        "the engine takes the Accelerator's N",
        accelerated(
            f"{GIVEN_N}, deepspeed_plugin=DeepSpeedPlugin(zero_stage=2)",
            accumulating(DIVIDED_AGAIN, *UPDATE),
        ),
    ),
    mended(
        "the engine steps a prepared scheduler once per update",
        accelerated(
            PLUGIN,
            accumulating(f"{BACKWARD}  # warning: ACC403", *UPDATE, "scheduler.step()"),
            then=f"{SCHEDULER}\n"
            "model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)",
        ),
        unsafe=(
            SCHEDULER,
            "updates_per_epoch = (len(loader) + accum - 1) // accum\n"
            + SCHEDULER.replace("len(loader)", "updates_per_epoch"),
        ),
    ),
    undivided(
        "None is no plugin",
        accelerated("deepspeed_plugin=None", FORWARD, UNDIVIDED, GUARDED_UPDATE),
    ),
)

# DeepSpeed and Fabric


def config(length):
    return f'{{"gradient_accumulation_steps": {length}, "zero_optimization": {{"stage": 2}}}}'


def on_engine(length, *body):
    setup = f"engine, _, _, _ = deepspeed.initialize(model=model, config={config(length)})"
    return loop(setup, "loss = criterion(engine(x), y)", *body)


test_a_plain_backward_through_an_engine = cases(
    Case(
        "scaled by the engine", on_engine("accum", "engine.scale(loss).backward()", "engine.step()")
    ),
    Case("as a function", on_engine("accum", "torch.autograd.backward(loss)", "engine.step()")),
    mended(
        "the engine's N is 1",
        on_engine(1, "loss.backward()  # warning: ACC201", under(f"if {CLOSES}", "engine.step()")),
        unsafe=("loss.backward()", DIVIDED),
    ),
)


def on_fabric(strategy, *body):
    setup = (
        f"fabric = Fabric(strategy={strategy})\nmodel, optimizer = fabric.setup(model, optimizer)"
    )
    return loop(f"{OPTIMIZER}\n{setup}", *body, GUARDED_UPDATE)


NEVER_SYNCED = "with fabric.no_backward_sync(model)"

test_fabrics_strategies = cases(
    *(
        Case(f"{strategy} may divide", on_fabric(strategy, FORWARD, "fabric.backward(loss)"))
        for strategy in (
            f"DeepSpeedStrategy(config={config('accum')})",
            'DeepSpeedStrategy(config="ds.json")',
            '"deepspeed"',
            '"deepspeed_stage_3_offload"',
        )
    ),
    Case(
        "DeepSpeed ignores no_backward_sync",
        on_fabric('"deepspeed"', under(NEVER_SYNCED, FORWARD, "fabric.backward(loss)")),
    ),
    Case(
        "FSDP decides in the backward pass",
        on_fabric("FSDPStrategy()", under(NEVER_SYNCED, FORWARD), "fabric.backward(loss / accum)"),
    ),
    *(
        undivided(
            f"{strategy} does not divide",
            on_fabric(strategy, FORWARD, "fabric.backward(loss)  # warning: ACC201"),
        )
        for strategy in (f"DeepSpeedStrategy(config={config(1)})", '"ddp"', "args.strategy")
    ),
)

# PyTorch

SCALED = "scaler.scale(loss / accum).backward()"
SCALER_STEP = under(f"if {CLOSES}", "scaler.step(optimizer)", "optimizer.zero_grad()")


def scaled(scaler, *body):
    return loop(f"{OPTIMIZER}\nscaler = {scaler}", FORWARD, *body)


test_a_scaler_that_is_off = cases(
    *(
        Case(
            scaler,
            scaled(scaler, SCALED, "scaler.unscale_(optimizer)", SCALER_STEP, "scaler.update()"),
        )
        for scaler in (
            "torch.cuda.amp.GradScaler(enabled=False)",
            "torch.cuda.amp.GradScaler(1024, 2, 0.5, 100, False)",
            'torch.amp.GradScaler("cuda", 1024, 2, 0.5, 100, False)',
            "ShardedGradScaler(enabled=False)",
        )
    ),
    *(
        mended(
            f"{scaler} may be on",
            scaled(scaler, SCALED, SCALER_STEP, "scaler.update()  # error: ACC304"),
            safe=(
                "optimizer.zero_grad()\n    scaler.update()",
                "scaler.update()\n        optimizer.zero_grad()",
            ),
        )
        for scaler in ("torch.amp.GradScaler(enabled=args.amp)", "ShardedGradScaler()")
    ),
)


def asking(call, backward):
    update = call, "scaler.step(optimizer)", "scaler.update()", "optimizer.zero_grad()"
    return scaled("torch.amp.GradScaler()", backward, under(f"if {CLOSES}", *update))


test_a_scalers_other_methods = cases(
    *(
        mended(
            f"{call} hides no division",
            asking(call, "scaler.scale(loss).backward()  # warning: ACC201"),
            unsafe=("scale(loss)", "scale(loss / accum)"),
        )
        for call in (
            "overflows = scaler._found_inf_per_device(optimizer).values()",
            "scaler._check_inf_per_device(optimizer)",
            "scaler.set_growth_interval(scaler.get_growth_interval() + 1)",
        )
    ),
    Case(
        "this one does rescale",
        asking(
            "scaler._unscale_grads_(optimizer, share, found, True)", "scaler.scale(loss).backward()"
        ),
    ),
)


def averaged(arguments, marker=""):
    setup = f"average = swa_utils.AveragedModel({arguments})"
    return loop(
        setup, FORWARD, DIVIDED, GUARDED_UPDATE, f"average.update_parameters(model){marker}"
    )


test_averaged_model = cases(
    *(
        Case(f"equal with {arguments}", averaged(arguments))
        for arguments in (
            "model, device, None",
            "model, multi_avg_fn=swa_utils.get_swa_multi_avg_fn()",
        )
    ),
    *(
        mended(
            f"decaying with {arguments}",
            averaged(arguments, "  # warning: ACC404"),
            unsafe=(
                "optimizer.zero_grad()\n    average.update_parameters(model)",
                "average.update_parameters(model)\n        optimizer.zero_grad()",
            ),
        )
        for arguments in ("model, device, decayed", "model, avg_fn=swa_utils.get_ema_avg_fn()")
    ),
)


RUNNABLE = """\
import torch
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
model, criterion, accum = torch.nn.Linear(4, 1), torch.nn.MSELoss(), 4
loader = torch.utils.data.DataLoader([(torch.randn(4), torch.randn(1)) for _ in range(32)])
average = torch.optim.swa_utils.AveragedModel(model)
"""


@pytest.mark.parametrize(
    ("scaler", "says"),
    [('ShardedGradScaler("cpu")', "ACC304"), ("ShardedGradScaler(enabled=False)", "No fault seen")],
)
@pytest.mark.usefixtures("in_a_fork")
def test_a_watched_run_agrees_on_scalers_and_averages(scaler, says, tmp_path, monkeypatch):
    step = SCALER_STEP, "scaler.update()", "average.update_parameters(model)"
    body = FORWARD, SCALED, "scaler.unscale_(optimizer)", *step
    script = tmp_path / "train.py"
    script.write_text(loop(f"{OPTIMIZER}\nscaler = {scaler}", *body, imports=RUNNABLE))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    done = accumlint("verify", str(script))
    assert says in done.stdout, done.stdout + done.stderr


def reduced(loss, marker=""):
    return loop("", f"loss = {loss}", f"loss.backward(){marker}", GUARDED_UPDATE)


test_positional_reductions = cases(
    *(
        Case(loss, reduced(loss))
        for loss in (
            "torch.nn.MSELoss(False)(model(x), y)",
            "torch.nn.MSELoss(args.average)(model(x), y)",
            'torch.nn.SmoothL1Loss(reduction="sum")(model(x), y)',
            'torch.nn.HuberLoss("sum")(model(x), y)',
            "torch.nn.CrossEntropyLoss(weights, False)(model(x), y)",
            'F.l1_loss(model(x), y, None, None, "sum")',
            "F.nll_loss(model(x), y, None, False)",
        )
    ),
    *(
        mended(loss, reduced(loss, "  # warning: ACC201"), unsafe=("loss.backward()", DIVIDED))
        for loss in (
            "torch.nn.MSELoss(True)(model(x), y)",
            "torch.nn.CrossEntropyLoss(weights)(model(x), y)",
            "F.cross_entropy(model(x), y, weights)",
            "F.margin_ranking_loss(model(x), other, y, 0.5)",
        )
    ),
)


@pytest.mark.parametrize(("name", "count"), _BEFORE_REDUCTION.items())
def test_the_reductions_position_is_pytorchs(name, count):
    is_class = name[0].isupper()
    loss = getattr(torch.nn if is_class else torch.nn.functional, name)
    parameters = list(inspect.signature(loss).parameters)[0 if is_class else 2 :]
    reducing = [p for p in parameters if p in ("size_average", "reduce", "reduction")]
    assert parameters.index(reducing[0]) == count


FSDP = "from torch.distributed.fsdp import fully_shard"
DDP = "model = torch.nn.parallel.DistributedDataParallel(model)"


def wrapped(setup, *between, imports=FSDP):
    body = FORWARD, f"{DIVIDED}  # note: ACC604", *between, GUARDED_UPDATE
    return loop(setup, *body, imports=f"import torch\n{imports}")


test_the_switch_that_a_fix_sets = cases(
    mended(
        "FSDP2's",
        wrapped("fully_shard(model)"),
        unsafe=(FORWARD, f"model.set_requires_gradient_sync({CLOSES})\n    {FORWARD}"),
    ),
    mended(
        "DDP's, which an unwrapped model tolerates",
        wrapped(under("if args.distributed", DDP), imports=""),
        unsafe=(FORWARD, f"model.require_backward_grad_sync = {CLOSES}\n    {FORWARD}"),
    ),
    *(
        Case(f"none if {reason}", code, no_fix=True)
        for reason, code in {
            "the model may be unsharded": wrapped(under("if args.shard", "fully_shard(model)")),
            "only a part is sharded": wrapped("fully_shard(model.encoder)"),
            "a helper may return first": wrapped(
                under("def shard(net)", under("if single", "return"), "fully_shard(net)")
                + "\n_ = shard(model)"
            ),
            "a setting chooses the wrapper": wrapped(
                under("if args.replicate", DDP) + "\n" + under("else", "fully_shard(model)")
            ),
            "partial sums are read": wrapped("fully_shard(model)", "print(model.w.grad.norm())"),
        }.items()
    ),
    select=("ACC604",),
)


def test_accumulate_gives_fsdp_no_ddp_switch(tmp_path):
    setup = f"fully_shard(model)\n{OPTIMIZER}\nloader = torch.utils.data.DataLoader(data, 32)"
    script = tmp_path / "train.py"
    script.write_text(
        loop(setup, FORWARD, "loss.backward()", *UPDATE, imports=f"import torch\n{FSDP}")
    )
    command = [sys.executable, "-m", "accumlint", "accumulate", "--steps=4", "--diff", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "accum_steps" in done.stdout, done.stderr
    assert "require_backward_grad_sync" not in done.stdout


# Gluon


def on_gluon(optimizer='"sgd"', loss="L2Loss()", inputs="net(x), y", marker=""):
    setup = (
        'net.collect_params().setattr("grad_req", "add")\n'
        f"trainer = gluon.Trainer(net.collect_params(), {optimizer})\n"
        f"loss_fn = gluon.loss.{loss}"
    )
    return loop(
        setup,
        under("with autograd.record()", f"loss = loss_fn({inputs})"),
        f"loss.backward(){marker}",
        under(f"if {CLOSES}", "trainer.step(x.shape[0])", "net.collect_params().zero_grad()"),
        imports="import mxnet as mx\nfrom mxnet import autograd, gluon",
    )


test_gluons_other_factors = cases(
    Case("options by keyword", on_gluon('"sgd", optimizer_params={"rescale_grad": 1 / accum}')),
    Case("options out of sight", on_gluon('"sgd", options')),
    Case("an optimizer object", on_gluon("mx.optimizer.SGD(rescale_grad=1 / accum)")),
    Case("a positional weight", on_gluon(loss="L2Loss(1 / accum)")),
    Case("a weight for each sample", on_gluon(inputs="net(x), y, shares")),
    *(
        mended(
            reason,
            on_gluon(**parts, marker="  # warning: ACC201"),
            unsafe=("x.shape[0]", "x.shape[0] * accum"),
        )
        for reason, parts in {
            "a rescale_grad of 1": {"optimizer": '"sgd", {"rescale_grad": 1.0}'},
            "an optimizer without one": {"optimizer": "mx.optimizer.SGD(momentum=0.9)"},
            "a weight of 1": {"loss": "L2Loss(weight=1.0)"},
            "a third tensor that is no weight": {"loss": "TripletLoss()", "inputs": "net(x), y, z"},
        }.items()
    ),
)
