"""Networks as users write them."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Textbook(nn.Module):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.convolution = nn.Conv2d(input_shape[0], width, 3, padding=1)
        self.hidden = nn.Linear(width * input_shape[1] * input_shape[2] // 4, 5)
        self.norm = nn.BatchNorm1d(5)
        self.head = nn.Linear(5, num_outputs)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.convolution(x)), 2)
        x = self.norm(self.hidden(x.view(x.size(0), -1)))
        return F.log_softmax(self.head(torch.tanh(x)), dim=1)


class MeanPool(nn.Module):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.convolution, self.head = nn.Conv2d(input_shape[0], width, 3), nn.Linear(width, num_outputs)
        self.convolution.bias.requires_grad_(False)

    def forward(self, x):
        return self.head(F.gelu(self.convolution(x)).mean((2, 3)) * 2)


class Branching(MeanPool):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Aliasing(MeanPool):
    def forward(self, x):
        features = same = self.convolution(x)
        features += 1
        return self.head((features * same).mean((2, 3)))


class Counting(MeanPool):
    steps = 0

    def forward(self, x):
        self.steps += 1
        return super().forward(x) / self.steps


class FrozenNorm(Textbook):
    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()


class RandomFeatures(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.mask = torch.randn(input_shape)

    def forward(self, x):
        return super().forward(x * self.mask)


class Residual(nn.Module):
    """Every pattern that the narrow kernels take: with and without a stride, a bias, groups, a shortcut and a ReLU."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(input_shape[0], width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        self.body = nn.Sequential(nn.Conv2d(width, 18, 3, 2, 1, groups=2, bias=False), nn.BatchNorm2d(18))
        self.shortcut = nn.Sequential(nn.Conv2d(width, 18, 1, 2, bias=False), nn.BatchNorm2d(18, 1e-3, 0.3))
        self.head = nn.Linear(18, num_outputs)

    def forward(self, x):
        x = self.stem(x)
        return self.head(F.relu(self.body(x) + self.shortcut(x)).mean((2, 3)))


class IdleBranches(Residual):
    """It computes features that its output never uses, as networks with a further head do."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.idle = nn.ModuleList(nn.Sequential(nn.Conv2d(width, 2, 1), nn.BatchNorm2d(2)) for _ in range(2))

    def forward(self, x):
        x = self.stem(x)
        self.idle[0](x)
        self.idle[1](x).tanh()
        return self.head((self.body(x) + self.shortcut(x)).mean((2, 3)))


class Siamese(Residual):
    def forward(self, x):
        x = self.stem(x)
        return self.head((self.body(x) + self.body(x.tanh()) + self.shortcut(x)).mean((2, 3)))


class Misnamed(Residual):
    """Its activation was swapped, and kept its name."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.relu = nn.SiLU()

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.relu(self.body(x) + self.shortcut(x)).mean((2, 3)))


class Adapted(Residual):
    """It has a stride that was set afterwards, inputs by keyword, and dropout that an argument switches off."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.stem[0].stride, self.shortcut[0].stride = 1, (2,)

    def forward(self, x, sampling=False, rate=0.0):
        x = self.stem(x)
        x = (self.body[1](input=self.body[0](input=x)) + self.shortcut(x)).mean((2, 3))
        return self.head(input=F.dropout(F.dropout(x, 0.5, training=sampling), rate, self.training))


def _rows(width, input_shape, num_outputs, *middle):
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(input_shape), width), *middle, nn.Linear(width, num_outputs))


def deep(width, input_shape, num_outputs):
    middle = nn.ReLU(True), nn.Linear(width, 64, bias=False), nn.ReLU(), nn.Linear(64, width), nn.ReLU()
    return _rows(width, input_shape, num_outputs, *middle)


def fixed_features(width, input_shape, num_outputs):
    network = _rows(width, input_shape, num_outputs, nn.ReLU())
    network[1].requires_grad_(False)
    return network


def layer_norm(width, input_shape, num_outputs):
    return _rows(width, input_shape, num_outputs, nn.LayerNorm(width))


def lazy(width, input_shape, num_outputs):
    return nn.Sequential(nn.LazyConv2d(width, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(num_outputs))


def dropout(width, input_shape, num_outputs):
    return _rows(width, input_shape, num_outputs, nn.ReLU(), nn.Dropout(0.5))


def unfusable_dropout(width, input_shape, num_outputs):
    return _rows(width, input_shape, num_outputs, nn.LayerNorm(width), nn.Dropout(0.5))


def batch_norm(width, input_shape, num_outputs):
    return _rows(width, input_shape, num_outputs, nn.BatchNorm1d(width))


def softmax(width, input_shape, num_outputs):
    return nn.Sequential(_rows(width, input_shape, num_outputs), nn.Softmax(1))


def seeded(width, input_shape, num_outputs):
    torch.manual_seed(0)
    return _rows(width, input_shape, num_outputs)


def ten_outputs(width, input_shape, num_outputs):
    return _rows(width, input_shape, 10)


def wrong_input(width, input_shape, num_outputs):
    return _rows(width, (7,), num_outputs)


class Unusual(nn.Module):
    """Windows, pools and activations that no built-in network has, on images that are not square."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(input_shape[0], width, 5, 3), nn.BatchNorm2d(width), nn.SiLU(inplace=True))
        self.second = nn.Sequential(nn.Conv2d(width, width, 2, 1, 2, groups=width), nn.BatchNorm2d(width), nn.Sigmoid())
        self.third = nn.Sequential(nn.AdaptiveAvgPool2d((3, 5)), nn.Conv2d(width, 7, 1, 1, 1), nn.BatchNorm2d(7))
        self.head = nn.Linear(7 * 2 * 3, num_outputs)

    def forward(self, x):
        return self.head(F.max_pool2d(self.third(self.second(self.first(F.avg_pool2d(x, (1, 2))))), 2).flatten(1))


