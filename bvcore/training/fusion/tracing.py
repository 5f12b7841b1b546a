"""Records a network's operations, and refuses a network whose record would not stand for it."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from bvcore.networks.trial import as_if_trained
from bvcore.training.side_effects import calls_to, requiring_no_effects

PROBE_BATCH = 2
_OUT_OF_PLACE = {getattr(operator, f"i{name}"): getattr(operator, name) for name in ("add", "sub", "mul", "truediv")}


class NotFusableError(Exception):
    pass


def _require_standard_layers(network: nn.Module, training: bool) -> None:
    """Fusing makes each layer anew, from its type and settings alone."""
    modules, parameters = list(network.modules()), list(network.parameters())
    if any(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks for m in modules):
        raise NotFusableError("it has hooks")
    if any(p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters):
        raise NotFusableError("its weights have hooks")
    if any("forward" in vars(module) for module in modules):
        raise NotFusableError("a layer's forward has been replaced")
    if len(parameters) < len(list(network.named_parameters(remove_duplicate=False))):
        raise NotFusableError("its layers share weights")
    if any(module.training != training for module in modules):
        raise NotFusableError(f"some layers stay in {'eval' if training else 'training'} mode")


class _OnlyTracedTensors(TorchFunctionMode):
    """Work on any other tensor, such as clipping the weights, would happen once and leave no record."""

    def __torch_function__(self, func: Any, types: Sequence[type], args: Any = (), kwargs: Any = None) -> Any:
        is_traced = any(issubclass(kind, fx.Proxy) for kind in types)
        if not is_traced and func.__name__ not in ("__get__", "_set_grad_enabled"):
            raise NotFusableError(f"it calls {func.__name__} on weights, buffers or constants")
        return func(*args, **kwargs or {})


class _Proxy(fx.Proxy):
    """Torch's own records ``a += b`` as ``a + b``, which hides that other names for ``a`` see the change."""

    def _in_place(self, operation: Callable[..., Any], other: Any) -> fx.Proxy:
        return self.tracer.create_proxy("call_function", operation, (self, other), {})

    __iadd__, __isub__ = partialmethod(_in_place, operator.iadd), partialmethod(_in_place, operator.isub)
    __imul__, __itruediv__ = partialmethod(_in_place, operator.imul), partialmethod(_in_place, operator.itruediv)


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def _drop_undefined_annotations(function: Callable[..., Any]) -> None:
    """Torch evaluates them, which fails for names that are imported only under ``TYPE_CHECKING``."""
    try:
        inspect.get_annotations(function)
    except NameError:
        function.__annotations__ = {}


def _trace(network: nn.Module) -> fx.GraphModule:
    _drop_undefined_annotations(inspect.unwrap(type(network).forward))
    with requiring_no_effects(network), calls_to(torch.autocast.__enter__) as regions, _OnlyTracedTensors():
        graph = _Tracer().trace(network)
    if regions:
        raise NotFusableError("it chooses its own precision")
    return fx.GraphModule(network, graph)


def _probe(network: Callable[[Tensor], Tensor], input_shape: tuple[int, ...]) -> Tensor:
    """Every call sees the same batch and the same dropout."""
    with torch.random.fork_rng(devices=[]):
        return network(torch.randn(PROBE_BATCH, *input_shape))


def _backward_pass(output: Tensor) -> list[str]:
    """The names of autograd's steps, breadth first."""
    steps, seen = [output.grad_fn], set()
    for step in steps:
        if step and step not in seen:
            seen.add(step)
            steps += (earlier for earlier, _ in step.next_functions)
    return [type(step).__name__ for step in steps]


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self._versions: dict[fx.Node, int] = {}

    def run_node(self, n: fx.Node) -> Any:
        if isinstance(value := super().run_node(n), Tensor):
            self._versions[n] = value._version
        return value

    def overwrote_a_shared_tensor(self) -> bool:
        """Its readers would see other values, as fusing copies some views and puts off some layers."""
        changed = (node for node, version in self._versions.items() if self.env[node]._version != version)
        return any(len(node.users.keys() & self._versions) > 1 for node in changed)


def _checked_values(module: fx.GraphModule, network: nn.Module, input_shape: tuple[int, ...]) -> dict[fx.Node, Any]:
    interpreter = _Interpreter(module)
    recorded, written = (_probe(each, input_shape) for each in (interpreter.run, network))
    if not torch.allclose(recorded, written, equal_nan=True):
        raise NotFusableError("its trace computes something else")
    if _backward_pass(recorded) != _backward_pass(written):
        raise NotFusableError("its trace has other gradients, as happens with no_grad or an autograd.Function")
    if interpreter.overwrote_a_shared_tensor():
        raise NotFusableError("it changes a tensor in place that another layer also reads")
    return interpreter.env


class Traced:
    """A network's operations, with the value of each on a small batch. It may change the network's weights."""

    def __init__(self, network: nn.Module, input_shape: tuple[int, ...], training: bool = True) -> None:
        (network.train if training else network.eval)()
        _require_standard_layers(network, training)
        as_if_trained(network)
        try:
            with torch.set_grad_enabled(training):
                self.module = _trace(network)
                self.values = _checked_values(self.module, network, input_shape)
        except NotFusableError:
            raise
        except Exception as error:
            raise NotFusableError(f"it cannot be traced: {error}") from None
        for node in self.module.graph.nodes:  # nothing else reads what these overwrite
            node.target = _OUT_OF_PLACE.get(node.target, node.target)
        for node in self.module.graph.find_nodes(op="call_module"):  # our layers take their input by position
            node.args, node.kwargs = (*node.args, *node.kwargs.values()), {}

    @property
    def activations(self) -> int:
        """Numbers computed per example."""
        return sum(value.numel() for value in self.values.values() if isinstance(value, Tensor)) // PROBE_BATCH
