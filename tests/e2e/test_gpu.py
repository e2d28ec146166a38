"""The unchanged program on the simulated device."""

import json
import re
import shutil
from pathlib import Path

import h5py
import pytest
from support import ROOT, error_lines, read_metrics, read_summary, sets, write_dataset

# By the number of ranks.
SCHEDULES = {1: ["lazy", "eager:0"], 2: ["lazy", "eager:1"], 3: ["eager:0", "eager:2"]}
FASHION_JOB = ROOT / "jobs/fashion.toml"


def reports_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def losses_of(run):
    return [record["loss"] for record in read_metrics(run, "train")]


@pytest.mark.long
def test_fashion_trains_like_the_cpu_on_any_ranks_and_schedule(convoy, gpu, fashion, tmp_path):
    write_dataset(tmp_path / "few.h5", shape=(28, 28, 1), test=20)
    settings = [fashion[0], "data.eval=few.h5", "train.steps=6", "train.log_every=3"]
    settings += ["train.batch=48", "train.micro_batch=8"]
    convoy.train(FASHION_JOB, "cpu", *settings)

    outcomes = set()
    for ranks, schedules in SCHEDULES.items():
        for schedule in schedules:
            run = tmp_path / f"{ranks}-{schedule}"
            env = gpu(schedule=schedule, report=run)
            summary = convoy.train(FASHION_JOB, run, *settings, device="cuda", ranks=ranks, env=env)
            assert (summary["device"], summary["ranks"]) == ("cuda", ranks)
            assert losses_of(run) == pytest.approx(losses_of(tmp_path / "cpu"), rel=1e-3)
            outcomes.add((summary["weights_hash"], (run / "metrics.jsonl").read_text()))

            reports = [report for report in reports_in(run) if "device_allocations" in report]
            allocations = sorted(sum(report["device_allocations"]) for report in reports)
            assert allocations == sorted(summary["planned_device_bytes"])
            assert sorted(report["device"] for report in reports) == list(range(ranks))
            for report in reports:
                assert report["launches_at_last_allocation"] == 0
                assert report["nccl_groups_at_last_allocation"] == ranks - 1
                assert report["tensor_core_convolutions"] == report["tf32_gemms"] == 0
                assert report["nondeterministic_convolutions"] == 0
                assert report["gemms_without_workspace"] == 0
                assert (report["overlapped_groups"] >= 6) == (ranks > 1)
    assert len(outcomes) == 1


# Wide enough for several buckets.
WIDE = ["networks.model.7.units=400", "train.steps=4", "train.checkpoint_every=2"]


def test_transport_idle_ranks_and_debugging_change_nothing(convoy, gpu, job):
    def train(run, *settings, **options):
        return convoy.train(
            job, run, *WIDE, "train.micro_batch=16", *settings, device="cuda", env=gpu(), **options
        )

    alone = train("alone")
    staged = train("staged", "resources.transport=mpi", ranks=2)
    idle = train("idle", ranks=4)
    assert (alone["transport"], staged["transport"], idle["transport"]) == ("none", "mpi", "nccl")
    flags = [word for setting in [*WIDE, "train.micro_batch=16"] for word in ("--set", setting)]
    debugged = convoy(
        "train", job, *flags, "--device", "cuda", "--debug-sync", "--json", ranks=2, env=gpu()
    )
    for other in (staged, idle, json.loads(debugged.stdout)):
        assert (other["weights_hash"], other["eval"]) == (alone["weights_hash"], alone["eval"])


def test_ranks_share_a_gpu_and_its_memory_on_request(convoy, gpu, job):
    free = 3 << 30
    env = gpu(devices=1, memory=free) | {"CONVOY_GPU_SHARING": "1"}
    alone, shared = (
        convoy.train(job, f"on{ranks}", "train.steps=2", device="cuda", ranks=ranks, env=env)
        for ranks in (1, 2)
    )
    assert (shared["transport"], shared["gpu"]["ranks"]) == ("mpi", 2)
    assert shared["weights_hash"] == alone["weights_hash"]
    assert "reserve: NCCL" not in shared["planned_gpu_parts"]

    def bench(*flags, ranks=2, **options):
        return convoy(
            "bench", job, "--device", "cuda", "--steps", 1, *flags, ranks=ranks, **options
        )

    assert "NCCL cannot connect" in bench("--transport", "nccl", env=env, status=2).stderr
    small = env | gpu(memory=400 << 20)
    assert "GPU memory: all processes use" in bench(ranks=1, env=small).stdout
    assert "200.0 MiB free for each rank" in bench(env=small, status=3).stderr


