"""train.init with frozen, slowed and new layers. test_tasks.py holds their steps to PyTorch's."""

import tomllib

import numpy as np
import pytest
from support import ROOT, read_safetensors, sets, write_dataset, write_safetensors


def weights_of(convoy, run):
    convoy("export", run, "-o", f"{run}.safetensors")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


def changed(before, after):
    return {name.split(".")[0] for name in after if not np.array_equal(before[name], after[name])}


@pytest.fixture
def base(convoy, job):
    convoy.train(job, "base", "train.steps=3")
    return weights_of(convoy, "base")


@pytest.mark.parametrize(
    ("device", "precision"), [("cpu", "fp32"), ("cpu", "bf16"), ("cuda", "fp16")]
)
def test_only_what_is_not_frozen_moves(convoy, job, base, request, device, precision):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    settings = ["train.init=base/checkpoints/step-3.h5", "networks.model.frozen=true"]
    settings += ["networks.model.0.frozen=false", "networks.model.head.frozen=false"]
    settings += [f"train.precision={precision}", "train.steps=12", "train.batch=12"]
    if device == "cuda":
        settings.append("networks.model.7.placement=host")
    convoy.train(job, "tuned", *settings, device=device, env=env)
    assert changed(base, weights_of(convoy, "tuned")) == {"0", "head"}


def test_frozen_layers_cost_no_gradients_or_state(convoy, job):
    def parts(*settings):
        return convoy.json("plan", job, *sets(*settings))["host_parts"]

    whole, head = parts(), parts("networks.model.frozen=true", "networks.model.head.frozen=false")
    assert head["gradients"] < whole["gradients"] / 4
    assert head["optimizer state"] < whole["optimizer state"] / 4
    assert head["activations"] < whole["activations"]


def test_a_replaced_head_starts_as_without_init(convoy, job, base):
    settings = ["networks.model.head.units=6", "optimizer.lr=1e-30", "train.steps=1"]
    convoy.train(job, "fresh", *settings)
    settings.append("train.init=base.safetensors")
    for command in (["plan"], ["script", "--site", "slurm"], ["train"]):
        errors = convoy(*command, job, *sets(*settings), status=2).stderr
        assert "head.weight is 4x40, but the network needs 6x40" in errors
        assert "init = false" in errors
    convoy.train(job, "tuned", *settings, "networks.model.head.init=false")
    tuned = weights_of(convoy, "tuned")
    assert np.array_equal(tuned["head.weight"], weights_of(convoy, "fresh")["head.weight"])
    assert np.array_equal(tuned["7.weight"], base["7.weight"])


def test_an_old_head_of_another_name_is_left_with_a_warning(convoy, job, base, tmp_path):
    tensors = {name.replace("head", "fc"): tensor for name, tensor in base.items()}
    write_safetensors(tmp_path / "other.safetensors", tensors)
    flags = sets("train.init=other.safetensors", "train.steps=1")
    errors = convoy("train", job, *flags, status=2).stderr
    assert "head.bias (4) is missing" in errors
    assert "fc.bias (4) belongs to no layer" in errors
    result = convoy("train", job, *flags, *sets("networks.model.head.init=false"))
    assert "no layer takes fc.bias (4), fc.weight (4x40)" in result.stderr


def test_blocks_hand_their_keys_down(convoy, tmp_path):
    write_dataset(tmp_path / "data.h5", train=4)
    settings = ["data.train=data.h5", "data.eval=data.h5", "train.steps=1", "train.batch=2"]
    settings += ["train.micro_batch=2", "networks.model.lr_scale=0.5"]
    settings += ["networks.model.stage1.frozen=true", "networks.model.stage1.2.bn2.frozen=false"]
    settings += ["networks.model.down2.lr_scale=2"]
    first = convoy.train(ROOT / "jobs/cifar10.toml", "run", *settings)
    resolved = tomllib.loads((tmp_path / "run/job.toml").read_text())["networks"]["model"]
    keys = {layer["name"]: (layer.get("frozen"), layer["lr_scale"]) for layer in resolved["layers"]}
    assert keys["stage1.1.conv1"] == (True, 0.5)
    assert keys["stage1.2.bn2"] == (False, 0.5)
    assert keys["down2.downsample.0"] == (None, 2)
    assert convoy.train("run/job.toml", "again")["weights_hash"] == first["weights_hash"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("networks.model.frozen=true", "nothing to train"),
        ("networks.model.head.lr_scale=0", "write frozen = true"),
        ("networks.model.frozen=yes", "frozen"),
        ("networks.model.freeze=true", "unknown key 'freeze'"),
    ],
)
def test_bad_keys_are_refused(convoy, job, setting, message):
    assert message in convoy("plan", job, *sets(setting), status=2).stderr
