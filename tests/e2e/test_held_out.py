"""Held-out rows are never trained on, are prepared like the training rows, and test rows choose
nothing."""

import os
import tomllib

import h5py
import numpy as np
import pytest
from pictures import noise, save
from support import ROOT, read_summary, sets, write_arrays, write_dataset

JOB = """
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 4 }]
optimizer.type = "sgd"
train = { steps = 2, batch = 4 }
resources.device = "cpu"
[data]
"""


def write_job(folder, **data):
    lines = [f"{key} = {v if str(v)[0] in '[{0' else repr(v)}" for key, v in data.items()]
    (folder / "job.toml").write_text(JOB + "\n".join(lines))
    return "job.toml"


def write_fuel(path, **splits):
    """Each split is a range of the 40 rows, or a list of them."""
    columns = [("split", "S8"), ("source", "S8"), ("start", "i8"), ("stop", "i8")]
    kind = np.dtype([*columns, ("indices", h5py.ref_dtype), ("available", "?")])
    with h5py.File(path, "w") as file:
        file["features"], file["targets"] = noise(40, 6, 6, 1), np.arange(40) % 4
        table = []
        for name, rows in splits.items():
            where = (-1, -1, file.create_dataset(f"{name}_rows", data=rows).ref)
            if isinstance(rows, range):
                where = (rows.start, rows.stop, h5py.Reference())
            table += [(name, source, *where, True) for source in ("features", "targets")]
        file.attrs["split"] = np.array(table, kind)


def write_view(path, rows):
    """A virtual array that shows these rows of data.h5's training images."""
    source = h5py.VirtualSource("data.h5", "train/images", (40, 6, 6, 1))
    count = len(np.arange(40)[rows])
    layout = h5py.VirtualLayout((count, 6, 6, 1), np.uint8)
    layout[:] = source[rows]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("train/images", layout)
        file["train/labels"] = np.arange(count) % 4


@pytest.fixture
def files(tmp_path):
    write_dataset(tmp_path / "data.h5", (6, 6, 1), train=40, val=8, test=12)
    (tmp_path / "parts").mkdir()
    for name in ("a", "b", "val"):
        write_dataset(tmp_path / f"parts/{name}.h5", (6, 6, 1), train=8)
    (tmp_path / "all.txt").write_text("parts/a.h5\nparts/val.h5\n")
    (tmp_path / "soft.h5").symlink_to("parts/a.h5")
    os.link(tmp_path / "parts/a.h5", tmp_path / "hard.h5")
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["val"] = h5py.ExternalLink("data.h5", "/train")
    with h5py.File(tmp_path / "data.h5", "a") as file:
        file["alias"] = h5py.SoftLink("/train")
    write_fuel(tmp_path / "fuel.h5", train=range(30), val=range(29, 40), rest=range(30, 40))
    write_fuel(tmp_path / "picked.h5", train=[0, 2, 4, 6, 9], val=[9, 1], rest=[1, 3, 5, 10])
    views = {"even": np.s_[0::2], "odd": np.s_[1::2], "end": np.s_[37:], "some": [1, 3, 7, 8]}
    for name, rows in views.items():
        write_view(tmp_path / f"{name}.h5", rows)
    return tmp_path


@pytest.mark.parametrize("key", ["eval", "test"])
def test_held_out_data_must_name_its_split(convoy, files, key):
    job = write_job(files, train="data.h5", **{key: "data.h5"})
    for command in ("plan", "train"):
        assert "has the splits alias, test, train, val; name one" in convoy.refusal(command, job)


