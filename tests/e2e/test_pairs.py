"""How `convert` finds each image's mask, and what it does to the two."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from pairs import blocks, cases_in, classes_in, record_of, save_scan
from pictures import noise, save, texts
from PIL import Image

# Each case as its files, its mask and its split, where * is a number.
LAYOUTS = {
    "siblings": ["image/*.png label/*.png train"],
    "other endings": ["images/*.tif masks/*.gif train"],
    "suffix": ["a*.png a*_mask.png train", "b_*.png b_*_gt.png train"],
    "prefix": ["img_*.png mask_*.png train"],
    "splits outside": [
        "train/img/*.png train/mask/*.png train",
        "val/img/*.png val/mask/*.png val",
    ],
    "splits inside": ["images/train/*.png masks/train/*.png train", "images/test/*.png - test"],
    "masks of all splits": [
        "images/train/a*.png masks/a*.png train",
        "images/val/b*.png masks/b*.png val",
    ],
    "named after a split": ["train/*.png train_masks/*_mask.png train", "test/*.png - test"],
    "test beside the rest": ["images/*.png masks/*.png train", "test/images/*.png - test"],
    "numbered frames": ["images/frame_000*.png masks/frame_000*.png train"],
    "a number that starts another": [
        "images/1_*.png masks/1_*.png train",
        "images/*.png masks/*.png train",
    ],
    "folder for each case": ["case_*/imaging.png case_*/segmentation.png train"],
    "modality words": ["p*/p*_flair.png,p*/p*_t1.png,p*/p*_t1ce.png p*/p*_seg.png train"],
    "modalities alone": ["p*/adc.png,p*/t2.png p*/seg.png train"],
    "pascal": ["JPEGImages/*.png SegmentationClass/*.png train"],
    "nnu-net": [
        "imagesTr/c_*_0000.png,imagesTr/c_*_0001.png labelsTr/c_*.png train",
        "imagesTs/d_*_0000.png,imagesTs/d_*_0001.png - test",
    ],
}


def save_layout(source, patterns):
    """Returns each split's cases, as their images' and masks' values."""
    expected = {}
    for seed, pattern in enumerate(p.replace("*", n) for p in patterns for n in "12"):
        images, mask, split = pattern.split()
        shape = (12, 16 + seed)
        image = noise(*shape, images.count(",") + 1, seed=seed)
        for channel, name in enumerate(images.split(",")):
            save(source / name, image[..., channel].copy())
        classes = None if mask == "-" else blocks([0, 1], shape, seed)
        if classes is not None:
            save(source / mask, classes * 255)
        expected.setdefault(split, []).append((image, classes))
    return expected


def assert_holds(out, expected):
    with h5py.File(out) as file:
        assert set(file) == {"classes", *expected}
    for split, cases in expected.items():
        found = sorted(cases_in(out, split).values(), key=lambda case: case.image.shape)
        np.testing.assert_equal([tuple(case) for case in found], cases)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_evident_layouts_need_no_flag(convoy, source, out, layout):
    expected = save_layout(source, LAYOUTS[layout])
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    assert_holds(out, expected)
    assert classes_in(out) == ["0", "255"]


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        (["a/*.png b/*.png train"], "a --masks b"),
        (["a/*_sat.png b/*_manual1.png train"], "a --masks b"),
        (["a/*.png a/drawn/*.png train"], "a --masks a/drawn"),
        (["a/val/x/*_left.png b/val/x/*_gtFine_ids.png val"], "a --masks b"),
        (["a/x/*.png a/x/*_mask.png train", "a/y/*.png a/y/*_mask.png train"], "a --masks a"),
        (
            ["a/*.png b/*.png train", "c/*.png d/*.png val"],
            "--split train=a --split val=c --masks b --masks d",
        ),
        (["a/*.png - test", "b/*.png b/*_seg.png train"], "--split test=a --split train=b"),
    ],
)
def test_flags_name_other_layouts(convoy, out, patterns, words):
    expected = save_layout(convoy.folder, patterns)
    convoy("convert", *words.split(), "-o", out)
    assert_holds(out, expected)


