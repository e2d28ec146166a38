"""A PyTorch module as the network of each task. tools/python/modules/job.py has the modules."""

import shutil
import tomllib

import numpy as np
import pytest
from fake_pbs import FakePbs
from repeating import assert_one_outcome
from support import (
    FIXTURES,
    read_metrics,
    read_safetensors,
    read_summary,
    sets,
    wait_for,
    write_arrays,
    write_dataset,
)

JOB = """
[data]
train = "data.h5:train"
eval = "data.h5:val"

[task]
{task}

{networks}

[optimizer]
type = "adamw"
lr = 1e-2

[train]
steps = 4
batch = 12
micro_batch = 4
eval_every = 2
log_every = 1

[resources]
device = "cpu"
"""


def put(folder, module, name="model"):
    shutil.copyfile(FIXTURES / f"modules/special/job_{module}.pt2", folder / f"{name}.pt2")


def write_job(folder, task="", **modules):
    """Each keyword is a network, with the name of its module."""
    for network, module in modules.items():
        put(folder, module, network)
    networks = "\n".join(f'[networks.{name}]\nfile = "{name}.pt2"' for name in modules)
    (folder / "job.toml").write_text(JOB.format(task=task, networks=networks))
    return "job.toml"


def write_table(folder, classes=4):
    features = np.random.default_rng(0).normal(size=(64, 5)).astype(np.float32)
    split = {"images": features, "labels": features[:, :classes].argmax(1)}
    write_arrays(folder / "data.h5", train=split, val=split)
    return split


def write_text(convoy):
    (convoy.folder / "text.txt").write_text("abcdefghijk" * 60)
    convoy("convert", "text.txt", "-o", "data.h5", "--val-fraction", 0.2)


def exported(convoy, run):
    convoy("export", run, "-o", f"{run}.safetensors")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.fixture
def classifier(tmp_path):
    write_dataset(tmp_path / "data.h5", train=48, val=10)
    return write_job(tmp_path, model="classifier")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_ranks_threads_recomputation_and_a_resume_change_nothing(
    convoy, tmp_path, on_device, precision, device
):
    write_dataset(tmp_path / "data.h5", train=48, val=5)
    job = write_job(tmp_path, "average = 0.9", model="wide")
    settings = [f"train.precision={precision}", "optimizer.clip_norm=0.5"]
    assert_one_outcome(convoy, job, settings, device, on_device)


def test_a_run_outlives_its_modules_file(convoy, tmp_path, classifier):
    expected = convoy.train(classifier, "whole")["weights_hash"]
    convoy.train(classifier, "run", "train.steps=1")
    put(tmp_path, "wide")
    refusal = convoy("train", classifier, "--run-dir", "run", status=2).stderr
    assert "networks.model.graph_hash was" in refusal
    assert "convoy train run/job.toml --run-dir run" in refusal
    assert len(list(tmp_path.glob("run/modules/*"))) == 1
    convoy.train("run/job.toml", "run", "train.steps=2")
    assert convoy.train("run/job.toml", "again", "train.steps=4")["weights_hash"] == expected

    (tmp_path / "model.pt2").unlink()
    convoy.train(classifier, "run", "train.steps=3")
    shutil.rmtree(tmp_path / "run/modules")
    assert convoy.train(classifier, "run")["weights_hash"] == expected
    convoy("report", "run", "-o", "report.html")
    assert "model.pt2" in convoy.refusal("train", classifier, "--run-dir", "new")


def test_a_checkpoint_or_an_export_needs_no_other_file(convoy, tmp_path, classifier):
    summary = convoy.train(classifier, "run", "train.select_by=none")
    exported(convoy, "run")
    shutil.copyfile(max(tmp_path.glob("run/checkpoints/*.h5")), tmp_path / "alone.h5")
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "model.pt2").unlink()
    for weights in ("alone.h5", "run.safetensors"):
        assert convoy.json("eval", weights)["loss"] == summary["eval"]["loss"]
        convoy("predict", weights, "data.h5:val", "-o", f"{weights}.csv", "--batch", 1)
    assert (tmp_path / "alone.h5.csv").read_text() == (tmp_path / "run.safetensors.csv").read_text()

    put(tmp_path, "classifier")
    for weights in ("alone.h5", "run.safetensors"):
        settings = [f"train.init={weights}", "networks.model.frozen=true"]
        settings += ["networks.model.fc.frozen=false"]
        convoy.train(classifier, f"from-{weights}", *settings)
        before = read_safetensors(tmp_path / "run.safetensors")
        assert changed(before, exported(convoy, f"from-{weights}")) == {"fc.weight", "fc.bias"}


