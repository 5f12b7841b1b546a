"""When a CPU takes our kernels, and how many models it fuses. ``docs/speed.md`` gives these rules in users' terms."""

import torch

from bvcore.study.model import Setup
from bvcore.training.fusion.chains import convolutions, starts_chain
from bvcore.training.fusion.rewriting import fuse
from bvcore.training.fusion.stacks import linear_stack
from bvcore.training.fusion.tracing import Traced
from bvcore.training.group import Way, can_pad, even_groups
from bvcore.training.hardware import Hardware

_CPU_GROUP_NUMBERS = 2**29  # activations and weights of a group; beyond this, fusing gains nothing on a CPU
_WIDEST_FOR_CPU_KERNELS, _WIDEST_WHERE_TORCH_LAGS = 384, 1536  # channels × kernel size
# Activations over a whole job, to repay compiling the CPU kernels.
_NUMBERS_WORTH_TRAINING = _NUMBERS_WORTH_PREDICTING = 10**10
_LEAST_BATCH_TO_PREDICT = 32  # after training on smaller ones, the kernels' batch may not fit in the job's memory
# An MLP's whole step saves a fixed time, and as much again per so many products. Compiling costs so many such savings.
_PRODUCTS_SAVING_A_STEP, _STEPS_WORTH_WHOLE_STEP = 5 * 10**7, 15_000
_FEW_PRODUCTS = 2 * 10**6  # of a step: calls then take longer than arithmetic, on any CPU
_BATCHES_FOR_WHOLE_STEP = range(32, 513)
_CACHED_NUMBERS = 2**20  # of a group of MLPs


def _torch_lags(bfloat16: bool) -> bool:
    """Whether our kernels have instructions as fast as any that torch's layers use on this CPU."""
    cpu = torch.cpu.get_capabilities()
    return bool(not cpu.get("amx_bf16") if bfloat16 else cpu.get("avx2"))


def _suits_cpu_kernels(traced: Traced, bfloat16: bool) -> bool:
    layers = convolutions(traced.module)
    widest = _WIDEST_WHERE_TORCH_LAGS if _torch_lags(bfloat16) else _WIDEST_FOR_CPU_KERNELS
    return bool(layers) and all(
        starts_chain(traced.module, node) and layer.out_channels * layer.kernel_size[0] <= widest
        for node, layer in layers
    )


def predicts_sooner_on_kernels(traced: Traced, setup: Setup, examples: int) -> bool:
    is_long = traced.activations * examples >= _NUMBERS_WORTH_PREDICTING
    return is_long and setup.recipe.batch_size >= _LEAST_BATCH_TO_PREDICT and _suits_cpu_kernels(traced, bfloat16=False)


def _suits_whole_step(traced: Traced, setup: Setup, models: int, weights: int, bfloat16: bool) -> bool:
    batch, products = setup.largest_batch, weights * setup.largest_batch
    is_long = setup.steps * (1 + models * products / _PRODUCTS_SAVING_A_STEP) >= _STEPS_WORTH_WHOLE_STEP
    is_small = weights * max(batch, 64) <= _FEW_PRODUCTS  # the kernels take up to 64 examples at a time
    fits = is_small or (_torch_lags(bfloat16) and batch in _BATCHES_FOR_WHOLE_STEP)
    all_learn = all(parameter.requires_grad for parameter in traced.module.parameters())
    return is_long and fits and all_learn and bool(linear_stack(fuse(traced, 1)))


def cpu_way(traced: Traced, setup: Setup, models: int, hardware: Hardware) -> Way:
    weights, activations = sum(p.numel() for p in traced.module.parameters()), traced.activations * setup.largest_batch
    if _suits_whole_step(traced, setup, models, weights, hardware.bfloat16):
        return Way(even_groups(models, _CACHED_NUMBERS // (weights + activations // 2)), whole_step=True)
    numbers = traced.activations * setup.recipe.batch_size + 16 * weights
    fused = even_groups(models, _CPU_GROUP_NUMBERS // numbers)
    is_long = activations * setup.steps * models >= _NUMBERS_WORTH_TRAINING
    fills_vectors = setup.largest_batch % 64 == 0  # on any CPU
    if is_long and fills_vectors and _suits_cpu_kernels(traced, hardware.bfloat16):
        return Way(fused, batch_last=True)
    # Timed in bfloat16: padding these widths saves up to a quarter, and padding others costs as often as it saves.
    return Way(fused, padded=8 if hardware.bfloat16 and can_pad(setup) and 2 < setup.width < 8 else 1)
