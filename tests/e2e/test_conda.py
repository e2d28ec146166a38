"""How the scripts choose and make a conda environment, with stand-ins for conda, sudo and CMake."""

import os
import shutil
import subprocess

import pytest
from support import ROOT

STAND_INS = {
    "micromamba": """
        echo "$@" >>installs
        while [ "$1" != --prefix ]; do shift; done
        [ ! -e offline ] || { touch "$2/half-written"; exit 1; }""",
    "cmake": '\necho "$CXX $*" >>builds; mkdir -p build; touch build/CMakeCache.txt',
    "sudo": "\nexit 1",
    "apt-get": "\nexit 1",
    "dpkg-query": "\n[ ! -e all-installed ] || echo installed",
    "mpicxx": "",
}


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "tools", folder / "tools")
        for file in ROOT.glob("environment*.yml"):
            shutil.copy(file, folder)
        (folder / "bin").mkdir()
        for name, body in STAND_INS.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh{body}\n")
            (folder / "bin" / name).chmod(0o755)

    def build(self, status=0, **settings):
        """As a user whom sudo refuses. bash takes EUID from its environment."""
        env = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}", "EUID": "1000"}
        env |= {f"CONVOY_{name.upper()}": str(value) for name, value in settings.items()}
        result = subprocess.run(
            ["bash", "-euc", "source tools/common.sh; build convoy"],
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result.stderr

    def calls(self, log):
        path = self.folder / log
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_a_user_without_root_gets_an_environment_once(checkout, tmp_path):
    assert "apt cannot be used" in checkout.build()
    checkout.build()
    [install] = checkout.calls("installs")
    assert {f"{tmp_path}/build-env", "--override-channels", "openmpi=5"} <= set(install)
    assert {call[0] for call in checkout.calls("builds")} == {f"{tmp_path}/build-env/bin/g++"}


def test_libraries_that_are_already_there_are_used(checkout, tmp_path):
    checkout.build(no_install=1)
    (tmp_path / "all-installed").touch()
    checkout.build()
    (tmp_path / "all-installed").unlink()
    (tmp_path / "build/bin").mkdir()
    (tmp_path / "build/bin/convoy").touch(mode=0o755)
    assert "CONVOY_CONDA_PREFIX" in checkout.build(status=1)
    assert not checkout.calls("installs")


def test_the_prefix_and_the_variants_are_remembered(checkout, tmp_path):
    checkout.build()
    checkout.build(conda_prefix="mine", conda_with="cuda,site-mpi")
    assert "-DCONVOY_CUDA=ON" in checkout.calls("builds")[-2]
    checkout.build()
    _, install = checkout.calls("installs")
    assert "cudnn=9.10" in install
    assert "openmpi=5" not in install
    assert checkout.calls("builds")[-1][0] == f"{tmp_path}/mine/bin/g++"
    assert "It takes cuda" in checkout.build(conda_with="rocm", status=1)


def test_a_failed_creation_starts_afresh_and_a_failed_update_loses_nothing(checkout, tmp_path):
    (tmp_path / "offline").touch()
    assert "run this script again" in checkout.build(status=1)
    (tmp_path / "offline").unlink()
    checkout.build()
    assert not (tmp_path / "build-env/half-written").exists()

    (tmp_path / "build-env/kept").touch()
    (tmp_path / "offline").touch()
    checkout.build(conda_with="cuda", status=1)
    (tmp_path / "offline").unlink()
    checkout.build(conda_with="cuda")
    assert len(checkout.calls("installs")) == 4
    assert (tmp_path / "build-env/kept").exists()


def test_the_users_own_folders_are_never_changed(checkout, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis").touch()
    assert "not empty" in checkout.build(conda_prefix="mine", status=1)
    (tmp_path / "mine/conda-meta").mkdir()
    assert "as it is" in checkout.build(conda_prefix="mine")
    assert sorted(os.listdir(tmp_path / "mine")) == ["conda-meta", "thesis"]
    assert not checkout.calls("installs")
