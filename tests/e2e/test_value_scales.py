"""The values of a dataset are on one scale, and zeros and ones span 0 to 1."""

import h5py
import numpy as np
import pytest
from pictures import noise, save
from support import ROOT, sets, write_arrays

GRIDS = noise(50, 6, 8) % 2


def images_in(path, split="train"):
    with h5py.File(path) as file:
        return file[f"{split}/images"][..., 0]


@pytest.mark.parametrize("kind", ["bool", "u1", "u2", "i8", "h5", "png"])
def test_zeros_and_ones_span_the_whole_range(convoy, source, out, tmp_path, kind):
    grids = GRIDS.copy()
    grids[:40] = 0  # Only the last images tell.
    if kind == "png":
        for row, grid in enumerate(grids):
            save(source / f"{row:02}.png", grid)
    elif kind == "h5":
        write_arrays(source := tmp_path / "in.h5", train={"images": grids})
    else:
        np.save(source := tmp_path / "in.npy", grids.astype(kind))
    result = convoy.json("convert", source, "-o", out)
    assert result["splits"]["train"]["mean"] == [pytest.approx(grids.mean())]
    assert result["preprocessing"]["window"] == [0, 1]
    assert np.array_equal(images_in(out), grids)


def test_a_third_value_in_a_late_image_keeps_the_bytes(convoy, out, tmp_path):
    for last, kind in [(1, "f4"), (2, "u1")]:
        grids = GRIDS.copy()
        grids[-1, 0, 0] = last
        np.save(tmp_path / "in.npy", grids)
        convoy("convert", "in.npy", "-o", out, "--force")
        assert images_in(out).dtype == kind and np.array_equal(images_in(out), grids)


def test_training_refuses_bytes_of_only_zero_and_one(convoy, job, tmp_path):
    split = {"images": noise(96, 12, 12, 3) % 2, "labels": np.arange(96) % 4}
    write_arrays(tmp_path / "small.h5", train=split, test=split)
    assert "holds only the values 0 and 1" in convoy("train", job, status=2).stderr
    convoy("train", job, *sets("data.mean=0.002", "data.std=0.002", "train.steps=1"))


def test_bytes_of_zero_and_one_are_refused_before_the_queue(convoy, job, tmp_path):
    split = {"images": noise(96, 12, 12, 3) % 2, "labels": np.arange(96) % 4}
    write_arrays(tmp_path / "small.h5", train=split, test=split)
    assert "only the values 0 and 1" in convoy.refusal("script", job, "--site", "slurm")
    assert "only the values 0 and 1" in convoy.refusal("new", "vae", "--data", "small.h5")


def test_converted_voxels_are_not_stretched_a_second_time(convoy, tmp_path):
    split = {"images": noise(8, 30, 30, 30, 1) % 2, "labels": np.arange(8)}
    write_arrays(tmp_path / "bytes.h5", train=split)
    convoy("convert", "bytes.h5", "-o", "floats.h5")
    job = ROOT / "jobs/modelnet10.toml"
    settings = ["train.steps=1", "train.batch=8"]
    floats = [*settings, "data.train=floats.h5", "data.eval=floats.h5"]
    stretch = "data.std=0.00392157"
    assert "remove data.std" in convoy.refusal("train", job, *sets(*floats, stretch))

    loss = convoy.train(job, "floats", *floats)["eval"]["loss"]
    summary = convoy.train(
        job, "bytes", *settings, "data.train=bytes.h5", "data.eval=bytes.h5", stretch
    )
    assert loss == pytest.approx(summary["eval"]["loss"], rel=1e-3)
    assert "needs no converting" in convoy.refusal("eval", "bytes", "--data", "floats.h5")


