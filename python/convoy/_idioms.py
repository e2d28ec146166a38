"""Older ways of writing forward(), which torch.export follows wrongly or not at all."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction


class _DataAsDetach(TorchFunctionMode):
    """Reads x.data as x.detach(), and an assignment to a buffer's .data as a copy into it."""

    def __init__(self, is_buffer: Callable[[Tensor], bool]) -> None:
        super().__init__()
        self._is_buffer = is_buffer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.data:
            if func.__name__ == "__get__":
                return args[0].detach()
            if func.__name__ == "__set__" and self._is_buffer(args[0]):
                args[0].copy_(args[1].detach())
                return None
        return func(*args, **(kwargs or {}))


def _without_checkpoint(function: Callable[..., Any], _keeps_rng: bool, *args: Any) -> Any:
    """The reentrant form runs under no_grad, which an export would keep."""
    return function(*args)


def _enter_no_grad(block: Any) -> None:
    block.no_grad = torch.no_grad() if block.mode else contextlib.nullcontext()
    block.no_grad.__enter__()


def _leave_no_grad(block: Any, *error: Any) -> None:
    block.no_grad.__exit__(*error)


@contextlib.contextmanager
def exportable_idioms(model: nn.Module) -> Iterator[None]:
    """Within it, the module's forward() is traced in other words. The stored batch checks them."""
    mode = _DataAsDetach(lambda x: any(x is buffer for buffer in model.buffers()))
    forward = model.forward

    @functools.wraps(forward)
    def reworded(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return forward(*args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(model, "forward", reworded))
        stack.enter_context(mock.patch.object(CheckpointFunction, "apply", _without_checkpoint))
        # An export records no_grad, but nothing of inference mode.
        stack.enter_context(mock.patch.object(torch.inference_mode, "__enter__", _enter_no_grad))
        stack.enter_context(mock.patch.object(torch.inference_mode, "__exit__", _leave_no_grad))
        yield
