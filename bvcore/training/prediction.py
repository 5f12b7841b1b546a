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
from bvcore.training.hardware import Hardware
from bvcore.training.state import new_network
from bvcore.training.ways import trace_for_predicting

logger = logging.getLogger(__name__)

_BATCH_NUMBERS = {"cpu": 2**19, "cuda": 2**22}  # of input
_LARGEST_BATCH, _KERNELS_BATCH = 4096, 256


class Predictor:
    """For models of one setup. The ``examples`` that it is to predict, over all of them, decide whether it compiles."""

    def __init__(self, setup: Setup, scaling: Scaling, hardware: Hardware, examples: int) -> None:
        self._setup, self._hardware, self._examples = setup, hardware, examples
        self._scaling = scaling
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
    def on_kernels(self) -> fx.GraphModule | None:
        if self._hardware.is_cuda or not (traced := trace_for_predicting(self._setup, self._examples)):
            return None
        from bvcore.training.fusion.cpu.rewriting import predict_on_kernels  # Numba is slow to import

        logger.info("%s: predicting on own CPU kernels", self._setup.arch, extra={"quiet": True})
        predict_on_kernels(network := fuse(traced, 1))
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

    def _logits(self, x: np.ndarray, on_kernels: fx.GraphModule | None) -> Tensor:
        batch = standardized(torch.tensor(x, device=self._hardware.device), self._mean, self._std, self._hardware.dtype)
        if on_kernels:
            return on_kernels(batch[None], None)[0]
        return self.network(batch.contiguous(memory_format=self._layout)).to(batch.dtype)

    def _in_batches(self, x: np.ndarray, size: int, on_kernels: fx.GraphModule | None) -> np.ndarray:
        batches = np.split(x, range(size, len(x) - 1, size))  # batch statistics need a second example
        try:
            return torch.cat([self._logits(batch, on_kernels) for batch in batches]).cpu().numpy()
        except torch.OutOfMemoryError:
            if size == 1:
                raise
        return self._in_batches(x, size // 2, on_kernels)

    @torch.no_grad()
    def __call__(
        self, weights: dict[str, Tensor], x: np.ndarray, counters: Counters | None = None, may_be_sorted: bool = True
    ) -> np.ndarray:
        if may_be_sorted and self._setup.arch not in BUILDERS:  # it may use batch statistics, which need all classes
            order = random_stream(Purpose.PREDICTION).permutation(len(x))
            return self(weights, x[order], counters, may_be_sorted=False)[order.argsort()]
        on_kernels = self._load(weights, counters or {})
        # A GPU says when its memory runs out. On a CPU the job would be killed, so it stays near what it trained on.
        most = _LARGEST_BATCH if self._hardware.is_cuda else min(_LARGEST_BATCH, 2 * self._setup.largest_batch)
        size = min(most, max(1, _BATCH_NUMBERS[self._hardware.device.type] // x[0].size))
        outputs = self._in_batches(x, _KERNELS_BATCH if on_kernels else size, on_kernels)
        return outputs * self._scaling.output_std + self._scaling.output_mean
