"""A chain is a convolution with the batch norm, shortcut and ReLU after it. Our own kernels run it as one layer."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import fx, nn

from bvcore.training.fusion.stretch import Link, Plan, Stretch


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


def is_relu(network: fx.GraphModule, node: fx.Node) -> bool:
    if node.op == "call_module":  # its target is only a name, and self.relu may be any layer
        return type(called_module(network, node)) is nn.ReLU
    return node.target in ("relu", F.relu, torch.relu)


def _follower(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def convolutions(network: fx.GraphModule) -> list[tuple[fx.Node, nn.Conv2d]]:
    called = ((node, called_module(network, node)) for node in network.graph.nodes)
    return [(node, layer) for node, layer in called if isinstance(layer, nn.Conv2d)]


def starts_chain(network: fx.GraphModule, node: fx.Node) -> bool:
    if not (norm := _follower(node)) or not _fits(called_module(network, node), called_module(network, norm)):
        return False
    # A chain waits for its shortcut, which would reorder the running statistics of a batch norm that is used again.
    return sum(other.op == "call_module" and other.target == norm.target for other in network.graph.nodes) == 1


def _chain(*_: Any) -> Any:
    """Stands for a chain until its stretch is known."""


def _reaching_the_output(graph: fx.Graph) -> set[fx.Node]:
    found: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node.op == "output" or not found.isdisjoint(node.users):
            found.add(node)
    return found


def _mark_chains(network: fx.GraphModule) -> None:
    graph = network.graph
    with_slopes = _reaching_the_output(graph)  # a stretch needs one for each of its chains
    for node, _ in convolutions(network):
        if node not in with_slopes or not starts_chain(network, node):
            continue
        (norm,) = node.users
        chain: list[Any] = [node, norm]
        shortcut = None
        if (total := _follower(norm)) and total.target is operator.add and len(total.all_input_nodes) == 2:
            (shortcut,) = set(total.all_input_nodes) - {norm}
            chain.append(total)
        last = _follower(chain[-1])
        relu = bool(last and is_relu(network, last))
        chain += [last] * relu
        with graph.inserting_before(chain[-1]):
            arguments = str(node.target), str(norm.target), relu, *node.args, shortcut
            chain[-1].replace_all_uses_with(graph.call_function(_chain, arguments))
        for replaced in reversed(chain):
            graph.erase_node(replaced)


def _join(network: fx.GraphModule, nodes: list[Any], name: str, planner: type[Plan]) -> None:
    used = [image for node in nodes for image in node.args[3:] if image is not None]
    given = [image for image in dict.fromkeys(used) if image not in nodes]
    results = [node for node in nodes if set(node.users) - set(nodes)]
    numbers = {image: number for number, image in enumerate(given + nodes)}
    links = []
    for layer, norm, relu, x, shortcut in (node.args for node in nodes):
        modules: list[Any] = [network.get_submodule(own) for own in (layer, norm)]
        links.append(Link(modules[0], modules[1], relu, numbers[x], numbers.get(shortcut)))
    network.add_module(name, Stretch(links, len(given), [numbers[node] for node in results], planner))
    with network.graph.inserting_before(nodes[-1]):
        stretch = network.graph.call_module(name, tuple(given))
        for index, node in enumerate(results):
            node.replace_all_uses_with(network.graph.call_function(operator.getitem, (stretch, index)))
    for node in reversed(nodes):
        network.graph.erase_node(node)


def replace_chains(network: fx.GraphModule, planner: type[Plan]) -> None:
    """Each run of them becomes a stretch. The state dict is kept."""
    _mark_chains(network)
    runs = itertools.groupby(list(network.graph.nodes), lambda node: node.target is _chain)
    for number, nodes in enumerate([list(nodes) for are_chains, nodes in runs if are_chains]):
        _join(network, nodes, f"_stretch{number}", planner)
    network.recompile()


def replace_each_chain(network: fx.GraphModule, make: Callable[[Any, Any, bool], nn.Module]) -> None:
    """By a module of its source and shortcut, made from its convolution, its batch norm and whether a ReLU follows."""
    _mark_chains(network)
    for number, node in enumerate(network.graph.find_nodes(op="call_function", target=_chain)):
        layer, norm, relu, *images = node.args
        name = f"_chain{number}"
        network.add_module(name, make(network.get_submodule(layer), network.get_submodule(norm), relu))
        with network.graph.inserting_before(node):
            node.replace_all_uses_with(network.graph.call_module(name, tuple(images)))
        network.graph.erase_node(node)
    network.recompile()
