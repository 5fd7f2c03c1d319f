"""Once ACC203's fix is applied, a loop that accumulates trains like the large batch."""

from dataclasses import replace
from textwrap import dedent

import pytest
from commands import accumlint, write

from .runs import BATCH, STEPS, assert_alike, assert_lints_clean, trained
from .test_token_weights import SETUP

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_scratch_directory")]

ACCELERATE = """
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=accum)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
"""
BY_HAND = {
    "a guard that flushes, and a clip": """
        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                (loss / accum).backward()
                if (i + 1) % accum == 0 or i + 1 == len(loader):
                    nn.utils.clip_grad_norm_(model.parameters(), 0.3)
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    "a division of its own": """
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            loss = loss / accum
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    "a divided loss that is logged": """
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            loss /= accum
            loss.backward()
            print(loss.item())
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    "a flush after the loop": """
        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if len(loader) % accum:
                nn.utils.clip_grad_norm_(model.parameters(), 1e9)
                optimizer.step()
                optimizer.zero_grad()
        """,
    "an inner loop and a scaler": """
        it = iter(DataLoader(TensorDataset(X.repeat(2, 1), Y.repeat(2, 1)), batch_size))
        scaler = torch.amp.GradScaler("cpu")
        for step in range(6):
            optimizer.zero_grad()
            for _ in range(accum):
                x, y = next(it)
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD) / accum
                scaler.scale(loss).backward()
            print(loss.item() * accum)
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 0.3)
            scaler.step(optimizer)
            scaler.update()
        """,
    "an early continue": """
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            (loss / accum).backward()
            if (i + 1) % accum and i + 1 < len(loader):
                continue
            print(model[0].weight.grad.norm().item())
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a step that the gradients' norm may skip": """
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            (loss / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                norm = sum(p.grad.norm() for p in model.parameters())
                if norm < 5:
                    optimizer.step()
                optimizer.zero_grad()
        """,
    "a masked mean": """
        for i, (x, y) in enumerate(loader):
            mask = y != PAD
            losses = F.cross_entropy(model(x).mT, y, reduction="none")
            ((losses * mask).sum() / mask.sum() / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    "either arm of a flag": """
        def train(amp):
            scaler = torch.amp.GradScaler("cpu")
            for i, (x, y) in enumerate(loader):
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                loss = loss / accum
                if amp:
                    scaler.scale(loss).backward()
                else:
                    loss.backward()
                if (i + 1) % accum == 0 or i + 1 == len(loader):
                    if amp:
                        scaler.step(optimizer)
                        scaler.update()
                    else:
                        optimizer.step()
                    optimizer.zero_grad()
        for amp in (True, False):
            train(amp)
        """,
    "a division only for N above 1": """
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            if accum > 1:
                loss = loss / accum
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
}
ACCELERATED = {
    "a clip under sync_gradients": """
        for epoch in range(2):
            for x, y in loader:
                with accelerator.accumulate(model):
                    loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                    accelerator.backward(loss)
                    if accelerator.sync_gradients:
                        accelerator.clip_grad_norm_(model.parameters(), 0.3)
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    "a clip that is optional": """
        def train(clip):
            for x, y in loader:
                with accelerator.accumulate(model):
                    loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                    accelerator.backward(loss)
                    if accelerator.sync_gradients and clip:
                        accelerator.clip_grad_norm_(model.parameters(), clip)
                    optimizer.step()
                    optimizer.zero_grad()
        for clip in (0, 0.3):
            train(clip)
        """,
}
LOOPS = {
    **{name: dedent(loop) for name, loop in BY_HAND.items()},
    **{name: ACCELERATE + dedent(loop) for name, loop in ACCELERATED.items()},
}


def training_of(script, steps):
    """What a loop logs for each micro-batch is not compared."""
    script = script.replace(f"accum = {STEPS}", f"accum = {steps}")
    return replace(trained(script, BATCH // steps), printed=[])


@pytest.mark.parametrize("name", LOOPS)
def test_the_fixed_loop_trains_like_the_large_batch_and_the_faulty_one_does_not(name):
    faulty = f"{SETUP}accum = {STEPS}\n{LOOPS[name]}"
    path = write(faulty.replace("{batch_size}", "12345"))
    accumlint("check", "--select", "ACC203", "--no-cache", "--fix", "--unsafe-fixes", "train.py")
    fixed, large_batch = path.read_text().replace("12345", "{batch_size}"), training_of(faulty, 1)
    assert_alike(training_of(fixed, STEPS), large_batch)
    assert_lints_clean()
    with pytest.raises(AssertionError):
        assert_alike(training_of(faulty, STEPS), large_batch, rtol=1e-2)
