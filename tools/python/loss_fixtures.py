"""Three steps and two evaluations in PyTorch, for each module that returns its own loss.

tests/e2e/test_module_task.py has the same job.
"""

import copy
import itertools
from typing import Any
from unittest import mock

import torch
from draws import normal_noise, philox
from modules.loss import MODULES
from torch import Tensor, nn

STEPS, BATCH, MICRO_BATCH = 3, 8, 4
# Where the micro-batches start and end.
HELD_OUT = {"val": [0, 4, 8, 11], "test": [0, 4, 8, 9]}
ROWS = {"train": 27, "val": 11, "test": 9}

Arrays = dict[str, Tensor]


def make_arrays(name: str, rows: int) -> Arrays:
    if name == "loss_diffusion":
        return {"image": torch.randn(rows, 3, 6, 6), "label": torch.randint(4, (rows,))}
    if name == "loss_contrastive":
        return {"points": torch.randn(rows, 5), "words": torch.randint(9, (rows, 3))}
    return dict(zip("xtu", torch.rand(3, rows), strict=True), is_known=torch.rand(rows) < 0.6)


def forward(model: nn.Module, arrays: Arrays, rows: range, step: int, first: int) -> Arrays:
    """The loss and the metrics, with the noise that convoy has for the samples from `first` on."""

    def randint(low: int, high: int, shape: tuple[int]) -> Tensor:
        words = [philox("/randint/", step, first + sample, 0)[0] for sample in range(shape[0])]
        return torch.tensor([low + ((word >> 8) * (high - low) >> 24) for word in words])

    def randn_like(x: Tensor) -> Tensor:
        return normal_noise("/randn_like/", step, first, len(x), x[0].numel()).view(x.shape).to(x)

    arguments = {
        key: value[rows].double() if value.is_floating_point() else value[rows]
        for key, value in arrays.items()
    }
    with mock.patch.multiple(torch, randint=randint, randn_like=randn_like):
        result: Any = model(**arguments)
    if isinstance(result, tuple):
        loss, metrics = result
        return {"loss": loss, "accuracy": metrics["accuracy"]}
    return dict(result)


def take_step(model: nn.Module, arrays: Arrays, step: int) -> Tensor:
    """Averages the replicas' gradients as DistributedDataParallel does, and their buffers too."""
    replicas, losses = [], []
    for first in range(0, BATCH, MICRO_BATCH):
        replicas.append(copy.deepcopy(model))
        replicas[-1].zero_grad()
        rows = range(step * BATCH + first, step * BATCH + first + MICRO_BATCH)
        losses.append(forward(replicas[-1], arrays, rows, step, first)["loss"])
        losses[-1].backward()
    for name, parameter in model.named_parameters():
        gradients: list[Any] = [replica.get_parameter(name).grad for replica in replicas]
        parameter.grad = torch.stack(gradients).mean(0)
    for name, buffer in model.named_buffers():
        buffer.copy_(torch.stack([each.get_buffer(name).double() for each in replicas]).mean(0))
    return torch.stack(losses).mean()


def evaluate(model: nn.Module, arrays: Arrays, starts: list[int]) -> Arrays:
    totals: Arrays = {}
    for first, end in itertools.pairwise(starts):
        for key, mean in forward(model.eval(), arrays, range(first, end), 0, first).items():
            totals[key] = totals.get(key, 0) + mean * (end - first) / starts[-1]
    return totals


def compute_case(name: str) -> Arrays:
    # The module must start as module_fixtures.py has saved it.
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    torch.manual_seed(0)
    model = MODULES[name]()[0].double()
    data = {split: make_arrays(name, rows) for split, rows in ROWS.items()}
    torch.set_default_dtype(default)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    losses = []
    for step in range(STEPS):
        losses.append(take_step(model, data["train"], step))
        optimizer.step()
    results = {"losses": torch.stack(losses)}
    results |= {f"weights/{key}": value for key, value in model.state_dict().items()}
    for split, arrays in data.items():
        results |= {f"data/{key}_{split}": value for key, value in arrays.items()}
    for split, starts in HELD_OUT.items():
        metrics = evaluate(model, data[split], starts)
        results |= {f"{split}/{key}": value for key, value in metrics.items()}
    return {
        key: value.byte() if value.dtype == torch.bool else value for key, value in results.items()
    }


def compute() -> Arrays:
    return {f"{name}/{key}": value for name in MODULES for key, value in compute_case(name).items()}
