"""The task "module": a PyTorch module that takes named arrays, and returns its own loss."""

import tomllib

import h5py
import numpy as np
import pytest
from support import ROOT, read_metrics, read_safetensors, sets, write_dataset
from test_patches import convert_pictures

FIXTURES = ROOT / "tests/fixtures"
LOSSES = ["loss_diffusion", "loss_contrastive", "loss_physics"]

# tools/python/loss_fixtures.py does the same in PyTorch.
JOB = """
data = {{ train = "data.h5:train", eval = "data.h5:val", test = "data.h5:test", shuffle = false }}
task.type = "module"
networks.model.file = "{file}"
optimizer = {{ type = "sgd", lr = 0.1, momentum = 0.9 }}
train = {{ steps = 3, batch = 8, micro_batch = 4, seed = 7, log_every = 1 }}
"""


def write_job(folder, name):
    [file] = (FIXTURES / "modules").rglob(f"{name}.pt2")
    (folder / "job.toml").write_text(JOB.format(file=file))


def part_of(tensors, prefix):
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}


@pytest.fixture
def case(convoy, tmp_path):
    """case(name) writes the module's job and data, and returns what PyTorch has computed."""

    def prepare(name, *flags):
        expected = part_of(read_safetensors(FIXTURES / "loss_cases.safetensors"), f"{name}/")
        np.savez(tmp_path / "data.npz", **part_of(expected, "data/"))
        convoy("convert", "data.npz", "--arrays", "-o", "data.h5", *flags)
        write_job(tmp_path, name)
        return expected

    return prepare


def weights_of(convoy, run):
    convoy("export", run, "-o", f"{run}.safetensors", "--checkpoint", "last")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


@pytest.mark.parametrize("name", LOSSES)
def test_three_steps_and_uneven_evaluations_match_pytorch(convoy, tmp_path, case, name):
    expected = case(name)
    summary = convoy.train("job.toml", "run")
    losses = [line["loss"] for line in read_metrics(tmp_path / "run", "train")]
    assert losses == pytest.approx(expected["losses"], rel=1e-5)
    weights = weights_of(convoy, "run")
    for key, value in part_of(expected, "weights/").items():
        if not key.endswith("num_batches_tracked"):
            np.testing.assert_allclose(weights[key], value, atol=2e-6, rtol=1e-5, err_msg=key)
    for kind, split, rows in (("eval", "val", 11), ("test", "test", 9)):
        assert summary[kind]["samples"] == rows
        for metric, value in part_of(expected, f"{split}/").items():
            assert summary[kind][metric] == pytest.approx(value, rel=1e-5, abs=1e-7), metric
    assert convoy.json("eval", "run", "--data", "data.h5:test")["loss"] == summary["test"]["loss"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "precision"), list(zip(LOSSES, ["bf16", "fp16", "fp32"], strict=True))
)
def test_one_result_over_ranks_threads_and_a_resume(convoy, case, on_device, name, precision):
    case(name, "--max-shard-size", "48.2KiB")
    settings = ["data.shuffle=true", "task.average=0.9", f"train.precision={precision}"]
    settings += ["train.steps=7"]
    whole = convoy.train("job.toml", "whole", *settings, **on_device)
    convoy.train("job.toml", "parts", *settings, "train.steps=3", threads=2, **on_device)
    parts = convoy.train("job.toml", "parts", *settings, "data.stage=true", ranks=2, **on_device)
    for key in ("weights_hash", "eval", "test"):
        assert parts[key] == whole[key]


def test_noise_changes_with_the_step_but_not_with_the_evaluation(convoy, tmp_path, case):
    case("loss_diffusion")
    convoy.train("job.toml", "run", "train.eval_every=1")
    for kind, distinct in (("train", 3), ("eval", 1)):
        lines = read_metrics(tmp_path / "run", kind)
        assert (len(lines), len({line["noise"] for line in lines})) == (3, distinct)


def test_the_average_is_evaluated_and_exported(convoy, case):
    case("loss_physics")
    plain = convoy.train("job.toml", "plain")
    averaged = convoy.train("job.toml", "averaged", "task.average=0.9")
    assert averaged["eval"]["loss"] != plain["eval"]["loss"]
    assert convoy.json("eval", "averaged")["loss"] == averaged["eval"]["loss"]
    own, average = (weights_of(convoy, run)["conductivity"] for run in ("plain", "averaged"))
    assert 0 < (average - 0.3) / (own - 0.3) < 1


