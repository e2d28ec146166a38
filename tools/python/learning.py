"""Trains the shipped jobs on real data. Exits with 1 if a reference result is missed."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from findings import Finding, Findings, run_parts
from program import FASHION, ROOT, convoy, sets

# PyTorch's, with the same recipes.
MODELNET_ACCURACY, SHAKESPEARE_NATS, INPAINTING_DB = 89.3, 1.578, 14.96


@dataclass
class Inputs:
    public: Path
    scratch: Path

    def convert(self, name: str, *arguments: object) -> Path:
        convoy("convert", *arguments, "-o", self.scratch / f"{name}.h5")
        return self.scratch / f"{name}.h5"

    def train(self, job: str, data: Path, *settings: str, split: str = "val", run: str = "") -> Any:
        """Returns the last evaluation."""
        flags = sets(f"data.train={data}:train", f"data.eval={data}:{split}", *settings)
        folder = self.scratch / (run or job)
        return convoy("train", ROOT / f"jobs/{job}.toml", "--run-dir", folder, *flags)["eval"]

    @cached_property
    def fashion(self) -> Path:
        return self.convert("fashion", FASHION)

    def from_fashion(self, name: str, make: Callable[[Any, Any], dict[str, Any]]) -> Path:
        """A dataset whose arrays are make(images, labels)."""
        path = self.scratch / f"{name}.h5"
        with h5py.File(self.fashion) as source, h5py.File(path, "w") as file:
            for split, original in (("train", "train"), ("val", "test")):
                arrays = make(source[f"{original}/images"][:], source[f"{original}/labels"][:])
                for key, array in arrays.items():
                    file[f"{split}/{key}"] = array
        return path


def described(name: str, scores: dict[str, float]) -> str:
    return f"{name}: " + ", ".join(f"{key} {value:.5g}" for key, value in scores.items())


def modelnet(inputs: Inputs) -> Findings:
    data = inputs.convert("modelnet10", inputs.public / "volumes/modelnet10.npz")
    accuracy = 100 * inputs.train("modelnet10", data, split="test")["accuracy"]
    yield Finding(
        f"ModelNet10: {accuracy:.2f}% (target: within 2 points of {MODELNET_ACCURACY})",
        abs(accuracy - MODELNET_ACCURACY) <= 2,
    )


def shakespeare(inputs: Inputs) -> Findings:
    text = inputs.public / "text/tinyshakespeare.txt"
    nats = inputs.train("shakespeare", inputs.convert("text", text, "--val-fraction", 0.1))["loss"]
    yield Finding(
        f"Tiny Shakespeare: {nats:.3f} nats a character"
        f" (target: within 0.05 of {SHAKESPEARE_NATS})",
        abs(nats - SHAKESPEARE_NATS) <= 0.05,
    )


def inpainting(inputs: Inputs) -> Findings:
    archive = inputs.public / "photos/tiny-imagenet-val-64x64.tar.gz"
    flags = ["--channels", 3, "--labels", "none", "--val-fraction", 0.1]
    data = inputs.convert("photos", "--split", f"train={archive}", *flags)
    scores = inputs.train("inpaint", data)
    yield Finding(
        f"{described('Tiny ImageNet inpainting', scores)}"
        f" (target: within 0.3 dB of {INPAINTING_DB})",
        abs(scores["psnr"] - INPAINTING_DB) <= 0.3,
    )


def generating(inputs: Inputs) -> Findings:
    inputs.train("fashion", inputs.fashion, split="test")
    features = f"task.features={inputs.scratch / 'fashion'}"
    # Its batch norm still learns, or it would give only grey.
    frozen = ["optimizer.lr=0", "train.steps=400"]
    before = inputs.train("dcgan", inputs.fashion, features, *frozen, split="test", run="untrained")
    after = inputs.train("dcgan", inputs.fashion, features, split="test")
    fall = before["frechet_distance"] / after["frechet_distance"]
    yield Finding(described("untrained DCGAN", before), None)
    yield Finding(f"{described('DCGAN', after)}: {fall:.0f} times closer (target: 5)", fall >= 5)
    yield Finding(
        described("VAE", inputs.train("vae", inputs.fashion, features, split="test")), None
    )


def rare_shirts(images: Any, labels: Any) -> dict[str, Any]:
    """One shirt in five, among all the other clothes."""
    kept = (labels != 6) | (np.arange(len(labels)) % 5 == 0)
    return {"images": images[kept], "labels": (labels[kept] == 6).astype(np.uint8)}


def tags(images: Any, labels: Any) -> dict[str, Any]:
    """Worn above the waist, footwear, long-sleeved, and covers the legs."""
    groups = [(0, 2, 3, 4, 6), (5, 7, 9), (2, 4, 6), (1, 3)]
    targets = np.stack([np.isin(labels, group) for group in groups], axis=1)
    return {"images": images, "targets": targets.astype(np.float32)}


def extents(images: Any, labels: Any) -> dict[str, Any]:
    """The share of the lines, and of the columns, that the item reaches into."""
    inked = images[..., 0] > 32
    return {"images": images, "targets": np.stack([inked.any(a).mean(1) for a in (2, 1)], axis=1)}


def footwear_masks(images: Any, labels: Any) -> dict[str, Any]:
    """Background, clothes and footwear, in a tenth of the images."""
    kinds = 1 + np.isin(labels[::10], (5, 7, 9))
    masks = (images[::10, ..., 0] > 32) * kinds[:, None, None]
    return {"images": images[::10], "masks": masks.astype(np.uint8)}


def others(inputs: Inputs) -> Findings:
    for job in ("autoencoder", "spectral"):
        yield Finding(described(job, inputs.train(job, inputs.fashion, split="test")), None)
    for job, make in (("imbalanced", rare_shirts), ("multi-label", tags), ("regress", extents)):
        yield Finding(described(job, inputs.train(job, inputs.from_fashion(job, make))), None)
    masks = inputs.from_fashion("masks", footwear_masks)
    scores = inputs.train("unet", masks, "networks.model.head.channels=3", "train.epochs=3")
    yield Finding(described("unet", scores), None)
    flags = ["--tokens", "word", "--max-vocabulary", 5000, "--val-fraction", 0.1]
    words = inputs.convert("words", inputs.public / "text/tinyshakespeare.txt", *flags)
    yield Finding(described("words", inputs.train("words", words)), None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tools/benchmark-learning", description=__doc__)
    sys.exit(run_parts(parser, (modelnet, shakespeare, inpainting, generating, others), Inputs))
