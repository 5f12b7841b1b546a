"""The networks, each defined once as an ordinary ``nn.Module`` that returns logits."""

from functools import partial

from torch import nn

from bvcore.networks.own import Builder, build_own, import_builder
from bvcore.networks.plain import mlp, vgg
from bvcore.networks.residual import bottleneck_resnet, resnet, resnext29

BUILDERS: dict[str, Builder] = {
    "resnet18": partial(resnet, (2, 2, 2, 2)),
    "resnet34": partial(resnet, (3, 4, 6, 3)),
    "resnet50": partial(resnet, (3, 4, 14, 3)),
    "resnet26b": partial(bottleneck_resnet, (2, 2, 2, 2)),
    "resnet38b": partial(bottleneck_resnet, (3, 3, 3, 3)),
    "resnet50b": partial(bottleneck_resnet, (3, 4, 6, 3)),
    "resnext29": resnext29,
    "vgg9": partial(vgg, (1, 1, 2, 1, 1)),
    "vgg11": partial(vgg, (1, 1, 2, 2, 2)),
    "vgg13": partial(vgg, (2, 2, 2, 2, 2)),
    "mlp": mlp,
}


def builder(arch: str) -> Builder:
    return BUILDERS.get(arch) or partial(build_own, import_builder(arch))


def build(arch: str, width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    """A fresh network, by built-in name or import path. A model's ``weights.pt`` loads into it."""
    return builder(arch)(width, input_shape, num_outputs)
