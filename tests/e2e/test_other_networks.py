"""Weights of a deeper network, or with more tensors in a layer, are not used in part."""

import pytest
from support import read_safetensors, sets, write_dataset, write_safetensors

JOB = """
[data]
train = "data.h5:train"

[networks.model]
layers = [
  { type = "conv", channels = 4, kernel = 1, name = "stage1.0", bias = false },
  { type = "conv", channels = 4, kernel = 1, name = "stage2.0" },
  { type = "global_avg_pool" },
  { type = "dense", units = 4, name = "head" },
]

[optimizer]
type = "sgd"
lr = 0.1

[train]
steps = 1
batch = 4
"""
TUNING = sets("train.init=other.safetensors", "networks.model.head.init=false")


@pytest.fixture
def add_tensor(convoy, tmp_path):
    """Writes other.safetensors: the job's tensors and one more, as another tool would."""
    write_dataset(tmp_path / "data.h5", train=8, val=4)
    (tmp_path / "job.toml").write_text(JOB)
    convoy.train("job.toml", "base")
    convoy("export", "base", "-o", "base.safetensors")
    tensors = read_safetensors(tmp_path / "base.safetensors")

    def add(name):
        like = tensors["stage2.0." + name.split(".")[-1]]
        write_safetensors(tmp_path / "other.safetensors", tensors | {name: like})

    return add


@pytest.mark.parametrize("name", ["stage1.1.weight", "stage1.0.bias"])
def test_a_gap_among_the_kept_layers_is_refused(convoy, add_tensor, name):
    add_tensor(name)
    assert name in convoy.refusal("train", "job.toml", *TUNING)
    convoy("train", "job.toml", *TUNING, *sets("train.check_init=false"))


@pytest.mark.parametrize("name", ["stage2.1.weight", "fc.weight"])
def test_fine_tuning_may_cut_the_network_short(convoy, add_tensor, name):
    add_tensor(name)
    assert f"no layer takes {name}" in convoy("train", "job.toml", *TUNING).stderr


def test_eval_and_predict_refuse_layers_that_the_job_lacks(convoy, add_tensor):
    add_tensor("stage2.1.weight")
    for command, data in (("eval", ["--data", "data.h5:val"]), ("predict", ["data.h5:val"])):
        refusal = convoy.refusal(command, "other.safetensors", *data, "--job", "job.toml")
        assert "stage2.1.weight" in refusal
