"""The polynomial schedule, stages, and the average of the weights, beyond PyTorch's fixtures."""

import h5py
import numpy as np
import pytest
from support import outcome, read_metrics, read_safetensors, sets
from task_cases import prepare

LR = 3e-3
STAGED = """
data.train = { synthetic = [6, 6, 2], samples = 16, classes = 3 }
blocks.unit.layers = [{ type = "conv", channels = 2, kernel = 1 }, { type = "batch_norm" },
  { type = "conv", channels = 2, kernel = 1 }]
networks.model.layers = [{ type = "layer_norm", name = "first" },
  { type = "conv", channels = 2, kernel = 3, name = "stem" }, { type = "batch_norm", name = "bn" },
  { type = "unit", repeat = 2, name = "body" }, { type = "flatten" },
  { type = "dense", units = 3, name = "head" }]
optimizer = { type = "sgd", lr = 0.1 }
train = { steps = 2, batch = 8 }
"""


def polynomial(steps, floor=0):
    return [floor + (LR - floor) * (1 - step / steps) ** 0.9 for step in range(steps)]


def arrays_in(checkpoint, group):
    with h5py.File(checkpoint) as file:
        return {name: array[:] for name, array in file[group].items()}


def test_a_longer_run_gets_a_further_polynomial(convoy, job, tmp_path):
    settings = ["optimizer.schedule=polynomial", "optimizer.eta_min=1e-4", "train.log_every=1"]
    convoy.train(job, "run", *settings, "train.steps=4")
    longer = convoy("train", job, "--run-dir", "run", *sets(*settings, "train.steps=7"))
    assert "the polynomial schedule starts again at lr = 0.003 after step 4" in longer.stderr
    rates = [record["lr"] for record in read_metrics(tmp_path / "run", "train")]
    assert rates == pytest.approx(polynomial(4, 1e-4) + polynomial(3, 1e-4))
    changed = sets(*settings, "train.steps=9", "optimizer.schedule_steps=6")
    refused = convoy("train", job, "--run-dir", "run", *changed, status=2)
    assert "other learning rates" in refused.stderr


def test_each_block_and_repeat_is_a_stage_also_in_the_resolved_job(convoy, tmp_path):
    (tmp_path / "job.toml").write_text(STAGED)
    decayed = convoy.train("job.toml", "decayed", "optimizer.layer_decay=0.5")["weights_hash"]
    scales = {"first": 1 / 8, "stem": 1 / 8, "bn": 1 / 8}
    scales |= {f"body.{i}.{layer}": 2 ** (i - 2) for i in range(2) for layer in range(3)}
    by_hand = [f"networks.model.{name}.lr_scale={scale}" for name, scale in scales.items()]
    assert convoy.train("job.toml", "scaled", *by_hand)["weights_hash"] == decayed
    assert 'stage = "' not in (tmp_path / "scaled/job.toml").read_text()
    assert convoy.train("decayed/job.toml", "again")["weights_hash"] == decayed


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("optimizer.no_decay=['biases']", "did you mean 'bias'"),
        ("optimizer.layer_decay=0", "layer_decay must be above 0"),
        ("optimizer.power=2", 'use "polynomial"'),
        ("task.average=1", "average"),
    ],
)
def test_bad_keys_are_refused(convoy, job, setting, problem):
    assert problem in convoy.refusal("plan", job, *sets(setting))


def test_the_average_is_what_a_run_delivers_and_leaves_training_alone(convoy, tmp_path):
    job, _ = prepare(tmp_path, "frozen_norm")
    plain = convoy.train(job, "plain")
    averaged = convoy.train(job, "run", "task.average=0.99")
    checkpoint = tmp_path / "run/checkpoints/step-3.h5"
    average = arrays_in(checkpoint, "weights")
    trained = arrays_in(tmp_path / "plain/checkpoints/step-3.h5", "weights")
    np.testing.assert_equal(arrays_in(checkpoint, "unaveraged"), trained)
    assert all((average[name] != trained[name]).any() for name in trained)

    scores = convoy.json("eval", "run")
    assert scores["loss"] == pytest.approx(averaged["eval"]["loss"], rel=1e-6)
    assert scores["loss"] != pytest.approx(plain["eval"]["loss"], rel=1e-4)
    # With all but the head frozen and a rate of 0, the weights stay those of train.init.
    still = ["train.init=run", "optimizer.lr=0", "networks.model.1.frozen=true"]
    convoy.train(job, "next", *still, "task.average=0.9")
    convoy("export", "next", "-o", "next.safetensors")
    np.testing.assert_equal(read_safetensors(tmp_path / "next.safetensors"), average)


def test_an_average_keeps_its_bits_on_the_host_with_tiles_and_skipped_steps(convoy, tmp_path, gpu):
    job, settings = prepare(tmp_path, "lstm_in_groups_averaged")
    data = "{synthetic=[1],samples=16,classes=512}"
    settings += [f"data.train={data}", f"data.eval={data}", "networks.model.2.tile=128"]
    settings += ["networks.model.0.units=8", "train.precision=fp16", "task.average=0.9"]
    # With so few tokens to a batch and so high a rate, the gradients soon overflow.
    settings += ["train.batch=2", "train.micro_batch=1", "task.sequence_length=1"]
    settings += ["optimizer.lr=2", "train.eval_every=3"]
    on_host = [f"networks.model.{layer}.placement=host" for layer in (0, 2)]

    def train(run, steps, *more, **options):
        own = [*settings, f"train.steps={steps}", *more]
        return convoy.train(job, run, *own, device="cuda", env=gpu(), **options)

    whole = outcome(train("whole", 6), tmp_path / "whole")
    train("cut", 3, *on_host, ranks=2)
    assert outcome(train("cut", 6, on_host[1]), tmp_path / "cut")[:2] == whole[:2]
    skipped_steps = arrays_in(tmp_path / "cut/checkpoints/step-6.h5", "state")["loss_scale"][2]
    assert 0 < skipped_steps < 6


def test_an_adversarial_task_averages_only_its_generator(convoy, tmp_path):
    job, settings = prepare(tmp_path, "inpaint")
    convoy.train(job, "run", *settings, "task.average=0.9")
    checkpoint = tmp_path / "run/checkpoints/step-3.h5"
    generator = {name for name in arrays_in(checkpoint, "weights") if name.startswith("generator.")}
    assert generator
    assert set(arrays_in(checkpoint, "unaveraged")) == generator
