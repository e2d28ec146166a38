"""torchvision's MixUp, CutMix, RandAugment and RandomErasing, with convoy's draws.

Images are channels-first.
"""

import math
from typing import Any

import torch
from augment_fixtures import Draw, between
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

Keys = dict[str, Any]

OPERATIONS = v2.RandAugment._AUGMENTATION_SPACE


def unit(word: int) -> float:
    return (word >> 8) / 2**24


def below(word: int, count: int) -> int:
    return word * count >> 32


def symmetric_beta(alpha: float, words: list[int]) -> float:
    """From Student's t, which the polar method gives."""
    freedom = 2 * alpha
    radius = math.sqrt(freedom * ((1 - unit(words[0])) ** (-2 / freedom) - 1))
    t = radius * math.cos(2 * math.pi * unit(words[1]))
    return (1 + t / math.sqrt(freedom + t * t)) / 2


def draw_cut(sides: list[int], share: float, words: list[int]) -> list[slice]:
    """As CutMix.make_params() does for two axes."""
    reach = share ** (1 / sum(side > 1 for side in sides)) / 2
    box = []
    for side, word in zip(sides, words[3 - len(sides) : 3], strict=True):
        centre, half = below(word, side), int(reach * side) if side > 1 else 1
        box.append(slice(max(centre - half, 0), min(centre + half, side)))
    return box


def mix_batch(images: Tensor, keys: Keys, draw: Draw) -> tuple[Tensor, float]:
    """The whole batch mixed by one sample's draws, and the own share."""
    words = draw("mixing", 0)
    names = [name for name in ("mixup", "cutmix") if name in keys]
    name = names[below(words[0], len(names))]
    if unit(words[1]) >= keys[name].get("p", 1):
        return images, 1
    factor = symmetric_beta(keys[name]["alpha"], words[2:])
    flat = images.flatten(1, -3)  # torchvision takes a volume's slices as channels.
    if name == "mixup":
        mixed = v2.MixUp().transform(flat, {"lam": factor, "labels": None, "batch_size": len(flat)})
        return mixed.reshape(images.shape), factor
    sides = list(images.shape[2:])
    box = draw_cut(sides, 1 - factor, draw("mixing", 1))
    corners = (box[-1].start, box[-2].start, box[-1].stop, box[-2].stop)
    mixed = v2.CutMix().transform(flat, {"box": corners, "labels": None, "batch_size": len(flat)})
    slices = (slice(None), slice(None), *box[:-2])
    result = images.clone()
    result[slices] = mixed.reshape(images.shape)[slices]
    return result, 1 - math.prod(part.stop - part.start for part in box) / math.prod(sides)


def mix(images: Tensor, targets: Tensor, keys: Keys, draws: list[Draw]) -> tuple[Tensor, Tensor]:
    """Mixes one micro-batch and its targets[sample, column], with a draw for each sample."""
    mixed_images, mixed_targets = [], []
    for sample, draw in enumerate(draws):
        batch, share = mix_batch(images, keys, draw)
        mixed_images.append(batch[sample])
        # A partner that has no share must not pass on its missing targets.
        blended = v2.MixUp()._mixup_label(targets, lam=share) if share < 1 else targets
        mixed_targets.append(blended[sample])
    return torch.stack(mixed_images), torch.stack(mixed_targets)


def draw_operations(keys: Keys, draw: Draw) -> list[tuple[str, int]]:
    """Each round's operation and sign."""
    rounds = [draw("rand_augment", block) for block in range(keys["num_ops"])]
    return [(list(OPERATIONS)[below(w[0], 14)], 2 * below(w[1], 2) - 1) for w in rounds]


def require_all_operations(keys: Keys, draws: list[Draw]) -> None:
    drawn = {name for draw in draws for name, _ in draw_operations(keys, draw)}
    if missed := set(OPERATIONS) - drawn:
        raise ValueError(f"no sample draws {sorted(missed)}; give the row more samples")


def rand_augment(image: Tensor, keys: Keys, draw: Draw) -> Tensor:
    transform = v2.RandAugment()
    mode = InterpolationMode(keys.get("interpolation", "nearest"))
    white = keys.get("white", 1)
    image = image / white
    for name, sign in draw_operations(keys, draw):
        scale, is_signed = OPERATIONS[name]
        magnitudes = scale(keys.get("num_magnitude_bins", 31), *image.shape[1:])
        magnitude = 0.0 if magnitudes is None else float(magnitudes[keys["magnitude"]])
        image = transform._apply_image_or_video_transform(
            image, name, magnitude * sign if is_signed else magnitude, mode, transform._fill
        )
    return image * white


def draw_erasure(height: int, width: int, keys: Keys, draw: Draw) -> tuple[int, int, int, int]:
    """Top, left, height and width, with the attempts of RandomErasing.make_params()."""
    for attempt in range(10 if unit(draw("erasing", 10)[0]) < keys["p"] else 0):
        words = draw("erasing", attempt)
        area = height * width * between(keys["scale"], words[0])
        if height == 1:
            length = min(round(area), width - 1)
            return 0, below(words[3], width - length + 1), 1, length
        ratio = math.exp(between([math.log(end) for end in keys["ratio"]], words[1]))
        h, w = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < h < height and 0 < w < width:
            return below(words[2], height - h + 1), below(words[3], width - w + 1), h, w
    return 0, 0, 0, 0


def erase(image: Tensor, keys: Keys, draw: Draw, noise: Tensor | None = None) -> Tensor:
    """The value "random" takes its numbers from `noise`, which has the image's shape."""
    top, left, h, w = draw_erasure(image.shape[-2], image.shape[-1], keys, draw)
    value = keys["value"]
    if value == "random" and noise is not None:
        value = noise[..., top : top + h, left : left + w]
    return v2.functional.erase(image, top, left, h, w, value)
