"""The shapes of a stretch's convolutions, and where their matrices' entries lie in the weights."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.gpu import convolution, tiling
from bvcore.training.fusion.gpu.chain import TO_MEMORY, Chain
from bvcore.training.fusion.gpu.tiling import LINE, Convolution, Shape
from bvcore.training.fusion.layout import batch_last
from bvcore.training.fusion.stretch import ChainMaker, Link

_GATHERED = 2048
_SIDE_STREAMS = 3


class Plan:
    def __init__(self, links: Sequence[Link], given: Sequence[Tensor]) -> None:
        sides, lines, device = [x.shape[2:] for x in given], len(given[0]) // LINE, given[0].device
        self._links, self._convolutions, places, first = links, [], [], 0
        for link in links:
            layer, window, before = link.layer, Window.of(link.layer), sides[link.source]
            sides.append(torch.Size(len(window.starts(side)) for side in before))
            inputs = Shape(layer.in_channels // layer.groups, *before)
            outputs = Shape(layer.out_channels // layer.groups, *sides[-1])
            self._convolutions.append(c := Convolution(inputs, outputs, window, layer.groups, lines))
            tiling.require_countable(c)
            for backward in (False, True):
                own = tiling.places(c, backward, device).flatten()
                places.append(own.where(own < 0, own + first))
            first += layer.weight.numel()
        self._places, self._sizes = torch.cat(places), [len(own) for own in places]
        self.streams: Sequence[Any] = [torch.get_device_module(device).Stream() for _ in links[:_SIDE_STREAMS]]

    @staticmethod
    def laid_out(images: Tensor) -> Tensor:
        return batch_last(images, TO_MEMORY, LINE)

    def chain_makers(self, dtype: torch.dtype) -> list[ChainMaker]:
        weights = torch.cat([link.layer.weight.permute(0, 2, 3, 1).flatten() for link in self._links])
        entries = torch.empty_like(self._places, dtype=dtype)
        kernel = convolution.gather[math.ceil(len(entries) / _GATHERED),]
        kernel(weights, self._places, entries, len(entries), _GATHERED)
        matrices = entries.split(self._sizes)
        pairs = zip(matrices[::2], matrices[1::2], strict=True)
        return [partial(Chain, *own) for own in zip(self._links, self._convolutions, pairs, strict=True)]
