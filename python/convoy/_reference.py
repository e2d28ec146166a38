"""What the module itself computes for one batch, which convoy must repeat before it trains.

The exported graph cannot serve, since it has lost custom backward passes and hooks.
include/convoy/pt2/stored_batch.h describes the results, and has the same pattern() and sketch().
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from ._borrow import borrowed, python_rng_states

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_PATTERN_PERIOD = 65521
_SKETCH_SUMS = 32
# Parameters move by up to this part of their size to show what rounding could change.
_NUDGE = 2.0**-16
# The size of the values that replace a parameter of zeros.
_FILL = 2.0**-4


@functools.cache
def _pattern_period() -> Tensor:
    bits = torch.arange(1, _PATTERN_PERIOD + 1, device="cpu")
    for _ in range(3):
        bits = bits * 0x2C1B3C6D % 2**32
        bits ^= bits >> 15
    return ((bits >> 16).double() + 0.5) / 32768 - 1


def pattern(like: Tensor) -> Tensor:
    """Fixed numbers between -1 and 1 that look random, in the shape and type of `like`."""
    count = like.numel()
    values = _pattern_period()[:count].to(like.dtype).repeat(count // _PATTERN_PERIOD + 1)
    return values[:count].view(like.shape)


@dataclass
class _Summary:
    elements: int
    sketch: Tensor
    norm: float


def _summarise(tensor: Tensor) -> _Summary:
    dense = tensor.detach().to_dense() if tensor.is_sparse else tensor.detach()
    values = dense.to(torch.float64).flatten()
    norm = float(values.norm())
    if not norm < 1e30:
        values = torch.where(values.abs() >= 1e30, 1013 * values.sign(), values)
        values = values.nan_to_num(nan=1009)
        norm = float(values.norm())
    signed = nn.functional.pad(values * pattern(values).sign(), (0, -len(values) % _SKETCH_SUMS))
    return _Summary(len(values), signed.view(-1, _SKETCH_SUMS).sum(0)[: len(values)], norm)


def _without_dropout(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Sets the call's probability of dropout to zero, if it has one. Returns the new `args`."""
    if name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        return tuple(0.0 if isinstance(value, float) else value for value in args)
    if name == "scaled_dot_product_attention":
        place, keyword = 4, "dropout_p"
    elif name == "multi_head_attention_forward":
        place, keyword = 10, "dropout_p"
    elif "dropout" in name and not name.endswith("backward"):
        place, keyword = 1, "p"
    else:
        return args
    if len(args) > place:
        return (*args[:place], 0.0, *args[place + 1 :])
    kwargs[keyword] = 0.0
    return args


class _Repeatable(TorchFunctionMode):
    """Turns dropout off, and computes in `new` whatever forward() asks to have in `old`."""

    def __init__(self, old: torch.dtype | None, new: torch.dtype, suspects: set[str]) -> None:
        super().__init__()
        self._old, self._new, self._suspects = old, new, suspects

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        args = _without_dropout(name.split(".")[0], args, kwargs)
        if name == "register_hook":
            self._suspects.add("a hook on a tensor in forward()")
        if self._old is None or name == "__get__":
            return func(*args, **kwargs)
        if name == ("float" if self._old == torch.float32 else "double"):
            return args[0].to(self._new)
        return func(*tree_map(self._converted, args), **tree_map(self._converted, kwargs))

    def _converted(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.dtype == self._old:
            return value.to(self._new)
        return self._new if value is self._old else value


@dataclass
class _Draw:
    result: Tensor
    state_after: Tensor


class _Replaying(TorchDispatchMode):
    """Records the results of random ops, and gives them again in later runs.

    A draw goes by the generator's state before it, because activation checkpointing sets that back
    and draws again.
    """

    def __init__(self, draws: dict[tuple[bytes, int], _Draw]) -> None:
        super().__init__()
        self._draws = draws

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        # These have the tag, but draw nothing here.
        idle = ("attention", "dropout", "rnn", "rrelu")
        if not is_random or any(word in func.name() for word in idle):
            return func(*args, **(kwargs or {}))
        state = bytes(torch.get_rng_state().tolist())
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, Tensor):
            return result
        draw = _Draw(result.clone(), torch.get_rng_state())
        draw = self._draws.setdefault((state, result.numel()), draw)
        torch.set_rng_state(draw.state_after)
        return result.copy_(draw.result)


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    earlier = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(earlier)


