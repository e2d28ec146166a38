"""Splitting keeps groups and identical images on one side, and loses no array."""

import shutil

import h5py
import numpy as np
import pytest
from pictures import noise, save

ROWS = 60


def patients():
    """Each array tells its row, so that a test can see that they stay together."""
    rows = np.arange(ROWS)
    images = noise(ROWS, 6, 8, 3)
    images[:, 0, 0, 0] = rows
    return {
        "images": images,
        "labels": rows // 4 % 2,
        "groups": rows // 4 + 2**40,
        "names": np.array([f"é{row}.png".encode() for row in rows]),
        "targets": np.stack([rows / 3, -rows], 1),
        "masks": (images[..., 1] % 3).astype("i2"),
        "weight": rows.astype("f2"),
    }


def read_splits(path):
    """With the rows of all shards."""
    splits = {}
    with h5py.File(path) as file:
        for name in {"train", "val", "test", "fold0", "fold1"} & set(file):
            split, parts = file[name], []
            for shard in split["shards"].asstr() if "shards" in split else [path.name]:
                with h5py.File(path.parent / shard) as part:
                    parts.append({key: array[:] for key, array in part[name].items()})
            splits[name] = {key: np.concatenate([p[key] for p in parts]) for key in parts[0]}
    return splits


def check_carried(splits, arrays):
    seen = []
    for split in splits.values():
        rows = split["images"][:, 0, 0, 0]
        seen += list(rows)
        assert set(split) == set(arrays)
        for name, array in arrays.items():
            assert np.array_equal(split[name], array[rows]), name
            assert name in ("labels", "names") or split[name].dtype == array.dtype
    assert sorted(seen) == list(range(ROWS))
    groups = [set(split["groups"]) for split in splits.values()]
    assert len(groups) > 1 and sum(map(len, groups)) == len(set(arrays["groups"]))


@pytest.mark.parametrize("name", ["own.h5", "flat.h5", "named.h5", "in.npz"])
def test_groups_stay_whole_and_every_array_is_carried_over(convoy, out, tmp_path, name):
    arrays = patients()
    np.savez(tmp_path / "in.npz", **arrays)
    for file_name, key in [("own", "train/{}"), ("flat", "{}"), ("named", "{}_train")]:
        with h5py.File(tmp_path / f"{file_name}.h5", "w") as file:
            file.update({key.format(array): values for array, values in arrays.items()})
    labels = ["--labels=labels_train"] if name == "named.h5" else []
    convoy("convert", name, "-o", out, "--val-fraction=0.2", "--test-fraction=0.2", *labels)
    check_carried(read_splits(out), arrays)


def test_arrays_pass_through_shards_and_folds(convoy, out, tmp_path):
    arrays = patients()
    arrays["groups"] = np.array([f"p{group}".encode() for group in arrays["groups"]], object)
    arrays["visit"] = np.array([(row, row / 2) for row in range(ROWS)], "i4,f8")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update({f"train/{name}": array for name, array in arrays.items()})
        file.update({"wavelengths": [450.0, 550, 650], "about/site": "north"})
    convoy("convert", "in.h5", "-o", "shards.h5", "--max-shard-size=70KiB", "--window=0:255")
    sizes = [path.stat().st_size for path in tmp_path.glob("shards.train-*.h5")]
    assert len(sizes) > 2 and max(sizes) <= 70 << 10
    result = convoy.json("convert", "shards.h5", "-o", out, "--folds=2")
    assert result["preprocessing"]["window"] == [0, 255]
    splits = read_splits(out)
    for split in splits.values():
        split["images"] = np.rint(split["images"] * 255).astype("u1")
    check_carried(splits, arrays)
    with h5py.File(out) as file:
        assert (list(file["wavelengths"]), file["about/site"][()]) == ([450, 550, 650], b"north")


@pytest.mark.parametrize("source", ["in.h5", "in.npz"])
@pytest.mark.parametrize("name", ["patient_id", "group"])
def test_groups_under_other_names(convoy, out, tmp_path, source, name):
    given = patients()
    arrays = {"x": given["images"], "y": given["labels"], name: given["groups"]}
    np.savez(tmp_path / "in.npz", **arrays)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(arrays)
    command = ["convert", source, "-o", out, "--val-fraction=0.3", "--force"]

    def shared_groups(*flags):
        convoy(*command, *flags)
        splits = read_splits(out)
        return set(splits["train"][name]) & set(splits["val"][name])

    if name == "group":
        assert "--group-column group" in convoy.refusal(*command)
    else:
        assert not shared_groups()
    assert not shared_groups(f"--group-column={name}")
    assert shared_groups("--group-column=none")


