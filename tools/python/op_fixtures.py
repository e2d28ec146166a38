"""PyTorch's results for tests/fixtures/op_cases.toml, saved channels-last as convoy holds them."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import augment_fixtures
import torch
from draws import normal_noise, philox
from networks import Network, channels_last
from torch import Tensor
from torch.nn import functional

Keys = dict[str, Any]

# As in tests/ops/op_table_test.cpp.
STEP, FIRST_SAMPLE = 5, 32


def draw(purpose: str, sample: int, block: int) -> list[int]:
    return philox(purpose, STEP, FIRST_SAMPLE + sample, block)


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


def arithmetic(x: Tensor, _: dict[str, Tensor]) -> Tensor:
    return (0.25 * x - 0.5 * x.tanh()).exp() * 3 * x


def mean_of_words(x: Tensor, given: dict[str, Tensor]) -> Tensor:
    return x.sum(1) / (given["x"] >= 0).sum(1, keepdim=True).clamp(min=1)


def one_hot_of_field(x: Tensor, given: dict[str, Tensor]) -> Tensor:
    stored = torch.randint(x.shape[1] + 1, (len(x), 1)).float()
    given["rows"] = torch.cat(
        [torch.randint(256, (len(x), 3)), stored.view(torch.uint8)], 1
    ).double()
    return functional.one_hot(stored[:, 0].long(), x.shape[1] + 1)[:, 1:].double()


def keep_state(x: Tensor, _: dict[str, Tensor]) -> Tensor:
    return functional.pad(x[FIRST_SAMPLE:][:3], [0, 0, FIRST_SAMPLE, len(x) - FIRST_SAMPLE - 3])


# As add_op() in tests/ops/op_table_test.cpp. Each works channels-last, and may add to the inputs.
OPS: dict[str, Callable[[Tensor, dict[str, Tensor]], Tensor]] = {
    "arithmetic": arithmetic,
    "unit_clamp": lambda x, _: x.clamp(0, 1),
    "slice_and_pad": lambda x, _: functional.pad(x[:, :, 1:3], [0, 0, 0, 0, 2, 7 - x.shape[1]]),
    "spread": lambda x, _: x[:, None, None].expand(-1, 3, 2, -1),
    "mean_of_words": mean_of_words,
    "normal_noise": lambda x, _: normal_noise("noise", STEP, FIRST_SAMPLE, *x.shape),
    "one_hot_of_field": one_hot_of_field,
    "keep_state": keep_state,
}


def cross_entropy(x: Tensor, keys: Keys, given: dict[str, Tensor]) -> Tensor:
    x = x.flatten(0, -2)
    labels = torch.randint(x.shape[1], (x.shape[0],))
    labels[0], labels[1] = x[0].argmax(), -1
    weights = given.get("weights", torch.ones(x.shape[1]))
    given["labels"] = labels.double()
    given["correct"] = (x.argmax(1) == labels).double()
    given["weight"] = weights[labels] * (labels >= 0)
    smoothing = keys.get("label_smoothing", 0)
    return functional.cross_entropy(
        x, labels, weights, reduction="none", ignore_index=-1, label_smoothing=smoothing
    )[:, None]


def point_loss(x: Tensor, keys: Keys, given: dict[str, Tensor]) -> Tensor:
    """The second sample is padding."""
    t = torch.full_like(x, keys.get("target", 0))
    if "target" not in keys:
        # Midway between values of x, for the sake of L1's kink.
        step = 6 / x.numel()
        t = given["targets"] = ((torch.rand(x.shape) / step).floor() * step).float().double()
    given["labels"] = torch.where(torch.arange(len(x)) == 1, -1.0, 0.0)
    normal = torch.distributions.Normal
    losses: dict[str, Callable[[], Tensor]] = {
        "absolute": lambda: functional.l1_loss(x, t, reduction="none"),
        "square": lambda: functional.mse_loss(x, t, reduction="none"),
        "logistic": lambda: functional.binary_cross_entropy_with_logits(
            x, t, pos_weight=given.get("weights"), reduction="none"
        ),
        "hinge": lambda: (1 - t * x).relu(),
        "linear": lambda: -t * x,
        "spread": lambda: (
            2 * torch.distributions.kl_divergence(normal(0, (x / 2).exp()), normal(0, 1))
        ),
        "agreement": lambda: ((x > 0) == (t > 0.5)).double(),
    }
    return 0.25 * losses[keys["kind"]]()[given["labels"] == 0].sum()[None]


def layers_case(case: Keys) -> dict[str, Tensor]:
    training = not case.get("eval", False)
    if "tokens" in case:
        stored = x = torch.randint(-1, case["tokens"], case["input"])
        stored[-1] = -1
    else:
        stored = spaced_values(case["input"]).requires_grad_()
        x = stored.movedim(-1, 1)
    network = Network(case.get("layers", []), case.get("tokens", 0), dropout).train(training)
    y = channels_last(network(x))
    result = {"x": stored.double()}
    if "op" in case:
        y = OPS[case["op"]](y, result)
    if (loss := case.get("loss")) is not None:
        if loss.get("weights"):
            result["weights"] = (torch.rand(y.shape[-1]) * 3).float().double()
        y = (point_loss if "kind" in loss else cross_entropy)(y, loss, result)
    result["y"] = y
    if training:
        result["dy"] = torch.randn(y.shape).float().double()
        y.backward(result["dy"])
        if stored.grad is not None:
            result["x.grad"] = stored.grad
    for name, tensor in network.state_dict(keep_vars=True).items():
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