def test_a_modules_file_serves_as_weights(convoy, classifier):
    frozen = ["optimizer.lr=0", "networks.model.stem.frozen=true"]
    start = convoy.train(classifier, "start", *frozen)
    assert convoy.json("eval", "model.pt2", "--job", classifier)["loss"] == start["eval"]["loss"]
    again = convoy.train(classifier, "again", *frozen, "train.init=model.pt2")
    assert again["weights_hash"] == start["weights_hash"]


def test_a_script_keeps_the_module_as_it_was(convoy, tmp_path, classifier):
    expected = convoy.train(classifier, "direct")["weights_hash"]
    shape = ["--nodes", 1, "--ranks", 1, "--threads", 1]
    convoy("script", classifier, "--site", "torque", *shape, "--run-dir", "run", "-o", "job.sh")
    put(tmp_path, "wide")
    assert FakePbs(convoy, "torque").run_script(tmp_path / "job.sh").returncode == 0
    assert read_summary(tmp_path / "run")["weights_hash"] == expected


def test_a_sweep_shares_one_copy(convoy, tmp_path, classifier):
    flags = ["--run-dir", "sweep", "--threads", 1]
    convoy("train", classifier, *flags, *sets("sweep.train.seed=[1]"))
    (tmp_path / "model.pt2").unlink()
    convoy("train", classifier, *flags, *sets("sweep.train.seed=[1, 2]"))
    assert len(list(tmp_path.glob("sweep/*/summary.json"))) == 2
    assert [path.parent for path in tmp_path.glob("sweep/**/*.pt2")] == [tmp_path / "sweep/modules"]


def test_a_sweep_keeps_the_modules_that_it_began_with(convoy, tmp_path, classifier):
    put(tmp_path, "wide", "other")
    expected = convoy.train(classifier, "direct", "networks.model.file=other.pt2")["weights_hash"]
    files = sets('sweep.networks.model.file=["model.pt2", "other.pt2"]', "train.steps=4")
    process = convoy.start("train", classifier, "--run-dir", "sweep", "--threads", 1, *files)
    wait_for(lambda: list(tmp_path.glob("sweep/*/job.toml")))
    put(tmp_path, "logits", "other")
    assert convoy.finish(process).returncode == 0
    hashes = {
        read_summary(path.parent)["weights_hash"] for path in tmp_path.glob("sweep/*/job.toml")
    }
    assert len(hashes) == 2
    assert expected in hashes


def test_ranks_must_have_the_same_module(convoy, tmp_path, classifier):
    choose = 'exec "$0" "$@" --set networks.model.file=rank$OMPI_COMM_WORLD_RANK/model.pt2'
    for rank, module in enumerate(["classifier", "wide"]):
        (tmp_path / f"rank{rank}").mkdir()
        put(tmp_path / f"rank{rank}", module)
    result = convoy.program(
        "mpirun", "-np", 2, "sh", "-c", choose, convoy.binary, "train", classifier
    )
    assert result.returncode != 0
    assert "networks.model.graph_hash is" in result.stderr


def test_an_export_is_the_modules_state_dict(convoy, classifier):
    convoy.train(classifier, "run")
    tensors = exported(convoy, "run")
    layers = ["stem.0", "stem.1", "blocks.0", "blocks.1", "fc", "spare"]
    names = {f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")}
    names |= {f"stem.1.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")}
    assert set(tensors) == names | {"gain", "offset"}
    assert (tensors["gain"].shape, tensors["stem.0.weight"].shape) == ((), (8, 3, 3, 3))
    assert tensors["stem.1.num_batches_tracked"].dtype == np.int64
    np.testing.assert_allclose(tensors["offset"], np.linspace(0, 0.1, 8), atol=1e-7)


