"""Models that take their steps together, as one network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bvcore.networks.counters import changed_numbers, own_numbers, restore_counters
from bvcore.networks.randomness import seed_globally
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Model, Setup
from bvcore.training.capture import CapturedStep, own_tensors
from bvcore.training.fusion.rewriting import fuse
from bvcore.training.fusion.tracing import Traced
from bvcore.training.hardware import Hardware
from bvcore.training.odd_groups import even_out_groups
from bvcore.training.optimizer import Optimizer
from bvcore.training.state import State, initial_network
from bvcore.training.subsampling import subsample_first

_MAX_FUSED = 32


@dataclass(frozen=True)
class Way:
    """How models share a device. Every way follows the same recipe with the same draws; only rounding differs."""

    fused: int = 1  # models per group; 0 runs the network just as it was written
    streams: int = 1  # groups in flight
    padded: int = 1  # channels are padded with zeros to multiples of this
    dense: int = 0  # convolutions with up to this many channels over all models are block-diagonal
    triton: bool = False  # convolutions run on our own GPU kernels
    compiled: bool = False
    captured: bool = False  # as a CUDA graph
    batch_last: bool = False  # convolutions run on our own CPU kernels
    whole_step: bool = False  # so does all of an MLP's step

    @property
    def group_size(self) -> int:
        return self.fused or 1

    @property
    def in_flight(self) -> int:
        return self.group_size * self.streams

    def __str__(self) -> str:
        parts = [f"{self.fused} models fused" if self.fused > 1 else "one model at a time"]
        parts += [f"{self.streams} streams"] * (self.streams > 1) + ["plain network"] * (not self.fused)
        parts += [f"channels padded to multiples of {self.padded}"] * (self.padded > 1)
        parts += [f"block-diagonal up to {self.dense} channels"] * bool(self.dense)
        parts += ["own GPU kernels"] * self.triton
        parts += ["own CPU kernels"] * (self.batch_last or self.whole_step)
        return ", ".join(parts + [name for name in ("compiled", "captured") if getattr(self, name)])


def even_groups(models: int, largest: int) -> int:
    return -(-models // -(-models // max(1, min(largest, _MAX_FUSED))))


def can_pad(setup: Setup) -> bool:
    return setup.arch in NETWORKS and NETWORKS[setup.arch].family in ("resnet", "bottleneck", "vgg")


def model_losses(outputs: Tensor, targets: Tensor, setup: Setup) -> Tensor:
    """Each model's mean loss, from outputs shaped (models, batch, outputs)."""
    if setup.data.regression:
        return (outputs - targets).square().mean((1, 2))
    logits = outputs.mT  # softmax over a middle axis vectorises across the batch
    if setup.recipe.loss == "cross_entropy":
        return F.cross_entropy(logits, targets, reduction="none").mean(1)
    one_hot = torch.zeros_like(logits).scatter_(1, targets[:, None], 1.0)
    # The mean over classes, not their sum, which would train with that many times the gradient.
    return F.mse_loss(logits.softmax(1), one_hot, reduction="none").mean((1, 2))


def _fused(plain: nn.Module, setup: Setup, models: int, way: Way) -> nn.Module:
    network = fuse(Traced(plain, setup.data.input_shape), models, way.padded, way.dense)
    if way.triton:
        from bvcore.training.fusion.gpu import rewriting  # Triton comes only with torch's builds for GPUs

        rewriting.use_kernels(network)
    if way.batch_last:
        from bvcore.training.fusion.cpu.rewriting import use_kernels  # Numba is slow to import

        use_kernels(network)
    return network


def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    # Torch counts each group's full and short batch as recompilations, and by default gives up after eight.
    torch.compiler.config.recompile_limit += 2
    return torch.compile(function, dynamic=False)


