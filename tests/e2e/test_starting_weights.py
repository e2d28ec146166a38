"""train.init: the folders that it takes, and data that does not suit the weights."""

import shutil
import tomllib

import h5py
import numpy as np
import pytest
from pictures import noise, save
from support import ROOT, sets, write_safetensors

INIT = ["train.init=base/checkpoints/step-2.h5", "train.steps=2"]
OTHER_DATA = ["data.train=other.h5:train", "data.eval=other.h5:test"]
FROZEN_HEAD = "networks.model.head.frozen=true"
NEW_HEAD = "networks.model.head.init=false"


def name_classes(path, names):
    with h5py.File(path, "r+") as file:
        file.pop("classes", None)
        file["classes"] = list(names)


@pytest.fixture
def base(convoy, job, tmp_path):
    """A run on the classes a to d, and a copy of its data as other.h5."""
    name_classes(tmp_path / "small.h5", "abcd")
    shutil.copy(tmp_path / "small.h5", tmp_path / "other.h5")
    convoy.train(job, "base", "train.steps=2")


def refusal(convoy, job, *settings, command=("plan",)):
    return convoy(*command, job, *sets(*INIT, *settings), status=2).stderr


@pytest.mark.usefixtures("base")
def test_another_class_order_is_refused(convoy, job, tmp_path):
    name_classes(tmp_path / "other.h5", "acbd")
    for command in (["train"], ["plan"], ["script", "--site", "slurm"]):
        errors = refusal(convoy, job, *OTHER_DATA, FROZEN_HEAD, command=command)
        assert "class 1 was 'b' and is now 'c'" in errors
    assert "class 1 was 'b'" in refusal(convoy, job, *OTHER_DATA)
    convoy.train(job, "new-head", *INIT, *OTHER_DATA, NEW_HEAD)

    name_classes(tmp_path / "other.h5", "wxyz")
    convoy("plan", job, *sets(*INIT, *OTHER_DATA))
    assert "class 0 was 'a' and is now 'w'" in refusal(convoy, job, *OTHER_DATA, FROZEN_HEAD)
    convoy.train(job, "renamed", *INIT, *OTHER_DATA, FROZEN_HEAD, "train.check_init=false")


@pytest.mark.usefixtures("base")
def test_another_normalisation_is_refused_unless_all_can_adapt(convoy, job):
    assert "data.mean was 0.5 and is now 0.1" in refusal(convoy, job, "data.mean=0.1", FROZEN_HEAD)
    convoy("export", "base", "-o", "base.safetensors")
    errors = refusal(convoy, job, "train.init=base.safetensors", "data.std=[0.25, 0.25, 1]")
    assert "data.std was 0.25 and is now [0.25, 0.25, 1]" in errors
    frozen_features = [NEW_HEAD, "networks.model.0.frozen=true"]
    assert "data.mean was" in refusal(convoy, job, "data.mean=0.1", *frozen_features)
    convoy("plan", job, *sets(*INIT, "data.mean=0.1", NEW_HEAD))
    convoy("plan", job, *sets(*INIT, "data.mean=[0.5, 0.5, 0.501]", *frozen_features))


def test_another_conversion_is_refused(convoy, job, tmp_path):
    images = np.random.default_rng(0).normal(size=(48, 12, 12, 3)).astype(np.float32)
    np.savez(tmp_path / "source.npz", images=images, labels=np.arange(48) % 4)
    convoy("convert", "source.npz", "-o", "raw.h5")
    convoy("convert", "source.npz", "-o", "scaled.h5", "--z-score")
    convoy.train(job, "base", "data.train=raw.h5", "data.eval=raw.h5", "train.steps=2")
    errors = refusal(convoy, job, "data.train=scaled.h5", "data.eval=scaled.h5", FROZEN_HEAD)
    assert "was made without --z-score, but data.train with --z-score" in errors


