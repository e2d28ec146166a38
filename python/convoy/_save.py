"""Saving a PyTorch module for convoy."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

from ._borrow import borrowed, unwrapped
from ._derivatives import takes_derivatives, trace_forward
from ._idioms import exportable_idioms
from ._pt2 import PendingFile
from ._reference import Arguments, pattern, stored_batch
from ._state import require_no_hidden_state


def save_module(
    model: nn.Module,
    example_args: Tensor | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
) -> None:
    """Writes the module's training and evaluation graphs, its weights, and a batch to check by.

    `example_args` holds forward()'s arguments for one batch, as a tuple, or as a dict by their
    names. The file keeps up to four of its samples, or all if the batch size cannot change.

    A module in evaluation mode is trained as after model.train(). One in training mode keeps the
    submodules that are in evaluation mode so. The work is done on the CPU, and leaves the module
    and all random number generators as they were.
    """
    if not isinstance(model, nn.Module) or isinstance(unwrapped(model), torch.jit.ScriptModule):
        raise TypeError(f"save_module takes a plain torch.nn.Module, not a {type(model).__name__}")
    model = unwrapped(model)
    _require_values(model)
    given = _as_arguments(example_args, model)
    with PendingFile(Path(path)) as file:
        arguments = _resized(given)
        if not _export_both(model, arguments, file, _batch_size(given)):
            arguments = given
            _export_both(model, arguments, file, None)
            _warn_of_fixed_numbers(model, given)
        batch, tensors = stored_batch(model, arguments, file.load_training)
        require_no_hidden_state(model, arguments, _widened)
        file.publish(batch, tensors)
    _warn_of_differences(model, batch["suspects"])


def _require_values(model: nn.Module) -> None:
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no shape yet; run the module once before you save it")
        if tensor.is_meta:
            raise ValueError(f"{name} is on the meta device; give the module its starting weights")


def _widened(dtype: torch.dtype) -> torch.dtype:
    """convoy keeps weights in fp32, and the job says where it computes in 16 bits."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def _as_arguments(example: Any, model: nn.Module) -> Arguments:
    if isinstance(example, Mapping):
        arguments: Arguments = ((), dict(example))
    else:
        arguments = (tuple(example) if isinstance(example, (tuple, list)) else (example,), {})
    if not any(isinstance(leaf, Tensor) and leaf.dim() > 0 for leaf in tree_leaves(arguments)):
        raise TypeError("example_args must hold a batch of tensors, as in (torch.randn(2, 10),)")
    is_double = any(parameter.dtype == torch.float64 for parameter in model.parameters())

    def prepared(tensor: Tensor) -> Tensor:
        is_real = tensor.is_floating_point()
        dtype = torch.float32 if is_real and not is_double else _widened(tensor.dtype)
        # A slice of a dataset would take all of the dataset into the file.
        tensor = tensor.detach().to("cpu", dtype).clone(memory_format=torch.contiguous_format)
        # An example of zeros or ones would hide gradients, and tie every maximum.
        if is_real and tensor.dim() > 1 and tensor.numel() > 1 and tensor.min() == tensor.max():
            return pattern(tensor).abs()
        return tensor

    result: Arguments = tree_map_only(Tensor, prepared, arguments)
    return result


def _batched(arguments: Arguments) -> list[Tensor]:
    """The tensors whose first axis is the batch, which is that of the first."""
    tensors = [x for x in tree_leaves(arguments) if isinstance(x, Tensor) and x.dim() > 0]
    return [tensor for tensor in tensors if len(tensor) == len(tensors[0])]


def _batch_size(arguments: Arguments) -> int:
    return len(_batched(arguments)[0])


def _resized(arguments: Arguments) -> Arguments:
    """With few samples, to keep the check small, but not one, which an export would fix."""
    batched = _batched(arguments)
    # Batch norm of two numbers hardly has a gradient, so small samples come in fours.
    size = 4 if sum(tensor[:1].numel() for tensor in batched) <= 1 << 14 else 2

    def resized(tensor: Tensor) -> Tensor:
        if not any(tensor is other for other in batched):
            return tensor
        if len(tensor) != 1:
            return tensor[:size].clone()
        shifts = range(size) if tensor.is_floating_point() else [0] * size
        return torch.cat([tensor.roll(shift) for shift in shifts])

    result: Arguments = tree_map_only(Tensor, resized, arguments)
    return result


def _allows_batch(program: ExportedProgram, size: int) -> bool:
    """Whether the batch is dynamic, and may be as large as the user's example."""
    names = program.graph_signature.user_inputs
    values = [node.meta.get("val") for node in program.graph.nodes if node.name in names]
    extent = next(x.shape[0] for x in values if isinstance(x, Tensor) and x.dim() > 0)
    limits = program.range_constraints.get(extent.node.expr) if hasattr(extent, "node") else None
    if limits is None or size > limits.upper:
        return False
    # A count such as int(0.7 * x.shape[0]) leaves the range open, and only adds an equation.
    equations = [one.expr for one in extent.node.shape_env.guards if one.expr.is_Equality]
    return all(
        equation.subs(dict.fromkeys(equation.free_symbols, other))
        for equation in equations
        for other in (16, 64)
        if other <= limits.upper
    )