def test_maps_are_turned_with_their_images_and_never_left_at_another_size(convoy, out, tmp_path):
    images, targets = noise(4, 3, 6, 8), noise(4, 2, 6, 8, seed=1) / 7
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update({"train/images": images, "train/targets": targets})
    convoy("convert", "in.h5", "-o", out)
    assert np.array_equal(read_splits(out)["train"]["targets"], targets.transpose(0, 2, 3, 1))
    smaller = ["convert", "in.h5", "-o", out, "--force", "--size=4"]
    assert "--drop-array targets" in convoy.refusal(*smaller)
    assert "no such array" in convoy.refusal(*smaller, "--drop-array=target")
    convoy(*smaller, "--drop-array=targets")
    assert set(read_splits(out)["train"]) == {"images"}


def distinct(split):
    return {image.tobytes() for image in split["images"]}


@pytest.mark.parametrize("kind", ["source", "source.tar", "in.npz", "in.h5"])
def test_identical_images_stay_on_one_side(convoy, source, out, tmp_path, kind):
    images, labels = noise(40, 6, 8, 3), np.arange(40) % 2
    for row, image in enumerate(images):
        save(source / f"{labels[row]}/{row}.png", image)
        save(source / f"{labels[row]}/{row} - Copy.bmp", image)
    shutil.make_archive(source, "tar", source)
    arrays = {"x": np.tile(images, (2, 1, 1, 1)), "y": np.tile(labels, 2)}
    np.savez(tmp_path / "in.npz", **arrays)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(arrays)
    command = ["convert", kind, "--val-fraction=0.2", "--test-fraction=0.1", "-o"]
    assert "found 40 duplicates" in convoy(*command, out, "--threads=1").stderr
    splits = read_splits(out)
    assert [len(distinct(splits[name])) for name in ("train", "val", "test")] == [28, 8, 4]
    convoy(*command, "again.h5", "--threads=3")
    assert out.read_bytes() == (tmp_path / "again.h5").read_bytes()


def test_identical_images_tie_their_groups_unless_they_are_black(convoy, out, tmp_path):
    images, groups = noise(80, 6, 8), np.arange(80) // 4
    images[::4] = 0
    images[1:40:4] = images[41::4]
    np.savez(tmp_path / "in.npz", x=images, groups=groups)
    convoy("convert", "in.npz", "-o", out, "--val-fraction=0.3")
    held_out = set(read_splits(out)["val"]["groups"])
    assert len(held_out) == 6 and held_out == {(group + 10) % 20 for group in held_out}


def test_identical_images_in_given_splits_are_counted(convoy, out, tmp_path):
    train, test = noise(20, 6, 8), noise(10, 6, 8, seed=1)
    test[:3] = train[5:8]
    np.savez(tmp_path / "in.npz", x_train=train, x_test=test)
    log = convoy("convert", "in.npz", "-o", out).stderr
    assert "warning: 3 of the 10 images in test are identical to one in train" in log
    assert log.count("identical to one") == 1
    assert np.array_equal(read_splits(out)["test"]["images"][..., 0], test)


@pytest.mark.parametrize("name", ["meta/patient_id", "meta/groups", "patient_no"])
def test_groups_are_found_in_a_subgroup_and_under_other_names(convoy, out, tmp_path, name):
    arrays = patients()
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["images"], file["labels"], file[name] = (arrays[k] for k in list(arrays)[:3])
    convoy("convert", "in.h5", "-o", out, "--val-fraction=0.3")
    with h5py.File(out) as file:
        train, val = (set(file[split][name][:]) for split in ("train", "val"))
    assert val and not train & val


@pytest.mark.parametrize("name", ["in.h5", "in.npz"])
@pytest.mark.parametrize("shape", [(), (3,), (6, 8, 3)])
def test_targets_that_are_no_classes_are_carried_over(convoy, out, tmp_path, name, shape):
    arrays = {key: patients()[key] for key in ("images", "groups")}
    if shape:
        arrays["targets"] = noise(ROWS, *shape, seed=1) % 2
    else:
        arrays |= {"targets": np.arange(ROWS) / 3, "weight": np.arange(ROWS)}
    np.savez(tmp_path / "in.npz", **arrays)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(arrays)
    convoy("convert", name, "-o", out, "--val-fraction=0.3")
    check_carried(read_splits(out), arrays)


@pytest.mark.parametrize("array", ["masks", "targets"])
def test_the_names_of_masks_and_targets_are_kept(convoy, out, tmp_path, array):
    for name, classes in [("in.h5", ["sky", "road"]), ("other.h5", ["road", "sky"])]:
        with h5py.File(tmp_path / name, "w") as file:
            file["train/images"], file["classes"] = patients()["images"], classes
            file["train"][array] = patients()[array] % 2
    result = convoy.json("convert", "in.h5", "-o", out, "--val-fraction=0.3")
    assert result["classes"] == ["sky", "road"]
    sources = ["--split=train=in.h5", "--split=val=other.h5"]
    assert "other /classes" in convoy.refusal("convert", *sources, "-o", "both.h5")


def test_an_array_that_ends_in_black_images_is_reported(convoy, out, tmp_path):
    images = patients()["images"]
    images[15:] = 0
    np.save(tmp_path / "in.npy", images)
    warning = "the last 45 of 60 images are black, from row 15 of in.npy on"
    assert warning in convoy("convert", "in.npy", "-o", out).stderr
