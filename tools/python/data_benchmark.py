"""Holds converting and reading to their targets. Exits with 1 if one is missed."""

import argparse
import io
import os
import random
import statistics
import sys
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import data_peer
import h5py
import numpy as np
from findings import Finding, Findings, run_parts
from PIL import Image
from program import MIB, ROOT, convoy

ROUNDS = 5
BIG_JOB = """
data.train = "big.h5"
networks.model.layers = [
  { type = "conv", channels = 8, kernel = 4, stride = 4 },
  { type = "relu" },
  { type = "global_avg_pool" },
  { type = "dense", units = 10 },
]
optimizer = { type = "sgd", lr = 0.1 }
train = { epochs = 1, batch = 128, micro_batch = 16 }
"""


@dataclass
class Inputs:
    """Each is made when it is first needed."""

    public: Path
    scratch: Path

    def unpacked(self, archive: str) -> Path:
        folder = self.scratch / archive
        with tarfile.open(self.public / "photos" / archive) as file:
            file.extractall(folder)
        return folder

    def converted(self, source: Path, name: str) -> Path:
        convoy("convert", source, "-o", self.scratch / name)
        return self.scratch / name

    @cached_property
    def cifar_files(self) -> Path:
        return self.unpacked("cifar10-jpeg.tar.gz") / "cifar10"

    @cached_property
    def imagenet_files(self) -> Path:
        """Each photo is linked into ten classes, so that a turn lasts some seconds."""
        folder = self.scratch / "imagenet"
        for photo in self.unpacked("imagenet-samples-200.tar").rglob("*.JPEG"):
            for label in "abcdefghij":
                (folder / label).mkdir(parents=True, exist_ok=True)
                (folder / label / photo.name).hardlink_to(photo)
        return folder

    @cached_property
    def cifar(self) -> Path:
        return self.converted(self.public / "photos/cifar10-jpeg.tar.gz", "cifar10.h5")

    @cached_property
    def fashion(self) -> Path:
        return self.converted(Path("/usr/share/datasets/fashion-mnist"), "fashion.h5")


def job_on(name: str, dataset: Path, *settings: str) -> list[object]:
    """The arguments for a job under jobs/."""
    settings += (f"data.train={dataset}:train", f"data.eval={dataset}:test")
    return [ROOT / f"jobs/{name}.toml", "--device=cpu", *(f"--set={each}" for each in settings)]


@contextmanager
def on_one_core() -> Iterator[None]:
    """Children inherit the affinity."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def in_turns(*sides: Callable[[], float]) -> list[float]:
    """Each side's median, on one core."""
    with on_one_core():
        rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def compare_conversion(name: str, folder: Path, size: int, output: Path) -> Findings:
    def with_convoy() -> float:
        start = time.perf_counter()
        convoy("convert", folder, "-o", output, "--force", "--size", size, "--threads", 1)
        return time.perf_counter() - start

    files = sum(1 for _ in folder.rglob("*.*"))
    ours, plain, reduced = in_turns(
        with_convoy,
        lambda: data_peer.convert(folder, output, size),
        lambda: data_peer.convert(folder, output, size, reduces=True),
    )
    yield Finding(
        f"{name}: {files / ours:,.0f} files/s, and Pillow with h5py {files / plain:,.0f}:"
        f" {plain / ours:.2f}x (target 2x)",
        plain / ours >= 2,
    )
    yield Finding(f"{name}: {reduced / ours:.2f}x Pillow with Image.draft()", None)


def conversion(inputs: Inputs) -> Findings:
    output = inputs.scratch / "converted.h5"
    yield from compare_conversion("CIFAR-10", inputs.cifar_files, 32, output)
    yield from compare_conversion("ImageNet to 64x64", inputs.imagenet_files, 64, output)


