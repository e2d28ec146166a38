"""Image formats, checked against Pillow and against reference files."""

import shutil
import zlib

import h5py
import numpy as np
import pytest
from optional import skip_if_unreadable
from pictures import difference, noise, over_white, pillow, png_bytes, save, texts
from PIL import Image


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
        ("x.bmp", "RGB", {}, "RGB"),
        ("x.bmp", "P", {}, "RGB"),
        ("x.tif", "L", {}, "L"),
        ("x.tif", "P", {}, "RGB"),
        ("x.tif", "RGBA", {"compression": "tiff_adobe_deflate"}, "RGB"),
        ("x.webp", "RGB", {}, "RGB"),
        ("x.webp", "RGBA", {"lossless": True}, "RGB"),
    ],
)
def test_formats_match_pillow(convert_one, tmp_path, name, mode, options, read_as):
    skip_if_unreadable(name)
    values = noise(13, 21, 4).tobytes()
    image = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (21, 13), values)
    path = save(tmp_path / name, image.convert(mode), **options)
    tolerance = 1 if name == "x.jpg" else 0
    expected = over_white(pillow(path, read_as + "A"))
    assert difference(convert_one(path), expected).max() <= tolerance


@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(convert_one, tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / name, noise(9, 14, 3), exif=exif)
    assert difference(convert_one(path), pillow(path)).max() <= 1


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
            "BMP cut": data[:middle],
            "TIFF cut": data[:middle],
            "WEBP cut": data[:middle],
            "GIF cut": data[:middle],
            "JPEG really HEIC": b"\0\0\0\x18ftypheic" + data,
        }[how]
    )


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("JPEG cut", "bad JPEG data"),
        ("JPEG with a hole", "bad JPEG data"),
        ("JPEG emptied", "empty"),
        ("JPEG replaced", "none of JPEG, PNG"),
        ("PNG cut", "truncated"),
        ("PNG changed", "bad PNG data"),
        ("PNG too large", "over the limit"),
        ("BMP cut", "bad BMP data"),
        ("TIFF cut", "bad TIFF data"),
        ("WEBP cut", "bad WebP data"),
        ("GIF cut", "bad GIF data: the file is truncated"),
        ("JPEG really HEIC", "HEIC format, which is not read (ImageMagick"),
    ],
)
def test_a_bad_image_stops_or_is_skipped(convoy, source, out, how, cause):
    skip_if_unreadable(how)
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


def test_pngsuite_matches_pillow(convert_one, test_data):
    paths = sorted((test_data / "formats/pngsuite").glob("*.png"))
    assert paths
    for path in paths:
        pixels = convert_one(path, "--alpha", "drop")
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


@pytest.mark.parametrize("folder", ["bmp", "tiff", "webp"])
def test_real_files_match_pillow(convert_one, test_data, folder):
    skip_if_unreadable(folder)
    paths = sorted((test_data / "formats" / folder).iterdir())
    assert paths
    for path in paths:
        pixels = convert_one(path, "--alpha", "drop")
        assert (pixels.dtype == np.uint16) == ("16bit" in path.name), path.name
        if path.name == "pal4rle.bmp":  # Pillow 9 garbles it. This is what Pillow 13 reads.
            assert zlib.crc32(pixels.tobytes()) == 0x288E4371
            continue
        if Image.open(path).mode.startswith("I"):
            expected = np.atleast_3d(Image.open(path))
        else:
            expected = pillow(path)[..., : pixels.shape[2]]
            pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
        # Five bits become eight by rounding or by repeating them.
        tolerance = 1 if "565" in path.name else 0
        assert difference(pixels, expected).max() <= tolerance, path.name


def test_frames_that_are_left_out_are_named(convoy, source, out):
    frames = [Image.fromarray(noise(8, 8, 3, seed=seed)) for seed in range(2)]
    save(source / "x.webp", frames[0], save_all=True, append_images=frames[1:], lossless=True)
    log = convoy("convert", source, "-o", out).stderr
    assert "only the first frame of animations (1)" in log
    with h5py.File(out) as file:
        assert np.array_equal(file["train/images"][0], frames[0])


@pytest.mark.parametrize(
    ("shape", "size"),
    [((40, 90), (40, 30)), ((90, 40), (30, 40)), ((5, 7), (64, 33)), ((700, 9000), (3, 500))],
)
def test_each_axis_is_scaled_like_pillows(convert_one, tmp_path, shape, size):
    path = save(tmp_path / "noise.tif", noise(*shape, 3))
    found = convert_one(path, "--size", "{}x{}".format(*size), "--fit", "stretch")
    expected = np.asarray(Image.open(path).resize(size[::-1], Image.BILINEAR))
    # At the border zimg mirrors the image, and Pillow cuts its filter short.
    assert difference(found, expected)[1:-1, 1:-1].max() <= 1
