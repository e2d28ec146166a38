"""Counts what a GPU would be given, without one. Exits with 1 if a target is missed."""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from findings import Finding, Findings, run_parts
from program import MIB, ROOT, convoy, sets

CALLS = ("launches", "gemms", "convolutions", "graph_launches")
RESNET50 = sets(
    "data.train={ synthetic = [256, 256, 3], samples = 512, classes = 1000 }",
    "data.eval={ synthetic = [256, 256, 3], samples = 256, classes = 1000 }",
    "train.precision=bf16",
    "train.batch=256",
    "train.micro_batch=256",
)


@dataclass
class Inputs:
    public: Path
    scratch: Path

    def bench(self, job: Path, *flags: object, graphs: int = 0) -> tuple[Any, Counter[str]]:
        """Its result, and the calls that the simulated device counted and did not run."""
        env = {
            "LD_PRELOAD": str(ROOT / "build/tests/libconvoy_simulator.so"),
            "CONVOY_SIM_SCHEDULE": "dry",
            "CONVOY_SIM_MEMORY": str(80 * 10**9),
            "CONVOY_SIM_REPORT": str(self.scratch / "reports"),
            "CONVOY_GPU_GRAPHS": str(graphs),
        }
        result = convoy("bench", job, "--device", "cuda", *flags, env=env)
        [file] = (self.scratch / "reports").iterdir()
        report = json.loads(file.read_text())
        file.unlink()
        return result, Counter({key: n for key, n in report.items() if isinstance(n, int)})

    def step_calls(self, job: Path, *flags: object, graphs: int = 0) -> Counter[str]:
        """The counts of one more step, once the graphs have been recorded."""
        one, two = (self.bench(job, *flags, "--steps", n, graphs=graphs)[1] for n in (1, 2))
        return two - one

    def step_operands(self, job: Path, *flags: object) -> float:
        result, _ = self.bench(job, *flags, "--steps", 1, "--profile")
        micro_batches: float = result["batch"] / result["micro_batch"]
        ops: int = sum(row["bytes"] for row in result["profile"])
        update: float = result["update_bytes"]
        return ops * micro_batches + update


def launches_in(calls: Counter[str]) -> int:
    return sum(calls[key] for key in CALLS)


def workloads(inputs: Inputs) -> Findings:
    for job in sorted((ROOT / "jobs/bench").glob("*.toml")):
        plain, replayed = (inputs.step_calls(job, graphs=graphs) for graphs in (0, 1))
        yield Finding(
            f"{job.stem}, a step: {launches_in(plain)} launches, or {launches_in(replayed)} with"
            f" graphs; {inputs.step_operands(job) / MIB:.0f} MiB of operands;"
            f" {plain['host_to_device_bytes'] / MIB:.2f} MiB up and"
            f" {plain['device_to_host_bytes']} bytes down;"
            f" {plain['blocking_synchronisations'] + plain['stream_queries']} waits for a stream",
            None,
        )


def resnet50(inputs: Inputs) -> Findings:
    job = ROOT / "jobs/resnet50.toml"
    case = "ResNet-50 in bf16, one micro-batch of 256"
    launches = launches_in(inputs.step_calls(job, *RESNET50))
    yield Finding(f"{case}: {launches} launches (target 800)", launches <= 800)
    gigabytes = inputs.step_operands(job, *RESNET50) / 1e9
    yield Finding(f"{case}: {gigabytes:.1f} GB of operands (target 90)", gigabytes <= 90)


def transformers(inputs: Inputs) -> Findings:
    for name, layers in (("gpt", 6), ("vit", 12)):
        job = ROOT / f"jobs/bench/{name}.toml"
        flags = sets("train.precision=bf16", "train.batch=64", "train.micro_batch=64")
        calls = inputs.step_calls(job, *flags)
        fused = calls["fused_attentions"]
        yield Finding(
            f"{name} in bf16, one micro-batch of 64: {launches_in(calls)} launches,"
            f" {inputs.step_operands(job, *flags) / 1e9:.1f} GB of operands, and {fused} launches"
            f" of fused attention (target {3 * layers})",
            fused == 3 * layers,
        )


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str


def machine_code(architecture: int) -> Iterator[tuple[str, list[Instruction]]]:
    """Each kernel's C++ name without namespaces, and its SASS without the padding at its end."""
    plugin = ROOT / "build/lib/convoy/libconvoy_cuda.so"
    listing = subprocess.check_output(["cuobjdump", "-sass", "-arch", f"sm_{architecture}", plugin])
    readable = subprocess.check_output(["c++filt"], input=listing).decode()
    for function in readable.split("Function : ")[1:]:
        name = re.sub(r"\w+::| ", "", function.partition("\n")[0])
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", function)
        yield name, [Instruction(int(at, 16), text) for at, text in lines if text != "NOP"]


def main_loop(code: list[Instruction]) -> list[Instruction]:
    """The longest loop that reads 16 bytes at a time and has no loop inside it."""
    jumps = [(re.search(r"\bBRA\b.*0x([0-9a-f]+)$", each.text), each.address) for each in code]
    loops = [(int(to[1], 16), end) for to, end in jumps if to and int(to[1], 16) < end]
    bodies = [
        [each for each in code if start <= each.address <= end]
        for start, end in loops
        if not any(start <= other < stop < end for other, stop in loops)
    ]
    wide = [body for body in bodies if any("LDG.E.128" in each.text for each in body)]
    return max(wide, key=len)


def per_element(name: str, code: list[Instruction]) -> tuple[str, float] | None:
    """For the aligned bf16 kernels of norms, rectifiers and sums, which take 8 elements a cell."""
    found = re.search(r"<(PointwiseRunner|BlockTeam)<Pack<8,true>[^>]*>,(.*?Bf16.*?)>\(", name)
    if not found:
        return None
    runner, kernel = found.groups()
    if runner == "PointwiseRunner":
        return kernel, len(code) / (4 * 8)
    # A turn of a reduction's loop takes one cell of each norm, or four where it reads one tensor.
    cells = 2 if "NormPair" in kernel else 1 if "GradientSums" in kernel else 4
    return kernel, len(main_loop(code)) / (cells * 8)


def instructions(_: Inputs) -> Findings:
    for architecture in (80, 90):
        counts = [per_element(name, code) for name, code in machine_code(architecture)]
        if not any(counts):
            yield Finding(f"this build has no such kernels for sm_{architecture}", False)
        for kernel, count in sorted(filter(None, counts)):
            yield Finding(
                f"sm_{architecture} {kernel}: {count:.1f} instructions an element (target 16)",
                count <= 16,
            )


def attention(_: Inputs) -> Findings:
    """Its kernels must use tensor cores, and keep their sums in registers."""
    for architecture in (80, 90):
        kernels = [
            Counter(re.findall(r"\b(HMMA|LDL|STL)\b", " ".join(each.text for each in code)))
            for name, code in machine_code(architecture)
            if "attention_on_device" in name
        ]
        on_tensor_cores = sum(counts["HMMA"] > 0 for counts in kernels)
        spills = max((counts["LDL"] + counts["STL"] for counts in kernels), default=0)
        yield Finding(
            f"sm_{architecture} attention: {on_tensor_cores} of {len(kernels)} kernels use tensor"
            f" cores; the worst has {spills} accesses to spilled registers (target 8)",
            0 < on_tensor_cores == len(kernels) and spills <= 8,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [workloads, resnet50, transformers, instructions, attention]
    sys.exit(run_parts(parser, parts, Inputs, needs_public_files=False))
