"""A user's network: importing it, and trying it before any GPU time is spent."""

import importlib
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn

from bvcore.errors import BvcoreError
from bvcore.study.checks import LAST_BATCH_OF_ONE, last_batch_size
from bvcore.study.model import Setup

Builder = Callable[[int, tuple[int, ...], int], nn.Module]


def _complete(build: Builder, width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    network = build(width, input_shape, num_outputs)
    if not isinstance(network, nn.Module):
        raise BvcoreError(f"it returns {type(network).__name__}. Return an nn.Module.")
    if any(map(nn.parameter.is_lazy, network.state_dict().values())):  # lazy layers get their weights on first use
        network.eval()
        network(torch.zeros(2, *input_shape))
        network.train()
    # Its tensors may be constants of the user's module, which training would overwrite for all later models.
    network._apply(partial(torch.Tensor.to, device="cpu", copy=True))
    return network


def import_builder(arch: str) -> Builder:
    module, _, function = arch.partition(":")
    if (study_folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, study_folder)
    return partial(_complete, getattr(importlib.import_module(module), function))


def _built(setup: Setup) -> nn.Module:
    builder, seed = import_builder(setup.arch), torch.seed()
    network = builder(setup.width, setup.data.input_shape, setup.data.num_outputs)
    if torch.initial_seed() != seed:
        raise BvcoreError("it sets torch's seed, so all models would start alike and hide variance. Remove that.")
    return network


def _holders(network: nn.Module) -> set[object]:
    """What two networks must not have in common."""
    return {*network.parameters(), *(layer for layer in network.modules() if list(layer.buffers(recurse=False)))}


def _require_own_state(network: nn.Module, twin: nn.Module) -> None:
    if _holders(network) & _holders(twin):
        raise BvcoreError(
            "each call returns some of the same layers, so models would train each other's weights. Make the layers "
            "inside the function, or take them through copy.deepcopy."
        )
    if others := [name for name, value in network.state_dict().items() if not isinstance(value, torch.Tensor)]:
        raise BvcoreError(f"its state dict holds {others[0]}, which is not a tensor. Keep state with register_buffer.")


def _try_one_batch(setup: Setup, size: int) -> None:
    data, network, twin = setup.data, _built(setup), _built(setup)
    _require_own_state(network, twin)
    batch = torch.randn(size, *data.input_shape)
    output = network(batch.clone())  # it may change its input
    if not isinstance(output, torch.Tensor) or output.shape != (size, data.num_outputs):
        found = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else f"a {type(output).__name__}"
        raise BvcoreError(f"{size} examples give {found}. Return logits of shape ({size}, {data.num_outputs}).")
    # Log-softmax does no harm, as softmax undoes it. Softmax does: it would be applied twice.
    if not data.regression and output.min() >= 0 and torch.allclose(output.sum(1), torch.ones(size), atol=1e-4):
        raise BvcoreError("its outputs are probabilities. Remove the final softmax, and return logits.")
    output.sum().backward()
    twin.load_state_dict(network.state_dict())
    network.eval()
    twin.eval()
    if not torch.allclose(network(batch.clone()), twin(batch), atol=1e-5, equal_nan=True):
        raise BvcoreError(
            "its saved weights do not fix its predictions. Keep random tensors with register_buffer, and pass "
            "self.training to F.dropout."
        )


def try_network(setup: Setup) -> None:
    """Run a full batch and the short last one, forward and backward."""
    name = f"arch {setup.arch} at width {setup.width}"
    for size in (min(setup.recipe.batch_size, setup.train_size), last_batch_size(setup)):
        try:
            _try_one_batch(setup, size)
        except BvcoreError as error:
            raise BvcoreError(f"{name}: {error}") from None
        except Exception as error:
            if "more than 1 value per channel" in str(error):
                raise BvcoreError(f"{name}: {LAST_BATCH_OF_ONE}") from None
            module = setup.arch.partition(":")[0].split(".")[0]
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if module in Path(f.filename).with_suffix("").parts
            ]
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            raise BvcoreError(
                f"{name} fails on inputs of shape {(size, *setup.data.input_shape)}: {type(error).__name__}: {error}"
                f"{where}. It must be build(width, input_shape, num_outputs) -> nn.Module."
            ) from error
