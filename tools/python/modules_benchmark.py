"""Holds imported modules to PyTorch's results and to a job file's speed, and ONNX to predict."""

import argparse
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import convoy
import numpy as np
import onnxruntime
import program
import torch
import torchvision
from findings import Finding, Findings, run_parts
from program import MIB, ROOT, sets
from public_modules import CLASSES, KNOWN, OTHERS, Makers
from torch import Tensor, nn

MOST_ERROR_RATIO = 10
MOST_OVERHEAD = 1.05
ONNX_TOLERANCE = 1e-4
ROUNDS = 5


def compare_with_pytorch(makers: Makers, scratch: Path) -> Findings:
    for name, make in makers.items():
        torch.manual_seed(0)
        model, example = make()
        file, plain = scratch / f"{name}.pt2", scratch / f"{name}-plain.pt2"
        convoy.save_module(model, (example,), file)
        torch.export.save(torch.export.export(model.train(), (example,)), plain)
        try:
            convoy.inspect(plain)  # It has no batch to check, but must not be refused.
            check = convoy.inspect(file)["check"]
        except convoy.ConvoyError as error:
            yield Finding(f"{name}: {error}", False)
            continue
        worst = {part["kind"]: part["worst"] for part in check["agreements"]}
        ratios = ", ".join(f"{kind} {ratio:.1f}" for kind, ratio in worst.items())
        yield Finding(
            f"{name}: the worst errors, as multiples of PyTorch's in fp32, are {ratios}",
            check["matches"] and max(worst.values()) <= MOST_ERROR_RATIO,
        )


def known(scratch: Path) -> Findings:
    yield from compare_with_pytorch(KNOWN, scratch)


def others(scratch: Path) -> Findings:
    yield from compare_with_pytorch(OTHERS, scratch)


def bench_resnet(precision: str, *settings: str) -> Any:
    common = ["data={train={synthetic=[224,224,3], samples=1024, classes=1000}}"]
    common += ["train.batch=32", "train.micro_batch=16", f"train.precision={precision}"]
    flags = ["--device", "cpu", "--threads", 2, "--warmup", 1, "--steps", 5]
    return program.convoy("bench", ROOT / "jobs/resnet18.toml", *sets(*common, *settings), *flags)


def speed(scratch: Path) -> Findings:
    file = scratch / "imagenet-resnet18.pt2"
    exported = torch.export.export(torchvision.models.resnet18(), (torch.randn(2, 3, 224, 224),))
    torch.export.save(exported, file)
    for precision in ("fp32", "bf16"):
        rounds = [
            (bench_resnet(precision), bench_resnet(precision, f"networks.model.file={file}"))
            for _ in range(ROUNDS)
        ]
        for key, unit, scale in (("step_seconds", "ms", 1e3), ("peak_rss_bytes", "MiB", 1 / MIB)):
            layers, module = (
                scale * statistics.median(pair[side][key] for pair in rounds) for side in (0, 1)
            )
            yield Finding(
                f"ResNet-18 in {precision}: {module:.0f} {unit} from a plain export, and"
                f" {layers:.0f} {unit} from jobs/resnet18.toml ({module / layers:.3f}x)",
                module <= MOST_OVERHEAD * layers,
            )


def compare_with_onnx(stem: Path, model: nn.Module, inputs: Tensor, **truth: Any) -> Finding:
    """Trains for a few steps. `truth` has the labels, masks or targets for write_dataset."""
    data, module, job, file = (stem.with_suffix(end) for end in (".h5", ".pt2", ".toml", ".onnx"))
    convoy.write_dataset(data, inputs, **truth)
    convoy.save_module(model, (inputs[:2],), module)
    convoy.new("module", model=module, data=data, output=job)
    run = convoy.train(job, run_dir=stem, device="cpu", set={"train.steps": 10})["run"]
    convoy.export(run, file)
    expected = convoy.predict(run, inputs, device="cpu")
    session = onnxruntime.InferenceSession(file)
    names = [output.name for output in session.get_outputs()]
    wanted = "logits" if "labels" in truth else names[0]
    [found] = session.run([wanted], {"input": inputs.numpy()})
    if "masks" in truth:
        # predict gives only the likeliest class, which rounding decides where two tie.
        chosen = np.take_along_axis(found, expected[:, None].astype(int), 1)
        found, expected = chosen[:, 0], found.max(1)
    error = np.abs(found - expected).max()
    return Finding(
        f"{stem.name}: ONNX Runtime's {wanted} are within {error:.1e} of predict's",
        bool(error <= ONNX_TOLERANCE),
    )


def onnx(scratch: Path) -> Findings:
    torch.manual_seed(0)
    images, labels = torch.rand(64, 3, 64, 64), torch.arange(64) % CLASSES
    for name in ("resnet18", "timm_vit"):
        yield compare_with_onnx(scratch / f"onnx-{name}", KNOWN[name]()[0], images, labels=labels)
    unet = KNOWN["smp_unet"]()[0]
    yield compare_with_onnx(scratch / "onnx-unet", unet, images, masks=images.argmax(1))
    regressor = torchvision.models.resnet18(num_classes=3)
    targets = images[:, :, 0, 0] * 10 + 20
    yield compare_with_onnx(scratch / "onnx-regression", regressor, images, targets=targets)


if __name__ == "__main__":
    os.environ["CONVOY_BINARY"] = str(ROOT / "build/bin/convoy")
    parser = argparse.ArgumentParser(prog="tools/benchmark-modules", description=__doc__)
    parts = [known, others, speed, onnx]
    sys.exit(run_parts(parser, parts, lambda _, scratch: scratch, needs_public_files=False))
