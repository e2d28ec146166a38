"""The planner makes jobs fit: those under jobs/fit, and random ones under random limits.

tools/benchmark-fit trains the heavy ones at their full size.
"""

import random
import re

import pytest
from support import RESERVE, ROOT, allocated, error_lines, outcome, sets, write_dataset

MIB = 2**20
SMALL_CARD = 1_610_285_056
FIT = ROOT / "jobs/fit"


def kinds_of(result):
    return {step["kind"] for step in result["savings"]} - {"reuse", "sharding"}


@pytest.mark.parametrize(
    ("name", "parameters", "kinds"),
    [
        ("dcgan", 6_342_272, set()),
        ("vae", 32_969_091, {"lanes", "graphs", "host_gradients", "host_state", "recomputation"}),
        ("vocabulary", 642_329_728, {"placement"}),
    ],
)
def test_it_fits_a_small_card(convoy, gpu, tmp_path, name, parameters, kinds):
    flags = [FIT / f"{name}.toml", "--gpu-memory", SMALL_CARD]
    plan = convoy.json("plan", *flags, "--site", "slurm")
    assert (plan["fits"], plan["parameters"], kinds_of(plan)) == (True, parameters, kinds)
    assert plan["device_bytes"] <= SMALL_CARD
    if name != "vocabulary":
        # This reserves the arena, and takes no step.
        env = gpu(memory=SMALL_CARD, report=tmp_path / "gpu")
        convoy("bench", *flags, "--loader", "--steps", 1, env=env)
        graphs = plan["device_parts"].get("reserve: CUDA graphs", 0)
        assert allocated(tmp_path / "gpu") + RESERVE + graphs == plan["device_bytes"]


def test_a_run_adapts_to_what_the_card_has_free(convoy, gpu, job, tmp_path):
    settings = ["networks.model.7.units=4000", "train.steps=2", "train.batch=6"]
    ample = convoy.train(job, "ample", *settings, device="cuda", env=gpu())
    free = ample["planned_device_bytes"][0] + 256 * MIB - 10 * MIB
    tight = convoy.train(job, "tight", *settings, device="cuda", env=gpu(memory=free))
    # Its small layers are computed again in less time than streaming as much more state would take.
    assert (kinds_of(ample), kinds_of(tight)) == (set(), {"graphs", "host_state", "recomputation"})
    assert outcome(tight, tmp_path / "tight") == outcome(ample, tmp_path / "ample")
    assert "to fit: part of the optimizer state" in (tmp_path / "tight/train.log").read_text()


def test_a_run_fits_beside_nccls_links(convoy, gpu, job):
    settings = ["networks.model.7.units=4000", "train.steps=2", "train.batch=24"]
    ample = convoy.train(job, "ample", *settings, device="cuda", ranks=2, env=gpu())
    link = 384 * MIB
    free = max(ample["planned_device_bytes"]) + 256 * MIB + link - 2 * MIB
    env = gpu(memory=free, link_memory=link)
    tight = convoy.train(job, "tight", *settings, device="cuda", ranks=2, env=env)
    assert kinds_of(tight) > kinds_of(ample)
    assert tight["weights_hash"] == ample["weights_hash"]


