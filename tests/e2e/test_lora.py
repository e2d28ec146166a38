"""LoRA's adapters, and frozen weights in 16 bits."""

import tomllib

import h5py
import numpy as np
import pytest
from support import ROOT, read_safetensors, sets, write_dataset, write_safetensors

MLP = """
data = { train = "small.h5:train", eval = "small.h5:test" }
optimizer = { type = "sgd", lr = 0.5 }
train = { steps = 3, batch = 8, micro_batch = 2, log_every = 1 }

[blocks.mlp]
layers = [{ type = "dense", units = 96, name = "up" }, { type = "tanh" }]

[networks.model]
frozen = true
layers = [
  { type = "flatten" },
  { type = "mlp", name = "body", lora = { rank = 2, alpha = 3 } },
  { type = "dense", units = 4, name = "head" },
]
"""
INIT = "train.init=start.safetensors"


@pytest.fixture
def start(tmp_path):
    """The starting weights of mlp.toml."""
    write_dataset(tmp_path / "small.h5", shape=(4, 4, 3), train=8, test=8)
    (tmp_path / "mlp.toml").write_text(MLP)
    shapes = {"body.up.weight": (96, 48), "body.up.bias": (96,)}
    shapes |= {"head.weight": (4, 96), "head.bias": (4,)}
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.2, shape).astype("f4") for name, shape in shapes.items()}
    write_safetensors(tmp_path / "start.safetensors", tensors)
    return tensors


def exported(convoy, run):
    convoy("export", run, "-o", f"{run}.safetensors", "--checkpoint", "last")
    return read_safetensors(convoy.folder / f"{run}.safetensors")


def logits_of(convoy, model, *flags, env=None):
    convoy("predict", model, "small.h5:test", "-o", "out.h5", "--force", *flags, env=env)
    with h5py.File(convoy.folder / "out.h5") as file:
        return file["logits"][:]


def adapters_after(steps, start, a, folder):
    """The adapters of mlp.toml after so many steps, by PEFT's definition, in float64."""
    with h5py.File(folder / "small.h5") as file:
        x = file["train/images"][:].transpose(0, 3, 1, 2).reshape(8, -1) / 255
        wanted = np.eye(4)[file["train/labels"][:]]
    b, scale = np.zeros((96, 2)), 3 / 2
    for _ in range(steps):
        hidden = np.tanh(x @ (start["body.up.weight"] + scale * b @ a).T + start["body.up.bias"])
        odds = np.exp(hidden @ start["head.weight"].T + start["head.bias"])
        errors = (odds / odds.sum(1, keepdims=True) - wanted) / 8
        gradient = scale * (errors @ start["head.weight"] * (1 - hidden**2)).T @ x
        a, b = a - 0.5 * b.T @ gradient, b - 0.5 * gradient @ a.T
    return a, b


def test_only_the_adapters_learn_and_as_defined(convoy, start, tmp_path):
    # B starts at zero, so the first step leaves A as it was.
    convoy.train("mlp.toml", "run", INIT, "train.steps=1")
    first = exported(convoy, "run")["body.up.lora_A.weight"]
    assert 0.8 * 48**-0.5 < abs(first).max() <= 48**-0.5
    convoy.train("mlp.toml", "run", INIT)
    tuned = exported(convoy, "run")
    a, b = adapters_after(3, start, first, tmp_path)
    assert tuned.pop("body.up.lora_A.weight") == pytest.approx(a, abs=1e-5)
    assert tuned.pop("body.up.lora_B.weight") == pytest.approx(b, abs=1e-5)
    assert tuned.keys() == start.keys()
    assert all(np.array_equal(tuned[name], start[name]) for name in start)


