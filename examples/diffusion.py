#!/usr/bin/env python3
"""Trains a small diffusion model on Fashion-MNIST with convoy, and draws clothes in PyTorch.

    convoy convert /usr/share/datasets/fashion-mnist -o fashion.h5
    python examples/diffusion.py fashion.h5

The picture, clothes.png, has a row for each class. It needs torch and Pillow.
"""

import argparse
import math
from pathlib import Path

import convoy
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

CLASSES, SIDE, CONDITION = 10, 28, 64

JOB = """
data = {{ train = "{data}:train", test = "{data}:test" }}
task = {{ type = "module", average = 0.995 }}
networks.model.file = "diffusion.pt2"
train = {{ steps = {steps}, batch = 64, micro_batch = 16 }}

[optimizer]
type = "adam"
lr = 0.003
schedule = "cosine"
warmup_steps = {warmup}
clip_norm = 1
"""


class Block(nn.Module):
    """Two convolutions and a shortcut. The time and the class shift the channels between them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.shift = nn.Linear(CONDITION, channels)
        self.norm = nn.GroupNorm(4, channels)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        hidden = self.norm(self.first(x)) + self.shift(condition)[:, :, None, None]
        return x + self.second(functional.silu(hidden))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Linear(16, CONDITION)
        self.classes = nn.Embedding(CLASSES, CONDITION)
        self.stem = nn.Conv2d(1, 16, 3, padding=1)
        self.down = nn.ModuleList([nn.Conv2d(16, 32, 2, 2), nn.Conv2d(32, 64, 2, 2)])
        self.up = nn.ModuleList(
            [nn.ConvTranspose2d(64, 32, 2, 2), nn.ConvTranspose2d(32, 16, 2, 2)]
        )
        self.blocks = nn.ModuleList(Block(channels) for channels in (32, 64, 64, 32, 16))
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, noisy: Tensor, time: Tensor, label: Tensor) -> Tensor:
        angles = time[:, None] * 1.6 ** torch.arange(8) * math.pi / 2
        waves = torch.cat([angles.sin(), angles.cos()], 1)
        condition = functional.silu(self.time(waves) + self.classes(label))
        fine = self.stem(noisy)
        middle = self.blocks[0](self.down[0](fine), condition)
        coarse = self.blocks[2](self.blocks[1](self.down[1](middle), condition), condition)
        middle = self.blocks[3](middle + self.up[0](coarse), condition)
        velocity: Tensor = self.head(self.blocks[4](fine + self.up[1](middle), condition))
        return velocity


def shares(time: Tensor) -> tuple[Tensor, Tensor]:
    """How much of the image and of the noise there is at a time from 0 to 1."""
    angle = time.view(-1, 1, 1, 1) * math.pi / 2
    return angle.cos(), angle.sin()


class Diffusion(nn.Module):
    """The U-Net predicts the velocity with which a noisy image turns into noise."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet()

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        """convoy calls this with the arrays that the arguments name, and draws the noise."""
        image = 2 * image - 1
        time, noise = torch.rand(image.shape[0]), torch.randn_like(image)
        signal, spread = shares(time)
        velocity = self.unet(signal * image + spread * noise, time, label)
        return functional.mse_loss(velocity, signal * noise - spread * image)

    @torch.no_grad()
    def draw(self, label: Tensor, steps: int = 40) -> Tensor:
        noisy = torch.randn(len(label), 1, SIDE, SIDE)
        for step in range(steps, 0, -1):
            time = torch.full((len(label),), step / steps)
            signal, spread = shares(time)
            image = (signal * noisy - spread * self.unet(noisy, time, label)).clamp(-1, 1)
            noise = (noisy - signal * image) / spread
            signal, spread = shares(time - 1 / steps)
            noisy = signal * image + spread * noise
        return noisy


def save_rows(images: Tensor, rows: int, path: Path) -> None:
    sheet = images.view(rows, -1, SIDE, SIDE).transpose(1, 2).reshape(rows * SIDE, -1)
    pixels = ((sheet + 1) * 127.5).round().clamp(0, 255).byte()
    Image.fromarray(pixels.repeat_interleave(2, 0).repeat_interleave(2, 1).numpy()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a diffusion model, and draws with it.")
    parser.add_argument("data", type=Path, help="Fashion-MNIST, as convoy convert writes it")
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()

    torch.manual_seed(0)
    model = Diffusion()
    convoy.save_module(model, (torch.rand(2, 1, SIDE, SIDE), torch.arange(2)), "diffusion.pt2")
    job = JOB.format(data=options.data, steps=options.steps, warmup=options.steps // 30)
    Path("diffusion.toml").write_text(job)
    run = convoy.train("diffusion.toml")["run"]

    convoy.load_weights(model, run)
    labels = torch.arange(CLASSES).repeat_interleave(10)
    save_rows(model.eval().draw(labels), CLASSES, Path("clothes.png"))


if __name__ == "__main__":
    main()
