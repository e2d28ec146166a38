"""Targets in their own units, and targets that are missing."""

import csv
import json

import h5py
import numpy as np
import pytest
from pages import parse_page
from support import read_metrics, sets, write_arrays

JOB = """
data = { train = "data.h5:train", eval = "data.h5:val", mean = 0.5, std = 0.3 }
task = { type = "regress" }
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 4, name = "head" }]
optimizer = { type = "adam", lr = 0.05, schedule = "cosine" }
train = { steps = 60, batch = 24, micro_batch = 8, seed = 1, eval_every = 30 }
"""
STANDARD = "task.standardize=true"
NAMES = ["price", "=mass, kg", "<b>dose</b>", "file"]
MEANS, SPREADS = np.array([1e5, 0, 3e-6, -40]), np.array([100, 1e4, 1e-6, 1])


def write_measures(folder, means=MEANS, spreads=SPREADS, missing=0.0, names=NAMES, file="data.h5"):
    """Each target is one of an image's four pixels. Returns the targets of each split."""
    random = np.random.default_rng(0)
    splits = {}
    for split, rows in (("train", 96), ("val", 37)):
        images = random.integers(0, 256, (rows, 2, 2, 1), np.uint8)
        targets = (images.reshape(rows, 4) - 127.5) / 74 * spreads + means
        targets[random.random(targets.shape) < missing] = np.nan
        splits[split] = {"images": images, "targets": targets.astype("f4")}
    write_arrays(folder / file, **splits)
    if names:
        with h5py.File(folder / file, "a") as opened:
            opened["classes"] = names
    (folder / "job.toml").write_text(JOB)
    return {split: arrays["targets"].astype("f8") for split, arrays in splits.items()}


def predicted(convoy, model, data="data.h5:val"):
    convoy("predict", model, data, "-o", "out.h5", "--force", "--threads", 1)
    with h5py.File(convoy.folder / "out.h5") as file:
        return file["values"][:].astype("f8")


def r2_of(values, targets):
    return 1 - np.nanmean((values - targets) ** 2, 0) / np.nanvar(targets, 0)


def saved_scaling(run):
    with h5py.File(min(run.glob("checkpoints/*.h5"))) as file:
        return file["state/target_scaling"][:]


@pytest.mark.parametrize(("precision", "missing"), [("fp32", 0.3), ("bf16", 0)])
def test_unlike_scales_are_learned_and_scored_as_numpy_does(convoy, tmp_path, precision, missing):
    targets = write_measures(tmp_path, missing=missing)
    summary = convoy.train(
        "job.toml", "run", STANDARD, f"train.precision={precision}", "train.select_by=r2"
    )
    train, truth = targets["train"], targets["val"]
    wanted = np.array([np.nanmean(train, 0), np.nanstd(train, 0)], "f4")
    assert saved_scaling(tmp_path / "run") == pytest.approx(wanted, rel=2e-7, abs=0)
    assert summary["best"]["value"] == max(r["r2"] for r in read_metrics(tmp_path / "run", "eval"))

    values = predicted(convoy, "run")
    errors, r2 = np.abs(values - truth), r2_of(values, truth)
    assert r2.min() > 0.9
    scored = convoy.json("eval", "run", "--threads", 1)
    close = {"rel": 1e-3, "abs": 0}
    assert scored["mae"] == pytest.approx(np.nanmean(errors), **close)
    assert scored["mse"] == pytest.approx(np.nanmean(errors**2), **close)
    assert 1 - scored["r2"] == pytest.approx(1 - r2.mean(), **close)
    table = {key: [row[key] for row in scored["targets"]] for key in scored["targets"][0]}
    assert table["name"] == [*NAMES[:3], "file_3"]
    assert table["samples"] == list(np.sum(~np.isnan(truth), 0))
    assert table["mae"] == pytest.approx(np.nanmean(errors, 0), **close)
    assert table["rmse"] == pytest.approx(np.sqrt(np.nanmean(errors**2, 0)), **close)
    assert 1 - np.array(table["r2"]) == pytest.approx(1 - r2, **close)


def test_results_name_their_targets(convoy, tmp_path):
    write_measures(tmp_path, missing=0.2)
    convoy.train("job.toml", "run", STANDARD)
    convoy("predict", "run", "data.h5:val", "-o", "out.csv")
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["file", "price", "'=mass, kg", "<b>dose</b>", "file_3"]
    assert [float(cell) for cell in first[1:]] == pytest.approx(predicted(convoy, "run")[0])
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["classes"].asstr()) == [*NAMES[:3], "file_3"]

    lines = convoy("eval", "run").stdout.splitlines()
    assert lines[-5].split() == ["target", "samples", "mae", "rmse", "r2"]
    assert 0 < float(lines[-2].split()[2]) < 1e-6
    page = parse_page((tmp_path / convoy.json("report", "run")["file"]).read_text())
    section = page.section("targets")
    assert [row[0] for row in section.rows()] == [*NAMES[:3], "file_3"]
    points = [len(figure.all("circle")) for figure in section.all("figure")]
    assert points == [int(row[1]) for row in section.rows()]


