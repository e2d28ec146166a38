"""Modules that reach the rows of torch.nn's layers: convolutions, pooling, norms and so on."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

aten = torch.ops.aten


def joined(results: Iterable[Tensor]) -> Tensor:
    return torch.cat([y.flatten(1) for y in results], 1)


def with_random_affines(module: nn.Module) -> nn.Module:
    """Ones and zeros would hide a weight, a bias or a statistic that is left out."""
    for name, tensor in module.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point() and tensor.unique().numel() == 1:
            tensor.add_(torch.rand_like(tensor) - 0.5)
    return module


class Branches(nn.Module):
    """Gives all its layers a volume, an image or a signal, by the number in their list's name.

    The gain makes each layer pass a gradient back to its input.
    """

    def __init__(self, **branches: list[Callable[[Tensor], Tensor]]) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.rand(2, 1, 1, 1) + 0.5)
        self.branches = branches
        layers = [layer for listed in branches.values() for layer in listed]
        self.layers = nn.ModuleList(dict.fromkeys(x for x in layers if isinstance(x, nn.Module)))

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gain
        inputs = {"volume": x, "image": x[:, :, 0], "signal": x[:, :, 0, 0]}
        return joined(f(inputs[kind]) for kind, listed in self.branches.items() for f in listed)


def branches(**layers: list[Callable[[Tensor], Tensor]]) -> tuple[nn.Module, tuple[Tensor, ...]]:
    return with_random_affines(Branches(**layers)), (torch.randn(2, 2, 2, 5, 6),)


class Unbatched(nn.Module):
    """Applies its layers to the first sample alone, and gives each sample the result."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x[0])
        return y.expand(x.shape[0], *y.shape)


class Standardised(nn.Conv2d):
    """Weight standardisation, as normaliser-free networks write it."""

    def forward(self, x: Tensor) -> Tensor:
        rows = self.weight.reshape(1, self.out_channels, -1)
        weight = functional.batch_norm(rows, None, None, training=True, momentum=0, eps=1e-5)
        return aten.convolution(
            x, weight.reshape_as(self.weight), self.bias, [2], [0], [1], False, [0], 1
        )


def convolutions() -> tuple[nn.Module, tuple[Tensor, ...]]:
    return branches(
        signal=[
            weight_norm(nn.Conv1d(2, 3, 3, stride=2, padding=2, dilation=2)),
            weight_norm(nn.Conv1d(2, 2, 2, padding="valid", bias=False), dim=None),
            nn.ConvTranspose1d(2, 2, 3, stride=3, output_padding=2, groups=2),
        ],
        image=[
            nn.Conv2d(2, 2, (2, 4), padding="same", groups=2),
            nn.Conv2d(2, 1, 3, stride=2, padding=1, padding_mode="reflect"),
            nn.ConvTranspose2d(2, 1, (3, 2), (2, 1), (2, 0), (1, 1), dilation=(1, 2)),
            Standardised(2, 3, 2),
            Unbatched(nn.Conv2d(2, 3, 2), nn.MaxPool2d(2), nn.InstanceNorm2d(3, eps=0.1)),
            nn.Sequential(
                nn.Unfold((2, 3), (2, 1), 1, 2), nn.Tanh(), nn.Fold((5, 6), (2, 3), (2, 1), 1, 2)
            ),
        ],
        volume=[
            nn.Conv3d(2, 2, (2, 3, 3), stride=(1, 2, 3), padding=(0, 1, 0)),
            nn.Sequential(nn.Conv3d(2, 3, 2, stride=2), nn.ConvTranspose3d(3, 1, 2, stride=2)),
        ],
    )


def paddings() -> tuple[nn.Module, tuple[Tensor, ...]]:
    return branches(
        signal=[
            lambda x: functional.pad(x, (2, -1, 1, 0), value=1.5),
            lambda x: functional.pad(x, (-2, 3), "reflect"),
            lambda x: functional.pad(x, (-1, 3), "circular"),
            lambda x: aten.constant_pad_nd(x, [0, 2]),
            lambda x: aten.reflection_pad1d(x, [5, 1]),
            lambda x: aten.replication_pad1d(x, [7, -2]),
        ],
        image=[
            lambda x: functional.pad(x, (1, 2, 2, 0), "circular"),
            lambda x: functional.pad(x, (-3, 1, 0, 2), "replicate"),
            lambda x: aten.reflection_pad2d(x, [1, 0, 0, 1]),
            lambda x: aten.replication_pad2d(x, [0, 1, 1, 0]),
        ],
        volume=[
            lambda x: aten.reflection_pad3d(x[..., :2, :2], [1, 0, 0, 1, 1, 1]),
            lambda x: aten.replication_pad3d(x[..., :2, :2], [0, 1, 2, 0, 0, 1]),
        ],
    )


