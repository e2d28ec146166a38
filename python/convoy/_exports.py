"""Reads an exported .safetensors file with PyTorch alone, where there may be no program."""

from __future__ import annotations

import json
import math
import mmap
import os

import torch

Tensors = dict[str, torch.Tensor]

_NEWEST_FORMAT = 1
_TYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}


def is_safetensors(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(9)[8:] == b"{" or path.endswith(".safetensors")


def read_export(path: str) -> tuple[Tensors, dict[str, str]]:
    """The weights, with int8 restored and LoRA's adapters merged, and the file's metadata."""
    try:
        tensors, metadata = _read_safetensors(path)
        if int(metadata.get("convoy_format_version", 0)) <= _NEWEST_FORMAT:
            if metadata.get("precision") == "int8":
                _restore_int8(tensors)
            _merge_adapters(tensors, json.loads(metadata.get("lora_scales", "{}")))
            return tensors, metadata
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}); copy or export it again") from error
    raise ValueError(f"{path} comes from a newer convoy; install that version of this package")


def _read_safetensors(path: str) -> tuple[Tensors, dict[str, str]]:
    """The tensors share the pages of the file, so they take no RAM of their own."""
    with open(path, "rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__", {})
    tensors = {}
    for name, entry in header.items():
        dtype, shape = _TYPES[entry["dtype"]], entry["shape"]
        begin, end = entry["data_offsets"]
        stored = memoryview(content)[start + begin : start + end]
        is_empty = math.prod(shape) == 0
        values = torch.empty(0, dtype=dtype) if is_empty else torch.frombuffer(stored, dtype=dtype)
        tensors[name] = values.reshape(shape)
    return tensors, metadata


def _restore_int8(tensors: Tensors) -> None:
    for name in [name for name, tensor in tensors.items() if tensor.dtype == torch.int8]:
        scales = tensors.pop(f"{name}_scale")
        tensors[name] = tensors[name] * scales.reshape(-1, *[1] * (tensors[name].ndim - 1))


def _merge_adapters(tensors: Tensors, scales: dict[str, float]) -> None:
    for layer, scale in scales.items():
        down = tensors.pop(f"{layer}.lora_A.weight").float()
        up = tensors.pop(f"{layer}.lora_B.weight").float()
        weight = tensors[f"{layer}.weight"].float()
        # Not the product in 16 bits that a caller's autocast would choose.
        with torch.autocast("cpu", enabled=False):
            tensors[f"{layer}.weight"] = torch.addmm(weight, up, down, alpha=scale)
