"""Resuming: the schedule of a run that is made longer, and the defaults that a run has recorded."""

import math
import shutil
import tomllib

import h5py
import pytest
from support import read_metrics, sets
from task_cases import prepare

LR = 3e-3


def rates(run, key="lr"):
    return [record[key] for record in read_metrics(run, "train")]


def cosine(steps, lr=LR):
    return [lr * (1 + math.cos(math.pi * step / steps)) / 2 for step in range(steps)]


def recorded_job(run):
    return tomllib.loads((run / "job.toml").read_text())


def test_a_longer_run_gets_a_further_cosine_and_can_be_repeated(convoy, job, tmp_path):
    convoy.train(job, "run", "train.log_every=1", "train.steps=6")
    flags = ["--run-dir", "run", *sets("train.log_every=1", "train.steps=10")]
    result = convoy("train", job, *flags)
    assert rates(tmp_path / "run") == pytest.approx(cosine(6) + cosine(4))
    assert "starts again at lr = 0.003 after step 6, and falls to 0 at step 10" in result.stderr

    # The second time, schedule_steps is raised along with the length.
    last = convoy.train(job, "run", "train.steps=13", "optimizer.schedule_steps=13", ranks=2)
    optimizer = recorded_job(tmp_path / "run")["optimizer"]
    assert (optimizer["restarts"], optimizer["schedule_steps"]) == ([6, 10], 13)
    assert convoy.train("run/job.toml", "fresh")["weights_hash"] == last["weights_hash"]
    assert convoy.train(job, "run", "train.steps=13")["weights_hash"] == last["weights_hash"]

    changed = sets("train.steps=13", "optimizer.schedule_steps=12")
    assert "other learning rates" in convoy("train", job, *flags[:2], *changed, status=2).stderr


def test_both_networks_of_a_longer_gan_go_on_learning(convoy, tmp_path):
    job, settings = prepare(tmp_path, "gan")
    settings += ["optimizer.schedule=cosine", "train.log_every=1"]
    for steps in (3, 5, 5):
        last = convoy.train(job, "run", *settings, f"train.steps={steps}")
    for key in ("lr", "discriminator_lr"):
        found = rates(tmp_path / "run", key)
        assert found == pytest.approx(cosine(3, found[0]) + cosine(2, found[0]))
    assert convoy.train("run/job.toml", "fresh")["weights_hash"] == last["weights_hash"]


def test_a_cosine_that_ends_before_the_run_never_stays_at_zero(convoy, job, tmp_path):
    settings = ["train.log_every=1", "train.steps=8", "optimizer.schedule_steps=4"]
    convoy.train(job, "run", *settings)
    assert rates(tmp_path / "run") == pytest.approx(2 * cosine(4))
    convoy.train(job, "floor", *settings, "optimizer.eta_min=1e-4")
    assert rates(tmp_path / "floor")[4:] == pytest.approx([1e-4] * 4)


def test_a_step_schedule_that_reaches_zero_is_refused(convoy, job):
    flags = sets("optimizer.schedule=step", "optimizer.step_size=1", "train.steps=60")
    for command in ("plan", "train"):
        assert "learning rate to 0 after step 36 of 60" in convoy.refusal(command, job, *flags)


def test_a_resume_takes_the_defaults_that_the_run_recorded(convoy, job, tmp_path):
    """The settings stand for the defaults of the version that started the run."""
    text = job.read_text()
    job.write_text(text.replace("micro_batch = 6\n", "").replace("log_every = 2\n", ""))
    earlier = ["train.micro_batch=4", "train.log_every=3", "optimizer.schedule_steps=20"]
    whole = convoy.train(job, "whole", *earlier)
    convoy.train(job, "runs/small", *earlier, "train.steps=9")

    assert "micro-batch of 4," in convoy("plan", job).stdout
    convoy("script", job, "--site", "slurm", "--ranks", 12)
    resumed = convoy.train(job, "runs/small", ranks=2)
    assert resumed["weights_hash"] == whole["weights_hash"]
    assert read_metrics(tmp_path / "runs/small") == read_metrics(tmp_path / "whole")

    job.write_text(text.replace("clip_norm = 0.5\n", ""))
    assert "clip_norm was 0.5 and is now 0" in convoy("train", job, status=2).stderr


def test_the_recorded_job_has_every_default(convoy, job, tmp_path):
    first = convoy.train(job, "run", "train.steps=1")
    found = recorded_job(tmp_path / "run")
    assert found["task"] == {
        "type": "classify",
        "label_smoothing": 0,
        "multi_label": False,
        "auroc": False,
    }
    assert (found["data"]["stage"], found["train"]["eval_every"]) == (False, 8)
    model = found["networks"]["model"]
    assert (model["frozen"], model["lr_scale"], model["init"]) == (False, 1, True)
    assert {layer["placement"] for layer in model["layers"]} == {"auto"}

    assert convoy.train("run/job.toml", "run")["weights_hash"] == first["weights_hash"]
    frozen = sets("networks.model.frozen=true")
    assert "nothing to train" in convoy.refusal("plan", "run/job.toml", *frozen)


def test_a_longer_run_keeps_its_earlier_end_if_that_is_best(convoy, job, tmp_path):
    """With reversed labels the loss only rises, and the first end is no multiple of eval_every."""
    shutil.copy(tmp_path / "small.h5", tmp_path / "wrong.h5")
    with h5py.File(tmp_path / "wrong.h5", "r+") as file:
        file["test/labels"][:] = 3 - file["test/labels"][:]
    settings = ["data.eval=wrong.h5:test", "train.select_by=loss", "train.eval_every=10"]
    settings.append("train.keep_checkpoints=1")
    first = convoy.train(job, "run", *settings, "train.steps=7")
    longer = convoy.train(job, "run", *settings, ranks=2)
    assert longer["best"] == first["best"]
    assert convoy.json("eval", "run")["step"] == 7
    fresh = convoy.train("run/job.toml", "fresh")
    assert (fresh["weights_hash"], fresh["best"]) == (longer["weights_hash"], longer["best"])
    assert read_metrics(tmp_path / "fresh", "eval") == read_metrics(tmp_path / "run", "eval")
