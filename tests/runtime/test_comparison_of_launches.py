"""The comparison with ranks, loader workers, and the libraries' own trainers."""

from functools import partial
from pathlib import Path

import pytest
from commands import accumlint, write

from .test_comparison import compared, script
from .test_verify_script_processes import LOOP, SETUP

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

RANKS = """\
import contextlib
import torch.distributed as dist
dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model)
loader = DataLoader(loader.dataset, 4, sampler=torch.utils.data.DistributedSampler(loader.dataset))
for i, (x, y) in enumerate(loader):
    is_last = (i + 1) % accum == 0
    with contextlib.nullcontext() if {syncs} else model.no_sync():
        (F.cross_entropy(model(x), y) / accum).backward()
    if is_last:
        optimizer.step()
        optimizer.zero_grad()
"""
ACCELERATE = """\
from accelerate import Accelerator
accelerator = Accelerator(gradient_accumulation_steps=accum, cpu=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for x, y in loader:
    with accelerator.accumulate(model):
        accelerator.backward(F.cross_entropy(model(x), y){slip})
        optimizer.step()
        optimizer.zero_grad()
"""
LIGHTNING = """\
import lightning
class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model
    def training_step(self, batch):
        accum = self.trainer.accumulate_grad_batches
        return F.cross_entropy(self.net(batch[0]), batch[1]){slip}
    def validation_step(self, batch):
        self.net(batch[0])
    def configure_optimizers(self):
        return optimizer
trainer = lightning.Trainer(
    accelerator="cpu", accumulate_grad_batches=accum, logger=False, enable_checkpointing=False
)
trainer.fit(Module(), loader, DataLoader(loader.dataset, 8))
"""
TRAINER = """\
import transformers as hf
config = hf.LlamaConfig(
    vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
)
rows = [{{"input_ids": ids, "labels": ids.clone()}} for ids in torch.randint(16, (48, 6))]
for number, row in enumerate(rows):
    row["labels"][2 + number % 4 :] = -100
class Smoothing(hf.Trainer):
    def compute_loss(self, model, inputs, **_):
        logits, labels = model(inputs["input_ids"]).logits, inputs["labels"]
        return F.cross_entropy(logits[:, :-1].mT, labels[:, 1:], label_smoothing=0.1)
arguments = hf.TrainingArguments(
    "out", per_device_train_batch_size=2, gradient_accumulation_steps=accum, use_cpu=True
)
{kind}(hf.LlamaForCausalLM(config), arguments, train_dataset=rows).train()
"""


@pytest.fixture
def forked_with(in_a_fork):
    """The library is imported once, and not for each of the script's runs."""
    return partial(pytest.importorskip, reason="needs the `frameworks` extra")


def test_ranks_find_each_other_in_real_subprocesses():
    note = "open(f'rank {dist.get_rank()} of {dist.get_world_size()}', 'w').close()\nmodel ="
    write(SETUP + RANKS.format(syncs="is_last").replace("model =", note))
    run = accumlint("verify", "train.py", "--no-compare", "--nproc", "2")
    assert (run.exit_code, "No fault seen in 4 updates" in run.stdout) == (0, True), run.output
    assert sorted(path.name for path in Path().glob("rank *")) == ["rank 0 of 2", "rank 1 of 2"]


@pytest.mark.parametrize(("syncs", "verdict"), [("is_last", "same"), ("False", "differs")])
@pytest.mark.usefixtures("in_a_fork")
def test_ranks(syncs, verdict):
    _, comparison, _ = compared(SETUP + RANKS.format(syncs=syncs), "--nproc", "2")
    assert comparison["verdict"] == verdict, comparison
    assert ("drift apart" in comparison["reason"]) == (verdict == "differs")


def test_a_compiled_model_and_a_loader_with_workers():
    compiled = "model = torch.compile(model)\nmodel._orig_mod.train()\n"
    text = script(loop=compiled + LOOP).replace("=4)", "=4, shuffle=True, num_workers=2)")
    status, comparison, _ = compared(text)
    assert (status, comparison["verdict"]) == (0, "same"), comparison


@pytest.mark.parametrize(
    ("library", "loop"),
    [("accelerate", ACCELERATE), ("lightning", LIGHTNING)],
    ids=["accelerate", "lightning"],
)
@pytest.mark.parametrize(("slip", "ratio"), [("", 1), (" / accum", 1 / 3)])
def test_a_library_that_divides(forked_with, library, loop, slip, ratio):
    forked_with(library)
    _, comparison, _ = compared(SETUP + loop.format(slip=slip))
    assert comparison["verdict"] == ("differs" if slip else "same"), comparison
    assert comparison["norm_ratio"] == pytest.approx(ratio, rel=1e-4)


def test_the_hugging_face_trainer(forked_with):
    library = forked_with("transformers")
    assert library.Trainer and library.LlamaForCausalLM
    _, comparison, _ = compared(SETUP + TRAINER.format(kind="hf.Trainer"))
    assert comparison["verdict"] == "same", comparison
    _, comparison, _ = compared(SETUP + TRAINER.format(kind="Smoothing"))
    assert "3 times too large" in comparison["reason"]
    assert comparison["norm_ratio"] == pytest.approx(3, rel=0.3)
