"""The replay's order of training calls is the one that PyTorch is seen to run."""

import sys

import pytest
import torch
from call_order import recorded_order, replayed_order

from accumlint.checker.linter import inspect_source
from accumlint.config.context import Context
from accumlint.runtime.fixture import run_loop, shipped_fixtures
from accumlint.text.source import Source

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
FIXTURES = {fixture.name: fixture for fixture in shipped_fixtures()}
LOOP = """\
import torch
from torch.nn.utils import clip_grad_norm_

def train(model, dataset, device):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    scaler = torch.amp.GradScaler("cpu")
    for inputs, _ in torch.utils.data.DataLoader(dataset, 48):
        (
            scaler.scale(model(inputs).mean())
        ).backward()
        scaler.unscale_(optimizer)
        clip_grad_norm_(
            model.parameters(), 1.0
        )
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
        for parameter in model.parameters():
            parameter.grad = None
"""
ONE_PASS = [
    ("Backward", 11),
    ("Unscale", 12),
    ("Clip", 13),
    ("Step", 16),
    ("ScalerUpdate", 17),
    ("SchedulerStep", 18),
    ("Clear", 20),
]


def recorded(source):
    histories = []
    order = recorded_order(lambda: histories.append(run_loop("loop", source, CPU)), "loop.py")
    return order, histories[0]


def replayed(source):
    def orders(analysis):
        return [replayed_order(timeline, analysis.program) for timeline in analysis.timelines]

    return inspect_source(source, Context(frozenset()), orders)


def opening(order):
    """Up to the second step, with repeats folded: the replay chooses its own N."""
    folded, steps = [], 0
    for call in order:
        folded.append(call)
        for length in range(1, len(folded) // 2 + 1):
            if folded[-length:] == folded[-2 * length : -length]:
                del folded[-length:]
                break
        steps += call[0] == "Step"
        if steps == 2:
            break
    return folded


@pytest.mark.parametrize("name", FIXTURES)
def test_a_fixture_is_replayed_in_the_order_in_which_it_runs(name):
    source = FIXTURES[name].source
    order, history = recorded(source)
    assert order
    # A run that raises is cut short.
    cut = len(order) if history.error else None
    assert opening(order) in [opening(replay[:cut]) for replay in replayed(source)]


def test_each_kind_of_call_is_recorded_once_at_its_line():
    assert recorded(Source(LOOP))[0] == ONE_PASS * 2
    assert replayed(Source(LOOP))[0][: len(ONE_PASS)] == ONE_PASS


def test_another_order_is_told_apart():
    update, schedule = "scaler.update()", "scheduler.step()"
    swapped = LOOP.replace(update, "@").replace(schedule, update).replace("@", schedule)
    assert opening(recorded(Source(swapped))[0]) not in map(opening, replayed(Source(LOOP)))


@pytest.mark.parametrize("name", ["four_faults", "correct_amp_helper", "average_outside_guard"])
def test_recording_does_not_change_the_training(name):
    source = FIXTURES[name].source
    assert recorded(source)[1] == run_loop("loop", source, CPU)


def test_no_hook_outlives_an_interrupted_recording():
    def hooked():
        return (
            torch.autograd.backward,
            torch.nn.Module.__call__,
            torch.nn.Parameter.grad,
            torch.optim.Optimizer.zero_grad,
        )

    before, trace = hooked(), sys.gettrace()

    def run():
        assert all(new is not old for new, old in zip(hooked(), before, strict=True))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recorded_order(run, "loop.py")
    assert (hooked(), sys.gettrace()) == (before, trace)
