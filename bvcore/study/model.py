"""A model is named by what determines it: data, network, width, partition, noise, recipe, seed and split."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from bvcore.files import digest
from bvcore.study.catalog import DataFacts


@dataclass(frozen=True)
class Recipe:
    """How one model is trained. ``study.schema.Training`` describes the settings."""

    loss: str = "mse"
    epochs: int = 500
    lr: float = 0.1
    lr_decay_every: int = 200
    momentum: float = 0.9
    weight_decay: float = 5e-4
    batch_size: int = 128
    optimizer: str = "sgd"
    schedule: str = "step"
    augment: bool = False


@dataclass(frozen=True)
class Setup:
    """All that the models behind one point of a curve have in common."""

    data: DataFacts
    arch: str
    width: int
    train_size: int
    recipe: Recipe = field(default_factory=Recipe)
    label_noise: float = 0.0
    pool: str = "all"
    stratify: bool = False
    code: str = ""  # the fingerprint of a user's network

    @property
    def largest_batch(self) -> int:
        return min(self.recipe.batch_size, self.train_size)

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.train_size // self.recipe.batch_size)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.recipe.epochs

    @property
    def must_centre_targets(self) -> bool:
        """The MLP has no biases, so it cannot learn their mean."""
        return self.arch == "mlp" and self.data.off_centre_targets

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What enters the hash. A setting added later must stay out of it at its original value."""
        recipe = asdict(self.recipe)
        if self.recipe.schedule != "step":
            del recipe["lr_decay_every"]
        return {
            "dataset": self.data.name,
            "arch": self.arch,
            "code": self.code,
            "width": self.width,
            "train_size": self.train_size,
            "label_noise": self.label_noise,
            "pool": self.pool,
            "stratify": self.stratify,
            **recipe,
            **({"centred_targets": True} if self.must_centre_targets else {}),
        }


@dataclass(frozen=True)
class Model:
    """One network, trained on one split of one seed's partition."""

    setup: Setup
    seed: int
    split: int
    replicate: int  # picks the initial weights, batch order and augmentation; ordinarily equal to the split

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.setup.settings, "seed": self.seed, "split": self.split, "replicate": self.replicate}

    @cached_property
    def name(self) -> str:
        """The model's folder under ``models/``."""
        setup = self.setup
        noise = f"-noise{setup.label_noise:g}" if setup.label_noise else ""
        replicate = f"-replicate{self.replicate}" if self.replicate != self.split else ""
        return (
            f"{setup.data.name}/{setup.arch.replace(':', '.')}/width-{setup.width}/"
            f"n{setup.train_size}{noise}-seed{self.seed}-split{self.split}{replicate}-{digest(self.settings)}"
        )

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True)
class TestPart:
    """Test examples whose predictions are stored together."""

    __test__ = False

    group: str  # in the HDF5 file
    key: str  # names the content
    size: int
    corruption: str = ""


@dataclass(frozen=True)
class TestSet:
    """One value of a table's ``test_set`` column."""

    __test__ = False

    name: str
    parts: tuple[TestPart, ...]

    @cached_property
    def key(self) -> str:
        return f"{self.name.partition(':')[0]}-{digest([part.key for part in self.parts])}"
