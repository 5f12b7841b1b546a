"""The device, and the precision to use on it."""

import ctypes
import gc
import math
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bvcore.errors import BvcoreError
from bvcore.study.model import Setup

_SMALL_INPUT = 256  # on a CPU, casting costs more than it saves below this many numbers per example
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_NEVER = -1


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool = False  # for the layers; weights, softmax and loss stay in ``dtype``
    dtype: torch.dtype = torch.float32

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.is_cuda else "cpu"

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else str(self.dtype).removeprefix("torch.")

    def place(self, network: nn.Module) -> nn.Module:
        """``Module.to`` would also narrow float64 tensors, and drop the imaginary parts of complex ones."""

        def widened(tensor: Tensor) -> Tensor:
            return tensor.to(torch.promote_types(tensor.dtype, self.dtype)) if tensor.is_floating_point() else tensor

        return network.to(self.device)._apply(widened)

    def wait(self) -> None:
        """Until the device has done all that it was given."""
        torch.get_device_module(self.device).synchronize()

    def reclaim(self) -> None:
        """The memory of finished trainers. A graph of theirs that was collected during a capture would spoil it."""
        if self.is_cuda:
            gc.collect()
            torch.cuda.empty_cache()


def _require_cuda() -> None:
    try:
        torch.ones(1, device="cuda").sum().item()  # a card that this build of torch cannot drive fails only here
    except (AssertionError, RuntimeError) as error:
        raise BvcoreError(
            f"This job needs a GPU, and torch {torch.__version__} cannot use one ({str(error).splitlines()[0]}). "
            "Install a build of torch that fits the card and its driver, or set device: cpu."
        ) from None


def _keep_freed_memory() -> None:
    """glibc hands each batch's memory back to the kernel. Faulting it in again took half of a CPU's predicting time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_TRIM_THRESHOLD, _NEVER), (_M_MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(option, value)


def find_hardware(setup: Setup, device: str = "auto", precision: str = "auto") -> Hardware:
    # With three significant digits, rounding would show up as variance in regression values.
    may_round = precision == "auto" and not setup.data.regression
    if device == "cuda" or (device == "auto" and torch.cuda.is_available()):
        _require_cuda()
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = may_round
        torch.backends.cuda.matmul.allow_tf32 = False  # TORCH_ALLOW_TF32_CUBLAS_OVERRIDE changes the default
        device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        _keep_freed_memory()
        large = math.prod(setup.data.input_shape) >= _SMALL_INPUT
        device, native = "cpu", large and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Hardware(torch.device(device), native and may_round)
