"""The many ways in which people store arrays: netCDF, Fortran order, and files apart."""

import h5py
import numpy as np
import pytest
from pictures import contents, noise
from support import sets


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_netcdf(path, values, attributes=(), **others):
    """As netCDF-4 does: each dimension is a scale, and one without a variable is left unwritten."""
    with h5py.File(path, "w") as file:
        file.update({"field": values, **others})
        file["field"].attrs.update({key: np.array([value]) for key, value in attributes})
        for axis, name in enumerate(["time", "y", "x"]):
            scale = file.create_dataset(name, (values.shape[axis],), ">f4")
            scale.make_scale("This is a netCDF dimension but not a netCDF variable.")
            file["field"].dims[axis].attach_scale(scale)


@pytest.mark.parametrize(("kind", "fill"), [("i2", -32767), ("u1", 255)])
def test_packed_values_are_unpacked(convoy, job, out, tmp_path, kind, fill):
    counts = (noise(96, 12, 12) // 2).astype(kind)
    counts[3, 4, 5] = fill
    packing = {"scale_factor": 0.25, "add_offset": -3.0, "_FillValue": counts[3, 4, 5]}
    write_netcdf(tmp_path / "in.nc", counts, packing.items(), label=np.arange(96) % 4)
    assert convoy("convert", "in.nc", "-o", out).stderr.count("has missing values") == 1
    expected = np.where(counts == fill, 0, counts * 0.25 - 3)
    assert contents(out)["train/images"] == expected[..., None].tolist()

    job.write_text(job.read_text().replace('eval = "small.h5:test"', ""))
    runs = [
        convoy.json("train", job, "--run-dir", run, *sets(f"data.train={data}", "train.steps=2"))
        for run, data in [("packed", "in.nc"), ("converted", out)]
    ]
    assert runs[0]["weights_hash"] == runs[1]["weights_hash"]


@pytest.mark.parametrize(("mark", "key"), [(np.nan, "_FillValue"), (-9999, "missing_value")])
def test_missing_reals_become_zero(convoy, out, tmp_path, mark, key):
    values = noise(2, 5, 6) + np.float32(1)
    expected = values.copy()
    values[1, 2, 3], expected[1, 2, 3] = mark, 0
    write_netcdf(tmp_path / "in.nc", values, [(key, np.float32(mark))])
    convoy("convert", "in.nc", "-o", out)
    assert contents(out) == {"train/images": expected[..., None].tolist()}


def test_a_dimension_is_never_the_labels(convoy, out, tmp_path):
    write_netcdf(tmp_path / "bare.nc", noise(3, 5, 6))
    write_netcdf(tmp_path / "labelled.nc", noise(3, 5, 6), kind=[1, 0, 1])
    convoy("convert", "bare.nc", "-o", out)
    assert list(contents(out)) == ["train/images"]
    convoy("convert", "labelled.nc", "-o", out, "--force")
    assert contents(out)["train/labels"] == [1, 0, 1]


@pytest.mark.parametrize("command", ["convert in.nc -o out.h5", "inspect in.nc"])
def test_netcdf_3_is_named_with_its_remedy(convoy, tmp_path, command):
    (tmp_path / "in.nc").write_bytes(b"CDF\2" + bytes(60))
    message = convoy.refusal(*command.split())
    assert "netCDF-3" in message and "nccopy -k nc4" in message


def test_a_newer_hdf5_format_is_named_with_its_remedy(convoy, tmp_path):
    write_hdf5(tmp_path / "in.h5", x=noise(2, 5, 6))
    content = bytearray((tmp_path / "in.h5").read_bytes())
    # The layout message has the type 8, and starts with its version and its class.
    content[content.index(b"\x08\0\x18\0") + 8] = 9
    (tmp_path / "in.h5").write_bytes(content)
    message = convoy.refusal("convert", "in.h5", "-o", "out.h5")
    assert 'without libver="latest"' in message and "conda-forge" in message


def test_a_missing_filter_is_named_with_its_package(convoy, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("x", (2, 5, 6), "u1", compression=32015, allow_unknown_filter=True)
    env = {"HDF5_PLUGIN_PATH": str(tmp_path / "none")}
    message = convoy.refusal("convert", "in.h5", "-o", "out.h5", env=env)
    assert all(word in message for word in ("'zstd'", "hdf5plugin", "HDF5_PLUGIN_PATH"))


@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 3, 6, 7), (5, 8, 6, 7, 2)])
def test_fortran_order_gives_the_same_as_c_order(convoy, tmp_path, shape):
    arrays = {"x": noise(*shape).astype(">f8") / 3, "y": np.eye(3)[[2, 0, 1, 1, 2]]}
    np.savez(tmp_path / "c.npz", **arrays)
    fortran = {name: np.asfortranarray(array) for name, array in arrays.items()}
    np.savez_compressed(tmp_path / "f.npz", **fortran)
    for name in "cf":
        convoy("convert", f"{name}.npz", "-o", f"{name}.h5")
    assert contents(tmp_path / "f.h5") == contents(tmp_path / "c.h5")
    assert contents(tmp_path / "f.h5")["train/labels"] == [2, 0, 1, 1, 2]


