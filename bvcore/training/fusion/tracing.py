"""Records a network's operations, and refuses a network whose record would not stand for it."""

import operator
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from bvcore.training.fusion.chains import convolutions

PROBE_BATCH = 2


class NotFusableError(Exception):
    pass


def host_state(network: nn.Module) -> list[Any]:
    """What a forward pass may change in Python. A trace or a captured graph would freeze it."""
    counters = [value for module in network.modules() for value in vars(module).values() if type(value) in (int, float)]
    return [random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist(), counters]


@torch.no_grad()
def _probe(network: Callable[[Tensor], Tensor], input_shape: tuple[int, ...]) -> Tensor:
    """Every call sees the same batch and the same dropout."""
    with torch.random.fork_rng(devices=[]):
        return network(torch.randn(PROBE_BATCH, *input_shape))


class _Interpreter(fx.Interpreter):
    """Our kernels may put off a convolution or a sum until its ReLU, so it notes the inputs of those."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self._convolutions = dict(convolutions(module))
        self.read: list[tuple[Tensor, int]] = []

    def run_node(self, n: fx.Node) -> Any:
        if n.target is operator.add or n in self._convolutions:
            inputs = (self.env[source] for source in n.all_input_nodes)
            self.read += [(value, value._version) for value in inputs if isinstance(value, Tensor)]
        return super().run_node(n)


class Traced:
    """A network's operations, with the value of each on a small batch."""

    def __init__(self, network: nn.Module, input_shape: tuple[int, ...], training: bool = True) -> None:
        if any(module._forward_hooks or module._forward_pre_hooks for module in network.modules()):
            raise NotFusableError("it has hooks")
        if len(list(network.parameters())) < len(list(network.named_parameters(remove_duplicate=False))):
            raise NotFusableError("its layers share weights")
        (network.train if training else network.eval)()
        if any(module.training != training for module in network.modules()):
            raise NotFusableError(f"some layers stay in {'eval' if training else 'training'} mode")
        before = host_state(network)
        try:
            self.module = fx.symbolic_trace(network)
        except Exception as error:
            raise NotFusableError(f"it cannot be traced: {error}") from None
        if host_state(network) != before:
            raise NotFusableError("its Python code does something different at each step")
        interpreter = _Interpreter(self.module)
        if not torch.allclose(_probe(interpreter.run, input_shape), _probe(network, input_shape), equal_nan=True):
            raise NotFusableError("its trace computes something else, as happens when += changes a shared tensor")
        if any(value._version != version for value, version in interpreter.read):
            raise NotFusableError("it changes a tensor in place after a convolution or a sum has read it")
        self.values: dict[fx.Node, Any] = interpreter.env

    @property
    def activations(self) -> int:
        """Numbers computed per example."""
        return sum(value.numel() for value in self.values.values() if isinstance(value, Tensor)) // PROBE_BATCH
