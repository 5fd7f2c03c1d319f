"""The byte filter: most files hold no training code, and are never parsed."""


def may_train(data: bytes) -> bool:
    """Whether any rule could fire on these bytes."""
    if b"backward" in data or b"zero_grad" in data:
        return True
    # A loop that only evaluates can still restart its loader for each batch.
    restarts = b"next" in data and any(word in data for word in (b"iter", b"enumerate", b"zip"))
    return restarts or (b"oader" in data and b"break" in data)
