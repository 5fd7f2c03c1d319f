"""What a run should record, from arithmetic alone: no loop, library or linter has a say.

A gradient lists the weight that each sample received. `worker/one_hot.py` says why.
"""

import math

from pytest import approx

from .worker import SAMPLES

UPDATES = 8
SAMPLES_PER_UPDATE = 8
SAMPLES_PER_MICRO_BATCH = 2
# Above float32's rounding, and far below what any fault does: the least is a rate off by 0.047.
TOLERANCE = 1e-5


def intended_run(lr=lambda update: 0.5, max_norm=math.inf, all_reduces=0):
    """Each update takes the mean over the next samples, and gives all others nothing."""
    weight = min(1 / SAMPLES_PER_UPDATE, max_norm / math.sqrt(SAMPLES_PER_UPDATE))
    starts = [update * SAMPLES_PER_UPDATE % SAMPLES for update in range(UPDATES)]
    return {
        "updates": UPDATES,
        "gradients": [[0] * start + [weight] * SAMPLES_PER_UPDATE for start in starts],
        "rates": [lr(update) for update in range(UPDATES)],
        "all_reduces": [all_reduces] * UPDATES,
    }


def differences(updates, stated):
    """The recorded values of each quantity that is not as stated.

    A statement may cover only the first updates, and may leave out a row's trailing zeros.
    """
    recorded = {
        "updates": len(updates),
        "gradients": [update["gradient"] for update in updates],
        "weights": [_by_micro_batch(update["gradient"]) for update in updates],
        "rates": [update["rate"] for update in updates],
        "all_reduces": [update["all_reduces"] for update in updates],
    }
    return {name: recorded[name] for name in stated if not _agrees(recorded[name], stated[name])}


def _by_micro_batch(gradient):
    starts = range(0, len(gradient), SAMPLES_PER_MICRO_BATCH)
    return [sum(gradient[start : start + SAMPLES_PER_MICRO_BATCH]) for start in starts]


def _agrees(recorded, stated):
    if not isinstance(stated, list):
        return recorded == stated
    return len(recorded) >= len(stated) and all(map(_is_close, recorded, stated))


def _is_close(recorded, stated):
    if isinstance(stated, list):
        stated = stated + [0] * (len(recorded) - len(stated))
    return recorded == approx(stated, abs=TOLERANCE)
