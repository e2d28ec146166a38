"""Evaluation and prediction cover whole images with windows, against the same in NumPy."""

import csv
import itertools
import json
import math

import h5py
import nibabel
import numpy as np
import pytest
from conftest import Convoy
from pictures import noise, save
from PIL import Image
from support import error_lines, read_safetensors, write_arrays

# The convolution's zero padding makes a voxel's result depend on where the window lies.
JOB = """
[data]
train = "data.h5:train"
eval = "data.h5:val"
{data}
[task]
{task}
[networks.model]
layers = [{{ type = "conv", channels = {channels}, kernel = 3, padding = 1 }}]
[optimizer]
type = "adam"
lr = 0.3
[train]
steps = 12
eval_every = 12
batch = 6
micro_batch = 3
"""
CROP = (8, 12)
SEGMENT = 'type = "segment"'


def train(convoy, data, task=SEGMENT, channels=3, settings=(), **options):
    (convoy.folder / "job.toml").write_text(JOB.format(data=data, task=task, channels=channels))
    return convoy.train("job.toml", "run", *settings, **options)


def weights_of(convoy, run="run"):
    convoy("export", run, "-o", "weights.safetensors")
    return read_safetensors(convoy.folder / "weights.safetensors")


def convolved(weights, image):
    views = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), (3, 3))
    return np.einsum("yxij,cij->yxc", views, weights["0.weight"][:, 0]) + weights["0.bias"]


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def windows_over(shape):
    def starts(length, size):
        count = math.ceil((length - size) / (size / 2)) + 1
        return np.floor(np.linspace(0, length - size, count) + 0.5).astype(int)

    corners = itertools.product(*map(starts, shape, CROP))
    return [np.s_[y : y + CROP[0], x : x + CROP[1]] for y, x in corners]


def stitched(image, network):
    bells = [np.exp(-0.5 * ((np.arange(n) - (n - 1) / 2) / (n / 8)) ** 2) for n in CROP]
    bell = np.outer(*bells)[..., None]
    sums = np.zeros(image.shape + network(image).shape[-1:])
    totals = np.zeros((*image.shape, 1))
    for window in windows_over(image.shape):
        sums[window] += bell * network(image[window])
        totals[window] += bell
    return sums / totals


def dice_table(truths, masks, classes=3):
    """[case, foreground class], with NaN for a class that is in neither."""

    def dice(truth, mask, c):
        a, b = truth[truth != 255] == c, mask[truth != 255] == c
        return 2 * (a & b).sum() / (a.sum() + b.sum()) if a.any() or b.any() else np.nan

    pairs = zip(truths, masks, strict=True)
    return np.array([[dice(*pair, c) for c in range(1, classes)] for pair in pairs])


def read_mask(path):
    return np.array(Image.open(path))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def cropped(tmp_path_factory):
    """A run on crops of rows that h5py wrote, and its five held-out images as files."""
    convoy = Convoy(tmp_path_factory.mktemp("cropped"))
    images = noise(17, 19, 23)
    images[13] //= 8  # It has no foreground.
    masks = images // 86
    masks[:, :2] = 255
    splits = {"train": np.s_[:12], "val": np.s_[12:]}
    arrays = {k: {"images": images[s, ..., None], "masks": masks[s]} for k, s in splits.items()}
    write_arrays(convoy.folder / "data.h5", **arrays)
    for row, image in enumerate(images[12:]):
        save(convoy.folder / f"in/{row}.png", image)
    data = f"augment.crop = {list(CROP)}"
    task = f"{SEGMENT}\nignore_index = 255"
    summary = train(convoy, data, task, settings=["train.select_by=case_dice"], ranks=2)
    return convoy.folder, summary, images[12:], masks[12:]


