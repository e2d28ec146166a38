"""`convoy plan`: its figures against real runs, and its advice against its own verdict."""

import re
import shlex

import h5py
import numpy as np
import pytest
from support import ROOT, error_lines, read_summary, sets

MIB = 2**20
RESNET = ROOT / "jobs/bench/resnet20.toml"


def conv(channels, kernel=3, more=""):
    return f'{{ type = "conv", channels = {channels}, kernel = {kernel}, padding = 1{more} }}'


def dense(units):
    return f'{{ type = "dense", units = {units} }}'


FLATTEN, POOL, NORM = (
    f'{{ type = "{name}" }}' for name in ("flatten", "global_avg_pool", "batch_norm")
)

# Each stresses another part of the footprint: (shape, samples, batch, micro-batch, layers).
EXTREMES = {
    "tiny": ([4, 4, 1], 16, 8, 4, [FLATTEN]),
    "weights": ([32, 32, 3], 16, 8, 2, [FLATTEN, dense(3072)]),
    "activations": ([128, 128, 3], 16, 16, 8, [conv(48), NORM, conv(8, 1), POOL]),
    "volumes": ([24, 24, 24, 1], 8, 8, 4, [conv(32, 5), conv(32, more=", groups = 2"), POOL]),
    "kernels": ([12, 12, 3], 8, 8, 2, [*(conv(8 + i) for i in range(30)), POOL]),
    "window": ([64, 64, 3], 30000, 256, 32, [POOL]),
}


def write_job(folder, name, data=None, shuffle="true"):
    shape, samples, batch, micro_batch, layers = EXTREMES[name]
    data = data or f"{{ synthetic = {shape}, samples = {samples}, classes = 4 }}"
    path = folder / f"{name}.toml"
    path.write_text(f"""
        data = {{ train = {data}, eval = {data}, shuffle = {shuffle} }}
        networks.model.layers = [{", ".join([*layers, dense(4)])}]
        optimizer = {{ type = "adam", lr = 1e-5 }}
        train = {{ steps = 1, batch = {batch}, micro_batch = {micro_batch} }}
        resources.device = "cpu"
    """)
    return path


def check_bounds(convoy, job, ranks, threads):
    planned = convoy.json("plan", job, "--ranks", ranks, "--threads", threads)["host_bytes"]
    for steps in (1, 2):  # The second start resumes.
        summary = convoy.train(job, "run", f"train.steps={steps}", ranks=ranks, threads=threads)
        assert summary["planned_host_bytes"] == planned
        assert summary["peak_rss_bytes"] <= planned <= 1.1 * summary["peak_rss_bytes"] + 64 * MIB


@pytest.mark.parametrize(("ranks", "threads"), [(1, 4), (2, 1)])
@pytest.mark.parametrize("name", EXTREMES)
def test_planned_ram_bounds_the_peak_closely(convoy, tmp_path, name, ranks, threads):
    check_bounds(convoy, write_job(tmp_path, name), ranks, threads)


@pytest.mark.parametrize(("chunk_rows", "shuffle"), [(20, "true"), (400, "false")])
def test_planned_ram_covers_compressed_chunks(convoy, tmp_path, chunk_rows, shuffle):
    """The array is four times the chunk cache, and the shuffle reads a part of every chunk."""
    image = np.random.default_rng(0).integers(0, 2, (3, 64, 64)).astype("f4")
    with h5py.File(tmp_path / "chunks.h5", "w") as file:
        chunks = (chunk_rows, *image.shape)
        images = np.broadcast_to(image, (2800, *image.shape))
        file.create_dataset("train/images", data=images, chunks=chunks, compression=1)
        file["train/labels"] = np.arange(2800) % 4
    check_bounds(convoy, write_job(tmp_path, "window", '"chunks.h5"', shuffle), 1, 1)


