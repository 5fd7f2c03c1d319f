"""Putting a handler around one of PyTorch's functions, for the length of a `with` block."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

from torch import nn

# A handler is given the original function, and then the call's own arguments.
Original = Callable[..., Any]

_CLIPS = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "clip_grads_with_norm_")


class Patches(ExitStack):
    """While `is_active` gives false, calls go straight to the originals."""

    def __init__(self, is_active: Callable[[], bool] = lambda: True) -> None:
        super().__init__()
        self._is_active = is_active

    def hook(self, owner: object, name: str, handler: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            call = partial(handler, original) if self._is_active() else original
            return call(*arguments, **keywords)

        self.enter_context(patch.object(owner, name, hooked))


def clip_functions() -> list[tuple[object, str]]:
    """Each module and name under which this version of PyTorch has one."""
    modules = (nn.utils, nn.utils.clip_grad)
    return [(module, name) for module in modules for name in _CLIPS if hasattr(module, name)]
