"""convoy new."""

import math
import tomllib

import h5py
import numpy as np
import pytest
from pictures import noise, save
from support import ROOT, read_safetensors, write_arrays

TEMPLATES = sorted(path.stem for path in ROOT.glob("jobs/*.toml"))
TEXT_TEMPLATES = ["gpt", "llama", "shakespeare", "words"]
# test_feature_tables.py and test_signal_data.py have the last two.
IMAGE_TEMPLATES = sorted(set(TEMPLATES) - {*TEXT_TEMPLATES, "table", "signal"})


def write_rich_dataset(path, shape, dtype=np.uint8):
    """With all that any template reads, and five classes."""
    splits = {}
    for split, rows in {"train": 10, "val": 3}.items():
        splits[split] = {
            "images": noise(rows, *shape).astype(dtype),
            "labels": np.arange(rows) % 5,
            "targets": noise(rows, 3) % 2 * 1.0,
            "masks": noise(rows, *shape[:-1]) % 5,
            "captions": np.array(["a b"] * rows, h5py.string_dtype()),
        }
    write_arrays(path, **splits)


def new_job(convoy, *words):
    convoy("new", *words, "-o", "job.toml", "--force")
    return tomllib.loads((convoy.folder / "job.toml").read_text())


@pytest.mark.parametrize("template", IMAGE_TEMPLATES)
def test_each_template_fits_images_volumes_and_floats(convoy, tmp_path, template):
    for shape, dtype in [((70, 66, 1), np.uint8), ((16, 18, 16, 2), np.float32)]:
        write_rich_dataset(tmp_path / "data.h5", shape, dtype)
        convoy("new", template, "--data", "data.h5")  # It builds the model that it prints.
    write_rich_dataset(tmp_path / "data.h5", (22, 37, 3))
    new_job(convoy, template, "--data", "data.h5")
    summary = convoy.train("job.toml", "run", "train.steps=1", threads=2)
    assert math.isfinite(summary["eval"]["loss"])


@pytest.mark.parametrize("template", TEXT_TEMPLATES)
def test_text_templates_fit_a_short_text(convoy, tmp_path, template):
    (tmp_path / "a.txt").write_text("to be or not to be\n" * 60)
    convoy("convert", "a.txt", "-o", "text.h5", "--val-fraction", 0.2)
    new_job(convoy, template, "--data", "text.h5")
    assert math.isfinite(convoy.train("job.toml", "run", "train.steps=1")["eval"]["loss"])


@pytest.fixture
def photos(convoy, tmp_path):
    for label, name in enumerate(["cat", "dog", "owl"]):
        for i in range(10):
            save(tmp_path / f"photos/{name}/{i}.png", noise(72, 72, 3, seed=i) // (1 + label))
    convoy("convert", "photos", "-o", "${a}.h5", "--val-fraction", 0.2, "--test-fraction", 0.1)
    return tmp_path / "${a}.h5"


def test_head_normalisation_and_splits_are_filled_in(convoy, photos):
    job = new_job(convoy, "resnet50", "--data", photos)
    with h5py.File(photos) as file:
        pixels = file["train/images"][:].reshape(-1, 3) / 255
    assert job["data"]["mean"] == pytest.approx(pixels.mean(0), abs=1e-3)
    assert job["data"]["std"] == pytest.approx(pixels.std(0), abs=1e-3)
    splits = [job["data"][key] for key in ("train", "eval", "test")]
    assert splits == ["$${a}.h5:train", "$${a}.h5:val", "$${a}.h5:test"]
    assert job["networks"]["model"]["layers"][-1] == {"type": "dense", "units": 3, "name": "fc"}
    assert "top_k" not in job["task"]
    # torchvision's has 25,557,032, with 1,000 classes.
    assert convoy.json("plan", "job.toml")["parameters"] == 25_557_032 - 997 * 2049

    printed = tomllib.loads(convoy("new", "fashion", "--data", photos.name).stdout)
    assert printed["data"]["train"] == f"{photos.parent}/$${{a}}.h5:train"


def test_folds_and_void_masks_are_recognised(convoy, photos, tmp_path):
    convoy("convert", "photos", "-o", "folds.h5", "--folds", 3)
    assert new_job(convoy, "cifar10", "--data", "folds.h5")["data"]["fold"] == 0
    masks = np.where(noise(8, 8, 8) < 40, 255, noise(8, 8, 8, seed=1) % 3)
    write_arrays(tmp_path / "masks.h5", train={"images": noise(8, 8, 8, 1), "masks": masks})
    job = new_job(convoy, "unet", "--data", "masks.h5")
    assert job["task"]["ignore_index"] == 255
    assert job["networks"]["model"]["layers"][-1]["channels"] == 3


def exported(convoy, run):
    convoy("export", run, "-o", "weights.safetensors")
    return read_safetensors(convoy.folder / "weights.safetensors")


def test_init_replaces_the_head_unless_the_classes_are_the_same(convoy, photos, tmp_path):
    first = new_job(convoy, "cifar10", "--data", photos)
    convoy.train("job.toml", "base", "train.steps=1")
    same = new_job(convoy, "cifar10", "--data", photos, "--init", "base")
    assert "init" not in same["networks"]["model"]["layers"][-1]

    (tmp_path / "photos/owl").rename(tmp_path / "gone")
    convoy("convert", "photos", "-o", "two.h5")
    job = new_job(convoy, "cifar10", "--data", "two.h5", "--init", "base")
    assert job["networks"]["model"]["layers"][-1]["init"] is False
    assert job["data"]["mean"] == first["data"]["mean"]
    convoy.train("job.toml", "tuned", "train.steps=1")
    before, after = (exported(convoy, run) for run in ("base", "tuned"))
    kept = {name for name in before if np.array_equal(before[name], after[name])}
    assert kept == {name for name in before if before[name].ndim == 1} - {"head.bias"}
    result = convoy("new", "resnet18", "--data", "two.h5", "--init", "base", status=2)
    assert "layer1.0.conv1.weight (64x64x3x3) is missing" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes a template: autoencoder"),
        (["resnet", "--data", "data.h5"], "did you mean 'resnet18'"),
        (["fashion"], "needs a value for --data"),
        (["fashion", "--data", "absent.h5"], "absent.h5"),
        (["fashion", "--data", "data.h5", "-o", "data.h5"], "data.h5 exists"),
        (["fashion", "--data", "data.h5", "--device", "gpu"], "did you mean 'cuda'"),
        (["unet", "--data", "data.h5"], "has no array"),
        (["inpaint", "--data", "data.h5"], "needs sides of 16 or more"),
        (["shakespeare", "--data", "data.h5"], "cannot fit shakespeare to data.h5"),
    ],
)
def test_bad_input_is_refused(convoy, tmp_path, words, message):
    write_arrays(tmp_path / "data.h5", train={"images": noise(4, 8, 8, 1), "labels": [0, 1, 0, 1]})
    result = convoy("new", *words, status=2)
    assert message in result.stderr
    assert result.stdout == ""
