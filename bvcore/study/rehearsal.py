"""A tiny copy of any study, on generated stand-in data: it shows in minutes that every job and figure works."""

from dataclasses import replace

from bvcore.errors import BvcoreError
from bvcore.study.catalog import DATASETS, DataFacts
from bvcore.study.schema import Experiment, Study

LABEL = "generated stand-in data"
PREFIX = "stand-in-"
_POOL_SIZE, _TEST_SIZE, _EPOCHS = 80, 12, 2


def stand_in(dataset: str) -> DataFacts:
    return replace(DATASETS[dataset], name=PREFIX + dataset, pool_size=_POOL_SIZE, test_size=_TEST_SIZE)


def _shrunken(name: str, experiment: Experiment) -> Experiment:
    if not isinstance(experiment.dataset, str):
        raise BvcoreError(f"experiments.{name}.dataset: a rehearsal has stand-ins for built-in data only.")
    scale = _POOL_SIZE / DATASETS[experiment.dataset].pool_size
    sizes = tuple(dict.fromkeys(max(2, int(size * scale)) for size in experiment.train_size or ()))
    return experiment.model_copy(
        update={
            "widths": experiment.widths[:2],
            "seeds": min(experiment.seeds, 2),
            "splits": min(experiment.splits, 3),
            "train_size": sizes or None,
            "keep_epochs": experiment.keep_epochs and (1,),
            "training": experiment.training.model_copy(update={"epochs": (_EPOCHS,), "lr_decay_every": (1,)}),
        }
    )


def shrunken(study: Study) -> Study:
    experiments = {name: _shrunken(name, experiment) for name, experiment in study.experiments.items()}
    return study.model_copy(update={"experiments": experiments})