@pytest.mark.parametrize("key", ["eval", "test"])
@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("parts/*.h5", "parts/val.h5"),
        ("all.txt", "parts/val.h5"),
        ("parts/a.h5", "parts/*.h5"),
        ("['data.h5:train', 'data.h5:val']", "data.h5:val"),
        ("['data.h5:train', 'data.h5:val']", "{ file = 'data.h5', inputs = '/val/images' }"),
        ("['data.h5:train', 'data.h5:val']", "data.h5:alias"),
        ("['data.h5:train', 'data.h5:val']", "linked.h5"),
        ("all.txt", "soft.h5"),
        ("all.txt", "hard.h5"),
        ("fuel.h5:train", "fuel.h5:val"),
        ("picked.h5:train", "picked.h5:val"),
        ("data.h5:train", "odd.h5"),
        ("even.h5", "end.h5"),
        ("even.h5", "some.h5"),
    ],
)
def test_training_rows_are_refused_by_any_path(convoy, files, key, train, held_out):
    message = convoy.refusal("plan", write_job(files, train=train, **{key: held_out}))
    assert f"'{key}'" in message
    assert "its score would come from training data" in message


def test_only_eval_may_be_the_training_split_itself(convoy, files):
    apart = {"fuel.h5:train": "fuel.h5:rest", "picked.h5:train": "picked.h5:rest"}
    for train, held_out in (apart | {"even.h5": "odd.h5", "parts/a.h5": "parts/val.h5"}).items():
        convoy("plan", write_job(files, train=train, eval=held_out))
    convoy("plan", write_job(files, train="data.h5:train", eval="data.h5:train"))
    job = write_job(files, train="data.h5:train", test="data.h5:train")
    assert "data.h5:train is in both 'test' and 'train'" in convoy.refusal("train", job)


def test_folds_copies_shards_and_text_are_checked_too(convoy, files):
    convoy("convert", "parts/a.h5", "-o", "folds.h5", "--folds", 2)
    job = write_job(files, train="folds.h5", fold=0, test="folds.h5:fold1")
    assert "folds.h5:fold1 is in both" in convoy.refusal("plan", job)

    (files / "copy.h5").write_bytes((files / "folds.h5").read_bytes())
    job = write_job(files, train="folds.h5", fold=0, test="copy.h5:fold1")
    assert "copy.h5:fold1 in 'test' shares rows with folds.h5:fold1" in convoy.refusal("plan", job)

    with h5py.File(files / "main.h5", "w") as file:
        file["train/shards"] = ["parts/a.h5", "parts/b.h5"]
    job = write_job(files, train="main.h5", eval="parts/b.h5")
    assert "b.h5:train is in both" in convoy.refusal("plan", job)

    (files / "a.txt").write_text("to be or not to be\n" * 2000)
    convoy("convert", "a.txt", "-o", "text.h5", "--val-fraction", 0.2)
    leak = sets("data.train=['text.h5:train', 'text.h5:val']", "data.eval=text.h5:val")
    assert "text.h5:val is in both" in convoy.refusal("plan", ROOT / "jobs/shakespeare.toml", *leak)


def test_a_test_split_chooses_no_checkpoint(convoy, files):
    write_dataset(files / "test.h5", (6, 6, 1), train=8)
    for run, held_out in enumerate(["data.h5:test", "test.h5"]):
        summary = convoy.train(write_job(files, train="data.h5:train", eval=held_out), run)
        assert "eval" in summary
        assert "best" not in summary
    job = write_job(files, train="data.h5:train", eval="data.h5:val", test="data.h5:test")
    assert convoy.train(job, "validated")["best"]["metric"] == "accuracy"
    both = sets("data.eval=['data.h5:val', 'data.h5:test']", "train.patience=2")
    assert "test data would choose the best checkpoint" in convoy.refusal("plan", job, *both)


def test_a_test_split_chooses_no_point_of_a_sweep(convoy, files):
    job = write_job(files, train="data.h5:train", eval="data.h5:test")
    for point in (1, 2):
        sweep = sets("sweep.optimizer.lr=[0.1, 0.01]")
        convoy("train", job, *sweep, "--point", point, "--run-dir", "sweep", "--threads", 1)
    assert convoy.json("status", "sweep")["best_point"] is None
    assert "must not choose its best point" in convoy.refusal("eval", "sweep")