def test_archives_and_threads_change_no_byte(convoy, source, out, tmp_path):
    expected = save_layout(source, LAYOUTS["nnu-net"])
    convoy("convert", source, "-o", out, "--threads", 1)
    for kind in ["gztar", "zip"]:
        other = out.with_name(f"{kind}.h5")
        convoy(
            "convert",
            shutil.make_archive(tmp_path / "x", kind, source),
            "-o",
            other,
            "--threads",
            3,
        )
        assert other.read_bytes() == out.read_bytes()
    assert len(list(out.parent.iterdir())) == 3
    archive = shutil.make_archive(tmp_path / "x", "tar", tmp_path, "source")
    convoy("convert", archive, "--masks", "labelsTr", "-o", out, "--force", "--compress")
    assert_holds(out, expected)


def test_real_membranes(convoy, out, test_data, tmp_path):
    shutil.unpack_archive(test_data / "photos/isbi-membranes.tar", tmp_path)
    convoy("convert", "membranes/image", "--masks", "membranes/label", "-o", out)
    cases = cases_in(out)
    assert len(cases) == 30
    for name, case in cases.items():
        assert (case.image[..., 0] == Image.open(tmp_path / "membranes/image" / name)).all()
        assert (case.mask * 255 == Image.open(tmp_path / "membranes/label" / name)).all()


@pytest.mark.parametrize(
    "description",
    [
        {
            "modality": {"1": "PET", "0": "CT"},
            "labels": {"0": "air", "1": "liver", "2": "cyst", "3": "ignore"},
        },
        {
            "channel_names": {"0": "CT", "1": "PET"},
            "labels": {"air": 0, "cyst": [2], "liver": 1, "ignore": 3},
        },
    ],
)
def test_dataset_json_names_classes_and_channels(convoy, source, out, description):
    (source / "dataset.json").write_text(json.dumps(description))
    mask, small = blocks([0, 1, 3], (5, 6, 7)), noise(5, 6, 7)
    large = np.random.default_rng(0).normal(0, 1e5, mask.shape).astype(np.float32)
    affine = np.diag([0.5, 1, 2, 1])
    save_scan(source / "imagesTr/a_0000.nii.gz", small, affine)
    second = save_scan(source / "imagesTr/a_0001.nii", large, affine)
    save_scan(source / "labelsTr/a.nii.gz", mask.astype(np.float32), affine)
    convoy("convert", source / "imagesTr", "--masks", source / "labelsTr", "-o", out)
    assert classes_in(out) == ["air", "liver", "cyst"]
    assert record_of(out)["modalities"] == ["CT", "PET"]
    case = cases_in(out)["a.nii.gz"]
    np.testing.assert_equal(
        tuple(case), (np.stack([small, large], -1), np.where(mask == 3, 255, mask))
    )
    with h5py.File(out) as file:
        assert file["train/spacing"][:].tolist() == [[2, 1, 0.5]]

    out.unlink()
    second.unlink()
    assert "has 1 channel, but" in convoy.refusal("convert", source, "-o", out)
    save_scan(source / "labelsTr/a.nii.gz", mask * 2, affine)
    assert "holds 6, which is not among the labels" in convoy.refusal("convert", source, "-o", out)


def shifted(millimetres):
    return np.eye(4) + millimetres * np.eye(4, k=3)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


ONES = np.ones((4, 5, 6), np.uint8)

# What spoils the case b, and a part of the message.
FAULTS = {
    "it has no mask": lambda image, mask: mask.unlink(),
    "has no image": lambda image, mask: [path.unlink() for path in image.parent.glob("b_*")],
    "lacks the file for the channel 0001": lambda image, mask: image.unlink(),
    "it has several masks": lambda image, mask: save_scan(mask.with_suffix(".nii.gz"), ONES),
    "b.nii is 4x5x5, and not 4x5x6": lambda image, mask: save_scan(mask, 7 * ONES[..., 1:]),
    "voxels of 1x1x2, and not 1x1x1": lambda image, mask: save_scan(
        mask, ONES, np.diag([2, 1, 1, 1])
    ),
    "b.nii has another affine": lambda image, mask: save_scan(mask, ONES, shifted(3)),
    "b_0001.nii has another affine": lambda image, mask: save_scan(image, ONES, shifted(3)),
    "holds the value 0.5": lambda image, mask: save_scan(mask, ONES / 2),
    "b_0001.nii: it is truncated": lambda image, mask: cut_short(image),
    "b.nii cannot be read": lambda image, mask: cut_short(mask),
}


