"""Networks without shortcuts."""

import math

from torch import nn


def mlp(width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(input_shape), width, bias=False),
        nn.ReLU(),
        nn.Linear(width, num_outputs, bias=False),
    )


def vgg(convolutions: tuple[int, ...], width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    """``convolutions`` counts those before each of the five max pools."""
    channels, rows, columns = input_shape
    layers: list[nn.Module] = []
    for count, stage_width in zip(convolutions, (width, 2 * width, 4 * width, 8 * width, 8 * width), strict=True):
        for _ in range(count):
            layers += [nn.Conv2d(channels, stage_width, 3, padding=1), nn.BatchNorm2d(stage_width), nn.ReLU()]
            channels = stage_width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * (rows // 32) * (columns // 32), num_outputs))
