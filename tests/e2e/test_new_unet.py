"""What `convoy new unet` chooses for a dataset and a device."""

import json
import math
import tomllib

import nibabel
import numpy as np
import pytest
from pictures import noise, save
from support import write_arrays


def write_scans(folder, shapes, spacings, low=0, labels=None):
    """Shapes and spacings are in NIfTI's order: width, height and depth."""
    random = np.random.default_rng(0)
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True)
    for case, (shape, spacing) in enumerate(zip(shapes, spacings, strict=True)):
        mask = np.zeros(shape, np.uint8)
        mask[2:9, 3:8, 1:4] = 1
        scan = np.where(mask, random.integers(40, 81, shape), random.integers(low, 20, shape))
        for name, values in (("imagesTr", scan.astype(np.int16)), ("labelsTr", mask)):
            image = nibabel.Nifti1Image(values, np.diag([*spacing, 1]))
            nibabel.save(image, folder / name / f"case{case}.nii")
    if labels:
        (folder / "dataset.json").write_text(json.dumps({"labels": labels}))


def design(convoy, source, *flags):
    """Returns the job and its text."""
    if not source.endswith(".h5"):
        convoy("convert", source, "-o", f"{source}.h5", "--val-fraction", 0.2, "--force")
        source += ".h5"
    convoy("new", "unet", "--data", source, "-o", "job.toml", "--force", *flags)
    text = (convoy.folder / "job.toml").read_text()
    return tomllib.loads(text), text


def layers_of(job, kind):
    return [layer for layer in job["networks"]["model"]["layers"] if layer["type"] == kind]


def test_small_mri_scans_are_covered_whole_and_train(convoy, tmp_path):
    write_scans(tmp_path / "mri", [(17, 12 + i, 9) for i in range(5)], [(1, 1, 1)] * 5)
    job, text = design(convoy, "mri", "--device", "cpu")
    data = job["data"]
    assert (data["spacing"], data["z_score"], "window" in data) == ([1, 1, 1], True, False)
    assert data["patch"]["size"] == [10, 14, 20]
    assert (job["task"]["dice_weight"], job["train"]["batch"]) == (1, 2)
    assert job["optimizer"]["no_decay"] == ["bias", "norm"]
    for key in ("spacing", "z_score", "patch", "layers", "batch", "steps", "average"):
        assert text.rpartition(f"\n{key} = ")[0].splitlines()[-1].startswith("# ")
    summary = convoy.train("job.toml", "run", "train.steps=2")
    assert summary["best"]["metric"] == "case_dice"

    tuned, _ = design(convoy, "mri.h5", "--init", "run", "--device", "cuda")
    assert tuned["data"]["patch"]["size"] == data["patch"]["size"]
    assert layers_of(tuned, "conv")[0]["channels"] == 16  # A new network for a GPU has 32.
    assert math.isfinite(convoy.train("job.toml", "tuned", "train.steps=1")["eval"]["loss"])
    assert "init" not in layers_of(tuned, "conv")[-1]
    message = convoy("plan", "job.toml", "--set", "data.z_score=false", status=2).stderr
    assert "data.z_score was true" in message

    write_scans(tmp_path / "ct", [(17, 12, 9)] * 5, [(1, 1, 1)] * 5, low=-1024)
    on_ct, _ = design(convoy, "ct", "--init", "run", "--device", "cpu")
    assert ("window" in on_ct["data"], "z_score" in on_ct["data"]) == (True, False)
    assert layers_of(on_ct, "conv")[-1]["init"] is False


def test_thick_ct_slices_get_a_window_and_flat_kernels(convoy, tmp_path):
    spacings = [(0.7, 0.7, 5)] * 4 + [(0.8, 0.8, 4)]
    labels = {"0": "background", "1": "left kidney"}
    write_scans(tmp_path / "ct", [(64, 64, 8)] * 5, spacings, low=-1024, labels=labels)
    job, _ = design(convoy, "ct", "--device", "cpu")
    data = job["data"]
    assert data["spacing"][1:] == [0.7, 0.7]
    assert data["window"] == pytest.approx([40, 80], abs=1)
    assert data["mean"] == pytest.approx([0.5], abs=0.05)
    assert "z_score" not in data
    assert "flip" not in data["augment"]
    assert data["augment"]["rotation"]["axes"] == ["d"]
    assert layers_of(job, "level")[0]["kernel"] == [1, 3, 3]
    assert layers_of(job, "max_pool")[0]["kernel"] == [1, 2, 2]

    convoy("convert", "ct", "-o", "resampled.h5", "--spacing", "5x0.7x0.7")
    job, _ = design(convoy, "resampled.h5", "--device", "cpu")
    assert ("spacing" in job["data"], layers_of(job, "level")[0]["kernel"]) == (False, [1, 3, 3])


def test_the_patch_follows_the_memory_of_the_gpu(convoy, tmp_path):
    for i in range(5):
        save(tmp_path / f"cells/images/{i}.png", noise(700, 900, seed=i))
        save(tmp_path / f"cells/masks/{i}.png", (noise(700, 900) > 200).astype(np.uint8) * 255)
    large, _ = design(convoy, "cells", "--gpu-type", "a100", "--gpu-memory", "40gb")
    assert large["data"]["patch"]["size"] == [704, 928]
    small, text = design(convoy, "cells.h5", "--gpu-type", "a100", "--gpu-memory", "1500mb")
    assert math.prod(small["data"]["patch"]["size"]) < 700 * 900
    assert "the GPU's 1.5 GiB" in text.replace("\n#", "")
    assert convoy.json("plan", "job.toml")["fits"]


def test_fields_get_a_regression_without_norms(convoy, tmp_path):
    images = noise(10, 12, 12, 2).astype(np.float32)
    split = {"images": images, "targets": 5000 + 3 * images[..., :1]}
    write_arrays(tmp_path / "a.h5", train=split, val={k: v[:3] + 1 for k, v in split.items()})
    job, text = design(convoy, "a.h5", "--device", "cpu")
    assert (job["task"]["type"], job["task"]["standardize"]) == ("regress", True)
    assert "instance_norm" not in text
    assert not {"z_score", "augment"} & job["data"].keys()
    assert convoy.train("job.toml", "run", "train.steps=100")["eval"]["r2"] > 0.5


def test_its_folds_train_on_two_gpus_and_predict_together(convoy, gpu, tmp_path):
    write_scans(tmp_path / "mri", [(9, 8 + i, 6) for i in range(4)], [(1, 1, 1)] * 4)
    convoy("convert", "mri", "-o", "folds.h5", "--folds", 2)
    _, text = design(convoy, "folds.h5", "--gpu-type", "a100", "--ranks", 2)
    (tmp_path / "job.toml").write_text(text + "[sweep]\ndata.fold = [0, 1]\n")
    flags = ["--device", "cuda", "--set", "train.steps=2"]
    convoy("train", "job.toml", *flags, ranks=2, env=gpu(devices=2))
    assert convoy.json("status", "runs/job")["groups"][0]["eval"]["case_dice"]["runs"] == 2
    convoy("predict", "runs/job", "mri/imagesTr", "-o", "masks", "--device", "cuda", env=gpu())
    assert nibabel.load(tmp_path / "masks/case3.nii").shape == (9, 11, 6)