def test_a_shipped_job_chooses_nothing_on_its_test_split(convoy, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "datasets").mkdir()
    write_dataset(tmp_path / "datasets/fashion.h5", (28, 28, 1), train=128, test=8)
    (tmp_path / "jobs/fashion.toml").write_text((ROOT / "jobs/fashion.toml").read_text())
    assert "best" not in convoy.train("jobs/fashion.toml", "run", "train.steps=1")


@pytest.mark.parametrize("test", ["test", "testing", "test2017"])
def test_new_keeps_the_test_split_for_the_end(convoy, tmp_path, test):
    write_dataset(tmp_path / "data.h5", train=16, **{test: 8})
    convoy("new", "imbalanced", "--data", "data.h5", "-o", "job.toml")
    data = tomllib.loads((tmp_path / "job.toml").read_text())["data"]
    assert (data.get("eval"), data.get("test")) == (None, f"data.h5:{test}")
    convoy.train("job.toml", "run", "train.steps=1")
    summary = read_summary(tmp_path / "run")
    assert (summary["test"]["samples"], summary.get("best")) == (8, None)


@pytest.mark.parametrize(
    ("flags", "other_flags", "difference"),
    [
        (["--z-score"], [], "without --z-score"),
        ([], ["--z-score"], "with --z-score"),
        (["--window=0:200"], ["--window=0:100"], "with --window=0:100"),
        (["--size", 4, "--fit", "crop"], ["--size", 4, "--fit", "stretch"], "with --fit stretch"),
    ],
)
def test_data_that_was_prepared_otherwise_is_refused(
    convoy, tmp_path, flags, other_flags, difference
):
    for seed, (name, own) in enumerate({"first": flags, "other": other_flags}.items()):
        images = noise(8, 6, 8, 1, seed=seed).astype(np.float32)
        np.savez(tmp_path / f"{name}.npz", x_train=images, y_train=np.arange(8) % 4)
        convoy("convert", f"{name}.npz", "-o", f"{name}.h5", *own)
    for sources in (
        {"eval": "other.h5"},
        {"test": "other.h5"},
        {"train": "['first.h5', 'other.h5']"},
    ):
        job = write_job(tmp_path, **({"train": "first.h5"} | sources))
        assert f"made {difference}, but first.h5" in convoy.refusal("train", job)
    convoy.train(write_job(tmp_path, train="first.h5"), "run")
    assert f"made {difference}" in convoy.refusal("eval", "run", "--data", "other.h5")
    assert f"made {difference}" in convoy.refusal("predict", "run", "other.h5")


def test_a_file_from_elsewhere_counts_as_raw(convoy, tmp_path):
    for index in range(8):
        save(tmp_path / f"photos/{index % 4}/{index}.png", noise(6, 6, 3, seed=index))
    convoy("convert", "photos", "-o", "scored.h5", "--z-score")
    raw = {"images": noise(4, 6, 6, 3).astype(np.float32), "labels": np.arange(4)}
    write_arrays(tmp_path / "raw.h5", val=raw)
    job = write_job(tmp_path, train="scored.h5", eval="raw.h5")
    assert "raw.h5:val was made without --z-score" in convoy.refusal("plan", job)
    convoy("convert", "raw.h5", "-o", "fixed.h5", "--z-score")
    convoy("plan", write_job(tmp_path, train="scored.h5", eval="fixed.h5"))


def test_a_copy_of_another_programs_file_is_no_test_data(convoy, job, tmp_path):
    (tmp_path / "copy.h5").write_bytes((tmp_path / "small.h5").read_bytes())
    flags = sets("data.test=copy.h5:train", "train.steps=1")
    assert "is a copy of small.h5:train" in convoy.refusal("train", job, *flags)
    assert "is a copy" in convoy.refusal("script", job, "--site", "slurm", *flags)