@pytest.mark.parametrize("message", FAULTS)
def test_broken_pairs_are_refused_or_skipped(convoy, source, out, message):
    for seed, case in enumerate("abc"):
        for channel in range(2):
            save_scan(source / f"imagesTr/{case}_000{channel}.nii", noise(4, 5, 6, seed=seed))
        save_scan(source / f"labelsTr/{case}.nii", blocks([0, 1], ONES.shape), shifted(1e-3))
    FAULTS[message](source / "imagesTr/b_0001.nii", source / "labelsTr/b.nii")
    refusal = convoy.refusal("convert", source, "-o", out, "--threads", 2)
    assert message in refusal
    assert "--skip-bad" in refusal
    (skipped,) = convoy.json("convert", source, "-o", out, "--skip-bad")["skipped"]
    assert message in skipped
    assert list(cases_in(out)) == ["imagesTr/a.nii", "imagesTr/c.nii"]
    assert classes_in(out) == ["0", "1"]


@pytest.mark.parametrize(
    "flags",
    [
        "--size 8",
        "--size 9x11x7 --fit crop",
        "--size 9x40x7 --fit stretch",
        "--spacing 1.5",
        "--spacing 1.5 --size 15x21x16",
        "--spacing 0.5 --size 15x18x17 --fit crop",
    ],
)
def test_masks_follow_the_scaling_unblended(convoy, source, out, flags):
    mask = blocks([0, 2, 7], (8, 16, 20))
    for folder in ["images", "labels"]:
        save_scan(source / folder / "a.nii", mask, np.diag([1, 1.5, 2, 1]))
    convoy("convert", source, "-o", out, "--window", "0:8", *flags.split())
    (case,) = cases_in(out).values()
    assert classes_in(out) == ["0", "2", "7"]
    # Wherever the filter has blended nothing, the image still holds the mask's value.
    image, values = 8 * case.image[..., 0], np.array([0, 2, 7])[case.mask]
    is_pure = np.isclose(image, 0) | np.isclose(image, 7)
    assert is_pure.mean() > 0.05
    assert np.allclose(image[is_pure], values[is_pure], atol=1e-3)
    assert np.corrcoef(image.ravel(), values.ravel())[0, 1] > 0.85


def save_photo(source, name, shape, orientation, is_mask_upright):
    """Returns its mask's classes, upright. The photo is bright where they are 1."""
    stored = blocks([0, 1], shape)
    upright = np.rot90(stored, {3: 2, 6: -1}[orientation])
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(source / f"images/{name}.jpg", stored * 255, exif=exif, quality=100)
    save(source / f"masks/{name}.png", upright if is_mask_upright else stored)
    return upright


@pytest.mark.parametrize("is_mask_upright", [True, False])
def test_masks_fit_rotated_photos(convoy, source, out, is_mask_upright):
    masks = [save_photo(source, "a", (16, 16), 3, is_mask_upright)]
    assert "as a viewer shows them" in convoy("convert", source, "-o", out).stderr
    masks.append(save_photo(source, "b", (12, 16), 6, is_mask_upright))
    assert "warning" not in convoy("convert", source, "-o", out, "--force").stderr
    for case, mask in zip(cases_in(out).values(), masks, strict=True):
        assert (case.mask == mask).all()
        assert ((case.image[..., 0] > 127) == mask).all()


def save_slices(source, name):
    """Three of each of six patients."""
    for patient in range(6):
        for number in range(3):
            stem = name.format(patient=patient, number=number)
            save(source / f"{stem}.png")
            save(source / f"{stem}_mask.png", blocks([0, 1], (8, 8)))


def patients_in(out, split):
    return {name[1] for name in cases_in(out, split)}


