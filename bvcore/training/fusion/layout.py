"""Our kernels take images that keep torch's order of axes, and only lie in memory with the batch last."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, fx

from bvcore.training.fusion.chains import called_module
from bvcore.training.fusion.layers import merge_images
from bvcore.training.fusion.rewriting import POOLS

Layout = Callable[..., Tensor]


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
