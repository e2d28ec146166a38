"""Modules that return their own loss, for the task "module"."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Tensor, ...]]


class Diffusion(nn.Module):
    signal: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("signal", torch.linspace(0.95, 0.05, 10))
        self.classes = nn.Embedding(4, 4)
        self.steps = nn.Embedding(10, 4)
        self.first = nn.Conv2d(3, 4, 3, padding=1)
        self.last = nn.Conv2d(4, 3, 1)

    def forward(self, image: Tensor, label: Tensor) -> dict[str, Tensor]:
        step = torch.randint(0, 10, (image.shape[0],))
        noise = torch.randn_like(image)
        signal = self.signal[step].view(-1, 1, 1, 1)
        noisy = signal.sqrt() * image + (1 - signal).sqrt() * noise
        condition = (self.classes(label) + self.steps(step))[:, :, None, None]
        guess = self.last(functional.silu(self.first(noisy) + condition))
        return {"loss": functional.mse_loss(guess, noise), "noise": noise.mean()}


class Contrastive(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.left = nn.Sequential(nn.Linear(5, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh())
        self.right = nn.Embedding(9, 6)
        self.temperature = nn.Parameter(torch.tensor(0.5))

    def forward(self, points: Tensor, words: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        left = functional.normalize(self.left(points))
        right = functional.normalize(self.right(words).mean(1))
        scores = left @ right.T / self.temperature
        pairs = torch.arange(scores.shape[0])
        accuracy = (scores.argmax(1) == pairs).float().mean()
        metrics = {"accuracy": accuracy, "temperature": self.temperature.detach()}
        return functional.cross_entropy(scores, pairs), metrics


class Physics(nn.Module):
    """The heat equation with an unknown conductivity, and some measured temperatures."""

    def __init__(self) -> None:
        super().__init__()
        self.field = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 1))
        self.conductivity = nn.Parameter(torch.tensor(0.3))

    def forward(self, x: Tensor, t: Tensor, u: Tensor, is_known: Tensor) -> dict[str, Tensor]:
        x, t = x.requires_grad_(), t.requires_grad_()
        guess = self.field(torch.stack([x, t], 1))[:, 0]
        slope, rate = torch.autograd.grad(guess.sum(), (x, t), create_graph=True)
        [curvature] = torch.autograd.grad(slope.sum(), x, create_graph=True)
        residual = (rate - self.conductivity * curvature).square().mean()
        misfit = torch.where(is_known, (guess - u).square(), 0).mean()
        return {"loss": residual + misfit, "residual": residual, "misfit": misfit}


class Probe(nn.Module):
    """Reports what it is given."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))

    def report(self, **values: Tensor) -> dict[str, Tensor]:
        means = {name: value.float().mean() for name, value in values.items()}
        return {"loss": (self.weight * next(iter(means.values()))).sum()} | means


class ImageProbe(Probe):
    def forward(
        self, x: Tensor, other: Tensor, mask: Tensor, labels: Tensor, age: Tensor
    ) -> dict[str, Tensor]:
        return self.report(
            green=x[:, 1, 0],
            gap=(x - other).abs(),
            area=mask.clamp(min=0),
            ignored=mask == -100,
            label=labels,
            age=age,
        )


class TextProbe(Probe):
    def forward(self, input_ids: Tensor, targets: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self.report(first=input_ids[:, 0], following=targets[:, 0], own=labels[:, 0])


class MaskProbe(Probe):
    def forward(self, image: Tensor, mask: Tensor) -> dict[str, Tensor]:
        return self.report(brightness=image, area=mask.clamp(min=0))


class FixedProbe(Probe):
    def forward(self, u: Tensor) -> dict[str, Tensor]:
        return self.report(u=u @ torch.ones(4) / 4)


class BoundedProbe(Probe):
    def forward(self, u: Tensor) -> dict[str, Tensor]:
        torch._check(u.shape[0] >= 4)
        return self.report(u=u)


def image_probe() -> Example:
    images = torch.rand(2, 4, 3, 6, 6)
    mask, labels = torch.randint(4, (4, 6, 6)), torch.arange(4)
    return ImageProbe(), (images[0], images[1], mask, labels, torch.rand(4))


MODULES: dict[str, Callable[[], Example]] = {
    "loss_diffusion": lambda: (Diffusion(), (torch.rand(4, 3, 6, 6), torch.arange(4))),
    "loss_contrastive": lambda: (Contrastive(), (torch.randn(4, 5), torch.randint(9, (4, 3)))),
    "loss_physics": lambda: (Physics(), (*torch.rand(3, 4), torch.arange(4) > 0)),
}

SPECIAL: dict[str, Callable[[], Example]] = {
    "loss_image_probe": image_probe,
    "loss_mask_probe": lambda: (MaskProbe(), (torch.rand(4, 3, 8, 8), torch.randint(2, (4, 8, 8)))),
    "loss_text_probe": lambda: (TextProbe(), tuple(torch.randint(5, (3, 4, 6)))),
}

PLAIN: dict[str, Callable[[], Example]] = {
    "loss_fixed_batch": lambda: (FixedProbe(), (torch.rand(4),)),
    "loss_bounded_batch": lambda: (BoundedProbe(), (torch.rand(4),)),
}
