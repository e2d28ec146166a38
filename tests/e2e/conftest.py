"""Fixtures that run the real program, alone or under the real mpirun."""

import importlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import pytest
from pictures import save
from real_slurm import Slurm, running_cluster
from support import ROOT, SMALL_JOB, error_lines, sets, write_dataset

BINARY = os.environ.get("CONVOY_BINARY", str(ROOT / "build/bin/convoy"))
LOCAL_RANKS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # Looking for networks and accelerators would take longer than most of these runs do.
    "OMPI_MCA_btl": "self,vader",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}

# A shell ignores Ctrl-C for what it starts in the background, and nohup ignores a hang-up. The
# program would inherit that, but it does not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_modifyitems(items):
    """Starts the long tests first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


class Convoy:
    def __init__(self, folder):
        self.folder = folder
        self.binary = BINARY
        self.prefix = ()
        self.processes = []
        # The user's own site profile and measurements stay out, and so does a job around the tests.
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SLURM_", "PBS_", "CONVOY_MEASUREMENTS"))
        }
        self.env |= LOCAL_RANKS
        self.env |= {"XDG_CONFIG_HOME": f"{folder}.config", "XDG_CACHE_HOME": f"{folder}.cache"}
        # An mpirun that ends removes the folder in which another one may be starting.
        for name in ("OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"):
            self.env[name] = f"{folder}.mpi"

    def start(self, *arguments, ranks=None, bind="none", env=None, prefix=()):
        launcher = ["mpirun", "-np", ranks, "--bind-to", bind] if ranks else []
        return self.start_program(*prefix, *launcher, self.binary, *arguments, env=env)

    def start_program(self, *words, env=None, output=subprocess.PIPE):
        process = subprocess.Popen(
            [str(word) for word in (*self.prefix, *words)],
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
            errors="replace",
        )
        self.processes.append(process)
        return process

    def end_processes(self):
        """A test that fails may leave an endless run, which would slow down all other tests."""
        for process in self.processes:
            process.terminate()
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=300)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *arguments, status=0, **options):
        result = self.finish(self.start(*arguments, **options))
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        """The one message for bad input, which must come within 512 MiB and 20 s of CPU time."""
        caps = ["prlimit", f"--data={512 << 20}", "--cpu=20"]
        result = self(*arguments, status=2, prefix=caps, **options)
        [message] = error_lines(result)
        assert result.stderr.splitlines()[-1] == message
        assert "HDF5-DIAG" not in result.stderr
        return message

    def program(self, *words, env=None):
        """Runs another program, and leaves its exit status to the caller."""
        return self.finish(self.start_program(*words, env=env))

    def train(self, job, run, *settings, threads=1, device="cpu", **options):
        """Returns the run's summary."""
        flags = [*sets(*settings), "--device", device]
        result = self(
            "train", job, "--run-dir", run, "--threads", threads, "--json", *flags, **options
        )
        return json.loads(result.stdout)


@pytest.fixture
def convoy(tmp_path):
    convoy = Convoy(tmp_path)
    yield convoy
    convoy.end_processes()


@pytest.fixture
def package(convoy, monkeypatch):
    """The Python package, which runs the program in the folder and the environment of `convoy`."""
    convoy.env |= {"CONVOY_BINARY": BINARY, "PYTHONPATH": str(ROOT / "python")}
    for name in os.environ.keys() - convoy.env.keys():
        monkeypatch.delenv(name)
    for name, value in convoy.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(convoy.folder)
    monkeypatch.syspath_prepend(ROOT / "python")
    return importlib.import_module("convoy")


@pytest.fixture
def job(tmp_path):
    """A small job with batch norm, dropout, augmentation and clipping, beside its data."""
    write_dataset(tmp_path / "small.h5", train=400, test=53)
    (tmp_path / "small.toml").write_text(SMALL_JOB)
    return tmp_path / "small.toml"


@pytest.fixture
def gpu():
    """gpu(schedule="eager:0", fault=...) is an environment with the simulated device in it."""
    simulator = Path(BINARY).parents[1] / "tests/libconvoy_simulator.so"
    if not simulator.exists():
        pytest.skip("convoy was built without CUDA")

    def environment(**settings):
        own = {f"CONVOY_SIM_{key.upper()}": str(value) for key, value in settings.items()}
        return own | {"LD_PRELOAD": str(simulator)}

    return environment


@pytest.fixture
def on_device(request, device):
    """Options for Convoy.train, in a test with the parameter `device`."""
    return {"device": device, "env": request.getfixturevalue("gpu")() if device == "cuda" else None}


@pytest.fixture
def fault():
    """fault(path="checkpoints", first=3, effect=ENOSPC) is an environment with a failing disk.

    tests/faults/faults.cpp lists the settings. `beside` may be the simulated device's environment.
    """
    library = Path(BINARY).parents[1] / "tests/libconvoy_faults.so"

    def environment(beside=None, **settings):
        own = {f"CONVOY_FAULT_{key.upper()}": str(value) for key, value in settings.items()}
        preload = [str(library), *([beside["LD_PRELOAD"]] if beside else [])]
        own |= {"LD_PRELOAD": ":".join(preload), "CONVOY_RETRY_TIME": "0.05s"}
        return (beside or {}) | own

    return environment


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("slurm")) as inside:
        yield inside


@pytest.fixture
def slurm(convoy, cluster, tmp_path):
    convoy.prefix = [*cluster, "env", f"--chdir={tmp_path}"]
    # The two nodes share a host name, which confuses shared memory.
    convoy.env |= {
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
    slurm = Slurm(convoy)
    yield slurm
    slurm("scancel", "--user=root")
    slurm.drain()


@pytest.fixture(scope="session")
def fashion(tmp_path_factory):
    """The settings that point a job at Fashion-MNIST."""
    source = Path("/usr/share/datasets/fashion-mnist")
    if not source.exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    folder = tmp_path_factory.mktemp("fashion")
    Convoy(folder)("convert", source, "-o", "fashion.h5")
    return [f"data.train={folder}/fashion.h5:train", f"data.eval={folder}/fashion.h5:test"]


@pytest.fixture(scope="session")
def test_data():
    if "CONVOY_TEST_DATA" not in os.environ:
        pytest.skip("CONVOY_TEST_DATA names no folder of public test files")
    return Path(os.environ["CONVOY_TEST_DATA"]).resolve()


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    return folder


@pytest.fixture
def write_table(source):
    """Writes labels.csv, with an image for each of the rows, which lack the first column."""

    def write(headings, rows, delimiter=","):
        lines = [f"file{delimiter}{headings}"]
        for number, row in enumerate(rows):
            save(source / f"i{number:02}.png")
            lines.append(f"i{number:02}.png{delimiter}{row}")
        (source / "labels.csv").write_text("\n".join(lines) + "\n")

    return write


@pytest.fixture
def out(tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    return folder / "data.h5"


@pytest.fixture
def convert_one(convoy, source, out):
    """Converts one image file on its own and returns its pixels."""

    def run(path, *flags):
        (source / "a").mkdir(exist_ok=True)
        shutil.copyfile(path, source / "a/image")
        convoy("convert", source, "-o", out, "--force", *flags)
        with h5py.File(out) as file:
            return file["train/images"][0]

    return run
