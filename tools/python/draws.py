"""convoy's random draws, for fixtures whose seed is SEED."""

import math

import torch
import xxhash
from torch import Tensor

SEED = 7


def philox(purpose: str, step: int, sample: int, block: int) -> list[int]:
    """Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with convoy's key and counter."""
    key = xxhash.xxh64_intdigest(purpose.encode(), seed=SEED)
    keys = [key % 2**32, key >> 32]
    words = [block % 2**32, block >> 32, sample, step]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def normal_noise(purpose: str, step: int, first_sample: int, samples: int, size: int) -> Tensor:
    """Each two words give two numbers, by the Box-Muller method."""

    def number(sample: int, index: int) -> float:
        words = philox(purpose, step, first_sample + sample, index // 4)[index % 4 // 2 * 2 :]
        first, second = ((word >> 8) / 2**24 for word in words[:2])
        wave = math.sin if index % 2 else math.cos
        return math.sqrt(-2 * math.log(1 - first)) * wave(2 * math.pi * (second - 0.5))

    return torch.tensor([[number(n, i) for i in range(size)] for n in range(samples)])
