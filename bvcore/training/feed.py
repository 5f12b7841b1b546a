"""Batches for several models at once, gathered and augmented on the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bvcore.data.dataset import Dataset
from bvcore.data.partition import Purpose, random_stream, training_set
from bvcore.study.model import Model
from bvcore.training.hardware import Hardware

PADDING = 4
_HOST_BYTES = 2**31  # of normalised examples; more than this stay as they are stored


@dataclass(frozen=True)
class Draws:
    """All that is random in one epoch of one model."""

    order: np.ndarray  # positions in the model's training set
    crops: np.ndarray  # (3, examples): top, left, and whether to flip; in the order of use
    keys: np.ndarray  # one per step, for dropout


def epoch_draws(model: Model, epoch: int) -> Draws:
    setup, stream = model.setup, random_stream(Purpose.EPOCH, model.seed, model.replicate, epoch)
    order, keys = stream.permutation(setup.train_size), stream.randint(2**31, size=setup.steps_per_epoch)
    if not setup.recipe.augment:
        return Draws(order, np.empty((0, setup.train_size), int), keys)
    corners = stream.randint(2 * PADDING + 1, size=(2, setup.train_size))
    return Draws(order, np.vstack([corners, stream.randint(2, size=setup.train_size)]), keys)


def _augmented(images: Tensor, crops: Tensor) -> Tensor:
    top, left, flip = crops
    windows = F.pad(images, (PADDING,) * 4).unfold(2, images.shape[2], 1).unfold(3, images.shape[3], 1)
    cropped = windows[torch.arange(len(images), device=images.device), :, top, left]
    return torch.where(flip.bool().view(-1, 1, 1, 1), cropped.flip(3), cropped)


def standardized(x: Tensor, mean: Tensor, std: Tensor, dtype: torch.dtype) -> Tensor:
    """May overwrite ``x``. In float64, it is rounded only afterwards."""
    x = x.to(torch.promote_types(x.dtype, dtype))
    return x.sub_(mean.to(x.dtype)).div_(std.to(x.dtype)).to(dtype)


def _room(hardware: Hardware) -> int:
    return torch.cuda.mem_get_info(hardware.device)[0] // 3 if hardware.is_cuda else _HOST_BYTES


class Feed:
    """Holds the examples that its models train on: on the device, or on the host if they do not fit there."""

    def __init__(self, models: Sequence[Model], data: Dataset, hardware: Hardware, may_round: bool = True) -> None:
        self._models, self._hardware, self._setup = models, hardware, models[0].setup
        rows, targets = zip(*(training_set(model, data.train_y) for model in models), strict=True)
        used, places = np.unique(rows, return_inverse=True)
        self._places, self._targets = places.reshape(len(models), -1), np.stack(targets)
        if data.standardize_targets:
            *_, mean, std = data.scaling
            self._targets = ((self._targets - mean) / std).astype(np.float32)
        self._mean, self._std = self._on_device(data.mean), self._on_device(data.std)
        self._dtype = torch.bfloat16 if hardware.bfloat16 and may_round else hardware.dtype
        self._epoch: int | None = None

        inputs, room = torch.from_numpy(data.train_x[used]), _room(hardware)
        self._normalised = not self._setup.recipe.augment and inputs.numel() * 8 <= room
        self._inputs = inputs.to(hardware.device) if inputs.nbytes <= room else inputs
        if self._normalised:
            self._inputs = self._normalise(self._inputs)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._hardware.device)

    def _normalise(self, x: Tensor) -> Tensor:
        return standardized(x, self._mean, self._std, self._hardware.dtype).to(self._dtype)

    def open_epoch(self, epoch: int) -> None:
        if epoch == self._epoch:
            return
        self._epoch = epoch
        draws = [epoch_draws(model, epoch) for model in self._models]
        order = np.stack([d.order for d in draws])
        each_model = np.arange(len(order))[:, None]
        self._epoch_places = torch.from_numpy(self._places[each_model, order]).to(self._inputs.device)
        self._epoch_targets = self._on_device(self._targets[each_model, order])
        self._epoch_crops = self._on_device(np.stack([d.crops for d in draws], axis=1))
        self.host_keys = np.stack([d.keys for d in draws], axis=1)
        self.keys = self._on_device(self.host_keys)  # (steps, models)

    @property
    def bytes_per_step(self) -> int:
        numbers = len(self._models) * self._setup.recipe.batch_size * math.prod(self._inputs.shape[1:])
        return numbers * self._dtype.itemsize

    def batches(self, first: int, steps: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets, shaped (steps, models, batch, ...). The short last batch is asked for on its own."""
        size = self._setup.recipe.batch_size
        span = slice(first * size, (first + steps) * size)

        def by_step(per_model: Tensor, axis: int = 1) -> Tensor:
            return per_model.unflatten(axis, (steps, -1)).transpose(axis - 1, axis)

        places = by_step(self._epoch_places[:, span])
        x = self._inputs.index_select(0, places.flatten()).to(self._hardware.device)
        if self._setup.recipe.augment:
            x = _augmented(x, by_step(self._epoch_crops[:, :, span], axis=2).flatten(1))
        if not self._normalised:
            x = self._normalise(x)
        return x.unflatten(0, places.shape), by_step(self._epoch_targets[:, span])
