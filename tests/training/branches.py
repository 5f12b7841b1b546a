"""Holds either device's kernels to torch's layers, on awkward shapes and wirings."""

import random

import torch
import torch.nn.functional as F
from torch import nn

from bvcore.training.fusion.rewriting import fuse
from bvcore.training.fusion.tracing import Traced

AWKWARD = [
    ((1, 2, 2, 5, 3, 1), (3, 2, 8, 13)),
    ((2, 1, 1, 2, 1, 3), (130, 2, 3, 2)),
    ((1, 1, 1, 1, 3, 0), (3, 2, 4, 17)),
    ((1, 1, 1, 3, 1, 1), (2, 2, 33, 32)),
]


class Branches(nn.Module):
    """A convolution of any shape, whose input is also a shortcut twice over, and leaves the stretch."""

    def __init__(self, inputs, outputs, groups, size, stride, padding):
        super().__init__()
        shapes = [(2, inputs * groups, 1)] + [(inputs * groups, inputs * groups, 1)] * 2
        shapes += [(inputs * groups, outputs * groups, size, stride, padding, 1, groups)]
        self.chains = nn.ModuleList(nn.Sequential(nn.Conv2d(*shape), nn.BatchNorm2d(shape[1])) for shape in shapes)
        self.early, self.late = nn.Linear(inputs * groups, 3), nn.Linear(outputs * groups, 3)

    def forward(self, x):
        first = self.chains[0](x).relu()
        last = self.chains[3](self.chains[2](self.chains[1](first) + first) + first)
        return self.late(last.tanh().mean((2, 3))) + self.early(first.mean((2, 3)))


class Tangle(nn.Module):
    """Wired at random, so that some chains are used twice, and some lead nowhere."""

    ENDS = (torch.relu, torch.relu, torch.tanh, lambda y: y, lambda y: y.relu() + y, lambda y: F.avg_pool2d(y, 3, 1, 1))

    def __init__(self, seed):
        super().__init__()
        draw, self.wires = random.Random(seed), []
        for last in range(draw.randint(2, 7)):
            earlier = range(last + 1)
            chain, shortcut = draw.choice([last, last, draw.choice(earlier)]), draw.choice([None, draw.choice(earlier)])
            self.wires.append((str(chain), draw.choice(earlier[-2:]), shortcut, draw.choice(self.ENDS)))
        pairs = {chain: nn.Sequential(nn.Conv2d(2, 2, 3, 1, 1), nn.BatchNorm2d(2)) for chain, *_ in self.wires}
        self.chains, self.head, self.tapped = nn.ModuleDict(pairs), nn.Linear(2, 3), draw.choice(earlier)

    def forward(self, x):
        images = [x]
        for chain, source, shortcut, end in self.wires:
            y = self.chains[chain](images[source])
            images.append(end(y if shortcut is None else y + images[shortcut]))
        return self.head((images[-1] + images[self.tapped]).tanh().mean((2, 3)))


def assert_same_gradients(use_kernels, device, shape, images, kind=Branches):
    torch.manual_seed(0)
    plain = kind(*shape)
    ours = fuse(Traced(plain, images[1:]), 1)
    use_kernels(ours)
    ours.load_state_dict(plain.state_dict())
    x, results = torch.randn(images, dtype=torch.float64, device=device), []
    for network, run in ((plain, lambda: plain(x)), (ours, lambda: ours(x[None], None)[0])):
        network.to(x.device, x.dtype)
        run().sin().sum().backward()
        results.append({**network.state_dict(), **{name: p.grad for name, p in network.named_parameters()}})
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)