def unpooled(x: Tensor, kernel: int, stride: int, padding: int) -> Tensor:
    """Pools as SegNet does. After the ReLU many windows have ties, which the indices show."""
    axes = x.dim() - 2
    pool, unpool = (getattr(functional, f"max_{op}{axes}d") for op in ("pool", "unpool"))
    y, indices = pool((x - 1).relu(), kernel, stride, padding, return_indices=True)
    return unpool(y + 1, indices, kernel, stride, padding, x.shape[2:])


def pools() -> tuple[nn.Module, tuple[Tensor, ...]]:
    return branches(
        signal=[
            nn.MaxPool1d(3, 2, ceil_mode=True),
            nn.AvgPool1d(4, 3, 1, ceil_mode=True),
            nn.AdaptiveAvgPool1d(4),
            nn.AdaptiveMaxPool1d(4),
            lambda x: unpooled(x, 2, 2, 1),
            lambda x: functional.lp_pool1d(x, 2, 3),
        ],
        image=[
            nn.MaxPool2d(2, 2, 1, ceil_mode=True),
            nn.MaxPool2d((3, 2), (1, 2), 1, (2, 3), ceil_mode=True),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False),
            nn.AvgPool2d(3, 2, ceil_mode=True, divisor_override=5),
            nn.AdaptiveAvgPool2d(1),
            nn.AdaptiveAvgPool2d((None, 3)),
            nn.AdaptiveMaxPool2d((3, 7)),
            nn.LocalResponseNorm(2, alpha=0.5),
            lambda x: aten._adaptive_avg_pool2d(x, [7, 2]),
            lambda x: unpooled(x, 3, 3, 1),
        ],
        volume=[
            nn.MaxPool3d((2, 3, 3), 2, (1, 1, 0)),
            nn.AvgPool3d(2, 3, 1, count_include_pad=False),
            nn.AdaptiveAvgPool3d((1, 2, 4)),
            nn.AdaptiveMaxPool3d(1),
            lambda x: aten._adaptive_avg_pool3d(x, [2, 1, 2]),
            lambda x: unpooled(x, 2, 2, 0),
        ],
    )


def resizing() -> tuple[nn.Module, tuple[Tensor, ...]]:
    resize = functional.interpolate
    return branches(
        signal=[
            lambda x: resize(x, scale_factor=1.7),
            lambda x: resize(x, 11, mode="nearest-exact"),
            lambda x: resize(x, scale_factor=2.4, mode="linear"),
            lambda x: resize(x, 1, mode="linear", align_corners=True),
        ],
        image=[
            lambda x: resize(x, scale_factor=(2, 0.5)),
            lambda x: resize(x, scale_factor=(1.1, 2.1)),
            lambda x: resize(x, scale_factor=0.7, mode="nearest-exact"),
            lambda x: resize(x, (7, 4), mode="bilinear", align_corners=True),
            lambda x: resize(x, scale_factor=(1.5, 0.6), mode="bicubic"),
            lambda x: resize(x, (3, 8), mode="bicubic", align_corners=True),
            lambda x: resize(x, (2, 7), mode="bilinear", antialias=True),
            lambda x: resize(x, scale_factor=(1.3, 0.4), mode="bicubic", antialias=True),
            lambda x: resize(x, (3, 4), mode="area"),
            lambda x: aten.upsample_bilinear2d(x, [3, 4], False, 0.7, 0.8),
        ],
        volume=[
            lambda x: resize(x, (3, 2, 4)),
            lambda x: resize(x, (1, 3, 4), mode="nearest-exact"),
            lambda x: resize(x, (3, 2, 4), mode="trilinear"),
        ],
    )