def test_another_vocabulary_is_refused(convoy, tmp_path):
    for name in ("abc", "abd"):
        (tmp_path / f"{name}.txt").write_text(name * 300)
        convoy("convert", f"{name}.txt", "-o", f"{name}.h5", "--tokens", "char")
    job = ROOT / "jobs/words.toml"
    small = ["train.batch=4", "train.micro_batch=4", "task.sequence_length=8", "train.steps=2"]
    convoy.train(job, "base", *small, "data.train=abc.h5", "data.eval=abc.h5")
    errors = refusal(convoy, job, *small, "data.train=abd.h5", "data.eval=abd.h5")
    assert "another vocabulary" in errors


@pytest.mark.usefixtures("base")
def test_scoring_on_what_the_weights_were_trained_on_is_refused(convoy, job):
    errors = refusal(convoy, job, "data.train=other.h5:test", "data.eval=other.h5:train")
    assert "other.h5:train, is the data that the weights were trained on" in errors


@pytest.mark.usefixtures("base")
def test_a_run_folder_stands_for_its_best_checkpoint_at_the_first_start(convoy, job, tmp_path):
    settings = ["train.steps=2", "optimizer.schedule_steps=4"]
    convoy("script", job, "--site", "slurm", *sets("train.init=base"))
    convoy.train(job, "tuned", *settings, "train.init=base/", ranks=2)
    recorded = tomllib.loads((tmp_path / "tuned/job.toml").read_text())
    assert recorded["train"]["init"] == str(tmp_path / "base/checkpoints/step-2.h5")
    wanted = convoy.train(job, "whole", *INIT, *settings, "train.steps=4")["weights_hash"]

    assert convoy.train(job, "base", "train.steps=20", "train.select_by=loss")["best"]["step"] > 2
    resumed = convoy.train(job, "tuned", *settings, "train.init=base", "train.steps=4")
    assert resumed["weights_hash"] == wanted


def test_weights_with_other_names_get_a_short_message(convoy, tmp_path):
    names = [f"{index}.{part}" for index in range(1, 101) for part in ("weight", "bias")]
    tensors = {f"module.{name}": np.zeros(3, np.float32) for name in names}
    write_safetensors(tmp_path / "other.safetensors", tensors)
    layers = ", ".join(['{ type = "flatten" }'] + ['{ type = "dense", units = 2 }'] * 100)
    (tmp_path / "deep.toml").write_text(f"""
        data = {{ train = {{ synthetic = [2, 2, 1] }}, eval = {{ synthetic = [2, 2, 1] }} }}
        networks.model.layers = [{layers}]
        optimizer.type = "sgd"
        train = {{ steps = 1, batch = 2, init = "other.safetensors" }}""")
    for command in (["plan", "deep.toml"], ["eval", "other.safetensors", "--job", "deep.toml"]):
        errors = convoy(*command, status=2).stderr
        assert len(errors.splitlines()) < 20
        assert "1.weight (2x4) is missing" in errors
        assert "and 194 more" in errors
        assert "under the prefix 'module.'" in errors


def test_features_are_told_apart_by_all_their_weights(convoy, tmp_path):
    from_pixels = {"0.weight": np.ones((2, 3, 1, 1), np.float32)}
    head = {"2.weight": np.ones((2, 2), np.float32)}
    (tmp_path / "plain.toml").write_text("""networks.model.layers = [
        { type = "conv", channels = 2, kernel = 1, bias = false },
        { type = "global_avg_pool" },
        { type = "dense", units = 2, bias = false },
    ]""")
    for index in range(3):
        save(tmp_path / f"images/{index}.png", noise(8, 8, 3, seed=index))

    def hash_of(tensors, **metadata):
        write_safetensors(tmp_path / "features.safetensors", tensors, **metadata)
        flags = ["--features", "features.safetensors", "--job", "plain.toml"]
        result = convoy.json("compare", "images", "images", *flags)
        return result["features"]["classifier"].split()[-1]

    first = hash_of(from_pixels | head)
    assert hash_of({"0.weight": 2 * from_pixels["0.weight"]} | head) != first
    assert hash_of(head | from_pixels, note="saved again") == first
