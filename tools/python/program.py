"""Runs the convoy that is built in this checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
FASHION = "/usr/share/datasets/fashion-mnist"
MIB = 2**20


def sets(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def convoy(*arguments: object, ranks: int = 1, env: dict[str, str] | None = None) -> Any:
    launcher = ["mpirun", "-np", ranks, "--bind-to", "none"] if ranks > 1 else []
    command = [str(word) for word in (*launcher, ROOT / "build/bin/convoy", *arguments, "--json")]
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | (env or {})
    )
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return json.loads(result.stdout)
