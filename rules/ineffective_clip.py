"""Clipping meets no gradient that a step will use.

## Why it matters

Before backward there is nothing to clip, and after the step it is too late. Nor is anything clipped
if the parameters come from a generator, such as a stored `model.parameters()`, that its first use
has emptied. The run is as unprotected as one without the call.

## Example

```python
for x, y in loader:
    optimizer.zero_grad()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    criterion(model(x), y).backward()
    optimizer.step()
```

Use instead:

```python
for x, y in loader:
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
```

## When it stays silent

- The call only measures the norm: beside another that does clip, or after the step with a limit of
  1,000 or more.
- Code that cannot be read may run a backward or a step in between.

## Fix

Safe: the call moves before the step, with its condition and its `unscale_`, or is deleted if the
same call already stands there. The move is unsafe beside a layer with sparse gradients, or if the
limit is set to 0 or less and is not tested. A generator becomes a list, which is unsafe if it
filters, or if another loop goes over it. There is none if the pass has several updates that the
clip may be meant for.

If the same call stands in the right place too, the finding is only a note.
"""

import re
from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clip, May, Step, Unscale, may_happen, only
from accumlint.rule_api import (
    Effect,
    Fault,
    Grade,
    Parameters,
    Repair,
    Severity,
    Timeline,
    Training,
    Unfixable,
    Update,
    Window,
    Workbench,
    evidence,
    flow,
    nodes,
    quoted,
    relocation,
    rewriting,
    training_in,
)

CODE = "ACC302"
_LARGE_NORM = 1000


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        yield from _of_spent_generators(timeline, update)
        windows = [window for window in update.windows if window.previous and window.backwards]
        # Between two updates, the gradients may be filled in by hand.
        plain = (w for w in windows if not may_happen(May.SCALE, w.lead_in))
        early = {c.at.site: c for w in plain for c in _early_clips(training, w)}
        if not early or may_happen(May.STEP | May.SCALE, windows[-1].events):
            continue
        effective = {clip.at.node for w in training.windows for clip in _late_clips(training, w)}
        working = {clip.at.node.code for clip in _late_clips(training, windows[-1])}
        for clip in early.values():
            is_kept = isinstance(clip.at.statement, nodes.Assign)
            only_measures = is_kept and (working or _is_a_gauge(clip, update))
            if (
                clip.at.node not in effective
                and not only_measures
                and _is_its(training, clip, update)
            ):
                is_spare = clip.at.node.code in working
                outcome = "but its twin does" if is_spare else "so nothing is clipped"
                yield Fault(
                    severity=Severity.NOTE if is_spare else Severity.ERROR,
                    message=f"{quoted(clip)} meets no gradient that a step will use, {outcome}",
                    event=clip,
                    label="runs before backward, or after the step",
                    help=f"clip between backward and {quoted(update.step)}",
                    step=update.step,
                    related=(
                        (windows[-1].backwards[-1].at.node, "the backward"),
                        (update.step.at.node, "the update"),
                    ),
                    evidence=evidence(timeline, update, clip),
                    repairs=partial(_repairs, training, clip, windows[-1]),
                )


def _is_a_gauge(clip: Clip, update: Update) -> bool:
    """Whether it follows the step, with a limit that an ordinary norm does not reach."""
    limit = getattr(_limit_of(clip), "value", None)
    steps = (w.step.at for w in update.windows if w.step.at.micro_batch == clip.at.micro_batch)
    is_late = any(step.tick < clip.at.tick for step in steps)
    return is_late and isinstance(limit, int | float) and limit >= _LARGE_NORM


def _limit_of(clip: Clip) -> nodes.Expression | None:
    call = clip.at.node
    return next(iter(flow.inputs(call)[1:]), None) if isinstance(call, nodes.Call) else None


def _of_spent_generators(timeline: Timeline, update: Update) -> Iterator[Fault]:
    window = update.windows[-1]
    for clip in only(Clip, window.events):
        if clip.spent:
            is_early = clip in _early_clips(training_in(timeline), window)
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(clip)} is given a generator that is already exhausted,"
                " so nothing is clipped",
                event=clip,
                label="meets no parameter",
                help="keep the parameters in a list",
                step=update.step,
                related=((clip.spent, "can be gone through only once"),),
                repairs=partial(_as_list, clip.spent, is_early=is_early),
            )


