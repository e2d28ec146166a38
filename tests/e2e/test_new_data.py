"""`convoy new` on datasets and weights that are not laid out as `convert` would."""

import tomllib

import h5py
import numpy as np
import pytest
from pictures import noise
from support import write_arrays, write_dataset


def new_data(convoy, *words):
    convoy("new", "fashion", *words, "-o", "job.toml", "--force")
    return tomllib.loads((convoy.folder / "job.toml").read_text())["data"]


def sources_in(data):
    return [data.get(key) for key in ("train", "eval", "test")]


def test_splits_go_by_what_their_names_say(convoy, tmp_path):
    write_dataset(tmp_path / "a.h5", train2017=16, val2017=4, test2017=4)
    expected = ["a.h5:train2017", "a.h5:val2017", "a.h5:test2017"]
    assert sources_in(new_data(convoy, "--data", "a.h5")) == expected
    assert sources_in(new_data(convoy, "--data", "a.h5:train2017")) == expected
    with h5py.File(tmp_path / "a.h5", "a") as file:
        del file["test2017/labels"]
    assert sources_in(new_data(convoy, "--data", "a.h5")) == [*expected[:2], None]


def test_the_advice_on_several_training_splits_works(convoy, tmp_path):
    write_dataset(tmp_path / "a.h5", train2014=8, train2017=16, val2014=4, val2017=4)
    advice = convoy.refusal("new", "fashion", "--data", "a.h5").rpartition("as in ")[2]
    assert sources_in(new_data(convoy, *advice.split())) == ["a.h5:train2014", "a.h5:val2014", None]
    assert new_data(convoy, "--data", "a.h5:train2017")["eval"] == "a.h5:val2017"


def test_arrays_can_be_named_as_the_message_says(convoy, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for split, rows in {"train": 16, "val": 6}.items():
            file[f"x_{split}"], file[f"depth_{split}"] = noise(rows, 8, 8, 8), noise(rows, 8, 8)
            file[f"y_{split}"], file[f"age_{split}"] = np.arange(rows) % 3 + 1, np.arange(rows)
    assert "--inputs and --labels" in convoy.refusal("new", "fashion", "--data", "a.h5")
    flags = ["--inputs", "/x_train", "--labels", "/y_train", "--layout", "nchw", "--first-label", 1]
    named = {"inputs": "/x_val", "labels": "/y_val", "layout": "nchw", "first_label": 1}
    assert new_data(convoy, "--data", "a.h5", *flags)["eval"] == {"file": "a.h5"} | named
    assert convoy.json("plan", "job.toml")["layers"][-1]["shape"] == [3]
    assert convoy.train("job.toml", "run", "train.steps=1")["eval"]["samples"] == 6


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_grey_images_meet_colour_weights_as_three_equal_channels(convoy, tmp_path, on_device):
    grey = noise(16, 8, 8, 1)
    labels = np.arange(16) % 4
    write_dataset(tmp_path / "photos.h5", (8, 8, 3), train=16)
    write_arrays(tmp_path / "grey.h5", train={"images": grey, "labels": labels})
    write_arrays(tmp_path / "rgb.h5", train={"images": grey.repeat(3, -1), "labels": labels})
    new_data(convoy, "--data", "photos.h5")
    convoy.train("job.toml", "base", "train.steps=1")
    tuned = []
    for name in ("grey", "rgb"):
        new_data(convoy, "--data", f"{name}.h5", "--init", "base", "--device", "cpu")
        convoy.train("job.toml", name, "train.steps=1", **on_device)
        scores = convoy.json("eval", name, "--data", f"{name}.h5", "--device", "cpu")
        tuned.append(scores["loss"])
    assert tuned[0] == pytest.approx(tuned[1], rel=1e-3)


def test_colour_images_with_grey_weights_are_refused_with_the_fix(convoy, tmp_path):
    write_dataset(tmp_path / "grey.h5", (8, 8, 1), train=16)
    write_dataset(tmp_path / "photos.h5", (8, 8, 3), train=16)
    new_data(convoy, "--data", "grey.h5")
    convoy.train("job.toml", "base", "train.steps=1")
    message = convoy.refusal("new", "fashion", "--data", "photos.h5", "--init", "base")
    assert "--channels 1" in message
