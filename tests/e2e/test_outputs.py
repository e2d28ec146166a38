"""An output has the format that its name says, and predictions are written as they are made."""

import numpy as np
import pytest
from conftest import Convoy
from support import write_arrays

JOB = """
data = { train = { synthetic = [2, 2, 1], samples = 4, classes = 5 } }
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 5, name = "last" }]
optimizer.type = "sgd"
train = { steps = 1, batch = 2 }
"""
ONE_CONVOLUTION = 'networks.model.layers=[{ type = "conv", channels = 1, kernel = 1 }]'


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A classifier, and autoencoders of images and of volumes."""
    folder = tmp_path_factory.mktemp("runs")
    (folder / "job.toml").write_text(JOB)
    convoy = Convoy(folder)
    convoy.train("job.toml", "classifier")
    settings = ["task.type=autoencoder", ONE_CONVOLUTION]
    convoy.train("job.toml", "images", *settings)
    convoy.train("job.toml", "volumes", *settings, "data.train.synthetic=[3, 2, 2, 1]")
    write_arrays(folder / "images.h5", test={"images": np.zeros((2, 2, 2, 1), np.uint8)})
    write_arrays(folder / "volumes.h5", test={"images": np.zeros((2, 3, 2, 2, 1), np.uint8)})
    return folder


@pytest.mark.parametrize(
    ("command", "output", "fix"),
    [
        ("export", "model.PT", "use -o model.safetensors"),
        ("export", "model.h5", "use -o model.safetensors"),
        ("report", "run.pdf", "use -o run.html"),
        ("sample", "grid.jpg", "end -o in .png"),
        ("predict", "results.npz", "end -o in .csv or .h5"),
    ],
)
def test_a_name_of_another_format_is_refused(convoy, runs, tmp_path, command, output, fix):
    inputs = [runs / "images.h5"] if command == "predict" else []
    assert fix in convoy.refusal(command, runs / "images", *inputs, "-o", output)
    assert list(tmp_path.iterdir()) == []


def test_volumes_are_sent_to_hdf5(convoy, runs):
    message = convoy.refusal("predict", runs / "volumes", runs / "volumes.h5", "-o", "results.v2/")
    assert "predicts a volume of 3x2x2, which a PNG cannot hold; end -o in .h5" in message


def test_a_map_in_other_units_is_not_clipped_to_a_blank_picture(convoy, runs, tmp_path):
    arrays = {"images": np.zeros((4, 2, 2, 1), np.uint8), "targets": np.full((4, 2, 2, 1), 300.0)}
    write_arrays(tmp_path / "maps.h5", train=arrays)
    settings = ["task.type=regress", "data.train=maps.h5", "optimizer.lr=0.5"]
    convoy.train(runs / "job.toml", "run", *settings, "task.standardize=false", ONE_CONVOLUTION)
    message = convoy.refusal("predict", "run", "maps.h5", "-o", "pictures")
    assert "a predicted map runs from 300.00 to 300.00; end -o in .h5" in message


def test_json_takes_no_memory_for_each_prediction(convoy, runs, tmp_path):
    write_arrays(tmp_path / "in.h5", test={"images": np.zeros((30_000, 2, 2, 1), np.uint8)})
    limit = ["prlimit", f"--data={100 << 20}"]
    result = convoy.json("predict", runs / "classifier", "in.h5", "--threads", 1, prefix=limit)
    assert [entry["file"] for entry in result["predictions"]] == [f"row {i}" for i in range(30_000)]
    assert result["samples"] == 30_000