def test_a_metric_selects_only_if_its_name_tells_which_way(convoy, tmp_path, case):
    case("loss_physics")
    summary = convoy.train("job.toml", "run", "train.eval_every=1", "train.select_by=residual")
    residuals = [line["residual"] for line in read_metrics(tmp_path / "run", "eval")]
    assert summary["best"]["value"] == min(residuals) < max(residuals)
    message = convoy.refusal("plan", "job.toml", *sets("train.select_by=misfit"))
    assert "'misfit_score' or as 'misfit_error'" in message
    convoy("report", "run", "-o", "report.html")
    assert "misfit" in (tmp_path / "report.html").read_text()


def test_a_metric_gives_way_to_a_parameter_of_its_name(convoy, tmp_path, case):
    case("loss_contrastive")
    convoy.train("job.toml", "run")
    assert read_metrics(tmp_path / "run", "train")[0]["mean_temperature"] == 0.5


def test_arrays_of_another_programs_file_are_read_as_they_are(convoy, tmp_path, case):
    arrays = part_of(case("loss_physics"), "data/")
    own = convoy.train("job.toml", "own")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        for key, values in arrays.items():
            name, split = key.rsplit("_", 1)
            wide = values.astype(bool if name == "is_known" else "f8")
            path = f"{split}/{'probes/temperature' if name == 'u' else name}"
            file.create_dataset(path, data=wide, compression="gzip")
    message = convoy.refusal("plan", "job.toml")
    assert "takes 'u', but data.h5:train has only the arrays is_known (27), temperature" in message
    renamed = "task.inputs.u=temperature"
    assert convoy.train("job.toml", "other", renamed)["weights_hash"] == own["weights_hash"]
    message = convoy.refusal("plan", "job.toml", *sets(renamed, "data.test=data.h5:train"))
    assert "would come from training data" in message
    with h5py.File(tmp_path / "data.h5", "r+") as file:
        file["train/t"][5] = np.nan
    assert "row 5 has a value" in convoy.refusal("train", "job.toml", *sets(renamed))


def test_only_the_arrays_that_are_read_must_stay_the_same(convoy, tmp_path, case):
    arrays = part_of(case("loss_physics"), "data/")
    convoy.train("job.toml", "run")

    def replace(**changes):
        np.savez(tmp_path / "data.npz", **arrays | changes)
        convoy("convert", "data.npz", "--arrays", "-o", "data.h5", "--force")

    replace(unread_train=np.ones(27), unread_val=np.ones(11))
    convoy.train("job.toml", "run", "train.steps=4")
    replace(u_train=arrays["u_train"][::-1])
    refused = convoy("train", "job.toml", "--run-dir", "run", *sets("train.steps=5"), status=2)
    assert "the training data was 27 samples of is_known (one uint8), t" in refused.stderr


def test_images_masks_labels_and_other_arrays_arrive_as_in_pytorch(convoy, tmp_path):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (8, 6, 6, 3), dtype=np.uint8)
    masks, ages = random.integers(0, 4, (8, 6, 6)), random.random(8)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        for split in ("train", "val"):
            arrays = {"images": images, "masks": masks, "labels": np.arange(8) % 3, "age": ages}
            for name, values in arrays.items():
                file[f"{split}/{name}"] = values
    write_job(tmp_path, "loss_image_probe")
    settings = ["data={train='data.h5:train', eval='data.h5:val', mean=0.5, std=0.25}"]
    assert "takes 'other'" in convoy.refusal("plan", "job.toml", *sets(*settings))
    settings += ["task.inputs.other=image", "data.augment.crop_padding=2"]
    seen = convoy.train("job.toml", "run", *settings)["eval"]
    assert seen["green"] == pytest.approx(((images[:, 0, :, 1] / 255 - 0.5) / 0.25).mean(), 1e-4)
    assert (seen["gap"], seen["ignored"], seen["label"]) == (0, 0, 7 / 8)
    assert (seen["area"], seen["age"]) == pytest.approx((masks.mean(), ages.mean()))
    for line in read_metrics(tmp_path / "run", "train"):
        assert line["gap"] > 0.5  # The two views have crops of their own.
        assert line["ignored"] > 0
    message = convoy.refusal("plan", "job.toml", *sets(*settings, "data.augment.mixup={alpha=1}"))
    assert "'mixup' mixes" in message


