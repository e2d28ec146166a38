"""Ten steps from PyTorch's starting weights end on PyTorch's results."""

import json
import shutil
import tomllib

import h5py
import numpy as np
import pytest
from support import FIXTURES, read_metrics, read_safetensors

CASES = tomllib.loads((FIXTURES / "training_cases.toml").read_text())
START = FIXTURES / "ten_steps_start.safetensors"
EXPECTED = read_safetensors(FIXTURES / "training_cases.safetensors")


@pytest.fixture
def ten_steps(tmp_path):
    with h5py.File(tmp_path / "ten_steps.h5", "w") as file:
        file["train/images"] = EXPECTED["images"]
        file["train/labels"] = EXPECTED["labels"]
    return shutil.copy(FIXTURES / "ten_steps.toml", tmp_path)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_ten_steps_match(convoy, ten_steps, tmp_path, request, name, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    case = CASES[name]
    settings = [f"optimizer.{key}={json.dumps(value)}" for key, value in case["optimizer"].items()]
    settings += [f"train.micro_batch={case['micro_batch']}", f"train.init={START}"]
    settings.append(f"task.average={case.get('average', 0)}")
    ranks = 2 if case["micro_batch"] < 16 else None
    summary = convoy.train(ten_steps, "run", *settings, ranks=ranks, device=device, env=env)
    convoy("export", "run", "-o", "out.safetensors", "--checkpoint", "last")

    exported = read_safetensors(tmp_path / "out.safetensors")
    start = read_safetensors(START)
    assert set(exported) == set(start) - {"1.num_batches_tracked"}
    for key, actual in exported.items():
        expected = EXPECTED[f"{name}/{key}"]
        assert actual.shape == expected.shape
        # Against the distance moved too, since weights that hardly move would match anyway.
        scale = min(np.linalg.norm(expected), np.linalg.norm(expected - start[key]))
        assert np.linalg.norm(actual - expected) < 1e-4 * scale, key

    losses = [record["loss"] for record in read_metrics(tmp_path / "run", "train")]
    assert losses == pytest.approx(EXPECTED[f"{name}/losses"], rel=1e-5)
    scores = [summary["eval"]["loss"], summary["eval"]["accuracy"]]
    assert scores == pytest.approx(EXPECTED[f"{name}/eval"], rel=1e-5)


def test_init_lists_every_tensor_that_does_not_match(convoy, ten_steps, tmp_path):
    settings = ["optimizer.type=sgd", f"train.init={START}", "networks.model.7.units=9"]
    settings += ["networks.model.9.name=head", "resources.device=cpu"]
    flags = [word for setting in settings for word in ("--set", setting)]
    message = convoy("train", ten_steps, *flags, status=2).stderr
    assert "7.weight is 32x144, but the network needs 9x144" in message
    assert "head.bias (5) is missing" in message
    assert "9.bias (5) belongs to no layer" in message
    assert not (tmp_path / "runs").exists()
