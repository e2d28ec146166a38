"""Transparent pixels in each format, and files that `predict` must read as `convert` did."""

import json
import shutil
import struct

import h5py
import numpy as np
import pytest
import tifffile
from optional import skip_if_unreadable
from pictures import difference, noise, over_white, pillow, png_bytes, save
from PIL import Image
from support import FIXTURES, write_dataset

OLD_PROJECT = FIXTURES / "formats/v1"
JOB = """
data = { train = "data.h5:train" }
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 4 }]
optimizer = { type = "sgd", lr = 1e-6 }
train = { steps = 1, batch = 2 }
resources = { device = "cpu" }
"""


def translucent(*shape, dtype=np.uint8, seed=0):
    """Noise whose last channel also has both ends of its range."""
    pixels = noise(*shape, dtype=dtype, seed=seed)
    pixels[0, :2, -1] = 0, np.iinfo(dtype).max
    return pixels


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("x.png", "RGBA", {}),
        ("x.png", "LA", {}),
        ("x.png", "P", {"transparency": bytes(range(256))}),
        ("x.png", "L", {"transparency": 100}),
        ("x.png", "RGB", {"transparency": (100, 100, 100)}),
        ("x.gif", "P", {"transparency": 0, "optimize": False}),
        ("x.webp", "RGBA", {"lossless": True}),
        ("x.webp", "RGBA", {}),
        ("x.tif", "RGBA", {"compression": "tiff_lzw"}),
        ("x.tif", "LA", {}),
        ("x.tif", "PA", {}),
    ],
)
def test_transparency_is_blended_over_white(convert_one, tmp_path, name, mode, options):
    pixels = translucent(13, 21, 4)
    pixels[5, :, :3] = 100
    image = Image.fromarray(pixels[..., :3]).convert(mode.removesuffix("A"))
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(pixels[..., 3]))
    path = save(tmp_path / name, image, **options)
    stored = pillow(path, "LA" if mode[0] == "L" else "RGBA")
    assert stored[..., -1].min() < 255
    assert np.array_equal(convert_one(path), over_white(stored))


def test_16_bit_png(convert_one, tmp_path):
    path = tmp_path / "x.png"
    for channels, colour_type in [(2, 4), (4, 6)]:
        pixels = translucent(3, 5, channels, dtype=np.uint16)
        path.write_bytes(png_bytes(5, 3, 16, colour_type, map(bytes, pixels.astype(">u2"))))
        assert np.array_equal(convert_one(path), over_white(pixels, 65535))
    path.write_bytes(png_bytes(2, 1, 16, 0, [struct.pack(">HH", 7, 8)], struct.pack(">H", 7)))
    assert convert_one(path).ravel().tolist() == [65535, 8]


@pytest.mark.parametrize("header_bytes", [40, 56, 108, 124])
def test_bmp(convert_one, tmp_path, header_bytes):
    skip_if_unreadable("bmp")
    pixels = translucent(3, 5, 4)
    coding = 0 if header_bytes == 40 else 3
    header = struct.pack("<IiiHHI20x", header_bytes, 5, -3, 1, 32, coding)
    header += struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000) + bytes(68)
    start = b"BM" + struct.pack("<8xI", 14 + header_bytes) + header[:header_bytes]
    (tmp_path / "x.bmp").write_bytes(start + pixels[..., [2, 1, 0, 3]].tobytes())
    assert np.array_equal(convert_one(tmp_path / "x.bmp"), over_white(pixels))
    if coding == 0:  # Zeros throughout are padding.
        pixels[..., 3] = 0
        (tmp_path / "x.bmp").write_bytes(start + pixels[..., [2, 1, 0, 3]].tobytes())
        assert np.array_equal(convert_one(tmp_path / "x.bmp"), pixels[..., :3])


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_tiff_alpha_of_both_kinds_among_bands(convert_one, tmp_path, dtype, white):
    path = tmp_path / "x.tif"
    pixels = (translucent(6, 7, 5) * (white / 255)).astype(dtype)
    tolerance = 1e-6 if dtype == "f4" else 1
    stored = pixels[..., [0, 1, 2, 4, 3]]
    options = {"photometric": "rgb", "planarconfig": "contig"}
    tifffile.imwrite(path, stored, extrasamples=["unassalpha", "unspecified"], **options)
    assert convert_one(path) == pytest.approx(over_white(pixels, white), abs=1e-6)
    stored = pixels.copy()
    stored[..., :4] = pixels[..., :4] * (pixels[..., 4:] / white)
    tifffile.imwrite(path, stored, extrasamples=["unspecified", "assocalpha"], **options)
    assert np.abs(convert_one(path) - over_white(pixels, white).astype(float)).max() <= tolerance


