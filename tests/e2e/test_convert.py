"""`convoy convert` on folders, and `convoy inspect`, checked with h5py against Pillow."""

import json
import os
import struct
import subprocess

import h5py
import numpy as np
import pytest
from pictures import contents, difference, noise, pillow, png_bytes, save, texts
from PIL import Image


def test_split_folders_with_clutter(convoy, source, out):
    train = ["train/cat/b.jpg", "train/cat/é.PNG", "train/żubr/images/a.png"]
    for name in [*train, "val/dog/a.jpeg", "train/loose.png", "train/cat/.hidden.png"]:
        save(source / name)
    save(source / "__MACOSX/train/cat/b.jpg")
    (source / "train/cat/notes.txt").write_text("a cat")
    log = convoy("convert", source, "-o", out).stderr
    assert "train/cat/notes.txt" in log
    assert "train/loose.png" in log
    assert "hidden" not in log

    with h5py.File(out) as file:
        assert texts(file["classes"]) == ["cat", "dog", "żubr"]
        assert texts(file["train/names"]) == train
        assert list(file["train/labels"]) == [0, 0, 2]
        assert list(file["val/labels"]) == [1]
        expected = np.stack([pillow(source / name) for name in train])
        assert difference(file["train/images"][:], expected).max() <= 1
        stored = file["train/images"][:] / 255
        assert file["train"].attrs["std"] == pytest.approx(stored.std(axis=(0, 1, 2)))


@pytest.mark.parametrize(
    ("folders", "classes", "splits"),
    [
        ("b a", "a b", {"train": [0, 1]}),
        ("car train", "car train", {"train": [0, 1]}),
        ("car/images train/images", "car train", {"train": [0, 1]}),
        ("car train/diesel train/steam", "car train", {"train": [0, 1, 1]}),
        ("train/train train/test", "test train", {"train": [0, 1]}),
        ("train/a train/b extra/b", "a b", {"train": [0, 1], "extra": [1]}),
        ("train/a val2014/b docs", "a b", {"train": [0], "val2014": [1]}),
        ("train/a/images test/images", "a", {"train": [0], "test": None}),
        (".", "", {"train": None}),
        ("train2014 val2014", "", {"train2014": None, "val2014": None}),
        ("wrapper/train/a wrapper/test/b", "a b", {"train": [0], "test": [1]}),
        ("train/train/a train/train/b test/test/b", "a b", {"train": [0, 1], "test": [1]}),
        ("train/train/a train/train/b test/test", "a b", {"train": [0, 1], "test": None}),
        ("TrainData/a TestData/b", "a b", {"TrainData": [0], "TestData": [1]}),
        (
            "Train/a Train/b Train/c Train/d Test Meta",
            "a b c d",
            {"Train": [0, 1, 2, 3], "Test": None},
        ),
        ("bullet_train test_tube zebra", "bullet_train test_tube zebra", {"train": [0, 1, 2]}),
    ],
)
def test_splits_are_told_from_classes(convoy, source, out, folders, classes, splits):
    for folder in folders.split():
        save(source / folder / "x.png")
    convoy("convert", source, "-o", out)
    with h5py.File(out) as file:
        assert contents(out).get("classes", []) == classes.split()
        groups = {name: item for name, item in file.items() if name != "classes"}
        found = {name: list(g["labels"]) if "labels" in g else None for name, g in groups.items()}
    assert found == splits


def test_a_folder_without_images_is_refused(convoy, source, out):
    assert "no images" in convoy("convert", source, "-o", out, status=2).stderr
    (source / "photos.zip").write_bytes(b"PK")
    assert "no images, only photos.zip" in convoy("convert", source, "-o", out, status=2).stderr


def test_a_circular_link_is_refused(convoy, source, out):
    save(source / "a/x.png")
    (source / "a/up").symlink_to(source)
    assert "circle" in convoy("convert", source, "-o", out, status=2).stderr


def test_names_that_are_not_utf8_stay_readable(convoy, source, out):
    save(source / os.fsdecode(b"caf\xe9/x.png"))
    convoy("convert", source, "-o", out)
    with h5py.File(out) as file:
        assert texts(file["train/names"]) == ["caf\\xe9/x.png"]


def test_mixed_depths_and_colours_widen(convoy, source, out):
    grey, deep = noise(4, 6), noise(4, 6, 3, dtype=np.uint16)
    save(source / "a/1.png", grey)
    lines = [line.astype(">u2").tobytes() for line in deep]
    (source / "a/2.png").write_bytes(png_bytes(6, 4, 16, 2, lines))
    convoy("convert", source, "-o", out)
    with h5py.File(out) as file:
        images = file["train/images"][:]
        assert images.dtype == np.uint16
        assert np.array_equal(images[0], np.dstack([grey.astype(int) * 257] * 3))
        assert np.array_equal(images[1], deep)
        assert file["train"].attrs["mean"] == pytest.approx((images / 65535).mean(axis=(0, 1, 2)))


