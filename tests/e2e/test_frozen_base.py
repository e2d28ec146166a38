"""Checkpoints that name their frozen weights by hash, and the base in which those lie."""

import json
import shutil

import h5py
import numpy as np
import pytest
from fake_pbs import OUT_OF_TIME, FakePbs
from support import (
    FIXTURES,
    read_metrics,
    read_safetensors,
    read_summary,
    sets,
    write_dataset,
    write_safetensors,
)

JOB = """
data = { train = "small.h5:train", eval = "small.h5:test" }
optimizer = { type = "adam", lr = 0.01 }
train = { steps = 4, batch = 4, micro_batch = 2, init = "start.safetensors", precision = "bf16" }
resources.device = "cpu"
networks.model.layers = [
  { type = "conv", channels = 2, kernel = 3, name = "conv", frozen = true },
  { type = "flatten" },
  { type = "dense", units = 4, name = "head", lora = 2 },
]
"""
SHAPES = {"conv.weight": (2, 3, 3, 3), "conv.bias": (2,), "head.weight": (4, 8), "head.bias": (4,)}
IN_PLACE = "train.copy_frozen=false"
HALF_WAY = "train.steps=2"


@pytest.fixture
def start(tmp_path):
    """The starting weights of job.toml."""
    write_dataset(tmp_path / "small.h5", shape=(4, 4, 3), train=8, test=4)
    (tmp_path / "job.toml").write_text(JOB)
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.3, shape).astype("f4") for name, shape in SHAPES.items()}
    write_safetensors(tmp_path / "start.safetensors", tensors)
    return tensors


@pytest.fixture
def unbroken(convoy, start):
    return convoy.train("job.toml", "unbroken")["weights_hash"]


def copies_in(run):
    return list(run.glob("checkpoints/frozen-*.safetensors"))


def test_a_checkpoint_names_frozen_matrices_and_an_export_holds_them(convoy, start, tmp_path):
    summary = convoy.train("job.toml", "run", "task.average=0.5", "data.test=small.h5:test")
    with h5py.File(tmp_path / "run/checkpoints/step-4.h5") as file:
        assert file.attrs["format_version"] == 2
        assert not {"conv.weight", "head.weight"} & set(file["weights"])
    [copy] = copies_in(tmp_path / "run")
    assert read_safetensors(copy).keys() == {"conv.weight", "head.weight"}
    found = convoy.json("inspect", "run/checkpoints/step-4.h5")
    assert (found["base"], found["base_tensors"]) == (str(copy), 2)
    assert found["tensors"]["conv.weight"] == [2, 3, 3, 3]

    convoy("export", "run", "-o", "whole.safetensors")
    whole = read_safetensors(tmp_path / "whole.safetensors")
    assert all(np.array_equal(whole[name], start[name]) for name in start)
    assert convoy.json("eval", "whole.safetensors")["loss"] == summary["eval"]["loss"]
    assert "takes its frozen weights" in convoy.refusal("export", "run", "-o", copy, "--force")


@pytest.mark.usefixtures("start")
def test_the_hash_is_that_of_a_checkpoint_that_holds_all(convoy, tmp_path):
    settings = ["train.precision=fp32", "networks.model.head.init=false"]
    (tmp_path / "fresh.toml").write_text(JOB.replace('init = "start.safetensors", ', ""))
    whole = convoy.train("fresh.toml", "whole", *settings)
    assert convoy.json("inspect", "whole/checkpoints/step-4.h5")["format_version"] == 1
    named = convoy.train("job.toml", "named", *settings, "train.init=whole")
    assert convoy.json("inspect", "named/checkpoints/step-4.h5")["base_tensors"] == 1
    assert named["weights_hash"] == whole["weights_hash"]


def test_a_run_outlives_its_starting_file(convoy, unbroken, tmp_path):
    convoy.train("job.toml", "run", HALF_WAY)
    [copy] = copies_in(tmp_path / "run")
    written = copy.stat().st_mtime_ns
    (tmp_path / "start.safetensors").write_text("something else")
    (tmp_path / "run").rename(tmp_path / "moved")
    assert convoy.train("job.toml", "moved", ranks=2)["weights_hash"] == unbroken
    assert [copy.stat().st_mtime_ns for copy in copies_in(tmp_path / "moved")] == [written]

    copies_in(tmp_path / "moved")[0].unlink()
    assert "keep that file beside the checkpoint" in convoy.refusal("eval", "moved")


@pytest.mark.usefixtures("unbroken")
def test_a_run_outlives_the_run_that_it_started_from(convoy, tmp_path):
    settings = ["train.init=unbroken/checkpoints/step-4.h5", IN_PLACE]
    wanted = convoy.train("job.toml", "whole", *settings)["weights_hash"]
    convoy.train("job.toml", "run", *settings, HALF_WAY)
    shutil.rmtree(tmp_path / "unbroken")
    assert convoy.train("job.toml", "run", *settings)["weights_hash"] == wanted


