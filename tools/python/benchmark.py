"""Times convoy and tuned PyTorch in turns on two cores. Exits with 1 if a target is missed."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# A few seconds a turn.
TIMED_STEPS = {"fashion": 60, "resnet20": 10, "resnet18": 3, "dcgan": 5, "conv3d": 10, "lstm": 15}
TRANSFORMER_STEPS = {"gpt": 5, "vit": 5}
TIMED_STEPS |= TRANSFORMER_STEPS
WARMUP_STEPS = 3
LEAST_MEAN_RATIO = 1.5
LEAST_FP32_RATIO = 1.1
LEAST_TRANSFORMER_RATIO = 1.2
MOST_FIRST_STEP_SECONDS = 1.0
MOST_MEMORY_RATIO = 0.5
PEER_ENVIRONMENT = {
    # glibc keeps its heap, so that activations are not faulted in again each step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "GLOO_SOCKET_IFNAME": "lo",
}


@dataclass(frozen=True)
class Side:
    program: str
    ranks: int
    threads: int

    def __str__(self) -> str:
        return f"{self.program} {self.ranks}x{self.threads}"


SIDES = [Side("convoy", 1, 2), Side("pytorch", 1, 2), Side("convoy", 2, 1), Side("pytorch", 2, 1)]


@dataclass(frozen=True)
class Figures:
    samples_per_second: float
    first_step_seconds: float
    peak_rss_bytes: float


def command_for(side: Side, workload: str, precision: str, scratch: str) -> list[str]:
    if side.program == "convoy":
        job = ROOT / "jobs" / "bench" / f"{workload}.toml"
        command = [str(ROOT / "build/bin/convoy"), "bench", str(job), "--device", "cpu", "--json"]
        command += ["--set", f"train.precision={precision}"]
    else:
        peer = Path(__file__).with_name("peer.py")
        command = [sys.executable, str(peer), workload, "--meet-at", f"{scratch}/ranks"]
        command += ["--precision", precision]
    command += ["--threads", str(side.threads), "--warmup", str(WARMUP_STEPS)]
    command += ["--steps", str(TIMED_STEPS[workload])]
    launcher = ["mpirun", "-np", str(side.ranks), "--bind-to", "none"] if side.ranks > 1 else []
    return launcher + command


def run_once(side: Side, workload: str, precision: str) -> dict[str, Any]:
    """The side's own JSON, with the first step timed from outside so that it includes mpirun."""
    environment = dict(os.environ)
    if side.program == "pytorch":
        environment |= PEER_ENVIRONMENT | {"OMP_NUM_THREADS": str(side.threads)}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        command = command_for(side, workload, precision, scratch)
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.PIPE, text=True
        ) as process:
            log = [(time.perf_counter() - start, line) for line in process.stderr or []]
        if process.returncode != 0:
            sys.exit(f"{side} failed on {workload}:\n" + "".join(line for _, line in log))
        output.seek(0)
        result: dict[str, Any] = json.load(output)
    result["first_step_seconds"] = next(at for at, line in log if "first step done" in line)
    return result


def measure(workload: str, precision: str, rounds: int) -> dict[Side, list[dict[str, Any]]]:
    runs: dict[Side, list[dict[str, Any]]] = {side: [] for side in SIDES}
    for turn in range(rounds):
        for side in SIDES if turn % 2 == 0 else reversed(SIDES):
            runs[side].append(run_once(side, workload, precision))
        speeds = ", ".join(f"{side} {runs[side][-1]['samples_per_second']:.0f}" for side in SIDES)
        print(f"{workload}, round {turn + 1} of {rounds}: {speeds}", file=sys.stderr)
    sizes = {(runs[side][0]["parameters"], runs[side][0]["batch"]) for side in SIDES}
    if len(sizes) != 1:
        sys.exit(f"the sides disagree on {workload}'s (parameters, batch): {sizes}")
    return runs


def least_ratio(workload: str) -> float:
    return LEAST_TRANSFORMER_RATIO if workload in TRANSFORMER_STEPS else LEAST_FP32_RATIO


def summarise(workload: str, precision: str, rounds: int) -> dict[str, Any]:
    runs = measure(workload, precision, rounds)
    medians = {
        side: Figures(
            *(statistics.median(run[key] for run in runs[side]) for key in Figures.__annotations__)
        )
        for side in SIDES
    }

    def fastest(program: str) -> float:
        return max(medians[side].samples_per_second for side in SIDES if side.program == program)

    ratio = fastest("convoy") / fastest("pytorch")
    first = max(medians[side].first_step_seconds for side in SIDES if side.program == "convoy")
    # Each form of convoy against the same form of PyTorch.
    memory = max(
        medians[side].peak_rss_bytes / medians[replace(side, program="pytorch")].peak_rss_bytes
        for side in SIDES
        if side.program == "convoy"
    )
    met = {"first step": first <= MOST_FIRST_STEP_SECONDS, "memory": memory <= MOST_MEMORY_RATIO}
    if precision == "fp32":
        met["speed"] = ratio >= least_ratio(workload)
    return {
        "sides": {str(side): asdict(figures) for side, figures in medians.items()},
        "ratio": ratio,
        "first_step_seconds": first,
        "memory_ratio": memory,
        "missed": [target for target in met if not met[target]],
        "versions": runs[SIDES[0]][0]["versions"] | runs[SIDES[1]][0]["versions"],
    }


def format_summary(workload: str, summary: dict[str, Any]) -> str:
    lines = [f"{workload:<12} ranks x threads  samples/s  first step  peak RSS a rank"]
    for side, figures in summary["sides"].items():
        lines.append(
            f"{side:>28} {figures['samples_per_second']:>10.0f}"
            f" {figures['first_step_seconds']:>9.2f} s"
            f" {figures['peak_rss_bytes'] / 2**20:>12.0f} MiB"
        )
    lines.append(
        f"{summary['ratio']:.2f}x PyTorch {summary['versions']['pytorch']}"
        f" (target in fp32 {least_ratio(workload)}x),"
        f" first step in {summary['first_step_seconds']:.2f} s"
        f" (target {MOST_FIRST_STEP_SECONDS} s),"
        f" {summary['memory_ratio']:.2f} of its memory (target {MOST_MEMORY_RATIO})"
    )
    lines += [f"MISSED: {target}" for target in summary["missed"]]
    return "\n".join(lines) + "\n"


def use_two_cores() -> None:
    """Children inherit the affinity."""
    cpus = sorted(os.sched_getaffinity(0))
    cores: dict[str, int] = {}
    for cpu in cpus:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < 2:
        sys.exit("the benchmark needs two cores, and this process may use only one")
    os.sched_setaffinity(0, list(cores.values())[:2])


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(TIMED_STEPS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each side (default: 5)")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.workloads) <= set(TIMED_STEPS):
        parser.error(f"give at least one round, and workloads from: {', '.join(TIMED_STEPS)}")

    use_two_cores()
    results = {
        workload: summarise(workload, options.precision, options.rounds)
        for workload in options.workloads or TIMED_STEPS
    }
    mean = statistics.geometric_mean(summary["ratio"] for summary in results.values())
    is_fast = mean >= LEAST_MEAN_RATIO or results.keys() != TIMED_STEPS.keys()
    if options.json:
        print(json.dumps(results | {"geometric_mean": mean}, indent=2))
    else:
        print("\n".join(format_summary(*entry) for entry in results.items()))
        print(f"geometric mean: {mean:.2f}x (target over all of them: {LEAST_MEAN_RATIO}x)")
    return 0 if is_fast and not any(summary["missed"] for summary in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
