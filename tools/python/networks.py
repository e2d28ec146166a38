"""A job file's layers in PyTorch, channels first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformer_layers import TRANSFORMER_LAYERS, TiedDense

Keys = dict[str, Any]

# PyTorch has their features last, as convoy has.
ON_LAST_AXIS = {"dense", "layer_norm", "rms_norm", "lstm", "gru"}


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1) if tensor.dim() > 2 else tensor


class SpectralConv(nn.Module):
    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.weight_real = nn.Parameter(conv.weight.data.clone())
        self.weight_imag = nn.Parameter(conv.weight.data.flip(0).roll(1, -1))
        self.bias = conv.bias
        self.convolve = conv._conv_forward

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.complex(self.weight_real, self.weight_imag)
        weight = torch.fft.ifftn(spectrum, dim=list(range(2, x.dim())), norm="ortho").real
        return self.convolve(x, weight, self.bias)


def spectral_pool(x: Tensor, size: list[int]) -> Tensor:
    for axis, kept in enumerate(size, 2):
        x = torch.fft.irfft(torch.fft.rfft(x, dim=axis, norm="forward"), kept, axis, "forward")
    return x


def make_norm(kind: str, keys: Keys, x: Tensor) -> nn.Module:
    """With weights unlike those that it would start from."""
    if kind == "batch_norm":
        module = getattr(nn, f"BatchNorm{max(x.dim() - 2, 1)}d")(x.shape[1], **keys)
    elif kind == "instance_norm":
        module = getattr(nn, f"InstanceNorm{x.dim() - 2}d")(x.shape[1], **keys)
        if not module.affine:
            return module
    elif kind == "group_norm":
        module = nn.GroupNorm(keys.pop("groups"), x.shape[1], **keys)
    elif kind == "rms_norm":
        module = nn.RMSNorm(x.shape[1], keys.get("eps", 1e-6))
    else:
        module = nn.LayerNorm(x.shape[1], **keys)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    module.weight.data[::2] *= -1
    if getattr(module, "bias", None) is not None:
        module.bias.data -= 1.5
    return module


def make_module(kind: str, keys: Keys, x: Tensor, tokens: int) -> nn.Module:
    if kind in TRANSFORMER_LAYERS:
        return TRANSFORMER_LAYERS[kind](keys, x)
    axes = max(x.dim() - 2, 1)
    if "kernel" in keys:
        keys["kernel_size"] = keys.pop("kernel")
    if kind in ("conv", "spectral_conv", "conv_transpose"):
        name = f"ConvTranspose{axes}d" if kind == "conv_transpose" else f"Conv{axes}d"
        conv = getattr(nn, name)(x.shape[1], keys.pop("channels"), **keys)
        return SpectralConv(conv) if kind == "spectral_conv" else conv
    if kind == "dense":
        return nn.Linear(x.shape[1], keys.pop("units", tokens), **keys)
    if kind in ("lstm", "gru"):
        return getattr(nn, kind.upper())(x.shape[1], keys.pop("units"), batch_first=True, **keys)
    if kind == "embedding":
        return nn.Embedding(keys.get("num_embeddings", tokens), keys["units"])
    if kind.endswith("_norm"):
        return make_norm(kind, keys, x)
    if kind == "global_avg_pool":
        return nn.Sequential(getattr(nn, f"AdaptiveAvgPool{axes}d")(1), nn.Flatten())
    if kind == "reshape":
        *positions, channels = keys["shape"]
        return nn.Sequential(nn.Flatten(), nn.Unflatten(1, (channels, *positions)))
    if kind == "upsample":
        return nn.Upsample(**{k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()})
    names = {
        "max_pool": f"MaxPool{axes}d",
        "avg_pool": f"AvgPool{axes}d",
        "relu": "ReLU",
        "leaky_relu": "LeakyReLU",
        "gelu": "GELU",
        "silu": "SiLU",
    }
    return getattr(nn, names.get(kind, kind.capitalize()))(**keys)


def join_vector(x: Tensor, vector: Tensor) -> Tensor:
    planes = vector.reshape(*vector.shape, *[1] * (x.dim() - 2)).expand(-1, -1, *x.shape[2:])
    return torch.cat([x, planes], 1)


def multiply(factors: list[Tensor]) -> Tensor:
    """A flat vector has a factor for each channel."""
    rank = max(factor.dim() for factor in factors)
    padded = [x.reshape(*x.shape, *[1] * (rank - x.dim())) for x in factors]
    return torch.stack(torch.broadcast_tensors(*padded)).prod(0)


class Network(nn.Module):
    """Makes its modules as they are first run, with weights that float32 holds exactly."""

    def __init__(
        self,
        layers: list[Keys],
        tokens: int = 0,
        dropout: Callable[[Tensor, str, float], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.layers, self.tokens, self.drop = layers, tokens, dropout
        self.states: dict[str, Any] = {}  # what recurrent layers start from, and end with

    def forward(self, x: Tensor, joined: Tensor | None = None) -> Tensor:
        """`joined` goes to the first conv_transpose."""
        outputs = {"input": x}
        for index, layer in enumerate(self.layers):
            name, keys = str(index), dict(layer)
            kind = keys.pop("type")
            sources = keys.pop("from", [])
            if isinstance(sources, str):
                x = outputs[sources]
            if kind == "conv_transpose" and joined is not None:
                x, joined = join_vector(x, joined), None
            if kind == "add":
                x = torch.stack([outputs[source] for source in sources]).sum(0)
            elif kind == "multiply":
                x = multiply([outputs[source] for source in sources])
            elif kind == "concat":
                x = torch.cat([outputs[source] for source in sources], 1)
            else:
                x = self.run_layer(name, kind, keys, x)
            outputs[name] = x
        return x

    def make(self, kind: str, keys: Keys, x: Tensor) -> nn.Module:
        if "tie" in keys:
            return TiedDense(keys, self._modules[keys["tie"]])
        if kind == "attention":
            keys.setdefault("causal", self.layers[0]["type"] == "embedding")
        return make_module(kind, keys, x, self.tokens)

    def run_layer(self, name: str, kind: str, keys: Keys, x: Tensor) -> Tensor:
        if kind == "dropout" and self.training and self.drop:
            return self.drop(x, name, keys["p"])
        if kind == "stochastic_depth" and self.training and self.drop:
            kept = self.drop(torch.ones(len(x), 1), name, keys["p"])
            return x * kept.reshape(-1, *[1] * (x.dim() - 1))
        if kind == "spectral_pool":
            return spectral_pool(x, keys["size"])
        if kind == "conv_transpose" and x.dim() == 2:
            x = x[:, :, None, None]
        is_frozen, lr_scale = keys.pop("frozen", False), keys.pop("lr_scale", 1)
        if name not in self._modules:
            module = self.make(kind, keys, x).float().double()
            self.add_module(name, module.requires_grad_(not is_frozen))
            for parameter in module.parameters():
                parameter.lr_scale = lr_scale
        module = self._modules[name].train(self.training and not is_frozen)
        if kind == "embedding":
            return (module(x.clamp(min=0)) * (x >= 0)[..., None]).movedim(-1, 1)
        if kind not in ON_LAST_AXIS:
            return module(x)
        if kind in ("dense", "layer_norm", "rms_norm"):
            return module(x.movedim(1, -1)).movedim(-1, 1)
        y, state = module(x.movedim(1, -1), self.states.get(name))
        self.states[name] = state.detach() if kind == "gru" else tuple(s.detach() for s in state)
        return y.movedim(-1, 1)