def test_init_takes_adapters_or_merges_them(convoy, start):
    convoy.train("mlp.toml", "run", INIT)
    tuned, logits = exported(convoy, "run"), logits_of(convoy, "run")
    assert np.array_equal(logits_of(convoy, "run.safetensors"), logits)
    still = ["optimizer.lr=1e-30", "train.steps=1"]
    convoy.train("mlp.toml", "again", "train.init=run", *still)
    assert np.array_equal(logits_of(convoy, "again"), logits)

    plain = ["networks.model.body.lora=false", "networks.model.head.frozen=false"]
    update = 1.5 * tuned["body.up.lora_B.weight"] @ tuned["body.up.lora_A.weight"]
    for run, init in (("merged", "run"), ("from-export", "run.safetensors")):
        convoy.train("mlp.toml", run, f"train.init={init}", *still, *plain)
        merged = exported(convoy, run)
        assert merged.keys() == start.keys()
        assert merged["body.up.weight"] == pytest.approx(start["body.up.weight"] + update, abs=1e-6)

    errors = convoy("eval", "run", *sets("networks.model.body.up.lora=0"), status=2).stderr
    assert "body.up has adapters, but its layer has no 'lora'" in errors
    other = sets("train.init=run", "networks.model.body.lora=2")
    assert "alpha / rank = 1.5, but the job has 2" in convoy("plan", "mlp.toml", *other).stderr


@pytest.mark.usefixtures("start")
def test_the_closest_key_wins_and_reaches_only_dense_layers(convoy, tmp_path):
    first = convoy.train("mlp.toml", "run", "networks.model.lora=3")
    layers = tomllib.loads((tmp_path / "run/job.toml").read_text())["networks"]["model"]["layers"]
    keys = {layer["name"]: layer["lora"] for layer in layers if "lora" in layer}
    assert keys == {"body.up": {"rank": 2, "alpha": 3, "dropout": 0}, "head": 3}
    assert convoy.train("run/job.toml", "again")["weights_hash"] == first["weights_hash"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("networks.model.head.lora=true", "needs a rank"),
        ("networks.model.head.lora={alpha=2}", "rank"),
        ("networks.model.lora={rank=2, beta=1}", "unknown key 'beta'"),
        ("networks.model.0.lora=2", "unknown key 'lora'"),
        ("blocks.mlp.layers=[{type='tanh'}]", "reaches none"),
        ("networks.model.head.tile=64", "has no tiles"),
    ],
)
@pytest.mark.usefixtures("start")
def test_bad_keys_are_refused(convoy, setting, message):
    assert message in convoy.refusal("plan", "mlp.toml", *sets("networks.model.lora=1", setting))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.usefixtures("start")
def test_16_bits_give_one_result(convoy, on_device, device, precision):
    settings = [INIT, f"train.precision={precision}"]
    settings.append("networks.model.body.lora={rank=2, dropout=0.25}")
    whole = convoy.train("mlp.toml", "whole", *settings, **on_device)
    convoy.train("mlp.toml", "parts", *settings, "train.steps=1", ranks=2, **on_device)
    settings.append("networks.model.body.up.placement=host")
    parts = convoy.train("mlp.toml", "parts", *settings, threads=2, **on_device)
    assert (parts["weights_hash"], parts["eval"]) == (whole["weights_hash"], whole["eval"])
    scores = convoy.json(
        "eval", "whole", "--checkpoint", "last", "--device", device, env=on_device["env"]
    )
    assert scores["loss"] == whole["eval"]["loss"]


