"""Checks of an experiment against its data and networks. Each yields the setting at fault and the mend."""

from collections.abc import Iterator

from bvcore.study.catalog import NETWORKS, DataFacts
from bvcore.study.model import Setup
from bvcore.study.schema import Experiment

Problems = Iterator[tuple[str, str]]


def pool_size(data: DataFacts, pool: str) -> int:
    return data.pool_size if pool == "all" else data.pool_size // 2


def experiment_problems(experiment: Experiment, data: DataFacts) -> Problems:
    training = experiment.training
    if "cifar10c" in experiment.test_sets and experiment.dataset != "cifar10":
        yield "test_sets", "cifar10c fits only dataset: cifar10. Remove it."
    if experiment.corruptions and "cifar10c" not in experiment.test_sets:
        yield "corruptions", "these are parts of cifar10c. Add cifar10c to test_sets."
    names = [entry if isinstance(entry, str) else entry.name for entry in experiment.test_sets]
    if len(set(names)) < len(names):
        yield "test_sets", "two test sets have the same name. Rename one."
    if experiment.keep_epochs and experiment.keep_epochs[-1] > min(training.epochs):
        yield "keep_epochs", f"training ends after epoch {min(training.epochs)}. Keep none beyond that."
    if training.augment and len(data.input_shape) != 3:
        yield "training.augment", "only images can be augmented. Remove it."
    if training.augment and data.far_from_zero:
        mend = "Subtract each channel's least value before saving them, or remove it."
        yield "training.augment", f"it pads with zeros, which lie far outside the range of these images. {mend}"
    if training.schedule == "cosine" and len(training.lr_decay_every) > 1:
        yield "training.lr_decay_every", "the cosine schedule does not use it. Remove it."
    if data.regression:
        needs_classes = {
            "training.loss": training.loss != "mse",
            "headline_loss": experiment.loss != "mse",
            "label_noise": any(experiment.label_noise),
            "stratify": experiment.stratify,
        }
        for setting in filter(needs_classes.get, needs_classes):
            yield setting, "this needs classes, and the data has regression targets. Remove it."


def setup_problems(setup: Setup, splits: int) -> Problems:
    available = pool_size(setup.data, setup.pool)
    if splits > available:
        yield "splits", f"the pool has only {available:,} examples. Use fewer splits."
    if splits * setup.train_size > available:
        yield (
            "train_size",
            f"{splits} splits of {setup.train_size:,} need {splits * setup.train_size:,} examples, and the pool has "
            f"{available:,}. Use at most {available // splits:,}, or fewer splits.",
        )
    network = NETWORKS.get(setup.arch)
    if network is None or network.family == "mlp":
        return
    if len(setup.data.input_shape) != 3:
        yield "arch", f"{setup.arch} needs images, and the data has feature rows. Use mlp, or a network of your own."
        return
    sides = setup.data.input_shape[1:]
    if network.family == "vgg" and min(sides) < 32:
        yield "arch", f"{setup.arch} needs images of at least 32 × 32, not {sides[0]} × {sides[1]}. Use a ResNet."
    if network.family == "resnext" and setup.width > 4 and setup.width % 4:
        below = setup.width // 4 * 4
        yield (
            "widths",
            f"resnext29 has no width {setup.width}: above 4 it takes multiples of 4. Use {below} or {below + 4}.",
        )
    if max(sides) <= network.shrinks and last_batch_size(setup) == 1:
        yield "training.batch_size", LAST_BATCH_OF_ONE


LAST_BATCH_OF_ONE = (
    "the last batch of an epoch would hold one example, and batch norm cannot train on that. "
    "Change train_size or batch_size by one."
)


def last_batch_size(setup: Setup) -> int:
    return setup.train_size - (setup.steps_per_epoch - 1) * setup.recipe.batch_size