def test_blending_comes_before_turning_and_scaling(convert_one, tmp_path):
    pixels = translucent(20, 30, 4)
    exif = Image.Exif()
    exif[0x0112] = 6
    flags = ["--size", 8, "--channels", 1]
    found = convert_one(save(tmp_path / "x.png", pixels, exif=exif), *flags)
    assert np.array_equal(
        found, convert_one(save(tmp_path / "y.png", over_white(pixels), exif=exif), *flags)
    )


def test_the_other_rules_and_their_record(convoy, convert_one, tmp_path, source, out):
    pixels = translucent(6, 7, 4)
    path = save(tmp_path / "x.png", pixels)
    black = np.rint(pixels[..., :3] * (pixels[..., 3:] / 255))
    for rule, expected in [("black", black), ("drop", pixels[..., :3]), ("keep", pixels)]:
        assert difference(convert_one(path, "--alpha", rule), expected).max() == 0
        with h5py.File(out) as file:
            assert json.loads(file.attrs["preprocessing"])["alpha"] == rule
    assert "unknown --alpha 'red'" in convoy.refusal("convert", source, "-o", "x", "--alpha", "red")


def test_content_that_blending_loses_is_named(convoy, source, out):
    strokes = np.full((4, 4, 4), 255, np.uint8)
    strokes[1:, :, 3] = 0
    save(source / "chalk.png", strokes)
    save(source / "infrared.tif", noise(4, 4, 4) // 2)
    blank, band = sorted(convoy("convert", source, "-o", out).stderr.splitlines(), key=len)[-2:]
    for warning in [blank, band]:
        assert ("chalk.png" in warning) == ("--alpha black" in warning)
        assert ("infrared.tif" in warning) == ("--alpha keep" in warning)
    assert "chalk.png" in blank + band
    assert "infrared.tif" in blank + band


def logits(convoy, model, *inputs):
    convoy("predict", model, *inputs, "-o", "logits.h5", "--force")
    with h5py.File(convoy.folder / "logits.h5") as file:
        return file["logits"][:]


def write_drawing(path, seed):
    pixels = translucent(6, 6, 4, seed=seed)
    save(path, pixels, format="PNG")
    return over_white(pixels)


def write_scene(path, seed):
    pixels = noise(6, 6, 4, seed=seed).astype(np.int16)
    pixels[2, 3] = -9999
    options = {"photometric": "rgb", "extratags": [(42113, "s", 0, "-9999")]}
    tifffile.imwrite(path, pixels, extrasamples=["unspecified"], **options)
    return np.maximum(pixels, 0)


def write_stack(path, seed):
    stack = noise(3, 2, 6, 6, seed=seed)
    tifffile.imwrite(path, stack, ome=True, metadata={"axes": "ZCYX"})
    return stack.transpose(0, 2, 3, 1)


def train_on_files(convoy, write, *flags):
    """Returns what `write` says that the files hold."""
    expected = []
    for seed, name in enumerate(["a", "b"]):
        (convoy.folder / "files" / name).mkdir(parents=True)
        expected.append(write(convoy.folder / "files" / name / "x.tif", seed))
    convoy("convert", "files", "-o", "data.h5", *flags)
    (convoy.folder / "job.toml").write_text(JOB)
    convoy.train("job.toml", "run")
    return expected


@pytest.mark.parametrize("write", [write_drawing, write_scene, write_stack])
def test_predict_reads_files_as_convert_did(convoy, tmp_path, write):
    expected = train_on_files(convoy, write)
    with h5py.File(tmp_path / "data.h5") as file:
        assert np.array_equal(file["train/images"], expected)
    convoy("export", "run", "-o", "model.safetensors")
    from_rows = logits(convoy, "run", "data.h5")
    (tmp_path / "data.h5").unlink()
    for model in ["run", "model.safetensors"]:
        assert np.array_equal(logits(convoy, model, "files"), from_rows)


@pytest.mark.parametrize("rule", ["black", "drop", "keep"])
def test_predict_follows_the_recorded_rule(convoy, rule):
    train_on_files(convoy, write_drawing, "--alpha", rule)
    assert np.array_equal(logits(convoy, "run", "files"), logits(convoy, "run", "data.h5"))


def test_a_model_of_other_peoples_data_sees_white(convoy, tmp_path):
    write_dataset(tmp_path / "data.h5", shape=(6, 6, 3), train=8)
    (tmp_path / "job.toml").write_text(JOB)
    convoy.train("job.toml", "run")
    save(tmp_path / "white.png", write_drawing(tmp_path / "x.png", 0))
    assert np.array_equal(*logits(convoy, "run", "x.png", "white.png"))


def test_models_of_older_data_keep_their_way_of_reading(convoy, tmp_path):
    pixels = translucent(6, 6, 4)
    save(tmp_path / "plain.png", pixels[..., :3])
    save(tmp_path / "alpha.png", pixels)
    tifffile.imwrite(tmp_path / "bands.tif", pixels, photometric="rgb", extrasamples=[0])
    shutil.copy(OLD_PROJECT / "data.h5", tmp_path)
    (tmp_path / "job.toml").write_text(JOB)
    convoy.train("job.toml", "new-run")
    convoy("export", OLD_PROJECT / "runs/tiny", "-o", "new-export.safetensors")
    old = [OLD_PROJECT / "runs/tiny", OLD_PROJECT / "fp32.safetensors"]
    for model in [*old, "new-run", "new-export.safetensors"]:
        plain, *others = logits(convoy, model, "plain.png", "alpha.png", "bands.tif")
        assert np.array_equal(others, [plain, plain])


def test_a_model_of_older_stacks_keeps_their_pages_and_markers(convoy, tmp_path):
    pages = noise(3, 2, 6, 6).astype(np.int16)
    pages[:, :, 2, 3] = -999
    tags = [(42113, "s", 0, "-999")]
    tifffile.imwrite(tmp_path / "x.tif", pages, ome=True, metadata={"axes": "ZCYX"}, extratags=tags)
    with h5py.File(tmp_path / "data.h5", "w") as file:  # As 0.1.0 converted two such files.
        file["train/images"] = np.array([pages.reshape(6, 6, 6, 1)] * 2, np.float32)
        file["train/labels"] = [0, 1]
        file.attrs["preprocessing"] = '{"source": "image files"}'
    (tmp_path / "job.toml").write_text(JOB)
    convoy.train("job.toml", "run")
    assert np.array_equal(logits(convoy, "run", "x.tif")[0], logits(convoy, "run", "data.h5")[0])


@pytest.mark.parametrize("is_old", [False, True])
def test_a_dataset_with_another_rule_is_refused_where_that_matters(convoy, tmp_path, is_old):
    train_on_files(convoy, write_drawing, "--alpha", "drop")
    if is_old:
        with h5py.File(tmp_path / "data.h5", "r+") as file:
            file.attrs["preprocessing"] = '{"source": "image files"}'
        shutil.rmtree(tmp_path / "run")
        convoy.train("job.toml", "run")
    convoy("convert", "files", "-o", "white.h5", "--max-shard-size", "1MiB")
    assert "--alpha drop" in convoy.refusal("predict", "run", "white.h5")
    both = ["--set", "data.eval=white.h5:train", "--run-dir", "other"]
    assert "--alpha white" in convoy.refusal("train", "job.toml", *both)
    if is_old:
        save(tmp_path / "opaque/x.png", noise(6, 6, 3))
        convoy("convert", "opaque", "-o", "opaque.h5")
        convoy("predict", "run", "opaque.h5")


def test_a_band_of_data_that_is_called_alpha_is_not_blended_away(convoy, source, out):
    bands = np.arange(64, dtype="u2").reshape(4, 4, 4) * 150
    tifffile.imwrite(source / "1.tif", bands, photometric="rgb", extrasamples=["unassalpha"])
    assert "--alpha keep" in convoy.refusal("convert", source, "-o", out, "--skip-bad")
    convoy("convert", source, "-o", out, "--alpha=keep")
    with h5py.File(out) as file:
        assert np.array_equal(file["train/images"][0], bands)