@pytest.mark.xdist_group("cropped")
def test_a_job_with_a_crop_is_scored_on_whole_images(convoy, cropped, tmp_path):
    folder, summary, images, truths = cropped
    weights = weights_of(convoy, folder / "run")
    convoy("predict", folder / "run", folder / "in", "-o", "masks")
    masks = np.array([read_mask(tmp_path / f"masks/{row}.png") for row in range(5)])
    for image, mask in zip(images / 255, masks, strict=True):
        shares = stitched(image, lambda part: softmax(convolved(weights, part)))
        chosen = np.take_along_axis(shares, mask[..., None], -1)[..., 0]
        assert np.abs(chosen - shares.max(-1)).max() < 1e-5

    scores, table = summary["eval"], dice_table(truths, masks)
    assert np.isnan(table).any()
    assert scores["samples"] == 5
    assert scores["case_dice"] == summary["best"]["value"]
    assert scores["case_dice"] == pytest.approx(np.nanmean(table), rel=1e-12)
    assert scores["accuracy"] == pytest.approx((masks == truths)[truths != 255].mean(), rel=1e-12)
    losses = []
    for image, truth in zip(images / 255, truths, strict=True):
        for window in windows_over(image.shape):
            known = truth[window] != 255
            shares = softmax(convolved(weights, image[window]))[known]
            losses.extend(-np.log(shares[np.arange(known.sum()), truth[window][known]]))
    assert scores["loss"] == pytest.approx(np.mean(losses), rel=1e-4)

    result = convoy.json("eval", folder / "run")
    assert {key: result[key] for key in scores} == scores
    listed = np.array([case["classes"] for case in result["cases"]], float)
    np.testing.assert_allclose(listed, table, rtol=1e-12)
    by_class = [row["case_dice"] for row in result["classes"]]
    assert by_class == [None, *map(pytest.approx, np.nanmean(table, 0))]
    assert json.loads((folder / "run/best-classes.json").read_text())["cases"] == result["cases"]
    dice = {case["name"]: case["dice"] for case in result["cases"] if case["dice"] is not None}
    printed = convoy("eval", folder / "run").stdout
    assert printed.split("\ncase ")[1].splitlines()[1].startswith(min(dice, key=dice.get))


@pytest.mark.xdist_group("cropped")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ranks_and_threads_change_no_result(convoy, cropped, tmp_path, on_device):
    run, inputs, env = cropped[0] / "run", cropped[0] / "in", on_device["env"]
    flags = ["--device", on_device["device"]]
    alone = convoy.json("eval", run, *flags, "--threads", 2, env=env)
    assert convoy.json("eval", run, *flags, ranks=3, env=env) == alone
    convoy("predict", run, inputs, "-o", "alone", *flags, env=env)
    # Of three ranks, one has no image of its own, and helps another.
    two = [inputs / "0.png", inputs / "1.png"]
    convoy("predict", run, *two, "-o", "shared", *flags, ranks=3, env=env)
    wanted = files_in(tmp_path / "alone")
    assert files_in(tmp_path / "shared") == {path.name: wanted[path.name] for path in two}
    masks = [read_mask(tmp_path / f"alone/{row}.png") for row in range(5)]
    assert alone["case_dice"] == pytest.approx(np.nanmean(dice_table(cropped[3], masks)), rel=1e-12)


