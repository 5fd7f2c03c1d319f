"""Tasks whose gradient lists the weight that each sample received.

Sample i touches only parameter i, and the loss has a slope of 1 in that parameter.
"""

import torch
from torch.utils.data import TensorDataset

from . import SAMPLES, TARGET


def regression():
    model = torch.nn.Linear(SAMPLES, 1, bias=False)
    return model, TensorDataset(torch.eye(SAMPLES), torch.full((SAMPLES, 1), TARGET))


def tagging():
    """The samples are tokens, in sequences of one and of three."""
    sequences = torch.arange(SAMPLES).split([1, 3] * (SAMPLES // 4))
    return Tagger(), [{"input_ids": ids, "labels": torch.ones_like(ids)} for ids in sequences]


class Tagger(torch.nn.Module):
    """So sure of the wrong class that the cross-entropy is linear in each token's score."""

    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Embedding(SAMPLES, 1)

    # As with Hugging Face's own models, `**kwargs` tells the Trainer to pass the token count.
    def forward(self, input_ids, labels=None, **kwargs):
        score = self.scores(input_ids)
        return {"logits": torch.cat([score, torch.full_like(score, TARGET)], dim=-1)}
