"""A sweep over folds: training them all, their statistics, and the mean of their predictions."""

import json
import shutil

import h5py
import numpy as np
import pytest
from pictures import noise, save
from PIL import Image
from support import read_safetensors, read_summary, sets, write_arrays

FOLDS = range(3)
JOB = """
data = { train = "folds.h5", test = "folds.h5:test" }
networks.model.layers = [{ type = "conv", channels = 4, kernel = 3 }, { type = "batch_norm" },
  { type = "flatten" }, { type = "dense", units = 3 }]
optimizer = { type = "sgd", lr = 0.1 }
train = { steps = 4, batch = 8, micro_batch = 4, select_by = "loss" }
sweep = { "data.fold" = [0, 1, 2] }
"""
FLAGS = ["--device", "cpu", "--threads", 1]


@pytest.fixture
def folds(tmp_path):
    """Writes job.toml and its data."""
    random = np.random.default_rng(0)

    def split(rows):
        return {
            "images": random.integers(256, size=(rows, 5, 6, 2), dtype=np.uint8),
            "labels": np.arange(rows) % 3,
            "targets": random.integers(2, size=(rows, 3)).astype(np.float32),
        }

    write_arrays(tmp_path / "folds.h5", test=split(5), **{f"fold{k}": split(7) for k in FOLDS})
    (tmp_path / "job.toml").write_text(JOB)


def train(convoy, *settings, point=None, **options):
    chosen = ["--point", point] if point else []
    flags = [*FLAGS, *sets(*settings), *chosen, "--json"]
    return convoy("train", "job.toml", "--run-dir", "cv", *flags, **options)


def predicted(convoy, model, name, *flags, **options):
    convoy("predict", model, "folds.h5:test", "-o", "out.h5", "--force", *flags, **options)
    with h5py.File(convoy.folder / "out.h5") as file:
        return file[name][:]


def spread(values):
    exact = {"runs": len(values), "mean": np.mean(values), "deviation": np.std(values, ddof=1)}
    return pytest.approx(exact, rel=1e-6)


def test_one_command_trains_all_folds_and_sums_them_up(convoy, folds, tmp_path):
    train(convoy, point=2)
    alone = read_summary(tmp_path / "cv/fold-1")["weights_hash"]
    for command in (["predict", "cv", "folds.h5:test"], ["eval", "cv"]):
        assert "unfinished folds: fold-0, fold-2" in convoy.refusal(*command)
    [group] = convoy.json("status", "cv")["groups"]
    assert (group["runs"], group["unfinished"]) == (1, ["fold-0", "fold-2"])

    shutil.rmtree(tmp_path / "cv")
    status = json.loads(train(convoy, ranks=2).stdout)
    summaries = [read_summary(tmp_path / f"cv/fold-{k}") for k in FOLDS]
    assert summaries[1]["weights_hash"] == alone
    assert (status["best_point"], status["folds"], status["best_group"]) == (None, 3, {})
    assert [point["point"] for point in status["points"]] == ["fold-0", "fold-1", "fold-2"]
    [group] = status["groups"]
    evaluated = convoy.json("eval", "cv")
    assert [fold["data"][-5:] for fold in evaluated["folds"]] == ["fold0", "fold1", "fold2"]
    for metric in ("loss", "accuracy"):
        wanted = spread([summary["best_eval"][metric] for summary in summaries])
        assert group["eval"][metric] == wanted
        assert evaluated["over_folds"][metric] == wanted
        assert group["test"][metric] == spread([summary["test"][metric] for summary in summaries])

    mean, deviation = group["mean"], group["deviation"]
    lines = [line.split() for line in convoy("status", "cv").stdout.splitlines()]
    assert ["loss", f"{mean:.4f}", f"{deviation:.4f}", "3", "of", "3"] in lines
    assert convoy.json("report", "cv")["folds"][0]["groups"] == [group]
    assert f"{mean:.4g} ± {deviation:.4g}" in (tmp_path / "report.html").read_text()


def test_the_best_group_goes_by_its_mean_over_all_folds(convoy, folds, tmp_path):
    train(convoy, "sweep.optimizer.lr=[0.1, 0.2, 0.3]", "train.steps=1")
    # The best point is in the worst group, and the best mean so far lacks a fold.
    losses = {0.1: [0.1, 5, 5], 0.2: [2, 3, 1], 0.3: [0.5, 0.5, 9]}
    for point in convoy.json("status", "cv")["points"]:
        lr, fold = point["values"]["optimizer.lr"], point["values"]["data.fold"]
        summary = read_summary(tmp_path / point["run"])
        summary["best"]["value"] = losses[lr][fold]
        summary["state"] = "paused" if (lr, fold) == (0.3, 2) else "done"
        (tmp_path / point["run"] / "summary.json").write_text(json.dumps(summary))
    status = convoy.json("status", "cv")
    assert [group["values"]["optimizer.lr"] for group in status["groups"]] == [0.2, 0.1, 0.3]
    assert status["best_group"] == {"optimizer.lr": 0.2}
    used = convoy.json("predict", "cv", "folds.h5:test")["folds"]
    assert [fold["model"].split("/")[1] for fold in used] == status["groups"][0]["points"]