@pytest.mark.parametrize("memory", ["64GiB", "1800MiB"])
def test_more_ram_is_never_the_advice_for_a_small_card(convoy, memory):
    """With little RAM, the planner must not turn the shortage into one of RAM either."""
    flags = ["--gpu-memory", "800MiB", "--memory", memory]
    plan = convoy.json("plan", FIT / "vae.toml", *flags, status=3)
    [shortage] = plan["shortages"]
    assert shortage.startswith("GPU memory")
    assert not re.search("RAM|--memory", str(plan["advice"]))
    least = re.search(r"it fits a GPU with (\d+)MiB", str(plan["advice"]))[1]
    assert convoy.json("plan", FIT / "vae.toml", *flags[2:], "--gpu-memory", f"{least}MiB")["fits"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_large_volume_trains(convoy, precision):
    settings = [f"train.precision={precision}"]
    assert convoy.json("plan", FIT / "volume.toml", *sets(*settings))["fits"]
    settings += ["train.steps=1", "train.batch=1", "train.micro_batch=1"]
    summary = convoy.train(FIT / "volume.toml", "run", *settings, threads=2)
    assert summary["state"] == "done"
    assert summary["peak_rss_bytes"] <= summary["planned_host_bytes"]


@pytest.mark.parametrize("limit", [["--device", "cpu", "--memory"], ["--gpu-memory"]])
def test_a_huge_dense_layer_is_refused_without_allocating_it(convoy, request, limit):
    on_gpu = limit == ["--gpu-memory"]
    flags = [FIT / "flatten.toml", *limit, "12gb"]
    little = ["prlimit", f"--data={1024 * MIB}"]
    plan = convoy.json("plan", *flags, "--site", "slurm", prefix=little, status=3)
    assert plan["shortages"][0].startswith("GPU memory" if on_gpu else "host RAM")
    wanted = r"layer 'hidden' \(dense\) has 14224896000 bytes .* pool first"
    assert re.search(wanted, plan["advice"][1])
    if on_gpu:
        flags += ["--device", "cuda"]
    env = request.getfixturevalue("gpu")(memory="12884901888") if on_gpu else None
    assert re.search(wanted, convoy("train", *flags, env=env, status=3).stderr)


def test_sizes_beyond_64_bits_are_refused(convoy):
    huge = sets("networks.model.hidden.units=1000000000", "networks.model.conv.channels=1000000")
    [line] = error_lines(convoy("plan", FIT / "flatten.toml", *huge, status=2))
    assert "layer 'hidden'" in line
    assert "overflows 64 bits" in line
    wide = sets("networks.model.hidden.units=1000000000", "networks.model.conv.channels=20000")
    assert "layer 'hidden'" in convoy("plan", FIT / "flatten.toml", *wide, status=2).stderr


def test_two_shortages_get_advice_that_covers_both(convoy):
    flags = [FIT / "vae.toml", "--ranks", 2]
    plan = convoy.json("plan", *flags, "--gpu-memory", "1700MiB", "--memory", "4GiB", status=3)
    assert len(plan["shortages"]) == 2
    card, ram = re.search(r"GPU with (\w+) together with --memory (\w+)", str(plan)).groups()
    assert convoy.json("plan", *flags, "--gpu-memory", card, "--memory", ram)["fits"]


def test_a_little_less_memory_takes_only_a_small_step(convoy):
    flags = [FIT / "deep.toml", "--threads", 8, *sets("train.batch=64", "train.micro_batch=8")]
    most = convoy.json("plan", *flags, "--memory", "64GiB")["host_bytes"]
    plan = convoy.json("plan", *flags, "--memory", most - MIB)
    assert 0.5 * most < plan["host_bytes"] < most


def test_a_deep_convnet_recomputes_on_the_same_bits(convoy):
    def plan(*flags):
        return convoy.json("plan", FIT / "deep.toml", "--device", "cpu", "--threads", 2, *flags)

    lean, ample = plan(), plan("--memory", "8GiB")
    assert (kinds_of(lean), kinds_of(ample)) == ({"recomputation"}, set())
    assert 3 * lean["lane_bytes"] <= ample["lane_bytes"]
    assert re.search(
        r"recomputation of \d+ ops +saves \S+ MiB, for \d+% more time",
        convoy("plan", FIT / "deep.toml", "--device", "cpu").stdout,
    )

    settings = ["train.steps=1", "train.batch=8", "train.micro_batch=8"]
    first, second = (
        convoy.train(FIT / "deep.toml", memory, *settings, f"resources.memory={memory}", threads=2)
        for memory in ("8GiB", "200MiB")
    )
    assert (kinds_of(first), kinds_of(second)) == (set(), {"recomputation"})
    assert first["weights_hash"] == second["weights_hash"]
    assert second["peak_rss_bytes"] <= 200 * MIB < first["peak_rss_bytes"]


def test_the_cache_shrinks_before_anything_is_recomputed(convoy, job, tmp_path):
    write_dataset(tmp_path / "small.h5", train=100_000, test=4)
    ample = convoy.train(job, "ample", "train.steps=2")
    limit = ample["planned_host_bytes"] - 20 * MIB
    tight = convoy.train(job, "tight", "train.steps=2", f"resources.memory={limit}")
    assert "cache" in kinds_of(tight)
    assert tight["weights_hash"] == ample["weights_hash"]
    assert tight["peak_rss_bytes"] <= tight["planned_host_bytes"] <= limit


def random_job(dice, folder, side):
    """Stages that keep the image's shape, and read any earlier ones."""
    conv = 'type = "conv", channels = 32, kernel = 1'
    layers = [f'{{ {conv}, name = "s0" }}']
    for stage in range(1, dice.randint(8, 20)):
        pair = f'from = ["s{stage - 1}", "s{dice.randrange(stage)}"]'
        keys = dice.choice(
            [
                f'{conv} }}, {{ type = "batch_norm" }}, {{ type = "relu"',
                f'{conv} }}, {{ type = "tanh"',
                f'type = "add", {pair}',
                f'type = "concat", {pair} }}, {{ {conv}',
                'type = "dropout", p = 0.1',
                'type = "group_norm", groups = 4',
            ]
        )
        layers.append(f'{{ {keys}, name = "s{stage}" }}')
    data = f"{{ synthetic = [{side}, {side}, 3], samples = 24, classes = 200 }}"
    (folder / "random.toml").write_text(f"""
        data = {{ train = {data}, eval = {data} }}
        networks.model.layers = [{", ".join(layers)},
          {{ type = "max_pool", kernel = {side // 4} }}, {{ type = "flatten" }},
          {{ type = "dense", units = {dice.randint(500, 3000)} }}, {{ type = "relu" }},
          {{ type = "dense", units = 200, tile = {dice.choice([64, 256])} }}]
        optimizer = {{ type = "adam", clip_norm = {dice.choice([0.1, 100])} }}
        train = {{ steps = 2, batch = {dice.choice([8, 12, 16])}, micro_batch = 4 }}
    """)
    precision = dice.choice(["fp32", "bf16", "fp16"])
    return folder / "random.toml", f"train.precision={precision}"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(6))
