"""Other people's PyTorch models, with random weights, and an example batch for each."""

from collections.abc import Callable
from functools import partial

import diffusers
import monai
import segmentation_models_pytorch
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, Tensor]
Makers = dict[str, Callable[[], Example]]
CLASSES, TOKENS = 10, 256


def from_torchvision(name: str, side: int = 64, **options: object) -> Example:
    model = torchvision.models.get_model(name, num_classes=CLASSES, **options)
    return model, torch.randn(2, 3, side, side)


def from_timm(name: str, side: int = 64, **options: object) -> Example:
    model = timm.create_model(name, num_classes=CLASSES, drop_path_rate=0.1, **options)
    return model, torch.randn(2, 3, side, side)


def monai_unet() -> Example:
    model = monai.networks.nets.UNet(3, 1, 2, (8, 16, 32), (2, 2), num_res_units=2)
    return model, torch.randn(2, 1, 16, 16, 16)


def smp_unet() -> Example:
    model = segmentation_models_pytorch.Unet("resnet18", encoder_weights=None, classes=3)
    return model, torch.randn(2, 3, 64, 64)


def language_model(kind: str, **sizes: int) -> Example:
    config = transformers.AutoConfig.for_model(kind, vocab_size=TOKENS, use_cache=False, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config), torch.randint(TOKENS, (2, 32))


class Denoiser(nn.Module):
    """A UNet2DModel with the loss of DDPM."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = diffusers.UNet2DModel(
            in_channels=1,
            out_channels=1,
            layers_per_block=1,
            block_out_channels=(32, 64, 64),
            norm_num_groups=8,
            down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        )
        self.scheduler = diffusers.DDPMScheduler()

    def forward(self, image: Tensor) -> Tensor:
        times, noise = torch.randint(1000, (image.shape[0],)), torch.randn_like(image)
        noisy = self.scheduler.add_noise(image, noise, times)
        return functional.mse_loss(self.unet(noisy, times).sample, noise)


# The importer was written with the graphs of these at hand.
KNOWN: Makers = {
    "resnet18": partial(from_torchvision, "resnet18"),
    "mobilenet_v3": partial(from_torchvision, "mobilenet_v3_small"),
    "efficientnet_b0": partial(from_torchvision, "efficientnet_b0"),
    "convnext": partial(from_torchvision, "convnext_tiny"),
    "densenet121": partial(from_torchvision, "densenet121"),
    "swin": partial(from_torchvision, "swin_t"),
    "timm_vit": partial(from_timm, "vit_tiny_patch16_224", img_size=64),
    "monai_unet": monai_unet,
    "gpt2": partial(language_model, "gpt2", n_embd=64, n_layer=2, n_head=4),
    "llama": partial(
        language_model,
        "llama",
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    ),
    "smp_unet": smp_unet,
    "diffusers_unet": lambda: (Denoiser(), torch.randn(2, 1, 28, 28)),
}

# These were chosen afterwards, from other families.
OTHERS: Makers = {
    "shufflenet_v2": partial(from_torchvision, "shufflenet_v2_x0_5"),
    "squeezenet": partial(from_torchvision, "squeezenet1_1"),
    "regnet_y": partial(from_torchvision, "regnet_y_400mf"),
    "swin_v2": partial(from_torchvision, "swin_v2_t"),
    "lraspp": lambda: (
        torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
        torch.randn(2, 3, 64, 64),
    ),
    "mobilevit": partial(from_timm, "mobilevit_xxs"),
    "poolformer": partial(from_timm, "poolformer_s12"),
    "nfnet": partial(from_timm, "nf_regnet_b0"),
    "maxvit": partial(from_timm, "maxvit_rmlp_pico_rw_256", img_size=64),
    "xcit": partial(from_timm, "xcit_nano_12_p16_224"),
}
