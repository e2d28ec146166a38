"""Other people's HDF5. A file is read rightly if it trains to the weights of its plain twin."""

import fcntl
import io
import itertools

import h5py
import numpy as np
import pytest
from pictures import contents, noise
from PIL import Image
from support import error_lines, sets

JOB = """
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 10 }]
optimizer = { type = "sgd", lr = 1e-4 }
train = { epochs = 1, batch = 1 }
data.shuffle = false
"""
IMAGES = np.random.default_rng(0).integers(0, 100, (12, 6, 5, 3)).astype("u1")
CHANNELS_FIRST = IMAGES.transpose(0, 3, 1, 2)
LABELS = np.arange(12) * 7 % 10


class Trials:
    def __init__(self, convoy):
        self.convoy = convoy
        self.numbers = itertools.count()
        (convoy.folder / "job.toml").write_text(JOB)

    def write(self, arrays, name=None, **storage):
        path = self.convoy.folder / (name or f"{next(self.numbers)}.h5")
        with h5py.File(path, "w") as file:
            for key, values in arrays.items():
                file.create_dataset(key, data=values, **storage)
        return path

    def setting(self, path, keys):
        pairs = (f"{key} = {value!r}" for key, value in ({"file": str(path)} | keys).items())
        return f"data.train={{ {', '.join(pairs)} }}"

    def weights(self, path, **keys):
        run = f"run{next(self.numbers)}"
        return self.convoy.train("job.toml", run, self.setting(path, keys))["weights_hash"]

    def twin(self, images=IMAGES, labels=LABELS):
        return self.weights(
            self.write({"train/images": images, "train/labels": labels}), layout="nhwc"
        )

    def refusal(self, path, **keys):
        flags = [*sets(self.setting(path, keys)), "--device", "cpu"]
        [line] = error_lines(self.convoy("train", "job.toml", *flags, status=2))
        return line


@pytest.fixture
def trials(convoy):
    return Trials(convoy)


def test_the_twin_tells_pixels_and_labels_apart(trials):
    assert len({trials.twin(), trials.twin(IMAGES[:, ::-1]), trials.twin(labels=9 - LABELS)}) == 3


def test_any_numeric_type_and_byte_order(trials):
    def weights(images, pixel, label):
        return trials.weights(trials.write({"x": images.astype(pixel), "y": LABELS.astype(label)}))

    signed = IMAGES.astype("f4") - 50
    expected = trials.twin(signed)
    for kind in ("i1", ">i2", "<i4", ">i8", "<f2", ">f4", "<f8"):
        assert weights(signed, kind, kind) == expected, kind
    assert weights(IMAGES, ">u4", ">u8") == trials.twin(IMAGES.astype("f4"))
    assert weights(IMAGES, ">u2", "u1") == trials.twin(IMAGES.astype("<u2"))
    assert weights(IMAGES > 50, "?", "u1") == trials.twin((IMAGES > 50).astype("f4"))


def test_channels_first_and_shapes_of_labels(trials):
    expected = trials.twin()
    hot = np.eye(10)[LABELS]
    for labels in (LABELS[:, None], LABELS[None], LABELS.reshape(12, 1, 1, 1), hot, hot.T > 0):
        assert trials.weights(trials.write({"x": CHANNELS_FIRST, "y": labels})) == expected
    assert "one-hot" in trials.refusal(trials.write({"x": IMAGES, "y": hot / 2}))


