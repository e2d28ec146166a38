"""Layers and blocks that name a network's side inputs."""

from pathlib import Path

import numpy as np
import pytest
from support import read_safetensors
from task_cases import prepare

# It does what a task does with a side input that no layer names.
BLOCK = """
[blocks.hinted]
inputs = ["x", "hint"]
layers = [{ type = "concat", from = ["x", "hint"] }]
"""
GROWING = '  { type = "conv_transpose", channels = 3'


def name_layers(text, joins):
    """Names each layer by its index, and puts `joins[start]` before the one that starts so."""
    lines, index = [], 0
    for line in text.splitlines():
        index = 0 if line.startswith("layers") else index
        if line.startswith("  { type"):
            lines += [layer for start, layer in joins.items() if line.startswith(start)]
            line = line.replace(" },", f', name = "{index}" }},')
            index += 1
        lines.append(line)
    return "\n".join(lines) + BLOCK


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("case", "joins"),
    [
        ("inpaint", {GROWING: '{ type = "hinted", from = ["2", "captions"], name = "join" },'}),
        (
            "gan_conditional_averaged",
            {
                start: '{ type = "hinted", from = ["input", "label"], name = "join" },'
                for start in (
                    '  { type = "conv_transpose", channels = 6',
                    '  { type = "conv", channels = 5',
                )
            },
        ),
    ],
)
def test_naming_an_input_where_it_goes_by_default_gives_the_same_bits(
    convoy, tmp_path, on_device, case, joins
):
    job, settings = prepare(tmp_path, case)
    (tmp_path / "named.toml").write_text(name_layers(Path(job).read_text(), joins))
    plain = convoy.train(job, "plain", *settings, **on_device)
    named = convoy.train("named.toml", "named", *settings, **on_device)
    assert "join.0" in (tmp_path / "named/job.toml").read_text()
    assert (named["weights_hash"], named["eval"]) == (plain["weights_hash"], plain["eval"])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_layers_on_a_side_input_learn_and_resume(convoy, tmp_path, on_device):
    job, settings = prepare(tmp_path, "gan_conditional_averaged")
    layers = """{ type = "dense", units = 2, from = "label", name = "embed" },
                { type = "hinted", from = ["2", "embed"], name = "join" },"""
    (tmp_path / "named.toml").write_text(name_layers(Path(job).read_text(), {GROWING: layers}))
    settings.append("optimizer.schedule_steps=3")

    def train(job, run, steps):
        summary = convoy.train(job, run, *settings, f"train.steps={steps}", **on_device)
        convoy("export", run, "-o", f"{run}{steps}.safetensors")
        return summary["weights_hash"], read_safetensors(tmp_path / f"{run}{steps}.safetensors")

    whole, end = train("named.toml", "whole", 3)
    _, start = train("named.toml", "parts", 1)
    assert train("parts/job.toml", "parts", 3)[0] == whole
    assert end["generator.0.weight"].shape[0] == 6  # The noise alone, without the 3 classes.
    assert end["generator.3.weight"].shape[0] == 6 + 2
    assert not np.array_equal(start["generator.embed.weight"], end["generator.embed.weight"])
    convoy("sample", "whole", "-o", "samples.png")
