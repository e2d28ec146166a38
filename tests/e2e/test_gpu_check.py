"""tools/gpu-check, run from its bundle on the simulated GPU."""

import fcntl
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import bare_root
import pytest
from conftest import BINARY
from support import ROOT

START = ["unpack", "libraries", "device"]

# The tool unpacks and builds in one place under build/, so these tests must take turns.
in_the_checkout = pytest.mark.xdist_group("gpu-check")


def run(*command, status=0, **env):
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def read_table(text):
    """From each stage to its verdict and note."""
    rows = re.findall(r"^(\S.*?) +(passed|FAILED|skipped) +\d+ s  (.*)$", text, re.MULTILINE)
    return {name: (verdict, note) for name, verdict, note in rows}


def with_verdict(table, verdict):
    return [name for name, row in table.items() if row[0] == verdict]


def only(*stages):
    return [word for stage in stages for word in ("--only", stage)]


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{script}\n")
    path.chmod(0o755)


def run_stages(script, folder, **options):
    """Runs a script that has gpu-check's functions, with the sources as $0 and the folder as $1."""
    start = 'for part in "$0"/tools/{common.sh,gpu_check/*.sh}; do source "$part"; done\n'
    return run("bash", "-euc", start + script, ROOT, folder, **options)


@pytest.fixture(scope="session")
def bundle(testrun_uid):
    """The first worker that needs it packs it, and notes that in the lock file."""
    if not (Path(BINARY).parents[1] / "tests/libconvoy_simulator.so").exists():
        pytest.skip("convoy was built without CUDA")
    note = ROOT / "build/gpu-check-bundle.lock"
    note.parent.mkdir(exist_ok=True)
    with note.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if note.read_text() != testrun_uid:
            run(ROOT / "tools/gpu-check", "--bundle", CONVOY_BINARY=BINARY)
            note.write_text(testrun_uid)
    return ROOT / "build/gpu-check-bundle"


@pytest.fixture
def simulate(bundle, tmp_path):
    def call(*arguments, sources=ROOT, **options):
        command = (sources / "tools/gpu-check", "--simulate", *arguments)
        return read_table(run(*command, OUT=str(tmp_path), **options).stdout)

    return call


@pytest.fixture
def bare(bundle, tmp_path):
    if not bare_root.can_make_one():
        pytest.skip("needs root and iproute2, for a mount and a network namespace")
    yield bare_root.BareRoot(tmp_path / "root")
    shutil.rmtree(tmp_path / "root/convoy")


def simulate_in(bare, *arguments, status=0, **options):
    command = bare.command(
        "/convoy/tools/gpu-check", "--simulate", *arguments, OUT="/out", **options
    )
    result = run(*command, status=status)
    assert "command not found" not in result.stderr
    return read_table(result.stdout)


@pytest.mark.long
def test_it_passes_in_a_bare_root_with_one_card_and_claims_no_speed(bare, bundle):
    assert sum(path.stat().st_size for path in bundle.iterdir()) <= 50 << 20
    table = simulate_in(bare, CONVOY_SIM_DEVICES=1)
    for name in with_verdict(table, "skipped"):
        assert re.match("speed|pytorch|sanitizer|layers small|bits dcgan|conv.* fp32", name), table[
            name
        ]
    kinds = {name.split()[0] for name in with_verdict(table, "passed")}
    assert kinds == {
        *START,
        "self-test",
        "profile",
        "nccl",
        "train",
        "bits",
        "convolutions",
        "attention",
        "memory",
        "layers",
    }
    assert "on 2 ranks over mpi, and predicted 40 of 40" in table["train"][1]

    out = bare.folder / "out"
    assert read_table((out / "summary.txt").read_text()) == table
    assert json.loads((out / "device-profile.json").read_text())["deviceVer"] == 900
    records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert {record["on"] for record in records} == {"simulated GPU"}
    assert not any("seconds" in key or "per_second" in key for record in records for key in record)
    runs = [record for record in records if record.get("step") == 60]
    assert sorted((run["ranks"], run["starts"]) for run in runs) == [(1, 1), (1, 1), (1, 2), (2, 1)]
    assert len({run["weights_hash"] for run in runs}) == 1
    [memory] = [record for record in records if record["stage"] == "memory resnet50"]
    assert memory["planned_gpu_bytes"] > memory["used_gpu_bytes"] >= memory["arena_bytes"] > 0


def as_cuda_13_wheels(name):
    wheel = "cudnn" if "cudnn" in name else "nccl" if "nccl" in name else "cu13"
    return f"site/nvidia/{wheel}/lib/{name}"


def as_wheels_of_another_cuda(name):
    """Laid out as CUDA 12's are."""
    wheel = re.match("lib(cudart|cublas|cudnn|nccl)", name)[1].replace("cudart", "cuda_runtime")
    return f"site/nvidia/{wheel}/lib/" + re.sub(r"\.1\d$", ".11", name)


