"""The segmentation and regression runs that each release stored still open and resume."""

import json
import shutil

import h5py
import pytest
from store_task_formats import JOBS
from support import FIXTURES, read_metrics

pytestmark = pytest.mark.parametrize("name", JOBS)


@pytest.fixture(params=sorted(FIXTURES.glob("formats/tasks-v*")), ids=lambda path: path.name)
def expected(request, tmp_path, name):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())[name]


def test_a_run_resumes_as_if_unbroken(convoy, expected, tmp_path, name):
    convoy("report", f"runs/{name}", "-o", "report.html")
    assert convoy.train(f"{name}.toml", f"runs/{name}")["starts"] == 2
    losses = [step["loss"] for step in read_metrics(tmp_path / "runs" / name, "train")]
    assert losses == pytest.approx(expected["losses"], rel=1e-4)


def test_its_checkpoint_and_its_export_score_and_predict(convoy, expected, tmp_path, name):
    data = f"{name}.h5:val"
    # Of a job with a crop, the release scored only the middle of each image.
    kept = {"samples": 3} if name == "cropped" else expected["scores"]
    for model in (f"runs/{name}", f"{name}.safetensors"):
        scores = convoy.json("eval", model, "--data", data)
        assert {key: scores[key] for key in kept} == pytest.approx(kept, rel=1e-4)
    convoy("predict", f"{name}.safetensors", data, "-o", "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        assert len(file["names"]) == 3
        if "segment" in JOBS[name][1]:
            assert file["masks"].shape == (3, *JOBS[name][0])
