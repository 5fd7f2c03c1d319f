"""An optimizer steps on gradients that another network's loss has left on its parameters.

## Why it matters

A generator's loss passes through the critic, and leaves gradients there that would help it fool the
critic. Unless they are cleared before the critic's own backward, the critic's step adds them to its
own, and so partly trains for its opponent.

## Example

```python
generator, critic = torch.nn.Linear(3, 3).double(), model
generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.001)
for x, y in loader:
    (-critic(generator(x)).mean()).backward()
    generator_optimizer.step()
    generator_optimizer.zero_grad()
    (critic(generator(x).detach()) - critic(x)).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
```

Use instead:

```python
generator, critic = torch.nn.Linear(3, 3).double(), model
generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.001)
for x, y in loader:
    (-critic(generator(x)).mean()).backward()
    generator_optimizer.step()
    generator_optimizer.zero_grad()
    optimizer.zero_grad()
    (critic(generator(x).detach()) - critic(x)).mean().backward()
    optimizer.step()
```

## When it stays silent

- The network is a trunk that the other loss is meant to train: it comes before the other network,
  and its own loss does not pass through that.
- Both optimizers step after one of the backward calls, as with a joint loss or gradient reversal.
- Both calls are of the same loss.
- Code in sight freezes weights, or code that cannot be read may clear in between.

## Fix

Unsafe, because the sum may be meant: the network's clear comes right before its own backward. There
is none if both networks accumulate over the same window, where the other one must be frozen.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clear, May, Step, may_happen, only
from accumlint.rule_api import (
    Certainty,
    Fault,
    Grade,
    Parameters,
    Repair,
    Severity,
    Timeline,
    Training,
    Window,
    Workbench,
    evidence,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC107"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates if len(training.optimizers) > 1 else ():
        window = update.windows[-1]
        if not (window.previous and window.backwards) or training.lacks_clear(window):
            continue
        for backward in training.gradients_at(window):
            if _is_an_opponents(training, backward, window) and _lasts(training, backward, window):
                yield Fault(
                    severity=Severity.WARNING,
                    message=f"{quoted(window.step)} also applies the gradients"
                    " that another network's loss has left on its parameters",
                    event=window.step,
                    label="steps on the sum of both",
                    help="clear this network's gradients right before its own backward",
                    step=window.step,
                    related=((backward.at.node, "passes through this network too"),),
                    evidence=evidence(timeline, update, backward),
                    repairs=partial(_repairs, training, backward, window),
                )
                break


def _is_an_opponents(training: Training, backward: Backward, window: Window) -> bool:
    own = window.step.optimizer
    takers = {w.step.optimizer for w in training.windows if backward in w.backwards}
    if not takers or own in takers or any(own.parameters.overlaps(t.parameters) for t in takers):
        return False
    if any(backward.loss.sources == mine.loss.sources for mine in window.backwards):
        return False  # one joint loss is backpropagated for each of them
    shared = (w for w in training.windows if w.step.optimizer in takers)
    if any(set(w.backwards).intersection(window.backwards) for w in shared):
        return False
    through = _ticks(backward, own.parameters)
    theirs = [tick for taker in takers for tick in _ticks(backward, taker.parameters)]
    is_mutual = any(_ticks(b, taker.parameters) for b in window.backwards for taker in takers)
    return bool(through and theirs) and (is_mutual or max(through) > min(theirs))


def _ticks(backward: Backward, network: Parameters) -> list[int]:
    """When the network ran on the way to the loss, where that is sure to give it gradients."""
    forwards = (f for f in backward.loss.forwards if not (f.may_be_detached or f.may_be_frozen))
    return [forward.at.tick for forward in forwards if network.holds_all(forward.model)]


def _lasts(training: Training, backward: Backward, window: Window) -> bool:
    events = training.events
    between = events[events.index(backward) : events.index(window.step)]
    clears = (training.clears(clear, window.step.optimizer) for clear in only(Clear, between))
    is_kept = all(certainty is Certainty.NO for certainty in clears)
    steps = [step for step in only(Step, between) if step.optimizer is window.step.optimizer]
    return is_kept and not (steps or may_happen(May.CLEAR, between))


def _repairs(
    training: Training, foreign: Backward, window: Window, bench: Workbench
) -> Iterator[Repair]:
    step, own = window.step, window.backwards[0]
    place = next((s for s in own.at.path if s not in step.at.path), own.at.statement)
    if own.at.tick < foreign.at.tick:
        return
    clears = [c for c in only(Clear, window.events) if c.target is step.optimizer]
    for clear in clears[-1:]:
        with bench.attempt():
            edits = relocation.move(bench, clear, place, after=False)
            title = f"Move {quoted(clear)} before this network's backward"
            yield Repair(title=title, grade=Grade.UNSAFE, edits=edits)
    edits = (bench.layout.insert_before(place, relocation.clearing(bench, step)),)
    yield Repair(title="Clear before this network's backward", grade=Grade.UNSAFE, edits=edits)