@pytest.mark.usefixtures("start")
def test_frozen_matrices_take_two_bytes_a_value_and_nothing_else(convoy):
    def parts(units, precision):
        settings = [f"blocks.mlp.up.units={units}", f"train.precision={precision}"]
        settings += ["networks.model.body.lora=0", "networks.model.head.frozen=false"]
        return convoy.json("plan", "mlp.toml", *sets(*settings))["host_parts"]

    wide, half = parts(1024, "fp32"), parts(1024, "bf16")
    assert wide["weights"] - half["weights"] == pytest.approx(2 * 1024 * 48, abs=4 * 4096)
    assert half["gradients"] == wide["gradients"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_all_commands_round_frozen_tables_alike(convoy, tmp_path, on_device, device):
    (tmp_path / "text.txt").write_text("the quick brown fox jumps over the lazy dog. " * 20)
    convoy("convert", "text.txt", "-o", "text.h5", "--tokens", "char")
    (tmp_path / "text.toml").write_text("""
        data = { train = "text.h5", eval = "text.h5" }
        task = { type = "language_model", sequence_length = 8 }
        optimizer = { type = "adam", lr = 0.05 }
        train = { steps = 2, batch = 4, precision = "bf16" }
        networks.model.layers = [
          { type = "embedding", units = 160, name = "table", frozen = true },
          { type = "dense", name = "head", lora = 2 },
        ]""")
    convoy.train("text.toml", "wide", "train.precision=fp32", "train.steps=1")
    wide = {name: value for name, value in exported(convoy, "wide").items() if "lora" not in name}
    # These differ from the others only in bits that rounding to bf16 drops.
    bits = {name: value.view("u4") for name, value in wide.items() if value.ndim > 1}
    rounded = {
        name: (x + 0x7FFF + (x >> 16 & 1) >> 16 << 16).view("f4") for name, x in bits.items()
    }
    results = []
    for run, tensors in (("exact", wide), ("rounded", wide | rounded)):
        write_safetensors(tmp_path / f"{run}.safetensors", tensors)
        place = f"networks.model.table.placement={'host' if run == 'exact' else 'device'}"
        summary = convoy.train(
            "text.toml", run, f"train.init={run}.safetensors", place, **on_device
        )
        flags, env = ["--device", device], on_device["env"]
        assert convoy.json("eval", run, *flags, env=env)["loss"] == summary["eval"]["loss"]
        text = convoy("sample", run, "--count", 400, *flags, env=env).stdout
        results.append((summary["eval"], text))
    assert results[0] == results[1]


def test_frozen_filters_are_rounded_alike_where_they_are_mapped(convoy, job):
    settings = ["train.precision=bf16", "train.steps=1", "networks.model.frozen=true"]
    # The largest matrix is above what prediction loads, and is read from its file.
    settings += ["networks.model.7.units=640", "networks.model.head.frozen=false"]
    summary = convoy.train(job, "run", *settings)
    exported(convoy, "run")
    for model in ("run", "run.safetensors"):
        assert convoy.json("eval", model)["loss"] == summary["eval"]["loss"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_projection_of_a_transformer_learns_on_the_same_bits(convoy, on_device):
    data = "{ synthetic = [8], samples = 8, classes = 40 }"
    settings = [f"data.train={data}", f"data.eval={data}", "task.sequence_length=8"]
    settings += ["train.batch=2", "train.micro_batch=1", "train.steps=2", "train.precision=bf16"]
    settings += ["networks.model.blocks.repeat=1", "optimizer.warmup_steps=0"]
    job = ROOT / "jobs/llama.toml"
    convoy.train(job, "base", *settings, "train.steps=1")
    settings += ["networks.model.frozen=true", "networks.model.blocks.lora=2", "train.init=base"]
    whole = convoy.train(job, "whole", *settings, **on_device)
    settings.append("networks.model.embedding.placement=host")
    assert convoy.train(job, "other", *settings, ranks=2, **on_device)["eval"] == whole["eval"]

    before, after = exported(convoy, "base"), exported(convoy, "whole")
    assert all(np.array_equal(before[name], after[name]) for name in before)
    learned = {name for name in after if name.endswith("lora_B.weight") and after[name].any()}
    parts = ["gate", "up", "down", *(f"attention.{letter}_proj" for letter in "qkvo")]
    assert learned == {f"blocks.0.{part}.lora_B.weight" for part in parts}


def test_a_7b_llama_is_planned_to_fit_a_24_gb_card(convoy):
    plan = convoy.json("plan", ROOT / "jobs/fit/llama-7b-lora.toml", "--site", "slurm")
    frozen, adapters = 6_738_415_616, 39_976_960
    assert (plan["fits"], plan["parameters"]) == (True, frozen + adapters)
    assert plan["device_bytes"] <= 24e9
    assert plan["device_parts"]["weights"] == pytest.approx(2 * frozen + 4 * adapters, rel=1e-3)
    assert "host-resident weights" not in plan["host_parts"]