@pytest.mark.xdist_group("cropped")
def test_inputs_of_any_size_get_masks_of_their_own_and_bad_ones_are_skipped(
    convoy, cropped, tmp_path
):
    run, images = cropped[0] / "run", cropped[2]
    save(tmp_path / "in/a.png", images[0])
    (tmp_path / "in/b.png").write_bytes(b"not a picture")
    # Scaled to the training size, it is the first image and then the third, side by side.
    save(tmp_path / "in/c.bmp", np.hstack([images[0], images[2]]).repeat(4, 0).repeat(4, 1))
    [message] = error_lines(convoy("predict", run, "in", "-o", "masks", ranks=2, status=2))
    assert "b.png" in message and "--skip-bad" in message
    assert not (tmp_path / "masks").exists()

    result = convoy("predict", run, "in", "-o", "masks", "--skip-bad", "--json", ranks=2)
    assert "skipped in/b.png" in result.stderr and "scaled to that size" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("samples", "skipped")] == [2, 1]
    small, large = read_mask(tmp_path / "masks/a.png"), read_mask(tmp_path / "masks/c.png")
    assert large.shape == (76, 184)
    assert (large[2::4, 2:92:4] == small).mean() > 0.6

    convoy("predict", run, "in", "-o", "masks.h5", "--skip-bad", ranks=2)
    with h5py.File(tmp_path / "masks.h5") as file:
        assert list(file["masks"]) == ["0", "2"]
        assert np.array_equal(file["masks/2"], large)
    convoy("predict", run, "in", "-o", "shares.csv", "--skip-bad")
    rows = list(csv.DictReader((tmp_path / "shares.csv").open()))
    assert [row["file"] for row in rows] == ["in/a.png", "in/c.bmp"]
    assert float(rows[1]["share(2)"]) == pytest.approx((large == 2).mean())


@pytest.mark.xdist_group("cropped")
def test_the_report_shows_overlays_and_each_case(convoy, cropped, tmp_path):
    run = cropped[0] / "run"
    picture = np.array(Image.open(run / "samples/step-12.png")).astype(int)
    is_coloured = picture.max(-1) > picture.min(-1)
    assert [third.any() for third in np.array_split(is_coloured, 3, 1)] == [False, True, True]
    convoy("report", run, "-o", "report.html")
    section = (tmp_path / "report.html").read_text().split('id="cases"')[1].split("</section>")[0]
    assert "data:image/png" in section
    assert all(f">row {row}<" in section for row in range(5))


