"""What lies among class folders and is no class: masks, litter, and second spellings."""

import io
import random
import shutil
import zipfile

import h5py
import pytest
from pictures import classes_by_file, contents, noise, save
from PIL import Image

# The images, their masks, and the classes that the images alone have.
WITH_MASKS = {
    "suffix": ("a/1 b/1", "a/1_mask b/1_mask b/1_mask_1", "a b"),
    "prefix": ("img_1 img_2", "mask_1 mask_2", ""),
    "scans of a case": ("a/p_01_t1 a/p_01_flair b/p_02_t1", "a/p_01_seg b/p_02_seg", "a b"),
    "one name for all": ("a/imaging b/t1", "a/segmentation b/seg", "a b"),
    "in each class": ("a/images/1 b/images/1", "a/masks/1 b/masks/1", "a b"),
    "below the images": ("a/1 b/1", "a/mask/1 b/mask/1", "a b"),
    "image and label": ("image/1 image/2", "label/1 label/2", ""),
    "in each split": ("train/img/1 val/img/2", "train/mask/1_mask val/mask/2_mask", ""),
    "decathlon": ("imagesTr/p_1_0000 imagesTs/p_2_0000", "labelsTr/p_1", ""),
    "named after a split": ("train/1 test/2", "train_masks/1_mask", ""),
    "unpaired": ("JPEGImages/1 JPEGImages/2", "SegmentationClass/x", ""),
}


def save_all(source, names):
    for name in names.split():
        save(source / f"{name}.png")
    return sorted(f"{name}.png" for name in names.split())


def names_in(path):
    found = contents(path)
    return sorted(name for key in found if key.endswith("/names") for name in found[key])


@pytest.mark.parametrize("layout", WITH_MASKS)
def test_masks_can_be_left_out(convoy, source, out, layout):
    images, masks, classes = WITH_MASKS[layout]
    images, masks = save_all(source, images), save_all(source, masks)
    listed = f"({len(masks)}): {', '.join(masks)}"
    assert f"left out masks {listed}" in convoy("convert", source, "-o", out, "--skip-masks").stderr
    assert names_in(out) == images
    assert contents(out).get("classes", []) == classes.split()


@pytest.mark.parametrize(
    "layout", ["suffix", "scans of a case", "in each class", "below the images"]
)
def test_masks_in_class_folders_need_a_choice(convoy, source, out, layout):
    images, masks, _ = WITH_MASKS[layout]
    save_all(source, images)
    parts = [
        ", ".join(save_all(source, masks)),
        f"--masks {source}",
        "--skip-masks",
        "--keep-masks",
    ]
    message = convoy.refusal("convert", source, "-o", out)
    assert all(part in message for part in parts)


def test_folders_that_look_like_masks_can_be_classes(convoy, source, out, tmp_path):
    save_all(source, "image/1 label/1")
    archive = shutil.make_archive(tmp_path / "x", "zip", source)
    convoy("convert", archive, "-o", out, "--keep-masks")
    assert contents(out)["classes"] == ["image", "label"]


@pytest.mark.parametrize(
    "names",
    [
        "mask/1 no_mask/1",
        "with_mask/with_mask_1 without_mask/without_mask_1",
        "helmet/1 mask/1",
        "gloves/1 gowns/1 masks/1",
        "image/scan1 label/tag1",
        "label_0/1 label_1/1",
        "people/mask_1 people/hat_1 people/猫_mask people/狗",
        "a/1 A/1",
        pytest.param("shop/masks " + " ".join(f"shop/{n}" for n in range(20)), id="one photo"),
    ],
)
def test_ordinary_class_folders_are_kept(convoy, source, out, names):
    paths = save_all(source, names)
    convoy("convert", source, "-o", out)
    assert classes_by_file(out) == {path: path.split("/")[0] for path in paths}


@pytest.mark.parametrize("is_packed", [False, True])
def test_other_systems_litter_is_ignored(convoy, source, out, tmp_path, is_packed):
    paths = save_all(source, "cat/1 dog/1")
    save_all(source, "@eaDir/1.png/THUMB cat/@eaDir/1.png/THUMB #recycle/2 $RECYCLE.BIN/S-1/3")
    for name in ["cat/Thumbs.db", "desktop.ini", "~$labels.csv", "dog/1.png:Zone.Identifier"]:
        (source / name).write_bytes(b"\xff\0")
    given = shutil.make_archive(tmp_path / "x", "tar", source) if is_packed else source
    assert "warning" not in convoy("convert", given, "-o", out).stderr
    assert classes_by_file(out) == dict(zip(paths, ["cat", "dog"], strict=True))


@pytest.mark.parametrize(
    ("one", "other"), [("cat", "Cat"), ("é", "É"), ("01", "1"), ("a b", "a\xa0b")]
)
def test_a_class_in_two_spellings_is_refused(convoy, source, out, one, other):
    for folder in [f"train/{one}", "train/x", f"val/{other}"]:
        save(source / folder / "1.png")
    command = ["convert", source, "-o", out, "--force"]
    message = convoy.refusal(*command)
    assert f"'{one}' and '{other}' differ only in letter case" in message
    assert f"val/{other}/1.png" in message
    splits = [f"--split={split}={source / split}" for split in ["train", "val"]]
    assert "differ only in" in convoy.refusal("convert", *splits, "-o", out)
    convoy(*command, "--relabel", f"{other}={one}")
    assert classes_by_file(out, "val") == {f"val/{other}/1.png": one}
    convoy(*command, "--as-classes")
    assert sorted(contents(out)["classes"]) == sorted([one, other, "x"])


def test_splits_inside_the_classes_are_kept_apart(convoy, source, out):
    save_all(source, "cat/train/1 cat/test/2 dog/Train/3")
    assert "warning" not in convoy("convert", source, "-o", out).stderr
    assert classes_by_file(out) == {"cat/train/1.png": "cat", "dog/Train/3.png": "dog"}
    assert classes_by_file(out, "test") == {"cat/test/2.png": "cat"}


def test_a_table_finds_each_of_many_namesakes(convoy, out, tmp_path):
    image = io.BytesIO()
    Image.fromarray(noise(2, 2)).save(image, "PNG")
    labels = {f"p{number}/visit/images/scan.png": "ab"[number % 2] for number in range(300, 0, -1)}
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for name in labels:
            archive.writestr(name, image.getvalue())
        archive.writestr("t.csv", "".join(f"/data/{name},{to}\n" for name, to in labels.items()))
    convoy("convert", "x.zip", "-o", out, "--labels", "t.csv")
    assert classes_by_file(out) == labels


def test_a_zip_with_a_folder_for_each_image_takes_no_quadratic_work(convoy, tmp_path, out):
    count = 160_000
    image = io.BytesIO()
    Image.new("L", (2, 2), 9).save(image, "PNG")
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for number in random.Random(0).sample(range(count), count):
            archive.writestr(f"{number:06}/scan.png", image.getvalue())
    # Linear work needs a fifth of this limit, and quadratic work twice the limit.
    convoy("convert", "in.zip", "-o", out, "--threads", 1, prefix=["prlimit", "--cpu=30"])
    with h5py.File(out) as file:
        assert file["train/images"].shape == (count, 2, 2, 1)
