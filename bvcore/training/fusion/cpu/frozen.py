"""A chain in eval mode, where batch norm is a factor and an offset that the convolution applies as it ends."""

import torch
from torch import Tensor, nn

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.chain import Plan, as_array, convolution, presence, results_of
from bvcore.training.fusion.cpu.direct import Direct
from bvcore.training.fusion.cpu.ending import Combining


class FrozenChain(nn.Module):
    """The layers stay the network's own. Their weights are prepared once after each ``load_state_dict``."""

    def __init__(self, layer: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool) -> None:
        super().__init__()
        self._layers, self._window, self._relu = (layer, norm), Window.of(layer), relu
        self._prepared: tuple[Direct, Tensor] | None = None
        self.register_load_state_dict_post_hook(lambda *_: setattr(self, "_prepared", None))

    def _prepare(self, x: Tensor) -> tuple[Direct, Tensor]:
        layer, norm = self._layers
        factor = norm.weight / (norm.get_buffer("running_var") + norm.eps).sqrt()
        offset = norm.bias + factor * ((0 if layer.bias is None else layer.bias) - norm.get_buffer("running_mean"))
        terms = torch.stack([factor, offset, torch.ones_like(factor)], 1)
        return convolution(layer.weight, layer.groups, self._window, x), terms

    def forward(self, x: Tensor, shortcut: Tensor | None) -> Tensor:
        batch, x = len(x), Plan.laid_out(x)
        if not self._prepared:
            self._prepared = self._prepare(x)
        kernels, terms = self._prepared
        output = results_of(x, len(terms), self._window)
        target = as_array(output)
        other = target if shortcut is None else as_array(Plan.laid_out(shortcut))
        how = Combining(other, terms.numpy(), presence(batch, len(x), x.dtype), shortcut is not None, self._relu)
        kernels.forward(target, as_array(x), how)
        return output[:batch]
