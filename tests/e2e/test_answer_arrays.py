"""Targets and masks follow their images' layout, and class names go only to their own outputs."""

import h5py
import numpy as np
import pytest
from pictures import noise
from support import sets, write_arrays

JOB = """
networks.model.layers = [{ type = "conv", channels = 4, kernel = 1 }]
optimizer = { type = "sgd", lr = 0.1 }
train = { steps = 3, batch = 4 }
data.shuffle = false
"""
FLAT = "networks.model.layers=[{type='flatten'},{type='dense',units=3}]"


def stored_as(array, layout):
    """From channels last. An array without channels takes the layout's other axes."""
    own = "ndhwc" if "d" in layout else "nhwc"
    own = own[: array.ndim]
    return np.einsum(f"{own}->{''.join(axis for axis in layout if axis in own)}", array)


@pytest.mark.parametrize(
    ("task", "layout", "positions", "channels", "stride"),
    [
        ("regress", "nchw", (4, 4), 4, 1),
        ("regress", "nchw", (6, 8), 1, 1),
        ("regress", "nchw", (8, 8), 2, 2),
        ("regress", "ncdhw", (4, 4, 4), 4, 1),
        ("regress", "cwhn", (4, 4), 4, 1),
        ("segment", "ncwh", (4, 4), 4, 1),
        ("segment", "hwcn", (6, 8), 3, 1),
    ],
)
def test_any_layout_trains_as_channels_last_does(
    convoy, tmp_path, task, layout, positions, channels, stride
):
    images = noise(12, *positions, channels)
    answers = noise(12, *(side // stride for side in positions), 4, seed=1)
    name, answers = (
        ("targets", answers / 255) if task == "regress" else ("masks", answers[..., 0] % 4)
    )
    (tmp_path / "job.toml").write_text(JOB)
    hashes = []
    for order in ("ndhwc" if "d" in layout else "nhwc", layout):
        arrays = {"images": stored_as(images, order), name: stored_as(answers, order)}
        write_arrays(tmp_path / f"{order}.h5", train=arrays)
        settings = [f"data.train={{file='{order}.h5',layout='{order}'}}", f"task.type={task}"]
        settings.append(f"networks.model.0.stride={stride}")
        hashes.append(convoy.train("job.toml", order, *settings)["weights_hash"])
    assert hashes[0] == hashes[1]


def write_classes(path, classes, **arrays):
    write_arrays(path, train={"images": noise(8, 4, 4, 1)} | arrays)
    with h5py.File(path, "a") as file:
        file["classes"] = list(classes)


TAGS = noise(8, 3) % 2 * 1.0
MULTI_LABEL = [FLAT, "task.multi_label=true"]
SEGMENT = ["task.type=segment", "networks.model.0.channels=3"]


@pytest.mark.parametrize(
    ("classes", "arrays", "settings"),
    [
        ("abcde", {"targets": TAGS}, MULTI_LABEL),
        ("ab", {"targets": TAGS}, MULTI_LABEL),
        ("abc", {"targets": TAGS, "labels": np.arange(8) % 3}, MULTI_LABEL),
        ("abc", {"masks": noise(8, 4, 4) % 3, "labels": np.arange(8) % 3}, SEGMENT),
        (
            "abcde",
            {"coarse": np.arange(8) % 3, "labels": np.arange(8) % 5},
            [FLAT, "data.train={file='data.h5',labels='/train/coarse'}"],
        ),
    ],
)
def test_names_of_other_classes_are_not_used(convoy, tmp_path, classes, arrays, settings):
    write_classes(tmp_path / "data.h5", classes, **arrays)
    (tmp_path / "job.toml").write_text(JOB + "data.train = 'data.h5'")
    convoy.train("job.toml", "run", *settings)
    data = settings[-1].removeprefix("data.train=") if "coarse" in arrays else "data.h5"
    scored = convoy.json("eval", "run", "--data", data)
    assert [entry["name"] for entry in scored["classes"]] == ["0", "1", "2"]


def test_targets_keep_their_own_names_and_their_order(convoy, tmp_path):
    write_classes(tmp_path / "data.h5", "abc", targets=TAGS)
    write_classes(tmp_path / "other.h5", "bac", targets=TAGS)
    (tmp_path / "job.toml").write_text(JOB + "data.train = 'data.h5'")
    convoy.train("job.toml", "run", *MULTI_LABEL)
    scored = convoy.json("eval", "run", "--data", "data.h5")
    assert [entry["name"] for entry in scored["classes"]] == ["a", "b", "c"]
    assert "in another order" in convoy.refusal("eval", "run", "--data", "other.h5")
    flags = sets(*MULTI_LABEL, "data.eval=other.h5")
    assert "in another order" in convoy.refusal("plan", "job.toml", *flags)
