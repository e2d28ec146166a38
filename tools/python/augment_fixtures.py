"""torchvision's transforms of one channels-first image, with convoy's draws."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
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


def distort(image: Tensor, keys: Keys, draw: Draw) -> Tensor:
    """Rotation, then colour jitter, where `keys` has them."""
    if rotation := keys.get("rotation"):
        angle = between(rotation["degrees"], draw("rotation", 0)[0])
        image = functional.rotate(image, angle, InterpolationMode(rotation["interpolation"]))
    jitter = keys.get("color_jitter", {})
    steps = zip(draw("color_jitter", 1), draw("color_jitter", 0), ADJUSTMENTS, strict=True)
    for _, word, name in sorted(steps):
        if name in jitter:
            image = getattr(functional, f"adjust_{name}")(image, between(jitter[name], word))
    return image
