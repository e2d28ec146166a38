"""The jobs of jobs/bench/, and jobs/resnet50.toml, in tuned PyTorch."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from peer_transformers import Gpt, Vit
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[int], None]
BATCHES = 8


@dataclass
class Rank:
    """Puts networks and inputs where this rank trains."""

    batch: int
    device: str
    is_distributed: bool
    in_bf16: bool
    is_compiled: bool
    parameters: list[Tensor] = field(default_factory=list)

    def place(self, tensor: Tensor) -> Tensor:
        formats = {4: torch.channels_last, 5: torch.channels_last_3d}
        layout = formats.get(tensor.dim(), torch.contiguous_format)
        return tensor.to(self.device, memory_format=layout)

    def adopt(self, model: nn.Module) -> nn.Module:
        for parameter in model.to(self.device).parameters():
            parameter.data = self.place(parameter.data)
            self.parameters.append(parameter)
        if self.is_distributed:
            model = nn.parallel.DistributedDataParallel(
                model, broadcast_buffers=False, gradient_as_bucket_view=True, static_graph=True
            )
        return self.compile(model)

    def compile(self, model: nn.Module) -> nn.Module:
        return torch.compile(model) if self.is_compiled else model

    def autocast(self) -> AbstractContextManager[None]:
        """For forward passes."""
        context: AbstractContextManager[None] = torch.autocast(
            self.device, torch.bfloat16, enabled=self.in_bf16
        )
        return context

    def images(self, *shape: int) -> list[Tensor]:
        """Already normalised, channels-last and in the device's memory."""
        shape = (self.batch, *shape)
        return [self.place(torch.rand(shape, device=self.device)) for _ in range(BATCHES)]

    def labels(self, classes: int, *shape: int) -> list[Tensor]:
        return [self.place(torch.randint(classes, (self.batch, *shape))) for _ in range(BATCHES)]


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def conv_norm_relu(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [*conv_norm(inputs, outputs, stride=stride), nn.ReLU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, body: list[nn.Module], inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        projection = conv_norm(inputs, outputs, 1, stride) if inputs != outputs else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def basic_block(inputs: int, outputs: int) -> nn.Module:
    stride = outputs // inputs
    body = [*conv_norm_relu(inputs, outputs, stride), *conv_norm(outputs, outputs)]
    return Residual(body, inputs, outputs, stride)


def bottleneck(inputs: int, outputs: int) -> nn.Module:
    """The first one widens by four, and keeps the image's size."""
    narrow = outputs // 4
    stride = 2 if outputs == 2 * inputs else 1
    body = [*conv_norm(inputs, narrow, 1), nn.ReLU(inplace=True)]
    body += [*conv_norm_relu(narrow, narrow, stride), *conv_norm(narrow, outputs, 1)]
    return Residual(body, inputs, outputs, stride)


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(65, 64)
        self.lstm = nn.LSTM(64, 256, num_layers=2)
        self.head = nn.Linear(256, 65)

    def forward(self, tokens: Tensor) -> Tensor:
        """[time, batch] to [time * batch, token]."""
        return self.head(self.lstm(self.embedding(tokens))[0]).flatten(0, 1)


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    optimizer.step()


def classifying(
    rank: Rank,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    inputs: list[Tensor],
    labels: list[Tensor],
) -> Step:
    def run_step(step: int) -> None:
        with rank.autocast():
            scores = model(inputs[step % BATCHES])
            loss = functional.cross_entropy(scores, labels[step % BATCHES].flatten())
        descend(optimizer, loss)

    return run_step


def fashion(rank: Rank) -> Step:
    layers = [*conv_norm_relu(1, 32), nn.MaxPool2d(2), *conv_norm_relu(32, 64), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)]
    model = rank.adopt(nn.Sequential(*layers))
    return classifying(rank, model, adam(model), rank.images(1, 28, 28), rank.labels(10))


def resnet20(rank: Rank) -> Step:
    layers = conv_norm_relu(3, 16)
    layers += [basic_block(*widths) for widths in pairwise([16] * 4 + [32] * 3 + [64] * 3)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    model = rank.adopt(nn.Sequential(*layers))
    sgd = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, fused=True)
    return classifying(rank, model, sgd, rank.images(3, 32, 32), rank.labels(10))


def imagenet_resnet(rank: Rank, block: Callable[[int, int], nn.Module], widths: list[int]) -> Step:
    layers = [*conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    layers += [block(*pair) for pair in pairwise([64, *widths])]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)]
    model = rank.adopt(nn.Sequential(*layers))
    sgd = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4, fused=True)
    return classifying(rank, model, sgd, rank.images(3, 224, 224), rank.labels(1000))


