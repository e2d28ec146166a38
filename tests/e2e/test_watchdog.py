"""A job whose ranks stop answering ends, and one that is merely slow goes on."""

import errno
import os
import re
import signal
import subprocess
import time

import pytest
from endless import (
    QUIET,
    endless_command,
    ends_like_an_unbroken_run,
    finish_endless,
    start_endless,
)
from support import (
    ROOT,
    checkpoint_steps,
    error_lines,
    find_rank,
    is_alive,
    read_summary,
    sets,
    stray_files,
    wait_for,
    write_dataset,
)

IMPATIENT = {"CONVOY_RANK_TIMEOUT": "3s"}
OFTEN = sets("train.checkpoint_every=3")

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("stopped", "device", "transport"),
    [(2, "cpu", "mpi"), (0, "cpu", "mpi"), (1, "cuda", "nccl"), (1, "cuda", "mpi")],
)
def test_a_stopped_rank_is_named_and_the_job_ends(convoy, job, stopped, on_device, transport):
    device, env = on_device.values()
    flags = [*OFTEN, "--device", device, *sets(f"resources.transport={transport}")]
    launcher = start_endless(convoy, job, *flags, ranks=3, env=(env or {}) | IMPATIENT)
    wait_for(lambda: checkpoint_steps(convoy.folder / "run"))
    ranks = [find_rank(launcher, rank) for rank in range(3)]
    os.kill(ranks[stopped], signal.SIGSTOP)
    result = finish_endless(convoy, launcher)
    # A collective on the way out would hang, until SIGALRM gave another status.
    assert result.returncode == 1
    [message] = error_lines(result)
    assert f"rank {stopped} on {os.uname().nodename} has not answered for 3" in message
    wait_for(lambda: not any(map(is_alive, ranks)))
    if stopped != 0:
        assert read_summary(convoy.folder / "run")["error"] in message
        assert stray_files(convoy.folder / "run") == []
    assert ends_like_an_unbroken_run(convoy, job, **on_device)


def test_a_job_that_is_suspended_as_a_whole_goes_on(convoy, job):
    launcher = start_endless(convoy, job, ranks=2, env=IMPATIENT)
    ranks = [find_rank(launcher, rank) for rank in range(2)]
    for sent, seconds in ((signal.SIGSTOP, 7), (signal.SIGCONT, 1), (signal.SIGUSR1, 0)):
        for rank in ranks:
            os.kill(rank, sent)
        time.sleep(seconds)
    result = finish_endless(convoy, launcher)
    assert (result.returncode, error_lines(result)) == (75, [])


def test_a_cut_link_ends_the_job_on_both_nodes(convoy, job, tmp_path):
    namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespaces, "ip", "link"], capture_output=True, check=False).returncode:
        pytest.skip("needs iproute2, and the right to make namespaces")
    command = [ROOT / "tests/faults/two-nodes", convoy.binary, *endless_command(job, *OFTEN)]
    env = IMPATIENT | {"OMPI_MCA_btl": "self,tcp"}
    nodes = convoy.start_program(*QUIET, *namespaces, *command, env=env)
    try:
        wait_for(lambda: checkpoint_steps(tmp_path / "run") or nodes.poll() is not None)
        (tmp_path / "cut").touch()
        result = finish_endless(convoy, nodes)
    finally:
        nodes.kill()
    # Open MPI 4's mpirun goes on waiting for the far node, and is killed.
    assert re.fullmatch(r"mpirun: (1|137) ranks: 0\n", result.stdout), result.stderr
    [message] = error_lines(result)
    assert "rank 1 on far has not answered for 3" in message
    assert read_summary(tmp_path / "run")["error"] in message
    assert ends_like_an_unbroken_run(convoy, job)


@pytest.mark.parametrize(
    "slow",
    [
        {"path": ".step-", "call": "fsync"},
        {"path": ".step-", "call": "write", "first": 10},
        {"path": "test.h5", "call": "pread"},
    ],
    ids=["flush", "write", "evaluation"],
)
def test_a_slow_save_or_evaluation_is_waited_for(convoy, job, fault, tmp_path, slow):
    write_dataset(tmp_path / "test.h5", test=600)
    settings = ["data.eval=test.h5", "train.select_by=none"]
    if slow["call"] == "pread":
        # Rank 1 alone is slow, in the last read that it makes.
        counting = fault(**slow, rank=1, log="calls")
        convoy.train(job, "counted", *settings, ranks=2, env=counting)
        slow = slow | {"rank": 1, "first": len((tmp_path / "calls").read_text().split())}
    env = fault(**slow, effect="sleep 5") | {"CONVOY_RANK_TIMEOUT": "2s"}
    summary = convoy.train(job, "run", *settings, ranks=2, env=env)
    phase = "evaluation" if slow["call"] == "pread" else "checkpoint"
    assert summary["state"] == "done"
    assert summary["phase_seconds"][phase] > 4


def test_a_file_system_that_hangs_ends_the_job(convoy, job, fault, tmp_path):
    env = fault(path=".step-6", call="fsync", effect="sleep 999") | {"CONVOY_RANK_TIMEOUT": "0.5s"}
    [message] = error_lines(convoy(*endless_command(job, *OFTEN), env=env, status=1))
    assert re.search(r"rank 0 has done nothing for 3.*file system", message)
    assert checkpoint_steps(tmp_path / "run") == [3]
    assert ends_like_an_unbroken_run(convoy, job)
    assert stray_files(tmp_path / "run") == []


def test_a_file_system_that_hangs_as_a_failure_is_recorded_ends_the_job(convoy, job, fault):
    settings = sets("optimizer.type=sgd", "optimizer.lr=1e30", "optimizer.clip_norm=0")
    flushes = {"path": "summary.json", "call": "fsync"}
    convoy("train", job, "--run-dir", "one", *settings, env=fault(**flushes, log="calls"), status=1)
    last = len((convoy.folder / "calls").read_text().split())
    env = fault(**flushes, first=last, effect="sleep 999") | {"CONVOY_RANK_TIMEOUT": "0.5s"}
    failure, hang = error_lines(convoy("train", job, *settings, env=env, status=1))
    assert "not finite" in failure and "has done nothing" in hang


def test_a_long_pause_between_retries_is_no_hang(convoy, job, fault):
    env = fault(path=".step-", call="fsync", count=6, effect=errno.ENOSPC)
    env |= {"CONVOY_RANK_TIMEOUT": "0.5s", "CONVOY_RETRY_TIME": "8s"}
    assert "succeeded at attempt 7" in convoy("train", job, env=env).stderr


def test_nccl_does_not_time_out_while_rank_0_writes(convoy, job, fault, gpu):
    settings = ["train.checkpoint_every=5", "train.eval_every=20"]
    env = fault(gpu(), path="summary.json", call="fsync", first=3, count=2, effect="sleep 6")
    env["CONVOY_GPU_TIMEOUT"] = "4s"
    assert convoy.train(job, "run", *settings, ranks=2, device="cuda", env=env)["state"] == "done"


@pytest.mark.parametrize("variable", ["CONVOY_RANK_TIMEOUT", "CONVOY_RETRY_TIME"])
def test_a_bad_time_is_refused(convoy, job, variable):
    [message] = error_lines(convoy("train", job, env={variable: "90"}, status=2))
    assert variable in message and "clear units" in message
