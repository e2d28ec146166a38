"""Writes that fail, full and read-only disks, and damaged files."""

import errno
import json
import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from support import checkpoint_steps, error_lines, outcome, read_summary, sets, stray_files

# Few arrays make few calls.
TINY = [
    'networks.model.layers=[{type="flatten"}, {type="dense", units=4}]',
    "optimizer.schedule_steps=4",
    "train.steps=4",
    "train.checkpoint_every=2",
    "train.select_by=none",
]
ALWAYS = 10**6


def train(convoy, job, run, *settings, **options):
    flags = ["--run-dir", run, "--threads", 1, "--json", *sets(*TINY, *settings)]
    return convoy.finish(convoy.start("train", job, *flags, **options))


def ending(convoy, job, run, **options):
    result = train(convoy, job, run, **options)
    assert result.returncode == 0, result.stderr
    assert stray_files(convoy.folder / run) == []
    return outcome(json.loads(result.stdout), convoy.folder / run)


def for_each_call(log, check):
    """check(number) for each call that a sound run has logged."""
    calls = log.read_text().split()
    assert {"open", "write", "fsync", "close", "rename"} <= set(calls)
    with ThreadPoolExecutor(4) as pool:  # Two wait out a lock that was killed half made.
        list(pool.map(check, range(1, len(calls) + 1)))


def test_each_step_of_a_save_can_fail_once(convoy, job, fault, tmp_path):
    expected = ending(convoy, job, "sound", env=fault(path="step-4", log="calls"))

    def check(call):
        env = fault(path="step-4", first=call, effect=errno.EIO)
        assert ending(convoy, job, f"run{call}", env=env) == expected
        log = (tmp_path / f"run{call}/train.log").read_text()
        assert "step-4.h5: " in log and "Input/output error" in log and "Trying again" in log
        convoy("inspect", f"run{call}/checkpoints/step-4.h5")

    for_each_call(tmp_path / "calls", check)


def test_each_step_of_a_save_can_fail_for_good(convoy, job, fault, tmp_path):
    expected = ending(convoy, job, "sound", env=fault(path="step-4", log="calls"))

    def check(call):
        run = tmp_path / f"run{call}"
        env = fault(path="step-4", first=call, count=ALWAYS, effect=errno.EDQUOT)
        result = train(convoy, job, run.name, env=env)
        [message] = error_lines(result)
        assert result.returncode == 1
        assert "step-4.h5: Disk quota exceeded" in message and "tried 7 times" in message
        assert result.stderr.count("Trying again") == 6
        assert (checkpoint_steps(run), stray_files(run)) == ([2], [])
        assert (read_summary(run)["state"], read_summary(run)["step"]) == ("failed", 2)
        assert ending(convoy, job, run.name) == expected

    for_each_call(tmp_path / "calls", check)


def test_a_run_can_be_killed_at_each_call_that_changes_its_folder(convoy, job, fault, tmp_path):
    expected = ending(convoy, job, "sound")
    assert train(convoy, job, "half", "train.steps=2").returncode == 0
    shutil.copytree(tmp_path / "half", tmp_path / "counted")
    ending(convoy, job, "counted", env=fault(path="counted/", log="calls"))

    def check(call):
        run = shutil.copytree(tmp_path / "half", tmp_path / f"run{call}")
        env = fault(path=f"{run.name}/", first=call, effect="kill")
        assert train(convoy, job, run.name, env=env).returncode == -9
        assert checkpoint_steps(run) in ([2], [2, 4])
        assert ending(convoy, job, run.name)[0] == expected[0]
        train_lines = [line for line in outcome(read_summary(run), run)[2] if "lr" in line]
        assert train_lines == [line for line in expected[2] if "lr" in line]

    for_each_call(tmp_path / "calls", check)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_save_is_retried_while_other_ranks_hold_part_of_it(convoy, job, fault, on_device):
    device, env = on_device.values()
    expected = convoy.train(
        job, "sound", device=device, env=fault(env, path="step-20", log="calls")
    )
    late = (convoy.folder / "calls").read_text().count("write") // 2
    faulty = fault(env, path="step-20", call="write", first=late, effect=errno.ENOSPC)
    convoy.train(job, "run", ranks=3, device=device, env=faulty)
    assert "succeeded at attempt 2" in (convoy.folder / "run/train.log").read_text()
    described = convoy.json("inspect", "run/checkpoints/step-20.h5")
    assert described["weights_hash"] == expected["weights_hash"]
    paths = [convoy.folder / run / "checkpoints/step-20.h5" for run in ("run", "sound")]
    with h5py.File(paths[0]) as retried, h5py.File(paths[1]) as sound:
        assert retried.attrs["checksum"] == sound.attrs["checksum"]