def test_nvidias_libraries_may_be_wheels(bare):
    write_program(bare.folder / "usr/bin/python3", "echo /site/nvidia")
    table = simulate_in(bare, *only("device"), place=as_wheels_of_another_cuda, status=1)
    assert with_verdict(table, "FAILED") == ["libraries"]
    assert re.search(r"built for CUDA 1\d, and this machine has CUDA 11;", table["libraries"][1])
    assert table["device"] == ("skipped", "the libraries stage failed")

    shutil.rmtree(bare.folder / "site")
    table = simulate_in(bare, *only("device"), place=as_cuda_13_wheels)
    assert with_verdict(table, "passed") == START
    assert table["libraries"][1] == "cuDNN is in /site/nvidia/cudnn/lib"


@pytest.mark.long
@in_the_checkout
def test_wheels_replace_an_installed_cudnn_that_is_too_old(simulate, tmp_path):
    wheel = tmp_path / "site/nvidia/cudnn/lib"
    wheel.mkdir(parents=True)
    for file in bare_root.nvidia_libraries():
        if "cudnn" in file.name:
            (wheel / file.name).symlink_to(file)
    write_program(tmp_path / "python", f"echo {wheel.parents[1]}")
    # The simulated fault makes every cuDNN too old, so the second try fails as well.
    old = {"CONVOY_SIM_FAULT": "cudnn_version", "CONVOY_PYTORCH": str(tmp_path / "python")}
    table = simulate(*only("device"), status=1, **old)
    assert "mismatched library versions" in table["device"][1]
    tries = re.findall(r"LD_LIBRARY_PATH=(\S+)", (tmp_path / "stages.log").read_text())
    assert [str(wheel) in folders for folders in tries] == [False, True]


@pytest.mark.long
@in_the_checkout
def test_rebuilt_plugins_take_the_bundles_place_and_need_only_its_headers(simulate):
    # A message is damaged in the same run, which saves one and shows that they are at work.
    stages = only("profile", "nccl", "train")
    table = simulate("--rebuild", *stages, status=1, CONVOY_SIM_FAULT="nccl_corrupt")
    assert with_verdict(table, "passed") == ["unpack", "build", "libraries", "device", "profile"]
    assert with_verdict(table, "FAILED") == ["nccl", "train"]
    assert "arrived damaged" in table["nccl"][1]

    work = ROOT / "build/gpu-check/simulated"
    for name in ("lib/convoy/libconvoy_cuda.so", "lib/convoy/libconvoy_nccl.so"):
        assert (work / "bundle" / name).read_bytes() == (work / "plugins" / name).read_bytes()

    # This machine has the headers too, and would hide one that the bundle lacks.
    lists = [*work.glob("plugins/**/*.d"), *work.glob("plugins/.ninja_deps")]
    names = rb"spdlog/|fmt/|nlohmann/|toml\+\+/|xxhash|boost/|oneapi/|hdf5|mpi\.h"
    pattern = rb"([^/\s]+/[^/\s]+)/(?:" + names + rb")"
    folders = set(re.findall(pattern, b" ".join(path.read_bytes() for path in lists)))
    assert folders - {b"include/spdlog"} == {b"bundle/include"}


@pytest.mark.long
@in_the_checkout
def test_a_failing_op_and_unplanned_memory_fail_and_an_old_card_skips_bf16(simulate):
    faults = {"FAULT": "illegal_address:clip_scale", "ARCH": "75", "LINK_MEMORY": str(2 << 30)}
    variables = {f"CONVOY_SIM_{name}": value for name, value in faults.items()}
    table = simulate(*only("self-test", "memory"), status=1, **variables)
    assert with_verdict(table, "FAILED") == [
        "self-test fp32",
        "self-test fp16",
        "memory on two ranks",
    ]
    assert re.match(r"\d+ of \d+ cases FAILED; clipping", table["self-test fp32"][1])
    assert table["self-test bf16"] == ("skipped", "bf16 needs sm_80, and this is sm_75")
    assert table["memory resnet50"][0] == "passed"


def test_a_network_that_does_not_learn_and_a_refused_graph_fail(simulate, bundle, tmp_path):
    sources = tmp_path / "sources"
    for name in ("tools", "jobs"):
        shutil.copytree(ROOT / name, sources / name)
    (sources / "build").mkdir()
    (sources / "build" / bundle.name).symlink_to(bundle)
    job = sources / "tools/gpu_check/main.toml"
    job.write_text(re.sub("lr = .*", "lr = 1e-9", job.read_text()))
    stages = only("train", "bits")
    table = simulate(*stages, sources=sources, status=1, CONVOY_SIM_FAULT="no_capture")
    workloads = [f"bits {name}" for name in ("resnet20", "lstm", "gpt", "vit")]
    assert with_verdict(table, "FAILED") == ["train", "bits graphs", *workloads]
    assert "without further CUDA graphs" in table["bits graphs"][1]
    assert re.search("on 2 ranks over nccl.*where 90% must be right", table["train"][1])
    shutil.rmtree(sources)


