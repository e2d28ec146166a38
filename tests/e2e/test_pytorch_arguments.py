"""Layers take PyTorch's arguments, under its names and with its results."""

import numpy as np
import pytest
from support import read_safetensors, sets, write_arrays, write_safetensors

IMAGES = "data.train = { synthetic = [8, 8, 3], samples = 8, classes = 3 }"
TEXT = """
data.train = { synthetic = [5], samples = 8, classes = 7 }
task = { type = "language_model", sequence_length = 5 }
"""
# Each layer as PyTorch's arguments give it, and in convoy's own keys.
LAYERS = {
    IMAGES: [
        (
            "conv",
            "in_channels=3, out_channels=4, kernel_size=3, padding_mode='zeros'",
            "channels=4, kernel=3",
        ),
        ("batch_norm", "num_features=4, affine=true", "eps=1e-5"),
        ("leaky_relu", "inplace=true", "negative_slope=0.01"),
        ("max_pool", "kernel_size=[2, 2], dilation=1, ceil_mode=false", "kernel=2"),
        ("conv_transpose", "out_channels=6, kernel_size=2", "channels=6, kernel=2"),
        ("group_norm", "num_groups=2, num_channels=6", "groups=2"),
        ("avg_pool", "kernel_size=2, count_include_pad=true", "kernel=2"),
        ("flatten", "start_dim=1", "lr_scale=1"),
        ("dense", "in_features=24, out_features=3", "units=3"),
    ],
    TEXT: [
        ("embedding", "num_embeddings=7, embedding_dim=4", "units=4"),
        ("lstm", "input_size=4, hidden_size=6, batch_first=true", "units=6"),
        ("gru", "hidden_size=5, bidirectional=false", "units=5"),
        ("layer_norm", "normalized_shape=[5]", "eps=1e-5"),
        ("dense", "out_features=7", "units=7"),
    ],
}


def write_job(folder, data, layers):
    tables = ", ".join(f"{{ type = '{kind}', {keys} }}" for kind, keys in layers)
    (folder / "job.toml").write_text(f"""{data}
        networks.model.layers = [{tables}]
        optimizer = {{ type = "sgd", lr = 1 }}
        train = {{ steps = 1, batch = 8 }}""")
    return "job.toml"


@pytest.mark.parametrize("data", LAYERS, ids=["images", "text"])
def test_pytorchs_names_give_the_same_network(convoy, tmp_path, data):
    theirs = write_job(tmp_path, data, [layer[:2] for layer in LAYERS[data]])
    expected = convoy.train(theirs, "theirs")["weights_hash"]
    ours = write_job(tmp_path, data, [layer[::2] for layer in LAYERS[data]])
    assert convoy.train(ours, "ours")["weights_hash"] == expected


def test_an_override_replaces_a_key_under_either_name(convoy, tmp_path):
    for written, typed in [("units", "out_features"), ("out_features", "units")]:
        job = write_job(tmp_path, IMAGES, [("flatten", "name='f'"), ("dense", f"{written}=3")])
        plan = convoy.json("plan", job, *sets(f"networks.model.1.{typed}=5"))
        assert plan["layers"][1]["shape"] == [5]


@pytest.mark.parametrize(
    ("layer", "setting", "message"),
    [
        (("conv", "in_channels=1, channels=2, kernel=1"), "", "its input of 8x8x3 has 3"),
        (("conv", "channels=2, kernel=1, kernel_size=3"), "", "are the same key; keep one"),
        (("max_pool", "kernel=2, ceil_mode=true"), "", "has only ceil_mode = false"),
        (("prelu", "name='a'"), "", "does not have the type 'prelu'; it has conv"),
        (("SELU", "name='a'"), "", "does not have the type 'selu'"),
        (("AdaptiveAvgPool2d", "name='a'"), "", "did you mean 'global_avg_pool'"),
        (("relu", "name='a'"), "optimizer.type=RAdam", "does not have the type 'RAdam'"),
    ],
)
def test_what_convoy_lacks_is_named(convoy, tmp_path, layer, setting, message):
    job = write_job(tmp_path, IMAGES, [layer])
    assert message in convoy.refusal("plan", job, *sets(setting or "train.seed=0"))


def same_convolution(x, weight, dilation):
    """Channels last. PyTorch puts the odd zero of the padding after the image."""
    totals = [(size - 1) * dilation for size in weight.shape[2:]]
    padded = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])
    height, width = x.shape[1:3]
    return sum(
        padded[:, i * dilation :, j * dilation :][:, :height, :width] @ weight[:, :, i, j].T
        for i, j in np.ndindex(weight.shape[2:])
    )


def check_one_step(convoy, folder, layers, shapes, network, options):
    """One step of SGD at a rate of 1 must subtract the gradient of `network`'s mean squared error,
    which is found here by central differences in float64."""
    random = np.random.default_rng(0)
    images = random.normal(size=(8, 6, 4, 2)).astype(np.float32)
    start = {
        name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()
    }
    targets = random.normal(size=network(images, start).shape).astype(np.float32)
    write_arrays(folder / "data.h5", train={"images": images, "targets": targets})
    write_safetensors(folder / "start.safetensors", start)
    data = "data.train = { file = 'data.h5', layout = 'nhwc' }\ntask.type = 'regress'"
    convoy.train(write_job(folder, data, layers), "run", "train.init=start.safetensors", **options)
    convoy("export", "run", "-o", "end.safetensors")
    end = read_safetensors(folder / "end.safetensors")

    def loss_at(name, index, change):
        weights = {key: value.astype(float) for key, value in start.items()}
        weights[name][index] += change
        return np.mean((network(images.astype(float), weights) - targets) ** 2)

    for name, shape in shapes.items():
        slopes = [
            (loss_at(name, i, 1e-6) - loss_at(name, i, -1e-6)) / 2e-6 for i in np.ndindex(shape)
        ]
        np.testing.assert_allclose((start[name] - end[name]).ravel(), slopes, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_same_padding_with_even_kernels(convoy, tmp_path, on_device):
    layers = [
        ("conv", "channels=3, kernel=[2, 3], padding='same', bias=false"),
        ("conv", "channels=2, kernel=[4, 2], dilation=3, padding='same', bias=false"),
    ]

    def network(x, weights):
        return same_convolution(same_convolution(x, weights["0.weight"], 1), weights["1.weight"], 3)

    shapes = {"0.weight": (3, 2, 2, 3), "1.weight": (2, 3, 4, 2)}
    check_one_step(convoy, tmp_path, layers, shapes, network, on_device)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("has_norm", [False, True])
def test_a_negative_slope_where_layers_would_be_fused(convoy, tmp_path, on_device, has_norm):
    layers = [
        ("conv", "channels=3, kernel=1, bias=false"),
        *([("batch_norm", "name='norm', init=false")] if has_norm else []),
        ("leaky_relu", "negative_slope=-1.5"),
        ("max_pool", "kernel=2"),
    ]

    def network(x, weights):
        x = same_convolution(x, weights["0.weight"], 1)
        if has_norm:
            x = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5)
        return np.where(x > 0, x, -1.5 * x).reshape(8, 3, 2, 2, 2, 3).max((2, 4))

    check_one_step(convoy, tmp_path, layers, {"0.weight": (3, 2, 1, 1)}, network, on_device)
