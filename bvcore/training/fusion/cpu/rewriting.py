"""Puts a fused network's chains on our CPU kernels."""

from torch import Tensor, fx

from bvcore.training.fusion.chains import replace_chains, replace_each_chain
from bvcore.training.fusion.cpu.chain import FROM_MEMORY, TO_MEMORY, Plan
from bvcore.training.fusion.cpu.frozen import FrozenChain
from bvcore.training.fusion.cpu.parallel import take_torchs_threads
from bvcore.training.fusion.cpu.pooling import replace_max_pools
from bvcore.training.fusion.layout import change_layout


def batch_last_images(x: Tensor, channels: int) -> Tensor:
    """As ``merge_images``, without padding. Torch transposes a matrix three times as fast as it permutes."""
    by_pixel = x.transpose(1, 2).flatten(3).flatten(0, 2).t().contiguous()
    return by_pixel.view(*x.shape[3:], len(x) * channels, -1).permute(FROM_MEMORY)


def as_one_image(images: Tensor) -> Tensor:
    """To a pool, batch-last images are one channels-last image, which it handles well."""
    return images.permute(TO_MEMORY).flatten(2)[None].permute(0, 3, 1, 2)


def as_batch(image: Tensor, like: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(0).unflatten(2, (-1, len(like))).permute(FROM_MEMORY)


def _prepare(network: fx.GraphModule) -> None:
    take_torchs_threads()
    replace_max_pools(network)
    change_layout(network, batch_last_images, as_one_image, as_batch)


def use_kernels(network: fx.GraphModule) -> None:
    _prepare(network)
    replace_chains(network, Plan)


def predict_on_kernels(network: fx.GraphModule) -> None:
    _prepare(network)
    replace_each_chain(network, FrozenChain)
