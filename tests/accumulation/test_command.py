"""`accumlint accumulate`: what it writes, says and refuses."""

import json
import re
from pathlib import Path
from textwrap import dedent, indent

import pytest
from commands import accumlint, imported_by, notebook_of, write

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

PLAIN = """\
def train(model, loader, optimizer, args):
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()  # the costly part
        optimizer.step()
"""
ACCUMULATING = """\
def train(model, loader, optimizer, args):
    accum_steps = 4
    optimizer.zero_grad()
    for i, (x, y) in enumerate(loader):
        loss = F.cross_entropy(model(x), y)
        window_size = min(accum_steps, len(loader) - i // accum_steps * accum_steps)
        (loss / window_size).backward()  # the costly part
        if (i + 1) % accum_steps == 0 or i + 1 == len(loader):
            optimizer.step()
            optimizer.zero_grad()
"""
TWO_LOOPS = f"{PLAIN}\n\n{PLAIN.replace('def train', 'def tune')}"
FORWARD = "loss = F.cross_entropy(model(x), y)"
TOKEN_MEAN = "loss = F.cross_entropy(model(x), y, ignore_index=0)"
UPDATE = "loss.backward()\noptimizer.step()\noptimizer.zero_grad()"


def loop_of(*lines, header="for i, (x, y) in enumerate(loader):", before=""):
    body = indent("\n".join(lines), " " * 4)
    return "def train(model, loader, optimizer, args):\n" + indent(
        f"{before}\n{header}\n{body}\n".lstrip(), " " * 4
    )


def accumulate(text, *options, steps="4"):
    path = write(text)
    run = accumlint("accumulate", "train.py", "--steps", steps, *options)
    return run, path.read_bytes().decode()


def rewritten(text, *options, steps="4"):
    run, after = accumulate(text, *options, steps=steps)
    assert run.exit_code == 0, run.output
    return after


def test_it_rewrites_the_file_and_says_what_is_left():
    run, after = accumulate(PLAIN)
    assert (run.exit_code, after) == (0, ACCUMULATING)
    assert run.stdout.startswith("Rewrote train.py. Left for you:\n- Divide the batch size by")


def test_diff_writes_nothing_and_keeps_the_advice_out_of_the_patch():
    run, after = accumulate(PLAIN, "--diff")
    assert (run.exit_code, after) == (0, PLAIN)
    assert run.stdout.startswith("--- a/train.py\n+++ b/train.py\n@@")
    new = [line[1:] for line in run.stdout.splitlines(keepends=True)[3:] if line[0] != "-"]
    assert "".join(new) == ACCUMULATING
    assert run.stderr.startswith("Would rewrite train.py. Left for you:\n")


def test_it_does_not_import_torch():
    write(PLAIN)
    modules = imported_by("accumulate", "train.py", "--steps", "4", "--diff")
    assert "libcst" in modules
    assert "torch" not in modules


@pytest.mark.parametrize(("old", "new"), [("\n", "\r\n"), ("    ", "\t"), ("    ", "  ")])
def test_the_layout_of_the_file_is_kept(old, new):
    assert rewritten(PLAIN.replace(old, new)) == ACCUMULATING.replace(old, new)


def test_a_string_is_not_indented_with_its_statement():
    message = 'print("""saved\n  at the end""")'
    text = loop_of(FORWARD, UPDATE, "if i % 10 == 0:", "    MESSAGE").replace("MESSAGE", message)
    assert f"\n{' ' * 16}{message}" in rewritten(text)


def test_the_examples_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "accumulate.md").read_text()
    code = r"```python\n(.*?)```"
    examples = re.findall(rf"{code}\s+becomes, with `--steps (\S+)`:\s+{code}", page, re.DOTALL)
    assert len(examples) == 4
    for before, steps, after in examples:
        assert rewritten(before, steps=steps) == after


