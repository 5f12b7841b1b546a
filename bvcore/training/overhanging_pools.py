"""Keeps networks clear of a fault in ``torch.compile``: https://github.com/pytorch/pytorch/issues/198119.

An average pool with ``ceil_mode`` gets a wrong gradient where its window hangs over the image's edge.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from bvcore.networks.trial import tried_batches
from bvcore.study.model import Setup
from bvcore.training.state import new_network


class _Watching(TorchFunctionMode):
    found = False

    def __torch_function__(self, func: Any, types: Sequence[type], args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d):
            self.found |= bool(args[4] if len(args) > 4 else kwargs.get("ceil_mode"))
        return func(*args, **kwargs)


@torch.no_grad()
def has_overhanging_pools(setup: Setup) -> bool:
    network = new_network(setup)
    with _Watching() as pools:
        network(torch.randn(tried_batches(setup)[0], *setup.data.input_shape))
    return pools.found
