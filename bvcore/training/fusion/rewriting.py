"""Derives, from an ordinary network, one that runs several models side by side.

The network is traced, and each operation is replaced by a form that is known to keep the models apart. Any other
operation raises ``NotFusableError``, and the models are then trained one at a time.
"""

import copy
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from bvcore.training.fusion import layers
from bvcore.training.fusion.tracing import PROBE_BATCH, NotFusableError, Traced

POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)
POOLS += (F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d, layers.padded_average)  # type: ignore[assignment]
_ELEMENTWISE = (
    *(nn.Identity, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid),
    *(F.relu, F.leaky_relu, F.elu, F.gelu, F.silu, torch.relu, torch.tanh, torch.sigmoid, "relu", "tanh", "sigmoid"),
    *(operator.add, operator.sub, operator.mul, operator.truediv, torch.add, "contiguous"),
)
_AVERAGING = {  # the arguments of a pool, in order
    "kernel_size": None,
    "stride": None,
    "padding": 0,
    "ceil_mode": False,
    "count_include_pad": True,
    "divisor_override": None,
}
_RESHAPES = (nn.Flatten, torch.flatten, "flatten", "view", "reshape", "squeeze")


class _Rewriter:
    def __init__(self, traced: Traced, models: int, multiple: int, most_dense: int) -> None:
        self.traced, self.models, self.multiple, self.most_dense = traced, models, multiple, most_dense
        self.graph = fx.Graph()
        self.inputs, self.keys = self.graph.placeholder("x"), self.graph.placeholder("keys")
        self.layers: dict[str, nn.Module] = {}
        self.new: dict[fx.Node, Any] = {}
        self.dropouts = 0

    def padded(self, channels: int) -> int:
        return math.ceil(channels / self.multiple) * self.multiple

    def call(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        return self.graph.call_function(function, args)

    def shape(self, node: Any) -> tuple[int, ...]:
        value = self.traced.values[node] if isinstance(node, fx.Node) else None
        return tuple(value.shape) if isinstance(value, Tensor) else ()

    def argument(self, node: fx.Node) -> Any:
        if node not in self.new:
            if node.op != "placeholder" or not self.shape(node):  # a size, or a default argument
                return self.traced.values[node]
            shape = self.shape(node)
            is_image = len(shape) == 4
            self.new[node] = (
                self.call(layers.merge_images, self.inputs, self.padded(shape[1])) if is_image else self.inputs
            )
        return self.new[node]

    def flatten(self, source: fx.Node) -> fx.Node:
        if source.op == "placeholder":
            return self.graph.call_method("flatten", (self.inputs, 2))
        if len(self.shape(source)) == 2:
            return self.argument(source)
        return self.call(layers.flatten_images, self.argument(source), self.models, self.shape(source)[1])

    def layer(self, layer: nn.Module, rank: int) -> nn.Module | None:
        if type(layer) is nn.Conv2d and rank == 4:
            inputs, outputs = map(self.padded, (layer.in_channels, layer.out_channels))
            return layers.convolution(layer, self.models, inputs, outputs, self.most_dense)
        if type(layer) is nn.Linear and rank == 2:
            return layers.Linear(layer, self.models)
        if type(layer) is nn.BatchNorm2d or type(layer) is nn.BatchNorm1d:
            if not layer.training and not layer.track_running_stats:  # its predictions depend on the batches
                return None
            kind = nn.BatchNorm2d if rank == 4 else layers.FeatureNorm
            channels = self.models * (self.padded(layer.num_features) if rank == 4 else layer.num_features)
            return kind(channels, layer.eps, layer.momentum, layer.affine, layer.track_running_stats)
        return None

    def rewrite(self, node: fx.Node) -> fx.Node:
        layer = self.traced.module.get_submodule(str(node.target)) if node.op == "call_module" else None
        kind = node.target if layer is None else type(layer)
        refusal = NotFusableError(f"{getattr(kind, '__name__', kind)} has no fused form")
        inputs, shape = node.all_input_nodes, self.shape(node)
        if not inputs or len(shape) not in (2, 4) or len(before := self.shape(inputs[0])) not in (2, 4):
            raise refusal
        source = inputs[0]

        def option(name: str, position: int, default: Any) -> Any:
            given = node.args[position] if len(node.args) > position else node.kwargs.get(name, default)
            # A node stands for an argument of forward, as in dropout(x, training=sampling).
            return getattr(layer, name, fx.map_arg(given, self.traced.values.__getitem__))

        if kind is F.avg_pool2d and option("divisor_override", 6, None):  # it might be the size of the batch
            raise refusal
        if kind in _RESHAPES and shape == (PROBE_BATCH, math.prod(before[1:])):
            return self.flatten(source)
        if kind in ("mean", torch.mean) and option("dim", 1, ()) in ((2, 3), [2, 3], (-2, -1), [-2, -1]):
            if len(before) == 4 and len(shape) == 2:
                pooled = self.call(F.adaptive_avg_pool2d, self.argument(source), 1)
                return self.call(layers.flatten_images, pooled, self.models, shape[1])
        elif kind in (nn.Dropout, F.dropout) or (kind is nn.Dropout2d and len(shape) == 4):
            self.dropouts += 1
            if not option("training", 2, True):
                return self.argument(source)
            if self.traced.module.training:  # only a step has keys
                arguments = self.keys, option("p", 1, 0.5), self.dropouts, kind is nn.Dropout2d
                return self.call(layers.dropout, self.argument(source), *arguments)
        elif kind in (nn.LogSoftmax, F.log_softmax) and len(shape) == 2 and option("dim", 1, None) in (1, -1):
            return self.call(F.log_softmax, self.argument(source), -1)
        elif layer is not None and (fused := self.layer(layer, len(before))) is not None:
            self.layers[str(node.target)] = fused
            return self.graph.node_copy(node, self.argument)
        elif kind in (nn.AvgPool2d, F.avg_pool2d) and option("padding", 3, 0):
            settings = (option(name, place, default) for place, (name, default) in enumerate(_AVERAGING.items(), 1))
            return self.call(layers.padded_average, self.argument(source), *settings)
        elif kind in POOLS or (kind in _ELEMENTWISE and all(self.shape(other) == shape for other in inputs)):
            if layer is not None:
                self.layers[str(node.target)] = copy.deepcopy(layer)
            return self.graph.node_copy(node, self.argument)
        raise refusal


def fuse(traced: Traced, models: int, channel_multiple: int = 1, most_dense: int = 0) -> fx.GraphModule:
    """A network of ``(x, keys)`` that maps (models, batch, ...) to (models, batch, outputs). Its weights are unset.

    ``channel_multiple`` pads the channels with zeros. They stay zero in ResNets and VGGs, but not in every network.
    Convolutions with up to ``most_dense`` channels over all models are block-diagonal, and the others grouped.
    """
    rewriter = _Rewriter(traced, models, channel_multiple, most_dense)
    for node in traced.module.graph.nodes:
        if node.op == "output":
            rewriter.graph.output(fx.map_arg(node.args[0], rewriter.argument))
        elif node.op != "placeholder" and not isinstance(traced.values[node], int | torch.Size):
            rewriter.new[node] = rewriter.rewrite(node)
    return fx.GraphModule(rewriter.layers, rewriter.graph)


def require_fusable(traced: Traced) -> None:
    fused, plain = (
        {name: (type(tensor), tensor.shape) for name, tensor in network.state_dict(keep_vars=True).items()}
        for network in (fuse(traced, 1), traced.module)
    )
    if differing := fused.items() ^ plain.items():
        raise NotFusableError(f"{min(name for name, _ in differing)} is not as its layer's settings describe it")
