"""A job that predicts a further test set from stored weights, one part and one model at a time."""

import logging

from bvcore.data import stand_in
from bvcore.data.corruptions import load_corruption
from bvcore.data.dataset import Dataset, Examples
from bvcore.files import is_present
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.catalog import DataFacts
from bvcore.study.model import TestPart, TestSet
from bvcore.study.plan import Pack
from bvcore.study.run import Run
from bvcore.training.hardware import find_hardware
from bvcore.training.job import require_same_code
from bvcore.training.prediction import Predictor
from bvcore.training.recording import record_later

logger = logging.getLogger(__name__)


def _examples(run: Run, data: DataFacts, part: TestPart) -> Examples:
    results = Results.of(run.study)
    if part.corruption and run.study.rehearsal:
        return stand_in.corrupt(data, part.corruption)
    if part.corruption:
        return load_corruption(part.corruption, run.study.data_folder)
    return Dataset.load(results.data(data.key)).test if part.group == "test" else Examples.load(results.data(part.key))


def evaluate(run: Run, pack: Pack, test_set: TestSet) -> None:
    results, first = Results.of(run.study), pack.models[0]
    scaling = predictions.scaling(results, first)
    hardware = find_hardware(pack.setup, run.device, run.study.precision)
    require_same_code(pack.setup)
    predictor = Predictor(pack.setup, scaling, hardware, len(pack.models) * sum(p.size for p in test_set.parts))
    for part in test_set.parts:
        examples = _examples(run, pack.setup.data, part)
        for model in pack.models:
            if not is_present(path := predictions.locate(results, model, part)):
                record_later(path, model, part, examples, predictor)
        logger.info("%s width %d: predicted %s", pack.setup.arch, pack.setup.width, part.group, extra={"quiet": True})
