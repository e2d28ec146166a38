"""Hugging Face folders, in and out. tools/python/huggingface_fixtures.py made the tiny models."""

import json
import shutil
import struct

import h5py
import numpy as np
import pytest
from support import FIXTURES, read_safetensors, sets

MODELS = FIXTURES / "huggingface"
EXPECTED = json.loads((MODELS / "expected.json").read_text())
LANGUAGE_MODELS = ["gpt2", "llama", "qwen2"]


def tensors_in(folder):
    """From all of the folder's shards."""
    shards = map(read_safetensors, folder.glob("*.safetensors"))
    return {name: values for shard in shards for name, values in shard.items()}


def config_in(folder, name="config.json"):
    return json.loads((folder / name).read_text())


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(config_in(folder) | changes))


def download(convoy, name):
    """Puts the model into `base`, and data that suits it into data.h5."""
    folder = convoy.folder / "base"
    shutil.copytree(MODELS / name, folder)
    if name == "vit":
        with h5py.File(convoy.folder / "data.h5", "w") as file:
            images = (np.arange(2 * 8 * 8 * 3) ** 2 % 251).reshape(2, 8, 8, 3).astype("u1")
            file["train/images"] = np.tile(images, (12, 1, 1, 1))
            file["train/labels"] = np.arange(24) % 3
        return folder
    shutil.copy(FIXTURES / "tokenizer/tokenizer.json", folder)
    (convoy.folder / "text.txt").write_text(EXPECTED["text"] * 20)
    convoy("convert", "text.txt", "--tokenizer", folder, "--val-fraction", 0.1, "-o", "data.h5")
    return folder


NEW = ("new", "pretrained", "--init", "base", "--data", "data.h5", "--device", "cpu")


def write_job(convoy, name, *flags):
    folder = download(convoy, name)
    convoy(*NEW, "-o", "job.toml", *flags)
    return folder


def loss_on_window(convoy, name, *model):
    with h5py.File(convoy.folder / "window.h5", "w") as file:
        file["test/tokens"] = np.array(EXPECTED[name]["window"], "i4")
    settings = sets("task.sequence_length=32")
    return convoy.json("eval", *model, "--data", "window.h5", *settings)["loss"]


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_language_model_has_the_loss_and_the_text_of_transformers(convoy, name):
    write_job(convoy, name)
    loss = loss_on_window(convoy, name, "base", "--job", "job.toml")
    assert loss == pytest.approx(EXPECTED[name]["loss"], abs=1e-5)
    flags = ["--prompt", EXPECTED["prompt"], "--count", EXPECTED["drawn"], "--temperature", 0]
    drawn = convoy.json("sample", "base", "--job", "job.toml", *flags)
    assert drawn["text"] == EXPECTED[name]["greedy"]


def predictions_of(convoy, *model):
    convoy("predict", *model, "data.h5", "-o", "predictions.h5", "--force")
    with h5py.File(convoy.folder / "predictions.h5") as file:
        return file["probabilities"][:2]


def test_a_vit_has_the_probabilities_of_transformers(convoy):
    write_job(convoy, "vit")
    found = predictions_of(convoy, "base", "--job", "job.toml")
    np.testing.assert_allclose(found, EXPECTED["vit"]["probabilities"], atol=1e-6)


@pytest.mark.parametrize("name", [*LANGUAGE_MODELS, "vit"])
def test_an_export_after_lora_differs_from_its_base_by_the_adapters_alone(convoy, name):
    base = write_job(convoy, name, "--lora", 2)
    convoy.train("job.toml", "run", "optimizer.lr=0.01", "train.epochs=2")
    convoy("export", "run", "--format", "huggingface", "-o", "tuned")
    tuned = convoy.folder / "tuned"

    before, after = tensors_in(base), tensors_in(tuned)
    assert {key: value.shape for key, value in after.items()} == {
        key: value.shape for key, value in before.items()
    }
    for key, value in before.items():
        change = after[key] - value
        if value.ndim == 2 and any(part.isdigit() for part in key.split(".")):
            rank = np.linalg.matrix_rank(change, tol=1e-5)
            assert 0 < rank <= (6 if "c_attn" in key else 2), key
        elif not key.startswith("classifier"):
            assert not change.any(), key

    if name == "vit":
        assert config_in(tuned, "preprocessor_config.json")["size"] == {"height": 8, "width": 8}
        found = predictions_of(convoy, "run")
    else:
        assert (tuned / "tokenizer.json").read_bytes() == (base / "tokenizer.json").read_bytes()
        found = loss_on_window(convoy, name, "run")
    # A job from the export's own config.json computes what the run does.
    convoy("new", "pretrained", "--init", tuned, "--data", "data.h5", "-o", "again.toml")
    model = (tuned, "--job", "again.toml")
    again = (
        predictions_of(convoy, *model) if name == "vit" else loss_on_window(convoy, name, *model)
    )
    np.testing.assert_allclose(again, found, atol=2e-5)


