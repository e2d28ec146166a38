"""Segments and regresses from raw files, with the jobs that `convoy new` writes for a CPU."""

import argparse
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import nibabel
import numpy as np
from findings import Finding, Findings, run_parts
from PIL import Image
from program import MIB, ROOT, convoy, sets

LEAST_DICE, PYTORCH_DICE, MOST_SECONDS = 0.875, 0.890, 600
LEAST_R2 = 0.9


@dataclass
class Inputs:
    public: Path
    scratch: Path

    def unpack(self, archive: str, folder: str) -> Path:
        with tarfile.open(self.public / archive) as files:
            files.extractall(self.scratch)
        return self.scratch / folder

    def new_job(self, template: str, source: Path, *flags: object) -> Path:
        """Converts the source with these flags. The dataset lies beside the job."""
        job = self.scratch / f"{source.stem}-{template}.toml"
        data = job.with_suffix(".h5")
        convoy("convert", source, "-o", data, "--val-fraction", 0.2, *flags)
        convoy("new", template, "--data", data, "--device", "cpu", "-o", job)
        return job


def timed(*arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    result = convoy(*arguments)
    return result, time.perf_counter() - start


def held_out_files(job: Path, source: Path) -> list[Path]:
    with h5py.File(job.with_suffix(".h5")) as file:
        return [source / name for name in file["val/names"].asstr()]


def mean_dice(pairs: list[tuple[Any, Any]], classes: list[int]) -> float:
    def dice(truth: Any, mask: Any) -> float:
        return float(2 * (truth & mask).sum() / (truth.sum() + mask.sum()))

    return float(np.mean([dice(truth == c, mask == c) for truth, mask in pairs for c in classes]))


def voxels(path: Path) -> Any:
    scan: Any = nibabel.load(path)
    return np.asarray(scan.dataobj)


def train_with_kills(job: Path, run: Path, settings: list[str]) -> Any:
    """Kills a start on two ranks, goes on with three, and returns the summary."""
    words = ["train", job, "--run-dir", run, *sets(*settings, "train.checkpoint_every=50")]
    launcher = ["mpirun", "-np", "2", "--bind-to", "none", ROOT / "build/bin/convoy"]
    with subprocess.Popen(
        [str(word) for word in (*launcher, *words)], stderr=subprocess.DEVNULL
    ) as first:
        while first.poll() is None and not (run / "checkpoints/step-400.h5").exists():
            time.sleep(1)
        subprocess.run(["pkill", "-KILL", "-P", str(first.pid)], check=True)
    return convoy(*words, "--threads", 1, ranks=3)


def hippocampus(inputs: Inputs) -> Findings:
    source = inputs.unpack("volumes/hippocampus.tar", "hippocampus")
    job = inputs.new_job("unet", source)
    run, masks = inputs.scratch / "hippocampus-run", inputs.scratch / "hippocampus-masks"
    settings = ["train.steps=800", "train.batch=2"]
    summary, seconds = timed("train", job, "--run-dir", run, "--threads", 2, *sets(*settings))
    yield Finding(f"800 steps: {seconds:.0f} s (target: {MOST_SECONDS})", seconds < MOST_SECONDS)

    scans = held_out_files(job, source)
    _, seconds = timed("predict", run, *scans, "-o", masks)
    yield Finding(f"predicting {len(scans)} scans: {seconds:.1f} s", None)
    pairs = [(voxels(source / "labelsTr" / s.name), voxels(masks / s.name)) for s in scans]
    dice, reported = mean_dice(pairs, [1, 2]), convoy("eval", run)["case_dice"]
    yield Finding(
        f"Dice of the written masks: {dice:.6f} (target: {LEAST_DICE}; PyTorch: {PYTORCH_DICE})",
        dice >= LEAST_DICE,
    )
    yield Finding(f"Dice that eval reports: {reported:.6f}", abs(dice - reported) < 1e-9)

    again = train_with_kills(job, inputs.scratch / "hippocampus-killed", settings)
    yield Finding(
        f"on 2 ranks, killed, and then on 3: the weights' hash is {again['weights_hash']}",
        (again["starts"], again["weights_hash"]) == (2, summary["weights_hash"]),
    )


def membranes(inputs: Inputs) -> Findings:
    source = inputs.unpack("photos/isbi-membranes.tar", "membranes")
    job = inputs.new_job("unet", source)
    run, masks = inputs.scratch / "membranes-run", inputs.scratch / "membranes-masks"
    summary, seconds = timed("train", job, "--run-dir", run, "--threads", 2)
    pictures = held_out_files(job, source)
    convoy("predict", run, *pictures, "-o", masks)
    pairs = [
        (np.asarray(Image.open(source / "label" / p.name)), np.asarray(Image.open(masks / p.name)))
        for p in pictures
    ]
    yield Finding(
        f"{summary['step']} steps in {seconds:.0f} s: Dice {mean_dice(pairs, [255]):.4f} for the"
        f" cells, and {mean_dice(pairs, [0]):.4f} for the membranes",
        None,
    )


def write_large_scans(folder: Path, count: int) -> None:
    """CT-like noise of 300x512x512 voxels, with a bright box that the mask marks."""
    random = np.random.default_rng(0)
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True)
    for case in range(count):
        mask = np.zeros((512, 512, 300), np.uint8, order="F")
        mask[100 + 20 * case : 260, 200:330, 80:190] = 1
        scan = random.integers(-1000, 100, mask.shape[::-1], np.int16).T + 200 * mask
        for name, values in (("imagesTr", scan), ("labelsTr", mask)):
            image = nibabel.Nifti1Image(values, np.diag([0.8, 0.8, 1.5, 1]))
            nibabel.save(image, folder / name / f"{case}.nii")