@pytest.mark.parametrize("name", ["metrics.jsonl", "summary.json", "tfevents"])
def test_half_a_write_of_another_file_is_taken_back_and_retried(convoy, job, fault, name):
    expected = ending(convoy, job, "sound", env=fault(path=name, call="write", log="calls"))
    last = len((convoy.folder / "calls").read_text().split()) - 1
    env = fault(path=name, call="write", first=last, effect=errno.ENOSPC)
    assert ending(convoy, job, "run", env=env) == expected
    assert "Trying again" in (convoy.folder / "run/train.log").read_text()


def test_an_outage_that_hides_the_lock_is_waited_out(convoy, job, fault):
    reads = {"path": ".lock-", "call": "read"}
    expected = ending(convoy, job, "sound", env=fault(**reads, log="calls"))
    middle = len((convoy.folder / "calls").read_text().split()) // 2
    env = fault(**reads, first=middle, count=3, effect=errno.ESTALE)
    assert ending(convoy, job, "run", env=env) == expected
    assert "succeeded at attempt" in (convoy.folder / "run/train.log").read_text()


@pytest.mark.parametrize("file", ["step-4.h5", "small.h5"])
def test_a_failed_read_is_neither_bad_input_nor_damage(convoy, job, fault, tmp_path, file):
    """After status 2 no job would follow."""
    expected = ending(convoy, job, "run")
    reads = {"path": file, "call": "pread"}
    ending(convoy, job, "run", env=fault(**reads, log="calls"))
    last = len((tmp_path / "calls").read_text().split())
    for first in (1, last // 2, last):
        env = fault(**reads, first=first, count=ALWAYS, effect=errno.EIO)
        result = train(convoy, job, "run", env=env)
        [message] = error_lines(result)
        assert result.returncode == 1, message
        assert f"{file}: Input/output error; the file system failed" in message
        assert checkpoint_steps(tmp_path / "run") == [2, 4]
    assert ending(convoy, job, "run") == expected


@pytest.fixture
def arrays(tmp_path):
    for seed, name in enumerate(["old", "new"]):
        images = np.random.default_rng(seed).integers(0, 256, (12, 32, 32, 3), np.uint8)
        np.savez(tmp_path / f"{name}.npz", images=images, labels=np.arange(12) % 3)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.usefixtures("arrays")
@pytest.mark.parametrize("flags", [[], ["--max-shard-size", "52kb"]], ids=["one file", "shards"])
def test_a_conversion_can_fail_or_be_killed_at_each_step(convoy, fault, tmp_path, flags):
    def convert(source, folder, **options):
        return convoy("convert", source, "-o", f"{folder}/data.h5", "--force", *flags, **options)

    convert("old.npz", "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    convert("new.npz", "new", env=fault(path="new/", log="calls"))
    old, new = contents(tmp_path / "old"), contents(tmp_path / "new")
    assert len(old) == (3 if flags else 1)

    def check(call):
        folder = shutil.copytree(tmp_path / "old", tmp_path / f"out{call}")
        where = {"path": f"{folder.name}/", "first": call}
        result = convert("new.npz", folder.name, env=fault(**where, effect=errno.ENOSPC), status=1)
        [message] = error_lines(result)
        assert f"cannot write {folder.name}/data" in message and "No space left" in message
        assert "HDF5-DIAG" not in result.stderr
        assert contents(folder) == old

        convert("new.npz", folder.name, env=fault(**where, effect="kill"), status=-9)
        left = contents(folder)
        assert all(
            content in (left.get(n), left.get(n + ".replaced")) for n, content in old.items()
        )
        assert "data.h5" not in left or old.items() <= left.items()
        convert("new.npz", folder.name)
        assert contents(folder) == new

    for_each_call(tmp_path / "calls", check)


@pytest.fixture
def disk(convoy, tmp_path):
    """A small file system at disk/, which only the convoy fixture's programs see.

    Returns its path for this process, and a function that changes its mount options.
    """
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs the right to make a mount namespace")
    (tmp_path / "disk").mkdir()
    script = "mount -t tmpfs -o size=4m none disk && echo mounted && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], cwd=tmp_path, **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        convoy.prefix = ("nsenter", "--mount", "--wd", "--target", holder.pid)

        def remount(options):
            assert convoy.program("mount", "-o", f"remount,{options}", "disk").returncode == 0

        yield tmp_path.joinpath(f"/proc/{holder.pid}/cwd/disk"), remount


def fill(folder, but):
    status = os.statvfs(folder)
    (folder / "filler").write_bytes(bytes(status.f_bavail * status.f_frsize - but))


@pytest.mark.parametrize("free", [0, 100_000])
def test_a_full_disk_costs_only_the_steps_since_the_checkpoint(convoy, job, disk, free):
    folder, _ = disk
    settings = ["optimizer.schedule_steps=20", "train.checkpoint_every=5", "train.select_by=loss"]
    expected = convoy.train(job, "sound", *settings)
    convoy.train(job, "disk/run", *settings, "train.steps=5")
    fill(folder, but=free)
    command = ["train", job, "--run-dir", "disk/run", *sets(*settings)]
    result = convoy(*command, ranks=2, env={"CONVOY_RETRY_TIME": "0.1s"}, status=1)
    [message] = error_lines(result)
    assert "No space left on device" in message
    assert ("step-8.h5" in message) == (free > 0)
    assert (checkpoint_steps(folder / "run"), stray_files(folder)) == ([5], [])
    (folder / "filler").unlink()
    assert convoy.train(job, "disk/run", *settings)["weights_hash"] == expected["weights_hash"]


def test_a_conversion_onto_a_full_disk_leaves_nothing(convoy, job, disk):
    folder, _ = disk
    fill(folder, but=50_000)
    result = convoy("convert", job.with_suffix(".h5"), "-o", "disk/data.h5", status=1)
    [message] = error_lines(result)
    assert "cannot write disk/data.h5: No space left on device" in message
    assert [path.name for path in folder.iterdir()] == ["filler"]


def test_a_read_only_run_can_be_used_but_not_trained(convoy, job, disk):
    _, remount = disk
    summary = convoy.train(job, "disk/run")
    remount("ro")
    for run in ("disk/run", "disk/other"):
        [message] = error_lines(convoy("train", job, "--run-dir", run, ranks=2, status=1))
        assert run in message and "Read-only file system" in message
    assert convoy.json("status", "disk/run")["state"] == "done"
    assert convoy.json("eval", "disk/run")["loss"] == summary["eval"]["loss"]
    convoy("export", "disk/run", "-o", "out.safetensors")
    convoy("report", "disk/run", "-o", "out.html")


def test_a_flipped_bit_or_a_cut_is_noticed_wherever_it_matters(convoy, job, tmp_path):
    """A flip in padding changes nothing. CONVOY_TEST_FLIPS sets how many are tried."""
    expected = ending(convoy, job, "sound")
    sound = (tmp_path / "sound/checkpoints/step-4.h5").read_bytes()

    def is_noticed(seed):
        chance, damaged = random.Random(seed), bytearray(sound)
        # The first kilobytes hold HDF5's own structures.
        at = chance.randrange(2048 if seed % 2 else len(sound))
        if seed % 10 == 0:
            del damaged[at:]
        else:
            damaged[at] ^= 1 << chance.randrange(8)
        run = shutil.copytree(tmp_path / "sound", tmp_path / f"run{seed}")
        (run / "checkpoints/step-4.h5").write_bytes(damaged)
        result = train(convoy, job, run.name)
        assert result.returncode == 0 and "HDF5-DIAG" not in result.stderr, (at, result.stderr)
        assert outcome(json.loads(result.stdout), run) == expected
        noticed = "Falling back" in result.stderr
        assert (run / "checkpoints/step-4.h5.damaged").exists() == noticed
        shutil.rmtree(run)
        return noticed

    with ThreadPoolExecutor(2) as pool:
        noticed = list(pool.map(is_noticed, range(int(os.environ.get("CONVOY_TEST_FLIPS", "60")))))
    assert all(noticed[::10])
    assert sum(noticed) > len(noticed) / 2


def test_metrics_that_a_power_cut_garbled_do_not_stop_the_resume(convoy, job, tmp_path):
    expected = ending(convoy, job, "run")
    (tmp_path / "run/checkpoints/step-4.h5").unlink()
    with (tmp_path / "run/metrics.jsonl").open("ab") as file:
        file.write(b'{"step"\0\0\0\n{"st')
    assert "metrics.jsonl:4 is damaged" in convoy("report", "run", "-o", "x.html", status=2).stderr
    assert ending(convoy, job, "run") == expected
