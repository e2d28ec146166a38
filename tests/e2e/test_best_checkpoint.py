"""The model that a run or a sweep reports is the one that every command delivers."""

import shutil

import h5py
import numpy as np
import pytest
from support import checkpoint_steps, read_metrics, read_safetensors, read_summary, sets
from task_cases import prepare

WORSENING = ["data.eval=wrong.h5:test", "train.select_by=loss", "train.eval_every=5"]


@pytest.fixture
def job(job, tmp_path):
    """Beside it lies wrong.h5, whose labels are reversed, so that training raises its loss."""
    shutil.copy(tmp_path / "small.h5", tmp_path / "wrong.h5")
    with h5py.File(tmp_path / "wrong.h5", "r+") as file:
        file["test/labels"][:] = 3 - file["test/labels"][:]
    return job


def logits(convoy, model):
    convoy("predict", model, "small.h5:test", "-o", "out.h5", "--force")
    with h5py.File(convoy.folder / "out.h5") as file:
        return file["logits"][:]


def test_commands_use_the_best_checkpoint_and_say_so(convoy, job, tmp_path):
    best = convoy.train(job, "run", *WORSENING)["best"]
    assert (best["step"], checkpoint_steps(tmp_path / "run")) == (5, [5, 20])
    scores = convoy.json("eval", "run")
    assert (scores["step"], scores["loss"]) == (5, best["value"])
    assert np.array_equal(logits(convoy, "run"), logits(convoy, "run/checkpoints/step-5.h5"))

    for command in (
        ["eval", "run"],
        ["predict", "run", "small.h5:test", "-o", "out.csv", "--force"],
        ["export", "run", "-o", "model.safetensors"],
    ):
        assert convoy.json(*command, "--checkpoint", "last")["step"] == 20
        assert convoy.json(*command)["step"] == 5
        assert "step 5" in convoy(*command).stdout
    assert "using step 5 of run" in convoy("predict", "run", "small.h5:test").stderr
    with h5py.File(tmp_path / "run/checkpoints/step-5.h5") as file:
        wanted = file["weights/head.weight"][:]
    assert np.array_equal(read_safetensors(tmp_path / "model.safetensors")["head.weight"], wanted)


def test_of_equal_accuracies_the_lowest_loss_is_best(convoy, job, tmp_path):
    settings = ["train.select_by=accuracy", "train.eval_every=10", "train.steps=100"]
    best = convoy.train(job, "run", *settings)["best"]
    evaluations = read_metrics(tmp_path / "run", "eval")
    tied = [record for record in evaluations if record["accuracy"] == best["value"]]
    assert best["step"] == min(tied, key=lambda record: record["loss"])["step"] > tied[0]["step"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_test_score_is_the_best_checkpoints(convoy, job, tmp_path, device, on_device):
    settings = [*WORSENING, "data.test=small.h5:test", "train.patience=2", "train.precision=bf16"]
    summary = convoy.train(job, "run", *settings, ranks=2, **on_device)
    assert (summary["step"], summary["best"]["step"]) == (15, 5)
    flags = ["--data", "small.h5:test", "--device", device]
    wanted = convoy.json("eval", "run/checkpoints/step-5.h5", *flags, env=on_device["env"])
    assert summary["test"]["loss"] == wanted["loss"]
    assert summary["test"]["step"] == 5

    again = convoy.train(job, "run", *settings, **on_device)
    assert (again["test"], again["weights_hash"]) == (summary["test"], summary["weights_hash"])
    assert [record["step"] for record in read_metrics(tmp_path / "run", "test")] == [5]


def test_status_and_report_show_the_best_checkpoints_scores(convoy, job, tmp_path):
    convoy.train(job, "run", *WORSENING)
    wanted = convoy.json("eval", "run/checkpoints/step-5.h5")
    for shown in (convoy.json("status", "run"), convoy.json("report", "run")["runs"][0]):
        assert shown["best_eval"] == {key: wanted[key] for key in shown["eval"]}
    assert "best eval at step 5" in (tmp_path / "report.html").read_text()


def test_sample_draws_from_the_best_checkpoint(convoy, tmp_path):
    job, settings = prepare(tmp_path, "vae")
    # The divergence from the prior grows from the start, since nothing holds it back.
    settings += ["train.eval_every=1", "train.select_by=kl", "task.beta=0"]
    summary = convoy.train(job, "run", *settings)
    step = summary["best"]["step"]
    assert step < summary["step"]
    result = convoy.json("sample", "run", "-o", "chosen.png")
    convoy("sample", f"run/checkpoints/step-{step}.h5", "-o", "best.png")
    assert (tmp_path / "chosen.png").read_bytes() == (tmp_path / "best.png").read_bytes()
    assert result["step"] == step


def test_a_sweep_stands_for_its_best_point(convoy, job):
    sweep = sets("sweep.optimizer.lr=[1e-9, 3e-3, 1e-8]", "train.select_by=loss")
    for point in (1, 2, 3):
        convoy("train", job, *sweep, "--point", point, "--run-dir", "sweep")
    status = convoy.json("status", "sweep")
    first = status["points"][0]
    assert first["values"] == {"optimizer.lr": 3e-3}
    assert convoy.json("eval", "sweep")["loss"] == first["score"]
    assert status["best_point"] == first["point"]
    assert np.array_equal(logits(convoy, "sweep"), logits(convoy, first["run"]))
    exported = convoy.json("export", "sweep", "-o", "model.safetensors")
    assert exported["model"] == f"{first['run']}/checkpoints/step-{first['best']['step']}.h5"


def test_a_lost_best_checkpoint_is_never_replaced_quietly(convoy, job, tmp_path):
    convoy.train(job, "run", *WORSENING)
    (tmp_path / "run/checkpoints/step-5.h5").unlink()
    assert "step-5.h5, is gone" in convoy.refusal("export", "run", "-o", "model.safetensors")
    result = convoy("train", job, "--run-dir", "run", *sets(*WORSENING))
    assert "chosen afresh" in result.stderr
    assert convoy.json("eval", "run")["loss"] == read_summary(tmp_path / "run")["best"]["value"]


def test_the_best_checkpoint_competes_under_a_new_metric(convoy, job):
    convoy.train(job, "run", *WORSENING, "train.keep_checkpoints=1")
    with h5py.File(convoy.folder / "wrong.h5", "r+") as file:
        file["test/images"][0] += 1
    summary = convoy.train(job, "run", *WORSENING, "train.steps=25", "train.keep_checkpoints=1")
    assert summary["best"]["step"] == 5
    assert summary["best"]["value"] == convoy.json("eval", "run")["loss"]


def test_eval_says_when_it_scores_the_training_data(convoy, job):
    convoy.train(job, "run", "train.steps=1")
    assert "which it was trained on" in convoy("eval", "run", "--data", "small.h5:train").stdout
    assert convoy.json("eval", "run")["is_training_data"] is False