def resnet18(rank: Rank) -> Step:
    return imagenet_resnet(rank, basic_block, [64, 64, 128, 128, 256, 256, 512, 512])


def resnet50(rank: Rank) -> Step:
    return imagenet_resnet(rank, bottleneck, [256] * 3 + [512] * 4 + [1024] * 6 + [2048] * 3)


def conv3d(rank: Rank) -> Step:
    layers: list[nn.Module] = []
    for inputs, outputs, kernel in ((1, 32, 5), (32, 64, 3), (64, 64, 3)):
        conv = nn.Conv3d(inputs, outputs, kernel, padding=kernel // 2)
        layers += [conv, nn.ReLU(inplace=True), nn.MaxPool3d(2)]
    model = rank.adopt(nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4**3, 10)))
    return classifying(rank, model, adam(model), rank.images(1, 32, 32, 32), rank.labels(10))


def lstm(rank: Rank) -> Step:
    model = rank.adopt(CharacterModel())
    tokens = [batch.T.contiguous() for batch in rank.labels(65, 64)]
    return classifying(rank, model, adam(model), tokens, rank.labels(65, 64))


def gpt(rank: Rank) -> Step:
    model = rank.adopt(Gpt(tokens=65, length=256, width=384, heads=6, blocks=6))
    return classifying(rank, model, adamw(model), rank.labels(65, 256), rank.labels(65, 256))


def vit(rank: Rank) -> Step:
    model = rank.adopt(Vit(side=224, patch=16, width=192, heads=3, blocks=12))
    return classifying(rank, model, adamw(model), rank.images(3, 224, 224), rank.labels(1000))


def dcgan_networks() -> tuple[nn.Module, nn.Module]:
    up = [nn.ConvTranspose2d(100, 512, 4, bias=False)]
    for inputs, outputs in pairwise([512, 256, 128, 64, 3]):
        up += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True)]
        up += [nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)]
    down = [nn.Conv2d(3, 64, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for inputs, outputs in pairwise([64, 128, 256, 512]):
        down += [nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs)]
        down += [nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*up, nn.Tanh()), nn.Sequential(*down, nn.Conv2d(512, 1, 4, bias=False))


class RealAndFake(nn.Module):
    """The discriminator's loss as one forward pass, so that its gradients are exchanged once."""

    def __init__(self, discriminator: nn.Module) -> None:
        super().__init__()
        self.judge = discriminator

    def forward(self, real: Tensor, fake: Tensor) -> Tensor:
        on_real, on_fake = self.judge(real), self.judge(fake)
        return (functional.softplus(-on_real) + functional.softplus(on_fake)).mean()


def dcgan(rank: Rank) -> Step:
    generator, discriminator = dcgan_networks()
    generator, contest = rank.adopt(generator), rank.adopt(RealAndFake(discriminator))
    for_generator, for_discriminator = (
        torch.optim.Adam(model.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
        for model in (generator, contest)
    )
    judge = rank.compile(discriminator)
    images = rank.images(3, 64, 64)

    def run_step(step: int) -> None:
        noise = rank.place(torch.randn(rank.batch, 100, 1, 1, device=rank.device))
        with rank.autocast():
            fake = generator(noise)
            loss = contest(images[step % BATCHES], fake.detach())
        descend(for_discriminator, loss)
        discriminator.requires_grad_(False)
        with rank.autocast():
            loss = functional.softplus(-judge(fake)).mean()
        descend(for_generator, loss)
        discriminator.requires_grad_(True)

    return run_step


# With each one's global batch.
WORKLOADS: dict[str, tuple[Callable[[Rank], Step], int]] = {
    "fashion": (fashion, 128),
    "resnet20": (resnet20, 128),
    "resnet18": (resnet18, 32),
    "resnet50": (resnet50, 256),
    "dcgan": (dcgan, 64),
    "conv3d": (conv3d, 16),
    "lstm": (lstm, 64),
    "gpt": (gpt, 8),
    "vit": (vit, 16),
}
