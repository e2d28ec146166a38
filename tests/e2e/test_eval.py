"""convoy eval, from runs, checkpoints and exports."""

import h5py
import numpy as np
import pytest
from pictures import noise, save
from support import read_safetensors, write_safetensors
from task_cases import prepare


def figures(result, like):
    return {key: result[key] for key in like}


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("balanced_smoothed_clipped", "cpu"),
        ("balanced_smoothed_clipped", "cuda"),
        ("gan_conditional_averaged", "cpu"),
        ("inpaint", "cpu"),
        ("lstm_carried", "cpu"),
        ("multi_label", "cpu"),
        ("regress", "cpu"),
        ("segment_weighted", "cuda"),
        ("vae", "cpu"),
    ],
)
def test_it_repeats_the_runs_own_evaluation(convoy, tmp_path, request, name, device):
    env = request.getfixturevalue("gpu")() if device == "cuda" else None
    job, settings = prepare(tmp_path, name)
    wanted = convoy.train(job, "run", *settings, device=device, env=env)["eval"]
    convoy("export", "run", "-o", "model.safetensors")
    alone = convoy.json("eval", "run", "--device", device, "--threads", 2, env=env)
    spread = convoy.json("eval", "model.safetensors", "--device", device, ranks=3, env=env)
    assert figures(alone, wanted) == wanted
    assert spread | {"model": ""} == alone | {"model": ""}


def test_figures_for_each_class_follow_from_the_predictions(convoy, job, tmp_path):
    convoy.train(job, "run", "train.steps=3", "task.auroc=true")
    result = convoy.json("eval", "run", "--data", "small.h5:train", ranks=2)
    convoy("predict", "run", "small.h5:train", "-o", "answers.h5")
    with h5py.File(tmp_path / "answers.h5") as answers, h5py.File(tmp_path / "small.h5") as data:
        predicted, truth = answers["labels"][:], data["train/labels"][:]
        probabilities = answers["probabilities"][:]
    confusion = np.zeros((4, 4), int)
    np.add.at(confusion, (truth, predicted), 1)
    assert 0 < confusion.trace() < len(truth)
    assert result["confusion"] == confusion.tolist()
    for c, row in enumerate(result["classes"]):
        hits, claimed = confusion[c, c], confusion[:, c].sum()
        own, rest = probabilities[truth == c, c], probabilities[truth != c, c]
        assert row.pop("average_precision") > 0
        assert row == {
            "name": str(c),
            "samples": 100,
            "precision": pytest.approx(hits / claimed) if claimed else None,
            "recall": pytest.approx(hits / 100),
            "f1": pytest.approx(2 * hits / (100 + claimed)),
            "auroc": pytest.approx((own[:, None] > rest).mean(), abs=1e-3),
        }
    assert "precision" in convoy("eval", "run").stdout


def test_masks_and_labels_have_figures_for_each_class_too(convoy, tmp_path):
    job, settings = prepare(tmp_path, "segment")
    convoy.train(job, "masks", *settings)
    result = convoy.json("eval", "masks")
    assert np.mean([row["iou"] for row in result["classes"]]) == pytest.approx(result["mean_iou"])

    job, settings = prepare(tmp_path, "multi_label")
    convoy.train(job, "labels", *settings)
    result = convoy.json("eval", "labels")
    convoy("predict", "labels", "pictures.h5", "-o", "answers.h5")
    with h5py.File(tmp_path / "answers.h5") as answers, h5py.File(tmp_path / "pictures.h5") as data:
        hits = (answers["probabilities"][:] > 0.5) & (data["train/targets"][:] > 0.5)
        recalls = hits.sum(0) / data["train/targets"][:].sum(0)
    assert [row["recall"] for row in result["classes"]] == pytest.approx(recalls)
    assert "confusion" not in result


@pytest.fixture
def named_run(convoy, job, tmp_path):
    """Trained on the classes a to d, which differ in brightness."""
    for label, name in enumerate("abcd"):
        for i in range(12):
            save(tmp_path / f"all/{name}/{i}.png", noise(12, 12, 3, seed=i) // 4 + 60 * label)
    convoy("convert", "all", "-o", "all.h5")
    convoy.train(job, "run", "data.train=all.h5", "data.eval=all.h5")
    return tmp_path / "run"


def test_classes_are_matched_by_name(convoy, named_run, tmp_path):
    whole = convoy.json("eval", named_run)["confusion"]
    (tmp_path / "some").mkdir()
    for name in "bd":
        (tmp_path / "all" / name).rename(tmp_path / "some" / name)
    convoy("convert", "some", "-o", "some.h5")
    (tmp_path / "all.h5").unlink()
    some = convoy.json("eval", named_run, "--data", "some.h5")
    assert some["confusion"] == [[0] * 4, whole[1], [0] * 4, whole[3]]
    assert [row["name"] for row in some["classes"]] == list("abcd")

    (tmp_path / "some/d").rename(tmp_path / "some/zebra")
    convoy("convert", "some", "-o", "other.h5")
    assert "class 'zebra'" in convoy("eval", named_run, "--data", "other.h5", status=2).stderr


def test_unsuitable_data_is_refused_with_the_fix(convoy, named_run):
    convoy("convert", "all", "-o", "large.h5", "--size", 16)
    result = convoy("eval", named_run, "--data", "large.h5", status=2)
    assert "convert it with --size 12x12 --channels 3" in result.stderr
    result = convoy("eval", named_run, "--data", "small.h5", status=2)
    assert "has the splits test, train; name one" in result.stderr


def test_other_tools_weights_need_their_job(convoy, job, tmp_path):
    wanted = convoy.train(job, "run", "train.steps=3")["eval"]
    convoy("export", "run", "-o", "own.safetensors")
    tensors = read_safetensors(tmp_path / "own.safetensors")
    write_safetensors(tmp_path / "other.safetensors", tensors)
    assert "--job" in convoy("eval", "other.safetensors", status=2).stderr
    assert figures(convoy.json("eval", "other.safetensors", "--job", job), wanted) == wanted

    del tensors["3.bias"]
    write_safetensors(tmp_path / "other.safetensors", tensors | {"head.bias": tensors["1.bias"]})
    errors = convoy("eval", "other.safetensors", "--job", job, status=2).stderr
    assert "3.bias (24) is missing" in errors
    assert "head.bias is 24, but the network needs 4" in errors