def test_parts_are_frozen_and_scaled_by_path_pattern_or_type(convoy, classifier):
    def step(run, *settings):
        plain = ["train.steps=1", "optimizer.weight_decay=0"]
        convoy.train(classifier, run, *plain, *settings)
        return exported(convoy, run)

    start = step("start", "optimizer.lr=0", "networks.model.stem.frozen=true")
    entries = [
        '{ type = "BatchNorm2d", frozen = true }',
        '{ name = "blocks.1", frozen = false, lr_scale = 3 }',
        '{ name = "bl*", frozen = true }',
        '{ name = "gain", frozen = true }',
    ]
    after = step("run", f"networks.model.modules=[{', '.join(entries)}]")
    assert {name.rpartition(".")[0] for name in changed(start, after)} == {
        "stem.0",
        "blocks.1",
        "fc",
    }

    def rate(weights, name):
        """Adam's first step moves each weight by the learning rate."""
        return np.abs(weights[name] - start[name]).max() / 1e-2

    assert rate(after, "blocks.1.weight") == pytest.approx(3, rel=1e-3)
    decayed = step("decayed", "optimizer.layer_decay=0.5")
    rates = [rate(decayed, f"{name}.weight") for name in ("blocks.0", "blocks.1")]
    assert 2 * rates[0] == pytest.approx(rates[1], rel=1e-3)
    assert rate(decayed, "fc.weight") == pytest.approx(1, rel=1e-3)

    spared = step("spared", "optimizer.weight_decay=1", 'optimizer.no_decay=["bias", "norm"]')
    matrices = {f"{name}.weight" for name in ("stem.0", "blocks.0", "blocks.1", "fc")}
    assert changed(step("undecayed"), spared) == matrices | {"gain"}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_lora_keeps_a_base_and_is_merged_on_export(convoy, tmp_path, classifier, precision):
    convoy.train(classifier, "start", "optimizer.lr=0", "networks.model.stem.frozen=true")
    settings = ["networks.model.frozen=true", "networks.model.blocks.lora=2"]
    settings += [f"train.precision={precision}", "train.select_by=none"]
    whole = convoy.train(classifier, "whole", *settings)
    convoy.train(classifier, "run", *settings, "train.steps=2")
    assert convoy.train(classifier, "run", *settings)["weights_hash"] == whole["weights_hash"]
    assert (
        convoy.json("inspect", max(tmp_path.glob("run/checkpoints/step*.h5")))["base_tensors"] > 0
    )

    start, merged = exported(convoy, "start"), exported(convoy, "run")
    assert set(merged) == set(start)
    assert changed(start, merged) == {"blocks.0.weight", "blocks.1.weight"}
    loss = convoy.json("eval", "run.safetensors")["loss"]
    assert loss == pytest.approx(whole["eval"]["loss"], rel=1e-5 if precision == "fp32" else 2e-2)


def test_a_final_softmax_trains_as_its_logits_do(convoy, tmp_path):
    write_table(tmp_path)
    logits = convoy.train(write_job(tmp_path, model="logits"), "logits")
    softmax = convoy.train(write_job(tmp_path, model="softmax"), "softmax")
    assert softmax["weights_hash"] == logits["weights_hash"]


