"""The segmentation and regression project that store_formats.py keeps beside its classifier."""

import json

import numpy as np
from support import read_metrics, write_arrays

JOB = """[data]
train = "{name}.h5:train"
eval = "{name}.h5:val"
augment = {{ {augment} }}

[task]
{task}

[networks.model]
layers = [
  {{ type = "conv", channels = 2, kernel = 3, padding = 1 }},
  {{ type = "relu" }},
  {head},
]

[optimizer]
type = "adamw"
lr = 1e-2

[train]
steps = 4
batch = 4
micro_batch = 2
log_every = 1
"""
MAP = '{ type = "conv", channels = 3, kernel = 1 }'
NUMBERS = '{ type = "flatten" }, { type = "dense", units = 3 }'
SEGMENT, REGRESS = 'type = "segment"', 'type = "regress"'

# Each job's sides, task, head and augmentation.
JOBS = {
    "masks": ((6, 5), SEGMENT, MAP, "flip = true, rotation = { degrees = 20 }"),
    "cropped": ((4, 6, 5), f"{SEGMENT}\nignore_index = 255", MAP, "crop = 4, crop_padding = 1"),
    "prices": ((6, 5), REGRESS, NUMBERS, ""),
    "fields": ((6, 5), f'{REGRESS}\nloss = "l1"', MAP, ""),
    "tags": ((6, 5), 'multi_label = true\nclass_weights = "balanced"', NUMBERS, "flip = true"),
}


def make_split(name, rows, random):
    sides = JOBS[name][0]
    extras = {
        "masks": {"masks": random.integers(0, 3, (rows, *sides), np.uint8)},
        "cropped": {"masks": random.choice(np.uint8([0, 1, 2, 255]), (rows, *sides))},
        "prices": {"targets": random.normal(100_000, 100, (rows, 3))},
        "fields": {"targets": random.random((rows, *sides, 3), np.float32)},
        "tags": {"targets": random.integers(0, 2, (rows, 3), np.uint8)},
    }
    return {"images": random.integers(0, 256, (rows, *sides, 1), np.uint8)} | extras[name]


def make_task_project(convoy):
    """Leaves each job's run at step 2 of 4, with an export, and what the unbroken run gave."""
    random = np.random.default_rng(0)
    expected = {}
    for name, (_, task, head, augment) in JOBS.items():
        splits = {"train": make_split(name, 8, random), "val": make_split(name, 3, random)}
        write_arrays(convoy.folder / f"{name}.h5", **splits)
        job = convoy.folder / f"{name}.toml"
        job.write_text(JOB.format(name=name, task=task, head=head, augment=augment))
        scores = convoy.train(job, f"runs/{name}", "train.steps=2")["eval"]
        convoy("export", f"runs/{name}", "-o", f"{name}.safetensors")
        convoy.train(job, f"../unbroken-{name}")
        steps = read_metrics(convoy.folder / f"../unbroken-{name}", "train")
        expected[name] = {"scores": scores, "losses": [step["loss"] for step in steps]}
    (convoy.folder / "expected.json").write_text(json.dumps(expected) + "\n")