def test_other_bits_fail(tmp_path):
    script = """begin_stages "$1" 60 test
        weights_hashes=([one-rank]=aa [two-ranks]=ab)
        stage ranks 9 stage_bits_ranks
        end_stages"""
    table = read_table(run_stages(script, tmp_path, status=1).stdout)
    assert table["ranks"] == ("FAILED", "the weights DIFFER on one rank and on two")


def test_speeds_are_set_against_the_goals_and_pytorch_keeps_its_own_libraries(tmp_path):
    figures = '"batch": 256, "parameters": 9'
    write_program(tmp_path / "bin/convoy", f"""echo '{{{figures}, "mean_step_seconds": 5e-2}}'""")
    peer = f"""[[ $1 != -c ]] || exit 0
        [[ ${{LD_LIBRARY_PATH:-}} != *bundled* ]] || exit 9
        [[ $* == *eager* ]] && seconds=0.08 || seconds=0.04
        echo '{{"workload": "resnet50", {figures}, "step_seconds": '$seconds'}}'
        [[ $* != *fp32* ]] || echo '{{"workload": "resnet50", "batch": 64, "parameters": 9}}'"""
    write_program(tmp_path / "python", peer)
    script = """is_simulated() { false; }
        prefix=$1 scratch=$1 library_path=/bundled architecture=90 CONVOY_PYTORCH=$1/python
        begin_stages "$1" 60 test
        set_environment
        stage own 9 stage_speed bf16 resnet50
        stage eager 9 stage_pytorch eager bf16 resnet50
        stage compiled 9 stage_pytorch compiled bf16 resnet50
        stage unlike 9 stage_pytorch eager fp32 resnet50
        end_stages"""
    text = run_stages(script, tmp_path, status=1).stdout
    assert with_verdict(read_table(text), "FAILED") == ["unlike"]
    row = "resnet50 bf16 5120 3200 1.60x (goal 1.50x: met) 6400 0.80x (goal 1.00x: missed)"
    assert row.split() in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("log", "status", "verdict"),
    [
        ("ERROR SUMMARY: 0 errors", 0, "passed"),
        ("ERROR SUMMARY: 1 error", 1, "FAILED"),
        ("", 0, "FAILED"),
        ("Device not supported", 1, "skipped"),
    ],
)
def test_the_sanitizers_log_decides(tmp_path, log, status, verdict):
    write_program(
        tmp_path / "compute-sanitizer", f'echo "{log}" >{tmp_path}/sanitizer.log; exit {status}'
    )
    script = """is_simulated() { false; }
        PATH=$1:$PATH prefix=$1 in_bundle=(env)
        begin_stages "$1" 60 test; stage sanitizer 9 stage_sanitizer; end_stages"""
    table = read_table(run_stages(script, tmp_path, status=int(verdict == "FAILED")).stdout)
    assert table["sanitizer"][0] == verdict


def test_stages_and_the_whole_run_have_time_limits(tmp_path):
    script = """begin_stages "$1" 4 test
        stage hangs 1 limited sleep 60
        stage next 60 limited true
        stage long 60 limited sleep 60
        stage late 60 limited true
        spare_stage spare 60 limited true
        end_stages"""
    table = read_table(run_stages(script, tmp_path, status=1).stdout)
    assert with_verdict(table, "FAILED") == ["hangs", "long", "late"]
    assert table["hangs"][1] == "timed out after 1 s"
    assert table["late"][1].startswith("not run")
    assert with_verdict(table, "skipped") == ["spare"]


def test_a_run_that_is_killed_leaves_its_table(tmp_path):
    script = 'begin_stages "$1" 60 test; stage first 9 true; stage second 9 kill -KILL $$'
    run_stages(script, tmp_path, status=-9)
    assert read_table((tmp_path / "summary.txt").read_text()) == {
        "first": ("passed", ""),
        "second": ("FAILED", "the check was cut off in this stage"),
    }


def test_a_bundle_that_is_too_large_is_not_made(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/noise").write_bytes(os.urandom(2000))
    script = 'most_bundle_bytes=2000; compress_bundle "$1/tree" "$1/bundle"'
    assert "and may have 2000" in run_stages(script, tmp_path, status=1).stderr
    assert not (tmp_path / "bundle").exists()


def test_bad_options_are_refused():
    result = run(ROOT / "tools/gpu-check", "--only", "trian", status=2)
    assert "--only takes one of: build" in result.stderr