@pytest.mark.parametrize("template", ["gpt", "llama"])
def test_a_template_that_trained_from_nothing_exports_a_folder(convoy, template):
    download(convoy, "gpt2")
    convoy("new", template, "--data", "data.h5", "--device", "cpu", "-o", "job.toml")
    convoy.train("job.toml", "run", "train.steps=2", "optimizer.warmup_steps=0")
    convoy("export", "run", "--format", "huggingface", "-o", "own")
    own = convoy.folder / "own"
    assert config_in(own, "tokenizer_config.json")["tokenizer_class"] == "PreTrainedTokenizerFast"
    convoy("new", "pretrained", "--init", own, "--data", "data.h5", "-o", "again.toml")
    again = loss_on_window(convoy, "gpt2", own, "--job", "again.toml")
    assert again == pytest.approx(loss_on_window(convoy, "gpt2", "run"), abs=1e-5)


def test_a_regression_is_exported_in_its_targets_own_units(convoy):
    download(convoy, "vit")
    with h5py.File(convoy.folder / "data.h5", "a") as file:
        del file["train/labels"]
        file["train/targets"] = (1000 + 50 * np.sin(np.arange(48))).reshape(24, 2).astype("f4")
    convoy(*NEW, "-o", "job.toml")
    convoy.train("job.toml", "run", "train.epochs=1")
    convoy("export", "run", "--format", "huggingface", "-o", "tuned")
    assert config_in(convoy.folder / "tuned")["problem_type"] == "regression"
    values = []
    for model in (["run"], ["tuned", "--job", "job.toml", *sets("task.standardize=false")]):
        convoy("predict", *model, "data.h5", "-o", "values.h5", "--force")
        with h5py.File(convoy.folder / "values.h5") as file:
            values.append(file["values"][:])
    np.testing.assert_allclose(*values, rtol=1e-5)


def test_a_folder_in_bf16_holds_the_rounded_weights(convoy):
    base = write_job(convoy, "llama", "--lora", 2)
    convoy.train("job.toml", "run", "train.epochs=1")
    convoy("export", "run", "--format", "huggingface", "--precision", "bf16", "-o", "tuned")
    tuned = convoy.folder / "tuned"
    assert config_in(tuned)["torch_dtype"] == "bfloat16"
    assert np.array_equal(tensors_in(tuned)["lm_head.weight"], tensors_in(base)["lm_head.weight"])


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("llama", {"model_type": "gemma"}, "the architecture 'gemma'"),
        ("llama", {"architectures": ["LlamaForQuestionAnswering"]}, "LlamaForQuestionAnswering"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, 'rope_type = "yarn"'),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 2}}, 'type = "linear"'),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        (
            "llama",
            {"model_type": "mistral", "architectures": None, "sliding_window": 8},
            "sliding_window = 8",
        ),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window = true"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"n_head": 3}, "3 heads do not divide"),
        ("vit", {"hidden_act": "quick_gelu"}, 'hidden_act = "quick_gelu"'),
    ],
)
def test_what_convoy_does_not_implement_is_refused_by_name(convoy, name, changes, named):
    change_config(download(convoy, name), **changes)
    message = convoy.refusal(*NEW)
    assert "config.json" in message
    assert named in message


def test_an_incomplete_download_is_explained(convoy):
    folder = download(convoy, "llama")
    shard = folder / "model-00002-of-00003.safetensors"
    shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in convoy.refusal(*NEW)
    shard.unlink()
    assert shard.name in convoy.refusal(*NEW)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "../data.h5"}}))
    assert "is not the name of a file in its folder" in convoy.refusal(*NEW)
    index.unlink()
    assert "save_pretrained()" in convoy.refusal(*NEW)
    (folder / "config.json").unlink()
    assert "config.json" in convoy.refusal(*NEW)
    (folder / "adapter_config.json").write_text("{}")
    assert "merge_and_unload()" in convoy.refusal(*NEW)


def test_data_and_options_that_the_weights_were_not_trained_for_are_refused(convoy):
    write_job(convoy, "llama")
    job = convoy.folder / "job.toml"
    written = job.read_text()
    job.write_text(written.replace("base = 50.0", "base = 10000"))
    assert "the rotary base was 50.0 and is now 10000.0" in convoy("plan", job, status=2).stderr
    job.write_text(written)
    assert "use the template pretrained" in convoy.refusal("new", "llama", *NEW[2:])
    assert "--lora is for" in convoy.refusal("new", "llama", "--data", "data.h5", "--lora", 2)
    convoy("convert", "text.txt", "--val-fraction", 0.1, "-o", "data.h5", "--force")
    assert "--tokenizer base" in convoy.refusal(*NEW)
    assert "other tokens than the model" in convoy("plan", job, status=2).stderr


def test_an_export_replaces_nothing_unasked_and_never_the_base(convoy, job):
    base = write_job(convoy, "gpt2", "--lora", 2)
    convoy.train("job.toml", "run", "train.epochs=1")
    export = ("export", "run", "--format", "huggingface", "-o")
    assert "holds weights that the run needs" in convoy.refusal(*export, base, "--force")
    convoy(*export, "tuned")
    assert "--force" in convoy.refusal(*export, "tuned")
    convoy(*export, "tuned", "--force")

    convoy.train(job, "other", "train.steps=1")
    message = convoy.refusal("export", "other", "--format", "huggingface", "-o", "none")
    assert "is no GPT-2, Llama or ViT" in message
    assert not (convoy.folder / "none").exists()


