"""The Python package runs the program's commands, and returns what they say."""

import json
import os
import shutil
import signal
import sys
import tomllib
import zipfile

import numpy as np
import pytest
from conftest import BINARY
from endless import QUIET, logged_steps
from fake_pbs import FakePbs
from support import ROOT, checkpoint_steps, read_metrics, read_safetensors, read_summary, wait_for

SHORT = {"train.steps": 4}


def test_from_a_dataset_to_an_export(package, convoy, job, tmp_path):
    made = package.new("fashion", data="small.h5", output=tmp_path / "made.toml", device="cpu")
    assert (tmp_path / "made.toml").read_text() == made["job"]
    assert package.plan(made["file"], set={"train.batch": 16, "train.micro_batch": 8})["fits"]

    result = package.train(job, set=SHORT, threads=1)
    run = result["run"]
    assert result == read_summary(tmp_path / run) | {"run": "runs/small"}
    assert result["weights_hash"] == convoy.train(job, "other", "train.steps=4")["weights_hash"]
    assert package.status(run)["state"] == "done"
    assert package.evaluate(run)["loss"] == result["eval"]["loss"]
    assert len(package.predict(run, "small.h5:test", top=2)["predictions"][52]["classes"]) == 2
    exported = package.export(run, "out.safetensors", precision="fp16", force=False)
    assert read_safetensors(exported["file"])["head.weight"].dtype == np.float16
    assert package.inspect("small.h5") == convoy.json("inspect", "small.h5")


def test_submit_status_and_cancel(package, convoy, job, monkeypatch):
    pbs = FakePbs(convoy, "pbspro")
    monkeypatch.setenv("PATH", convoy.env["PATH"])
    assert "#PBS" in json.dumps(package.submit(job, site="pbspro", ranks=2, dry_run=True))
    assert not pbs.queue()
    run = package.submit(job, site="pbspro")["run"]
    assert pbs.queue()
    assert package.status(run)["state"] == "queued"
    assert package.read_metrics(run) == []
    assert package.cancel(run) == {"cancelled": 1}


@pytest.mark.parametrize("ranks", [None, 2])
def test_names_and_values_stay_data(package, job, tmp_path, ranks):
    data = """-a "b" 'c' \\n $(d) #é.h5"""
    shutil.copy(tmp_path / "small.h5", tmp_path / data)
    shutil.copy(job, tmp_path / "-h")
    settings = SHORT | {
        "name": "007",
        "data.train": {"file": tmp_path / data, "split": "train"},
        "data.mean": np.array([0.25, 0.5, 0.75]),
        "data.augment.flip": False,
        "optimizer.lr": 1e-5,
        "train.seed": np.int64(3),
    }
    result = package.train("-h", set=settings, run_dir="--my run", ranks=ranks, threads=1)
    assert result["ranks"] == (ranks or 1)
    used = tomllib.loads((tmp_path / "--my run/job.toml").read_text())
    assert (used["name"], used["optimizer"]["lr"], used["train"]["seed"]) == ("007", 1e-5, 3)
    assert used["data"]["mean"] == [0.25, 0.5, 0.75]
    assert used["data"]["augment"]["flip"] is False
    assert used["data"]["train"]["file"] == str(tmp_path / data)
    assert package.status(result["run"])["state"] == "done"


@pytest.mark.parametrize("ranks", [None, 2])
def test_an_error_has_the_programs_message(package, convoy, job, monkeypatch, ranks):
    monkeypatch.setenv("CONVOY_PROGRESS", "1")
    with pytest.raises(package.ConvoyError) as caught:
        package.train(job, set={"train.epoch": 1}, ranks=ranks)
    message = convoy.refusal("train", job, "--set", "train.epoch=1").partition("error: ")[2]
    assert str(caught.value).splitlines()[0].split(": ", 1 if ranks else 0)[-1] == message
    assert caught.value.exit_status == 2


def test_an_error_of_several_lines_stays_whole(package, job):
    package.train(job, set=SHORT)
    with pytest.raises(package.ConvoyError, match=r"(?s)optimizer\.lr.*\n.*train\.seed"):
        package.train(job, set=SHORT | {"optimizer.lr": 1.0, "train.seed": 9})
    with pytest.raises(package.ConvoyError, match="has no option --rundir"):
        package.train(job, rundir="run")


def test_an_error_spells_flags_as_keywords(package, job):
    package.new("fashion", data="small.h5", output="made.toml")
    with pytest.raises(package.ConvoyError, match=r"or pass force=True$"):
        package.new("fashion", data="small.h5", output="made.toml")
    package.train(job, set=SHORT)
    with pytest.raises(package.ConvoyError, match=r"\nIn Python, --run-dir is run_dir=\.\.\.$"):
        package.train(job, set=SHORT | {"train.seed": 9})


def test_a_verdict_is_a_result(package, job):
    plan = package.plan(job, memory="1mb")
    assert not plan["fits"]
    assert plan["shortages"]
    with pytest.raises(package.ConvoyError, match="does not fit") as caught:
        package.train(job, memory="1mb")
    assert caught.value.exit_status == 3
    paused = package.train(job, set={"train.steps": 10**6}, walltime="1s", ranks=2)
    assert paused["state"] == "paused"


