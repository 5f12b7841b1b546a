"""A chain is a convolution with the batch norm, shortcut and ReLU after it. Our own kernels run it as one layer."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from bvcore.training.fusion.layers import merge_images
from bvcore.training.fusion.rewriting import POOLS

Layer = Callable[[nn.Conv2d, nn.BatchNorm2d, bool, Tensor, Tensor | None], Tensor]
Layout = Callable[..., Tensor]


class Window(NamedTuple):
    """Of a chain's convolution. It is the same along rows and columns."""

    size: int
    stride: int
    padding: int

    @classmethod
    def of(cls, layer: nn.Conv2d) -> "Window":
        return cls(layer.kernel_size[0], layer.stride[0], int(layer.padding[0]))

    def starts(self, side: int) -> range:
        return range(-self.padding, side + self.padding - self.size + 1, self.stride)


def _fits(layer: Any, norm: Any) -> bool:
    return (
        type(layer) is nn.Conv2d
        and type(norm) is nn.BatchNorm2d
        and all(len(set(pair)) == 1 for pair in (layer.kernel_size, layer.stride, layer.padding))
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and bool(norm.affine and norm.track_running_stats and norm.momentum)
    )


def called_module(network: fx.GraphModule, node: fx.Node | None) -> nn.Module | None:
    return network.get_submodule(str(node.target)) if node and node.op == "call_module" else None


def _follower(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def convolutions(network: fx.GraphModule) -> list[tuple[fx.Node, nn.Conv2d]]:
    called = ((node, called_module(network, node)) for node in network.graph.nodes)
    return [(node, layer) for node, layer in called if isinstance(layer, nn.Conv2d)]


def starts_chain(network: fx.GraphModule, node: fx.Node) -> bool:
    return _fits(called_module(network, node), called_module(network, _follower(node)))


def batch_last(images: Tensor, to_memory: tuple[int, ...], multiple: int) -> Tensor:
    """Lying in memory with their axes in that order, and the batch filled up with zeros to a ``multiple``."""
    in_memory, missing = images.permute(to_memory), -len(images) % multiple
    if not missing and in_memory.is_contiguous():
        return images
    filled = F.pad(in_memory, (0, missing)) if missing else in_memory
    return filled.contiguous().movedim((0, 1, 2, 3), to_memory)


def change_layout(network: fx.GraphModule, merge: Layout, before: Layout, after: Layout) -> None:
    """``merge`` lays out the input, and each pool of ``images`` becomes ``after(pool(before(images)), images)``."""
    graph = network.graph
    for node in list(graph.nodes):
        if node.target is merge_images:
            node.target = merge
        elif node.target in POOLS or type(called_module(network, node)) in POOLS:
            (images,) = node.all_input_nodes
            with graph.inserting_before(node):
                node.replace_input_with(images, graph.call_function(before, (images,)))
            with graph.inserting_after(node):
                node.replace_all_uses_with(pooled := graph.call_function(after))
            pooled.args = node, images


def replace_chains(network: fx.GraphModule, layer: Layer) -> None:
    """The state dict is kept."""
    graph = network.graph
    for node, _ in convolutions(network):
        if not starts_chain(network, node):
            continue
        (norm,) = node.users
        chain: list[Any] = [node, norm]
        shortcut = None
        if (total := _follower(norm)) and total.target is operator.add and len(total.all_input_nodes) == 2:
            (shortcut,) = set(total.all_input_nodes) - {norm}
            chain.append(total)
        last = _follower(chain[-1])
        is_module = type(called_module(network, last)) is nn.ReLU
        relu = bool(last and (is_module or last.target in ("relu", F.relu, torch.relu)))
        chain += [last] * relu
        with graph.inserting_before(chain[-1]):
            modules = [graph.get_attr(str(own.target)) for own in (node, norm)]
            chain[-1].replace_all_uses_with(graph.call_function(layer, (*modules, relu, *node.args, shortcut)))
        for replaced in reversed(chain):
            graph.erase_node(replaced)
    network.recompile()