def test_a_run_resumes_on_other_ranks_and_on_the_other_engine(convoy, gpu, job, tmp_path):
    whole = convoy.train(job, "whole", *WIDE, device="cuda", ranks=2, env=gpu())
    for run in ("gpu", "cpu"):
        shutil.copytree(tmp_path / "whole", tmp_path / run)
        (tmp_path / run / "checkpoints/step-4.h5").unlink()
    resumed = convoy.train(job, "gpu", *WIDE, device="cuda", ranks=3, env=gpu(schedule="eager:1"))
    assert resumed["weights_hash"] == whole["weights_hash"]
    on_cpu = convoy.train(job, "cpu", *WIDE)
    assert on_cpu["eval"]["loss"] == pytest.approx(whole["eval"]["loss"], rel=1e-3)
    assert "gpu" not in on_cpu


def test_a_step_makes_no_host_synchronisation_and_uploads_bytes(convoy, gpu, job, tmp_path):
    def report_after(steps):
        run = tmp_path / str(steps)
        settings = [f"train.steps={steps}", "train.log_every=100", "train.eval_every=100"]
        convoy.train(job, run, *settings, device="cuda", env=gpu(report=run))
        [report] = [report for report in reports_in(run) if "launches" in report]
        return report

    short, long = report_after(2), report_after(12)
    assert long["launches"] > short["launches"]
    for key in ("stream_queries", "device_to_host_copies", "pinned_bytes"):
        assert long[key] == short[key], key
    assert long["blocking_synchronisations"] == 0
    pixels = 10 * 48 * 12 * 12 * 3
    assert pixels < long["host_to_device_bytes"] - short["host_to_device_bytes"] < 1.05 * pixels


def test_tf32_is_opt_in(convoy, gpu, job, tmp_path):
    settings = ["train.steps=1", "train.precision=tf32"]
    # For tiny layers cuDNN prefers other engines.
    large = [*settings, "train.batch=16"]
    env = gpu(report=tmp_path / "report") | {"NVIDIA_TF32_OVERRIDE": "0"}
    convoy.train(ROOT / "jobs/bench/fashion.toml", "run", *large, device="cuda", env=env)
    [report] = reports_in(tmp_path / "report")
    assert report["tf32_gemms"] == report["gemms"] > 0
    assert report["tensor_core_convolutions"] > 0

    old = convoy("bench", job, "--device", "cuda", "--set", settings[1], env=gpu(arch=75), status=2)
    assert "needs sm_80" in old.stderr
    assert "the CPU has no tf32" in convoy("bench", job, "--set", settings[1], "--steps", 1).stderr


START_UP_FAILURES = {
    "no driver": ({"fault": "no_driver"}, None, "no NVIDIA driver"),
    "old driver": ({"fault": "old_driver"}, None, "too old: it supports CUDA 11.4.*newer driver$"),
    "stub": ({"fault": "stub_driver"}, None, "stubs folder off LD_LIBRARY_PATH"),
    "no compiler": ({"fault": "no_jit"}, None, "-DCMAKE_CUDA_ARCHITECTURES=90"),
    "volta": ({"arch": 70, "fault": "cudnn_later"}, None, r"\(sm_70\).*cuDNN 9.10 or earlier"),
    "no device": ({"devices": 0}, None, "no GPU is visible"),
    "busy": ({"fault": "busy"}, None, "is busy"),
    "no code": ({"fault": "no_kernel_image"}, None, "-DCMAKE_CUDA_ARCHITECTURES=90"),
    "shared": ({"devices": 2}, 3, "rank 2: ranks 0 and 2 would share one GPU"),
    "cudnn": ({"fault": "cudnn_version"}, None, "mismatched library versions.*loaded cuDNN 9.1.0"),
    "nccl": ({"fault": "nccl_version"}, 2, "mismatched library versions.*NCCL.*loaded 2.10.3"),
}


