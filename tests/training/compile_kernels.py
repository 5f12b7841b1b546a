"""Takes one step in bfloat16, and compiles each kernel for some card instead of launching it. Needs no GPU.

Arguments: compute capability, network and widths. Prints each launch's kernel and bytes of shared memory.
"""

import sys
from unittest.mock import Mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer
from tests.training.plain_loop import problem


def compile_only(kernel, *arguments, grid, warmup, run=triton.JITFunction.run, **options):
    if (compiled := run(kernel, *arguments, grid=grid, warmup=True, **options)).asm["cubin"]:
        print(kernel.__name__, compiled.metadata.shared)


if __name__ == "__main__":
    capability, arch, *widths = sys.argv[1:]
    triton.runtime.driver.set_active(Mock(get_current_target=lambda: GPUTarget("cuda", int(capability), 32)))
    triton.JITFunction.run = compile_only
    hardware = Hardware(torch.device("cpu"), bfloat16=True)
    for width in widths:
        models, data = problem(arch, int(width), train_size=128, batch_size=128)
        Trainer(models, list(map(initial_state, models)), data, Way(3, triton=True), hardware).advance(1)
