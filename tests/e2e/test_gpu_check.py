"""tools/gpu-check, built from its bundle and run on the simulated GPU."""

import json
import os
import re
import subprocess

import pytest
from support import ROOT

BUNDLE = ROOT / "build/gpu-check-bundle"
PRECISIONS = ["fp32", "tf32", "bf16", "fp16"]
WORK = ROOT / "build/gpu-check/simulated"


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


@pytest.fixture
def simulate(gpu, tmp_path):
    """Only its first call builds anything. It asks for `gpu` to be skipped without CUDA."""
    run(ROOT / "tools/gpu-check", "--bundle")

    def call(*arguments, **options):
        command = (ROOT / "tools/gpu-check", "--simulate", *arguments)
        return read_table(run(*command, OUT=str(tmp_path), **options).stdout)

    return call


def test_a_simulated_run_passes_and_claims_no_speed(simulate, tmp_path):
    table = simulate()
    workloads = [
        f"{stage} {job.stem}"
        for job in sorted(ROOT.glob("jobs/bench/*.toml"))
        for stage in ("train", "memory")
    ]
    checks = ["build", "device", *(f"self-test {name}" for name in PRECISIONS), "nccl"]
    assert with_verdict(table, "passed") == checks + workloads
    assert table["speed fashion fp32"] == ("skipped", "a simulated GPU has no speed")
    assert read_table((tmp_path / "summary.txt").read_text()) == table

    records = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert {record["on"] for record in records} == {"simulated GPU"}
    assert not any("samples_per_second" in record for record in records)
    first, second = (record for record in records if record["stage"] == "train fashion")
    assert first["weights_hash"] == second["weights_hash"]
    memory = next(record for record in records if record["stage"] == "memory fashion")
    assert memory["used_after_steps"] - memory["used_after_start"] == memory["arena_bytes"] > 0


def test_it_needs_no_library_but_the_bundle_and_nvidias(simulate):
    simulate("--only", "build")
    assert sum(path.stat().st_size for path in BUNDLE.rglob("*")) < 10 << 20

    for binary in (WORK / "bin/gpu_check", *WORK.glob("lib/convoy/*.so")):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", binary).stdout)
        allowed = r"ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cudart|cublas|cudnn|nccl)\.so"
        assert needed
        assert [name for name in needed if not re.match(allowed, name)] == []

    # This machine has the headers too, and would hide one that the bundle lacks.
    lists = b" ".join(path.read_bytes() for path in [*WORK.rglob("*.d"), *WORK.glob(".ninja_deps")])
    names = rb"spdlog/|fmt/|nlohmann/|toml\+\+/|xxhash|boost/|oneapi/|hdf5|mpi\.h"
    folders = set(re.findall(rb"([^/\s]+)/(?:" + names + rb")", lists))
    assert folders - {b"spdlog"} == {BUNDLE.name.encode()}


def test_a_fault_fails_its_stage_and_later_ones_still_run(simulate):
    only = ("--only", "nccl", "--only", "memory")
    table = simulate(*only, status=1, CONVOY_SIM_FAULT="nccl_corrupt")
    assert with_verdict(table, "FAILED") == ["nccl"]
    assert "arrived damaged" in table["nccl"][1]
    assert table["memory fashion"][0] == "passed"


def test_a_failing_op_fails_and_an_old_card_skips_tf32(simulate):
    fault = {"CONVOY_SIM_FAULT": "illegal_address:clip_scale", "CONVOY_SIM_ARCH": "75"}
    table = simulate("--only", "self-test", status=1, **fault)
    assert with_verdict(table, "FAILED") == ["self-test fp32"]
    assert table["self-test fp16"][0] == "passed"
    for name in ("tf32", "bf16"):
        assert table[f"self-test {name}"] == ("skipped", f"{name} needs sm_80, and this is sm_75")


def test_a_network_that_does_not_learn_fails(simulate):
    simulate("--only", "build")
    job = (ROOT / "jobs/bench/fashion.toml", "small", "train.batch=8", "train.steps=13")
    simulator = str(WORK / "tests/libconvoy_simulator.so")
    program = (WORK / "bin/gpu_check", "train", *job, "optimizer.lr=1e-9")
    assert "must stay finite and halve" in run(*program, status=1, LD_PRELOAD=simulator).stdout


def test_stages_and_the_whole_run_have_time_limits(tmp_path):
    script = """source "$0/tools/common.sh"; source "$0/tools/gpu_check/stages.sh"
        begin_stages "$1" 5 test
        stage hangs 2 limited sleep 60
        stage next 60 limited true
        stage long 60 limited sleep 60
        stage late 60 limited true
        end_stages"""
    table = read_table(run("bash", "-euc", script, ROOT, tmp_path, status=1).stdout)
    assert with_verdict(table, "FAILED") == ["hangs", "long", "late"]
    assert table["hangs"][1] == "timed out after 2 s"
    assert table["late"][1].startswith("not run")


def test_bad_options_are_refused():
    result = run(ROOT / "tools/gpu-check", "--only", "trian", status=2)
    assert "--only takes one of: build" in result.stderr