@pytest.mark.parametrize("name", START_UP_FAILURES)
def test_an_unusable_gpu_is_told_apart_before_any_data_is_read(convoy, gpu, job, tmp_path, name):
    settings, ranks, words = START_UP_FAILURES[name]
    (tmp_path / "small.h5").unlink()
    result = convoy("train", job, "--device", "cuda", ranks=ranks, env=gpu(**settings), status=1)
    [message] = error_lines(result)
    assert re.search(words, message)
    assert not (tmp_path / "runs").exists()


def test_too_little_memory_is_called_gpu_memory(convoy, gpu, job, tmp_path):
    refused = convoy("train", job, "--device", "cuda", env=gpu(memory=2**28), status=3)
    [message] = error_lines(refused)
    assert re.search(r"does not fit in GPU memory: each rank needs .*256.0 MiB free", message)
    assert not re.search("RAM|--memory", refused.stderr.split("error:")[1])
    # Without a plan to fit, the engine's own check speaks.
    doctor = convoy("doctor", "--device", "cuda", env=gpu(memory=2**28), status=1)
    assert re.search("too little free GPU memory.*more RAM will not help", doctor.stdout)
    assert not (tmp_path / "runs").exists()


def test_a_build_without_cuda_says_so(convoy, job, tmp_path):
    (tmp_path / "bin").mkdir()
    convoy.binary = shutil.copy(convoy.binary, tmp_path / "bin")
    assert "built without CUDA" in convoy("train", job, "--device", "cuda", status=1).stderr
    granted = convoy("train", job, "--device", "auto", env={"SLURM_JOB_GPUS": "0"}, status=1).stderr
    assert re.search("built without CUDA.*SLURM_JOB_GPUS=0.*--device cpu", granted)

    (tmp_path / "lib/convoy").mkdir(parents=True)
    (tmp_path / "lib/convoy/libconvoy_cuda.so").write_text("")
    assert (
        "cannot load libconvoy_cuda.so" in convoy("train", job, "--device", "cuda", status=1).stderr
    )


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine without a driver")
def test_without_a_driver_the_same_binary_runs_on_the_cpu_and_says_so(convoy, gpu, job):
    assert "no NVIDIA driver" in convoy("train", job, "--device", "cuda", status=1).stderr
    log = convoy("train", job, "--device", "auto", env={"LD_DEBUG": "files"}).stderr
    assert re.search(
        r"device: cpu .*since this machine has no GPU and the job was granted none", log
    )
    assert "libdnnl" in log
    assert not re.search("libcublas|libcudnn|libnccl|libcudart", log)


def test_auto_takes_a_granted_gpu_and_never_falls_back(convoy, gpu, job):
    granted = {"CUDA_VISIBLE_DEVICES": "0"}
    assert (
        convoy.train(job, "run", "train.steps=1", device="auto", env=gpu() | granted)["device"]
        == "cuda"
    )
    result = convoy("train", job, "--device", "auto", env=gpu(fault="busy") | granted, status=1)
    assert re.search("is busy.*chose CUDA because this job was granted a GPU", result.stderr)


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("cudnn_unsupported", 1, r"workspace of 16.0 MiB: .* [1-9]\d* do not support it"),
        ("cudnn_big_workspace", 1, r"workspace of 16.0 MiB: .* need more \(at least 64.0 GiB\)"),
        ("cudnn_alloc", 3, "too little free GPU memory"),
    ],
)
def test_a_convolution_without_an_algorithm_is_described(convoy, gpu, job, fault, status, words):
    flags = ["--device", "cuda", *sets("train.precision=tf32")]
    [message] = error_lines(convoy("train", job, *flags, env=gpu(fault=fault), status=status))
    assert "layer '0' (conv): the forward pass of a float32 convolution" in message
    assert "input 6x12x12x3, filter 24x3x3x3" in message
    assert re.search(words, message)


def test_debug_sync_pins_an_illegal_access_on_its_layer(convoy, gpu, job):
    env = gpu(fault="illegal_address:tiled_max_pool_gradient")
    [vague] = error_lines(convoy("train", job, "--device", "cuda", env=env, status=1))
    assert "--debug-sync" in vague
    [exact] = error_lines(
        convoy("train", job, "--device", "cuda", "--debug-sync", env=env, status=1)
    )
    assert re.search(r"layer '5' \(pool_gradient\): .*illegal memory access", exact)


