"""Brings trained weights back into a PyTorch module."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import torch

from ._arguments import Path, operand
from ._arrays import scratch_folder
from ._borrow import unwrapped
from ._commands import export
from ._exports import Tensors, is_safetensors, read_export
from ._program import Result

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_AVERAGE = "_average"


def load_weights(
    model: torch.nn.Module,
    source: Path,
    *,
    checkpoint: str | int | None = None,
    network: str | None = None,
) -> Result:
    """Copies the weights of a run, a sweep, a checkpoint or an export into `model`.

    The module keeps its device, its types and its mode, so call `model.eval()` before you predict.
    A .safetensors file needs no program. If names or shapes differ, this raises ValueError, which
    lists them, and changes nothing.

    Args:
        checkpoint: In a run, "best", "last" or a step. The default is that of `convoy export`.
        network: Loads only the tensors under this name: one of a job's several networks, such as
            "generator", or a part of the module that was trained, such as "unet". Where the run
            kept a moving average of it, that is loaded, as convoy's own commands do.

    Returns:
        The `step` of the weights, the `classes`, and the scaling that convoy applied around the
        module: it got `(x - mean) / std`, and a prediction is `output * target_std + target_mean`.
    """
    model, path = unwrapped(model), operand(source)
    if is_safetensors(path) and checkpoint is None:
        tensors, metadata = read_export(path)
    else:
        with scratch_folder() as folder:
            export(path, folder / "weights.safetensors", checkpoint=checkpoint)
            tensors, metadata = read_export(str(folder / "weights.safetensors"))
    state = model.state_dict(keep_vars=True)
    if any(torch.is_tensor(own) and own.is_meta for own in state.values()):
        raise ValueError("the module has no memory for weights; call model.to_empty() first")
    chosen = tensors if network is None else _tensors_of(network, tensors)
    matched, problems = _match(state, chosen)
    if problems:
        hint = _suggest_network(state, tensors) if network is None else ""
        raise ValueError(_listed(f"{path} does not match the module{hint}", problems))
    data = tomllib.loads(metadata.get("job", "")).get("data", {})
    description = _describe(metadata, data)
    _warn_of_scaling(description, data)
    model.load_state_dict(matched)
    return description


def _tensors_of(network: str, tensors: Tensors) -> Tensors:
    chosen = {
        name.removeprefix(prefix): tensor
        for prefix in (f"{network}.", f"{network}{_AVERAGE}.")
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }
    if not chosen:
        known = ", ".join(_first_parts(tensors)) or "none"
        raise ValueError(f"the weights have no network '{network}'; their parts are: {known}")
    return chosen


def _first_parts(names: Iterable[str]) -> list[str]:
    return sorted({name.split(".")[0].removesuffix(_AVERAGE) for name in names if "." in name})


def _suggest_network(state: dict[str, Any], tensors: Tensors) -> str:
    for network in _first_parts(tensors):
        if not _match(state, _tensors_of(network, tensors))[1]:
            return f" as a whole; give network='{network}'"
    return ""


def _match(state: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], list[str]]:
    """A whole state_dict for the module whose `state` this is, and whatever stands in its way."""
    matched = dict(state)
    problems = [f"{name} is not in the module" for name in tensors if name not in state]
    for names in _tied_names(state):
        own = state[names[0]]
        found = [name for name in names if name in tensors]
        if not found:
            # convoy's batch norm has a fixed momentum, and so counts no batches.
            if names[0].rpartition(".")[2] != "num_batches_tracked":
                problems.append(f"{names[0]} is missing from the weights")
            continue
        tensor = tensors[found[0]]
        if own.ndim == 0 and tensor.numel() == 1:
            tensor = tensor.reshape(())
        if tensor.shape != own.shape:
            problems.append(
                f"{found[0]} has the shape {tuple(tensor.shape)}, but {tuple(own.shape)} in the "
                "module"
            )
        elif not all(torch.equal(tensors[found[0]], tensors[other]) for other in found[1:]):
            problems.append(f"{' and '.join(found)} differ, but the module ties them")
        matched.update(dict.fromkeys(names, tensor))
    return matched, problems


def _tied_names(state: dict[str, Any]) -> list[list[str]]:
    """The names of each of the module's tensors. An export holds a tied one only once."""
    names: dict[object, list[str]] = {}
    for name, own in state.items():
        if torch.is_tensor(own) and own.numel() > 0:
            memory = (own.device, own.data_ptr(), own.shape, own.stride())
            names.setdefault(memory, []).append(name)
    return list(names.values())


def _listed(title: str, problems: list[str], most: int = 20) -> str:
    rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
    return "\n  ".join([f"{title}:", *problems[:most], *rest])


def _describe(metadata: dict[str, str], data: dict[str, Any]) -> Result:
    """`data` is the job's table of that name."""
    mean, std = data.get("mean", 0), data.get("std", 1)
    return {
        "step": json.loads(metadata.get("step", "null")),
        "classes": json.loads(metadata.get("inputs") or "{}").get("classes"),
        "mean": mean if isinstance(mean, list) else [mean],
        "std": std if isinstance(std, list) else [std],
        "target_mean": json.loads(metadata.get("target_mean", "null")),
        "target_std": json.loads(metadata.get("target_std", "null")),
    }


def _warn_of_scaling(description: Result, data: dict[str, Any]) -> None:
    """The module would otherwise give wrong answers in PyTorch, and nothing would say why."""
    steps = [f"apply data.{key} = {data[key]}" for key in ("window", "z_score") if data.get(key)]
    if any(description["mean"]) or any(std != 1 for std in description["std"]):
        steps.append("give the module (x - mean) / std")
    if description["target_mean"]:
        steps.append("take its output * target_std + target_mean")
    if steps:
        warnings.warn(
            f"these weights were trained on rescaled values; {', and '.join(steps)}. The result of "
            "load_weights has the means and the deviations",
            stacklevel=3,
        )