def test_a_job_with_lora_scores_the_model_that_it_starts_from(convoy):
    write_job(convoy, "llama", "--lora", 2)
    loss = loss_on_window(convoy, "llama", "base", "--job", "job.toml")
    assert loss == pytest.approx(EXPECTED["llama"]["loss"], abs=1e-5)


def test_a_folder_is_not_scored_on_another_tokenizers_text(convoy):
    write_job(convoy, "llama")
    convoy("convert", "text.txt", "-o", "letters.h5")
    message = convoy.refusal("eval", "base", "--job", "job.toml", "--data", "letters.h5")
    assert "--tokenizer base" in message


def save_tensors(folder, tensors):
    entries, content = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        offsets = [len(content), len(content) + values.nbytes]
        entries[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        content += values.tobytes()
    header = json.dumps(entries).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + content)


@pytest.mark.parametrize("stored", ["as the head", "twice", "beside another head"])
def test_a_tied_matrix_is_found_as_transformers_finds_it(convoy, stored):
    folder = download(convoy, "gpt2")
    tensors = tensors_in(folder)
    table = tensors["transformer.wte.weight"]
    is_tied = stored != "beside another head"
    tensors["lm_head.weight"] = table if is_tied else np.zeros_like(table)
    if stored == "as the head":
        del tensors["transformer.wte.weight"]
    save_tensors(folder, tensors)
    convoy(*NEW, "-o", "job.toml")
    assert ('tie = "embedding"' in (convoy.folder / "job.toml").read_text()) == is_tied
    loss = loss_on_window(convoy, "gpt2", "base", "--job", "job.toml")
    expected = EXPECTED["gpt2"]["loss"] if is_tied else np.log(len(table))
    assert loss == pytest.approx(expected, abs=1e-5)


def test_an_export_takes_along_a_tokenizer_that_convoy_cannot_run(convoy):
    base = download(convoy, "llama")
    tokenizer = config_in(base, "tokenizer.json")
    tokenizer["model"]["byte_fallback"] = True
    (base / "tokenizer.json").write_text(json.dumps(tokenizer))
    (base / "tokenizer.model").write_bytes(bytes(range(256)))
    with h5py.File(convoy.folder / "data.h5", "w") as file:
        file["train/tokens"] = np.arange(2100) % 200
    convoy(*NEW, "-o", "job.toml")
    convoy.train("job.toml", "run", "train.epochs=1", "optimizer.warmup_steps=0")
    convoy("export", "run", "--format", "huggingface", "-o", "tuned")
    for name in ("tokenizer.json", "tokenizer.model"):
        assert (convoy.folder / "tuned" / name).read_bytes() == (base / name).read_bytes()


def test_a_second_stage_is_exported_with_the_first_models_settings(convoy):
    base = write_job(convoy, "llama")
    convoy.train("job.toml", "first", "train.epochs=1")
    convoy.train("job.toml", "second", "train.epochs=1", "train.init=first")
    convoy("export", "second", "--format", "huggingface", "-o", "tuned")
    tuned = convoy.folder / "tuned"
    context = "max_position_embeddings"
    assert config_in(tuned)[context] == config_in(base)[context]
    assert config_in(tuned, "generation_config.json") == config_in(base, "generation_config.json")


def test_a_run_with_a_config_in_its_folder_stays_a_run(convoy):
    write_job(convoy, "llama", "--lora", 2)
    convoy.train("job.toml", "run", "train.epochs=1")
    before = convoy.json("eval", "run")
    convoy("export", "run", "--format", "huggingface", "-o", "run", "--force")
    assert convoy.json("eval", "run") == before


def test_a_resume_tells_a_copy_of_its_start_from_a_model_with_the_same_frozen_weights(convoy):
    base = write_job(convoy, "llama")
    settings = ("train.epochs=1", "networks.model.embedding.frozen=true")
    convoy.train("job.toml", "run", *settings)
    convoy("export", "run", "--format", "huggingface", "-o", "tuned")
    again = ("train", "job.toml", "--run-dir", "run")
    assert "train.init" in convoy(*again, *sets(*settings, "train.init=tuned"), status=2).stderr
    shutil.copytree(base, convoy.folder / "copy")
    convoy(*again, *sets(*settings, "train.init=copy"))


def test_checking_a_large_tokenizer_keeps_to_the_planned_memory(convoy):
    folder = write_job(convoy, "gpt2", "--lora", 2)
    # These take as much memory to parse as the merges of a real tokenizer do.
    tokenizer = config_in(folder, "tokenizer.json") | {"unused": [["a", "b"]] * 150_000}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    convoy("convert", "text.txt", "--tokenizer", folder, "-o", "large.h5")
    convoy.train("job.toml", "run", "train.epochs=1", "data.train=large.h5")
    summary = config_in(convoy.folder / "run", "summary.json")
    assert summary["peak_rss_bytes"] <= summary["planned_host_bytes"]
