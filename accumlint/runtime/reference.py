"""The large-batch trainer that fixtures are compared with.

It cannot have the faults that it is there to expose: `torch.autograd.grad` accumulates nothing,
so there is nothing to clear or to scale, and rates come from a formula. It writes its own history,
so a mistake in the recorder shows as a mismatch instead of cancelling out.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn.functional import batch_norm
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from accumlint.runtime.devices import single_threaded
from accumlint.runtime.history import History, ParameterUpdate, Values, values_of, weights_of
from accumlint.runtime.recipe import Average, BatchPlan, OptimizerRecipe, Recipe
from accumlint.runtime.task import SAMPLES, make_dataset, make_model, seeded

# What `clip_grad_norm_` adds to the norm before it divides.
NORM_EPSILON = 1e-6


@single_threaded()
def train_reference(recipe: Recipe, device: torch.device) -> History:
    model = make_model(device)
    initial_weights = weights_of(model)
    inputs, targets = (tensor.to(device) for tensor in make_dataset().tensors)
    labels = targets.tolist()
    parts = [
        dict(model.get_submodule(spec.part).named_parameters(prefix=spec.part))
        for spec in recipe.optimizers
    ]
    optimizers = [
        getattr(torch.optim, spec.name)(part.values(), lr=spec.rate(0), **spec.options)
        for spec, part in zip(recipe.optimizers, parts, strict=True)
    ]
    updates: defaultdict[str, tuple[ParameterUpdate, ...]] = defaultdict(tuple)

    for number, batch in enumerate(_sample_order(recipe.batches)):
        counted = [sample for sample in batch if labels[sample] != recipe.padding]
        hidden = model.get_submodule("body")(inputs[counted])
        if recipe.batch_norm:
            hidden = batch_norm(hidden, running_mean=None, running_var=None, training=True)
        logits = model.get_submodule("head")(hidden)
        losses = [spec.loss(logits, targets[counted]) for spec in recipe.optimizers]
        # Every gradient is taken before any part moves.
        gradients = [
            torch.autograd.grad(loss, list(part.values()), retain_graph=True)
            for loss, part in zip(losses, parts, strict=True)
        ]
        for spec, part, optimizer, unclipped in zip(
            recipe.optimizers, parts, optimizers, gradients, strict=True
        ):
            rate = spec.rate(number)
            clipped = _clipped(unclipped, spec)
            for parameter, gradient in zip(part.values(), clipped, strict=True):
                parameter.grad = gradient.clone()
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            for (name, parameter), gradient in zip(part.items(), clipped, strict=True):
                samples = tuple(sorted(batch))
                updates[name] += (
                    ParameterUpdate(samples, values_of(gradient), rate, values_of(parameter)),
                )

    average = _averaged(initial_weights, updates, recipe.average) if recipe.average else {}
    return History(dict(updates), weights_of(model), average=average)


def _averaged(
    initial_weights: Mapping[str, Values],
    updates: Mapping[str, Sequence[ParameterUpdate]],
    spec: Average,
) -> dict[str, Values]:
    averages = {}
    for name, initial in initial_weights.items():
        trajectory = [initial, *(update.weights_after for update in updates.get(name, ()))]
        average, *later = trajectory[1:] if spec.from_first_update else trajectory
        for weights in later:
            pairs = zip(average, weights, strict=True)
            average = tuple(spec.decay * old + (1 - spec.decay) * new for old, new in pairs)
        averages[name] = average
    return averages


def _sample_order(batches: BatchPlan) -> list[list[int]]:
    with seeded():
        epochs = (batch for epoch in count() for batch in _batches_of(epoch, batches))
        return list(islice(epochs, batches.updates))


def _batches_of(epoch: int, plan: BatchPlan) -> Iterator[list[int]]:
    # A loader's shuffle depends on the seed but not on the batch size, so these are the
    # samples that a fixture's loader yields, window by window.
    samples = TensorDataset(torch.arange(SAMPLES))
    if plan.replicas:
        sampler: DistributedSampler[int] = DistributedSampler(
            samples, plan.replicas, rank=0, shuffle=plan.shuffle
        )
        sampler.set_epoch(epoch)
        loader = DataLoader(samples, plan.size, sampler=sampler)
    else:
        loader = DataLoader(samples, plan.size, plan.shuffle)
    return (indices.tolist() for (indices,) in loader)


def _clipped(gradients: Sequence[Tensor], spec: OptimizerRecipe) -> Sequence[Tensor]:
    if spec.max_norm is not None:
        norm = math.sqrt(sum(gradient.square().sum().item() for gradient in gradients))
        factor = min(1.0, spec.max_norm / (norm + NORM_EPSILON))
        gradients = [gradient * factor for gradient in gradients]
    if spec.max_value is not None:
        gradients = [gradient.clamp(-spec.max_value, spec.max_value) for gradient in gradients]
    return gradients
