"""The Python package writes datasets from arrays, and predicts arrays."""

import tracemalloc

import h5py
import numpy as np
import pytest
from support import stray_files

ROWS = 24
LABELS = np.arange(ROWS) % 3


def values(*shape, dtype="float32"):
    noise = np.random.default_rng(0).uniform(0, 200, (ROWS, *shape))
    return noise.astype(dtype)


def stored(name, path="data.h5"):
    with h5py.File(path) as file:
        array = file[name]
        return list(array.asstr()) if array.dtype.kind in "OS" else array[...]


@pytest.mark.parametrize(
    "shape", [(64,), (2, 9), (3, 3, 3), (3, 5, 7), (8, 8, 8), (16, 5, 6), (2, 5, 6, 7)], ids=str
)
def test_channels_come_first(package, tmp_path, shape):
    inputs = values(*shape, dtype="float64")
    package.write_dataset("data.h5", inputs, LABELS)
    assert np.array_equal(stored("train/images"), np.moveaxis(inputs, 1, -1).astype("float32"))
    assert np.array_equal(stored("train/labels"), LABELS)
    assert stray_files(tmp_path) == []


@pytest.mark.parametrize(
    ("shape", "layout", "order"),
    [((8, 9, 3), "nhwc", (0, 1, 2, 3)), ((8, 8), "ncw", (0, 2, 1)), ((50, 3), "nwc", (0, 1, 2))],
)
def test_a_shape_that_suggests_another_order_needs_a_layout(package, shape, layout, order):
    with pytest.raises(ValueError, match=f"layout='{layout}'"):
        package.write_dataset("data.h5", values(*shape), LABELS)
    package.write_dataset("data.h5", values(*shape), LABELS, layout=layout)
    assert np.array_equal(stored("train/images"), values(*shape).transpose(order))


@pytest.mark.parametrize(
    ("given", "kept"),
    [("uint8", "uint8"), (">u2", "uint16"), ("int64", "float32"), ("bool", "float32")],
)
def test_only_unsigned_pixels_are_stored_for_scaling(package, given, kept):
    inputs = np.asfortranarray(values(1, 6, 5, dtype=given))
    package.write_dataset("data.h5", inputs)
    assert stored("train/images").dtype == kept
    assert np.array_equal(stored("train/images")[..., 0], inputs[:, 0])


def test_splits_class_names_and_groups(package, tmp_path):
    for name in ("labels", "inputs", "groups"):  # The arrays' names are not taken for these.
        (tmp_path / name).mkdir()
    images = values(6, 7, dtype="uint8")
    classes = ["zebra", "ant, red", "é", "unused"]
    package.write_dataset(
        "data.h5",
        {"train": images, "test": 255 - images[:5], "new": images[:2] // 2},
        {"train": LABELS.tolist(), "test": LABELS[:5]},
        groups={"train": np.arange(ROWS) // 6},
        classes=classes,
        val_fraction=0.25,
    )
    assert stored("classes") == classes
    assert np.array_equal(stored("test/images")[..., 0], 255 - images[:5])
    assert np.array_equal(stored("test/labels"), LABELS[:5])
    assert (len(stored("val/labels")), len(set(stored("val/groups")))) == (6, 1)
    assert len(stored("new/images")) == 2

    names = np.array(classes, object)[LABELS]
    package.write_dataset("named.h5", images, names, classes=classes)
    assert np.array_equal(stored("train/labels", "named.h5"), LABELS)


def test_targets_several_labels_and_masks(package):
    images = values(2, 6, 6)
    package.write_dataset("ages.h5", images, targets=LABELS, classes=["age"])
    assert np.array_equal(stored("train/targets", "ages.h5")[:, 0], LABELS)
    assert stored("classes", "ages.h5") == ["age"]

    tags = values(3) > 80
    package.write_dataset("tags.h5", images, tags, classes=["a", "b", "c"])
    assert np.array_equal(stored("train/targets", "tags.h5"), tags)
    with h5py.File("tags.h5") as file:
        assert file["train/targets"].attrs["kind"] == "labels"

    masks = (images[:, 0] > 100).astype("int64")
    package.write_dataset("masks.h5", images, masks=masks, classes=["sea", "land"])
    assert np.array_equal(stored("train/masks", "masks.h5"), masks)
    assert stored("classes", "masks.h5") == ["sea", "land"]


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        (values(2, 6, 6), values(6, 6, 6)),
        (values(2, 6, 6), values(3, 3, 5)),
        (values(6, 6, dtype="uint8"), values(6, 6, 6)),
        (values(4, 20), values(4, 4)),
        (values(5), values(3, 3)),
    ],
    ids=["field", "other size", "grey", "forecast", "matrix"],
)
def test_targets_have_their_channels_first_too(package, inputs, targets):
    package.write_dataset("data.h5", inputs, targets=targets)
    assert np.array_equal(stored("train/targets"), np.moveaxis(targets, 1, -1))
    is_grey = inputs.dtype == np.uint8
    expected = inputs[..., None] if is_grey else np.moveaxis(inputs, 1, -1)
    assert np.array_equal(stored("train/images"), expected)