class Group:
    def __init__(self, models: Sequence[Model], states: Sequence[State], way: Way, hardware: Hardware) -> None:
        setup, plain = models[0].setup, initial_network(models[0])
        self._setup, self._states, self._way, self._hardware = setup, states, way, hardware
        plain.train()
        network = _fused(plain, setup, len(states), way) if way.fused else plain
        if hardware.is_cuda:
            even_out_groups(network)
        else:
            subsample_first(network)
        as_written = dict(plain.named_parameters())
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(as_written[name].requires_grad)
        self.network = hardware.place(network)
        if way.fused:
            network.to(memory_format=torch.channels_last)
        self.optimizer = Optimizer(dict(network.named_parameters()), setup.recipe, states[0].step)
        self.loss_sums = torch.zeros(len(states), dtype=hardware.dtype, device=hardware.device)
        self._numbers_as_built = own_numbers(network)
        restore_counters(network, states[0].counters, setup)
        self._weights = network.state_dict()
        # A plain network may leave some weights out of a step, and AdamW counts the steps of each.
        self._counts = {} if way.fused else {f"count/{name}": each for name, each in self.optimizer.counts.items()}
        self._load()
        self._compiled = _compiled(self._losses) if way.compiled else self._losses
        self._captured: dict[int, Callable[..., None]] = {}  # by batch size
        self._take_step: Callable[..., None] = self._step
        if way.whole_step:
            from bvcore.training.fusion.cpu.mlp import WholeStep  # Numba is slow to import

            self._take_step = WholeStep(network, self.optimizer, self.loss_sums, setup, hardware, states[0].step)

    def _share(self, tensor: Tensor, index: int, name: str) -> Tensor:
        """One model's part of a parameter, buffer or moment, without the padding."""
        if tensor.ndim == 0:
            return tensor
        shape = self._states[index].weights[name.rpartition("/")[2]].shape
        return tensor.unflatten(0, (len(self._states), -1))[index][tuple(map(slice, shape))]

    def _load(self) -> None:
        for name, tensor in {**self._weights, **self.optimizer.moments}.items():
            tensor.zero_()
            for index, state in enumerate(self._states):
                if (saved := state.weights.get(name, state.moments.get(name))) is not None:
                    self._share(tensor, index, name).copy_(saved)
        for name in self._counts.keys() & self._states[0].moments:
            self._counts[name].copy_(self._states[0].moments[name])

    def save(self) -> None:
        """Copy weights and moments back into the models' states."""
        if not self._way.fused:
            self._states[0].counters = changed_numbers(self.network, self._numbers_as_built)
        weights = self.network.state_dict()  # anew, as a user's network may have replaced some
        for index, state in enumerate(self._states):
            for saved, tensors in ((state.weights, weights), (state.moments, self.optimizer.moments | self._counts)):
                for name, tensor in tensors.items():
                    saved[name] = self._share(tensor, index, name).cpu().clone(memory_format=torch.contiguous_format)

    def read_losses(self) -> list[float]:
        if self._way.dense:  # block-diagonal layers stop a NaN on its way to the loss, but not to the weights
            for tensor in filter(Tensor.is_floating_point, self._weights.values()):
                self.loss_sums += (0 * tensor).reshape(len(self._states), -1).sum(1)
        return self.loss_sums.tolist()

    def _losses(self, x: Tensor, targets: Tensor, keys: Tensor) -> Tensor:
        hardware = self._hardware
        with torch.autocast(hardware.device.type, torch.bfloat16, hardware.bfloat16, cache_enabled=False):
            outputs = self.network(x, keys) if self._way.fused else self.network(x[0])[None]
        return model_losses(outputs.to(hardware.dtype), targets, self._setup)

    def _step(self, x: Tensor, targets: Tensor, keys: Tensor) -> None:
        batch = x.shape[1]
        # One short batch per epoch does not repay a second compilation.
        losses = (self._compiled if batch == self._setup.recipe.batch_size else self._losses)(x, targets, keys)
        losses.sum().backward()
        self.optimizer.step()
        self.loss_sums.add_(losses.detach(), alpha=batch)

    def step(self, x: Tensor, targets: Tensor, keys: Tensor, host_keys: np.ndarray) -> None:
        step = self._take_step
        if self._way.captured:
            if x.shape[1] not in self._captured:
                changed = [*own_tensors(self.network).values(), self.loss_sums]
                changed += [*self.optimizer.moments.values(), *self.optimizer.counts.values()]
                self._captured[x.shape[1]] = CapturedStep(self._step, (x, targets, keys), changed, self.network)
            step = self._captured[x.shape[1]]
        if not self._way.fused:  # a plain network draws from the global generators
            seed = int(host_keys[0])
            seed_globally(seed)
            if self._hardware.is_cuda:
                torch.cuda.manual_seed(seed)
        step(x, targets, keys)
