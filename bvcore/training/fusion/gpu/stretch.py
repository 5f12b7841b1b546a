"""Runs a stretch of consecutive chains as one operation.

Seeing the whole stretch lets each convolution's backward kernel complete the slope for the chain before it, and lets
the weights' gradients, which nothing waits for, run on streams beside the rest.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bvcore.training.fusion.chains import Window, batch_last
from bvcore.training.fusion.gpu import convolution, tiling
from bvcore.training.fusion.gpu.chain import TO_MEMORY, Chain, Link, Slope
from bvcore.training.fusion.gpu.tiling import LINE, Convolution, Shape

_GATHERED = 2048
_SIDE_STREAMS = 3


def _in_lines(images: Tensor) -> Tensor:
    return batch_last(images, TO_MEMORY, LINE)


class _Plan:
    """What stays the same from step to step, for images of one size."""

    def __init__(self, links: Sequence[Link], given: Sequence[Tensor]) -> None:
        sides, lines, device = [x.shape[2:] for x in given], len(given[0]) // LINE, given[0].device
        self._links, self.convolutions, places, first = links, [], [], 0
        for link in links:
            layer, window, before = link.layer, Window.of(link.layer), sides[link.source]
            sides.append(torch.Size(len(window.starts(side)) for side in before))
            inputs = Shape(layer.in_channels // layer.groups, *before)
            outputs = Shape(layer.out_channels // layer.groups, *sides[-1])
            self.convolutions.append(c := Convolution(inputs, outputs, window, layer.groups, lines))
            tiling.require_countable(c)
            for backward in (False, True):
                own = tiling.places(c, backward, device).flatten()
                places.append(own.where(own < 0, own + first))
            first += layer.weight.numel()
        self._places, self._sizes = torch.cat(places), [len(own) for own in places]
        self.streams = [torch.get_device_module(device).Stream() for _ in links[:_SIDE_STREAMS]]

    def matrices(self, dtype: torch.dtype) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """Of each convolution, forward and backward."""
        weights = torch.cat([link.layer.weight.permute(0, 2, 3, 1).flatten() for link in self._links])
        entries = torch.empty_like(self._places, dtype=dtype)
        kernel = convolution.gather[math.ceil(len(entries) / _GATHERED),]
        kernel(weights, self._places, entries, len(entries), _GATHERED)
        each = entries.split(self._sizes)
        return each[::2], each[1::2]


class _Pass:
    """Making one is the forward pass."""

    def __init__(self, links: Sequence[Link], plan: _Plan, given: Sequence[Tensor], batch: int) -> None:
        self._links, self._streams, self._given = links, plan.streams, len(given)
        self.images, self._chains = list(given), []
        forward, self._backward = plan.matrices(given[0].dtype)
        for link, c, matrices in zip(links, plan.convolutions, forward, strict=True):
            shortcut = None if link.shortcut is None else self.images[link.shortcut]
            self._chains.append(chain := Chain(link, c, matrices, self.images[link.source], shortcut, batch))
            self.images.append(chain.output)

    def _completed_by(self, index: int) -> Chain | None:
        """The chain that made a link's source, if that link is the last to add to its slope."""
        source = self._links[index].source
        is_last = all(source not in (earlier.source, earlier.shortcut) for earlier in self._links[:index])
        return self._chains[source - self._given] if is_last and source >= self._given else None

    def backward(self, slopes: dict[int, Slope], wanted: Sequence[bool]) -> list[Tensor | None]:
        """The gradients of the given images that are ``wanted``, and then those of each link's parameters."""
        device = torch.get_device_module(self.images[0].device)
        gradients: list[Tensor | None] = []
        for index, link in reversed(list(enumerate(self._links))):
            chain, slope = self._chains[index], slopes.pop(self._given + index)
            slope = chain.completed(slope.values) if slope.sums is None else slope
            of_norm = chain.norm_gradients(slope)
            stream = self._streams[index % len(self._streams)]
            stream.wait_stream(device.current_stream())
            with device.stream(stream):
                of_bias = None if link.layer.bias is None else torch.zeros_like(link.layer.bias)  # it still decays
                gradients[:0] = chain.weight_gradient(), of_bias, *of_norm
            if link.shortcut is not None:
                earlier = slopes.get(link.shortcut)
                slopes[link.shortcut] = Slope(slope.values + earlier.values if earlier else slope.values)
            if link.source >= self._given or wanted[link.source]:
                earlier = slopes.get(link.source)
                slopes[link.source] = chain.input_slope(self._backward[index], earlier, self._completed_by(index))
        for stream in self._streams:
            device.current_stream().wait_stream(stream)
        return [*(slopes[number].values if wanted[number] else None for number in range(self._given)), *gradients]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stretch: "Stretch", plan: _Plan, batch: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.run, ctx.results = _Pass(stretch.links, plan, tensors[: stretch.given], batch), stretch.results
        needed = {link.source for link in stretch.links}
        needed |= {number for number, link in enumerate(stretch.links, stretch.given) if link.relu}
        ctx.save_for_backward(*(ctx.run.images[number] for number in needed))  # so that torch notices changes in place
        return tuple(ctx.run.images[number] for number in stretch.results)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        run, _ = ctx.run, ctx.saved_tensors
        del ctx.run  # it holds the results, which hold ctx
        by_number = {number: Slope(_in_lines(slope)) for number, slope in zip(ctx.results, slopes, strict=True)}
        return None, None, None, *run.backward(by_number, ctx.needs_input_grad[3:])


class Stretch(nn.Module):
    """Takes ``given`` images, and returns those that ``results`` numbers. The layers stay the network's own."""

    def __init__(self, links: list[Link], given: int, results: list[int]) -> None:
        super().__init__()
        self.links, self.given, self.results = links, given, results
        self._plans: dict[torch.Size, _Plan] = {}

    def forward(self, *given: Tensor) -> list[Tensor]:
        batch, images = len(given[0]), [_in_lines(x.to(given[0].dtype)) for x in given]
        if (shape := images[0].shape) not in self._plans:
            self._plans[shape] = _Plan(self.links, images)
        parameters = (p for link in self.links for part in (link.layer, link.norm) for p in (part.weight, part.bias))
        results = _Function.apply(self, self._plans[shape], batch, *images, *parameters)
        return [x if len(x) == batch else x[:batch] for x in results]
