"""The benchmark's peer: one rank of workloads in tuned PyTorch.

Rank 0 prints a line of JSON for each workload.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import time

import torch
from peer_workloads import WORKLOADS, Rank, Step


def time_on_cpu(run_step: Step, warmup: int, steps: int) -> float:
    """The median step's seconds."""
    seconds = []
    for step in range(1 + warmup + steps):
        start = time.perf_counter()
        run_step(step)
        seconds.append(time.perf_counter() - start)
        if step == 0:
            print("first step done", file=sys.stderr, flush=True)
    return statistics.median(seconds[-steps:])


def time_on_gpu(run_step: Step, warmup: int, steps: int) -> float:
    """The mean step's seconds. A wait after each one would keep the host from running ahead."""
    for step in range(1 + warmup):
        run_step(step)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for step in range(steps):
        run_step(step)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def tune_cuda(tf32: bool) -> None:
    torch.backends.cudnn.benchmark = True
    # By default PyTorch convolves in TF32.
    torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cuda.matmul.allow_tf32 = tf32


def measure(workload: str, options: argparse.Namespace, ranks: int) -> dict[str, object]:
    make_step, batch = WORKLOADS[workload]
    is_compiled = options.mode == "compiled"
    own = Rank(batch // ranks, options.device, ranks > 1, options.precision == "bf16", is_compiled)
    if is_compiled:
        # Workloads share classes, and shapes seen earlier would get code for any shape.
        torch.compiler.reset()
    time_steps = time_on_gpu if options.device == "cuda" else time_on_cpu
    seconds = time_steps(make_step(own), options.warmup, options.steps)
    return {
        "workload": workload,
        "mode": options.mode,
        "precision": options.precision,
        "samples_per_second": batch / seconds,
        "step_seconds": seconds,
        "batch": batch,
        "parameters": sum(parameter.numel() for parameter in own.parameters),
        "peak_rss_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "versions": {"pytorch": torch.__version__},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    for name in ("--threads", "--warmup", "--steps"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--meet-at", help="a new file, for several ranks to meet")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "tf32", "bf16"), default="fp32")
    parser.add_argument("--mode", choices=("eager", "compiled"), default="eager")
    options = parser.parse_args()
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    ranks = int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    on_gpu = options.device == "cuda"
    if ranks > 1 and (on_gpu or options.meet_at is None):
        parser.error("several ranks need --device cpu and --meet-at")
    if options.precision == "tf32" and not on_gpu:
        parser.error("--precision tf32 needs --device cuda")

    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)  # as convoy does
    if on_gpu:
        tune_cuda(options.precision == "tf32")
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", init_method=f"file://{options.meet_at}", rank=rank, world_size=ranks
        )
    for workload in options.workloads:
        result = measure(workload, options, ranks)
        if rank == 0:
            print(json.dumps(result), flush=True)
    if ranks > 1:
        # Gloo's threads sometimes abort the process while the interpreter shuts down.
        torch.distributed.barrier()
        os._exit(0)


if __name__ == "__main__":
    main()
