"""bf16 and fp16, on the CPU and on the simulated device."""

import json

import h5py
import numpy as np
import pytest
from support import ROOT, error_lines, outcome, read_metrics, read_summary, sets, write_arrays
from task_cases import prepare


def weights_at(run, step):
    with h5py.File(run / f"checkpoints/step-{step}.h5") as file:
        return {name: array[:] for name, array in file["weights"].items()}


@pytest.mark.parametrize(
    ("name", "device", "precision"),
    [
        ("gan_conditional_averaged", "cpu", "fp16"),
        ("gan_wasserstein", "cuda", "bf16"),
        ("vae", "cpu", "bf16"),
        ("gru_carried", "cuda", "fp16"),
        ("inpaint", "cpu", "bf16"),
        ("segment_weighted", "cpu", "fp16"),
    ],
)
def test_tasks_stay_near_fp32_and_repeat(convoy, tmp_path, request, name, device, precision):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    job, settings = prepare(tmp_path, name)
    settings += ["train.micro_batch=2", "optimizer.schedule_steps=5"]
    convoy.train(job, "exact", *settings)
    settings.append(f"train.precision={precision}")

    def train(run, steps, **options):
        return convoy.train(
            job, run, *settings, f"train.steps={steps}", device=device, env=env, **options
        )

    whole = outcome(train("whole", 5), tmp_path / "whole")
    exact, mixed = (read_metrics(tmp_path / run, "train")[0] for run in ("exact", "whole"))
    losses = [key for key in exact if key.endswith("loss")]
    assert any(mixed[key] != exact[key] for key in losses)
    for key in losses:
        assert mixed[key] == pytest.approx(exact[key], rel=0.01, abs=0.003)
    train("cut", 2, threads=3)
    resumed = outcome(train("cut", 5, ranks=3), tmp_path / "cut")
    assert resumed[:2] == whole[:2]
    assert read_metrics(tmp_path / "cut", "train") == read_metrics(tmp_path / "whole", "train")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_weights_stay_fp32_and_move_as_in_fp32(convoy, job, tmp_path, request, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    settings = ["optimizer={type='sgd',lr=1e-3}", "train.steps=3", "train.checkpoint_every=1"]
    moves = {}
    for precision in ("fp32", "bf16", "fp16"):
        chosen = f"train.precision={precision}"
        convoy.train(job, precision, *settings, chosen, device=device, env=env)
        first, last = (weights_at(tmp_path / precision, step) for step in (1, 3))
        moves[precision] = np.concatenate(
            [(last[key] - first[key]).ravel() for key in first if "running" not in key]
        )
    # Most of these moves are far below what 16 bits could hold of a weight.
    assert np.median(np.abs(moves["fp32"])) < 2e-5
    for precision, limit in (("bf16", 0.1), ("fp16", 0.05)):
        error = np.linalg.norm(moves[precision] - moves["fp32"]) / np.linalg.norm(moves["fp32"])
        assert 0 < error < limit


@pytest.fixture
def steep(tmp_path):
    """Only the last slot's targets are large, so that one rank alone overflows at first."""
    images = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 1), np.uint8)
    targets = np.array([[0]] * 6 + [[40]] * 2, "f4")
    write_arrays(tmp_path / "steep.h5", train={"images": images, "targets": targets})
    (tmp_path / "steep.toml").write_text("""
        data = { train = "steep.h5", shuffle = false }
        task = { type = "regress", loss = "l2" }
        networks.model.layers = [{ type = "conv", channels = 4, kernel = 3, bias = false },
          { type = "batch_norm" }, { type = "flatten" },
          { type = "dense", units = 1, name = "head" }]
        optimizer = { type = "adam", lr = 1e-3, schedule_steps = 12 }
        [train]
        steps = 12
        batch = 8
        micro_batch = 2
        precision = "fp16"
        log_every = 1
        checkpoint_every = 1
        keep_checkpoints = 12
    """)
    return tmp_path / "steep.toml"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_all_ranks_skip_a_step_that_overflows(convoy, steep, tmp_path, request, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    summary = convoy.train(steep, "run", device=device, env=env, ranks=2)
    skipped = summary["skipped_steps"]
    assert 3 <= skipped < 10
    scales = [record["loss_scale"] for record in read_metrics(tmp_path / "run", "train")]
    assert scales == [2.0 ** (16 - min(step, skipped)) for step in range(1, 13)]

    start, still, moved = (weights_at(tmp_path / "run", n) for n in (1, skipped, skipped + 1))
    assert all(np.array_equal(start[key], still[key]) for key in start)
    assert np.array_equal(still["1.running_var"], np.ones(4))
    # Adam's first update is lr in size, which shows that skipped steps did not count.
    assert np.abs(moved["head.weight"] - still["head.weight"]) == pytest.approx(1e-3, rel=1e-3)

    convoy.train(steep, "cut", "train.steps=2", device=device, env=env)
    resumed = convoy.train(steep, "cut", device=device, env=env)
    assert (resumed["weights_hash"], resumed["skipped_steps"]) == (summary["weights_hash"], skipped)


def test_only_overflow_at_the_smallest_scale_stops_a_run(convoy, steep, tmp_path):
    flags = ["--run-dir", "run", "--device", "cpu", *sets("data.std=1e-7", "train.steps=40")]
    result = convoy("train", steep, *flags, status=1)
    assert "the loss is not finite at step 1, so that step was skipped" in result.stderr
    [line] = error_lines(result)
    assert "by step 17, the gradients overflowed fp16 even at the smallest loss scale" in line
    assert "first in the output of layer '0' (conv); use precision = \"bf16\"" in line
    summary = read_summary(tmp_path / "run")
    assert (summary["state"], summary["diverged"], summary["step"]) == ("failed", True, 16)


def test_the_host_does_not_wait_for_the_overflow_flag(convoy, job, gpu, tmp_path):
    def downloads(steps):
        run = tmp_path / str(steps)
        settings = ["train.precision=fp16", f"train.steps={steps}", "train.log_every=100"]
        convoy.train(job, run, *settings, device="cuda", env=gpu(report=tmp_path / f"{steps}.gpu"))
        [report] = (tmp_path / f"{steps}.gpu").glob("*.json")
        return json.loads(report.read_text())["device_to_host_copies"]

    assert downloads(2) == downloads(6)


def test_a_card_without_bf16_is_refused_before_the_queue(convoy, job, gpu):
    flags = [job, "--device", "cuda", *sets("train.precision=bf16")]
    for command, more in (
        ("plan", ["--gpu-type", "Tesla-V100"]),
        ("plan", ["--site", "gadi"]),
        ("script", ["--site", "slurm", *sets("site.gpu_architecture=70")]),
    ):
        [line] = error_lines(convoy(command, *flags, *more, status=2))
        assert "needs a GPU of sm_80 or later" in line
        assert "is sm_70; use --set train.precision=fp16" in line
    assert "is sm_75" in convoy("train", *flags, env=gpu(arch=75), status=2).stderr
    assert "bf16" not in str(convoy.json("plan", *flags, "--gpu-type", "a100")["advice"])
    assert "the card is not known" in str(convoy.json("plan", *flags)["advice"])


def test_mixed_precision_nearly_halves_activations(convoy):
    def lane_bytes(precision):
        flags = ["--device", "cpu", *sets(f"train.precision={precision}")]
        return convoy.json("plan", ROOT / "jobs/bench/resnet20.toml", *flags)["lane_bytes"]

    assert lane_bytes("bf16") == lane_bytes("fp16") < 0.55 * lane_bytes("fp32")
