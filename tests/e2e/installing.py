"""Installs the build under test."""

import subprocess
from pathlib import Path

from conftest import BINARY

BUILD = Path(BINARY).resolve().parents[1]


def cmake(*words, env=None):
    result = subprocess.run(["cmake", *map(str, words)], capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_and_move(folder):
    """Returns the prefix where it ends up."""
    cmake("--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")
