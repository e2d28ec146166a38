"""Modules for the importer itself: writes in place, regions, sizes, and kinds of state."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Example = tuple[nn.Module, tuple[Tensor, ...]]


class Writes(nn.Module):
    """Writes to activations and constants through views, and to copies that look like views."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, padding=1)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = self.conv(x)
        before = y.flatten(2)
        copy = y.transpose(1, 2).contiguous()
        merged = y.permute(0, 2, 3, 1).reshape(x.shape[0], -1)
        nn.functional.dropout(y, 0.0)[:, 0] += 1
        y[:, 1::2, 1:] = x[:, :, :2] * 2
        y.diagonal(dim1=2, dim2=3).mul_(3)
        mask = torch.zeros(3, 3)
        mask[:2, 1:] = 1
        y.masked_fill_(mask.t() > 0, 0.5)
        copy.sub_(2)
        merged[:, :5].zero_()
        filled = x.new_zeros(x.shape[0], 2, 3)
        filled[:, 1] = before[:, 2, :3]
        return before, copy, merged, filled


class Regions(nn.Module):
    """Has regions without gradients and without autocast, and arithmetic on the batch's size."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(4, 6)
        self.second = nn.Linear(6, 6)

    def forward(self, x: Tensor) -> Tensor:
        y = self.first(x) * 2
        with torch.no_grad():
            target = self.second(y).tanh()
            y.clamp_(-0.5, 0.5)
        with torch.autocast("cpu", enabled=False):
            y = self.second(y + target)
        y.detach().mul_(1.5)
        rows = x.shape[0] * 6 // 2
        return y.view(rows, 2).sin().view(-1, 6) / x.shape[0]


class State(nn.Module):
    """Has a filter with two uses, unused and frozen parameters, and buffers that move."""

    level: Tensor
    steps: Tensor
    order: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 2)
        self.unused = nn.Linear(2, 2)
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.fixed = nn.Parameter(torch.rand(3), requires_grad=False)
        self.head = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4))
        self.register_buffer("level", torch.rand(3))
        self.register_buffer("steps", torch.tensor(2))
        self.register_buffer("order", torch.tensor([2, 0, 1]))

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x).mean((2, 3)) * self.conv.weight.flatten(1)[:, 3]
        if self.training:
            self.steps += 1
            self.level.mul_(0.9).add_(y.detach().mean(0), alpha=0.1)
        y = (y - self.level)[:, self.order] * self.gain + self.fixed * self.steps
        return self.head(y)


class Spelling(nn.Module):
    """Spells out the batch's size in many ways, and has other axes of 1 and 2."""

    def __init__(self) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 4))
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.gru = nn.GRU(4, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        batch = x.shape[0]
        y = torch.cat([self.token.repeat(batch, 1, 1), x.view(batch, 2, 4)], 1)
        y = y + self.attention(y, y, y)[0]
        states, last = self.gru(y)
        filled = torch.zeros(batch, 2, 2)
        filled[:, 1] = last[0] + torch.einsum("btc,bt->bc", states, states[..., 0])
        return filled.view(batch * 2, 2).softmax(1).view(batch, -1)


MODULES: dict[str, Callable[[], Example]] = {
    "writes": lambda: (Writes(), (torch.randn(2, 2, 3, 3),)),
    "regions": lambda: (Regions(), (torch.randn(3, 4),)),
    "state": lambda: (State(), (torch.randn(2, 2, 4, 4),)),
}
STATIC: dict[str, Callable[[], Example]] = {
    "batch_of_1": lambda: (Spelling(), (torch.randn(1, 8),)),
    "batch_of_2": lambda: (Spelling(), (torch.randn(2, 8),)),
}
