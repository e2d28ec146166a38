"""Stores a tiny project in this build's formats, for test_compatibility.py.

    sudo python3 tests/e2e/store_formats.py tests/fixtures/formats/v3 [project] [tasks] [frozen] ...

A second project, of segmentation and regression, goes into the folder tasks-v3 beside it, one
with frozen weights into frozen-v3, and one of PyTorch modules into modules-v3. Further arguments
choose among the four. The script works in namespaces of its own, so that the files name no real
host or folder.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from conftest import BINARY, Convoy
from fake_pbs import OUT_OF_TIME, FakePbs
from store_frozen_formats import make_frozen_project
from store_module_formats import make_module_project
from store_task_formats import make_task_project
from support import read_metrics, sets

JOB = """format_version = 1

[data]
train = "data.h5:train"
eval = "data.h5:test"
mean = 0.5
std = 0.25
augment = { crop_padding = 1, flip = true }

[networks.model]
layers = [
  { type = "conv", channels = 4, kernel = 3, bias = false },
  { type = "batch_norm" },
  { type = "relu" },
  { type = "flatten" },
  { type = "dropout", p = 0.25 },
  { type = "dense", units = 3, name = "head" },
]

[optimizer]
type = "adam"
lr = 1e-2
schedule = "cosine"
schedule_steps = 8

[train]
steps = 8
batch = 8
micro_batch = 4
seed = 1
log_every = 1
eval_every = 4

[resources]
device = "cpu"
"""
SITE = """format_version = 1
name = "example"
scheduler = "pbspro"
queue = "batch"
successors = "inside"
"""


def make_data(convoy):
    images = np.random.default_rng(0).integers(0, 256, (36, 6, 6, 3), np.uint8)
    np.savez(convoy.folder / "source.npz", images=images, labels=np.arange(36) % 3)
    convoy("convert", "source.npz", "-o", "data.h5", "--test-fraction", 0.25)
    convoy("convert", "source.npz", "-o", "shards.h5", "--max-shard-size", "35kb")


def make_runs(convoy):
    """Leaves a submitted run that is paused at step 5, and a finished sweep."""
    pbs = FakePbs(convoy, "pbspro")
    convoy("train", "tiny.toml", *sets("train.steps=4"))
    convoy("submit", "tiny.toml", "--site", "site.toml", *sets("site.max_jobs=1"))
    pbs.run_next(OUT_OF_TIME)
    convoy("submit", "sweep.toml", "--site", "site.toml")
    pbs.run_next()
    assert not pbs.queue()
    shutil.rmtree(pbs.folder)


def make_project(convoy):
    (convoy.folder / "tiny.toml").write_text(JOB)
    short = JOB.replace("\nsteps = 8", "\nsteps = 2")
    (convoy.folder / "sweep.toml").write_text(short + "\n[sweep]\ntrain.seed = [1, 2]\n")
    (convoy.folder / "site.toml").write_text(SITE)
    make_data(convoy)
    make_runs(convoy)
    losses = {}
    for precision in ("fp32", "fp16", "int8"):
        flags = ["--precision", precision, "--checkpoint", "last"]
        convoy("export", "runs/tiny", "-o", f"{precision}.safetensors", *flags)
        losses[precision] = convoy.json("eval", f"{precision}.safetensors")["loss"]
    convoy.train("tiny.toml", "../unbroken")
    expected = {"losses": losses, "metrics": read_metrics(convoy.folder / "../unbroken")}
    (convoy.folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main():
    if os.getpid() != 1:
        namespaces = ["--mount", "--uts", "--pid", "--mount-proc", "--fork"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, *sys.argv])
    script = """hostname node1; mount -t tmpfs none /srv; mkdir /srv/convoy
                mount --bind "$0" /srv/convoy"""
    subprocess.run(["sh", "-ec", script, Path(BINARY).parents[1]], check=True)
    kept = Path(sys.argv[1])
    for name, make, copy in (
        ("project", make_project, kept),
        ("tasks", make_task_project, kept.with_name(f"tasks-{kept.name}")),
        ("frozen", make_frozen_project, kept.with_name(f"frozen-{kept.name}")),
        ("modules", make_module_project, kept.with_name(f"modules-{kept.name}")),
    ):
        if sys.argv[2:] and name not in sys.argv[2:]:
            continue
        convoy = Convoy(Path("/srv", name))
        convoy.folder.mkdir()
        convoy.binary = "/srv/convoy/bin/convoy"
        make(convoy)
        shutil.copytree(convoy.folder, copy)


if __name__ == "__main__":
    main()
