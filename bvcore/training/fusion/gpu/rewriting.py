"""Puts a fused network's chains on our GPU kernels."""

import itertools
import operator
from typing import Any

from torch import Tensor, fx

from bvcore.training.fusion.chains import change_layout, replace_chains
from bvcore.training.fusion.gpu.chain import FROM_MEMORY, Link
from bvcore.training.fusion.gpu.stretch import Stretch


def batch_last_images(x: Tensor, channels: int) -> Tensor:
    """As ``merge_images``, without padding."""
    return x.permute(0, 2, 3, 4, 1).contiguous().flatten(0, 1).permute(FROM_MEMORY)


def swap_batch_and_channels(images: Tensor, *_: Tensor) -> Tensor:
    """To a pool, the images are then channels-last."""
    return images.transpose(0, 1)


def _chain(*_: Any) -> Any:
    """Stands for a chain until its stretch is known."""


def _join(network: fx.GraphModule, nodes: list[Any], name: str) -> None:
    used = [image for node in nodes for image in node.args[3:] if image is not None]
    given = [image for image in dict.fromkeys(used) if image not in nodes]
    results = [node for node in nodes if set(node.users) - set(nodes)]
    numbers = {image: number for number, image in enumerate(given + nodes)}
    links = []
    for layer, norm, relu, x, shortcut in (node.args for node in nodes):
        modules: list[Any] = [network.get_submodule(own.target) for own in (layer, norm)]
        links.append(Link(modules[0], modules[1], relu, numbers[x], numbers.get(shortcut)))
    network.add_module(name, Stretch(links, len(given), [numbers[node] for node in results]))
    with network.graph.inserting_before(nodes[-1]):
        stretch = network.graph.call_module(name, tuple(given))
        for index, node in enumerate(results):
            node.replace_all_uses_with(network.graph.call_function(operator.getitem, (stretch, index)))
    for node in reversed(nodes):
        network.graph.erase_node(node)


def use_kernels(network: fx.GraphModule) -> None:
    change_layout(network, batch_last_images, swap_batch_and_channels, swap_batch_and_channels)
    replace_chains(network, _chain)
    operations = [node for node in network.graph.nodes if node.op != "get_attr"]
    runs = [
        list(nodes) for are_chains, nodes in itertools.groupby(operations, lambda n: n.target is _chain) if are_chains
    ]
    for number, nodes in enumerate(runs):
        _join(network, nodes, f"_stretch{number}")
    network.recompile()