@pytest.mark.parametrize(
    "storage",
    [
        {"chunks": True, "fletcher32": True},
        {"compression": "gzip", "shuffle": True},
        {"compression": "lzf"},
    ],
)
def test_chunks_and_filters(trials, storage):
    images = (IMAGES // 90).astype("f4")  # LZF leaves noise as it is.
    path = trials.write({"y": LABELS}, **storage)
    with h5py.File(path, "a") as file:
        stored = images.transpose(0, 3, 1, 2)
        array = file.create_dataset("x", data=stored, **storage | {"chunks": (5, 2, 6, 5)})
        assert "compression" not in storage or array.id.get_storage_size() < images.nbytes
    assert trials.weights(path) == trials.twin(images)


def test_an_unknown_filter_is_refused_by_number(trials):
    path = trials.write({"y": LABELS})
    with h5py.File(path, "a") as file:
        file.create_dataset("x", IMAGES.shape, "u1", compression=300, allow_unknown_filter=True)
    assert "filter 300" in trials.refusal(path)


def test_arrays_are_found_or_listed(trials, convoy):
    arrays = {"X_train": IMAGES, "Y_train": LABELS, "X_test": IMAGES[:7], "Y_test": LABELS[5:]}
    path = trials.write(arrays)
    assert trials.weights(path) == trials.twin()
    assert trials.weights(path, split="test") == trials.twin(IMAGES[:7], LABELS[5:])

    path = trials.write({"a/rgb": IMAGES, "a/depth": IMAGES[..., 0], "ids": LABELS, "y": LABELS})
    assert "/a/depth (12x6x5), /a/rgb (12x6x5x3)" in trials.refusal(path)
    assert "/ids (12), /y (12)" in trials.refusal(path, inputs="/a/rgb")
    assert trials.weights(path, inputs="/a/rgb", labels="/y") == trials.twin()
    assert "--inputs" in convoy("inspect", path, status=2).stderr
    named = convoy.json("inspect", path, "--inputs", "/a/rgb", "--labels", "y")["splits"]["train"]
    assert (named["shape"], named["class_counts"]) == ([6, 5, 3], list(np.bincount(LABELS)))


@pytest.mark.parametrize("shape", [(12, 3, 10, 3), (12, 6, 3, 5)])
def test_an_ambiguous_layout_is_refused(trials, convoy, shape):
    images = IMAGES.reshape(shape)
    path = trials.write({"x": images, "y": LABELS})
    assert "which axis holds the channels" in trials.refusal(path)
    assert trials.weights(path, layout="nchw") == trials.twin(images.transpose(0, 2, 3, 1))
    assert "--layout" in convoy("inspect", path, status=2).stderr
    described = convoy.json("inspect", path, "--layout", "NDHW")
    assert described["splits"]["train"]["shape"] == [*shape[1:], 1]


def test_another_vector_does_not_stand_in_for_labels_that_are_text(trials):
    path = trials.write({"x": IMAGES, "y": LABELS.astype("S1"), "age": LABELS})
    assert "labels must be numbers" in trials.refusal(path)
    assert trials.weights(path, inputs="/x", labels="/age") == trials.twin()


def test_a_virtual_array_needs_its_source(trials):
    source, path = trials.write({"x": IMAGES}), trials.write({"y": LABELS})
    with h5py.File(path, "a") as file:
        layout = h5py.VirtualLayout(IMAGES.shape, "u1")
        layout[:] = h5py.VirtualSource(source.name, "x", IMAGES.shape)
        file.create_virtual_dataset("x", layout)
    assert trials.weights(path) == trials.twin()
    source.unlink()
    assert f"its source {source.name} is missing" in trials.refusal(path)


def test_a_locked_file_is_read(trials):
    path = trials.write({"x": IMAGES, "y": LABELS})
    with path.open("rb") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert trials.weights(path) == trials.twin()


def test_caffes_files_and_their_list(trials, tmp_path, test_data):
    folder = test_data / "hdf5/caffe"
    (tmp_path / "all.txt").write_text(f"{folder}/sample_data.h5\n{folder}/sample_data_2_gzip.h5\n")
    images = np.arange(4800, dtype="f4").reshape(20, 8, 6, 5).transpose(0, 2, 3, 1)
    assert trials.weights("all.txt", first_label=1) == trials.twin(images, np.arange(20) % 10)
    second = trials.weights(folder / "sample_data.h5", labels="label2", first_label=2)
    assert second == trials.twin(images[:10], np.arange(10))
    assert "first_label = 1" in trials.refusal("all.txt")


def test_javas_chunked_files(trials, test_data):
    source = test_data / "hdf5/jhdf/test_chunked_datasets_earliest.hdf5"
    path = trials.write({"y": LABELS[:7]})
    (path.parent / source.name).symlink_to(source)
    expected = trials.twin(np.arange(105, dtype="f4").reshape(7, 5, 3, 1), LABELS[:7])
    for name in ("float/float16", "float/float64", "int/int8", "int/int32"):
        with h5py.File(path, "a") as file:
            file[name] = h5py.ExternalLink(source, name)
        assert trials.weights(path, inputs=name) == expected, name


def write_matlab(path, **variables):
    """MATLAB reverses the axes, and puts its own header first."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = values.T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "note" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path


def test_matlabs_axes_and_labels(trials, tmp_path):
    expected = trials.twin()
    others = {"y": LABELS[:, None] + 1.0, "note": np.full((1, 12), 65, "u2")}
    usual = write_matlab(tmp_path / "a.mat", x=IMAGES.transpose(1, 2, 3, 0), **others)
    assert trials.weights(usual, first_label=1) == expected
    samples_first = write_matlab(tmp_path / "b.mat", x=IMAGES, **others)
    assert "layout" in trials.refusal(samples_first, first_label=1)
    assert trials.weights(samples_first, layout="cwhn", first_label=1) == expected


def test_matlabs_own_files(convoy, test_data):
    folder = test_data / "hdf5/matlab-v7.3"
    split = convoy.json("inspect", folder / "array.mat", "--labels", "a1x2")["splits"]["train"]
    assert (split["samples"], split["shape"], split["class_counts"]) == (2, [2, 2, 1], [0, 1, 1])
    assert "/var1 (128x128), /var2" in convoy("inspect", folder / "partial.mat", status=2).stderr


def add_fuel_splits(file, splits, sources, has_indices):
    """Each split is a (start, stop), or an array of indices."""
    fields = [("split", "S5"), ("source", "S8"), ("start", "i8"), ("stop", "i8")]
    fields += [("indices", h5py.ref_dtype)] * has_indices + [("available", "?"), ("comment", "S1")]
    rows = []
    for (name, part), source in itertools.product(splits.items(), sources):
        where = (*part, h5py.Reference()) if isinstance(part, tuple) else (-1, -1, part.ref)
        available = name != "test" or source != "targets"
        rows.append((name, source, *where[: 2 + has_indices], available, "."))
    file.attrs["split"] = np.array(rows, fields)


@pytest.mark.parametrize("has_indices", [False, True])
def test_fuels_splits_and_axis_names(trials, convoy, has_indices):
    images = IMAGES.reshape(12, 3, 10, 3)  # Only the names tell its layout.
    arrays = {"features": images, "targets": LABELS[:, None], "coarse": LABELS[:, None] // 5}
    path = trials.write(arrays)
    valid = [9, 0, 1, 8] if has_indices else [0, 1]
    with h5py.File(path, "a") as file:
        for axis, name in enumerate(("batch", "channel", "height", "width")):
            file["features"].dims[axis].label = name
        splits = {"train": (2, 8), "valid": (0, 2), "test": (10, 12)}
        if has_indices:
            splits["valid"] = file.create_dataset("valid_indices", data=valid)
        add_fuel_splits(file, splits, arrays, has_indices)
    plain = images.transpose(0, 2, 3, 1)
    assert trials.weights(path) == trials.twin(plain[2:8], LABELS[2:8])
    assert trials.weights(path, split="valid") == trials.twin(plain[valid], LABELS[valid])
    named = trials.weights(path, inputs="/features", labels="/coarse")
    assert named == trials.twin(plain[2:8], LABELS[2:8] // 5)
    splits = convoy.json("inspect", path, "--inputs", "features")["splits"]
    sizes = {name: split["samples"] for name, split in splits.items()}
    assert sizes == {"train": 6, "valid": len(valid), "test": 2}


def test_fuels_ragged_images_go_through_convert(trials, convoy, out):
    images = [noise(3, 6, 6 + 2 * row, seed=row) for row in range(12)]
    shapes = [image.shape for image in images]
    path = trials.write({"targets": LABELS[:, None], "features_shapes": shapes})
    with h5py.File(path, "a") as file:
        features = file.create_dataset("features", (12,), h5py.vlen_dtype("u1"))
        for row, image in enumerate(images):
            features[row] = image.ravel()
        file["features_shapes"].make_scale("shapes")
        features.dims[0].attach_scale(file["features_shapes"])
        add_fuel_splits(file, {"train": (0, 9), "valid": (9, 12)}, ["features", "targets"], False)
    assert "convoy convert --size" in trials.refusal(path)
    convoy("convert", path, "-o", out, "--size", 6)
    found = contents(out)
    centres = [image[..., row : row + 6].transpose(1, 2, 0) for row, image in enumerate(images)]
    assert np.array_equal(found["train/images"] + found["valid/images"], centres)
    assert found["valid/labels"] == LABELS[9:].tolist()


def test_signed_bytes_in_ragged_rows_are_not_clamped(convoy, trials, out):
    images = noise(12, 6, 5, 3)
    path = trials.write({"targets": LABELS[:, None]})
    with h5py.File(path, "a") as file:
        features = file.create_dataset("features", (12,), h5py.vlen_dtype("i1"))
        for row, image in enumerate(images):
            encoded = io.BytesIO()
            Image.fromarray(image).save(encoded, "PNG")
            features[row] = np.frombuffer(encoded.getvalue(), "i1")
        add_fuel_splits(file, {"train": (0, 12)}, ["features", "targets"], False)
    convoy("convert", path, "-o", out)
    assert np.array_equal(contents(out)["train/images"], images)


def test_names_that_are_padded_with_spaces_lose_them(convoy, trials):
    path = trials.write({"train/images": IMAGES, "train/labels": LABELS % 2})
    padded = h5py.h5t.C_S1.copy()
    padded.set_size(6)
    padded.set_strpad(h5py.h5t.STR_SPACEPAD)
    with h5py.File(path, "a") as file:
        file.create_dataset("classes", (2,), h5py.Datatype(padded))[:] = np.array(
            [b"cat", b"a dog"]
        )
    assert b"cat   a dog " in path.read_bytes()
    assert convoy.json("inspect", path)["classes"] == ["cat", "a dog"]
