"""Trains the jobs under jobs/fit at their full size. Exits with 1 if a target is missed."""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from findings import Finding, Findings, run_parts
from program import FASHION, MIB, ROOT, convoy, sets

SMALL_CARD, LARGE_CARD = 1_610_285_056, 12 * 2**30
FIT = ROOT / "jobs/fit"


def train(scratch: Path, job: Path, *flags: object, env: dict[str, str] | None = None) -> Any:
    """The summary, with each step's loss. It keeps no files, since checkpoints may be large."""
    run = scratch / "run"
    summary = convoy("train", job, "--run-dir", run, *flags, *sets("train.log_every=1"), env=env)
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    summary["losses"] = [record["loss"] for record in records if record["kind"] == "train"]
    shutil.rmtree(run)
    return summary


def has_trained(summary: Any) -> bool:
    is_finite = all(loss is not None and math.isfinite(loss) for loss in summary["losses"])
    has_moved = summary.get("skipped_steps", 0) < summary["step"]
    return bool(is_finite and has_moved and summary["state"] == "done")


def on_card(scratch: Path, name: str, card: int, *settings: str) -> Finding:
    reports = scratch / "reports"
    env = {
        "LD_PRELOAD": str(ROOT / "build/tests/libconvoy_simulator.so"),
        "CONVOY_SIM_MEMORY": str(card),
        "CONVOY_SIM_REPORT": str(reports),
    }
    flags = ["--device", "cuda", "--gpu-memory", card, *sets(*settings)]
    parts = convoy("plan", FIT / f"{name}.toml", *flags)["device_parts"]
    reserve = sum(size for part, size in parts.items() if part.startswith("reserve"))
    summary = train(scratch, FIT / f"{name}.toml", *flags, env=env)
    [report] = reports.glob("*.json")
    used = sum(json.loads(report.read_text())["device_allocations"]) + reserve
    shutil.rmtree(reports)
    losses = ", ".join(f"{loss:.4g}" for loss in summary["losses"])
    return Finding(
        f"{name} ({' '.join(settings)}) on the simulated device: {used / MIB:.0f} MiB with the"
        f" reserve (target {card / MIB:.0f}); {summary['planned_host_bytes'] / MIB:.0f} MiB of RAM"
        f" planned; losses {losses}",
        used <= card and has_trained(summary),
    )


def pictures(scratch: Path) -> Findings:
    for name in ("dcgan", "vae"):
        yield on_card(scratch, name, SMALL_CARD, "train.steps=2")


def volume(scratch: Path) -> Findings:
    for precision in ("fp32", "fp16"):
        yield on_card(
            scratch, "volume", LARGE_CARD, "train.steps=2", f"train.precision={precision}"
        )


def vocabulary(scratch: Path) -> Findings:
    """With fewer rows, for the simulator's sake. They do not change what the weights take."""
    rows = ("train.batch=2", "train.micro_batch=2")
    yield on_card(scratch, "vocabulary", SMALL_CARD, "train.steps=2", *rows)


def huge(scratch: Path) -> Findings:
    """The same batch as one slot, whose tensors have 2.3 billion elements, and as 24."""
    # Shuffled, the slots would decide which samples a batch has.
    settings = sets("train.steps=2", "train.batch=24", "train.precision=bf16", "data.shuffle=false")
    whole, cut = (
        train(scratch, FIT / "volume.toml", "--device", "cpu", *settings, *sets(size))
        for size in ("train.micro_batch=24", "train.micro_batch=1")
    )
    pairs = list(zip(whole["losses"], cut["losses"], strict=True))
    yield Finding(
        f"tensors of 2.3e9 elements on the CPU: losses {pairs}, against micro-batches of 1"
        f" (target: within 0.1%); peak {whole['peak_rss_bytes'] / 2**30:.1f} GiB",
        all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs),
    )


def refusal(_: Path) -> Findings:
    for command, *flags in (
        ("plan", "--gpu-memory", "12gb"),
        ("plan", "--device", "cpu", "--memory", "12gb"),
        ("train", "--device", "cpu", "--memory", "12gb"),
    ):
        words = [str(ROOT / "build/bin/convoy"), command, str(FIT / "flatten.toml"), *flags]
        start = time.perf_counter()
        result = subprocess.run(words, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        yield Finding(
            f"{command} {' '.join(flags)} refuses flatten.toml in {seconds:.2f} s (target 1 s)",
            result.returncode == 3
            and "pool first" in result.stdout + result.stderr
            and seconds < 1,
        )


def recomputation(scratch: Path) -> Findings:
    job, lean = FIT / "deep.toml", ["--device", "cpu", "--threads", "2"]
    sides = (lean, [*lean, "--memory", "8GiB"])
    small, large = (convoy("plan", job, *flags)["lane_bytes"] for flags in sides)
    ratios = []
    for turn in range(9):
        seconds = [0.0, 0.0]
        for side in (turn % 2, 1 - turn % 2):
            timed = convoy("bench", job, *sides[side], "--warmup", 0, "--steps", 3)
            seconds[side] = timed["step_seconds"]
        ratios.append(seconds[0] / seconds[1])
    hashes = {
        train(scratch, job, *flags, *sets("train.steps=2"))["weights_hash"] for flags in sides
    }
    ratio = statistics.median(ratios)
    yield Finding(
        f"48 blocks: activations of {small / MIB:.0f} MiB for {large / MIB:.0f} (target a third),"
        f" in {ratio:.2f}x the time (target 1.4x; rounds from {min(ratios):.2f} to"
        f" {max(ratios):.2f}), on {'the same' if len(hashes) == 1 else 'OTHER'} bits",
        3 * small <= large and ratio <= 1.4 and len(hashes) == 1,
    )


def precision(scratch: Path) -> Findings:
    data = scratch / "fashion.h5"
    convoy("convert", FASHION, "-o", data)
    flags = ["--device", "cpu", *sets(f"data.train={data}:train", f"data.eval={data}:test")]
    job = ROOT / "jobs/fashion.toml"
    scores = {}
    for name in ("fp32", "bf16", "fp16"):
        summary = train(scratch, job, *flags, *sets(f"train.precision={name}"))
        scores[name] = 100 * summary["eval"]["accuracy"]
    for name in ("bf16", "fp16"):
        yield Finding(
            f"Fashion-MNIST in {name}: {scores[name]:.2f}%"
            f" (target: within 0.5 points of fp32's {scores['fp32']:.2f})",
            abs(scores[name] - scores["fp32"]) <= 0.5,
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark-fit", description=__doc__)
    parts = [refusal, recomputation, precision, pictures, volume, vocabulary, huge]
    return run_parts(parser, parts, lambda _, scratch: scratch, needs_public_files=False)


if __name__ == "__main__":
    sys.exit(main())
