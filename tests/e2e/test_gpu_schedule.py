"""A step's schedule on the simulated device: launches, graphs, lanes, nodes and uploads."""

import json
import re
import shutil

import pytest
from support import ROOT, outcome, sets
from task_cases import prepare

MIB = 2**20
# Two hidden layers that are wide enough for a bucket each.
BUCKETS = ["networks.model.7.units=400", "networks.model.head.units=800", "train.steps=4"]


def reports_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def kinds_of(summary):
    return {step["kind"] for step in summary["savings"]}


def least_gpu_memory(convoy, job, settings):
    flags = [*sets(*settings), "--device", "cuda", "--gpu-memory", 1]
    return convoy.json("plan", job, *flags, status=3)["device_bytes"]


def test_an_update_takes_a_few_launches_for_a_hundred_variables(convoy, gpu, tmp_path):
    def launches_in_a_step(slots):
        settings = ["train.precision=bf16", "optimizer.clip_norm=1", "train.micro_batch=2"]
        flags = [*sets(*settings, f"train.batch={2 * slots}"), "--device", "cuda"]
        counts = []
        for steps in (1, 2):
            folder = tmp_path / f"{slots}-{steps}"
            env = gpu(schedule="dry", report=folder) | {"CONVOY_GPU_GRAPHS": "0"}
            convoy("bench", ROOT / "jobs/bench/resnet20.toml", *flags, "--steps", steps, env=env)
            counts.append(reports_in(folder)[0]["launches"])
        return counts[1] - counts[0]

    # Each slot takes the same launches, and all but one an addition.
    update = 2 * launches_in_a_step(2) - launches_in_a_step(4) + 1
    assert 5 <= update <= 16


@pytest.mark.parametrize(
    ("name", "precision"), [("gan_conditional_averaged", "bf16"), ("frozen_lstm", "fp16")]
)
def test_rounded_weights_follow_every_change(convoy, gpu, tmp_path, name, precision):
    job, settings = prepare(tmp_path, name)
    settings += [f"train.precision={precision}", "train.steps=4", "train.checkpoint_every=2"]

    def train(run, *more, **options):
        summary = convoy.train(job, run, *settings, *more, device="cuda", env=gpu(), **options)
        return kinds_of(summary), outcome(summary, tmp_path / run)

    least = least_gpu_memory(convoy, job, settings)
    lean_kinds, lean = train("lean", f"resources.gpu_memory={least}")
    kinds, ample = train("ample")
    assert lean_kinds - kinds >= {"lanes", "rounding", "graphs"}
    assert ample == lean
    shutil.copytree(tmp_path / "ample", tmp_path / "resumed")
    (tmp_path / "resumed/checkpoints/step-4.h5").unlink()
    assert train("resumed", ranks=2)[1] == lean


def test_lanes_are_given_up_first_as_memory_shrinks(convoy, job):
    flags = [*sets(*BUCKETS, "train.precision=bf16"), "--device", "cuda"]
    plan = convoy.json("plan", job, *flags)
    for lanes in ("2 micro-batches", "1 micro-batch"):
        slower = convoy.json("plan", job, *flags, "--gpu-memory", plan["device_bytes"] - 1)
        assert slower["seconds"] > plan["seconds"]
        assert kinds_of(slower) == {"reuse", "lanes"}
        assert slower["savings"][-1]["text"] == f"{lanes} at a time in place of 4"
        plan = slower


@pytest.mark.parametrize(("name", "ranks"), [("gan", 1), ("lstm", 2)])
def test_graphs_are_recorded_at_the_start_within_the_plan(convoy, gpu, tmp_path, name, ranks):
    job, settings = prepare(tmp_path, name)
    runs = {"off": gpu() | {"CONVOY_GPU_GRAPHS": "0"}, "on": gpu(), "no": gpu(fault="no_capture")}
    hashes, calls = set(), {}
    for run, env in runs.items():
        env |= {"CONVOY_SIM_REPORT": str(tmp_path / f"{run}.reports")}
        summary = convoy.train(
            job, run, *settings, "train.steps=16", device="cuda", ranks=ranks, env=env
        )
        hashes.add(summary["weights_hash"])
        reserve = summary["planned_gpu_parts"].get("reserve: CUDA graphs", 0)
        assert (reserve > 0) == (run != "off")
        for report in reports_in(tmp_path / f"{run}.reports"):
            assert (0 < report["graph_bytes"] <= reserve) == (run == "on")
            assert report["launches_at_last_allocation"] == report["first_calls_beside_nccl"] == 0
            calls[run] = report["launches"] + report["graph_launches"]
    assert len(hashes) == 1
    assert calls["on"] < calls["off"] / 3


