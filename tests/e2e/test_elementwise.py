"""The layers gelu, silu and multiply, and the fusion of elementwise chains."""

import pytest

GATED = """
    { type = "flatten", name = "flat" },
    { type = "dense", units = 16, name = "gate" },
    { type = "dense", units = 16, from = "flat", name = "up" },
    { type = "silu", from = "gate", name = "act" },
    { type = "multiply", from = ["act", "up"], name = "both" },
    { type = "dense", units = 16 },
    { type = "gelu", approximate = "tanh" },
    { type = "dense", units = 16, name = "down" },
    { type = "add", from = ["both", "down"] },
    { type = "dense", units = 3 },
"""


def write_job(folder, layers):
    (folder / "job.toml").write_text(f"""
        data.train = {{ synthetic = [4, 4, 3], samples = 32, classes = 3 }}
        networks.model.layers = [{layers}]
        optimizer = {{ type = "sgd", lr = 0.1 }}
        train = {{ steps = 3, batch = 16, micro_batch = 4 }}""")
    return "job.toml"


def test_plan_prints_fused_chains_as_formulas(convoy, tmp_path):
    text = convoy("plan", write_job(tmp_path, GATED), "--graph").stdout
    assert "formula=gelu_tanh(a + b))" in text
    assert "formula=c * gelu_tanh_slope(a + b))" in text
    assert "formula=silu(a + b) * (c + d))" in text


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_fused_chains_give_one_hash_over_threads_and_ranks(convoy, tmp_path, precision):
    job, setting = write_job(tmp_path, GATED), f"train.precision={precision}"
    expected = convoy.train(job, "one", setting)["weights_hash"]
    assert convoy.train(job, "threads", setting, threads=2)["weights_hash"] == expected
    assert convoy.train(job, "ranks", setting, ranks=2)["weights_hash"] == expected


@pytest.mark.parametrize(
    ("layer", "problem"),
    [
        ("type = 'multiply', from = ['1', '0', 'input']", "cannot multiply 4x4x2 and 4x4x3"),
        ("type = 'add', from = ['input', '1']", "cannot add 4x4x3 and 4x4x1"),
        ("type = 'gelu', approximate = 'sigmoid'", "sigmoid"),
    ],
)
def test_layers_that_do_not_suit_are_refused(convoy, tmp_path, layer, problem):
    convs = "{type='conv', channels=2, kernel=1}, {type='conv', channels=1, kernel=1}"
    head = "{type='flatten'}, {type='dense', units=3}"
    job = write_job(tmp_path, f"{convs}, {{ {layer} }}, {head}")
    assert problem in convoy.refusal("plan", job)
