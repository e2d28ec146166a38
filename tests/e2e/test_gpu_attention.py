"""Attention on the simulated device: the fused kernels, or else the composed form."""

import json
from pathlib import Path
from typing import Any

import pytest
from support import error_lines, read_metrics, sets

LAYERS = 2
# 70 positions are a whole tile and a ragged one.
JOB = f"""
[data]
train = {{ synthetic = [70], samples = 16, classes = 65 }}

[task]
type = "language_model"
sequence_length = 70

[networks.model]
init_std = 0.3
layers = [
  {{ type = "embedding", units = 32 }},
  {{ type = "attention", heads = 4, kv_heads = 2, dropout = 0.2, repeat = {LAYERS} }},
  {{ type = "dense", units = 65 }},
]

[optimizer]
type = "adamw"
lr = 0.01

[train]
precision = "bf16"
steps = 3
batch = 2
micro_batch = 1
log_every = 1
"""


@pytest.fixture
def transformer(tmp_path: Path) -> Path:
    file = tmp_path / "transformer.toml"
    file.write_text(JOB)
    return file


def report_in(folder: Path) -> Any:
    [file] = folder.glob("*.json")
    return json.loads(file.read_text())


@pytest.mark.parametrize(
    ("arch", "precision", "fault", "is_fused"),
    [
        (80, "bf16", "", True),
        (80, "fp16", "", True),
        (90, "bf16", "", True),
        (75, "fp16", "", False),
        (90, "fp32", "", False),
        (80, "bf16", "sm_75_code", False),
    ],
)
def test_the_card_and_the_precision_choose_the_form(
    convoy: Any,
    gpu: Any,
    transformer: Path,
    tmp_path: Path,
    arch: int,
    precision: str,
    fault: str,
    is_fused: bool,
) -> None:
    env = gpu(schedule="dry", report=tmp_path / "gpu", arch=arch, fault=fault)
    flags = ["--device", "cuda", "--warmup", 1, "--steps", 1]
    settings = sets(f"train.precision={precision}")
    convoy("bench", transformer, *flags, *settings, env=env | {"CONVOY_GPU_GRAPHS": "0"})
    # A first step, a warm-up and a timed one, of two micro-batches. Each layer has three kernels.
    assert report_in(tmp_path / "gpu")["fused_attentions"] == (
        3 * 2 * 3 * LAYERS if is_fused else 0
    )


def test_it_trains_as_the_composed_form_does_and_repeats(
    convoy: Any, gpu: Any, transformer: Path, tmp_path: Path
) -> None:
    def train(run: str, env: dict[str, str], ranks: int = 1) -> tuple[str, list[float]]:
        summary = convoy.train(transformer, run, device="cuda", ranks=ranks, env=env)
        losses = [record["loss"] for record in read_metrics(tmp_path / run, "train")]
        return summary["weights_hash"], losses

    fused = train("fused", gpu(report=tmp_path / "gpu"))
    assert report_in(tmp_path / "gpu")["graph_launches"] > 0
    assert train("two", gpu() | {"CONVOY_GPU_GRAPHS": "0"}, ranks=2) == fused
    composed = train("composed", gpu(fault="sm_75_code"))
    assert fused[0] != composed[0] and len(fused[1]) == 3
    assert fused[1] == pytest.approx(composed[1], rel=2e-3)


@pytest.mark.parametrize(
    ("kernel", "result"),
    [
        ("fused_attention", "y"),
        ("fused_attention_query_gradient", "dq"),
        ("fused_attention_key_gradient", "dk"),
    ],
)
def test_a_job_stops_before_its_first_step_if_a_kernel_is_wrong(
    convoy: Any, gpu: Any, transformer: Path, tmp_path: Path, kernel: str, result: str
) -> None:
    flags = ["--device", "cuda", "--run-dir", "run"]
    failed = convoy("train", transformer, *flags, env=gpu(fault=f"idle:{kernel}"), status=1)
    [line] = error_lines(failed)
    assert "failed a check against float64 sums" in line and f": {result} is off" in line
    assert "loss" not in failed.stderr and not list(tmp_path.glob("run/checkpoints/*"))
