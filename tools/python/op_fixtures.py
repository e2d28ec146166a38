"""PyTorch's results for the table of op cases, in the form that src/selftest embeds.

The program print_op_cases gives each row's expression and inputs. Tensors are channels-last, as
convoy holds them. An expression may use whatever Case.evaluate() lists.
"""

import functools
import json
import struct
import tomllib
from collections.abc import Iterable
from typing import Any

import attention_fixtures
import augment_fixtures
import numpy as np
import recipe_fixtures
import torch
from dice import weighted_dice_losses
from draws import normal_noise, philox
from networks import Network, channels_last
from torch import Tensor
from torch.nn import functional
from transformer_layers import rotate

Keys = dict[str, Any]

# As case_slot in src/selftest/table.h.
STEP, FIRST_SAMPLE = 5, 32


def draw(purpose: str, sample: int, block: int) -> list[int]:
    return philox(purpose, STEP, FIRST_SAMPLE + sample, block)


def channels_first(tensor: Tensor) -> Tensor:
    return tensor.movedim(-1, 1) if tensor.dim() > 2 else tensor


def dropout(x: Tensor, name: str, p: float) -> Tensor:
    samples, size = x.shape[0], x[0].numel()
    words = [[draw(name, n, i // 4)[i % 4] for i in range(size)] for n in range(samples)]
    kept = (torch.tensor(words) >> 8) / 2**24 >= p
    mask = kept.reshape(channels_last(x).shape).movedim(-1, 1)
    # PyTorch's own scaling of what is kept, for this mask.
    return x * mask * functional.dropout(torch.ones(1000), p).max()


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """Padding gives zeros."""
    return functional.one_hot(labels + 1, classes + 1)[..., 1:]


def cross_entropy(x: Tensor, labels: Tensor, weights: Tensor | None = None, **keys: Any) -> Keys:
    x, labels = x.flatten(0, -2), labels.flatten()
    y = functional.cross_entropy(x, labels, weights, reduction="none", ignore_index=-1, **keys)
    counted = labels >= 0
    weight = counted if weights is None else weights[labels] * counted
    return {"y": y, "correct": x.argmax(1) == labels, "counted": counted, "weight": weight}


def recurrent(kind: str, gates: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Keys:
    """`gates` is the input's part of them, so the module's own input weights change nothing."""
    width, units = weight.shape
    kind, _, activation = kind.partition("_")
    keys = {"nonlinearity": activation} if activation else {}
    module = getattr(torch.nn, kind.upper())(width, units, batch_first=True, **keys)
    parameters = {
        "weight_ih_l0": torch.eye(width),
        "bias_ih_l0": torch.zeros(width),
        "weight_hh_l0": weight,
        "bias_hh_l0": bias,
    }
    start = state[None].split(units, -1) if kind == "lstm" else state[None]
    y, last = torch.func.functional_call(module, parameters, (gates, start))
    return {"y": y, "state": torch.cat(last, -1) if kind == "lstm" else last}


def optimize(x: Tensor, gradients: Tensor, kind: str, toml: str, limit: float) -> Keys:
    """The rate and the gradients' scale are as in src/selftest/update_cases.cpp."""
    x = x.clone()
    name = next(name for name in torch.optim.__all__ if name.lower() == kind)
    optimizer = getattr(torch.optim, name)([x], lr=0.125, **tomllib.loads(toml)["keys"])
    for gradient in gradients:
        x.grad = 0.75 * gradient
        optimizer.step()
        if limit:
            x.clamp_(-limit, limit)
    return {"y": x, **optimizer.state[x]}


def flipped_axes(keys: Keys) -> list[str]:
    flip = keys.get("flip", False)
    return flip if isinstance(flip, list) else ["w"] * flip


def mirrored(image: Tensor, axes: list[str], sample: int) -> Tensor:
    word = draw("data/augment", sample, 0)[3]
    return image.flip(
        [-1 - i for i, axis in enumerate("whd") if axis in axes and word >> 31 - i & 1]
    )


def view_of(image: Tensor, keys: Keys, sample: int, training: bool) -> Tensor:
    """`image` is channels-first."""
    crop = keys.get("crop", image.shape[1:])
    image = functional.pad(image, [keys.get("crop_padding", 0)] * 2 * len(crop))
    words = draw("data/augment", sample, 0)
    for axis, size in enumerate(crop):
        slack = image.shape[axis + 1] - size
        corner = words[3 - len(crop) + axis] * (slack + 1) >> 32 if training else slack // 2
        image = image.narrow(axis + 1, corner, size)
    return mirrored(image, flipped_axes(keys), sample) if training else image


def draws_of(sample: int) -> augment_fixtures.Draw:
    return lambda purpose, block: draw(f"data/augment/{purpose}", sample, block)


def augmented(image: Tensor, keys: Keys, sample: int, training: bool) -> Tensor:
    """What is done before normalising."""
    own_draw = draws_of(sample)
    if "resized_crop" not in keys:
        image = view_of(image, keys, sample, training)
    elif training:
        axes = flipped_axes(keys)
        image = augment_fixtures.resized_crop(image, keys["resized_crop"], "w" in axes, own_draw)
        image = mirrored(image, [axis for axis in axes if axis != "w"], sample)
    else:
        image = augment_fixtures.resized_centre(image, keys["resized_crop"])
    if not training:
        return image
    image = augment_fixtures.warp(image, keys, own_draw)
    # torchvision takes neither volumes nor a white other than 1.
    white = keys.get("color_jitter", {}).get("white", 1)
    flat = augment_fixtures.distort(image.flatten(1, -2) / white, keys, own_draw)
    image = flat.reshape(image.shape) * white
    if "rand_augment" in keys:
        image = recipe_fixtures.rand_augment(image, keys["rand_augment"], own_draw)
    return image


def with_intensities_changed(image: Tensor, keys: Keys, sample: int) -> Tensor:
    """What is done after normalising, to a channels-last image."""
    if "noise" in keys:
        deviation = augment_fixtures.draw_amount(keys, "noise", "std", 0, draws_of(sample))
        purpose = "data/augment/noise/values"
        noise = normal_noise(purpose, STEP, FIRST_SAMPLE + sample, 1, image.numel())
        image = image + deviation * noise.reshape(image.shape)
    if "gamma" in keys:
        exponent = augment_fixtures.draw_amount(keys, "gamma", "range", 1, draws_of(sample))
        image = augment_fixtures.adjust_gamma(image, exponent)
    if "erasing" in keys:
        purpose = "data/augment/erasing/values"
        noise = normal_noise(purpose, STEP, FIRST_SAMPLE + sample, 1, image.numel())
        noise, image = noise.reshape(image.shape).movedim(-1, 0), image.movedim(-1, 0)
        image = recipe_fixtures.erase(image, keys["erasing"], draws_of(sample), noise)
        image = image.movedim(0, -1)
    return image


def uniform_noise(samples: int, size: int) -> Tensor:
    words = [[draw("noise", n, i // 4)[i % 4] for i in range(size)] for n in range(samples)]
    return (torch.tensor(words) >> 8) / 2**24


def mixed(images: Tensor, labels: Tensor, targets: Tensor, toml: str) -> Keys:
    """`labels` are one-hot."""
    keys, draws = tomllib.loads(toml)["keys"], [draws_of(n) for n in range(len(images))]
    y, targets = recipe_fixtures.mix(channels_first(images), targets, keys, draws)
    _, shares = recipe_fixtures.mix(channels_first(images), torch.eye(len(images)), keys, draws)
    others = {"other_share": 1 - shares.diag(), "other_labels": labels.roll(1, 0)}
    return {"y": channels_last(y), "targets": targets} | others


class Case:
    def __init__(self, row: Keys) -> None:
        self.row = row
        self.inputs: dict[str, Tensor] = {}
        for name, given in row["inputs"].items():
            tensor = torch.tensor(np.array(given["elements"], float)).reshape(given["shape"])
            tensor = tensor if given["is_float"] else tensor.long()
            self.inputs[name] = tensor.requires_grad_(given["gradient"] is not None)

    def network(self, x: Tensor, toml: str) -> Keys:
        """Returns y, and the statistics that its batch norms observe."""
        layers = tomllib.loads(toml)["layers"]
        network = Network(layers, layers[0].get("num_embeddings", 0), dropout)
        network.train(self.row["is_training"])
        x = channels_first(x)
        network(x)  # This makes the modules.
        network.states.clear()
        results = {}

        def observe(name: str, _: torch.nn.Module, arguments: tuple[Tensor]) -> None:
            rows = channels_last(arguments[0]).flatten(0, -2)
            results[f"{name}.running_mean"] = rows.mean(0)
            results[f"{name}.running_var"] = rows.var(0, correction=0)

        for name, module in network.named_children():
            if hasattr(module, "running_mean"):
                module.register_forward_pre_hook(functools.partial(observe, name))
        variables = {name: channels_first(t) for name, t in self.inputs.items() if "." in name}
        y = torch.func.functional_call(network, variables, (x,))
        return results | {"y": channels_last(y)}

    def images(self, stored: Tensor, toml: str) -> Tensor:
        data = tomllib.loads(toml)["data"]
        if keys := data["augment"].get("rand_augment"):
            recipe_fixtures.require_all_operations(keys, [draws_of(n) for n in range(len(stored))])
        views = [
            augmented(image, data["augment"], sample, self.row["is_training"])
            for sample, image in enumerate(channels_first(stored))
        ]
        x = channels_last(torch.stack(views))
        x = (x - torch.tensor(data["mean"])) / torch.tensor(data["std"])
        if not self.row["is_training"]:
            return x
        return torch.stack(
            [with_intensities_changed(image, data["augment"], n) for n, image in enumerate(x)]
        )

    def evaluate(self) -> Keys:
        """Returns the expression's results and the gradients of y, by their outputs' names."""
        names = {
            "torch": torch,
            "F": functional,
            "Normal": torch.distributions.Normal,
            "kl_divergence": torch.distributions.kl_divergence,
            "reduce": functools.reduce,
            "noise": functools.partial(normal_noise, "noise", STEP, FIRST_SAMPLE),
            "uniform_noise": uniform_noise,
            "one_hot": one_hot,
            "rotate": rotate,
            "cross_entropy": cross_entropy,
            "weighted_dice_losses": weighted_dice_losses,
            "mixed": mixed,
            "attention": functools.partial(
                attention_fixtures.attention, functools.partial(draw, "attention")
            ),
            "recurrent": recurrent,
            "optimize": optimize,
            "network": self.network,
            "images": self.images,
        }
        found = eval(self.row["pytorch"], names | self.inputs)
        results: Keys = found if isinstance(found, dict) else {"y": found}
        if "dy" in self.inputs:
            results["y"].backward(self.inputs["dy"].reshape(results["y"].shape))
            for name, given in self.row["inputs"].items():
                if given["gradient"] is not None:
                    results[given["gradient"]] = self.inputs[name].grad
        return results


def sketch(output: np.ndarray) -> np.ndarray:
    """This is sketch() in src/selftest/pytorch_results.cpp, whose header explains it."""
    buckets = max(min(output.size, 128), (output.size + 31) // 32)
    index = np.arange(output.size, dtype=np.uint64)
    is_negated = (index * index * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(63)
    return np.bincount(np.arange(output.size) % buckets, np.where(is_negated, -output, output))


def record_of(row: Keys) -> bytes:
    results = Case(row).evaluate()
    sums = []
    for name, elements in row["outputs"].items():
        output = torch.as_tensor(results[name]).detach().double().flatten()
        if len(output) != elements or not output.isfinite().all():
            raise ValueError(f"{name} should have {elements} finite elements, but is {output}")
        sums.append(sketch(output.numpy()))
    stored: bytes = np.concatenate(sums).astype("<f4").tobytes()
    return struct.pack("<II", row["key"], len(stored) // 4) + stored


def compute(printed_rows: Iterable[str]) -> bytes:
    records = []
    for row in map(json.loads, printed_rows):
        try:
            records.append(record_of(row))
        except Exception as error:
            error.add_note(f"in the case '{row['name']}': {row['pytorch']}")
            raise
    return b"".join(records)
