"""Converting a script through the command line, and training both versions in PyTorch."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO

import torch
from commands import accumlint, last_line, write
from torch.optim.optimizer import register_optimizer_step_pre_hook

BATCH, STEPS = 12, 3


@dataclass
class Training:
    """Adam hides a wrong scale from the weights, so the gradients are compared too."""

    gradients: list
    rates: list
    weights: torch.Tensor
    printed: list


def trained(script, batch_size):
    gradients, rates, variables = [], [], {}

    def note(optimizer, *_):
        (group,) = optimizer.param_groups
        gradients.append(torch.cat([p.grad.flatten() for p in group["params"]]))
        rates.append(group["lr"])

    with register_optimizer_step_pre_hook(note), redirect_stdout(StringIO()) as output:
        try:
            exec(script.replace("{batch_size}", str(batch_size)), variables)
        finally:
            if "accelerator" in variables:  # its state would outlive the script
                variables["accelerator"].state._reset_state(reset_partial_state=True)
                variables["accelerator"].gradient_state._reset_state()
    weights = torch.nn.utils.parameters_to_vector(variables["model"].parameters())
    return Training(gradients, rates, weights, [float(word) for word in output.getvalue().split()])


def assert_alike(training, reference, rtol=1e-10):
    assert len(reference.gradients) >= 4
    torch.testing.assert_close(vars(training), vars(reference), rtol=rtol, atol=rtol / 100)


def converted(script, steps):
    path = write(script.replace("{batch_size}", "12345"))
    run = accumlint("accumulate", str(path), "--steps", steps)
    assert run.exit_code == 0, run.output
    return path.read_text().replace("12345", "{batch_size}")


def assert_converts(original, rtol=1e-10):
    """The converted script trains like the original with its large batch, and lints clean."""
    script = converted(original, str(STEPS))
    assert_alike(trained(script, BATCH // STEPS), trained(original, BATCH), rtol)
    assert_lints_clean()
    return script


def assert_lints_clean():
    check = accumlint("check", "--select", "ACC", "--no-cache", "train.py")
    assert last_line(check.output) == "Checked 1 file and 1 loop. Found no faults.", check.output
