"""Networks that do more than a record of their forward pass shows."""

import itertools
import random
import time
from dataclasses import dataclass
from functools import partial
from types import CellType, SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from tests.training.own_networks import MeanPool, Residual


class FixedFeatures(MeanPool):
    def forward(self, x):
        with torch.no_grad():
            features = self.convolution(x).relu()
        return self.head(features.mean((2, 3)))


class _ClippedSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, slope):
        return slope.clamp(-1e-3, 1e-3)


class OwnBackward(MeanPool):
    def forward(self, x):
        return _ClippedSlope.apply(super().forward(x))


def _changed(change):
    def build(*arguments):
        change(network := MeanPool(*arguments))
        return network

    return build


def _clip_gradient(parameter):
    parameter.grad.clamp_(-1e-3, 1e-3)


def _fix_head(network):
    weight = network.head.weight.detach()
    del network.head.weight
    network.head.register_buffer("weight", weight)


def _shrink_filters(network):
    network.convolution.weight.data = network.convolution.weight.data.sum(2, keepdim=True)


masked_gradient = _changed(lambda network: network.head.weight.register_hook(torch.triu))
clipped_gradient = _changed(lambda network: network.head.weight.register_post_accumulate_grad_hook(_clip_gradient))
backward_hook = _changed(lambda network: network.head.register_full_backward_hook(lambda _, own, __: (3 * own[0],)))
backward_pre_hook = _changed(lambda network: network.head.register_full_backward_pre_hook(lambda _, own: (3 * own[0],)))
patched = _changed(lambda network: setattr(network.head, "forward", lambda x: F.linear(x, network.head.weight) / 2))
head_as_buffer = _changed(_fix_head)
reshaped_filters = _changed(_shrink_filters)


class Clipping(MeanPool):
    def forward(self, x):
        for parameter in self.parameters():
            parameter.data.clamp_(-0.1, 0.1)
        return super().forward(x)


class MaxNorm(MeanPool):
    def forward(self, x):
        self.head.weight.data = torch.renorm(self.head.weight.data, 2, 0, 0.5)
        return super().forward(x)