def test_a_map_without_channels_must_have_the_inputs_size(package):
    package.write_dataset("data.h5", values(2, 6, 6), targets=values(6, 6))
    assert np.array_equal(stored("train/targets"), values(6, 6))
    with pytest.raises(ValueError, match="no map of the inputs' size"):
        package.write_dataset("other.h5", values(2, 6, 6), targets=values(3, 3))


def test_named_arrays_stay_as_they_are(package):
    inputs, steps = values(3, 4, 5), np.arange(ROWS)
    arrays = {
        "inputs": {"train": inputs, "test": inputs[:2]},
        "t": {"train": steps, "test": [7, 8]},
    }
    package.write_dataset("data.h5", arrays=arrays)
    assert np.array_equal(stored("train/arrays/inputs"), inputs)
    assert stored("test/arrays/t").tolist() == [7, 8]
    package.write_dataset("parts.h5", arrays={"t": steps}, groups=steps // 6, val_fraction=0.25)
    assert np.bincount(stored("val/arrays/t", "parts.h5") // 6).max() == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": LABELS[1:]}, "has 24 inputs, but 23 labels"),
        ({"labels": {"test": LABELS}}, "the split 'test' has no inputs"),
        ({"labels": LABELS, "targets": LABELS}, "at most one of"),
        ({"labels": LABELS - 1}, "^row 0 of train/labels.npy has the label -1"),
        ({"labels": LABELS, "classes": ["a", "b"]}, "has the label 2"),
        ({"labels": LABELS, "classes": ["a", "b", "a"]}, "'a' is empty or repeated"),
        ({"labels": ["cat", "dog"] * 12, "classes": ["cat"]}, "'dog', which classes.txt does not"),
        ({"targets": values(2), "classes": ["a"]}, "1 name, but a row has 2 targets"),
        ({"targets": values(2) * 1j}, "no complex numbers"),
    ],
)
def test_a_refusal_leaves_nothing_behind(package, tmp_path, arguments, message):
    with pytest.raises((package.ConvoyError, ValueError, TypeError), match=message):
        package.write_dataset("data.h5", values(4), **arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_large_array_is_spooled_beside_the_output_in_blocks(package, tmp_path):
    class Rows:
        """As an h5py dataset, it gives only the rows that are asked for."""

        shape, dtype = (160, 1, 512, 512), np.dtype("uint8")

        def __len__(self):
            return self.shape[0]

        def __getitem__(self, rows):
            beside.update(stray_files(tmp_path / "out"))
            numbers = np.arange(len(self), dtype="uint8")[rows]
            return np.tile(numbers[:, None, None, None], self.shape[1:])

    beside = set()
    tracemalloc.start()
    package.write_dataset("out/data.h5", Rows())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20
    assert (len(beside), stray_files(tmp_path)) == (1, [])
    assert np.array_equal(stored("train/images", "out/data.h5")[:, -1, -1, 0], np.arange(160))


def train(package, tmp_path, task, *layers):
    (tmp_path / "job.toml").write_text(f"""
        data.train = "data.h5:train"
        task.type = "{task}"
        networks.model.layers = [{", ".join(layers)}]
        optimizer.type = "adam"
        train = {{ steps = 2, batch = 8 }}""")
    return package.train("job.toml", device="cpu")["run"]


CONV = '{ type = "conv", channels = 3, kernel = 3, padding = 1 }'
HEAD = ['{ type = "flatten" }', '{ type = "dense", units = 3 }']


@pytest.mark.parametrize(
    ("inputs", "answers", "task", "layers", "name"),
    [
        (values(8, 8, 8), {"labels": LABELS}, "classify", [CONV, *HEAD], "logits"),
        (values(9, 9, dtype="uint8"), {"labels": LABELS, "size": 6}, "classify", HEAD, "logits"),
        (values(5), {"targets": values(3) / 99}, "regress", HEAD[1:], "values"),
        (values(2, 9), {"targets": values(3) / 99}, "regress", HEAD, "values"),
        (values(6, 5, 7), {"targets": values(3, 5, 7) / 99}, "regress", [CONV], "values"),
        (values(6, 5, 7), {"masks": values(5, 7, dtype="int64") % 3}, "segment", [CONV], "masks"),
        (values(1, 5, 7), {"masks": values(1, 5, 7) > 90}, "segment", [CONV], "masks"),
    ],
    ids=["images", "scaled", "table", "signals", "fields", "masks", "binary masks"],
)
def test_an_array_is_predicted_as_its_dataset_is(
    package, tmp_path, inputs, answers, task, layers, name
):
    package.write_dataset("data.h5", inputs, **answers)
    run = train(package, tmp_path, task, *layers)
    package.predict(run, "data.h5:train", output="all.h5")
    expected = stored(name, "all.h5")
    assert expected[0].tolist() != expected[1].tolist()
    in_pytorchs_order = expected if name == "masks" else np.moveaxis(expected, -1, 1)
    assert np.array_equal(package.predict(run, inputs), in_pytorchs_order)
    package.predict(run, inputs, output="again.h5")
    assert np.array_equal(stored(name, "again.h5"), expected)


def test_arrays_that_a_model_cannot_take_are_refused(package, convoy, tmp_path):
    images = values(3, 6, 6, dtype="uint8")
    package.write_dataset("data.h5", images, LABELS)
    run = train(package, tmp_path, "classify", *HEAD)
    for inputs, message in [
        (images / 255, "row 0 of inputs.npy: it holds 6x6x3 float32, but the model takes 6x6x3 u"),
        (images[0, 0], "with an axis for the samples"),
        (images[:0], "empty"),
    ]:
        with pytest.raises(package.ConvoyError, match=message):
            package.predict(run, inputs)

    np.save("columns.npy", np.asfortranarray(images))
    np.save("cut.npy", images)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-1])
    for name, message in [("columns.npy", "Fortran"), ("cut.npy", "truncated"), (".", "single")]:
        assert message in convoy.refusal("predict", run, name, "--layout", "nchw")


def test_a_skipped_row_is_nan(package, tmp_path):
    images = values(3, 6, 6)
    package.write_dataset("data.h5", images, LABELS)
    run = train(package, tmp_path, "classify", *HEAD)
    images[5, 0, 0, 0] = np.nan
    is_nan = np.isnan(package.predict(run, images, skip_bad=True))
    assert np.array_equal(is_nan, np.tile(np.arange(ROWS)[:, None] == 5, 3))
