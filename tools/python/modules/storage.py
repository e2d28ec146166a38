"""Modules for the reader of .pt2 files, and for the check of the stored batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Example = tuple[nn.Module, tuple[Any, ...]]


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="Pair")


class Stored(nn.Module):
    """Has tensors of every type and layout, and a nested signature."""

    def __init__(self) -> None:
        super().__init__()
        counting = torch.arange(12.0)
        self.first = nn.Linear(3, 3, bias=False)
        self.second = nn.Linear(3, 3, bias=False)
        self.second.weight = self.first.weight
        self.transposed = nn.Parameter(counting[:6].view(2, 3).t())
        self.later = nn.Parameter(counting[8:], requires_grad=False)
        self.register_buffer("repeated", torch.tensor([1.0, 2.0]).expand(2, 2), persistent=False)
        for name in ("float16", "bfloat16", "float64", "int8", "int32", "int64", "bool"):
            values = torch.tensor([-2.5, 0, 2**-24, 96]).to(getattr(torch, name))
            self.register_buffer(f"as_{name}", values)

    def forward(self, x: Tensor, more: dict[str, Tensor], scale: int) -> dict[str, Any]:
        with torch.no_grad():
            floor = (x * scale).clamp(min=float("-inf"), max=2.0)
        y = self.second(self.first(x + more["shift"])) @ self.transposed
        return {"y": y.view(x.shape[0], 2), "nothing": None, "range": Pair(floor, x), "rest": (y,)}


class Checked(nn.Module):
    """Has what makes a check hard: noise, dropout, a branch of zeros, and a bias before a norm."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.frozen = nn.BatchNorm2d(4).eval()
        self.branch = nn.Linear(16, 16)
        self.gate = nn.Parameter(torch.zeros(16))
        self.unused = nn.Parameter(torch.ones(2))
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(16, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.frozen(self.norm(self.conv(x))).relu(), 2).flatten(1)
        x = x + 0.1 * torch.randn_like(x) if self.training else x * torch.tensor([0.5])
        return self.head(x + self.gate * self.branch(x))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x * 1

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return -gradient


class Checkpointed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.second = nn.Linear(3, 3)

    def forward(self, x: Tensor) -> Any:
        return checkpoint(self.second, self.first(x), use_reentrant=True)


class Reversing(nn.Module):
    """Its last layer starts at zero, which alone would hide the reversed gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.head = nn.Linear(4, 2)
        nn.init.zeros_(self.head.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(Reverse.apply(self.body(x)))


class Unsupported(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.linalg.inv(self.linear(x))
        return torch.special.bessel_j0(x)


def hooked() -> Example:
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    model[0].weight.register_hook(lambda gradient: 0.99 * gradient)
    return model, (torch.randn(2, 4),)


def stored() -> Example:
    return Stored(), (torch.randn(2, 3), {"shift": torch.randn(2, 3)}, 3)


MODULES: dict[str, Callable[[], Example]] = {
    "checked": lambda: (Checked(), (torch.zeros(1, 1, 6, 6),)),
}
SPECIAL: dict[str, Callable[[], Example]] = {
    "custom_backward": lambda: (Reversing(), (torch.randn(2, 4),)),
    "gradient_hook": hooked,
}
PLAIN: dict[str, Callable[[], Example]] = {
    "stored_tensors": stored,
    "plain_checkpoint": lambda: (Checkpointed(), (torch.randn(2, 3),)),
    "plain_custom_backward": lambda: (Reversing(), (torch.randn(2, 4),)),
    "rare_ops": lambda: (Unsupported(), (torch.randn(2, 2, 2),)),
}
