"""`convoy convert` and `convoy inspect`, checked with h5py against Pillow."""

import gzip
import json
import os
import shutil
import struct
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image, ImageOps


def noise(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def save(path, image=None, **options):
    """Saves an array or a Pillow image; by default, colour noise that depends on the name."""
    if image is None:
        image = noise(8, 8, 3, seed=zlib.crc32(os.fsencode(path)))
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def pillow(path, mode="RGB"):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(path)).convert(mode))


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b.astype(int))


def texts(array):
    return list(array.asstr()[:])


def png_bytes(width, height, depth, colour_type, lines):
    """For the PNG files that Pillow cannot write."""

    def chunk(kind, data):
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + line for line in lines))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    return folder


@pytest.fixture
def out(tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    return folder / "data.h5"


@pytest.fixture
def convert_one(convoy, source, out):
    """Converts one image file on its own and returns its pixels."""

    def run(path, *flags):
        (source / "a").mkdir(exist_ok=True)
        shutil.copyfile(path, source / "a/image")
        convoy("convert", source, "-o", out, "--force", *flags)
        with h5py.File(out) as file:
            return file["train/images"][0]

    return run


def test_idx_files_in_every_spelling(convoy, source, out):
    images = {"train": noise(700, 5, 7), "test": noise(30, 5, 7, seed=1)}
    labels = {name: (np.arange(len(rows)) % 12).astype(np.uint8) for name, rows in images.items()}
    (source / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images["train"])))
    (source / "train-images.idx3-ubyte").write_bytes(idx_bytes(images["train"]))
    (source / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx_bytes(labels["train"])))
    (source / "t10k-images.idx3-ubyte").write_bytes(idx_bytes(images["test"]))
    (source / "t10k-labels-idx1-ubyte").write_bytes(idx_bytes(labels["test"]))
    convoy("convert", source, "-o", out)

    with h5py.File(out) as file:
        assert set(file) == {"classes", "train", "test"}
        assert file.attrs["format_version"] == 1
        classes = texts(file["classes"])
        assert classes == sorted(classes)
        assert [int(name) for name in classes] == list(range(12))
        for name, rows in images.items():
            split = file[name]
            assert split["images"].dtype == np.uint8
            assert np.array_equal(split["images"], rows[..., None])
            assert np.array_equal(split["labels"], labels[name])
            assert split.attrs["mean"] == pytest.approx([(rows / 255).mean()], rel=1e-12)
            assert split.attrs["std"] == pytest.approx([(rows / 255).std()], rel=1e-12)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-4], "truncated"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "corrupt"),
    ],
)
def test_damaged_gzip_is_refused(convoy, source, out, damage, cause):
    packed = gzip.compress(idx_bytes(noise(600, 9, 9)))
    (source / "train-images-idx3-ubyte.gz").write_bytes(damage(packed))
    (source / "train-labels-idx1-ubyte").write_bytes(idx_bytes(noise(600)))
    message = convoy("convert", source, "-o", out, status=2).stderr
    assert "train-images-idx3-ubyte.gz" in message
    assert cause in message
    assert not list(out.parent.iterdir())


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
        ("wrapper/train/a wrapper/test/b", "a b", {"train": [0], "test": [1]}),
    ],
)
def test_splits_are_told_from_classes(convoy, source, out, folders, classes, splits):
    for folder in folders.split():
        save(source / folder / "x.png")
    convoy("convert", source, "-o", out)
    with h5py.File(out) as file:
        assert texts(file["classes"]) == classes.split()
        groups = {name: item for name, item in file.items() if name != "classes"}
        found = {name: list(g["labels"]) if "labels" in g else None for name, g in groups.items()}
    assert found == splits


@pytest.mark.parametrize(
    ("folders", "cause"),
    [("", "no images"), (".", "no class folders"), ("train test", "named like splits")],
)
def test_folders_without_classes_are_refused(convoy, source, out, folders, cause):
    for folder in folders.split():
        save(source / folder / "x.png")
    assert cause in convoy("convert", source, "-o", out, status=2).stderr


def test_a_circular_link_is_refused(convoy, source, out):
    save(source / "a/x.png")
    (source / "a/up").symlink_to(source)
    assert "circle" in convoy("convert", source, "-o", out, status=2).stderr


def test_names_that_are_not_utf8_stay_readable(convoy, source, out):
    save(source / os.fsdecode(b"caf\xe9/x.png"))
    convoy("convert", source, "-o", out)
    with h5py.File(out) as file:
        assert texts(file["train/names"]) == ["caf\\xe9/x.png"]


@pytest.mark.parametrize(
    ("name", "mode", "options", "read_as"),
    [
        ("x.jpg", "L", {}, "L"),
        ("x.jpg", "RGB", {"progressive": True}, "RGB"),
        ("x.jpg", "RGB", {"icc_profile": bytes(100_000)}, "RGB"),
        ("x.jpg", "CMYK", {}, "RGB"),
        ("x.png", "1", {}, "L"),
        ("x.png", "LA", {}, "L"),
        ("x.png", "P", {"transparency": 3}, "RGB"),
        ("x.png", "RGBA", {}, "RGB"),
    ],
)
def test_formats_match_pillow(convert_one, tmp_path, name, mode, options, read_as):
    values = noise(13, 21, 4).tobytes()
    image = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (21, 13), values)
    path = save(tmp_path / name, image.convert(mode), **options)
    tolerance = 1 if name == "x.jpg" else 0
    assert difference(convert_one(path), pillow(path, read_as)).max() <= tolerance