class NativeNorms(nn.BatchNorm2d):
    """The forms that decompositions leave, and running statistics used in training."""

    def forward(self, x: Tensor) -> Tensor:
        affine = (self.weight, self.bias)
        running = (self.running_mean, self.running_var)
        return joined(
            [
                functional.batch_norm(x, *running, *affine, training=False),
                aten._native_batch_norm_legit_no_training(x, *affine, *running, 0.1, 1e-3)[0],
                aten._native_batch_norm_legit(x, *affine, True, 0.1, 1e-3)[0],
                aten.native_batch_norm(x, *affine, None, None, True, 0.1, 1e-3)[0],
                aten.native_group_norm(x.contiguous(), *affine, x.shape[0], 2, 30, 1, 1e-3)[0],
                aten.native_layer_norm(x, [6], None, None, 1e-3)[0],
            ]
        )


def norms() -> tuple[nn.Module, tuple[Tensor, ...]]:
    shared = nn.BatchNorm1d(2, momentum=0.3)
    return branches(
        signal=[
            nn.Sequential(shared, nn.Tanh(), shared),
            nn.Sequential(nn.Flatten(), nn.Linear(12, 6), nn.GroupNorm(2, 6, eps=0.1)),
            nn.Sequential(nn.Flatten(), nn.BatchNorm1d(12, eps=0.1, affine=False)),
            nn.InstanceNorm1d(2, affine=True, track_running_stats=True),
            nn.RMSNorm(6),
            nn.LayerNorm(6, bias=False),
        ],
        image=[
            nn.BatchNorm2d(2, track_running_stats=False),
            nn.InstanceNorm2d(2),
            nn.GroupNorm(1, 2, affine=False),
            nn.LayerNorm([2, 5, 6]),
            nn.RMSNorm([5, 6], eps=0.01, elementwise_affine=False),
            NativeNorms(2),
        ],
        volume=[nn.Sequential(nn.BatchNorm3d(2), nn.ReLU(), nn.MaxPool3d(2, ceil_mode=True))],
    )


def dropouts() -> tuple[nn.Module, tuple[Tensor, ...]]:
    return branches(
        signal=[nn.Dropout(0.25), nn.Dropout1d(0.25), nn.AlphaDropout(0.25)],
        image=[nn.Dropout2d(0.5, inplace=True), nn.FeatureAlphaDropout(0.5)],
    )


class Warps(nn.Module):
    """Spatial transformers, some of whose points lie outside the image."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.rand(2, 1, 1, 1) + 0.5)
        self.theta = nn.Parameter(torch.randn(3, 4))

    def forward(self, x: Tensor) -> Tensor:
        volume = x * self.gain
        image = volume[:, :, 0]
        theta = self.theta + x[:, 0, 0, :3, :4]
        solid = functional.affine_grid(theta / 2, [x.shape[0], 2, 2, 1, 3], align_corners=False)
        flat = functional.affine_grid(theta[:, :2, :3], [x.shape[0], 2, 3, 4], align_corners=True)
        sample = functional.grid_sample
        return joined(
            [
                sample(image, flat, align_corners=False),
                sample(image, flat, "nearest", "border", align_corners=True),
                sample(image, 2 * flat, padding_mode="reflection", align_corners=False),
                aten.grid_sampler_2d(image, flat, 0, 2, True),
                aten.grid_sampler_3d(volume, solid, 0, 1, False),
            ]
        )


class Lookups(nn.Module):
    """Embeddings, and layers with a matrix."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(7, 4, padding_idx=2)
        self.places = nn.Embedding(6, 4)
        self.mean = nn.EmbeddingBag(7, 3, padding_idx=2)
        self.sum = nn.EmbeddingBag(7, 3, mode="sum")
        self.pairs = nn.Bilinear(4, 3, 2)
        self.matrix = nn.Parameter(torch.randn(4, 4))
        self.bias = nn.Parameter(torch.randn(4))
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.words.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        rows = torch.addmm(self.bias, x.flatten(0, 1), self.matrix)
        rows = torch.addmm(self.bias, rows, self.matrix.t())
        rows = torch.addmm(rows, rows.tanh(), self.matrix, beta=0.5, alpha=-2)
        return joined(
            [
                self.head(rows.view_as(x)),
                self.pairs(x[:, 0], self.mean(tokens)),
                self.sum(tokens, per_sample_weights=functional.linear(x, self.bias)),
            ]
        )