def test_an_index_that_pytorch_would_refuse_is_refused(convoy, tmp_path, case):
    arrays = part_of(case("loss_contrastive"), "data/")
    words = arrays["words_train"].copy()
    words[6, 1] = 9
    np.savez(tmp_path / "data.npz", **arrays | {"words_train": words})
    convoy("convert", "data.npz", "--arrays", "-o", "data.h5", "--force")
    assert "row 6 has 9, but the module's embedding" in convoy.refusal("train", "job.toml")
    write_job(tmp_path, "loss_diffusion")
    write_dataset(tmp_path / "images.h5", (6, 6, 3), train=16)
    convoy.train("job.toml", "fine", "data={train='images.h5'}")
    with h5py.File(tmp_path / "images.h5", "r+") as file:
        file["train/labels"][3] = 4
    assert "row 3" in convoy.refusal("train", "job.toml", *sets("data={train='images.h5'}"))


def test_a_text_gives_tokens_and_their_targets(convoy, tmp_path):
    (tmp_path / "text.txt").write_text("abcdef" * 27 + "abc")
    convoy("convert", "text.txt", "-o", "data.h5")
    write_job(tmp_path, "loss_text_probe")
    seen = convoy.train("job.toml", "run", "data={train='data.h5', eval='data.h5'}")["eval"]
    assert (seen["samples"], seen["own"], seen["following"]) == (27, seen["first"], seen["own"] + 1)


@pytest.mark.parametrize(("name", "scored"), [("loss_bounded_batch", 11), ("loss_fixed_batch", 8)])
def test_rows_too_few_for_the_export_join_others_or_are_left_out(convoy, tmp_path, name, scored):
    np.savez(tmp_path / "data.npz", u=np.ones(8), u_val=np.arange(11.0), u_test=np.ones(4))
    convoy("convert", "data.npz", "--arrays", "-o", "data.h5")
    write_job(tmp_path, name)
    result = convoy("train", "job.toml", "--run-dir", "run", ranks=2)
    assert result.stderr.count("the last 3 rows of data.h5:val are not scored") == (scored < 11)
    seen = read_metrics(tmp_path / "run", "eval")[-1]
    assert (seen["samples"], seen["u"]) == (scored, pytest.approx((scored - 1) / 2))


def test_what_the_task_cannot_do_is_refused_with_the_fix(convoy, case):
    case("loss_contrastive")
    for setting, expected in {
        "data.mean=0.5": "reach the module as they are stored",
        "task.inputs.word=words": "did you mean 'words'",
        "task.inputs.words=points": "store it as integers",
        "task.inputs.points=words": "exported for samples of 5 as 'points'",
        "networks.model={layers=[{type='dense', units=1}]}": "a 'file' in place of 'layers'",
    }.items():
        assert expected in convoy.refusal("plan", "job.toml", *sets(setting))
    convoy.train("job.toml", "run")
    for command in (["predict", "data.h5:val"], ["sample"], ["export", "-o", "model.onnx"]):
        assert "convoy.load_weights" in convoy.refusal(command[0], "run", *command[1:])


def test_new_picks_the_task_for_named_arrays(convoy, tmp_path, case):
    case("loss_physics")
    module = FIXTURES / "modules/loss_physics.pt2"
    convoy("new", "module", "--model", module, "--data", "data.h5", "-o", "new.toml")
    assert 'type = "module"' in (tmp_path / "new.toml").read_text()
    summary = convoy.train("new.toml", "run", "train.steps=30")
    assert summary["test"]["samples"] == 9
    losses = [line["loss"] for line in read_metrics(tmp_path / "run", "eval")]
    assert losses[-1] < losses[0]


def test_cases_are_trained_on_in_patches_and_the_scores_say_so(convoy, tmp_path):
    convert_pictures(convoy, tmp_path, [(30, 40), (20, 30)] * 4, "--val-fraction", 0.25)
    module = FIXTURES / "modules/special/loss_mask_probe.pt2"
    convoy("new", "module", "--model", module, "--data", "cases.h5", "-o", "new.toml")
    job = tomllib.loads((tmp_path / "new.toml").read_text())
    assert job["data"]["patch"]["size"] == [8, 8]
    assert job["train"]["micro_batch"] > 1
    train = ["train", "new.toml", "--run-dir", "run", "--device", "cpu", *sets("train.steps=2")]
    for result in (convoy(*train), convoy("eval", "run")):
        assert result.stderr.count("one fixed patch of each case") == 1
