"""Each job under jobs/ trains on both engines, within its plan."""

import math
import tomllib

import pytest
from support import ROOT, sets

MIB = 2**20
ALL_JOBS = sorted(str(path.relative_to(ROOT / "jobs")) for path in ROOT.glob("jobs/**/*.toml"))
# test_fitting.py has the others.
JOBS = [job for job in ALL_JOBS if not job.startswith("fit/")]
# By the dataset file that a job names: the shape, and the classes, targets or tokens.
DATA = {
    "cifar10": ([32, 32, 3], 10),
    "coco": ([64, 64, 3], 2),
    "fashion": ([28, 28, 1], 10),
    "imagenet": ([40, 40, 3], 1000),
    "imbalanced": ([28, 28, 1], 2),
    "masks": ([8, 8, 8, 1], 2),
    "measures": ([28, 28, 1], 2),
    "modelnet10": ([30, 30, 30, 1], 10),
    "photos": ([64, 64, 3], 2),
    "shakespeare": ([64], 65),
    "signals": ([128, 3], 1),
    "table": ([12], 1),
    "tags": ([28, 28, 1], 4),
    "words": ([32], 500),
}


def small_settings(job):
    source = tomllib.loads((ROOT / "jobs" / job).read_text())["data"]["train"]
    settings = ["train.steps=2", "train.batch=2", "train.micro_batch=2"]
    if isinstance(source, dict):
        return settings
    shape, classes = DATA[source.split("/")[-1].split(".")[0]]
    data = f"{{ synthetic = {shape}, samples = 5, classes = {classes} }}"
    if job in ("resnet18.toml", "resnet50.toml"):
        # Their last batch norms then see two values each, which gives huge gradients.
        settings += ["data.augment.resized_crop.size=32", "optimizer.clip_norm=0.1"]
    return [*settings, f"data.train={data}", f"data.eval={data}"]


@pytest.mark.parametrize("job", JOBS)
def test_it_trains_on_the_cpu_within_its_plan(convoy, job):
    summary = convoy.train(ROOT / "jobs" / job, "run", *small_settings(job), threads=2)
    assert (summary["state"], summary["step"]) == ("done", 2)
    assert math.isfinite(summary.get("eval", {"loss": 0})["loss"])
    peak = summary["peak_rss_bytes"]
    assert peak <= summary["planned_host_bytes"] <= 1.1 * peak + 64 * MIB


@pytest.mark.parametrize("job", JOBS)
def test_it_trains_on_the_simulated_gpu(convoy, gpu, job):
    """The benchmark's workloads take a sample on each of two ranks."""
    settings, ranks = small_settings(job), None
    if job.startswith("bench/"):
        settings, ranks = [*settings, "train.micro_batch=1"], 2
    if job == "bench/gpt.toml":
        settings += ["task.sequence_length=16", "data.train.synthetic=[16]"]
    if job in ("bench/resnet18.toml", "bench/vit.toml"):
        settings.append("data.train.synthetic=[64, 64, 3]")
    options = {"device": "cuda", "env": gpu(), "ranks": ranks}
    summary = convoy.train(ROOT / "jobs" / job, "run", *settings, **options)
    assert (summary["state"], summary["step"], summary["device"]) == ("done", 2, "cuda")


@pytest.mark.parametrize("job", ALL_JOBS)
def test_its_arena_is_within_5_percent_of_what_is_live(convoy, job):
    settings = tomllib.loads((ROOT / "jobs" / job).read_text())
    source = settings["data"]["train"]
    data = []
    if not isinstance(source, dict):
        shape, classes = DATA[source.split("/")[-1].split(".")[0]]
        made_up = f"{{ synthetic = {shape}, samples = 1000, classes = {classes} }}"
        data = [f"data.train={made_up}", f"data.eval={made_up}"]
    own = settings.get("resources", {}).get("device")
    for device in [own] if own else ["cpu", "cuda"]:
        for precision in ("fp32", "bf16"):
            flags = ["--device", device, *sets(*data, f"train.precision={precision}")]
            plan = convoy.json("plan", ROOT / "jobs" / job, "--site", "slurm", *flags)
            assert plan["lane_live_bytes"] <= plan["lane_bytes"] <= 1.05 * plan["lane_live_bytes"]


@pytest.mark.parametrize(
    ("job", "parameters"),
    [
        ("dcgan", 6_342_272),
        ("conv3d", 211_018),
        ("lstm", 876_929),
        ("resnet18", 11_689_512),
        ("gpt", 10_770_816),
        ("vit", 5_717_416),
    ],
)
def test_workloads_have_their_known_sizes(convoy, job, parameters):
    plan = convoy.json("plan", ROOT / f"jobs/bench/{job}.toml")
    assert plan["parameters"] == parameters
    assert sum(layer["parameters"] for layer in plan["layers"]) == parameters
