"""The textbook training loop that the engine is held to, and small problems to run both on."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms import functional as images

from bvcore.data.dataset import Dataset
from bvcore.data.partition import training_set
from bvcore.data.scaling import pool_statistics
from bvcore.study.catalog import DataFacts
from bvcore.study.model import Model, Recipe, Setup
from bvcore.training.engine import train
from bvcore.training.feed import epoch_draws
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_network, initial_state
from bvcore.training.trainer import Trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FLOAT64 = Hardware(torch.device("cpu"), dtype=torch.float64)


def problem(arch, width=2, models=3, side=32, regression=False, train_size=11, **recipe):
    """Two epochs of three steps each, with a short last batch and a drop of the learning rate between them."""
    rng, pool = np.random.default_rng(0), models * train_size
    x = rng.integers(256, size=(pool + 5, 3, side, side), dtype=np.uint8)
    y = rng.normal(size=(len(x), 4)).astype(np.float32) if regression else rng.integers(4, size=len(x))
    names = np.array([] if regression else list("abcd"), str)
    data = Dataset(x[:pool], y[:pool], x[pool:], y[pool:], *pool_statistics(x), names)
    recipe = Recipe(**{"epochs": 2, "lr_decay_every": 1, "batch_size": 4, "lr": 0.02, "augment": True, **recipe})
    facts = DataFacts("noise", pool, 5, x.shape[1:], 4, regression=regression)
    setup = Setup(facts, arch, width, train_size, recipe)
    return [Model(setup, 0, split, split) for split in range(models)], data


def _augment(image, top, left, flip):
    image = images.crop(images.pad(image, [4]), top, left, *image.shape[1:])
    return images.hflip(image) if flip else image


def plain_training(model, data):
    """The trained network, its optimiser, and the mean loss of each epoch."""
    setup, recipe = model.setup, model.setup.recipe
    network = initial_network(model)
    network.double().train()
    parameters = list(network.parameters())
    if recipe.optimizer == "sgd":
        optimizer = torch.optim.SGD(parameters, recipe.lr, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    else:
        optimizer = torch.optim.AdamW(parameters, recipe.lr, (recipe.momentum, 0.999), weight_decay=recipe.weight_decay)
    if recipe.schedule == "step":
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, recipe.lr_decay_every, 0.1)
    else:
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs)

    rows, targets = training_set(model, data.train_y)
    history = np.zeros(recipe.epochs)
    for epoch in range(recipe.epochs):
        draws = epoch_draws(model, epoch)
        x, y = torch.tensor(data.train_x[rows[draws.order]]), torch.tensor(targets[draws.order])
        if recipe.augment:
            x = torch.stack([_augment(image, *crop) for image, crop in zip(x, draws.crops.T.tolist(), strict=True)])
        x = (x.double() - torch.tensor(data.mean)) / torch.tensor(data.std)
        for batch, labels in zip(x.split(recipe.batch_size), y.split(recipe.batch_size), strict=True):
            outputs = network(batch)
            if setup.data.regression:
                loss = F.mse_loss(outputs, labels.double())
            elif recipe.loss == "mse":
                loss = F.mse_loss(outputs.softmax(1), F.one_hot(labels, outputs.shape[1]).double())
            else:
                loss = F.cross_entropy(outputs, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            history[epoch] += loss.item() * len(batch) / len(x)
        schedule.step()
    return network, optimizer, history


def assert_matches_plain(models, states, data, tolerance=1e-7):
    """In losses, weights, batch-norm statistics, and the momentum, which sums the gradients."""
    close = {"rtol": tolerance, "atol": tolerance}
    for model, state in zip(models, states, strict=True):
        network, optimizer, history = plain_training(model, data)
        np.testing.assert_allclose(state.loss_sums / model.setup.train_size, history, **close)
        torch.testing.assert_close(dict(state.weights), dict(network.state_dict()), **close)
        for name, parameter in network.named_parameters():
            kept = optimizer.state[parameter]
            if (moment := kept.get("momentum_buffer", kept.get("exp_avg"))) is not None:
                torch.testing.assert_close(state.moments[f"first/{name}"], moment, **close)


def assert_independent(models, data, hardware, way):
    """The second of three models starts with NaN in its first layer."""
    states = [initial_state(model) for model in models]
    next(iter(states[1].weights.values())).fill_(torch.nan)
    trainer = Trainer(models, states, data, way, hardware)
    while not trainer.finished:
        trainer.advance()
    trainer.save()
    assert [state.diverged_epoch for state in states] == [None, 1, None]
    healthy, rounding = train(models, data, hardware, way), 1e-12 * hardware.is_cuda  # a GPU sums in any order
    for index in (0, 2):
        torch.testing.assert_close(states[index].weights, healthy[index].weights, rtol=0, atol=rounding)


def first_gradients(models, data, hardware, way):
    """For each model and parameter, provided that there is no weight decay."""
    states = [initial_state(model) for model in models]
    trainer = Trainer(models, states, data, way, hardware)
    trainer.advance(1)
    trainer.save()
    return [moment.double() for state in states for _, moment in sorted(state.moments.items())]


def assert_rounds_no_worse_than_torch(arch, width, device, way):
    models, data = problem(arch, width, batch_size=128, train_size=128, weight_decay=0)

    def gradient(way, **precision):
        return torch.cat([each.flatten() for each in first_gradients(models, data, Hardware(device, **precision), way)])

    exact = gradient(Way(1), dtype=torch.float64)
    ours, theirs = (gradient(each, bfloat16=True) for each in (way, Way(1)))
    assert (ours - exact).norm() <= 1.2 * (theirs - exact).norm()