def test_no_fold_stands_for_the_sweep_but_a_jobs_own(convoy, folds, tmp_path):
    train(convoy)
    refused = convoy.refusal("export", "cv", "-o", "model.safetensors")
    assert "none is the best" in refused
    assert "such as cv/fold-0" in refused
    convoy("train", "job.toml", "--run-dir", "next", "--point", 3, *FLAGS, *sets("train.init=cv"))
    assert "cv/fold-2/checkpoints" in (tmp_path / "next/fold-2/job.toml").read_text()
    assert "were trained on" in convoy("predict", "cv", "folds.h5:fold1").stderr
    assert "were trained on" not in convoy("predict", "cv", "folds.h5:test").stderr


def test_rows_of_other_folds_never_pass_for_held_out(convoy, folds, tmp_path):
    train(convoy)
    result = convoy("eval", "cv", "--data", "folds.h5:fold0", "--json")
    assert "no held-out score" in result.stderr
    seen = [fold["is_training_data"] for fold in json.loads(result.stdout)["folds"]]
    assert seen == [False, True, True]

    (tmp_path / "folds.h5").rename(tmp_path / "moved.h5")
    flags = sets("data.train=moved.h5", "data.test=moved.h5:test", "train.init=cv/fold-2")
    again = ["train", "job.toml", "--run-dir", "next", *FLAGS, *flags]
    assert "held out only data.fold = 2" in convoy(*again, "--point", 1, status=2).stderr
    convoy(*again, "--point", 3)


def test_a_new_job_holds_out_the_fold_of_its_weights(convoy, tmp_path):
    def fold(number):
        return {"images": noise(8, 3) + np.float32(number), "targets": np.arange(8) + 0.5}

    write_arrays(tmp_path / "t.h5", **{f"fold{k}": fold(k) for k in FOLDS})
    new = ["new", "table", "--data", "t.h5", "--device", "cpu"]
    convoy(*new, "-o", "table.toml")
    convoy.train("table.toml", "run", "data.fold=2", "train.epochs=1")
    assert "\nfold = 2" in convoy(*new, "--init", "run").stdout


def test_a_diverged_point_does_not_hold_up_the_others_for_good(convoy, folds):
    sweep = "sweep={ optimizer.lr = [1e30, 0.1] }"
    train(convoy, sweep, "data.fold=0", status=1)
    again = train(convoy, sweep, "data.fold=0", status=1)
    assert "has diverged, and is left out" in again.stderr
    assert json.loads(again.stdout)["counts"] == {"failed": 1, "done": 1}


@pytest.mark.parametrize(
    ("settings", "array", "device"),
    [
        ([], "probabilities", "cpu"),
        ([], "probabilities", "cuda"),
        (["task.multi_label=true", "task.average=0.9"], "probabilities", "cpu"),
        (["task.type=regress", "task.loss=l1", "task.standardize=true"], "values", "cpu"),
    ],
)
def test_predict_gives_the_mean_of_the_folds(convoy, folds, request, settings, array, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    train(convoy, *settings)
    singles = [predicted(convoy, f"cv/fold-{k}", array) for k in FOLDS]
    assert np.abs(singles[0] - singles[1]).max() > 0.01
    found = predicted(convoy, "cv", array, "--device", device, env=env)
    np.testing.assert_allclose(found, np.mean(singles, 0), rtol=1e-4, atol=1e-6)


def test_masks_of_whole_cases_follow_the_mean_probabilities(convoy, tmp_path):
    """Each pixel is classified on its own, so the windows must not change its probabilities."""
    images = [noise(9 + case, 20 - case) for case in range(6)]
    # Each case has its own rule for the classes, which makes the folds' models differ.
    for case, image in enumerate(images):
        save(tmp_path / f"cases/images/{case}.png", image)
        save(tmp_path / f"cases/masks/{case}.png", (image // 86 + case) % 3)
    convoy("convert", "cases", "-o", "folds.h5", "--folds", 3)
    (tmp_path / "job.toml").write_text(JOB.replace('test = "folds.h5:test"', "patch.size = [8, 8]"))
    layers = "networks.model.layers=[{type='conv', channels=3, kernel=1}]"
    settings = ["task.type=segment", layers, "optimizer.lr=3", "train.select_by=none"]
    settings += ["data.mean=0.5", "data.std=0.1"]
    status = json.loads(train(convoy, *settings).stdout)
    assert status["groups"][0]["eval"]["case_dice"]["runs"] == 3
    convoy("predict", "cv", "cases/images", "-o", "out", ranks=2)

    pixels = (np.concatenate([image.ravel() for image in images])[:, None] / 255 - 0.5) / 0.1
    logits = []
    for k in FOLDS:
        convoy("export", f"cv/fold-{k}", "-o", "model.safetensors")
        weights = read_safetensors(tmp_path / "model.safetensors")
        logits.append(pixels * weights["0.weight"].ravel() + weights["0.bias"])
    probabilities = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    wanted = probabilities.mean(0).argmax(-1)
    assert (wanted != np.mean(logits, 0).argmax(-1)).any()
    masks = [np.array(Image.open(tmp_path / f"out/{case}.png")) for case in range(6)]
    np.testing.assert_array_equal(np.concatenate([mask.ravel() for mask in masks]), wanted)
