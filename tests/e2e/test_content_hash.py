"""A resume notices any edit of its data, however large, and lets a mere copy pass."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
from support import sets

ROWS, SHAPE = 1400, (256, 256, 3)  # 262.5 MiB
EDITED = 701  # A sample of 32 rows passes it by.
JOB = """
data = { train = "large.h5", shuffle = false }
networks.model.layers = [{ type = "global_avg_pool" }, { type = "dense", units = 2 }]
optimizer = { type = "sgd", lr = 0.1 }
train = { batch = 2, micro_batch = 2, steps = 1 }
resources = { device = "cpu", threads = 1, data_memory = "16MiB" }
"""


@pytest.fixture
def train(convoy, tmp_path):
    """Each call takes the run one step further."""
    (tmp_path / "job.toml").write_text(JOB)
    steps = iter(range(1, 100))

    def run(*settings, status=0):
        flags = sets(f"train.steps={next(steps)}", *settings)
        return convoy("train", "job.toml", "--run-dir", "run", *flags, status=status)

    yield run
    for path in tmp_path.glob("*.h5"):
        path.unlink()


def write_large(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("train/images", (ROWS, *SHAPE), "u1")[-1] = 9  # sparse on the disk
        file["train/labels"] = np.arange(ROWS) % 2


def flip(path, array, index):
    with h5py.File(path, "r+") as file:
        file[array][index] ^= 1


def flip_pixel(path):
    flip(path, "train/images", (EDITED, 5, 5, 1))


def require_refusal(train):
    assert f"the training data was {ROWS} samples" in train(status=2).stderr


def test_a_file_without_a_hash_is_compared_in_full(train, tmp_path):
    path = tmp_path / "large.h5"
    write_large(path)
    train()
    assert "to hash it" not in train().stderr
    path.touch()
    assert "warning" not in train().stderr

    times = path.stat()
    flip_pixel(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    require_refusal(train)
    flip_pixel(path)
    flip(path, "train/labels", EDITED)
    require_refusal(train)
    flip(path, "train/labels", EDITED)
    train()


def test_a_converted_file_is_known_by_its_hash_until_it_is_edited(convoy, train, tmp_path):
    source, path = tmp_path / "source.h5", tmp_path / "large.h5"
    write_large(source)
    convoy("convert", source, "-o", path, "--compress")
    assert "to hash it" not in train().stderr
    shutil.copy(path, tmp_path / "copy.h5")
    assert "warning" not in train("data.train=copy.h5").stderr

    flip_pixel(path)
    assert convoy.json("inspect", path)["content_hash"] is None
    require_refusal(train)
    flip_pixel(source)
    convoy("convert", source, "-o", "copy.h5", "--compress", "--force", "--max-shard-size=100MiB")
    train("data.train=copy.h5", status=2)

    # A new run does not trust the stale hash, so it takes the same rows in other files.
    shutil.rmtree(tmp_path / "run")
    assert "to hash it" in train().stderr
    train("data.train=copy.h5")
    shutil.rmtree(tmp_path / "run")
    assert "to hash it" not in train("data.train=copy.h5").stderr
    train()


def test_touched_files_that_are_too_large_to_read_are_refused_with_a_way_on(train, tmp_path):
    path, summary = tmp_path / "large.h5", tmp_path / "run/summary.json"
    with h5py.File(path, "w") as file:
        file.create_dataset("images", (1_500_000, *SHAPE), "u1")[-1] = 9  # 275 GiB, but sparse
        file["labels"] = np.arange(1_500_000, dtype="u1") % 2
    train()
    train()
    path.touch()
    assert 'delete "data_stamp" from run/summary.json' in train(status=2).stderr
    fields = json.loads(summary.read_text())
    del fields["data_stamp"]
    summary.write_text(json.dumps(fields))
    train()


def test_the_hash_tells_the_content_and_not_its_storage(convoy, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (600, 8, 8, 3), "u1")
    labels = np.arange(600) % 3

    def content_hash(x, y, *flags):
        np.savez(tmp_path / "in.npz", x=x, y=y)
        return convoy.json("convert", "in.npz", "-o", "out.h5", "--force", *flags)["content_hash"]

    plain = content_hash(images, labels, "--threads=1")
    stored_otherwise = ["--threads=3", "--compress", "--max-shard-size=100KiB"]
    assert content_hash(images, labels, *stored_otherwise) == plain
    swapped = images[[3, 1, 2, 0, *range(4, 600)]]
    assert len({plain, content_hash(swapped, labels), content_hash(images, labels[::-1])}) == 3
