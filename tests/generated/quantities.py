"""The numbers of a design, and the large-batch training that it stands for."""

import math

import torch

from accumlint.runtime.recipe import Average, BatchPlan, Recipe, optimizer_recipe
from accumlint.runtime.reference import train_reference
from accumlint.runtime.task import SAMPLES

EPOCHS = 2
WINDOWS_PER_EPOCH = 2
UPDATES = EPOCHS * WINDOWS_PER_EPOCH
RATE = 0.1
DECAY = 0.9
# Small enough to bite at every update, so that a misplaced clip cannot go unseen.
CLIP_LIMIT = 0.05
# Never reached, because the reference does not clamp. What is checked is when the clamp runs.
WEIGHT_LIMIT = 100.0
OPTIMIZERS = {
    "sgd": [("SGD", "", {})],
    "momentum": [("SGD", "", {"momentum": 0.9})],
    "adam": [("Adam", "", {})],
    "adamw": [("AdamW", "", {"weight_decay": 0.1})],
    "two": [("SGD", "body", {}), ("Adam", "head", {})],
}
_SHAPES = {
    "cosine": lambda done, total: (1 + math.cos(math.pi * done / total)) / 2,
    "linear": lambda done, total: 1 - done / total,
    "lambda": lambda done, total: 1 - done / total,
    "exponential": lambda done, total: DECAY**done,
}
_references = {}


def large_batch(design):
    return SAMPLES * 2 // 3 if design.has_short_tail else SAMPLES // WINDOWS_PER_EPOCH


def micro_batch(design):
    return large_batch(design) // design.window


def reference_of(design):
    """The history of the large-batch training. Designs that mean the same share one."""
    recipe = _recipe_of(design)
    rates = tuple(map(recipe.optimizers[0].rate, range(UPDATES)))
    clip = design.clip_at != "nowhere" and design.clip.replace("if_set", "norm")
    key = (recipe.batches, recipe.average, design.optimizer, clip, rates)
    if key not in _references:
        _references[key] = train_reference(recipe, torch.device("cpu"))
    return _references[key]


def _recipe_of(design):
    """What the loop is meant to do."""
    limit = {"max_value" if design.clip == "value" else "max_norm": CLIP_LIMIT}
    clipping = {} if design.clip_at == "nowhere" else limit
    optimizers = tuple(
        optimizer_recipe(name, RATE if number else _rate(design), part, **clipping, **options)
        for number, (name, part, options) in enumerate(OPTIMIZERS[design.optimizer])
    )
    average = Average(DECAY, from_first_update=design.average == "torch")
    return Recipe(
        BatchPlan(large_batch(design), UPDATES, shuffle=design.shuffle == "yes"),
        optimizers,
        average=None if design.average_at == "nowhere" else average,
    )


def _rate(design):
    shape = _SHAPES[design.schedule]
    if design.schedule_at == "nowhere":
        return RATE
    if design.schedule_at.startswith("epoch"):
        return lambda update: RATE * shape(update // WINDOWS_PER_EPOCH, EPOCHS)
    if design.paces_by_micro_batch:
        steps_last = design.schedule_at == "end" and not design.has_inner_loop
        lead = 1 - 1 / design.window if steps_last else 1
        return lambda update: RATE * shape(update + lead, UPDATES)
    return lambda update: RATE * shape(update, UPDATES)
