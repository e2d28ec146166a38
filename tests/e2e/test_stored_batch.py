"""PyTorch modules give the results that convoy.save_module has stored with them."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from support import ROOT, error_lines

MODULES = ROOT / "tests/fixtures/modules"
SPECIAL = MODULES / "special"


def rewrite(source, target, member=None, edit=None):
    """Copies a module without compression, as PyTorch writes it, and edits one member's JSON."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if member is not None and name.endswith(member):
                table = json.loads(content)
                edit(table)
                content = json.dumps(table)
            new.writestr(name, content)
    return target


@pytest.mark.parametrize("file", sorted(MODULES.glob("*.pt2")), ids=lambda file: file.stem)
def test_a_module_gives_pytorchs_results(convoy, file):
    check = convoy.json("inspect", file)["check"]
    assert check["matches"]
    assert {"outputs", "evaluation"} <= {one["kind"] for one in check["agreements"]}
    for one in check["agreements"]:
        assert one["median"] < 10, one
        assert one["tolerance"] < 0.01, f"the fixture is too ill-conditioned to tell: {one}"


def test_inspect_describes_a_module(convoy, tmp_path):
    plain = rewrite(MODULES / "checked.pt2", tmp_path / "plain.pt2")
    found = convoy.json("inspect", plain)
    assert found["inputs"] == [{"name": "x", "shape": [4, 1, 6, 6], "dtype": "float32"}]
    assert found["parameters"] == 397
    counts = {one["kind"]: one["tensors"] for one in found["check"]["agreements"]}
    assert counts == {"outputs": 1, "gradients": 12, "buffers": 2, "evaluation": 1}
    assert found == convoy.json("inspect", MODULES / "checked.pt2") | {"file": str(plain)}
    assert "stored batch: matches PyTorch" in convoy("inspect", plain).stdout
    assert "stored batch: none" in convoy("inspect", SPECIAL / "stored_tensors.pt2").stdout


def test_inspect_lists_all_unsupported_ops(convoy):
    result = convoy("inspect", SPECIAL / "rare_ops.pt2", "--json", status=2)
    found = json.loads(result.stdout)["unsupported"]
    assert [one["op"] for one in found] == ["linalg_inv", "special_bessel_j0"]
    assert all(one["source"].startswith("storage.py:") for one in found)


@pytest.mark.parametrize(
    ("name", "differences", "cause"),
    [
        ("custom_backward", ["body.weight", "body.bias"], "autograd.Function Reverse"),
        ("gradient_hook", ["0.weight"], "a hook on 0.weight"),
    ],
)
def test_what_an_export_loses_is_caught(convoy, name, differences, cause):
    result = convoy("inspect", SPECIAL / f"{name}.pt2", "--json", status=1)
    found = json.loads(result.stdout)["check"]["differences"]
    assert [one.split(" by ")[0] for one in found] == [
        f"the gradient of {one}" for one in differences
    ]
    [message] = error_lines(result)
    assert found[0] in message and cause in message


@pytest.mark.parametrize(
    ("mode", "kind", "difference"),
    [
        ("training", "outputs", "the output by"),
        ("training", "buffers", "the buffer norm.running_mean by"),
        ("evaluation", "outputs", "in evaluation mode, the output by"),
    ],
)
def test_each_kind_of_result_is_compared(convoy, tmp_path, mode, kind, difference):
    def spoil(batch):
        expected = batch[mode][kind][0]
        expected["sketch"][0] += 0.002 * expected["norm"]

    file = rewrite(MODULES / "checked.pt2", tmp_path / "a.pt2", "batch.json", spoil)
    [found] = json.loads(convoy("inspect", file, "--json", status=1).stdout)["check"]["differences"]
    assert found.startswith(difference)


def test_a_plain_export_with_a_custom_function_is_refused(convoy, tmp_path):
    file = SPECIAL / "plain_custom_backward.pt2"
    assert "have a custom autograd.Function at storage.py:" in convoy.refusal("inspect", file)

    def calling(words):
        def edit(exported):
            for node in exported["graph_module"]["graph"]["nodes"]:
                trace = node["metadata"].get("stack_trace", "")
                node["metadata"]["stack_trace"] = trace.replace("Reverse.apply(", words)

        return rewrite(file, tmp_path / "a.pt2", "/model.json", edit)

    for words in ("helper(", "self.forward_features("):
        assert "custom autograd.Function" in convoy.refusal("inspect", calling(words))
    assert "Function" not in convoy("inspect", calling("super().forward(")).stderr


def test_a_plain_export_of_a_reentrant_checkpoint_is_refused(convoy):
    assert "custom autograd.Function" in convoy.refusal("inspect", SPECIAL / "plain_checkpoint.pt2")


def test_a_damaged_weight_is_refused(convoy, tmp_path):
    file = rewrite(MODULES / "checked.pt2", tmp_path / "a.pt2")
    weight = zipfile.ZipFile(file).read("model/data/weights/weight_2")
    file.write_bytes(file.read_bytes().replace(weight, bytes(len(weight))))
    assert "bad CRC" in convoy.refusal("inspect", file)


def write_rows(convoy, tmp_path, shape, classes):
    random = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", random.normal(size=(64, *shape)).astype(np.float32))
    np.save(tmp_path / "y.npy", np.arange(64) % classes)
    convoy("convert", "x.npy", "--labels", "y.npy", "-o", "data.h5")


def write_job(tmp_path):
    (tmp_path / "job.toml").write_text(
        """
        [task]
        type = "classify"
        [data]
        train = { file = "data.h5", split = "train" }
        [networks.model]
        file = "model.pt2"
        [optimizer]
        type = "sgd"
        lr = 0.01
        [train]
        batch = 16
        micro_batch = 8
        steps = 2
        """
    )


def test_a_mismatch_stops_new_and_script_and_train(convoy, tmp_path):
    shutil.copy(SPECIAL / "custom_backward.pt2", tmp_path / "model.pt2")
    write_rows(convoy, tmp_path, [4], 2)
    write_job(tmp_path)
    results = [
        convoy("new", "module", "--model", "model.pt2", "--data", "data.h5", status=1),
        convoy("script", "job.toml", "--site", "slurm", status=1),
        convoy("train", "job.toml", "--run-dir", "run", "--device", "cpu", status=1),
        convoy("train", "job.toml", "--run-dir", "two", "--device", "cpu", status=1, ranks=2),
    ]
    for result in results:
        assert "autograd.Function Reverse" in error_lines(result)[0]
    assert not list(tmp_path.glob("*/checkpoints/*"))


def test_only_a_new_run_checks_its_module(convoy, tmp_path):
    shutil.copy(MODULES / "checked.pt2", tmp_path / "model.pt2")
    write_rows(convoy, tmp_path, [6, 6], 3)
    write_job(tmp_path)
    train = ["train", "job.toml", "--run-dir", "run", "--device", "cpu"]
    assert "gives PyTorch's outputs and gradients" in convoy(*train).stderr
    assert "stored batch" not in convoy(*train, "--set", "train.steps=4").stderr
