"""convoy predict, and the smaller exports."""

import csv
import json
import os
import re
import shutil

import h5py
import nibabel
import numpy as np
import pytest
from conftest import Convoy
from optional import skip_if_unreadable
from pictures import difference, noise, pillow, save, texts
from support import SMALL_JOB, read_safetensors, write_safetensors
from task_cases import EXPECTED, prepare

CLASSES = ["=1+1", 'a "b", c', "dog", "é<b>"]


def arrays(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on photos of many sizes, whose dataset has since been moved."""
    folder = tmp_path_factory.mktemp("trained")
    for label, name in enumerate(CLASSES):
        for i in range(12):
            image = noise(20 + 9 * i, 70 - 4 * i, 3, seed=i) // 4 + 60 * label
            save(
                folder / "photos" / name / f"{i:02}.{'jpg' if i % 2 else 'png'}",
                image[..., 0] if i == 4 else image,
            )
    (folder / "small.toml").write_text(SMALL_JOB)
    convoy = Convoy(folder)
    convoy("convert", "photos", "-o", "data.h5", "--size", 14, "--fit", "pad")
    settings = ["data.train=data.h5", "data.eval=data.h5", "data.augment.crop=12"]
    convoy.train("small.toml", "run", *settings, "train.steps=40")
    (folder / "data.h5").rename(folder / "moved.h5")
    return folder


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_files_are_prepared_as_conversion_did(convoy, trained, tmp_path, request, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    model = [trained / "run", "--device", device]
    convoy("predict", *model, trained / "photos", "-o", "files.h5", "--threads", 3, env=env)
    convoy("predict", *model, trained / "moved.h5", "-o", "rows.h5", "--threads", 1, env=env)
    files, rows = arrays(tmp_path / "files.h5"), arrays(tmp_path / "rows.h5")
    assert [name.split(b"photos/")[1] for name in files["names"]] == list(rows["names"])
    assert np.array_equal(files["logits"], rows["logits"])
    softmax = np.exp(rows["logits"]) / np.exp(rows["logits"]).sum(1, keepdims=True)
    assert rows["probabilities"] == pytest.approx(softmax, rel=1e-5)
    result = convoy.json("eval", *model, "--data", trained / "moved.h5", env=env)
    truth = np.repeat(np.arange(4), 12)
    assert -np.log(softmax[np.arange(48), truth]).mean() == pytest.approx(result["loss"], rel=1e-4)
    assert (rows["labels"] == truth).mean() == result["accuracy"] > 0.5


def test_names_come_best_first_and_alone_as_among_others(convoy, trained):
    photo = trained / "photos/dog/07.jpg"
    alone = convoy.json("predict", trained / "run", photo)["predictions"]
    everything = convoy.json("predict", trained / "run", trained / "photos")["predictions"]
    assert alone[0] in everything
    classes = alone[0]["classes"]
    assert [entry["name"] for entry in classes] == [CLASSES[entry["label"]] for entry in classes]
    probabilities = [entry["probability"] for entry in classes]
    assert probabilities == sorted(probabilities, reverse=True)
    best = ", ".join(f"{entry['name']} ({entry['probability']:.1%})" for entry in classes[:2])
    assert convoy("predict", trained / "run", photo, "--top", 2).stdout == f"{photo}: {best}\n"


def test_names_stay_text(convoy, trained, tmp_path):
    names = ["=cmd().png", "@x.png", 'a,"b"\nc\x1b.png', os.fsdecode(b"\xff.png")]
    for name in names:
        shutil.copy(trained / "photos/=1+1/06.png", tmp_path / name)
    convoy("predict", trained / "run", *names, "-o", "all.csv")
    heading, *rows = rows_of(tmp_path / "all.csv")
    assert heading == ["file", "class", "probability", *(f"probability({c})" for c in CLASSES)]
    assert [row[0] for row in rows] == ["'=cmd().png", "'@x.png", names[2], "\\xff.png"]
    assert rows[0][1:3] == ["'=1+1", rows[0][3]]
    assert sum(map(float, rows[0][3:])) == pytest.approx(1)

    convoy("predict", trained / "run", *names, "-o", "top.csv", "--top", 2)
    heading, first, *_ = rows_of(tmp_path / "top.csv")
    assert heading == ["file", "class", "probability", "class_2", "probability_2"]
    assert first[:3] == rows[0][:3]
    lines = convoy("predict", trained / "run", *names).stdout.splitlines()
    assert len(lines) == 4
    assert lines[2].startswith(json.dumps(names[2]))


def test_a_bad_file_is_named_or_skipped(convoy, trained, tmp_path):
    save(tmp_path / "in/a.png")
    (tmp_path / "in/b.jpg").write_bytes(b"\xff\xd8\xff nothing")
    save(tmp_path / "in/c.png", noise(9, 9, dtype=np.uint16))
    result = convoy("predict", trained / "run", "in", "-o", "out.csv", status=2)
    assert "cannot use in/b.jpg" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in"]

    result = convoy("predict", trained / "run", "in", "-o", "out.h5", "--skip-bad", "--json")
    assert "in/c.png: it holds 14x14x1 uint16, but the model takes 14x14x3 uint8" in result.stderr
    assert (
        json.loads(result.stdout).items()
        >= {"samples": 1, "skipped": 2, "output": "out.h5"}.items()
    )
    answers = arrays(tmp_path / "out.h5")
    assert np.isnan(answers["logits"]).any(1).tolist() == [False, True, True]
    assert answers["labels"][1:].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes MODEL INPUT..., but got"),
        (["absent.png"], "absent.png does not exist"),
        (["a.png", "data.h5"], "one kind at a time"),
        (["a.png", "-o", "kept.csv"], "kept.csv exists"),
        (["data.h5", "-o", "data.h5", "--force"], "is being read"),
        (["a.png", "-o", "folder"], "a score for each class, which a PNG cannot hold"),
        (["a.png", "--size", "20"], "weights that record no size"),
        (["a.png", "--classes", "kept.csv"], "has 1 line, but the model scores 4"),
        (["a.png", "--checkpoint", "7"], "has no checkpoint '7'"),
    ],
)
def test_bad_input_is_refused(convoy, trained, tmp_path, words, message):
    save(tmp_path / "a.png")
    shutil.copy(trained / "moved.h5", tmp_path / "data.h5")
    (tmp_path / "kept.csv").write_text("kept")
    assert message in convoy("predict", trained / "run", *words, status=2).stderr
    assert (tmp_path / "kept.csv").read_text() == "kept"
    assert (tmp_path / "data.h5").read_bytes() == (trained / "moved.h5").read_bytes()


def test_other_sizes_and_colours_are_fitted_with_a_warning(convoy, job, tmp_path):
    data = "{ synthetic = [12, 12, 1], samples = 48, classes = 4 }"
    convoy.train(job, "run", f"data.train={data}", f"data.eval={data}", "train.steps=1")
    save(tmp_path / "in/a/large.png", noise(40, 30, 3))
    convoy("convert", "in", "-o", "in.h5", "--size", 12, "--channels", 1)
    result = convoy("predict", "run", "in", "-o", "file.h5")
    assert "is 40x30x3, and the training data was 12x12x1" in result.stderr
    convoy("predict", "run", "in.h5", "-o", "row.h5")
    assert np.array_equal(*(arrays(tmp_path / name)["logits"] for name in ("file.h5", "row.h5")))


def test_volumes_get_the_recorded_spacing_and_window(convoy, job, tmp_path):
    skip_if_unreadable("nii")
    for i in range(8):
        scan = noise(9 + i, 10, 8, seed=i).astype(np.int16) * 8 - 1000
        (tmp_path / f"scans/{i % 4}").mkdir(parents=True, exist_ok=True)
        affine = np.diag([1, 1.5, 1 + i / 8, 1])
        nibabel.save(nibabel.Nifti1Image(scan, affine), tmp_path / f"scans/{i % 4}/{i}.nii.gz")
    convoy("convert", "scans", "-o", "scans.h5", "--size", 8, "--spacing", 2, "--window=-500:400")
    settings = ["data.train=scans.h5", "data.eval=scans.h5", "train.steps=1", "train.batch=6"]
    convoy.train(job, "run", *settings)
    convoy("predict", "run", "scans", "-o", "files.h5")
    convoy("predict", "run", "scans.h5", "-o", "rows.h5")
    assert np.array_equal(*(arrays(tmp_path / name)["logits"] for name in ("files.h5", "rows.h5")))

    convoy("convert", "scans", "-o", "other.h5", "--size", 8, "--spacing", 2, "--window=0:400")
    assert "--spacing 2 --window=-500:400" in convoy.refusal("predict", "run", "other.h5")
    result = convoy("predict", "run", save(tmp_path / "flat.png"), status=2)
    assert "but the model takes 8x8x8x1 float32" in result.stderr


def test_other_tools_weights_take_a_job_and_names(convoy, trained, tmp_path):
    convoy("export", trained / "run", "-o", "own.safetensors")
    tensors = read_safetensors(tmp_path / "own.safetensors")
    photo = save(tmp_path / "a.png", noise(28, 28, 3))
    (tmp_path / "names.txt").write_text("\r\n".join(CLASSES) + "\r\n", encoding="utf-8-sig")
    wanted = convoy.json("predict", "own.safetensors", photo)["predictions"]
    flags = ["--job", trained / "run/job.toml", "--classes", "names.txt", "--size", 14]
    for padding in range(4):  # Each place of the tensors, aligned or not.
        write_safetensors(tmp_path / "other.safetensors", tensors, note=" " * padding)
        assert convoy.json("predict", "other.safetensors", photo, *flags)["predictions"] == wanted

    # Such weights run in fp32 even by a job for a GPU, unless the command line says otherwise.
    text = (trained / "run/job.toml").read_text()
    assert 'precision = "fp32"' in text
    (tmp_path / "gpu.toml").write_text(text.replace('"fp32"', '"bf16"'))
    narrow = ["predict", "other.safetensors", photo, "--job", "gpu.toml", *flags[2:]]
    assert convoy.json(*narrow)["predictions"] == wanted
    assert convoy.json(*narrow, "--set", "train.precision=bf16")["predictions"] != wanted


def train_case(convoy, tmp_path, name, *more):
    job, settings = prepare(tmp_path, name)
    for row, image in enumerate(EXPECTED["images"]):
        save(tmp_path / f"in/{row % 2}/{row:02}.png", image)
    return convoy.train(job, "run", *settings, *more)["eval"]


def test_inpainting_keeps_the_border_and_is_scored_on_the_hole(convoy, tmp_path):
    wanted = train_case(convoy, tmp_path, "inpaint")
    result = convoy.json("predict", "run", "pictures.h5", "-o", "out")
    assert result["means"]["psnr"] == pytest.approx(wanted["psnr"], rel=1e-4)
    box = re.search(
        r"corner = \[(.), (.)\], size = \[(.), (.)\]", (tmp_path / "run/job.toml").read_text()
    )
    top, left, height, width = map(int, box.groups())
    scores = []
    for row, image in enumerate(EXPECTED["images"]):
        errors = difference(pillow(tmp_path / f"out/{row:02}.png"), image)
        hole = errors[top : top + height, left : left + width]
        assert errors.sum() == hole.sum() > 0
        scores.append(10 * np.log10(255**2 / (hole**2).mean()))
    assert result["means"]["psnr"] == pytest.approx(np.mean(scores), rel=1e-3)
    assert "no captions" in convoy("predict", "run", "in").stderr


@pytest.mark.parametrize("name", ["autoencoder", "vae"])
def test_reconstructions_become_pictures(convoy, tmp_path, name):
    train_case(convoy, tmp_path, name)
    shutil.copy(tmp_path / "in/1/01.png", tmp_path / "in/1/01.bmp")
    convoy("predict", "run", "in", "-o", "out")
    convoy("predict", "run", "pictures.h5", "-o", "out.h5")
    images = np.rint(arrays(tmp_path / "out.h5")["images"].clip(0, 1) * 255)
    for row, path in [(0, "0/00.png"), (1, "1/01.png.png"), (1, "1/01.bmp.png"), (3, "1/03.png")]:
        assert difference(pillow(tmp_path / "out" / path), images[row]).max() <= 1
    assert "not an empty folder" in convoy("predict", "run", "in", "-o", "out", status=2).stderr


def test_masks_hold_class_numbers(convoy, tmp_path):
    wanted = train_case(convoy, tmp_path, "segment")
    convoy("predict", "run", "in", "-o", "out")
    convoy("predict", "run", "pictures.h5", "-o", "out.h5")
    masks, truth = arrays(tmp_path / "out.h5")["masks"], EXPECTED["masks"]
    assert (masks == truth)[truth != 255].mean() == pytest.approx(wanted["accuracy"])
    assert np.array_equal(pillow(tmp_path / "out/1/05.png", "L")[..., 0], masks[5])


def test_regression_gives_values(convoy, tmp_path):
    wanted = train_case(convoy, tmp_path, "regress")
    convoy("predict", "run", "pictures.h5", "-o", "out.csv")
    heading, *rows = rows_of(tmp_path / "out.csv")
    assert (heading, rows[2][0]) == (["file", "value_0", "value_1", "value_2"], "row 2")
    values = np.array([row[1:] for row in rows], float)
    assert np.abs(values - EXPECTED["targets"]).mean() == pytest.approx(wanted["mae"], rel=1e-5)


def test_a_generator_is_sampled_instead_and_needs_no_data(convoy, tmp_path):
    train_case(convoy, tmp_path, "gan")
    assert "use convoy sample" in convoy("predict", "run", "in", status=2).stderr
    convoy("sample", "run", "-o", "before.png")
    convoy("export", "run", "-o", "gan.safetensors")
    (tmp_path / "pictures.h5").unlink()
    convoy("sample", "gan.safetensors", "-o", "after.png")
    assert (tmp_path / "after.png").read_bytes() == (tmp_path / "before.png").read_bytes()


WIDE_JOB = """
data = { train = { synthetic = [8, 8, 3], samples = 4 } }
networks.model.layers = [
  { type = "conv", channels = 256, kernel = 3 },
  { type = "batch_norm" },
  { type = "conv", channels = 256, kernel = 3 },
  { type = "conv_transpose", channels = 256, kernel = 2 },
  { type = "conv", channels = 1100, kernel = 1 },
  { type = "global_avg_pool" },
  { type = "dense", units = 2000, tile = 1024, name = "head" },
]
optimizer = { type = "sgd" }
train = { steps = 1, batch = 2 }
"""


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_small_exports_are_rounded_as_documented(convoy, tmp_path, gpu, precision):
    """The layers are so wide that the CPU unpacks them for each use."""
    (tmp_path / "wide.toml").write_text(WIDE_JOB)
    convoy.train("wide.toml", "run")
    full = convoy.json("export", "run", "-o", "full.safetensors")
    small = convoy.json("export", "run", "-o", "small.safetensors", "--precision", precision)
    assert small["bytes"] < {"fp16": 0.51, "int8": 0.26}[precision] * full["bytes"]
    stored, restored = read_safetensors(tmp_path / "small.safetensors"), {}
    for name, tensor in read_safetensors(tmp_path / "full.safetensors").items():
        restored[name] = stored[name].astype(np.float32)
        if tensor.ndim == 1:
            assert np.array_equal(restored[name], tensor)
        elif precision == "fp16":
            assert np.array_equal(stored[name], tensor.astype(np.float16))
        else:
            scales = stored[f"{name}_scale"].reshape(-1, *[1] * (tensor.ndim - 1))
            restored[name] *= scales
            assert (np.abs(restored[name] - tensor) <= 0.5001 * scales).all()
            assert (np.abs(stored[name]).reshape(len(tensor), -1).max(1) == 127).all()
    write_safetensors(tmp_path / "restored.safetensors", restored)

    def logits(*model, device="cpu", env=None):
        flags = ["-o", "out.h5", "--force", "--device", device]
        convoy("predict", *model, save(tmp_path / "a.png"), *flags, env=env)
        return arrays(tmp_path / "out.h5")["logits"]

    wanted = logits("restored.safetensors", "--job", "wide.toml")
    assert np.array_equal(logits("small.safetensors"), wanted)
    assert logits("small.safetensors", device="cuda", env=gpu()) == pytest.approx(wanted, abs=1e-5)
    assert 0 < np.abs(logits("run") - wanted).max() < 0.02 * np.abs(wanted).max()
    assert "already rounded" in convoy("export", "small.safetensors", "-o", "x", status=2).stderr


@pytest.mark.parametrize("model", ["run", "model.safetensors"])
def test_weights_stay_in_their_file(convoy, tmp_path, model):
    """The limit on private memory is below the size of the one large layer."""
    (tmp_path / "wide.toml").write_text(WIDE_JOB)
    convoy.train("wide.toml", "run", "networks.model.head.units=30000")
    assert convoy.json("export", "run", "-o", "model.safetensors")["bytes"] > 128 << 20
    limit = ["prlimit", f"--data={100 << 20}"]
    words = [model, save(tmp_path / "a.png"), "--threads", 1]
    assert convoy("predict", *words, prefix=limit).stdout == convoy("predict", *words).stdout


def test_a_checkpoint_says_what_it_takes(trained):
    with h5py.File(trained / "run/checkpoints/step-40.h5") as file:
        inputs = json.loads(file.attrs["inputs"])
    with h5py.File(trained / "moved.h5") as file:
        assert inputs["classes"] == texts(file["classes"]) == CLASSES
        assert inputs["preprocessing"] == json.loads(file.attrs["preprocessing"])
    assert (inputs["shape"], inputs["dtype"]) == ([14, 14, 3], "uint8")
