"""Signals of one axis, from `convert` to `predict`."""

import tomllib

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import contents, noise
from support import read_safetensors, write_arrays

SIGNALS = np.random.default_rng(0).integers(-300, 300, (8, 32, 3))
LABELS = np.arange(8) % 2
JOB = """
data = { train = "s.h5", std = [100, 200, 300] }
optimizer = { type = "sgd", lr = 0.1 }
train = { steps = 3, batch = 8, micro_batch = 4 }
networks.model.layers = [
  { type = "conv", channels = 4, kernel = 5, name = "conv" },
  { type = "batch_norm" },
  { type = "relu" },
  { type = "max_pool", kernel = 2 },
  { type = "gru", units = 4 },
  { type = "group_norm", groups = 2 },
  { type = "global_avg_pool" },
  { type = "dense", units = 2 },
]
"""


@pytest.mark.parametrize(
    ("stored", "flags", "expected"),
    [
        (SIGNALS, [], SIGNALS),
        (SIGNALS.swapaxes(1, 2), [], SIGNALS),
        (SIGNALS[:, :6].swapaxes(1, 2), ["--layout", "ncw"], SIGNALS[:, :6]),
        (SIGNALS[..., 0], ["--layout", "nw"], SIGNALS[..., :1]),
    ],
    ids=["nwc", "ncw", "short", "nw"],
)
def test_arrays_become_signals_with_channels_last(convoy, tmp_path, out, stored, flags, expected):
    np.savez(tmp_path / "in.npz", x=stored, y=LABELS)
    write_arrays(tmp_path / "in.h5", train={"x": stored, "y": LABELS})
    for source in ("in.npz", "in.h5"):
        convoy("convert", source, "-o", out, "--force", *flags)
        assert_array_equal(contents(out)["train/images"], expected)
        assert_array_equal(contents(out)["train/labels"], LABELS)


def test_a_table_may_hold_a_signal_on_each_line(convoy, tmp_path, out):
    np.savetxt(tmp_path / "s.csv", np.c_[SIGNALS[..., 0], LABELS], delimiter=",")
    convoy("convert", "s.csv", "-o", out, "--layout", "nw", "--label-column", 33)
    assert_array_equal(contents(out)["train/images"], SIGNALS[..., :1])


@pytest.fixture
def signal_job(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    write_arrays(tmp_path / "s.h5", train={"images": SIGNALS, "labels": LABELS})
    with h5py.File(tmp_path / "s.h5", "a") as file:
        file["train/images"].attrs["layout"] = "nwc"
    return "job.toml"


def test_both_engines_learn_the_same_conv1d_filter(convoy, gpu, signal_job, tmp_path):
    convoy.train(signal_job, "cpu")
    convoy.train(signal_job, "gpu", device="cuda", env=gpu())
    filters = []
    for run in ("cpu", "gpu"):
        convoy("export", run, "-o", f"{run}.safetensors")
        filters.append(read_safetensors(tmp_path / f"{run}.safetensors")["conv.weight"])
    assert filters[0].shape == (4, 3, 5)
    assert_allclose(*filters, atol=1e-4)


def test_signals_train_and_predict_alike_in_either_layout(convoy, signal_job, tmp_path):
    write_arrays(tmp_path / "first.h5", train={"x": SIGNALS.swapaxes(1, 2), "y": LABELS})
    augment = "data.augment={crop=28, flip=true, noise={std=0.1}}"
    last = convoy.train(signal_job, "last", augment)
    first = convoy.train(signal_job, "first", augment, "data.train={file='first.h5',layout='ncw'}")
    assert last["weights_hash"] == first["weights_hash"]

    np.save(tmp_path / "x.npy", SIGNALS.swapaxes(1, 2))
    np.save(tmp_path / "one.npy", SIGNALS[0])
    logits = []
    for name in ("first.h5", "x.npy", "one.npy"):
        convoy("predict", "first", name, "-o", "p.h5", "--force")
        logits.append(contents(tmp_path / "p.h5")["logits"])
    assert logits[0] == logits[1]
    assert logits[0][:1] == logits[2]


@pytest.mark.parametrize(("shape", "layout"), [((3, 200), "ncw"), ((200,), "nw")])
def test_the_template_finds_the_layout_and_the_depth(convoy, tmp_path, shape, layout):
    random = np.random.default_rng(0)
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file.update(X=random.normal(size=(16, *shape)), y=random.normal(size=16))
    job = tomllib.loads(convoy("new", "signal", "--data", "s.h5").stdout)
    assert job["data"]["train"]["layout"] == layout
    assert [layer["type"] for layer in job["networks"]["model"]["layers"]].count("stage") == 5


def test_a_template_for_other_samples_names_the_right_one(convoy, signal_job, tmp_path):
    assert "use the template signal" in convoy.refusal("new", "cifar10", "--data", "s.h5")
    write_arrays(tmp_path / "i.h5", train={"images": noise(8, 9, 9), "labels": LABELS})
    for template in ("table", "signal"):
        assert "use the template cifar10" in convoy.refusal("new", template, "--data", "i.h5")
