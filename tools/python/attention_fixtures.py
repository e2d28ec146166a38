"""PyTorch's attention, under convoy's masks."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# The four random words of (sample, block).
Draw = Callable[[int, int], list[int]]


def kept_probabilities(shape: torch.Size, p: float, draw: Draw) -> Tensor:
    """[sample, head, query, key], by the rule in include/convoy/kernels/attention_mask.h."""
    words_of = functools.cache(draw)

    def bits(sample: int, head: int, query: int, key: int) -> int:
        row = head * 2**20 + query // 16 * 8 + query % 8
        words = words_of(sample, row * 2**32 + key // 16 * 4 + key % 8 // 2)
        return words[key % 16 // 8 * 2 + query % 16 // 8] >> 16 * (key % 2) & 0xFFFF

    drawn = torch.tensor([bits(*index) for index in np.ndindex(*shape)])
    return drawn.reshape(shape) >= round(p * 2**16)


def attention(
    draw: Draw,
    *operands: Tensor,
    causal: bool,
    scale: float | None = None,
    tokens: Tensor | None = None,
    position: int = 0,
    dropout: float = 0,
) -> Tensor:
    """The operands are q, k and v, as [sample, position, head, feature]."""
    q, k, v = (tensor.transpose(1, 2) for tensor in operands)
    seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
    if causal:
        seen = seen.tril(position)
    if tokens is not None:
        seen = seen & (tokens >= 0)[:, None, None, :]
    attend = functools.partial(
        functional.scaled_dot_product_attention, q, k, attn_mask=seen, scale=scale, enable_gqa=True
    )
    if not dropout:
        return attend(value=v).transpose(1, 2)
    # With the identity for values, PyTorch returns its probabilities.
    weights = attend(value=torch.eye(k.shape[2]).expand(*k.shape[:2], -1, -1))
    weights = weights * kept_probabilities(weights.shape, dropout, draw) / (1 - dropout)
    return (weights @ v.repeat_interleave(q.shape[1] // v.shape[1], 1)).transpose(1, 2)
