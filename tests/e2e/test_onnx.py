"""ONNX Runtime computes from an exported file what convoy does."""

import json
import re
import subprocess
import tomllib
from errno import ENOSPC
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import BINARY
from numpy.testing import assert_allclose
from onnx_runtime import assert_like_predict, needs_onnx_runtime, run_files
from support import read_safetensors, stray_files, write_arrays
from task_cases import prepare
from test_modules import write_job, write_table

pytestmark = needs_onnx_runtime

# What no predictor has. These ops augment, draw noise or text, unpack weights or compute losses.
NOT_IN_INFERENCE = {
    *("add_noise", "adjust_gamma", "erase", "jitter_colours", "mix_images", "rand_augment", "warp"),
    *("dropout", "normal_noise", "uniform_noise", "one_hot", "dequantise"),
    *("matrix_vector", "write_cache", "recall_state", "place_state", "embedding_gradient"),
    *("dice_loss", "point_loss", "softmax_tile", "merge_tiles", "sum_rows"),
    *("known_shares", "standardise", "to_labels"),
}
# For that, these take further inputs: the step, a position in a cache, or padded tokens.
FORMS_NOT_IN_INFERENCE = {"attention", "load_images", "resized_crop", "rotary"}


def agree(found, expected):
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, 0, 2e-5 * size, True)


@pytest.mark.long
def test_each_op_of_inference_is_translated_and_computes_what_the_cpu_does(tmp_path):
    subprocess.run([Path(BINARY).parents[1] / "tests/write_onnx_cases", tmp_path], check=True)
    cases = json.loads((tmp_path / "cases.json").read_text())
    refusals = " ".join(case.get("refusal", "") for case in cases)
    for op, cause in re.findall(r"uses (\w+), and ([^;]+)", refusals):
        if cause.startswith("it reads a by-product of cross_entropy"):
            continue  # Those are a training's metrics.
        is_other_form = cause.startswith(("its form with", "its option 'dropout'"))
        assert op in (FORMS_NOT_IN_INFERENCE if is_other_form else NOT_IN_INFERENCE), cause

    written = [case for case in cases if "file" in case]
    assert len(written) > 200
    loops = {case["name"]: case["inner_batch"] for case in cases if "inner_batch" in case}
    assert loops == {"any batch": 0, "one batch": 4}
    assert [case for case in cases if "refusal" in case and case["name"].endswith(".pt2")] == []
    assert any(tmp_path.glob("*.onnx.data"))
    results = run_files(*(Path(case["file"]) for case in written))
    wrong = [
        (case["name"], name)
        for case, (outputs, facts) in zip(written, results, strict=True)
        for name in facts["outputs"]
        if not name.startswith("expected") and not agree(outputs[name], outputs[f"expected {name}"])
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("case", "outputs"),
    [
        ("vit", ["probabilities", "logits"]),
        ("multi_label", ["probabilities", "logits"]),
        ("regress_standardised_sparse", ["values"]),
        ("segment", ["probabilities", "logits"]),
        ("unet", ["probabilities", "logits"]),
        ("autoencoder", ["images"]),
        ("vae_in_groups_averaged", ["images"]),
    ],
)
def test_each_task_gives_what_predict_does(convoy, tmp_path, case, outputs):
    job, settings = prepare(tmp_path, case)
    convoy.train(job, "run", *settings)
    facts = assert_like_predict(convoy, "run", "pictures.h5:train")
    assert list(facts["outputs"]) == outputs
    assert "Scan" not in facts["ops"]
    assert case == "vit" or "Transpose" not in facts["ops"]


def test_an_inpainter_takes_its_captions(convoy, tmp_path):
    job, settings = prepare(tmp_path, "inpaint")
    convoy.train(job, "run", *settings, "task.captions.buckets=1")
    with h5py.File(tmp_path / "pictures.h5") as data:
        has_words = np.array([any(row) for row in data["train/captions"][:]])
    # With one bucket, the mean over a sample's words is the same for any number of them.
    captions = np.full((len(has_words), 7), -1, np.int64)
    captions[has_words, :2] = 0
    assert_like_predict(convoy, "run", "pictures.h5:train", captions=captions)


JOB = """
data = {{ train = "data.h5:train", mean = 0.4, std = 0.3 }}
networks.model.layers = [{layers}]
optimizer = {{ type = "sgd", lr = 0.1 }}
train = {{ steps = 2, batch = 4, micro_batch = 4 }}
"""
HEAD = '{ type = "flatten" }, { type = "dense", units = 3, name = "head" }'
CONVS = '{ type = "conv", channels = 4, kernel = 3, name = "first" }, { type = "batch_norm" }, '


def write_data(folder, shape, dtype=np.uint8, splits=("train",)):
    random = np.random.default_rng(0)
    white = 1 if dtype == np.float32 else np.iinfo(dtype).max

    def split():
        images = (random.random((9, *shape)) * white).astype(dtype)
        return {"images": images, "labels": np.arange(9) % 3}

    write_arrays(folder / "data.h5", **{name: split() for name in splits})


