"""Runs a stretch of consecutive chains as one operation, on the kernels of either kind of device.

Seeing the whole stretch lets each convolution's backward kernel complete the slope for the chain before it. On a GPU it
also lets the weights' gradients, which nothing waits for, run on streams beside the rest.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn


class Link(NamedTuple):
    """A chain in a stretch. Images are numbered: first those given to the stretch, then each chain's output."""

    layer: nn.Conv2d
    norm: nn.BatchNorm2d
    relu: bool
    source: int
    shortcut: int | None


class Slope(NamedTuple):
    """Of a chain's output. Once it has ``sums``, it is complete and has gone back through the ReLU."""

    values: Tensor
    sums: Any = None


class Chain(Protocol):
    """One link in one step. Making it is the forward pass, and the backward pass calls its methods in this order."""

    output: Tensor

    def completed(self, slope: Tensor) -> Slope:
        """For a slope that no later chain has completed."""

    def norm_gradients(self, slope: Slope) -> tuple[Tensor, Tensor]:
        """Of scale and shift. It also turns the convolution's raw images into their slope."""

    def weight_gradient(self) -> Tensor:
        """Laid out as torch's channels-last weights."""

    def input_slope(self, earlier: Slope | None, maker: Self | None) -> Slope:
        """Added to an ``earlier`` one, and completed if the chain that made the input is given."""


ChainMaker = Callable[[Tensor, Tensor | None, int], Chain]


class Plan(Protocol):
    """What stays the same from step to step, for images of one size."""

    streams: Sequence[Any]

    def __init__(self, links: Sequence[Link], given: Sequence[Tensor]) -> None: ...

    @staticmethod
    def laid_out(images: Tensor) -> Tensor:
        """As the kernels take them. Examples past the end of the batch are zeros, and so are their slopes."""

    def chain_makers(self, dtype: torch.dtype) -> Iterable[ChainMaker]:
        """For each link, with the weights as they are now. Each takes source, shortcut and the size of the batch."""


class _Pass:
    """Making one is the forward pass."""

    def __init__(self, links: Sequence[Link], plan: Plan, given: Sequence[Tensor], batch: int) -> None:
        self._links, self._streams, self._given = links, plan.streams, len(given)
        self.images, self._chains = list(given), []
        for link, make_chain in zip(links, plan.chain_makers(given[0].dtype), strict=True):
            shortcut = None if link.shortcut is None else self.images[link.shortcut]
            self._chains.append(chain := make_chain(self.images[link.source], shortcut, batch))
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
                slopes[link.source] = chain.input_slope(earlier, self._completed_by(index))
        for stream in self._streams:
            device.current_stream().wait_stream(stream)
        return [*(slopes[number].values if wanted[number] else None for number in range(self._given)), *gradients]


class _Chains(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stretch: "Stretch", plan: Plan, batch: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.run, ctx.plan = _Pass(stretch.links, plan, tensors[: stretch.given], batch), plan
        ctx.results = stretch.results
        needed = {link.source for link in stretch.links}
        needed |= {number for number, link in enumerate(stretch.links, stretch.given) if link.relu}
        ctx.save_for_backward(*(ctx.run.images[number] for number in needed))  # so that torch notices changes in place
        return tuple(ctx.run.images[number] for number in stretch.results)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        run, _ = ctx.run, ctx.saved_tensors
        del ctx.run  # it holds the results, which hold ctx
        by_number = {number: Slope(ctx.plan.laid_out(slope)) for number, slope in zip(ctx.results, slopes, strict=True)}
        return None, None, None, *run.backward(by_number, ctx.needs_input_grad[3:])


class Stretch(nn.Module):
    """Takes ``given`` images, and returns those that ``results`` numbers. The layers stay the network's own."""

    def __init__(self, links: list[Link], given: int, results: list[int], planner: type[Plan]) -> None:
        super().__init__()
        self.links, self.given, self.results, self._planner = links, given, results, planner
        self._plans: dict[torch.Size, Plan] = {}

    def forward(self, *given: Tensor) -> list[Tensor]:
        batch, images = len(given[0]), [self._planner.laid_out(x.to(given[0].dtype)) for x in given]
        if (shape := images[0].shape) not in self._plans:
            self._plans[shape] = self._planner(self.links, images)
        parameters = (p for link in self.links for part in (link.layer, link.norm) for p in (part.weight, part.bias))
        results = _Chains.apply(self, self._plans[shape], batch, *images, *parameters)
        return [x if len(x) == batch else x[:batch] for x in results]
