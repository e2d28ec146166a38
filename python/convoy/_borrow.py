"""Running a user's module on the CPU, and leaving it as it was."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map


def unwrapped(model: nn.Module) -> nn.Module:
    """Without torch.compile's and DataParallel's wrappers, which add to the tensors' names."""
    if isinstance(model, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        return unwrapped(model.module)
    compiled = getattr(model, "_orig_mod", None)
    return model if compiled is None else unwrapped(compiled)


def python_rng_states() -> tuple[Any, Any]:
    """The states of the global generators of Python and NumPy, in a form that compares."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return random.getstate(), None
    kind, keys, *rest = numpy.random.get_state()
    return random.getstate(), (kind, keys.tolist(), *rest)


@contextlib.contextmanager
def _generators_kept() -> Iterator[None]:
    pythons, numpys = python_rng_states()
    try:
        with torch.random.fork_rng(devices=[]):
            # Not torch.manual_seed, which would also seed each GPU.
            torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(pythons)
        if numpys is not None:
            sys.modules["numpy"].random.set_state(numpys)


class _Copier:
    """Copies tensors to the CPU. What was one tensor or one storage stays one."""

    def __init__(self, convert: Callable[[torch.dtype], torch.dtype]) -> None:
        self._convert = convert
        self._storages: dict[tuple[Any, ...], Tensor] = {}
        self._tensors: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = (tensor, self._copy(tensor.detach()))
        return self._tensors[id(tensor)][1]

    def _copy(self, tensor: Tensor) -> Tensor:
        dtype = self._convert(tensor.dtype)
        if type(tensor) is not Tensor or tensor.layout != torch.strided or tensor.numel() == 0:
            return tensor.to("cpu", dtype, copy=True)
        storage = tensor.untyped_storage()
        key = (tensor.device, storage.data_ptr(), tensor.dtype)
        if key not in self._storages:
            whole = tensor.as_strided((storage.nbytes() // tensor.element_size(),), (1,), 0)
            self._storages[key] = whole.to("cpu", dtype, copy=True)
        view = self._storages[key].as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        return view.data


class _OnCpu(TorchFunctionMode):
    """Redirects a forward() that names its GPU, or that keeps tensors there in a list."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(value: Any) -> Any:
            if isinstance(value, Tensor):
                return value if value.device.type in ("cpu", "meta") else value.cpu()
            is_name = isinstance(value, (str, torch.device))
            return "cpu" if is_name and str(value).split(":")[0] in ("cuda", "mps") else value

        if func is Tensor.cuda:
            return moved(args[0])
        return func(*tree_map(moved, args), **tree_map(moved, kwargs or {}))


def _lend_attributes(module: nn.Module, copier: _Copier, stack: contextlib.ExitStack) -> None:
    """Gives the module copies of its buffers, its other tensors, and its lists and dicts."""
    attributes = vars(module)
    stack.callback(attributes.update, dict(attributes))
    stack.callback(attributes.clear)
    for name, value in attributes.items():
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            attributes[name] = copier(value)
        elif type(value) in (list, dict, set) or name == "_buffers":
            attributes[name] = copy.copy(value)
    for name, buffer in module._buffers.items():
        module._buffers[name] = None if buffer is None else copier(buffer)


def _plain_result(result: Any) -> Any:
    """With dicts for named tuples and dataclasses, and None for objects such as a cache of keys.

    torch.export saves neither, unless its user has registered their classes.
    """
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        result = dict(zip(result._fields, result))
    elif dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = {one.name: getattr(result, one.name) for one in dataclasses.fields(result)}
    if isinstance(result, Mapping):
        return {key: _plain_result(value) for key, value in result.items()}
    if isinstance(result, (tuple, list)):
        return tuple(_plain_result(value) for value in result)
    return result if isinstance(result, Tensor) else None


def _restore(parameter: nn.Parameter, data: Tensor, grad: Tensor | None, trains: bool) -> None:
    parameter.grad = None
    parameter.data = data
    parameter.grad = grad
    parameter.requires_grad = trains


def _awaits_own_train(model: nn.Module) -> bool:
    """A new module is in training mode, but a train() that freezes some layers has not yet run."""
    modules = list(model.modules())
    has_own = any(type(module).train is not nn.Module.train for module in modules)
    return has_own and all(module.training for module in modules)


@contextlib.contextmanager
def borrowed(
    model: nn.Module, training: bool, convert: Callable[[torch.dtype], torch.dtype]
) -> Iterator[None]:
    """Within it, the module is in the given mode, and has copies of its tensors on the CPU.

    `convert` gives their types. A deep copy would not do, since it loses the hooks of tensors, and
    its closures would still reach the original.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(_generators_kept())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        # The fused forms of nn.Transformer's layers are single ops that only PyTorch has.
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)

        was_on_cpu = all(parameter.device.type == "cpu" for parameter in model.parameters())
        copier = _Copier(convert)
        for module in model.modules():
            _lend_attributes(module, copier, stack)
        for parameter in model.parameters():
            stack.callback(
                _restore, parameter, parameter.data, parameter.grad, parameter.requires_grad
            )
            parameter.grad = None
            parameter.data = copier(parameter)
        # A module that is training keeps the submodules that its user has put in evaluation mode.
        if not (training and model.training) or _awaits_own_train(model):
            model.train(training)
        stack.enter_context(model.register_forward_hook(lambda *call: _plain_result(call[2])))
        if not was_on_cpu:
            stack.enter_context(_OnCpu())
        yield