class PaddedPools(nn.Module):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.stem, self.head = nn.Conv2d(input_shape[0], width, 3), nn.Linear(width, num_outputs)
        self.pool = nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)
        self.summing = nn.AvgPool2d((2, 3), 1, (0, 1), divisor_override=2)

    def forward(self, x):
        x = F.avg_pool2d(self.summing(self.pool(self.stem(x)).tanh()), 2, padding=1).tanh()
        return self.head(F.avg_pool2d(x, x.size(2), 1, 1, False, False).mean((2, 3)))


class NormedOverChannels(MeanPool):
    """It cannot be fused, and its permutations hand channels-last images to a strided 1×1 convolution."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(2 * width, input_shape, num_outputs)
        self.stem, self.norm = nn.Conv2d(input_shape[0], width, 3, padding=1), nn.LayerNorm(width)
        self.convolution = nn.Conv2d(width, 2 * width, 1, 2)

    def forward(self, x):
        return super().forward(self.norm(self.stem(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


class TwoFaced(Residual):
    """Only training has dropout and a second head, and its own ``eval()`` sharpens the logits."""

    sharpness = 1

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.dropout, self.norm = nn.Dropout2d(), nn.BatchNorm1d(num_outputs)
        self.helper = nn.Linear(num_outputs, num_outputs)

    def eval(self):
        super().eval()
        self.sharpness = 3

    def forward(self, x):
        logits = self.norm(super().forward(self.dropout(x))) * self.sharpness
        return logits + self.helper(logits) if self.training else logits


class AlwaysDropping(Residual):
    def forward(self, x):
        return F.dropout(super().forward(x))


def batch_statistics(width, input_shape, num_outputs):
    norm = nn.BatchNorm1d(num_outputs, track_running_stats=False)
    return nn.Sequential(Residual(width, input_shape, num_outputs), norm)


class Overwriting(Residual):
    """It changes a convolution's input before that chain ends, which torch allows because those layers are frozen."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.body[0].requires_grad_(False)
        self.stem.requires_grad_(False)

    def forward(self, x):
        x = self.stem[1](self.stem[0](x))
        return self.head((self.body(x) + self.shortcut(F.relu(x, inplace=True))).mean((2, 3)))


class OverwritingShortcut(Residual):
    def forward(self, x):
        x = self.stem(x)
        shortcut = self.shortcut(x)
        total = self.body(x) + shortcut
        return self.head((F.relu(shortcut, inplace=True) + total.relu()).mean((2, 3)))


class DividedByBatch(MeanPool):
    def forward(self, x):
        return super().forward(F.avg_pool2d(x, 2, divisor_override=x.size(0)))


def repadded(width, input_shape, num_outputs):
    network = MeanPool(width, input_shape, num_outputs)
    network.convolution = nn.Conv2d(input_shape[0], width, 3, padding=1, padding_mode="reflect")
    network.convolution.padding = (2, 2)
    return network
