"""State that forward() keeps in plain attributes, which an export would freeze."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ._borrow import borrowed
from ._reference import Arguments, pattern


def _attributes(model: nn.Module) -> dict[str, list[Any]]:
    """The objects that each attribute holds. Parameters, buffers and submodules are left out."""
    own = vars(nn.Module())
    return {
        f"{path}.{name}".lstrip("."): tree_leaves(value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if name not in own
    }


def _changed(before: dict[str, list[Any]], after: dict[str, list[Any]]) -> list[str]:
    return [name for name in after if [*map(id, after[name])] != [*map(id, before.get(name, []))]]


def _call(model: nn.Module, arguments: Arguments) -> list[Tensor]:
    """Leaves the buffers and the generator as they were, since an export follows those."""
    args, kwargs = tree_map_only(Tensor, Tensor.clone, arguments)
    state = model.state_dict().keys()
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers() if name in state}
    with torch.random.fork_rng(devices=[]):
        results = tree_leaves(model(*args, **kwargs))
    outputs = [result.detach().clone() for result in results if isinstance(result, Tensor)]
    for name, buffer in model.named_buffers():
        if name in buffers and buffer.shape == buffers[name].shape:
            buffer.data.copy_(buffers[name])
    return outputs


def _other_batch(tensor: Tensor) -> Tensor:
    """Stays within the range of the example, which forward() may rely on."""
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return tensor[:1].expand_as(tensor) if tensor.dim() > 0 else tensor
    return torch.lerp(tensor, tensor.max(), pattern(tensor).abs() / 2)


def _agree(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(torch.allclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True))


def require_no_hidden_state(
    model: nn.Module, arguments: Arguments, convert: Callable[[torch.dtype], torch.dtype]
) -> None:
    """Refuses a module whose attributes carry something from one batch into the next one's result.

    A cache, or a result that is only kept to look at, passes.
    """
    with borrowed(model, True, convert):
        before = _attributes(model)
        fresh = _call(model, arguments)
        changed = _changed(before, _attributes(model))
    if not changed:
        return
    with borrowed(model, True, convert):
        # forward() may ask more of its input than a range.
        with contextlib.suppress(Exception):
            _call(model, tree_map_only(Tensor, _other_batch, arguments))
        later = _call(model, arguments)
    if len(fresh) != len(later) or not all(map(_agree, fresh, later)):
        raise ValueError(
            f"forward() changes the attribute {' and '.join(changed[:3])}, and the next batch's "
            "result depends on it, but an export would keep its first value for ever. Make it a "
            "buffer with register_buffer. If it is only set up by the first batch, run the module "
            "once before you save it"
        )