def break_dropout_on_rank_1(convoy, folder):
    wrapper = folder / "fault-on-rank-1"
    wrapper.write_text(
        '#!/bin/sh\n[ "$OMPI_COMM_WORLD_RANK" = 1 ] &&'
        " export CONVOY_SIM_FAULT=illegal_address:dropout\n"
        f'exec "{convoy.binary}" "$@"\n'
    )
    wrapper.chmod(0o755)
    convoy.binary = wrapper


def test_debug_sync_names_the_rank_that_faulted(convoy, gpu, job, tmp_path):
    break_dropout_on_rank_1(convoy, tmp_path)
    result = convoy("train", job, "--device", "cuda", "--debug-sync", ranks=2, env=gpu(), status=1)
    [message] = error_lines(result)
    assert "error: rank 1: layer '9' (dropout): " in message


def test_a_fault_on_another_rank_is_not_blamed_on_nccl(convoy, gpu, job, tmp_path):
    break_dropout_on_rank_1(convoy, tmp_path)
    env = gpu() | {"CONVOY_GPU_TIMEOUT": "30s"}
    [message] = error_lines(convoy("train", job, "--device", "cuda", ranks=2, env=env, status=1))
    assert re.search(r"error: rank 1: .*illegal memory access", message)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("nccl_corrupt", "a test message from rank . arrived damaged"),
        ("nccl_hang:5", "did not finish within 5.0s.*--transport mpi"),
        ("nccl_error:5", "NCCL failed while exchanging gradients.*--transport mpi"),
    ],
)
def test_a_failing_nccl_ends_the_job_with_one_message(convoy, gpu, job, fault, words):
    env = gpu(fault=fault) | {"CONVOY_GPU_TIMEOUT": "5s"}
    [message] = error_lines(convoy("train", job, "--device", "cuda", ranks=2, env=env, status=1))
    assert re.search(words, message)


def test_a_rank_ends_although_its_gpu_never_does(convoy, gpu, job):
    env = gpu(fault="hang:dropout") | {"CONVOY_GPU_TIMEOUT": "1s"}
    [message] = error_lines(convoy("train", job, "--device", "cuda", env=env, status=1))
    assert "did not finish within 1.0s" in message


def test_another_error_ends_a_rank_whose_gpu_hangs(convoy, gpu, job, tmp_path):
    with h5py.File(tmp_path / "small.h5", "r+") as file:
        file["train/labels"][96] = 9
    # Unlike train, bench reads that label only once the second step is on the GPU.
    flags = sets("data.shuffle=false", "train.micro_batch=48")
    env = gpu(fault="hang:dropout", hang_after=2) | {"CONVOY_GPU_TIMEOUT": "1s"}
    [message] = error_lines(convoy("bench", job, *flags, "--device", "cuda", env=env, status=2))
    assert "row 96 has the label 9" in message


def test_without_nccl_a_hung_gpu_is_not_blamed_on_it(convoy, gpu, job):
    env = gpu(fault="hang:dropout") | {"CONVOY_GPU_TIMEOUT": "1s"}
    flags = ["--device", "cuda", "--transport", "mpi"]
    [message] = error_lines(convoy("train", job, *flags, ranks=2, env=env, status=1))
    assert "did not finish within 1.0s. If a step" in message


@pytest.mark.parametrize("transport", ["nccl", "mpi"])
def test_rank_0_hears_of_a_failure_while_its_gpu_hangs(convoy, gpu, job, tmp_path, transport):
    break_dropout_on_rank_1(convoy, tmp_path)
    flags = ["--device", "cuda", "--transport", transport, "--run-dir", "run", "--debug-sync"]
    env = gpu(fault="hang:dropout") | {"CONVOY_GPU_TIMEOUT": "30s"}
    convoy("train", job, *flags, ranks=2, env=env, status=1)
    assert re.match("rank 1: .*illegal memory access", read_summary(tmp_path / "run")["error"])


def test_nccl_may_not_be_made_to_block(convoy, gpu, job):
    env = gpu() | {"NCCL_COMM_BLOCKING": "1"}
    [message] = error_lines(convoy("train", job, "--device", "cuda", ranks=2, env=env, status=2))
    assert re.search("NCCL_COMM_BLOCKING=1 .*unset it", message)
