"""The one definition of a study file. The reference in ``config/README.md`` is generated from it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from bvcore.errors import choices
from bvcore.study.catalog import CORRUPTIONS, DATASETS, NETWORKS
from bvcore.study.model import Recipe
from bvcore.study.spelling import (
    IMPORT_PATH_PATTERN,
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Several,
    known_spelling,
    one_of,
)

LOSSES = ("mse", "kl", "kl_jackknife", "zero_one")
PANELS = ("decomposition", "risk", "bias2", "variance", "error")
RESERVED_NAMES = ("models", "figures", "logs", "preview", "report.html")

Loss = Annotated[str, one_of(*LOSSES)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                if home := next((home for home, section in _HOMES.items() if key in section.model_fields), None):
                    raise ValueError(f"{key} belongs {home}. Move it there.")
                raise ValueError(f"there is no setting {key!r}. {choices(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


class Training(Section):
    """An experiment's `training:`."""

    loss: Annotated[str, one_of("mse", "cross_entropy")] = Field(
        Recipe.loss, description="`mse` (of softmax against one-hot, or of the values in regression) or `cross_entropy`"
    )
    epochs: Several[Count] = Field((Recipe.epochs,), description="Passes over a split")
    lr: Several[Positive] = Field((Recipe.lr,), description="Initial learning rate")
    lr_decay_every: Several[Count] = Field(
        (Recipe.lr_decay_every,),
        description="The `step` schedule divides the rate by 10 each time this many epochs have passed. A list is a "
        "sweep, not milestones",
    )
    momentum: Several[Annotated[NonNegative, Field(lt=1)]] = Field(
        (Recipe.momentum,), description="SGD's momentum, or AdamW's β₁"
    )
    weight_decay: Several[NonNegative] = Field((Recipe.weight_decay,), description="On every parameter")
    batch_size: Several[Count] = Field((Recipe.batch_size,), description="The last, short batch is kept")
    optimizer: Annotated[str, one_of("sgd", "adamw")] = Field(Recipe.optimizer, description="`sgd` or `adamw`")
    schedule: Annotated[str, one_of("step", "cosine")] = Field(
        Recipe.schedule, description="`step`, or `cosine`, which falls towards 0 once per epoch"
    )
    augment: bool | None = Field(
        None, description="Pad by 4, crop and flip at random. By default on for CIFAR and off for all else"
    )

    @model_validator(mode="before")
    @classmethod
    def _check_blanks(cls, given: Any) -> Any:
        """Elsewhere a blank can only mean the default."""
        for name, none in {"momentum": "0", "weight_decay": "0", "lr_decay_every": "the number of epochs"}.items():
            if isinstance(given, dict) and given.get(name, "") is None:
                default = getattr(Recipe, name)
                raise ValueError(f"{name} has no value. Write {none} for none, or {default} for the default.")
        return given


