"""The benchmark's peer: one rank of a workload in tuned PyTorch. Rank 0 prints JSON."""

import argparse
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def conv_norm_relu(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [*conv_norm(inputs, outputs, stride=stride), nn.ReLU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            *conv_norm_relu(inputs, outputs, stride), *conv_norm(outputs, outputs)
        )
        self.shortcut = (
            nn.Sequential(*conv_norm(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def fashion() -> nn.Module:
    return nn.Sequential(
        *conv_norm_relu(1, 32),
        nn.MaxPool2d(2),
        *conv_norm_relu(32, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(inplace=True),
        nn.Linear(128, 10),
    )


def resnet20() -> nn.Module:
    widths = [16] * 4 + [32] * 3 + [64] * 3
    return nn.Sequential(
        *conv_norm_relu(3, 16),
        *(Residual(widths[i], widths[i + 1]) for i in range(9)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)


def sgd(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, fused=True)


@dataclass(frozen=True)
class Workload:
    model: Callable[[], nn.Module]
    optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    image: tuple[int, ...]  # channels first
    batch: int


WORKLOADS = {
    "fashion": Workload(fashion, adam, (1, 28, 28), 128),
    "resnet20": Workload(resnet20, sgd, (3, 32, 32), 128),
}


def make_batches(
    workload: Workload, size: int, device: str
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Already normalised, channels-last and in the device's memory."""
    return [
        (
            torch.rand(size, *workload.image).to(device, memory_format=torch.channels_last),
            torch.randint(10, (size,), device=device),
        )
        for _ in range(8)
    ]


def make_step(
    model: nn.Module, workload: Workload, size: int, device: str
) -> Callable[[int], None]:
    optimizer = workload.optimizer(model)
    batches = make_batches(workload, size, device)

    def run_step(step: int) -> None:
        images, labels = batches[step % len(batches)]
        optimizer.zero_grad(set_to_none=True)
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return run_step


def time_on_cpu(run_step: Callable[[int], None], warmup: int, steps: int) -> float:
    """The median step's seconds."""
    seconds = []
    for step in range(1 + warmup + steps):
        start = time.perf_counter()
        run_step(step)
        seconds.append(time.perf_counter() - start)
        if step == 0:
            print("first step done", file=sys.stderr, flush=True)
    return statistics.median(seconds[-steps:])


def time_on_gpu(run_step: Callable[[int], None], warmup: int, steps: int) -> float:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    for name in ("--threads", "--warmup", "--steps"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--meet-at", help="a new file, for several ranks to meet")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "tf32"), default="fp32")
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
    workload = WORKLOADS[options.workload]
    model = workload.model().to(options.device, memory_format=torch.channels_last)
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", init_method=f"file://{options.meet_at}", rank=rank, world_size=ranks
        )
        model = nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, gradient_as_bucket_view=True, static_graph=True
        )
    run_step = make_step(model, workload, workload.batch // ranks, options.device)
    seconds = (time_on_gpu if on_gpu else time_on_cpu)(run_step, options.warmup, options.steps)
    if ranks > 1:
        torch.distributed.destroy_process_group()
    result = {
        "samples_per_second": workload.batch / seconds,
        "batch": workload.batch,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "peak_rss_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "versions": {"pytorch": torch.__version__},
    }
    if rank == 0:
        print(json.dumps(result))


if __name__ == "__main__":
    main()
