"""A predicted mask lies on its input, and looks like the masks that the model was trained on."""

import itertools

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from pairs import blocks, cases_in, save_scan
from pictures import save
from PIL import Image

# A position's class follows from its value alone, so a few steps learn it without an error.
JOB = """
[data]
train = "data.h5:train"
z_score = true
patch = {{ size = {patch} }}
[task]
type = "segment"
[networks.model]
layers = [{{ type = "conv", channels = 2, kernel = 1 }}]
[optimizer]
type = "adam"
lr = 0.5
[train]
steps = 20
batch = 2
"""


def train_on(convoy, source, patch):
    convoy("convert", source, "-o", "data.h5")
    (convoy.folder / "job.toml").write_text(JOB.format(patch=patch))
    convoy.train("job.toml", "run")


def oblique_affines():
    """One for each order and direction of the axes."""
    random = np.random.default_rng(0)
    for order in itertools.permutations(range(3)):
        for signs in itertools.product([1, -1], repeat=3):
            tilt = nibabel.eulerangles.euler2mat(*random.uniform(-0.3, 0.3, 3))
            axes = tilt @ np.eye(3)[:, order] * signs * [0.7, 1.3, 2.5]
            yield nibabel.affines.from_matvec(axes, random.normal(0, 50, 3))


def save_variant(path, values, affine, number):
    """The number picks the version, byte order, type and codes."""
    kind = [nibabel.Nifti1Image, nibabel.Nifti2Image][number % 2]
    header = kind.header_class(endianness="<><"[number % 3])
    header.set_data_dtype(["u1", "u2", "i2", "f4", "f8"][number % 5])
    header["descrip"] = b"Jane Doe"
    scan = kind(values, affine, header)
    scan.set_qform(affine, number % 4)
    scan.set_sform(affine, 0 if number % 4 == 1 else 2)
    scan.header.set_xyzt_units("mm", "sec")
    nibabel.save(scan, path)


def test_scans_in_all_orientations(convoy, source, tmp_path):
    classes = blocks([0, 1], (9, 6, 19))
    channels = np.stack([classes * 90, 90 - classes * 90], -1)
    for channel in range(2):
        save_scan(source / f"imagesTr/a_000{channel}.nii", channels[..., channel])
    save_scan(source / "labelsTr/a.nii", classes.astype(np.uint16) * 300)
    train_on(convoy, source, [8, 8, 8])

    inputs = tmp_path / "inputs"
    inputs.mkdir()
    for number, affine in enumerate(oblique_affines()):
        ending = ".nii.gz" if number % 7 else ".nii"
        save_variant(inputs / f"s{number}{ending}", channels, affine, number)
    convoy("predict", "run", inputs, source, "-o", "masks")
    for path in inputs.iterdir():
        scan, mask = nibabel.load(path), nibabel.load(tmp_path / "masks" / path.name)
        assert type(mask) is type(scan)
        assert np.array_equal(mask.dataobj, classes * np.uint16(300))
        assert (mask.affine == scan.affine).all()
        np.testing.assert_equal(mask.get_qform(coded=True), scan.get_qform(coded=True))
        np.testing.assert_equal(mask.get_sform(coded=True), scan.get_sform(coded=True))
        assert mask.header.get_xyzt_units() == ("mm", "sec")
        assert mask.header["descrip"] == b""
    assert [path.name for path in (tmp_path / "masks/imagesTr").iterdir()] == ["a.nii"]
    assert not (tmp_path / "masks/labelsTr").exists()
    lone = source / "imagesTr/a_0000.nii"
    assert "lacks the file for the channel 0001" in convoy.refusal(
        "predict", "run", lone, "-o", "more"
    )


