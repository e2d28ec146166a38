"""Augmentation of volumes, the masks and fields that move with them, and the layers of a U-Net."""

import itertools

import numpy as np
import pytest
from support import outcome, read_metrics, sets, write_arrays, write_safetensors
from test_augment import shown

UNET = """
{ type = "conv", channels = 8, kernel = 3, padding = 1, padding_mode = "circular", bias = false },
{ type = "instance_norm", affine = true }, { type = "leaky_relu" },
{ type = "conv", channels = 8, kernel = 1, bias = false },
{ type = "instance_norm" }, { type = "relu" },
{ type = "conv", channels = 2, kernel = 1 }"""
POINTWISE = '{{ type = "conv", channels = {}, kernel = 1, bias = false }}'


def volumes(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def write_job(folder, task, layers, augment, **arrays):
    write_arrays(folder / "data.h5", train=arrays)
    (folder / "job.toml").write_text(f"""
        data = {{ train = "data.h5", eval = "data.h5", augment = {{ {augment} }} }}
        task = {{ {task} }}
        networks.model.layers = [{layers}]
        optimizer = {{ type = "sgd", lr = 0.1, schedule_steps = 4 }}
        train = {{ steps = 4, batch = 6, micro_batch = 2, log_every = 1 }}
    """)
    return "job.toml"


def train_from(convoy, job, weight):
    """Returns the steps' metrics for a pointwise convolution whose weight hardly moves."""
    write_safetensors(convoy.folder / "start.safetensors", {"0.weight": weight.astype(np.float32)})
    convoy.train(job, "run", "train.init=start.safetensors", "optimizer.lr=1e-9")
    return read_metrics(convoy.folder / "run", "train")


def test_each_axis_is_flipped_on_its_own(convoy):
    images = volumes(96, 2, 3, 4, 1)
    choices = [axes for count in range(4) for axes in itertools.combinations(range(3), count)]
    found = [
        [axes for axes in choices if np.allclose(seen, np.flip(image, axes), atol=1e-4)]
        for seen, image in zip(shown(convoy, images, 'flip = ["d", "h", "w"]'), images, strict=True)
    ]
    assert all(found)
    assert {axes for (axes,) in found} == set(choices)


@pytest.mark.parametrize(("axis", "plane"), [("d", (2, 3)), ("h", (3, 1)), ("w", (1, 2))])
def test_a_quarter_turn_about_an_axis_is_numpys(convoy, axis, plane):
    images = volumes(3, 4, 4, 4, 2)
    seen = shown(convoy, images, f'rotation = {{ degrees = [90, 90], axes = ["{axis}"] }}')
    assert seen == pytest.approx(np.rot90(images, axes=plane), abs=1e-4)


def test_a_factor_above_one_magnifies(convoy):
    ramp = np.broadcast_to(np.arange(-3, 4, dtype=np.float32)[:, None], (2, 3, 5, 7, 1))
    assert shown(convoy, ramp, "scaling.range = [2, 2]") == pytest.approx(ramp / 2, abs=1e-4)


@pytest.mark.parametrize(
    "augment",
    [
        "rotation = { degrees = [10, 30]",
        "scaling = { range = [1.2, 2]",
        "noise = { std = 1",
        "gamma = { range = [2, 3]",
    ],
)
def test_only_the_share_p_of_the_samples_changes(convoy, augment):
    images = volumes(64, 3, 4, 5, 1)
    changes = np.abs(shown(convoy, images, augment + ", p = 0.25 }") - images).max((1, 2, 3, 4))
    assert 8 <= (changes > 0.1).sum() <= 26
    assert (changes[changes <= 0.1] < 1e-4).all()


def test_gamma_keeps_the_range_of_each_channel_even_if_that_is_constant(convoy):
    images = volumes(4, 5, 6, 7, 3) * np.float32([1, 3, 0]) + np.float32([0, -2, 1])
    low, high = (end(images, (1, 2, 3), keepdims=True) for end in (np.min, np.max))
    wanted = (images - low) ** 2 / np.maximum(high - low, 1e-9) + low
    assert shown(convoy, images, "gamma.range = [2, 2]") == pytest.approx(wanted, abs=1e-4)


def moving(interpolation):
    return (
        'crop = [5, 6, 6], crop_padding = 1, flip = ["d", "h", "w"], scaling = { p = 0.5 }, '
        f'rotation = {{ degrees = 40, p = 0.5, interpolation = "{interpolation}" }}'
    )


def test_masks_move_with_their_volumes(convoy, tmp_path):
    """The network reads each voxel's class off its channels. The zeros from outside would be class
    0, which no mask has."""
    masks = np.random.default_rng(0).integers(1, 4, (12, 5, 6, 7), dtype=np.uint8)
    images = np.eye(4, dtype=np.float32)[masks]
    task = 'type = "segment", dice_weight = 1'
    job = write_job(
        tmp_path, task, POINTWISE.format(4), moving("nearest"), images=images, masks=masks
    )
    for record in train_from(convoy, job, 30 * np.eye(4).reshape(4, 4, 1, 1, 1)):
        assert record["accuracy"] == 1
        assert record["loss"] < 1e-5


@pytest.mark.parametrize("channels", [(), (2,)])
def test_fields_move_with_their_volumes_and_keep_their_gaps(convoy, tmp_path, channels):
    """The targets are the images, so any value from outside or from a gap would show as a loss."""
    count = int(np.prod(channels))
    images = 5 + volumes(12, 5, 6, 7, count)
    targets = 1 + images
    targets[:, 2, 3, ::2] = np.nan
    arrays = {"images": images, "targets": targets.reshape(12, 5, 6, 7, *channels)}
    job = write_job(
        tmp_path, 'type = "regress"', POINTWISE.format(count), moving("bilinear"), **arrays
    )
    for record in train_from(convoy, job, np.eye(count).reshape(count, count, 1, 1, 1)):
        assert record["mse"] == pytest.approx(1, abs=1e-4)
        assert record["mae"] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_an_augmented_unet_repeats_on_any_ranks_and_through_a_resume(convoy, tmp_path, precision):
    images = volumes(13, 5, 6, 7, 1)
    augment = moving("bilinear") + ", noise = { p = 0.5 }, gamma = { p = 0.5 }"
    masks = (images[..., 0] > 0).astype(np.uint8)
    task = 'type = "segment", dice_weight = 1'
    job = write_job(tmp_path, task, UNET, augment, images=images, masks=masks)
    setting = f"train.precision={precision}"
    whole = outcome(convoy.train(job, "whole", setting), tmp_path / "whole")
    assert np.isfinite(whole[1]["loss"])
    convoy.train(job, "parts", setting, "train.steps=2", ranks=3)
    resumed = convoy.train(job, "parts", setting, threads=2)
    assert (resumed["weights_hash"], resumed["eval"]) == whole[:2]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (
            'type = "conv", channels = 2, kernel = 1, padding = 5, padding_mode = "circular"',
            "wrap more than once around its input of 4x4x1",
        ),
        (
            'type = "conv", channels = 2, kernel = 1, padding_mode = "reflect"',
            "does not have the padding_mode 'reflect'; it has zeros, circular",
        ),
        (
            'type = "conv_transpose", channels = 2, kernel = 1, padding_mode = "circular"',
            'has only padding_mode = "zeros"',
        ),
        ('type = "instance_norm", track_running_stats = true', "has only track_running_stats"),
        ('type = "max_pool", kernel = 4 }, { type = "instance_norm"', "only one value per channel"),
    ],
)
def test_a_layer_that_cannot_work_is_refused(convoy, tmp_path, layer, message):
    arrays = {"images": volumes(6, 4, 4, 1), "masks": np.zeros((6, 4, 4), np.uint8)}
    job = write_job(tmp_path, 'type = "segment"', f"{{ {layer} }}", "", **arrays)
    assert message in convoy.refusal("plan", job)


def test_noise_is_refused_where_it_would_spoil_the_targets_of_bce(convoy, tmp_path):
    images = np.zeros((6, 4, 4, 1), np.uint8)
    job = write_job(
        tmp_path, 'type = "autoencoder"', POINTWISE.format(1), "noise = {}", images=images
    )
    convoy("plan", job)
    assert "noise would take them beyond" in convoy.refusal("plan", job, *sets("task.loss=bce"))
