"""Uses pretrained and exported weights on real images. Exits with 1 if a target is missed."""

import argparse
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import torch
import torchvision
from findings import Finding, Findings, run_parts
from huggingface_hub import hf_hub_download
from program import FASHION, MIB, ROOT, convoy, sets
from safetensors.torch import load_file

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SMALL_CLASSES = ("bird", "cat", "deer", "dog", "horse")
SMALL_ROWS = {"train": 40, "test": 100}  # of each class


@dataclass
class Inputs:
    public: Path
    scratch: Path

    @cached_property
    def photo_folder(self) -> Path:
        with tarfile.open(self.public / "photos/imagenet-samples-200.tar") as archive:
            archive.extractall(self.scratch, filter="data")
        return self.scratch / "imagenet-samples"

    @cached_property
    def photos(self) -> Path:
        convoy("convert", self.photo_folder, "-o", self.scratch / "photos.h5", "--size", 256)
        return self.scratch / "photos.h5"

    @cached_property
    def small(self) -> Path:
        """A few of CIFAR-10's animals."""
        with tarfile.open(self.public / "photos/cifar10-jpeg.tar.gz", "r|gz") as archive:
            for member in archive:
                path = Path(member.name)
                is_wanted = member.isfile() and path.parent.name in SMALL_CLASSES
                if is_wanted and int(path.stem) < SMALL_ROWS[path.parts[1]]:
                    archive.extract(member, self.scratch, filter="data")
        convoy("convert", self.scratch / "cifar10", "-o", self.scratch / "small.h5", "--size", 256)
        return self.scratch / "small.h5"

    def logits(self, *words: object) -> Any:
        convoy("predict", *words, "-o", self.scratch / "answers.h5", "--force")
        with h5py.File(self.scratch / "answers.h5") as file:
            return torch.from_numpy(file["logits"][:])


def timm_weights(network: str) -> Path:
    return Path(hf_hub_download(f"timm/{network}.a1_in1k", "model.safetensors"))


def pytorch_logits(network: str, weights: Path, dataset: Path, split: str) -> Any:
    """On the middle 224 pixels of images of 256."""
    tensors = load_file(weights)
    model = torchvision.models.get_model(network, num_classes=len(tensors["fc.bias"])).eval()
    model.load_state_dict(tensors)
    with h5py.File(dataset) as file:
        pixels = torch.from_numpy(file[f"{split}/images"][:, 16:240, 16:240])
    images = torchvision.transforms.Normalize(MEAN, STD)(pixels.permute(0, 3, 1, 2) / 255)
    with torch.no_grad():
        return torch.cat([model(batch) for batch in images.split(20)])


def compared(name: str, found: Any, wanted: Any) -> Finding:
    error = float((found - wanted).abs().max())
    return Finding(
        f"{name}: logits of {len(found)} images within {error:.1e} of PyTorch's (target 1e-3)",
        error <= 1e-3,
    )


def pretrained(inputs: Inputs) -> Findings:
    for network in ("resnet18", "resnet50"):
        weights, job = timm_weights(network), ROOT / f"jobs/{network}.toml"
        wanted = pytorch_logits(network, weights, inputs.photos, "train")
        found = inputs.logits(weights, inputs.photo_folder, "--job", job)
        yield compared(f"timm/{network}.a1_in1k on JPEG files", found, wanted)


def fine_tuning(inputs: Inputs) -> Findings:
    accuracy = {}
    for name, flags in {"scratch": [], "tuned": ["--init", timm_weights("resnet18")]}.items():
        job = inputs.scratch / f"{name}.toml"
        convoy("new", "resnet18", "--data", inputs.small, "-o", job, *flags)
        summary = convoy("train", job, "--run-dir", inputs.scratch / name, *sets("train.epochs=5"))
        accuracy[name] = 100 * summary["eval"]["accuracy"]
    yield Finding(
        f"ResNet-18, 5 epochs of 200 images: {accuracy['tuned']:.1f}% fine-tuned, and"
        f" {accuracy['scratch']:.1f}% from nothing (target: 20 points more)",
        accuracy["tuned"] >= accuracy["scratch"] + 20,
    )
    for precision in ("fp32", "fp16"):
        file = inputs.scratch / f"tuned-{precision}.safetensors"
        convoy("export", inputs.scratch / "tuned", "-o", file, "--precision", precision)
        wanted = pytorch_logits("resnet18", file, inputs.small, "test")
        found = inputs.logits(file, f"{inputs.small}:test")
        yield compared(f"its export in {precision}", found, wanted)


def peak_private_bytes(*words: object) -> int:
    """The kernel keeps no peak of anonymous memory, so this looks every millisecond."""
    command = [str(word) for word in (ROOT / "build/bin/convoy", *words)]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            private = [line for line in lines if line.startswith(("RssAnon", "RssShmem"))]
            peak = max(peak, sum(1024 * int(line.split()[1]) for line in private))
            time.sleep(0.001)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return peak


def memory(inputs: Inputs) -> Findings:
    weights, job = timm_weights("resnet50"), ROOT / "jobs/resnet50.toml"
    watch = time.perf_counter()
    peak = peak_private_bytes("predict", weights, inputs.photo_folder, "--job", job)
    yield Finding(
        f"ResNet-50 of {weights.stat().st_size / 1e6:.0f} MB on 200 JPEG files:"
        f" {peak / MIB:.1f} MiB of private memory (target 40), {time.perf_counter() - watch:.1f} s",
        peak < 40 * MIB,
    )


def small_exports(inputs: Inputs) -> Findings:
    data, run = inputs.scratch / "fashion.h5", inputs.scratch / "fashion"
    convoy("convert", FASHION, "-o", data)
    settings = sets(f"data.train={data}:train", f"data.eval={data}:test")
    convoy("train", ROOT / "jobs/fashion.toml", "--run-dir", run, *settings)
    size, accuracy = {}, {}
    for precision in ("fp32", "fp16", "int8"):
        file = inputs.scratch / f"fashion-{precision}.safetensors"
        size[precision] = convoy("export", run, "-o", file, "--precision", precision)["bytes"]
        accuracy[precision] = 100 * convoy("eval", file)["accuracy"]
        share = size[precision] / size["fp32"]
        text = f"Fashion-MNIST in {precision}: {share:.3f} of the size, {accuracy[precision]:.2f}%"
        is_close = abs(accuracy[precision] - accuracy["fp32"]) <= 0.5
        if precision == "int8":
            yield Finding(f"{text} (target: 0.3, within 0.5 points)", share <= 0.3 and is_close)
        else:
            yield Finding(text, None)


if __name__ == "__main__":
    parts = [pretrained, fine_tuning, memory, small_exports]
    sys.exit(run_parts(argparse.ArgumentParser(description=__doc__), parts, Inputs))
