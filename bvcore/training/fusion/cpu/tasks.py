"""How the kernels share out their work.

Images lie in memory as (pixels, channels, batch), so vectors are full however few the channels are. Each task
keeps its own sums, so no kernel's result depends on the threads or on other models.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numba.core.registry import cpu_target

Array = np.ndarray
Kernel = Callable[..., None]

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
# Registers, the numbers in one, and the examples that a kernel takes at a time. Arm's registers count in pairs.
REGISTERS, REGISTER_LANES, LANES = (32, 16, 64) if "+avx512f" in _FEATURES else (16, 8, 16)


def numbers(tensor: torch.Tensor) -> Array:
    """Shares its memory."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def depth_of(images: Array) -> int:
    """The products that one instruction adds to each sum."""
    return 2 if images.dtype == np.uint16 else 1


def in_parallel(function: Kernel) -> Kernel:
    """A kernel of ``(tasks, ...)`` that runs ``function(task, ...)`` for each task."""
    compiled = njit(function, error_model="numpy")

    @njit(parallel=True)
    def kernel(tasks: int, *arguments: Any) -> None:
        for task in prange(tasks):
            compiled(np.int64(task), *arguments)

    return kernel
