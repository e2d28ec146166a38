"""What differs between ranks, or from the last start, is noticed before training."""

import json
import shutil

import h5py
import pytest
from support import error_lines, read_summary, sets, write_dataset

LONGER = ["optimizer.schedule_steps=20", "train.steps=25"]


def refusal_of_two(convoy, first, second):
    result = convoy.program("mpirun", "-np", 1, *first, ":", "-np", 1, *second)
    assert result.returncode == 2, result.stderr
    [message] = error_lines(result)
    assert "rank 1: " in message
    return message


def command(convoy, job, *settings, run="run"):
    return [convoy.binary, "train", job, "--run-dir", run, *sets(*settings)]


def test_ranks_with_other_programs_are_refused(convoy, job, tmp_path):
    other = shutil.copy(convoy.binary, tmp_path / "other")
    with other.open("ab") as file:
        file.write(b"another build")
    same = command(convoy, job)
    assert f"{other} is another build" in refusal_of_two(convoy, same, [other, *same[1:]])
    assert not (tmp_path / "run").exists()


def test_ranks_with_other_jobs_are_refused(convoy, job, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text(job.read_text().replace("p = 0.25", "p = 0.5"))
    message = refusal_of_two(convoy, command(convoy, job), command(convoy, other))
    assert "layers.9.p is 0.5 here, but 0.25 on rank 0" in message
    assert not (tmp_path / "run").exists()


def test_ranks_may_read_copies_of_the_data_but_not_other_data(convoy, job, tmp_path):
    shutil.copy(tmp_path / "small.h5", tmp_path / "copy.h5")
    first, second = command(convoy, job), command(convoy, job, "data.train=copy.h5:train")
    assert convoy.program("mpirun", "-np", 1, *first, ":", "-np", 1, *second).returncode == 0
    write_dataset(tmp_path / "copy.h5", train=401)
    assert "has 401 samples" in refusal_of_two(convoy, first, second)


def test_ranks_with_other_checkpoints_are_refused(convoy, job):
    convoy.train(job, "run")
    convoy.train(job, "local", "train.seed=2")
    first, second = (command(convoy, job, *LONGER, run=run) for run in ("run", "local"))
    assert "is another file than rank 0 reads" in refusal_of_two(convoy, first, second)


def test_fewer_ranks_than_the_flag_asks_for_is_an_error(convoy, job):
    refused = convoy("train", job, "--ranks", 4, ranks=2, status=2)
    assert "--ranks is 4, but the launcher started 2" in refused.stderr


def test_one_edited_pixel_is_refused(convoy, job, tmp_path):
    convoy.train(job, "run")
    with h5py.File(tmp_path / "small.h5", "r+") as file:
        file["train/images"][133, 5, 5, 1] ^= 1
    refused = convoy(*command(convoy, job, *LONGER)[1:], status=2)
    assert "the training data was 400 samples" in refused.stderr
    assert read_summary(tmp_path / "run")["state"] == "done"


@pytest.mark.parametrize("key", ["processor", "onednn", "convoy"])
def test_resuming_on_another_platform_goes_on_and_says_so(convoy, job, tmp_path, key):
    summary = convoy.train(job, "run")
    now, summary["platform"][key] = summary["platform"][key], "older"
    (tmp_path / "run/summary.json").write_text(json.dumps(summary))
    result = convoy(*command(convoy, job, *LONGER)[1:], ranks=2)
    assert f"may differ from an uninterrupted run's after step 20: {key} older is" in result.stderr
    changes = [{"step": 20, "changes": [f"{key} older is now {now}"]}]
    assert read_summary(tmp_path / "run")["platform_changes"] == changes

    again = convoy(*command(convoy, job, *LONGER, "train.steps=30")[1:])
    assert "may differ" not in again.stderr
    assert read_summary(tmp_path / "run")["platform_changes"] == changes


def test_moving_from_the_cpu_to_a_gpu_says_so(convoy, job, gpu):
    convoy.train(job, "run")
    summary = convoy.train(job, "run", *LONGER, device="cuda", env=gpu())
    assert summary["step"] == 25
    assert summary["gpu"]["name"] in summary["platform_changes"][0]["changes"][0]


def test_ranks_that_round_differently_give_a_warning(convoy, job):
    first = command(convoy, job)
    second = ["env", "CONVOY_CPU_PRODUCTS=onednn", *first]
    result = convoy.program("mpirun", "-np", 1, *first, ":", "-np", 1, *second)
    assert result.returncode == 0
    assert "ranks 0 and 1 differ (CONVOY_CPU_PRODUCTS none against onednn)" in result.stderr
