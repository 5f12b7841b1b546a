"""The kernels' images lie in memory as (pixels, channels, batch), so vectors are full however few the channels are."""

import numpy as np
import torch
from numba.core.registry import cpu_target

Array = np.ndarray

TARGET = cpu_target.target_context.codegen().magic_tuple()  # system, CPU and features
_FEATURES = TARGET[2].split(",")
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
# Registers, the numbers in one, and the examples that a kernel takes at a time. Arm's registers count in pairs.
REGISTERS, REGISTER_LANES, LANES = (32, 16, 64) if "+avx512f" in _FEATURES else (16, 8, 16)


def numbers(tensor: torch.Tensor) -> Array:
    """Shares its memory."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def depth_of(images: Array) -> int:
    """The products that one instruction adds to each sum."""
    return 2 if images.dtype == np.uint16 else 1