def folders(inputs: Inputs) -> Findings:
    def cpu_seconds(count: int) -> float:
        """For a zip file with a folder for each image, in no order."""
        path = inputs.scratch / f"folders-{count}.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for number in random.Random(0).sample(range(count), count):
                image = io.BytesIO()
                Image.frombytes("L", (2, 2), number.to_bytes(4, "little")).save(image, "PNG")
                archive.writestr(f"{number:06}/scan.png", image.getvalue())
        start = os.times()
        convoy("convert", path, "-o", path.with_suffix(".h5"), "--threads", 1)
        end = os.times()
        return end.children_user + end.children_system - start.children_user - start.children_system

    few, many = cpu_seconds(40_000), cpu_seconds(160_000)
    yield Finding(
        f"a folder for each image: {few:.1f} s of CPU time for 40,000, and {many:.1f} s for"
        f" 160,000: {many / few:.1f}x (target: at most 6x)",
        many / few <= 6,
    )


def loader(inputs: Inputs) -> Findings:
    job = job_on("cifar10", inputs.cifar)
    steps = 8 * 390  # The job's 8 epochs, since the first one is the cheapest.
    ours, theirs, unlabelled = in_turns(
        lambda: convoy("bench", *job, "--loader", "--steps", steps)["samples_per_second"],
        lambda: data_peer.shuffled_rows_per_second(inputs.cifar, ["images", "labels"]),
        lambda: data_peer.shuffled_rows_per_second(inputs.cifar, ["images"]),
    )
    yield Finding(
        f"loader: {ours:,.0f} samples/s, and h5py {theirs:,.0f}: {ours / theirs:.1f}x (target 10x)",
        ours / theirs >= 10,
    )
    yield Finding(f"loader: {ours / unlabelled:.1f}x h5py with the labels already in memory", None)


def waiting(inputs: Inputs) -> Findings:
    for name, dataset, steps in (("fashion", inputs.fashion, 600), ("cifar10", inputs.cifar, 60)):
        for window in ("192MiB", "4MiB"):
            job = job_on(name, dataset, f"data.shuffle_window={window}")
            share = max(
                convoy("bench", *job, "--steps", steps, ranks=ranks)["data_wait_share"]
                for ranks in (1, 2)
            )
            text = f"{name}, window {window}: waits {share:.3%} of a step (target 2%)"
            yield Finding(text, share < 0.02)