def test_stacks_and_arrays_keep_their_format(convoy, source, tmp_path):
    classes = blocks([0, 1], (5, 8, 9))
    tifffile.imwrite(source / "a.tif", classes * 90)
    np.save(source / "b.npy", classes * 90)
    for name in "ab":
        tifffile.imwrite(source / f"{name}_mask.tif", classes * 255)
    train_on(convoy, source, [4, 8, 8])
    convoy("predict", "run", source, "-o", "masks")
    assert np.array_equal(tifffile.imread(tmp_path / "masks/a.tif"), classes * 255)
    assert np.array_equal(np.load(tmp_path / "masks/b.npy"), classes * 255)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_flat_mask_tells_the_channels_of_an_array(convoy, source, tmp_path, axis):
    classes = blocks([0, 1])
    channels = [classes * 90 + channel for channel in range(7)]
    save(source / "masks/a.png", classes)
    for name in ["images/a.npy", "test/b.npy"]:
        (source / name).parent.mkdir()
        np.save(source / name, np.stack(channels, axis))
    train_on(convoy, source, [8, 8])
    stored = cases_in(tmp_path / "data.h5", "test")["test/b.npy"].image
    assert np.array_equal(stored, np.stack(channels, -1))
    convoy("predict", "run", source / "test", "-o", "masks")
    assert np.array_equal(np.load(tmp_path / "masks/b.npy"), classes)


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [([], "0.002x0.002x0.002, but data.spacing is 2x2x2"), (["--spacing", 1], "only one would")],
)
def test_scans_are_resampled_unless_their_unit_differs(convoy, source, tmp_path, flags, refusal):
    classes = blocks([0, 1], (8, 8, 8))
    scan = save_scan(source / "a.nii", classes * 90, np.diag([2, 2, 2, 1]))
    save_scan(source / "a_mask.nii", classes, np.diag([2, 2, 2, 1]))
    convoy("convert", source, "-o", "data.h5", *flags)
    job = JOB.format(patch=[8, 8, 8]).replace("z_score", "spacing = 2\nz_score")
    (tmp_path / "job.toml").write_text(job)
    convoy.train("job.toml", "run")
    convoy("predict", "run", scan, "-o", "masks")
    assert np.mean(classes == nibabel.load(tmp_path / "masks/a.nii").get_fdata().T) > 0.9
    tiny = save_scan(tmp_path / "tiny.nii", classes * 90, np.diag([0.002, 0.002, 0.002, 1]))
    assert refusal in convoy.refusal("predict", "run", tiny, "-o", "more")


def test_a_window_does_not_hide_the_range_of_the_training_values(convoy, tmp_path):
    classes = blocks([0, 1])
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["train/images"] = classes[None, ..., None] * np.float32(300) - 100
        file["train/masks"] = classes[None]
    job = JOB.format(patch=[8, 8]).replace("z_score = true", "window = [-100, 200]")
    (tmp_path / "job.toml").write_text(job)
    convoy.train("job.toml", "run")
    save(tmp_path / "a.png", classes * np.uint16(300))
    assert "another range" in convoy.refusal("predict", "run", "a.png", "-o", "masks")


def with_palette(classes):
    mask = Image.fromarray(classes * 3, "P")
    mask.putpalette([0] * 9 + [10, 200, 30])
    return mask


@pytest.mark.parametrize(
    "draw",
    [
        lambda classes: classes.astype(np.uint16) * 1000,
        lambda classes: classes[..., None] * np.uint8([200, 0, 30]),
        lambda classes: classes[..., None] * np.uint8([0, 0, 0, 255]),
        with_palette,
    ],
    ids=["16 bits", "colours", "black on nothing", "palette"],
)
def test_pictures_get_masks_like_the_training_masks(convoy, source, tmp_path, draw):
    classes = blocks([0, 1])
    image = save(source / "a.tif", classes * 90)
    expected = Image.open(save(source / "a_mask.png", draw(classes)))
    train_on(convoy, source, [8, 8])
    convoy("predict", "run", image, "-o", "masks")
    mask = Image.open(tmp_path / "masks/a.png")
    assert mask.mode == expected.mode
    assert np.array_equal(mask, expected)
    assert np.array_equal(mask.convert("RGBA"), expected.convert("RGBA"))


def test_datasets_whose_masks_differ_are_not_mixed(convoy, tmp_path):
    for name, value in [("data", 1), ("other", 2)]:
        save(tmp_path / name / "a.png", blocks([0, 90], seed=value))
        save(tmp_path / name / "a_mask.png", blocks([0, value], seed=value))
        convoy("convert", name, "-o", f"{name}.h5", "--relabel", f"{value}=cell")
    (tmp_path / "job.toml").write_text(JOB.format(patch=[8, 8]))
    for setting in ['data.eval="other.h5:train"', 'data.train=["data.h5", "other.h5"]']:
        message = convoy.refusal("train", "job.toml", "--set", setting)
        assert "stand for the mask values 0, 2" in message