def test_a_refused_graph_is_one_warning(convoy, gpu, job):
    log = convoy("bench", job, "--device", "cuda", "--steps", 1, env=gpu(fault="no_capture")).stderr
    assert len(re.findall("going on without further CUDA graphs, since .*recording", log)) == 1


def test_a_bad_choice_of_graphs_is_refused(convoy, job, gpu):
    env = gpu() | {"CONVOY_GPU_GRAPHS": "yes"}
    assert "use 1 or 0" in convoy("bench", job, "--device", "cuda", env=env, status=2).stderr


def test_lanes_keep_the_bits_and_overlap_both_halves_of_the_exchange(convoy, gpu, job, tmp_path):
    """Twelve slots on two ranks, so each has lanes of two slots and lanes of one."""
    settings = [*BUCKETS, "train.precision=bf16", "train.micro_batch=4", "train.log_every=4"]
    least = least_gpu_memory(convoy, job, settings)
    lean = convoy.train(
        job, "lean", *settings, f"resources.gpu_memory={least}", device="cuda", env=gpu()
    )
    for schedule in ("lazy", "eager:0", "eager:1", "eager:3"):
        env = gpu(schedule=schedule, report=tmp_path / f"{schedule}.reports")
        summary = convoy.train(job, schedule, *settings, device="cuda", ranks=2, env=env)
        assert outcome(summary, tmp_path / schedule) == outcome(lean, tmp_path / "lean")
        for report in reports_in(tmp_path / f"{schedule}.reports"):
            # Of three buckets, two are summed beside each step's backward pass, and two are
            # gathered beside the next forward pass, unless the host has waited in between.
            assert report["overlapped_groups"] >= 4 * 2 + 2 * 2


@pytest.mark.parametrize(("ranks", "slots", "share"), [(4, 4, 2 / 3), (3, 3, 1 / 2)])
def test_the_ranks_of_a_node_have_a_communicator_of_their_own(
    convoy, gpu, job, tmp_path, ranks, slots, share
):
    settings = [*BUCKETS, f"train.micro_batch={48 // slots}"]
    alone = convoy.train(job, "alone", *settings, device="cuda", env=gpu())
    wrapper = tmp_path / "two-to-a-node"
    wrapper.write_text(
        "#!/bin/sh\nnode=node$((OMPI_COMM_WORLD_RANK / 2))\n"
        f'NCCL_HOSTID=$node SLURMD_NODENAME=$node exec "{convoy.binary}" "$@"\n'
    )
    wrapper.chmod(0o755)
    convoy.binary = wrapper
    env = gpu(report=tmp_path / "reports")
    spread = convoy.train(job, "spread", *settings, device="cuda", ranks=ranks, env=env)
    assert outcome(spread, tmp_path / "spread") == outcome(alone, tmp_path / "alone")
    assert spread["planned_gpu_parts"]["reserve: NCCL"] == 2 * 700 * MIB

    reports = reports_in(tmp_path / "reports")
    paired = [report for report in reports if report["nccl_communicators"] == 2]
    assert len(paired) == ranks // 2 * 2
    for report in paired:
        within_node = report["first_communicator_bytes"] / report["nccl_bytes_sent"]
        assert within_node == pytest.approx(share, abs=0.02)


def test_a_batch_leaves_from_where_it_was_loaded(convoy, gpu, tmp_path):
    """A staged copy would go in pieces of 4 MiB."""
    job = tmp_path / "flat.toml"
    job.write_text("""
        data.train = { synthetic = [32, 32, 3], samples = 4096, classes = 2 }
        networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 2 }]
        optimizer = { type = "sgd", lr = 0.1 }
        train = { steps = 2, batch = 2048, micro_batch = 2048 }
    """)
    flags = ["--device", "cuda"]
    env = gpu(schedule="dry", report=tmp_path / "reports")
    convoy("bench", job, *flags, "--steps", 1, env=env)
    [report] = reports_in(tmp_path / "reports")
    images = 2048 * 32 * 32 * 3
    assert report["largest_upload_bytes"] == images
    parts = convoy.json("plan", job, *flags)["host_parts"]
    assert 4 * images < report["pinned_bytes"] <= parts["data"] + parts["pinned buffers"]
