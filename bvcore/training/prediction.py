"""A trained model's predictions: in eval mode and without bfloat16, so that its saved weights reproduce them."""

import logging
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, fx, nn

from bvcore.data.partition import Purpose, random_stream
from bvcore.data.scaling import Scaling
from bvcore.networks import BUILDERS
from bvcore.networks.counters import Counters, restore_counters
from bvcore.study.model import Setup
from bvcore.training.feed import standardized
from bvcore.training.fusion.rewriting import fuse
from bvcore.training.fusion.tracing import Traced
from bvcore.training.hardware import Hardware
from bvcore.training.state import new_network
from bvcore.training.ways import trace_for_predicting

logger = logging.getLogger(__name__)

_BATCH_NUMBERS = {"cpu": 2**19, "cuda": 2**22}  # of input
_HIDDEN_NUMBERS = 2**22  # of the MLP, on a CPU
_LARGEST_BATCH, _KERNELS_BATCHES = 4096, (64, 128, 256)
_KERNELS_ACTIVATIONS = 2**26  # of a batch: with many more, each layer's images leave the cache


class Predictor:
    """For models of one setup. The ``examples`` that it is to predict, over all of them, decide whether it compiles."""

    def __init__(self, setup: Setup, scaling: Scaling, hardware: Hardware, examples: int) -> None:
        self._setup, self._hardware, self._examples = setup, hardware, examples
        self._scaling = scaling
        self._dtype = np.float64 if hardware.dtype == torch.float64 else scaling.output_dtype
        self._mean, self._std = (torch.tensor(a, device=hardware.device) for a in scaling[:2])
        # A user's network may call view(), which channels-last breaks.
        convolutional = setup.arch in BUILDERS and setup.arch != "mlp"
        self._layout = torch.channels_last if convolutional else torch.contiguous_format

    @cached_property
    def network(self) -> nn.Module:
        """The plain one, with the weights that were loaded last."""
        return self._new_network()

    def _new_network(self) -> nn.Module:
        return self._hardware.place(new_network(self._setup))

    @cached_property
    def _traced(self) -> Traced | None:
        return None if self._hardware.is_cuda else trace_for_predicting(self._setup, self._examples)

    @cached_property
    def on_kernels(self) -> fx.GraphModule | None:
        if not self._traced:
            return None
        from bvcore.training.fusion.cpu.rewriting import predict_on_kernels  # Numba is slow to import

        logger.info("%s: predicting on own CPU kernels", self._setup.arch, extra={"quiet": True})
        predict_on_kernels(network := fuse(self._traced, 1))
        return network.to(self._hardware.dtype).eval()

    def _load(self, weights: dict[str, Tensor], counters: Counters) -> fx.GraphModule | None:
        """Returns the form on our kernels, if that is to predict."""
        if self._setup.arch not in BUILDERS:  # a user's network may keep what it derived from the last model's weights
            self.network = self._new_network()
            restore_counters(self.network, counters, self._setup)
        self.network.load_state_dict(weights)
        self.network.eval()  # after loading, as a user's may merge weights
        if counters or not self.on_kernels:  # it was traced with its counters as they begin
            return None
        merged, used = self.network.state_dict(), self.on_kernels.state_dict()  # training may call further layers
        self.on_kernels.load_state_dict({name: merged[name] for name in used})
        return self.on_kernels

    def _predict(self, x: np.ndarray, on_kernels: fx.GraphModule | None) -> np.ndarray:
        """May overwrite ``x``."""
        batch = standardized(torch.from_numpy(x).to(self._hardware.device), self._mean, self._std, self._hardware.dtype)
        if on_kernels:
            outputs = on_kernels(batch[None], None)[0]
        else:
            outputs = self.network(batch.contiguous(memory_format=self._layout)).to(batch.dtype)
        return outputs.cpu().numpy().astype(self._dtype) * self._scaling.output_std + self._scaling.output_mean

    def _batch_size(self, numbers: int, on_kernels: bool) -> int:
        """A GPU says when its memory runs out. On a CPU the job would be killed, so it takes what is known to fit."""
        if on_kernels and (traced := self._traced):
            return min(_KERNELS_BATCHES, key=lambda size: abs(size * traced.activations - _KERNELS_ACTIVATIONS))
        setup, size = self._setup, min(_LARGEST_BATCH, max(1, _BATCH_NUMBERS[self._hardware.device.type] // numbers))
        fitting = max(2 * setup.largest_batch, _HIDDEN_NUMBERS // setup.width if setup.arch == "mlp" else 0)
        return size if self._hardware.is_cuda else min(size, fitting)

    @torch.no_grad()
    def __call__(
        self, weights: dict[str, Tensor], x: np.ndarray, counters: Counters | None = None, may_be_sorted: bool = True
    ) -> np.ndarray:
        on_kernels, order = self._load(weights, counters or {}), np.arange(len(x))
        size = self._batch_size(x[0].size, bool(on_kernels))
        if may_be_sorted and self._setup.arch not in BUILDERS:  # it may use batch statistics, which need all classes
            random_stream(Purpose.PREDICTION).shuffle(order)
        # In one piece: each batch's own small array would keep the heap from reusing the large ones around it.
        outputs = np.empty((len(x), self._setup.data.num_outputs), self._dtype)
        while len(order):
            would_leave_one = size > 1 and len(order) == size + 1  # batch statistics need a second example
            rows = order if would_leave_one else order[:size]
            try:
                outputs[rows], order = self._predict(x[rows], on_kernels), order[len(rows) :]
            except torch.OutOfMemoryError:
                if not (size := size // 2):
                    raise
        return outputs
