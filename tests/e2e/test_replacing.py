"""A file that convoy replaces keeps its mode, and a symbolic link to it stays a link."""

import os
import stat

import numpy as np
import pytest
from support import error_lines, stray_files

COMMANDS = {
    "data.h5": "convert small.h5 --force -o",
    "grid.png": "inspect small.h5 --grid",
    "model.safetensors": "export run -o",
    "report.html": "report run -o",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_mode_and_the_link_are_kept(convoy, job, tmp_path, name):
    if " run " in COMMANDS[name]:
        convoy.train(job, "run", "train.steps=2")
    target, link = tmp_path / "scratch" / name, tmp_path / name
    target.parent.mkdir()
    link.symlink_to(f"scratch/{name}")
    convoy(*COMMANDS[name].split(), name)  # The link leads to nothing yet.
    for path, mode in [(link, 0o600), (target, 0o440)]:
        target.chmod(mode)
        before = target.stat().st_ino
        convoy(*COMMANDS[name].split(), path)
        assert link.is_symlink() and target.stat().st_ino != before
        assert stat.S_IMODE(target.stat().st_mode) == mode
    assert stray_files(tmp_path) == []


def test_shards_lie_beside_the_target_of_a_link_and_keep_their_modes(convoy, tmp_path):
    np.save(tmp_path / "in.npy", np.random.default_rng(0).integers(0, 256, (90, 32, 32), "u1"))
    (tmp_path / "scratch").mkdir()
    (tmp_path / "link.h5").symlink_to("scratch/data.h5")
    command = ["convert", "in.npy", "-o", "link.h5", "--max-shard-size=80KiB", "--force"]
    convoy(*command)
    files = sorted(tmp_path.glob("scratch/*"))
    assert len(files) == 3
    for path in files:
        path.chmod(0o600)
    convoy(*command)
    assert sorted(tmp_path.glob("scratch/*")) == files
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    for path in ("link.h5", "scratch/data.h5"):
        assert convoy.json("inspect", path)["splits"]["train"]["samples"] == 90


def test_a_pipe_is_not_replaced(convoy, job, tmp_path):
    os.mkfifo(tmp_path / "grid.png")
    [message] = error_lines(convoy("inspect", "small.h5", "--grid", "grid.png", status=2))
    assert "it is a device or a pipe" in message
    assert (tmp_path / "grid.png").is_fifo()


def test_new_shards_of_a_private_dataset_are_private(convoy, tmp_path):
    np.save(tmp_path / "in.npy", np.random.default_rng(0).integers(0, 256, (90, 32, 32), "u1"))
    convoy("convert", "in.npy", "-o", "data.h5")
    (tmp_path / "data.h5").chmod(0o600)
    convoy("convert", "in.npy", "-o", "data.h5", "--max-shard-size=80KiB", "--force")
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("data*")] == [0o600] * 3