class OwnData(Section):
    """An experiment's `dataset:`, when the data is your own."""

    path: str = Field(description="An `.npz` or `.h5` file, or a folder of images by class")
    task: Annotated[str, one_of("classification", "regression")] | None = Field(
        None, description="`classification` or `regression`. Needed only where the targets leave it open"
    )
    channels: Annotated[str, one_of("first", "last")] | None = Field(
        None, description="`first` or `last`. Needed where the shape leaves it open, and for sequences"
    )
    image_size: Annotated[Count, Field(le=1024)] | None = Field(
        None, description="Scale and crop a folder's images to a square with this side"
    )
    standardize: bool | Literal["inputs"] = Field(
        True,
        description="Give each channel or feature mean 0 and variance 1 over the pool, and so regression targets "
        "where a network needs it. `inputs` leaves the targets as they are",
    )

    @field_validator("standardize", mode="wrap")
    @classmethod
    def _name_every_choice(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValueError:
            raise ValueError(f"it should be true, false or inputs, not {given!r}.") from None


class OwnTestSet(Section):
    """An entry of `test_sets:`, when the examples are your own."""

    name: Name = Field(description="Its value in the `test_set` column")
    path: str = Field(description="An `.npz` or `.h5` file with `test_x` and `test_y`, or a folder with `<class>/`")


def _dataset(value: Any) -> Any:
    if isinstance(value, dict | OwnData):
        return OwnData.model_validate(value)
    if re.search(r"/|\.(npz|h5|hdf5)$", str(value)):
        return OwnData(path=str(value))
    return known_spelling(value, DATASETS)


def _test_set(value: Any) -> Any:
    if not isinstance(value, dict | OwnTestSet):
        return known_spelling(value, ("test", "cifar10c"))
    test_set = OwnTestSet.model_validate(value)
    if test_set.name in ("test", "cifar10c"):
        raise ValueError(f"the name {test_set.name} is taken. Choose another.")
    return test_set


def _arch(value: Any) -> str:
    if ":" not in str(value):
        return known_spelling(value, NETWORKS)
    if not re.fullmatch(IMPORT_PATH_PATTERN, str(value)) or ".py:" in value:
        raise ValueError(f"{value!r} is not an import path. Write module:function, such as my_models:build.")
    return value


class Experiment(Section):
    """An entry of `experiments:`."""

    dataset: Annotated[str | OwnData, BeforeValidator(_dataset)] = Field(
        description=f"{', '.join(f'`{name}`' for name in DATASETS)}, or `{{path: my.npz}}`"
    )
    arch: Several[Annotated[str, BeforeValidator(_arch)]] = Field(
        description=f"{', '.join(f'`{name}`' for name in NETWORKS)}, or an import path such as `my_models:build`"
    )
    widths: Several[Annotated[Count, Field(le=10**6)]] = Field(description="The networks' widths")
    splits: Count = Field(2, description="Disjoint training sets per seed; at least 2")
    seeds: Count = Field(3, description="Independent partitions of the pool, numbered from 0")
    train_size: Several[Count] | None = Field(None, description="Examples per split. By default, pool size // splits")
    label_noise: Several[Fraction] = Field((0.0,), description="Chance that a training label is drawn afresh")
    stratify: bool = Field(False, description="Give every split the pool's class proportions")
    pool: Several[Annotated[str, one_of("all", "first_half", "second_half")]] = Field(
        ("all",), description="Draw the splits from `all` of the pool, or from its `first_half` or `second_half`"
    )
    test_sets: Several[Annotated[str | OwnTestSet, BeforeValidator(_test_set)]] = Field(
        ("test",), description="`test`, `cifar10c`, or `{name: shifted, path: shifted.npz}`"
    )
    corruptions: Several[Annotated[str, one_of(*CORRUPTIONS)]] | None = Field(
        None, description="The parts of `cifar10c` to use. By default, the paper's 15"
    )
    training: Training = Field(Training(), description="The recipe; see below")
    headline_loss: Loss | None = Field(
        None, description="The loss of figures and verdicts. By default `kl` after `cross_entropy` training, else `mse`"
    )
    first_seeds: bool = Field(False, description="Also estimate from the first 1, 2, … seeds")
    replicates: Count | None = Field(None, description="Find the sources of variance with this many runs per split")
    keep_epochs: Several[Count] | None = Field(None, description="Also decompose after these epochs")
    per_example: bool = Field(False, description="Also decompose by class and by test example")
    ensembles: Several[Count] | None = Field(None, description="Predict the risk of ensembles of these sizes")

    @field_validator("splits", "replicates")
    @classmethod
    def _at_least_two(cls, value: int) -> int:
        if value < 2:
            raise ValueError("variance needs at least 2 models to compare. Give 2 or more.")
        return value

    @field_validator("widths", "keep_epochs", "ensembles")
    @classmethod
    def _in_order(cls, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(values))

    @property
    def loss(self) -> str:
        return self.headline_loss or ("kl" if self.training.loss == "cross_entropy" else "mse")

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """Every setting but the width that can be a list, with its values."""
        recipe = {name: values for name, values in self.training if isinstance(values, tuple)}
        sizes = self.train_size or (None,)
        return {"arch": self.arch, "label_noise": self.label_noise, "train_size": sizes, "pool": self.pool, **recipe}

    @property
    def swept(self) -> list[str]:
        return [name for name, values in self.axes.items() if len(values) > 1]


class Figure(Section):
    """An entry of `figures:`, for a view beyond those that each experiment gets by itself."""

    experiment: str = Field(description="Whose table to plot")
    panels: Several[Annotated[str, one_of(*PANELS)]] | None = Field(
        None, description=f"Any of {', '.join(f'`{name}`' for name in PANELS)}"
    )
    loss: Loss | None = Field(None, description="By default, the experiment's `headline_loss`")
    where: dict[str, str] = Field({}, description="Keep only these rows, such as `{arch: resnet34}`")
    first_seeds: bool = Field(False, description="One curve for each number of seeds")
    caption: str = Field("", description="Shown in the reports")


class Study(Section):
    """The top level."""

    experiments: dict[Name, Experiment] = Field(min_length=1, description="The experiments, by name")
    run: Several[str] | None = Field(
        None, description="Which experiments to run; also `--config run=a,b`. Default: all"
    )
    data_dir: str = Field(
        default_factory=lambda: os.environ.get("BVCORE_DATA_DIR") or "resources/data",
        description="Laid out as torchvision does. By default `$BVCORE_DATA_DIR`, or else `resources/data`",
    )
    mirror: str | None = Field(None, description="Download from this address instead of the publishers'")
    models_per_job: Annotated[Count | Literal["auto"], BeforeValidator(lambda value: str(value).lower())] = Field(
        "auto", description="A number, or `auto`: one on a cluster, a width's models locally"
    )
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = Field("auto", description="`auto`, `cpu` or `cuda`")
    precision: Annotated[str, one_of("auto", "float32")] = Field(
        "auto", description="`auto` trains classifiers in bfloat16 where the hardware has it; `float32` never does"
    )
    checkpoint_minutes: Positive = Field(10.0, description="Time between checkpoints")
    figures: dict[Name, Figure] = Field({}, description="Further figures, by file name")
    theory: bool = Field(False, description="Also draw the theory's figures")
    rehearsal: bool = Field(False, description="Run a tiny copy on generated stand-in data, into `rehearsal/`")

    @field_validator("experiments")
    @classmethod
    def _check_names(cls, experiments: dict[str, Experiment]) -> dict[str, Experiment]:
        seen = set(RESERVED_NAMES)
        for name in experiments:
            if name.lower() in seen:  # some file systems ignore case
                raise ValueError(f"the name {name} is taken by another folder under results/. Choose another.")
            seen.add(name.lower())
        return experiments

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        references = [("run", name) for name in self.run or ()]
        references += [(f"figures.{name}.experiment", figure.experiment) for name, figure in self.figures.items()]
        for setting, name in references:
            if name not in self.experiments:
                raise ValueError(f"{setting}: there is no experiment {name!r}. {choices(name, self.experiments)}")
        return self

    @property
    def selected(self) -> tuple[str, ...]:
        return self.run or tuple(self.experiments)

    @property
    def data_folder(self) -> Path:
        return Path(os.path.expandvars(self.data_dir)).expanduser()


_HOMES: dict[str, type[Section]] = {
    "at the top level": Study,
    "in an experiment": Experiment,
    "under `training:`": Training,
}
