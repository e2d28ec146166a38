"""Mixup, CutMix, RandAugment and erasing in whole jobs. test_tasks.py holds them to PyTorch."""

import h5py
import numpy as np
import pytest
from support import error_lines, read_metrics, sets
from task_cases import prepare

RECIPE = """data.augment={ flip = true, rand_augment = {}, erasing = { value = "random" }, \
mixup = { alpha = 0.8 }, cutmix = {} }"""


def losses_of(run):
    return [record["loss"] for record in read_metrics(run, "train")]


def test_ranks_threads_and_resuming_change_nothing(convoy, job, tmp_path):
    settings = [RECIPE, "train.steps=4", "train.checkpoint_every=2"]
    expected = convoy.train(job, "alone", *settings)["weights_hash"]
    assert convoy.train(job, "three", *settings, ranks=3)["weights_hash"] == expected

    (tmp_path / "three/checkpoints/step-4.h5").unlink()
    baseline = {"CONVOY_CPU_KERNELS": "baseline"}
    resumed = convoy.train("three/job.toml", "three", threads=2, env=baseline)
    assert (resumed["starts"], resumed["weights_hash"]) == (2, expected)


def test_recomputing_the_images_changes_nothing(convoy, job):
    convs = "".join(f"{{type='conv',channels={n},kernel=1}},{{type='tanh'}}," for n in (2, 8, 8))
    settings = [
        "data={ train = { synthetic = [64, 64, 3], samples = 32, classes = 4 } }",
        RECIPE,
        f"networks.model.layers=[{convs}{{type='global_avg_pool'}},{{type='dense',units=4}}]",
        "train={ steps = 1, batch = 32 }",
        "resources.threads=1",
    ]
    least = convoy.json("plan", job, *sets(*settings), "--memory", "1MiB", status=3)["host_bytes"]
    tight = [*settings, f"resources.memory={least}"]
    assert convoy("plan", job, "--graph", *sets(*tight)).stdout.count("mix_images") == 2
    ample = convoy.train(job, "ample", *settings)
    assert convoy.train(job, "tight", *tight)["weights_hash"] == ample["weights_hash"]


@pytest.mark.parametrize(("precision", "device"), [("bf16", "cpu"), ("fp16", "cuda")])
def test_16_bits_stay_near_fp32(convoy, job, tmp_path, on_device, precision):
    settings = [RECIPE, "train.steps=1", "train.batch=12"]
    convoy.train(job, "wide", *settings)
    convoy.train(job, "half", *settings, f"train.precision={precision}", **on_device)
    assert losses_of(tmp_path / "half") == pytest.approx(losses_of(tmp_path / "wide"), rel=1e-2)


def test_a_tiled_head_learns_the_same_and_never_joins_its_logits(convoy, tmp_path):
    job, settings = prepare(tmp_path, "mixed_classes")
    settings.append("networks.model.4.units=150")
    tiled = [*settings, "networks.model.4.tile=64"]
    convoy.train(job, "whole", *settings)
    convoy.train(job, "tiled", *tiled)
    assert losses_of(tmp_path / "tiled") == pytest.approx(losses_of(tmp_path / "whole"), rel=1e-5)
    graph = convoy("plan", job, "--graph", *sets(*tiled)).stdout
    assert graph.count("merge_tiles_gradient") == 2
    assert graph.count("join_tiles") == 1  # Only an evaluation needs all scores.


@pytest.mark.parametrize(
    ("case", "setting", "message"),
    [
        ("segment", "data.augment.cutmix={}", '"classify" and "regress"'),
        ("gan_conditional_averaged", "data.augment.mixup={}", 'this is "gan"'),
        ("segment", "data.augment.rand_augment={}", "away from their masks"),
        ("gan", "data.augment.erasing={}", "learn to draw the holes"),
        ("inpaint", "data.augment.erasing={}", "task.box"),
        ("mixed_classes", "train.micro_batch=1", "set train.micro_batch to 2 or more"),
    ],
)
def test_tasks_that_cannot_use_it_refuse_it(convoy, tmp_path, case, setting, message):
    job, settings = prepare(tmp_path, case)
    (line,) = error_lines(convoy("plan", job, *sets(*settings, setting), status=2))
    assert message in line


def test_maps_of_targets_refuse_what_would_not_follow_them(convoy, tmp_path):
    job, _ = prepare(tmp_path, "regress")
    with h5py.File(tmp_path / "pictures.h5", "a") as file:
        del file["train/targets"]
        file["train/targets"] = (file["train/images"][:] / 255).astype(np.float32)
    settings = ["task.type=regress", "networks.model.layers=[{type='conv',channels=3,kernel=1}]"]
    convoy("plan", job, *sets(*settings, "data.augment={ flip = true, mixup = {}, erasing = {} }"))
    for key, message in (("cutmix", "use mixup"), ("rand_augment", "which are maps")):
        refusal = convoy("plan", job, *sets(*settings, f"data.augment.{key}={{}}"), status=2)
        assert message in error_lines(refusal)[0]
