"""Targets with values at each position, from arrays to predictions."""

import h5py
import numpy as np
import pytest

ROWS = 12


def make_arrays(sides, channels, rows=ROWS):
    """Inputs of three channels and fields, channels last. Both show their row's number."""
    random = np.random.default_rng(0)
    numbers = np.arange(rows).reshape(-1, *[1] * (len(sides) + 1))
    inputs = (random.random((rows, *sides, 3)) / 2 + numbers).astype("f4")
    fields = random.random((rows, *sides, channels or 1)) + 1000 * numbers
    return inputs, fields if channels else fields[..., 0]


def channels_first(array):
    return np.moveaxis(array, -1, 1)


def save(folder, files):
    """Each file is a dict of arrays, or for .npy an array."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, content)
        elif path.suffix == ".npz":
            np.savez_compressed(path, **content)
        else:
            with h5py.File(path, "w") as file:
                file.update(content)


def check_rows(path, fields, splits):
    with h5py.File(path) as file:
        assert sorted(set(file) - {"classes"}) == splits
        seen = []
        for split in splits:
            assert "labels" not in file[split]
            images = file[split]["images"][:]
            rows = images.reshape(len(images), -1)[:, 0].astype(int)
            assert np.array_equal(file[split]["targets"], fields[rows])
            assert file[split]["targets"].attrs["kind"] in ("values", b"values")
            seen += list(rows)
    assert sorted(seen) == list(range(ROWS))


SOURCES = {
    "x and y": lambda x, y: ({"in.npz": {"x": x, "y": y, "time": np.arange(ROWS) / 7}}, []),
    "inputs and targets": lambda x, y: ({"in.npz": {"inputs": x, "targets": y}}, []),
    "a named array": lambda x, y: ({"in.npz": {"a": x, "u": y}}, ["--labels", "u"]),
    "a folder": lambda x, y: ({"in/x.npy": x, "in/y.npy": np.asfortranarray(y)}, []),
    "a file in the folder": lambda x, y: ({"in/a.npy": x, "in/u.npy": y}, ["--labels", "in/u.npy"]),
    "two npy": lambda x, y: ({"in.npy": x, "u.npy": y}, ["--labels", "u.npy"]),
    "npy and hdf5": lambda x, y: ({"in.npy": x, "u.h5": {"u": y}}, ["--labels", "u.h5"]),
    "hdf5": lambda x, y: ({"in.h5": {"X": x, "Y": y, "time": np.arange(ROWS) / 7}}, []),
    "a named hdf5 array": lambda x, y: ({"in.h5": {"a": x, "u": y}}, ["--labels", "/u"]),
    "hdf5 and npy": lambda x, y: ({"in.h5": {"a": x}, "u.npy": y}, ["--labels", "u.npy"]),
    "two hdf5": lambda x, y: (
        {"in.h5": {"a": x}, "b.h5": {"u": y, "v": -y}},
        ["--labels", "b.h5:/u"],
    ),
}
# The sides, the fields' channels or 0 for no such axis, and which of the two have channels first.
FORMS = [
    ((6, 8), 2, True, True),
    ((6, 8), 0, True, False),
    ((6, 6), 1, False, True),
    ((5, 6, 7), 2, True, False),
    ((5, 6, 7), 0, False, False),
]


@pytest.mark.parametrize("source", SOURCES)
def test_fields_follow_their_rows(convoy, tmp_path, source):
    for sides, channels, turns_inputs, turns_fields in FORMS:
        inputs, fields = make_arrays(sides, channels)
        files, flags = SOURCES[source](
            channels_first(inputs) if turns_inputs else inputs,
            channels_first(fields) if turns_fields else fields,
        )
        save(tmp_path, files)
        path = next(iter(files)).split("/")[0]
        convoy("convert", path, "-o", "out.h5", "--force", "--folds", 2, "--threads", 1, *flags)
        check_rows(tmp_path / "out.h5", fields, ["fold0", "fold1"])


@pytest.mark.parametrize(
    ("name", "arrays", "flags"),
    [
        ("in.npz", ["x_train", "y_train", "x_test", "y_test"], []),
        ("in.npz", ["inputs_train", "u_train", "inputs_test", "u_test"], ["--labels", "u"]),
        ("in.h5", ["train/a", "train/u", "test/a", "test/u"], ["--labels", "/train/u"]),
        ("in.h5", ["train/images", "train/y", "test/images", "test/y"], []),
    ],
)
def test_each_split_gets_its_own_fields(convoy, tmp_path, name, arrays, flags):
    inputs, fields = make_arrays((6, 8), 2)
    parts = [inputs[:6], fields[:6], inputs[6:], fields[6:]]
    save(tmp_path, {name: dict(zip(arrays, parts, strict=True))})
    convoy("convert", name, "-o", "out.h5", *flags)
    check_rows(tmp_path / "out.h5", fields, ["test", "train"])


@pytest.mark.parametrize("name", ["in.npz", "in.h5"])
def test_doubt_names_the_flag(convoy, tmp_path, name):
    inputs, fields = make_arrays((6, 8), 0)

    def refusal(arrays, *flags):
        save(tmp_path, {name: arrays, "other.npy": fields[:, :5]})
        return convoy.refusal("convert", name, "-o", "out.h5", *flags)

    assert "--labels" in refusal({"a": inputs, "u": fields})
    assert "For targets, give --labels y" in refusal({"x": inputs, "y": fields.astype("u2")})
    assert "for each" in refusal({"a": inputs, "u": fields[1:]}, "--labels", "u")
    assert "do not line up with the images" in refusal({"a": inputs}, "--labels", "other.npy")


def test_whole_numbers_called_labels_are_masks(convoy, tmp_path):
    inputs, fields = make_arrays((6, 8), 0)
    save(tmp_path, {"in.npz": {"image": inputs, "label": fields.astype("u2") % 3}})
    convoy("convert", "in.npz", "-o", "out.h5", "--labels", "label")
    with h5py.File(tmp_path / "out.h5") as file:
        assert set(file["train"]) == {"images", "masks"}


def test_a_u_net_learns_a_packed_field_with_gaps_in_its_own_units(convoy, tmp_path):
    inputs = np.random.default_rng(0).random((40, 1, 8, 8), "f4")
    kelvin = 280 + 10 * (inputs + np.roll(inputs, 1, -1))[:, 0]
    packed = np.round((kelvin - 290) * 100).astype("i2")
    packed[:, :2, :3] = -32767
    save(tmp_path, {"in.nc": {"forcing": inputs, "sst": packed}})
    with h5py.File(tmp_path / "in.nc", "a") as file:
        file["sst"].attrs.update(scale_factor=0.01, add_offset=290, _FillValue=np.int16(-32767))
    convoy("convert", "in.nc", "-o", "data.h5", "--labels", "/sst", "--val-fraction", 0.2)
    (tmp_path / "job.toml").write_text("""
        data = { train = "data.h5:train", eval = "data.h5:val", mean = 0.5, std = 0.3 }
        task = { type = "regress", standardize = true, loss = "huber" }
        networks.model.layers = [
          { type = "conv", channels = 4, kernel = 3, padding = 1, padding_mode = "circular" },
          { type = "max_pool", kernel = 2 },
          { type = "conv_transpose", channels = 4, kernel = 2, stride = 2, name = "up" },
          { type = "concat", from = [0, "up"] },
          { type = "conv", channels = 1, kernel = 1 }]
        optimizer = { type = "adam", lr = 0.03, schedule = "cosine" }
        train = { steps = 60, batch = 8, eval_every = 60 }
    """)
    convoy.train("job.toml", "run")
    [scored] = convoy.json("eval", "run")["targets"]
    convoy("predict", "run", "data.h5:val", "-o", "out.h5")
    with h5py.File(tmp_path / "data.h5") as data, h5py.File(tmp_path / "out.h5") as out:
        stored, values = data["val/targets"][:], out["values"][..., 0]
        assert list(out["classes"].asstr()) == ["sst"]
    known = stored != -32767
    truth = stored[known] / 100 + 290
    assert (scored["name"], scored["samples"]) == ("sst", known.sum())
    assert scored["mae"] == pytest.approx(np.abs(values[known] - truth).mean(), rel=1e-3)
    assert 1 - np.mean((values[known] - truth) ** 2) / truth.var() > 0.9


def test_patches_are_standardised_by_their_whole_cases(convoy, tmp_path):
    inputs, fields = make_arrays((5, 6, 7), 2)
    fields[:, :2, :, :, 0] = np.nan
    save(tmp_path, {"data.h5": {"x": channels_first(inputs), "y": channels_first(fields)}})
    (tmp_path / "job.toml").write_text("""
        data = { train = "data.h5", patch = { size = [2, 8, 2] } }
        task = { type = "regress", standardize = true }
        networks.model.layers = [{ type = "conv", channels = 2, kernel = 1 }]
        optimizer = { type = "adam" }
        train = { steps = 2, batch = 4 }
    """)
    convoy.train("job.toml", "run")
    values = fields.reshape(-1, 2)
    with h5py.File(tmp_path / "run/checkpoints/step-2.h5") as file:
        wanted = np.array([np.nanmean(values, 0), np.nanstd(values, 0)])
        assert file["state/target_scaling"][:] == pytest.approx(wanted, rel=1e-6)
    convoy("predict", "run", "data.h5", "-o", "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        errors = np.abs(file["values"][:].reshape(-1, 2) - values)
    scored = convoy.json("eval", "run", "--data", "data.h5")["targets"]
    assert [target["mae"] for target in scored] == pytest.approx(np.nanmean(errors, 0), rel=1e-4)
