"""Help, the first log lines, the progress bar, bench, and the shipped jobs."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest
from support import ROOT


def two_cores():
    cores = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), cpu)
    if len(cores) < 2:
        pytest.skip("needs two cores")
    return list(cores.values())[:2]


COMMANDS = """convert inspect new plan train site script submit status cancel eval predict sample
    export compare report bench doctor completion""".split()  # noqa: SIM905


def test_each_command_has_help_with_an_example(convoy):
    assert re.findall(r"^  ([a-z]+)  ", convoy("--help").stdout, re.MULTILINE) == COMMANDS
    for command in COMMANDS:
        options, example = convoy(command, "--help").stdout.split("Example:")
        words = example.split(f"convoy {command}")[1].split()
        assert [word for word in words if word.startswith("--") and word not in options] == []


@pytest.mark.parametrize("command", ["convert", "inspect", "train", "bench", "export", "eval"])
def test_a_missing_operand_is_refused(convoy, command):
    assert "takes one" in convoy(command, status=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", ["predict"]),
        ("job-", []),
        ("new resnet", ["resnet18", "resnet50"]),
        ("export run --pre", ["--precision"]),
        ("export run --precision fp", ["fp32", "fp16"]),
        ("submit job.toml --site slurm-q", ["slurm-qos"]),
        ("new resnet18 --data res", []),  # bash then offers files
    ],
)
def test_bash_completes(convoy, typed, offered):
    script = f"""{convoy("completion").stdout}
        COMP_WORDS=(convoy {typed}) COMP_CWORD={len(typed.split())}
        _convoy && echo "${{COMPREPLY[@]}}"
    """
    result = convoy.program("bash", "-c", script)
    assert (result.returncode, result.stdout.split()) == (0, offered)


def test_a_grid_cannot_replace_a_dataset(convoy, job, tmp_path):
    (tmp_path / "other.h5").write_text("precious")
    assert ".png" in convoy("inspect", "small.h5", "--grid", "other.h5", status=2).stderr
    assert (tmp_path / "other.h5").read_text() == "precious"


def test_a_stray_word_is_refused(convoy):
    assert "takes only options" in convoy("completion", "zsh", status=2).stderr
    assert "--device cuda" in convoy("doctor", "cuda", status=2).stderr


def test_a_misspelt_command_gets_a_suggestion(convoy):
    assert "did you mean 'train'" in convoy("trian", status=2).stderr


def test_threads_default_to_the_ranks_share_of_its_cores(convoy, job):
    first, second = two_cores()

    def first_lines(cores, **options):
        flags = ["--steps", 1, "--set", "train.micro_batch=8"]
        result = convoy("bench", job, *flags, prefix=["taskset", "-c", cores], **options)
        return result.stderr.splitlines()

    lines = first_lines(f"{first},{second}")
    assert "device: cpu" in lines[0]
    assert "ranks: 1, threads per rank: 2" in lines[1]
    assert "binding: rank 0 on " in lines[2]
    assert "ranks: 1, threads per rank: 1" in first_lines(second)[1]
    shared = first_lines(f"{first},{second}", ranks=2)
    assert "ranks: 2, threads per rank: 1" in shared[1]
    assert not any("warning" in line for line in lines + shared)


def test_binding_that_leaves_cores_idle_gets_a_warning(convoy, job):
    two_cores()
    log = convoy("bench", job, "--steps", 1, ranks=1, bind="core").stderr
    assert "threads per rank: 1" in log
    assert "warning: mpirun's binding leaves" in log
    assert "--bind-to none" in log


def test_the_progress_bar_stays_out_of_logs(convoy, job, tmp_path):
    assert "training [" not in convoy("train", job, "--run-dir", "batch").stderr
    shown = convoy("train", job, "--run-dir", "shown", ranks=2, env={"CONVOY_PROGRESS": "1"})
    assert "training [" in shown.stderr
    assert "training [" not in (tmp_path / "shown/train.log").read_text()


@pytest.mark.parametrize(("name", "parameters"), [("fashion", 421738), ("resnet20", 272474)])
def test_bench_reports_on_each_workload_and_writes_nothing(convoy, tmp_path, name, parameters):
    flags = ["--steps", 2, "--warmup", 0, "--profile", "--json"]
    result = json.loads(convoy("bench", ROOT / f"jobs/bench/{name}.toml", *flags, ranks=2).stdout)
    assert (result["batch"], result["parameters"], result["ranks"]) == (128, parameters, 2)
    assert result["samples_per_second"] == pytest.approx(128 / result["step_seconds"])
    assert result["first_step_seconds"] > 0
    assert {"conv", "conv_weight_gradient"} <= {row["op"] for row in result["profile"]}
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_the_fashion_job_reaches_its_accuracy_and_keeps_it_in_int8(convoy, fashion):
    summary = convoy.train(ROOT / "jobs/fashion.toml", "run", *fashion, ranks=2)
    assert summary["eval"]["samples"] == 10000
    assert summary["eval"]["accuracy"] >= 0.905

    sizes = [
        convoy.json("export", "run", "-o", f"{name}.safetensors", "--precision", name)["bytes"]
        for name in ("fp32", "int8")
    ]
    assert sizes[1] <= 0.3 * sizes[0]
    rounded = convoy.json("eval", "int8.safetensors")["accuracy"]
    assert rounded == pytest.approx(summary["eval"]["accuracy"], abs=0.005)


@pytest.mark.long
def test_the_cifar_job_learns_from_jpeg_folders(convoy, tmp_path, test_data):
    with tarfile.open(test_data / "photos/cifar10-jpeg.tar.gz", "r|gz") as archive:
        for member in archive:
            # A fifth of the training images, and a tenth of the test images.
            ending = ("0.jpg", "5.jpg") if "/train/" in member.name else "0.jpg"
            if member.name.endswith(ending):
                archive.extract(member, tmp_path)
    convoy("convert", "cifar10", "-o", "cifar.h5")
    settings = ["data.train=cifar.h5:train", "data.eval=cifar.h5:test", "train.epochs=1"]
    summary = convoy.train(ROOT / "jobs/cifar10.toml", "run", *settings, ranks=2)
    assert (summary["step"], summary["eval"]["samples"]) == (78, 1000)
    assert summary["eval"]["accuracy"] > 0.25
