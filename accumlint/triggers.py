"""The byte filter: most files hold no training code, and are never parsed."""

_ALONE = (b"backward", b"zero_grad", b"accumulate_grad_batches", b"accumlint:")
_TOGETHER = (
    (b"next", b"iter"),  # a loop that only evaluates can still restart its loader
    (b"next(", b"enumerate("),
    (b"next(", b"zip("),
    (b"oader", b"break"),
    (b"itertools", b"cycle"),
    (b"compute_loss", b"Trainer"),
    (b"noqa", b"ACC"),
)


def may_train(data: bytes) -> bool:
    """Whether any rule could fire on these bytes."""
    return any(word in data for word in _ALONE) or any(
        first in data and second in data for first, second in _TOGETHER
    )