class RunningMean(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.register_buffer("mean", torch.zeros(num_outputs))

    def forward(self, x):
        logits = super().forward(x)
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * logits.detach().mean(0)
        return logits - self.mean


class WarmingUp(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) * (2 if self.steps > 4 else 1)


class CountingInADict(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.seen = {"steps": 0}

    def forward(self, x):
        self.seen["steps"] += 1
        return super().forward(x) * (2 if self.seen["steps"] > 4 else 1)


class CountingFarDownAList(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.seen = [0] * 1000

    def forward(self, x):
        self.seen[-1] += 1
        return super().forward(x) * (2 if self.seen[-1] > 4 else 1)


class CountingInAnArray(CountingFarDownAList):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.seen = np.zeros(1)


class CountingInAHostTensor(CountingFarDownAList):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.seen = torch.zeros(1)


class Scheduled(MeanPool):
    """A schedule runs on attributes, beside a cache that the first step fills."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.steps, self.head.gain, self.cached_side = 0, 1.0, 0

    def forward(self, x):
        if self.cached_side != x.shape[-1]:
            self.cached_side, self.ramp = x.shape[-1], torch.linspace(0, 1, x.shape[-1])
        self.steps += 1
        if self.steps == 3:
            self.head.gain = 2.5
        return super().forward(x * self.ramp) * self.head.gain


class OwnGenerator(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.draws = random.Random(0)  # its first three are above 0.3, and its fourth is below

    def forward(self, x):
        return super().forward(x) * (2 if self.draws.random() < 0.3 else 1)


_DRAWS, _PROGRESS = np.random.default_rng(), SimpleNamespace(steps=0)


class FileGenerator(MeanPool):
    def forward(self, x):
        return super().forward(x) * (2 if _DRAWS.random() < 1e-12 else 1)


class FileCounter(MeanPool):
    def forward(self, x):
        _PROGRESS.steps += 1
        return super().forward(x)


class Growing(Residual):
    """Its logits double once it has trained for a while."""

    steps = 0

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) * (2 if self.steps > 1 else 1)


class CentredOnItsFirstBatch(MeanPool):
    centre = None

    def forward(self, x):
        self.centre = x.mean(0) if self.centre is None else self.centre
        return super().forward(x - self.centre)


class OverwritingAView(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.head = nn.LazyLinear(num_outputs)

    def forward(self, x):
        images = self.convolution(x)
        features = images.flatten(1)
        F.relu(images, inplace=True)
        return self.head(features)


class AliasingAZero(MeanPool):
    """What ``+=`` adds to both names starts at zero, so the first outputs do not show it."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.branch = nn.Conv2d(input_shape[0], width, 3, bias=False).requires_grad_(False)
        self.norm = nn.BatchNorm2d(width)
        nn.init.zeros_(self.norm.weight)

    def forward(self, x):
        features = same = self.convolution(x)
        features += self.norm(self.branch(x))
        return self.head((features.tanh() + same.tanh()).mean((2, 3)))


class ScalingItsInput(MeanPool):
    def forward(self, x):
        x /= 2
        return super().forward(x)


class ExtraState(MeanPool):
    def get_extra_state(self):
        return {"steps": 0}


class Caching(Residual):
    """In eval mode, it works out a scale from its weights only once."""

    scale = None

    def forward(self, x):
        if self.training or self.scale is None:
            self.scale = self.head.weight.detach().norm()
        return super().forward(x) / self.scale


class Merging(Residual):
    """``eval()`` merges an update into the head, as low-rank adapters do."""

    merged = False

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.update = nn.Parameter(torch.randn_like(self.head.weight))

    def train(self, mode=True):
        if self.merged == mode:
            self.head.weight.data += -self.update.data if mode else self.update.data
            self.merged = not mode
        return super().train(mode)


_PATTERN = torch.linspace(1, 2, 8)
_STEM = nn.Conv2d(3, 3, 1)


class SharedConstant(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.register_buffer("pattern", _PATTERN)
        self.gain = nn.Parameter(_PATTERN)

    def forward(self, x):
        return super().forward(x * self.pattern * self.gain)


class SharedLayer(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.stem, self.features = _STEM, lambda x: self.stem(x)

    def forward(self, x):
        return super().forward(self.features(x))


class SharedByName(MeanPool):
    original = nn.Conv2d(3, 3, 1)

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.stem = self.original

    def forward(self, x):
        return super().forward(self.original(x))


def _numpy_weights(network):
    np.random.seed(0)
    network.head.weight.data = torch.tensor(np.random.normal(size=network.head.weight.shape), dtype=torch.float32)


seeded_by_numpy = _changed(_numpy_weights)
fixed_by_numpy = _changed(lambda network: (_numpy_weights(network), network.head.requires_grad_(False)))


def scripted(width, input_shape, num_outputs):
    return torch.jit.script(MeanPool(width, input_shape, num_outputs))


class CountingInAScalar(MeanPool):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = torch.zeros(())

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) * (1 + self.steps / 10)


class CountingInAnUnsavedBuffer(CountingInAScalar):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.register_buffer("steps", vars(self).pop("steps"), persistent=False)


class ReplacingAnUnsavedBuffer(CountingInAnUnsavedBuffer):
    def forward(self, x):
        self.steps = self.steps + self.training
        return MeanPool.forward(self, x) * (1 + self.steps / 1e4)


class _Coin:
    def __init__(self):
        self.toss = np.random.default_rng(0).random

    def __call__(self):
        return self.toss() < 1e-12


class GeneratorInAHelper(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        coin = _Coin()
        self.skips = lambda: coin()

    def forward(self, x):
        return super().forward(x) * (2 if self.skips() else 1)


@dataclass(slots=True)
class _Schedule:
    step: partial


class CountingInSlots(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.schedule = _Schedule(partial(next, itertools.count()))

    def forward(self, x):
        return super().forward(x) * (2 if self.schedule.step() > 3 else 1)


class CarryingOddments(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.best, self.built = float("nan"), time.time()
        self.others = [CellType(), random.SystemRandom(), self, [*range(1000), self.best], np.full(3, np.nan)]


class FreshGenerator(MeanPool):
    def forward(self, x):
        return super().forward(x) * (2 if np.random.default_rng().random() < 1e-12 else 1)


class OwnPrecision(MeanPool):
    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            return super().forward(x)


class FrozenNormBeforeZeros(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.norm = nn.BatchNorm2d(input_shape[0])
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        x = self.norm.eval()(x)
        self.norm.train(self.training)
        return super().forward(x)


class DrawingItsGain(MeanPool):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.settings = SimpleNamespace(gain=random.uniform(1, 2))

    def forward(self, x):
        return super().forward(x * self.settings.gain if self.training else x)