def _as_list(generator: nodes.Expression, bench: Workbench, *, is_early: bool) -> Iterator[Repair]:
    if is_early:
        raise Unfixable("the clip also runs before the backward")
    kept = nodes.assigned_names(bench.statement_of(generator))
    calls = (call for statement in bench.effects.statements for call in flow.calls(statement))
    if any(c.last_name == "next" and kept & {a.last_name for a in c.arguments} for c in calls):
        raise Unfixable("`next` does not take a list")
    edits = rewriting.replace(bench, generator, f"list({bench.layout.text(generator)})")
    # A list asks its filter at once, and so before any later freezing.
    grade = Grade.SAFE if generator.last_name == "parameters" else Grade.UNSAFE
    loops = (s for s in bench.effects.statements if isinstance(s, nodes.For))
    is_shared = any(flow.variable(s.iterable) and s.iterable.last_name in kept for s in loops)
    doubt = "another loop over them would no longer be empty" if is_shared else ""
    yield Repair(title="Keep the parameters in a list", grade=grade, edits=edits, doubt=doubt)


def _late_clips(training: Training, window: Window) -> list[Clip]:
    clips = only(Clip, window.events[len(window.lead_in) :])
    return [clip for clip in clips if training.serves(clip, window.step.optimizer)]


def _early_clips(training: Training, window: Window) -> list[Clip]:
    early = window.lead_in
    # A backward whose step was skipped, as for a NaN, is not the window's, but it had its clip.
    skipped = {backward.at.micro_batch: backward for backward in only(Backward, early)}
    return [
        clip
        for clip in only(Clip, early)
        if not (own := skipped.get(clip.at.micro_batch)) or clip.at.tick < own.at.tick
        if training.serves(clip, window.step.optimizer)
    ]


def _is_its(training: Training, clip: Clip, update: Update) -> bool:
    optimizer, target = update.step.optimizer, clip.target
    is_named = target is optimizer or (
        isinstance(target, Parameters) and target.overlaps(optimizer.parameters)
    )
    return is_named or len(training.optimizers) == 1


def _repairs(training: Training, clip: Clip, window: Window, bench: Workbench) -> Iterator[Repair]:
    steps = (step for step in only(Step, training.events) if step.at.passes == clip.at.passes)
    sites = {step.at.site for step in steps if training.serves(clip, step.optimizer)}
    # A step beside the clip may be on a path that no replay took with it.
    apart = [s for s in clip.at.path if s not in window.step.at.path]
    if len(sites) > 1 or bench.effects.of(apart) & Effect.STEP:
        raise Unfixable("it may be meant for any of the pass's updates")
    if edits := relocation.without_duplicates(bench, [clip], window):
        title = "Delete the duplicate clipping"
        yield Repair(title=title, grade=Grade.SAFE, edits=edits, recounts=(Clip,))
        return
    title = "Move the clipping before the step"
    options = (dict(c.keywords) for s in bench.effects.statements for c in flow.calls(s))
    is_sparse = any(given["sparse"].code != "False" for given in options if "sparse" in given)
    doubt = "the clip raises on sparse gradients" if is_sparse else ""
    if _may_mean_off(bench, clip):
        doubt = "its limit is 0 or less by default, which would wipe or invert the gradients"
    # Left behind, an `unscale_` would raise, or leave the clip scaled gradients.
    unscales = [u for u in only(Unscale, window.lead_in) if u.at.micro_batch == clip.at.micro_batch]
    for edits in relocation.beside_the_step(bench, [*unscales, clip], after=False):
        yield Repair(title=title, grade=Grade.SAFE, edits=edits, doubt=doubt)


def _may_mean_off(bench: Workbench, clip: Clip) -> bool:
    """Whether the project sets the limit to "no clipping", and no test above it knows that."""
    name, finder = flow.last_part(flow.variable(_limit_of(clip))), bench.effects.project.finder
    if not name:
        return False
    tests = [s.test for s in clip.at.path if isinstance(s, nodes.If)]
    parts = [part for test in tests for part in flow.parts(test)]
    comparisons = (part for part in parts if isinstance(part, nodes.Comparison))
    if any(each.left.last_name == name and ">" in each.operator for each in comparisons):
        return False
    is_tested = any(part.last_name == name for part in parts)
    number = r"-\d" if is_tested else r"(-\d|0\.?0*\s*[,)\n])"
    option = name.replace("_", "[-_]")
    setting = re.compile(rf"\b{option}([\"'][^()]*default|(: \w+)?) *= *{number}")
    return any(map(setting.search, finder.texts({name, name.replace("_", "-")})))
