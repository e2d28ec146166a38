"""Training on patches of cases: how they are stored, what is read, and what is refused."""

import itertools
import re

import h5py
import numpy as np
import pytest
from PIL import Image
from support import ROOT, sets, write_arrays

JOB = """
[data]
train = "cases.h5"
z_score = true
patch = { size = [4, 8, 8], foreground = 0.5 }

[task]
type = "segment"

[networks.model]
layers = [{ type = "conv", channels = 3, kernel = 3, padding = 1 }]

[optimizer]
type = "sgd"
lr = 0.1

[train]
steps = 6
batch = 4
micro_batch = 1

[resources]
device = "cpu"
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path / "job.toml"


def scans(count=3, size=(7, 19, 21)):
    """Images with two channels, and masks with three classes."""
    random = np.random.default_rng(0)
    masks = random.choice(3, (count, *size), p=[0.96, 0.03, 0.01]).astype(np.uint8)
    images = random.integers(-50, 50, (count, *size, 2)) + 100 * masks[..., None].astype(int)
    return images.astype(np.float32), masks


def write_rows(path, images, masks, chunks=None, libver=None, **options):
    with h5py.File(path, "w", libver=libver) as file:
        for name, array in {"images": images, "masks": masks}.items():
            own = chunks and chunks[: array.ndim]
            file.create_dataset(f"train/{name}", data=array, chunks=own, **options)


def write_tiles(path, images, masks, side=4, **arrays):
    """As docs/format-reference.md defines them."""

    def tiled(case):
        corners = itertools.product(*(range(0, extent, side) for extent in case.shape[:3]))
        tiles = [case[z : z + side, y : y + side, x : x + side] for z, y, x in corners]
        return np.concatenate([tile.reshape(-1, *case.shape[3:]) for tile in tiles])

    arrays |= {
        "image_tiles": np.concatenate([tiled(image) for image in images]),
        "mask_tiles": np.concatenate([tiled(mask) for mask in masks]),
        "extents": [mask.shape for mask in masks],
        "offsets": np.cumsum([0] + [mask.size for mask in masks[:-1]]),
    }
    write_arrays(path, train=arrays)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 2
        file["train/image_tiles"].attrs["tile"] = side


def test_the_same_cases_give_the_same_weights_in_any_layout(convoy, job, tmp_path):
    images, masks = scans()
    write_rows(tmp_path / "cases.h5", images, masks)
    expected = convoy.train(job, "plain")["weights_hash"]

    write_tiles(tmp_path / "tiles.h5", images, masks)
    write_rows(tmp_path / "chunks.h5", images.astype(">i2"), masks, chunks=(2, 3, 5, 8, 1))
    write_rows(tmp_path / "gzip.h5", images, masks, (1, 4, 7, 6, 2), compression=1, shuffle=True)
    write_rows(tmp_path / "latest.h5", images, masks, (1, 4, 7, 6, 2), "latest", compression=1)
    write_rows(tmp_path / "first.h5", np.moveaxis(images, -1, 1), masks[:, None].astype(float))
    write_rows(tmp_path / "reversed.h5", images.T, masks.T + 1)
    write_rows(tmp_path / "part0.h5", images[:1], masks[:1])
    write_tiles(tmp_path / "part1.h5", images[1:], masks[1:])
    names = ["tiles", "chunks", "gzip", "latest", "first", "part*"]
    sources = [f'"{tmp_path}/{name}.h5"' for name in names]
    sources.append(f'{{ file = "{tmp_path}/reversed.h5", layout = "cwhdn", first_label = 1 }}')
    for number, source in enumerate(sources):
        assert convoy.train(job, number, f"data.train={source}")["weights_hash"] == expected, source


def test_resources_and_a_resume_leave_the_weights_alone(convoy, job, tmp_path):
    images, masks = scans()
    sizes = [np.s_[:], np.s_[:3, :, :6], np.s_[:, :11]]
    cases = [[each[index][size] for index, size in enumerate(sizes)] for each in (images, masks)]
    write_tiles(tmp_path / "cases.h5", *cases, spacing=[[2, 1, 1], [1, 0.7, 0.7], [1, 1, 1]])
    settings = ["data.spacing=1", "task.class_weights=balanced"]
    expected = convoy.train(job, "one", *settings)["weights_hash"]

    convoy.train(job, "other", *settings, "train.steps=2", "resources.data_memory=1MiB", threads=2)
    resumed = convoy.train(job, "other", *settings, f"data.stage={tmp_path}", ranks=3)
    assert resumed["weights_hash"] == expected

    with h5py.File(tmp_path / "cases.h5", "a") as file:
        file["train/mask_tiles"][0] ^= 1
    longer = sets(*settings, "train.steps=7")
    assert "training data was" in convoy("train", job, "--run-dir", "one", *longer, status=2).stderr


def test_patches_of_large_scans_need_little_memory(convoy, job, tmp_path):
    with h5py.File(tmp_path / "cases.h5", "w") as file:
        file.create_dataset("train/images", (100, 300, 512, 512, 1), np.float32)
        file.create_dataset("train/masks", (100, 300, 512, 512), np.uint8)
    parts = convoy.json("plan", job, *sets("data.patch.size=96"))["host_parts"]
    assert parts["data"] + parts["reads in flight"] < 1 << 30
    assert "data cache" not in parts


@pytest.mark.parametrize("layout", ["contiguous", "chunks", "tiles"])
def test_a_patch_reads_under_three_times_its_bytes(convoy, job, fault, tmp_path, layout):
    images, masks = np.ones((1, 70, 200, 300, 1), np.float32), np.ones((1, 70, 200, 300), np.uint8)
    if layout == "tiles":
        write_tiles(tmp_path / "cases.h5", images, masks, side=16)
    else:
        chunks = (1, 9, 50, 75, 1) if layout == "chunks" else None
        write_rows(tmp_path / "cases.h5", images, masks, chunks)
    settings = sets("data.patch={ size = 64, foreground = 0 }", "data.z_score=false")
    env = fault(path="cases.h5", call="pread", reads=tmp_path / "reads")
    timing = convoy.json("bench", job, "--loader", "--steps", 2, *settings, env=env)
    assert timing["samples_per_second"] > 0
    read = sum(int(line.split()[0]) for line in (tmp_path / "reads").read_text().splitlines())
    assert 1 <= read / (2 * 4 * 64**3 * 5) < 3


def test_field_targets_and_synthetic_data_train_on_patches(convoy, job, tmp_path):
    images, masks = scans(2)
    targets = np.stack([masks + 1000.0, masks * 0.5, -images[..., 0]], axis=1)
    write_arrays(tmp_path / "cases.h5", train={"images": images, "targets": targets})
    settings = ["task={ type = 'regress', standardize = true }", "data.patch=[8, 8, 8]"]
    convoy.train(job, "fields", *settings)
    with h5py.File(tmp_path / "fields/checkpoints/step-6.h5") as file:
        names = []
        file.visit(names.append)
        [scaling] = [file[name][...].ravel() for name in names if "scaling" in name]
    axes = (0, 2, 3, 4)
    assert scaling == pytest.approx([*targets.mean(axes), *targets.std(axes)], rel=1e-3)

    noise = "data.train={ synthetic = [300, 512, 512, 1], classes = 3 }"
    assert convoy.train(job, "noise", noise)["state"] == "done"


def test_scans_on_unlike_scales_need_a_decision(convoy, job, tmp_path):
    images, masks = scans()
    images[1] *= 1000
    write_rows(tmp_path / "cases.h5", images, masks)
    job.write_text(JOB.replace("z_score = true", ""))
    assert re.search("row 1 has values .* add z_score = true", convoy.refusal("train", job))
    missed = sets("data.window=[1e7, 2e7]")
    assert "would make all but constant" in convoy.refusal("train", job, "--run-dir", "w", *missed)
    assert convoy.train(job, "kept", "data.z_score=false", "optimizer.lr=1e-15")["state"] == "done"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('data={ train = "cases.h5" }', "add patch = { size = ... } under [data]"),
        ('data={ train = "cases.h5", window = [0, 1] }', "'window' applies to the patches of"),
        ("data.spacing=1", "the spacing of row 0 is not known"),
        ("data.patch.size=[8, 8]", "data.patch.size has 2 numbers, but the cases have 3 axes"),
        ("data.window=[[], [0, 1]]", "'window' and 'z_score' both scale channel 1"),
        ("data.window=[1, 0]", "write [low, high] with the lower value first"),
        ("data.z_score=[true, 1]", "true or false"),
        ("task.type=classify", "takes no 'patch'"),
        ("task.type=regress", "'foreground' draws patches on the classes of masks"),
    ],
)
def test_keys_that_do_not_suit_the_cases_are_refused(convoy, job, tmp_path, setting, message):
    write_tiles(tmp_path / "cases.h5", *scans())
    assert message in convoy.refusal("plan", job, "--set", setting)


def test_a_case_that_lies_outside_the_tiles_is_refused(convoy, tmp_path):
    write_tiles(tmp_path / "cases.h5", *scans())
    with h5py.File(tmp_path / "cases.h5", "a") as file:
        file["train/extents"][2, 0] += 1
    assert "offset of case 2 do not fit" in convoy.refusal("inspect", "cases.h5")


def convert_pictures(convoy, folder, sizes, *flags):
    """Returns the images and the masks, whose first line has the class 1."""
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
    masks = [(np.indices(size)[0] == 0).astype(np.uint8) for size in sizes]
    for name, pictures in {"images": images, "masks": masks}.items():
        (folder / "source" / name).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / "source" / name / f"{number}.png")
    convoy("convert", "source", "-o", "cases.h5", *flags)
    return images, masks


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_the_reference_and_inspect_describe_converted_cases(convoy, tmp_path, flags):
    images, masks = convert_pictures(convoy, tmp_path, [(70, 130), (20, 30), (64, 40)], *flags)
    page = (ROOT / "docs/format-reference.md").read_text()
    example = {}
    exec(re.search(r"```python\n(import itertools.*?)```", page, re.DOTALL)[1], example)
    with h5py.File(tmp_path / "cases.h5") as file:
        for index in range(3):
            assert np.array_equal(example["read_case"](file["train"], index), images[index])
            mask = example["read_case"](file["train"], index, "mask_tiles")
            assert np.array_equal(mask, masks[index])
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]) / 255

    split = convoy.json("inspect", "cases.h5")["splits"]["train"]
    assert split["std"] == pytest.approx(pixels.std(0))
    assert split["cases"] == {
        "tiled": True,
        "size": {"smallest": [20, 30], "median": [64, 40], "largest": [70, 130]},
        "spacing": None,
        "class_positions": [len(pixels) - 200, 200],
    }
    assert "20x30 to 70x130, median 64x40" in convoy("inspect", "cases.h5").stdout
    assert "holds cases in tiles" in convoy.refusal("convert", "cases.h5", "-o", "again.h5")


def test_converting_rows_again_leaves_their_summary_behind(convoy, tmp_path):
    convert_pictures(convoy, tmp_path, [(20, 30)] * 4)
    convoy("convert", "cases.h5", "-o", "folds.h5", "--folds", 2)
    with h5py.File(tmp_path / "folds.h5") as file:
        assert sorted(file) == ["classes", "fold0", "fold1"]
        assert "summary" not in file["fold0"]
        assert file["fold0/masks"].attrs["no_class"] == 255


def test_a_crop_of_large_scans_is_pointed_to_patches(convoy, job, tmp_path):
    with h5py.File(tmp_path / "cases.h5", "w") as file:
        file.create_dataset(
            "train/images", (200, 300, 512, 512, 1), "f4", chunks=(1, 16, 16, 16, 1)
        )
        file.create_dataset("train/masks", (200, 300, 512, 512), "u1", chunks=(1, 16, 16, 16))
    flags = ["--site", "slurm", "--memory", "2gb"]
    assert convoy.json("plan", job, *flags, *sets("data.patch.size=96"))["fits"]
    cropping = re.sub(r"z_score.*\npatch.*", "augment = { crop = 96 }", JOB)
    job.write_text(cropping)
    assert "replace it with patch = { size = " in convoy("plan", job, *flags, status=3).stdout
    job.write_text(cropping.replace("augment = { crop = 96 }", ""))
    assert "a crop reads" not in convoy("plan", job, *flags, status=3).stdout