def test_the_plan_lists_layers_and_adds_up(convoy, job, tmp_path):
    plan = convoy.json("plan", job, "--set", "train.checkpoint_every=2")
    assert (plan["fits"], plan["device_bytes"], plan["steps"]) == (True, 0, 20)
    assert plan["layers"][3] == {
        "name": "3",
        "type": "conv",
        "shape": [12, 12, 24],
        "parameters": 24 * 24 * 9 + 24,
        "activation_bytes": 6 * 12 * 12 * 24 * 4,
        "flops": pytest.approx(3 * 2 * 6 * 12 * 12 * 24 * 24 * 9, rel=0.02),
    }
    assert sum(layer["parameters"] for layer in plan["layers"]) == plan["parameters"]
    assert sum(plan["host_parts"].values()) == plan["host_bytes"]
    assert any("batch norm sees only 6 samples" in line for line in plan["advice"])
    assert not (tmp_path / "runs").exists()

    convoy.train(job, "run", "train.checkpoint_every=2")
    used = sum(path.stat().st_size for path in (tmp_path / "run").rglob("*.*"))
    assert used <= plan["disk_bytes"] <= 2.5 * used


def test_copies_of_a_block_that_cost_the_same_share_a_row(convoy):
    job = ROOT / "jobs/bench/vit.toml"
    rows = [line.split() for line in convoy("plan", job).stdout.splitlines()]
    [folded] = [row for row in rows if "like" in row]
    assert folded[:5] == ["blocks.1", "to", "blocks.11", "like", "blocks.0"]
    layers = convoy.json("plan", job)["layers"]
    block = sum(layer["parameters"] for layer in layers if layer["name"].startswith("blocks.11."))
    assert int(folded[6]) == 11 * block > 0
    assert not any(row and row[0].startswith("blocks.2.") for row in rows)


def test_the_graph_is_printed_one_node_on_a_line(convoy, job):
    flags = ["plan", job, "--device", "cpu"]
    plain, shown = convoy.json(*flags), convoy.json(*flags, "--graph")
    train, evaluation = shown.pop("programs")
    assert shown == plain
    assert (train["name"], evaluation["name"]) == ("train", "eval")
    assert [feed["name"] for feed in train["feeds"]] == ["%image", "%step_info", "%label"]
    assert {node["pass"] for node in evaluation["nodes"]} == {"forward"}
    [dropout] = [n for n in train["nodes"] if (n["op"], n["pass"]) == ("dropout", "forward")]
    assert dropout["attributes"] == {"p": 0.25}

    text = convoy(*flags, "--graph").stdout
    assert text.endswith(convoy(*flags).stdout)
    assert text.count(") -> ") == len(train["nodes"]) + len(evaluation["nodes"])
    head = r"^  head +%\d+ = dense\(%\d+, head.weight, head.bias\) -> float32\[\d+,4\]$"
    assert len(re.findall(head, text, re.MULTILINE)) == 2


def test_the_printed_graph_has_the_plans_savings(convoy):
    def nodes(job, *flags):
        return convoy.json("plan", job, "--graph", *flags)["programs"][0]["nodes"]

    def repeated_convolutions(*flags):
        found = nodes(ROOT / "jobs/fit/deep.toml", "--device", "cpu", "--threads", 2, *flags)
        return sum((node["op"], node["pass"]) == ("conv", "backward") for node in found)

    assert repeated_convolutions("--memory", "8GiB") == 0 < repeated_convolutions()
    on_gpu = nodes(RESNET, "--device", "cuda", *sets("train.precision=bf16"))
    assert all(node["inputs"][1].endswith(":bfloat16") for node in on_gpu if node["op"] == "conv")


def test_planning_starts_neither_mpi_nor_a_gpu(convoy, job):
    broken_mpi = {"OMPI_MCA_pml": "no-such-component"}
    assert convoy.program(
        "mpirun", "-np", 2, convoy.binary, "bench", job, env=broken_mpi
    ).returncode
    plan = convoy.json("plan", job, "--device", "cuda", "--ranks", 4, env=broken_mpi)
    assert sum(plan["device_parts"].values()) == plan["device_bytes"] > 0
    assert "activations" in plan["device_parts"]
    assert "activations" not in plan["host_parts"]


def test_planned_gpu_memory_holds_what_a_run_allocates(convoy, job, gpu):
    parts = convoy.json("plan", job, "--device", "cuda", "--ranks", 3)["device_parts"]
    summary = convoy.train(job, "run", "train.steps=1", ranks=3, device="cuda", env=gpu())
    own = sum(size for name, size in parts.items() if not name.startswith("reserve"))
    assert own == pytest.approx(max(summary["planned_device_bytes"]), abs=4096)
    refused = convoy("train", job, "--device", "cuda", "--gpu-memory", "100M", env=gpu(), status=3)
    assert "does not fit in GPU memory" in refused.stderr


