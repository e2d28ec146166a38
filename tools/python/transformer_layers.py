"""The layers of transformers in PyTorch. Sequences come channels first, as in networks.py."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Keys = dict[str, Any]


def rotate(x: Tensor, table: Tensor) -> Tensor:
    """x is [sample, position, head, feature], and each row of `table` has cosines, then sines."""
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(*table[:, None].chunk(2, -1))
    return torch.cat([turned.real, turned.imag], -1)


def rotary_table(keys: Keys, length: int, size: int) -> Tensor:
    frequencies = keys.get("base", 10000) ** -(torch.arange(0, size, 2) / size)
    if "factor" in keys:
        low, high = keys["low_freq_factor"], keys["high_freq_factor"]
        waves = keys["original_length"] * frequencies / math.tau
        kept = ((waves - low) / (high - low)).clamp(0, 1)
        frequencies = torch.lerp(frequencies / keys["factor"], frequencies, kept)
    angles = torch.arange(length)[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], 1)


class Attention(nn.Module):
    def __init__(self, keys: Keys, x: Tensor) -> None:
        super().__init__()
        width, heads, bias = x.shape[1], keys["heads"], keys.get("bias", True)
        self.keys, self.size = keys, keys.get("head_size", width // heads)
        self.q_proj = nn.Linear(width, heads * self.size, bias)
        self.k_proj = nn.Linear(width, keys.get("kv_heads", heads) * self.size, bias)
        self.v_proj = nn.Linear(width, keys.get("kv_heads", heads) * self.size, bias)
        self.o_proj = nn.Linear(heads * self.size, width, keys.get("out_bias", bias))

    def forward(self, x: Tensor) -> Tensor:
        projections = (self.q_proj, self.k_proj, self.v_proj)
        q, k, v = (project(x.mT).unflatten(2, (-1, self.size)) for project in projections)
        if rotary := self.keys.get("rotary"):
            table = rotary_table({} if rotary is True else rotary, x.shape[2], self.size)
            q, k = rotate(q, table), rotate(k, table)
        y = functional.scaled_dot_product_attention(
            *(heads.transpose(1, 2) for heads in (q, k, v)),
            is_causal=self.keys["causal"],
            enable_gqa=True,
        )
        return self.o_proj(y.transpose(1, 2).flatten(2)).mT


class Positions(nn.Module):
    def __init__(self, keys: Keys, x: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(keys.get("length", x.shape[2]), x.shape[1]))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight[: x.shape[2]].T


class Patches(nn.Module):
    def __init__(self, keys: Keys, x: Tensor) -> None:
        super().__init__()
        make_conv = getattr(nn, f"Conv{x.dim() - 2}d")
        size, bias = keys["size"], keys.get("bias", True)
        conv = make_conv(x.shape[1], keys["units"], size, size, bias=bias)
        self.weight, self.bias, self.convolve = conv.weight, conv.bias, conv._conv_forward

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight, self.bias).flatten(2)


class ClassToken(nn.Module):
    def __init__(self, _: Keys, x: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(x.shape[1]))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.weight.expand(len(x), -1)[..., None], x], 2)


class Select(nn.Module):
    def __init__(self, keys: Keys, _: Tensor) -> None:
        super().__init__()
        self.position = keys.get("position", 0)

    def forward(self, x: Tensor) -> Tensor:
        return x[..., self.position]


class TiedDense(nn.Module):
    """The weight stays the embedding's alone, so that it has one name."""

    def __init__(self, keys: Keys, embedding: nn.Module) -> None:
        super().__init__()
        self.table: Callable[[], Tensor] = lambda: embedding.weight
        has_bias = keys.get("bias", True)
        self.bias = nn.Parameter(torch.randn(len(self.table()))) if has_bias else None

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.table(), self.bias)


TRANSFORMER_LAYERS: dict[str, type[nn.Module]] = {
    "attention": Attention,
    "positions": Positions,
    "patches": Patches,
    "class_token": ClassToken,
    "select": Select,
}
