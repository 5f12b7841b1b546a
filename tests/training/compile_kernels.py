"""Takes one step in bfloat16, and compiles each kernel for an H100 instead of launching it. Needs no GPU."""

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
    if run(kernel, *arguments, grid=grid, warmup=True, **options).asm["cubin"]:
        print(kernel.__name__)


if __name__ == "__main__":
    triton.runtime.driver.set_active(Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32)))
    triton.JITFunction.run = compile_only
    models, data = problem("tests.training.own_networks:Residual", 10, train_size=128, batch_size=128)
    hardware = Hardware(torch.device("cpu"), bfloat16=True)
    Trainer(models, list(map(initial_state, models)), data, Way(3, triton=True), hardware).advance(1)
