"""ResNets with basic or bottleneck blocks, and ResNeXt."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, *body: nn.Module) -> None:
        super().__init__()
        self.outputs = outputs
        self.body = nn.Sequential(*body)
        keeps_shape = stride == 1 and inputs == outputs
        self.shortcut = nn.Sequential() if keeps_shape else _convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def _basic(inputs: int, width: int, stride: int) -> Block:
    return Block(
        inputs, width, stride, _convolution(inputs, width, 3, stride), nn.ReLU(), _convolution(width, width, 3)
    )


def _bottleneck(inputs: int, width: int, stride: int, expansion: int = 4, groups: int = 1) -> Block:
    return Block(
        inputs,
        expansion * width,
        stride,
        _convolution(inputs, width, 1),
        nn.ReLU(),
        _convolution(width, width, 3, stride, groups),
        nn.ReLU(),
        _convolution(width, expansion * width, 1),
    )


def _network(
    stem: nn.Sequential, block: Callable[[int, int, int], Block], blocks: tuple[int, ...], width: int, num_outputs: int
) -> nn.Module:
    """Each stage after the first doubles the width and halves the image."""
    channels, layers = len(stem.get_parameter("0.weight")), []
    for stage, count in enumerate(blocks):
        for index in range(count):
            layers.append(block(channels, width * 2**stage, 2 if stage and not index else 1))
            channels = layers[-1].outputs
    return nn.Sequential(
        stem, nn.ReLU(), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_outputs)
    )


def resnet(blocks: tuple[int, ...], width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    return _network(_convolution(input_shape[0], width, 3), _basic, blocks, width, num_outputs)


def bottleneck_resnet(blocks: tuple[int, ...], width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    return _network(_convolution(input_shape[0], width, 3), _bottleneck, blocks, width, num_outputs)


def resnext29(width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    """The width is the cardinality, up to 4, times the channels of a group."""
    block = partial(_bottleneck, expansion=2, groups=min(width, 4))
    return _network(_convolution(input_shape[0], 64, 1), block, (3, 3, 3), width, num_outputs)