class Attentions(nn.Module):
    """Each kind of mask, and heads of each shape."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(3, 16)
        self.bias = nn.Parameter(torch.randn(4, 5, 5))

    def forward(self, x: Tensor) -> Tensor:
        attend = functional.scaled_dot_product_attention
        q, k = self.project(x).unflatten(2, (2, 4, 2)).permute(2, 0, 3, 1, 4)
        v = k.sin()
        lower = torch.ones(5, 5, dtype=torch.bool).tril()
        return joined(
            [
                attend(q, k, v, dropout_p=0.25 if self.training else 0, scale=0.3),
                attend(q, k[:, :2], v[:, :2], lower, enable_gqa=True),
                attend(q[:, 0, :3], k[:, 0], v[:, 0], is_causal=True),
                attend(q, k, v, torch.zeros(1, 5)),
                attend(q, k, v, lower.tril(-1)),  # The first query sees no key.
                attend(q, k, v, x[:, None, None, :, 0] > -0.5),
                attend(q, k[:, :2], v[:, :2], self.bias, enable_gqa=True),
                attend(q, k, v[..., :1], is_causal=True),
            ]
        )


class Idioms(nn.Module):
    """RMS norms, rotations and repeated heads as Llama has them, and chains that only look so."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))
        self.project = nn.Linear(4, 16)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.weight
        wide = x.to(torch.float32)
        normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 0.25)
        q, k, v = self.project(self.weight * normed.to(x.dtype)).split([8, 4, 4], 2)
        q, k, v = (t.unflatten(2, (-1, 2)).transpose(1, 2) for t in (q, k, v))

        def rotated(t: Tensor, angles: Tensor) -> Tensor:
            return t * angles.cos() + torch.cat([-t[..., 1:], t[..., :1]], -1) * angles.sin()

        places = torch.arange(4.0)[:, None]
        q = rotated(q, torch.cat([places, places], 1))
        k = rotated(k, torch.cat([places, 2 * places], 1))

        def attended(axis: int) -> Tensor:
            repeats = [x.shape[0], 2, 2, 4, 2]
            keys, values = (t.unsqueeze(axis).expand(repeats).reshape(q.shape) for t in (k, v))
            return functional.scaled_dot_product_attention(q, keys, values, is_causal=True)

        across = x * torch.rsqrt(x.pow(2).mean(-2, keepdim=True) + 0.25)
        changed = x.detach().clone()
        factor = torch.rsqrt(changed.pow(2).mean(-1, keepdim=True) + 0.25)
        changed[:, 0].add_(1)
        return joined([normed, attended(2), attended(1), across, changed * factor])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.both = nn.Transformer(4, 2, 1, 1, 6, batch_first=True)
        self.cross = nn.MultiheadAttention(4, 2, kdim=3, vdim=3, add_bias_kv=True)

    def forward(self, x: Tensor) -> Tensor:
        causal = nn.Transformer.generate_square_subsequent_mask(3)
        is_padding = torch.arange(5) > 2 + (x[:, :1, 0] > 0)
        y = self.both(
            x, x[:, :3], tgt_mask=causal, tgt_is_causal=True, src_key_padding_mask=is_padding
        )
        memory = x[..., :3].transpose(0, 1)
        mixed, weights = self.cross(y.transpose(0, 1), memory, memory)
        return joined([mixed.transpose(0, 1), weights])


