"""Exporting a forward() that calls torch.autograd.grad, as a physics loss does.

torch.export cannot follow a backward pass. make_fx can, so it first writes forward() out as plain
ops, derivatives included, and those are exported in its place. The stored batch still comes from
the module itself, so it shows whatever the trace has lost, such as a block under no_grad.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import decomposition_table
from torch.fx.experimental import _config as tracing_config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from ._reference import Arguments


class _Watching(TorchFunctionMode):
    """Tells whether forward() takes derivatives, and whether a detach is its own."""

    def __init__(self) -> None:
        super().__init__()
        self.takes_derivatives = False
        self.is_detaching = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.takes_derivatives |= func is torch.autograd.grad
        self.is_detaching = func in (Tensor.detach, torch.detach)
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self.is_detaching = False


def takes_derivatives(model: nn.Module, arguments: Arguments) -> bool:
    args, kwargs = tree_map_only(Tensor, Tensor.clone, arguments)
    # The export that has just failed reports whatever else is wrong with forward().
    with _Watching() as watching, contextlib.suppress(Exception):
        model(*args, **kwargs)
    return bool(watching.takes_derivatives)


def _decompositions(watching: _Watching) -> dict[Any, Callable[..., Any]]:
    """Backward ops become forward ones, which convoy can differentiate once more."""
    table = {op: rule for op, rule in decomposition_table.items() if "backward" in str(op)}
    # Autograd detaches what it saves, and later joins it to its history again.
    table[torch.ops.aten.detach.default] = lambda x: (
        NotImplemented if watching.is_detaching else torch.ops.aten.alias(x)
    )
    return table


def _state(model: nn.Module) -> dict[str, Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def _tensors(arguments: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]


def trace_forward(model: nn.Module, arguments: Arguments, is_dynamic: bool) -> None:
    """Replaces the forward() of a borrowed module with its trace."""
    watching, names = _Watching(), list(_state(model))
    results: list[Any] = []

    def flat(state: list[Tensor], inputs: list[Tensor]) -> list[Any]:
        given = iter(inputs)
        args, kwargs = tree_map_only(Tensor, lambda _: next(given), arguments)
        with watching:
            result = torch.func.functional_call(model, dict(zip(names, state)), args, kwargs)
        leaves, structure = tree_flatten(result)
        results.append(structure)
        return list(leaves)

    inputs = [tensor.clone() for tensor in _tensors(arguments)]
    # Otherwise a layer as wide as the example's batch would change its width with the batch.
    with tracing_config.patch(use_duck_shape=False):
        mode = "symbolic" if is_dynamic else "fake"
        tracer = make_fx(flat, _decompositions(watching), mode, _allow_non_fake_inputs=True)
        trace = tracer(list(_state(model).values()), inputs)
    traced_inputs = trace.graph.find_nodes(op="placeholder")[len(names) :]
    batch = next(node.meta["val"].shape[0] for node in traced_inputs if node.meta["val"].dim() > 0)
    if is_dynamic and (isinstance(batch, int) or batch.node.expr.is_number):
        raise ValueError("forward() fixes the size of its batch")
    trace.graph.eliminate_dead_code()
    trace.recompile()

    @functools.wraps(model.forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        leaves = trace.forward(list(_state(model).values()), _tensors((args, kwargs)))
        return tree_unflatten(leaves, results[0])

    model.forward = forward