def test_a_setting_is_used_as_it_is_spelt():
    expected = ACCUMULATING.replace("    accum_steps = 4\n", "").replace("accum_steps", "args.n")
    assert rewritten(PLAIN, steps="args.n") == expected


def test_an_expression_is_computed_once():
    expected = ACCUMULATING.replace("= 4", "= 256 // args.micro")
    assert rewritten(PLAIN, steps="256 // args.micro") == expected


def test_new_names_do_not_hide_the_files_own():
    after = rewritten(PLAIN.replace("args):", "accum_steps, window_size, i):"))
    assert "grad_accum_steps = 4\n" in after
    assert "for batch_idx, (x, y)" in after
    assert "(loss / window_size_2).backward()" in after


def test_a_number_that_two_functions_need_follows_the_imports():
    text = """\
        import torch


        def main(model, loader, optimizer):
            scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
            train(model, loader, optimizer, scheduler)


        """
    after = rewritten(
        dedent(text) + PLAIN.replace("args", "scheduler") + "        scheduler.step()\n"
    )
    assert after.startswith("import torch\n\nACCUM_STEPS = 4\n\n\ndef main(")
    assert "(optimizer, (len(loader) + ACCUM_STEPS - 1) // ACCUM_STEPS)" in after


def test_a_number_stands_beside_its_loop():
    script = dedent(PLAIN.partition("\n")[2])
    text = "if __name__ == '__main__':\n    for epoch in range(9):\n" + indent(script, " " * 8)
    assert "'__main__':\n    accum_steps = 4\n    for epoch" in rewritten(text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x, y", "x, y, window_size=1, should_step=True"),
        ("x, y=(1, ')'),", "x, y=(1, ')'), window_size=1, should_step=True,"),
        ("x, y, **rest", "x, y, window_size=1, should_step=True, **rest"),
        ("x: T, y: T", "x: T, y: T, window_size: int = 1, should_step: bool = True"),
        ("\n  x,\n  y,\n", "\n  x,\n  y,\n  window_size=1,\n  should_step=True,\n"),
        ("x, y  # a, b\n", "x, y, window_size=1, should_step=True  # a, b\n"),
    ],
)
def test_a_helper_gets_parameters_that_leave_its_other_callers_as_they_were(before, after):
    body = indent(f"{FORWARD}\n{UPDATE}", " " * 4)
    text = rewritten(f"def learn({before}):\n{body}\n\nfor x, y in loader:\n    learn(x, y)\n")
    assert text.startswith(f"def learn({after}):")
    assert "learn(x, y, window_size=window_size, should_step=should_step)" in text


@pytest.mark.parametrize("name", ["model", "classifier"])
def test_a_replicated_model_all_reduces_once_per_window(name):
    head = """\
        import torch

        class Head(torch.nn.Module):
            def __init__(self):
                self.linear = torch.nn.Linear(3, 3)

            def forward(self, x):
                return self.linear(x)

        def main(loader):
            model = torch.nn.parallel.DistributedDataParallel(Head())
            train(model, loader, torch.optim.SGD(model.parameters()), None)

        """
    after = rewritten((dedent(head) + PLAIN).replace("model", name))
    assert f"{name}.require_backward_grad_sync = should_step\n        loss = " in after


@pytest.mark.parametrize(
    "text",
    [
        loop_of(FORWARD, UPDATE, before="loader = DataLoader(Shards(IterableDataset))"),
        loop_of(FORWARD, UPDATE, before="print(len(list(loader)))"),
        loop_of(FORWARD, UPDATE, header="for x, y in read_batches():"),
    ],
    ids=["stream", "counted by going over it", "call"],
)
def test_no_length_is_asked_of_what_may_have_none(text):
    run, after = accumulate(text)
    assert after.count("len(") == text.count("len(")
    assert "a short last window is not flushed" in run.stdout