@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(convert_one, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "x.jpg", noise(9, 14, 3), exif=exif)
    assert difference(convert_one(path), pillow(path)).max() <= 1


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
    # At the border, Pillow shortens its filter where convoy repeats the last pixel.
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


def spoil(path, how):
    data = save(path, noise(40, 40, 3), format=how.split()[0]).read_bytes()
    middle = len(data) * 2 // 3
    path.write_bytes(
        {
            "JPEG cut": data[:middle],
            "JPEG with a hole": data[:middle] + data[-2:],
            "JPEG emptied": b"",
            "JPEG replaced": b"<html>Not found</html>",
            "PNG cut": data[:-12],
            "PNG changed": data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :],
            "PNG too large": png_bytes(50_000, 50_000, 8, 0, []),
            "BMP": data,
        }[how]
    )


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("JPEG cut", "bad JPEG data"),
        ("JPEG with a hole", "bad JPEG data"),
        ("JPEG emptied", "empty"),
        ("JPEG replaced", "neither JPEG nor PNG"),
        ("PNG cut", "truncated"),
        ("PNG changed", "bad PNG data"),
        ("PNG too large", "over the limit"),
        ("BMP", "BMP format"),
    ],
)
def test_a_bad_image_stops_or_is_skipped(convoy, source, out, how, cause):
    good = [save(source / name, noise(40, 40, seed=1)) for name in ["a/1.png", "b/3.png"]]
    spoil(source / "a/2.jpg", how)
    message = convoy("convert", source, "-o", out, status=2).stderr
    assert "a/2.jpg" in message
    assert cause in message
    assert not list(out.parent.iterdir())

    result = convoy("convert", source, "-o", out, "--skip-bad")
    assert "a/2.jpg" in result.stdout + result.stderr
    with h5py.File(out) as file:
        assert texts(file["train/names"]) == ["a/1.png", "b/3.png"]
        assert list(file["train/labels"]) == [0, 1]
        # Still grey: a skipped image has no say in the format.
        assert np.array_equal(file["train/images"], [pillow(path, "L") for path in good])


def test_output_is_replaced_only_with_force(convoy, source, out):
    save(source / "a/x.png")
    out.write_text("precious")
    assert "--force" in convoy("convert", source, "-o", out, status=2).stderr
    assert out.read_text() == "precious"
    convoy("convert", source, "-o", out, "--force")
    assert h5py.is_hdf5(out)


def test_threads_do_not_change_the_bytes(convoy, source, out):
    for index in range(700):
        save(source / f"{'train' if index % 7 else 'test'}/{index % 3}/{index}.jpg")
    (source / "train/1/bad.jpg").touch()
    contents = set()
    for threads in ["1", "2", "5"]:
        flags = ["--threads", threads, "--size", "6", "--skip-bad", "--force"]
        convoy("convert", source, "-o", out, *flags)
        contents.add(out.read_bytes())
    assert len(contents) == 1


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


def test_inspect_names_a_missing_compression_filter(convoy, out):
    with h5py.File(out, "w") as file:
        file.create_dataset("train/images", data=noise(4, 8, 8), compression="lzf")
    message = convoy("inspect", out, status=2).stderr
    assert "lzf" in message
    assert "HDF5-DIAG" not in message


def test_pngsuite_matches_pillow(convert_one, test_data):
    paths = sorted((test_data / "formats/pngsuite").glob("*.png"))
    assert paths
    for path in paths:
        pixels = convert_one(path)
        assert (pixels.dtype == np.uint16) == path.stem.endswith("16"), path.name
        if Image.open(path).mode.startswith("I"):
            expected = np.atleast_3d(Image.open(path))
        else:
            expected = pillow(path, "RGBA")[..., : pixels.shape[2]]
            # Pillow keeps only the high byte of these.
            pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
        assert np.array_equal(pixels, expected), path.name


def test_invalid_pngsuite_is_refused(convoy, source, out, test_data):
    shutil.copytree(test_data / "formats/pngsuite-invalid", source / "a")
    save(source / "b/good.png")
    result = convoy("convert", source, "-o", out, "--skip-bad")
    assert all(path.name in result.stdout + result.stderr for path in (source / "a").iterdir())
    with h5py.File(out) as file:
        assert texts(file["train/names"]) == ["b/good.png"]


@pytest.mark.parametrize("folder", ["jpeg", "jpeg-with-reference", "exif-orientation", "misnamed"])
def test_real_jpegs_match_their_references(convert_one, test_data, folder):
    paths = sorted((test_data / "formats" / folder).glob("*.jpg"))
    assert paths
    for path in paths:
        reference = path.with_suffix(".png") if path.with_suffix(".png").exists() else path
        pixels = convert_one(path, "--channels", "3")
        assert difference(pixels, pillow(reference)).max() <= 2, path.name
