"""A whole training step as one CUDA graph. Narrow networks are bound by kernel launches, and this needs only one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bvcore.training.side_effects import requiring_no_effects

_WARM_UP_STEPS = 3


def own_tensors(network: nn.Module) -> dict[str, Tensor]:
    """With the buffers that the state dict leaves out."""
    return dict(network.named_buffers()) | network.state_dict()


class CapturedStep:
    """``changed`` lists every tensor that ``step`` writes to, so that the warm-up can be undone."""

    def __init__(
        self, step: Callable[..., None], inputs: Sequence[Tensor], changed: Sequence[Tensor], network: nn.Module
    ) -> None:
        self._inputs = [tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs]
        saved = [tensor.clone() for tensor in changed]
        weights, stream = own_tensors(network), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_STEPS):  # cuDNN picks its kernels, and the compiler runs
                step(*self._inputs)
            with requiring_no_effects(network):
                # A failed capture can leave CUDA unusable, so find out beforehand whether the step waits for the host.
                torch.cuda.set_sync_debug_mode("error")
                try:
                    step(*self._inputs)
                finally:
                    torch.cuda.set_sync_debug_mode("default")
            if any(tensor.data_ptr() != weights[name].data_ptr() for name, tensor in own_tensors(network).items()):
                raise RuntimeError("the network replaces a weight or a buffer at each step")
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        # Each graph then has a workspace of its own: https://github.com/pytorch/pytorch/issues/193402.
        torch._C._cuda_clearCublasWorkspaces()
        with torch.cuda.graph(self._graph, stream=stream):
            step(*self._inputs)
        torch._C._cuda_clearCublasWorkspaces()
        for tensor, value in zip(changed, saved, strict=True):
            tensor.copy_(value)

    def __call__(self, *inputs: Tensor) -> None:
        for fixed, tensor in zip(self._inputs, inputs, strict=True):
            fixed.copy_(tensor)
        self._graph.replay()
