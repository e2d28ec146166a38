"""A loss that is not finite stops the run, which says where that began."""

import re
import shutil

import h5py
import numpy as np
import pytest
from support import checkpoint_steps, error_lines, read_metrics, read_summary, sets, stray_files

BOTH_ENGINES = pytest.mark.parametrize("device", ["cpu", "cuda"])
LAYERS = (
    'networks.model.layers=[{type="flatten"}, {type="dense", units=8, name="wide"},'
    ' {type="leaky_relu"}, {type="dense", units=4, name="head"}]'
)


def fail(convoy, job, run, *settings, device="cpu", **options):
    flags = [*sets(*settings), "--run-dir", run, "--device", device, "--threads", 1]
    [message] = error_lines(convoy("train", job, *flags, status=1, **options))
    assert read_summary(convoy.folder / run)["error"] in message
    assert stray_files(convoy.folder / run) == []
    return message


@pytest.fixture
def spike(tmp_path):
    """Settings under which step 7 meets finite pixels whose weighted sum is not."""
    images = np.random.default_rng(0).random((480, 12, 12, 3), np.float32)
    images[6 * 48 + 40] = 3e38
    with h5py.File(tmp_path / "spike.h5", "w") as file:
        file["images"], file["labels"] = images, np.arange(480) % 4
    data = ["data.train=spike.h5", "data.eval=spike.h5", "data.shuffle=false", "data.std=1"]
    return [*data, LAYERS, "train.checkpoint_every=4", "train.eval_every=100"]


@BOTH_ENGINES
@pytest.mark.parametrize("ranks", [None, 3])
def test_the_step_and_the_first_bad_layer_are_named(convoy, job, spike, on_device, ranks):
    run = convoy.folder / "run"
    message = fail(convoy, job, "run", *spike, ranks=ranks, **on_device)
    assert "first bad value came at step 7, in the output of layer 'wide' (dense)" in message
    assert checkpoint_steps(run) == [4]
    assert read_summary(run)["diverged"]
    assert [record["step"] for record in read_metrics(run)] == [2, 4, 6]

    good = (run / "checkpoints/step-4.h5").read_bytes()
    assert "came at step 7" in fail(convoy, job, "run", *spike, **on_device)
    assert checkpoint_steps(run) == [4]
    assert (run / "checkpoints/step-4.h5").read_bytes() == good


@BOTH_ENGINES
def test_a_step_that_is_not_logged_is_checked_before_it_is_saved(convoy, job, spike, on_device):
    settings = ["train.log_every=100", "train.checkpoint_every=1", "train.keep_checkpoints=1"]
    assert "not finite at step 7" in fail(convoy, job, "run", *spike, *settings, **on_device)
    assert checkpoint_steps(convoy.folder / "run") == [6]


@BOTH_ENGINES
def test_a_run_that_diverges_before_its_first_checkpoint_saves_nothing(convoy, job, on_device):
    settings = ["optimizer.type=sgd", "optimizer.lr=1e30", "optimizer.clip_norm=0"]
    message = fail(convoy, job, "run", *settings, ranks=2, **on_device)
    assert re.search(r"came at step 2, in the \w+ of layer '\w+' \(\w+\); lower lr", message)
    assert checkpoint_steps(convoy.folder / "run") == []


def test_a_bad_loss_that_does_not_repeat_is_blamed_on_the_hardware(convoy, job, fault, spike):
    with h5py.File(convoy.folder / "spike.h5", "r+") as file:
        file["images"][6 * 48 + 40] = 0
    shutil.copy(convoy.folder / "spike.h5", convoy.folder / "eval.h5")
    settings = [*spike, "data.eval=eval.h5", "train.steps=10"]
    reads = {"path": "spike.h5", "call": "pread"}
    expected = convoy.train(job, "sound", *settings, env=fault(**reads, log="calls"))
    late = len((convoy.folder / "calls").read_text().split()) - 1
    message = fail(convoy, job, "run", *settings, env=fault(**reads, first=late, effect="garble"))
    assert "the hardware is suspect" in message
    assert "diverged" not in read_summary(convoy.folder / "run")
    assert convoy.train(job, "run", *settings)["weights_hash"] == expected["weights_hash"]