def test_a_dataset_with_a_size_scales_inputs_and_cuts_nothing_off(convoy, tmp_path):
    def stripes(height, width):
        return np.broadcast_to(np.arange(width) * 4 // width % 2, (height, width)).astype(np.uint8)

    for i in range(8):
        save(tmp_path / f"pairs/images/{i}.png", 200 * stripes(32, 32) + noise(32, 32, seed=i) // 8)
        save(tmp_path / f"pairs/masks/{i}.png", 255 * stripes(32, 32))
    convoy("convert", "pairs", "-o", "data.h5", "--size", 16, "--val-fraction", 0.25)
    train(convoy, "mean = 0.5", channels=2)
    save(tmp_path / "wide.png", 200 * stripes(40, 120))
    convoy("predict", "run", "wide.png", "-o", "masks")
    assert (read_mask(tmp_path / "masks/wide.png") == 255 * stripes(40, 120)).mean() > 0.95
    convoy("predict", "run", "data.h5:val", "-o", "rows")
    with h5py.File(tmp_path / "data.h5") as file:
        names = file["val/names"].asstr()[:]
    assert [read_mask(tmp_path / "rows" / name).shape for name in names] == [(16, 16)] * 2


def test_scans_get_masks_in_their_own_geometry_and_with_the_reported_dice(convoy, tmp_path):
    turned = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / "scans" / folder).mkdir(parents=True)
    for i in range(6):
        shape = (9 + 2 * i, 14 - i, 5 + 3 * (i % 3))
        affine = np.eye(4)
        affine[:3, :3] = (turned if i % 2 else np.eye(3)) * [1 + i / 4, 1, 2 - i / 4]
        labels = np.indices(shape).sum(0) // 7 % 3
        scan = 70 * labels + noise(*shape, seed=i) // 4
        scan = scan.astype(np.uint8) if i % 3 else (30 * scan).astype(np.float32)
        for folder, array in (("imagesTr", scan), ("labelsTr", labels.astype(np.uint8))):
            nibabel.save(
                nibabel.Nifti1Image(array, affine), tmp_path / f"scans/{folder}/s{i}.nii.gz"
            )
    convoy("convert", "scans", "-o", "data.h5", "--val-fraction", 0.5)
    scores = train(convoy, "spacing = 1.25\nz_score = true\npatch.size = 8", ranks=2)["eval"]
    result = convoy.json("eval", "run")
    assert {key: result[key] for key in scores} == scores
    assert convoy.json("eval", "run", "--data", "data.h5:train")["is_training_data"]
    assert "end -o in .h5" in convoy.refusal("predict", "run", "data.h5:val", "-o", "rows")
    convoy("predict", "run", "data.h5:val", "-o", "rows.h5")

    convoy("export", "run", "-o", "model.safetensors")
    (tmp_path / "data.h5").unlink()
    convoy("predict", "model.safetensors", "scans/imagesTr", "-o", "masks", ranks=2)
    names = [case["name"].split("/")[-1] for case in result["cases"]]
    truths = [nibabel.load(tmp_path / "scans/labelsTr" / name) for name in names]
    masks = [nibabel.load(tmp_path / "masks" / name) for name in names]
    with h5py.File(tmp_path / "rows.h5") as rows:
        for row, (truth, mask) in enumerate(zip(truths, masks, strict=True)):
            assert mask.shape == truth.shape
            assert np.array_equal(mask.affine, truth.affine)
            assert rows[f"masks/{row}"][:].sum() == mask.get_fdata().sum()
    table = dice_table(*([one.get_fdata() for one in each] for each in (truths, masks)))
    assert scores["case_dice"] == pytest.approx(np.nanmean(table), rel=1e-12)
    assert scores["case_dice"] > 0.3


def test_fields_are_stitched_and_scored_whole(convoy, tmp_path):
    images = noise(9, 13, 20, 1)
    targets = np.concatenate([images / 255, 1 - images / 128], -1).astype(np.float32)
    targets[7, :3, :, 1] = np.nan
    splits = {"train": np.s_[:6], "val": np.s_[6:]}
    arrays = {k: {"images": images[s], "targets": targets[s]} for k, s in splits.items()}
    write_arrays(tmp_path / "data.h5", **arrays)
    scores = train(convoy, f"augment.crop = {list(CROP)}", 'type = "regress"', 2, ranks=2)["eval"]
    weights = weights_of(convoy)
    convoy("predict", "run", "data.h5:val", "-o", "fields.h5")
    with h5py.File(tmp_path / "fields.h5") as file:
        values = file["values"][:]
    for image, field in zip(images[6:, ..., 0] / 255, values, strict=True):
        wanted = stitched(image, lambda part: convolved(weights, part))
        np.testing.assert_allclose(field, wanted, atol=1e-5)
    errors = values.astype(float) - targets[6:]
    assert scores["samples"] == 3
    assert scores["mae"] == pytest.approx(np.nanmean(np.abs(errors)))
    result = convoy.json("eval", "run")
    assert {key: result[key] for key in scores} == scores
    r2 = 1 - np.nanmean(errors**2, (0, 1, 2)) / np.nanvar(targets[6:].astype(float), (0, 1, 2))
    assert [target["r2"] for target in result["targets"]] == pytest.approx(r2)


def test_a_field_along_signals_needs_no_channel_axis(convoy, tmp_path):
    signals = noise(6, 40, 2).astype(np.float32) / 255
    arrays = {"images": signals, "targets": signals[..., 1]}
    write_arrays(tmp_path / "data.h5", train=arrays, val={k: v[:2] / 2 for k, v in arrays.items()})
    with h5py.File(tmp_path / "data.h5", "a") as file:
        for split in file.values():
            split["images"].attrs["layout"] = "nwc"
    scores = train(convoy, "augment.crop = 16", 'type = "regress"', 1)["eval"]
    convoy("predict", "run", "data.h5:val", "-o", "fields.h5")
    with h5py.File(tmp_path / "fields.h5") as file:
        errors = file["values"][:] - signals[:2, :, 1:] / 2
    assert scores["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
