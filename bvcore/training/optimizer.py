"""SGD and AdamW as one fused kernel, with the learning rate on the device so that a captured step sees it change."""

import math

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from bvcore.study.model import Recipe

ADAM_BETA2, ADAM_EPS = 0.999, 1e-8


def learning_rate(recipe: Recipe, epoch: int) -> float:
    """For the epoch that follows ``epoch`` finished ones."""
    if recipe.schedule == "cosine":
        return recipe.lr * (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2
    return recipe.lr * 0.1 ** (epoch // recipe.lr_decay_every)


def _real(tensor: Tensor) -> Tensor:
    """The fused kernels take no complex numbers. Torch's other optimisers also treat each as two real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class Optimizer:
    """Uses torch's functional optimisers: the classes import its compiler, which doubles a job's start-up time."""

    def __init__(self, parameters: dict[str, Tensor], recipe: Recipe, step: int) -> None:
        self._parameters, self._recipe = parameters, recipe
        example = next(iter(parameters.values()))
        self.lr = example.new_zeros((), dtype=torch.float32 if example.is_cuda else torch.float64)
        is_adam = recipe.optimizer == "adamw"
        self.moments = {
            f"{order}/{name}": torch.zeros_like(parameter)
            for order in (("first", "second") if is_adam else ("first",))
            for name, parameter in parameters.items()
        }
        self.counts = {name: example.new_tensor(step, dtype=torch.float32) for name in parameters if is_adam}

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and release them."""
        recipe = self._recipe
        gradients = {name: _real(p.grad) for name, p in self._parameters.items() if p.grad is not None}
        parameters = [_real(self._parameters[name]) for name in gradients]
        first: list = [_real(self.moments[f"first/{name}"]) for name in gradients]
        shared: dict = {"fused": True, "lr": self.lr, "weight_decay": recipe.weight_decay, "maximize": False}
        if recipe.optimizer == "sgd":
            first = first if recipe.momentum else [None] * len(first)
            sgd(
                parameters,
                [*gradients.values()],
                first,
                momentum=recipe.momentum,
                dampening=0,
                nesterov=False,
                **shared,
            )
        else:
            second = [_real(self.moments[f"second/{name}"]) for name in gradients]
            counts = [self.counts[name] for name in gradients]
            shared |= {"amsgrad": False, "beta1": recipe.momentum, "beta2": ADAM_BETA2, "eps": ADAM_EPS}
            adamw(parameters, [*gradients.values()], first, second, [], counts, **shared)
        for name in gradients:
            self._parameters[name].grad = None
