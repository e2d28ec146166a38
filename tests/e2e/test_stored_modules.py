"""The runs of PyTorch modules that each release stored still open and resume."""

import json
import shutil

import pytest
from store_module_formats import JOBS
from support import FIXTURES, read_metrics

pytestmark = pytest.mark.parametrize("name", JOBS)


@pytest.fixture(params=sorted(FIXTURES.glob("formats/modules-v*")), ids=lambda path: path.name)
def expected(request, tmp_path, name):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())[name]


def test_a_run_resumes_as_if_unbroken(convoy, expected, tmp_path, name):
    [module] = tmp_path.glob(f"runs/{name}/modules/*.pt2")
    shutil.copyfile(module, tmp_path / f"{name}.pt2")
    assert convoy.train(f"{name}.toml", f"runs/{name}")["starts"] == 2
    losses = [step["loss"] for step in read_metrics(tmp_path / "runs" / name, "train")]
    assert losses == pytest.approx(expected["losses"], rel=1e-4)


def test_a_checkpoint_and_an_export_hold_their_graph(convoy, expected, tmp_path, name):
    shutil.move(tmp_path / f"runs/{name}/checkpoints/step-2.h5", tmp_path)
    shutil.rmtree(tmp_path / "runs")
    for model in ("step-2.h5", f"{name}.safetensors"):
        loss = convoy.json("eval", model, "--data", f"{name}.h5:val")["loss"]
        assert loss == pytest.approx(expected["loss"], rel=1e-4)
