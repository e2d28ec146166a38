"""Partial sums of gradients that wait on the host, on the simulated device."""

from pathlib import Path

import pytest
from support import outcome, sets
from task_cases import prepare

# Both hidden layers are wide enough for a bucket each, and the search may not move them.
WIDE = ["networks.model.7.units=400", "networks.model.head.units=800"]
PINNED = [f"networks.model.{layer}.placement=device" for layer in ("7", "head")]


def least_plan(convoy, job, settings, ranks=1):
    flags = [*sets(*settings), "--device", "cuda", "--ranks", ranks, "--gpu-memory", 1]
    return convoy.json("plan", job, *flags, status=3)


def train_spilling(convoy, job, run, settings, env, ranks=1):
    """With the least memory that the job can have, and so with two copies of the gradients."""
    limit = least_plan(convoy, job, settings, ranks)["device_bytes"]
    settings = [*settings, f"resources.gpu_memory={limit}"]
    options = {"device": "cuda", "env": env, "ranks": ranks if ranks > 1 else None}
    summary = convoy.train(job, run, *settings, **options)
    [text] = [step["text"] for step in summary["savings"] if step["kind"] == "host_gradients"]
    assert text.startswith("at most 2 copies")
    return outcome(summary, Path(job).parent / run)


def test_plan_counts_the_sums_in_both_memories(convoy, job):
    settings = [*WIDE, *PINNED, "train.batch=128", "train.micro_batch=2"]
    least = least_plan(convoy, job, settings)
    flags = [*sets(*settings), "--device", "cuda", "--gpu-memory"]
    copy = least["device_parts"]["gradients"] // 2
    assert least["host_parts"]["host-resident gradients"] >= 5 * copy

    plans = [
        convoy.json("plan", job, *flags, least["device_bytes"] + spare * copy) for spare in (0, 2)
    ]
    assert [plan["device_parts"]["gradients"] > 2 * copy for plan in plans] == [False, True]
    assert plans[0]["seconds"] > plans[1]["seconds"]
    assert (
        "at most 2 copies of the gradients"
        in convoy("plan", job, *flags, least["device_bytes"]).stdout
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_spilling_changes_no_bit(convoy, job, gpu, tmp_path, precision):
    settings = [*WIDE, *PINNED, "train.batch=26", "train.micro_batch=2", "train.steps=2"]
    settings += [f"train.precision={precision}"]
    summary = convoy.train(job, "plain", *settings, device="cuda", env=gpu())
    plain = outcome(summary, tmp_path / "plain")
    # Of 13 micro-batches, each of 2 or 3 ranks has several subtrees.
    for ranks, schedule in [(1, "lazy"), (1, "eager:0"), (3, "lazy"), (2, "eager:1")]:
        env = gpu(schedule=schedule)
        assert train_spilling(convoy, job, f"{ranks}-{schedule[-1]}", settings, env, ranks) == plain


def test_a_run_may_start_and_stop_spilling_when_it_resumes(convoy, job, gpu, tmp_path):
    settings = [*WIDE, PINNED[0], "networks.model.head.placement=host"]
    settings += ["train.batch=32", "train.micro_batch=2", "optimizer.schedule_steps=3"]

    def train(run):
        summary = convoy.train(job, run, *settings, "train.steps=3", device="cuda", env=gpu())
        return summary["weights_hash"]

    train_spilling(convoy, job, "mixed", [*settings, "train.steps=1"], gpu(), ranks=2)
    staged = [*settings, "train.steps=2", "resources.transport=mpi"]
    train_spilling(convoy, job, "mixed", staged, gpu(), ranks=3)
    assert train("mixed") == train("plain")


def test_each_phase_spills_its_own_sums(convoy, gpu, tmp_path):
    job, settings = prepare(tmp_path, "gan_conditional_averaged")
    settings += ["train.batch=16", "train.micro_batch=2", "train.steps=2"]
    summary = convoy.train(job, "plain", *settings, device="cuda", env=gpu())
    plain = outcome(summary, tmp_path / "plain")
    assert train_spilling(convoy, job, "lean", settings, gpu()) == plain
