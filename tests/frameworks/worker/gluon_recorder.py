"""The one-hot task in Gluon, and recording its updates."""

from unittest.mock import patch

from mxnet import gluon, nd

from . import SAMPLES, TARGET


def record(train):
    net = gluon.nn.Dense(1, in_units=SAMPLES, use_bias=False)
    dataset = gluon.data.ArrayDataset(nd.eye(SAMPLES), nd.full((SAMPLES, 1), TARGET))
    updates = []
    step = gluon.Trainer.step

    def weights():
        return net.weight.list_data()[0].asnumpy().ravel()

    # Summing over devices and dividing by k happen inside `step`, so only the move shows them.
    def recorded_step(trainer, *args, **kwargs):
        before, rate = weights(), trainer.learning_rate
        step(trainer, *args, **kwargs)
        gradient = (before - weights()) / rate
        updates.append({"gradient": gradient.tolist(), "rate": rate, "all_reduces": 0})

    with patch.object(gluon.Trainer, "step", recorded_step):
        train(net, dataset)
    return updates
