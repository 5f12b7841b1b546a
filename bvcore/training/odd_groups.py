"""Keeps torch's GPU convolutions clear of a fault in cuDNN, seen in version 9.19.

The weights' gradient for an odd number of groups of four channels writes zeros past its memory, over other gradients.
That was in bfloat16 and channels-last. One group, an even number, and groups of other sizes up to 16 were sound.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_CHANNELS = 4  # of a group


class _FirstGroupApart(nn.Conv2d):
    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = F.pad(x, self._reversed_padding_repeated_twice, self.padding_mode), (0, 0)
        images = x.tensor_split([self.in_channels // self.groups], -3)
        first = [self.out_channels // self.groups]
        biases = (None, None) if bias is None else bias.tensor_split(first)
        parts = zip(images, weight.tensor_split(first), biases, (1, self.groups - 1), strict=True)
        return torch.cat([F.conv2d(x, w, b, self.stride, padding, self.dilation, n) for x, w, b, n in parts], -3)


def even_out_groups(network: nn.Module) -> None:
    """Such convolutions compute their first group apart from the others, which is the same function."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and layer.groups > 1
            and layer.groups % 2
            and _CHANNELS in (layer.in_channels // layer.groups, layer.out_channels // layer.groups)
        ):
            layer.__class__ = _FirstGroupApart  # in place, so that hooks and shared weights stay
