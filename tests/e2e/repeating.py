"""Holds a job to one outcome over ranks, threads, recomputation and resumes, within its plan."""

from support import RESERVE, allocated, outcome, sets


def assert_one_outcome(convoy, job, settings, device, on_device):
    folder = convoy.folder

    def plan(*more, status=0):
        flags = ["--device", device, "--threads", 1, *sets(*settings, "train.steps=4", *more)]
        return convoy.json("plan", job, *flags, status=status)

    def train(run, steps, *more, **options):
        if device == "cuda":
            on_device["env"]["CONVOY_SIM_REPORT"] = str(folder / f"gpu{steps}")
        summary = convoy.train(
            job, run, *settings, f"train.steps={steps}", *more, **on_device, **options
        )
        if device == "cpu":
            assert summary["peak_rss_bytes"] <= summary["planned_host_bytes"]
        elif "ranks" not in options:
            assert allocated(folder / f"gpu{steps}") + RESERVE <= plan(*more)["device_bytes"]
        return summary

    whole = outcome(train("whole", 4), folder / "whole")
    train("cut", 1, ranks=3)
    key, size = ("memory", "host_bytes") if device == "cpu" else ("gpu_memory", "device_bytes")
    least = plan(f"resources.{key}=1", status=3)
    tight = train("cut", 3, f"resources.{key}={least[size]}")
    assert "recomputation" in {saving["kind"] for saving in tight["savings"]}
    assert outcome(train("cut", 4, threads=2), folder / "cut") == whole
