"""What each release stored still opens, and what a later one stores is refused.

The folders under tests/fixtures/formats never change. Figures are compared within rounding, since
they may come from another processor.
"""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from fake_pbs import FakePbs
from support import FIXTURES, error_lines, read_metrics, read_safetensors, sets

DATA = ["--data", "data.h5:test"]


@pytest.fixture(params=sorted(FIXTURES.glob("formats/v*")), ids=lambda path: path.name)
def expected(request, tmp_path):
    """Copies a release's project to where convoy runs."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def close_to(records):
    return [pytest.approx(record, rel=1e-4) for record in records]


@pytest.mark.usefixtures("expected")
def test_datasets_give_their_rows(convoy, tmp_path):
    assert (tmp_path / "shards.train-00001.h5").exists()
    convoy("convert", "source.npz", "-o", "fresh.h5")
    stored, fresh = (
        convoy.train("tiny.toml", name, f"data.train={name}.h5", f"data.eval={name}.h5")
        for name in ("shards", "fresh")
    )
    assert (stored["weights_hash"], stored["eval"]) == (fresh["weights_hash"], fresh["eval"])


def test_a_job_file_means_the_same(convoy, expected, tmp_path):
    convoy.train("tiny.toml", "fresh")
    assert read_metrics(tmp_path / "fresh") == close_to(expected["metrics"])


@pytest.mark.parametrize("job", ["tiny.toml", "runs/tiny/job.toml"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_paused_run_resumes(convoy, expected, tmp_path, job, on_device):
    moved = [f"data.train={tmp_path}/data.h5:train", f"data.eval={tmp_path}/data.h5:test"]
    earlier = read_metrics(tmp_path / "runs/tiny")
    summary = convoy.train(job, "runs/tiny", *moved, ranks=2, **on_device)
    assert (summary["state"], summary["starts"]) == ("done", 3)
    assert (
        "resuming from runs/tiny/checkpoints/step-5"
        in (tmp_path / "runs/tiny/train.log").read_text()
    )
    assert read_metrics(tmp_path / "runs/tiny")[: len(earlier)] == earlier
    assert read_metrics(tmp_path / "runs/tiny") == close_to(expected["metrics"])
    with h5py.File(tmp_path / "runs/tiny/checkpoints/step-8.h5") as file:
        assert json.loads(file.attrs["inputs"])["legacy_decoding"]


@pytest.mark.usefixtures("expected")
def test_submitted_runs_are_described_and_submitted_again(convoy, tmp_path):
    pbs = FakePbs(convoy, "pbspro")
    assert convoy.json("status", "runs/tiny")["step"] == 5
    assert convoy.json("status", "runs/sweep")["counts"] == {"done": 2}
    convoy("report", "runs/tiny", "-o", "tiny.html")
    assert "<svg" in (tmp_path / "tiny.html").read_text()
    convoy("submit", "tiny.toml", "--site", "site.toml")
    convoy("submit", "sweep.toml", "--site", "site.toml", *sets("train.steps=3"))
    assert (pbs.run_next(), pbs.run_next()) == ([0], [0, 0])
    assert convoy.json("status", "runs/tiny")["step"] == 8
    assert [point["step"] for point in convoy.json("status", "runs/sweep")["points"]] == [3, 3]


def test_checkpoints_and_exports_score_as_they_did(convoy, expected, tmp_path):
    losses = {f"{name}.safetensors": loss for name, loss in expected["losses"].items()}
    losses["runs/tiny/checkpoints/step-5.h5"] = expected["losses"]["fp32"]
    for model, loss in losses.items():
        assert convoy.json("eval", model, *DATA)["loss"] == pytest.approx(loss, rel=1e-4)
    convoy("export", "runs/tiny", "-o", "again.safetensors", "--checkpoint", "last")
    again = read_safetensors(tmp_path / "again.safetensors")
    for name, tensor in read_safetensors(tmp_path / "fp32.safetensors").items():
        assert np.array_equal(tensor, again[name])


def raise_version(path):
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 9
        return
    content, count = re.subn(
        rb'(format_version"? ?[:=] ?"?)\d', rb"\g<1>9", path.read_bytes(), count=1
    )
    assert count == 1
    path.write_bytes(content)


@pytest.mark.usefixtures("expected")
@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("tiny.toml", "train tiny.toml"),
        ("site.toml", "script tiny.toml --site site.toml"),
        ("data.h5", "train tiny.toml"),
        ("shards.train-00001.h5", "inspect shards.h5"),
        ("runs/tiny/summary.json", "train tiny.toml"),
        ("runs/tiny/summary.json", "status runs/tiny"),
        ("runs/tiny/checkpoints/step-5.h5", "train tiny.toml"),
        ("runs/tiny/cluster/*/submission.json", "status runs/tiny"),
        ("runs/sweep/sweep.json", "status runs/sweep"),
        ("fp32.safetensors", "eval fp32.safetensors --data data.h5:test"),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(convoy, tmp_path, file, command):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    raise_version(next(tmp_path.glob(file)))
    before = files()
    [message] = error_lines(convoy(*command.split(), status=2))
    assert "use a newer convoy" in message
    assert files() == before