def write_noise(path: Path, size: int) -> None:
    random = np.random.default_rng(0)
    shape, block = (64, 64, 3), 4096
    rows = -(-size // (block * 64 * 64 * 3)) * block
    with h5py.File(path, "w") as file:
        file["train/labels"] = random.integers(0, 10, rows)
        images = file.create_dataset("train/images", (rows, *shape), "u1")
        for first in range(0, rows, block):
            images[first : first + block] = random.integers(0, 256, (block, *shape), "u1")


def budget(inputs: Inputs) -> Findings:
    dataset, job = inputs.scratch / "big.h5", inputs.scratch / "big.toml"
    write_noise(dataset, 4096 * MIB)
    job.write_text(BIG_JOB)

    def train(memory: str, ranks: int) -> Any:
        run = inputs.scratch / f"big-{memory}-{ranks}"
        flags = ["--device=cpu", "--data-memory", memory, "--run-dir", run]
        return convoy("train", job, *flags, ranks=ranks)

    ample = train("5GiB", 1)
    yield Finding(f"4 GiB in 5GiB, 1 rank: peak {ample['peak_rss_bytes'] / MIB:.0f} MiB", None)
    for ranks in (1, 2, 4):
        run = train("256MiB", ranks)
        peak, is_same = run["peak_rss_bytes"] / MIB, run["weights_hash"] == ample["weights_hash"]
        read = convoy("bench", job, "--device=cpu", "--data-memory=256MiB", "--loader", ranks=ranks)
        share = max(read["bytes_read"]) / dataset.stat().st_size * ranks
        yield Finding(
            f"4 GiB in 256MiB, {ranks} ranks: peak {peak:.0f} MiB (target 400),"
            f" {'the same' if is_same else 'OTHER'} weights,"
            f" and a rank reads {share:.3f}/{ranks} of the file (target 1.1/{ranks})",
            peak < 400 and is_same and share <= 1.1,
        )


def window(inputs: Inputs) -> Findings:
    with h5py.File(inputs.cifar) as file:
        size = file["train/images"].nbytes
        if (np.diff(file["train/labels"]) < 0).any():
            sys.exit("the converted CIFAR-10 is not sorted by class")

    def accuracy(window_bytes: int) -> float:
        job = job_on("cifar10", inputs.cifar, f"data.shuffle_window={window_bytes}")
        run = convoy("train", *job, "--run-dir", inputs.scratch / f"window-{window_bytes}")
        return 100 * float(run["eval"]["accuracy"])

    tenth, full = accuracy(size // 10), accuracy(size)
    yield Finding(
        f"class-sorted CIFAR-10: {tenth:.2f}% with a window of a tenth, and {full:.2f}% with all"
        " (target: within 1 point)",
        abs(tenth - full) <= 1,
    )


def write_chunked_photos(path: Path, archive: Path, rows: int) -> None:
    """Each row is another crop of one of the archive's photos, in h5py's automatic chunks."""
    random = np.random.default_rng(0)
    with tarfile.open(archive) as file:
        members = [member for member in file if member.name.endswith(".JPEG")]
        contents = [file.extractfile(member) for member in members]
        photos = [
            np.asarray(Image.open(content).convert("RGB").resize((256, 256)))
            for content in contents
            if content
        ]

    def crop(row: int) -> Any:
        top, left = random.integers(0, 33, 2)
        return photos[row % len(photos)][top : top + 224, left : left + 224]

    with h5py.File(path, "w") as file:
        file["train/labels"] = np.arange(rows) % 10
        images = file.create_dataset("train/images", (rows, 224, 224, 3), "u1", compression="gzip")
        for first in range(0, rows, images.chunks[0]):
            end = min(first + images.chunks[0], rows)
            images[first:end] = np.stack([crop(row) for row in range(first, end)])


def chunks(inputs: Inputs, rows: int = 10_000) -> Findings:
    dataset, job = inputs.scratch / "chunked.h5", inputs.scratch / "chunked.toml"
    write_chunked_photos(dataset, inputs.public / "photos/imagenet-samples-200.tar", rows)
    job.write_text(BIG_JOB.replace("big.h5", dataset.name))

    def seconds_of(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def read_once() -> None:
        with h5py.File(dataset) as file:
            file["train/images"][:]

    output = ["-o", inputs.scratch / "unchunked.h5", "--force"]
    ours, theirs = in_turns(
        lambda: seconds_of(lambda: convoy("convert", dataset, *output)),
        lambda: seconds_of(read_once),
    )
    yield Finding(
        f"{rows:,} photos in h5py's chunks: converted in {ours:.1f} s, and read by h5py in"
        f" {theirs:.1f} s: {ours / theirs:.2f}x (target: at most 2x)",
        ours <= 2 * theirs,
    )
    hashes = set()
    for memory in ([], ["--data-memory=1GiB"]):
        run = inputs.scratch / f"chunked-{len(memory)}"
        start = time.perf_counter()
        summary = convoy("train", job, "--device=cpu", "--run-dir", run, *memory)
        seconds = time.perf_counter() - start
        peak, planned = summary["peak_rss_bytes"] / MIB, summary["planned_host_bytes"] / MIB
        hashes.add(summary["weights_hash"])
        yield Finding(
            f"an epoch with {memory[0] if memory else 'the default memory'}: {seconds:.1f} s,"
            f" and a peak of {peak:.0f} MiB (target: the planned {planned:.0f})"
            f"{'' if len(hashes) == 1 else ', with OTHER weights'}",
            peak <= planned and len(hashes) == 1,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tools/benchmark-data", description=__doc__)
    sys.exit(
        run_parts(parser, (conversion, chunks, loader, folders, waiting, budget, window), Inputs)
    )