def test_a_plan_that_fits_runs_within_its_limit_on_the_same_bits(
    convoy, tmp_path, request, seed, device
):
    dice = random.Random(f"{seed} {device}")
    on_gpu = device == "cuda"
    gpu = request.getfixturevalue("gpu") if on_gpu else lambda **_: None
    job, precision = random_job(dice, tmp_path, 16 if on_gpu else 64)
    ranks, threads = dice.choice([(1, 2), (1, 3), (2, 2), (3, 1)])
    key, part, sharers = ("gpu_memory", "device", 1) if on_gpu else ("memory", "host", ranks)

    def plan(limit, status):
        flags = ["--device", device, "--ranks", ranks, "--threads", threads]
        settings = sets(precision, f"resources.{key}={limit}")
        return convoy.json("plan", job, *flags, *settings, status=status)

    most, least = (plan(*case)[f"{part}_bytes"] * sharers for case in ((2**34, 0), (1, 3)))
    assert least < most
    limit = dice.choice([least, dice.randrange(least, most), dice.randrange(least, most)])
    planned = plan(limit, 0)
    assert kinds_of(planned)

    ample = convoy.train(job, "ample", precision, device=device, env=gpu())
    tight = convoy.train(
        *(job, "tight", precision, f"resources.{key}={limit}"),
        device=device,
        env=gpu(memory=limit, report=tmp_path / "gpu"),
        ranks=ranks if ranks > 1 else None,
        threads=threads,
    )
    assert tight["savings"] == planned["savings"]
    assert outcome(tight, tmp_path / "tight") == outcome(ample, tmp_path / "ample")
    if on_gpu:
        assert allocated(tmp_path / "gpu") + RESERVE <= limit
    else:
        assert tight["peak_rss_bytes"] * ranks <= limit