class Recurrent(nn.Module):
    """Each layer starts from a state that an earlier one has left."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 3, 2, batch_first=True, dropout=0.25, bidirectional=True)
        self.gru = nn.GRU(6, 3, bias=False)
        self.projected = nn.LSTM(3, 3, proj_size=2, batch_first=True)
        self.tanh = nn.RNN(3, 3, 2, batch_first=True)
        self.relu = nn.RNN(3, 3, nonlinearity="relu", batch_first=True, bidirectional=True)
        self.lstm_cell = nn.LSTMCell(3, 3)
        self.cells = nn.ModuleList(
            [nn.GRUCell(3, 3), nn.RNNCell(3, 3, bias=False), nn.RNNCell(3, 3, nonlinearity="relu")]
        )

    def forward(self, x: Tensor) -> Tensor:
        y, (h, c) = self.lstm(x)
        _, last = self.gru(y.transpose(0, 1), c[:1])
        projected, (_, cell) = self.projected(x, (last[..., :2], c[1:2]))
        results = [projected, self.tanh(x, h[:2])[0], self.relu(x, h[2:])[0]]
        state, memory = self.lstm_cell(x[:, 0], (last[0], cell[0]))
        return joined([*results, memory, *(step(x[:, 1], state) for step in self.cells)])


class DropoutMetrics(nn.Module):
    """Reports what each kind of dropout does, which a stored batch cannot show."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))
        self.kinds = nn.ModuleDict(
            {
                "plain": nn.Dropout(0.25),
                "channel": nn.Dropout1d(0.25),
                "alpha": nn.AlphaDropout(0.25),
            }
        )
        self.rnn = nn.RNN(16, 16, 2, "relu", bias=False, dropout=0.25).requires_grad_(False)
        for name, weight in self.rnn.named_parameters():
            weight.copy_(torch.eye(16) * ("ih" in name))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        ones = (x * 0 + 1).detach()
        p = 0.25 if self.training else 0
        attend = functional.scaled_dot_product_attention
        identity = ones[..., :8] * torch.eye(8) * 8
        results = {
            "plain": self.kinds["plain"](ones),
            "channel": self.kinds["channel"](ones),
            "rnn": self.rnn(ones.transpose(0, 1))[0],
            "fused": attend(0 * identity, identity, identity, dropout_p=p),
            "composed": attend(0 * identity, identity, identity, ones[..., :8], dropout_p=p),
        }
        alpha = self.kinds["alpha"](x)
        return {
            "loss": (self.weight * x).square().mean(),
            **{f"{name}_mean": y.mean() for name, y in results.items()},
            **{f"{name}_zeros": (y == 0).float().mean() for name, y in results.items()},
            "channel_spread": results["channel"].var(2).mean(),
            "alpha_mean": alpha.mean(),
            "alpha_square": alpha.square().mean(),
            "alpha_change": (alpha - x).abs().mean(),
        }


class TransposedLinear(nn.Module):
    """As Hugging Face's Conv1D, it holds its weight as [in, out]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / 2)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)


class AdaptedMatrices(nn.Module):
    """Matrices that can have adapters, beside two that cannot."""

    def __init__(self) -> None:
        super().__init__()
        self.wide = TransposedLinear(5, 4)
        self.square = TransposedLinear(4, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.reused = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> Tensor:
        y = self.wide(x).tanh()
        pair = torch.stack([y, self.square(y)], 1)
        y = self.attention(pair, pair, pair, need_weights=False)[0].mean(1)
        result: Tensor = self.reused(y).tanh() @ self.reused.weight
        return result


class CodedColumn(nn.Module):
    """A table's first column holds a category's number."""

    def __init__(self) -> None:
        super().__init__()
        self.codes = nn.Embedding(5, 2)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.codes(x[:, 0].long()) * x[:, 1:]
        return result


MODULES: dict[str, Callable[[], tuple[nn.Module, tuple[Tensor, ...]]]] = {
    "convolutions": convolutions,
    "paddings": paddings,
    "pools": pools,
    "resizing": resizing,
    "norms": norms,
    "dropouts": dropouts,
    "warps": lambda: (Warps(), (torch.randn(2, 2, 2, 5, 6),)),
    "lookups": lambda: (Lookups(), (torch.tensor([[1, 2, 6, 1, 0], [2, 2, 3, 5, 4]]),)),
    "attentions": lambda: (Attentions(), (torch.randn(2, 5, 3),)),
    "idioms": lambda: (Idioms(), (torch.randn(2, 4, 4),)),
    "transformer": lambda: (with_random_affines(Transformer()), (torch.randn(2, 5, 4),)),
    "recurrent": lambda: (Recurrent(), (torch.randn(2, 4, 3),)),
}

SPECIAL: dict[str, Callable[[], tuple[nn.Module, tuple[Tensor, ...]]]] = {
    "dropout_metrics": lambda: (DropoutMetrics(), (torch.randn(2, 8, 16),)),
    "coded_column": lambda: (CodedColumn(), (torch.tensor([[1, 0.5], [3, -1]]),)),
    "adapted_matrices": lambda: (AdaptedMatrices(), (torch.randn(2, 5),)),
}
