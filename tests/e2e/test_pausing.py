"""Stopping a run and going on: signals, deadlines, locks, damage and the best checkpoint."""

import json
import os
import signal
import time

import h5py
import pytest
from endless import ENDLESS, ends_like_an_unbroken_run, finish_endless, start_endless
from support import (
    checkpoint_steps,
    find_rank,
    is_alive,
    read_metrics,
    read_summary,
    sets,
    stray_files,
    wait_for,
)


@pytest.mark.parametrize(("target", "device"), [("launcher", "cuda"), ("one rank", "cpu")])
def test_sigusr1_pauses_all_ranks_with_a_checkpoint(convoy, job, target, on_device):
    device, env = on_device.values()
    process = start_endless(convoy, job, "--device", device, ranks=2, env=env)
    for _ in range(2):
        os.kill(process.pid if target == "launcher" else find_rank(process, 1), signal.SIGUSR1)
    assert convoy.finish(process).returncode == 75, (convoy.folder / "stderr.txt").read_text()
    status = convoy.json("status", "run")
    assert (status["state"], status["device"]) == ("paused", device)
    assert "SIGUSR1" in status["last_job"]["why"]
    assert status["step"] == status["reached_step"] == checkpoint_steps(convoy.folder / "run")[-1]
    assert ends_like_an_unbroken_run(convoy, job, device=device, env=env)


def test_ctrl_c_pauses_a_local_run_with_a_checkpoint(convoy, job, tmp_path):
    process = start_endless(convoy, job)
    process.send_signal(signal.SIGINT)
    result = finish_endless(convoy, process)
    assert result.returncode == 75
    assert "a second Ctrl-C stops at once" in result.stderr
    status = convoy.json("status", "run")
    assert "Ctrl-C" in status["last_job"]["why"]
    assert status["step"] == status["reached_step"] == checkpoint_steps(tmp_path / "run")[-1]
    assert stray_files(tmp_path / "run") == []
    assert ends_like_an_unbroken_run(convoy, job)


def test_a_second_ctrl_c_drops_the_checkpoint_that_is_being_written(convoy, job, fault, tmp_path):
    process = start_endless(convoy, job, env=fault(path=".step-", call="fsync", effect="sleep 99"))
    process.send_signal(signal.SIGINT)
    wait_for(lambda: stray_files(tmp_path / "run/checkpoints"))
    process.send_signal(signal.SIGINT)
    assert convoy.finish(process).returncode == -signal.SIGINT
    assert list(tmp_path.glob("run/checkpoints/*")) == []


def test_ctrl_c_under_mpirun_keeps_the_last_checkpoint(convoy, job, tmp_path):
    process = start_endless(convoy, job, *sets("train.checkpoint_every=3"), ranks=2)
    wait_for(lambda: checkpoint_steps(tmp_path / "run"))
    ranks = [find_rank(process, rank) for rank in range(2)]
    process.send_signal(signal.SIGINT)
    assert convoy.finish(process).returncode != 0
    wait_for(lambda: not any(map(is_alive, ranks)))
    assert stray_files(tmp_path / "run/checkpoints") == []
    assert ends_like_an_unbroken_run(convoy, job)


def test_a_run_pauses_before_its_own_walltime(convoy, job):
    result = convoy(
        "train", job, "--run-dir", "run", *sets(*ENDLESS), "--walltime", "2s", status=75
    )
    assert "the walltime is nearly over" in result.stderr
    assert ends_like_an_unbroken_run(convoy, job)


def started_ago(seconds):
    return time.strftime("%a %b %d %H:%M:%S %Y", time.localtime(time.time() - seconds))


@pytest.mark.parametrize("source", ["squeue", "qstat", "torque", "script"])
def test_the_deadline_counts_from_the_allocations_start(convoy, job, tmp_path, source):
    """Each says that a ten-hour job has a minute left, which is within the closing margin."""
    answers = {
        "squeue": "9:59:00|1:00",
        "qstat": "Job Id: 7.h\n    Resource_List.walltime = 10:00:00\n"
        f"    stime = {started_ago(35940)}",
    }
    for program in answers:
        body = f"echo '{answers[program]}'" if program == source else "exit 1"
        (tmp_path / program).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / program).chmod(0o755)
    start = {"CONVOY_JOB_START": str(int(time.time()) - 35940)}
    env = {
        "squeue": {"SLURM_JOB_ID": "7"},
        "qstat": {"PBS_JOBID": "7.h"},
        "torque": {"PBS_JOBID": "7.h", "PBS_WALLTIME": "36000"} | start,
        "script": {"SLURM_JOB_ID": "7", "CONVOY_JOB_WALLTIME": "36000"} | start,
    }[source] | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    summary = convoy.json("train", job, env=env, status=75)
    assert (summary["step"], summary["pause_reason"]) == (1, "deadline")


