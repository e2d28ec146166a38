"""Holds tokens, logits, training and exports to Hugging Face's results and to published ones."""

import argparse
import json
import re
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tokenizer_check
import torch
import transformers
from findings import Finding, Findings, run_parts
from huggingface_hub import snapshot_download
from program import convoy, sets

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
VIT = "google/vit-base-patch16-224"
TOLERANCE = 1e-3
LLM_C_LOSSES = [5.270007, 4.059707, 3.375123, 2.800783, 2.315382]
LLM_C_LOSSES += [1.849029, 1.394656, 0.999147, 0.624080, 0.376511]
LLM_C_RECIPE = """
[optimizer]
type = "adamw"
lr = 1e-4
weight_decay = 0.01

[train]
steps = 10
batch = 4
log_every = 1
"""
MOST_NANOGPT_LOSS = 1.91


@dataclass
class Inputs:
    public: Path
    scratch: Path

    @property
    def shakespeare(self) -> Path:
        return self.public / "text/tinyshakespeare.txt"

    def convert(self, source: Path, name: str, *flags: object) -> Path:
        data = self.scratch / f"{name}.h5"
        convoy("convert", source, "-o", data, "--force", *flags)
        return data


def download(model: str) -> Path:
    patterns = ["*.json", "model.safetensors"]
    return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns=["*/*"]))


def new_pretrained(folder: Path, data: Path, *flags: object) -> Path:
    job = data.with_suffix(".toml")
    words = ["--init", folder, "--data", data, "--device", "cpu", "-o", job, "--force"]
    convoy("new", "pretrained", *words, *flags)
    return job


def load_language_model(folder: Path) -> tuple[Any, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def tokens(inputs: Inputs) -> Findings:
    for name in (GPT2, SMOL):
        folder = download(name)
        found = {
            "Tiny Shakespeare": tokenizer_check.compare_text(
                folder, inputs.shakespeare.read_text()
            ),
            "mixed scripts": tokenizer_check.compare_mixed_scripts(folder),
            "every code point": tokenizer_check.compare_code_points(folder),
        }
        for text, result in found.items():
            yield Finding(
                f"{name}, {text}: {result.tokens:,} tokens, {result.difference or 'all equal'}",
                not result.difference,
            )
        for copies in (1, 20):
            source = inputs.scratch / "long.txt"
            source.write_text(inputs.shakespeare.read_text() * copies)
            speed = tokenizer_check.compare_speed(folder, source)
            yield Finding(
                f"{name}, {source.stat().st_size / 1e6:.0f} MB: convert takes {speed.convoy:.2f} s;"
                f" the library {speed.one_string:.2f} s, or {speed.in_batch:.2f} s in passages",
                speed.convoy <= min(speed.one_string, speed.in_batch),
            )


def llm_c(inputs: Inputs) -> Findings:
    """llm.c's test repeats the first batch of 4 x 64 tokens, without dropout."""
    folder = download(GPT2)
    parts = inputs.shakespeare.read_text().split("\n\n")
    source = inputs.scratch / "parts.txt"
    source.write_text("\n\n".join(f"<|endoftext|>{part}" for part in parts))
    with h5py.File(inputs.convert(source, "parts", "--tokenizer", folder)) as file:
        first_batch = file["train/tokens"][: 4 * 64 + 1]
    data = inputs.scratch / "first-batch.h5"
    with h5py.File(data, "w") as file:
        file["train/tokens"] = first_batch

    job = new_pretrained(folder, inputs.scratch / "parts.h5")
    network = re.sub(r"\b(p|dropout) = 0\.1\b", r"\1 = 0", job.read_text().split("[optimizer]")[0])
    job.write_text(f"{network}{LLM_C_RECIPE}init = {json.dumps(str(folder))}\n")
    run = inputs.scratch / "llm-c"
    settings = sets(f"data.train={data}", "task.sequence_length=64")
    convoy("train", job, "--run-dir", run, "--device", "cpu", *settings)
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if line["kind"] == "train"]
    error = max(abs(ours - theirs) for ours, theirs in zip(losses, LLM_C_LOSSES, strict=True))
    yield Finding(
        f"llm.c's ten losses, from {losses[0]:.6f} to {losses[-1]:.6f}, are within {error:.1e}",
        error <= TOLERANCE,
    )


def nanogpt(inputs: Inputs) -> Findings:
    data = inputs.convert(inputs.shakespeare, "characters", "--val-fraction", 0.1)
    job, run = data.with_suffix(".toml"), inputs.scratch / "nanogpt"
    convoy("new", "gpt", "--data", data, "--device", "cpu", "-o", job)
    start = time.perf_counter()
    convoy("train", job, "--run-dir", run, "--device", "cpu")
    seconds = time.perf_counter() - start
    loss = convoy("eval", run, "--checkpoint", "last", "--device", "cpu")["loss"]
    yield Finding(
        f"nanoGPT's recipe reaches {loss:.4f} on the whole last tenth, in {seconds:.0f} s"
        f" (target {MOST_NANOGPT_LOSS})",
        loss <= MOST_NANOGPT_LOSS,
    )


