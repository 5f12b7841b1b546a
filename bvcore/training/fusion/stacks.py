"""A stack is a whole network of linear layers with a ReLU between each two. Our CPU kernels take its whole step."""

import itertools

from torch import fx

from bvcore.training.fusion.chains import called_module, is_relu
from bvcore.training.fusion.layers import Linear


def linear_stack(fused: fx.GraphModule) -> list[str]:
    """The names of its layers, or none if it is not a stack."""
    x, _keys, *nodes, output = fused.graph.nodes
    if any(node.all_input_nodes != [before] for before, node in itertools.pairwise([x, *nodes, output])):
        return []
    nodes = [node for node in nodes if (node.op, node.target) != ("call_method", "flatten")]
    layers, between = nodes[::2], nodes[1::2]
    names = [str(node.target) for node in layers if isinstance(called_module(fused, node), Linear)]
    is_stack = len(set(names)) == len(between) + 1 and all(is_relu(fused, node) for node in between)
    return names if is_stack else []
