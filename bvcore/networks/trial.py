"""Tries a user's network before any GPU time is spent."""

import math
import random
import re
import traceback
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import nn

from bvcore.errors import BvcoreError
from bvcore.networks import builder
from bvcore.networks.counters import changed_numbers, own_numbers, restore_counters
from bvcore.networks.own import import_builder, shared_parts
from bvcore.study.checks import LAST_BATCH_OF_ONE, last_batch_size
from bvcore.study.model import Setup

_HIDES_VARIANCE = "so all models would start alike and hide variance. Remove that."
_FLATTEN = "A sequence arrives as an image of one row, so begin with nn.Flatten(2)."
_NEAR_ZERO = 0.01
_MOST_NUMBERS, _LEAST_EXAMPLES = 2**19, 2  # of a batch, as this runs on a login node
_NEVER_NEGATIVE = re.compile("(Sigmoid|Softplus|Relu|Exp|Abs)Backward")
_RESCALING = re.compile("(Add|Sub|Mul|Div|View|Squeeze|Unsqueeze)Backward")


def _twins(setup: Setup) -> list[nn.Module]:
    build, seed = builder(setup.arch), torch.seed()
    networks, next_draws = [], set()
    for _ in range(2):
        networks.append(build(setup.width, setup.data.input_shape, setup.data.num_outputs))
        next_draws |= {random.random(), np.random.random()}
    if torch.initial_seed() != seed:
        raise BvcoreError(f"it sets torch's seed, {_HIDES_VARIANCE}")
    # Either alone is in order: a seed may only fix a permutation, and equal weights may be pretrained.
    pairs = zip(*(network.parameters() for network in networks), strict=True)
    if len(next_draws) < 4 and any(a.requires_grad and len(a.unique()) > 1 and a.equal(b) for a, b in pairs):
        raise BvcoreError(f"it sets NumPy's or Python's seed, {_HIDES_VARIANCE}")
    return networks


@torch.no_grad()
def as_if_trained(network: nn.Module) -> None:
    """Weights that start near zero would hide whatever lies before them."""
    for weights in network.parameters():
        if weights.requires_grad and (weights.abs() < _NEAR_ZERO).all():
            change = torch.randn_like(weights) if weights.ndim > 1 else 1 + torch.rand_like(weights)  # scales stay > 0
            weights.add_(change, alpha=0.1 / math.sqrt(math.prod(weights.shape[1:]) or 1))


def _is_bounded(output: torch.Tensor) -> bool:
    """Whether it comes from an activation with a floor, at most rescaled by constants."""
    node = output.grad_fn
    while node and _RESCALING.match(node.name()):
        sources = [source for source, _ in node.next_functions if source]
        node = sources[0] if len(sources) == 1 else None
    return bool(node and _NEVER_NEGATIVE.match(node.name()))


def _try_training(network: nn.Module, setup: Setup, size: int) -> None:
    data = setup.data
    output = network(torch.randn(size, *data.input_shape))
    if not isinstance(output, torch.Tensor) or output.shape != (size, data.num_outputs):
        found = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else f"a {type(output).__name__}"
        raise BvcoreError(f"{size} examples give {found}. Return logits of shape ({size}, {data.num_outputs}).")
    # Log-softmax does no harm, as softmax undoes it. Softmax does: it would be applied twice.
    if not data.regression and output.min() >= 0 and torch.allclose(output.sum(1), torch.ones(size), atol=1e-4):
        raise BvcoreError("its outputs are probabilities. Remove the final softmax, and return logits.")
    if data.standardized_targets and _is_bounded(output):
        raise BvcoreError(
            "its final activation is bounded below, and it would train on standardised targets, which go below 0. "
            "Remove that activation, or set dataset.standardize: inputs."
        )
    output.sum().backward()
    shared = shared_parts(import_builder(setup.arch), setup.width, data.input_shape, data.num_outputs)
    if any(isinstance(part, nn.Parameter) and part.grad is not None for part in shared):
        raise BvcoreError("it trains a layer that all its models would share. Make that layer inside the function.")


def _require_plain_state(network: nn.Module) -> None:
    for name, value in network.state_dict().items():
        if not isinstance(value, torch.Tensor):
            raise BvcoreError(f"its state dict holds {name}, which is not a tensor. Keep state with register_buffer.")
        if value.layout != torch.strided:
            raise BvcoreError(f"{name} is sparse. Make it dense or, if constant, a buffer with persistent=False.")


def _require_batch_first(network: nn.Module, batch: torch.Tensor) -> None:
    """Examples may affect each other through batch statistics, but not by being taken for a sequence."""
    layers = dict(network.named_modules())
    suspects = [name for name, layer in layers.items() if getattr(layer, "batch_first", True) is False]
    if suspects and all(getattr(layer, "track_running_stats", True) for layer in layers.values()):
        with suppress(RuntimeError):  # it need not have gradients in eval mode
            network(batch.requires_grad_().clone())[-1, 0].backward()
        if batch.grad is not None and batch.grad[:-1].nan_to_num().any():
            raise BvcoreError(
                f"its prediction for an example depends on the rest of the batch. Give {suspects[0]} batch_first=True."
            )


def _try_one_batch(setup: Setup, size: int) -> int:
    network, twin = _twins(setup)
    _require_plain_state(network)
    as_built = own_numbers(network)
    as_if_trained(network)
    _try_training(network, setup, size)
    restore_counters(twin, changed_numbers(network, as_built), setup)
    twin.load_state_dict(network.state_dict())
    network.eval()
    twin.eval()
    batch = torch.randn(size, *setup.data.input_shape)
    if not torch.allclose(network(batch.clone()), twin(batch), atol=1e-5, equal_nan=True):  # it may change its input
        raise BvcoreError(
            "its saved weights do not fix its predictions. Keep tensors that are random or follow from the data with "
            "register_buffer, and pass self.training to F.dropout. In eval mode, attention needs a dropout_p of 0."
        )
    _require_batch_first(network, batch)
    return sum(weights.numel() for weights in network.parameters())


def tried_batches(setup: Setup) -> list[int]:
    """A full batch and the short last one, or of large inputs a few examples."""
    most = max(_LEAST_EXAMPLES, _MOST_NUMBERS // math.prod(setup.data.input_shape))
    return list(dict.fromkeys(min(most, size) for size in (setup.largest_batch, last_batch_size(setup))))


def try_network(setup: Setup) -> int:
    """Returns the number of parameters."""
    name = f"arch {setup.arch} at width {setup.width}"
    for size in tried_batches(setup):
        try:
            parameters = _try_one_batch(setup, size)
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
            is_sequence = setup.data.input_shape[1:2] == (1,) and "1d" in str(error)
            mend = _FLATTEN if is_sequence else "It must be build(width, input_shape, num_outputs) -> nn.Module."
            raise BvcoreError(
                f"{name} fails on inputs of shape {(size, *setup.data.input_shape)}: {type(error).__name__}: {error}"
                f"{where}. {mend}"
            ) from error
    return parameters
