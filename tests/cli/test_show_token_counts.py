"""`accumlint show`: the verdict on a window that is divided by its count of tokens."""

from textwrap import dedent

import pytest
from commands import accumlint, write

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

IMPORTS = "import torch.distributed as dist\nimport torch.nn.functional as F\n"
BY_THE_COUNT = "a sum, divided by the count of the whole window"

COUNTED_AHEAD = """
for step in range(steps):
    window = [next(batches) for _ in range(accum)]
    tokens = sum((y != -100).sum() for _, y in window)
    {sharing}
    for x, y in window:
        loss = {loss}
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
COUNTED_AFTERWARDS = """
tokens = 0
for i, (x, y) in enumerate(loader):
    count = (y != -100).sum()
    tokens += count
    loss = {loss}
    loss.backward()
    if (i + 1) % accum == 0:
        {sharing}
        {division}
        optimizer.step()
        optimizer.zero_grad()
        tokens = 0
"""
SUM = 'F.cross_entropy(model(x), y, reduction="sum")'
MEAN = "F.cross_entropy(model(x), y)"
EACH_GRADIENT = "for p in model.parameters(): "


def scaling(script):
    """The state of the one verdict on scaling, and its reason."""
    run = accumlint("show", str(write(IMPORTS + dedent(script), "train.py")))
    assert run.exit_code == 0, run.output
    (verdict,) = (line for line in run.stdout.splitlines() if " scaling" in line)
    state, _, rest = verdict.partition(" scaling")
    return state.strip(), rest.partition(": ")[2]


@pytest.mark.parametrize(
    ("loss", "sharing"),
    [
        pytest.param(f"{SUM} / tokens", "", id="sums"),
        pytest.param(f"{MEAN} * (y != -100).sum() / tokens", "", id="weighted means"),
        pytest.param(
            f"{SUM} * dist.get_world_size() / tokens", "dist.all_reduce(tokens)", id="across ranks"
        ),
        pytest.param("model(x, labels=y, num_items_in_batch=tokens).loss", "", id="by the model"),
    ],
)
def test_a_count_that_is_taken_ahead_is_right(loss, sharing):
    assert scaling(COUNTED_AHEAD.format(loss=loss, sharing=sharing)) == ("right", BY_THE_COUNT)


@pytest.mark.parametrize(
    ("loss", "division"),
    [
        pytest.param(SUM, EACH_GRADIENT + "p.grad /= tokens", id="by hand"),
        pytest.param(f"{MEAN} * count", "scale_grads(model, 1 / tokens)", id="by a helper"),
    ],
)
def test_gradients_that_are_divided_afterwards_are_right(loss, division):
    script = COUNTED_AFTERWARDS.format(loss=loss, sharing="", division=division)
    assert scaling(script) == ("right", BY_THE_COUNT)


def test_gradients_that_are_divided_by_the_count_of_all_ranks_are_right():
    division = EACH_GRADIENT + "p.grad.mul_(dist.get_world_size() / tokens)"
    sharing = "dist.all_reduce(tokens)"
    state, _ = scaling(COUNTED_AFTERWARDS.format(loss=SUM, sharing=sharing, division=division))
    assert state == "right"


def test_a_count_is_right_once_accelerates_own_division_is_cancelled():
    script = f"""
    from accelerate import Accelerator

    accelerator = Accelerator(gradient_accumulation_steps=accum)
    model, optimizer = accelerator.prepare(model, optimizer)
    for step in range(steps):
        window = [next(batches) for _ in range(accum)]
        tokens = accelerator.gather(sum((y != -100).sum() for _, y in window)).sum().item()
        for x, y in window:
            with accelerator.accumulate(model):
                accelerator.backward({SUM} * accum * accelerator.num_processes / tokens)
                optimizer.step()
                optimizer.zero_grad()
    """
    assert scaling(script) == ("right", BY_THE_COUNT)


def test_a_second_division_is_faulty():
    state, reason = scaling(COUNTED_AHEAD.format(loss=f"{SUM} / tokens / accum", sharing=""))
    assert state == "faulty"
    assert reason.startswith("ACC202 the loss is divided by its window's count and again")


def test_means_that_are_divided_by_a_count_of_tokens_are_not_called_right():
    script = f"""
    tokens = 0
    for i, (x, y) in enumerate(loader):
        tokens += (y != -100).sum()
        {MEAN}.backward()
        if (i + 1) % accum == 0:
            {EACH_GRADIENT}p.grad /= tokens
            optimizer.step()
            optimizer.zero_grad()
            tokens = 0
    """
    assert scaling(script)[0] == "not judged"


def test_a_sum_that_is_divided_by_the_trainers_count_is_right():
    script = """
    class Tuner(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            logits = model(inputs["input_ids"]).logits
            return F.cross_entropy(logits, inputs["labels"], reduction="sum") / num_items_in_batch

    args = TrainingArguments(gradient_accumulation_steps=8)
    Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
    """
    assert scaling(script) == ("right", BY_THE_COUNT)