def test_r2_survives_a_huge_mean_and_leaves_out_a_constant_target(convoy, tmp_path):
    truth = write_measures(tmp_path, np.array([2e9, 7e4, 0, 0]), np.array([300, 0, 1, 1]))["val"]
    convoy.train("job.toml", "run", STANDARD, "train.steps=6")
    values = predicted(convoy, "run")
    assert np.all(values[:, 1] == 7e4)
    scored = convoy.json("eval", "run", "--threads", 1)
    r2 = r2_of(values[:, [0, 2, 3]], truth[:, [0, 2, 3]])
    assert scored["targets"][0]["r2"] == pytest.approx(r2[0], abs=1e-9)
    assert scored["targets"][1]["r2"] is None
    assert scored["r2"] == pytest.approx(r2.mean(), abs=1e-6)


def test_exports_keep_the_statistics_and_need_no_training_data(convoy, tmp_path):
    write_measures(tmp_path)
    convoy.train("job.toml", "run", STANDARD)
    wanted = predicted(convoy, "run")
    (tmp_path / "data.h5").rename(tmp_path / "new.h5")
    for precision, error in (("fp32", 0), ("fp16", 0.01), ("int8", 0.1)):
        export = tmp_path / f"{precision}.safetensors"
        convoy("export", "run", "-o", export, "--precision", precision)
        content = export.read_bytes()
        stored = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        scaling = [json.loads(stored[key]) for key in ("target_mean", "target_std")]
        assert np.array_equal(scaling, saved_scaling(tmp_path / "run"))
        assert np.all(np.abs(predicted(convoy, export, "new.h5:val") - wanted) <= error * SPREADS)
    assert convoy.json("eval", export, "--data", "new.h5:val")["r2"] > 0.9
    message = convoy.refusal("predict", export, "new.h5:val", *sets("task.standardize=false"))
    assert "was trained on standardised targets" in message


def test_a_kept_head_keeps_its_statistics_only_for_the_same_targets(convoy, tmp_path):
    write_measures(tmp_path)
    convoy.train("job.toml", "first", STANDARD)
    before = saved_scaling(tmp_path / "first")
    # The first target has moved a little, the second far, and the third has another name.
    means = MEANS + np.array([1, 50, 1, 0]) * SPREADS
    train = write_measures(tmp_path, means, names=[*NAMES[:2], "other", "file"])["train"]
    new = np.array([train.mean(0), train.std(0)])
    tuning = [STANDARD, "train.init=first", "train.steps=1"]
    convoy.train("job.toml", "kept", *tuning)
    wanted = np.where([True, False, False, True], before, new)
    assert saved_scaling(tmp_path / "kept") == pytest.approx(wanted, rel=2e-7, abs=0)
    convoy.train("job.toml", "replaced", *tuning, "networks.model.head.init=false")
    assert saved_scaling(tmp_path / "replaced") == pytest.approx(new, rel=2e-7, abs=0)


@pytest.mark.parametrize(
    ("mean", "spread", "cause"),
    [
        (1e5, 100, "the target 'price' has the mean 1e+05"),
        (37, 0.5, "too far from unit scale"),
        (0, 500, "too far from unit scale"),
        (0, 1e-4, "too far from unit scale"),
        (0, 80, "the loss would all but ignore"),
    ],
)
def test_targets_far_from_unit_scale_are_refused(convoy, tmp_path, mean, spread, cause):
    write_measures(tmp_path, np.array([mean, 0, 0, 0]), np.array([spread, 1, 1, 1]))
    message = convoy.refusal("plan", "job.toml")
    assert cause in message
    assert "add standardize = true to [task]" in message


def test_ordinary_targets_pass(convoy, tmp_path):
    write_measures(tmp_path, np.array([0.5, 5, 0, 7]), np.array([0.29, 2.9, 1, 0]))
    convoy("plan", "job.toml")


