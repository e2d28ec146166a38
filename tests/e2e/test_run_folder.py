"""What a run leaves behind, and what can be done with it."""

import json
import shutil
import tomllib

import h5py
import numpy as np
from support import checkpoint_steps, read_metrics, read_safetensors, read_summary, sets


def test_a_run_leaves_the_documented_files(convoy, job, tmp_path):
    result = convoy("train", job, *sets("train.epochs=3", "train.select_by=none"), "--threads", 2)
    run = tmp_path / "runs/small"
    assert sorted(str(path.relative_to(run)) for path in run.rglob("*.*")) == [
        "checkpoints/step-24.h5",
        "eval-classes.json",
        "events.out.tfevents.0000000001.convoy",
        "job.toml",
        "layer-times.json",
        "metrics.jsonl",
        "starts/start-1.json",
        "summary.json",
        "train.log",
    ]
    summary = read_summary(run)
    expected = {"state": "done", "step": 24, "device": "cpu", "ranks": 1, "threads": 2, "starts": 1}
    assert expected.items() <= summary.items()
    assert summary["eval"]["samples"] == 53
    assert summary["eval"]["accuracy"] > 0.9
    assert summary["samples_per_second"] > 0
    assert summary["peak_rss_bytes"] > 2**20
    assert {"convoy", "onednn", "hdf5", "mpi"} <= set(summary["versions"])
    assert summary["weights_hash"] in result.stdout

    assert [record["step"] for record in read_metrics(run, "train")] == list(range(2, 25, 2))
    assert [record["step"] for record in read_metrics(run, "eval")] == [8, 16, 24]
    assert (run / "train.log").read_text() == result.stderr


def test_the_resolved_job_has_the_defaults_and_repeats_the_run(convoy, job, tmp_path):
    first = convoy.train(job, "first", "optimizer.lr=0.002")
    resolved = tomllib.loads((tmp_path / "first/job.toml").read_text())
    assert resolved["optimizer"]["lr"] == 0.002
    assert resolved["optimizer"]["schedule_steps"] == 20
    assert resolved["networks"]["model"]["layers"][1]["momentum"] == 0.1
    assert convoy.train("first/job.toml", "second")["weights_hash"] == first["weights_hash"]


def test_a_finished_run_is_reported_again_or_extended(convoy, job, tmp_path):
    first = convoy.train(job, "run")
    metrics = read_metrics(tmp_path / "run")
    again = convoy.train(job, "run")
    assert (again["weights_hash"], again["eval"]) == (first["weights_hash"], first["eval"])
    assert read_metrics(tmp_path / "run") == metrics

    longer = convoy.train(job, "run", "train.steps=30")
    fresh = convoy.train(job, "fresh", "train.steps=30", "optimizer.restarts=[20]")
    assert longer["weights_hash"] == fresh["weights_hash"]


def test_another_job_cannot_take_over_a_run_folder(convoy, job, tmp_path):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")}

    convoy.train(job, "run")
    before = files()
    refused = convoy("train", job, "--run-dir", "run", "--set", "train.seed=2", status=2)
    assert "train.seed was 1 and is now 2" in refused.stderr
    shorter = convoy("train", job, "--run-dir", "run", "--set", "train.steps=5", status=2)
    assert "already at step 20" in shorter.stderr
    assert files() == before


def test_the_data_may_move_but_not_change(convoy, job, tmp_path):
    first = convoy.train(job, "run")
    shutil.copy(tmp_path / "small.h5", tmp_path / "staged.h5")
    moved = convoy.train(job, "run", "data.train=staged.h5:train", ranks=2)
    assert moved["weights_hash"] == first["weights_hash"]

    with h5py.File(tmp_path / "small.h5", "r+") as file:
        file["train/labels"][:] = 3 - file["train/labels"][:]
    refused = convoy("train", job, "--run-dir", "run", ranks=2, status=2)
    assert "the training data was 400 samples of 12x12x3 uint8" in refused.stderr


def test_a_users_own_job_file_is_never_overwritten(convoy, job, tmp_path):
    mine = job.rename(tmp_path / "job.toml")
    text = mine.read_text()
    assert "not a run folder" in convoy("train", mine, "--run-dir", ".", status=2).stderr
    assert mine.read_text() == text


def test_checkpoints_come_by_steps_or_by_time_and_the_newest_stay(convoy, job, tmp_path):
    convoy.train(job, "steps", "train.select_by=none", "train.checkpoint_every=3")
    assert checkpoint_steps(tmp_path / "steps") == [15, 18, 20]
    by_time = ["train.checkpoint_every=0.000001s", "train.keep_checkpoints=2"]
    convoy.train(job, "time", "train.select_by=none", *by_time, ranks=2)
    assert checkpoint_steps(tmp_path / "time") == [19, 20]
    last = "checkpoints/step-20.h5"
    with h5py.File(tmp_path / "steps" / last) as one, h5py.File(tmp_path / "time" / last) as two:
        for name in (
            "weights/0.weight",
            "optimizer/exp_avg_sq/head.bias",
            "optimizer/exp_avg/0.weight",
        ):
            assert np.array_equal(one[name], two[name])
            assert np.any(one[name])


def test_export_feeds_init_and_inspect_describes_checkpoints(convoy, job, tmp_path):
    summary = convoy.train(job, "run", "train.checkpoint_every=10", "train.select_by=none")
    described = json.loads(convoy("inspect", "run/checkpoints/step-20.h5", "--json").stdout)
    assert (described["step"], described["weights_hash"]) == (20, summary["weights_hash"])
    assert described["tensors"]["0.weight"] == [24, 3, 3, 3]

    convoy("export", "run", "-o", "out.safetensors", "--checkpoint", 10)
    earlier = read_safetensors(tmp_path / "out.safetensors")
    convoy("export", "run", "-o", "out.safetensors")
    assert not np.array_equal(
        earlier["7.weight"], read_safetensors(tmp_path / "out.safetensors")["7.weight"]
    )
    frozen = ["optimizer.lr=0", "networks.model.1.momentum=0", "train.init=out.safetensors"]
    assert convoy.train(job, "again", *frozen)["weights_hash"] == summary["weights_hash"]

    assert "last, 10, 20" in convoy("export", "run", "-o", "x", "--checkpoint", 7, status=2).stderr
    assert "--force" in convoy("export", "run", "-o", "small.h5", status=2).stderr


def test_a_damaged_or_newer_checkpoint_is_refused(convoy, job, tmp_path):
    convoy.train(job, "run", "train.select_by=none")
    path = tmp_path / "run/checkpoints/step-20.h5"
    with h5py.File(path, "r+") as file:
        file["optimizer/exp_avg/head.bias"][0] += 1
    for command in (
        ["train", job, "--run-dir", "run"],
        ["export", "run", "-o", "x"],
        ["inspect", path],
    ):
        assert "checksum is wrong" in convoy(*command, status=2).stderr
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 4
    assert "newer convoy" in convoy("inspect", path, status=2).stderr