def test_channels_can_be_forced(convert_one, tmp_path):
    colour, grey = save(tmp_path / "colour.png"), save(tmp_path / "grey.png", noise(8, 8))
    assert np.array_equal(convert_one(colour, "--channels", "1"), pillow(colour, "L"))
    assert np.array_equal(convert_one(grey, "--channels", "3"), pillow(grey))


def test_mixed_sizes_need_size(convoy, source, out):
    save(source / "a/1.png", noise(8, 8))
    save(source / "b/2.png", noise(8, 9))
    message = convoy("convert", source, "-o", out, status=2).stderr
    assert all(part in message for part in ["a/1.png is 8x8", "b/2.png is 8x9", "--size"])
    convoy("convert", source, "-o", out, "--size", "4")
    with h5py.File(out) as file:
        assert file["train/images"].shape == (2, 4, 4, 1)
        assert json.loads(file.attrs["preprocessing"])["size"] == 4


def scaled_by_pillow(path, size):
    image = pillow(path)
    side = min(image.shape[:2])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    square = Image.fromarray(image[top : top + side, left : left + side])
    return np.asarray(square.resize((size, size), Image.BILINEAR))


@pytest.mark.parametrize("shape", [(100, 161), (75, 40), (24, 31), (10, 7)])
def test_size_matches_pillow(convert_one, tmp_path, shape):
    path = save(tmp_path / "x.png", noise(*shape, 3))
    errors = difference(convert_one(path, "--size", "24"), scaled_by_pillow(path, 24))
    # At the border, Pillow shortens its filter where convoy mirrors the image.
    assert errors[1:-1, 1:-1].max() <= 1
    assert errors.mean() < 1


def test_size_on_a_large_jpeg(convert_one, tmp_path):
    photo = Image.fromarray(noise(12, 16, 3)).resize((1024, 768), Image.BICUBIC)
    path = save(tmp_path / "x.jpg", photo)
    assert difference(convert_one(path, "--size", "32"), scaled_by_pillow(path, 32)).mean() < 1


def test_size_keeps_16_bits(convert_one, tmp_path):
    path = tmp_path / "x.png"
    path.write_bytes(png_bytes(9, 7, 16, 0, [struct.pack(">H", 1000) * 9] * 7))
    assert np.array_equal(convert_one(path, "--size", "4"), np.full((4, 4, 1), 1000))


def test_output_is_replaced_only_with_force(convoy, source, out):
    save(source / "a/x.png")
    out.write_text("precious")
    assert "--force" in convoy("convert", source, "-o", out, status=2).stderr
    assert out.read_text() == "precious"
    convoy("convert", source, "-o", out, "--force")
    assert h5py.is_hdf5(out)


@pytest.mark.parametrize("more", [[], ["--compress", "--z-score", "--folds", "3"]])
def test_threads_do_not_change_the_bytes(convoy, source, out, more):
    for index in range(700):
        save(source / f"{'train' if index % 7 else 'test'}/{index % 3}/{index}.jpg")
    (source / "train/1/bad.jpg").touch()
    outputs = set()
    for threads in ["1", "2", "5"]:
        flags = ["--threads", threads, "--size", "6", "--skip-bad", "--force", *more]
        convoy("convert", source, "-o", out, *flags)
        outputs.add(out.read_bytes())
    assert len(outputs) == 1


def test_inspect_describes_and_draws_an_h5py_file(convoy, out, tmp_path):
    images = noise(5, 3, 6, 7)
    with h5py.File(out, "w") as file:
        file["train/images"] = images
        file["train/labels"] = [1, 0, 1, 1, 0]
        file["classes"] = np.array([b"no", b"yes"])
    description = json.loads(convoy("inspect", out, "--json").stdout)
    assert description["classes"] == ["no", "yes"]
    assert description["splits"]["train"]["shape"] == [6, 7, 3]
    assert description["splits"]["train"]["class_counts"] == [2, 3]

    text = convoy("inspect", out, "--grid", tmp_path / "grid.png").stdout
    assert "5 samples of 6x7x3 uint8" in text
    grid = pillow(tmp_path / "grid.png")
    assert grid.shape == (2 + 2 * 8, 2 + 3 * 9, 3)
    assert np.array_equal(grid[10:16, 11:18], images[2].transpose(1, 2, 0))