def test_the_line_chooses_among_loops():
    run, after = accumulate(TWO_LOOPS)
    assert (run.exit_code, after) == (1, TWO_LOOPS)
    assert "there are 2 training loops, so choose one by its line: line 2; line 10" in run.stderr
    expected = f"{PLAIN}\n\n{ACCUMULATING.replace('def train', 'def tune')}"
    assert rewritten(TWO_LOOPS, "--line", "12") == expected
    assert "no training loop was found at that line" in accumulate(PLAIN, "--line", "99")[0].stderr


def test_a_notebook_is_rewritten_in_its_cell():
    tune = PLAIN.replace("def train", "def tune")
    path = write(notebook_of(tune.encode(), PLAIN.encode()), "train.ipynb")
    run = accumlint("accumulate", "train.ipynb", "--steps", "4", "--line", "2:3")
    assert run.exit_code == 0, run.output
    cells = json.loads(path.read_text())["cells"]
    assert ["".join(cell["source"]) for cell in cells] == [tune, ACCUMULATING]


ADVICE = {
    "Define `args.window`": loop_of(FORWARD, UPDATE),
    "The loop now calls `len(loader)`": loop_of(FORWARD, UPDATE),
    "Schedule lengths and step budgets go on counting updates": loop_of(
        FORWARD, UPDATE, "args.scheduler.step()"
    ),
    "Schedules and intervals that were sized by `len(loader)` now count updates": loop_of(
        FORWARD, UPDATE, "scheduler.step()", before="scheduler = StepLR(optimizer, len(loader))"
    ),
    "The loss is taken to be a mean": loop_of("loss = model(x, y).loss", UPDATE),
    "run this once per update: `prune()`": loop_of(FORWARD, UPDATE, "prune()"),
    "rests on its last micro-batch": loop_of(FORWARD, UPDATE, "if i % 9 == 0:", "    print(loss)"),
    "Check `args.total_steps`": loop_of(FORWARD, UPDATE, before="args.total_steps = len(loader)"),
    "each micro-batch's own mean": loop_of(TOKEN_MEAN, "assert loss.isfinite()", UPDATE),
    "Gradient hooks": loop_of(FORWARD, UPDATE, before="model.bias.register_hook(args.clamp)"),
    "BatchNorm layers": loop_of(FORWARD, UPDATE, before="model = resnet18()"),
    "smaller batches drop less": loop_of(
        FORWARD, UPDATE, before="loader = DataLoader(data, drop_last=True)"
    ),
}


@pytest.mark.parametrize("advice", ADVICE)
def test_advice(advice):
    run, _ = accumulate(ADVICE[advice], steps="args.window" if "Define" in advice else "4")
    assert advice in run.stdout


def test_no_advice_is_given_without_cause():
    text = loop_of(FORWARD, UPDATE, before="print(len(loader))")
    run, _ = accumulate(f"import torch.nn.functional as F\n{text}")
    assert run.stdout.count("\n- ") == 1


