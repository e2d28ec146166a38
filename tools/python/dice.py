"""The soft Dice loss for each sample, with nnU-Net's smoothing and without the background."""

from torch import Tensor
from torch.nn import functional

SMOOTHING = 1e-5


def weighted_dice_losses(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """`logits` are channels-last, and a position whose label is -1 does not count.

    Each sample's loss is multiplied by the sum of its labels' weights.
    """
    labels = labels.flatten(1)
    truth = functional.one_hot(labels + 1, logits.shape[-1] + 1)[..., 1:].to(logits.dtype)
    predicted = logits.flatten(1, -2).softmax(-1) * (labels >= 0)[..., None]
    sizes = predicted.sum(1) + truth.sum(1)
    dice = (2 * (predicted * truth).sum(1) + SMOOTHING) / (sizes + SMOOTHING)
    weight = (truth if weights is None else truth * weights).sum((1, 2))
    return weight * (1 - dice[:, 1:].mean(1))