def language_model_logits(inputs: Inputs, name: str) -> Finding:
    """The scores at the end of a long prompt, and at each step after it."""
    folder = download(name)
    job = new_pretrained(folder, inputs.convert(inputs.shakespeare, "text", "--tokenizer", folder))
    prompt, scores = inputs.shakespeare.read_text()[:1000], inputs.scratch / "scores.npy"
    flags = ["--prompt", prompt, "--count", 32, "--temperature", 0, "--scores", scores]
    convoy("sample", folder, "--job", job, "--device", "cpu", *flags)
    ours = np.load(scores)
    model, tokenizer = load_language_model(folder)
    text = tokenizer(prompt)["input_ids"] + ours.argmax(1)[:-1].tolist()
    with torch.no_grad():
        theirs = model(torch.tensor([text])).logits[0, -len(ours) :].numpy()
    error = np.abs(ours - theirs).max()
    return Finding(f"{name}: {ours.size:,} logits are within {error:.1e}", error <= TOLERANCE)


def photographs(inputs: Inputs) -> Path:
    with tarfile.open(inputs.public / "photos/imagenet-samples-200.tar") as files:
        files.extractall(inputs.scratch / "photos", sorted(files, key=str)[:16], filter="data")
    return inputs.scratch / "photos"


def vit_logits(inputs: Inputs) -> Finding:
    folder = download(VIT)
    with h5py.File(inputs.convert(photographs(inputs), "photos", "--size", 224)) as file:
        images = file["train/images"][:]
    data, output = inputs.scratch / "outputs.h5", inputs.scratch / "logits.h5"
    with h5py.File(data, "w") as file:
        file["train/images"] = images
        file["train/labels"] = 999 - np.arange(len(images))  # for a head of 1,000 classes
    job = new_pretrained(folder, data)
    convoy("predict", folder, data, "--job", job, "--device", "cpu", "-o", output)
    with h5py.File(output) as file:
        ours = file["logits"][:]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(
        list(images), return_tensors="pt"
    )
    with torch.no_grad():
        model = transformers.AutoModelForImageClassification.from_pretrained(folder)
        error = np.abs(ours - model(**pixels).logits.numpy()).max()
    return Finding(f"{VIT}: {ours.size:,} logits are within {error:.1e}", error <= TOLERANCE)


def logits(inputs: Inputs) -> Findings:
    yield language_model_logits(inputs, GPT2)
    yield language_model_logits(inputs, SMOL)
    yield vit_logits(inputs)


def greedy_texts(folder: Path, prompts: list[str], count: int) -> list[str]:
    model, tokenizer = load_language_model(folder)
    texts = []
    for prompt in prompts:
        given = tokenizer(prompt, return_tensors="pt")
        drawn = model.generate(**given, max_new_tokens=count, do_sample=False)[0]
        texts.append(tokenizer.decode(drawn, skip_special_tokens=True))
    return texts


def tune_with_lora(inputs: Inputs, name: str) -> Findings:
    folder, source = download(name), inputs.public / "text/instruction-data.json"
    stem = f"lora-{Path(name).name}"
    data = inputs.convert(source, stem, "--tokenizer", folder, "--val-fraction", 0.1)
    job, run = new_pretrained(folder, data, "--lora", 8), inputs.scratch / stem
    start = time.perf_counter()
    summary = convoy("train", job, "--run-dir", run, "--device", "cpu")
    seconds = time.perf_counter() - start
    loss = convoy("eval", run, "--device", "cpu")["loss"]
    size = max(file.stat().st_size for file in (run / "checkpoints").glob("*.h5"))
    yield Finding(
        f"{name} with LoRA: {summary['step']} steps in {seconds:.0f} s give a held-out loss of"
        f" {loss:.3f}, and checkpoints of {size / 2**20:.0f} MiB",
        None,
    )
    exported, count = run.with_name(f"{run.name}-exported"), 40
    convoy("export", run, "--format", "huggingface", "-o", exported)
    records = json.loads(source.read_text())
    prompts = [record["instruction"] for record in records if not record["input"]][-5:]
    flags = ["--count", count, "--temperature", 0, "--device", "cpu"]
    ours = [convoy("sample", run, "--prompt", prompt, *flags)["text"] for prompt in prompts]
    theirs = greedy_texts(exported, [f"{prompt}\n" for prompt in prompts], count)
    equal = sum(one == other for one, other in zip(ours, theirs, strict=True))
    yield Finding(
        f"its export gives the same greedy text for {equal} of {len(ours)} prompts: {ours[0]!r}",
        ours == theirs,
    )


def lora(inputs: Inputs) -> Findings:
    for name in (GPT2, SMOL):
        yield from tune_with_lora(inputs, name)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parser = argparse.ArgumentParser(prog="tools/benchmark-transformers", description=__doc__)
    sys.exit(run_parts(parser, [tokens, llm_c, nanogpt, logits, lora], Inputs))