def test_one_probability_stands_for_two_classes(convoy, tmp_path):
    data = write_table(tmp_path, classes=2)
    summary = convoy.train(write_job(tmp_path, model="sigmoid"), "run", "train.select_by=none")
    weights = exported(convoy, "run")
    logits = data["images"] @ weights["fc.weight"][0] + weights["fc.bias"]
    expected = np.log1p(np.exp(np.where(data["labels"] == 1, -logits, logits))).mean()
    assert summary["eval"]["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_fixed_batch_binds_training_but_not_prediction(convoy, tmp_path):
    write_table(tmp_path)
    job = write_job(tmp_path, model="fixed")
    refusal = convoy.refusal("plan", job, *sets("train.micro_batch=6"))
    assert "exported for just 4 samples; set micro_batch = 4" in refusal
    convoy.train(job, "run")
    for size in (1, 7):
        convoy("predict", "run", "data.h5:val", "--batch", size, "-o", f"{size}.csv")
    assert (tmp_path / "1.csv").read_text() == (tmp_path / "7.csv").read_text()


def test_a_language_model_learns_and_continues_a_text(convoy, tmp_path):
    write_text(convoy)
    put(tmp_path, "language")
    flags = ["--model", "model.pt2", "--data", "data.h5", "-o", "new.toml"]
    assert "ignores the results 'hidden'" in convoy("new", "module", *flags).stderr
    task = tomllib.loads((tmp_path / "new.toml").read_text())["task"]
    assert task == {"type": "language_model", "sequence_length": 8}
    convoy.train(
        "new.toml", "run", "train.steps=60", "optimizer.lr=0.05", "optimizer.warmup_steps=0"
    )
    weights = exported(convoy, "run")
    np.testing.assert_array_equal(weights["head.weight"], weights["embedding.weight"])
    flags = ["--prompt", "cd", "--count", 14, "--temperature", 0]
    assert convoy.json("sample", "run.safetensors", *flags)["text"] == "cdefghijkabcdefg"

    longer = sets("task.sequence_length=16")
    assert "set task.sequence_length = 8" in convoy.refusal("plan", "new.toml", *longer)
    put(tmp_path, "peeking")
    assert "is not causal" in convoy("train", "new.toml", status=2).stderr


def test_a_table_of_positions_does_not_limit_the_tokens(convoy, tmp_path):
    write_text(convoy)  # It has 11 letters, and the module has 8 positions.
    job = write_job(tmp_path, 'type = "language_model"\nsequence_length = 8', model="positioned")
    assert convoy.train(job, "run", "train.batch=4")["state"] == "done"


def test_a_vae_takes_a_mean_and_a_log_variance(convoy, tmp_path):
    write_dataset(tmp_path / "data.h5", train=48, val=10)
    job = write_job(tmp_path, 'type = "vae"', encoder="encoder", decoder="decoder")
    convoy.train(job, "run", "train.steps=12")
    losses = [record["loss"] for record in read_metrics(tmp_path / "run", "eval")]
    assert losses[-1] < losses[0]
    assert "encoder.log_variance.weight" in exported(convoy, "run")
    convoy("sample", "run.safetensors", "-o", "samples.png")


@pytest.mark.parametrize("layer", ["", ', layer = "stem"'])
def test_a_conditional_gan_is_judged_in_a_modules_features(convoy, tmp_path, classifier, layer):
    convoy.train(classifier, "judge")
    exported(convoy, "judge")
    shutil.rmtree(tmp_path / "judge")
    (tmp_path / "model.pt2").unlink()
    task = 'type = "gan"\nconditional = true\nclasses = 4\naverage = 0.5\n'
    task += f'features = {{ weights = "judge.safetensors"{layer} }}'
    job = write_job(tmp_path, task, generator="generator", discriminator="discriminator")
    whole = convoy.train(job, "whole")
    assert whole["eval"]["frechet_distance"] > 0
    assert convoy.train(job, "ranks", ranks=2)["weights_hash"] == whole["weights_hash"]
    assert "generator_average.grow.1.num_batches_tracked" in exported(convoy, "whole")
    convoy("sample", "whole", "--class", 1, "-o", "samples.png")


@pytest.mark.parametrize("task", ["autoencoder", "inpaint"])
def test_a_module_learns_pictures(convoy, tmp_path, task):
    write_dataset(tmp_path / "data.h5", train=48, val=10)
    convoy.train(
        write_job(tmp_path, f'type = "{task}"', model="segmenter"), "run", "train.steps=12"
    )
    losses = [record["loss"] for record in read_metrics(tmp_path / "run", "eval")]
    assert losses[-1] < losses[0]


def new_job(convoy, module, *flags):
    put(convoy.folder, module)
    convoy("new", "module", "--model", "model.pt2", "--data", "data.h5", "-o", "new.toml", *flags)
    return tomllib.loads((convoy.folder / "new.toml").read_text())


def test_new_brings_grey_images_to_the_modules_size(convoy, tmp_path):
    write_dataset(tmp_path / "data.h5", (16, 16, 1), train=64, val=10)
    job = new_job(convoy, "classifier", "--lora", 2)
    assert job["data"]["grey_to_rgb"]
    assert job["data"]["augment"]["resized_crop"]["size"] == 12
    assert job["networks"]["model"]["modules"][0]["name"] == "fc"
    plan = convoy.json("plan", "new.toml")
    assert {"stem.0", "blocks.1", "fc"} <= {layer["name"] for layer in plan["layers"]}
    convoy.train("new.toml", "run", "train.steps=2")


@pytest.mark.parametrize("kind", ["regress", "multi-label"])
def test_new_follows_a_tables_targets(convoy, tmp_path, kind):
    features = write_table(tmp_path)["images"]
    targets = 100 * features[:, :4] if kind == "regress" else (features[:, :4] > 0).astype(np.uint8)
    split = {"images": features, "targets": targets}
    write_arrays(tmp_path / "data.h5", train=split, val=split)
    task = new_job(convoy, "logits")["task"]
    assert task.get("standardize" if kind == "regress" else "multi_label")
    convoy.train(
        "new.toml", "run", "train.steps=40", "optimizer.lr=0.05", "optimizer.warmup_steps=0"
    )
    losses = [record["loss"] for record in read_metrics(tmp_path / "run", "eval")]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("scale", [1, 100])
def test_new_rescales_only_what_is_far_from_unit_scale(convoy, tmp_path, scale):
    features = scale * write_table(tmp_path)["images"]
    split = {"images": features, "targets": features[:, :4]}
    write_arrays(tmp_path / "data.h5", train=split, val=split)
    job = new_job(convoy, "logits")
    assert job["task"]["standardize"] == (scale > 1)
    expected = features.std(axis=0) if scale > 1 else [1]
    assert job["data"]["std"] == pytest.approx(expected, rel=0.01)


def test_new_cuts_larger_cases_into_the_modules_patches(convoy, tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (12, 20, 16, 3), dtype=np.uint8)
    split = {"images": images, "masks": images[..., 0] // 86}
    write_arrays(tmp_path / "data.h5", train=split, val=split)
    job = new_job(convoy, "segmenter")
    assert (job["task"]["type"], job["data"]["patch"]["size"]) == ("segment", [12, 12])
    settings = ["train.steps=60", "optimizer.lr=0.05", "optimizer.warmup_steps=0"]
    assert convoy.train("new.toml", "run", *settings)["eval"]["accuracy"] > 0.7
    convoy("predict", "run", "data.h5:val", "-o", "masks.h5")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["networks.model.blcks.frozen=true"], "did you mean 'blocks'?"),
        (["networks.model.stem.lora=2"], "'lora' is for linear layers"),
        (["networks.model.fc.units=2"], "unknown key 'units'"),
        (["networks.model.frozen=true"], "has nothing to train"),
        (["data.augment.crop=8"], "was exported for samples of 3x12x12"),
        (["networks.model.weights_hash=0a", "networks.model.graph_hash=0b"], "another graph"),
    ],
)
def test_a_job_that_does_not_suit_its_module_is_refused(convoy, classifier, settings, message):
    assert message in convoy.refusal("plan", classifier, *sets(*settings))


def test_modules_that_would_train_wrongly_are_refused(convoy, tmp_path, classifier):
    put(tmp_path, "evaluating")
    assert "evaluation mode" in convoy.refusal("plan", classifier)
    flags = ["--model", "model.pt2", "--data", "data.h5"]
    assert "evaluation mode" in convoy.refusal("new", "module", *flags)
    (tmp_path / classifier).write_text(
        (tmp_path / classifier).read_text().replace("[optimizer]", "layers = []\n[optimizer]")
    )
    assert "both 'file' and 'layers'" in convoy.refusal("plan", classifier)

    write_table(tmp_path)
    refusal = convoy.refusal("train", write_job(tmp_path, model="two_heads"))
    assert "'aux' would go untrained" in refusal
    assert 'type = "module"' in refusal
    assert not (tmp_path / "runs").exists()
