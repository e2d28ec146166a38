"""A run's learning curves."""

from __future__ import annotations

import json
import pathlib
from typing import Any

from ._arguments import Path, operand


def read_metrics(run: Path, kind: str | None = None) -> list[dict[str, Any]]:
    """A flat record for each logged step and evaluation, as `pandas.DataFrame` takes them.

    `kind` keeps only "train", "eval" or "test". A sweep's records also name their `point`. The run
    may still be training, and the program is not needed.
    """
    if kind not in (None, "train", "eval", "test"):
        raise ValueError(f"kind must be 'train', 'eval' or 'test', found {kind!r}")
    folder = pathlib.Path(operand(run))
    if (folder / "sweep.json").exists():
        files = sorted(folder.glob("*/metrics.jsonl"))
        records = [{"point": file.parent.name, **one} for file in files for one in _read(file)]
    elif (folder / "metrics.jsonl").exists():
        records = _read(folder / "metrics.jsonl")
    elif (folder / "summary.json").exists():
        records = []  # It has not started.
    else:
        raise FileNotFoundError(f"{folder} holds no run; give a run folder, such as runs/fashion")
    return [record for record in records if kind in (None, record["kind"])]


def _read(file: pathlib.Path) -> list[dict[str, Any]]:
    # The last line is still being written unless it has ended.
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]]
