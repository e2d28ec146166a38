"""Transforms of one channels-first image, by torchvision where it has them, with convoy's draws."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode, functional

Keys = dict[str, Any]
# (purpose, block) -> the sample's four words
Draw = Callable[[str, int], list[int]]

ADJUSTMENTS = ["brightness", "contrast", "saturation", "hue"]


def between(ends: list[float], word: int) -> float:
    """In float32, as convoy draws it, since an angle's rounding outweighs that of the rest."""
    low, high = np.float32(ends[0]), np.float32(ends[1])
    return float(low + (high - low) * np.float32((word >> 8) / 2**24))


def draw_box(height: int, width: int, keys: Keys, draw: Draw) -> tuple[int, int, int, int]:
    """Top, left, height and width."""
    for attempt in range(10):
        words = draw("resized_crop", attempt)
        area = height * width * between(keys["scale"], words[0])
        ratio = math.exp(between([math.log(end) for end in keys["ratio"]], words[1]))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return words[2] * (height - h + 1) >> 32, words[3] * (width - w + 1) >> 32, h, w
    h, w = (
        min(height, round(width / keys["ratio"][0])),
        min(width, round(height * keys["ratio"][1])),
    )
    return (height - h) // 2, (width - w) // 2, h, w


def resized_crop(image: Tensor, keys: Keys, flip: bool, draw: Draw) -> Tensor:
    box = draw_box(image.shape[1], image.shape[2], keys, draw)
    image = functional.resized_crop(image, *box, keys["size"], antialias=True)
    return functional.hflip(image) if flip and draw("resized_crop", 10)[0] >> 31 else image


def resized_centre(image: Tensor, keys: Keys) -> Tensor:
    zoom = min(side / shown for side, shown in zip(image.shape[1:], keys["size"], strict=True))
    box = [round(shown * zoom * keys["eval_fraction"]) for shown in keys["size"]]
    return functional.resize(functional.center_crop(image, box), keys["size"], antialias=True)


def is_drawn(table: Keys, words: list[int]) -> bool:
    return bool((words[3] >> 8) / 2**24 < table.get("p", 1))


def draw_amount(keys: Keys, name: str, key: str, neutral: float, draw: Draw) -> float:
    """As in batchgenerators, each side of `neutral` is as likely as the other."""
    words = draw(name, 0)
    low, high = keys[name][key]
    if low < neutral < high:
        low, high = (neutral, high) if words[1] >> 31 else (low, neutral)
    return between([low, high], words[0]) if is_drawn(keys[name], words) else neutral


def adjust_gamma(image: Tensor, exponent: float) -> Tensor:
    """`image` is channels-last."""
    low, high = image.flatten(0, -2).aminmax(dim=0)
    return ((image - low) / (high - low)) ** exponent * (high - low) + low


def source_matrix(keys: Keys, is_flat: bool, draw: Draw) -> Tensor:
    """Takes a shown position to its source, both as (d, h, w) from the centre."""
    matrix = torch.eye(3)
    words = draw("scaling", 0)
    if (scaling := keys.get("scaling")) and is_drawn(scaling, words):
        factor = between(scaling["range"], words[0])
        matrix /= torch.tensor([factor if a in scaling.get("axes", "dhw") else 1 for a in "dhw"])
    words = draw("rotation", 0)
    if (rotation := keys.get("rotation")) and is_drawn(rotation, words):
        for i, axis in enumerate("dhw"):
            if axis in rotation.get("axes", "d" if is_flat else "dhw"):
                generator = torch.zeros(3, 3)
                angle = math.radians(between(rotation["degrees"], words[i]))
                generator[(i + 1) % 3, (i + 2) % 3] = angle
                matrix = matrix @ torch.linalg.matrix_exp(generator - generator.T)
    return matrix


def warp(image: Tensor, keys: Keys, draw: Draw) -> Tensor:
    """Rotation and scaling, where `keys` has them."""
    if "rotation" not in keys and "scaling" not in keys:
        return image
    mode = keys.get("rotation", {}).get("interpolation", "bilinear")
    is_flat = image.dim() == 3
    if is_flat and "scaling" not in keys and "p" not in keys["rotation"]:
        angle = between(keys["rotation"]["degrees"], draw("rotation", 0)[0])
        return functional.rotate(image, angle, InterpolationMode(mode))
    volume = image[:, None] if is_flat else image
    sides = volume.shape[1:]
    offsets = torch.meshgrid(*(torch.arange(n) - (n - 1) / 2 for n in sides), indexing="ij")
    sources = torch.stack(offsets, -1) @ source_matrix(keys, is_flat, draw).T
    grid = (2 * sources / torch.tensor(sides)).flip(-1)
    warped = torch.nn.functional.grid_sample(volume[None], grid[None], mode, align_corners=False)
    return warped.reshape(image.shape)


def distort(image: Tensor, keys: Keys, draw: Draw) -> Tensor:
    """Colour jitter, where `keys` has it."""
    jitter = keys.get("color_jitter", {})
    steps = zip(draw("color_jitter", 1), draw("color_jitter", 0), ADJUSTMENTS, strict=True)
    for _, word, name in sorted(steps):
        if name in jitter:
            image = getattr(functional, f"adjust_{name}")(image, between(jitter[name], word))
    return image