@pytest.mark.parametrize("is_data_gone", [False, True])
def test_pictures_are_refused_for_floats_of_another_range(convoy, job, tmp_path, is_data_gone):
    images = noise(96, 12, 12, 3)
    save(tmp_path / "in.png", images[0])
    for run, most in (("wide", 255), ("unit", 1)):
        split = {"images": images.astype("f4") * most / 255, "labels": np.arange(96) % 4}
        write_arrays(tmp_path / f"{run}.h5", train=split)
        data = [f"data.train={run}.h5", f"data.eval={run}.h5"]
        convoy.train(job, run, *data, f"data.mean={most / 2}", "train.steps=1")
        if is_data_gone:
            (tmp_path / f"{run}.h5").unlink()
    assert "another range" in convoy("predict", "wide", "in.png", status=2).stderr
    assert ("warning" in convoy("predict", "unit", "in.png").stderr) == is_data_gone
    np.save(tmp_path / "in.npy", images[0].astype("f4"))
    assert "warning" not in convoy("predict", "wide", "in.npy").stderr


BYTES, OTHER = noise(20, 6, 8), noise(10, 6, 8, seed=1)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (BYTES, OTHER / 255),
        (BYTES / 255, OTHER.astype("i8")),
        (BYTES.astype("f4"), (OTHER - 128.0) / 64),
        (BYTES.astype("u2") * 257, OTHER),
        (BYTES % 2 * 255, OTHER % 2),
        (BYTES * 16.1, OTHER / 255),
    ],
)
@pytest.mark.parametrize("name", ["in.npz", "in.h5"])
def test_splits_on_two_scales_are_refused(convoy, out, tmp_path, name, train, test):
    np.savez(tmp_path / "in.npz", X_train=train, X_test=test)
    write_arrays(tmp_path / "in.h5", train={"images": train}, test={"images": test})
    assert "the images are on two scales" in convoy.refusal("convert", name, "-o", out)
    convoy("convert", name, "-o", out, "--z-score")


def test_files_on_two_scales_are_refused_but_types_may_differ(convoy, source, out):
    np.save(source / "1.npy", BYTES[0])
    np.save(source / "2.npy", BYTES[1] / 255)
    assert "2.npy" in convoy.refusal("convert", source, "-o", out)
    np.save(source / "2.npy", BYTES[1] + 0.25)
    convoy("convert", source, "-o", out)
    assert np.array_equal(images_in(out), [BYTES[0], BYTES[1] + 0.25])


def train_on_reals(convoy, tmp_path, scale):
    """Returns the first image, which is also saved as picture.png and, as trained on, reals.npy."""
    images = noise(32, 8, 8)
    np.savez(tmp_path / "in.npz", X=scale(images.astype("f4")), y=np.arange(32) % 2)
    convoy("convert", "in.npz", "-o", "data.h5")
    convoy("new", "fashion", "--data", "data.h5", "-o", "job.toml")
    convoy.train("job.toml", "run", "train.epochs=1")
    save(tmp_path / "picture.png", images[0])
    np.save(tmp_path / "reals.npy", scale(images[0].astype("f4")))
    return images[0]


@pytest.mark.parametrize("divisor", [1, 255])
def test_predict_brings_a_picture_to_the_scale_of_the_training_data(convoy, tmp_path, divisor):
    train_on_reals(convoy, tmp_path, lambda images: images / divisor)
    convoy("predict", "run", "picture.png", "reals.npy", "-o", "answers.h5")
    with h5py.File(tmp_path / "answers.h5") as file:
        assert file["logits"][0] == pytest.approx(file["logits"][1], abs=1e-4)


@pytest.mark.parametrize(
    ("factor", "shift", "name"),
    [(1 / 255, 0, "bytes.npy"), (2 / 255, -1, "picture.png"), (16, 0, "picture.png")],
)
def test_predict_refuses_a_file_on_another_scale(convoy, tmp_path, factor, shift, name):
    np.save(tmp_path / "bytes.npy", train_on_reals(convoy, tmp_path, lambda x: x * factor + shift))
    assert "the model was trained on" in convoy("predict", "run", name, status=2).stderr
    convoy("predict", "run", "reals.npy")
