"""What the network is shown under [data.augment], checked against numpy and Pillow."""

import colorsys
import itertools
import json

import h5py
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from support import error_lines, read_safetensors, sets

EVERYTHING = """data.augment={ flip = true, resized_crop = { size = [10, 8], scale = [0.3, 1] }, \
rotation = { degrees = 20, interpolation = "bilinear" }, \
color_jitter = { brightness = 0.1, contrast = 0.4, saturation = 0.4, hue = 0.1 } }"""

PROBE_JOB = """
[data]
train = "probe.h5:train"
shuffle = false
augment = {{ {augment} }}

[networks.model]
layers = [{{ type = "flatten" }}, {{ type = "dense", units = {units}, bias = false }}]

[optimizer]
type = "sgd"
lr = {samples}

[train]
steps = 1
batch = {samples}
init = "zeros.safetensors"
"""


def write_zeros(path, name, shape):
    size = 4 * int(np.prod(shape))
    header = json.dumps({name: {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(size))


def shown(convoy, images, augment, size=None):
    """The first step's input, channels last, read back from a linear classifier.

    Each sample has a class of its own, and one more class has no sample. One step from zero weights
    leaves each sample in its class's row, less a term that all rows share.
    """
    folder, samples = convoy.folder, len(images)
    shape = (images.shape[-1], *(size or images.shape[1:-1]))
    with h5py.File(folder / "probe.h5", "w") as file:
        file["train/images"] = images
        file["train/labels"] = np.arange(samples)
    write_zeros(folder / "zeros.safetensors", "1.weight", [samples + 1, int(np.prod(shape))])
    text = PROBE_JOB.format(augment=augment, samples=samples, units=samples + 1)
    (folder / "probe.toml").write_text(text)
    convoy.train("probe.toml", "probe")
    convoy("export", "probe", "-o", "probe.safetensors")
    rows = read_safetensors(folder / "probe.safetensors")["1.weight"]
    return np.moveaxis((rows[:-1] - rows[-1]).reshape(samples, *shape), 1, -1)


def noise(shape, dtype=np.uint8):
    """Stored pixels, and the same from 0 to 1."""
    white = 1 if dtype == np.float32 else np.iinfo(dtype).max
    pixels = (np.random.default_rng(0).random(shape) * white).astype(dtype)
    return pixels, pixels / white


def copies(image, count):
    return np.repeat(image[None], count, axis=0)


def identify(views, candidates):
    """For each view, the key of the candidate that it equals."""
    keys, stacked = list(candidates), np.stack(list(candidates.values()))
    found = []
    for view in views:
        errors = np.abs(stacked - view).reshape(len(keys), -1).max(axis=1)
        assert errors.min() < 1e-4
        found.append(keys[errors.argmin()])
    return found


def as_pillow(grey):
    return Image.fromarray(grey[..., 0].astype(np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_resized_crops_are_pillows_within_scale_and_ratio(convoy, dtype):
    pixels, image = noise((12, 14, 1), dtype)
    keys = "flip = true, resized_crop = { size = [5, 8], scale = [0.2, 0.6], ratio = [1, 2] }"
    views = shown(convoy, copies(pixels, 64), keys, size=(5, 8))

    candidates = {}
    for top, bottom in itertools.combinations(range(13), 2):
        for left, right in itertools.combinations(range(15), 2):
            box = as_pillow(image[top:bottom, left:right])
            view = np.asarray(box.resize((8, 5), Image.Resampling.BILINEAR))[..., None]
            for step in (1, -1):
                candidates[top, left, bottom - top, right - left, step] = view[:, ::step]
    top, left, h, w, step = np.transpose(identify(views, candidates))
    # Sides are rounded to whole pixels.
    assert np.all((h + 0.5) * (w + 0.5) >= 0.2 * 168) and np.all((h - 0.5) * (w - 0.5) <= 0.6 * 168)
    assert np.all(w >= h) and np.all(w - 0.5 <= 2 * (h + 0.5))
    assert np.mean(h * w) / 168 == pytest.approx(0.4, abs=0.05)
    assert (top.min(), left.min(), (top + h).max(), (left + w).max()) == (0, 0, 12, 14)
    assert 20 < np.sum(step == 1) < 44


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_rotation_matches_pillow(convoy, interpolation):
    pixels, images = noise((2, 15, 20, 1), np.uint16)
    keys = f'rotation = {{ degrees = [33, 33], interpolation = "{interpolation}" }}'
    for view, image in zip(shown(convoy, pixels, keys), images, strict=True):
        # Pillow blends with black only where that is part of the image.
        padded = as_pillow(np.pad(image, [(2, 2), (2, 2), (0, 0)]))
        turned = np.asarray(padded.rotate(33, Image.Resampling[interpolation.upper()]))
        assert np.abs(view[..., 0] - turned[2:-2, 2:-2]).max() < 1e-4


def test_one_number_of_degrees_turns_both_ways(convoy):
    ramp = np.tile(np.arange(9, dtype=np.float32), (9, 1))[..., None]
    keys = 'rotation = { degrees = 40, interpolation = "bilinear" }'
    views = shown(convoy, copies(ramp, 96), keys)[..., 0]
    angles = np.degrees(np.arctan2(views[:, 3, 4] - 4, views[:, 4, 5] - 4))
    assert np.abs(np.sort(angles) - np.linspace(-40, 40, 96)).max() < 12
    assert 37 < np.abs(angles).max() < 40.01


@pytest.mark.parametrize("factor", [0.4, 1.7])
@pytest.mark.parametrize(
    ("key", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_factors_match_pillow(convoy, key, enhancer, factor):
    pixels, _ = noise((2, 9, 11, 3))
    pixels[1] //= 2
    views = shown(convoy, pixels, f"color_jitter.{key} = [{factor}, {factor}]")
    expected = [np.asarray(enhancer(Image.fromarray(image)).enhance(factor)) for image in pixels]
    assert np.abs(views * 255 - expected).max() < 1.5  # Pillow rounds twice.


@pytest.mark.parametrize("turns", [-0.5, 0.13])
def test_hue_matches_colorsys(convoy, turns):
    def turn(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value)

    pixels, _ = noise((2, 9, 11, 3))
    pixels[1] = pixels[1] // 86 * 127  # Has black, greys and ties.
    views = shown(convoy, pixels, f"color_jitter.hue = [{turns}, {turns}]")
    assert np.abs(views - np.apply_along_axis(turn, -1, pixels / 255)).max() < 1e-5


def test_brightness_of_float_volumes_stops_at_white(convoy):
    volume = np.linspace(10, 200, 60, dtype=np.float32).reshape(3, 4, 5, 1)
    views = shown(convoy, copies(volume, 64), "color_jitter = { brightness = 0.5, white = 200 }")
    factors = views[:, :1, :1, :1] / 10
    assert np.abs(views - np.minimum(volume * factors, 200)).max() < 1e-2
    assert 0.499 < factors.min() < 0.6 and 1.4 < factors.max() < 1.501


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_volumes_are_cropped_along_each_axis_and_flipped_along_the_last(convoy, dtype):
    pixels, volume = noise((4, 5, 6, 2), dtype)
    keys = "crop = [4, 4, 5], crop_padding = 1, flip = true"
    views = shown(convoy, copies(pixels, 64), keys, size=(4, 4, 5))

    padded = np.pad(volume, [(1, 1)] * 3 + [(0, 0)])
    choices = [range(3), range(4), range(4), (1, -1)]
    candidates = {
        (d, h, w, step): padded[d : d + 4, h : h + 4, w : w + 5][:, :, ::step]
        for d, h, w, step in itertools.product(*choices)
    }
    taken = np.transpose(identify(views, candidates))
    assert [set(axis) for axis in taken] == [set(axis) for axis in choices]


def test_evaluation_is_not_augmented(convoy, job):
    # Without batch norm and with no learning rate, training leaves the network as it started.
    still = ["optimizer.lr=0", "train.steps=1"]
    job.write_text(job.read_text().replace('"batch_norm"', '"tanh"'))
    plain = convoy.train(job, "plain", *still, "data.augment={}")
    keys = "{ flip = true, resized_crop = {}, rotation.degrees = 90, color_jitter.contrast = 0.9 }"
    augmented = convoy.train(job, "augmented", *still, f"data.augment={keys}")
    assert augmented["eval"] == pytest.approx(plain["eval"], rel=1e-6)


def test_ranks_threads_and_resuming_change_nothing(convoy, job, tmp_path):
    settings = [EVERYTHING, "train.steps=8", "train.checkpoint_every=4"]
    expected = convoy.train(job, "alone", *settings)["weights_hash"]
    assert convoy.train(job, "two", *settings, ranks=2, threads=2)["weights_hash"] == expected

    (tmp_path / "two/checkpoints/step-8.h5").unlink()
    baseline = {"CONVOY_CPU_KERNELS": "baseline"}
    resumed = convoy.train("two/job.toml", "two", threads=3, env=baseline)
    assert (resumed["starts"], resumed["weights_hash"]) == (2, expected)

    changed = sets(*settings, "data.augment.rotation.degrees=21")
    refusal = convoy("train", job, "--run-dir", "alone", *changed, status=2)
    assert "data.augment.rotation.degrees" in refusal.stderr


def test_the_simulated_gpu_trains_like_the_cpu_on_any_ranks(convoy, job, gpu):
    settings = [EVERYTHING, "train.steps=3"]
    cpu = convoy.train(job, "cpu", *settings)
    one = convoy.train(job, "one", *settings, device="cuda", env=gpu())
    two = convoy.train(job, "two", *settings, device="cuda", env=gpu(), ranks=2)
    assert one["weights_hash"] == two["weights_hash"]
    assert one["eval"]["loss"] == pytest.approx(cpu["eval"]["loss"], rel=1e-3)


def test_what_cannot_apply_stops_the_job_before_it_starts(convoy, job, tmp_path):
    settings = sets("data.train={ synthetic = [12, 12, 1] }", "data.augment.color_jitter.hue=0.1")
    job.write_text(job.read_text().replace('eval = "small.h5:test"', ""))
    (line,) = error_lines(convoy("train", job, *settings, status=2))
    assert "[data.augment.color_jitter]: 'hue' needs RGB images" in line
    assert not (tmp_path / "runs").exists()