def _differentiated(result: Any, outputs: list[Tensor]) -> list[int]:
    """The place of the loss, if the module returns one. Else those of all outputs."""
    loss = result.get("loss") if isinstance(result, Mapping) else next(iter(outputs), None)
    places = [place for place, output in enumerate(outputs) if output.requires_grad]
    if isinstance(loss, Tensor) and loss.dim() == 0:
        return [place for place in places if outputs[place] is loss][:1] or places
    return places


def _custom_functions(outputs: list[Tensor]) -> Iterator[str]:
    waiting = [output.grad_fn for output in outputs]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [source for source, _ in node.next_functions]
        name = type(node).__name__.removesuffix("Backward")
        is_pytorchs = name in ("BackwardHookFunction", "CheckpointFunction")
        if isinstance(node, torch.autograd.function.BackwardCFunction) and not is_pytorchs:
            yield f"the autograd.Function {name}"


def _hooks(model: nn.Module) -> Iterator[str]:
    for name, module in model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            yield f"a backward hook on {name or 'the module'}"
    for name, parameter in model.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"a hook on {name}"


def _differs(a: Tensor, b: Tensor) -> bool:
    return not torch.allclose(a, b, rtol=0, atol=0, equal_nan=True)


def _counters(model: nn.Module) -> dict[str, Any]:
    return {
        f"{path}.{name}".lstrip("."): value
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if type(value) in (int, float)
    }


_Results = dict[str, dict[str, _Summary]]


@dataclass
class _Pass:
    """One mode of the module, which is run several times with the same draws."""

    model: nn.Module
    arguments: Arguments
    training: bool
    filled: dict[str, float]
    suspects: set[str]
    draws: dict[tuple[bytes, int], _Draw] = field(default_factory=dict)
    differentiated: list[int] = field(default_factory=list)

    def run(self, dtype: torch.dtype, nudge: float = 0) -> _Results:
        def convert(old: torch.dtype) -> torch.dtype:
            return dtype if old.is_floating_point else old

        # A module of fp32 that asks for float64 keeps it, so that the loss of it is noticed.
        is_double = any(p.dtype == torch.float64 for p in self.model.parameters())
        old = torch.float32 if dtype == torch.float64 else torch.float64 if is_double else None
        with borrowed(self.model, self.training, convert), _default_dtype(dtype):
            self._set_parameters(nudge)
            before = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
            arguments = tree_map_only(
                Tensor, lambda x: x.to(convert(x.dtype), copy=True), self.arguments
            )
            outputs = self._step(arguments, _Repeatable(old, dtype, self.suspects))
            return self._results(outputs, before)

    def _set_parameters(self, nudge: float) -> None:
        for name, parameter in self.model.named_parameters():
            if name in self.filled:
                parameter.data.copy_(self.filled[name] * pattern(parameter))
            if nudge != 0 and parameter.is_floating_point():
                parameter.data.mul_(1 + nudge * pattern(parameter))

    def _step(self, arguments: Arguments, mode: _Repeatable) -> list[Tensor]:
        states, counters = python_rng_states(), _counters(self.model)
        # Holding the data keeps its address from being used again.
        weights = {name: parameter.data for name, parameter in self.model.named_parameters()}
        with mode, _Replaying(self.draws):
            result = self.model(*arguments[0], **arguments[1])
        self._require_exportable(states, counters, weights)
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        if self.training:
            self.differentiated = _differentiated(result, outputs)
            self.suspects.update(_custom_functions(outputs))
            roots = [outputs[place] for place in self.differentiated]
            cotangents = [pattern(root) for root in roots]
            # Given tensors, backward() would leave the mode, which checkpointing needs again.
            edges = [torch.autograd.graph.get_gradient_edge(root) for root in roots]
            if roots:
                with self._buffers_kept(), mode, _Replaying(self.draws):
                    torch.autograd.backward(edges, cotangents)
        return outputs

    @contextlib.contextmanager
    def _buffers_kept(self) -> Iterator[None]:
        """Activation checkpointing repeats a part of forward(), with its writes to buffers."""
        before = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        yield
        moved = [(n, b) for n, b in self.model.named_buffers() if _differs(b, before[n])]
        for name, buffer in moved:
            buffer.data.copy_(before[name])
        if moved:
            warnings.warn(
                f"the backward pass moves {moved[0][0]} a second time, as activation "
                "checkpointing does; convoy moves it once in each step",
                stacklevel=1,
            )

    def _require_exportable(
        self, states: Any, counters: dict[str, Any], weights: dict[str, Tensor]
    ) -> None:
        for name, parameter in self.model.named_parameters():
            if name not in weights or parameter.data_ptr() != weights[name].data_ptr():
                raise ValueError(
                    f"forward() replaces the values of {name}, which an export loses; compute the "
                    "changed weight from the parameter, and leave the parameter to the optimizer"
                )
        if any(old not in (None, new) for old, new in zip(states, python_rng_states())):
            raise ValueError(
                "forward() draws from Python's or NumPy's random numbers, and an export would keep "
                "one draw for ever; draw with torch.rand and its like, and choose with torch.where"
            )
        for name, value in _counters(self.model).items():
            if counters.get(name, value) != value:
                warnings.warn(
                    f"forward() changes the attribute {name}, which will stay {counters[name]} in "
                    "convoy; if the result depends on it, make it a buffer",
                    stacklevel=1,
                )

    def _results(self, outputs: list[Tensor], before: dict[str, Tensor]) -> _Results:
        trained = [(n, p) for n, p in self.model.named_parameters() if p.requires_grad]
        return {
            "outputs": {str(place): _summarise(output) for place, output in enumerate(outputs)},
            "gradients": {
                name: _summarise(torch.zeros_like(p) if p.grad is None else p.grad)
                for name, p in (trained if self.training else [])
            },
            "buffers": {
                name: _summarise(buffer)
                for name, buffer in self.model.named_buffers()
                if self.training and name in before and not torch.equal(buffer, before[name])
            },
        }

    def expected(self) -> dict[str, Any]:
        single = self.run(torch.float32)
        nudged = [self.run(torch.float32, sign * _NUDGE) for sign in (1, -1)]
        try:
            double = self.run(torch.float64)
        except (RuntimeError, TypeError, AssertionError):
            double = single  # Not every op has float64. The nudged runs still give a tolerance.

        def described(kind: str, name: str, truth: _Summary) -> dict[str, Any]:
            def distance(results: _Results) -> float:
                other = results[kind].get(name, truth)
                is_alike = other.elements == truth.elements
                return float((other.sketch - truth.sketch).norm()) if is_alike else 0

            return {
                "name": name,
                "elements": truth.elements,
                # Eleven digits lie far below the rounding of fp32.
                "sketch": [float(f"{value:.11g}") for value in truth.sketch.tolist()],
                "norm": float(f"{truth.norm:.3g}"),
                "error": float(f"{distance(single):.3g}"),
                "spread": float(f"{max(map(distance, nudged)):.3g}"),
            }

        return {
            "differentiated": self.differentiated,
            **{
                kind: [described(kind, name, truth) for name, truth in tensors.items()]
                for kind, tensors in double.items()
            },
        }


