"""One failing rank ends all ranks, with one message."""

import os
import re
import signal
import time

import h5py
import pytest
from support import error_lines, find_rank, read_summary, sets, write_dataset


def test_a_bad_job_file_gives_one_message_on_many_ranks(convoy, job, tmp_path):
    job.write_text(job.read_text().replace("units = 40", "unit = 40"))
    result = convoy("train", job, ranks=3, status=2)
    [message] = error_lines(result)
    assert f"{job}:19: layer '7' (dense): unknown key 'unit'; did you mean 'units'?" in message
    assert result.stdout == ""
    assert not (tmp_path / "runs").exists()


def test_an_error_on_one_rank_names_that_rank(convoy, job, tmp_path):
    write_dataset(tmp_path / "other.h5", test=480)
    with h5py.File(tmp_path / "other.h5", "r+") as file:
        file["test/labels"][479] = 9  # Only the last rank reads it.
    flags = [*sets("data.test=other.h5", "train.micro_batch=8"), "--run-dir", "run"]
    [message] = error_lines(convoy("train", job, *flags, ranks=3, status=2))
    assert "rank 2: " in message
    assert re.search(r"other\.h5.*\b479\b.*\b9\b", message)
    summary = read_summary(tmp_path / "run")
    assert summary["state"] == "failed"
    assert summary["error"] in message
    assert message in (tmp_path / "run/train.log").read_text()


def test_an_error_on_the_first_rank_alone_ends_the_others(convoy, job, tmp_path):
    (tmp_path / "file").write_text("")
    [message] = error_lines(convoy("train", job, "--run-dir", "file/run", ranks=2, status=1))
    assert "rank 0: cannot create the folder file/run" in message


def test_a_crash_prints_the_rank_the_step_and_a_backtrace(convoy, job):
    launcher = convoy.start("train", job, "--set", "train.steps=1000000", "--threads", 1, ranks=2)
    try:
        assert any("step 10/" in line for line in launcher.stderr)
        # No backtrace leads out of oneDNN's generated code, so let the rank get to a wait in MPI.
        os.kill(find_rank(launcher, 0), signal.SIGSTOP)
        time.sleep(1)
        os.kill(find_rank(launcher, 1), signal.SIGSEGV)
        result = convoy.finish(launcher)
    finally:
        launcher.terminate()
    assert result.returncode != 0
    [message] = error_lines(result)
    assert int(re.search(r"rank 1 crashed at step (\d+) \(segmentation fault\)", message)[1]) >= 10
    assert re.search(r"convoy\(_ZN6convoy5train", result.stderr)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--set", "data.train=none.h5"], 2, "none.h5"),
        (["--set", "data.train=small.h5:val"], 2, "test, train"),
        (["--set", "data.eval=other.h5"], 2, "holds 8x8x3 uint8"),
        (["--set", "train.batch=402"], 2, "more than the 400 samples"),
        (["--set", "epochs"], 2, "KEY=VALUE"),
        (["--thread", "2"], 2, "did you mean '--threads'"),
        (["--threads", "0"], 2, "--threads 0"),
        (["--walltime", "90"], 2, "clear units"),
        (["--data-memory", "1k"], 3, "data_memory is 1.0 KiB"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    convoy, job, tmp_path, flags, status, words
):
    write_dataset(tmp_path / "other.h5", shape=(8, 8, 3), test=4)
    [message] = error_lines(convoy("train", job, *flags, status=status))
    assert words in message
    assert not (tmp_path / "runs").exists()


def test_srun_without_mpi_is_refused(convoy, job):
    result = convoy("train", job, env={"SLURM_STEP_NUM_TASKS": "4"}, status=2)
    assert "--mpi=pmix" in result.stderr


def test_srun_with_an_mpi_that_does_not_connect_is_refused(convoy, job):
    result = convoy("train", job, env={"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "1"}, status=2)
    assert "the launcher started 4 ranks, but MPI connected only 1" in result.stderr
