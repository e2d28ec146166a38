"""Chunks of many rows are decoded about once a pass, and chunks that are missing are refused."""

import tomllib

import h5py
import numpy as np
import pytest
from support import error_lines, read_summary, sets
from test_streaming import JOB

SHAPE = (64, 64, 3)


@pytest.fixture(autouse=True)
def job_file(tmp_path):
    (tmp_path / "job.toml").write_text(
        JOB.replace("big.h5", "in.h5").replace("4MiB", "8MiB").replace("epochs = 2", "epochs = 1")
    )


def noise(rows, shape=SHAPE):
    values = np.random.default_rng(0).bytes(rows * int(np.prod(shape)))
    return np.frombuffer(values, "u1").reshape(rows, *shape)


def write_chunked(path, images, chunks, rows=None):
    """A checksum is a filter like gzip, but quick. Each decoding reads the chunk from the file."""
    with h5py.File(path, "w") as file:
        file.create_dataset("train/images", data=images, chunks=chunks, fletcher32=True)
        file["train/labels"] = np.arange(rows or len(images)) % 2


def passes_over(convoy, path, *arguments):
    """How many times the command reads the file. It is stopped if it takes very many."""
    script = 'prlimit --cpu=20 "$@" >&2 && grep rchar /proc/$$/io'
    result = convoy.program("sh", "-c", script, "sh", convoy.binary, *arguments)
    assert result.returncode == 0, result.stderr
    return int(result.stdout.split()[1]) / path.stat().st_size


@pytest.mark.parametrize(
    ("order", "chunks", "layout"),
    [
        ((0, 1, 2, 3), (2800, 16, 16, 1), "nhwc"),
        ((0, 1, 2, 3), (2800, 64, 64, 3), "nhwc"),
        ((3, 2, 1, 0), (1, 16, 16, 2800), "cwhn"),
    ],
)
def test_convert_decodes_each_chunk_once(convoy, tmp_path, order, chunks, layout):
    images, path = noise(3000), tmp_path / "in.h5"
    write_chunked(path, images.transpose(order), chunks, len(images))
    assert passes_over(convoy, path, "convert", path, "-o", "out.h5", "--layout", layout) < 1.3
    with h5py.File(tmp_path / "out.h5") as file:
        assert np.array_equal(file["train/images"], images)


def test_large_chunks_of_another_type_keep_their_values(convoy, tmp_path):
    values = (noise(300).astype(">i2") - 100).astype(">i2")
    write_chunked(tmp_path / "in.h5", values, (130, 24, 24, 2))
    convoy("convert", "in.h5", "-o", "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        assert np.array_equal(file["train/images"], values)


def test_training_decodes_each_chunk_once_and_memory_changes_no_bit(convoy, tmp_path):
    path = tmp_path / "in.h5"
    write_chunked(path, noise(5600), (2800, 16, 16, 3))
    # One pass is for the fingerprint, by which `eval` also recognises the training data.
    assert passes_over(convoy, path, "train", "job.toml", "--run-dir=ample") < 2.3
    assert passes_over(convoy, path, "eval", "ample", "--data", "in.h5:train") < 2.3
    tight = ["--loader", "--data-memory=80MiB"]  # Room for over half of the rows.
    assert passes_over(convoy, path, "bench", "job.toml", *tight) < 2.3

    ample = read_summary(tmp_path / "ample")
    convoy.train("job.toml", "tight", "train.steps=10", "resources.data_memory=70MiB")
    for run, settings, ranks in [("tight", ["resources.data_memory=70MiB"], 1), ("two", [], 2)]:
        summary = convoy.train("job.toml", run, *settings, ranks=ranks)
        assert summary["weights_hash"] == ample["weights_hash"]
        assert summary["peak_rss_bytes"] <= summary["planned_host_bytes"]


def write_partly(path, written, split="train", **storage):
    with h5py.File(path, "a") as file:
        images = file.create_dataset(f"{split}/images", (400, 16, 16, 3), "u1", **storage)
        if written:
            images[:written] = noise(written, images.shape[1:]) | 1
        file[f"{split}/labels"] = np.arange(400) % 2


@pytest.mark.parametrize(
    ("written", "storage"),
    [
        (100, {"chunks": (10, 8, 8, 1), "compression": "gzip"}),
        (399, {"chunks": (1, 16, 16, 3)}),
        (0, {}),
        (100, {}),
    ],
)
def test_rows_that_were_never_written_are_refused(convoy, tmp_path, written, storage):
    write_partly(tmp_path / "in.h5", written, **storage)
    convoy("plan", "job.toml")
    for command in ("train job.toml", "convert in.h5 -o out.h5 --skip-bad"):
        [message] = error_lines(convoy(*command.split(), status=2))
        assert f"in.h5: row {written} of its 400 was never written" in message


def test_unwritten_held_out_rows_are_refused_before_training(convoy, tmp_path):
    write_partly(tmp_path / "in.h5", 400, chunks=True)
    write_partly(tmp_path / "in.h5", 50, "test", chunks=(25, 16, 16, 3))
    refused = convoy("train", "job.toml", *sets("data.test=in.h5:test"), status=2)
    assert "row 50 of its 400 was never written" in refused.stderr
    assert not list(tmp_path.glob("runs/*/checkpoints/*"))
    convoy.train("job.toml", "run")
    assert "row 50 " in convoy("eval", "run", "--data", "in.h5:test", status=2).stderr


def test_a_gap_within_a_row_or_in_the_labels_is_refused(convoy, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        images = file.create_dataset("train/images", (80, 8, 8, 3), "u1", chunks=(10, 8, 8, 1))
        images[..., :2] = images[:30] = images[40:] = 5
        file.create_dataset("train/labels", (80,), "i4", chunks=(20,))[:60] = 1
    assert "row 30 of its 80" in convoy("train", "job.toml", status=2).stderr
    with h5py.File(tmp_path / "in.h5", "r+") as file:
        file["train/images"][:] = 0  # Black images that were written are fine.
    assert "/train/labels" in convoy("train", "job.toml", status=2).stderr


def test_unwritten_rows_behind_a_virtual_array_are_refused(convoy, tmp_path):
    write_partly(tmp_path / "part.h5", 100, chunks=(10, 16, 16, 3))
    for rows, status in [(100, 0), (200, 2)]:
        layout = h5py.VirtualLayout((rows, 16, 16, 3), "u1")
        layout[:] = h5py.VirtualSource("part.h5", "train/images", (400, 16, 16, 3))[:rows]
        with h5py.File(tmp_path / "in.h5", "w") as file:
            file.create_virtual_dataset("train/images", layout)
        result = convoy("convert", "in.h5", "-o", "out.h5", "--force", status=status)
    assert "part.h5: row 100 of its 400 was never written" in result.stderr


def test_new_takes_its_statistics_from_many_rows_of_a_large_chunk(convoy, tmp_path):
    images = noise(2800) // 2
    images[::50] = 255  # A few evenly spread rows are all among these.
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("train/images", data=images, chunks=(2800, 64, 64, 3), fletcher32=True)
        file["train/labels"] = np.arange(2800) % 2
    convoy("new", "cifar10", "--data", "in.h5", "-o", "new.toml")
    mean = tomllib.loads((tmp_path / "new.toml").read_text())["data"]["mean"]
    assert mean == pytest.approx([images.mean() / 255] * 3, abs=0.005)