REFUSALS = {
    "no training loop was found": "print('hello')\n",
    "the loop already accumulates": ACCUMULATING,
    "the code that takes each `yield`": loop_of(FORWARD, UPDATE, "yield loss.item()"),
    "takes its batch in its test": loop_of(
        "x, y = batch", FORWARD, UPDATE, header="while batch := next(loader, None):"
    ),
    "mend ACC303 first": loop_of(
        FORWARD,
        "scaler.scale(loss).backward()",
        "torch.nn.utils.clip_grad_norm_(model.parameters(), 1)",
        "scaler.step(optimizer)\nscaler.update()\noptimizer.zero_grad()",
        before="scaler = torch.amp.GradScaler()",
    ),
    "as in a GAN": loop_of(
        FORWARD, UPDATE, FORWARD, UPDATE.replace("optimizer", "args.g_optimizer")
    ),
    "a batch that is skipped here": loop_of(FORWARD, "if loss.isnan():", "    continue", UPDATE),
    "some batches skip the backward pass": loop_of(FORWARD, "if loss > 0:", indent(UPDATE, "    ")),
    "a batch that fails here": loop_of(
        "try:", indent(f"{FORWARD}\n{UPDATE}", "    "), "except RuntimeError:", "    pass"
    ),
    "`hidden` carries over from batch to batch": loop_of(
        "out, hidden = model(x, hidden.detach())",
        "loss = F.cross_entropy(out, y)",
        UPDATE,
        before="hidden = model.init_hidden()",
    ),
    "the loop takes no new batch": loop_of(FORWARD, UPDATE, header="for epoch in range(100):"),
    "which need different factors": loop_of(
        "out = model(x)",
        "loss = F.mse_loss(out, y) + F.l1_loss(out, y, reduction='sum')",
        UPDATE,
    ),
    "the loss is scaled by the batch's size": loop_of(f"{FORWARD} * len(x)", UPDATE),
    "`sqrt` of a batch cannot be put together": loop_of(
        "error = torch.sqrt(F.mse_loss(model(x), y))", "loss = 2 * error", UPDATE
    ),
    "a product of a batch's losses": loop_of(FORWARD, "loss *= model(x).mean()", UPDATE),
    "a power of a batch's loss": loop_of(f"{FORWARD} ** 2", UPDATE),
    "divided by the batch's `(p.sum() + y.sum())`": loop_of(
        "p = model(x)", "loss = 1 - 2 * (p * y).sum() / (p.sum() + y.sum())", UPDATE
    ),
    "a mean or a penalty that is divided by `y.sum()`": loop_of(
        "loss = (model(x) * y).mean() / y.sum()", UPDATE
    ),
    "means over different things": loop_of(TOKEN_MEAN, "loss += model(x).mean()", UPDATE),
    "`y` changes between the loss and its backward": loop_of(TOKEN_MEAN, "y = y.t()", UPDATE),
    "`t` changes between the loss and its backward": loop_of(
        "loss = 0",
        "for t in range(3):",
        "    loss += F.cross_entropy(model(x[t]), y[t], ignore_index=0)",
        UPDATE,
    ),
    "a hook would see the gradients": loop_of(
        TOKEN_MEAN, UPDATE, before="model.bias.register_hook(torch.sign)"
    ),
    "its labels are not in sight": loop_of(
        "loss = criterion(model(x), y)",
        UPDATE,
        before="criterion = lambda a, b: F.cross_entropy(a, b, ignore_index=0)",
    ),
    "the labels may be probabilities": loop_of(
        "x, y = args.mixup(x, y)", "loss = F.cross_entropy(model(x), y, args.weights)", UPDATE
    ),
    "whether it is a mean or a sum": loop_of(
        TOKEN_MEAN.replace("0)", "0, reduction=args.r)"), UPDATE
    ),
    "pass `gradient_accumulation_steps=4` to `SFTConfig`": (
        "from trl import SFTConfig, SFTTrainer\nSFTTrainer(model, args=SFTConfig()).train()\n"
    ),
    "pass `gradient_accumulation_steps=4` to `TrainingArguments`": (
        "from transformers import Trainer\nTrainer(model, args).train()\n"
    ),
    "pass `accumulate_grad_batches=4` to its `Trainer`": (
        "import lightning as L\nL.Trainer().fit(model, loader)\n"
    ),
    "Lightning rejects `accumulate_grad_batches`": dedent("""
        from lightning import LightningModule

        class Net(LightningModule):
            def training_step(self, batch, batch_idx):
                self.optimizers().zero_grad()
                self.manual_backward(self(batch).mean())
                self.optimizers().step()
        """),
    "is given gradients of its own": loop_of(FORWARD, UPDATE.replace("backward()", "backward(y)")),
    "`schedule` is given the batch's number": loop_of(
        "optimizer.param_groups[0]['lr'] = args.schedule[i]", FORWARD, UPDATE
    ),
    "`weight` is used both before and after it changes": loop_of(
        f"{FORWARD} * weight", "weight *= 0.9", "loss = loss + weight * model(x).mean()", UPDATE
    ),
    "LBFGS": loop_of(FORWARD, UPDATE, before="optimizer = torch.optim.LBFGS(model.parameters())"),
    "the framework accumulates by itself": loop_of(
        FORWARD,
        "engine.backward(loss)\nengine.step()",
        before="engine, _, _, _ = deepspeed.initialize(model=model)",
    ),
    "its own line": loop_of(FORWARD, UPDATE.replace("\n", "; ")),
    "the loop's index starts at `args.start`": loop_of(
        FORWARD, UPDATE, header="for i, (x, y) in enumerate(loader, args.start):"
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_refusal_gives_its_reason_and_leaves_the_file(reason):
    text = "import deepspeed, torch\nimport torch.nn.functional as F\n" + REFUSALS[reason]
    run, after = accumulate(text)
    assert (run.exit_code, run.stdout, after) == (1, "", text)
    assert run.stderr.startswith("refused: train.py: ")
    assert reason in run.stderr


@pytest.mark.parametrize(
    ("loss", "kind", "weight"),
    [
        ("model(**x).loss", "samples", "(loss / window_size)"),
        ("model(x, labels=y).loss", "tokens", "(y != -100).sum()"),
        ("model(input_ids=x, labels=y)[0]", "next-tokens", "(y[..., 1:] != -100).sum()"),
        ("F.cross_entropy(model(x), y.view(-1)) + model(x).mean()", "samples", "/ window_size"),
        ("model(x[y > 0]).mean()", "samples", "/ window_size"),
        ("(model(x) * (y > 0) / (y > 0).sum()).sum() / len(x)", "samples", "/ window_size"),
    ],
)
def test_the_user_says_what_the_loss_is_a_mean_over_where_the_file_does_not(loss, kind, weight):
    text = "import torch.nn.functional as F\n" + loop_of(f"loss = {loss}", UPDATE)
    run, after = accumulate(text)
    assert (run.exit_code, after) == (1, text)
    assert "pass `--mean-over samples" in run.stderr
    assert weight in rewritten(text, "--mean-over", kind)


@pytest.mark.parametrize(
    "lines",
    [
        ["x, a, b, lam = args.mixup(x, y)", "loss = lam * args.criterion(model(x), a)"],
        ["kl, weight = terms(model(x))", "loss = weight * kl"],
        ["x[y > 0] = x.flip(0)[y > 0]", FORWARD],
    ],
    ids=["a weight that comes with the batch", "a weight from a helper", "a mask that only stores"],
)
def test_a_mean_over_samples_is_not_taken_for_something_else(lines):
    helper = "def terms(out):\n    return out.mean(), 0.5\n"
    assert "(loss / window_size).backward()" in rewritten(helper + loop_of(*lines, UPDATE))


@pytest.mark.parametrize(
    ("steps", "reason"), [("cfg.n", "`cfg` is not defined here"), ("y", "changes inside the loop")]
)
def test_a_setting_must_be_in_reach_and_steady(steps, reason):
    run, after = accumulate(loop_of(FORWARD, UPDATE, before="y = 4"), steps=steps)
    assert (run.exit_code, "%" in after) == (1, False)
    assert reason in run.stderr


@pytest.mark.parametrize("steps", ["1", "0", "-2", "2.5", "'4'", "", "4 +", "n # four", "a\n+b"])
def test_steps_that_are_no_window_are_wrong_usage(steps):
    run, after = accumulate(PLAIN, steps=steps)
    assert (run.exit_code, after) == (2, PLAIN)
    assert "Invalid value for '--steps'" in run.stderr


def test_a_line_that_is_no_number_is_wrong_usage():
    run, _ = accumulate(PLAIN, "--line", "2:3")
    assert run.exit_code == 2
    assert "it must be a line number" in run.stderr


def test_a_file_that_does_not_parse_is_an_error_and_no_refusal():
    run, _ = accumulate(PLAIN.replace("loader:", "loader"))
    assert run.exit_code == 2
    assert run.stderr.startswith("error: train.py:")
