"""Puts a fused network's chains on our GPU kernels."""

from torch import Tensor, fx

from bvcore.training.fusion.chains import replace_chains
from bvcore.training.fusion.gpu.chain import FROM_MEMORY
from bvcore.training.fusion.gpu.plan import Plan
from bvcore.training.fusion.layout import change_layout


def batch_last_images(x: Tensor, channels: int) -> Tensor:
    """As ``merge_images``, without padding."""
    return x.permute(0, 2, 3, 4, 1).contiguous().flatten(0, 1).permute(FROM_MEMORY)


def swap_batch_and_channels(images: Tensor, *_: Tensor) -> Tensor:
    """To a pool, the images are then channels-last."""
    return images.transpose(0, 1)


def use_kernels(network: fx.GraphModule) -> None:
    change_layout(network, batch_last_images, swap_batch_and_channels, swap_batch_and_channels)
    replace_chains(network, Plan)
