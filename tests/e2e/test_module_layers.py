"""What a stored batch cannot show of torch.nn's layers. tools/python/modules/nnops.py has them."""

import re

import numpy as np
import pytest
from support import FIXTURES, read_metrics, read_safetensors, sets, write_arrays

JOB = """
data.train = {{ file = "data.h5", split = "train"{layout} }}
data.eval = {{ file = "data.h5", split = "val"{layout} }}
task.type = "{task}"
networks.model.file = "{file}"
optimizer = {{ type = "sgd", lr = 0.05 }}
train = {{ steps = 3, batch = 8, micro_batch = 4, log_every = 1, select_by = "none" }}
"""


def write_job(folder, module, task="classify", layout=""):
    file = FIXTURES / f"modules/{module}.pt2"
    (folder / "job.toml").write_text(JOB.format(task=task, file=file, layout=layout))
    return "job.toml"


def classify_with(convoy, module):
    """Writes a job and its data, in which each of the module's outputs is a class."""
    described = convoy("inspect", FIXTURES / f"modules/{module}.pt2").stdout
    channels, *size = map(int, re.search(r"takes: x 2x(\S+)", described)[1].split("x"))
    classes = int(re.search(r"returns: 2x(\d+)", described)[1])
    images = np.random.default_rng(0).normal(size=(16, *size, channels)).astype(np.float32)
    split = {"images": images, "labels": classes - 1 - np.arange(16) % 4}
    write_arrays(convoy.folder / "data.h5", train=split, val=split)
    return write_job(convoy.folder, module, layout=f', layout = "n{"dhw"[3 - len(size) :]}c"')


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "module",
    [
        *("convolutions", "paddings", "pools", "resizing", "norms", "dropouts", "warps"),
        *("attentions", "transformer", "recurrent"),
    ],
)
def test_layers_train_in_16_bits_as_in_32(convoy, tmp_path, on_device, module, device):
    job = classify_with(convoy, module)
    convoy.train(job, "fp32")
    convoy.train(job, "bf16", "train.precision=bf16", **on_device)
    wide, half = (
        [line["loss"] for line in read_metrics(tmp_path / run, "train")] for run in ("fp32", "bf16")
    )
    assert half == pytest.approx(wide, rel=0.02)


@pytest.mark.parametrize(("device", "precision"), [("cpu", "fp32"), ("cuda", "fp16")])
def test_a_code_outside_its_table_stops_the_run(convoy, tmp_path, on_device, device, precision):
    def write_rows(odd_code):
        rows = np.stack([np.arange(48) % 5, np.linspace(-1, 1, 48)], 1).astype(np.float32)
        rows[7, 0] = odd_code
        split = {"images": rows, "labels": np.arange(48) % 2}
        write_arrays(tmp_path / "data.h5", train=split, val=split)

    job = write_job(tmp_path, "special/coded_column", layout=', layout = "nc"')
    settings = ["train.steps=6", "train.log_every=6", f"train.precision={precision}"]
    write_rows(4)
    convoy.train(job, "sound", *settings, **on_device)
    write_rows(5)
    words = ["train", job, "--run-dir", "run", *sets(*settings), "--device", device]
    stopped = convoy(*words, status=2, env=on_device["env"])
    assert re.search(r"embedding in 'codes' .* index outside 0 to 4", stopped.stderr)


def test_a_module_that_mixes_samples_in_evaluation_is_warned_of(convoy):
    warning = "combines samples even in evaluation"
    assert warning in convoy("plan", classify_with(convoy, "norms")).stderr
    assert warning not in convoy("plan", classify_with(convoy, "transformer")).stderr


def test_each_dropout_drops_its_share_in_training_alone(convoy, tmp_path):
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(640, 8, 16)))
    convoy("convert", "data.npz", "--arrays", "-o", "data.h5", "--val-fraction", 0.2)
    job = write_job(tmp_path, "special/dropout_metrics", "module")
    evaluated = convoy.train(job, "run", "train.batch=512", "train.micro_batch=16")["eval"]
    steps = read_metrics(tmp_path / "run", "train")
    for kind in ("plain", "channel", "rnn", "fused", "composed"):
        assert steps[0][f"{kind}_zeros"] == pytest.approx(0.25, abs=0.025), kind
        assert steps[0][f"{kind}_mean"] == pytest.approx(1, abs=0.035), kind
        assert len({step[f"{kind}_zeros"] for step in steps}) > 1, kind
        assert evaluated[f"{kind}_zeros"] == 0, kind
    assert steps[0]["channel_spread"] == pytest.approx(0, abs=1e-9)
    assert steps[0]["alpha_mean"] == pytest.approx(0, abs=0.02)
    assert steps[0]["alpha_square"] == pytest.approx(1, abs=0.03)
    assert steps[0]["alpha_change"] > 0.3
    assert evaluated["alpha_change"] == 0


def test_adapters_merge_into_transposed_matrices_and_spare_reused_ones(convoy, tmp_path):
    job = classify_with(convoy, "special/adapted_matrices")
    convoy.train(job, "start", "optimizer.lr=0")
    settings = ["networks.model.frozen=true", "networks.model.lora=2", "optimizer.lr=1"]
    loss = convoy.train(job, "run", *settings)["eval"]["loss"]
    for run in ("start", "run"):
        convoy("export", run, "-o", f"{run}.safetensors")
    start, merged = (read_safetensors(tmp_path / f"{run}.safetensors") for run in ("start", "run"))
    assert set(merged) == set(start)
    changed = {name for name in start if not np.array_equal(start[name], merged[name])}
    assert changed == {"wide.weight", "square.weight", "attention.out_proj.weight"}
    merged_loss = convoy.json("eval", "run.safetensors")["loss"]
    assert merged_loss == pytest.approx(loss, rel=1e-5)


def test_only_masks_that_attention_cannot_express_keep_their_scores(convoy):
    program = convoy("plan", classify_with(convoy, "attentions"), "--graph").stdout
    training = program.split("Program 'eval'")[0]
    assert (training.count("= attention("), training.count("= softmax(")) == (5, 3)


def test_llamas_idioms_and_a_split_tensor_get_their_own_ops(convoy):
    program = convoy("plan", classify_with(convoy, "idioms"), "--graph").stdout
    training = program.split("Program 'eval'")[0]
    assert re.search(r"= rms_norm\(%\d+, weight, eps=0.25\)", training)
    assert training.count("= rotary(") == 1  # The keys' two halves have different angles.
    # Only the first attention repeats its heads in the order that sharing them has.
    shapes = re.findall(r"attention_gradient\(.*-> (\S+), (\S+),", training)
    assert sorted(keys for _, keys in shapes) == ["float32[4,4,2,2]", "float32[4,4,4,2]"]
    backward = training.split("backward:")[1]
    assert re.search(r"= concat\(.*-> float32\[4,4,16\]", backward)
    assert not re.search(r"= pad\(.*-> float32\[4,4,16\]", backward)
