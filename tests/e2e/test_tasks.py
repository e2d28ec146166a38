"""Every task matches PyTorch, and keeps its bits on any ranks and through a resume."""

import numpy as np
import pytest
from support import outcome, read_metrics, read_safetensors, write_safetensors
from task_cases import CASES, expected, prepare


def check_metrics(record, wanted):
    assert {key: record[key] for key in wanted} == pytest.approx(
        {key: float(value) for key, value in wanted.items()}, rel=2e-5, abs=2e-6
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_three_steps_match_pytorch(convoy, tmp_path, request, name, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    job, settings = prepare(tmp_path, name)
    start, end = expected(name, "start"), expected(name, "end")
    write_safetensors(tmp_path / "start.safetensors", start)
    settings.append("train.init=start.safetensors")
    summary = convoy.train(job, "run", *settings, device=device, env=env, threads=2)
    convoy("export", "run", "-o", "out.safetensors")

    exported = read_safetensors(tmp_path / "out.safetensors")
    assert set(exported) == set(end)
    for key, actual in exported.items():
        assert actual.shape == end[key].shape
        moved = np.linalg.norm(end[key] - start[key.replace("_average", "")])
        assert np.linalg.norm(actual - end[key]) <= 1e-4 * moved, key  # Frozen ones are exact.
    records = read_metrics(tmp_path / "run", "train")
    assert len(records) == 3
    for record in records:
        check_metrics(record, expected(name, record["step"]))
    check_metrics(summary["eval"], expected(name, "eval"))


# Between them they have every mechanism: phases, a rare phase, averages, noise, carried state,
# extras, a divisor, and kept scores.
@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("gan_conditional_averaged", "cpu"),
        ("gan_wasserstein", "cpu"),
        ("gan_wasserstein", "cuda"),
        ("vae_in_groups_averaged", "cpu"),
        ("lstm_carried", "cpu"),
        ("gru_carried", "cuda"),
        ("inpaint", "cpu"),
        ("balanced_smoothed_clipped", "cuda"),
        ("multi_label", "cpu"),
        ("regress_standardised_sparse", "cpu"),
        ("frozen_norm", "cuda"),
        ("segment_weighted", "cpu"),
        ("unet", "cpu"),
    ],
)
def test_ranks_threads_and_a_resume_change_nothing(convoy, tmp_path, request, name, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    job, settings = prepare(tmp_path, name)
    settings += ["train.micro_batch=2", "train.eval_every=1", "optimizer.schedule_steps=7"]
    if "carried" not in name:
        settings.append("data.shuffle=true")

    def train(run, steps, **options):
        return convoy.train(
            job, run, *settings, f"train.steps={steps}", device=device, env=env, **options
        )

    whole = outcome(train("whole", 7), tmp_path / "whole")
    # Step 2 is the rare phase's, and step 3 lies inside a text's epoch.
    train("cut", 2, ranks=3)
    train("cut", 3, threads=3)
    assert outcome(train("cut", 7, ranks=2, threads=2), tmp_path / "cut") == whole


def test_a_run_repeats_from_its_resolved_job(convoy, tmp_path):
    job, settings = prepare(tmp_path, "gan_wasserstein")
    first = convoy.train(job, "first", *settings)
    assert convoy.train("first/job.toml", "again")["weights_hash"] == first["weights_hash"]
    changed = convoy(
        "train", "first/job.toml", "--run-dir", "first", "--set", "task.clip=1", status=2
    )
    assert "task.clip was 0.3 and is now 1" in changed.stderr


def test_buckets_of_two_phases_overlap_without_changing_bits(convoy, tmp_path, gpu):
    """Each network is so large that the GPU's exchange starts before its backward pass ends."""
    job, _ = prepare(tmp_path, "gan")
    settings = ["task.latents=300", "networks.generator.0.channels=128", "train.steps=2"]
    settings += ["networks.generator.3.kernel=16", "networks.generator.3.padding=7"]
    settings += ["networks.discriminator.0.channels=600", "networks.discriminator.3.channels=128"]
    settings += ["train.batch=4", "train.micro_batch=2", "data.eval={synthetic=[8,8,3],samples=2}"]
    alone = convoy.train(job, "alone", *settings, device="cuda", env=gpu())
    two = convoy.train(job, "two", *settings, device="cuda", env=gpu(), ranks=2)
    assert two["weights_hash"] == alone["weights_hash"]


def test_a_discriminators_passes_draw_their_own_dropout(convoy, tmp_path):
    """Black images, real and fake, would give a critic exactly no loss under one mask."""
    (tmp_path / "job.toml").write_text("""
        data = { train = { synthetic = [2, 2, 1], samples = 8 }, std = 1e30 }
        task = { type = "gan", loss = "wasserstein", clip = 9 }
        networks.generator.layers = [
          { type = "conv_transpose", channels = 1, kernel = 2 }, { type = "dropout", p = 1 }]
        networks.discriminator.layers = [{ type = "conv", channels = 40, kernel = 2 },
          { type = "dropout", p = 0.5 }]
        optimizer = { type = "sgd" }
        train = { steps = 1, batch = 2 }
    """)
    losses = []
    for p in (0, 0.5):
        convoy.train("job.toml", f"run{p}", f"networks.discriminator.1.p={p}")
        losses.append(read_metrics(tmp_path / f"run{p}")[0]["discriminator_loss"])
    assert abs(losses[0]) < 1e-7
    assert abs(losses[1]) > 1e-4
