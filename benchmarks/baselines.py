"""The alternatives to the engine. Each returns a function that takes one model through the data once more."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch._inductor import config as inductor_config
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.timing import Epoch
from bvcore.data.dataset import Dataset
from bvcore.study.model import Model, Setup
from bvcore.training.capture import CapturedStep
from bvcore.training.feed import Feed
from bvcore.training.hardware import Hardware
from bvcore.training.state import new_network
from bvcore.training.subsampling import subsample_first

_SGD: dict[str, Any] = {"lr": 0.1, "momentum": 0.9, "weight_decay": 5e-4}
_PREDICTED = {"cpu": 128, "cuda": 1024}  # at a time


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.mse_loss(logits.softmax(1), torch.zeros_like(logits).scatter_(1, labels[:, None], 1.0))


class _Images(torch.utils.data.Dataset):
    """As torchvision's data sets serve them."""

    def __init__(self, setup: Setup, data: Dataset) -> None:
        self.x, self.y = data.train_x[: setup.train_size].transpose(0, 2, 3, 1).squeeze(), data.train_y
        augment = [transforms.RandomCrop(self.x.shape[1], padding=4), transforms.RandomHorizontalFlip()]
        normalise = [transforms.ToTensor(), transforms.Normalize(data.mean.ravel() / 255, data.std.ravel() / 255)]
        self.transform = transforms.Compose(augment * setup.recipe.augment + normalise)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.x[index])), self.y[index]


def data_loader(setup: Setup, data: Dataset, hardware: Hardware) -> Epoch:
    """The loop of most tutorials: a DataLoader, float32, eager."""
    workers: dict[str, Any] = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = DataLoader(_Images(setup, data), setup.recipe.batch_size, True, **(workers if hardware.is_cuda else {}))
    network = new_network(setup).to(hardware.device)
    optimizer = torch.optim.SGD(network.parameters(), **_SGD)

    def epoch() -> None:
        for x, labels in loader:
            optimizer.zero_grad()
            _loss(network(x.to(hardware.device)), labels.to(hardware.device)).backward()
            optimizer.step()

    return epoch


def tuned(model: Model, data: Dataset, hardware: Hardware, compiled: bool) -> Epoch:
    """Data on the device, bfloat16, channels-last, a fused optimiser, and on a GPU the step as one CUDA graph."""
    setup, feed, layout = model.setup, Feed([model], data, hardware), torch.channels_last
    network = new_network(setup).to(hardware.device, memory_format=layout)  # type: ignore[call-overload]
    if not hardware.is_cuda:
        subsample_first(network)
    optimizer = torch.optim.SGD(network.parameters(), fused=True, **_SGD)

    def forward(x: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(hardware.device.type, torch.bfloat16, hardware.bfloat16, cache_enabled=False):
            logits = network(x if setup.arch == "mlp" else x.contiguous(memory_format=layout))
        return _loss(logits.float(), labels)

    loss = torch.compile(forward, dynamic=False) if compiled else forward
    captured: dict[int, Callable[..., None]] = {}
    epochs = itertools.count()

    def step(x: Tensor, labels: Tensor) -> None:
        (loss if len(x) == setup.recipe.batch_size else forward)(x, labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    def epoch() -> None:
        feed.open_epoch(next(epochs))
        full = setup.train_size // setup.recipe.batch_size
        for first, steps in ((0, full), (full, 1)):
            for (x,), (labels,) in zip(*feed.batches(first, steps), strict=True):
                if hardware.is_cuda and len(x) not in captured:
                    captured[len(x)] = CapturedStep(step, (x, labels), (), network)
                captured.get(len(x), step)(x, labels)

    return epoch


def tuned_prediction(setup: Setup, data: Dataset, x: np.ndarray, hardware: Hardware, compiled: bool) -> Epoch:
    """In float32 and channels-last. Compiling freezes the weights, and folds batch norm into the convolutions."""
    device, layout = hardware.device, torch.channels_last
    network = new_network(setup).to(device, memory_format=layout).eval()  # type: ignore[call-overload]
    mean, std = (torch.tensor(a, dtype=torch.float32, device=device) for a in (data.mean, data.std))

    def forward(batch: Tensor) -> Tensor:
        return network(((batch - mean) / std).contiguous(memory_format=layout))

    torch.compiler.reset()  # or it gives up after a few networks
    logits = torch.compile(forward, dynamic=False) if compiled else forward

    @torch.no_grad()
    def epoch() -> None:
        with inductor_config.patch(freezing=True):
            torch.cat([logits(b) for b in torch.from_numpy(x).to(device).split(_PREDICTED[device.type])]).cpu()

    return epoch
