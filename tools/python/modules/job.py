"""Modules for tests/e2e/test_modules.py, which trains one as the network of each task."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Any, ...]]


class Classifier(nn.Module):
    """It has what a state_dict may hold beside trained weights: an unused layer, and a buffer."""

    def __init__(self, classes: int = 4) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))
        self.dropout = nn.Dropout(0.1)
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.fc = nn.Linear(8, classes)
        self.spare = nn.Linear(2, 2)
        self.offset: Tensor
        self.register_buffer("offset", torch.linspace(0, 0.1, 8))

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images).mean((2, 3)) + self.offset
        for block in self.blocks:
            x = x + block(x).relu()
        scores: Tensor = self.fc(self.dropout(x) * self.gain)
        return scores


class Wide(nn.Module):
    """Its activations are large enough for recomputation to pay."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.mix = nn.Conv2d(8, 8, 1)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(8, 4))

    def forward(self, images: Tensor) -> Tensor:
        x = functional.interpolate(self.stem(images), scale_factor=6)
        for _ in range(6):
            x = torch.tanh(self.mix(x))
        scores: Tensor = self.head(x.mean((2, 3)))
        return scores


class Ending(nn.Module):
    """A table's classifier, whose scores pass through a function."""

    def __init__(self, end: Callable[[Tensor], Any], units: int = 4) -> None:
        super().__init__()
        self.fc = nn.Linear(5, units)
        self.end = end

    def forward(self, rows: Tensor) -> Any:
        return self.end(self.fc(rows))


class TwoHeads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(5, 4)
        self.aux = nn.Linear(5, 4)

    def forward(self, rows: Tensor) -> dict[str, Tensor]:
        return {"out": self.fc(rows), "aux": self.aux(rows)}


class Language(nn.Module):
    def __init__(self, is_causal: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(12, 16)
        self.positions = nn.Parameter(0.1 * torch.randn(8, 16))
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.head = nn.Linear(16, 12, bias=False)
        self.head.weight = self.embedding.weight
        self.is_causal = is_causal

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        x = self.embedding(tokens) + self.positions
        q, k, v = self.qkv(self.norm(x)).unsqueeze(1).chunk(3, -1)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)[:, 0]
        return {"hidden": x, "logits": self.head(x)}


class Positioned(nn.Module):
    """As GPT-2 does, it looks its positions up in a table, which is shorter than the tokens'."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(12, 4)
        self.positions = nn.Embedding(8, 4)
        self.head = nn.Linear(4, 12)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.embedding(tokens) + self.positions(torch.arange(tokens.shape[1])))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 4, stride=4)
        self.mean = nn.Linear(18, 3)
        self.log_variance = nn.Linear(18, 3)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x = self.conv(images).flatten(1)
        return self.mean(x), self.log_variance(x)


class Generator(nn.Module):
    """It takes its noise as an image of one pixel, and its label as an integer."""

    def __init__(self) -> None:
        super().__init__()
        self.label = nn.Embedding(4, 6)
        self.grow = nn.Sequential(
            nn.ConvTranspose2d(6, 4, 3),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.ConvTranspose2d(4, 3, 4, 4),
        )

    def forward(self, noise: Tensor, label: Tensor) -> Tensor:
        return torch.sigmoid(self.grow(noise + self.label(label)[:, :, None, None]))


class Discriminator(nn.Module):
    """It takes its label as a one-hot vector."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 4, stride=4)
        self.score = nn.Linear(22, 1)

    def forward(self, images: Tensor, label: Tensor) -> Tensor:
        x = torch.cat([self.conv(images).relu().flatten(1), label], 1)
        return torch.sigmoid(self.score(x)).view(-1)


def images() -> Tensor:
    return torch.randn(4, 3, 12, 12)


def rows() -> Tensor:
    return torch.randn(4, 5)


def tokens() -> Tensor:
    return torch.randint(12, (4, 8))


def maps(channels: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, channels, 1))


def decoder() -> nn.Module:
    return nn.Sequential(
        nn.Linear(3, 18), nn.Unflatten(1, (2, 3, 3)), nn.ConvTranspose2d(2, 3, 4, 4), nn.Sigmoid()
    )


SPECIAL: dict[str, Callable[[], Example]] = {
    "job_classifier": lambda: (Classifier(), (images(),)),
}

PLAIN: dict[str, Callable[[], Example]] = {
    "job_wide": lambda: (Wide(), (images(),)),
    "job_evaluating": lambda: (Classifier().eval(), (images(),)),
    "job_logits": lambda: (Ending(lambda x: x), (rows(),)),
    "job_softmax": lambda: (Ending(lambda x: x.softmax(1)), (rows(),)),
    "job_sigmoid": lambda: (Ending(lambda x: x.sigmoid().squeeze(1), 1), (rows(),)),
    # A loop over the samples fixes their number.
    "job_fixed": lambda: (Ending(lambda x: torch.stack([2 * row for row in x])), (rows(),)),
    "job_two_heads": lambda: (TwoHeads(), (rows(),)),
    "job_segmenter": lambda: (maps(3), (images(),)),
    "job_language": lambda: (Language(is_causal=True), (tokens(),)),
    "job_peeking": lambda: (Language(is_causal=False), (tokens(),)),
    "job_positioned": lambda: (Positioned(), (tokens(),)),
    "job_encoder": lambda: (Encoder(), (images(),)),
    "job_decoder": lambda: (decoder(), (torch.randn(4, 3),)),
    "job_generator": lambda: (Generator(), (torch.randn(4, 6, 1, 1), torch.arange(4))),
    "job_discriminator": lambda: (Discriminator(), (images(), torch.eye(4))),
}