def _tighten_where_lost(
    gradients: list[dict[str, Any]], eager: _Pass, load_exported: Callable[[], nn.Module]
) -> None:
    """Takes away the spread of the gradients that the export really changes.

    In a deep network of ReLUs the spread reaches several percent, and could hide a custom backward
    pass. In float64 no ReLU tips, so the exported graph shows whether there is one.
    """
    try:
        exported = replace(eager, model=load_exported(), suspects=set())
        found = exported.run(torch.float64)["gradients"]
    except (RuntimeError, TypeError, AssertionError, ValueError):
        return  # Not every graph runs in float64.
    uses = Counter(p for _, p in eager.model.named_parameters(remove_duplicate=False))
    for expected in gradients:
        name = expected["name"]
        # Loading may untie a parameter.
        if name not in found or uses[eager.model.get_parameter(name)] > 1:
            continue
        truth = torch.tensor(expected["sketch"], dtype=torch.float64, device="cpu")
        if (found[name].sketch - truth).norm() > 1e-4 * expected["norm"] + 10 * expected["error"]:
            expected["spread"] = 0


def stored_batch(
    model: nn.Module, arguments: Arguments, load_exported: Callable[[], nn.Module]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Returns the content of batch.json, and the tensors that it names."""
    tensors: dict[str, Tensor] = {}

    def stored(kind: str, values: list[Tensor]) -> list[str]:
        named = {f"batch/{kind}/{place}": value for place, value in enumerate(values)}
        tensors.update(named)
        return list(named)

    filled = {
        name: _FILL
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and not parameter.any()
    }
    suspects = set(_hooks(model))
    inputs = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
    batch: dict[str, Any] = {"inputs": stored("inputs", inputs), "filled": filled}
    for mode in ("training", "evaluation"):
        one = _Pass(model, arguments, mode == "training", filled, suspects)
        batch[mode] = one.expected()
        batch[mode]["draws"] = stored(mode, [draw.result for draw in one.draws.values()])
        if suspects and one.training:
            _tighten_where_lost(batch[mode]["gradients"], one, load_exported)
    batch["suspects"] = sorted(suspects)
    return batch, tensors
