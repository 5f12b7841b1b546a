"""Every table of an experiment, by file name. ``study.outputs`` decides which of them a study gets."""

from collections.abc import Callable, Iterator

from bvcore.tables import beyond, decomposition, shift, verdicts
from bvcore.tables.files import Row
from bvcore.tables.stored import StoredExperiment

ANALYSES: dict[str, Callable[[StoredExperiment], Iterator[Row]]] = {
    "decomposition": decomposition.decomposition_rows,
    "depth": decomposition.depth_rows,
    "seeds": decomposition.seeds_rows,
    "epochs": decomposition.epochs_rows,
    "ood": shift.ood_rows,
    "verdicts": verdicts.verdict_rows,
    "sources": beyond.sources_rows,
    "ensembles": beyond.ensembles_rows,
    "classes": beyond.classes_rows,
    "examples": beyond.examples_rows,
    "ranking": beyond.ranking_rows,
}
