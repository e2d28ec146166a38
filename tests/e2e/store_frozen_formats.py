"""The fine-tuning project that store_formats.py keeps, whose runs have frozen weights."""

import json

import numpy as np
from support import read_metrics, write_dataset, write_safetensors

JOB = """[data]
train = "data.h5:train"
eval = "data.h5:test"

[networks.model]
layers = [
  {{ type = "flatten" }},
  {{ type = "dense", units = 6, name = "body", {body} }},
  {{ type = "tanh" }},
  {{ type = "dense", units = 4, name = "head" }},
]

[optimizer]
type = "adamw"
lr = 1e-2

[train]
init = "{name}-start.safetensors"
steps = 4
batch = 4
micro_batch = 2
log_every = 1
{train}
"""

# Each job's keys for its first layer, and for [train].
JOBS = {
    "frozen": ("frozen = true", 'precision = "bf16"'),
    "lora": ("lora = 2", "copy_frozen = false"),
}
SHAPES = {"body.weight": (6, 12), "body.bias": (6,), "head.weight": (4, 6), "head.bias": (4,)}


def make_frozen_project(convoy):
    """Leaves each job's run at step 2 of 4, with an export, and what the unbroken run gave."""
    random = np.random.default_rng(0)
    write_dataset(convoy.folder / "data.h5", shape=(2, 2, 3), train=8, test=4)
    expected = {}
    for name, (body, train) in JOBS.items():
        start = {key: random.normal(0, 0.5, shape).astype("f4") for key, shape in SHAPES.items()}
        write_safetensors(convoy.folder / f"{name}-start.safetensors", start)
        job = convoy.folder / f"{name}.toml"
        job.write_text(JOB.format(name=name, body=body, train=train))
        loss = convoy.train(job, f"runs/{name}", "train.steps=2")["eval"]["loss"]
        convoy("export", f"runs/{name}", "-o", f"{name}.safetensors")
        convoy.train(job, f"../unbroken-{name}")
        steps = read_metrics(convoy.folder / f"../unbroken-{name}", "train")
        expected[name] = {"loss": loss, "losses": [step["loss"] for step in steps]}
    (convoy.folder / "expected.json").write_text(json.dumps(expected) + "\n")
