"""PyTorch's results for tests/fixtures/op_cases.toml, saved channels-last as convoy holds them."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import augment_fixtures
import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional

Keys = dict[str, Any]

# As in tests/ops/op_table_test.cpp.
SEED, STEP, FIRST_SAMPLE = 7, 5, 32


def draw(purpose: str, sample: int, block: int) -> list[int]:
    """Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with convoy's key and counter."""
    key = xxhash.xxh64_intdigest(purpose.encode(), seed=SEED)
    keys = [key % 2**32, key >> 32]
    words = [block, 0, FIRST_SAMPLE + sample, STEP]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1) if tensor.dim() > 2 else tensor


def spaced_values(shape: list[int]) -> Tensor:
    """Apart from each other and from zero, so that finite differences cross no kink."""
    count = math.prod(shape)
    grid = (torch.randperm(count) - count // 2 + 0.5) * 6 / count
    return grid.reshape(shape).float().double()


def dropout(x: Tensor, name: str, p: float) -> Tensor:
    samples, size = x.shape[0], x[0].numel()
    words = [[draw(name, n, i // 4)[i % 4] for i in range(size)] for n in range(samples)]
    kept = (torch.tensor(words) >> 8) / 2**24 >= p
    mask = kept.reshape(channels_last(x).shape).movedim(-1, 1)
    # PyTorch's own scaling of what is kept, for this mask.
    return x * mask * functional.dropout(torch.ones(1000), p).max()


def make_module(kind: str, keys: Keys, x: Tensor) -> nn.Module:
    axes = max(x.dim() - 2, 1)
    if "kernel" in keys:
        keys["kernel_size"] = keys.pop("kernel")
    if kind == "conv":
        return getattr(nn, f"Conv{axes}d")(x.shape[1], keys.pop("channels"), **keys)
    if kind == "dense":
        return nn.Linear(x.shape[1], keys.pop("units"), **keys)
    if kind == "batch_norm":
        module = getattr(nn, f"BatchNorm{axes}d")(x.shape[1], **keys)
        for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
            tensor.data.uniform_(0.5, 1.5)
        module.weight.data[::2] *= -1
        module.bias.data -= 1.5
        return module
    if kind == "global_avg_pool":
        return nn.Sequential(getattr(nn, f"AdaptiveAvgPool{axes}d")(1), nn.Flatten())
    names = {
        "max_pool": f"MaxPool{axes}d",
        "avg_pool": f"AvgPool{axes}d",
        "relu": "ReLU",
        "leaky_relu": "LeakyReLU",
    }
    return getattr(nn, names.get(kind, kind.capitalize()))(**keys)


def run_layers(case: Keys, x: Tensor, modules: dict[str, nn.Module]) -> Tensor:
    joins: dict[str, Callable[[list[Tensor]], Tensor]] = {
        "add": lambda inputs: torch.stack(inputs).sum(0),
        "concat": lambda inputs: torch.cat(inputs, 1),
    }
    training = not case.get("eval", False)
    outputs = {"input": x}
    for index, layer in enumerate(case.get("layers", [])):
        name, keys = str(index), dict(layer)
        kind = keys.pop("type")
        sources = keys.pop("from", [])
        if isinstance(sources, str):
            x = outputs[sources]
        if kind in joins:
            x = joins[kind]([outputs[source] for source in sources])
        elif kind == "dropout" and training:
            x = dropout(x, name, keys["p"])
        else:
            modules[name] = make_module(kind, keys, x).float().double().train(training)
            x = modules[name](x)
        outputs[name] = x
    return x


def layers_case(case: Keys) -> dict[str, Tensor]:
    stored = spaced_values(case["input"]).requires_grad_()
    modules: dict[str, nn.Module] = {}
    y = run_layers(case, stored.movedim(-1, 1), modules)
    result = {"x": stored}
    if case.get("loss", False):
        labels = torch.randint(y.shape[1], (y.shape[0],))
        labels[0], labels[1] = y[0].argmax(), -1
        result["labels"] = labels.double()
        result["correct"] = (y.argmax(1) == labels).double()
        y = functional.cross_entropy(y, labels, reduction="none", ignore_index=-1)[:, None]
    result["y"] = channels_last(y)
    if not case.get("eval", False):
        result["dy"] = torch.randn(result["y"].shape).float().double()
        result["y"].backward(result["dy"])
        result["x.grad"] = stored.grad
    for name, tensor in nn.ModuleDict(modules).state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            result[name] = channels_last(tensor)
        if tensor.grad is not None:
            result[f"{name}.grad"] = channels_last(tensor.grad)
    return result


def view_of(image: Tensor, keys: Keys, sample: int, training: bool) -> Tensor:
    """`image` is channels-first."""
    crop = keys["crop"]
    image = functional.pad(image, [keys.get("crop_padding", 0)] * 2 * len(crop))
    words = draw("data/augment", sample, 0)
    for axis, size in enumerate(crop):
        slack = image.shape[axis + 1] - size
        corner = words[3 - len(crop) + axis] * (slack + 1) >> 32 if training else slack // 2
        image = image.narrow(axis + 1, corner, size)
    return image.flip(-1) if training and keys.get("flip") and words[3] >> 31 else image


def augmented(image: Tensor, keys: Keys, sample: int, training: bool) -> Tensor:
    def own_draw(purpose: str, block: int) -> list[int]:
        return draw(f"data/augment/{purpose}", sample, block)

    if "resized_crop" not in keys:
        image = view_of(image, keys, sample, training)
    elif training:
        flip = keys.get("flip", False)
        image = augment_fixtures.resized_crop(image, keys["resized_crop"], flip, own_draw)
    else:
        image = augment_fixtures.resized_centre(image, keys["resized_crop"])
    return augment_fixtures.distort(image, keys, own_draw) if training else image


def images_case(case: Keys) -> dict[str, Tensor]:
    keys = case["images"]
    white = {"uint8": 255, "uint16": 65535, "float32": 1}[keys["type"]]
    stored = torch.randint(white + 1, case["input"]) if white > 1 else spaced_values(case["input"])
    views = [
        augmented(image / white, keys, sample, not case.get("eval", False))
        for sample, image in enumerate(stored.movedim(-1, 1))
    ]
    y = (channels_last(torch.stack(views)) - torch.tensor(keys["mean"])) / torch.tensor(keys["std"])
    return {"x": stored.double(), "y": y}


def compute(cases: dict[str, Keys]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, case in cases.items():
        torch.manual_seed(zlib.crc32(name.encode()))
        result = images_case(case) if "images" in case else layers_case(case)
        tensors |= {f"{name}/{key}": value for key, value in result.items()}
    return tensors
