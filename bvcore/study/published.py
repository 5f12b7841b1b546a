"""Which setups are the ones behind the paper's Figures 2 and 4, whose values ``published.csv`` holds."""

from pathlib import Path

from bvcore.study.catalog import DATASETS
from bvcore.study.model import Recipe, Setup

PUBLISHED_TABLE = Path(__file__).with_name("published.csv")
_RECIPES = {25_000: Recipe(augment=True), 10_000: Recipe(epochs=1000, lr_decay_every=400, augment=True)}
_NOISE = {25_000: (0.0,), 10_000: (0.0, 0.1, 0.2)}
_WIDTHS = (*range(2, 11), 12, 24, 32, 64)


def is_published(setup: Setup) -> bool:
    size = setup.train_size
    return (
        setup.width in _WIDTHS
        and setup.label_noise in _NOISE.get(size, ())
        and setup == Setup(DATASETS["cifar10"], "resnet34", setup.width, size, _RECIPES[size], setup.label_noise)
    )
