"""The templates gpt, llama and vit: one result on any resources, and fitting them to data."""

import tomllib

import numpy as np
import pytest
from pictures import noise
from repeating import assert_one_outcome
from support import (
    ROOT,
    outcome,
    read_metrics,
    read_safetensors,
    write_arrays,
    write_dataset,
)


def shrunk(folder, template):
    """Returns the template's file, and settings that make it narrow and short."""
    blocks = ["width=16", "hidden=32", "heads=4"]
    settings = [f"networks.model.blocks.{key}" for key in blocks]
    settings += ["train.batch=6", "train.micro_batch=2", "train.eval_every=2", "train.log_every=1"]
    settings += ["optimizer.warmup_steps=1", "optimizer.schedule_steps=4"]
    settings += ["blocks.transformer.attention.dropout=0.1"]
    settings += ["data.train=data.h5:train", "data.eval=data.h5:val"]
    if template == "vit":
        write_dataset(folder / "data.h5", (24, 24, 3), train=20, val=5)
        settings.append("networks.model.patches.units=16")
    else:
        tokens = noise(700).astype(np.int32) % 150
        write_arrays(folder / "data.h5", train={"tokens": tokens}, val={"tokens": tokens[:100]})
        settings += ["task.sequence_length=32", "networks.model.embedding.units=16"]
        settings.append("networks.model.embedding.num_embeddings=150")
    if template == "gpt":
        settings.append("networks.model.head.tile=64")
    return ROOT / f"jobs/{template}.toml", settings


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("template", ["gpt", "llama", "vit"])
def test_ranks_threads_recomputation_and_a_resume_change_nothing(
    convoy, tmp_path, on_device, template, precision, device
):
    job, settings = shrunk(tmp_path, template)
    # Recomputation pays only where the activations outweigh its further commands.
    settings += [f"train.precision={precision}", "networks.model.blocks.hidden=1024"]
    assert_one_outcome(convoy, job, settings, device, on_device)


def trained_weights(convoy, job, run, *settings, **options):
    convoy.train(job, run, *settings, "train.steps=3", **options)
    convoy("export", run, "-o", f"{run}.safetensors")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


def test_tiles_change_a_tied_table_only_by_rounding(convoy, tmp_path):
    job, settings = shrunk(tmp_path, "gpt")
    settings.append("optimizer.eps=1e-3")
    tiled = trained_weights(convoy, job, "tiled", *settings)
    whole = trained_weights(convoy, job, "whole", *settings, "networks.model.head.tile=150")
    assert "head.weight" not in whole
    np.testing.assert_allclose(tiled["embedding.weight"], whole["embedding.weight"], atol=1e-7)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_tied_table_in_ram_has_the_same_bits(convoy, tmp_path, gpu, precision):
    job, settings = shrunk(tmp_path, "gpt")
    settings += [f"train.precision={precision}", "train.steps=2"]
    settings.append("networks.model.embedding.num_embeddings=300")
    on_card, in_ram = (
        convoy.train(
            job,
            place,
            *settings,
            f"networks.model.embedding.placement={place}",
            device="cuda",
            env=gpu(),
        )
        for place in ("device", "host")
    )
    assert in_ram["planned_device_bytes"] < on_card["planned_device_bytes"]
    assert outcome(in_ram, tmp_path / "host") == outcome(on_card, tmp_path / "device")


@pytest.mark.parametrize("template", ["gpt", "llama", "vit"])
def test_eval_repeats_the_runs_scores(convoy, tmp_path, template):
    job, settings = shrunk(tmp_path, template)
    summary = convoy.train(job, "run", *settings, "train.steps=2")
    assert convoy.json("eval", "run")["loss"] == summary["eval"]["loss"]


@pytest.mark.parametrize("template", ["gpt", "llama"])
def test_a_language_model_cannot_learn_noise(convoy, tmp_path, template):
    """One that saw the next token would, and it does learn what follows from the earlier ones."""
    job, settings = shrunk(tmp_path, template)
    settings += ["train.steps=150", "train.eval_every=150", "task.sequence_length=8"]
    settings += ["optimizer.lr=1e-2", "optimizer.schedule_steps=150"]
    settings.append("networks.model.blocks.repeat=1")
    # Each pair is a random token, and then that token plus 4.
    first = np.random.default_rng(0).integers(4, size=4000)
    tokens = np.stack([first, first + 4], 1).ravel()
    write_arrays(tmp_path / "data.h5", train={"tokens": tokens}, val={"tokens": tokens[:801]})
    loss = convoy.train(job, "run", *settings)["eval"]["loss"]
    assert 0.97 < loss / (np.log(4) / 2) < 1.3


def new_job(convoy, template, *flags):
    convoy("new", template, "--data", "data.h5", "-o", "job.toml", "--force", *flags)
    return tomllib.loads((convoy.folder / "job.toml").read_text())


@pytest.mark.parametrize(
    ("shape", "size", "crop"),
    [
        ((28, 28, 1), 4, None),
        ((224, 224, 3), 16, None),
        ((37, 64, 3), [6, 8], [36, 64]),
        ((16, 16, 16, 1), 4, None),
    ],
)
def test_new_fits_the_patches_to_the_images(convoy, tmp_path, shape, size, crop):
    write_dataset(tmp_path / "data.h5", shape, train=8, val=4)
    job = new_job(convoy, "vit")
    assert job["networks"]["model"]["layers"][0]["size"] == size
    assert job["data"]["augment"].get("crop") == crop
    assert "class_token" in job["optimizer"]["no_decay"]


def test_new_keeps_the_patches_of_starting_weights(convoy, tmp_path):
    write_dataset(tmp_path / "data.h5", (17, 20, 3), train=8, val=4)
    first = new_job(convoy, "vit")
    convoy.train("job.toml", "base", "train.steps=1")
    tuned = new_job(convoy, "vit", "--init", "base")
    assert tuned["networks"]["model"]["layers"][0] == first["networks"]["model"]["layers"][0]
    convoy.train("job.toml", "tuned", "train.steps=1", "train.log_every=1")
    assert len(read_metrics(tmp_path / "tuned", "train")) == 1


@pytest.mark.parametrize(
    ("letters", "length", "steps", "warmup"),
    [(5_000, 64, 270, 27), (1_000_000, 64, 2000, 100), (4_000_000, 128, 2604, 100)],
)
def test_new_fits_the_recipe_to_the_text(convoy, tmp_path, letters, length, steps, warmup):
    (tmp_path / "a.txt").write_text("abcd\n" * (letters // 5))
    convoy("convert", "a.txt", "-o", "data.h5", "--val-fraction", 0)
    job = new_job(convoy, "gpt")
    assert job["task"]["sequence_length"] == length
    assert (job["train"]["steps"], job["optimizer"]["warmup_steps"]) == (steps, warmup)
