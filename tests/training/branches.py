"""Holds either device's kernels to torch's layers, on a stretch that takes every turn."""

import torch
from torch import nn

from bvcore.training.fusion.rewriting import Traced, fuse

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


def assert_same_gradients(use_kernels, device, shape, images):
    torch.manual_seed(0)
    plain = Branches(*shape)
    ours = fuse(Traced(plain, images[1:]), 1)
    use_kernels(ours)
    ours.load_state_dict(plain.state_dict())
    x, results = torch.randn(images, dtype=torch.float64, device=device), []
    for network, run in ((plain, lambda: plain(x)), (ours, lambda: ours(x[None], None)[0])):
        network.to(x.device, x.dtype)
        run().sin().sum().backward()
        results.append({**network.state_dict(), **{name: p.grad for name, p in network.named_parameters()}})
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)
