"""An I/O error is no fault of the input: it exits with 1, so that a chain of jobs goes on."""

import errno
import shutil

import pytest
from pictures import noise, save
from support import error_lines, sets


def assert_each_read_fails_with_1(convoy, fault, path, call, *command):
    """Fails the first, the second, a middle and the last of the command's reads of `path`."""
    convoy(*command, env=fault(path=path, call=call, log="calls"))
    count = len((convoy.folder / "calls").read_text().split())
    (convoy.folder / "calls").unlink()
    for first in sorted({1, min(2, count), (count + 1) // 2, count}):
        env = fault(path=path, call=call, first=first, count=1000, effect=errno.EIO)
        [message] = error_lines(convoy(*command, env=env, status=1))
        assert path in message
        assert "Input/output error" in message


def test_safetensors(convoy, job, fault):
    convoy.train(job, "run", "train.steps=1")
    convoy("export", "run", "-o", "model.safetensors")
    reads = (convoy, fault, "model.safetensors", "pread")
    assert_each_read_fails_with_1(*reads, "eval", "model.safetensors")
    assert_each_read_fails_with_1(*reads, "plan", job, *sets("train.init=model.safetensors"))


@pytest.mark.parametrize("file", ["metrics.jsonl", "job.toml"])
def test_a_runs_own_files(convoy, job, fault, file):
    convoy.train(job, "run", "train.steps=2")
    reads = (convoy, fault, f"run/{file}", "read")
    assert_each_read_fails_with_1(*reads, "report", "run")
    assert_each_read_fails_with_1(*reads, "train", job, "--run-dir", "run", *sets("train.steps=2"))


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_images_are_not_skipped_as_bad(convoy, fault, tmp_path, archive):
    for index in range(4):
        save(tmp_path / f"photos/{index % 2}/{index}.png", noise(200, 200, 3, seed=index))
    source, path = "photos", "1/3.png"
    if archive:
        source = shutil.make_archive(tmp_path / "packed", archive, tmp_path / "photos")
        path = "packed."
    command = ["convert", source, "-o", "out.h5", "--force", "--skip-bad", "--threads", 1]
    assert_each_read_fails_with_1(convoy, fault, path, "read", *command)
