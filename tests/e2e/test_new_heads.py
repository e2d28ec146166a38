"""`convoy new` gives any image template the head and the length that its data calls for."""

import tomllib

import numpy as np
import pytest
from pictures import noise
from support import write_arrays, write_dataset


def new_job(convoy, template, *words):
    convoy("new", template, *words, "--device", "cpu", "-o", "job.toml", "--force")
    return tomllib.loads((convoy.folder / "job.toml").read_text())


def write_targets(path, targets, **more):
    arrays = {"images": noise(len(targets), 8, 8, 1), "targets": targets} | more
    held_out = {name: array[:8] for name, array in arrays.items()}
    write_arrays(path, train=arrays, val=held_out | {"images": noise(8, 8, 8, 1, seed=1)})


VALUES = np.random.default_rng(0).normal(100_000, 100, (32, 2))
TAGS = noise(32, 3) % 2 * 1.0


@pytest.mark.parametrize(
    ("targets", "keys", "metric"),
    [
        (VALUES, {"type": "regress", "standardize": True}, "r2"),
        (TAGS, {"type": "classify", "multi_label": True}, "average_precision"),
    ],
)
def test_a_pretrained_colour_classifier_takes_grey_images_and_another_head(
    convoy, tmp_path, targets, keys, metric
):
    write_dataset(tmp_path / "photos.h5", (8, 8, 3), train=16)
    new_job(convoy, "cifar10", "--data", "photos.h5")
    convoy.train("job.toml", "base", "train.steps=1")
    write_targets(tmp_path / "a.h5", targets)
    job = new_job(convoy, "cifar10", "--data", "a.h5", "--init", "base")
    assert job["task"] == keys | {"average": 0.99}
    assert job["data"]["grey_to_rgb"]
    head = job["networks"]["model"]["layers"][-1]
    assert (head["units"], head["init"]) == (targets.shape[1], False)
    assert metric in convoy.train("job.toml", "tuned", "train.steps=1")["eval"]


def test_the_task_can_be_named_where_the_data_has_several(convoy, tmp_path):
    write_targets(tmp_path / "a.h5", VALUES, labels=np.arange(32) % 2)
    classifier = new_job(convoy, "cifar10", "--data", "a.h5")
    assert (classifier["task"]["type"], classifier["optimizer"]["type"]) == ("classify", "sgd")
    assert classifier["optimizer"]["no_decay"] == ["bias", "norm"]
    regressor = new_job(convoy, "cifar10", "--data", "a.h5", "--task", "regress")
    assert (regressor["task"]["type"], regressor["optimizer"]["type"]) == ("regress", "adamw")
    assert "augment" not in regressor["data"]
    assert new_job(convoy, "regress", "--data", "a.h5")["task"]["type"] == "regress"
    for template, task, message in [
        ("cifar10", "regres", "did you mean 'regress'"),
        ("cifar10", "segment", "use unet"),
        ("vae", "regress", "templates with a head"),
    ]:
        assert message in convoy.refusal("new", template, "--data", "a.h5", "--task", task)


def test_small_datasets_get_enough_steps(convoy, tmp_path):
    for rows, epochs in [(16, 100), (400, 84), (50_000, 3)]:
        write_dataset(tmp_path / "a.h5", (4, 4, 1), train=rows)
        assert new_job(convoy, "fashion", "--data", "a.h5")["train"]["epochs"] == epochs


def test_a_large_mean_keeps_the_digits_that_its_spread_needs(convoy, tmp_path):
    images = np.random.default_rng(0).normal(101_325, 20, (32, 8, 8, 1)).astype(np.float32)
    write_arrays(tmp_path / "a.h5", train={"images": images, "labels": np.arange(32) % 2})
    assert new_job(convoy, "fashion", "--data", "a.h5")["data"]["mean"] == pytest.approx(
        [images.mean()], abs=1
    )


def test_class_weights_stay_for_several_labels(convoy, tmp_path):
    split = {"images": noise(16, 8, 8, 1), "targets": np.float32(noise(16, 3) % 2)}
    write_arrays(tmp_path / "d.h5", train=split)
    task = new_job(convoy, "imbalanced", "--data", "d.h5")["task"]
    assert (task["multi_label"], task["class_weights"]) == (True, "balanced")


def test_spectral_pools_are_fitted_for_regression(convoy, tmp_path):
    split = {"images": noise(16, 8, 8, 1), "targets": np.arange(16) + 0.5}
    write_arrays(tmp_path / "d.h5", train=split)
    job = new_job(convoy, "spectral", "--data", "d.h5")
    assert job["task"]["type"] == "regress"
    assert [layer["size"] for layer in job["networks"]["model"]["layers"][:2]] == [4, 2]


def test_a_regressor_averages_down_to_a_few_positions_and_can_be_tuned_again(convoy, tmp_path):
    write_arrays(tmp_path / "a.h5", train={"images": noise(32, 32, 40, 1), "targets": VALUES})
    for flags in ([], ["--init", "base"]):
        new_job(convoy, "regress", "--data", "a.h5", *flags)
        layers = convoy.json("plan", "job.toml")["layers"]
        assert (layers[-3]["type"], layers[-3]["shape"]) == ("avg_pool", [2, 2, 64])
        convoy.train("job.toml", "tuned" if flags else "base", "train.steps=1")
