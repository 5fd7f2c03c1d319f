"""A training loop, or one aspect of it, could not be judged.

## Why it matters

Where accumlint cannot tell, its rules are silent, and a fault there goes unreported. The summary
line counts such loops, and `accumlint show` explains them. This rule makes each gap a finding, so
that a team can fail CI on it with `--fail-on note`, keep the known ones in a baseline, and see them
in the editor. It points at the cause and says what would help.

It fires where only unread code could supply what a loop lacks, as when `tidy(optimizer)` comes from
a library and nothing else clears.
It also fires on a backward or a step that belongs to no loop that was understood, and on training
with JAX, Keras or TensorFlow.

## When it stays silent

- The loop does not have the aspect, such as a scheduler.
- Gradients are taken without training, as for a saliency map.

## Fix

None. Where a call out of sight trains, name its role in the configuration.
"""

CODE = "ACC003"
OPT_IN = True