def test_a_job_can_insist_and_a_begun_run_goes_on(convoy, tmp_path):
    write_measures(tmp_path)
    for command in (["train"], ["submit", "--site", "slurm", "--dry-run"]):
        assert "standardize = true" in convoy.refusal(*command, "job.toml")
    convoy.train("job.toml", "run", "task.standardize=false", "train.steps=1")
    assert convoy.train("job.toml", "run", "train.steps=2")["step"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([STANDARD, "task.loss=bce"], "remove 'standardize'"),
        (["task.delta=2"], "'delta' belongs to the Huber loss"),
        (["task.loss=huber", "task.delta=0"], "delta"),
        (
            [
                STANDARD,
                "networks.model.layers=[{type='flatten'},{type='dense',units=4},{type='relu'}]",
            ],
            "ends in relu, which cannot reach standardised targets",
        ),
    ],
)
def test_keys_that_contradict_each_other_are_refused(convoy, tmp_path, settings, message):
    write_measures(tmp_path)
    assert message in convoy.refusal("plan", "job.toml", *sets(*settings))


def test_a_target_that_is_never_known_is_refused(convoy, tmp_path):
    write_measures(tmp_path, np.array([np.nan, 0, 0, 0]))
    message = convoy.refusal("train", "job.toml", *sets(STANDARD))
    assert "the target 'price' is missing (NaN) in every row" in message


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_batch_with_nothing_known_changes_nothing(convoy, tmp_path, precision):
    write_measures(tmp_path)
    with h5py.File(tmp_path / "data.h5", "a") as file:
        file["train/targets"][24:48] = np.nan
    settings = [STANDARD, "data.shuffle=false", "optimizer={type='sgd',lr=0.1,clip_norm=1}"]
    settings.append(f"train.precision={precision}")
    first, second = (convoy.train("job.toml", "run", *settings, f"train.steps={n}") for n in (1, 2))
    assert second["weights_hash"] == first["weights_hash"]
    assert read_metrics(tmp_path / "run", "train")[-1]["loss"] == 0


def test_a_fill_value_is_a_missing_target(convoy, tmp_path):
    write_measures(tmp_path, missing=0.3)
    settings = [STANDARD, "train.steps=3"]
    wanted = convoy.train("job.toml", "nan", *settings)
    with h5py.File(tmp_path / "data.h5", "a") as file:
        for targets in (file["train/targets"], file["val/targets"]):
            targets[:] = np.nan_to_num(targets[:], nan=-999)
            targets.attrs["_FillValue"] = np.float32(-999)
    found = convoy.train("job.toml", "filled", *settings)
    assert (found["weights_hash"], found["eval"]) == (wanted["weights_hash"], wanted["eval"])


def test_missing_targets_are_not_blamed_for_a_divergence(convoy, tmp_path):
    write_measures(tmp_path, missing=0.3)
    settings = sets(STANDARD, "optimizer={type='sgd',lr=1e38}", "data.std=1e-3")
    result = convoy("train", "job.toml", "--threads", 1, *settings, status=1)
    assert "of layer 'head'" in result.stderr


def test_missing_labels_count_in_no_metric(convoy, tmp_path):
    measures = write_measures(tmp_path, 0, 1, missing=0.4)["val"]
    with h5py.File(tmp_path / "data.h5", "a") as file:
        for targets in (file["train/targets"], file["val/targets"]):
            targets[:] = np.heaviside(targets[:], 0)
    convoy.train("job.toml", "run", "task={type='classify',multi_label=true}", "train.steps=4")
    convoy("predict", "run", "data.h5:val", "-o", "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        logits = file["logits"][:]
    scored = convoy.json("eval", "run")
    known = ~np.isnan(measures)
    assert scored["accuracy"] == pytest.approx(np.mean(((logits > 0) == (measures > 0))[known]))
    for c, row in enumerate(scored["classes"]):
        scores, truth = logits[known[:, c], c], measures[known[:, c], c] > 0
        precisions = [truth[scores >= score].mean() for score in scores[truth]]
        assert row["samples"] == truth.sum()
        assert row["precision"] == pytest.approx(truth[scores > 0].mean())
        assert row["auroc"] == pytest.approx(np.mean(scores[truth][:, None] > scores[~truth]))
        assert row["average_precision"] == pytest.approx(np.mean(precisions))


def test_folds_are_averaged_in_the_targets_own_units(convoy, tmp_path):
    write_measures(tmp_path)
    convoy("convert", "data.h5", "-o", "folds.h5", "--folds", 2)
    job = JOB.replace('train = "data.h5:train", eval = "data.h5:val"', 'train = "folds.h5"')
    (tmp_path / "job.toml").write_text(job + 'sweep = { "data.fold" = [0, 1] }')
    convoy("train", "job.toml", "--run-dir", "sweep", *sets(STANDARD, "train.steps=3"))
    runs = sorted(path.parent for path in tmp_path.glob("sweep/*/checkpoints"))
    assert not np.array_equal(*map(saved_scaling, runs))
    mean = np.mean([predicted(convoy, run) for run in runs], 0)
    assert np.all(np.abs(predicted(convoy, "sweep") - mean) < 1e-3 * SPREADS)
