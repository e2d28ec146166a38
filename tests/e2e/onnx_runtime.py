"""Running ONNX files in ONNX Runtime, which .ci/run installs into build/onnxruntime."""

import json
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ROOT

PYTHON = Path(os.environ.get("CONVOY_ONNX_PYTHON", ROOT / "build/onnxruntime/bin/python"))

needs_onnx_runtime = pytest.mark.skipif(
    "CONVOY_ONNX_PYTHON" not in os.environ and not PYTHON.exists(),
    reason="CONVOY_ONNX_PYTHON names no Python with onnx and onnxruntime",
)


def run_files(*files):
    """Returns each file's outputs, and what it says of itself."""
    words = [PYTHON, Path(__file__).with_name("run_onnx.py"), *files]
    result = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    return [
        (
            dict(np.load(file.with_suffix(".out.npz"))),
            json.loads(file.with_suffix(".json").read_text()),
        )
        for file in files
    ]


def as_input(rows):
    """A dataset's rows, as the manual says that the model takes them."""
    white = np.iinfo(rows.dtype).max if rows.dtype.kind == "u" else 1
    return np.moveaxis(rows / white, -1, 1).astype(np.float32)


def assert_like_predict(convoy, run, source, *flags, tolerance=1e-4, **more_inputs):
    """Exports `run`, holds the file to `predict` on FILE.h5:SPLIT, and returns its facts."""
    file = convoy.folder / "model.onnx"
    convoy("export", run, "-o", file, *flags)
    in_fp32 = ["--set", "train.precision=fp32"]
    convoy("predict", run, source, "-o", "out.h5", "--force", "--threads", 1, *in_fp32)
    dataset, split = source.split(":")
    with h5py.File(convoy.folder / dataset) as data:
        rows = data[split]["images"][:]
    np.savez(file.with_suffix(".in.npz"), input=as_input(rows), **more_inputs)
    [(outputs, facts)] = run_files(file)

    with h5py.File(convoy.folder / "out.h5") as predicted:
        for name, shape in facts["outputs"].items():
            assert shape == ["batch", *outputs[name].shape[1:]]
            assert_allclose(outputs[f"{name} alone"], outputs[name][-1:], rtol=1e-4, atol=1e-5)
            found = np.moveaxis(outputs[name], 1, -1)
            if "masks" not in predicted:
                assert_allclose(found, predicted[name][:], rtol=tolerance, atol=tolerance)
                continue
            # predict gives only the likeliest class, which rounding decides where two tie.
            chosen = np.take_along_axis(found, predicted["masks"][:][..., None].astype(int), -1)
            assert_allclose(chosen[..., 0], found.max(-1), rtol=0, atol=tolerance)
    return facts