def test_pad_and_stretch_keep_the_whole_image(convert_one, tmp_path):
    path = save(tmp_path / "x.png", noise(40, 80, 3))
    padded = convert_one(path, "--size", "20", "--fit", "pad")
    assert not padded[:5].any()
    assert not padded[15:].any()
    stretched = convert_one(path, "--size", "30x12", "--fit", "stretch")
    for pixels, size in [(padded[5:15], (20, 10)), (stretched, (12, 30))]:
        expected = np.asarray(Image.open(path).resize(size, Image.BILINEAR))
        assert difference(pixels, expected)[1:-1, 1:-1].max() <= 1


def test_colour_and_damage_far_into_a_grey_source(convoy, source, out):
    paths = [save(source / f"{index:03}.png", noise(8, 8, seed=index)) for index in range(300)]
    save(paths[290])
    paths.pop(100).write_bytes(b"")
    assert len(convoy.json("convert", source, "-o", out, "--skip-bad")["skipped"]) == 1
    assert np.array_equal(contents(out)["train/images"], [pillow(path) for path in paths])
    assert list(out.parent.iterdir()) == [out]


def test_sources_can_be_named_as_splits(convoy, source, out):
    for name in ["one/cat/1.png", "one/test/2.png", "two/cat/3.png", "three/dog/4.png"]:
        save(source / name)
    splits = ["--split=train=source/one", "--split=val=source/two", "--split=val=source/three"]
    convoy("convert", *splits, "-o", out)
    found = contents(out)
    assert found["classes"] == ["cat", "dog", "test"]
    assert (found["train/labels"], found["val/labels"]) == ([0, 2], [0, 1])


def test_compressed_shards_hold_the_same_rows(convoy, source, out, tmp_path):
    for index in range(90):
        save(source / f"{index % 3}/{index}.png", noise(32, 32, 3, seed=index) // 64)
    convoy("convert", source, "-o", "whole.h5")
    convoy("convert", source, "-o", out, "--max-shard-size", "100k")
    many = sorted(out.parent.glob("data.train-*.h5"))
    assert max(path.stat().st_size for path in many) <= 100 << 10

    convoy("convert", source, "-o", out, "--max-shard-size", "200k", "--compress", "--force")
    shards = [out.parent / name for name in contents(out)["train/shards"]]
    assert 1 < len(shards) < len(many)
    assert sorted(out.parent.iterdir()) == [out, *shards]
    assert sum(path.stat().st_size for path in shards) < (tmp_path / "whole.h5").stat().st_size
    whole = contents(tmp_path / "whole.h5")
    for name in ("train/images", "train/labels", "train/names"):
        assert [row for path in shards for row in contents(path)[name]] == whole[name]


def test_memory_does_not_grow_with_the_pixels(convoy, source, out):
    def peak_after_adding(names):
        for name in names:
            (source / f"{name}.jpg").symlink_to(photo)
        words = [convoy.binary, "convert", source, "-o", out, "--force", "--threads", "2"]
        # The shell forks again, so that the test's own memory is not counted.
        script = '"$@" >/dev/null & while grep VmHWM /proc/$!/status; do sleep 0.01; done; wait $!'
        result = subprocess.run(["sh", "-c", script, "sh", *words], capture_output=True, check=True)
        return int(result.stdout.split()[-2]) << 10

    photo = save(out.parent / "photo.jpg", noise(256, 256, 3))
    small, large = peak_after_adding(range(300)), peak_after_adding(range(300, 1500))
    assert out.stat().st_size > 280 << 20
    assert large - small < 20 << 20


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--size 0", "--size must be N, HxW or DxHxW"),
        ("--size 64px", "--size must be like 64"),
        ("--size 4x4x4", "is a flat image of 8x8; give --size as N or HxW"),
        ("--size 4 --fit pads", "did you mean 'pad'"),
        ("--fit pad", "--fit needs --size"),
        ("--spacing 1 --skip-bad", "no voxel spacing"),
        ("--window 5:1", "LOW below HIGH"),
        ("--val-fraction 10", "from 0 to 1"),
        ("--val-fraction 10%", "must be like 0.1"),
        ("--val-fraction nan", "from 0 to 1"),
        ("--val-fraction 0.1", "val would get none of the 1 image"),
        ("--folds 5 --val-fraction 0.1", "leave out --val-fraction or --folds"),
        ("--split source", "NAME=PATH"),
        ("--split classes=source", "cannot be named 'classes'"),
        ("--group-column patient", "no label table"),
        ("--labels absent.csv", "absent.csv"),
        ("--tokens word", "for a file of text"),
        ("--max-shard-size 1k", "raise --max-shard-size"),
        ("--walltime 1h", "give --site too"),
    ],
)
def test_bad_options_are_refused(convoy, source, out, flags, cause):
    save(source / "a/x.png")
    assert cause in convoy("convert", source, "-o", out, *flags.split(), status=2).stderr
    assert not list(out.parent.iterdir())