def test_progress_goes_to_pythons_own_stream(package, job, capsys, monkeypatch):
    """A notebook shows sys.stderr, and not the process's standard error."""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    package.train(job, set=SHORT)
    shown = capsys.readouterr()
    assert "threads per rank" in shown.err
    assert "[#####..." in shown.err
    assert shown.out == ""


def start_endless_script(convoy, ranks):
    script = f"""
import convoy
try:
    convoy.train("small.toml", run_dir="run", ranks={ranks}, threads=1, set="train.steps=1000000")
except KeyboardInterrupt:
    print(convoy.status("run")["state"])
"""
    process = convoy.start_program("setsid", *QUIET, sys.executable, "-c", script)
    wait_for(lambda: logged_steps(convoy) > 0)
    wait_for(lambda: "/1000000" in (convoy.folder / "stderr.txt").read_text())
    return process


@pytest.mark.parametrize("ranks", [None, 2])
def test_ctrl_c_saves_before_it_raises(package, convoy, job, tmp_path, ranks):
    process = start_endless_script(convoy, ranks)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal and Jupyter do.
    assert convoy.finish(process).stdout == "paused\n"
    assert checkpoint_steps(tmp_path / "run")[-1] >= read_metrics(tmp_path / "run")[-1]["step"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_run_pauses_when_python_is_killed(package, convoy, job, tmp_path, ranks):
    start_endless_script(convoy, ranks).kill()
    try:
        wait_for(lambda: package.status("run")["state"] != "running", seconds=60)
        assert read_summary(tmp_path / "run")["state"] == "paused"
    finally:
        package.cancel("run", now=True)


def test_a_missing_or_other_program_says_what_to_do(package, job, tmp_path, monkeypatch):
    def refusal(**flags):
        with pytest.raises(package.ConvoyError) as caught:
            package.train(job, **flags)
        return str(caught.value)

    monkeypatch.setenv("PATH", str(tmp_path))
    assert "mpirun was not found" in refusal(ranks=2)
    monkeypatch.setenv("CONVOY_BINARY", "nowhere/convoy")
    assert "CONVOY_BINARY is nowhere/convoy" in refusal()
    monkeypatch.delenv("CONVOY_BINARY")
    assert "on the PATH, or set CONVOY_BINARY" in refusal()

    stand_in = tmp_path / "convoy"
    stand_in.write_text("#!/bin/sh\necho convoy 0.1.0\n")
    stand_in.chmod(0o755)
    assert f"is convoy {package.__version__}, but {stand_in} is 'convoy 0.1.0'" in refusal()
    stand_in.write_text("#!/bin/sh\necho no libmpi.so >&2; exit 127\n")
    assert "load the modules that it was built with. It said: no libmpi.so" in refusal()
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = train ] && kill -9 $$; exec {BINARY} "$@"\n')
    assert "convoy ended by signal 9" in refusal()


def test_metrics_of_a_run_and_of_a_sweep(package, job, tmp_path):
    run = tmp_path / package.train(job, set=SHORT)["run"]
    whole = read_metrics(run)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 5, "ki')
    assert package.read_metrics(run) == whole
    assert [record["step"] for record in package.read_metrics(run, "eval")] == [4]

    job.write_text(job.read_text() + "[sweep]\ntrain.seed = [1, 2]\n")
    sweep = package.train(job, set=SHORT, run_dir="sweep")
    records = package.read_metrics(sweep["run"])
    points = sorted(point["point"] for point in sweep["points"])
    assert [record.pop("point") for record in records] == [p for p in points for _ in whole]
    assert records[: len(whole)] == whole
    with pytest.raises(FileNotFoundError, match="holds no run"):
        package.read_metrics(tmp_path)


@pytest.mark.long
def test_pip_installs_it_from_a_git_url(package, convoy, job, tmp_path):
    def run(*words, **env):
        result = convoy.program(*words, env={"PYTHONPATH": ""} | env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    hatchling = pytest.importorskip("hatchling")
    sources = tmp_path / "sources"
    shutil.copytree(ROOT / "python", sources / "python")
    shutil.copytree(ROOT / "cmake", sources / "cmake")
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, sources)
    git = ["git", "-C", sources, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy the sources"]):
        run(*git, *words)

    # With no network, pip borrows this Python's hatchling. The environment does not keep it.
    run(sys.executable, "-m", "venv", "venv")
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    builder = os.path.dirname(hatchling.__path__[0])
    run("venv/bin/pip", "install", *offline, f"git+file://{sources}", PYTHONPATH=builder)
    script = """
import importlib.metadata, importlib.util, pydoc, convoy
assert not importlib.util.find_spec("numpy") and not importlib.util.find_spec("torch")
assert "write_dataset" in pydoc.render_doc(convoy) and convoy.plan("small.toml")["fits"]
print("convoy", importlib.metadata.version("convoy"))
"""
    assert run("venv/bin/python", "-c", script) == convoy("--version").stdout

    # A checkout in which the program has been built gives the same wheel.
    (sources / "build/lib").mkdir(parents=True)
    (sources / "build/lib/libconvoy.so").touch()
    run("venv/bin/pip", "wheel", *offline, "--no-deps", sources, PYTHONPATH=builder)
    wheel = zipfile.ZipFile(tmp_path / f"convoy-{package.__version__}-py3-none-any.whl")
    packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    own = {f"convoy/{file.name}" for file in ROOT.glob("python/convoy/*.py")}
    assert packed == own | {"convoy/py.typed"}
