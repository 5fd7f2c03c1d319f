"""Losses that are means over tokens are averaged, although their token counts differ.

## Why it matters

A token in a short micro-batch then weighs more than one in a long micro-batch, and the gradient is
not the large batch's. The same happens when an override of the Hugging Face Trainer's
`compute_loss` ignores `num_items_in_batch`, and on a model that accepts that count the loss is then
not divided at all. This is common and often accepted, so the rule is opt-in.

## Example

```python
for i, (x, y) in enumerate(loader):
    loss = torch.nn.functional.cross_entropy(model(x), y, ignore_index=-100)
    (loss / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
window_tokens = 0
for i, (x, y) in enumerate(loader):
    loss = torch.nn.functional.cross_entropy(model(x), y, ignore_index=-100)
    num_tokens = (y != -100).sum().item()
    window_tokens += num_tokens
    (loss * num_tokens).backward()
    if (i + 1) % accum == 0:
        for group in optimizer.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    param.grad /= window_tokens or 1
        window_tokens = 0
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- Nothing in sight says that the loss is over tokens: an `ignore_index`, or a division by a token
  count.
- The loss is weighted, or the gradients are rescaled.

## Fix

Unsafe, because it changes what is trained. Each loss is multiplied by its number of tokens, and the
gradients are divided by the window's before they are clipped or applied. Logged losses keep their
values. In float16 a loss scaler skips more of its first updates, as the sums are larger.

Where the file shows distributed training, the processes average their counts. If only another file
does, add that yourself, or they drift apart.

There is no fix unless the labels are in sight, all terms of the loss are means over the same
tokens, and the backward pass and the update are in the function that has the loop. Nor is there one
if code or a hook reads the gradients within a window, or if those of a short window outlive that
function.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Reduction
from accumlint.rule_api import (
    Fault,
    Grade,
    Quantity,
    Repair,
    Severity,
    Timeline,
    Update,
    Workbench,
    evidence,
    reweighing,
    scaling,
    training_in,
)

CODE = "ACC203"
OPT_IN = True


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        if not (update.accumulates and update.quantity) or scaling.is_scaled_elsewhere(update):
            continue
        equal_weights = (Quantity(), Quantity() / update.quantity)
        for backward in update.windows[-1].backwards:
            terms = backward.loss.terms
            if any(
                t.reduction is Reduction.TOKEN_MEAN and t.factor in equal_weights for t in terms
            ):
                yield Fault(
                    severity=Severity.WARNING,
                    message="micro-batches weigh the same although their token counts differ",
                    event=backward,
                    label="a mean over one micro-batch's tokens",
                    help="sum the loss, and divide by the number of tokens in the whole window",
                    step=update.step,
                    evidence=evidence(timeline, update, backward),
                    repairs=partial(_repairs, update, backward),
                )


def _repairs(update: Update, backward: Backward, bench: Workbench) -> Iterator[Repair]:
    edits = reweighing.by_tokens(bench, update, backward)
    yield Repair(title="Weigh each micro-batch by its tokens", grade=Grade.UNSAFE, edits=edits)