def test_a_base_in_place_is_shared_and_can_be_copied_later(convoy, unbroken, tmp_path):
    convoy.train("job.toml", "run", IN_PLACE, HALF_WAY)
    convoy.train("job.toml", "next", "train.init=run")
    assert not copies_in(tmp_path / "run") + copies_in(tmp_path / "next")
    found = convoy.json("inspect", "next/checkpoints/step-4.h5")
    assert found["base"] == str(tmp_path / "start.safetensors")

    assert convoy.train("job.toml", "run", "train.copy_frozen=true")["weights_hash"] == unbroken
    (tmp_path / "start.safetensors").unlink()
    convoy("eval", "run", "--checkpoint", 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("gone", "start.safetensors, which is missing"),
        ("values", "which has changed: head.weight has other values"),
        ("shape", "head.weight was 4x8 and is now 8x4"),
        ("cut", "it cannot be read"),
    ],
)
def test_a_lost_base_is_refused_until_it_is_named_anew(
    convoy, start, unbroken, tmp_path, change, message
):
    convoy.train("job.toml", "run", IN_PLACE, HALF_WAY, "train.checkpoint_every=1")
    base = tmp_path / "start.safetensors"
    base.rename(tmp_path / "kept.safetensors")
    head = start["head.weight"]
    if change != "gone":
        other = head.reshape(8, 4) if change == "shape" else np.nextafter(head, np.float32(9))
        write_safetensors(base, start | {"head.weight": other})
    if change == "cut":
        base.write_bytes(base.read_bytes()[:-8])
    for command in (
        ["train", "job.toml", "--run-dir", "run"],
        ["train", "job.toml", "--run-dir", "next", *sets("train.init=run")],
        ["eval", "run"],
        ["predict", "run", "small.h5:test", "-o", "out.h5"],
        ["export", "run", "-o", "out.safetensors"],
        ["inspect", "run/checkpoints/step-2.h5"],
    ):
        errors = convoy(*command, status=2).stderr
        assert message in errors
        assert f"ln -sfnT /PATH/TO/IT {tmp_path}/run/checkpoints/base" in errors
    assert not list(tmp_path.glob("run/checkpoints/*.damaged"))
    (tmp_path / "run/checkpoints/base").symlink_to(tmp_path / "kept.safetensors")
    assert convoy.train("job.toml", "run", IN_PLACE)["weights_hash"] == unbroken


def test_init_may_move_but_not_change(convoy, start, unbroken, tmp_path):
    convoy.train("job.toml", "run", IN_PLACE, HALF_WAY)
    (tmp_path / "elsewhere").mkdir()
    moved, setting = (
        tmp_path / "elsewhere/start.safetensors",
        "train.init=elsewhere/start.safetensors",
    )
    (tmp_path / "start.safetensors").unlink()
    write_safetensors(moved, start | {"conv.weight": -start["conv.weight"]})
    errors = convoy("train", "job.toml", "--run-dir", "run", *sets(setting), status=2).stderr
    assert "train.init was" in errors
    write_safetensors(moved, start)
    assert convoy.train("job.toml", "run", IN_PLACE, setting)["weights_hash"] == unbroken
    convoy("eval", "run", "--checkpoint", 2)


def test_a_hugging_face_folder_stays_in_place_and_may_be_renamed(convoy, unbroken, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    (tmp_path / "start.safetensors").rename(tmp_path / "model/model.safetensors")
    convoy.train("job.toml", "run", "train.init=model", HALF_WAY)
    assert not copies_in(tmp_path / "run")
    refusal = convoy.refusal("export", "run", "-o", "model/model.safetensors", "--force")
    assert "takes its frozen weights" in refusal
    (tmp_path / "model").rename(tmp_path / "renamed")
    assert convoy.train("job.toml", "run", "train.init=renamed")["weights_hash"] == unbroken
    convoy("eval", "run", "--checkpoint", 2)


def test_a_sweep_goes_on_through_a_chain_of_jobs(convoy, unbroken, tmp_path):
    (tmp_path / "sweep.toml").write_text(JOB + "[sweep]\noptimizer.lr = [0.01, 0.02]\n")
    (tmp_path / "site.toml").write_text('scheduler = "pbspro"\nsuccessors = "inside"\n')
    pbs = FakePbs(convoy, "pbspro")
    convoy("submit", "sweep.toml", "--site", "site.toml", "--run-dir", "sweep", *sets(IN_PLACE))
    pbs.run_next(OUT_OF_TIME)
    while pbs.queue():
        pbs.run_next()
    summaries = [read_summary(path.parent) for path in sorted(tmp_path.glob("sweep/*/job.toml"))]
    assert max(summary["starts"] for summary in summaries) > 1
    assert [summary["weights_hash"] == unbroken for summary in summaries] == [True, False]
    convoy("eval", next(tmp_path.glob("sweep/*/job.toml")).parent)


STORED = [
    pytest.param(folder, name, id=f"{folder.name}-{name}")
    for folder in sorted(FIXTURES.glob("formats/frozen-v*"))
    for name in json.loads((folder / "expected.json").read_text())
]


@pytest.mark.parametrize(("folder", "name"), STORED)
def test_a_stored_run_opens_and_resumes_in_another_place(convoy, tmp_path, folder, name):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    # Processors differ in the order of their sums, and in bf16 that can turn a last bit.
    tolerance = 1e-2 if name == "frozen" else 1e-4
    for model in (f"runs/{name}", f"{name}.safetensors"):
        loss = convoy.json("eval", model, "--data", "data.h5:test")["loss"]
        assert loss == pytest.approx(expected["loss"], rel=tolerance)
    # Without hashes to tell that train.init has only moved, the job must name it as it was.
    stored = f"train.init=/srv/frozen/{name}-start.safetensors"
    convoy.train(f"{name}.toml", f"runs/{name}", *[stored] * (folder.name == "frozen-v1"))
    losses = [step["loss"] for step in read_metrics(tmp_path / "runs" / name, "train")]
    assert losses == pytest.approx(expected["losses"], rel=tolerance)
    convoy("export", f"runs/{name}", "-o", "after.safetensors", "--checkpoint", "last")
    after, before = (
        read_safetensors(tmp_path / f"{kind}.safetensors") for kind in ("after", f"{name}-start")
    )
    assert np.array_equal(after["body.weight"], before["body.weight"])