@pytest.mark.parametrize("stored", [(784,), (1024,), (28, 28)])
def test_an_array_for_each_class(convoy, source, out, stored):
    arrays = {"owl": noise(5, *stored), "train": noise(5, *stored, seed=1)}
    for name, array in arrays.items():
        np.save(source / f"{name}.npy", array)
    assert "--each-file class" in convoy.refusal("convert", source, "-o", out)
    convoy("convert", source, "-o", out, "--each-file=class")
    side = int(np.prod(stored) ** 0.5)
    assert contents(out) == {
        "classes": ["owl", "train"],
        "train/images": np.concatenate([*arrays.values()]).reshape(10, side, side, 1).tolist(),
        "train/labels": [0] * 5 + [1] * 5,
    }
    result = convoy.json("convert", source, "-o", out, "--force", "--each-file=sample")
    assert result["splits"]["train"]["samples"] == 2


@pytest.mark.parametrize(
    ("names", "shape", "flag"),
    [
        (["class_0", "class_1"], (5, 1024), "--each-file=class"),
        (["cat", "dog"], (5, 6, 8, 3), "--each-file=class"),
        (["cat"], (5, 784), "--each-file=class"),
        (["train", "test"], (5, 784), "--layout=nhw"),
    ],
)
def test_files_of_many_images_are_not_taken_for_samples(convoy, source, out, names, shape, flag):
    for name in names:
        np.save(source / f"{name}.npy", noise(*shape))
    assert flag.split("=")[0] in convoy.refusal("convert", source, "-o", out)
    splits = convoy.json("convert", source, "-o", out, flag)["splits"]
    assert sum(split["samples"] for split in splits.values()) == 5 * len(names)


def test_flat_images_in_one_array_need_their_layout(convoy, out, tmp_path):
    flat = noise(4, 3 * 64)
    np.savez(tmp_path / "in.npz", x=flat, y=[0, 1, 1, 0])
    assert "--layout" in convoy.refusal("convert", "in.npz", "-o", out)
    convoy("convert", "in.npz", "-o", out, "--layout=nchw")
    assert contents(out)["train/images"] == flat.reshape(4, 3, 8, 8).transpose(0, 2, 3, 1).tolist()


@pytest.mark.parametrize(("images", "labels"), [("h5", "h5"), ("h5", "npy"), ("npy", "h5")])
def test_labels_in_a_second_file(convoy, out, tmp_path, images, labels):
    expected = {"train": [1, 0, 1], "valid": [0, 0, 1]}
    for seed, (split, numbers) in enumerate(expected.items()):
        x, y = noise(3, 5, 6, 3, seed=seed), np.reshape(numbers, (3, 1, 1, 1))
        for name, array in [("x", x), ("y", y)]:
            write_hdf5(tmp_path / f"{split}_{name}.h5", **{name: array})
            np.save(tmp_path / f"{split}_{name}.npy", array)
    convoy("convert", f"valid_x.{images}", "--labels", f"valid_y.{labels}", "-o", out)
    assert [v for key, v in contents(out).items() if key.endswith("labels")] == [expected["valid"]]

    sources = [f"--split=train=train_x.{images}", f"--split=val=valid_x.{images}"]
    files = [f"--labels=valid_y.{labels}", f"--labels=train_y.{labels}"]
    convoy("convert", *sources, *files, "-o", out, "--force")
    assert [contents(out)[f"{split}/labels"] for split in ("train", "val")] == [*expected.values()]
    wrong = ["convert", f"train_x.{images}", "--labels", f"valid_y.{labels}", "-o", "wrong.h5"]
    assert "labels none of the sources" in convoy.refusal(*wrong)


def test_a_second_file_with_several_arrays_asks_which(convoy, out, tmp_path):
    write_hdf5(tmp_path / "x.h5", x=noise(3, 5, 6))
    write_hdf5(tmp_path / "meta.h5", age=[30, 40, 50], sick=[1, 0, 1], few=[1, 0])
    command = ["convert", "x.h5", "-o", out, "--labels"]
    assert "--labels meta.h5:/age" in convoy.refusal(*command, "meta.h5")
    assert "2 labels for 3 images" in convoy.refusal(*command, "meta.h5:few")
    convoy(*command, "meta.h5:/sick")
    assert contents(out)["train/labels"] == [1, 0, 1]
