"""The project of PyTorch modules that store_formats.py keeps."""

import json
import shutil

import numpy as np
from support import FIXTURES, read_metrics, read_safetensors, write_dataset

JOB = """[data]
train = "{name}.h5:train"
eval = "{name}.h5:val"

[task]
type = "{task}"

[networks.model]
file = "{name}.pt2"

[optimizer]
type = "sgd"
lr = 0.05
momentum = 0.9

[train]
steps = 4
batch = 8
micro_batch = 4
log_every = 1
"""

# Each job's task, and its module among the fixtures.
JOBS = {
    "classifier": ("classify", "special/job_classifier.pt2"),
    "physics": ("module", "loss_physics.pt2"),
}


def write_data(convoy):
    write_dataset(convoy.folder / "classifier.h5", train=16, val=4)
    cases = read_safetensors(FIXTURES / "loss_cases.safetensors")
    prefix = "loss_physics/data/"
    arrays = {key[len(prefix) :]: value for key, value in cases.items() if key.startswith(prefix)}
    np.savez(convoy.folder / "source.npz", **arrays)
    convoy("convert", "source.npz", "--arrays", "-o", "physics.h5")
    (convoy.folder / "source.npz").unlink()


def make_module_project(convoy):
    """Leaves each job's run at step 2 of 4, with an export, and what the unbroken run gave.

    Only the runs keep the modules' files.
    """
    write_data(convoy)
    expected = {}
    for name, (task, module) in JOBS.items():
        shutil.copyfile(FIXTURES / "modules" / module, convoy.folder / f"{name}.pt2")
        job = convoy.folder / f"{name}.toml"
        job.write_text(JOB.format(name=name, task=task))
        loss = convoy.train(job, f"runs/{name}", "train.steps=2")["eval"]["loss"]
        convoy("export", f"runs/{name}", "-o", f"{name}.safetensors")
        convoy.train(job, f"../unbroken-{name}")
        steps = read_metrics(convoy.folder / f"../unbroken-{name}", "train")
        expected[name] = {"loss": loss, "losses": [step["loss"] for step in steps]}
        (convoy.folder / f"{name}.pt2").unlink()
    (convoy.folder / "expected.json").write_text(json.dumps(expected) + "\n")
