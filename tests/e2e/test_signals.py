"""Signals that would end a run make it save first, and a closed pipe or terminal ends nothing."""

import os
import pty
import signal

import pytest
from endless import endless_command, ends_like_an_unbroken_run, logged_steps, start_endless
from support import checkpoint_steps, find_rank, read_summary, stray_files, wait_for


def assert_paused_at_its_last_step(convoy, reason):
    summary = read_summary(convoy.folder / "run")
    assert (summary["state"], summary["pause_reason"]) == ("paused", reason)
    assert summary["reached_step"] == checkpoint_steps(convoy.folder / "run")[-1]
    assert stray_files(convoy.folder / "run") == []


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGTERM, "terminate"), (signal.SIGHUP, "hangup")]
)
def test_a_signal_saves_even_if_it_comes_again_meanwhile(convoy, job, fault, number, reason):
    slow = fault(path=".step-", call="fsync", effect="sleep 0.3", count=1000)
    process = start_endless(convoy, job, "--set", "train.select_by=none", env=slow)
    process.send_signal(number)
    wait_for(lambda: stray_files(convoy.folder / "run/checkpoints") or process.poll() is not None)
    process.send_signal(number)
    assert convoy.finish(process).returncode == 75
    assert_paused_at_its_last_step(convoy, reason)
    assert number.name in convoy.json("status", "run")["last_job"]["why"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_sigterm_to_a_rank_pauses_all(convoy, job, on_device):
    device, env = on_device.values()
    process = start_endless(convoy, job, "--device", device, ranks=2, env=env)
    os.kill(find_rank(process, 1), signal.SIGTERM)
    assert convoy.finish(process).returncode == 75
    assert_paused_at_its_last_step(convoy, "terminate")
    assert ends_like_an_unbroken_run(convoy, job, device=device, env=env)


@pytest.mark.parametrize(
    ("open_output", "number", "reason"),
    [(os.pipe, signal.SIGINT, "interrupt"), (pty.openpty, signal.SIGHUP, "hangup")],
    ids=["tee", "terminal"],
)
def test_a_signal_saves_when_the_output_has_closed(convoy, job, open_output, number, reason):
    reader, writer = open_output()
    process = convoy.start_program(convoy.binary, *endless_command(job), output=writer)
    os.close(writer)
    wait_for(lambda: logged_steps(convoy))
    os.close(reader)
    process.send_signal(number)
    assert process.wait(timeout=120) == 75
    assert_paused_at_its_last_step(convoy, reason)


def test_a_run_finishes_with_nobody_reading(convoy, job, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = convoy.start_program(convoy.binary, "train", job, "--run-dir", "run", output=writer)
    os.close(writer)
    assert process.wait(timeout=120) == 0
    assert read_summary(tmp_path / "run")["state"] == "done"
