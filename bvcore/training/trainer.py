"""The training loop."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from bvcore.data.dataset import Dataset
from bvcore.study.model import Model
from bvcore.training.feed import Feed
from bvcore.training.group import Group, Way
from bvcore.training.hardware import Hardware
from bvcore.training.optimizer import learning_rate
from bvcore.training.state import State

# Batches are prepared this many bytes at a time: few launches on a GPU, and within the cache on a CPU.
_CHUNK_BYTES = {"cuda": 2**26, "cpu": 2**20}


class Trainer:
    """Advances models of one setup, from one step, in lockstep. The host waits for the device once per epoch."""

    def __init__(
        self, models: Sequence[Model], states: Sequence[State], data: Dataset, way: Way, hardware: Hardware
    ) -> None:
        self._clock = time.perf_counter()
        hardware.reclaim()
        self._states, self._hardware = states, hardware
        self.setup, self.step = models[0].setup, states[0].step
        self._feed = Feed(models, data, hardware, may_round=bool(way.fused))  # others may need exact inputs, as ids
        self._members = [slice(start, start + way.group_size) for start in range(0, len(models), way.group_size)]
        self._groups = [Group(models[members], states[members], way, hardware) for members in self._members]
        self._streams = [torch.cuda.Stream() for _ in self._groups if hardware.is_cuda and len(self._groups) > 1]
        self._open_epoch: int | None = None

    @property
    def finished(self) -> bool:
        return self.step == self.setup.steps or all(state.diverged_epoch for state in self._states)

    def advance(self, most: int | None = None) -> None:
        """Take a few steps, and never go past the end of an epoch."""
        setup = self.setup
        epoch, first = divmod(self.step, setup.steps_per_epoch)
        if epoch != self._open_epoch:
            self._begin(epoch)
        full_batches = setup.train_size // setup.recipe.batch_size - first
        chunk = _CHUNK_BYTES[self._hardware.device.type] // self._feed.bytes_per_step
        steps = max(1, min(full_batches, chunk, most or chunk))
        self._take_steps(first, steps)
        self.step += steps
        if self.step % setup.steps_per_epoch == 0:
            self._end(epoch)

    def advance_by(self, steps: int) -> None:
        """Exactly so many, unless training finishes first. Returns when the device has taken them."""
        goal = self.step + steps
        while self.step < goal and not self.finished:
            self.advance(goal - self.step)
        self._hardware.wait()

    def _begin(self, epoch: int) -> None:
        self._open_epoch = epoch
        self._feed.open_epoch(epoch)
        for group, members in zip(self._groups, self._members, strict=True):
            group.optimizer.lr.fill_(learning_rate(self.setup.recipe, epoch))
            group.loss_sums.copy_(torch.from_numpy(np.array([s.loss_sums[epoch] for s in self._states[members]])))

    def _take_steps(self, first: int, steps: int) -> None:
        feed = self._feed
        x, targets = feed.batches(first, steps)
        for stream in self._streams:
            stream.wait_stream(torch.cuda.current_stream())
        for index, step in enumerate(range(first, first + steps)):
            for number, (group, members) in enumerate(zip(self._groups, self._members, strict=True)):
                with torch.cuda.stream(self._streams[number]) if self._streams else nullcontext():
                    keys = feed.keys[step, members], feed.host_keys[step, members]
                    group.step(x[index, members], targets[index, members], *keys)
        for stream in self._streams:
            torch.cuda.current_stream().wait_stream(stream)

    def _read_losses(self) -> None:
        sums = [value for group in self._groups for value in group.read_losses()]
        for state, value in zip(self._states, sums, strict=True):
            state.loss_sums[self._open_epoch] = value

    def _end(self, epoch: int) -> None:
        if self.step < self.setup.steps:
            self._feed.open_epoch(epoch + 1)  # while the device is still at work
        self._read_losses()

    def save(self) -> None:
        """Bring the models' states up to date."""
        if self._open_epoch is not None:
            self._read_losses()
        for group in self._groups:
            group.save()
        elapsed, self._clock = time.perf_counter() - self._clock, time.perf_counter()
        for state in self._states:
            state.step = self.step
            state.seconds += elapsed / len(self._states)
