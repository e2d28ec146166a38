"""The defaults that depend on the rest of a job."""

import tomllib

import pytest
from support import read_metrics

JOB = """
data.train = { synthetic = [4, 4, 1], samples = 300 }
optimizer.type = "sgd"
train = { steps = 1, batch = 8 }
[networks.model]
layers = [{ type = "batch_norm" }, { type = "flatten" }, { type = "dense", units = 2 }]
"""


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    return "job.toml"


def test_batch_norm_gets_a_micro_batch_that_it_can_learn_with(convoy, tiny, tmp_path):
    def micro_batch(batch, *settings):
        run = f"run-{batch}-{len(settings)}"
        convoy.train(tiny, run, f"train.batch={batch}", *settings)
        return tomllib.loads((tmp_path / run / "job.toml").read_text())["train"]["micro_batch"]

    expected = {74: 37, 67: 67, 259: 37, 100: 25, 6: 6}
    assert {batch: micro_batch(batch) for batch in expected} == expected
    assert micro_batch(74, "networks.model.0.type=relu") == 2
    assert "batch norm sees only 6 samples" in (tmp_path / "run-6-0/train.log").read_text()


@pytest.mark.parametrize(("steps", "points"), [(7, 7), (120, 20)])
def test_a_short_run_logs_enough_points_for_a_curve(convoy, tiny, tmp_path, steps, points):
    convoy.train(tiny, "run", f"train.steps={steps}")
    assert len(read_metrics(tmp_path / "run", "train")) == points
