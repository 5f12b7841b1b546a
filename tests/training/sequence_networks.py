"""Networks that read an image's rows as a sequence, with the habits and mistakes of that field."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn


class Rows(nn.Module):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__()
        self.embed, self.head = nn.Linear(input_shape[-1], width), nn.Linear(width, num_outputs)

    def forward(self, x):
        return self.head(self.mix(self.embed(x.mean(1))).tanh().mean(1))


class Rotary(Rows):
    """A complex constant, and complex weights."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        angles = torch.outer(torch.arange(input_shape[1]), torch.linspace(0.1, 1, width))
        self.register_buffer("turns", torch.polar(torch.ones_like(angles), angles).cdouble(), persistent=False)
        self.gains = nn.Parameter(torch.randn(width, dtype=torch.cdouble))

    def mix(self, rows):
        return (rows * self.turns * self.gains).imag.to(rows.dtype)


class PreciselyScaled(Rows):
    """With a float64 constant, and a scale that must stay positive."""

    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.register_buffer("transition", torch.eye(width, dtype=torch.float64).roll(1, 0))
        self.scale = nn.Parameter(torch.full((width,), 0.5))

    def mix(self, rows):
        density = torch.distributions.Normal(0, self.scale).log_prob(rows).exp()
        return (density.double() @ self.transition).to(rows.dtype)


class DroppingALayer(Rows):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.layer, self.steps = nn.Linear(width, width), 0

    def mix(self, rows):
        self.steps += self.training
        return rows if self.steps % 2 else self.layer(rows)


class NormalisingLazily(Rows):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.embed, self.scale = nn.LazyLinear(width), nn.Parameter(torch.zeros(()))

    def mix(self, rows):
        if not self.scale:
            self.scale.data = 1 / rows.detach().std()
        return rows * self.scale


class CountingTokens(Rows):
    def forward(self, x):
        assert x.equal(x.round()) and (x % 2).any(), "the ids were rounded"
        return super().forward(x / 1000)

    def mix(self, rows):
        return rows


class AlwaysDropping(Rows):
    """The gain hides it at the start."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gain = nn.Parameter(torch.tensor(1e-6))

    def mix(self, rows):
        return rows + self.gain * F.scaled_dot_product_attention(rows, rows, rows, dropout_p=0.5)


class SparseMixing(Rows):
    def __init__(self, width, input_shape, num_outputs, persistent=True):
        super().__init__(width, input_shape, num_outputs)
        self.register_buffer("neighbours", torch.eye(width).roll(1, 0).to_sparse(), persistent=persistent)

    def mix(self, rows):
        return torch.sparse.mm(self.neighbours, rows.flatten(0, 1).T).T.view_as(rows)


class Recurrent(Rows):
    def __init__(self, width, input_shape, num_outputs, order=(0, 1, 2)):
        super().__init__(width, input_shape, num_outputs)
        self.layer, self.order = nn.GRU(width, width), order

    def mix(self, rows):
        return self.layer(rows.permute(self.order))[0].permute(self.order)


class Attending(Rows):
    def __init__(self, width, input_shape, num_outputs):
        super().__init__(width, input_shape, num_outputs)
        self.attention = nn.MultiheadAttention(width, 1)

    def mix(self, rows):
        return self.attention(rows, rows, rows)[0]


sparse_and_unsaved = partial(SparseMixing, persistent=False)
time_first = partial(Recurrent, order=(1, 0, 2))