def test_a_patients_folder_stays_in_one_split(convoy, source, out):
    save_slices(source, "P{patient}/P{patient}_{number}")
    (source / "survival.csv").write_text("id,age,days\nP0_0,61,300\nP0_1,61,300\n")
    convoy("convert", source, "-o", out, "--val-fraction", 0.33, "--test-fraction", 0.17)
    assert [len(patients_in(out, split)) for split in ["train", "val", "test"]] == [3, 2, 1]


@pytest.mark.parametrize("name", ["patient{patient}_slice{number}", "sub-{patient}/t{number}"])
def test_a_patient_stays_in_one_split_beside_other_cases(convoy, source, out, name):
    save_slices(source, name)
    save(source / "test/7.png")
    convoy("convert", source, "-o", out, "--folds", 3)
    for fold in range(3):
        names = cases_in(out, f"fold{fold}")
        assert len(names) == 6
        assert len({re.search(r"\d", each)[0] for each in names}) == 2


def test_numbered_cases_are_no_groups(convoy, source, out):
    save_slices(source, "case_{patient}{number}")
    save(source / "test/case_00.png")
    convoy("convert", source, "-o", out, "--val-fraction", 0.3)
    with h5py.File(out) as file:
        assert "groups" not in file["train"]


def test_a_table_gives_groups(convoy, source, out):
    save_slices(source, "s{patient}{number}")
    rows = [f"s{p}{n},{p},{50 + p},{p % 2}" for p in range(6) for n in range(3)]
    table = source / "cases.csv"
    table.write_text("\n".join(["file,patient,age,site", *rows]))
    convoy("convert", source, "-o", out, "--folds", 3)
    assert [len(patients_in(out, f"fold{fold}")) for fold in range(3)] == [2, 2, 2]
    table.write_text("\n".join(["file,patient,age,label", *rows]))
    assert "It also has labels" in convoy.refusal("convert", source, "-o", out, "--force")


def test_identical_images_stay_in_one_split(convoy, source, out):
    for number in range(12):
        save(source / f"images/{number}.png", noise(8, 8 + number % 4))
        save(source / f"masks/{number}.png", blocks([0, 1], (8, 8 + number % 4)))
    convoy("convert", source, "-o", out, "--val-fraction", 0.25)
    assert len({case.image.shape for case in cases_in(out, "val").values()}) == 1
    assert len(cases_in(out, "val")) == 3


def test_pictures_of_all_kinds_share_one_format(convoy, source, out):
    grey, clear = noise(8, 9), np.zeros((8, 8, 4), np.uint8)
    for name, image in [("a", grey), ("b", clear)]:
        save(source / f"{name}.png", image)
        save(source / f"{name}_mask.png", blocks([0, 1], image.shape[:2]))
    convoy("convert", source, "-o", out)
    first, second = cases_in(out).values()
    assert (first.image == np.dstack([grey] * 3)).all()
    assert (second.image == 255).all()
    convoy(
        "convert",
        source,
        "-o",
        out,
        "--force",
        "--channels",
        1,
        "--z-score",
        "--max-shard-size",
        "1mb",
    )
    with h5py.File(out) as file:
        (shard,) = texts(file["train/shards"])
    assert np.allclose(
        cases_in(out.parent / shard)["a.png"].image[..., 0],
        (grey - grey.mean()) / grey.std(),
        atol=1e-5,
    )


def test_the_grid_shows_the_most_labelled_slice(convoy, source, out, tmp_path):
    scan, mask = np.zeros((2, 40, 16, 32), np.uint8)
    scan[35], mask[35, :, :16], mask[3, 0, 0] = 100, 1, 1
    for folder, values in [("images", scan), ("labels", mask)]:
        save_scan(source / folder / "a.nii", values)
        save_scan(source / folder / "b.nii", values[:, :8])
    convoy("convert", source, "-o", out)
    convoy("inspect", out, "--grid", tmp_path / "grid.png")
    grid = np.array(Image.open(tmp_path / "grid.png"), int)
    tinted, plain = grid[130, 60], grid[130, 200]
    assert tinted[0] > 100 > tinted[2]
    assert plain.tolist() == [100] * 3
