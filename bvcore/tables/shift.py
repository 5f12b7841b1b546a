"""What a shifted test set adds to the risk, and how much of that is bias²."""

from collections.abc import Iterator

import numpy as np

from bvcore.decomposition.estimate import Decomposition, Estimate, pooled
from bvcore.study.model import TestSet
from bvcore.tables.files import Row
from bvcore.tables.stored import StoredExperiment

ALL = "all"


def added(shifted: Decomposition, clean: Decomposition, test_set: TestSet, term: str) -> Estimate:
    ours, theirs = shifted.estimates[term], clean.estimates[term]
    return ours - theirs if test_set.parts[0].corruption else ours.minus_unpaired(theirs)


def ood_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        clean = experiment.headline(point, point.main_test)
        for test_set in (test_set for test_set in point.test_sets if test_set.name != "test"):
            pools: dict[tuple[str, str], list[Decomposition]] = {}
            for (corruption, severity), (result,) in experiment.by_version(point, test_set, [clean.loss]).items():
                keys = [(ALL, ALL), (ALL, str(severity)), (corruption, ALL), (corruption, str(severity))]
                for key in keys if corruption else keys[:1]:
                    pools.setdefault(key, []).append(result)
            for corruption, level in sorted(pools, key=lambda key: (key[0] != ALL, key[0], key[1] != ALL, key[1])):
                result = pooled(pools[corruption, level])
                risk, bias2 = (added(result, clean, test_set, term) for term in ("risk", "bias2"))
                is_noise = risk.value <= 0 or risk.interval().low <= 0  # a share of next to nothing means nothing
                yield {
                    **point.columns,
                    "test_set": test_set.name,
                    "corruption": corruption,
                    "severity": level,
                    **result.row(),
                    **risk.columns("added_risk"),
                    **bias2.columns("added_bias2"),
                    "bias_share": np.nan if is_noise else bias2.value / risk.value,
                }
