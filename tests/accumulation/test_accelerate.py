"""An Accelerate loop hands its window to `accelerator.accumulate`, and trains as it did."""

from textwrap import dedent

import pytest
from commands import accumlint, write

from .runs import assert_converts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_scratch_directory")]

# 44 samples end each epoch with a window of two micro-batches.
SETUP = """\
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, OneCycleLR
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(44, 5).double(), torch.randint(3, (44,))
loader = DataLoader(TensorDataset(X, Y), batch_size={batch_size})
model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)).double()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
accelerator = Accelerator(cpu=True)
"""
PREPARE = "model, optimizer, loader = accelerator.prepare(model, optimizer, loader)\n"
PLAIN = """
for epoch in range(2):
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        accelerator.backward(loss)
        optimizer.step()
"""
SCHEDULED = """
scheduler = accelerator.prepare(SCHEDULER)
steps = 0
for epoch in range(2):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        steps += 1
        if steps % 2 == 0:
            print(steps, scheduler.get_last_lr()[0])
"""
LOOPS = {
    "clear first": PLAIN,
    "the model clears": PLAIN.replace("        optimizer.zero_grad()\n", "")
    + "        model.zero_grad()\n",
    "a sum": PLAIN.replace("y)\n", "y, reduction='sum')\n"),
    "a mean over tokens": PLAIN.replace("y)\n", "y, ignore_index=0)\n")
    + "        print(loss.item())\n",
    "an evaluation between updates": PLAIN.replace(
        "x, y in loader", "i, (x, y) in enumerate(loader)"
    )
    + "        if i % 2 == 0:\n            print(model(X).sum().item())\n",
    "clip, schedule and counter": SCHEDULED.replace(
        "SCHEDULER", "CosineAnnealingLR(optimizer, 2 * len(loader))"
    ),
    "a schedule whose skipped calls Accelerate would count": SCHEDULED.replace(
        "SCHEDULER", "OneCycleLR(optimizer, 0.3, total_steps=20)"
    ),
    "a block that only lacks its number": """
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(F.cross_entropy(model(x), y))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 0.1)
                optimizer.step()
                optimizer.zero_grad()
        """,
    "the update in a helper, and a limit on the batches": """
        def train_step(x, y):
            accelerator.backward(F.cross_entropy(model(x), y))
            optimizer.step()
            optimizer.zero_grad()

        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                if i >= 2:
                    break
                train_step(x, y)
        """,
}
HINDRANCES = {
    "only for a loader that it has prepared": (
        "model, optimizer = accelerator.prepare(model, optimizer)" + PLAIN
    ),
    "it does not pace the clear": PREPARE + PLAIN.replace("optimizer.zero_grad", "model.zero_grad"),
    "the losses of other code": PREPARE
    + dedent("""
        def train_step(x, y):
            accelerator.backward(F.cross_entropy(model(x), y))
            optimizer.step()
            optimizer.zero_grad()

        for x, y in loader:
            train_step(x, y)
        train_step(X, Y)
        """),
    "that a `break` cuts short": PREPARE
    + PLAIN.replace("loader:\n", "loader:\n        if x.isnan().any():\n            break\n"),
    "it would skip the clear": PREPARE + PLAIN + "print(model[0].weight.grad.norm().item())\n",
}


@pytest.mark.parametrize("name", LOOPS)
def test_accelerate_keeps_the_window(name):
    script = assert_converts(SETUP + PREPARE + dedent(LOOPS[name]))
    assert "Accelerator(cpu=True, gradient_accumulation_steps=" in script
    assert script.count("with accelerator.accumulate(model):") == 1
    assert "% accum_steps == 0 or" not in script


@pytest.mark.parametrize("reason", HINDRANCES)
def test_a_guard_is_written_where_accelerate_would_train_differently(reason):
    write(SETUP.replace("{batch_size}", "4") + HINDRANCES[reason])
    assert reason in accumlint("accumulate", "train.py", "--steps", "3", "--diff").stderr
    assert "accumulate(" not in assert_converts(SETUP + HINDRANCES[reason])