def test_a_live_run_keeps_others_out_and_a_killed_one_does_not(convoy, job):
    process = start_endless(convoy, job, *sets("train.checkpoint_every=5"))
    try:
        wait_for(lambda: checkpoint_steps(convoy.folder / "run"))
        refused = convoy("train", job, "--run-dir", "run", *sets(*ENDLESS), status=2)
        assert f"in use by a live run (process {process.pid}" in refused.stderr
        assert convoy.json("status", "run")["state"] == "running"
    finally:
        process.kill()
        convoy.finish(process)
    status = convoy.json("status", "run")
    assert (status["state"], status["last_job"]["why"]) == (
        "failed",
        "it was killed, and left no message",
    )
    steps = f"train.steps={checkpoint_steps(convoy.folder / 'run')[-1]}"
    convoy.train(job, "run", steps)
    assert read_summary(convoy.folder / "run")["starts"] == 2


def test_cancel_stops_a_local_run_with_a_checkpoint(convoy, job):
    process = start_endless(convoy, job, ranks=2)
    assert convoy.json("cancel", "run") == {"cancelled": 1}
    assert convoy.finish(process).returncode == 75
    assert convoy.json("status", "run")["state"] == "cancelled"
    assert convoy.json("cancel", "run") == {"cancelled": 0}
    assert ends_like_an_unbroken_run(convoy, job)


def test_damaged_checkpoints_give_way_to_an_older_one(convoy, job, tmp_path):
    often = ["train.checkpoint_every=4", "train.keep_checkpoints=5"]
    first = convoy.train(job, "run", *often)
    metrics = read_metrics(tmp_path / "run")
    os.truncate(tmp_path / "run/checkpoints/step-20.h5", 5000)
    with h5py.File(tmp_path / "run/checkpoints/step-16.h5", "r+") as file:
        file["weights/head.bias"][0] += 1
    result = convoy("train", job, "--run-dir", "run", *sets(*often), "--json", ranks=2)
    assert result.stderr.count("Falling back") == 2
    assert "resuming from run/checkpoints/step-12.h5" in result.stderr
    assert json.loads(result.stdout)["weights_hash"] == first["weights_hash"]
    assert read_metrics(tmp_path / "run") == metrics
    assert (tmp_path / "run/checkpoints/step-20.h5.damaged").exists()


def test_the_best_checkpoint_is_kept_and_patience_stops_the_run(convoy, job, tmp_path):
    settings = ["train.eval_every=2", "train.patience=4", "train.keep_checkpoints=1"]
    settings += ["optimizer.schedule_steps=50", "train.checkpoint_every=1"]
    summary = convoy.train(job, "run", *settings, "train.steps=500")
    scores = {row["step"]: row["accuracy"] for row in read_metrics(tmp_path / "run", "eval")}
    best = max(scores, key=scores.get)
    assert summary["best"] == {"step": best, "metric": "accuracy", "value": scores[best]}
    assert (summary["state"], summary["stopped_early"], summary["step"]) == ("done", True, best + 8)
    assert checkpoint_steps(tmp_path / "run") == [best, best + 8]
    assert convoy.json("export", "run", "-o", "best.st", "--checkpoint", "best")["step"] == best

    convoy.train(job, "cut", *settings, f"train.steps={best + 4}")
    for _ in range(2):
        resumed = convoy.train(job, "cut", *settings, "train.steps=500", ranks=2)
        assert all(resumed[key] == summary[key] for key in ("step", "best", "weights_hash"))


def test_the_lowest_loss_can_be_the_best(convoy, job, tmp_path):
    summary = convoy.train(job, "run", "train.eval_every=2", "train.select_by=loss")
    assert summary["best"]["value"] == min(
        r["loss"] for r in read_metrics(tmp_path / "run", "eval")
    )