def train(convoy, layers, *settings, shape=(8, 10, 3), dtype=np.uint8):
    write_data(convoy.folder, shape, dtype)
    if len(shape) == 2:
        settings += ('data.train={file="data.h5",split="train",layout="nwc"}',)
    (convoy.folder / "job.toml").write_text(JOB.format(layers=layers))
    convoy.train("job.toml", "run", *settings)


NETWORKS = {
    "crop": (CONVS + HEAD, ["data.augment={crop=[5,11],crop_padding=1}"], (8, 10, 3), np.uint16),
    "resized crop of grey": (
        CONVS + HEAD,
        ["data.augment.resized_crop={size=[5,6],eval_fraction=0.9}", "data.grey_to_rgb=true"],
        (12, 10, 1),
        np.uint8,
    ),
    "volumes": (
        CONVS + '{ type = "upsample", mode = "trilinear" }, { type = "global_avg_pool" }, ' + HEAD,
        ["train.precision=bf16"],
        (4, 5, 6, 2),
        np.float32,
    ),
    "recurrent": (
        '{ type = "lstm", units = 5, num_layers = 2 }, { type = "gru", units = 4 }, ' + HEAD,
        [],
        (7, 3),
        np.float32,
    ),
    "adapted attention": (
        '{ type = "attention", heads = 4, kv_heads = 2, causal = true, rotary = true, lora = 2 }, '
        '{ type = "rms_norm" }, ' + HEAD,
        ["optimizer.lr=2"],
        (5, 8),
        np.float32,
    ),
    "spectral with tiles": (
        '{ type = "spectral_conv", channels = 4, kernel = 3 }, '
        '{ type = "spectral_pool", size = 3 }, '
        '{ type = "flatten" }, { type = "dense", units = 150, tile = 64 }',
        [],
        (8, 10, 3),
        np.uint8,
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_each_kind_of_network_gives_what_predict_does(convoy, name):
    layers, settings, shape, dtype = NETWORKS[name]
    train(convoy, layers, *settings, shape=shape, dtype=dtype)
    facts = assert_like_predict(convoy, "run", "data.h5:train")
    assert facts["inputs"] == {"input": ["batch", shape[-1], *shape[:-1]]}
    assert "Scan" not in facts["ops"]


def test_a_resnet_has_its_tensors_and_classes_and_no_transposes(convoy, tmp_path):
    write_data(tmp_path, (32, 32, 3))
    with h5py.File(tmp_path / "data.h5", "a") as data:
        data["classes"] = ["ant", "bee", "çat"]
    convoy("new", "resnet18", "--data", "data.h5", "-o", "job.toml")
    convoy.train("job.toml", "run", "train.steps=1", "train.batch=4", "train.micro_batch=4")
    facts = assert_like_predict(convoy, "run", "data.h5:train")
    assert json.loads(facts["metadata"]["classes"]) == ["ant", "bee", "çat"]
    assert "divided by 255" in facts["metadata"]["input"]
    assert "Transpose" not in facts["ops"]
    convoy("export", "run", "-o", "weights.safetensors")
    weights = read_safetensors(tmp_path / "weights.safetensors")
    named = {name: shape for name, shape in facts["tensors"].items() if not name.startswith("/")}
    assert named == {name: list(tensor.shape) for name, tensor in weights.items()}


def test_a_table_keeps_its_names_units_and_gaps(convoy, tmp_path):
    rows = [f"{20 + 3 * i},{i % 5 or ''},{['red', 'blue'][i % 2]},{900 + i * i}" for i in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["age,mass,colour,price", *rows]))
    convoy("convert", "t.csv", "-o", "data.h5", "--target-column", "price")
    convoy("new", "table", "--data", "data.h5", "-o", "job.toml")
    convoy.train("job.toml", "run", "train.steps=3")
    metadata = assert_like_predict(convoy, "run", "data.h5:train")["metadata"]
    assert json.loads(metadata["features"]) == ["age", "mass", "colour=blue", "colour=red"]
    assert json.loads(metadata["targets"]) == ["price"]
    assert np.load(tmp_path / "model.out.npz")["values"].min() > 500


def test_a_model_of_patches_takes_one_window_and_says_how_to_cut_them(convoy, tmp_path):
    job, _ = prepare(tmp_path, "segment")
    convoy.train(job, "run", "data.patch.size=[4,6]", "data.z_score=true")
    convoy("export", "run", "-o", "model.onnx")
    np.savez(tmp_path / "model.in.npz", input=np.zeros((2, 3, 4, 6), np.float32))
    [(outputs, facts)] = run_files(tmp_path / "model.onnx")
    assert_allclose(outputs["probabilities"].sum(1), np.ones((2, 4, 6)), rtol=1e-6)
    windows = json.loads(facts["metadata"]["windows"])
    assert windows["size"] == [4, 6]
    assert windows["intensities"] == [{"z_score": True, "window": None}]


@pytest.mark.parametrize(
    ("task", "modules", "settings"),
    [
        ("average = 0.9", {"model": "classifier"}, ["networks.model.lora=2"]),
        ("", {"model": "wide"}, []),
        ('type = "segment"', {"model": "segmenter"}, []),
        ('type = "vae"', {"encoder": "encoder", "decoder": "decoder"}, []),
    ],
    ids=["adapted", "static export", "segment", "vae"],
)
def test_a_pytorch_module_gives_what_predict_does(convoy, tmp_path, task, modules, settings):
    random = np.random.default_rng(0)
    split = {
        "images": random.integers(256, size=(13, 12, 12, 3), dtype=np.uint8),
        "labels": np.arange(13) % 4,
        "masks": random.integers(3, size=(13, 12, 12), dtype=np.uint8),
    }
    write_arrays(tmp_path / "data.h5", train=split, val=split)
    convoy.train(write_job(tmp_path, task, **modules), "run", *settings)
    facts = assert_like_predict(convoy, "run", "data.h5:val")
    assert not {"Scan", "Transpose"} & set(facts["ops"])


def test_a_module_for_tables_takes_any_batch(convoy, tmp_path):
    write_table(tmp_path)
    convoy.train(write_job(tmp_path, model="softmax"), "run")
    facts = assert_like_predict(convoy, "run", "data.h5:val")
    assert "Scan" not in facts["ops"]


def test_a_sweep_over_folds_gives_their_mean(convoy, tmp_path):
    write_data(tmp_path, (5, 6, 2), splits=["fold0", "fold1", "test"])
    job = JOB.format(layers=CONVS + HEAD).replace(":train", "")
    (tmp_path / "job.toml").write_text(job + 'sweep = { "data.fold" = [0, 1] }')
    convoy("train", "job.toml", "--run-dir", "cv", "--device", "cpu", "--threads", 1)
    facts = assert_like_predict(convoy, "cv", "data.h5:test")
    assert {"model0/head.weight", "model1/head.weight"} <= facts["tensors"].keys()


def test_fp16_halves_the_matrices(convoy, tmp_path):
    train(convoy, CONVS + '{ type = "flatten" }, { type = "dense", units = 200 }, ' + HEAD)
    whole = convoy.json("export", "run", "-o", "whole.onnx")["bytes"]
    assert_like_predict(convoy, "run", "data.h5:train", "--precision", "fp16", tolerance=5e-3)
    assert (tmp_path / "model.onnx").stat().st_size < 0.52 * whole
    assert "fp32 or fp16" in convoy.refusal("export", "run", "-o", "a.onnx", "--precision", "int8")


def test_the_file_repeats_and_replaces_only_an_earlier_export(convoy, fault, tmp_path):
    train(convoy, CONVS + HEAD)
    file = tmp_path / "model.onnx"
    file.write_text("notes")
    assert "--force" in convoy.refusal("export", "run", "-o", file)
    convoy("export", "run", "-o", file, "--force")
    first = file.read_bytes()
    # The external data of an earlier export goes with it.
    (tmp_path / "model.onnx.data").write_text("weights")
    convoy("export", "run", "-o", file)
    assert file.read_bytes() == first
    assert not (tmp_path / "model.onnx.data").exists()

    full_disk = fault(path="model.onnx", effect=ENOSPC)
    convoy("export", "run", "-o", file, "--precision", "fp16", env=full_disk, status=1)
    assert file.read_bytes() == first
    assert [name for name in stray_files(tmp_path) if "onnx" in name] == []
    assert "use -o a.onnx" in convoy.refusal("export", "run", "-o", "a.pt", "--format", "onnx")


@pytest.mark.parametrize("case", ["gpt_tiled", "llama", "lstm"])
def test_a_language_model_gives_the_loss_that_eval_does(convoy, tmp_path, case):
    job, settings = prepare(tmp_path, case)
    convoy.train(job, "run", *settings)
    convoy("export", "run", "-o", "model.onnx")
    length = tomllib.loads((tmp_path / "run/job.toml").read_text())["task"]["sequence_length"]
    with h5py.File(tmp_path / "text.h5", "a") as data:
        window = data["test/tokens"] = data["train/tokens"][: length + 1]
    np.savez(tmp_path / "model.in.npz", input=np.array([window[1:], window[:-1]], np.int64))
    [(outputs, _)] = run_files(tmp_path / "model.onnx")
    logits = outputs["logits"][1]
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(length), window[1:]]
    assert convoy.json("eval", "run", "--data", "text.h5:test")["loss"] == pytest.approx(
        losses.mean(), rel=1e-5
    )


def test_a_task_that_does_not_predict_is_refused(convoy, tmp_path):
    convoy.train(prepare(tmp_path, "gan")[0], "run")
    assert "as safetensors" in convoy.refusal("export", "run", "-o", "model.onnx")


def test_only_an_export_loads_protobuf(convoy, job):
    traced = {"LD_DEBUG": "files"}
    trained = convoy("train", job, "--run-dir", "run", "--set", "train.steps=1", env=traced)
    assert "libconvoy_libonnx" not in trained.stderr
    assert "libprotobuf." not in trained.stderr
    assert "libconvoy_libonnx" in convoy("export", "run", "-o", "model.onnx", env=traced).stderr