def test_the_verdict_turns_at_the_planned_size(convoy, job, tmp_path):
    flags = ["--ranks", 2, "--threads", 1, "--memory"]
    size = convoy.json("plan", job, *flags, 1, status=3)["host_bytes"]  # with every saving
    assert convoy.json("plan", job, *flags, 2 * size)["fits"]
    assert not convoy.json("plan", job, *flags, 2 * size - 1, status=3)["fits"]
    refused = convoy("train", job, *flags, 2 * size - 5 * MIB, ranks=2, status=3)
    [line] = error_lines(refused)
    assert "host RAM: a node with 2 ranks" in line
    assert "5.0 MiB more" in line
    assert not (tmp_path / "runs").exists()


def test_train_heeds_the_schedulers_limits(convoy):
    flags = [RESNET, "--device", "cpu", "--threads", 4]
    granted = convoy("train", *flags, env={"SLURM_MEM_PER_NODE": "90"}, status=3)
    assert "90.0 MiB that Slurm granted" in granted.stderr
    limited = convoy("train", *flags, prefix=["prlimit", f"--data={100 * MIB}"], status=3)
    assert "100.0 MiB that ulimit -d allows" in limited.stderr


@pytest.mark.parametrize(
    ("limits", "memory", "kinds"),
    [
        ({"--device": "cpu", "--memory": "300M", "--threads": "2"}, "host RAM", 4),
        ({"--device": "cuda", "--gpu-memory": "1688M"}, "GPU memory", 3),
    ],
)
def test_each_piece_of_advice_makes_the_job_fit(convoy, limits, memory, kinds):
    def plan(changes, status):
        kept = [pair for pair in (limits | {"--ranks": "2"}).items() if pair[0] not in changes]
        flags = [*(word for pair in kept for word in pair), *changes]
        batch = sets("train.batch=512", "train.micro_batch=128")
        return convoy.json("plan", RESNET, *batch, *flags, status=status)

    short = plan([], 3)
    assert short["shortages"][0].startswith(memory)
    assert "'stage1.0.conv1'" in short["advice"][0]
    offers = [re.match(r"it fits with ([^,]*)", line) for line in short["advice"]]
    offers = [shlex.split(offer[1]) for offer in offers if offer]
    assert len(offers) == kinds
    for words in offers:
        assert plan(words, 0)["fits"]
    if memory == "GPU memory":
        assert not re.search("RAM|--memory", str(short["advice"]))


def test_time_is_modelled_until_it_is_measured(convoy, job, tmp_path):
    def plan(*flags):
        return convoy.json("plan", job, "--threads", 1, "--set", "train.steps=100000", *flags)

    slurm = ["--site", "slurm"]
    assert plan()["time_source"] == "model"
    unsaved = [*slurm, *sets("train.select_by=none")]
    slow = plan(*unsaved, *sets("site.rates.cpu_gflops=3", "site.rates.cpu_gbps=1.2"))
    assert slow["seconds"] == pytest.approx(10 * plan(*unsaved)["seconds"], rel=0.01)

    bench = convoy.json("bench", job, "--threads", 1, *slurm)
    measured = plan(*slurm, "--set", "train.seed=5", "--set", "train.eval_every=100000")
    assert measured["time_source"] == "measured"
    stepping = 100000 * bench["mean_step_seconds"]
    assert measured["seconds"] == pytest.approx(stepping + bench["first_step_seconds"], rel=0.02)
    for other in (["--site", "torque"], [*slurm, "--ranks", 2], [*slurm, *sets("train.batch=24")]):
        assert plan(*other)["time_source"] == "model"

    convoy.train(job, "run", ranks=2)
    assert plan(*slurm, "--ranks", 2)["time_source"] == "measured"
    speeds = {
        "cpu, 1 rank of 1 thread": bench["mean_step_seconds"],
        "cpu, 2 ranks of 1 thread": read_summary(tmp_path / "run")["timings"]["step_seconds"],
    }
    lines = convoy("plan", job, *slurm).stdout.splitlines()
    [fastest] = [line for line in lines if line.endswith("fastest")]
    assert min(speeds, key=speeds.get) in fastest
