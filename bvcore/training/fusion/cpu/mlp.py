"""The whole step of a stack of linear layers, on our kernels: without autograd, and in a few calls."""

import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bvcore.study.model import Setup
from bvcore.training.fusion.cpu import dense
from bvcore.training.fusion.cpu.arrays import HAS_BFLOAT16, LANES, REGISTER_LANES, depth_of, numbers
from bvcore.training.fusion.cpu.losses import judging
from bvcore.training.fusion.cpu.parallel import take_torchs_threads
from bvcore.training.fusion.stacks import linear_stack
from bvcore.training.hardware import Hardware
from bvcore.training.optimizer import ADAM_BETA2, ADAM_EPS, Optimizer


class _Matrices:
    """One for each model, with sides that are filled up to multiples of ``lanes``."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, lanes: int = LANES) -> None:
        models, rows, columns = shape
        whole = torch.zeros(models, *(math.ceil(side / lanes) * lanes for side in (rows, columns)), dtype=dtype)
        self.values, self.whole = whole[:, :rows, :columns], numbers(whole)
        self.factors = self.whole.view(np.uint32) if depth_of(self.whole) == 2 else self.whole

    def transpose_into(self, other: "_Matrices") -> None:
        dense.transposing(len(self.whole) * other.whole.shape[1] // REGISTER_LANES, other.whole, self.whole)


class _Layer:
    """A bias follows each row of the working copy of the weights, and a constant 1 follows each example's inputs."""

    def __init__(self, network: Any, name: str, optimizer: Optimizer, models: int, batch: int, dtype: Any) -> None:
        layer = network.get_submodule(name)
        self.outputs, self.inputs = len(layer.weight) // models, layer.weight.shape[1]
        self.tasks = models * math.ceil(self.outputs / dense.ROWS)

        def with_moments(part: str) -> list[Tensor]:
            if (values := getattr(layer, part)) is None:
                return [layer.weight.new_empty(models, self.outputs, 0)] * 3
            moments = (optimizer.moments.get(f"{order}/{name}.{part}", values) for order in ("first", "second"))
            return [tensor.detach().view(models, self.outputs, -1) for tensor in (values, *moments)]

        weights, biases = with_moments("weight"), with_moments("bias")
        self.trained = [tensor.numpy() for tensor in weights + biases]
        both = torch.cat([weights[0], biases[0]], 2)
        self.working, self.transposed = (_Matrices(each.shape, dtype, REGISTER_LANES) for each in (both, both.mT))
        self.working.values.copy_(both)
        self.by_example = _Matrices((models, batch, both.shape[2]), dtype)
        self.by_input = _Matrices((models, both.shape[2], batch), dtype)
        self.by_example.values[:, :, self.inputs :] = self.by_input.values[:, self.inputs :] = 1
        self.slope = _Matrices((models, self.outputs, batch), dtype)


class WholeStep:
    def __init__(
        self, network: Any, optimizer: Optimizer, loss_sums: Tensor, setup: Setup, hardware: Hardware, steps: int
    ) -> None:
        take_torchs_threads()
        self._recipe, self._steps = setup.recipe, steps
        self._lr, self._loss_sums = optimizer.lr.numpy(), loss_sums.numpy()
        models, batch = len(loss_sums), setup.largest_batch
        dtype = torch.bfloat16 if hardware.bfloat16 and HAS_BFLOAT16 else hardware.dtype
        self._layers = [_Layer(network, name, optimizer, models, batch, dtype) for name in linear_stack(network)]
        self._outputs = _Matrices((models, setup.data.num_outputs, batch), dtype)
        depth = depth_of(self._outputs.whole)
        real: Any = self._loss_sums.dtype.type
        self._pass, self._judge = dense.passing(depth, real), judging(setup, real)
        self._update = dense.updating(depth, real, dense.sgd if setup.recipe.optimizer == "sgd" else dense.adamw)

    def _next_rule(self) -> dense.Rule:
        lr, decay, momentum = float(self._lr), float(self._recipe.weight_decay), float(self._recipe.momentum)
        if self._recipe.optimizer == "sgd":
            return dense.Rule(lr, decay, momentum)
        self._steps += 1
        first, second = (1 - beta**self._steps for beta in (momentum, ADAM_BETA2))
        return dense.Rule(lr / first, lr * decay, momentum, ADAM_BETA2, math.sqrt(second), ADAM_EPS)

    def _forward(self, layer: _Layer, target: _Matrices, ending: int) -> None:
        product = layer.working.factors, layer.by_input.whole, layer.outputs
        self._pass(layer.tasks, *product, target.whole, ending, target.whole)

    def _backward(self, before: _Layer, layer: _Layer) -> None:
        layer.working.transpose_into(layer.transposed)
        product = layer.transposed.factors, layer.slope.whole, layer.inputs
        self._pass(before.tasks, *product, before.slope.whole, dense.GATED, layer.by_input.whole)
        layer.by_input.transpose_into(layer.by_example)

    def __call__(self, x: Tensor, targets: Tensor, _keys: Tensor) -> None:
        first, last, pairs = self._layers[0], self._layers[-1], list(itertools.pairwise(self._layers))
        first.by_example.values[:, : x.shape[1], : first.inputs] = x.flatten(2)
        first.by_example.transpose_into(first.by_input)
        for layer, after in pairs:
            self._forward(layer, after.by_input, dense.RECTIFIED)
        self._forward(last, self._outputs, dense.AS_IT_IS)
        wanted = np.ascontiguousarray(targets.numpy())
        self._judge(len(x), last.slope.whole, self._loss_sums, self._outputs.whole, last.outputs, wanted)
        for before, layer in reversed(pairs):
            self._backward(before, layer)
        rule = self._next_rule()
        for layer in self._layers:
            product = layer.slope.factors, layer.by_example.whole
            self._update(layer.tasks, *product, layer.working.whole, rule, *layer.trained)
