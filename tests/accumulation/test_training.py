"""`accumlint accumulate`, judged by PyTorch: batch B/N with N steps trains like batch B."""

from textwrap import dedent

import pytest

from .runs import BATCH, STEPS, assert_alike, assert_converts, converted, trained

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_scratch_directory")]

# 44 samples end each epoch with a batch of 8, which is a window of two micro-batches.
SETUP = """\
import copy
import itertools
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, OneCycleLR, StepLR
from torch.utils.data import DataLoader, TensorDataset

batch_size = {batch_size}
torch.manual_seed(0)
X, Y = torch.randn(48, 5).double(), torch.randint(3, (48,))
dataset, even_dataset = TensorDataset(X[:44], Y[:44]), TensorDataset(X, Y)
model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)).double()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
"""
ENDLESS = """
def endless(loader):
    while True:
        yield from loader

stream = endless(DataLoader(even_dataset, batch_size=batch_size))
"""

# What a loop prints must stay the same too.
LOOPS_OVER_BATCHES = {
    "clear first": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for epoch in range(2):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x), y)
                loss.backward()
                optimizer.step()
        """,
    "gradients are read after the loop": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        assert all(p.grad.any() for p in model.parameters())
        """,
    "a loop over the optimizers": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            for each in (optimizer,):
                each.step()
                each.zero_grad()
        """,
    "shuffled, and numbered from one": """
        loader = DataLoader(dataset, batch_size=batch_size, shuffle=True)
        for epoch in range(2):
            for step, (x, y) in enumerate(loader, 1):
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
    "scaler, clip, scheduler and average": """
        loader = DataLoader(dataset, batch_size=batch_size)
        scaler = torch.amp.GradScaler("cpu", growth_interval=3)
        scheduler = OneCycleLR(optimizer, 0.3, epochs=2, steps_per_epoch=len(loader))
        ema = torch.optim.swa_utils.AveragedModel(model)
        for epoch in range(2):
            for x, y in loader:
                optimizer.zero_grad(set_to_none=True)
                loss = F.cross_entropy(model(x), y)
                scaler.scale(loss).backward()
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)
                scaler.step(optimizer)
                scaler.update()
                scheduler.step()
                ema.update_parameters(model)
        print(scaler.get_scale(), ema(X).sum().item())
        """,
    "average by hand": """
        loader = DataLoader(dataset, batch_size=batch_size)
        ema_model = copy.deepcopy(model)
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            model.zero_grad()
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                for slow, fast in zip(ema_model.parameters(), model.parameters()):
                    slow.mul_(0.9).add_(fast, alpha=0.1)
        print(ema_model(X).sum().item())
        """,
    "schedule by epoch": """
        def train_epoch(model, loader, optimizer):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x), y)
                loss.backward()
                optimizer.step()

        scheduler = StepLR(optimizer, 1, 0.5)
        for epoch in range(3):
            train_epoch(model, DataLoader(dataset, batch_size=batch_size), optimizer)
            scheduler.step()
        """,
    "schedule sized in another function": """
        def train_epoch(loader, scheduler):
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()

        def main(epochs=2):
            loader = DataLoader(dataset, batch_size=batch_size)
            total_steps = len(loader) * epochs
            scheduler = CosineAnnealingLR(optimizer, T_max=total_steps)
            for epoch in range(epochs):
                train_epoch(loader, scheduler)

        main()
        """,
    "rate from the index": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                done = epoch * len(loader) + i
                for group in optimizer.param_groups:
                    group["lr"] = 0.1 / (1 + done)
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        """,
    "global step with a budget": """
        loader = DataLoader(dataset, batch_size=batch_size)
        global_step, max_steps = 0, 6
        for epoch in range(5):
            for x, y in loader:
                loss = F.cross_entropy(model(x), y)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                global_step += 1
                if global_step % 2 == 0:
                    print(global_step, model(X).sum().item())
                if global_step >= max_steps:
                    break
            if global_step >= max_steps:
                break
        """,
    "running totals": """
        loader = DataLoader(even_dataset, batch_size=batch_size)
        for epoch in range(2):
            total_loss, weighted, correct, running_loss = 0.0, 0.0, 0, 0.0
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                logits = model(x)
                loss = F.cross_entropy(logits, y)
                loss.backward()
                optimizer.step()
                total_loss += loss.item()
                weighted += loss.item() * x.size(0)
                correct += (logits.argmax(1) == y).sum().item()
                running_loss += loss.item()
                if i % 2 == 1:
                    print(running_loss / 2)
                    running_loss = 0.0
            print(total_loss / len(loader), weighted / len(loader.dataset), correct)
        """,
    "sum over samples": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y, reduction="sum")
            loss.backward()
            optimizer.step()
        """,
    "weight penalty": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            optimizer.zero_grad()
            penalty = sum(p.pow(2).sum() for p in model.parameters())
            (F.cross_entropy(model(x), y) + 0.01 * penalty).backward()
            optimizer.step()
        """,
    "mean of roots, times a root of no data": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            optimizer.zero_grad()
            loss = math.sqrt(2) * (model(x) - x[:, :3]).pow(2).sum(1).sqrt().mean()
            loss.backward()
            optimizer.step()
        """,
    "fraction of the epoch": """
        loader = DataLoader(dataset, batch_size=batch_size)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2)
        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                scheduler.step(epoch + i / len(loader))
        """,
    "limit on the batches, and a rate that grows with their size": """
        loader = DataLoader(dataset, batch_size=batch_size)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01 * batch_size)
        for epoch in range(2):
            for i, (x, y) in enumerate(loader):
                if i >= 3:
                    break
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        """,
    "weights and gradients changed by hand": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            for p in model.parameters():
                p.grad = None
                p.data.mul_(0.99)
            F.cross_entropy(model(x), y).backward()
            for p in model.parameters():
                p.grad.add_(p.data, alpha=0.1)
            optimizer.step()
        """,
    "two optimizers": """
        loader = DataLoader(dataset, batch_size=batch_size)
        body_optimizer = torch.optim.SGD(model[0].parameters(), lr=0.1)
        head_optimizer = torch.optim.Adam(model[2].parameters(), lr=0.01)
        for x, y in loader:
            body_optimizer.zero_grad()
            head_optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            body_optimizer.step()
            head_optimizer.step()
        """,
    "update in a method": """
        class Trainer:
            def __init__(self, model, optimizer):
                self.model, self.optimizer, self.step = model, optimizer, 0

            def train_step(self, x, y):
                self.optimizer.zero_grad()
                loss = F.cross_entropy(self.model(x), y)
                loss.backward()
                self.optimizer.step()
                self.step += 1
                return loss.item()

            def fit(self, loader):
                for epoch in range(2):
                    for x, y in loader:
                        self.train_step(x, y)
                print(self.step)

        Trainer(model, optimizer).fit(DataLoader(dataset, batch_size=batch_size))
        """,
    "slices by their start": """
        for epoch in range(2):
            for start in range(0, len(dataset), batch_size):
                x, y = dataset[start : start + batch_size]
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        """,
    "slices by their number": """
        num_batches = len(even_dataset) // batch_size
        for epoch in range(2):
            for k in range(num_batches):
                x, y = even_dataset[k * batch_size : (k + 1) * batch_size]
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        """,
    "generator without a length": """
        def batches():
            yield from zip(X.split(batch_size), Y.split(batch_size))

        for epoch in range(2):
            for x, y in batches():
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        """,
    "either arm of a flag": """
        def train(loader, use_amp):
            scaler = torch.amp.GradScaler("cpu")
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x), y)
                if use_amp:
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    loss.backward()
                    optimizer.step()

        for use_amp in (True, False):
            train(DataLoader(dataset, batch_size=batch_size), use_amp)
        """,
    "weight that is raised after the loss has used it": """
        loader = DataLoader(dataset, batch_size=batch_size)
        kl_weight = 0.1
        for x, y in loader:
            logits = model(x)
            loss = F.cross_entropy(logits, y) + kl_weight * logits.pow(2).mean()
            kl_weight += 0.1
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    "gradient norm read after the step": """
        loader = DataLoader(dataset, batch_size=batch_size)
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            print(model[0].weight.grad.norm().item())
        """,
}
STEP_BUDGETS = {
    "while True in a class": """
        class Trainer:
            def __init__(self, model, optimizer, stream):
                self.model, self.optimizer, self.stream = model, optimizer, stream
                self.step, self.lr = 0, 0.1

            def save(self):
                print(self.step, self.model(X).sum().item())

            def train(self, max_steps):
                while True:
                    x, y = next(self.stream)
                    loss = F.cross_entropy(self.model(x), y)
                    self.optimizer.zero_grad()
                    loss.backward()
                    nn.utils.clip_grad_norm_(self.model.parameters(), 0.2)
                    self.optimizer.step()
                    self.step += 1
                    self.lr *= 0.9
                    for group in self.optimizer.param_groups:
                        group["lr"] = self.lr
                    if self.step % 2 == 0:
                        print(self.step, loss.item())
                    if self.step % 3 == 0:
                        self.save()
                    if self.step >= max_steps:
                        break

        Trainer(model, optimizer, stream).train(7)
        """,
    "range of steps": """
        scheduler = LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
        for step in range(7):
            x, y = next(stream)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            scheduler.step()
            print(step, loss.item())
        """,
    "counter raised first, and a loader that is restarted": """
        loader = DataLoader(even_dataset, batch_size=batch_size)
        batches, step = iter(loader), 0
        while step < 7:
            step += 1
            optimizer.param_groups[0]["lr"] = 0.1 * math.cos(step / 7)
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        print(step)
        """,
    "weight that is annealed between forward and backward": """
        kl_weight = 0.1
        for step in range(6):
            x, y = next(stream)
            logits = model(x)
            loss = F.cross_entropy(logits, y) + kl_weight * logits.pow(2).mean()
            if step > 1:
                kl_weight += 0.1
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    "budget of samples": """
        seen = 0
        while seen < 80:
            x, y = next(stream)
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
            seen += len(x)
        print(seen)
        """,
    "for over an endless stream": """
        step = 0
        for x, y in stream:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            step += 1
            if step % 3 == 0:
                print(step, model(X).sum().item())
            if step == 7:
                break
        """,
}
LOOPS = {
    **{name: dedent(loop) for name, loop in LOOPS_OVER_BATCHES.items()},
    **{name: ENDLESS + dedent(loop) for name, loop in STEP_BUDGETS.items()},
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_converted_loop_trains_like_the_original_and_lints_clean(name):
    assert_converts(SETUP + LOOPS[name])


@pytest.mark.parametrize("name", ["scaler, clip, scheduler and average", "while True in a class"])
@pytest.mark.parametrize("steps", [1, 6])
def test_a_setting_may_have_any_value(name, steps):
    original = f"{SETUP}config = dict(accum={steps})\n{LOOPS[name]}"
    script = converted(original, "config['accum']")
    assert_alike(trained(script, BATCH // steps), trained(original, BATCH))


def test_the_comparison_notices_a_short_window_that_is_divided_by_n():
    original = SETUP + LOOPS["clear first"]
    script = converted(original, str(STEPS)).replace("loss / window_size", f"loss / {STEPS}")
    with pytest.raises(AssertionError, match=r"\['gradients'\]\[3\]"):
        assert_alike(trained(script, BATCH // STEPS), trained(original, BATCH))
