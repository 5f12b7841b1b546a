"""Keeps torch's CPU convolutions clear of a fault in oneDNN: https://github.com/uxlfoundation/oneDNN/issues/6035.

The weights' gradient of a strided 1×1 convolution, on channels-last images with fewer channels than a vector has lanes,
writes past its workspace. The process then crashes, hangs, or carries on with a wrong gradient.
"""

import torch.nn.functional as F
from torch import Tensor, nn

_LANES = 16  # of the longest vectors


class _Subsampling(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        down, across = self.stride
        return F.conv2d(x[..., ::down, ::across], self.weight, self.bias, groups=self.groups)


def subsample_first(network: nn.Module) -> None:
    """Its narrow, strided 1×1 convolutions pick their pixels and then take no stride, which is the same function."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and layer.kernel_size == (1, 1) != layer.stride
            and layer.padding in ((0, 0), "valid")
            and layer.in_channels // layer.groups < _LANES
        ):
            layer.__class__ = _Subsampling  # in place, so that hooks and shared weights stay