def _export(model: nn.Module, arguments: Arguments, is_dynamic: bool) -> ExportedProgram:
    shapes = torch.export.ShapesCollection()
    for tensor in _batched(arguments):
        shapes[tensor] = {0: torch.export.Dim.AUTO}
    dynamic_shapes = shapes if is_dynamic else None
    with exportable_idioms(model):
        return torch.export.export(model, *arguments, dynamic_shapes=dynamic_shapes, strict=False)


def _export_with_derivatives(
    model: nn.Module, arguments: Arguments, is_dynamic: bool
) -> ExportedProgram:
    try:
        return _export(model, arguments, is_dynamic)
    except Exception:
        if not takes_derivatives(model, arguments):
            raise
    trace_forward(model, arguments, is_dynamic)
    return _export(model, arguments, is_dynamic)


def _require_no_control_flow(program: ExportedProgram) -> None:
    """PyTorch cannot record the stored batch through these, and convoy's programs are static."""
    ops = (node.target for node in program.graph.nodes)
    if any(op in (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop) for op in ops):
        raise ValueError(
            "the module has a torch.cond or a torch.while_loop, and convoy cannot branch on a "
            "tensor's values; compute both branches, and choose with torch.where"
        )


def _export_both(
    model: nn.Module, arguments: Arguments, file: PendingFile, dynamic_batch: int | None
) -> bool:
    """Returns False if a dynamic batch that includes `dynamic_batch` was asked for in vain."""
    file.discard_programs()
    for training in (True, False):
        with borrowed(model, training, _widened):
            try:
                program = _export_with_derivatives(model, arguments, dynamic_batch is not None)
            except Exception as error:
                if dynamic_batch is not None:
                    return False
                raise RuntimeError(
                    f"torch.export cannot trace the module in "
                    f"{'training' if training else 'evaluation'} mode, for the reason above. "
                    "forward() must take the example, must not branch on a tensor's values, "
                    "and must return tensors, or tuples and dicts of them"
                ) from error
            if dynamic_batch is not None and not _allows_batch(program, dynamic_batch):
                return False
            _require_no_control_flow(program)
            file.add_program(program)
    return True


def _plain_numbers(model: nn.Module, arguments: Arguments) -> list[Any]:
    """The numbers that the module's arithmetic spells out."""
    arithmetic = ("add", "sub", "rsub", "mul", "div", "pow")
    with borrowed(model, True, _widened):
        nodes = _export(model, arguments, is_dynamic=False).graph.nodes
    return [
        number
        for node in nodes
        if getattr(node.target, "__name__", "").split(".")[0].rstrip("_") in arithmetic
        for number in node.args
        if isinstance(number, (int, float))
    ]


def _warn_of_fixed_numbers(model: nn.Module, arguments: Arguments) -> None:
    """convoy can give a static export other sizes, but cannot see that a number came from one."""
    batched, size = _batched(arguments), _batch_size(arguments)
    doubled = tree_map_only(
        Tensor, lambda x: torch.cat([x, x]) if any(x is one for one in batched) else x, arguments
    )
    try:
        # PyTorch logs a long traceback where shapes clash, which here is no fault.
        with mock.patch.object(
            logging.getLogger("torch._subclasses.fake_tensor"), "disabled", True
        ):
            other = _plain_numbers(model, doubled)
    except Exception:
        return  # The module itself takes no other size.
    if other != _plain_numbers(model, arguments):
        warnings.warn(
            "forward() computes with the batch's size as a Python number, as in len(x) or "
            f"math.log(x.shape[0]), and convoy keeps the example's; set micro_batch = {size}, or "
            "compute with x.shape[0] and tensors alone",
            stacklevel=3,
        )


def _warn_of_differences(model: nn.Module, suspects: list[str]) -> None:
    # The stored batch cannot catch a hook that acts only now and then, as one that clips does.
    hooks = [suspect for suspect in suspects if " hook " in suspect]
    if hooks:
        warnings.warn(f"convoy runs no backward hooks, and the module has {hooks[0]}", stacklevel=3)
    resting: list[str] = []
    for name, module in model.named_modules():
        is_inside = any(name.startswith(f"{outer}.") for outer in resting)
        if model.training and not module.training and not is_inside and any(module.children()):
            resting.append(name)
    for name in resting:
        if any(parameter.requires_grad for parameter in model.get_submodule(name).parameters()):
            warnings.warn(
                f"{name} is in evaluation mode, and will train so: without dropout, and with its "
                "running statistics. If that is not meant, call model.train() first",
                stacklevel=3,
            )
