"""The 2×2 max pool. Torch's keeps an index for each result, which takes more memory than the images."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from bvcore.training.fusion.chains import Window, called_module
from bvcore.training.fusion.cpu.arrays import LANES, Array
from bvcore.training.fusion.cpu.chain import Plan, as_array, results_of
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.direct import taps
from bvcore.training.fusion.cpu.ending import widened
from bvcore.training.fusion.cpu.parallel import in_parallel
from bvcore.training.fusion.cpu.vectors import larger, masked, store

_WINDOW = Window(2, 2, 0)
_OPTIONS = {"kernel_size": 2, "stride": 2, "padding": 0, "dilation": 1, "ceil_mode": False}


@inner
def _largest(source: Array, reads: Array, pixel: int, c: int, example: int) -> Any:
    largest = widened(source, (reads[pixel, 0], c, example))
    for tap in range(1, 4):
        largest = larger(largest, widened(source, (reads[pixel, tap], c, example)))
    return largest


@in_parallel
def _forward(pixel: int, target: Array, source: Array, reads: Array) -> None:
    for c in range(source.shape[1]):
        for example in range(0, source.shape[2], LANES):
            store(target, (pixel, c, example), _largest(source, reads, pixel, c, example))


@in_parallel
def _backward(pixel: int, target: Array, slope: Array, source: Array, reads: Array) -> None:
    """Of equal pixels the first gets the slope, as in torch. None does in a model that has diverged."""
    for c in range(source.shape[1]):
        for example in range(0, source.shape[2], LANES):
            largest, left = _largest(source, reads, pixel, c, example), widened(slope, (pixel, c, example))
            for tap in range(4):
                at = reads[pixel, tap], c, example
                passed_on = masked(left, largest - widened(source, at))
                store(target, at, left - passed_on)
                left = passed_on


def _reads(x: Tensor) -> Array:
    return taps(*x.shape[2:], _WINDOW)[0]


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        output, reads = results_of(x, x.shape[1], _WINDOW), _reads(x)
        _forward(len(reads), as_array(output), as_array(x), reads)
        return output

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        target, reads = torch.empty_like(x), _reads(x)
        if x.shape[2] % 2 or x.shape[3] % 2:  # no window has the last row or column
            target.zero_()
        _backward(len(reads), as_array(target), as_array(Plan.laid_out(slope)), as_array(x), reads)
        return target


def max_pool(x: Tensor) -> Tensor:
    output = _MaxPool.apply(Plan.laid_out(x))
    return output if len(output) == len(x) else output[: len(x)]


def _fits(network: fx.GraphModule, node: fx.Node) -> bool:
    if type(layer := called_module(network, node)) is nn.MaxPool2d:
        given = vars(layer)
    elif node.target is F.max_pool2d:  # tracing gives it all other options by name
        given = {**node.kwargs, "kernel_size": node.args[1], "stride": node.kwargs["stride"] or node.args[1]}
    else:
        return False
    return all(given[name] in (value, (value, value)) for name, value in _OPTIONS.items())


def replace_max_pools(network: fx.GraphModule) -> None:
    for node in network.graph.nodes:
        if _fits(network, node):
            node.op, node.target, node.args, node.kwargs = "call_function", max_pool, tuple(node.all_input_nodes), {}