def train_and_count_reads(job: Path, steps: int) -> tuple[Any, int]:
    """The kernel adds a child's reads to those of its parent, once the child has ended."""

    def total() -> int:
        return int(Path("/proc/self/io").read_text().split()[1])

    before = total()
    run = job.with_name(f"large-{steps}")
    summary = convoy("train", job, "--run-dir", run, *sets(f"train.steps={steps}"))
    return summary, total() - before


def large_scans(inputs: Inputs) -> Findings:
    source, data, job = (inputs.scratch / name for name in ("large", "large.h5", "large.toml"))
    write_large_scans(source, 4)
    _, seconds = timed("convert", source, "-o", data)
    yield Finding(f"converting 4 scans of 300x512x512: {seconds:.1f} s", None)
    job.write_text(
        'data = { train = "large.h5", window = [-1000, 300], patch = { size = 96 } }\n'
        'task.type = "segment"\n'
        'networks.model.layers = [{ type = "conv", channels = 2, kernel = 1 }]\n'
        'optimizer.type = "adam"\n'
        "train = { steps = 10, batch = 2, micro_batch = 1 }\n"
    )
    _, short = train_and_count_reads(job, 10)
    summary, long = train_and_count_reads(job, 110)
    ratio = (long - short) / (200 * 96**3 * 5)  # A voxel is a float and a byte of its mask.
    yield Finding(f"200 patches of 96^3 read {ratio:.2f} times their bytes (target: 3)", ratio <= 3)
    peak = summary["peak_rss_bytes"] / MIB
    yield Finding(f"the whole rank held {peak:.0f} MiB (target: 2048 for its data)", peak <= 2048)


def write_discs(folder: Path, count: int) -> None:
    """Pictures of a disc, and a table of its price and of four measures on unlike scales."""
    random = np.random.default_rng(0)
    folder.mkdir()
    lines = ["file,price,x_metres,y_mm,area,glow"]
    rows, columns = np.mgrid[:32, :32]
    for i in range(count):
        x, y, radius, level = random.uniform([9, 9, 3, 100], [23, 23, 8, 250])
        disc = np.hypot(columns - x, rows - y) < radius
        pixels = np.clip(disc * level + random.normal(20, 8, disc.shape), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
        price = 100_000 + 69 * (radius - 5.5)
        lines.append(f"{i}.png,{price},{x * 1e-5},{y * 30 - 4000},{radius**2 * 1e6},{level / 255}")
    (folder / "targets.csv").write_text("\n".join(lines) + "\n")


def regression(inputs: Inputs) -> Findings:
    for name, columns in (("price", ["price"]), ("four", ["x_metres", "y_mm", "area", "glow"])):
        write_discs(inputs.scratch / name, 500)
        flags = [word for column in columns for word in ("--target-column", column)]
        for template in ("regress", "cifar10"):
            job = inputs.new_job(template, inputs.scratch / name, *flags)
            _, seconds = timed("train", job, "--run-dir", job.with_suffix(""))
            targets = convoy("eval", job.with_suffix(""))["targets"]
            scores = ", ".join(f"{target['name']} {target['r2']:.3f}" for target in targets)
            yield Finding(
                f"{template} in {seconds:.0f} s: R2 of {scores} (target: {LEAST_R2})",
                all(target["r2"] > LEAST_R2 for target in targets),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tools/benchmark-tasks", description=__doc__)
    sys.exit(run_parts(parser, (hippocampus, membranes, large_scans, regression), Inputs))
